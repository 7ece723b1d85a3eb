"""Formatting of values for messages and text files."""

import re
from collections.abc import Iterable

# Leading apostrophes are included so that removing one apostrophe inverts `escape_formula`.
_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")
_DECIMAL_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return text such as "1 match" or "1,200 matches". `plural` defaults to `noun` + "s"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_list(names: Iterable[object], max_count: int = 20) -> str:
    """Join the first `max_count` of `names` with commas, and count the remainder."""
    texts = [str(name) for name in names]
    remainder = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + remainder


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a CSV `cell` that a spreadsheet would evaluate as a formula."""
    is_formula = _FORMULA_PREFIX.match(cell) and not _DECIMAL_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def escape_control_characters(text: str) -> str:
    """Backslash-escape control characters other than newline, which a terminal would execute."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
