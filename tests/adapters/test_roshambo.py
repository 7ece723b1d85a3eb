import pickle
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL
from importlib import import_module

import numpy as np
import pytest

import counterplay as cp
from counterplay.adapters import process_control

pytestmark = pytest.mark.peer
RPS = cp.game("rps")
RANDOM = cp.strategy("random")


@pytest.fixture
def adapter():
    return import_module("counterplay.adapters.roshambo")


def test_all_43_bots_play_as_in_openspiel_with_the_same_seed(adapter):
    pyspiel = import_module("pyspiel")
    game = pyspiel.create_repeated_game("matrix_rps", {"num_repetitions": 1000})
    other_moves = np.random.default_rng(0).integers(3, size=150).tolist()
    assert len(adapter.names()) == 43
    for name in adapter.names():
        CDLL(None).srandom(8)
        bot = pyspiel.make_roshambo_bot(1, name.removeprefix("roshambo:"))
        player = pickle.loads(pickle.dumps(cp.strategy(name))).start(RPS, 0, seed=7)
        state = game.new_initial_state()
        for other in other_moves:  # Interleaved, to show that the generator states are separate.
            own = bot.step(state)
            assert player.act() == own, name
            player.observe(own, other)
            state.apply_actions([other, own])


def test_seeded_matches_are_reproducible_on_threads():
    def play_moves(seed):
        bot = cp.strategy("roshambo:randbot")
        return cp.play(bot, bot, RPS, 900, seed=seed).moves.tobytes()

    expected = [play_moves(seed) for seed in range(4)]
    assert len(set(expected)) == 4
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(play_moves, range(4))) == expected


def test_seats_with_the_same_seed_are_independent():
    first, second = (cp.strategy("roshambo:randbot").start(RPS, seat, 1) for seat in (0, 1))
    ties = []
    for _ in range(600):
        ties.append(first.act() == second.act())
        first.observe(0, 0)
        second.observe(0, 0)
    assert np.mean(ties) == pytest.approx(1 / 3, abs=0.08)


def test_the_bot_restarts_after_1000_rounds():
    moves = cp.play(cp.strategy("roshambo:pibot"), RANDOM, RPS, 2100).moves[:, 0]
    assert np.array_equal(moves[:1100], moves[1000:])


def test_bots_follow_the_labels_and_reject_other_games():
    reversed_rps = cp.Game(RPS.payoffs[:, ::-1, ::-1], ["S", "P", "R"])
    bot = cp.strategy("roshambo:rotatebot")
    moves = cp.play(bot, RANDOM, RPS, 9).moves[:, 0]
    assert np.array_equal(cp.play(bot, RANDOM, reversed_rps, 9).moves[:, 0], 2 - moves)
    with pytest.raises(cp.InputError, match="rock-paper-scissors only"):
        cp.play(bot, RANDOM, cp.game("pd"))


def test_windows_is_rejected_with_a_reason(adapter, monkeypatch, run):
    monkeypatch.setattr(process_control, "IS_WINDOWS", True)
    adapter._load_libc.cache_clear()
    message = run("play", "roshambo:randbot", "random", "--game", "rps", status=2)
    assert "cannot run on Windows" in message


def test_roshambo_all_enters_a_tournament(run):
    arguments = "--game", "rps", "--rounds", 10, "--repetitions", 1, "--json"
    result = run("tournament", "always-paper", "--against", "roshambo:all", *arguments)
    assert result["mean_payoffs"][0][result["opponents"].index("roshambo:rockbot")] == 1


def test_a_general_game_is_refused():
    with pytest.raises(cp.InputError, match="The RoShamBo adapter works only with two players"):
        cp.strategy("roshambo:rotatebot").start(cp.game("minimum-effort:levels=3"))
