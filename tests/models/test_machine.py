import numpy as np
import pytest
from support.machines import PD

import counterplay as cp


def test_transitions_that_the_log_never_took_are_unknown():
    log = cp.Log.from_moves([[0, 0, 1, 1]], [[0, 1, 1, 0]], PD)
    unknown = cp.strategy("grudger").to_machine(log.view).with_usage(log).unknown
    assert unknown[:, 0].tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([[0, 0], [0, 0]], "none"),
        ([[0, 1], [0, 1]], "other"),
        ([[0, 0], [1, 1]], "own"),
        ([[0, 1], [1, 1]], "both"),
    ],
)
def test_inputs_are_the_actions_that_affect_a_transition(row, expected):
    assert cp.Machine.deterministic([0, 1], [row, row]).inputs.value == expected


@pytest.mark.parametrize(
    ("outputs", "transitions"),
    [
        ([0, 1], [[0, 2], [0, 1]]),
        ([0, -1], [[0, 1], [0, 1]]),
        ([0, 1], [[0, 1]]),
        ([0], [[0.5, 0]]),
        ([], []),
        ([0, 1], [[0, 1], [0]]),
    ],
)
def test_invalid_tables_are_rejected(outputs, transitions):
    with pytest.raises(cp.InputError):
        cp.Machine.deterministic(outputs, transitions)


@pytest.mark.parametrize("usage", [np.ones((3, 2, 2)), -np.ones((2, 2, 2))])
def test_invalid_usage_is_rejected(usage):
    with pytest.raises(cp.InputError, match="usage must"):
        cp.strategy("grudger").with_metadata(usage=usage)
