from hypothesis import given
from hypothesis import strategies as st

from counterplay.tournaments.schedule import make_names_unique


@given(st.lists(st.sampled_from(["a", "a-1", "a-2", "a-1-1", "b"])))
def test_only_duplicate_names_get_a_suffix(names):
    unique_names = make_names_unique(names)
    assert len(set(unique_names)) == len(names)
    for name, unique_name in zip(names, unique_names, strict=True):
        assert (unique_name == name) == (names.count(name) == 1)
