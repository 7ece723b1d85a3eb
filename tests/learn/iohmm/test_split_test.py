from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterplay.learn.iohmm.split_test import compute_intervals, group_intervals


def test_the_interval_of_seven_in_ten_has_the_known_ends():
    values = np.repeat([1.0, 0.0], [7, 3])
    ends = compute_intervals(np.ones((10, 1)), values, significance=0.1, min_weight=2)
    assert ends.ravel() == pytest.approx([0.419987, 0.980013], abs=1e-6)


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 3)), min_size=1, max_size=5))
def test_the_sweep_finds_the_fewest_groups(spans):
    lower, upper = np.cumsum(spans, axis=1, dtype=float).T

    def is_valid(groups):
        pairs = combinations(range(len(spans)), 2)
        return all(
            max(lower[[i, j]]) <= min(upper[[i, j]]) for i, j in pairs if groups[i] == groups[j]
        )

    groups = group_intervals(lower, upper)
    assert is_valid(groups)
    assert not any(map(is_valid, product(range(groups.max()), repeat=len(spans))))
