"""Fitting `OrdinalHabits`: a ridge-penalized conditional logit, by Newton's method."""

from dataclasses import replace

import numpy as np

from counterplay.core.history_features import order_by_subject
from counterplay.core.log import MISSING, Log
from counterplay.models.ordinal_habits import N_REGRESSORS, OrdinalHabits, compute_regressors
from counterplay.models.population import Population
from counterplay.utils.arrays import Floats, Ints

_RIDGE = 3.0
"""The precision of each weight's normal prior, centered on the types' own prediction."""
_MAX_ENTRIES = 400_000
"""Moves times actions. A sample of this size determines the weights, and takes 40 MB."""
_MAX_ITERATIONS = 30
_TOLERANCE = 0.5
"""Newton's method stops once a step promises fewer nats than this."""


def fit_habits(population: Population, log: Log) -> Population:
    """Return `population` with habits, unless AIC rejects them on `log`."""
    view = population.types[0].view
    log = population.project_log(log.sample_moves(_MAX_ENTRIES // len(view.own)))
    trajectories, is_first_move = order_by_subject(log)
    log = log.take_trajectories(trajectories)
    is_observed = log.chosen != MISSING
    predictions = population.compute_forecast(log).probabilities
    regressors = np.empty((N_REGRESSORS, len(view.own), is_observed.sum()), dtype=np.float32)
    for index, regressor in enumerate(compute_regressors(log, view, is_first_move, predictions)):
        regressors[index] = regressor[is_observed].T
    weights, gain = _fit_conditional_logit(regressors, log.chosen[is_observed])
    return replace(population, habits=OrdinalHabits(weights)) if gain > N_REGRESSORS else population


def _fit_conditional_logit(regressors: Floats, chosen: Ints) -> tuple[Floats, float]:
    """Return the weights, and their gain in log posterior over the first regressor alone.

    Args:
        regressors: Shape (n_regressors, n_actions, n_moves). Overwritten.
        chosen: Shape (n_moves,).
    """
    # Relative to the chosen action, the sums below lose no precision in float32.
    regressors -= regressors[:, chosen, np.arange(len(chosen))][:, None]
    prior_mean = np.eye(len(regressors))[0]

    def evaluate_weights(weights: Floats) -> tuple[float, Floats]:
        logits = np.tensordot(weights.astype(np.float32), regressors, 1)
        maxima = logits.max(axis=0)
        odds = np.exp(logits - maxima)
        totals = odds.sum(axis=0)
        penalty = _RIDGE / 2 * ((weights - prior_mean) ** 2).sum()
        return -(np.log(totals) + maxima).sum(dtype=float) - penalty, odds / totals

    weights = prior_mean
    initial_score, probabilities = evaluate_weights(weights)
    score = initial_score
    for _ in range(_MAX_ITERATIONS):
        means = np.einsum("ran,an->rn", regressors, probabilities).astype(float)
        scaled = (regressors * np.sqrt(probabilities)).reshape(len(regressors), -1)
        gradient = -means.sum(axis=1) - _RIDGE * (weights - prior_mean)
        information = scaled @ scaled.T - means @ means.T + _RIDGE * np.eye(len(weights))
        step = np.linalg.solve(information, gradient)
        while gradient @ step > _TOLERANCE:
            new_score, probabilities = evaluate_weights(weights + step)
            if new_score > score:
                break
            step /= 2
        else:
            break
        weights = weights + step
        score = new_score
    return weights, score - initial_score
