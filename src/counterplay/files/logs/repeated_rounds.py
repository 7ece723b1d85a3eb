"""Round numbers that occur twice in one match: copies, conflicts and reused match ids."""

import numpy as np

from counterplay.files.logs.keys import count_distinct, is_function_of
from counterplay.files.logs.round_ordering import RoundOrdering
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.row_groups import COPY_REASON, format_conflict_reason
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list


def has_conflicts(rounds: Rounds, ordering: RoundOrdering) -> bool:
    return ordering.has_repeats and bool(_mark_conflicts(rounds, ordering).any())


def _mark_conflicts(rounds: Rounds, ordering: RoundOrdering) -> Bools:
    """Return which positions of `ordering` fail to advance the number, other than exact copies."""
    positions = np.flatnonzero(ordering.steps <= 0)
    is_conflict = np.zeros(len(ordering.order), dtype=bool)
    for seat in rounds.seats:
        rows = seat.rows[ordering.order[np.r_[positions - 1, positions]]]
        earlier, later = np.split(rounds.table.compute_row_key(rows), 2)
        is_conflict[positions] |= earlier != later
    return is_conflict


def split_reused_ids(
    rounds: Rounds, schema: Schema, numbers: Ints, key: Ints
) -> RoundOrdering | None:
    """Return a match for each run of rows with one `key`, if each run is plainly a whole match.

    Return None if the runs could instead be the two players' records, or if some column tells them
    apart. The user can then name that column.
    """
    ordering = RoundOrdering.from_restarts(numbers, key)
    match_indices = ordering.match_indices
    is_contiguous = (np.diff(ordering.order) == 1)[~ordering.is_start[1:]].all()
    if ordering.has_repeats or not is_contiguous or np.bincount(match_indices).min() == 1:
        return None
    if schema.is_relative and not schema.own.player:
        return None
    starts = ordering.order[ordering.is_start]
    for name in set(rounds.table.content_columns) - schema.used_columns:
        values = rounds.compute_key([name])
        is_distinctive = count_distinct(key[starts], values[starts]) == len(starts)
        if is_distinctive and is_function_of(values[ordering.order], match_indices):
            return None
    return ordering


def resolve_repeats(
    rounds: Rounds, schema: Schema, ordering: RoundOrdering, *, skip_conflicts: bool
) -> tuple[Table, RoundOrdering]:
    """Exclude copied rounds, and refuse or skip the matches with conflicting ones."""
    table = rounds.table
    is_conflict = _mark_conflicts(rounds, ordering)
    if is_conflict.any() and not skip_conflicts:
        raise _make_conflict_error(rounds, schema, ordering, is_conflict)
    skipped_matches = np.unique(ordering.match_indices[is_conflict])
    is_skipped = np.isin(ordering.match_indices, skipped_matches)
    if is_skipped.all():
        raise InputError(f"{table.title}: every match has conflicting rows. Check --match")
    is_copy = (ordering.steps <= 0) & ~is_skipped
    is_kept = ~(is_copy | is_skipped)
    rows = np.stack([seat.rows[ordering.order] for seat in rounds.seats])
    table = table.record_exclusion(np.setdiff1d(rows[:, is_copy], rows[:, is_kept]), COPY_REASON)
    # Under stranger matching, a row of a skipped match may still be its partner's round.
    skipped_rows = np.setdiff1d(rows[:, is_skipped], rows[:, ~is_skipped])
    table = table.record_exclusion(skipped_rows, format_conflict_reason(len(skipped_matches)))
    return table, ordering.keep_positions(is_kept)


def _make_conflict_error(
    rounds: Rounds, schema: Schema, ordering: RoundOrdering, is_conflict: Bools
) -> InputError:
    table = rounds.table
    positions = np.flatnonzero(is_conflict)
    position = positions[rounds.rows[ordering.order[positions]].argmin()]
    rows = rounds.rows[ordering.order[[position - 1, position]]]
    differing = [name for name in table.content_columns if table[name][rows].n_distinct > 1]
    earlier, later = (table[schema.round or ""].get_text(row) for row in rows)
    problem = (
        f"both are round {later}" if earlier == later else f"round {later} follows round {earlier}"
    )
    return InputError(
        f"{table.format_location(*rows)} conflict: {problem} of one match. They differ in "
        f"{format_list(differing)}. Remove a duplicate, name the columns that identify a match "
        "with --match, or leave such matches out with --skip-conflicts"
    )
