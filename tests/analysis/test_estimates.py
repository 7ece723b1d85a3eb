import numpy as np

from counterplay.analysis.estimates import estimate_proportion


def test_interval_has_nominal_coverage_with_correlated_clusters():
    rng = np.random.default_rng(0)
    clusters = np.arange(20).repeat(30)
    estimates = [
        estimate_proportion(rng.random(600) < rng.beta(1, 2, 20)[clusters], clusters[:, None])
        for _ in range(400)
    ]
    assert 0.92 < np.mean([estimate.low < 1 / 3 < estimate.high for estimate in estimates]) < 0.99
