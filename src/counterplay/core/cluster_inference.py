"""Variances, intervals and a test between groups that hold their level with few clusters."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from counterplay.core.history_features import rank_contexts
from counterplay.utils.arrays import Floats, Ints, rank_dense
from counterplay.utils.confidence_intervals import Z_95

N_PERMUTATIONS = 999
"""With the observed assignment, this gives p-values in steps of 0.001."""
_MAX_ENUMERATED_ASSIGNMENTS = 2_000
"""Up to here the p-value is exact. Three clusters in each of three groups give 1,680."""
_MIN_PARTITIONS = 20
"""With fewer ways to divide the clusters into groups, the p-value cannot reach 0.05."""
_TOLERANCE = 1e-9
"""Smaller singular values, variances and differences between statistics are rounding errors."""


class ClusterVariance(NamedTuple):
    """The result of `estimate_cluster_variance`.

    Attributes:
        variances: Of each estimate, of shape (n_estimates,). Zero if there is one cluster.
        n_clusters: The number of clusters with an observation.
        t_quantile: The multiple of a standard error that gives a 95% interval.
    """

    variances: Floats
    n_clusters: int
    t_quantile: float


def estimate_cluster_variance(
    influences: Floats, clusters: Ints, weights: Floats | None = None
) -> ClusterVariance:
    """Estimate variances by the bias-reduced sandwich (CR2) of Bell and McCaffrey (2002).

    Args:
        influences: Each observation's contribution to the error of each estimate, of shape
            (n_observations, n_estimates). For a mean, it is the value divided by n_observations.
        clusters: Each observation's cluster, of shape (n_observations,).
        weights: Each observation's information, such as its number of moves if it is a sum, or
            its squared regressor for a slope. By default they are equal.

    Returns:
        The variances, and Student's quantile for Kish's effective number of clusters, less one.
    """
    leverages = _compute_leverages(clusters, weights)
    n_clusters = int(np.count_nonzero(leverages))
    if n_clusters < 2:
        return ClusterVariance(np.zeros(influences.shape[1]), n_clusters, Z_95)
    totals = _sum_rows(influences, rank_dense(clusters))
    residuals = totals - np.outer(leverages, totals.sum(axis=0))
    variances = (residuals**2 / np.maximum(1 - leverages[:, None], _TOLERANCE)).sum(axis=0)
    return ClusterVariance(variances, n_clusters, _compute_t_quantile(leverages))


def compute_effective_sizes(
    proportions: Floats, variances: Floats, clusters: Ints, weights: Floats | None = None
) -> Floats:
    """Convert clustered variances to sample sizes for Wilson's interval (Korn and Graubard, 1998).

    Args:
        proportions: The estimates, of shape (n_estimates,).
        variances: Their cluster-robust variances, of the same shape.
        clusters: Each observation's cluster, of shape (n_observations,).
        weights: As for `estimate_cluster_variance`.

    Returns:
        The binomial sample sizes whose intervals are as wide as Student's, or infinity if there is
        one cluster, no variance, or a proportion of 0 or 1. None is below the number of clusters.
    """
    leverages = _compute_leverages(clusters, weights)
    n_clusters = np.count_nonzero(leverages)
    sizes = np.full(variances.shape, np.inf)
    if n_clusters > 1:
        variances = variances * (_compute_t_quantile(leverages) / Z_95) ** 2
        trial_variances = proportions * (1 - proportions)
        is_defined = (trial_variances > 0) & (variances > 0)
        sizes[is_defined] = trial_variances[is_defined] / variances[is_defined]
    return np.maximum(sizes, n_clusters)


def _compute_leverages(clusters: Ints, weights: Floats | None) -> Floats:
    """Return each cluster's share of the total weight, or zeros if there is none."""
    totals = np.bincount(rank_dense(clusters), weights)
    return totals / (totals.sum() or 1)


def _compute_t_quantile(leverages: Floats) -> float:
    from scipy.special import stdtrit  # slow to import, and needed only for clustered logs

    degrees_of_freedom = max(1 / float(leverages @ leverages) - 1, 1.0)
    return float(stdtrit(degrees_of_freedom, 0.975))


def run_cluster_test(scores: Floats, groups: Ints, clusters: Ints, seed: int) -> float | None:
    """Test whether the mean of `scores` is equal in all groups, with clusters as observations.

    The scores are averaged over each *cell*: the subjects of one group in one cluster. The cells
    of a cluster with several groups form a block, within which they are compared. All other cells
    form one block. The statistic sums a weighted F ratio over the columns of `scores`, and its null
    distribution comes from permuting the cells' labels within blocks.

    Args:
        scores: Shape (n_subjects, n_scores).
        groups: Each subject's group, of shape (n_subjects,).
        clusters: Each subject's cluster, of shape (n_subjects,).
        seed: The seed of the permutations.

    Returns:
        The p-value, or None if there are too few clusters for it to reach 0.05.
    """
    cells = _Cells.from_subjects(scores, rank_dense(groups), rank_dense(clusters))
    n_assignments, n_partitions = cells.count_assignments()
    if n_partitions < _MIN_PARTITIONS:
        return None

    n_contrasts = cells.compute_basis(cells.groups).shape[1]
    degrees_of_freedom = max(len(cells.blocks) - (cells.blocks.max() + 1) - n_contrasts, 1)
    residuals = cells.remove_block_means(cells.means)
    # Adding the subjects' variance keeps a column whose cells agree by chance from dominating.
    totals = (residuals**2).sum(axis=0) + degrees_of_freedom * cells.subject_variances + _TOLERANCE

    def compute_statistic(assignment: Ints) -> float:
        explained = ((cells.compute_basis(assignment).T @ residuals) ** 2).sum(axis=0)
        return float((explained / (totals - explained)).sum())

    assignments: Iterable[Ints]
    if n_assignments <= _MAX_ENUMERATED_ASSIGNMENTS:
        assignments = _enumerate_assignments(cells.groups, cells.blocks)
    else:
        assignments = draw_assignments(cells.groups, cells.blocks, np.random.default_rng(seed))
    return compute_permutation_p_value(compute_statistic, cells.groups, assignments)


def draw_assignments(groups: Ints, blocks: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield `groups`, and then `N_PERMUTATIONS` random permutations of it within `blocks`."""
    yield groups
    block_order = np.argsort(blocks)
    for _ in range(N_PERMUTATIONS):
        permuted = np.empty_like(groups)
        permuted[block_order] = groups[np.argsort(blocks + rng.random(len(blocks)))]
        yield permuted


def compute_permutation_p_value(
    compute_statistic: Callable[[Ints], float], groups: Ints, assignments: Iterable[Ints]
) -> float:
    """Return the fraction of `assignments`, which include `groups`, with as large a statistic."""
    threshold = compute_statistic(groups) * (1 - _TOLERANCE) - _TOLERANCE
    return float(np.mean([compute_statistic(labels) >= threshold for labels in assignments]))


def format_too_few_clusters(plural_unit: str) -> str:
    """Return the sentences that replace the result of a test between groups."""
    return (
        f"Too little data to tell whether the groups differ: too few {plural_unit} to test. "
        "Four in each group suffice, or six that each contain every group. --cluster none ignores "
        f"differences between {plural_unit}."
    )


class _Cells(NamedTuple):
    """Each array but the last has a row per cell."""

    means: Floats
    groups: Ints
    blocks: Ints
    weights: Floats
    """Inversely proportional to the variance of the cell's mean, of shape (n_cells, 1)."""
    subject_variances: Floats
    """For each score, the variance of an average cell's mean if its subjects are independent."""

    @staticmethod
    def from_subjects(scores: Floats, groups: Ints, clusters: Ints) -> _Cells:
        cells = rank_contexts(clusters, groups)
        _, first_subjects, sizes = np.unique(cells, return_index=True, return_counts=True)
        cell_clusters = clusters[first_subjects]
        has_several_groups = np.bincount(cell_clusters)[cell_clusters] > 1
        blocks = rank_dense(np.where(has_several_groups, cell_clusters, -1))
        means = _sum_rows(scores, cells) / sizes[:, None]
        variances = ((scores - means[cells]) ** 2).sum(axis=0) / max(len(cells) - len(sizes), 1)

        # A moment estimate of the random effects' variance, as a multiple of the subjects'.
        variance_ratio = means.var(axis=0).sum() / (variances.sum() + _TOLERANCE)
        effect_variance = max(variance_ratio - np.mean(1 / sizes), 0)
        weights = 1 / (effect_variance + 1 / sizes[:, None])
        return _Cells(
            means,
            groups[first_subjects],
            blocks,
            weights / weights.mean(),
            variances / sizes.mean(),
        )

    def remove_block_means(self, values: Floats) -> Floats:
        """Return the weighted least-squares residuals of `values` on the blocks' indicators."""
        totals = _sum_rows(self.weights * values, self.blocks)
        block_means = totals / _sum_rows(self.weights, self.blocks)
        return np.sqrt(self.weights) * (values - block_means[self.blocks])

    def compute_basis(self, assignment: Ints) -> Floats:
        """Return an orthonormal basis of the contrasts that the groups add to the blocks."""
        design = self.remove_block_means(np.eye(assignment.max() + 1)[assignment])
        vectors, singular_values, _ = np.linalg.svd(design, full_matrices=False)
        return vectors[:, singular_values > _TOLERANCE]

    def count_assignments(self) -> tuple[int, int]:
        """Count the permutations of the labels within blocks, and those not equal by renaming."""
        counts = np.zeros((self.blocks.max() + 1, self.groups.max() + 1), dtype=np.int64)
        np.add.at(counts, (self.blocks, self.groups), 1)
        n_orders = _multiply_factorials(counts.sum(axis=1).tolist())
        n_assignments = n_orders // _multiply_factorials(counts[counts > 1].tolist())
        n_renamings = _multiply_factorials(Counter(map(tuple, counts.T.tolist())).values())
        return n_assignments, n_assignments // n_renamings


def _multiply_factorials(values: Iterable[int]) -> int:
    return math.prod(map(math.factorial, values))


def _enumerate_assignments(groups: Ints, blocks: Ints) -> list[Ints]:
    """Return every distinct permutation of `groups` within `blocks`."""
    unassigned = -1
    assignments = [np.full(len(groups), unassigned)]
    for (block, group), size in Counter(zip(blocks.tolist(), groups.tolist(), strict=True)).items():
        extensions = []
        for assignment in assignments:
            free_cells = np.flatnonzero((blocks == block) & (assignment == unassigned))
            for cells in combinations(free_cells, size):
                extensions.append(assignment.copy())
                extensions[-1][list(cells)] = group
        assignments = extensions
    return assignments


def _sum_rows(values: Floats, keys: Ints) -> Floats:
    """Return the sum of the rows of `values` for each of the dense `keys`."""
    totals = np.zeros((keys.max() + 1, values.shape[1]))
    np.add.at(totals, keys, values)
    return totals
