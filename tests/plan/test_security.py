from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support.general_games import make_random_markov_game

import counterplay as cp

PAYOFF_MATRICES = arrays(
    float, array_shapes(min_dims=2, max_dims=2, max_side=5), elements=st.integers(-9, 9)
)


@pytest.mark.parametrize(
    ("name", "value", "mix"),
    [
        ("pd", 1, [0, 1]),
        ("rps", 0, [1 / 3] * 3),
        ("pennies", 0, [0.5, 0.5]),
        ("bos", 1.2, [0.4, 0.6]),
    ],
)
def test_security_matches_the_known_maximin_solution(name, value, mix):
    security = cp.security(cp.game(name))
    assert security.value == pytest.approx(value, abs=1e-9)
    assert security.mix == pytest.approx(mix)


@given(PAYOFF_MATRICES, st.sampled_from([1e-9, 1.0, 1e9]))
def test_minimax_theorem_holds_at_any_scale(payoffs, scale):
    game = cp.Game([payoffs * scale, -payoffs * scale])
    row = cp.security(game, 0)
    column = cp.security(game, 1)
    assert row.value / scale == pytest.approx(-column.value / scale, abs=1e-7)
    assert (row.mix @ payoffs).min() == pytest.approx((payoffs @ column.mix).max(), abs=1e-7)


@pytest.mark.parametrize(
    ("spec", "seat", "value"),
    [
        ("public-goods:players=10,levels=21", 9, 1),
        ("minimum-effort:players=6", 2, 0.7),
        ("stochastic-pd", 1, 0),
        ("ultimatum", 0, 0),
        ("ultimatum", 1, 0),
    ],
)
def test_named_general_games_have_their_known_values(spec, seat, value):
    assert cp.security(cp.game(spec), seat).value == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("seat", range(5))
def test_the_other_seats_act_as_one_opponent(seat):
    payoffs = np.random.default_rng(seat).random((5, 3, 4, 3, 4, 3))
    matrix = np.moveaxis(payoffs[seat], seat, 0).reshape(payoffs.shape[seat + 1], -1)
    value, mix = cp.security(cp.Game(payoffs), seat)
    assert (mix @ matrix).min() == pytest.approx(value)
    # By duality, the value is optimal if the coalition can hold the seat to it.
    binding = matrix[:, mix @ matrix < value + 1e-7]
    assert -cp.security(cp.Game([binding, -binding]), 1).value == pytest.approx(value)


def compute_guarantee(game, mix):
    """Return the long-run mean of seat 0's `mix` against the worst stationary joint policy."""
    states = np.arange(game.n_states)
    joint_actions = list(np.ndindex(game.action_counts[1:]))
    means = []
    for policy in product(joint_actions, repeat=game.n_states):
        others = (np.array(policy) * game.active[:, 1:]).T
        rewards = (mix * game.payoffs[:, 0][states, :, *others]).sum(axis=1)
        chain = np.einsum("sa,sat->st", mix, game.transitions[states, :, *others])
        limit = np.linalg.matrix_power((chain + np.eye(game.n_states)) / 2, 2**24)
        means.append(game.initial @ limit @ rewards)
    return min(means)


@pytest.mark.parametrize("seed", range(12))
def test_a_markov_guarantee_is_exact_and_no_other_mix_exceeds_it(seed):
    rng = np.random.default_rng(seed)
    game = make_random_markov_game(rng, 3, 2 + seed % 2, has_turns=seed > 5)
    value, mix = cp.security(game)
    assert compute_guarantee(game, mix) == pytest.approx(value, abs=1e-6)
    for scale in (0.01, 0.1, 1, 10):
        defections = (mix[:, 1] + scale * rng.normal(size=3)).clip(0, 1) * game.active[:, 0]
        assert compute_guarantee(game, np.c_[1 - defections, defections]) < value + 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_the_values_of_a_zero_sum_markov_game_cancel(seed):
    random_game = make_random_markov_game(np.random.default_rng(seed), 60, 2, n_actions=3)
    payoffs = random_game.payoffs[:, 0]
    game = cp.MarkovGame(np.stack([payoffs, -payoffs], axis=1), random_game.transitions)
    assert cp.security(game, 0).value == pytest.approx(-cp.security(game, 1).value, abs=1e-5)


def test_a_large_payoff_is_not_worth_an_absorbing_loss():
    payoffs = np.zeros((2, 2, 2, 2))
    payoffs[0, 0] = [[1, 1], [1000, 1000]]
    transitions = np.eye(2)[[[[0, 0], [1, 1]], [[1, 1], [1, 1]]]]
    value, mix = cp.security(cp.MarkovGame(payoffs, transitions))
    assert value == pytest.approx(1)
    assert mix[0].tolist() == [1, 0]
