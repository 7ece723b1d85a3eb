"""Bayesian blocks (Scargle et al., 2013): the intervals of a statistic that predict the action.

Each interval has its own action probabilities, and dynamic programming finds the partition with
the highest evidence.
"""

import math

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.core.projection import ObservationSpace, compute_inputs
from counterplay.core.statistics import Statistic
from counterplay.learn.marginal_likelihood import compute_dirichlet_evidence
from counterplay.utils.arrays import Floats

_MAX_CANDIDATE_CUTS = 200
"""The search is quadratic, so with more values only this many quantiles are tried."""


def find_cuts(log: Log, statistic: Statistic, is_context: bool) -> tuple[tuple[float, ...], float]:
    """Discretize a statistic by the action that follows it.

    Args:
        log: The moves of players who have one view of the game.
        statistic: A statistic without cuts.
        is_context: Whether it is seen before the action, or else is the preceding signal.

    Returns:
        The cuts and their description length in nats. There are no cuts if the statistic is not
        numeric, or if the best partition has one interval or separates every value.
    """
    space = ObservationSpace.from_log(log)
    label_values = parse_label_values(space.list_labels(statistic))
    if label_values is None:
        return (), 0.0
    symbols = compute_inputs(log, statistic, is_context)
    is_known = (symbols != MISSING) & (log.chosen != MISSING)
    values = label_values[symbols[is_known]]
    lower_bounds = np.unique(values)
    if len(lower_bounds) < 2:
        return (), 0.0
    if len(lower_bounds) > _MAX_CANDIDATE_CUTS:
        levels = np.linspace(0, 1, _MAX_CANDIDATE_CUTS)
        lower_bounds = np.unique(np.quantile(values, levels, method="lower"))
    counts = np.zeros((len(lower_bounds), len(space.own)))
    np.add.at(counts, (lower_bounds.searchsorted(values, "right") - 1, log.chosen[is_known]), 1)
    cut_length = math.log(len(lower_bounds))
    cuts = lower_bounds[_partition_rows(counts, cut_length)]
    if len(cuts) == len(label_values) - 1:
        return (), 0.0
    return tuple(cuts.tolist()), cut_length * len(cuts)


def _partition_rows(counts: Floats, cut_length: float) -> list[int]:
    """Return the first row of each block of `counts[row][action]` after the first block."""
    n_rows, n_actions = counts.shape
    cumulative = np.r_[np.zeros((1, n_actions)), counts.cumsum(axis=0)]
    best_evidence = np.zeros(n_rows + 1)
    last_starts = np.zeros(n_rows + 1, dtype=int)
    for end in range(1, n_rows + 1):
        blocks = compute_dirichlet_evidence(cumulative[end] - cumulative[:end], 1 / n_actions)
        evidence = best_evidence[:end] + blocks - cut_length
        last_starts[end] = evidence.argmax()
        best_evidence[end] = evidence.max()
    starts = [n_rows]
    while last_starts[starts[0]]:
        starts.insert(0, int(last_starts[starts[0]]))
    return starts[:-1]
