"""The ordered logit and its evidence, against SciPy and numerical integration."""

import numpy as np
import pytest
from scipy import special, stats
from support.ordinal_play import simulate_responders

from counterplay.core.statistics import Statistic
from counterplay.learn.ordinal.design import Memory, Regressor, build_design
from counterplay.learn.ordinal.regression import CellTable, Rules, compute_emissions, get_prior
from counterplay.learn.ordinal.search import search_ordinal_models

VALUES = np.array([10.0, 0.0, 1.0, 4.0, 7.0])  # neither sorted nor evenly spaced
MEAN = Statistic("mean")
DESIGN = build_design(VALUES, {MEAN: (Regressor(MEAN, VALUES),)}, Memory.LAST_ACTION)
TABLE = CellTable.from_design(DESIGN)
RULES = Rules(np.array([[0.1, 0.3, 0.5, -0.2, -2.0, 0.4]]), np.array([[0.6, 0.1, 0.3]]))


def test_emissions_are_a_censored_logistic_with_slips_and_repeats():
    cell = np.flatnonzero((DESIGN.cell_inputs == [4, 7]).all(axis=1)).item()
    location = 5 + 1 + 0.3 * (4 - 5) + 0.5 * (7 - 5)
    cdf = stats.logistic(location, 10 * np.exp(-2)).cdf([-np.inf, 0.5, 2.5, 5.5, 8.5, np.inf])
    expected = 0.6 * np.diff(cdf)[[4, 0, 1, 2, 3]] + 0.1 / 5 + 0.3 * (VALUES == 4)
    total = compute_emissions(RULES, TABLE).total[0]
    assert total[:, cell] == pytest.approx(expected)
    assert total.sum(axis=0) == pytest.approx(1)


@pytest.mark.parametrize(("score_index", "coefficient_index"), [(0, 0), (1, 4)])
def test_scores_are_the_derivatives_of_the_rule(score_index, coefficient_index):
    rules = RULES._replace(focal=np.array([1.0, 0.5, -1.0, 0.0, 0.2]))
    step = 1e-6 * np.eye(6)[coefficient_index]
    emissions = compute_emissions(rules, TABLE)
    shifted = compute_emissions(rules._replace(coefficients=rules.coefficients + step), TABLE)
    derivatives = np.log(shifted.rule / emissions.rule) / 1e-6
    assert emissions.scores[score_index] == pytest.approx(derivatives, abs=1e-3)


def test_the_evidence_is_near_a_monte_carlo_integral_over_the_prior():
    log = simulate_responders(0, [4], n_rounds=80, slip=0.1)
    rng = np.random.default_rng(0)
    means, precisions = get_prior(5)
    draws = rng.normal(means, precisions**-0.5, size=(100_000, 5))
    constant, slope, _, log_scale, _ = draws.T[..., None]
    slip = rng.beta(0.5, 0.5, size=constant.shape)
    rule = special.expit((constant + slope * np.linspace(-0.5, 0.5, 11)) / np.exp(log_scale))
    rejection = (1 - slip) * rule + slip / 2
    counts = np.bincount(log.chosen * 11 + log.other, minlength=22)
    log_likelihoods = np.log(np.c_[1 - rejection, rejection]) @ counts
    expected = special.logsumexp(log_likelihoods, b=1 / len(draws)) - 2 * np.log(2)
    assert search_ordinal_models(log).log_evidence == pytest.approx(expected, abs=2.5)
