"""A row for each player, in groups of more than two or with one mover a round.

A *roster* is the players who meet under one key. If a key has no more of them than there are seats,
a member with no row in some round keeps their seat. Otherwise groups are rematched, and each must
be complete.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from counterplay.core.games import MAX_SEATS
from counterplay.files.logs.column import PREVIEW_ROWS
from counterplay.files.logs.keys import (
    combine_sets,
    count_distinct,
    count_previous_occurrences,
    find_predecessors,
    is_function_of,
)
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.row_groups import (
    MAX_UNPAIRED_SHARE,
    RowGroups,
    exclude_copied_rows,
    group_rows,
    has_distinct_members,
    list_match_keys,
    make_group_error,
    skip_matches,
)
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.files.logs.turn_taking import MIN_MOVER_CHANGE_SHARE
from counterplay.utils.arrays import Bools, Ints, combine_keys, rank_dense
from counterplay.utils.errors import InputError


class _Rosters(NamedTuple):
    """Each array has an element for each of `RowGroups.rows`."""

    keys: Ints
    members: Ints
    sizes: Ints
    """The number of members under the row's key."""

    @staticmethod
    def from_groups(table: Table, groups: RowGroups, members: Ints) -> _Rosters:
        keys = rank_dense(table.compute_key(groups.keys, groups.rows))
        members = members[groups.rows]
        _, representatives = np.unique(combine_keys(keys, members), return_index=True)
        return _Rosters(keys, members, np.bincount(keys[representatives])[keys])

    @property
    def usual_size(self) -> int:
        return int(np.bincount(self.sizes).argmax())


def complete_groups(rounds: Rounds, schema: Schema) -> RowGroups | None:
    """Return the whole groups of the selected rows, if they have more than two members.

    Return None if all rows are selected, or if the others may belong to different groups.
    """
    own, other = rounds.seats
    if own.is_described.all():
        return None
    unfiltered = replace(own, is_described=np.ones(len(rounds), dtype=bool))
    groups = group_rows(replace(rounds, seats=(unfiltered, other)), schema)
    if not has_distinct_members(rounds, groups) or _find_subgroup_column(rounds, schema, groups):
        return None
    indices = groups.group_indices
    return groups.remove_rows(~np.isin(indices, indices[own.is_described[groups.rows]]))


def has_turns(rounds: Rounds, schema: Schema, groups: RowGroups) -> bool:
    """Return whether the rounds with a single row are turns, and not pairs that lack a row."""
    identity = schema.own.player or schema.seat
    is_single = groups.sizes == 1
    if not (identity and schema.round and is_single.mean() > MAX_UNPAIRED_SHARE):
        return False
    rosters = _Rosters.from_groups(rounds.table, groups, _identify_movers(rounds, identity))
    if not is_single.all():
        return (
            schema.has_match_key
            and max(2, int(groups.sizes.max())) < rosters.usual_size <= MAX_SEATS
        )
    previous = find_predecessors(rosters.keys)  # groups are in the order of their rounds
    is_change = (rosters.members != rosters.members[previous])[previous >= 0]
    is_frequent = is_change.any() and is_change.mean() >= MIN_MOVER_CHANGE_SHARE
    return bool(is_frequent) and 2 <= rosters.usual_size <= MAX_SEATS


def _identify_movers(rounds: Rounds, identity: str) -> Ints:
    """A program that meets itself has one name in two seats."""
    names = rounds.table[identity].ids
    return (
        names
        if rounds.is_swapped is None
        else combine_keys(names, rounds.is_swapped.astype(np.int8))
    )


def seat_groups(rounds: Rounds, schema: Schema, groups: RowGroups, options: ReadOptions) -> Rounds:
    """Make a round of each of `groups`, in which a member with no row has no move."""
    table = rounds.table
    seat_column = _find_seat_column(table, schema, groups)
    members = _identify_members(rounds, schema, groups, seat_column)
    rounds, groups = exclude_copied_rows(rounds, groups, groups.mark_repeats(members))
    takes_turns = groups.full_size == 2
    rosters = _Rosters.from_groups(table, groups, members)
    size = rosters.usual_size if takes_turns else groups.full_size
    is_invalid = _mark_invalid_groups(groups, rosters, size) | groups.mark_repeats(members)
    if is_invalid.any():
        if not options.skip_conflicts or size > MAX_SEATS:
            raise _make_size_error(rounds, schema, groups, is_invalid, size)
        rounds, groups = skip_matches(rounds, groups, is_invalid)
        return seat_groups(rounds, schema, groups, options)
    if not (takes_turns or options.match):
        rounds = _confirm_group_keys(rounds, schema, groups, size)

    teams = _number_teams(groups, rosters, size)
    slots = rank_dense(combine_keys(teams, rosters.members))
    priorities = _rank_members(rounds, groups, slots, seat_column, size)
    if priorities is None and options.sequential:
        raise make_order_error(table)
    _, representatives = np.unique(slots, return_index=True)
    order = np.argsort(teams[representatives], kind="stable")
    if priorities is not None:
        order = np.lexsort((priorities, teams[representatives]))
    players = rounds.seats[0].player[groups.rows[representatives[order]]].reshape(-1, size)
    seats = np.argsort(order)[slots] % size
    return _join_groups(rounds, schema, groups, seats, players[teams[groups.starts]].T)


def _find_seat_column(table: Table, schema: Schema, groups: RowGroups) -> str | None:
    """Return a column that gives each row of a group a different seat."""
    names = [name for name in table.find_columns("seat") if table[name].n_distinct > 1]
    for name in filter(None, [*names, schema.seat]):
        if groups.mark_repeats(table[name].ids).mean() < MAX_UNPAIRED_SHARE:
            return name
    return None


def _identify_members(
    rounds: Rounds, schema: Schema, groups: RowGroups, seat_column: str | None
) -> Ints:
    """Return for each row of the table a number that tells the members of its group apart."""
    table = rounds.table
    players = rounds.seats[0].player
    if seat_column and not has_distinct_members(rounds, groups):
        return combine_keys(table[seat_column].ids, players)
    # Without names, only adjacent rows in groups of one size are told apart, by their order.
    is_uniform = not schema.own.player and not np.ptp(groups.sizes)
    if not is_uniform or (np.diff(groups.rows.reshape(len(groups.sizes), -1)) != 1).any():
        return players
    rows = groups.rows.reshape(len(groups.sizes), -1).T
    validate_row_order(table, schema, rows, table.compute_key(groups.keys, rows[0]))
    members = np.zeros(len(table), dtype=np.int32)
    members[rows] = np.arange(len(rows))[:, None]
    return members


def validate_row_order(table: Table, schema: Schema, rows: Ints, match_key: Ints) -> None:
    """Refuse to seat `rows`, (n_seats, n_rounds), by their order if a column names the players."""
    for name in table.columns:
        if name in schema.used_columns or table.get_role(name).kind in ("move", "payoff", "record"):
            continue
        values = table[name].ids[rows]
        is_identifier = (values[0] != values[1:]).all() and is_function_of(
            combine_sets(values), match_key
        )
        if is_identifier and not is_function_of(values[0], match_key):
            raise InputError(
                f"{table.title}: no column has a usual name for the player, and the rows are not "
                f"in the order of {name}, which could name the players. Choose with --players"
            )


def _mark_invalid_groups(groups: RowGroups, rosters: _Rosters, size: int) -> Bools:
    roster_sizes = rosters.sizes[groups.starts]
    is_larger = groups.sizes > size
    # A stray row enlarges the roster of its key, and is then the fault to report.
    if is_larger.any() or size > MAX_SEATS:
        return groups.sizes > min(size, MAX_SEATS)
    return (groups.sizes < size) & (roster_sizes != size)


def _make_size_error(
    rounds: Rounds, schema: Schema, groups: RowGroups, is_invalid: Bools, size: int
) -> InputError:
    expected = f"a pair, or a group of up to {MAX_SEATS} different players"
    if is_invalid.mean() < 1 and size <= MAX_SEATS:
        expected = f"one of {size} different players, as the others are"
    shared = [*filter(None, [schema.round]), *groups.keys]
    return make_group_error(rounds, groups, is_invalid, shared, expected)


def _confirm_group_keys(rounds: Rounds, schema: Schema, groups: RowGroups, size: int) -> Rounds:
    """Refuse groups that could be several smaller ones, and report those that no key identifies."""
    if name := _find_subgroup_column(rounds, schema, groups):
        keys = ",".join(groups.keys)
        raise InputError(
            f"{rounds.table.title}: {size} players share each round, and {name} divides them "
            f"equally, so it could identify smaller groups. Choose with --match "
            f"{','.join([*groups.keys, name])} or --match {keys or 'none'}"
        )
    if schema.has_match_key:
        return rounds
    return rounds.with_notes(
        f"No column identifies groups, so the {size} players of a round are one. --match can name "
        "such a column."
    )


def _find_subgroup_column(rounds: Rounds, schema: Schema, groups: RowGroups) -> str | None:
    """Return an unused column that divides the groups into smaller ones of one size."""
    table = rounds.table
    indices = groups.group_indices
    for name in table.content_columns:
        if name in schema.used_columns or table.get_role(name).kind:
            continue
        if table[name][:PREVIEW_ROWS].n_distinct > PREVIEW_ROWS // 2:
            continue
        parts = combine_keys(indices, table[name].ids[groups.rows])
        size_counts = np.bincount(np.unique(parts, return_counts=True)[1])
        is_uniform = size_counts.max() >= (1 - MAX_UNPAIRED_SHARE) * size_counts.sum()
        if is_uniform and 1 < size_counts.argmax() <= groups.full_size // 2:
            return name
    return None


def _number_teams(groups: RowGroups, rosters: _Rosters, size: int) -> Ints:
    """Return for each of `groups.rows` a dense number for its key and its set of members."""
    is_rematched = rosters.sizes > size
    member_sets = np.zeros(len(groups.rows), dtype=np.int64)
    if is_rematched.any():
        members = rosters.members[is_rematched].reshape(-1, size).T
        member_sets[is_rematched] = combine_sets(members).repeat(size)
    return rank_dense(combine_keys(rosters.keys, member_sets))


def _rank_members(
    rounds: Rounds, groups: RowGroups, slots: Ints, seat_column: str | None, size: int
) -> Ints | None:
    """Return a sort key for each member of each team, or None if the rows show no order.

    It is their seat, or the order of their first turns, or their position among a round's rows.
    """
    if seat_column:
        values = rounds.table[seat_column].ids[groups.rows]
        is_known = np.ones(len(slots), dtype=bool)
    elif groups.full_size == 2:
        return groups.group_indices[np.unique(slots, return_index=True)[1]]
    else:
        values = count_previous_occurrences(groups.group_indices)
        is_known = np.repeat(groups.sizes == size, groups.sizes)
    if count_distinct(slots[is_known], values[is_known]) > count_distinct(slots[is_known]):
        return None
    priorities = np.full(slots.max() + 1, size)
    priorities[slots[is_known]] = values[is_known]
    return priorities


def make_order_error(table: Table) -> InputError:
    return InputError(
        f"{table.title}: --sequential needs the order of the seats, but the players' order differs "
        "from round to round. Give each player one seat in a column named seat, or give each move "
        "a round of its own"
    )


def _join_groups(
    rounds: Rounds, schema: Schema, groups: RowGroups, seats: Ints, players: Ints
) -> Rounds:
    """Return the rounds, given the seat of each row and `players` of shape (n_seats, n_groups)."""
    first_rows = groups.rows[groups.starts]
    rows = np.tile(first_rows, (len(players), 1))
    rows[seats, groups.group_indices] = groups.rows
    is_absent = np.ones(rows.shape, dtype=bool)
    is_absent[seats, groups.group_indices] = False
    names = rounds.names
    if not schema.own.player:
        names = tuple(f"player{seat + 1}" for seat in range(len(players)))
        players = np.indices(players.shape)[0]
    order = np.argsort(first_rows)
    cells = []
    for seat in range(len(players)):
        own = replace(rounds.seats[0][rows[seat, order]], player=players[seat, order])
        cells.append(own.clear_where(is_absent[seat, order]) if is_absent[seat].any() else own)
    numbers = None if rounds.numbers is None else rounds.numbers[first_rows[order]]
    keys = list_match_keys(rounds, schema, groups)
    has_names = bool(schema.own.player)
    return Rounds(rounds.table, tuple(cells), names, numbers, keys, has_named_partner=has_names)
