import numpy as np
import pytest
from support.machines import is_same_machine, make_random_deterministic, play_against_random

import counterplay as cp
from counterplay.learn.deterministic.state_merging import find_consistent_machine


@pytest.mark.parametrize("previous", [None, cp.Machine.deterministic([0, 1], [[0, 1], [0, 1]])])
def test_a_noise_free_machine_is_recovered(previous):
    truth = make_random_deterministic(np.random.default_rng(0), 6)
    log = play_against_random(truth, 30, matches=10)
    machine = find_consistent_machine(log, previous and previous.to_machine(log.view))
    assert is_same_machine(machine, truth)


@pytest.mark.parametrize("second_match", [[1, 1, 0], [0, 1, 1]])
def test_two_responses_to_one_history_have_no_machine(second_match):
    log = cp.Log.from_moves([[0, 1, 0], second_match], [[1, 0, 0], [1, 0, 1]])
    assert find_consistent_machine(log) is None
