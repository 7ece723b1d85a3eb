import numpy as np
import pytest
from support.general_games import make_random_markov_game

import counterplay as cp
from counterplay.core.group_loop import MatchStepper


@pytest.mark.parametrize(
    "game",
    [
        cp.game("rps"),
        cp.game("minimum-effort"),
        make_random_markov_game(np.random.default_rng(0), 5, 3, n_actions=3, has_turns=True),
    ],
)
def test_stepper_reproduces_a_match_from_its_intended_moves(game):
    match = cp.play_match([cp.strategy("random")] * game.n_seats, game, 4200, noise=0.2, seed=5)
    stepper = MatchStepper(game, 0.2, seed=5)
    steps = [(stepper.state, *stepper.step(moves)) for moves in match.intended_moves]
    states, moves, payoffs = zip(*steps, strict=True)
    assert np.array_equal(states, match.states)
    assert np.array_equal(moves, match.moves)
    assert np.array_equal(payoffs, match.payoffs)
