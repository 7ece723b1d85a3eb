import numpy as np
import pytest

import counterplay as cp
from counterplay.core.noise import apply_noise

SHAPE = 3, 5
GAME = cp.Game(np.zeros((2, *SHAPE)))
CONSTANT = cp.strategy("always-1")


def test_noise_is_uniform_over_the_other_actions():
    moves = cp.play(CONSTANT, CONSTANT, GAME, 100_000, noise=0.2, seed=0).moves
    assert np.bincount(moves[:, 0]) / 1e5 == pytest.approx([0.1, 0.8, 0.1], abs=0.005)
    assert np.bincount(moves[:, 1]) / 1e5 == pytest.approx([0.05, 0.8, 0.05, 0.05, 0.05], abs=0.005)


@pytest.mark.parametrize("noise", [0, 0.3, 1])
def test_apply_noise_reproduces_the_rounds_of_play(noise):
    moves = [apply_noise((1, 1), 5, round_index, noise, SHAPE) for round_index in range(100)]
    assert np.array_equal(moves, cp.play(CONSTANT, CONSTANT, GAME, 100, noise, seed=5).moves)


@pytest.mark.parametrize("noise", [0, 0.3, 1])
def test_intended_moves_are_the_moves_before_noise(noise):
    match = cp.play(lambda own, other: len(own) % 3, CONSTANT, GAME, 5000, noise, seed=5)
    assert match.intended_moves.tolist() == [[t % 3, 1] for t in range(5000)]
