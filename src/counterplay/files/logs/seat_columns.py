"""A row for each player, with a column of moves for each seat, as oTree exports often have.

Either each row fills only its own seat's column, or both rows of a round repeat both columns.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from counterplay.files.logs.column import Column
from counterplay.files.logs.keys import count_distinct, is_function_of
from counterplay.files.logs.layouts.otree import is_group_field
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import PlayerColumns, Schema
from counterplay.files.logs.table import SEAT, Table
from counterplay.utils.arrays import Bools, combine_keys
from counterplay.utils.errors import InputError


def mark_second_seat(table: Table, name: str) -> Bools:
    """The second seat sorts last, except that `column` follows `row`. A `seat` counts from 0."""
    seats = table[name].distinct
    is_second = seats.matches_pattern(r"(?i)^(col|second)")
    if is_second.any():
        return is_second
    if len(seats.values) == 2:
        return seats.codes == 1
    return seats.is_in(["2", "1"] if table.get_role(name).noun == "seat" else ["2"])


def _get_seat_moves(table: Table, schema: Schema) -> tuple[str, str] | None:
    """Return the two columns of moves, if they could be by seat in a row about one player."""
    first = schema.own.move
    second = schema.other.move
    player = schema.own.player
    if len(schema.seats) > 2 or not (first and second) or table.get_role(second).owner == "other":
        return None
    return None if player and table.get_role(player).is_seat_marked else (first, second)


def _is_by_seat(table: Table, name: str) -> bool:
    return table.get_role(name).is_seat_marked or is_group_field(name)


def merge_exclusive_moves(table: Table, schema: Schema) -> tuple[Table, Schema]:
    """If each row fills only one of two columns of moves, replace them by a move and a seat."""
    moves = _get_seat_moves(table, schema)
    if not (moves and schema.own.player and schema.round):
        return table, schema
    first, second = moves
    has_first = ~table[first].is_blank()
    has_second = ~table[second].is_blank()
    if (has_first & has_second).any() or not (has_first.any() and has_second.any()):
        return table, schema
    round_key = table.compute_key((*schema.keys, schema.round))
    person = table.compute_key((*schema.keys, schema.own.player))
    takes_turns = not np.isin(round_key[has_first], round_key[has_second]).any()
    if takes_turns and np.isin(person[has_first], person[has_second]).any():
        return table, schema  # the player column does not name the mover
    # A player whose move is missing has the seat of their other rounds.
    is_second = has_second | (~has_first & np.isin(person, person[has_second]))
    name = f"{first}, {second}"
    columns = {key: column for key, column in table.columns.items() if key not in moves}
    columns[name] = table[first].replace_where(has_second, table[second])
    columns[SEAT] = Column((is_second ^ schema.is_reversed).astype(np.int8), pl.Series([1, 2]))
    payoffs = tuple(payoff for payoff in schema.own.payoffs if not _is_by_seat(table, payoff))
    role = table.get_role(first)._replace(owner="")
    return replace(table, columns=columns).with_roles({name: role}), replace(
        schema,
        seats=(
            PlayerColumns(schema.own.player, name, None, None, payoffs),
            PlayerColumns(schema.other.player, None, None, None, ()),
        ),
        is_relative=True,
        is_reversed=False,
        describes_other=False,
        seat=SEAT,
    )


def repeats_both_seats(table: Table, schema: Schema) -> bool:
    """Return whether each player's row has the moves by seat, as oTree's group fields do."""
    moves = _get_seat_moves(table, schema)
    player = schema.own.player
    if not moves or schema.other.player or (player and table.get_role(player).owner):
        return False
    has_seats = schema.seat and (player or table[schema.seat].n_distinct == 2)
    if has_seats and all(_is_by_seat(table, name) for name in moves):
        return True
    if not (player and schema.round and schema.has_match_key):
        return False
    round_key = table.compute_key((*schema.keys, schema.round))
    first, second = np.split(Column.from_parts([table[name] for name in moves]).ids, 2)
    has_two_rows = 2 * count_distinct(round_key) == count_distinct(round_key, table[player].ids)
    if not (has_two_rows and is_function_of(combine_keys(first, second), round_key)):
        return False
    if not schema.seat and (first != second).any():
        raise InputError(
            f"{table.title}: both rows of each round have the same {moves[0]} and {moves[1]}, so "
            f"these are by seat, but no column gives each {player}'s seat. Add a column named seat"
        )
    return bool(schema.seat)


def orient_by_seat(rounds: Rounds, schema: Schema) -> Rounds:
    """Exchange the by-seat columns in the second seat's rows, so that they are own and other."""
    assert schema.seat
    is_second = mark_second_seat(rounds.table, schema.seat)
    is_exchanged = is_second ^ schema.is_reversed
    has_payoffs_by_seat = any(_is_by_seat(rounds.table, name) for name in schema.other.payoffs)
    seats = []
    for seat, opposite in (rounds.seats, rounds.seats[::-1]):
        exchanged = seat.replace_where(is_exchanged, opposite)
        payoffs = exchanged.payoffs if has_payoffs_by_seat else seat.payoffs
        seats.append(replace(seat, moves=exchanged.moves, payoffs=payoffs))
    keys = (*schema.keys, schema.seat)
    return replace(rounds, seats=(seats[0], seats[1]), is_swapped=is_second, keys=keys)
