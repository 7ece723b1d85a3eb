"""Matches of general games, against plain Python references."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.general_games import make_projected_machine, make_random_markov_game

import counterplay as cp
from counterplay.core import group_loop
from counterplay.core.projection import project_log

RANDOM = cp.strategy("random")
TFT = cp.strategy("tit-for-tat")


class RecordingStrategy:
    """Plays action 1, and records every call."""

    def start(self, game, seat, seed, **settings):
        self.calls = []
        return self

    def observe_context(self, state):
        self.calls.append(("context", state))

    def act(self):
        self.calls.append("act")
        return 1

    def observe(self, own, other):
        self.calls.append((own, other))


@settings(max_examples=15)
@given(seed=st.integers(0, 2**31), n_seats=st.integers(2, 4))
def test_payoffs_states_and_turns_follow_the_tables(seed, n_seats):
    game = make_random_markov_game(np.random.default_rng(seed), 4, n_seats, has_turns=True)
    match = cp.play_match([RANDOM] * n_seats, game, rounds=60, noise=0.1, seed=seed)
    assert ((match.moves >= 0) == game.active[match.states]).all()
    for t, (state, moves) in enumerate(zip(match.states, match.moves.clip(0), strict=True)):
        assert match.payoffs[t].tolist() == game.payoffs[state, :, *moves].tolist()
        assert t == 59 or game.transitions[state, *moves, match.states[t + 1]] > 0


def test_state_frequencies_match_the_transition_probabilities():
    game = cp.MarkovGame(np.zeros((3, 2, 2, 2)), [[0.2, 0, 0.8]] * 3, initial=[0, 1, 0])
    states = cp.play(RANDOM, RANDOM, game, rounds=20_000, seed=0).states
    assert states[0] == 1
    assert np.bincount(states[1:]) / 20_000 == pytest.approx([0.2, 0, 0.8], abs=0.01)


def test_a_markov_game_with_one_state_repeats_the_matrix_game_exactly():
    matrix = cp.game("pd")
    general = cp.MarkovGame(matrix.payoffs[None], [[1]], actions=["C", "D"])
    players = cp.strategy("generous-tit-for-tat"), cp.strategy("win-stay-lose-shift")
    expected, actual = (cp.play(*players, game, 5000, 0.1, seed=3) for game in (matrix, general))
    assert np.array_equal(actual.moves, expected.moves)


def test_compiled_and_interpreted_loops_agree():
    game = cp.game("public-goods:players=3")
    strategies = [TFT, RANDOM, cp.strategy("always-cooperate")]
    compiled = cp.play_match(strategies, game, 300, noise=0.05, seed=1)
    interpreted = cp.play_match([*strategies[:2], lambda own, other: 1], game, 300, 0.05, seed=1)
    assert np.array_equal(compiled.moves, interpreted.moves)
    # Tit-for-tat contributes exactly when both others did.
    assert np.array_equal(compiled.intended_moves[1:, 0], compiled.moves[:-1, 1:].min(axis=1))


def test_all_seats_have_independent_random_numbers():
    moves = cp.play_match([RANDOM] * 10, cp.game("public-goods:players=10"), 4000, seed=0).moves
    assert abs(np.corrcoef(moves.T) - np.eye(10)).max() < 0.06


def test_an_inactive_external_player_observes_but_does_not_act():
    responder = RecordingStrategy()
    cp.play(cp.strategy("always-3"), responder, cp.game("ultimatum"), rounds=2)
    assert responder.calls == [("context", 0), (-1, 3), ("context", 4), "act", (1, -1)]


def test_a_function_receives_tuples_and_optionally_the_states():
    def copy_last_seat(own, other):
        return other[-1][-1] if other else 0

    match = cp.play_match(
        [copy_last_seat, RANDOM, RANDOM], cp.game("minimum-effort:players=3"), seed=0
    )
    assert np.array_equal(match.moves[1:, 0], match.moves[:-1, 2])
    match = cp.play(lambda own, other, states: states[-1], RANDOM, cp.game("stochastic-pd"), seed=0)
    assert np.array_equal(match.moves[:, 0], match.states)


@pytest.mark.parametrize("has_turns", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_a_machine_predicts_its_own_log_exactly(seed, has_turns):
    rng = np.random.default_rng(seed)
    game = make_random_markov_game(rng, 3, 3, n_actions=3, has_turns=has_turns)
    statistics = [cp.Statistic(kind) for kind in ("min", "max", "mean", "state")]
    statistics += [cp.Statistic("other", 1), cp.Statistic("count", "2", cuts=(1,))]
    signal, context = (tuple(statistics[i] for i in rng.permutation(6)[:2]) for _ in range(2))
    machine = make_projected_machine(rng, game, 1, cp.Projection(signal, context), n_states=4)
    match = cp.play_match([RANDOM, machine, RANDOM], game, 400, seed=seed)
    accuracy = machine.score(match.log.select(seat=1)).accuracy
    # With turns, a signal is unknown until every seat that it depends on has moved.
    assert accuracy > 0.98 if has_turns else accuracy == 1


def test_statistics_equal_their_definitions():
    game = cp.game("public-goods:players=4,levels=5")
    match = cp.play_match([RANDOM] * 4, game, 200, seed=0)
    others = match.moves[:, 1:]
    expected_signals = {
        cp.Statistic("min"): others.min(axis=1),
        cp.Statistic("max"): others.max(axis=1),
        cp.Statistic("mean"): others.mean(axis=1).round(),
        cp.Statistic("other", 2): others[:, 2],
        cp.Statistic("count", "0.25"): (others == 1).sum(axis=1),
        cp.Statistic("max", cuts=(0.5, 1)): np.digitize(others.max(axis=1), [2, 4]),
    }
    for statistic, expected in expected_signals.items():
        log = project_log(match.log.select(seat=0), cp.Projection((statistic,)))
        assert np.array_equal(log.other, expected), statistic


def test_two_player_features_refuse_a_general_game():
    game = cp.game("public-goods")
    with pytest.raises(cp.InputError, match=r"two players who move at once.*4 seats"):
        cp.play_match([cp.strategy("hyper-q")] * 4, game)
    with pytest.raises(cp.InputError, match="a list of 4 strategies"):
        cp.play(TFT, TFT, game)


@pytest.mark.parametrize("spec", ["pd", "stochastic-pd"])
@pytest.mark.parametrize("strategy", [TFT, lambda own, other: 0])
def test_on_rounds_receives_the_states_only_if_it_names_them(spec, strategy):
    move_blocks = []
    state_blocks = []
    for on_rounds in (move_blocks.append, lambda moves, states: state_blocks.append(states)):
        match = cp.play(strategy, RANDOM, cp.game(spec), seed=0, on_rounds=on_rounds)
    assert np.array_equal(np.concatenate(move_blocks), match.moves)
    assert np.array_equal(np.concatenate(state_blocks), match.states)


@pytest.mark.parametrize(("kernel_ran", "expected_sizes"), [(True, [200]), (False, [])])
def test_an_interrupt_delivers_only_completed_steps(monkeypatch, kernel_ran, expected_sizes):
    play_steps = group_loop._play_steps

    def interrupt_kernel(*arguments):
        if kernel_ran:
            play_steps(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(group_loop, "_play_steps", interrupt_kernel)
    blocks = []
    with pytest.raises(KeyboardInterrupt):
        cp.play(TFT, TFT, cp.game("stochastic-pd"), on_rounds=blocks.append)
    assert list(map(len, blocks)) == expected_sizes


def test_the_steps_before_a_failure_are_delivered():
    blocks = []
    strategies = [TFT, TFT, TFT, lambda own, other: 0 if len(own) < 7 else 9]
    with pytest.raises(cp.PlayerError, match="round 8"):
        cp.play_match(strategies, cp.game("public-goods"), on_rounds=blocks.append)
    assert len(np.concatenate(blocks)) == 7


@pytest.mark.parametrize("seed", range(5))
def test_a_log_gives_each_turn_the_latest_moves_before_it(seed):
    game = make_random_markov_game(np.random.default_rng(seed), 4, 3, has_turns=True)
    match = cp.play_match([RANDOM] * 3, game, 5000, seed=seed)
    assert match.mean_payoffs == pytest.approx(match.payoffs.mean(axis=0))
    latest = np.full(3, -1)
    expected = [[], [], []]
    for moves in match.moves:
        for seat in np.flatnonzero(moves >= 0):
            expected[seat].append(np.delete(latest, seat))
        latest = np.where(moves >= 0, moves, latest)
    for seat in match.log.seats:
        before, after = match.log.select(seat=seat).get_latest_moves()
        assert np.array_equal(before, expected[seat])
        assert np.array_equal(after[:-1], before[1:])


@pytest.mark.parametrize(
    "changes",
    [
        {"others": np.zeros((40, 2), int)},
        {"others": np.full((40, 3), 2)},
        {"states": np.ones(40, int)},
        {"moves_earlier": np.zeros((4, 2), bool)},
    ],
)
def test_invalid_observations_are_rejected(changes):
    log = cp.play_match([TFT] * 4, cp.game("public-goods"), rounds=10).log
    with pytest.raises(cp.InputError):
        replace(log, observations=log.observations._replace(**changes))
