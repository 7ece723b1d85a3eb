"""Conditional means and fixed-effects slopes, with cluster-robust errors.

Both are least-squares estimates sum(x y) / sum(x x) on one regressor: x is 1 for a mean, and the
demeaned round or supergame for a slope. The two sums in each cluster are therefore sufficient.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from counterplay.core.cluster_inference import (
    ClusterVariance,
    compute_effective_sizes,
    estimate_cluster_variance,
)
from counterplay.core.log import MISSING
from counterplay.descriptive.outcomes import Outcomes
from counterplay.utils.arrays import Bools, Floats, Ints
from counterplay.utils.confidence_intervals import compute_wilson_interval

_MAX_KEY_RANGE_PER_KEY = 4
"""Up to this sparsity, counting keys in an array is faster than sorting them."""
_MIN_SUM_OF_SQUARES = 1e-12
"""A demeaned regressor with a smaller sum is constant, apart from rounding."""


class Statistic(NamedTuple):
    """An estimate with its clustered standard error and 95% confidence interval.

    Attributes:
        value: The estimate, or NaN if there are no moves.
        standard_error: NaN if the moves come from one cluster, as are `low` and `high`.
        low: The lower confidence limit.
        high: The upper confidence limit.
        moves: The number of moves on which the estimate rests.
        subjects: The number of players who made them.
        clusters: The number of clusters in which they were made.
    """

    value: float = math.nan
    standard_error: float = math.nan
    low: float = math.nan
    high: float = math.nan
    moves: int = 0
    subjects: int = 0
    clusters: int = 0


class Sample(NamedTuple):
    """Moves that are not missing. Each array has shape (n_moves,).

    Attributes:
        actions: The chosen actions.
        subjects: Each move's player.
        clusters: The units on which standard errors rest.
        subclusters: Smaller units. A few clusters can agree by chance, so an interval is never
            narrower than these units make it.
    """

    actions: Ints
    subjects: Ints
    clusters: Ints
    subclusters: Ints

    def select_moves(self, mask: Bools) -> Sample:
        return self if mask.all() else Sample(*(array[mask] for array in self))


class _UnitSums(NamedTuple):
    """The sufficient statistics of the units that have observations."""

    products: Floats
    """sum(x y), of shape (n_units, n_outcomes)."""
    squares: Floats
    """sum(x x), of shape (n_units,)."""

    def estimate_variance(self) -> ClusterVariance:
        units = np.arange(len(self.squares))
        return estimate_cluster_variance(self.products / self.squares.sum(), units, self.squares)

    def estimate_effective_sizes(self, proportions: Floats) -> Floats:
        variances = self.estimate_variance().variances
        units = np.arange(len(self.squares))
        return compute_effective_sizes(proportions, variances, units, self.squares)


def estimate_means(
    sample: Sample, outcomes: Outcomes, levels: Ints, labels: Sequence[str]
) -> dict[str, list[Statistic]]:
    """Average each outcome over the moves of each level.

    Args:
        sample: The moves.
        outcomes: The functions of the action to average.
        levels: Each move's index in `labels`, or MISSING to omit it; of shape (n_moves,).
        labels: The name of each level.

    Returns:
        For each label, a statistic for each outcome.
    """
    is_included = levels != MISSING
    sample = sample.select_moves(is_included)
    levels = levels[is_included].astype(np.int64)
    values = outcomes.values[:, sample.actions]
    cluster_sums = _sum_by_unit(levels, len(labels), sample.clusters, values)
    subcluster_sums = _sum_by_unit(levels, len(labels), sample.subclusters, values)
    subject_sums = _sum_by_unit(levels, len(labels), sample.subjects, values[:0])
    return {
        label: _build_statistics(
            cluster_sums[level],
            subcluster_sums[level],
            move_count=int(cluster_sums[level].squares.sum()),
            subject_count=len(subject_sums[level].squares),
            are_proportions=outcomes.are_proportions,
        )
        for level, label in enumerate(labels)
    }


def estimate_slopes(
    sample: Sample, outcomes: Outcomes, regressor: Floats | Ints, fixed_effects: Ints
) -> list[Statistic]:
    """Regress each outcome on `regressor`, by the within estimator.

    Args:
        sample: The moves.
        outcomes: The dependent variables.
        regressor: Of shape (n_moves,).
        fixed_effects: Each move's intercept, as an index; of shape (n_moves,). Moves are omitted
            if `regressor` is constant among those with the same intercept.

    Returns:
        The slope of each outcome.
    """
    x = _subtract_means(regressor, fixed_effects)
    is_informative = (np.bincount(fixed_effects, x * x) > _MIN_SUM_OF_SQUARES)[fixed_effects]
    sample = sample.select_moves(is_informative)
    x = x[is_informative]
    fixed_effects = fixed_effects[is_informative]
    products = np.array(
        [x * _subtract_means(values[sample.actions], fixed_effects) for values in outcomes.values]
    )
    levels = np.zeros(len(x), dtype=np.int64)
    return _build_statistics(
        _sum_by_unit(levels, 1, sample.clusters, products, x * x)[0],
        _sum_by_unit(levels, 1, sample.subclusters, products, x * x)[0],
        move_count=len(x),
        subject_count=count_units(sample.subjects),
        are_proportions=False,
    )


def count_units(units: Ints) -> int:
    """Return the number of distinct values among the indices `units`."""
    return int(np.count_nonzero(np.bincount(units)))


def _subtract_means(values: Floats | Ints, groups: Ints) -> Floats:
    means = np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)
    return values - means[groups]


def _sum_by_unit(
    levels: Ints, n_levels: int, units: Ints, products: Floats, squares: Floats | None = None
) -> list[_UnitSums]:
    """Sum `products`, (n_outcomes, n_moves), and `squares`, by default 1, for each level."""
    n_units = int(units.max(initial=0)) + 1
    cells = levels * n_units + units
    if n_levels * n_units <= _MAX_KEY_RANGE_PER_KEY * len(cells):
        keys = np.arange(n_levels * n_units)
    else:
        keys, cells = np.unique(cells, return_inverse=True)
    square_sums = np.bincount(cells, squares, len(keys)).astype(float)
    observed = np.flatnonzero(square_sums)
    product_sums = np.empty((len(observed), len(products)))
    for outcome, row in enumerate(products):
        product_sums[:, outcome] = np.bincount(cells, row, len(keys))[observed]
    offsets = np.searchsorted(keys[observed], np.arange(n_levels + 1) * n_units)
    return [
        _UnitSums(product_sums[start:stop], square_sums[observed[start:stop]])
        for start, stop in pairwise(offsets)
    ]


def _build_statistics(
    clusters: _UnitSums,
    subclusters: _UnitSums,
    *,
    move_count: int,
    subject_count: int,
    are_proportions: bool,
) -> list[Statistic]:
    cluster_count, n_outcomes = clusters.products.shape
    if not cluster_count:
        return [Statistic()] * n_outcomes
    values = clusters.products.sum(axis=0) / clusters.squares.sum()
    errors = np.full(n_outcomes, np.nan)
    limits = np.full((2, n_outcomes), np.nan)
    if min(cluster_count, len(subclusters.squares)) > 1:
        variance = clusters.estimate_variance()
        errors = np.sqrt(variance.variances)
        if are_proportions:
            limits = _compute_proportion_limits(values, clusters, subclusters)
        else:
            variances = (variance, subclusters.estimate_variance())
            half_widths = [item.t_quantile * np.sqrt(item.variances) for item in variances]
            limits = values + np.outer([-1, 1], np.max(half_widths, axis=0))
    return [
        Statistic(value, error, low, high, move_count, subject_count, cluster_count)
        for value, error, low, high in np.vstack([values, errors, limits]).T.tolist()
    ]


def _compute_proportion_limits(
    proportions: Floats, clusters: _UnitSums, subclusters: _UnitSums
) -> Floats:
    """Return Wilson's limits at the smallest effective sample size, of shape (2, n_outcomes)."""
    sizes = np.minimum(
        clusters.estimate_effective_sizes(proportions),
        subclusters.estimate_effective_sizes(proportions),
    )
    # If all moves are equal, their correlation is unknown, so a subcluster counts as one trial.
    is_constant = (proportions == 0) | (proportions == 1)
    sizes = np.where(
        is_constant, len(subclusters.squares), np.minimum(sizes, clusters.squares.sum())
    )
    return compute_wilson_interval(proportions, sizes)
