from itertools import product

import numpy as np
import pytest

from counterplay.analysis.martingale_test import Design, ScoreTest


@pytest.mark.parametrize(("after_c", "after_d"), [(0.3, 0.3), (0.1, 0.8), (0.9, 0.4)])
def test_score_has_zero_mean_and_stated_variance_against_a_copying_partner(after_c, after_d):
    """Enumerate all matches of 8 rounds of a Markov chain, whose own past is the regressor."""
    mean = second_moment = variance = 0.0
    for actions in map(np.array, product(range(2), repeat=8)):
        defection_rates = np.where(actions[:-1], after_d, after_c)
        probability = np.where(actions[1:], defection_rates, 1 - defection_rates).prod() / 2
        design = Design(
            actions=actions[1:],
            outcomes=np.eye(2)[:, :1],
            regressors=np.append(0, actions[:-2])[:, None] - 0.5,
            regressor_means=np.zeros(1),
            masks=np.ones((7, 1), bool),
            clusters=np.zeros(7, int),
        )
        test = ScoreTest.from_design(design, actions[:-1], drop_last=True)
        mean += probability * test.scores.item()
        second_moment += probability * test.scores.item() ** 2
        variance += probability * test.variances.item()
    assert mean == pytest.approx(0, abs=1e-12)
    assert second_moment == pytest.approx(variance)
    assert variance > 0.01
