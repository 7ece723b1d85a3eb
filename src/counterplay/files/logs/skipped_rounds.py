"""Gaps in the round numbers of a match: another partner, a mistyped key, or missing rounds."""

from collections.abc import Sequence

import numpy as np

from counterplay.files.logs.keys import count_distinct
from counterplay.files.logs.round_ordering import RoundOrdering
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Ints, combine_keys
from counterplay.utils.errors import InputError

ABSENT = -1
"""The index of a round that has no row."""

_MAX_SKIPPED_ROUNDS = 100
"""If more rounds are skipped than this, and than are present, the column does not count rounds."""
_MAX_LATE_SHARE = 0.5
"""Lost opening rows are rare. If a larger share of matches starts late, the counter runs on."""
_MAX_FOLLOWING_SHARE = 0.2
"""The same limit, if each late match starts directly after the last round of another."""


def split_at_rematches(
    rounds: Rounds, ordering: RoundOrdering, scope: Sequence[str]
) -> RoundOrdering:
    """End a match at each gap that its player spent with another partner in the same `scope`."""
    describes_partner = rounds.has_named_partner and rounds.seats[1].is_described.any()
    seats = rounds.seats if describes_partner else rounds.seats[:1]
    order = ordering.order
    slots = combine_keys(
        np.tile(rounds.compute_key(scope)[order], len(seats)),
        np.concatenate([seat.player[order] for seat in seats]),
        np.tile(ordering.numbers[order] - ordering.numbers.min(), len(seats)),
    )
    described_slots = slots[np.concatenate([seat.is_described[order] for seat in seats])]
    if count_distinct(described_slots) < len(described_slots):  # each match has its own counter
        return ordering
    gaps = np.flatnonzero(ordering.steps > 1)
    is_start = ordering.is_start.copy()
    is_start[gaps] = np.isin(slots[gaps - 1] + 1, slots)
    return RoundOrdering.from_order(ordering.numbers, order, is_start)


def reject_mistyped_keys(rounds: Rounds, schema: Schema, ordering: RoundOrdering) -> None:
    """Refuse a row that fills the gap between its neighbors in the file, but for one key."""
    table = rounds.table
    gaps = np.flatnonzero(ordering.steps == 2)
    successors = ordering.order[gaps]
    skips_one_row = successors - ordering.order[gaps - 1] == 2
    fills_gap = ordering.numbers[successors - 1] == ordering.numbers[successors] - 1
    for successor in successors[skips_one_row & fills_gap][:1]:
        rows = rounds.rows[[successor - 1, successor]]
        for name in (*rounds.keys, *schema.player_columns):
            if table[name][rows].n_distinct > 1:
                actual, expected = (table[name].get_text(row) for row in rows)
                raise InputError(
                    f"{table.format_location(rows[0])}: {name} is {actual!r}, but {expected!r} in "
                    "the rounds before and after, which looks like a slip. Correct it"
                )


def insert_skipped_rounds(
    rounds: Rounds, schema: Schema, ordering: RoundOrdering
) -> tuple[Table, Ints, Ints]:
    """Return the table with a note, the rounds with ABSENT in each gap, and each match's start."""
    table = rounds.table
    order = ordering.order
    starts = np.flatnonzero(ordering.is_start)
    steps = ordering.steps.astype(np.int32)
    steps[starts] += _count_skipped_openings(rounds, ordering, starts)
    skipped_count = int(steps.sum()) - len(steps)
    if not skipped_count:
        return table, order, starts
    if skipped_count > max(len(steps), _MAX_SKIPPED_ROUNDS):
        raise InputError(
            f"{table.format_location(rounds.rows[order[steps.argmax()]])}: {schema.round} jumps by "
            f"{steps.max():,}, but rounds must count up by one. Correct it, or name another column "
            "with --round"
        )
    location = table.format_location(rounds.rows[order[(steps > 1).argmax()]])
    note = f"Rounds without a row count as missing: {skipped_count:,} (first: before {location})."
    positions = steps.cumsum() - 1
    round_indices = np.full(positions[-1] + 1, ABSENT, dtype=np.int32)
    round_indices[positions] = order
    return table.with_notes(note), round_indices, positions[starts] - steps[starts] + 1


def _count_skipped_openings(rounds: Rounds, ordering: RoundOrdering, starts: Ints) -> Ints:
    """Return how many opening rounds each match lacks, unless numbers run on between matches."""
    first_rounds = ordering.order[starts]
    first_numbers = ordering.numbers[first_rounds]
    offsets = first_numbers - first_numbers.min()
    if not offsets.any():
        return offsets
    if first_numbers.min() == 0:  # other files may count from 1
        files = rounds.table.source.ids[rounds.rows[first_rounds]]
        offsets -= ~np.isin(files, files[first_numbers == 0])
    is_late = offsets > 0
    last_numbers = ordering.numbers[ordering.order[np.r_[starts[1:], 0] - 1]]
    follow_others = np.isin(first_numbers[is_late] - 1, last_numbers).all()
    max_share = _MAX_FOLLOWING_SHARE if follow_others else _MAX_LATE_SHARE
    return np.zeros_like(offsets) if is_late.mean() > max_share else offsets
