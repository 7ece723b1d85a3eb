"""The rows to read: those that are play, and the partners' rows that a filter would remove."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from counterplay.files.logs.column import MISSING_MARKERS
from counterplay.files.logs.keys import count_distinct, is_function_of
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.player_names import fill_missing_names
from counterplay.files.logs.row_filter import EXCLUSION_REASON, Condition, select_rows
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.schema_inference import infer_schema
from counterplay.files.logs.seat_columns import merge_exclusive_moves
from counterplay.files.logs.sources import combine_tables
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, rank_dense
from counterplay.utils.errors import InputError

_MIN_EVENT_SHARE = 0.5
"""In an event log, more than this share of moves has another event by its player in its round."""


class Selection(NamedTuple):
    table: Table
    schema: Schema
    is_selected: Bools
    """False for a row that is kept only because it may be a selected row's partner."""


def select_play(
    tables: list[Table], options: ReadOptions, conditions: list[Condition]
) -> Selection:
    """Lay out and filter `tables`, infer their schema, and exclude rows that are not play."""
    table, schema = infer_schema(combine_tables(tables, options, conditions), options)
    selection = Selection(table, schema, np.ones(len(table), dtype=bool))
    if conditions and schema.needs_pairing:
        # If the excluded rows cannot be read, they are not play, and so not partners either.
        with suppress(InputError):
            selection = _add_partner_rows(selection, combine_tables(tables, options), conditions)
    table, _, is_selected = selection
    is_unplayed = _mark_unplayed_rows(table, schema, options)
    if is_unplayed.any() and not is_unplayed[is_selected].all():
        table = _share_states(table, schema).exclude_rows(is_unplayed, "with no move")
        # The remaining rows may show what a column is, such as a constant placeholder.
        table, schema = infer_schema(table, options)
        is_selected = is_selected[~is_unplayed]
    table, schema = merge_exclusive_moves(table, schema)
    return Selection(fill_missing_names(table, schema), schema, is_selected)


def _share_states(table: Table, schema: Schema) -> Table:
    """Give a row with no state that of its round, which an event of another kind may record."""
    if not (schema.round and schema.states):
        return table
    key = rank_dense(table.compute_key((*table.find_columns("file"), *schema.keys, schema.round)))
    for name in schema.states:
        is_blank = table[name].is_blank()
        known = np.flatnonzero(~is_blank)
        if is_function_of(table[name].ids[known], key[known]):
            sources = np.full(len(table), -1)
            sources[key[known]] = known
            rows = np.where(is_blank & (sources[key] >= 0), sources[key], np.arange(len(table)))
            table = table.with_columns({name: table[name][rows]})
    return table


def _add_partner_rows(selection: Selection, table: Table, conditions: list[Condition]) -> Selection:
    """Return the rows of the unfiltered `table` that are selected or share a round with one."""
    schema = selection.schema
    # With the excluded rows, a layout may have split a column that is empty without them.
    absent_columns = selection.table.columns.keys() - table.columns.keys()
    if not absent_columns.isdisjoint(schema.required_columns):
        return selection
    table = table.with_columns(dict.fromkeys(sorted(absent_columns), table.make_empty_column()))
    is_selected = select_rows(table, conditions)
    key = table.compute_key(filter(None, (*schema.keys, schema.round)))
    has_move = ~table[schema.own.move or ""].is_empty()
    is_kept = is_selected | (np.isin(key, key[is_selected]) & has_move)
    table = table.with_roles(selection.table.roles).with_notes(*selection.table.notes)
    return Selection(table.exclude_rows(~is_kept, EXCLUSION_REASON), schema, is_selected[is_kept])


def _mark_unplayed_rows(table: Table, schema: Schema, options: ReadOptions) -> Bools:
    """Return which rows without a move are not rounds at all.

    They are unused slots, rounds after the last one played, quiz stages and events of other kinds.
    Any other row without a move is a round in which the move is missing.
    """
    spellings = {text.lower() for _, text in options.labels}
    markers = set(MISSING_MARKERS) - spellings - {"none"}  # `none` may be an action
    has_move = np.logical_or.reduce([~table[name].is_in(markers) for name in schema.move_columns])
    if has_move.all():
        return ~has_move
    is_unplayed = _mark_unidentified_rows(table, schema)
    is_unplayed |= _mark_unused_slots(table, schema, has_move)
    is_unplayed |= _mark_trailing_rounds(table, schema, has_move)
    is_unplayed |= _mark_other_events(table, schema, has_move)
    return is_unplayed & ~has_move


def _list_scope_columns(
    table: Table, schema: Schema, *, by_group: bool, by_player: bool
) -> list[str]:
    names = [*table.find_columns("file"), *schema.session, *schema.match]
    if by_group:
        names += schema.group
    if by_player and schema.own.player:
        names.append(schema.own.player)
    return names


def _mark_unidentified_rows(table: Table, schema: Schema) -> Bools:
    """Return which rows lack their match, their player or a round number."""
    is_unidentified = np.zeros(len(table), dtype=bool)
    for name in filter(None, (*schema.match, *schema.group, schema.own.player)):
        is_unidentified |= table[name].is_unidentified()
    if schema.round:
        is_unidentified |= ~table[schema.round].is_integer()
    return is_unidentified


def _mark_unused_slots(table: Table, schema: Schema, has_move: Bools) -> Bools:
    """Return the rows of matches with no move. A player who never moves may be a partner."""
    if schema.needs_pairing and not schema.has_match_key:
        return np.zeros(len(table), dtype=bool)
    names = _list_scope_columns(table, schema, by_group=True, by_player=not schema.needs_pairing)
    slot = table.compute_key(names)
    return ~np.isin(slot, slot[has_move])


def _mark_trailing_rounds(table: Table, schema: Schema, has_move: Bools) -> Bools:
    """Return the empty rows after the last round that their pair, or else their player, played."""
    if not schema.round:
        return np.zeros(len(table), dtype=bool)
    is_in_pair = schema.needs_pairing and schema.has_match_key
    names = _list_scope_columns(table, schema, by_group=is_in_pair, by_player=not is_in_pair)
    series = rank_dense(table.compute_key(names))
    rounds = table[schema.round].ids
    last_rounds = np.full(series.max() + 1, -1)
    np.maximum.at(last_rounds, series[has_move], rounds[has_move])
    is_empty = np.logical_and.reduce([table[name].is_empty() for name in schema.move_columns])
    return is_empty & (rounds > last_rounds[series])


def _mark_other_events(table: Table, schema: Schema, has_move: Bools) -> Bools:
    """Return the rows of players who have a row with a move in the same round.

    If most moves have such a row, the rows of those who never move, such as a moderator, follow.
    """
    is_identified = bool(schema.own.player) or not schema.needs_pairing
    if not (schema.round and is_identified):
        return np.zeros(len(table), dtype=bool)
    names = _list_scope_columns(table, schema, by_group=True, by_player=True)
    turn = table.compute_key([*names, schema.round])
    is_turn_unique = count_distinct(turn[has_move]) == np.count_nonzero(has_move)
    if not (schema.has_match_key or (schema.needs_pairing and is_turn_unique)):
        return np.zeros(len(table), dtype=bool)
    is_event = np.isin(turn, turn[has_move])
    if schema.own.player and np.isin(turn[has_move], turn[~has_move]).mean() > _MIN_EVENT_SHARE:
        players = table[schema.own.player].ids
        is_event |= ~np.isin(players, players[has_move])
    return is_event
