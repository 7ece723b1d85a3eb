from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD

import counterplay as cp


def evaluate_policy(outputs, table, payoffs, policy, discount):
    """Return the value from state 0 by dense linear algebra, or the gain if `discount` is 1."""
    identity = np.eye(len(policy))
    successors = table[np.arange(len(policy)), :, policy]
    transitions = np.einsum("sy,syj->sj", outputs, identity[successors])
    if discount < 1:
        occupancy = np.linalg.inv(identity - discount * transitions)
    else:
        occupancy = np.linalg.matrix_power((identity + transitions) / 2, 2**24)
    return occupancy[0] @ (outputs * payoffs[policy]).sum(axis=1)


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([0.5, 0.95, 1]), st.integers(0, 1))
def test_policy_iteration_matches_exhaustive_search(seed, n_states, discount, seat):
    rng = np.random.default_rng(seed)
    game = cp.Game(rng.integers(-5, 6, (2, 2, 3)))
    payoffs = game.get_payoffs(seat)
    n_actions, n_opponent_actions = payoffs.shape
    outputs = rng.dirichlet(np.ones(n_opponent_actions), n_states)
    table = rng.integers(n_states, size=(n_states, n_opponent_actions, n_actions))
    if rng.integers(2):
        # Without transitions to lower states, the process is often multichain.
        table = np.maximum(table, np.arange(n_states)[:, None, None])
    expected = max(
        evaluate_policy(outputs, table, payoffs, np.array(policy), discount)
        for policy in product(range(n_actions), repeat=n_states)
    )
    response = cp.best_response(cp.Machine.from_table(outputs, table), game, seat, discount)
    assert response.value == pytest.approx(expected, abs=1e-6)


def test_average_reward_ignores_the_cost_of_a_long_transient():
    """A slightly better recurrent class is reached only by 300 rounds at the lowest payoff."""
    table = [[state + 1, 301] for state in range(300)] + [[300, 300], [301, 301]]
    outputs = [[0, 1]] * 300 + [[0.501, 0.499], [0.5, 0.5]]
    machine = cp.Machine.from_table(outputs, table)
    assert cp.best_response(machine, PD, discount=1).mean_payoff == pytest.approx(3.004)
    assert cp.best_response(machine, PD, discount=0.99).mean_payoff == pytest.approx(3)
