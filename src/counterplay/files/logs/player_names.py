"""Players' names that are blank or mistyped in a few rows, which would split a match."""

import re

import numpy as np

from counterplay.files.logs.action_labels import is_misspelling
from counterplay.files.logs.column import Column
from counterplay.files.logs.keys import (
    combine_sets,
    count_codes,
    count_distinct,
    find_neighbors,
    is_function_of,
)
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, Ints, combine_keys, rank_dense
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count

_UNKNOWN_NAME = "(unknown)"
_MAX_MISTYPED_NAMES = 20
"""If more names than this occur in one round only, that is the design of the experiment."""
_MIN_OTHER_MATCHES = 3
"""This many matches, each with one couple, show that a match's players never change."""


def fill_missing_names(table: Table, schema: Schema) -> Table:
    """Give a blank name the one that the rest of its match has, or else _UNKNOWN_NAME.

    A name stays blank, and is refused later, if the row could belong to either of two matches.
    """
    own = schema.own.player
    partner = schema.other.player
    for seat in schema.seats[1:]:
        if seat.player:
            table = _fill_column(table, schema, seat.player, own)
    if own and not schema.is_relative:  # in a row per player, the name is the row's only identity
        table = _fill_column(table, schema, own, partner)
    return table


def _fill_column(table: Table, schema: Schema, name: str, counterpart: str | None) -> Table:
    column = table[name]
    is_missing = column.is_unidentified()
    if not is_missing.any() or is_missing.all():
        return table
    keys = [*table.find_columns("file"), *schema.keys]
    if counterpart and not table[counterpart].is_unidentified().any():
        keys.append(counterpart)
    key = rank_dense(table.compute_key(keys))
    times = np.arange(len(table))
    if schema.round and count_distinct(key, table[schema.round].ids) == len(table):
        times = table[schema.round].ids
    missing = np.flatnonzero(is_missing)
    sources, name_counts = _find_name_sources(column.ids, key, times, is_missing)

    rows = np.arange(len(table))
    rows[missing] = sources
    is_unknown = np.zeros(len(table), dtype=bool)
    is_unknown[missing] = (sources == missing) & (schema.is_relative | (name_counts == 0))
    filled = column[rows].replace_where(is_unknown, Column.from_constant(_UNKNOWN_NAME, len(table)))
    return table.with_columns({name: filled}).with_notes(
        f"{name} is blank in {format_count(len(missing), 'row')} (first: "
        f"{table.format_location(missing[0])}). It is taken from the rest of the match, or else is "
        f"{_UNKNOWN_NAME}."
    )


def _find_name_sources(names: Ints, key: Ints, times: Ints, is_missing: Bools) -> tuple[Ints, Ints]:
    """Return the row to copy each missing name from, and the number of names under its `key`.

    The source is the row itself unless its `key` has one name, or both its neighbors agree.
    """
    known = np.flatnonzero(~is_missing)
    missing = np.flatnonzero(is_missing)
    _, representatives = np.unique(combine_keys(key, names)[known], return_index=True)
    name_counts = np.bincount(key[known[representatives]], minlength=key.max() + 1)[key[missing]]
    (after, has_after), (before, has_before) = find_neighbors(key, times, known, missing)
    do_neighbors_agree = has_before & has_after & (names[known[before]] == names[known[after]])
    nearest = known[np.where(has_before, before, after)]
    return np.where(do_neighbors_agree | (name_counts == 1), nearest, missing), name_counts


def reject_mistyped_names(rounds: Rounds, schema: Schema) -> None:
    """Refuse a name that occurs once, where the adjacent round has another with the same partner.

    The two names must be similar, unless every other match keeps its players throughout.
    """
    if rounds.numbers is None or not schema.own.player:
        return
    counts = sum(count_codes(seat.player, len(rounds.names)) for seat in rounds.seats)
    unique_names = np.flatnonzero(counts == 1)
    if not 0 < len(unique_names) <= _MAX_MISTYPED_NAMES:
        return
    players = rounds.stack_players()
    key = rounds.compute_key(rounds.keys)
    is_unique = np.isin(players, unique_names)
    is_regular = ~is_unique.any(axis=0)
    couples = combine_sets(players)
    has_fixed_couples = count_distinct(key[is_regular]) > _MIN_OTHER_MATCHES and is_function_of(
        couples[is_regular], key[is_regular]
    )
    for seat, index in np.argwhere(is_unique):
        name = rounds.names[players[seat, index]]
        partners = np.delete(players[:, index], seat)
        has_partner = is_regular & (key == key[index])
        for partner in partners:
            has_partner &= (players == partner).any(axis=0)
        distances = abs(rounds.numbers - rounds.numbers[index])
        for neighbor in np.flatnonzero(has_partner & (distances == 1)):
            if (couples[has_partner & (distances == 0)] == couples[neighbor]).any():
                continue  # that couple already has this round
            absentees = np.setdiff1d(players[:, neighbor], partners)
            expected = rounds.names[absentees[0] if len(absentees) else partners[0]]
            if has_fixed_couples or _is_misspelled_name(name, expected):
                location = rounds.table.format_location(rounds.seats[seat].rows[index])
                raise InputError(
                    f"{location}: the player {name!r} occurs only here, and the adjacent round has "
                    f"{expected!r} instead, which looks like a slip. Correct it"
                )


def _is_misspelled_name(name: str, original: str) -> bool:
    """Names that differ in a number, as s12 and s13 do, are different players."""
    if re.findall(r"\d+", name) != re.findall(r"\d+", original):
        return False
    return is_misspelling(re.sub(r"\d", "", name), re.sub(r"\d", "", original))
