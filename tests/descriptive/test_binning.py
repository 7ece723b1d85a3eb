import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from counterplay.descriptive.binning import make_geometric_bins, make_uniform_bins


@given(st.integers(0, 100), st.integers(0, 3000), st.integers(2, 20))
def test_each_number_is_within_the_label_of_its_bin(minimum, span, max_count):
    uniform = make_uniform_bins(minimum, minimum + span, max_count)
    assert len(uniform.labels) <= max_count
    for bins in uniform, make_geometric_bins(span + 1, max_count):
        numbers = np.arange(bins.starts[0], bins.maximum + 1)
        indices = bins.assign_indices(numbers)
        for index, label in enumerate(bins.labels):
            bounds = [int(bound) for bound in label.split("..")]
            assert numbers[indices == index].tolist() == list(range(bounds[0], bounds[-1] + 1))


def test_bins_end_at_round_numbers():
    assert make_uniform_bins(14, 37, 3).labels == ["14..20", "21..30", "31..37"]
    assert make_geometric_bins(23, 10).labels == [*"12345", "6..10", "11..20", "21..23"]
