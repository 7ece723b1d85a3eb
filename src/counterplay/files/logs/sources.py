"""From paths or a data frame to one table, laid out and filtered."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from glob import glob
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import polars as pl

from counterplay.files.logs.column import Column
from counterplay.files.logs.column_names import ColumnRole, parse_column_name
from counterplay.files.logs.formats import read_file
from counterplay.files.logs.formats.frames import is_frame, read_frame
from counterplay.files.logs.layouts import apply_layouts
from counterplay.files.logs.layouts.sequences import holds_lists
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.row_filter import EXCLUSION_REASON, Condition, select_rows
from counterplay.files.logs.schema_inference import infer_schema
from counterplay.files.logs.table import Table
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import find_column, normalize_name

_TOTAL = "totals?|sum|mean|average"
_COMMENT = "#|//|```"


def expand_paths(paths: Iterable[PathLike]) -> list[Path]:
    """Return the files that `paths` or glob patterns name, once each, with run2 before run10."""
    files: dict[str, Path] = {}
    for path in map(os.path.expanduser, paths):
        if os.path.isdir(path):
            raise InputError(f"{path} is a folder. Name its logs, as in '{Path(path, '*.csv')}'")
        names = [path] if os.path.exists(path) else glob(path, recursive=True)
        if not names:
            raise InputError(f"There is no file {path}")
        for name in sorted(names, key=_pad_numbers):
            if not os.path.isdir(name):
                files.setdefault(os.path.realpath(name), Path(name))
    return list(files.values())


def _pad_numbers(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def get_relative_names(paths: Sequence[PathLike]) -> list[str]:
    """Return each path relative to the deepest directory that contains them all."""
    return strip_common_directories([Path(os.path.abspath(path)) for path in paths])


def strip_common_directories(paths: Sequence[PurePath]) -> list[str]:
    """Shorten absolute `paths`. Those on several drives are shortened per drive, and keep it."""
    roots: dict[str, PurePath] = {}
    for path in paths:
        root = roots.get(path.drive.lower(), path.parent)
        roots[path.drive.lower()] = next(p for p in (root, *root.parents) if path.is_relative_to(p))
    return [
        (path.drive if len(roots) > 1 else "")
        + path.relative_to(roots[path.drive.lower()]).as_posix()
        for path in paths
    ]


def read_sources(source: Any, options: ReadOptions) -> list[Table]:
    """Return a table for each file or data frame of `source`, before any layout is applied."""
    if is_frame(source):
        return [_exclude_non_data_rows(read_frame(source))]
    is_collection = isinstance(source, Iterable) and not isinstance(source, str)
    patterns = list(source) if is_collection else [source]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise InputError(
            f"A log is read from paths or a data frame, not from {type(source).__name__}"
        )
    paths = expand_paths(patterns)
    if not paths:
        raise InputError("Name at least one file to read")
    tables = [_exclude_non_data_rows(read_file(path, options)) for path in paths]
    return _add_path_columns(tables, paths)


def _add_path_columns(tables: Sequence[Table], paths: Sequence[Path]) -> list[Table]:
    """Return `tables` with the columns `file` and `folder`, for `--where` and `--by`."""
    existing = {normalize_name(name) for table in tables for name in table.columns}
    file_column, directory_column = (
        f"source {name}" if name in existing else name for name in ("file", "folder")
    )
    roles = {directory_column: ColumnRole("folder")}
    if len(paths) > 1:
        roles[file_column] = ColumnRole("file")
    extended = []
    for table, path, name in zip(tables, paths, get_relative_names(paths), strict=True):
        directory = Path(os.path.abspath(path)).parent.name
        columns = {
            file_column: Column.from_constant(name, len(table)),
            directory_column: Column.from_constant(directory, len(table)),
        }
        extended.append(table.with_columns(columns, roles))
    return extended


def combine_tables(
    tables: Sequence[Table], options: ReadOptions, conditions: Sequence[Condition] = ()
) -> Table:
    """Lay out `tables` and concatenate the rows that satisfy `conditions`.

    Conditions apply before the layouts where they can, so that an excluded row causes no error.
    """
    for table in tables:
        if not len(table):
            raise InputError(f"{table.title} has no rows of play")
    early = [condition for condition in conditions if _has_scalar_column(tables, condition.column)]
    if early:
        is_excluded = ~select_rows(Table.from_tables(tables), early)
        masks = np.split(is_excluded, np.cumsum([len(table) for table in tables[:-1]]))
        tables = [table.exclude_rows(masks[i], EXCLUSION_REASON) for i, table in enumerate(tables)]
    selected = [apply_layouts(table, options) for table in tables if len(table)]
    _validate_same_layout(selected, options)
    # A file that is excluded whole contributes its exclusions, but not its columns.
    excluded = [replace(table, columns={}, roles={}) for table in tables if not len(table)]
    table = Table.from_tables(selected + excluded)
    if options.table and not table.is_one_of_several:
        raise InputError(f"{table.title} has no sheets, tables or apps. Leave out --table")
    late = [condition for condition in conditions if condition not in early]
    return table.exclude_rows(~select_rows(table, late), EXCLUSION_REASON) if late else table


def _has_scalar_column(tables: Sequence[Table], name: str) -> bool:
    """Return whether `name` is a column, already before the layouts, that they will not expand."""
    columns = [
        table[resolved] for table in tables if (resolved := find_column(name, table.columns))
    ]
    is_per_round = parse_column_name(name).kind in ("move", "payoff")
    return bool(columns) and not is_per_round and not any(map(holds_lists, columns))


def _exclude_non_data_rows(table: Table) -> Table:
    """Exclude empty rows, comments, a last row of totals, and the headers of pasted files."""
    if not table.columns or not len(table):
        return table
    first_name, first_column = next(iter(table.columns.items()))
    # The first cell selects the few rows whose other cells need testing.
    pattern = rf"(?i)^\s*(({_COMMENT}).*|{_TOTAL}|{pl.escape_regex(first_name)})?\s*$"
    rows = np.flatnonzero(first_column.matches_pattern(pattern))
    if not len(rows):
        return table
    is_empty = first_column[rows].is_empty()
    is_comment = first_column[rows].matches_pattern(rf"^\s*({_COMMENT})")
    is_header = first_column[rows].is_in([first_name.lower(), ""])
    for name in table.content_columns[1:]:
        cells = table[name][rows]
        is_empty &= cells.is_empty()
        is_comment &= cells.is_empty()
        is_header &= cells.is_in([name.lower(), ""])
        if not (is_empty | is_comment | is_header).any():
            break
    empty_mask = np.zeros(len(table), dtype=bool)
    empty_mask[rows[is_empty]] = True
    last_row = len(table) - 1 - empty_mask[::-1].argmin()
    is_total = (rows == last_row) & first_column[rows].matches_pattern(rf"(?i)^\s*({_TOTAL})\s*$")
    annotation_mask = np.zeros(len(table), dtype=bool)
    annotation_mask[rows[is_header | is_comment | is_total]] = True
    table = table.exclude_rows(empty_mask, None)
    return table.exclude_rows(annotation_mask[~empty_mask], "of headings, comments or totals")


def _validate_same_layout(tables: Sequence[Table], options: ReadOptions) -> None:
    """Raise InputError if a file lacks a column that the reading of another relies on."""
    by_columns = {frozenset(map(normalize_name, table.columns)): table for table in tables}
    if len(by_columns) < 2:
        return
    for table in by_columns.values():
        for required in infer_schema(table, options)[1].required_columns:
            for columns, other in by_columns.items():
                if normalize_name(required) not in columns:
                    raise InputError(
                        f"{other.title} has no column {required}, which {table.title} has. "
                        "Files that are read together need the same layout"
                    )
