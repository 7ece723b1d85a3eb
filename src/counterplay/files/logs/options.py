"""The reading options, as typed on the command line or passed in Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from counterplay.core.games import MAX_SEATS
from counterplay.files.logs.column_names import parse_column_name
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_list

type Names = str | Sequence[str] | None
type Assignments = Names | Mapping[str, object]

SEAT_OPTIONS = ("actions", "players", "intended", "previous", "payoffs")
"""The options that may name a column for each seat."""
COLUMN_OPTIONS = (*SEAT_OPTIONS, "match", "round", "state")
NO_COLUMN = "none"
MATCHING_PROTOCOLS = ("partners", "strangers", "interleaved")
_MAX_HEADER_LENGTH = 200


@dataclass(frozen=True)
class ReadOptions:
    """Validated options. `read_log` documents each."""

    actions: tuple[str, ...] = ()
    players: tuple[str, ...] = ()
    match: tuple[str, ...] = ()
    round: tuple[str, ...] = ()
    intended: tuple[str, ...] = ()
    previous: tuple[str, ...] = ()
    payoffs: tuple[str, ...] = ()
    state: tuple[str, ...] = ()
    table: str | None = None
    labels: tuple[tuple[str, str], ...] = ()
    """Pairs of a label and the file's spelling of it."""
    bins: int | None = None
    matching: str | None = None
    costs: bool = False
    skip_conflicts: bool = False
    shared_ids: bool = False
    sequential: bool = False
    uses_row_order: bool = False
    """Whether `round="none"` was given."""

    @cached_property
    def normalized_columns(self) -> set[str]:
        """Every column that an option names, in normal form."""
        return {normalize_name(name) for option in COLUMN_OPTIONS for name in getattr(self, option)}

    def is_known_column(self, name: str) -> bool:
        """Return whether `name` is a recognized column name, or one that an option gives."""
        if len(name) >= _MAX_HEADER_LENGTH:
            return False
        if self.normalized_columns and normalize_name(name) in self.normalized_columns:
            return True
        return bool(parse_column_name(name).kind)

    def is_move_column(self, name: str) -> bool:
        """Return whether `name` is among `actions` or, without those, a recognized move."""
        if not self.actions:
            return parse_column_name(name).kind == "move"
        spellings = {normalize_name(name), normalize_name(name.rpartition(".")[2])}
        return any(normalize_name(action) in spellings for action in self.actions)


def parse_column_list(option: str, value: Names) -> tuple[str, ...]:
    """Return the column names in the `value` of an `option`: a list, or text with commas."""
    items = value.split(",") if isinstance(value, str) else to_list(value)
    names = tuple(str(name).strip() for name in items)
    max_count = {"match": len(names), "round": 1, "state": 1, "previous": 2}.get(option, MAX_SEATS)
    columns = [name for name in names if name.lower() != NO_COLUMN]
    if len(names) > max_count or len(set(columns)) < len(columns):
        expected = f"different columns, one for each of up to {max_count} seats"
        if option not in SEAT_OPTIONS:
            expected = "different columns" if option == "match" else "one column"
        raise InputError(f"--{option} takes {expected}, not: {format_list(names)}")
    return names


def parse_labels(value: Assignments) -> tuple[tuple[str, str], ...]:
    """Return the (label, spelling) pairs of `labels`. In "C=J,yes,D=F", C has two spellings."""
    if isinstance(value, Mapping):
        return tuple((str(key), str(item)) for key in value for item in to_list(value[key]))
    pairs = []
    label = ""
    for text in to_list(value):
        for part in str(text).split(","):
            left, separator, right = part.partition("=")
            label = left.strip() if separator else label
            if not label:
                raise InputError(f"--labels takes NAME=VALUE, not {text!r}")
            pairs.append((label, (right if separator else part).strip()))
    return tuple(pairs)


def to_list(value: object) -> list[object]:
    """Return the items of a collection, no items for None, and otherwise `value` alone."""
    if isinstance(value, list | tuple | set | frozenset | range | np.ndarray):
        return list(value)
    return [] if value is None else [value]
