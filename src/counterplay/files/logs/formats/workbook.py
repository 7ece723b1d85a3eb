"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from counterplay.files.logs.column import Column
from counterplay.files.logs.formats import ztree
from counterplay.files.logs.formats.header_detection import (
    HEADER_SEARCH_ROWS,
    Rows,
    find_header,
    note_skipped_rows,
)
from counterplay.files.logs.formats.table_choice import choose_table
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table
from counterplay.utils.errors import InputError


def read_workbook(data: bytes, source: str, options: ReadOptions) -> Table:
    """Read the sheet that `options.table` names, or else the only one that holds moves."""
    from python_calamine import CalamineError, CalamineWorkbook  # slow to import

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in workbook.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{source} is not a readable workbook: {error}") from error
    previews = {name: _format_rows(rows[:HEADER_SEARCH_ROWS]) for name, rows in sheets.items()}
    if len(sheets) == 1 and ztree.is_ztree_output(*previews.values()):
        return ztree.read_ztree(_format_rows(*sheets.values()), source, options)
    headers = {name: find_header(rows, options) for name, rows in previews.items()}
    names_by_sheet = {name: header.names for name, header in headers.items()}
    sheet = choose_table(names_by_sheet, "a sheet", source, options)
    header = headers[sheet]
    body = _format_rows(sheets[sheet][header.body_start :])
    columns = [Column.from_values(cells[1:]) for cells in zip_longest(header.names, *body)]
    names = [*header.names, *[""] * (len(columns) - len(header.names))]
    table = Table.from_columns(source, names, columns, np.arange(len(body)) + header.body_start + 1)
    return note_skipped_rows(table, previews[sheet], header).mark_as_chosen()


def _format_rows(rows: Sequence[Sequence[object]]) -> Rows:
    return [[str(cell) for cell in row] for row in rows]
