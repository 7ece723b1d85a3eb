"""Refusals of tables that have two plausible readings. Each error names both."""

import numpy as np

from counterplay.files.logs.keys import (
    compute_steps,
    count_distinct,
    count_previous_occurrences,
    find_predecessors,
)
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Ints, combine_keys
from counterplay.utils.errors import InputError

_MIN_COUNTER_LENGTH = 3
"""A column with fewer values than this is not taken for a counter."""
_MAX_CODE_VALUES = 5
"""Up to this many values, random frequencies are too often in descending order."""
_MIN_INCREMENT_SHARE = 0.5
"""At least this share of a round counter's changes are increments."""


def validate_unambiguous(table: Table, schema: Schema, options: ReadOptions) -> None:
    """Raise InputError if the values suggest a reading besides `schema` that no option decides."""
    if options.round or options.uses_row_order:
        return
    if schema.round:
        _reject_second_counter(table, schema, schema.round)
    else:
        _reject_unrecognized_counter(table, schema)


def _compute_series_key(table: Table, schema: Schema, *kinds: str) -> Ints:
    """Return a key for the rows of one player in one match, within the columns of `kinds`."""
    names = [*schema.keys, *schema.player_columns, schema.seat, *table.find_columns(*kinds)]
    return table.compute_key(filter(None, names))


def _reject_second_counter(table: Table, schema: Schema, round_column: str) -> None:
    """With `round_id` and `t`, either column could number the rounds and the other the matches."""
    rounds = table[round_column].ids
    for name in table.find_columns("round"):
        if name not in schema.optional_keys or not table[name].levels.is_integer().all():
            continue
        key = _compute_series_key(table, schema, "file", "condition")
        counter = table[name].ids
        joint_count = count_distinct(key, rounds, counter)
        if count_distinct(key, rounds) == joint_count:
            continue
        # A counter of all rows is consistent with any round column that also counts.
        is_nested = count_distinct(key, counter) < joint_count
        if _counts_within(key, rounds, counter) if is_nested else _counts_up(key, rounds):
            continue
        raise InputError(
            f"{table.title}: {round_column} could number the rounds and {name} the matches, or the "
            f"reverse. Choose with --round {round_column} or --round {name}"
        )


def _counts_within(key: Ints, inner: Ints, outer: Ints) -> bool:
    """Return whether most changes from row to row increment `inner` and keep `outer`."""
    inner_steps = compute_steps(key, inner)
    is_same_outer = compute_steps(key, outer) == 0
    increment_count = np.count_nonzero((inner_steps == 1) & is_same_outer)
    change_count = np.count_nonzero((inner_steps != 0) | ~is_same_outer)
    return bool(increment_count >= _MIN_INCREMENT_SHARE * change_count)


def _counts_up(key: Ints, values: Ints) -> bool:
    """Return whether `values` increase from row to row, though the rows of a round repeat them."""
    steps = compute_steps(key, values)
    increment_count = np.count_nonzero(steps == 1)
    repeat_count = np.count_nonzero(steps == 0)
    return bool(increment_count and increment_count >= _MIN_INCREMENT_SHARE * repeat_count)


def _reject_unrecognized_counter(table: Table, schema: Schema) -> None:
    """Without a round column, no other column may imply another order than that of the rows."""
    key = _compute_series_key(table, schema, "file")
    indexes = table.find_columns("index")
    for name in table.columns:
        if name in schema.used_columns or (table.get_role(name).kind and name not in indexes):
            continue
        if name in indexes:
            is_shuffled = bool((compute_steps(key, table[name].ids) < 0).any())
            contradicts_order = is_shuffled or len(indexes) > 1
        else:
            contradicts_order = _counts_in_another_order(table, name, key, schema)
        if contradicts_order:
            spelling = repr(name) if " " in name or "(" in name else name
            raise InputError(
                f"{table.title}: no column has a usual name for the round. The rounds could be "
                f"numbered by {name}, or be in the order of the rows. Choose with --round "
                f"{spelling} or --round none"
            )


def _counts_in_another_order(table: Table, name: str, key: Ints, schema: Schema) -> bool:
    """Return whether column `name` counts the rows of each `key`, but restarts or is shuffled."""
    column = table[name]
    if not column[:1].is_integer()[0] or column.n_distinct < _MIN_COUNTER_LENGTH:
        return False
    if not (np.diff(column.levels.to_numbers()) == 1).all():
        return False
    values = column.ids.astype(np.int64)
    if schema.needs_pairing and not (schema.own.player or schema.seat):
        seats = count_previous_occurrences(combine_keys(key, values)) % 2
        key = combine_keys(key, seats)
    if (compute_steps(key, values) >= 0).all():
        return False
    return _is_restarting_counter(key, values) or _is_shuffled_counter(key, values)


def _is_restarting_counter(key: Ints, values: Ints) -> bool:
    """Return whether `values` mostly increment from row to row, and otherwise return to 0."""
    previous = find_predecessors(key)
    has_previous = previous >= 0
    is_increment = (values == values[previous] + 1)[has_previous]
    is_restart = (values == 0)[has_previous]
    return bool((is_increment | is_restart).all() and is_increment.mean() >= _MIN_INCREMENT_SHARE)


def _is_shuffled_counter(key: Ints, values: Ints) -> bool:
    """Return whether `values` can be arranged into runs that count from 0, most of them long."""
    occurrence = count_previous_occurrences(combine_keys(key, values))
    slots = combine_keys(key, occurrence, values + 1)
    if not np.isin(slots[values > 0] - 1, slots).all():
        return False
    # Each value is also rarer than the one before in a skewed count, such as a number of retries,
    # and by chance in a code with a few values, such as the winner.
    counts = np.bincount(values)
    is_skewed = 2 * counts[_MIN_COUNTER_LENGTH - 1] < counts[0]
    may_be_chance = len(counts) <= _MAX_CODE_VALUES and occurrence.any() and np.ptp(counts) > 0
    return not (is_skewed or may_be_chance)
