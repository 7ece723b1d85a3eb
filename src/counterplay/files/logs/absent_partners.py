"""The partner of a row that has no second row in its round. That partner's move is missing."""

from typing import NamedTuple

import numpy as np

from counterplay.files.logs.keys import find_neighbors
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.row_groups import MAX_UNPAIRED_SHARE, RowGroups, make_group_error
from counterplay.files.logs.schema import Schema
from counterplay.utils.arrays import Bools, Ints, combine_keys

_UNKNOWN_PARTNER = "(absent)"


class Pairs(NamedTuple):
    """Rounds as pairs of rows. Each array has shape (2, n_rounds), and is indexed by seat."""

    rows: Ints
    """An absent partner has the row of the player who is present."""
    players: Ints
    """Indices into `names`."""
    is_absent: Bools
    names: tuple[str, ...]


class _Attendance(NamedTuple):
    """Who played when. Each array has shape (n_rows,)."""

    scope: Ints
    members: Ints
    times: Ints

    def is_present(self, partner_rows: Ints, singles: Ints, rows: Ints) -> Bools:
        """Return whether the player of each partner row has one of `rows` in the single's round."""
        slots = combine_keys(
            np.r_[self.scope[singles], self.scope[rows]],
            np.r_[self.members[partner_rows], self.members[rows]],
            np.r_[self.times[singles], self.times[rows]],
        )
        return np.isin(slots[: len(singles)], slots[len(singles) :])


def add_single_rows(
    rounds: Rounds, schema: Schema, groups: RowGroups, pairs: Pairs, keys: tuple[str, ...]
) -> Pairs:
    """Return `pairs` followed by a round for each single row of `groups`.

    Such a row takes the partner and seat that its player had in the nearest complete round with the
    same `keys`.
    """
    singles = groups.singles
    own, other = rounds.seats
    if rounds.numbers is None or not (schema.own.player or schema.seat):
        # It is unknown which move is the missing one.
        _reject_singles(rounds, schema, groups, np.ones(len(singles), dtype=bool))
    assert rounds.numbers is not None
    seat_marks = np.zeros(len(rounds), np.int8)
    if rounds.is_swapped is not None:
        seat_marks = rounds.is_swapped.astype(np.int8)
    attendance = _Attendance(
        rounds.table.compute_key(keys),
        own.player if schema.own.player else seat_marks,
        rounds.numbers - rounds.numbers.min(),
    )
    templates = _find_templates(attendance, rounds.table.compute_key(groups.keys), pairs, singles)
    has_template = templates >= 0
    template_seats, template_rounds = np.unravel_index(np.maximum(templates, 0), pairs.rows.shape)

    # Two partners who are both single in one round have a mistyped key between them.
    partner_rows = pairs.rows[1 - template_seats, template_rounds]
    is_self_play = attendance.members[partner_rows] == attendance.members[singles]
    is_partner_single = attendance.is_present(partner_rows, singles, singles)
    _reject_singles(rounds, schema, groups, has_template & is_partner_single & ~is_self_play)

    if schema.other.player:
        partners = other.player[singles]
    else:
        partners = pairs.players[1 - template_seats, template_rounds]
        partners = np.where(has_template, partners, np.int64(len(pairs.names)))
        if not schema.own.player or (~has_template).sum() > MAX_UNPAIRED_SHARE * len(groups.sizes):
            _reject_singles(rounds, schema, groups, ~has_template)
    seats = np.where(has_template, template_seats, seat_marks[singles])
    is_absent = np.stack([seats == 1, seats == 0])
    present = own.player[singles] if schema.own.player else pairs.players[seats, 0]
    return Pairs(
        np.c_[pairs.rows, np.tile(singles, (2, 1))],
        np.c_[pairs.players, np.where(is_absent, partners, present)],
        np.c_[pairs.is_absent, is_absent],
        (*pairs.names, _UNKNOWN_PARTNER),
    )


def _find_templates(attendance: _Attendance, group_key: Ints, pairs: Pairs, singles: Ints) -> Ints:
    """Return for each of `singles` its player's nearest complete round whose partner is free.

    The result indexes the flattened `pairs.rows`, and is -1 where there is no such round.
    """
    rows = pairs.rows.ravel()
    person = combine_keys(attendance.scope, attendance.members)
    any_group = np.full(len(singles), -1)
    same_group = np.full(len(singles), -1)
    # The previous round comes last, and so takes precedence over the next.
    for neighbors, exists in find_neighbors(person, attendance.times, rows, singles):
        partner_rows = pairs.rows[::-1].ravel()[neighbors]
        is_free = exists & ~attendance.is_present(partner_rows, singles, rows)
        is_same_group = group_key[partner_rows] == group_key[singles]
        any_group = np.where(is_free, neighbors, any_group)
        same_group = np.where(is_free & is_same_group, neighbors, same_group)
    return np.where(same_group >= 0, same_group, any_group)


def _reject_singles(rounds: Rounds, schema: Schema, groups: RowGroups, is_invalid: Bools) -> None:
    if is_invalid.any():
        is_invalid_group = np.zeros(len(groups.sizes), dtype=bool)
        is_invalid_group[groups.sizes == 1] = is_invalid
        shared = [*filter(None, [schema.round]), *groups.keys]
        raise make_group_error(rounds, groups, is_invalid_group, shared)
