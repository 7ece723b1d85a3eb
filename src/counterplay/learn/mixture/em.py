"""Expectation-maximization for a finite mixture of multinomials (Dempster, Laird and Rubin, 1977).

Subject i belongs to component k with probability shares[group[i], k]. Given k, the log-likelihood
of the subject's moves is

    offsets[i, k] + sum over the columns c of k: counts[i, c] * log theta[block[i], cell[c]].

`theta` concatenates categorical distributions, which components may have in common.

With theta fixed, the likelihood is concave in the shares and an EM step on them needs no logarithm,
so each update of theta follows several such steps. The largest derivative in any share, less the
number of subjects, bounds the log-likelihood that the shares can still gain (Lindsay, 1983).
"""

import math
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay._jit.indirect_call import jit_internal
from counterplay.utils.arrays import Floats, Ints

MIN_PROBABILITY = 1e-12
"""The lower bound on every share and on theta, which keeps their logarithms finite."""
_MIN_LOG_LIKELIHOOD_RATIO = -100.0
"""Relative to a subject's best component. It keeps the subject's total likelihood above zero."""
_SHARE_STEPS_PER_ITERATION = 12


class MixtureData(NamedTuple):
    """Sufficient statistics and parameter layout. Arrays are C-ordered float64 or int64.

    Attributes:
        counts: Shape (n_subjects, n_columns).
        offsets: Log-likelihood terms that no parameter affects, shape (n_subjects, n_components).
        group: Each subject's row of the shares, shape (n_subjects,).
        block: Each subject's row of theta, shape (n_subjects,).
        column_bounds: Component k has the columns from column_bounds[k] up to column_bounds[k + 1].
        column_cell: Each column's index in a row of theta, shape (n_columns,).
        cell_distribution: The distribution that each cell belongs to, shape (n_cells,).
        theta_bounds: Each cell's lower and upper bound, shape (n_cells, 2).
    """

    counts: Floats
    offsets: Floats
    group: Ints
    block: Ints
    column_bounds: Ints
    column_cell: Ints
    cell_distribution: Ints
    theta_bounds: Floats

    @property
    def column_component(self) -> Ints:
        """Each column's component, shape (n_columns,)."""
        return np.repeat(np.arange(self.offsets.shape[1]), np.diff(self.column_bounds))


class EMSettings(NamedTuple):
    """The stopping rule and the priors of `run_mixture_em`.

    Attributes:
        tolerance: EM stops once the shares can gain fewer nats than this, and no expected count
            of theta changes by as much.
        max_iterations: The limit on updates of theta.
        share_pseudo_count: Added to each component's expected number of subjects.
        theta_pseudo_count: Added to each cell's expected count.
    """

    tolerance: float
    max_iterations: int
    share_pseudo_count: float = 0.0
    theta_pseudo_count: float = 0.0


class _EMBuffers(NamedTuple):
    likelihoods: Floats  # (n_subjects, n_components), relative to each subject's maximum
    share_gradient: Floats  # (n_groups, n_components)
    log_theta: Floats  # (n_blocks, n_columns)
    column_counts: Floats  # (n_blocks, n_columns)
    cell_counts: Floats  # (n_cells,)
    distribution_counts: Floats  # (n_cells,), an upper bound on the number of distributions


def normalize_log_weights(log_weights: Floats) -> tuple[Floats, Floats]:
    """Return the softmax and the log-sum-exp of each row of `log_weights`.

    `scipy.special.logsumexp` takes eight times as long on arrays of an experiment's size.
    """
    maxima = log_weights.max(axis=1)
    weights = np.exp(log_weights - maxima[:, None])
    totals = weights.sum(axis=1)
    return weights / totals[:, None], np.log(totals) + maxima


def compute_responsibilities(
    data: MixtureData, priors: Floats, theta: Floats
) -> tuple[Floats, Floats]:
    """Compute each subject's posterior over the components.

    Args:
        data: The sufficient statistics.
        priors: Component probabilities, broadcastable to (n_subjects, n_components).
        theta: Shape (n_blocks, n_cells).

    Returns:
        The responsibilities, shape (n_subjects, n_components), and the marginal log-likelihoods,
        shape (n_subjects,).
    """
    log_theta = np.log(theta).take(data.column_cell, axis=1)
    log_likelihoods = np.empty(data.offsets.shape)
    _compute_log_likelihoods(data, np.ones(len(data.counts)), log_theta, log_likelihoods)
    with np.errstate(divide="ignore"):
        return normalize_log_weights(log_likelihoods + np.log(priors))


def run_mixture_em(
    data: MixtureData, weights: Floats, shares: Floats, theta: Floats, settings: EMSettings
) -> tuple[Floats, Floats]:
    """Run EM once for each row of `weights`.

    Args:
        data: The sufficient statistics.
        weights: Each subject's multiplicity, shape (n_runs, n_subjects).
        shares: Initial values, broadcastable to (n_runs, n_groups, n_components). A share of 0
            stays 0.
        theta: Initial values, broadcastable to (n_runs, n_blocks, n_cells).
        settings: The stopping rule and the pseudo-counts.

    Returns:
        The shares, shape (n_runs, n_groups, n_components), and theta, shape
        (n_runs, n_blocks, n_cells).
    """
    n_runs = len(weights)
    n_blocks, n_cells = theta.shape[-2:]
    n_columns = data.counts.shape[1]
    shares = np.broadcast_to(shares, (n_runs, *shares.shape[-2:])).copy()
    theta = np.broadcast_to(theta, (n_runs, n_blocks, n_cells)).copy()
    buffers = _EMBuffers(
        likelihoods=np.zeros(data.offsets.shape),
        share_gradient=np.zeros(shares.shape[1:]),
        log_theta=np.zeros((n_blocks, n_columns)),
        column_counts=np.zeros((n_blocks, n_columns)),
        cell_counts=np.zeros(n_cells),
        distribution_counts=np.zeros(n_cells),
    )
    for run in range(n_runs):
        _iterate_em(data, weights[run], shares[run], theta[run], settings, buffers)
    return shares, theta


@jit_inline
def _iterate_em(
    data: MixtureData,
    weights: Floats,
    shares: Floats,
    theta: Floats,
    settings: EMSettings,
    buffers: _EMBuffers,
) -> None:
    """Update `shares` and `theta` in place until they converge."""
    for _ in range(settings.max_iterations):
        for b in range(len(theta)):
            for c in range(len(data.column_cell)):
                buffers.log_theta[b, c] = math.log(theta[b, data.column_cell[c]])
        _compute_log_likelihoods(data, weights, buffers.log_theta, buffers.likelihoods)
        _exponentiate_rows(weights, buffers.likelihoods)
        share_gap = 0.0
        for _ in range(_SHARE_STEPS_PER_ITERATION):
            share_gap = _update_shares(data, weights, shares, settings.share_pseudo_count, buffers)
            if share_gap < settings.tolerance:
                break
        _accumulate_column_counts(data, weights, shares, buffers)
        theta_change = _update_theta(data, theta, settings.theta_pseudo_count, buffers)
        if share_gap < settings.tolerance and theta_change < settings.tolerance:
            break


@jit_inline
def _compute_log_likelihoods(
    data: MixtureData, weights: Floats, log_theta: Floats, out: Floats
) -> None:
    """Write each component's log-likelihood to `out`, for the subjects of positive weight."""
    bounds = data.column_bounds
    for i in range(len(weights)):
        if weights[i] > 0:
            # Unsigned indices spare the check for negative ones.
            block = np.uint64(data.block[i])
            for k in range(out.shape[1]):
                total = data.offsets[i, k]
                for c in range(np.uint64(bounds[k]), np.uint64(bounds[k + 1])):
                    total += data.counts[i, c] * log_theta[block, c]
                out[i, k] = total


@jit_internal
def _exponentiate_rows(weights: Floats, values: Floats) -> None:
    """Replace log-likelihoods by likelihoods relative to the maximum of their row."""
    for i in range(len(weights)):
        if weights[i] > 0:
            maximum = values[i, 0]
            for k in range(1, values.shape[1]):
                maximum = max(maximum, values[i, k])
            for k in range(values.shape[1]):
                values[i, k] = math.exp(max(values[i, k] - maximum, _MIN_LOG_LIKELIHOOD_RATIO))


@jit_internal
def _update_shares(
    data: MixtureData, weights: Floats, shares: Floats, pseudo_count: float, buffers: _EMBuffers
) -> float:
    """Take one EM step on the shares, and return Lindsay's bound from before the step."""
    likelihoods = buffers.likelihoods
    gradient = buffers.share_gradient
    n_groups, n_components = shares.shape
    for g in range(n_groups):
        for k in range(n_components):
            gradient[g, k] = pseudo_count / max(shares[g, k], MIN_PROBABILITY)
    for i in range(len(weights)):
        if weights[i] > 0:
            group = np.uint64(data.group[i])
            marginal = 0.0
            for k in range(n_components):
                marginal += shares[group, k] * likelihoods[i, k]
            scale = weights[i] / marginal
            for k in range(n_components):
                gradient[group, k] += scale * likelihoods[i, k]
    gap = 0.0
    for g in range(n_groups):
        group_size = 0.0
        for k in range(n_components):
            group_size += shares[g, k] * gradient[g, k]
        for k in range(n_components):
            if shares[g, k] > 0:
                gap = max(gap, gradient[g, k] - group_size)
                shares[g, k] = max(shares[g, k] * gradient[g, k] / group_size, MIN_PROBABILITY)
    return gap


@jit_internal
def _accumulate_column_counts(
    data: MixtureData, weights: Floats, shares: Floats, buffers: _EMBuffers
) -> None:
    """Add the expected counts to `buffers.column_counts`. Overwrites `buffers.likelihoods`."""
    joint = buffers.likelihoods
    bounds = data.column_bounds
    for i in range(len(weights)):
        if weights[i] > 0:
            group = np.uint64(data.group[i])
            block = np.uint64(data.block[i])
            marginal = 0.0
            for k in range(joint.shape[1]):
                joint[i, k] *= shares[group, k]
                marginal += joint[i, k]
            scale = weights[i] / marginal
            for k in range(joint.shape[1]):
                responsibility = scale * joint[i, k]
                for c in range(np.uint64(bounds[k]), np.uint64(bounds[k + 1])):
                    buffers.column_counts[block, c] += responsibility * data.counts[i, c]


@jit_internal
def _update_theta(
    data: MixtureData, theta: Floats, pseudo_count: float, buffers: _EMBuffers
) -> float:
    """Take the M-step, clear the column counts, and return the largest change of a cell's count."""
    cell_counts = buffers.cell_counts
    distribution_counts = buffers.distribution_counts
    n_blocks, n_cells = theta.shape
    max_change = 0.0
    for b in range(n_blocks):
        for j in range(n_cells):
            cell_counts[j] = pseudo_count
            distribution_counts[j] = 0.0
        for c in range(len(data.column_cell)):
            cell_counts[data.column_cell[c]] += buffers.column_counts[b, c]
            buffers.column_counts[b, c] = 0.0
        for j in range(n_cells):
            distribution_counts[data.cell_distribution[j]] += cell_counts[j]
        for j in range(n_cells):
            n_trials = distribution_counts[data.cell_distribution[j]]
            if n_trials > MIN_PROBABILITY:
                estimate = min(cell_counts[j] / n_trials, data.theta_bounds[j, 1])
                estimate = max(estimate, data.theta_bounds[j, 0])
                max_change = max(max_change, n_trials * abs(estimate - theta[b, j]))
                theta[b, j] = estimate
    return max_change
