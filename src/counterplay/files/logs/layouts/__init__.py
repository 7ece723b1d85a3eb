"""Layouts of a log, each converted to one row per round, or per player and round.

A layout is a function from table to table that returns any table of another layout unchanged. It
may expand rows and assign roles to columns.
"""

from collections.abc import Callable

from counterplay.files.logs.layouts import axelrod, otree, sequences
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table
from counterplay.utils.errors import InputError

LAYOUTS: tuple[Callable[[Table, ReadOptions], Table], ...] = (
    otree.unpivot_wide_export,
    otree.assign_export_roles,
    axelrod.assign_interaction_roles,
    sequences.split_seat_lists,
    sequences.explode_matches,
    sequences.split_seat_lists,  # again, for a match that is a list of rounds
    sequences.explode_matches,  # again, for a list of matches
)


def apply_layouts(table: Table, options: ReadOptions) -> Table:
    """Apply each of LAYOUTS to `table` in order."""
    for layout in LAYOUTS:
        table = layout(table, options)
        if not len(table):
            raise InputError(f"{table.title} has no rows of play")
    return table
