"""Every form of the belief update must give the predictions of the batch filter."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import make_random_stochastic

import counterplay as cp
from counterplay.models.operators import ObservableOperators, compute_next_beliefs, update_belief


def predict_by_lookahead(machine, history):
    belief = machine.opening
    for own, other in history:
        yield belief @ machine.outputs
        belief = compute_next_beliefs(machine, belief)[own, other]


def predict_by_operators(machine, history):
    operators = ObservableOperators.from_machine(machine)
    belief = machine.opening.copy()
    buffer = np.zeros_like(belief)
    for own, other in history:
        yield belief @ machine.outputs
        update_belief(operators, belief, own * len(machine.view.other) + other, buffer)


def predict_by_filter(model, history):
    own, other = np.transpose(history)
    return model.predict(cp.Log.from_moves([own], [other]))


@pytest.mark.parametrize("predict", [predict_by_lookahead, predict_by_operators])
@given(
    st.integers(0, 10**6),
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2)), min_size=1, max_size=10),
)
def test_online_update_matches_the_batch_filter(predict, seed, history):
    machine = make_random_stochastic(np.random.default_rng(seed), 3, shape=(2, 3), joint=True)
    assert np.allclose(list(predict(machine, history)), predict_by_filter(machine, history))


@pytest.mark.parametrize("predict", [predict_by_lookahead, predict_by_operators, predict_by_filter])
def test_impossible_action_leaves_the_belief_unconditioned(predict):
    outputs = [[0.8, 0.2, 0], [0.4, 0.6, 0]]
    machine = cp.Machine.from_table(outputs, [[1, 1], [0, 0]], opening=[0.75, 0.25])
    predictions = list(predict(machine, [(2, 0), (0, 0)]))
    assert predictions[1] == pytest.approx(np.array([0.25, 0.75]) @ outputs)
