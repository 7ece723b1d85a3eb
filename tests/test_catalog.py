import pytest

import counterplay as cp


def test_name_ignores_letter_case_and_surrounding_spaces():
    assert cp.strategy(" Q-Learning ", memory=2) == cp.strategy("q-learning", memory=2)


def test_guard_takes_its_own_options_and_forwards_the_rest():
    expected = cp.Guarded(cp.strategy("q-learning", memory=2), margin=0.2)
    assert cp.strategy("guarded:q-learning", margin=0.2, memory=2) == expected


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tit-for-tt", {}, "Did you mean 'tit-for-tat'"),
        ("q-learning", {"memroy": 2}, "Did you mean 'memory'"),
        ("guarded:" * 5 + "grim", {}, "nests more than 4"),
    ],
)
def test_invalid_name_or_option_is_rejected(name, options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.strategy(name, **options)
