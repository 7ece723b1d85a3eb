"""Retaliation, forgiveness and the duration of punishment, estimated from the log alone.

A *cut* is a low action by the other: a defection, or a price below a threshold. A *punishment*
starts when the player responds to a cut by dropping below its baseline, and ends when it returns.
Its duration is a Kaplan-Meier median. A further cut might prolong a punishment, and so censors it.

A player may tolerate single cuts only, so retaliation is also measured after runs of cuts.

Each state of a game has its own baselines, so that a move that suits the state is no cut or drop.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from counterplay.analysis.estimates import MIN_OBSERVATIONS, Estimate, estimate_proportion
from counterplay.analysis.kaplan_meier import (
    MIN_AT_RISK,
    Durations,
    MedianDuration,
    estimate_median_duration,
)
from counterplay.analysis.sample_selection import assign_clusters
from counterplay.analysis.signals import has_confounding_state
from counterplay.core.history_features import lag_moves, rank_contexts
from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import OrdinalScale
from counterplay.utils.arrays import Bools, Floats, Ints, concatenate_ranges

MIN_FOLLOW_UP_ROUNDS = 5
"""A punishment counts only if this many rounds follow the cut, so that its end can be observed."""
MAX_CUT_RUN = 3
"""The longest run of cuts after which retaliation is measured. Tit-for-3-Tat needs this many."""
_MAX_CYCLE_PERIOD = 30
"""Converged pricing algorithms and Edgeworth cycles have shorter periods."""
_MIN_CYCLE_FRACTION = 0.8
"""Runs of cuts form a cycle if this many start exactly one period after another."""
_MIN_BASELINE_FREQUENCY = 0.1
"""An action that is rarer in a match is a slip or exploration, and not its baseline."""
_MIN_THRESHOLD_Z_SCORE = 5.0
"""The association between cuts and drops that counts as clear, after a search over thresholds."""
_MIN_ENDED_FRACTION = 0.8
"""Durations from the first cut ignore further cuts, and are used only if this many of them end."""
_FIXED_DURATION_HAZARD = 0.75
"""A higher hazard at the median indicates that punishments have a fixed duration."""
_HAZARD_TOLERANCE = 0.85
"""A simpler time origin is preferred if its hazard is at least this fraction of the highest."""

type TimeOrigin = Literal["single cut", "last cut", "first cut"]


class Punishment(NamedTuple):
    """The result of `estimate_punishment`. An estimate is None if there are too few cases."""

    retaliation_rate: Estimate | None
    """The probability of a drop below the baseline after a cut."""
    retaliation_rates_by_run: dict[int, Estimate | None]
    """The same after at least 2, ..., `MAX_CUT_RUN` cuts in a row that are no steps of a cycle."""
    longest_cut_run: int
    """The most cuts in a row, outside a cycle, that the player met at its baseline."""
    unprovoked_rate: Estimate | None
    """The probability of a drop after any other action."""
    forgiveness_rate: Estimate | None
    """The probability of returning to the baseline after a round of punishment without a cut."""
    duration: Estimate | None
    """The median number of rounds, which is infinite if most punishments were not seen to end."""
    time_origin: TimeOrigin
    """The event from which `duration` is measured."""
    is_persistent: bool
    """Whether several punishments lasted `MIN_FOLLOW_UP_ROUNDS` rounds beyond the last cut."""
    cut_threshold: float | None
    """A cut is an action below this value. None if the value differs between matches."""


class _Levels(NamedTuple):
    """The definitions of a drop and a cut, as one value or one for each move."""

    baseline: Floats | float
    cut_threshold: Floats | float


class _MoveMasks(NamedTuple):
    """Masks of shape (n_moves,). Both masks of a player are False where its action is missing."""

    is_high: Bools
    is_low: Bools
    is_cut: Bools
    is_not_cut: Bools


def estimate_punishment(log: Log, action_values: OrdinalScale) -> Punishment:
    """Estimate how the player responds to cuts. Lower `action_values` are more hostile."""
    # MISSING is -1, and so selects the appended NaN, for which every comparison is False.
    own = np.append(action_values.own, np.nan)[log.chosen]
    other = np.append(action_values.other, np.nan)[log.other]
    if log.view.cooperation:
        levels = _Levels(baseline=1.0, cut_threshold=1.0)  # the value of cooperation
        if has_confounding_state(log):
            # Where it hardly ever cooperates, a defection is no punishment.
            states = rank_contexts(log.get_observations().states)
            rates = np.bincount(states, own == 1) / np.bincount(states)
            own[rates[states] < _MIN_BASELINE_FREQUENCY] = np.nan
    else:
        levels = _fit_levels(log, action_values, own, other)
    baseline, threshold = levels
    masks = _MoveMasks(own >= baseline, own < baseline, other < threshold, other >= threshold)

    baseline_moves = _find_baseline_moves(log, own, other, baseline)
    provoked = baseline_moves[masks.is_cut[baseline_moves]]
    unprovoked = baseline_moves[masks.is_not_cut[baseline_moves]]
    match_ends = log.repeat_per_move(log.offsets[1:])
    has_follow_up = match_ends[provoked] - provoked > MIN_FOLLOW_UP_ROUNDS
    starts = provoked[masks.is_low[provoked + 1] & has_follow_up] + 1

    from_first_cut = _measure_durations(masks, match_ends, starts, censor_at_cut=False)
    punishment_moves = concatenate_ranges(starts, from_first_cut.rounds)
    restarts = punishment_moves[masks.is_cut[punishment_moves - 1]]
    from_last_cut = _measure_durations(masks, match_ends, restarts, censor_at_cut=True)
    from_single_cut = _measure_durations(masks, match_ends, starts, censor_at_cut=True)
    time_origin, duration = _choose_time_origin(from_single_cut, from_last_cut, from_first_cut)

    # Defection is hostile however regular it is, but prices can cycle by tacit agreement.
    run_lengths = _count_cuts_in_row(log, masks.is_cut, skip_cycles=not log.view.cooperation)
    provoked_run_lengths = run_lengths[provoked]
    clusters = assign_clusters(log)

    def estimate_next_rate(events: Bools, moves: Ints) -> Estimate | None:
        return estimate_proportion(events[moves + 1], clusters[moves])

    return Punishment(
        retaliation_rate=estimate_next_rate(masks.is_low, provoked),
        retaliation_rates_by_run={
            length: estimate_next_rate(masks.is_low, provoked[provoked_run_lengths >= length])
            for length in range(2, MAX_CUT_RUN + 1)
        },
        longest_cut_run=int(provoked_run_lengths.max(initial=0)),
        unprovoked_rate=estimate_next_rate(masks.is_low, unprovoked),
        forgiveness_rate=estimate_next_rate(
            masks.is_high, punishment_moves[masks.is_not_cut[punishment_moves]]
        ),
        duration=duration,
        time_origin=time_origin,
        is_persistent=bool((from_last_cut.rounds >= MIN_FOLLOW_UP_ROUNDS).sum() >= MIN_AT_RISK),
        cut_threshold=float(np.max(threshold)) if np.ptp(threshold) == 0 else None,
    )


def compute_baseline(log: Log, actions: Ints, action_values: Floats) -> Floats:
    """Return the baseline of each move's match and state: the top frequent or median value.

    Args:
        log: The log that defines the matches.
        actions: One player's actions, of shape (n_moves,).
        action_values: The numeric value of each of that player's actions.
    """
    order = action_values.argsort()
    is_observed = actions != MISSING
    cells = log.trajectory_indices
    if has_confounding_state(log):
        cells = rank_contexts(cells, log.get_observations().states)
    counts = np.zeros((cells.max() + 1, len(order)))
    np.add.at(counts, (cells[is_observed], actions[is_observed]), 1)
    frequencies = counts[:, order] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    frequent_ranks = np.where(frequencies >= _MIN_BASELINE_FREQUENCY, np.arange(len(order)), 0)
    median_ranks = (frequencies.cumsum(axis=1) >= 0.5).argmax(axis=1)
    ranks = np.maximum(frequent_ranks.max(axis=1), median_ranks)
    return action_values[order][ranks[cells]]


def _find_baseline_moves(log: Log, own: Floats, other: Floats, baseline: Floats | float) -> Ints:
    """Return the moves at or above `baseline` whose other action and next action are observed."""
    is_eligible = ((own >= baseline) & ~np.isnan(other)).astype(np.int8)
    return np.flatnonzero((lag_moves(log, is_eligible) == 1) & ~np.isnan(own)) - 1


def _count_cuts_in_row(log: Log, is_cut: Bools, *, skip_cycles: bool) -> Ints:
    """Return the number of consecutive cuts that end at each move, of shape (n_moves,)."""
    is_start = is_cut & (lag_moves(log, is_cut.astype(np.int8)) != 1)
    moves = np.arange(log.n_moves)
    run_starts = np.maximum.accumulate(np.where(is_start, moves, 0))
    is_counted = is_cut
    if skip_cycles:
        is_counted = is_cut & ~_mark_cycle_steps(log, is_start)[run_starts]
    return np.where(is_counted, moves - run_starts + 1, 0)


def _mark_cycle_steps(log: Log, is_event: Bools) -> Bools:
    """Mark the events that recur with a fixed period, if most events do."""
    events = np.flatnonzero(is_event)
    is_step = np.zeros_like(is_event)
    rounds = log.rounds[events]
    for period in range(2, _MAX_CYCLE_PERIOD + 1):
        later_events = events[rounds >= period]
        repeats = later_events[is_event[later_events - period]]
        if len(repeats) >= max(_MIN_CYCLE_FRACTION * len(later_events), MIN_OBSERVATIONS):
            is_step[repeats] = True
            is_step[repeats - period] = True
            break
    return is_step


def _measure_durations(
    masks: _MoveMasks, match_ends: Ints, starts: Ints, *, censor_at_cut: bool
) -> Durations:
    """Follow a punishment from each of `starts` until it ends, or the observation does."""
    stops = np.minimum(_find_run_ends(masks.is_low, starts), match_ends[starts])
    has_ended = (stops < match_ends[starts]) & np.append(masks.is_high, False)[stops]
    # If the next action is not observed, neither is whether the last round ended the punishment.
    ends = np.where(has_ended, stops, stops - 1)
    if censor_at_cut:
        next_cuts = _find_run_ends(masks.is_not_cut, starts)
        ends = np.minimum(ends, next_cuts)
        has_ended &= next_cuts >= stops
    return Durations(ends - starts, has_ended)


def _find_run_ends(mask: Bools, starts: Ints) -> Ints:
    """Return the first index from each of `starts` where `mask` is False, or else its length."""
    breaks = np.append(np.flatnonzero(~mask), len(mask))
    return breaks[breaks.searchsorted(starts)]


def _choose_time_origin(
    from_single_cut: Durations, from_last_cut: Durations, from_first_cut: Durations
) -> tuple[TimeOrigin, Estimate | None]:
    """Return the origin from which durations are most nearly constant, and their median.

    A further cut restarts some players' punishments and is ignored by others.
    """
    medians: dict[TimeOrigin, MedianDuration] = {
        "single cut": estimate_median_duration(from_single_cut),
        "last cut": estimate_median_duration(from_last_cut),
    }
    if from_first_cut.has_ended.sum() > _MIN_ENDED_FRACTION * len(from_first_cut.rounds):
        medians["first cut"] = estimate_median_duration(from_first_cut)
    max_hazard = max(median.hazard for median in medians.values())
    min_hazard = _HAZARD_TOLERANCE * max_hazard if max_hazard > _FIXED_DURATION_HAZARD else 0.0
    for origin, median in medians.items():
        if median.hazard > 0 and median.hazard >= min_hazard:
            return origin, median.estimate
    return "single cut", medians["single cut"].estimate


def _fit_levels(log: Log, action_values: OrdinalScale, own: Floats, other: Floats) -> _Levels:
    """Return the player's baseline, and the cut threshold that best predicts its drops."""

    def broadcast_levels(values: Floats) -> list[Floats]:
        return [np.broadcast_to(value, own.shape) for value in np.sort(values)]

    other_baseline = compute_baseline(log, log.other, action_values.other)
    baseline = compute_baseline(log, log.chosen, action_values.own)
    if has_confounding_state(log):  # A level common to all states would only tell them apart.
        return _Levels(baseline, other_baseline)
    thresholds = [other_baseline, *broadcast_levels(action_values.other)]

    def fit_threshold(baseline: Floats) -> tuple[float, _Levels]:
        moves = _find_baseline_moves(log, own, other, baseline)
        other_values = other[moves]
        is_drop = own[moves + 1] < baseline[moves]
        z_scores = [
            _compute_association(other_values < threshold[moves], is_drop)
            for threshold in thresholds
        ]
        return max(z_scores), _Levels(baseline, thresholds[np.argmax(z_scores)])

    z_score, levels = fit_threshold(baseline)
    if z_score >= _MIN_THRESHOLD_Z_SCORE:
        return levels
    # A player that is provoked most of the time is seldom at its true, higher baseline.
    best_z_score = _MIN_THRESHOLD_Z_SCORE
    for higher_baseline in broadcast_levels(action_values.own[action_values.own > baseline.max()]):
        z_score, candidate = fit_threshold(higher_baseline)
        if z_score > best_z_score:
            best_z_score = z_score
            levels = candidate
    return levels


def _compute_association(is_cut: Bools, is_drop: Bools) -> float:
    """Return the z-score of the phi coefficient, or -inf if `is_cut` is constant."""
    if is_cut.all() or not is_cut.any():
        return -math.inf
    difference = is_drop[is_cut].mean() - is_drop[~is_cut].mean()
    correlation = difference * is_cut.std() / (is_drop.std() or 1)
    return float(correlation * math.sqrt(len(is_cut)))
