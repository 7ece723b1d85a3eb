"""oTree's exports.

The per-app export has a row per participant and round. The wide export has a row per participant,
with columns such as `prisoner.3.player.payoff`.
"""

import re
from dataclasses import replace

import numpy as np

from counterplay.files.logs.column import Column
from counterplay.files.logs.column_names import ColumnRole, parse_column_name
from counterplay.files.logs.formats.table_choice import choose_table
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table
from counterplay.utils.name_matching import normalize_name

_WIDE_COLUMN = re.compile(r"(.+)\.(\d+)\.((?:player|group|subsession)\..+)", re.IGNORECASE)
_BUILT_IN_ROLES = {
    "participantidinsession": ColumnRole("player", "participant"),
    "sessioncode": ColumnRole("session"),
    "playeridingroup": ColumnRole("seat"),
    "groupidinsubsession": ColumnRole("group"),
    "subsessionroundnumber": ColumnRole("round"),
}
_SIGNATURE_COLUMNS = {"groupidinsubsession", "subsessionroundnumber"}
# The kinds that an app's own fields may have, by the model that holds them.
_FIELD_KINDS = {
    "player": ("move", "payoff", "cost", "match", "condition"),
    "group": ("move", "match", "condition"),
    "subsession": ("match", "condition"),
}

type _ColumnsByRound = dict[int, Column]


def assign_export_roles(table: Table, options: ReadOptions) -> Table:
    if not _SIGNATURE_COLUMNS.issubset(map(normalize_name, table.columns)):
        return table
    path_columns = table.find_columns("file", "folder")
    roles = {name: _get_role(name) for name in table.columns if name not in path_columns}
    moves = [name for name, role in roles.items() if role.kind == "move"]
    group_moves = [name for name in moves if is_group_field(name)]
    if len(group_moves) < len(moves):  # players' own fields take precedence
        roles |= dict.fromkeys(group_moves, ColumnRole())
    return table.with_roles(roles).mark_as_chosen()


def is_group_field(name: str) -> bool:
    """Return whether oTree repeats the column `name` in the row of each member of a group."""
    return name.lower().startswith("group.")


def _get_role(name: str) -> ColumnRole:
    model, _, field = name.partition(".")
    role = parse_column_name(field)
    is_allowed = role.kind in _FIELD_KINDS.get(normalize_name(model), ())
    return _BUILT_IN_ROLES.get(normalize_name(name), role if is_allowed else ColumnRole())


def unpivot_wide_export(table: Table, options: ReadOptions) -> Table:
    """Convert one app of a wide export to the per-app layout."""
    apps: dict[str, dict[str, _ColumnsByRound]] = {}
    participant_columns = {}
    for name, column in table.columns.items():
        if match := _WIDE_COLUMN.fullmatch(name):
            app, round_number, field = match.groups()
            fields = apps.setdefault(app.lower(), {})
            fields.setdefault(field.lower(), {})[int(round_number)] = column
        else:
            participant_columns[name] = column
    if not apps:
        return table
    headers = {app: [*apps[app], *(name.partition(".")[2] for name in apps[app])] for app in apps}
    fields = apps[choose_table(headers, "an app", table.title, options)]
    round_numbers = sorted({number for columns in fields.values() for number in columns})
    empty = table.make_empty_column()
    stacked = {
        field: Column.from_parts([columns.get(number, empty) for number in round_numbers])
        for field, columns in fields.items()
    }
    rows = np.tile(np.arange(len(table)), len(round_numbers))
    table = replace(table, columns=participant_columns).repeat_rows(rows).with_columns(stacked)
    # Sessions with fewer rounds, or without this app, leave these cells empty.
    is_unplayed = np.logical_and.reduce([column.is_blank() for column in stacked.values()])
    return table.exclude_rows(is_unplayed, None)
