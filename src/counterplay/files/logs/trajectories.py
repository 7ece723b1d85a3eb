"""The players whom a log describes in each match, and the columns that are constant there."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterplay.files.logs.column import PREVIEW_ROWS, Column
from counterplay.files.logs.keys import count_distinct, mark_run_starts
from counterplay.files.logs.match_segmentation import Matches
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.skipped_rounds import ABSENT
from counterplay.files.logs.table import BRANCH
from counterplay.utils.arrays import Bools, Ints, combine_keys, rank_dense

_NUMBERED_ID = re.compile(
    r"([a-z]|id|player|subject|subj|participant)?[ _#-]*\d+([_/]\d+)?", re.IGNORECASE
)
_PERSON_NOUNS = ("subject", "subj", "participant", "person", "id")
_TREATMENT_NOUNS = ("treatment", "condition", "experiment", "date", "country")
_PREVIEW_CHANGES = 4


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Every array has shape (n_trajectories,)."""

    match: Ints
    seat_indices: Ints
    """Indices into `Rounds.seats`."""
    player: NDArray[Any]
    columns: dict[str, NDArray[Any]]
    notes: tuple[str, ...]


def list_trajectories(
    rounds: Rounds, schema: Schema, matches: Matches, shared_ids: bool
) -> Trajectories:
    """Return a trajectory for each described player of each match."""
    starts = matches.lengths.cumsum() - matches.lengths
    is_present = matches.round_indices != ABSENT
    is_described = [
        np.logical_or.reduceat(seat.is_described[matches.round_indices] & is_present, starts)
        for seat in rounds.seats
    ]
    match, seat_indices = np.nonzero(np.stack(is_described, axis=1))
    first_rounds = matches.first_rounds[match]
    players_by_seat = np.stack([seat.player[first_rounds] for seat in rounds.seats])
    players = players_by_seat[seat_indices, np.arange(len(match))]

    rows, constant_names = _find_constant_columns(rounds, matches, match, seat_indices)
    columns = {
        "branch" if name == BRANCH else name: _get_texts(rounds.table[name][rows])
        for name in sorted(constant_names, key=lambda name: name != BRANCH)
    }
    names = np.array(rounds.names, dtype=object)
    has_opponent = rounds.has_named_partner and len(rounds.seats) == 2
    if has_opponent and "opponent" not in map(str.lower, rounds.table.columns):
        columns["opponent"] = names[players_by_seat[1 - seat_indices, np.arange(len(match))]]
    player_names = names[players]
    notes: list[str] = []
    if schema.own.player and not shared_ids:
        player_names, notes = _qualify_reused_ids(rounds, schema, matches, rows, players)
    return Trajectories(match, seat_indices, player_names, columns, tuple(notes))


def _find_constant_columns(
    rounds: Rounds, matches: Matches, match: Ints, seat_indices: Ints
) -> tuple[Ints, list[str]]:
    """Return a row for each trajectory, and the columns that are constant within every one."""
    table = rounds.table
    names = [name for name in table.columns if name == BRANCH or not name.startswith("(")]
    is_present = matches.round_indices != ABSENT
    match_indices = np.repeat(np.arange(len(matches.lengths), dtype=np.int32), matches.lengths)
    trajectory_rows = np.zeros(len(match), dtype=np.int64)
    is_tested = False
    for index, seat in enumerate(rounds.seats):
        is_seat = seat_indices == index
        if is_tested and seat.rows is rounds.rows:  # all seats are in one row
            trajectory_rows[is_seat] = seat.rows[matches.first_rounds[match[is_seat]]]
        elif is_seat.any():
            is_own_row = is_present & seat.is_described[matches.round_indices]
            rows = seat.rows[matches.round_indices[is_own_row]]
            is_start = mark_run_starts(match_indices[is_own_row])
            trajectory_rows[is_seat] = rows[is_start]
            names = [name for name in names if _is_constant(table[name], rows, ~is_start[1:])]
            is_tested = True
    return trajectory_rows, names


def _is_constant(column: Column, rows: Ints, is_continued: Bools) -> bool:
    """Return whether each of `rows` equals the next in `column`, wherever `is_continued`."""
    if len(column.values) == 1:
        return True
    for size in (PREVIEW_ROWS, len(rows)):
        codes = column.codes[rows[:size]]
        changes = np.flatnonzero((codes[:-1] != codes[1:]) & is_continued[: size - 1])
        # A change may be one of spelling alone. The first few usually show that it is not.
        for tested in (changes[:_PREVIEW_CHANGES], changes) if len(changes) else ():
            before, after = np.split(column[rows[np.r_[tested, tested + 1]]].ids, 2)
            if (before != after).any():
                return False
    return True


def _qualify_reused_ids(
    rounds: Rounds, schema: Schema, matches: Matches, rows: Ints, players: Ints
) -> tuple[NDArray[Any], list[str]]:
    """Return each trajectory's player, prefixed by any session in which numbering starts again."""
    table = rounds.table
    names = np.array(rounds.names, dtype=object)[players]
    distinct_names = [rounds.names[player] for player in np.flatnonzero(np.bincount(players))]
    are_numbered = all(map(_NUMBERED_ID.fullmatch, distinct_names))
    are_people = table.get_role(schema.own.player or "").noun in _PERSON_NOUNS
    scopes = list(schema.session)
    if are_numbered:
        keys = (*matches.extra_keys, *schema.match)
        scopes += table.find_columns("file")
        scopes += [name for name in keys if table.get_role(name).noun in _TREATMENT_NOUNS]
    notes = []
    for name in dict.fromkeys(scopes):
        scope = table[name][rows]
        if count_distinct(players, scope.ids) == count_distinct(players):
            continue
        # Agents 1 and 2 are seats, and a file that holds one match is not a session.
        has_several_matches = scope.n_distinct < len(matches.lengths)
        is_renumbered = (
            are_people if len(distinct_names) <= len(rounds.seats) else has_several_matches
        )
        if are_numbered and is_renumbered:
            players = rank_dense(combine_keys(players, scope.ids))
            names = _get_texts(scope) + "/" + names
            reading = f"different people, as in {names[0]}. If they are one, use --shared-ids"
        else:
            reading = "one player"
        notes.append(f"A name that recurs from one {name} to another is taken for {reading}.")
    return names, notes


def _get_texts(column: Column) -> NDArray[Any]:
    return np.array(column.level_texts, dtype=object)[column.ids]
