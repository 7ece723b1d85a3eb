import numpy as np
import pytest
from support.machines import PD

import counterplay as cp


def test_q_values_match_the_update_rule():
    learner = cp.strategy("q-learning", alpha=0.3, gamma=0.8, memory=2)
    match = cp.play(cp.strategy("random"), learner, cp.game("bos"), 300, noise=0.1, seed=0)
    q = np.zeros((16, 2))
    state = 0
    for (other, own), reward in zip(match.moves, match.payoffs[:, 1], strict=True):
        next_state = state % 4 * 4 + 2 * own + other
        q[state, own] += 0.3 * (reward + 0.8 * q[next_state].max() - q[state, own])
        state = next_state
    assert match.players[1].state.q == pytest.approx(q)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"epsilon": 0.3, "initial": [1, 0, 1]}, [0.45, 0.1, 0.45]),
        ({"temperature": 2, "initial": 2 * np.log([1, 2, 5])}, [1 / 8, 2 / 8, 5 / 8]),
    ],
)
def test_action_frequencies_match_the_selection_rule(options, expected):
    strategy = cp.strategy("q-learning", alpha=0, **options)
    moves = cp.play(strategy, cp.strategy("random"), cp.game("rps"), 100_000, seed=0).moves
    assert np.bincount(moves[:, 0]) / len(moves) == pytest.approx(expected, abs=0.006)


def test_policy_converges_to_the_best_response_to_tit_for_2_tat():
    learner = cp.strategy("q-learning", epsilon=0.02)
    match = cp.play(learner, cp.strategy("tit-for-2-tat"), PD, 50_000, seed=0)
    assert match.payoffs[-5000:, 0].mean() > 3.9


def test_oversized_memory_raises_input_error():
    with pytest.raises(cp.InputError, match="memory=30 needs"):
        cp.strategy("q-learning", memory=30).start(PD)
