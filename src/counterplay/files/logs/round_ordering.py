"""Rounds sorted into matches: the working state of `match_segmentation`."""

from typing import NamedTuple

import numpy as np

from counterplay.files.logs.keys import count_previous_occurrences, mark_run_starts
from counterplay.utils.arrays import Bools, Ints, combine_keys


class RoundOrdering(NamedTuple):
    numbers: Ints
    """The number of each round, by index into `Rounds`. The other fields are by position."""
    order: Ints
    """The index of the round at each position."""
    is_start: Bools
    """Whether a match starts at each position."""
    steps: Ints
    """The increase of the round number from the previous position; 1 at the start of a match."""

    @staticmethod
    def from_order(numbers: Ints, order: Ints, is_start: Bools) -> RoundOrdering:
        steps = np.ediff1d(numbers[order], to_begin=numbers.dtype.type(1))
        steps[is_start] = 1
        return RoundOrdering(numbers, order, is_start, steps)

    @staticmethod
    def from_key(numbers: Ints, key: Ints) -> RoundOrdering:
        """Make a match of the rounds of each `key`, in the order of their `numbers`."""
        is_start = mark_run_starts(key)
        unsorted = RoundOrdering.from_order(numbers, np.arange(len(key), dtype=np.int32), is_start)
        if not unsorted.has_repeats and not count_previous_occurrences(key[is_start]).any():
            return unsorted  # most logs need no sort
        sort_key = combine_keys(key, numbers - numbers.min())
        order = np.argsort(sort_key, kind="stable").astype(np.int32)
        return RoundOrdering.from_order(numbers, order, mark_run_starts(key[order]))

    @staticmethod
    def from_restarts(numbers: Ints, key: Ints) -> RoundOrdering:
        """Keep the order of each `key`'s rounds, and start a match at each lowest number."""
        order = np.argsort(key, kind="stable")
        is_start = mark_run_starts(key[order]) | (numbers[order] == numbers.min())
        return RoundOrdering.from_order(numbers, order, is_start)

    @property
    def has_repeats(self) -> bool:
        """Whether some round fails to advance the number of its match."""
        return bool(self.steps.min() <= 0)

    @property
    def repeat_count(self) -> int:
        return int(np.count_nonzero(self.steps == 0))

    @property
    def consecutive_count(self) -> int:
        return int(np.count_nonzero(self.steps == 1) - np.count_nonzero(self.is_start))

    @property
    def match_indices(self) -> Ints:
        """The match of each position."""
        return self.is_start.cumsum() - 1

    def keep_positions(self, mask: Bools) -> RoundOrdering:
        return RoundOrdering.from_order(self.numbers, self.order[mask], self.is_start[mask])
