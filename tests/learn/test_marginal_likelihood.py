import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from counterplay.learn.marginal_likelihood import (
    PURE_PRIOR,
    SLIP_PRIOR,
    compute_dirichlet_evidence,
    partition_emissions,
)


@given(st.lists(st.integers(0, 2), max_size=30))
def test_dirichlet_evidence_is_the_product_of_its_predictions(actions):
    counts = np.zeros(3)
    expected = 0.0
    for action in actions:
        expected += math.log((counts[action] + 0.4) / (counts.sum() + 1.2))
        counts[action] += 1
    assert compute_dirichlet_evidence(counts, 0.4) == pytest.approx(expected)


def test_pure_states_share_one_slip_rate():
    partition = partition_emissions(np.array([[95.0, 5], [0, 0], [40, 60], [3, 57]]))
    assert partition.is_pure.tolist() == [True, False, False, True]

    def score_sequence(successes, n, prior):
        return stats.betabinom.logpmf(successes, n, *prior) - math.log(math.comb(n, successes))

    log_prior = score_sequence(2, 3, PURE_PRIOR) - 2 * math.log(2)
    log_likelihood = score_sequence(8, 160, SLIP_PRIOR) + score_sequence(40, 100, (0.5, 0.5))
    assert partition.log_evidence == pytest.approx(log_prior + log_likelihood)
