"""The confidence-interval test for splitting a state (McCallum, 1993; Mescheder, 2011).

Each edge into the state weights a statistic of the future by the edge's posterior in every round,
which gives a Student interval for the mean. Edges whose intervals all overlap may share a state.
"""

import numpy as np
from scipy.special import stdtrit

from counterplay.utils.arrays import Floats, Ints

_ROUNDING_MARGIN = 1e-9
"""It keeps rounding error from separating two edges that have one value and no variance."""


def compute_intervals(
    weights: Floats, values: Floats, significance: float, min_weight: float
) -> Floats:
    """Return the two-sided interval of each edge's weighted mean, of shape (2, n_edges).

    Args:
        weights: The posterior of each edge, of shape (n_rounds, n_edges).
        values: The statistic, of shape (n_rounds,).
        significance: One minus the confidence level.
        min_weight: An edge with less total weight gets an infinite interval.
    """
    totals, sums, square_sums = np.stack([np.ones(len(values)), values, values**2]) @ weights
    n = np.maximum(totals, 2)
    means = sums / n
    variances = np.maximum(n * square_sums - sums**2, 0) / (n * (n - 1))
    half_widths = stdtrit(np.floor(n) - 1, 1 - significance / 2) * np.sqrt(variances / n)
    half_widths = np.where(totals >= min_weight, half_widths + _ROUNDING_MARGIN, np.inf)
    return np.stack([means - half_widths, means + half_widths])


def group_intervals(lower: Floats, upper: Floats) -> Ints:
    """Return each interval's group, in a partition into the fewest groups that overlap pairwise.

    A greedy sweep by upper end solves this clique cover exactly. Infinite intervals join group 0.
    """
    groups = np.zeros(len(lower), dtype=np.int64)
    n_groups = 0
    group_end = -np.inf
    for i in np.argsort(upper, kind="stable")[: np.count_nonzero(np.isfinite(upper))]:
        if lower[i] > group_end:
            n_groups += 1
            group_end = upper[i]
        groups[i] = n_groups - 1
    return groups
