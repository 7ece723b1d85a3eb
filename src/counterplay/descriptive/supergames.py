"""The position of each match in its player's sequence of matches."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay.core.history_features import rank_contexts
from counterplay.core.log import Log
from counterplay.core.ordinal_actions import parse_number
from counterplay.files.logs.column_names import parse_column_name
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError

_MAX_NUMBER = 10**9
"""A larger value is an identifier or a timestamp."""


class Supergames(NamedTuple):
    numbers: Ints
    """Of shape (n_trajectories,)."""
    column: str | None
    """The column that holds `numbers`, or None if they count each subject's matches."""


def number_supergames(log: Log, subjects: Ints, column: str | None = None) -> Supergames:
    """Take the numbers from a column, or else count each subject's matches from 1.

    Args:
        log: The recorded play.
        subjects: Each trajectory's subject, of shape (n_trajectories,).
        column: The column of numbers. By default, any that is named and behaves like one.

    Raises:
        InputError: `column` does not exist, or has a value that is not a whole number.
    """
    if column is not None:
        numbers = _parse_integers(log.column(column))
        if numbers is None:
            raise InputError(
                f"supergame is {column!r}, but that column has values that are not whole numbers "
                f"from 0 to {_MAX_NUMBER:,}. Name another column, or omit the option"
            )
        return Supergames(numbers, column)

    # oTree qualifies its columns, as in subsession.supergame.
    roles = {name: parse_column_name(name.rpartition(".")[2]) for name in log.columns}
    names = [name for name, role in roles.items() if role.kind == "match"]
    for name in sorted(names, key=lambda name: roles[name].noun != "supergame"):
        numbers = _parse_integers(log.columns[name])
        if numbers is None or not _is_shared(numbers, subjects, log.n_seats):
            continue
        if roles[name].noun == "supergame" or _is_counter(numbers, subjects, log.match):
            return Supergames(numbers, name)
    ranks = rank_contexts(subjects, log.match)
    return Supergames(ranks - find_subject_extremes(ranks, subjects)[0] + 1, None)


def find_subject_extremes(numbers: Ints, subjects: Ints) -> tuple[Ints, Ints]:
    """Return for each element the minimum and the maximum of its subject's `numbers`."""
    minima = np.full(subjects.max() + 1, numbers.max())
    maxima = np.full(subjects.max() + 1, numbers.min())
    np.minimum.at(minima, subjects, numbers)
    np.maximum.at(maxima, subjects, numbers)
    return minima[subjects], maxima[subjects]


def _parse_integers(values: NDArray[Any]) -> Ints | None:
    """Return `values` as integers, or None unless all are whole numbers in [0, _MAX_NUMBER]."""
    integers = {}
    for value in set(values.tolist()):
        number = parse_number(str(value))
        if number is None or not number.is_integer() or not 0 <= number <= _MAX_NUMBER:
            return None
        integers[value] = int(number)
    return np.array([integers[value] for value in values.tolist()])


def _is_shared(numbers: Ints, subjects: Ints, n_seats: int) -> bool:
    """Return False if no number has more than `n_seats` subjects, like a match's identifier."""
    _, first_rows = np.unique(rank_contexts(numbers, subjects), return_index=True)
    _, subject_counts = np.unique(numbers[first_rows], return_counts=True)
    return bool(subject_counts.max() >= min(int(subjects.max()) + 1, n_seats + 1))


def _is_counter(numbers: Ints, subjects: Ints, matches: Ints) -> bool:
    """Return whether a subject's matches have distinct and mostly consecutive numbers."""
    _, rows = np.unique(rank_contexts(subjects, numbers, matches), return_index=True)
    steps = np.diff(numbers[rows])[np.diff(subjects[rows]) == 0]
    if not len(steps):
        return bool(np.ptp(numbers) == 0)
    return bool(steps.min() == 1 and np.median(steps) == 1)
