"""The interactions file of an Axelrod tournament: one row for each player of each match."""

from counterplay.files.logs.column_names import ColumnRole
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table
from counterplay.utils.name_matching import normalize_name

# The other columns are totals and statistics of the match.
_ROLES = {
    "interactionindex": ColumnRole("match"),
    "playername": ColumnRole("player"),
    "actions": ColumnRole("move", "actions"),
}


def assign_interaction_roles(table: Table, options: ReadOptions) -> Table:
    if not _ROLES.keys() <= set(map(normalize_name, table.columns)):
        return table
    names = [name for name in table.columns if table.get_role(name).kind not in ("file", "folder")]
    return table.with_roles(
        {name: _ROLES.get(normalize_name(name), ColumnRole()) for name in names}
    )
