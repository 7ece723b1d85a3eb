"""Data frames and Arrow tables, in memory or as Parquet and Arrow files."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from counterplay.files.logs.column import Column
from counterplay.files.logs.column_names import ColumnRole
from counterplay.files.logs.formats.header_detection import DEFAULT_HEADER
from counterplay.files.logs.formats.json_records import format_cell
from counterplay.files.logs.formats.pandas_json import get_index_name
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table, validate_row_count
from counterplay.utils.errors import InputError

_STORED_INDEX_PREFIX = "__index_level_"
"""How pandas names an unnamed index that it stores as a column."""
_PANDAS_INDEX_METADATA = re.compile(rb'(\{"index_columns": \[[ -~]*?\]), "column_indexes"')


def is_frame(value: object) -> bool:
    return isinstance(value, pl.LazyFrame) or hasattr(value, "__arrow_c_stream__")


def read_frame(frame: Any, source: str = "the data frame") -> Table:
    """Convert a pandas or Polars frame, or any Arrow table, without importing its library."""
    if hasattr(frame, "iloc"):
        return _convert_pandas(frame.to_frame() if frame.ndim == 1 else frame, source)
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        return _convert_polars(frame.lazy().collect(), source)
    metadata = getattr(getattr(frame, "schema", None), "metadata", None) or {}
    return _convert_polars(pl.DataFrame(frame), source, metadata.get(b"pandas"))


def read_parquet(data: bytes, source: str, options: ReadOptions) -> Table:
    try:
        validate_row_count(source, pl.scan_parquet(data).select(pl.len()).collect().item())
        metadata = pl.read_parquet_metadata(data)
        return _convert_polars(pl.read_parquet(data), source, metadata.get("pandas"))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{source} is not a readable Parquet file: {error}") from error


def read_arrow_file(data: bytes, source: str, options: ReadOptions) -> Table:
    return _read_arrow(pl.read_ipc, data, source)


def read_arrow_stream(data: bytes, source: str, options: ReadOptions) -> Table:
    return _read_arrow(pl.read_ipc_stream, data, source)


def _read_arrow(parse: Callable[[bytes], pl.DataFrame], data: bytes, source: str) -> Table:
    # Polars does not expose the schema's metadata, which the file stores as plain text.
    metadata = _PANDAS_INDEX_METADATA.search(data)
    try:
        return _convert_polars(parse(data), source, metadata[1] + b"}" if metadata else None)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{source} is not a readable Arrow file: {error}") from error


def _convert_polars(
    frame: pl.DataFrame, source: str, pandas_metadata: str | bytes | None = None
) -> Table:
    # pandas stores a RangeIndex only as its bounds, in the metadata.
    for index in json.loads(pandas_metadata or "{}").get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *frame.columns):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == len(frame):
                frame = frame.with_columns(pl.Series(str(index["name"]), values))
    stored = [name for name in frame.columns if name.startswith(_STORED_INDEX_PREFIX)]
    data = frame.drop(stored)
    columns = [_convert_polars_series(series) for series in data]
    levels = [_convert_polars_series(frame[name]) for name in stored]
    table = _build_table(source, data.columns, columns, levels, len(frame))
    declared = {
        name: tuple(dtype.categories)
        for name, dtype in data.schema.items()
        if isinstance(dtype, pl.Enum)
    }
    return replace(table, declared_levels=declared)


def _convert_polars_series(series: pl.Series) -> Column:
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration):
        return Column.from_values(map(format_cell, series.to_list()))
    return Column.from_values(series)


def _convert_pandas(frame: Any, source: str) -> Table:
    names = [str(name) for name in frame.columns]
    columns = [_convert_pandas_series(series) for _, series in frame.items()]
    unnamed_levels = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and getattr(values, "step", None) != 1:  # not a default RangeIndex
            unnamed_levels.append(_convert_pandas_series(values))
        elif name is not None and name not in frame.columns:
            names.append(str(name))
            columns.append(_convert_pandas_series(values))
    table = _build_table(source, names, columns, unnamed_levels, len(frame))
    declared = {
        str(name): tuple(map(str, dtype.categories))
        for name, dtype in frame.dtypes.items()
        if hasattr(dtype, "categories")
    }
    return replace(table, declared_levels=declared)


def _convert_pandas_series(series: Any) -> Column:
    try:
        codes, uniques = series.factorize()
    except TypeError, NotImplementedError:  # the cells are lists, which are not hashable
        return Column.from_values(map(format_cell, series))
    uniques = np.asarray(uniques)
    is_numeric = uniques.dtype.kind in "iuf"
    values = (
        pl.Series(uniques) if is_numeric else pl.Series(map(format_cell, uniques), dtype=pl.String)
    )
    return Column(codes % (len(values) + 1), values.extend_constant(None, 1))  # -1 is missing


def _build_table(
    source: str, names: list[str], columns: list[Column], index_levels: list[Column], row_count: int
) -> Table:
    has_default_names = names in (["0", "1"], ["column_0", "column_1"])
    lines = np.arange(1, row_count + 1)
    table = Table.from_columns(
        source, DEFAULT_HEADER if has_default_names else names, columns, lines
    )
    index = {get_index_name(i, len(index_levels)): level for i, level in enumerate(index_levels)}
    return table.with_columns(index, dict.fromkeys(index, ColumnRole("index")))
