import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.machines import make_random_deterministic

import counterplay as cp
from counterplay.models.minimization import DROPPED, minimize_machine, renumber_states


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_minimization_undoes_state_duplication_and_permutation(seed, n_states):
    rng = np.random.default_rng(seed)
    machine = make_random_deterministic(rng, n_states)
    order = np.r_[0, 1 + rng.permutation(2 * n_states - 1)]
    originals = order % n_states
    table = machine.table[originals, 0] + n_states * rng.integers(2, size=(2 * n_states, 2))
    actions = machine.outputs.argmax(axis=1)[originals]
    minimized = minimize_machine(cp.Machine.deterministic(actions, np.argsort(order)[table]))
    assert np.array_equal(minimized.table, machine.table)
    assert np.array_equal(minimized.outputs, machine.outputs)


def test_usage_is_summed_over_merged_states_and_dropped_with_unreachable_ones():
    machine = cp.Machine.deterministic([0, 0, 1], [[1, 1], [0, 0], [2, 2]])
    usage = np.arange(12).reshape(3, 2, 2)
    minimized = minimize_machine(machine.with_metadata(usage=usage))
    assert minimized.usage.tolist() == [[[4, 6], [8, 10]]]


def test_renumbering_turns_an_edge_to_a_dropped_state_into_a_self_loop():
    table, new_indices = renumber_states(np.array([[1, 2], [1, 1], [0, 1]]), [2, 0])
    assert table.tolist() == [[1, 0], [1, 0]]
    assert new_indices.tolist() == [1, DROPPED, 0]
