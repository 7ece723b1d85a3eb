"""The choice among a file's sheets, data frames or oTree apps."""

from collections.abc import Iterable, Mapping

from counterplay.files.logs.options import ReadOptions
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_list


def choose_table(
    headers: Mapping[str, Iterable[str]], noun: str, source: str, options: ReadOptions
) -> str:
    """Return the table that `options.table` names, or else the only one with a column of moves.

    `headers` holds each table's column names, and `noun` is what the error calls a table.
    """
    if options.table:
        names = [name for name in headers if normalize_name(name) == normalize_name(options.table)]
    elif len(headers) == 1:
        names = list(headers)
    else:
        names = [name for name in headers if any(map(options.is_move_column, headers[name]))]
    if len(names) != 1:
        raise InputError(
            f"{source}: choose {noun} with --table, from: {format_list(names or headers)}"
        )
    return names[0]
