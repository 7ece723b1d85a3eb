import numpy as np
import pytest

import counterplay as cp
from counterplay.core.input_encoding import MissingInput, build_symbol_table, encode_inputs

LOG = cp.Log.from_moves([[2, -1, 1, 0], [1, -1]], [[1, 0, -1, 0], [0, -1]])


@pytest.mark.parametrize(
    ("on_missing", "own", "other", "expected"),
    [
        (MissingInput.SPLIT, True, True, [5, 6, 6, 6, 2, 6]),
        (MissingInput.HOLD, True, True, [5, 7, 7, 6, 2, 6]),
        (MissingInput.HOLD, False, True, [1, 0, 3, 2, 0, 2]),
        (MissingInput.HOLD, True, False, [2, 4, 1, 3, 1, 3]),
        (MissingInput.HOLD, False, False, [0, 0, 0, 1, 0, 1]),
        (MissingInput.MARGINALIZE, True, True, [5, 11, 8, 6, 2, 6]),
    ],
)
def test_symbols_depend_only_on_the_observed_actions(on_missing, own, other, expected):
    assert encode_inputs(LOG, on_missing, own=own, other=other).tolist() == expected


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (100, 100)])
def test_marginalization_gives_each_partial_observation_its_own_symbol(shape):
    table = build_symbol_table(shape, MissingInput.MARGINALIZE)
    end_symbol = shape[0] * shape[1]
    assert sorted([*table.flat, end_symbol]) == np.arange(table.size + 1).tolist()
