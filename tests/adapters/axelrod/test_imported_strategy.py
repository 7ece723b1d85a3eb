import math

import numpy as np
import pytest
from support.axelrod_matches import (
    draw_moves,
    play_axelrod_match,
    replay_axelrod_player,
    replay_player,
    replay_strategy,
)
from support.machines import PD

import counterplay as cp

pytestmark = [pytest.mark.peer, pytest.mark.xdist_group("axelrod")]
RANDOM = cp.strategy("random")
NONSTANDARD_PD = cp.game("pd:R=8,S=0,T=10,P=5")


@pytest.mark.parametrize(("tell_length", "payoffs"), [(True, (3, 0, 5, 1)), (False, (8, 0, 10, 5))])
def test_deterministic_strategies_play_and_score_as_in_axelrod(axl, tell_length, payoffs):
    is_stochastic = axl.Classifiers["stochastic"]
    classes = [cls for cls in axl.short_run_time_strategies if not is_stochastic(cls())]
    assert len(classes) > 140
    game = cp.game("pd:R={},S={},T={},P={}".format(*payoffs))
    axelrod_game = axl.Game(*payoffs)
    attributes = {"length": 120 if tell_length else math.inf, "game": axelrod_game}
    for pair in zip(classes, np.random.default_rng(payoffs).permutation(classes), strict=True):
        players = [cls() for cls in pair]
        expected = axl.Match(players, 120, game=axelrod_game, match_attributes=attributes)
        strategies = (cp.strategy(f"axelrod:{cls.__name__}") for cls in pair)
        match = cp.play(*strategies, game, 120, tell_length=tell_length)
        assert np.array_equal(match.moves, play_axelrod_match(expected)), pair
        assert match.mean_payoffs == pytest.approx(expected.final_score_per_turn())


def test_stochastic_strategies_play_as_in_axelrod_with_the_same_seed(axl):
    moves = draw_moves(70)
    for cls in axl.short_run_time_strategies:
        player = cls()
        if axl.Classifiers["stochastic"](player):
            player.reset()
            player.set_match_attributes(length=math.inf)
            player.set_seed(0)
            strategy = cp.strategy(f"axelrod:{cls.__name__}")
            assert replay_strategy(strategy, moves) == replay_axelrod_player(axl, player, moves), (
                cls
            )


@pytest.mark.parametrize("name", ["DBS", "Darwin", "MetaHunter", "MetaMixer"])
def test_no_state_persists_between_matches(adapter, name):
    strategy = cp.strategy(f"axelrod:{name}")
    assert strategy.name in adapter.names(long_run_time=True)
    first, second = (cp.play(strategy, RANDOM, PD, 8, seed=1).moves for _ in range(2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("name", ["Grudger", "Fortress3"])
def test_c_maps_to_the_cooperative_action_of_the_game(name):
    swapped_pd = cp.Game(PD.payoffs[:, ::-1, ::-1], ["F", "J"])
    pair = cp.strategy("alternator"), cp.strategy(f"axelrod:{name}")
    expected = cp.play(*pair, PD, 30).moves
    assert np.array_equal(cp.play(*pair, swapped_pd, 30).moves, 1 - expected)
    assert np.array_equal(cp.play(*pair, cp.game("bos"), 30).moves, expected)
    with pytest.raises(cp.InputError, match="two actions each"):
        cp.play(*pair, cp.game("rps"))


def test_names_and_options_are_validated(run):
    result = run("play", "axelrod:random:p=0", "axelrod:Cooperator", "--game", "pd", "--json")
    assert result["mean_payoffs"] == [5, 0]
    with pytest.raises(cp.InputError, match="Did you mean 'TitForTat'"):
        cp.strategy("axelrod:TitFurTat")
    with pytest.raises(cp.InputError, match="no axelrod:Random option 'q'"):
        cp.strategy("axelrod:Random", q=1)


def test_an_integer_move_is_a_player_error(axl, adapter):
    class IntegerPlayer(axl.Player):
        def strategy(self, opponent):
            return 1

    with pytest.raises(cp.PlayerError, match="round 1"):
        cp.play(adapter.strategy(IntegerPlayer()), RANDOM, PD)


def test_seats_with_the_same_seed_are_independent():
    strategy = cp.strategy("axelrod:Random")
    first, second = (replay_player(strategy.start(PD, seat, 1), draw_moves(400)) for seat in (0, 1))
    assert np.equal(first, second).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("rounds", [None, 10])
def test_the_length_is_hidden_under_a_stopping_probability(rounds):
    pair = cp.strategy("axelrod:BackStabber"), cp.strategy("always-C")
    assert cp.play(*pair, PD, 10, tell_length=True).moves[-2:, 0].all()
    for seed in range(10):
        assert not cp.play(*pair, PD, rounds, seed=seed, stop=0.05, tell_length=True).moves.any()


@pytest.mark.parametrize("game", [NONSTANDARD_PD, cp.game("bos")])
def test_the_partition_predicts_which_strategies_can_play(adapter, game):
    compatible, incompatible = adapter.partition_strategies(game)
    assert sorted([*compatible, *incompatible]) == sorted(adapter.names())
    for strategy in map(cp.strategy, compatible):
        assert len(cp.play(strategy, strategy, game, 3).moves) == 3
    for name, reason in incompatible.items():
        with pytest.raises(cp.InputError, match=f"{name} cannot start on the payoffs") as error:
            cp.play(cp.strategy(name), cp.strategy(name), game)
        assert str(error.value).endswith(reason)


def test_the_partition_gives_reasons(adapter):
    assert adapter.partition_strategies(PD) == (adapter.names(), {})
    reasons = adapter.partition_strategies(NONSTANDARD_PD).incompatible
    assert "zero-determinant strategy with phi=0.25, s=0, l=2" in reasons["axelrod:ZDSet2"]
    assert "its team member ZD" in reasons["axelrod:MetaWinnerMemoryOne"]
    assert "axelrod:ZDExtort2" not in reasons


def test_a_user_class_that_rejects_the_payoffs_is_reported(axl, adapter):
    class StandardPayoffsPlayer(axl.Cooperator):
        def receive_match_attributes(self):
            if self.match_attributes["game"].RPST() != (3, 1, 0, 5):
                raise ValueError("unsupported payoffs")

    with pytest.raises(cp.InputError, match=r"R=8, P=5, S=0, T=10: .*unsupported payoffs"):
        cp.play(adapter.strategy(StandardPayoffsPlayer()), RANDOM, NONSTANDARD_PD)


def test_tournament_scores_equal_axelrods(axl, adapter):
    players = [axl.TitForTat(), axl.Alternator(), axl.Fortress3(), axl.BackStabber(), axl.Bully()]
    expected = axl.Tournament(players, turns=30, repetitions=2).play(progress_bar=False)
    result = cp.tournament(map(adapter.strategy, players), PD, 30, 2, tell_length=True)
    assert result.mean_payoffs == pytest.approx(np.array(expected.payoff_matrix))
    scores = dict(zip(expected.players, np.mean(expected.normalised_scores, axis=1), strict=True))
    assert {row.name: row.mean_payoff for row in result.ranking} == pytest.approx(scores)


def test_a_general_game_is_refused(adapter):
    game = cp.game("stochastic-pd")
    with pytest.raises(cp.InputError, match="The Axelrod adapter works only with two players"):
        cp.play(cp.strategy("axelrod:FirstByDowning"), RANDOM, game)
    with pytest.raises(cp.InputError, match="The Axelrod adapter works only with two players"):
        adapter.partition_strategies(game)
