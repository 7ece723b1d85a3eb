import numpy as np
import pytest
from support.general_games import make_random_markov_game
from support.teams import RulePlayer, compute_rule_optimum

import counterplay as cp

ADAPTIVE = cp.strategy("adaptive")


def match_mean(state, moves, seat):
    return int(np.delete(moves, seat).mean() + 0.5)


@pytest.mark.parametrize(
    ("game_name", "seat", "rule", "opening"),
    [
        ("public-goods:levels=11", 1, match_mean, 5),
        ("public-goods:players=10,levels=21", 9, lambda *_: 0, 0),
        ("minimum-effort", 0, lambda state, moves, seat: min(moves), 6),
        ("stochastic-pd", 1, lambda state, *_: state, 0),
        ("ultimatum", 0, lambda state, *_: state < 4, 0),
        ("ultimatum", 1, lambda *_: 3, 0),
        ("sequential-pricing", 1, lambda state, *_: state % 7, 0),
        ("logit-pricing:firms=3,prices=9", 2, match_mean, 2),
    ],
)
def test_payoff_approaches_the_optimum(game_name, seat, rule, opening):
    game = cp.game(game_name)
    players = [RulePlayer(rule, opening)] * game.n_seats
    optimum = compute_rule_optimum(game, seat, players)
    players[seat] = ADAPTIVE
    match = cp.play_match(players, game, 600, seed=0)
    assert match.payoffs[400:, seat].mean() > 0.93 * optimum
    assert match.players[seat].confidence > 0.8


def test_copies_of_the_agent_cooperate():
    match = cp.play_match([ADAPTIVE] * 4, cp.game("public-goods"), 200, seed=0)
    assert match.mean_payoffs == pytest.approx([1.6] * 4)


def test_player_driven_by_hand_makes_the_same_moves():
    game = make_random_markov_game(np.random.default_rng(0), 3, 3, has_turns=True)
    match = cp.play_match([ADAPTIVE, *[cp.strategy("random")] * 2], game, 200, seed=0)
    player = ADAPTIVE.start(game, 0, seed=0)
    for state, (own, *others) in zip(match.states.tolist(), match.moves.tolist(), strict=True):
        player.observe_context(state)
        if own >= 0:
            assert player.act() == own
        player.observe(own, others)


def test_models_predict_the_other_seats():
    game = cp.game("public-goods:players=3")
    imitator = cp.markov_teammate("seat2-1", int, game, seat=1)
    match = cp.play_match([ADAPTIVE, imitator, cp.strategy("random")], game, 300, seed=0)
    accuracies = [
        model.score(match.log.select(seat=seat)).accuracy
        for seat, model in enumerate(match.players[0].model(), 1)
    ]
    assert accuracies[0] > 0.99
    assert accuracies[1] < 0.65


def test_large_game_is_refused_with_its_size():
    with pytest.raises(cp.InputError, match=r"needs a table of [\d,]+ entries"):
        ADAPTIVE.start(cp.game("sequential-pricing:prices=40"))
