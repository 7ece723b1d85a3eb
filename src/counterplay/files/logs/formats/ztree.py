"""z-Tree output: several interleaved tables, each with a new header in every period.

Every row begins with the session, the number of the treatment file and the name of its table.
"""

import re
from collections.abc import Sequence

import numpy as np

from counterplay.files.logs.column import Column
from counterplay.files.logs.column_names import ColumnRole
from counterplay.files.logs.formats.header_detection import Rows
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import make_unknown_name_error

_PREFIX_COLUMNS = ("session", "treatment", "table")
_TABLE_POSITION = 2


def is_ztree_output(rows: Rows) -> bool:
    """Return whether the first of `rows` is the header of a z-Tree table."""
    return bool(rows) and _is_header(rows[0])


def _has_prefix(row: Sequence[str]) -> bool:
    return len(row) > len(_PREFIX_COLUMNS) and bool(re.fullmatch(r'"?\d+(\.0)?"?', row[1]))


def _is_header(row: Sequence[str]) -> bool:
    return _has_prefix(row) and normalize_name(row[len(_PREFIX_COLUMNS)]) == "period"


def split_lines(text: str, separator: str) -> Rows:
    """Split `text` into a row for each line.

    z-Tree does not escape what subjects type, so a quote counts only if it encloses a whole cell.
    """
    mark = re.escape(separator)
    cell = re.compile(rf'(?:"((?:[^"]|"")*)"|([^{mark}]*)){mark}')
    return [
        [quoted or plain for quoted, plain in cell.findall(line + separator)]
        for line in text.split("\n")
    ]


def read_ztree(rows: Rows, source: str, options: ReadOptions) -> Table:
    """Read the table `options.table`, by default `subjects`, from every treatment and period."""
    requested = normalize_name(options.table or "subjects")
    variables: list[str] = []
    records = {}
    tables: dict[str, set[str]] = {}
    for line, row in _join_continuations(rows).items():
        cells = row[len(_PREFIX_COLUMNS) :]
        if _is_header(row):
            tables.setdefault(row[_TABLE_POSITION], set()).update(cells)
        if normalize_name(row[_TABLE_POSITION]) != requested:
            continue
        if _is_header(row):
            variables = [name.strip() for name in cells]
        elif any(cell.strip() for cell in cells[len(variables) :]):
            raise InputError(
                f"{source}, row {line} has more cells than its header. Remove the tab from its text"
            )
        else:
            records[line] = (row, dict(zip(variables, cells, strict=False)))
    if not records:
        error = make_unknown_name_error("table with rows called", requested, tables)
        raise InputError(f"{source}: {error}")
    table = _build_table(records, source)
    unread = [
        name
        for name, names in tables.items()
        if normalize_name(name) != requested and any(map(options.is_move_column, names))
    ]
    if unread and not options.table:
        return table.with_notes(
            f"Only z-Tree's table subjects was read. Read the moves in {format_list(unread)} with "
            "--table."
        )
    return table


def _join_continuations(rows: Rows) -> dict[int, list[str]]:
    """Key `rows` by line number. A line without the prefix continues the last cell before it."""
    joined: dict[int, list[str]] = {}
    current: list[str] = []
    for line, row in enumerate(rows, 1):
        if _has_prefix(row):
            current = joined[line] = list(row)
        elif current and any(row):
            current[-1:] = [f"{current[-1]}\n{row[0]}", *row[1:]]
    return joined


def _build_table(records: dict[int, tuple[list[str], dict[str, str]]], source: str) -> Table:
    rows, values = zip(*records.values(), strict=True)
    variables = list(dict.fromkeys(name for record in values for name in record if name))
    # An experimenter's own variable keeps its name.
    existing = set(map(normalize_name, variables))
    prefix_names = [f"ztree {name}" if name in existing else name for name in _PREFIX_COLUMNS]
    columns = [Column.from_values(row[i] for row in rows) for i in range(len(prefix_names))]
    columns += [Column.from_values(record.get(name) for record in values) for name in variables]
    table = Table.from_columns(source, prefix_names + variables, columns, np.array(list(records)))
    session, treatment, _ = prefix_names
    # Subjects keep their numbers through a session's treatments, in each of which periods restart.
    roles = {
        **dict.fromkeys(table.find_columns("session"), ColumnRole("condition")),
        **dict.fromkeys(table.find_columns("group"), ColumnRole("group")),
        session: ColumnRole("session"),
        treatment: ColumnRole("match"),
    }
    return table.with_roles(roles).mark_as_chosen()
