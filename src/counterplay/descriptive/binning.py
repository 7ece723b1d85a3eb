"""Ranges of consecutive rounds or supergames, which keep a long series short."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from counterplay.utils.arrays import Ints

_SEPARATOR = ".."
"""As in the `where` option. A spreadsheet would read 6-10 as a date."""
_N_SINGLE_BINS = 5
"""Play changes fastest, and most matches end, in the first rounds."""


class Bins(NamedTuple):
    """Consecutive ranges of integers.

    Attributes:
        starts: The first integer of each range, of shape (n_bins,).
        maximum: The last integer of the last range.
    """

    starts: Ints
    maximum: int

    @property
    def labels(self) -> list[str]:
        """Text such as "3" or "11..20" for each range."""
        ends = [*(self.starts[1:] - 1).tolist(), self.maximum]
        return [
            str(start) if start == end else f"{start}{_SEPARATOR}{end}"
            for start, end in zip(self.starts.tolist(), ends, strict=True)
        ]

    def assign_indices(self, numbers: Ints) -> Ints:
        """Return the index of the range that contains each of `numbers`."""
        return np.searchsorted(self.starts, numbers, side="right") - 1


def make_uniform_bins(minimum: int, maximum: int, max_count: int) -> Bins:
    """Return at most `max_count` ranges that end at the multiples of a round width."""
    for width in _generate_round_numbers():
        ends = range(minimum + -minimum % width, maximum, width)
        if len(ends) < max_count:
            break
    return Bins(np.array([minimum, *(end + 1 for end in ends)]), maximum)


def make_geometric_bins(maximum: int, max_single_count: int) -> Bins:
    """Return 1, ..., 5, 6..10, 11..20, 21..50 and so on, or single integers if they are few."""
    if maximum <= max_single_count:
        return Bins(np.arange(1, maximum + 1), maximum)
    starts = list(range(1, min(maximum, _N_SINGLE_BINS) + 1))
    for end in _generate_round_numbers():
        if end >= maximum:
            break
        if end >= _N_SINGLE_BINS:
            starts.append(end + 1)
    return Bins(np.array(starts), maximum)


def parse_midpoint(label: str) -> float:
    """Return the midpoint of the range that has `label`."""
    return float(np.mean([int(bound) for bound in label.split(_SEPARATOR)]))


def _generate_round_numbers() -> Iterator[int]:
    return (digit * 10**exponent for exponent in count() for digit in (1, 2, 5))
