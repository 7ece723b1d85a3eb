"""Named columns with the origin of each row. Every format and layout produces a `Table`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from counterplay.files.logs.column import Column, format_text
from counterplay.files.logs.column_names import ColumnRole, parse_column_name
from counterplay.utils.arrays import Bools, Ints, combine_keys
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import find_column, normalize_name
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import make_unknown_name_error

MAX_ROWS = 50_000_000
_MAX_QUOTED_LENGTH = 60

# Columns that the reader adds. The parentheses keep them apart from the file's own.
RECORD = "(record)"
"""Numbers the JSON lists whose items became rows."""
ROW = "(row)"
"""Numbers the rows that each held a whole match."""
ROUND = "(round)"
"""A move's position in a cell that held a whole match."""
BRANCH = "(branch)"
"""The path of a row's JSON branch, where several branches hold play."""
SEAT = "(seat)"
"""A row's seat, where only the column that holds its move shows that."""
PROBER = "(prober)"
"""In a probe's log, the name of the player column of the seat that made the experiments."""
INDEX = "(index)"
"""A data frame's unnamed index, or the key of a JSON object."""


class Exclusion(NamedTuple):
    """Rows that are not used, and why."""

    row_count: int
    reason: str | None
    """Completes "Left out 3 rows ...". None for rows with no content, which need no report."""
    location: str
    """The file and line of the first such row."""


@dataclass(frozen=True, eq=False)
class Table:
    columns: Mapping[str, Column]
    source: Column
    """The file of each row."""
    lines: Ints
    """The number of each row in its file, as a spreadsheet shows it."""
    expected_row_count: int
    """The rows that `accounting` must find either used or among the `exclusions`."""
    roles: Mapping[str, ColumnRole] = field(default_factory=dict)
    """Overrides of the roles that the column names imply."""
    exclusions: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    declared_levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The value labels or factor levels of the columns that have some, in their order."""
    is_one_of_several: bool = False
    """Whether the format has named tables, so that the `table` option applies to it."""

    @staticmethod
    def from_columns(
        source: str, names: Iterable[str], columns: Iterable[Column], lines: Ints
    ) -> Table:
        """Build the table of one file. Empty and repeated `names` get their column's number."""
        validate_row_count(source, len(lines))
        columns_by_name: dict[str, Column] = {}
        roles = {}
        for position, (header, column) in enumerate(zip(names, columns, strict=True), 1):
            name = format_text(header).strip()
            if not name or name in columns_by_name:
                name = f"{name} (column {position})".strip()
                roles[name] = parse_column_name(header)  # so that a repeated name is ambiguous
            columns_by_name[name] = column
        sources = Column.from_constant(source, len(lines))
        return Table(columns_by_name, sources, lines, len(lines), roles)

    @staticmethod
    def from_tables(tables: Sequence[Table]) -> Table:
        """Concatenate the rows of `tables`. A column that a table lacks is empty there."""
        if len(tables) == 1:
            return tables[0]
        validate_row_count(tables[0].title, sum(map(len, tables)))
        names_by_key = [_key_column_names(table) for table in tables]
        columns = {}
        roles = {}
        for key in dict.fromkeys(key for names in names_by_key for key in names):
            name = next(names[key] for names in names_by_key if key in names)
            name = f"{name} ({key[1]})" if name in columns else name
            parts = []
            for table, names in zip(tables, names_by_key, strict=True):
                is_present = key in names
                parts.append(table[names[key]] if is_present else table.make_empty_column())
                if is_present and names[key] in table.roles:
                    roles[name] = table.roles[names[key]]
            columns[name] = Column.from_parts(parts)
        return Table(
            columns,
            Column.from_parts([table.source for table in tables]),
            np.concatenate([table.lines for table in tables]),
            sum(table.expected_row_count for table in tables),
            roles,
            tuple(exclusion for table in tables for exclusion in table.exclusions),
            tuple(dict.fromkeys(note for table in tables for note in table.notes)),
            {name: levels for table in tables for name, levels in table.declared_levels.items()},
            any(table.is_one_of_several for table in tables),
        )

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(self.source.values.to_list()))

    @property
    def title(self) -> str:
        """The table's files, for messages."""
        return format_list(self.sources, 2)

    def get_role(self, name: str) -> ColumnRole:
        return self.roles[name] if name in self.roles else parse_column_name(name)

    def find_columns(self, *kinds: str) -> list[str]:
        """Return the columns whose role has one of `kinds`, in the order of `kinds`."""
        return [name for kind in kinds for name in self.columns if self.get_role(name).kind == kind]

    def keep_best_ranked(self, names: Sequence[str]) -> list[str]:
        """Return those of `names` whose role has the most specific noun."""
        best_rank = min((self.get_role(name).rank for name in names), default=0)
        return [name for name in names if self.get_role(name).rank == best_rank]

    def resolve_column(self, name: str) -> str:
        """Return the column that a user's `name` refers to, or raise InputError."""
        resolved = find_column(name, self.columns)
        if resolved is None:
            error = make_unknown_name_error("column", name, self.columns)
            raise InputError(f"{self.title}: {error}")
        return resolved

    def make_empty_column(self) -> Column:
        return Column.from_constant("", len(self))

    def compute_key(self, names: Iterable[str], rows: Ints | slice = slice(None)) -> Ints:
        """Return an integer for each of `rows`, equal where the columns `names` are equal."""
        parts = [self[name].ids[rows] for name in names]
        return combine_keys(*parts) if parts else np.zeros(len(self.lines[rows]), np.int8)

    def compute_row_key(self, rows: Ints) -> Ints:
        """Return an integer for each of a few `rows`, equal for rows that are exact copies."""
        return combine_keys(*(self[name][rows].ids for name in self.content_columns))

    @property
    def content_columns(self) -> list[str]:
        """The columns other than those that only number the file's records."""
        numbering = self.find_columns("record", "index")
        return [name for name in self.columns if name not in numbering]

    def with_columns(
        self, columns: Mapping[str, Column], roles: Mapping[str, ColumnRole] | None = None
    ) -> Table:
        return replace(self, columns={**self.columns, **columns}).with_roles(roles or {})

    def with_roles(self, roles: Mapping[str, ColumnRole]) -> Table:
        return replace(self, roles={**self.roles, **roles})

    def mark_as_chosen(self) -> Table:
        return replace(self, is_one_of_several=True)

    def with_notes(self, *notes: str) -> Table:
        return replace(self, notes=(*self.notes, *notes))

    def repeat_rows(self, rows: Ints) -> Table:
        """Return the table of `rows`, for a layout that expands each row into one or more."""
        validate_row_count(self.title, len(rows))
        added_count = len(rows) - len(self)
        return replace(
            self._take_rows(rows), expected_row_count=self.expected_row_count + added_count
        )

    def exclude_rows(self, mask: Bools, reason: str | None) -> Table:
        """Remove the rows of `mask`, and record `reason`. This is the only way to remove rows."""
        if not mask.any():
            return self
        return self.record_exclusion(np.flatnonzero(mask), reason)._take_rows(~mask)

    def record_exclusion(self, rows: Ints, reason: str | None) -> Table:
        """Record that a later stage does not use `rows`, without renumbering the others."""
        if not len(rows):
            return self
        exclusion = Exclusion(len(rows), reason, self.format_location(rows.min()))
        return replace(self, exclusions=(*self.exclusions, exclusion))

    def _take_rows(self, rows: Ints | Bools) -> Table:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, source=self.source[rows], lines=self.lines[rows])

    def format_location(self, *rows: int | np.integer) -> str:
        """Return the files and line numbers of `rows`, for messages."""
        lines_by_source: dict[str, dict[int, None]] = {}
        for row in rows:
            lines = lines_by_source.setdefault(self.source.get_text(int(row)), {})
            lines[int(self.lines[row])] = None
        return " and ".join(
            f"{source}, {'rows' if len(lines) > 1 else 'row'} {format_list(lines, 6)}"
            for source, lines in lines_by_source.items()
        )

    def reject_cells(self, is_invalid: Bools, name: str, problem: str) -> None:
        """Raise InputError for the first invalid cell of column `name`, if there is one."""
        if is_invalid.any():
            row = int(is_invalid.argmax())
            text = self[name].get_text(row)
            quoted = repr(text[:_MAX_QUOTED_LENGTH]) if text else "empty"
            raise InputError(f"{self.format_location(row)}: {name} is {quoted}, {problem}")


def _key_column_names(table: Table) -> dict[tuple[str, int], str]:
    """Key each name by its normal form and its occurrence, so that `R` and `r` stay apart."""
    occurrences: Counter[str] = Counter()
    names = {}
    for name in table.columns:
        normalized = name if name.startswith("(") else normalize_name(name)
        occurrences[normalized] += 1
        names[normalized, occurrences[normalized]] = name
    return names


def validate_row_count(source: str, row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InputError(
            f"{source} has {row_count:,} rows; the limit is {MAX_ROWS:,}. Read a part of it"
        )
