import pickle

import numpy as np
import pytest
from support.axelrod_matches import play_axelrod_match
from support.machines import make_random_deterministic

import counterplay as cp

pytestmark = [pytest.mark.peer, pytest.mark.xdist_group("axelrod")]
RANDOM = cp.strategy("random")


class SpyStrategy:
    def start(self, game, seat, seed, **settings):
        self.payoffs = game.get_payoffs(seat).tolist()
        self.settings = settings
        return RANDOM.start(game, seat, seed)


def test_an_entrant_observes_moves_after_noise(axl, adapter):
    entrant = adapter.Entrant(cp.strategy("win-stay-lose-shift"))
    actual, expected = (
        play_axelrod_match(axl.Match((player, axl.TitForTat()), 300, noise=0.1, seed=3))
        for player in (entrant, axl.WinStayLoseShift())
    )
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("name", ["random", "q-learning", "lcm"])
def test_an_entrant_is_seeded_reset_and_cloned(axl, adapter, name):
    entrant = adapter.Entrant(cp.strategy(name), name="mine")
    assert axl.Classifiers["stochastic"](entrant)

    def play_moves(player, seed):
        match = axl.Match((player, axl.TitForTat()), 150, noise=0.05, seed=seed)
        return play_axelrod_match(match).tolist()

    expected = play_moves(entrant, 1)
    copies = entrant.clone(), pickle.loads(pickle.dumps(entrant))
    assert copies[0] == entrant.clone()
    assert [str(copy) for copy in copies] == ["mine", "mine"]
    assert all(play_moves(player, 1) == expected for player in (entrant, *copies))
    assert play_moves(entrant, 2) != expected


def test_an_entrant_receives_the_match_attributes(axl, adapter):
    def play_spy(match_options, **entrant_options):
        spy = SpyStrategy()
        entrant = adapter.Entrant(spy, **entrant_options)
        axl.Match((entrant, axl.Cooperator()), 7, seed=0, **match_options).play()
        return spy

    spy = play_spy({"game": axl.Game(r=8, s=0, t=10, p=5), "noise": 0.1})
    assert spy.payoffs == [[8, 0], [10, 5]]
    assert spy.settings == {"noise": 0.1, "rounds": None}
    assert play_spy({"noise": None}).settings["noise"] == 0
    assert play_spy({}, tell_length=True).settings["rounds"] == 7
    assert play_spy({"prob_end": 0.1}, tell_length=True).settings["rounds"] is None
    asymmetric = {"game": axl.AsymmetricGame(*cp.game("bos").payoffs)}
    assert play_spy(asymmetric, seat=1).payoffs == [[2, 0], [0, 3]]
    with pytest.raises(cp.InputError, match="asymmetric"):
        play_spy(asymmetric)


def test_the_player_has_observed_the_last_round(axl, adapter):
    entrant = adapter.Entrant(lambda own, other: 0)
    axl.Match((entrant, axl.Alternator()), 4, seed=0).play()
    assert entrant.player.inner.other == [0, 1, 0, 1]


def test_parallel_and_serial_tournaments_score_equally(axl, adapter):
    machine = make_random_deterministic(np.random.default_rng(0), 4)
    strategies = [machine, RANDOM, cp.strategy("q-learning"), lambda own, other: len(own) % 2]
    players = [*map(adapter.Entrant, strategies), adapter.export(machine), axl.GTFT()]

    def compute_scores(processes):
        tournament = axl.Tournament(players, turns=20, repetitions=2, noise=0.1, seed=1)
        return tournament.play(processes=processes, progress_bar=False).scores

    assert compute_scores(2) == compute_scores(None)


def test_a_match_converts_to_a_log(axl, adapter):
    match = axl.Match((axl.Grudger(), axl.Random()), 50, game=axl.Game(t=4), seed=0)
    with pytest.raises(cp.InputError, match="has been played"):
        adapter.log(match)
    moves = play_axelrod_match(match)
    log = adapter.log(match)
    assert np.array_equal(log.select("Random: 0.5").own, moves[:, 1])
    assert log.game.payoffs[0, 1, 0] == 4


def test_a_tournament_converts_to_a_log(axl, adapter):
    players = [axl.TitForTat(), axl.Random(), axl.Alternator()]
    log = adapter.log(axl.Tournament(players, turns=40, repetitions=3, seed=0))
    assert (log.n_matches, log.n_moves) == (18, 18 * 2 * 40)
    assert cp.strategy("tit-for-tat").score(log, player="Tit For Tat").accuracy == 1
