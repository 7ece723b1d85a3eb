import math

import numpy as np
import pytest
from scipy import stats

from counterplay.analysis.kaplan_meier import Durations, estimate_median_duration


@pytest.mark.parametrize("hazard", [0.1, 0.2, 0.6])
def test_median_matches_scipy_under_censoring(hazard):
    rng = np.random.default_rng(0)
    durations = rng.geometric(hazard, 300)
    limits = rng.geometric(0.1, 300)
    rounds = np.minimum(durations, limits)
    has_ended = durations <= limits
    survival = stats.ecdf(stats.CensoredData.right_censored(rounds, ~has_ended)).sf
    estimate = estimate_median_duration(Durations(rounds, has_ended)).estimate
    assert estimate.value == survival.quantiles[survival.probabilities <= 0.5][0]
    assert estimate.low <= estimate.value <= estimate.high


def test_constant_duration_has_hazard_one():
    median = estimate_median_duration(Durations(np.full(20, 3), np.ones(20, bool)))
    assert median.estimate == (3, 3, 3, 20)
    assert median.hazard == 1


def test_fully_censored_durations_give_only_a_lower_limit():
    median = estimate_median_duration(Durations(np.full(20, 7), np.zeros(20, bool)))
    assert median.estimate == (math.inf, 8, math.inf, 20)
