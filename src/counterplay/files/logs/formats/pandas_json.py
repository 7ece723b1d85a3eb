"""The orients of `pandas.DataFrame.to_json` that are not plain lists of records."""

import re
from typing import Any

from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import INDEX
from counterplay.utils.errors import InputError

type Record = dict[str, Any]

_TUPLE = re.compile(r"[(\[](.*,.*)[)\]]")


def get_index_name(level: int, level_count: int) -> str:
    """Return the column name for one `level` of an unnamed index."""
    return INDEX if level_count == 1 else f"{INDEX[:-1]} {level + 1})"


def parse_index(label: object) -> Record:
    """Return the index columns for a row's `label`. pandas writes a MultiIndex as "(1, 2)"."""
    if isinstance(label, str) and (match := _TUPLE.fullmatch(label)):
        label = [level.strip(" '\"") for level in match[1].split(",")]
    levels = label if isinstance(label, list) else [label]
    return {get_index_name(i, len(levels)): value for i, value in enumerate(levels)}


def parse_pandas_document(document: Record, options: ReadOptions) -> list[Record] | None:
    """Return the rows of a `document` in the split, table or columns orient, or else None."""
    if document.keys() - {"index"} == {"columns", "data"}:
        return _parse_split(document)
    if document.keys() == {"schema", "data"} and isinstance(document["data"], list):
        return document["data"]
    columns = list(document.values())
    if not columns or not all(isinstance(column, dict) and column for column in columns):
        return None
    labels = columns[0].keys()
    if any(column.keys() != labels for column in columns):
        return None
    is_numbered = all(label.isdecimal() or _TUPLE.fullmatch(label) for label in labels)
    has_move_column = any(map(options.is_move_column, document))
    if not is_numbered and (not has_move_column or any(map(options.is_known_column, labels))):
        return None
    return [
        {name: column[label] for name, column in document.items()} | parse_index(label)
        for label in labels
    ]


def _parse_split(document: Record) -> list[Record]:
    names = document["columns"]
    rows = document["data"]
    if not isinstance(names, list) or not isinstance(rows, list):
        raise InputError('"columns" and "data" must be lists')
    names = list(map(str, names))
    if len(set(names)) < len(names):
        raise InputError('two of the "columns" have the same name. Rename one')
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(f'row {number} of "data" must list one value for each column')
    records = [dict(zip(names, row, strict=True)) for row in rows]
    if "index" not in document:
        return records
    labels = document["index"]
    if not isinstance(labels, list) or len(labels) != len(rows):
        raise InputError('"index" must list one label for each row of "data"')
    return [record | parse_index(label) for record, label in zip(records, labels, strict=True)]
