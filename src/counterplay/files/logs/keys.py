"""Group-by operations on integer keys. Every key is a non-negative array of shape (n_rows,)."""

import numpy as np

from counterplay.utils.arrays import Bools, Ints, combine_keys

_BINCOUNT_BLOCK = 2**16
_MIN_REPEATS = 10
"""With fewer repeated keys, a functional dependency may hold by chance."""
_PREVIEW_ROWS = 10_000
"""A counterexample to a functional dependency is usually among this many leading rows."""


def count_codes(codes: Ints, size: int) -> Ints:
    """Return `np.bincount(codes, minlength=size)`, in blocks because it widens its input."""
    counts = np.zeros(size, dtype=np.int64)
    block_size = max(size, _BINCOUNT_BLOCK)
    for start in range(0, len(codes), block_size):
        counts += np.bincount(codes[start : start + block_size], minlength=size)
    return counts


def count_distinct(*keys: Ints) -> int:
    """Return the number of distinct tuples of `keys`."""
    return len(np.unique(combine_keys(*keys), sorted=False))


def is_function_of(values: Ints, key: Ints) -> bool:
    """Return whether rows with equal `key` always have equal `values`."""
    for rows in (slice(_PREVIEW_ROWS), slice(None)):
        if count_distinct(key[rows], values[rows]) > count_distinct(key[rows]):
            return False
    return True


def is_determined_by(values: Ints, key: Ints) -> bool:
    """Return `is_function_of`, but False if `key` repeats too rarely for that to be evidence."""
    return len(key) - count_distinct(key) >= max(_MIN_REPEATS, len(key) // 2) and is_function_of(
        values, key
    )


def combine_sets(members: Ints) -> Ints:
    """Return a key for each column of `members` that does not depend on the order of its rows."""
    if len(members) == 2:  # much faster than a sort
        return combine_keys(members.min(axis=0), members.max(axis=0))
    return combine_keys(*np.sort(members, axis=0))


def mark_run_starts(values: Ints) -> Bools:
    """Return which elements of `values` differ from their predecessor. The first one does."""
    is_start = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def count_previous_occurrences(key: Ints) -> Ints:
    """Return, for each row, the number of earlier rows with the same `key`."""
    order = np.argsort(key, kind="stable")
    positions = np.arange(len(key))
    run_starts = np.maximum.accumulate(np.where(mark_run_starts(key[order]), positions, 0))
    counts = np.empty_like(positions)
    counts[order] = positions - run_starts
    return counts


def find_predecessors(key: Ints, time: Ints | None = None) -> Ints:
    """Return the index of the previous row with the same `key`, or -1 where there is none.

    Rows are ordered by `time` if it is given, and otherwise by index.
    """
    order = np.argsort(key if time is None else combine_keys(key, time), kind="stable")
    predecessors = np.empty_like(order)
    predecessors[order] = np.where(mark_run_starts(key[order]), -1, np.roll(order, 1))
    return predecessors


def compute_steps(key: Ints, values: Ints) -> Ints:
    """Return the change in `values` from each row to the next row with the same `key`."""
    previous = find_predecessors(key)
    rows = np.flatnonzero(previous >= 0)
    return values[rows].astype(np.int64) - values[previous[rows]]


def find_neighbors(
    key: Ints, times: Ints, candidates: Ints, rows: Ints
) -> list[tuple[Ints, Bools]]:
    """Return the next and the previous of the rows `candidates` with the `key` of each of `rows`.

    Each result is an index into `candidates`, and whether such a row exists.
    """
    sort_key = combine_keys(key, times)
    order = np.argsort(sort_key[candidates])
    following = np.searchsorted(sort_key[candidates][order], sort_key[rows])
    neighbors = []
    for positions in (following, following - 1):
        indices = order.take(positions, mode="clip")
        is_in_range = (positions >= 0) & (positions < len(order))
        neighbors.append((indices, is_in_range & (key[candidates[indices]] == key[rows])))
    return neighbors
