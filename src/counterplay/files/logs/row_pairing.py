"""From rows to rounds.

A row holds a whole round if it has the other's move, of this round or of the previous one.
Otherwise the round has a row for each player. Two are paired here on their keys, and
`group_seating` joins more than two, or players who take turns.
"""

from dataclasses import replace

import numpy as np

from counterplay.files.logs.absent_partners import Pairs, add_single_rows
from counterplay.files.logs.column import Column
from counterplay.files.logs.group_seating import (
    complete_groups,
    has_turns,
    make_order_error,
    seat_groups,
    validate_row_order,
)
from counterplay.files.logs.keys import count_distinct, is_function_of
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.rounds import Rounds, SeatCells
from counterplay.files.logs.row_filter import EXCLUSION_REASON
from counterplay.files.logs.row_groups import (
    RowGroups,
    exclude_copied_rows,
    format_conflict_reason,
    group_rows,
    list_match_keys,
    resolve_invalid_groups,
)
from counterplay.files.logs.row_selection import Selection
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.seat_columns import mark_second_seat, orient_by_seat, repeats_both_seats
from counterplay.files.logs.table import PROBER, Table
from counterplay.utils.arrays import Bools, Ints, combine_keys, get_min_int_dtype
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count

_MAX_ROUND_NUMBER = 1e9
_MIN_MIRRORED_SHARE = 0.5
"""Partners have rows of their own if this share of rows has a mirror image."""
_MIN_UNKEYED_MIRRORED_SHARE = 0.9
"""The same without a column for the pair, where unrelated rows mirror each other by chance."""


def pair_rows(selection: Selection, options: ReadOptions) -> Rounds:
    """Return the rounds in which a selected row takes part."""
    table, schema, is_selected = selection
    for name in (*schema.player_columns, *schema.match, *schema.group):
        is_unidentified = table[name].is_unidentified() & is_selected
        table.reject_cells(is_unidentified, name, "so its match is unknown. Fill it in")
    if schema.needs_pairing:
        return _pair_one_sided_rows(selection, options)
    rounds = _treat_rows_as_rounds(table, schema, is_selected)
    if PROBER in table.columns and not options.players:
        rounds = _exclude_prober(rounds, schema)
    if len(rounds.seats) > 2:
        _reject_repeated_rounds(table, schema)
        return _describe_named_seats(rounds, schema)
    if repeats_both_seats(table, schema):
        rounds = orient_by_seat(rounds, schema)
        schema = replace(schema, is_relative=True, describes_other=False)
    has_identities = bool(schema.own.player) or rounds.is_swapped is not None
    if schema.is_relative and schema.other.move and has_identities:
        return _merge_mirrored_rows(rounds, schema, options)
    return _describe_other(rounds, schema.describes_other)


def _pair_one_sided_rows(selection: Selection, options: ReadOptions) -> Rounds:
    table, schema, is_selected = selection
    if schema.seat and table[schema.seat].n_distinct < 2:
        schema = replace(schema, seat=None)
    rounds = _treat_rows_as_rounds(table, schema, is_selected)
    groups = complete_groups(rounds, schema) or group_rows(rounds, schema)
    is_unused = ~is_selected
    is_unused[groups.rows] = False
    unused = np.flatnonzero(is_unused)
    rounds = replace(rounds, table=rounds.table.record_exclusion(unused, EXCLUSION_REASON))
    if not schema.other.player and (groups.full_size > 2 or has_turns(rounds, schema, groups)):
        return seat_groups(rounds, schema, groups, options)
    rounds, groups = resolve_invalid_groups(rounds, schema, groups, options)
    return _join_pairs(rounds, schema, groups, options)


def _reject_repeated_rounds(table: Table, schema: Schema) -> None:
    """Refuse rows that have all seats' moves, if each member of the group has a copy."""
    if not schema.round or len(schema.player_columns) == len(schema.seats):
        return
    key = table.compute_key((*schema.keys, schema.round))
    names = [
        name for name in table.find_columns("seat", "player") if not table.get_role(name).owner
    ]
    for name in names:
        has_copies = count_distinct(key, table[name].ids) == len(schema.seats) * count_distinct(key)
        if has_copies and is_function_of(table.compute_key(schema.move_columns), key):
            raise InputError(
                f"{table.title}: the row of each {name} repeats the moves of all seats. Keep one "
                f"row a round, as with --where '{name}={table[name].get_text(0)}', or name the "
                "column of each player's own move with --actions"
            )


def _describe_named_seats(rounds: Rounds, schema: Schema) -> Rounds:
    """If only some seats have a player column, the others are not described."""
    seats = tuple(
        seat if columns.player else replace(seat, is_described=np.zeros(len(rounds), dtype=bool))
        for seat, columns in zip(rounds.seats, schema.seats, strict=True)
    )
    return replace(rounds, seats=seats) if schema.player_columns else rounds


def _exclude_prober(rounds: Rounds, schema: Schema) -> Rounds:
    """The seat that made a probe's experiments is only the other players' opponent."""
    prober = rounds.table[PROBER]
    seats = tuple(
        replace(seat, is_described=seat.is_described & ~prober.is_in([columns.player or ""]))
        for seat, columns in zip(rounds.seats, schema.seats, strict=True)
    )
    names = ",".join(schema.player_columns)
    return replace(rounds, seats=seats).with_notes(
        f"In a probe's log, the prober is not described. --players {names} describes every seat."
    )


def _treat_rows_as_rounds(table: Table, schema: Schema, is_selected: Bools) -> Rounds:
    name_columns = [
        table[columns.player]
        if columns.player
        else Column.from_constant(f"player{seat}", len(table))
        for seat, columns in enumerate(schema.seats, 1)
    ]
    names = Column.from_parts(name_columns)
    rows = np.arange(len(table), dtype=np.int32)
    players = np.split(names.ids, len(schema.seats))
    keys = schema.keys
    is_swapped = None
    if schema.seat and schema.is_relative:
        keys = (*keys, schema.seat)
        is_swapped = mark_second_seat(table, schema.seat)
    elif schema.is_reversed:
        is_swapped = np.ones(len(table), dtype=bool)
    return Rounds(
        table,
        tuple(
            SeatCells.from_table(table, columns, rows, player, is_selected)
            for columns, player in zip(schema.seats, players, strict=True)
        ),
        tuple(names.level_texts),
        _parse_round_numbers(table, schema.round) if schema.round else None,
        keys,
        is_swapped,
        has_named_partner=bool(schema.other.player),
    )


def _parse_round_numbers(table: Table, name: str) -> Ints:
    column = table[name]
    numbers = Column.from_series(column.values).to_numbers(as_integers=True)
    is_invalid = (numbers != np.floor(numbers)) | (abs(numbers) > _MAX_ROUND_NUMBER)
    problem = "but rounds must be whole numbers. Correct it, or name another column with --round"
    table.reject_cells(is_invalid[column.codes], name, problem)
    numbers[is_invalid] = 0
    return numbers.astype(get_min_int_dtype(2 * int(abs(numbers).max()) + 1))[column.codes]


def _describe_other(rounds: Rounds, is_described: bool) -> Rounds:
    own, other = rounds.seats
    return replace(
        rounds, seats=(own, replace(other, is_described=other.is_described & is_described))
    )


def _merge_mirrored_rows(rounds: Rounds, schema: Schema, options: ReadOptions) -> Rounds:
    """Count each round once for each player, if both players have a row with both moves."""
    groups = group_rows(rounds, schema)
    # A third row may be a copy. If it is not, `repeated_rounds` deals with it.
    deduplicated, pair_groups = exclude_copied_rows(rounds, groups, groups.sizes == 3)
    are_partners, is_mirrored = _compare_paired_rows(rounds, schema, pair_groups.pairs)
    mirrored_share = 2 * np.count_nonzero(are_partners & is_mirrored) / len(pair_groups.rows)
    if mirrored_share == 1:
        return _join_pairs(deduplicated, schema, pair_groups, options)
    min_share = _MIN_MIRRORED_SHARE if schema.has_match_key else _MIN_UNKEYED_MIRRORED_SHARE
    if mirrored_share < min_share:
        return _describe_other(rounds, schema.describes_other)
    rounds = _describe_other(rounds, False)
    conflicts = pair_groups.pairs[:, are_partners & ~is_mirrored]
    is_pair_certain = pair_groups.sizes.max() == 2 or bool(schema.other.player)
    if not (is_pair_certain and conflicts.size):
        return rounds
    if options.skip_conflicts:
        return _skip_disagreeing_matches(rounds, groups.keys, conflicts)
    return rounds.with_notes(
        f"Partners' rows disagree about {format_count(conflicts.shape[1], 'round')} "
        f"(first: {rounds.table.format_location(*conflicts[:, 0])}). Each player is read from "
        "their own rows; --skip-conflicts leaves those matches out."
    )


def _compare_paired_rows(rounds: Rounds, schema: Schema, pairs: Ints) -> tuple[Bools, Bools]:
    """Return whether the rows of each of `pairs` are two partners', and agree on both moves."""
    own, other = rounds.seats
    first, second = pairs
    if schema.other.player:
        are_partners = own.player[first] == other.player[second]
    elif schema.own.player or rounds.is_swapped is None:
        are_partners = own.player[first] != own.player[second]
    else:
        are_partners = rounds.is_swapped[first] != rounds.is_swapped[second]
    moves = Column.from_parts([own.moves["move"], other.moves["move"]])
    own_moves, other_moves = np.split(moves.ids, 2)
    return are_partners, (own_moves[pairs] == other_moves[pairs[::-1]]).all(axis=0)


def _skip_disagreeing_matches(rounds: Rounds, keys: tuple[str, ...], conflicts: Ints) -> Rounds:
    """Exclude the match of each row in `conflicts`, which has shape (2, n_conflicts)."""
    match_key = combine_keys(rounds.compute_match_key(), rounds.compute_key(keys))
    is_skipped = np.isin(match_key, match_key[conflicts])
    if is_skipped.all():
        raise InputError(f"{rounds.table.title}: every match has conflicting rows. Check --match")
    match_count = count_distinct(match_key[conflicts].min(axis=0))
    return rounds.exclude_rounds(is_skipped, format_conflict_reason(match_count))


def _join_pairs(rounds: Rounds, schema: Schema, groups: RowGroups, options: ReadOptions) -> Rounds:
    """Make a round of each pair of rows, and of each row whose partner's is absent."""
    own, other = rounds.seats
    keys = list_match_keys(rounds, schema, groups)
    rows = _order_pairs(rounds, schema, groups, options)
    players = own.player[rows]
    if not schema.own.player:
        players[1] = other.player[rows[1]]
    pairs = Pairs(rows, players, np.zeros(rows.shape, dtype=bool), rounds.names)
    if len(groups.singles):
        pairs = add_single_rows(rounds, schema, groups, pairs, keys)
    order = np.argsort(pairs.rows.min(axis=0))
    first, second = (
        replace(own[pairs.rows[seat, order]], player=pairs.players[seat, order]) for seat in (0, 1)
    )
    if pairs.is_absent.any():
        first = first.clear_where(pairs.is_absent[0, order])
        second = second.clear_where(pairs.is_absent[1, order])
    numbers = None if rounds.numbers is None else rounds.numbers[first.rows]
    has_names = bool(schema.own.player)
    return Rounds(
        rounds.table, (first, second), pairs.names, numbers, keys, has_named_partner=has_names
    )


def _order_pairs(rounds: Rounds, schema: Schema, groups: RowGroups, options: ReadOptions) -> Ints:
    """Return the rows of each pair by seat, with shape (2, n_pairs).

    Seats follow the seat column; else the order of the rows, if every couple keeps one order; else
    the order of the names.
    """
    pairs = groups.pairs
    if rounds.is_swapped is not None:
        return np.where(rounds.is_swapped[pairs[0]], pairs[::-1], pairs)
    match_key = rounds.table.compute_key(groups.keys, pairs[0])
    if not schema.own.player:
        validate_row_order(rounds.table, schema, pairs, match_key)
    first, second = rounds.seats[0].player[pairs]
    couple = combine_keys(match_key, np.minimum(first, second), np.maximum(first, second))
    is_descending = first > second
    has_mixed_order = np.isin(couple[is_descending], couple[first < second]).any()
    if has_mixed_order and options.sequential:
        raise make_order_error(rounds.table)
    return np.where(is_descending & has_mixed_order, pairs[::-1], pairs)
