import random
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.machines import PD, make_random_deterministic

import counterplay as cp
from counterplay.learn.deterministic.state_merging import find_consistent_machine


class BlackBox:
    """A strategy that exposes only its moves, and counts the calls that it receives."""

    def __init__(self, strategy):
        self._strategy = strategy
        self.move_count = 0
        self.match_count = 0
        self.close_count = 0

    def start(self, game, seat, seed, **settings):
        self._player = self._strategy.start(game, seat, seed)
        self.match_count += 1
        return self

    def act(self):
        self.move_count += 1
        return self._player.act()

    def observe(self, own, other):
        self._player.observe(own, other)

    def close(self):
        self.close_count += 1


def is_exact(result, target, game=PD):
    model = result.model
    return model.n_states == target.n_states and cp.compare(model, target, game).equivalent


@pytest.mark.parametrize("n_states", [2, 3, 5, 8])
def test_a_random_machine_is_recovered_well_within_the_budget(n_states):
    target = make_random_deterministic(np.random.default_rng(n_states), n_states)
    black_box = BlackBox(target)
    result = cp.probe(black_box, PD, 4000)
    assert is_exact(result, target)
    assert result.settled
    assert result.left_for_good == ()
    assert black_box.move_count == result.log.n_moves < 200 + 100 * n_states
    assert black_box.match_count == black_box.close_count == result.log.n_matches > 1


def test_a_machine_is_recovered_through_noise():
    target = make_random_deterministic(np.random.default_rng(1), 5)
    result = cp.probe(target, PD, 4000, noise=0.05)
    assert is_exact(result, target)
    assert result.settled
    assert result.model.slip == pytest.approx(0.05, abs=0.025)


def test_a_long_trigger_is_found_in_one_short_match():
    target = cp.strategy("tit-for-10-tat")
    black_box = BlackBox(target)
    assert is_exact(cp.probe(black_box, PD, 200, restarts=False), target)
    assert black_box.match_count == 1


def test_a_trigger_beyond_the_horizon_is_reported_and_a_longer_horizon_finds_it():
    target = cp.strategy("tit-for-16-tat")
    short_result = cp.probe(target, PD, 150, horizon=8)
    assert short_result.model.n_states == 1
    assert "a trigger that takes more than" in short_result.not_ruled_out[-1]
    assert is_exact(cp.probe(target, PD, 700, horizon=20), target)


def test_an_unreachable_state_is_reported():
    result = cp.probe(cp.strategy("grudger"), PD, restarts=False)
    (state,) = result.left_for_good
    assert result.model.outputs[state].argmax() == 0
    assert any(f"in state {state}" in alternative for alternative in result.not_ruled_out)


@pytest.mark.parametrize("restarts", [True, False])
def test_a_stochastic_player_is_recovered_but_not_settled(restarts):
    target = cp.strategy("generous-tit-for-tat")
    result = cp.probe(target, PD, 500, restarts)
    assert is_exact(result, target)
    assert (result.settled, result.log.n_moves) == (False, 500)
    assert any("probabilities" in alternative for alternative in result.not_ruled_out)


@pytest.mark.parametrize("seat", [0, 1])
def test_both_seats_of_a_non_square_game_are_recovered(seat):
    game = cp.Game(np.random.default_rng(0).random((2, 2, 3)))
    n_own, n_other = game.get_view(seat).shape
    result = cp.probe(lambda own, other: sum(other) % n_own, game, seat=seat)
    table = [[(state + move) % n_own for move in range(n_other)] for state in range(n_own)]
    target = cp.Machine.deterministic(range(n_own), table, view=game.get_view(seat))
    assert cp.compare(result.model, target, game, seat).equivalent
    assert result.log.seats == (seat,)


def test_the_best_response_test_finds_a_trigger_on_the_optimal_path():
    def choose_action(own, other):  # Tit-for-2-Tat, but six isolated defections trigger Grim.
        pattern = "".join(map(str, other))
        return int(pattern.endswith("11") or "10" * 6 in pattern)

    response = cp.best_response(cp.probe(choose_action, PD, 1000).model, PD)
    earned = cp.play(response.strategy, choose_action, PD, 200).mean_payoffs[0]
    assert earned == pytest.approx(response.mean_payoff, abs=0.1)


def test_the_seed_determines_the_result():
    def run_probe(seed):
        result = cp.probe(cp.strategy("generous-tit-for-tat"), PD, 80, noise=0.1, seed=seed)
        return result.log.own.tolist(), result.log.other.tolist(), result.not_ruled_out

    assert run_probe(3) == run_probe(3) != run_probe(4)


@settings(max_examples=10)
@given(
    st.integers(1, 40),
    st.booleans(),
    st.sampled_from([0, 0.2]),
    st.integers(1, 3),
    st.integers(1, 3),
)
def test_the_budget_is_respected_in_any_game(rounds, restarts, noise, rows, columns):
    game = cp.Game(np.arange(2 * rows * columns).reshape(2, rows, columns))
    rng = random.Random(0)
    result = cp.probe(lambda own, other: rng.randrange(columns), game, rounds, restarts, noise)
    assert result.log.n_moves == rounds or (result.settled and result.log.n_moves < rounds)
    assert restarts or result.log.n_matches == 1
    assert np.isfinite(result.model.score(result.log).log_loss)


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=12), min_size=1, max_size=5))
def test_state_merging_reproduces_any_consistent_log(sequences):
    outputs = [
        [hash(tuple(sequence[:t])) // 7 % 2 for t in range(len(sequence))] for sequence in sequences
    ]
    log = cp.Log.from_moves(outputs, sequences, PD)
    assert find_consistent_machine(log).score(log).accuracy == 1


def test_state_merging_finds_the_minimal_machine_from_all_short_inputs():
    target = make_random_deterministic(np.random.default_rng(0), 4)
    sequences = list(product((0, 1), repeat=9))
    inputs_only = cp.Log.from_moves([[0] * 9] * len(sequences), sequences)
    log = cp.Log.from_moves(target.predict(inputs_only).argmax(axis=1).reshape(-1, 9), sequences)
    assert np.array_equal(find_consistent_machine(log).table, target.table)


@pytest.mark.parametrize("outputs", [[[0, 0], [0, 1]], [[0, 0], [1, 0]]])
def test_state_merging_rejects_two_outputs_for_one_history(outputs):
    assert find_consistent_machine(cp.Log.from_moves(outputs, [[1, 1], [1, 0]])) is None


@pytest.mark.parametrize(
    "options",
    [
        {"rounds": 0},
        {"rounds": 10**9},
        {"noise": 2},
        {"seat": 2},
        {"horizon": 501},
        {"resume": True},
    ],
)
def test_invalid_options_are_rejected_before_any_round(options):
    black_box = BlackBox(cp.strategy("grim"))
    with pytest.raises(cp.InputError):
        cp.probe(black_box, PD, **options)
    assert not black_box.match_count
