"""What is averaged, for each kind of action."""

from typing import NamedTuple

import numpy as np

from counterplay.core.games import Labels
from counterplay.core.log import Log, count_actions
from counterplay.core.ordinal_actions import parse_label_values, parse_number
from counterplay.core.projection import ObservationSpace
from counterplay.utils.arrays import Floats, Ints

COOPERATION = "cooperation"
MEAN_ACTION = "mean action"

_MAX_CATEGORIES = 10
"""Each action has its own column or row, so only the most frequent ones are shown."""


class Outcomes(NamedTuple):
    """Numeric functions of a player's action.

    Attributes:
        names: "cooperation", "mean action", or "share of X" for each action X.
        values: Each outcome's value for each action, of shape (n_outcomes, n_actions).
        note: What a reader must know about the definition, if anything.
    """

    names: list[str]
    values: Floats
    note: str | None = None

    @property
    def are_proportions(self) -> bool:
        return self.names != [MEAN_ACTION]


def define_outcomes(log: Log) -> Outcomes:
    """Return cooperation in a dilemma, the value of a numeric action, or else action indicators."""
    labels = log.actions[log.get_single_seat()]
    indicators = np.eye(len(labels))
    if (action := _find_cooperative_action(log)) is not None:
        return Outcomes([COOPERATION], indicators[[action]])
    values = parse_label_values(labels)
    if values is not None:
        has_ranges = any(parse_number(label) is None for label in labels)
        note = "A range of actions counts as its midpoint." if has_ranges else None
        return Outcomes([MEAN_ACTION], values[None], note)
    actions = find_frequent_actions(log.chosen, labels)
    names = [f"share of {labels[action]}" for action in actions]
    note = f"Only the {len(actions)} most frequent of {len(labels)} actions are shown."
    return Outcomes(names, indicators[actions], note if len(actions) < len(labels) else None)


def _find_cooperative_action(log: Log) -> int | None:
    if not log.observations:
        return log.view.cooperation[0] if log.view.cooperation else None
    space = ObservationSpace.from_log(log)
    return None if space.cooperative_label is None else space.own.index(space.cooperative_label)


def find_frequent_actions(moves: Ints, labels: Labels) -> Ints:
    """Return the indices of the most frequent actions, in ascending order."""
    counts = count_actions(moves, len(labels))
    return np.sort(np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES])
