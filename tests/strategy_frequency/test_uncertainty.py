import numpy as np
import pytest
from support.experiments import PLANTED_SHARES, PLANTED_STRATEGIES, simulate_planted_shares

import counterplay as cp


def test_interval_coverage_and_false_positive_rate_are_nominal():
    is_covered = []
    is_rejected = []
    for seed in range(150):
        log = simulate_planted_shares(seed, 200, arm=[0, 1] * 100)
        result = cp.shares(log, PLANTED_STRATEGIES, "arm")
        is_rejected.append(result.test().p_value < 0.05)
        for group in result.groups:
            pairs = zip(group.intervals.values(), PLANTED_SHARES, strict=True)
            is_covered += [low <= share <= high for (low, high), share in pairs]
    assert 0.92 <= np.mean(is_covered) <= 0.98
    assert np.mean(is_rejected) <= 0.09


def test_bootstrap_is_reproducible_and_matches_analytic_errors():
    log = simulate_planted_shares(1, 300)
    (analytic,) = cp.shares(log, PLANTED_STRATEGIES).groups
    (resampled,) = cp.shares(log, PLANTED_STRATEGIES, bootstrap=1000).groups
    assert resampled.standard_errors == pytest.approx(analytic.standard_errors, rel=0.12)
    assert cp.shares(log, PLANTED_STRATEGIES, bootstrap=1000).groups == (resampled,)
