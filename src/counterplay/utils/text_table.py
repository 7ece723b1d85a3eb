"""Plain-text tables, aligned by display width."""

from collections.abc import Container, Iterable, Sequence
from itertools import starmap, zip_longest

from rich.cells import cell_len

from counterplay.utils.text_format import escape_control_characters


def format_table(
    rows: Iterable[Sequence[object]],
    indent: int = 2,
    *,
    right_aligned: Container[int] = (),
    narrow_gap: Container[int] = (),
) -> list[str]:
    """Return one line for each row, with aligned columns and control characters escaped.

    Args:
        rows: The cells of each row. Rows may differ in length; an empty row is a blank line.
        indent: The number of spaces before the first column.
        right_aligned: The indices of the columns to align right. The others align left.
        narrow_gap: The indices of the columns that one space precedes. Two precede the others.
    """
    table = [[escape_control_characters(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip_longest(*table, fillvalue="")]
    gaps = [" " * indent, *(" " if i in narrow_gap else "  " for i in range(1, len(widths)))]

    def format_cell(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return gaps[index] + (padding + cell if index in right_aligned else cell + padding)

    return ["".join(starmap(format_cell, enumerate(row))).rstrip() for row in table]
