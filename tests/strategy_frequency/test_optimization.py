from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax
from support.experiments import (
    PLANTED_STRATEGIES,
    add_tremble,
    simulate_experiment,
    simulate_planted_shares,
)
from support.machines import PD

import counterplay as cp


def compute_reference_log_likelihoods(log, names, tremble):
    """Return shape (n_subjects, n_strategies), for subjects with equally many moves."""
    chosen_indices = np.arange(log.n_moves), log.chosen
    terms = [np.log(add_tremble(name, tremble).predict(log)[chosen_indices]) for name in names]
    return np.reshape(terms, (len(names), len(log.players), -1)).sum(axis=2).T


def compute_numerical_hessian(function, point, step=1e-4):
    steps = step * np.eye(len(point))
    hessian = np.zeros((len(point), len(point)))
    for i, j in np.ndindex(hessian.shape):
        for sign_i, sign_j in product((1, -1), repeat=2):
            value = function(point + sign_i * steps[i] + sign_j * steps[j])
            hessian[i, j] += sign_i * sign_j * value
    return hessian / (4 * step**2)


@given(st.integers(0, 10**6), st.floats(0.02, 0.3))
def test_shares_satisfy_the_optimality_condition(seed, tremble):
    n_subjects = 25
    log = simulate_planted_shares(seed, n_subjects, tremble)
    (group,) = cp.shares(log, PLANTED_STRATEGIES).groups
    shares = list(group.shares.values())
    conditionals = compute_reference_log_likelihoods(log, PLANTED_STRATEGIES, group.tremble)
    marginals = logsumexp(conditionals, b=shares, axis=1)
    assert marginals.sum() == pytest.approx(group.log_likelihood)
    likelihood_ratios = np.exp(conditionals - marginals[:, None])
    assert likelihood_ratios.sum(axis=0).max() <= n_subjects + 0.01
    posteriors = np.array([list(posterior.values()) for posterior in group.posteriors.values()])
    assert posteriors == pytest.approx(likelihood_ratios * shares)


def test_tremble_is_capped_at_that_of_random_play():
    log = cp.Log.from_moves([[1] * 5] * 10, [[0] * 5] * 10, PD)
    (group,) = cp.shares(log, "ALLC").groups
    assert group.tremble == 0.5
    assert group.log_likelihood == pytest.approx(50 * np.log(0.5))


def test_covariate_estimates_and_errors_match_nelder_mead():
    rng = np.random.default_rng(0)
    names = ["ALLD", "TFT"]
    n_rounds = 5
    age = rng.normal(30, 5, 200).round(1)
    types = (rng.random(200) < expit((age - 30) / 5)).astype(int)
    machines = [add_tremble(name, 0.2) for name in names]
    log = simulate_experiment(rng, machines, types, 1, n_rounds, age=age)
    conditionals = compute_reference_log_likelihoods(log, names, tremble=0.25)
    n_trembles = ((conditionals - n_rounds * np.log(0.75)) / np.log(1 / 3)).round()

    def compute_loss(parameters):
        intercept, slope, tremble = parameters
        priors = softmax(np.c_[np.zeros_like(age), intercept + slope * (age - 30)], axis=1)
        likelihoods = tremble**n_trembles * (1 - tremble) ** (n_rounds - n_trembles)
        return -np.log((priors * likelihoods).sum(axis=1)).sum()

    expected = minimize(compute_loss, [0, 0, 0.1], method="Nelder-Mead", tol=1e-9)
    errors = np.sqrt(np.diag(np.linalg.inv(compute_numerical_hessian(compute_loss, expected.x))))
    (group,) = cp.shares(log, names, covariates="age").groups
    effect = "TFT against ALLD: age"
    assert group.log_likelihood == pytest.approx(-expected.fun)
    assert group.parameters[effect] == pytest.approx((expected.x[1], errors[1]), rel=1e-3)
    assert group.parameters["tremble"] == pytest.approx((expected.x[2], errors[2]), rel=1e-3)
    (resampled,) = cp.shares(log, names, covariates="age", bootstrap=30).groups
    assert resampled.parameters[effect].standard_error == pytest.approx(errors[1], rel=0.5)
