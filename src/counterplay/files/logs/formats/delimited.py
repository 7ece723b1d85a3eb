"""Delimited text. The leading rows determine the separator and header; Polars parses the rest."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from counterplay.files.logs.column import Column, new_categorical_dtype
from counterplay.files.logs.formats import ztree
from counterplay.files.logs.formats.header_detection import (
    DEFAULT_HEADER,
    HEADER_SEARCH_ROWS,
    Header,
    Rows,
    find_header,
    note_skipped_rows,
)
from counterplay.files.logs.formats.probe_log import mark_prober
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import MAX_ROWS, Table, validate_row_count
from counterplay.utils.errors import InputError

_SEPARATORS = ",;\t| "
_TWO_MOVE_STRINGS = re.compile(rb"\s*([A-Za-z0-9]++)\s*\n\s*([A-Za-z0-9]++)\s*")
_MIN_ROW_BYTES = 4
_INTEGER = re.compile(r"0|-?[1-9]\d{0,8}")


def read_delimited(data: bytes, source: str, options: ReadOptions) -> Table:
    """Read UTF-8 `data` whose cells are separated by one of _SEPARATORS."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if len(data) > _MIN_ROW_BYTES * MAX_ROWS:
        validate_row_count(source, data.count(b"\n") - 1)
    if not data or data.isspace():
        raise InputError(f"{source} is empty")
    if b"\0" in data[:4]:
        raise InputError(f"{source} is not text. Save it as UTF-8")
    strings = _TWO_MOVE_STRINGS.fullmatch(data)
    if strings and not options.is_known_column(strings[1].decode()):
        columns = [Column.from_values([list(moves.decode())]) for moves in strings.groups()]
        return Table.from_columns(source, DEFAULT_HEADER, columns, np.array([1]))

    lines = [line.decode() for line in islice(io.BytesIO(data), HEADER_SEARCH_ROWS)]
    candidates = [mark for mark in _SEPARATORS if mark == "," or mark in "".join(lines)]
    for separator in candidates:
        if ztree.is_ztree_output([line.split(separator) for line in lines[:1]]):
            return ztree.read_ztree(ztree.split_lines(data.decode(), separator), source, options)
    previews = {separator: _parse_preview(lines, separator) for separator in candidates}
    headers = {separator: find_header(rows, options) for separator, rows in previews.items()}
    separator = max(candidates, key=lambda mark: _score_separator(previews[mark], headers[mark]))
    header = headers[separator]
    table = _parse_body(data, source, separator, header, previews[separator])
    return note_skipped_rows(mark_prober(table, data), previews[separator], header)


def _parse_preview(lines: Iterable[str], separator: str) -> Rows:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # at a very long cell, which comes after the header
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    return rows


def _score_separator(rows: Rows, header: Header) -> tuple[bool, int, int]:
    """The right separator gives a header with known names, and rows of the header's width."""
    widths = [len(row) for row in rows[header.body_start :] if row]
    matching_count = widths.count(len(header.names))
    is_rectangular = len(header.names) > 1 and 2 * matching_count >= len(widths)
    return is_rectangular, header.known_name_count, matching_count


def _parse_body(data: bytes, source: str, separator: str, header: Header, preview: Rows) -> Table:
    width = len(header.names)
    samples = [cells[1:] for cells in zip_longest(header.names, *preview[header.body_start :])]
    # One column beyond the header catches overlong rows.
    dtypes = [*map(_predict_dtype, samples[:width]), new_categorical_dtype()]
    try:
        *columns, overflow = _parse_columns(data, separator, header.body_start, dtypes)
    except pl.exceptions.PolarsError as error:
        unbalanced = (n for n, line in enumerate(io.BytesIO(data), 1) if line.count(b'"') % 2)
        raise InputError(
            f"{source}, line {next(unbalanced, 1)} or later: a quotation mark is not closed. "
            'Put a cell that holds one in quotes, and double it: "5"" disk"'
        ) from error
    lines = np.arange(len(overflow), dtype=np.int32) + (header.body_start + 1)
    table = Table.from_columns(source, header.names, columns, lines)
    is_overlong = ~overflow.is_empty()
    if is_overlong.any():
        raise InputError(
            f"{table.format_location(is_overlong.argmax())} has more cells than the header's "
            f"{width}. Put a cell that holds {separator!r} in quotes"
        )
    return table


def _predict_dtype(cells: Sequence[str | None]) -> pl.DataType:
    """Return the most compact type for a column that begins with `cells`."""
    texts = set(filter(None, cells))
    if texts and all(map(_INTEGER.fullmatch, texts)):
        return pl.Int32()
    return new_categorical_dtype() if 2 * len(texts) < len(cells) else pl.String()


def _parse_columns(
    data: bytes, separator: str, skip_rows: int, dtypes: Sequence[pl.DataType]
) -> list[Column]:
    """Parse in one pass. A cell that is not of its column's integer type is kept as text."""
    schema = {str(i): dtype for i, dtype in enumerate(dtypes)}
    integer_names = [name for name, dtype in schema.items() if dtype.is_integer()]
    query = pl.scan_csv(
        _strip_padding(data, separator),
        has_header=False,
        separator=separator,
        skip_rows=skip_rows,
        schema=schema | dict.fromkeys(integer_names, pl.String()),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
    conversions = []
    for name in integer_names:
        integers = pl.col(name).cast(schema[name], strict=False)
        texts = pl.when(integers.is_null()).then(name).cast(new_categorical_dtype())
        conversions += [integers, texts.alias(f"{name} text")]
    # Streaming converts block by block, so that the text of all cells is never held at once.
    frame = query.with_columns(conversions).collect(engine="streaming")
    columns = []
    for name in schema:
        column = Column.from_values(frame.drop_in_place(name))
        if name in integer_names:
            exceptions = frame.drop_in_place(f"{name} text")
            if exceptions.null_count() < len(exceptions):
                is_text = exceptions.is_not_null().to_numpy()
                column = column.replace_where(is_text, Column.from_values(exceptions))
        columns.append(column)
    return columns


def _strip_padding(data: bytes, separator: str) -> bytes:
    """Remove the spaces that align columns, or that lie between a separator and a quote."""
    if separator == " ":
        return re.sub(rb"(?m)^ +| +(?= )", b"", data)
    if b'"' not in data or (b' "' not in data and b'" ' not in data):
        return data
    boundary = re.escape(separator.encode()) + rb"\n"
    return re.sub(rb' (?:(?<=[%b] ) *(?=")|(?<=" ) *(?=[%b]))' % (boundary, boundary), b"", data)
