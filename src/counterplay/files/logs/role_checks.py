"""Tests of the roles that column names propose, against the columns' values.

A role that the values contradict is corrected, with a note. A column that an option names is never
reassigned.
"""

from collections.abc import Collection

import numpy as np

from counterplay.files.logs.column import PREVIEW_ROWS, Column
from counterplay.files.logs.column_names import ColumnRole
from counterplay.files.logs.keys import count_distinct, find_predecessors, is_function_of
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, Ints, combine_keys, rank_dense
from counterplay.utils.name_matching import normalize_name

_MIN_EVIDENCE_ROWS = 8
"""In fewer rows, a pattern in the values may be a coincidence."""
_MIN_CONTINUITY = 0.8
"""A column that names players keeps its value from one round to the next at least this often."""
_MIN_EVIDENCE_ROUNDS = 3
_MEAN_ROUNDING = 0.051
"""Means are often stored with one decimal."""
_MIN_AGGREGATE_SHARE = 0.9
"""An aggregate agrees with this share of the rows. The others are in incomplete groups."""


def correct_roles_by_column(table: Table, explicit: Collection[str]) -> Table:
    """Correct the roles that a column's own values, or its neighbors' names, contradict."""
    has_payoff_parameters = {"r", "s"} <= set(map(normalize_name, table.columns))
    for name in table.find_columns("player", "round", "match", "group", "move"):
        role = table.get_role(name)
        if name in explicit:
            continue
        if has_payoff_parameters and normalize_name(name) in ("t", "p"):
            is_constant = table[name].n_distinct == 1
            if role.kind == "player" or is_constant or len(table.find_columns("round")) > 1:
                table = _reject_role(table, name, "beside r and s, it is a payoff", "condition")
        elif name == "T" and len(table.find_columns("round")) > 1 and table[name].n_distinct == 1:
            table = _reject_role(table, name, "it is constant")  # the number of rounds
        elif role.kind == "move":
            if _is_constant_beside_moves(table, name):
                table = _reject_role(table, name, "it is constant")
        elif table[name].is_empty().all():
            table = table.with_roles({name: ColumnRole()})
        elif role.kind == "player" and role.noun in ("p", "player") and _has_fractions(table, name):
            table = _reject_role(table, name, "its values are not whole numbers")
        elif role.noun == "game" and not table[name].matches_pattern(r"\d").any():
            table = table.with_roles({name: ColumnRole("condition", "game")})  # the game's name
    return table


def _is_constant_beside_moves(table: Table, name: str) -> bool:
    """Return whether `name` is a constant, such as a fixed `price`, beside the actual moves."""
    role = table.get_role(name)
    alternatives = [
        other
        for other in table.find_columns("move")
        if table.get_role(other).rank > role.rank
        and (not role.owner or table.get_role(other).owner == role.owner)
        and not table.get_role(other).stage
    ]
    if not alternatives or table[name].n_distinct > 1:
        return False
    is_word = np.isnan(table[name].levels.to_numbers()[0]) and not table[name].levels.is_blank()[0]
    return not is_word and any(table[other].n_distinct > 1 for other in alternatives)


def _has_fractions(table: Table, name: str) -> bool:
    numbers = table[name].levels.to_numbers()
    return bool((numbers % 1 > 0).any())


def correct_one_role(
    table: Table, schema: Schema, options: ReadOptions, explicit: Collection[str]
) -> Table | None:
    """Return `table` with one role of `schema` corrected, or None if the values confirm all."""
    partner = schema.other.player
    if partner and partner not in explicit:
        if schema.needs_pairing and _holds_move_labels(table, partner, schema):
            return table.with_roles({partner: ColumnRole("move", owner="other")})
        if _is_placeholder(table, partner, schema):
            return _reject_role(table, partner, "it is a constant placeholder")
    for name in schema.player_columns:
        if name not in explicit and _varies_within_matches(table, name, schema):
            return _reject_role(table, name, "its value changes from round to round")
    for name in schema.session:
        if name not in explicit and _splits_matches(table, name, schema, options):
            return _reject_role(table, name, "it varies within a match")
    for name in schema.match:
        if name not in explicit and _numbers_single_rounds(table, name, schema):
            if schema.needs_pairing:
                return table.with_roles({name: ColumnRole("group")})
            return _reject_role(table, name, "it has a new value in every round")
    other_move = schema.other.move
    if other_move and other_move not in explicit and _aggregates_group(table, other_move, schema):
        return _reject_role(table, other_move, "it is the sum or mean of several players' moves")
    if schema.round and schema.round not in explicit and _counts_mirrored_rows(table, schema):
        return _reject_role(table, schema.round, "it counts both players' rows of each round")
    if schema.seat and _alternates_within_matches(table, schema.seat, schema):
        note = f"The column {schema.seat} is not taken for the seat: it changes within matches."
        return table.with_roles({schema.seat: ColumnRole()}).with_notes(note)
    return None


def _aggregates_group(table: Table, name: str, schema: Schema) -> bool:
    """Return whether column `name` is the sum or mean of two or more other rows of a group."""
    if not (schema.is_relative and schema.round and schema.has_match_key and schema.own.move):
        return False
    if table[name].n_distinct <= 2:
        return False
    moves = table[schema.own.move].to_numbers()
    values = table[name].to_numbers()
    conditions = [key for key in schema.optional_keys if table.get_role(key).kind != "player"]
    groups = rank_dense(table.compute_key((*schema.keys, schema.round, *conditions)))
    other_counts = np.bincount(groups)[groups] - 1
    if np.median(other_counts) < 2:
        return False
    sums = np.bincount(groups, moves)[groups] - moves
    return any(
        (abs(values - aggregates) <= _MEAN_ROUNDING).mean() >= _MIN_AGGREGATE_SHARE
        for aggregates in (sums, sums / np.maximum(other_counts, 1))
    )


def _counts_mirrored_rows(table: Table, schema: Schema) -> bool:
    """Return whether the round column gives two numbers to the partners' records of one round."""
    identity = schema.own.player or schema.seat
    if not (schema.is_relative and schema.own.move and schema.other.move and identity):
        return False
    key = table.compute_key((*schema.keys, schema.round or ""))
    preview = key[:PREVIEW_ROWS]
    if len(table) % 2 or count_distinct(preview) < len(preview):
        return False
    pairs = np.argsort(key, kind="stable").reshape(-1, 2).T
    moves = Column.from_parts([table[schema.own.move], table[schema.other.move]])
    own, other = np.split(moves.ids, 2)
    is_mirrored = (own[pairs] == other[pairs[::-1]]).all(axis=0)
    is_mirrored &= np.not_equal(*table[identity].ids[pairs])
    is_mirrored &= np.equal(*table.compute_key(schema.keys)[pairs])
    return bool(is_mirrored.all()) and count_distinct(key) == len(key)


def _reject_role(table: Table, name: str, reason: str, new_kind: str = "") -> Table:
    kind = table.get_role(name).kind
    option = {"move": "--actions", "player": "--players", "round": "--round"}.get(kind, "--match")
    note = f"The column {name} is not taken for the {kind}: {reason}. {option} can name it."
    return table.with_roles({name: ColumnRole(new_kind)}).with_notes(note)


def _holds_move_labels(table: Table, name: str, schema: Schema) -> bool:
    """Return whether a column such as `opponent` holds the other's move, and not their name."""
    labels = table[schema.own.move or ""].level_texts
    values = table[name].levels
    is_label = values.is_in(label.lower() for label in labels) | values.is_blank()
    if not is_label.all() or values.is_integer().any():
        return False
    names = table[schema.own.player].level_texts if schema.own.player else []
    return not values.is_in(name.lower() for name in names).any()


def _is_placeholder(table: Table, name: str, schema: Schema) -> bool:
    """Return whether the partner's number is always the same 0 or -1, which no player has."""
    if table.get_role(name).owner != "other":
        return False
    values = table[name].levels
    numbers = values.to_numbers()[~values.is_blank()]
    own_numbers = table[schema.own.player].levels.to_numbers() if schema.own.player else ()
    return len(numbers) == 1 and numbers[0] <= 0 and numbers[0] not in own_numbers


def _varies_within_matches(table: Table, name: str, schema: Schema) -> bool:
    """Return whether a column with a weak name for a player holds a value for each round.

    Examples are payoffs under `p1`, and moves or reasoning under `strategy`.
    """
    noun = table.get_role(name).noun
    if noun not in ("p", "strategy") or not schema.round or len(table) < _MIN_EVIDENCE_ROWS:
        return False
    values = table[name].ids
    rounds = table[schema.round].ids
    match_key = table.compute_key(schema.keys)
    moves = table.compute_key(schema.move_columns)
    follows_moves = 2 * count_distinct(moves) <= len(table) and is_function_of(values, moves)
    if not (follows_moves or (noun == "strategy" and schema.match)):
        return False
    is_retained = _mark_retained_values(values, match_key, rounds)
    min_continuity = 1 if follows_moves else _MIN_CONTINUITY
    return bool(len(is_retained) and is_retained.mean() < min_continuity)


def _mark_retained_values(values: Ints, match_key: Ints, rounds: Ints) -> Bools:
    """Return, for each row that has a previous round, whether that round has its value too."""
    is_next_round = (np.diff(rounds) == 1) & (np.diff(match_key) == 0)
    if 2 * is_next_round.sum() > len(values):  # most rows follow their previous round
        return (np.diff(values) == 0)[is_next_round]
    appearances = combine_keys(match_key, values, rounds + 1)
    round_key = combine_keys(match_key, rounds + 1)
    has_predecessor = np.isin(round_key - 1, round_key)
    return np.isin(appearances - 1, appearances)[has_predecessor]


def _alternates_within_matches(table: Table, name: str, schema: Schema) -> bool:
    """Return whether players take turns in the seats of column `name`, with the same actions."""
    player = schema.own.player
    if not (player and schema.round and schema.match and schema.is_relative):
        return False
    if schema.other.move and table.get_role(schema.other.move).owner != "other":
        return False  # the seat tells which of the moves is the player's
    seats = table[name].ids
    rounds = table[schema.round].ids
    person = table.compute_key((*schema.keys, *schema.player_columns))
    if is_function_of(seats, person) or count_distinct(person, rounds) < len(table):
        return False
    previous = find_predecessors(person, rounds)
    continuity = (seats == seats[previous])[previous >= 0].mean()
    moves = table[schema.own.move or ""]
    has_move = ~moves.is_blank()
    shares_actions = not is_function_of(seats[has_move], moves.ids[has_move])
    return bool(continuity < _MIN_CONTINUITY) and shares_actions


def _splits_matches(table: Table, name: str, schema: Schema, options: ReadOptions) -> bool:
    """Return whether the session column `name` separates rows that belong to one match."""
    if not schema.round or not (schema.needs_pairing or options.match):
        return False
    sessions = table[name].ids
    match_key = table.compute_key(key for key in schema.keys if key != name)
    round_key = combine_keys(match_key, table[schema.round].ids)
    if schema.needs_pairing and count_distinct(round_key, sessions) == len(table):
        return count_distinct(round_key) < len(table)  # with it, no row would have a partner
    if not options.match:
        return False
    players = table.compute_key(schema.player_columns)
    is_needed = not is_function_of(sessions, combine_keys(round_key, players))
    is_shared = schema.needs_pairing and not is_function_of(sessions, round_key)
    is_constant_in_matches = is_function_of(sessions, combine_keys(match_key, players))
    return not (is_needed or is_shared or is_constant_in_matches)


def _numbers_single_rounds(table: Table, name: str, schema: Schema) -> bool:
    """Return whether each value of the match column `name` occurs in one round, of several."""
    if not schema.round or table.get_role(name).kind != "match" or name in table.roles:
        return False
    rounds = table[schema.round]
    if len(table) < _MIN_EVIDENCE_ROWS or rounds.n_distinct < _MIN_EVIDENCE_ROUNDS:
        return False
    return is_function_of(rounds.ids, table.compute_key((*schema.session, name)))
