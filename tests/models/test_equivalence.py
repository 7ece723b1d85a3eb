from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD, make_random_deterministic, make_random_stochastic

import counterplay as cp


def get_action_after(machine, inputs):
    state = 0
    for other in inputs:
        state = machine.table[state, 0, other]
    return machine.outputs[state].argmax()


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 4))
def test_distinguishing_history_is_a_shortest_one(seed, first_size, second_size):
    rng = np.random.default_rng(seed)
    first = make_random_deterministic(rng, first_size)
    second = make_random_deterministic(rng, second_size)

    def is_distinguishing(inputs):
        return get_action_after(first, inputs) != get_action_after(second, inputs)

    sequences = (
        inputs
        for length in range(first_size + second_size)
        for inputs in product(range(2), repeat=length)
    )
    shortest = next(filter(is_distinguishing, sequences), None)
    result = cp.compare(first, second, PD)
    assert result.equivalent == (shortest is None)
    if shortest is not None:
        assert len(result.history) == len(shortest)
        assert is_distinguishing([other for _, other in result.history])


def test_grim_and_grudger_differ_only_after_a_slip():
    result = cp.compare(cp.strategy("grim"), cp.strategy("grudger"), PD)
    assert result.equivalent
    assert result.after_slip == ((1, 0),)


def test_probabilities_within_the_tolerance_are_equal():
    first = cp.strategy("random", p=0.5)
    second = cp.strategy("random", p=0.58)
    assert cp.compare(first, second, PD).equivalent
    assert cp.compare(first, second, PD, tolerance=0.05).history == ()


def test_permuting_hidden_states_preserves_equivalence():
    machine = make_random_stochastic(np.random.default_rng(0), 2)
    permuted = cp.Machine.stochastic(
        machine.outputs[::-1], machine.transitions[::-1, ..., ::-1], machine.opening[::-1]
    )
    assert cp.compare(machine, permuted, PD, tolerance=1e-6).equivalent
