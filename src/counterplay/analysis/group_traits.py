"""Traits of general logs: the level of play, conditional cooperation, and a threshold.

People are classified by their linear contribution profiles (Kurzban and Houser, 2005).
"""

import math

import numpy as np

from counterplay.analysis.estimates import MIN_OBSERVATIONS, Estimate, estimate_proportion
from counterplay.analysis.sample_selection import assign_clusters
from counterplay.analysis.signals import list_strata
from counterplay.analysis.trait_text import INSUFFICIENT_DATA, NO_EVIDENCE, YES, Trait
from counterplay.core.cluster_inference import estimate_cluster_variance
from counterplay.core.games import Labels
from counterplay.core.history_features import rank_contexts
from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.core.projection import ObservationSpace
from counterplay.learn.cross_validation import MANY_PLAYERS
from counterplay.utils.arrays import Floats, Ints, rank_dense

_TOLERANCE = 1e-9
"""Smaller sums of squares and differences between moves are rounding errors."""
_MAX_THRESHOLD_ERROR_RATIO = 0.5
"""A threshold is reported if it makes at most this fraction of the errors of a constant move."""


def describe_level(log: Log) -> Trait:
    """Return the mean of numeric moves, or else the frequency of the modal move."""
    labels = log.view.own
    is_observed = log.chosen != MISSING
    moves = log.chosen[is_observed]
    if not len(moves):
        return Trait(INSUFFICIENT_DATA)
    clusters = assign_clusters(log)[is_observed]
    values = parse_label_values(labels)
    if values is None:
        modal_action = np.bincount(moves).argmax()
        is_modal = moves == modal_action
        rate = estimate_proportion(is_modal, clusters)
        detail = f"in {is_modal.sum():,} of {len(moves):,} moves"
        if rate:
            detail += f", {rate.format_percent()}"
        return Trait(labels[modal_action], detail, rate)
    mean = _estimate_slope(np.ones(len(moves)), values[moves], clusters)
    assert mean is not None
    interval = f" ({mean.low:.4g} to {mean.high:.4g})" if math.isfinite(mean.high) else ""
    detail = f"the mean{interval} of {len(moves):,} moves, which sum to {values[moves].sum():,.7g}"
    return Trait(f"{round(mean.value, 3):g}", detail, mean)


def describe_conditional_cooperation(log: Log, is_reactive: bool | None) -> Trait | None:
    """Regress the player's move on the mean of the others' latest moves, within states.

    Groups that differ in a fixed way have a slope too, so "yes" needs `is_reactive`, the decision
    of the dependence test. The result is None unless several others have the same ordered actions.
    """
    space = ObservationSpace.from_log(log)
    values = parse_label_values(space.own)
    subject = "its move on the others' previous mean"
    if values is None and len(space.own) == 2 and space.cooperative_label:
        values = np.equal(space.own, space.cooperative_label).astype(float)
        subject = "its cooperation on the share of the others who cooperated"
    if values is None or log.n_seats == 2 or set(space.others) != {space.own}:
        return None
    latest_moves = log.get_latest_moves()[0]
    is_selected = (log.chosen != MISSING) & (latest_moves != MISSING).all(axis=1)
    if np.count_nonzero(is_selected) < MIN_OBSERVATIONS:
        return Trait(INSUFFICIENT_DATA)
    own = values[log.chosen[is_selected]]
    others = values[latest_moves[is_selected]].mean(axis=1)
    columns = [np.zeros_like(log.chosen), *list_strata(log)]
    strata = rank_contexts(*(column[is_selected] for column in columns))
    slope = _estimate_slope(
        others - _compute_means(others, strata)[strata],
        own - _compute_means(own, strata)[strata],
        assign_clusters(log)[is_selected],
    )
    if slope is None or math.isinf(slope.high):
        return Trait(INSUFFICIENT_DATA)
    detail = f"slope {slope.value:.3f} ({slope.low:.2f} to {slope.high:.2f}) of {subject}"
    if len(log.players) >= MANY_PLAYERS:
        people = rank_dense(log.repeat_per_move(log.player_indices)[is_selected])
        detail += f"; {_classify_people(own, others, people, values)}"
    if is_reactive is None:
        return Trait(INSUFFICIENT_DATA, detail, slope)
    return Trait(YES if is_reactive and slope.low > 0 else NO_EVIDENCE, detail, slope)


def describe_threshold(log: Log) -> Trait | None:
    """Fit each person's threshold on the numeric move of a single earlier mover.

    The result is None unless the player has two actions, and thresholds explain them.
    """
    others, _, _, moves_earlier = log.get_observations()
    space = ObservationSpace.from_log(log)
    values = parse_label_values(space.others[0])
    if log.n_seats > 2 or len(space.own) != 2 or values is None or not moves_earlier.all():
        return None
    order = values.argsort()
    is_selected = (log.chosen != MISSING) & (others[:, 0] != MISSING)
    if np.count_nonzero(is_selected) < MIN_OBSERVATIONS:
        return None
    people = rank_dense(log.repeat_per_move(log.player_indices)[is_selected])
    counts = np.zeros((people.max() + 1, len(values) + 1, 2), dtype=np.int64)
    ranks = order.argsort()[others[is_selected, 0]]
    np.add.at(counts, (people, ranks + 1, log.chosen[is_selected]), 1)
    counts_below = counts.cumsum(axis=1)
    # The moves explained by each threshold, and by each choice of the action at or above it.
    explained = counts_below[:, :, ::-1] + counts_below[:, -1:] - counts_below
    totals = explained.max(axis=1).sum(axis=0)
    action = int(totals.argmax())
    n_constant_errors = counts.sum(axis=(0, 1)).min()
    if len(people) - totals[action] >= _MAX_THRESHOLD_ERROR_RATIO * n_constant_errors:
        return None
    thresholds = np.sort(explained[:, :, action].argmax(axis=1))
    labels: Labels = (*(f"{space.others[0][index]} or more" for index in order), "none")
    subject = "the median person's; a threshold for each" if len(thresholds) > 1 else "it"
    return Trait(
        labels[thresholds[len(thresholds) // 2]],
        f"for playing {space.own[action]}: {subject} explains {totals[action]:,} of "
        f"{len(people):,} moves",
    )


def _classify_people(own: Floats, others: Floats, people: Ints, values: Floats) -> str:
    """Count the people by where their regression line lies against the middle of `values`."""
    centered = others - _compute_means(others, people)[people]
    variances = np.maximum(_compute_means(centered**2, people), _TOLERANCE)
    slopes = _compute_means(centered * own, people) / variances
    limits = np.array([[values.min()], [values.max()]])
    ends = _compute_means(own, people) + slopes * (limits - _compute_means(others, people))
    starts_high, ends_high = ends >= limits.mean() - _TOLERANCE
    return (
        f"of {len(slopes):,} people, {np.sum(~starts_high & ends_high):,} are conditional "
        f"cooperators, {np.sum(starts_high & ends_high):,} unconditional and "
        f"{np.sum(~starts_high & ~ends_high):,} free riders"
    )


def _compute_means(values: Floats, groups: Ints) -> Floats:
    return np.bincount(groups, values) / np.bincount(groups)


def _estimate_slope(x: Floats, y: Floats, clusters: Ints) -> Estimate | None:
    """Regress `y` on `x` through the origin, with the widest interval of any level of `clusters`.

    The interval is infinite with a single cluster, and the result None if `x` is zero.
    """
    if x @ x < _TOLERANCE:
        return None
    slope = float(x @ y / (x @ x))
    influences = (x * (y - slope * x) / (x @ x))[:, None]
    variances = [estimate_cluster_variance(influences, level, x**2) for level in clusters.T]
    margins = [
        item.t_quantile * math.sqrt(item.variances[0]) for item in variances if item.n_clusters > 1
    ]
    margin = max(margins, default=math.inf)
    return Estimate(slope, slope - margin, slope + margin, len(x))
