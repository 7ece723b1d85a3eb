"""Standard errors and confidence intervals, by the delta method or a stratified bootstrap.

If the subjects are clustered, each error and interval is the larger of that for independent
subjects and that for independent clusters. A few clusters often agree by chance.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from counterplay.core.cluster_inference import compute_effective_sizes, estimate_cluster_variance
from counterplay.strategy_frequency.derivatives import (
    compute_derivatives,
    compute_theta_jacobian,
    find_free_parameters,
)
from counterplay.strategy_frequency.likelihood import MixtureParameters
from counterplay.strategy_frequency.optimization import (
    MixtureFit,
    fit_with_covariates,
    fit_without_covariates,
)
from counterplay.utils import parallel, progress
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows, rank_dense
from counterplay.utils.confidence_intervals import compute_wilson_interval

_VARIANCE_ROUNDING_ERROR = 1e-9
"""A variance further below 0 means that the information matrix is indefinite."""
_MAX_PROBABILITY_ERROR = 0.5
"""No probability has a larger standard deviation, so a larger error means it is unidentified."""
_INTERVAL_QUANTILES = 0.025, 0.975
_REPLICATES_PER_BATCH = 125
_REPLICATE_TOLERANCE = 0.01
"""In nats: far below the sampling variation between replicates."""
_SHARE_SMOOTHING = 0.1
_THETA_SMOOTHING = 0.01
"""Replicates start from the estimate mixed with the uniform distribution: EM cannot leave a 0."""


class ParameterUncertainty(NamedTuple):
    """The precision of a fit.

    Attributes:
        standard_errors: For every parameter. NaN marks one that is not identified.
        share_intervals: Lower and upper 95% limits, shape (2, n_groups, n_strategies).
    """

    standard_errors: MixtureParameters
    share_intervals: Floats


def compute_analytic_uncertainty(fit: MixtureFit) -> ParameterUncertainty:
    """Apply the delta method to the observed information. Shares of 0 or 1 are held fixed."""
    likelihood, parameters = fit
    shares, logits, theta = parameters
    derivatives = compute_derivatives(likelihood, parameters, np.ones(likelihood.n_subjects))
    n_parameters = len(derivatives.gradient)
    jacobian = np.r_[derivatives.share_jacobian.reshape(-1, n_parameters), np.eye(n_parameters)]
    jacobian[-theta.size :, logits.size :] = compute_theta_jacobian(likelihood, theta)
    free_indices = find_free_parameters(parameters)
    jacobian = jacobian[:, free_indices]
    information = derivatives.select_information(free_indices)
    sensitivities = np.linalg.solve(information, jacobian.T)
    variances = (jacobian * sensitivities.T).sum(axis=1)
    errors = np.sqrt(np.where(variances < -_VARIANCE_ROUNDING_ERROR, np.nan, abs(variances)))

    share_errors, logit_errors, theta_errors = _unflatten_parameters(errors, parameters)
    standard_errors = MixtureParameters(
        _mask_unidentified(share_errors), logit_errors, _mask_unidentified(theta_errors)
    )
    # Wilson's interval at the binomial sample size that has the same standard error.
    interior_shares = np.where((shares > 0) & (shares < 1), shares, np.nan)
    with np.errstate(divide="ignore"):
        effective_sizes = interior_shares * (1 - interior_shares) / standard_errors.shares**2
        intervals = compute_wilson_interval(interior_shares, effective_sizes)
    uncertainty = ParameterUncertainty(standard_errors, intervals)
    if likelihood.clusters is None:
        return uncertainty
    influences = derivatives.scores[:, free_indices] @ sensitivities
    cluster_errors = _compute_sandwich_errors(fit, influences, likelihood.clusters)
    return _widen_for_clusters(uncertainty, fit, cluster_errors, likelihood.clusters)


def _unflatten_parameters(values: Floats, template: MixtureParameters) -> MixtureParameters:
    parts = np.split(values, [template.shares.size, -template.theta.size])
    pairs = zip(parts, template, strict=True)
    return MixtureParameters(*(part.reshape(array.shape) for part, array in pairs))


def _compute_sandwich_errors(
    fit: MixtureFit, influences: Floats, clusters: Ints
) -> MixtureParameters:
    """Return cluster-robust errors, given each subject's influence on the flattened parameters."""

    def estimate_errors(subjects: Bools | slice) -> MixtureParameters:
        variances = estimate_cluster_variance(influences[subjects], clusters[subjects]).variances
        return _unflatten_parameters(np.sqrt(variances), fit.parameters)

    errors = estimate_errors(slice(None))
    # The correction for few clusters depends on how many the group itself has.
    for group in range(fit.likelihood.n_groups):
        group_errors = estimate_errors(fit.likelihood.data.group == group)
        errors.shares[group] = group_errors.shares[group]
        errors.logits[group] = group_errors.logits[group]
    return errors


def _widen_for_clusters(
    uncertainty: ParameterUncertainty,
    fit: MixtureFit,
    cluster_errors: MixtureParameters,
    clusters: Ints,
) -> ParameterUncertainty:
    """Enlarge `uncertainty` to include `cluster_errors`, and Student's intervals from them."""
    intervals = uncertainty.share_intervals.copy()
    for group, shares in enumerate(fit.parameters.shares):
        sizes = compute_effective_sizes(
            shares, cluster_errors.shares[group] ** 2, clusters[fit.likelihood.data.group == group]
        )
        low, high = compute_wilson_interval(shares, sizes)
        intervals[0, group] = np.minimum(intervals[0, group], low)
        intervals[1, group] = np.maximum(intervals[1, group], high)
    errors = map(np.maximum, uncertainty.standard_errors, cluster_errors, strict=True)
    return ParameterUncertainty(MixtureParameters(*errors), intervals)


def _mask_unidentified(probability_errors: Floats) -> Floats:
    return np.where(probability_errors > _MAX_PROBABILITY_ERROR, np.nan, probability_errors)


def compute_bootstrap_uncertainty(
    fit: MixtureFit, n_replicates: int, seed: Sequence[int]
) -> ParameterUncertainty:
    """Resample each group's subjects, for percentile intervals, and then any clusters."""
    replicates = _fit_replicates(fit, n_replicates, seed, _draw_subject_weights)
    intervals = np.quantile(replicates.shares, _INTERVAL_QUANTILES, axis=0)
    uncertainty = ParameterUncertainty(_compute_replicate_errors(replicates), intervals)
    clusters = fit.likelihood.clusters
    if clusters is None:
        return uncertainty
    replicates = _fit_replicates(fit, n_replicates, seed, partial(_draw_cluster_weights, clusters))
    return _widen_for_clusters(uncertainty, fit, _compute_replicate_errors(replicates), clusters)


def _compute_replicate_errors(replicates: MixtureParameters) -> MixtureParameters:
    return MixtureParameters(*(values.std(axis=0, ddof=1) for values in replicates))


def _fit_replicates(
    fit: MixtureFit,
    n_replicates: int,
    seed: Sequence[int],
    draw_weights: Callable[[np.random.Generator, Bools, int], Floats],
) -> MixtureParameters:
    """Refit with the multiplicities that `draw_weights` gives to the members of each group."""
    likelihood, parameters = fit
    uniform_shares = normalize_rows(likelihood.is_representative)
    uniform_theta = likelihood.normalize_theta(np.ones(parameters.theta.shape))
    shares = (1 - _SHARE_SMOOTHING) * parameters.shares + _SHARE_SMOOTHING * uniform_shares
    theta = (1 - _THETA_SMOOTHING) * parameters.theta + _THETA_SMOOTHING * uniform_theta

    def fit_batch(start: int) -> MixtureParameters:
        rng = np.random.default_rng([*seed, start])
        batch_size = min(_REPLICATES_PER_BATCH, n_replicates - start)
        weights = np.empty((batch_size, likelihood.n_subjects))
        for group in range(likelihood.n_groups):
            is_member = likelihood.data.group == group
            weights[:, is_member] = draw_weights(rng, is_member, batch_size)
        if not likelihood.has_covariates:
            return fit_without_covariates(likelihood, weights, shares, theta, _REPLICATE_TOLERANCE)
        refits = [fit_with_covariates(likelihood, row, parameters) for row in weights]
        return MixtureParameters(*map(np.array, zip(*refits, strict=True)))

    starts = range(0, n_replicates, _REPLICATES_PER_BATCH)
    batches = parallel.map_in_threads(fit_batch, starts)
    tracked_batches = progress.track_items(batches, "Resampling", len(starts))
    replicates = MixtureParameters(*map(np.concatenate, zip(*tracked_batches, strict=True)))
    replicates.logits[..., 0] = 0  # the intercepts may be infinite, and are reported as shares
    return replicates


def _draw_subject_weights(rng: np.random.Generator, is_member: Bools, n_replicates: int) -> Floats:
    """Return how often each member is drawn, shape (n_replicates, n_members)."""
    size = int(is_member.sum())
    return rng.multinomial(size, np.full(size, 1 / size), n_replicates).astype(float)


def _draw_cluster_weights(
    clusters: Ints, rng: np.random.Generator, is_member: Bools, n_replicates: int
) -> Floats:
    """Draw one cluster fewer than there are, which makes the variance unbiased (Rao and Wu)."""
    member_clusters = rank_dense(clusters[is_member])
    n_clusters = int(member_clusters.max()) + 1
    n_draws = max(n_clusters - 1, 1)
    counts = rng.multinomial(n_draws, np.full(n_clusters, 1 / n_clusters), n_replicates)
    return counts[:, member_clusters] * (n_clusters / n_draws)
