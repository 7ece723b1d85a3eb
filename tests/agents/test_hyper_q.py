import numpy as np
import pytest
from support.machines import PD

import counterplay as cp


def test_q_update_is_indexed_by_the_discretized_estimate():
    player = cp.strategy("hyper-q").start(PD, seed=0)
    q = np.zeros((11, 2))
    estimate = 0.5
    for own, other in np.random.default_rng(1).integers(2, size=(300, 2)):
        index = round(10 * estimate)
        estimate = 0.95 * estimate + (0.05 if other == 0 else 0)
        target = PD.payoffs[0, own, other] + 0.9 * q[round(10 * estimate)].max()
        q[index, own] += 0.1 * (target - q[index, own])
        player.observe(own, other)
    assert player.state.q == pytest.approx(q)


def test_oversized_grid_raises_input_error():
    with pytest.raises(cp.InputError, match="25,937,424,601 states"):
        cp.strategy("hyper-q").start(cp.Game(np.zeros((2, 11, 11))))
