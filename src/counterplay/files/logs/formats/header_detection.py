"""The header of a grid of cells: the row with the most known names, below any title or codebook."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_count

HEADER_SEARCH_ROWS = 200
DEFAULT_HEADER = ("move1", "move2")
"""The names of two columns that have none."""

type Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    known_name_count: int
    names: Sequence[str]
    body_start: int
    """The index of the first row of data."""


def find_header(rows: Rows, options: ReadOptions) -> Header:
    """Find the header among a file's leading `rows`."""
    widths = [_count_cells(row) for row in rows]
    if not any(widths):
        return Header(0, (), 0)
    median_width = median_high(filter(None, widths))
    # A word that recurs down a column, such as `cooperate` or `player1`, is a value.
    cell_counts = Counter(cell for row in set(map(tuple, rows)) for cell in enumerate(row))
    known_cells = {
        (position, text)
        for (position, text), count in cell_counts.items()
        if count == 1 and options.is_known_column(text)
    }
    scores = [
        len(known_cells.intersection(enumerate(row))) if 2 * width > median_width else 0
        for row, width in zip(rows, widths, strict=True)
    ]
    if any(scores):
        index = scores.index(max(scores))
        return Header(scores[index], rows[index], index + 1)
    index = widths.index(median_width)
    if len(rows[index]) == len(DEFAULT_HEADER):
        values = {normalize_name(cell) for row in rows[index + 1 :] for cell in row}
        if any(cell in values or cell.isdecimal() for cell in map(normalize_name, rows[index])):
            return Header(0, DEFAULT_HEADER, index)
    return Header(0, rows[index], index + 1)


def note_skipped_rows(table: Table, rows: Rows, header: Header) -> Table:
    """Report the `rows` above `header` that are wide enough to be data, unlike a title."""
    min_width = max(3, _count_cells(header.names) // 2 + 1)
    above = rows[: max(header.body_start - 1, 0)]
    lines = [line for line, row in enumerate(above, 1) if _count_cells(row) >= min_width]
    if not lines:
        return table
    return table.with_notes(
        f"Left out {format_count(len(lines), 'row')} above the header in row {header.body_start} "
        f"(first: {table.title}, row {lines[0]})."
    )


def _count_cells(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))
