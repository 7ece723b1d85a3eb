from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import counterplay as cp
from counterplay.plan.point_based_policy_iteration import solve_point_based
from counterplay.plan.pomdp import POMDP


def compute_finite_horizon_value(machine, payoffs, belief, discount, horizon):
    """Return the optimal value by expectimax search. `belief` need not be normalized."""
    values = payoffs @ (belief @ machine.outputs)
    if horizon > 1:
        for action, opponent_action in product(range(2), repeat=2):
            weights = belief * machine.outputs[:, opponent_action]
            next_belief = weights @ machine.transitions[:, opponent_action, action]
            values[action] += discount * compute_finite_horizon_value(
                machine, payoffs, next_belief, discount, horizon - 1
            )
    return values.max()


@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_value_matches_expectimax_search(seed):
    rng = np.random.default_rng(seed)
    game = cp.game("pennies")
    outputs = rng.dirichlet([0.5] * 2, 3)
    machine = cp.Machine.stochastic(outputs, rng.dirichlet([0.5] * 3, (3, 2, 2)))
    expected = compute_finite_horizon_value(machine, game.get_payoffs(0), machine.opening, 0.4, 7)
    assert cp.best_response(machine, game, discount=0.4).value == pytest.approx(expected, abs=0.004)


def test_tiger_problem_has_its_known_value():
    """The tiger problem (Kaelbling, Littman and Cassandra, 1998) has the value 19.37.

    The actions are left, right and listen. A machine's output cannot depend on the current action,
    so each step takes two rounds, at the square root of the discount 0.95.
    """
    discount = 0.95**0.5
    # In even rounds, states 0 and 1 hold the tiger's position. In odd rounds, states 2 and 3 emit
    # a noisy observation of it, state 4 the penalty and state 5 the reward.
    outputs = np.zeros((6, 5))
    outputs[:2, 0] = 1
    outputs[2:4, 1:3] = [[0.85, 0.15], [0.15, 0.85]]
    outputs[4:, 3:] = np.eye(2)
    transitions = np.zeros((6, 3, 6))
    transitions[:4] = np.eye(6)[[[4, 5, 2], [5, 4, 3], [0, 0, 0], [1, 1, 1]]]
    transitions[4:, :, :2] = 0.5
    tiger = cp.Machine.stochastic(outputs, transitions, [0.5, 0.5, 0, 0, 0, 0])
    payoffs = np.tile([0, -1, -1, -100, 10], (3, 1)) / discount
    game = cp.Game([payoffs, -payoffs])
    assert cp.best_response(tiger, game, discount=discount).value == pytest.approx(19.37, abs=0.01)

    problem = POMDP.from_opponent(tiger, game, seat=0, noise=0)
    chain = problem.build_product_chain(solve_point_based(problem, discount))
    value = chain.opening @ chain.process.solve_discounted(discount)
    assert value == pytest.approx(19.37, abs=0.01)
