import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD, make_random_stochastic

import counterplay as cp
from counterplay.core import match as match_module

TFT = cp.strategy("tit-for-tat")
RANDOM = cp.strategy("random")


class ExternalTitForTat:
    """A user's strategy, which records its settings and can fail to observe a round."""

    def __init__(self, failing_round=None):
        self.failing_round = failing_round

    def start(self, game, seat, seed, **settings):
        self.settings = settings
        self.player = TFT.start(game, seat, seed, **settings)
        self.round_number = 0
        return self

    def act(self):
        self.round_number += 1
        return self.player.act()

    def observe(self, own, other):
        if self.round_number == self.failing_round:
            raise RuntimeError
        self.player.observe(own, other)


def copy_last_move(own, other):
    return other[-1] if other else 0


def test_known_moves_and_payoffs():
    match = cp.play(TFT, cp.strategy("alternator"), PD, rounds=5)
    assert match.moves.T.tolist() == [[0, 0, 1, 0, 1], [0, 1, 0, 1, 0]]
    assert match.mean_payoffs == pytest.approx([13 / 5, 13 / 5])


@given(st.integers(0, 2**40), st.sampled_from([0, 0.1]))
def test_interpreted_loop_equals_compiled_loop(seed, noise):
    expected = cp.play(TFT, RANDOM, PD, 60, noise, seed).moves
    for strategy in (copy_last_move, ExternalTitForTat()):
        assert np.array_equal(cp.play(strategy, RANDOM, PD, 60, noise, seed).moves, expected)


def test_shorter_match_is_a_prefix_of_the_longer_one_with_its_seed():
    short, long = (cp.play(RANDOM, TFT, PD, rounds, 0.1, seed=3).moves for rounds in (5000, 9000))
    assert np.array_equal(long[:5000], short)
    assert not np.array_equal(cp.play(RANDOM, TFT, PD, 5000, 0.1, seed=4).moves, short)


def test_stochastic_machine_plays_its_predicted_frequencies():
    machine = make_random_stochastic(np.random.default_rng(1), 3, joint=True)
    log = cp.play(machine, RANDOM, PD, 100_000, seed=1).log.select(seat=0)
    predicted = machine.predict(log)[:, 1]
    for quartile in np.array_split(np.argsort(predicted), 4):
        assert log.own[quartile].mean() == pytest.approx(predicted[quartile].mean(), abs=0.012)


def test_stop_gives_geometric_lengths():
    matches = (cp.play(TFT, TFT, PD, stop=0.25, seed=seed) for seed in range(3000))
    lengths = np.array([len(match.moves) for match in matches])
    assert lengths.mean() == pytest.approx(4, abs=0.2)
    assert (lengths == 1).mean() == pytest.approx(0.25, abs=0.03)
    assert len(cp.play(TFT, TFT, PD, stop=1, seed=0).moves) == 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"rounds": 7}, {"rounds": None}),
        ({"rounds": 7, "stop": 0.5}, {"rounds": None}),
        ({"tell_length": True}, {"rounds": 200}),
        ({"rounds": 7, "tell_length": True}, {"rounds": 7}),
        ({"stop": 0.5, "tell_length": True}, {"rounds": None, "stop": 0.5}),
        ({"rounds": 70, "stop": 0.5, "tell_length": True}, {"rounds": 70, "stop": 0.5}),
    ],
)
def test_tell_length_discloses_the_horizon_but_not_the_drawn_length(options, expected):
    strategy = ExternalTitForTat()
    cp.play(strategy, TFT, PD, noise=0.1, seed=0, **options)
    assert strategy.settings == {"noise": 0.1} | expected


@pytest.mark.parametrize(
    ("strategy", "expected_sizes"), [(TFT, [4096, 904]), (copy_last_move, [1] * 5000)]
)
def test_on_rounds_receives_every_move_in_order(strategy, expected_sizes):
    blocks = []
    match = cp.play(RANDOM, strategy, PD, 5000, 0.1, seed=0, on_rounds=blocks.append)
    assert [len(block) for block in blocks] == expected_sizes
    assert np.array_equal(np.concatenate(blocks), match.moves)
    assert np.array_equal(match.moves, cp.play(RANDOM, TFT, PD, 5000, 0.1, seed=0).moves)


@pytest.mark.parametrize("seat", [0, 1])
def test_on_rounds_receives_the_round_that_a_player_fails_to_observe(seat):
    strategies = [TFT, TFT]
    strategies[seat] = ExternalTitForTat(failing_round=73)
    blocks = []
    with pytest.raises(cp.PlayerError, match="round 73"):
        cp.play(*strategies, PD, noise=0.1, seed=0, on_rounds=blocks.append)
    assert np.array_equal(np.concatenate(blocks), cp.play(TFT, TFT, PD, 73, 0.1, seed=0).moves)


@pytest.mark.parametrize(("kernel_ran", "expected_sizes"), [(True, [200]), (False, [])])
def test_interrupt_delivers_a_block_only_if_it_was_played(monkeypatch, kernel_ran, expected_sizes):
    play_rounds = match_module.play_rounds

    def interrupt_kernel(*arguments):
        if kernel_ran:
            play_rounds(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(match_module, "play_rounds", interrupt_kernel)
    blocks = []
    with pytest.raises(KeyboardInterrupt):
        cp.play(TFT, TFT, PD, on_rounds=blocks.append)
    assert [len(block) for block in blocks] == expected_sizes


def test_error_on_close_fails_the_match_but_does_not_mask_an_earlier_error():
    class FailsToClose(ExternalTitForTat):
        def close(self):
            raise cp.PlayerError("unread output")

    with pytest.raises(cp.PlayerError, match="unread output"):
        cp.play(FailsToClose(), TFT, PD)
    with pytest.raises(cp.PlayerError, match="round 3"):
        cp.play(FailsToClose(), ExternalTitForTat(failing_round=3), PD)


@pytest.mark.parametrize(
    "options",
    [
        {"rounds": 0},
        {"rounds": 10**12},
        {"noise": 2},
        {"seed": -1},
        {"stop": 1e-12},
        {"on_rounds": "moves.csv"},
    ],
)
def test_invalid_argument_is_named(options):
    with pytest.raises(cp.InputError, match=next(iter(options))):
        cp.play(TFT, TFT, PD, **options)
