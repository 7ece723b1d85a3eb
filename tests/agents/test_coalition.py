import numpy as np
import pytest
from support.general_games import make_random_markov_game

import counterplay as cp
from counterplay.agents.coalition import ColumnEncoding
from counterplay.plan.security import CoalitionGame

PUBLIC_GOODS = cp.game("public-goods")


@pytest.mark.parametrize(
    "game",
    [
        cp.game("public-goods:levels=5"),
        cp.game("minimum-effort"),
        cp.Game(np.random.default_rng(0).random((3, 2, 4, 3))),
        make_random_markov_game(np.random.default_rng(0), 4, 3, has_turns=True),
    ],
)
def test_columns_index_the_payoffs_of_the_coalition_game(game):
    match = cp.play_match([cp.strategy("random")] * game.n_seats, game, 100, seed=0)
    for seat in range(game.n_seats):
        columns = ColumnEncoding.from_game(game, seat).compute_columns(match.moves)
        payoffs = CoalitionGame.from_game(game, seat).payoffs
        actual = payoffs[match.states, match.moves[:, seat].clip(0), columns]
        assert actual == pytest.approx(match.payoffs[:, seat])


def test_regret_matching_has_vanishing_regret_with_three_seats():
    game = cp.Game(np.random.default_rng(1).random((3, 3, 3, 3)))
    match = cp.play_match([cp.strategy("regret-matching")] * 3, game, 5000, seed=0)
    first, _, last = match.moves.T
    assert game.payoffs[1][first, :, last].mean(axis=0).max() < match.mean_payoffs[1] + 0.02


def test_regret_matching_refuses_a_game_with_states():
    with pytest.raises(cp.InputError, match="without a state or turns"):
        cp.strategy("regret-matching").start(cp.game("ultimatum"))


@pytest.mark.parametrize("name", ["hyper-q", "closed-loop", "adversary:grim"])
def test_two_player_agents_name_themselves_in_the_error(name):
    with pytest.raises(cp.InputError, match=f"{name.split(':')[0]} works only with two players"):
        cp.strategy(name).start(PUBLIC_GOODS, 0, 0)


def test_train_refuses_a_general_game():
    with pytest.raises(cp.InputError, match="train works only with two players"):
        cp.train([cp.strategy("grim")], cp.game("stochastic-pd"))


def test_model_needs_a_move():
    with pytest.raises(cp.InputError, match="has not seen seat 1 move"):
        cp.strategy("adaptive").start(PUBLIC_GOODS).model()
