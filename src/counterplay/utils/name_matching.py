"""Matching of names regardless of case, spaces and punctuation."""

import re
import unicodedata
from collections.abc import Collection


def normalize_name(name: str) -> str:
    """Return `name` case-folded, without spaces and punctuation unless it has nothing else."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\W_]+", "", folded) or folded


def find_column(name: str, columns: Collection[str]) -> str | None:
    """Return the one element of `columns` that `name` refers to, or None.

    An exact match takes precedence over a normalized match, and that over a match that ignores a
    dotted prefix such as `player.`.
    """
    if name in columns:
        return name
    key = normalize_name(name)
    matches = [column for column in columns if normalize_name(column) == key]
    if not matches:
        matches = [column for column in columns if normalize_name(column.split(".")[-1]) == key]
    return matches[0] if len(matches) == 1 else None
