"""CSV and LaTeX output in which users' text stays text."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

from counterplay.utils.text_format import escape_formula

_LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    # At the start of a row, these would be parsed as options of the preceding \\.
    | {"[": "{[}", "*": "{*}"}
)


def escape_latex(text: str) -> str:
    """Return LaTeX source that typesets `text` in a table cell."""
    return text.translate(_LATEX_ESCAPES)


def format_csv(header: str, rows: Iterable[Sequence[object]]) -> str:
    """Return the line `header`, then `rows`. Formulas are escaped, and None and NaN are empty."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_escape_cell, row) for row in rows)
    return f"{header}\n{buffer.getvalue()}"


def _escape_cell(value: object) -> object:
    if isinstance(value, str):
        return escape_formula(value)
    return "" if isinstance(value, float) and math.isnan(value) else value
