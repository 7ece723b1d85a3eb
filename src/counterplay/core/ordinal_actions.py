"""Numeric values of ordered actions: prices, contributions, or defection below cooperation."""

import re
from typing import NamedTuple

import numpy as np

from counterplay.core.games import Labels, SeatView, make_index_labels
from counterplay.utils.arrays import Floats

_NUMBER = r"[+-]?(?:\d+\.?\d*?|\.\d+)(?:e[+-]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})(?:(?:\.\.|-| to )({_NUMBER}))?", re.IGNORECASE)
_MIN_ORDINAL_ACTIONS = 3
"""Two numeric labels are as likely to be codes for categories, as are the labels 0, 1 and 2."""


class OrdinalScale(NamedTuple):
    """The numeric value of each action, of shapes (n_own,) and (n_other,)."""

    own: Floats
    other: Floats


def parse_number(label: str) -> float | None:
    """Return the value of a label that is one decimal number, or else None."""
    return float(label) if re.fullmatch(_NUMBER, label, re.IGNORECASE) else None


def parse_numbers(labels: Labels) -> list[float] | None:
    """Return the number that each of `labels` spells, or None if any is not a number."""
    values = [value for value in map(parse_number, labels) if value is not None]
    return values if len(values) == len(labels) else None


def parse_label_values(labels: Labels) -> Floats | None:
    """Return the value of each label, or None if they are not ordinal. A range has its midpoint."""
    if len(labels) < _MIN_ORDINAL_ACTIONS or labels == make_index_labels(_MIN_ORDINAL_ACTIONS):
        return None
    values = []
    for label in labels:
        match = _RANGE.fullmatch(label)
        if match is None:
            return None
        values.append((float(match[1]) + float(match[2] or match[1])) / 2)
    return np.array(values)


def get_ordinal_scale(view: SeatView) -> OrdinalScale | None:
    """Return the actions' values, or None if unordered. In a dilemma, cooperation is 1."""
    if view.cooperation:
        return OrdinalScale(*np.eye(2)[list(view.cooperation)])
    own = parse_label_values(view.own)
    other = parse_label_values(view.other)
    return None if own is None or other is None else OrdinalScale(own, other)
