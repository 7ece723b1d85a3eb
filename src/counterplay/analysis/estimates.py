"""Estimates with 95% confidence intervals, and p-values."""

import math
from typing import NamedTuple

import numpy as np

from counterplay.core.cluster_inference import compute_effective_sizes, estimate_cluster_variance
from counterplay.utils.arrays import Bools, Ints
from counterplay.utils.confidence_intervals import compute_wilson_interval

SIGNIFICANCE_LEVEL = 0.01
"""The level of each trait's test. It is below 5% because a player is tested for several traits."""
MIN_OBSERVATIONS = 5
"""No proportion is estimated from fewer observations."""


class Estimate(NamedTuple):
    """A point estimate with its 95% confidence interval.

    Attributes:
        value: The point estimate.
        low: The lower confidence limit.
        high: The upper confidence limit, which is infinite for an unbounded duration.
        occasions: The number of observations from which `value` was estimated.
    """

    value: float
    low: float
    high: float
    occasions: int

    def format_percent(self) -> str:
        """Return text such as "30% (26 to 34)"."""
        return f"{self.value:.0%} ({100 * self.low:.0f} to {100 * self.high:.0f})"


def estimate_proportion(successes: Bools, clusters: Ints) -> Estimate | None:
    """Estimate a proportion, with a Wilson interval at the cluster-robust effective sample size.

    Args:
        successes: The result of each trial, of shape (n_trials,).
        clusters: Each trial's row of `assign_clusters`, of shape (n_trials, n_levels). Trials in
            a cluster may be correlated. The level that gives the widest interval is used.

    Returns:
        The estimate, or None if there are fewer than `MIN_OBSERVATIONS` trials.
    """
    n_trials = len(successes)
    if n_trials < MIN_OBSERVATIONS:
        return None
    proportion = float(successes.mean())
    units, *coarser_levels = clusters.T
    n_clusters = np.count_nonzero(np.bincount(units))
    sum_of_squares = (np.bincount(units, successes - proportion) ** 2).sum()
    effective_size = float(n_trials)
    if n_clusters > 1 and sum_of_squares > 0:
        variance = sum_of_squares / n_trials**2 * n_clusters / (n_clusters - 1)
        # Approximates (z / t)^2 at the 97.5% quantile, for n_clusters - 1 degrees of freedom.
        correction = (n_clusters - 1) / (n_clusters + 1.5)
        effective_size = min(n_trials, proportion * (1 - proportion) / variance * correction)
    for sessions in coarser_levels:
        variances = estimate_cluster_variance(successes[:, None] / n_trials, sessions).variances
        (size,) = compute_effective_sizes(np.array([proportion]), variances, sessions)
        effective_size = min(effective_size, size)
    low, high = compute_wilson_interval(proportion, effective_size).tolist()
    return Estimate(proportion, low, high, n_trials)


def compute_two_sided_p_value(z_score: float) -> float:
    """Return P(|Z| >= |z_score|) for a standard normal Z."""
    return math.erfc(abs(z_score) / math.sqrt(2))


def format_p_value(p_value: float) -> str:
    """Return text such as "p < 0.001", "p = 0.012" or "p = 0.34"."""
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"
