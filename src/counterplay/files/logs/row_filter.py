"""The `where` option: conditions on columns, with the same syntax in Python and the shell."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from counterplay.files.logs.column import PREVIEW_ROWS, Column
from counterplay.files.logs.options import Assignments, to_list
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

EXCLUSION_REASON = "by --where"

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = {"=": "=", "==": "=", "!=": "!="} | {name: name for name in _ORDERINGS}
_CONDITION = re.compile(r"(?s)([^!<>=]*?)\s*([~^]?=[=<>]?|[<>]=?>?|!=?)(.*)")
_ISO_DATE = r"^\d{4}-\d\d-\d\d"


class Condition(NamedTuple):
    column: str
    operator: str
    values: tuple[str, ...]
    """A row satisfies `=` if it has any of these, and `!=` if it has none."""


def parse_conditions(where: Assignments) -> list[Condition]:
    """Parse "a=1,2", ["a!=1", "b>=3"], {"a": [1, 2]}, {"a": "1,2"} or {"b": ">=3"}."""
    if not isinstance(where, Mapping):
        return [condition for text in to_list(where) for condition in _parse_text(str(text))]
    conditions = []
    for key, value in where.items():
        has_operator = _CONDITION.fullmatch(str(key)) is not None
        if isinstance(value, str):
            has_operator |= value.lstrip().startswith(tuple(_OPERATORS))
        prefix = str(key) if has_operator else f"{key}="
        if isinstance(value, str):
            conditions += _parse_text(prefix + value)
        else:  # items of a collection are literal
            condition, *_ = _parse_text(prefix)
            conditions.append(condition._replace(values=tuple(map(str, to_list(value))) or ("",)))
    return conditions


def _parse_text(text: str) -> list[Condition]:
    """In "a=1,2,b>3", a part without an operator is another value of the previous column."""
    conditions: list[Condition] = []
    for part in text.split(","):
        parsed = _CONDITION.fullmatch(part)
        if parsed and parsed[2] in _OPERATORS and (parsed[1].strip() or conditions):
            column = parsed[1].strip() or conditions[-1].column
            conditions.append(Condition(column, _OPERATORS[parsed[2]], (parsed[3].strip(),)))
        elif conditions and not parsed:
            conditions[-1] = conditions[-1]._replace(values=(*conditions[-1].values, part.strip()))
        else:
            raise InputError(
                f"--where takes NAME=VALUE, or one of !=, <, <=, > and >= in place of =, "
                f"not {text!r}"
            )
    return conditions


def select_rows(table: Table, conditions: Sequence[Condition]) -> Bools:
    """Return which rows satisfy all `conditions`. Equalities on one column are alternatives.

    A value that no row has is an error, since it is probably misspelled.
    """
    is_selected = np.ones(len(table), dtype=bool)
    alternatives: dict[str, Bools] = {}
    for condition in conditions:
        name = table.resolve_column(condition.column)
        try:
            is_satisfied = _test_levels(table[name].levels, condition)[table[name].ids]
        except InputError as error:
            raise InputError(f"{table.title}: {error}") from None
        if condition.operator == "=":
            alternatives[name] = alternatives.get(name, is_satisfied) | is_satisfied
        else:
            is_selected &= is_satisfied
    is_selected = np.logical_and.reduce([is_selected, *alternatives.values()])
    if not is_selected.any():
        raise InputError(f"{table.title}: no row meets every --where at once")
    return is_selected


def _test_levels(levels: Column, condition: Condition) -> Bools:
    if condition.operator in _ORDERINGS:
        return _compare_levels(levels, condition)
    # One cell may hold what was split at commas: a name such as "Smith, J" or a decimal comma.
    for separator in (",", ", ") if len(condition.values) > 1 else ():
        is_literal = levels.is_in([separator.join(condition.values).lower()])
        if is_literal.any():
            return is_literal if condition.operator == "=" else ~is_literal
    is_listed = np.zeros(len(levels), dtype=bool)
    for value in condition.values:
        is_equal = levels.is_equal(value) if value else levels.is_blank()
        if ".." in value and not is_equal.any():
            low, _, high = value.partition("..")
            bounds = Column.from_values([low or "-1e308", high or "1e308"]).to_numbers()
            numbers = levels.to_numbers()
            is_equal = (bounds[0] <= numbers) & (numbers <= bounds[1])
        if value and not is_equal.any():
            present = format_list(levels[:PREVIEW_ROWS].level_texts, 12)
            raise InputError(f"no row has {condition.column}={value}. It has: {present}")
        is_listed |= is_equal
    return is_listed if condition.operator == "=" else ~is_listed


def _compare_levels(levels: Column, condition: Condition) -> Bools:
    """Compare numbers, or ISO dates. A cell of another type satisfies no comparison."""
    compare = _ORDERINGS[condition.operator]
    text = ",".join(condition.values)
    if re.match(_ISO_DATE, text):
        prefixes = levels.values.cast(str).str.slice(0, len(text)).str.replace("T", " ")
        is_satisfied = compare(prefixes, text.replace("T", " ")).to_numpy()
        return is_satisfied & levels.matches_pattern(_ISO_DATE)
    bound = Column.from_values([text]).to_numbers()[0]
    if np.isnan(bound):
        raise InputError(
            f"--where {condition.column}{condition.operator} takes one number, or a date such as "
            f"2024-01-31, not {text!r}"
        )
    return compare(levels.to_numbers(), bound)
