"""From rounds to matches.

A match is the rounds that share their keys and players, in the order of their numbers. If a number
then occurs twice, these causes are tried in turn: another column within which matches are
numbered, rounds that start again, copied rows, and a reused match id. Anything else is a conflict.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from counterplay.files.logs.keys import count_distinct, count_previous_occurrences, mark_run_starts
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.repeated_rounds import has_conflicts, resolve_repeats, split_reused_ids
from counterplay.files.logs.round_ordering import RoundOrdering
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.skipped_rounds import (
    insert_skipped_rounds,
    reject_mistyped_keys,
    split_at_rematches,
)
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Ints, combine_keys, concatenate_ranges
from counterplay.utils.errors import InputError

_MIN_ONE_ROUND_MATCHES = 3
"""From this many for each couple, matches that all have one round could be rounds instead."""
_ROUND_SYNONYMS = ("game", "episode", "interaction")
"""The nouns for a match that some authors use for a round."""


@dataclass(frozen=True, eq=False)
class Matches:
    table: Table
    """The table of the rounds, with this stage's exclusions and notes."""
    round_indices: Ints
    """The rounds of all matches, concatenated, with ABSENT for a round that has no row."""
    lengths: Ints
    first_rounds: Ints
    """The first round of each match that has a row."""
    extra_keys: tuple[str, ...]
    """The optional keys that were needed to tell matches apart."""


class _Partition(NamedTuple):
    key: Ints
    """Equal for the rounds of one match."""
    ordering: RoundOrdering
    extra_keys: tuple[str, ...]
    notes: tuple[str, ...] = ()


def segment_matches(rounds: Rounds, schema: Schema, options: ReadOptions) -> Matches:
    """Sort `rounds` into matches, and the matches into the order in which they were played."""
    if rounds.numbers is None:
        _, ordering, extra_keys, notes = _partition_in_row_order(rounds, schema, options)
    else:
        _, ordering, extra_keys, notes = _partition_by_keys(rounds, schema, rounds.numbers, options)
    rounds = rounds.with_notes(*notes)
    if ordering.has_repeats:
        table, ordering = resolve_repeats(
            rounds, schema, ordering, skip_conflicts=options.skip_conflicts
        )
        rounds = replace(rounds, table=table)
    if ordering.steps.max() > 1 and not rounds.follows_person:
        if schema.own.player:
            scope = (*schema.session, *schema.match, *extra_keys)
            ordering = split_at_rematches(rounds, ordering, scope)
        reject_mistyped_keys(rounds, schema, ordering)

    table, round_indices, starts = insert_skipped_rounds(rounds, schema, ordering)
    lengths = np.diff(starts, append=len(round_indices))
    order = _order_matches(rounds, schema, ordering, extra_keys)
    if (np.diff(order) < 0).any():
        round_indices = round_indices[concatenate_ranges(starts[order], lengths[order])]
    first_rounds = ordering.order[ordering.is_start]
    return Matches(table, round_indices, lengths[order], first_rounds[order], extra_keys)


def _partition_in_row_order(rounds: Rounds, schema: Schema, options: ReadOptions) -> _Partition:
    """Without round numbers no key can be tested, so each that could mark matches is used."""
    table = rounds.table
    candidates = dict.fromkeys([*table.find_columns("file", "record"), *schema.optional_keys])
    extra_keys = tuple(name for name in candidates if _marks_matches(rounds, name))
    key = combine_keys(rounds.compute_match_key(), rounds.compute_key(extra_keys))
    ordering = RoundOrdering.from_key(count_previous_occurrences(key), key)
    if not (options.match or options.uses_row_order):
        _reject_one_round_matches(rounds, schema, ordering)
    note = "No column numbers the rounds, so rows are taken in their order."
    return _Partition(key, ordering, extra_keys, (note,))


def _marks_matches(rounds: Rounds, name: str) -> bool:
    """Return whether the column `name` marks matches, and not individual rounds."""
    kind = rounds.table.get_role(name).kind
    if kind in ("file", "record"):
        values = np.stack([rounds.table[name].ids[seat.rows] for seat in rounds.seats])
        return bool((values == values[0]).all())
    return kind != "index" and 2 * rounds.table[name].n_distinct <= len(rounds.table)


def _reject_one_round_matches(rounds: Rounds, schema: Schema, ordering: RoundOrdering) -> None:
    """Without a round column, a `game` that is new in every round may number the rounds."""
    table = rounds.table
    names = [name for name in schema.match if table.get_role(name).noun in _ROUND_SYNONYMS]
    if not (names and ordering.is_start.all()):
        return
    couple_count = count_distinct(*(seat.player for seat in rounds.seats))
    if len(rounds) >= _MIN_ONE_ROUND_MATCHES * couple_count:
        raise InputError(
            f"{table.title}: {names[-1]} could number matches of one round each, or the rounds of "
            f"a match. Choose with --match {','.join(names)} or --round {names[-1]}"
        )


def _partition_by_keys(
    rounds: Rounds, schema: Schema, numbers: Ints, options: ReadOptions
) -> _Partition:
    key = rounds.compute_match_key()
    extra_keys = tuple(name for name in rounds.keys if name in schema.optional_keys)
    partition = _Partition(key, RoundOrdering.from_key(numbers, key), extra_keys)
    partition = _refine_partition(rounds, partition, (*schema.group, *schema.optional_keys))
    if not partition.ordering.has_repeats:
        return partition
    if not (schema.match or rounds.follows_person):
        restarted = RoundOrdering.from_restarts(numbers, partition.key)
        # A copy that is far from its original conflicts only in the order of the rows.
        if not has_conflicts(rounds, restarted) or has_conflicts(rounds, partition.ordering):
            return partition._replace(ordering=restarted)
    if not has_conflicts(rounds, partition.ordering):
        return partition
    partition = _refine_partition(rounds, partition, rounds.table.find_columns("record"))
    may_reuse_ids = bool(schema.match) and not (options.match or options.skip_conflicts)
    if partition.ordering.has_repeats and may_reuse_ids:
        ordering = split_reused_ids(rounds, schema, numbers, partition.key)
        if ordering:
            note = (
                f"Rounds start again under the same {schema.match[-1]}, each time as a new match."
            )
            return partition._replace(ordering=ordering, notes=(note,))
    return partition


def _refine_partition(rounds: Rounds, partition: _Partition, names: Sequence[str]) -> _Partition:
    """Add each of `names` that removes repeated numbers without separating consecutive ones."""
    for name in names:
        current = partition.ordering
        if name in rounds.keys or not current.has_repeats:
            continue
        key = combine_keys(partition.key, rounds.compute_key([name]))
        finer = RoundOrdering.from_key(current.numbers, key)
        keeps_rounds_together = finer.consecutive_count >= current.consecutive_count
        if finer.repeat_count < current.repeat_count and keeps_rounds_together:
            partition = _Partition(key, finer, (*partition.extra_keys, name))
    return partition


def _order_matches(
    rounds: Rounds, schema: Schema, ordering: RoundOrdering, extra_keys: Sequence[str]
) -> Ints:
    """Return the order of the table, unless that has some player's matches out of sequence."""
    table = rounds.table
    first_rounds = ordering.order[ordering.is_start]
    first_numbers = ordering.numbers[first_rounds] - ordering.numbers.min()
    rows = rounds.rows[first_rounds]
    file_order = np.argsort(first_rounds)
    counters = [
        name
        for name in table.find_columns("match") or schema.match
        if not np.isnan(table[name][rows].to_numbers()).any()
    ]
    times = combine_keys(table.compute_key(counters, rows), first_numbers)
    if (np.diff(times[file_order]) >= 0).all():
        return file_order
    players = [seat.player[first_rounds] for seat in rounds.seats]
    described = [seat.player[first_rounds] for seat in rounds.seats if seat.is_described.any()]
    scope = table.compute_key([*schema.session, *extra_keys], rows)
    if count_distinct(scope, described[0], times) < len(times):  # counted for each opponent
        scope = combine_keys(scope, *players)
    persons = np.stack([combine_keys(player, scope) for player in described], axis=1)
    if _is_chronological(persons[file_order].ravel(), times[file_order].repeat(len(described))):
        return file_order
    sole_player = described[0] if len(described) == 1 else np.zeros_like(players[0])
    return np.lexsort((first_rounds, *players[::-1], times, sole_player, scope))


def _is_chronological(persons: Ints, times: Ints) -> bool:
    """Return whether `times` never decrease for any one of `persons`."""
    order = np.argsort(persons, kind="stable")
    return bool((mark_run_starts(persons[order])[1:] | (np.diff(times[order]) >= 0)).all())
