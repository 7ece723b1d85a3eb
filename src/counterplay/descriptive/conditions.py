"""Classes of what a player had seen before each move: the others' moves, and the state."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from counterplay.core.games import Labels, SeatView
from counterplay.core.history_features import lag_moves
from counterplay.core.log import MISSING, Log, count_actions
from counterplay.core.ordinal_actions import parse_label_values, parse_number
from counterplay.core.projection import ObservationSpace
from counterplay.core.statistics import Projection, Statistic
from counterplay.descriptive.outcomes import find_frequent_actions
from counterplay.models.wording import Wording
from counterplay.utils.arrays import Floats, Ints

PREVIOUS_ROUND = "the previous round"

_MAX_JOINT_CONDITIONS = 9
"""Beyond three actions each, a row for each pair of moves would have few observations."""
_MAX_NUMERIC_CONDITIONS = 5
_MAX_CONTEXT_CONDITIONS = 12
"""A state or an offer often has a threshold, which wider ranges would hide."""
_MEAN_DECIMALS = 9
"""Rounding keeps a mean that equals the bound of a range on the same side of it."""


class Conditions(NamedTuple):
    """A classification of moves.

    Attributes:
        title: What is classified, such as "the previous round".
        labels: Text such as "after C, D", with the player's own move first.
        indices: Each move's class, or MISSING if it has none, of shape (n_moves,).
        regressor: In a general log, the number that is classified, or NaN; of shape (n_moves,).
        slope_label: The name of the slope on `regressor`.
    """

    title: str
    labels: list[str]
    indices: Ints
    regressor: Floats | None = None
    slope_label: str = ""

    def select_moves(self, moves: Ints) -> Conditions:
        regressor = None if self.regressor is None else self.regressor[moves]
        return self._replace(indices=self.indices[moves], regressor=regressor)


def classify_states(log: Log) -> Conditions:
    """Classify each move by the state. A log with a single state has no classes."""
    _, states, state_labels, _ = log.get_observations()
    if len(state_labels) == 1:
        return Conditions("state", [], np.full(log.n_moves, MISSING))
    return Conditions("state", *_classify_values(states, state_labels, _MAX_CONTEXT_CONDITIONS))


def classify_observed_moves(log: Log) -> Conditions:
    """Classify each move by the seats that moved earlier in its round, or else by the last round.

    The moves are the realized ones, which the players saw. `log` must have a single view.
    """
    if not log.observations:
        return _classify_previous_round(log, log.view, log.other)
    space = ObservationSpace.from_log(log)
    is_earlier = log.observations.moves_earlier.all(axis=0)
    is_same_round = bool(is_earlier.any())
    seats = np.flatnonzero(is_earlier) if is_same_round else np.arange(len(is_earlier))
    moves = log.get_latest_moves()[0][:, seats]
    seat_labels = [space.others[seat] for seat in seats]
    means = _average_values(moves, seat_labels)

    if len(seats) > 1:
        title = "the earlier moves of the round" if is_same_round else "the others' previous moves"
        if means is None:
            return _classify_counts(title, moves, seat_labels, space.cooperative_label)
        conditions = _classify_means(title, means, seat_labels)
        regressor_name = "the earlier moves' mean" if is_same_round else "the others' previous mean"
    elif is_same_round:
        labels, indices = _classify_values(moves[:, 0], seat_labels[0], _MAX_CONTEXT_CONDITIONS)
        regressor_name = f"the {Wording.from_log(log).noun} just seen"
        labels = [f"after {label}" for label in labels]
        conditions = Conditions(regressor_name, labels, indices)
    else:
        view = space.build_view(Projection((Statistic("other", 0),)))
        conditions = _classify_previous_round(log, view, log.observations.others[:, 0])
        regressor_name = "the other's previous move"
    return conditions._replace(regressor=means, slope_label=f"slope on {regressor_name}")


def _classify_previous_round(log: Log, view: SeatView, other_moves: Ints) -> Conditions:
    """Classify by both previous moves in a small game, and else by the other's."""
    n_own, n_other = view.shape
    if n_own * n_other > _MAX_JOINT_CONDITIONS:
        labels, indices = _classify_values(other_moves, view.other, _MAX_NUMERIC_CONDITIONS)
        labels = [f"after the other's {label}" for label in labels]
        return Conditions(PREVIOUS_ROUND, labels, lag_moves(log, indices))

    # In a dilemma the labels are C and D, in that order, whatever the actions are called.
    own_labels, other_labels = ("CD", "CD") if view.cooperation else (view.own, view.other)
    own_first, other_first = view.cooperation or (0, 0)
    own_order = np.roll(np.arange(n_own), own_first)
    other_order = np.roll(np.arange(n_other), other_first)
    labels = [f"after {own}, {other}" for own in own_labels for other in other_labels]
    table = np.full((n_own + 1, n_other + 1), MISSING)  # MISSING indexes the last row or column
    table[np.ix_(own_order, other_order)] = np.arange(len(labels)).reshape(n_own, n_other)
    return Conditions(PREVIOUS_ROUND, labels, lag_moves(log, table[log.played, other_moves]))


def _average_values(moves: Ints, seat_labels: list[Labels]) -> Floats | None:
    """Return the mean value of each row of `moves`, NaN if one is missing; None if unordered."""
    total = np.zeros(len(moves))
    for seat_moves, labels in zip(moves.T, seat_labels, strict=True):
        values = parse_label_values(labels)
        if values is None:
            return None
        total += np.append(values, np.nan)[seat_moves]
    return (total / len(seat_labels)).round(_MEAN_DECIMALS)


def _classify_means(title: str, means: Floats, seat_labels: list[Labels]) -> Conditions:
    """Divide the range of the actions' values equally."""
    seat_values = map(parse_label_values, seat_labels)
    values = np.hstack([item for item in seat_values if item is not None])
    bounds = np.linspace(values.min(), values.max(), _MAX_NUMERIC_CONDITIONS + 1)
    bounds = bounds.round(_MEAN_DECIMALS)
    labels = [f"after a mean of {low:g} to under {high:g}" for low, high in pairwise(bounds[:-1])]
    labels.append(f"after a mean of {bounds[-2]:g} or more")
    indices = np.searchsorted(bounds[1:-1], means, side="right")
    return Conditions(title, labels, np.where(np.isnan(means), MISSING, indices))


def _classify_counts(
    title: str, moves: Ints, seat_labels: list[Labels], cooperative_label: str | None
) -> Conditions:
    """Classify by the number of seats that played one action, if all have the same actions."""
    labels = seat_labels[0]
    if len(set(seat_labels)) > 1:
        return Conditions(title, [], np.full(len(moves), MISSING))
    numbers = [number for number in map(parse_number, labels) if number is not None]
    if cooperative_label in labels:
        action = labels.index(cooperative_label)
    elif len(numbers) == len(labels):
        action = int(np.argmax(numbers))
    else:
        action = int(count_actions(moves.ravel(), len(labels)).argmax())
    is_missing = (moves == MISSING).any(axis=1)
    counts = np.count_nonzero(moves == action, axis=1)
    n_seats = len(seat_labels)
    return Conditions(
        title,
        [f"after {count} of {n_seats} played {labels[action]}" for count in range(n_seats + 1)],
        np.where(is_missing, MISSING, counts),
        np.where(is_missing, np.nan, counts),
        f"slope on how many played {labels[action]}",
    )


def _classify_values(indices: Ints, labels: Labels, max_ranges: int) -> tuple[list[str], Ints]:
    """Return the names of a few classes of `labels`, and the class of each index, or MISSING."""
    values = parse_label_values(labels)
    if values is None:
        members = list(find_frequent_actions(indices, labels)[:, None])
    else:
        members = np.array_split(values.argsort(), min(len(labels), max_ranges))
    classes = np.full(len(labels) + 1, MISSING)  # MISSING indexes the last entry
    names = []
    for index, member in enumerate(members):
        classes[member] = index
        names.append(" to ".join(dict.fromkeys([labels[member[0]], labels[member[-1]]])))
    return names, classes[indices]
