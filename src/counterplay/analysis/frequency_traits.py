"""Traits that are the relative frequency of an action: opening, repetition and insistence."""

import numpy as np

from counterplay.analysis.estimates import estimate_proportion
from counterplay.analysis.sample_selection import assign_clusters
from counterplay.analysis.trait_text import (
    INSUFFICIENT_DATA,
    MAJORITY_RATE,
    NO,
    NO_EVIDENCE,
    RARE_RATE,
    YES,
    Trait,
)
from counterplay.core.games import SeatView
from counterplay.core.history_features import lag_moves
from counterplay.core.log import MISSING, Log
from counterplay.utils.text_format import format_count

VARIOUS_MOVES = "various moves"
_CONSTANT_OPENING_RATE = 0.9
"""Openings are said to vary only if the interval excludes rates above this one."""


def describe_opening(log: Log) -> Trait:
    """Return the modal action of the first round, if it is played in a majority of matches."""
    trajectories = np.flatnonzero(log.chosen[log.offsets[:-1]] != MISSING)
    if not len(trajectories):
        return Trait(INSUFFICIENT_DATA)
    openings = log.take_trajectories(trajectories, np.ones_like(trajectories))
    modal_action = np.bincount(openings.chosen).argmax()
    label = log.view.own[modal_action]
    is_modal = openings.chosen == modal_action
    rate = estimate_proportion(is_modal, assign_clusters(openings))
    total = format_count(len(is_modal), "opening")
    if rate is None:
        return Trait(INSUFFICIENT_DATA, f"{label} in {is_modal.sum()} of {total}")
    detail = f"{label} in {rate.format_percent()} of {total}"
    if rate.low > MAJORITY_RATE:
        return Trait(label, detail, rate)
    return Trait(
        INSUFFICIENT_DATA if rate.high > _CONSTANT_OPENING_RATE else VARIOUS_MOVES, detail, rate
    )


def describe_repetition(log: Log) -> Trait:
    """Return how often the player repeats its previous action."""
    previous_own = lag_moves(log, log.own)
    is_observed = (previous_own != MISSING) & (log.chosen != MISSING)
    is_repeat = log.chosen == previous_own
    rate = estimate_proportion(is_repeat[is_observed], assign_clusters(log)[is_observed])
    if rate is None:
        return Trait(INSUFFICIENT_DATA)
    detail = f"in {rate.format_percent()} of {rate.occasions:,} rounds"
    if rate.low > MAJORITY_RATE:
        return Trait("mostly", detail, rate)
    return Trait("seldom" if rate.high < RARE_RATE else "sometimes", detail, rate)


def describe_insistence(log: Log) -> Trait | None:
    """Return whether the player keeps to its preferred equilibrium when the other does likewise.

    The result is None unless the players prefer different equilibria.
    """
    preferred_actions = _find_preferred_actions(log.view)
    if preferred_actions is None:
        return None
    own_preferred, other_preferred = preferred_actions
    clusters = assign_clusters(log)
    is_preferred = log.chosen == own_preferred
    is_observed = log.chosen != MISSING
    rate = estimate_proportion(is_preferred[is_observed], clusters[is_observed])
    if rate is None:
        return Trait(INSUFFICIENT_DATA)
    detail = f"{log.view.own[own_preferred]} in {rate.format_percent()} of moves"

    is_contested = is_observed & (lag_moves(log, log.other) == other_preferred)
    contested_rate = estimate_proportion(is_preferred[is_contested], clusters[is_contested])
    if contested_rate is None:
        return Trait(INSUFFICIENT_DATA, detail, rate)
    detail += f", and {contested_rate.value:.0%} after the other went for its own"
    if min(rate.high, contested_rate.high) < MAJORITY_RATE:
        return Trait(NO, detail, rate)
    return Trait(YES if rate.low > MAJORITY_RATE else NO_EVIDENCE, detail, rate)


def _find_preferred_actions(view: SeatView) -> tuple[int, int] | None:
    """Return each player's action in its best outcome, if those are conflicting Nash equilibria."""
    if view.payoffs is None:
        return None
    own_payoffs, other_payoffs = view.payoffs
    own_best = divmod(int(own_payoffs.argmax()), view.shape[1])
    other_best = divmod(int(other_payoffs.argmax()), view.shape[1])
    are_equilibria = all(
        own_payoffs[own, other] == own_payoffs[:, other].max()
        and other_payoffs[own, other] == other_payoffs[own].max()
        for own, other in (own_best, other_best)
    )
    are_conflicting = (
        own_payoffs[own_best] > own_payoffs[other_best]
        and other_payoffs[other_best] > other_payoffs[own_best]
    )
    return (own_best[0], other_best[1]) if are_equilibria and are_conflicting else None
