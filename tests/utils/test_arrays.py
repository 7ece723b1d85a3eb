import numpy as np
import pytest

from counterplay.utils.arrays import combine_keys, concatenate_ranges, validate_distributions
from counterplay.utils.errors import InputError


@pytest.mark.parametrize("scale", [1, 2**28])
def test_combined_keys_sort_lexicographically_without_overflow(scale):
    keys = np.random.default_rng(0).integers(4, size=(3, 200)) * scale
    order = np.argsort(combine_keys(*keys), kind="stable")
    assert order.tolist() == np.lexsort(keys[::-1]).tolist()


def test_ranges_are_concatenated():
    assert concatenate_ranges(np.array([5, 9, 1]), np.array([2, 0, 3])).tolist() == [5, 6, 1, 2, 3]


def test_error_names_the_first_invalid_row():
    with pytest.raises(InputError, match=r"outputs\[1\] must be probabilities"):
        validate_distributions("outputs", [[1, 0], [0.5, 0.6]], ndim=2)
