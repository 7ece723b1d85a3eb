"""Groups of rows that record the same round of the same match."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from counterplay.files.logs.keys import count_distinct, count_previous_occurrences, mark_run_starts
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, Ints, combine_keys, rank_dense
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count, format_list

MAX_UNPAIRED_SHARE = 0.2
"""If a larger share of groups has a single row, the keys are wrong, not the partners absent."""
COPY_REASON = "copied from another"
_MAX_LOCATED_ROWS = 100
_MIN_FULL_SHARE = 0.2
"""At least this share of the groups has all its members. Rarer, larger groups have a stray row."""
_PLAYER_SETTINGS = ("temperature", "prompt", "seed")
"""The nouns of conditions that may differ between the members of a group."""


class RowGroups(NamedTuple):
    rows: Ints
    """The rows of all groups, concatenated."""
    sizes: Ints
    keys: tuple[str, ...]
    """The columns that the rows of a group share, besides the round."""

    @property
    def group_indices(self) -> Ints:
        """The group of each of `rows`."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def starts(self) -> Ints:
        """The index in `rows` of each group's first row."""
        return self.sizes.cumsum() - self.sizes

    @property
    def pairs(self) -> Ints:
        """The rows of the groups of two, with shape (2, n_pairs)."""
        return self.rows[np.repeat(self.sizes == 2, self.sizes)].reshape(-1, 2).T

    @property
    def singles(self) -> Ints:
        return self.rows[np.repeat(self.sizes == 1, self.sizes)]

    @property
    def full_size(self) -> int:
        """The number of rows in a group that lacks none and has no stray one."""
        counts = np.bincount(self.sizes)
        if counts.argmax() <= 2:
            return 2
        min_count = min(_MIN_FULL_SHARE * len(self.sizes), int(counts.max()))
        return int(np.flatnonzero(counts >= min_count)[-1])

    def mark_repeats(self, values: Ints) -> Bools:
        """Return which groups have two rows with equal `values`, of shape (n_table_rows,)."""
        indices = self.group_indices
        is_repeat = count_previous_occurrences(combine_keys(indices, values[self.rows])) > 0
        return np.bincount(indices[is_repeat], minlength=len(self.sizes)) > 0

    def remove_rows(self, mask: Bools) -> RowGroups:
        sizes = np.bincount(self.group_indices[~mask])
        return RowGroups(self.rows[~mask], sizes[sizes > 0], self.keys)


def group_rows(rounds: Rounds, schema: Schema) -> RowGroups:
    """Group the rows, each a round of `rounds`, adding optional keys while groups are too large."""
    numbers = rounds.numbers
    groups = _group_by(rounds, schema.keys)
    for name in schema.optional_keys:
        if numbers is None or groups.sizes.max() > 2:
            finer = _group_by(rounds, (*groups.keys, name))
            is_finer = numbers is None or len(finer.sizes) > len(groups.sizes)
            is_finer = is_finer and _keeps_pairs(groups, finer, may_lack_rows=numbers is not None)
            if is_finer and not _separates_members(rounds, schema, groups, finer):
                groups = finer
    if numbers is None or groups.sizes.max() <= 2:
        return groups
    return _split_reused_keys(rounds, schema, groups, numbers)


def has_distinct_members(rounds: Rounds, groups: RowGroups) -> bool:
    """Return whether `groups` have more than two rows, and rarely two by one player."""
    if groups.full_size == 2:
        return False
    return bool(groups.mark_repeats(rounds.seats[0].player).mean() < MAX_UNPAIRED_SHARE)


def _separates_members(rounds: Rounds, schema: Schema, groups: RowGroups, finer: RowGroups) -> bool:
    """Return whether the last key of `finer` describes the members of a group, and not groups."""
    role = rounds.table.get_role(finer.keys[-1])
    is_personal = schema.has_match_key and (role.kind == "player" or role.noun in _PLAYER_SETTINGS)
    isolates_members = (finer.sizes == 1).mean() > MAX_UNPAIRED_SHARE
    return (is_personal or bool(isolates_members)) and has_distinct_members(rounds, groups)


def _split_reused_keys(
    rounds: Rounds, schema: Schema, groups: RowGroups, numbers: Ints
) -> RowGroups:
    """Split `groups` by blocks of rows, if that makes them pairs or groups of distinct players."""
    table = rounds.table
    records = table.find_columns("record")
    if records and schema.has_match_key:
        if has_distinct_members(rounds, groups):
            return groups
        # Each record is one player's match, so the next two with a reused key are another match.
        record = table.compute_key(records)
        is_first = mark_run_starts(record)
        repeats = count_previous_occurrences(table.compute_key(groups.keys)[is_first])
        blocks = (repeats // 2)[is_first.cumsum() - 1]
    elif not schema.has_match_key:  # the rounds start again
        blocks = np.r_[0, np.diff(numbers) < 0].cumsum()
    else:
        return groups
    finer = _group_by(rounds, groups.keys, blocks)
    is_valid = finer.sizes.max() == 2 or has_distinct_members(rounds, finer)
    return finer if is_valid and _keeps_pairs(groups, finer, may_lack_rows=True) else groups


def _keeps_pairs(groups: RowGroups, finer: RowGroups, *, may_lack_rows: bool) -> bool:
    """Return whether `finer` separates no partners that `groups` has together."""
    single_count = np.count_nonzero(finer.sizes == 1)
    tolerance = MAX_UNPAIRED_SHARE * len(finer.sizes) if may_lack_rows else 0
    return bool(single_count <= max(np.count_nonzero(groups.sizes % 2), tolerance))


def _group_by(rounds: Rounds, keys: tuple[str, ...], *more_keys: Ints) -> RowGroups:
    own, other = rounds.seats
    key = combine_keys(rounds.table.compute_key(keys), *more_keys)
    if rounds.has_named_partner:
        couple = np.minimum(own.player, other.player), np.maximum(own.player, other.player)
        key = combine_keys(key, *couple)
    member = own.player if rounds.is_swapped is None else rounds.is_swapped.astype(np.int8)
    if rounds.numbers is None:
        key = combine_keys(key, count_previous_occurrences(combine_keys(key, member)))
    else:
        key = combine_keys(key, rounds.numbers - rounds.numbers.min())
    rows = np.flatnonzero(own.is_described)
    if len(rows) < len(key):  # a selected row still needs its partner's
        values, counts = np.unique(key[rows], return_counts=True)
        is_partner = np.isin(key, values[counts == 1])
        if count_distinct(member) > 1:
            member_key = combine_keys(key, member)
            is_partner &= ~np.isin(member_key, member_key[rows])
        rows = np.flatnonzero(own.is_described | is_partner)
    rows = rows[np.argsort(key[rows], kind="stable")]
    sizes = np.diff(np.flatnonzero(mark_run_starts(key[rows])), append=len(rows))
    return RowGroups(rows, sizes, keys)


def list_match_keys(rounds: Rounds, schema: Schema, groups: RowGroups) -> tuple[str, ...]:
    """Groups may be renumbered while partners stay together, so known partners replace them."""
    has_known_partners = bool(schema.own.player) and rounds.numbers is not None
    return tuple(name for name in groups.keys if not (has_known_partners and name in schema.group))


def resolve_invalid_groups(
    rounds: Rounds, schema: Schema, groups: RowGroups, options: ReadOptions
) -> tuple[Rounds, RowGroups]:
    """Exclude copied rows, and refuse or skip the matches with a group that is not a pair."""
    table = rounds.table
    if groups.sizes.max() == 1:
        raise InputError(
            f"{table.title}: {schema.own.move} holds one player's moves, but the other's cannot be "
            "found. Name both columns with --actions A,B, or those that pair the rows with "
            f"--match and --round. The columns are: {format_list(table.columns, 40)}"
        )
    if schema.own.player:
        rounds, groups = exclude_copied_rows(rounds, groups, groups.sizes > 2)
    is_invalid = groups.sizes > 2
    shared = [*filter(None, [schema.round]), *groups.keys]
    if member := _find_member_column(table, schema):
        if not is_invalid.any():
            shared.append(member)
        is_invalid[groups.sizes == 2] = np.equal(*table[member].ids[groups.pairs])
    if not is_invalid.any():
        return rounds, groups
    if not options.skip_conflicts:
        raise make_group_error(rounds, groups, is_invalid, shared)
    return skip_matches(rounds, groups, is_invalid)


def _find_member_column(table: Table, schema: Schema) -> str | None:
    """Return a column in which a pair's rows must differ. Named programs may meet themselves."""
    player = schema.own.player
    is_numbered = player and table[player].levels.is_integer().all()
    return schema.seat or (player if is_numbered else None)


def exclude_copied_rows(
    rounds: Rounds, groups: RowGroups, is_tested: Bools
) -> tuple[Rounds, RowGroups]:
    """Exclude each row that is an exact copy of another, in the groups that are `is_tested`."""
    if not is_tested.any():
        return rounds, groups
    is_copy = np.repeat(is_tested, groups.sizes)
    row_keys = rounds.table.compute_row_key(groups.rows[is_copy])
    group_keys = combine_keys(groups.group_indices[is_copy], rank_dense(row_keys))
    is_copy[is_copy] = count_previous_occurrences(group_keys) > 0
    table = rounds.table.record_exclusion(groups.rows[is_copy], COPY_REASON)
    return replace(rounds, table=table), groups.remove_rows(is_copy)


def skip_matches(rounds: Rounds, groups: RowGroups, is_invalid: Bools) -> tuple[Rounds, RowGroups]:
    """Exclude every round that a member of an invalid group played under the same keys."""
    table = rounds.table
    match_key = table.compute_key(groups.keys, groups.rows)
    members = combine_keys(match_key, rounds.seats[0].player[groups.rows])
    group_indices = groups.group_indices
    is_affected = np.isin(members, members[is_invalid[group_indices]])
    is_skipped = np.isin(group_indices, group_indices[is_affected])
    if is_skipped.all():
        raise InputError(f"{table.title}: every match has conflicting rows. Check --match")
    starts = groups.starts
    lowest_members = np.minimum.reduceat(members, starts)
    match_count = count_distinct(lowest_members[is_skipped[starts] & (groups.sizes > 1)])
    table = table.record_exclusion(groups.rows[is_skipped], format_conflict_reason(match_count))
    return replace(rounds, table=table), groups.remove_rows(is_skipped)


def format_conflict_reason(match_count: int) -> str:
    return f"of {format_count(match_count, 'match', 'matches')} with conflicting rows"


def make_group_error(
    rounds: Rounds,
    groups: RowGroups,
    is_invalid: Bools,
    shared: list[str],
    expected: str = "a pair",
) -> InputError:
    """Return the error for the first invalid group, whose rows agree in the columns `shared`."""
    group_indices = groups.group_indices
    first = np.where(is_invalid[group_indices], groups.rows, len(rounds.table)).argmin()
    rows = groups.rows[group_indices == group_indices[first]]
    subject = f"{len(rows):,} rows have" if len(rows) > 1 else "no other row has"
    remedy = "its match out with --skip-conflicts" if len(rows) > 1 else "it out with --where"
    return InputError(
        f"{rounds.table.format_location(*rows[:_MAX_LOCATED_ROWS])}: {subject} the same "
        f"{format_list(shared) or 'turn'}, so this group is not {expected}. Name the columns that "
        f"identify a group with --match, or leave {remedy}"
    )
