from itertools import product

import numpy as np
import pytest
from support.machines import make_random_stochastic

import counterplay as cp
from counterplay.core.log import MISSING


def test_missing_move_is_marginalized_and_not_scored():
    log = cp.Log.from_moves([[0, MISSING, 1, 0]], [[1, MISSING, 0, 0]])
    model = cp.strategy("tit-for-tat")
    assert model.predict(log).tolist() == [[1, 0], [0, 1], [0.5, 0.5], [1, 0]]
    assert model.score(log).moves == 3


def test_likelihood_is_the_sum_over_all_state_paths():
    machine = make_random_stochastic(np.random.default_rng(0), 3, joint=True)
    own = [0, 1, 1, 0]
    other = [1, 1, 0, 0]
    expected = sum(
        machine.opening[path[0]]
        * machine.outputs[path, own].prod()
        * machine.transitions[path[:-1], own[:-1], other[:-1], path[1:]].prod()
        for path in product(range(3), repeat=len(own))
    )
    forecast = machine.compute_forecast(cp.Log.from_moves([own], [other]))
    assert forecast.log_likelihood == pytest.approx(np.log(expected))
