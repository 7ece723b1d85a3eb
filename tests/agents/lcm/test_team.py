import numpy as np
import pytest
from support.general_games import make_random_markov_game
from support.teams import RulePlayer, compute_team_optimum, make_random_team, play_with_team

import counterplay as cp

LCM = cp.strategy("lcm")


@pytest.mark.parametrize("size", [(3, 1, 2, 2), (3, 1, 3, 2), (2, 2, 3, 1), (3, 2, 2, 1)])
def test_payoff_is_near_the_optimum_in_random_teams(size):
    game, seat, teammates = make_random_team(np.random.default_rng([7, *size]), *size)
    match = play_with_team(LCM, game, teammates, 40_000, seed=1)
    optimum = compute_team_optimum(game, seat, teammates, memory=size[-1])
    assert match.payoffs[20_000:, seat].mean() == pytest.approx(optimum, abs=0.02)


@pytest.mark.parametrize(
    "strategy",
    [
        LCM,
        cp.strategy("lcm", memory=1),
        cp.strategy("lcm", features="own-1+state+other-1", select="model-select"),
        cp.strategy("lcm-published", memory=1, threshold=300),
    ],
)
def test_models_predict_each_teammate_as_its_own_machine_does(strategy):
    game, seat, teammates = make_random_team(np.random.default_rng(3), 3, 2, 2, memory=1)
    match = play_with_team(strategy, game, teammates, 30_000, seed=1)
    log = play_with_team(cp.strategy("random"), game, teammates, 500, seed=2).log
    for other_seat, model in zip(teammates, match.players[seat].model(), strict=True):
        own_log = log.select(seat=other_seat)
        expected = teammates[other_seat].to_machine(game, other_seat).predict(own_log)
        assert abs(model.predict(own_log) - expected).mean() < 0.03


@pytest.mark.parametrize(
    ("features", "expected"), [("state+seat2-1+own-parity", 2), ("own-parity+other-1+state", 3)]
)
def test_selected_is_the_shortest_prefix_with_every_relevant_feature(features, expected):
    game = make_random_markov_game(np.random.default_rng(0), n_states=2, n_seats=3)
    exclusive_or = cp.markov_teammate("state+seat2-1", lambda state, move: state ^ move, game, 1)
    players = [cp.strategy("lcm", features=features), exclusive_or, cp.strategy("random")]
    player = cp.play_match(players, game, 3000, seed=0).players[0]
    assert player.selected == expected
    assert [model.n_states for model in player.model()] == [2, 1]


def test_proposer_learns_the_lowest_accepted_offer():
    responder = RulePlayer(lambda state, *_: state < 5)
    match = cp.play(LCM, responder, cp.game("ultimatum"), 3000, seed=0)
    assert np.bincount(match.moves[2000::2, 0]).argmax() == 4
    assert match.players[0].model().score(match.log.select(seat=1)).accuracy > 0.99


def test_large_aggregative_game_is_modeled_by_the_aggregate():
    game = cp.game("public-goods:players=10,levels=3,multiplier=2")
    imitators = [cp.markov_teammate("seat0-1", int, game, seat) for seat in range(1, 10)]
    match = cp.play_match([LCM, *imitators], game, 2000, seed=0)
    assert match.players[0].selected == 1
    assert match.payoffs[1000:, 0].mean() > 1.9
    with pytest.raises(cp.InputError, match="only their aggregate"):
        cp.strategy("lcm", features="seat1-1").start(game)


def test_features_of_several_seats_are_tuples_in_seat_order():
    game = cp.Game(np.zeros((3, 2, 6, 3)))
    last_pair = cp.Feature("pair", list(np.ndindex(2, 3)), (0, 0), lambda _, own, other: other)
    for feature in ("other-1", last_pair):
        teammate = cp.markov_teammate([feature], lambda pair: 3 * pair[0] + pair[1], game, 1)
        random = cp.strategy("random")
        moves = cp.play_match([random, teammate, random], game, 50, seed=0).moves
        assert (moves[1:, 1] == 3 * moves[:-1, 0] + moves[:-1, 2]).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lcm", {"memory": 9}, "states in this game, and the limit is"),
        ("lcm", {"features": "seat7-1"}, "seat7, which is not a seat"),
        ("lcm-published", {"restarts": True}, "restarts works only with two players"),
    ],
)
def test_unsupported_options_are_refused(name, options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.strategy(name, **options).start(cp.game("public-goods"))
