from counterplay.utils.text_table import format_table


def test_columns_are_aligned_by_display_width():
    assert format_table([["日本", "a"], ["b", "c"]]) == ["  日本  a", "  b     c"]


def test_right_alignment_narrow_gaps_and_ragged_rows():
    rows = [["share", 0.25, "(0.1)"], [], ["n", 7]]
    lines = format_table(rows, indent=0, right_aligned=[1], narrow_gap=[2])
    assert lines == ["share  0.25 (0.1)", "", "n         7"]


def test_control_characters_are_escaped():
    assert format_table([["\x1b[2J", "a"]], indent=0) == ["\\x1b[2J  a"]
