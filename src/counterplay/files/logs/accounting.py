"""The one check that nothing is dropped silently.

Every row is used or has a recorded exclusion, and every unused column that looks like a move is
reported. JSON branches become rows or notes in `formats.json_records`.
"""

from collections.abc import Sequence

import numpy as np

from counterplay.files.logs.column import MISSING_MARKERS, Column
from counterplay.files.logs.column_names import parse_column_name
from counterplay.files.logs.match_segmentation import Matches
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.seat_series import list_further_seats
from counterplay.files.logs.skipped_rounds import ABSENT
from counterplay.files.logs.table import Exclusion, Table
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_count, format_list


def account_for_input(rounds: Rounds, matches: Matches, schema: Schema) -> list[str]:
    """Return a note for everything that was left out. Raise InputError if a row has no reason."""
    table = matches.table
    kept_rounds = matches.round_indices[matches.round_indices != ABSENT]
    is_used = np.zeros(len(table), dtype=bool)
    is_used[rounds.rows[kept_rounds]] = True
    for seat in rounds.seats:
        if seat.rows is not rounds.rows:
            is_used[seat.rows[kept_rounds]] = True
    excluded_count = sum(exclusion.row_count for exclusion in table.exclusions)
    unexplained_count = table.expected_row_count - np.count_nonzero(is_used) - excluded_count
    if unexplained_count:
        raise InputError(
            f"{table.title}: {format_count(abs(int(unexplained_count)), 'row')} could not be "
            "assigned to exactly one round. Name the columns with --actions, --players, --match "
            "and --round"
        )
    notes = _format_exclusions(table.exclusions)
    unused = _find_unused_move_columns(table, schema)
    if unused:
        notes.append(
            f"Left out {format_count(len(unused), 'column')} that may hold moves, because the "
            f"moves are taken from {format_list(schema.move_columns)}: {format_list(unused, 8)}."
        )
    return notes


def _format_exclusions(exclusions: Sequence[Exclusion]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(exclusion.reason for exclusion in exclusions if exclusion.reason):
        alike = [exclusion for exclusion in exclusions if exclusion.reason == reason]
        rows = format_count(sum(exclusion.row_count for exclusion in alike), "row")
        notes.append(f"Left out {rows} {reason} (first: {alike[0].location}).")
    return notes


def _find_unused_move_columns(table: Table, schema: Schema) -> list[str]:
    """Return the unused columns that have a name for moves, or hold the moves' labels."""
    labels = {label.lower() for name in schema.move_columns for label in table[name].level_texts}
    words = Column.from_values(labels.difference(MISSING_MARKERS))
    has_words = np.isnan(words.to_numbers()).any()
    nouns = {table.get_role(name).noun for name in schema.move_columns} - {""}
    further_seats = list_further_seats(table, schema.own.move, schema.other.move)
    unused = []
    for name in table.columns:
        if name in (*schema.used_columns, *schema.optional_keys, *schema.states):
            continue
        if table.get_role(name).kind == "folder":
            continue
        roles = table.get_role(name), parse_column_name(name.rpartition(".")[2])
        if any(role.stage == "previous" for role in roles):  # a copy of the row before
            continue
        # Numbers such as 0 and 1 are the labels of many other things.
        may_hold_labels = has_words or any(noun in normalize_name(name) for noun in nouns)
        has_move_name = name in further_seats or any(role.kind == "move" for role in roles)
        if has_move_name or (may_hold_labels and _holds_labels(table[name], labels)):
            unused.append(name)
    return [name for name in unused if not table[name].is_blank().all()]


def _holds_labels(column: Column, labels: set[str]) -> bool:
    """Return whether the leading cells of `column` are `labels`, apart from blank ones."""
    texts = column.list_leading_texts()
    return bool(texts) and all(text.lower() in labels for text in texts)
