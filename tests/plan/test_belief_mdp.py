import numpy as np
import pytest

import counterplay as cp

RPS = cp.game("rps")


def test_cycle_with_known_initial_state_is_beaten_in_every_round():
    assert cp.best_response(cp.strategy("alternator"), RPS, discount=1).mean_payoff == 1


def test_unknown_initial_state_is_solved_exactly():
    cycle = cp.Machine.from_table(np.eye(3), [[1], [2], [0]], [1 / 3] * 3)
    response = cp.best_response(cycle, RPS, discount=0.9)
    assert response.exact
    assert response.mean_payoff == 1
    assert response.value == pytest.approx(9)
