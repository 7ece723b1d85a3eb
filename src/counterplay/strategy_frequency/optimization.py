"""Maximum likelihood: multi-start EM, then a trust-region Newton method if there are covariates."""

from typing import NamedTuple

import numpy as np

from counterplay.learn.mixture.em import EMSettings, run_mixture_em
from counterplay.strategy_frequency.candidates import (
    N_TREMBLE_COLUMNS,
    PRESCRIBED_COLUMN,
    TREMBLE_COLUMN,
)
from counterplay.strategy_frequency.derivatives import compute_derivatives, find_free_parameters
from counterplay.strategy_frequency.likelihood import MixtureLikelihood, MixtureParameters
from counterplay.utils.arrays import Floats, normalize_rows

_TOLERANCE = 1e-4
"""In nats."""
_MAX_EM_ITERATIONS = 2_000
_MAX_NEWTON_ITERATIONS = 100
_MIN_EXPECTED_SUBJECTS = 0.01
"""A share of fewer subjects is set to 0, which EM approaches but never reaches."""
_N_RANDOM_STARTS = 20
_SINGLE_TREMBLE_STARTS = (0.95, 0.05), (0.7, 0.3)
"""If theta is a single tremble, one low and one high start suffice."""
_MIN_INITIAL_WEIGHT = 0.05
_MAX_INITIAL_TREMBLE_ODDS = 0.2
_TIE_DECIMALS = 3
"""Starts whose log-likelihoods agree to this many decimals tie, and the first is kept."""


class MixtureFit(NamedTuple):
    """A likelihood and the parameters that maximize it."""

    likelihood: MixtureLikelihood
    parameters: MixtureParameters

    @property
    def log_likelihood(self) -> float:
        return float(self.likelihood.compute_log_likelihoods(self.parameters).sum())


def fit_blocks(likelihood: MixtureLikelihood, seed: int) -> list[MixtureFit]:
    """Fit each block separately. No group may span two blocks."""
    return [
        maximize_likelihood(likelihood.select_subjects(likelihood.data.block == block), seed)
        for block in range(likelihood.n_blocks)
    ]


def maximize_likelihood(likelihood: MixtureLikelihood, seed: int) -> MixtureFit:
    """Return the best fit from several initial values of theta, which `seed` draws."""
    theta = _draw_initial_theta(likelihood, seed)
    weights = np.ones((len(theta), likelihood.n_subjects))
    runs = fit_without_covariates(
        likelihood, weights, normalize_rows(likelihood.is_representative), theta
    )
    fits = (MixtureFit(likelihood, MixtureParameters(*run)) for run in zip(*runs, strict=True))
    best = max(fits, key=lambda fit: round(fit.log_likelihood, _TIE_DECIMALS))
    if not likelihood.has_covariates:
        return best
    return MixtureFit(likelihood, fit_with_covariates(likelihood, weights[0], best.parameters))


def _draw_initial_theta(likelihood: MixtureLikelihood, seed: int) -> Floats:
    """Return starting points of shape (n_starts, n_blocks, n_cells)."""
    n_cells = len(likelihood.data.cell_distribution)
    if n_cells == N_TREMBLE_COLUMNS:
        return np.array(_SINGLE_TREMBLE_STARTS)[:, None].repeat(likelihood.n_blocks, axis=1)
    shape = _N_RANDOM_STARTS, likelihood.n_blocks, n_cells
    weights = np.random.default_rng(seed).uniform(_MIN_INITIAL_WEIGHT, 1, shape)
    pair_starts = N_TREMBLE_COLUMNS * np.arange(likelihood.n_trembles)
    prescribed_weights = weights[..., pair_starts + PRESCRIBED_COLUMN]
    weights[..., pair_starts + TREMBLE_COLUMN] *= _MAX_INITIAL_TREMBLE_ODDS * prescribed_weights
    return likelihood.normalize_theta(weights)


def fit_without_covariates(
    likelihood: MixtureLikelihood,
    weights: Floats,
    shares: Floats,
    theta: Floats,
    tolerance: float = _TOLERANCE,
) -> MixtureParameters:
    """Run EM for each row of `weights`, with every covariate's coefficient fixed at 0.

    The arrays are those of `run_mixture_em`, and the result has a leading axis of runs.
    """
    settings = EMSettings(tolerance, _MAX_EM_ITERATIONS)
    shares, theta = run_mixture_em(likelihood.data, weights, shares, theta, settings)
    expected_subjects = shares * np.bincount(likelihood.data.group)[:, None]
    shares = normalize_rows(np.where(expected_subjects > _MIN_EXPECTED_SUBJECTS, shares, 0))
    logits = np.zeros((*shares.shape, likelihood.design.shape[1]))
    with np.errstate(divide="ignore"):
        logits[..., 0] = np.log(shares)
    return MixtureParameters(shares, logits, theta)


def fit_with_covariates(
    likelihood: MixtureLikelihood, weights: Floats, initial: MixtureParameters
) -> MixtureParameters:
    """Run Newton's method from `initial`, with subject multiplicities `weights` (n_subjects,)."""
    from scipy.optimize import minimize  # slow to import, and needed only for covariates

    free_indices = find_free_parameters(initial)
    origin = np.r_[initial.logits.ravel(), np.log(initial.theta).ravel()]

    def apply_step(step: Floats) -> MixtureParameters:
        point = origin.copy()
        point[free_indices] += step
        logits, log_theta = np.split(point, [initial.logits.size])
        theta = likelihood.normalize_theta(np.exp(log_theta).reshape(initial.theta.shape))
        return initial._replace(logits=logits.reshape(initial.logits.shape), theta=theta)

    def compute_loss(step: Floats) -> float:
        return -float(weights @ likelihood.compute_log_likelihoods(apply_step(step)))

    def compute_gradient(step: Floats) -> Floats:
        return -compute_derivatives(likelihood, apply_step(step), weights).gradient[free_indices]

    def compute_hessian(step: Floats) -> Floats:
        derivatives = compute_derivatives(likelihood, apply_step(step), weights)
        return derivatives.select_information(free_indices)

    solution = minimize(
        compute_loss,
        np.zeros(len(free_indices)),
        jac=compute_gradient,
        hess=compute_hessian,
        method="trust-exact",
        options={"gtol": _TOLERANCE, "maxiter": _MAX_NEWTON_ITERATIONS},
    )
    parameters = apply_step(solution.x)
    membership = np.eye(likelihood.n_groups)[likelihood.data.group].T * weights
    shares = normalize_rows(membership @ likelihood.compute_priors(parameters.logits))
    return parameters._replace(shares=shares)
