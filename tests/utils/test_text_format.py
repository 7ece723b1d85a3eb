import pytest

from counterplay.utils.text_format import escape_formula, format_count, format_list


@pytest.mark.parametrize("cell", ["=1+1", "+a", "-a", "@sum", "\tx", "'=1"])
def test_formulas_are_escaped(cell):
    assert escape_formula(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["C", "-2", "+1.5", "a=b", "'a", ""])
def test_numbers_and_plain_text_are_unchanged(cell):
    assert escape_formula(cell) == cell


def test_count_selects_the_plural():
    assert format_count(1, "match", "matches") == "1 match"
    assert format_count(1200, "round") == "1,200 rounds"


def test_long_list_is_truncated():
    assert format_list("abcd", max_count=2) == "a, b and 2 more"
