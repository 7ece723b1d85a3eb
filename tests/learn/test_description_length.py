import math
from itertools import product

import numpy as np
import pytest

import counterplay as cp
from counterplay.learn.description_length import (
    COLUMN_CODE,
    INPUT_COST,
    ROW_CODE,
    STATE_COST,
    UNIFORM_CODE,
    compute_code_lengths,
    compute_description_length,
)


def compute_full_code_lengths(table):
    table = np.array(table, dtype=np.int32, order="C")
    return compute_code_lengths(table, np.ones(table.shape, dtype=bool), len(table))


def test_tit_for_tat_costs_two_states_one_input_and_four_targets():
    expected = 2 * STATE_COST + INPUT_COST + 4 * math.log(2) - math.lgamma(3)
    assert compute_description_length(cp.strategy("tit-for-tat")) == pytest.approx(expected)


def test_transitions_that_were_never_taken_cost_nothing():
    machine = cp.Machine.deterministic([0, 1], [[0, 1], [1, 0]])
    usage = np.ones((2, 2, 2))
    usage[1, :, 0] = 0
    saving = compute_description_length(machine) - compute_description_length(machine, usage)
    assert saving == pytest.approx(math.log(2))


def test_each_branch_of_a_stochastic_transition_is_one_target():
    machine = cp.Machine.stochastic(np.eye(2), [[[0.75, 0.25]], [[1.0, 0.0]]])
    expected = 2 * STATE_COST + 3 * math.log(2) - math.lgamma(3)
    assert compute_description_length(machine) == pytest.approx(expected)


def test_each_kind_of_table_takes_its_own_code():
    cycle = np.tile([[1], [2], [3], [0]], 4)
    assert np.argmin(compute_full_code_lengths(cycle)) == ROW_CODE
    assert np.argmin(compute_full_code_lengths(cycle.T)) == COLUMN_CODE
    assert np.argmin(compute_full_code_lengths([[1, 2], [0, 2], [1, 0]])) == UNIFORM_CODE


def test_a_memory_one_table_costs_about_one_target_for_each_input():
    rng = np.random.default_rng(0)
    table = np.tile(rng.integers(15, size=225, dtype=np.int32), (15, 1))
    is_used = rng.random(table.shape) < 0.2
    assert min(compute_code_lengths(table, is_used, 15)) < 225 * math.log(15)


def test_the_row_code_satisfies_the_kraft_inequality():
    tables = np.reshape(list(product(range(3), repeat=6)), (-1, 3, 2))
    assert sum(math.exp(-compute_full_code_lengths(table)[ROW_CODE]) for table in tables) <= 1


def test_the_column_code_satisfies_the_kraft_inequality_up_to_state_numbers():
    tables = np.reshape(list(product(range(3), repeat=6)), (-1, 3, 2))
    total = sum(math.exp(-compute_full_code_lengths(table)[COLUMN_CODE]) for table in tables)
    assert total <= math.factorial(3)
