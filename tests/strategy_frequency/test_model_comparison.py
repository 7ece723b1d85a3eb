import numpy as np
import pytest
from support.experiments import PLANTED_STRATEGIES, simulate_planted_shares

import counterplay as cp


@pytest.mark.parametrize("criterion", ["aic", "BIC"])
def test_selection_keeps_exactly_the_planted_strategies(criterion):
    log = simulate_planted_shares(4, matches=6)
    result = cp.shares(log, "ALLD,ALLC,GRIM,TFT,WSLS,T2", select=criterion)
    assert set(result.strategies) == set(PLANTED_STRATEGIES)


def test_information_criteria_count_two_free_shares_and_a_tremble():
    result = cp.shares(simulate_planted_shares(4, 50), PLANTED_STRATEGIES)
    assert result.aic == pytest.approx(2 * 3 - 2 * result.log_likelihood)
    assert result.bic == pytest.approx(np.log(50) * 3 - 2 * result.log_likelihood)
