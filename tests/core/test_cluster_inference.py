import numpy as np
import pytest
from scipy import stats

from counterplay.core.cluster_inference import (
    compute_effective_sizes,
    estimate_cluster_variance,
    run_cluster_test,
)


def draw_scores(clusters, seed=0):
    rng = np.random.default_rng(seed)
    effects = rng.normal(size=clusters.max() + 1)
    return (effects[clusters] + rng.normal(size=len(clusters)))[:, None]


def test_equal_clusters_give_students_interval_of_the_cluster_means():
    clusters = np.arange(4).repeat(10)
    scores = draw_scores(clusters)
    result = estimate_cluster_variance(scores / len(scores), clusters)
    low, high = stats.ttest_1samp(scores.reshape(4, 10).mean(axis=1), 0).confidence_interval()
    assert result.t_quantile * result.variances[0] ** 0.5 == pytest.approx((high - low) / 2)


def test_variance_is_unbiased_for_unequal_clusters_of_independent_observations():
    clusters = np.arange(3).repeat([2, 6, 32])
    values = np.random.default_rng(0).normal(size=(40, 20_000))
    variances = estimate_cluster_variance(values / 40, clusters).variances
    assert variances.mean() == pytest.approx(1 / 40, rel=0.03)


def test_weighted_sums_give_the_variance_of_their_observations():
    clusters = np.arange(3).repeat([2, 6, 32])
    values = draw_scores(clusters)
    sums = np.bincount(clusters, values[:, 0])[:, None]
    result = estimate_cluster_variance(sums, np.arange(3), np.bincount(clusters))
    assert np.hstack(result) == pytest.approx(
        np.hstack(estimate_cluster_variance(values, clusters))
    )


def test_effective_size_lies_between_the_number_of_clusters_and_infinity():
    proportions = np.array([0.5, 0.5])
    variances = np.array([0.25, 0])
    assert compute_effective_sizes(proportions, variances, np.arange(3)).tolist() == [3, np.inf]
    assert np.isinf(compute_effective_sizes(proportions, variances, np.zeros(3, int))).all()


@pytest.mark.parametrize("is_paired", [False, True])
def test_p_value_is_that_of_scipys_exact_permutation_test(is_paired):
    cells = np.arange(12).repeat(5)
    groups = cells % 2
    scores = draw_scores(cells) + groups[:, None]
    means = scores.reshape(12, 5).mean(axis=1)
    expected = stats.permutation_test(
        (means[::2], means[1::2]),
        lambda first, second: first.mean() - second.mean(),
        permutation_type="samples" if is_paired else "independent",
    )
    p_value = run_cluster_test(scores, groups, cells // 2 if is_paired else cells, seed=0)
    assert p_value == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(
    ("cluster_counts", "expected"),
    [
        ((1, 1), None),
        ((3, 3), None),
        ((2, 2, 2), None),
        ((1,) * 8, None),
        ((3, 4), 1 / 35),
        ((4, 4), 1 / 35),
        ((3, 3, 3), 1 / 280),
        ((15, 15), 1 / 1000),
    ],
)
def test_separated_groups_give_the_smallest_p_value_unless_it_exceeds_the_level(
    cluster_counts, expected
):
    clusters = np.arange(sum(cluster_counts)).repeat(3)
    groups = np.arange(len(cluster_counts)).repeat(cluster_counts)[clusters]
    scores = draw_scores(clusters) + 100 * groups[:, None]
    assert run_cluster_test(scores, groups, clusters, seed=0) == pytest.approx(expected)


def test_constant_scores_are_no_evidence():
    clusters = np.arange(8).repeat(3)
    assert run_cluster_test(np.ones((24, 2)), clusters % 2, clusters, seed=0) == 1
