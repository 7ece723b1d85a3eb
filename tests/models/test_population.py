import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import PD, play_against_random

import counterplay as cp

CONSTANT_TYPES = [cp.strategy("always-cooperate"), cp.strategy("always-defect")]


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_mixture_matches_its_union_machine(seed, true_type):
    types = [*CONSTANT_TYPES, cp.strategy("tit-for-tat"), cp.strategy("semi-grim")]
    population = cp.Population(types, [0.1, 0.2, 0.3, 0.4])
    log = play_against_random(types[true_type], 12, seed=seed)
    assert np.allclose(population.predict(log), population.to_machine(log.view).predict(log))


def test_move_that_every_type_rules_out_leaves_the_posterior_unchanged():
    types = [cp.Machine.from_table([row], [[0]]) for row in ([1, 0, 0], [0, 1, 0])]
    probabilities = cp.Population(types, [0.75, 0.25]).predict(
        cp.Log.from_moves([[2, 0]], [[0, 0]])
    )
    assert probabilities[1] == pytest.approx([0.75, 0.25, 0])


def test_posterior_favors_the_type_with_the_fewest_impossible_moves():
    moves = [1, 1, 1, 0, 0, 0, 0, 0]
    log = cp.Log.from_moves([moves], [moves], PD)
    cooperation = cp.Population(CONSTANT_TYPES, [0.5, 0.5]).predict(log)[:, 0]
    assert cooperation == pytest.approx([0.5, 0, 0, 0, 0, 0, 0.5, 1], abs=1e-9)


def test_underflow_does_not_exclude_a_type():
    types = [cp.strategy("random", p=0.99), cp.strategy("random", p=0.01)]
    moves = np.repeat([0, 1], [1000, 200])
    probabilities = cp.Population(types, [0.5, 0.5]).predict(cp.Log.from_moves([moves], [moves]))
    assert probabilities[-1, 1] == pytest.approx(0.99)


def test_types_must_match_shares():
    with pytest.raises(cp.InputError, match="a machine for each share"):
        cp.Population(CONSTANT_TYPES, [1.0])
