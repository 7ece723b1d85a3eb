"""Fitting a population's within-subject effects: the persistence of types, and the habits.

Persistence is chosen by grid search. The habits, the conditional logit of `models.history_logit`,
are fitted by ridge-penalized maximum likelihood with L-BFGS.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from counterplay.core.history_features import order_by_subject
from counterplay.core.log import MISSING, Log
from counterplay.models import history_logit
from counterplay.models.history_logit import Habits
from counterplay.models.model import Score
from counterplay.models.population import Population
from counterplay.utils.arrays import Bools, Floats, Ints

_PERSISTENCES = 1.0, 0.97, 0.9, 0.7, 0.4, 0.0
_RIDGE = 3.0
"""The precision of each coefficient's normal prior, centered on the types' own prediction."""
_RELATIVE_TOLERANCE = 1e-6
_MAX_JOINT_ACTIONS = 16
"""The number of biases grows with the square of the number of joint actions."""
_MAX_TREATMENTS = 50
"""A column with more values is an identifier, and gets no biases."""


@dataclass(frozen=True, eq=False)
class _LogitDesign:
    """The observed moves, along the last axis, where NumPy reduces over the other axes fastest.

    A coefficient vector holds the regressors' weights and then the flattened biases.

    Attributes:
        regressors: Centered over the actions, shape (n_regressors, n_actions, n_moves).
        bias_indices: Indices into the flattened biases, shape (n_terms, n_actions, n_moves).
        n_biases: The number of actions times the number of bias rows.
        chosen: Shape (n_moves,).
    """

    regressors: Floats
    bias_indices: Ints
    n_biases: int
    chosen: Ints

    def sum_by_bias(self, values: Floats) -> Floats:
        """Sum `values`, of shape (n_actions, n_moves), over the entries that use each bias."""
        repeated = np.tile(values.ravel(), len(self.bias_indices))
        return np.bincount(self.bias_indices.ravel(), repeated, self.n_biases).astype(float)

    def compute_loss(self, coefficients: Floats) -> tuple[float, Floats]:
        """Return the negative log-likelihood and its gradient."""
        weights, biases = np.split(coefficients, [len(self.regressors)])
        logits = np.tensordot(weights, self.regressors, 1) + biases[self.bias_indices].sum(axis=0)
        probabilities = softmax(logits, axis=0)
        chosen_indices = self.chosen, np.arange(len(self.chosen))
        loss = -np.log(probabilities[chosen_indices]).sum()
        residuals = probabilities
        residuals[chosen_indices] -= 1
        return loss, np.r_[np.tensordot(self.regressors, residuals), self.sum_by_bias(residuals)]


def fit_subject_effects(population: Population, log: Log) -> Population:
    """Return `population` with the best persistence for `log`, and habits if they help."""
    trajectories, is_first_move = order_by_subject(log)
    log = log.take_trajectories(trajectories)
    candidates = [replace(population, persistence=persistence) for persistence in _PERSISTENCES]
    predictions = [candidate.compute_forecast(log).probabilities for candidate in candidates]
    losses = [Score.from_probabilities(values, log.chosen).log_loss for values in predictions]
    best = np.argmin(losses)
    if math.prod(log.view.shape) > _MAX_JOINT_ACTIONS:
        return candidates[best]
    return replace(candidates[best], habits=_fit_habits(log, is_first_move, predictions[best]))


def _fit_habits(log: Log, is_first_move: Bools, predictions: Floats) -> Habits | None:
    """Fit the logit that corrects the types' `predictions`. Return None if AIC rejects it."""
    treatments = tuple(sorted(set(history_logit.get_treatments(log))))
    if not 1 < len(treatments) <= _MAX_TREATMENTS:
        treatments = ()
    design = _build_design(log, is_first_move, predictions, treatments)
    n_regressors, n_actions, _ = design.regressors.shape
    # The first regressor is the types' log prediction, so these coefficients reproduce it.
    prior_mean = np.zeros(n_regressors + design.n_biases)
    prior_mean[0] = 1
    # Preconditioning by the Hessian's approximate diagonal makes all coefficients converge alike.
    variances = (predictions * (1 - predictions))[log.chosen != MISSING].T
    curvatures = np.r_[np.tensordot(design.regressors**2, variances), design.sum_by_bias(variances)]
    scales = (curvatures + _RIDGE) ** -0.5

    def compute_objective(scaled_step: Floats) -> tuple[float, Floats]:
        step = scaled_step * scales
        loss, gradient = design.compute_loss(prior_mean + step)
        return loss + _RIDGE / 2 * step @ step, (gradient + _RIDGE * step) * scales

    origin = np.zeros_like(prior_mean)
    solution = minimize(
        compute_objective,
        origin,
        jac=True,
        method="L-BFGS-B",
        options={"ftol": _RELATIVE_TOLERANCE},
    )
    coefficients = prior_mean + solution.x * scales
    gain = design.compute_loss(prior_mean)[0] - design.compute_loss(coefficients)[0]
    # AIC counts effective degrees of freedom, since the ridge fixes what the log hardly informs.
    degrees_of_freedom = curvatures / (curvatures + _RIDGE)
    degrees_of_freedom[n_regressors:] *= (n_actions - 1) / n_actions  # a row's sum has no effect
    if gain < degrees_of_freedom.sum():
        return None
    weights, biases = np.split(coefficients, [n_regressors])
    return Habits(weights, biases.reshape(n_actions, -1).T, treatments)


def _build_design(
    log: Log, is_first_move: Bools, predictions: Floats, treatments: tuple[str, ...]
) -> _LogitDesign:
    is_observed = log.chosen != MISSING
    n_actions = predictions.shape[1]
    regressors = [
        (regressor - regressor.mean(axis=1, keepdims=True))[is_observed].T
        for regressor in history_logit.compute_regressors(log, is_first_move, predictions)
    ]
    n_rows = history_logit.count_bias_rows(log.view.shape, treatments)
    rows = np.array(history_logit.get_bias_rows(log, is_first_move, treatments))[:, is_observed]
    bias_indices = np.arange(n_actions)[:, None] * n_rows + rows[:, None]
    chosen = log.chosen[is_observed].astype(np.int64)
    return _LogitDesign(np.array(regressors), bias_indices, n_actions * n_rows, chosen)
