"""Descriptive tables as text, LaTeX and CSV."""

import math
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from statistics import median_high
from typing import NamedTuple

from counterplay.descriptive.binning import parse_midpoint
from counterplay.descriptive.estimation import Statistic
from counterplay.descriptive.tables import ALL_ROUNDS, FIRST_ROUND, SERIES_NAMES, GroupSummary
from counterplay.utils.table_export import escape_latex, format_csv
from counterplay.utils.text_format import escape_control_characters
from counterplay.utils.text_table import format_table

CSV_HEADER = ",".join(["group", "seat", "outcome", "table", "row", *Statistic._fields])
LATEX_HEADER = "% Made with counterplay summarize. It needs the booktabs package."
LATEX_ENDING = "\\par\\endgroup\n"

_TABLE_TITLES = {
    "by_state": "by state",
    "first_round_by_supergame": "first round, by supergame",
    "by_supergame": "by supergame",
    "by_round": "by round",
}
_MAX_COLUMNS = 6
"""More would not fit a page."""
_FALLBACK_TERMINAL_SIZE = (160, 24)
"""Output that does not go to a terminal has room for all of `_MAX_COLUMNS`."""
_MAX_NOTE_WIDTH = 100
_MIN_DECIMALS = 3
_MAX_DECIMALS = 8
"""A number that needs more is a rounding error."""


class ColumnSet(NamedTuple):
    """Columns that can be compared: the groups of one outcome, or the outcomes of one group."""

    title: str
    headings: list[str]
    groups: list[GroupSummary]


class _Cell(NamedTuple):
    """Formatted numbers. Each may be empty."""

    value: str = ""
    error: str = ""
    interval: str = ""


class _PrintedTable(NamedTuple):
    title: str
    headings: list[str]
    sections: list[dict[str, list[_Cell]]]
    """Each maps a row's label to its cells."""


def arrange_columns(groups: Sequence[GroupSummary], max_count: int) -> Iterator[ColumnSet]:
    """Divide `groups` by seat and outcome, and then evenly into sets of at most `max_count`."""
    compares_outcomes = all(group.group is None for group in groups)
    sets: dict[tuple[int | None, str | None], list[GroupSummary]] = {}
    for group in groups:
        sets.setdefault((group.seat, None if compares_outcomes else group.outcome), []).append(
            group
        )
    for (seat, _), members in sets.items():
        has_several_outcomes = compares_outcomes and len(members) > 1
        title = "share" if has_several_outcomes else members[0].outcome
        title = title[0].upper() + title[1:] + ("" if seat is None else f" in seat {seat}")
        size = math.ceil(len(members) / math.ceil(len(members) / max_count))
        for batch in batched(members, size, strict=False):
            if has_several_outcomes:
                headings = [group.outcome.removeprefix("share of ") for group in batch]
            else:
                headings = ["all" if group.group is None else group.group for group in batch]
            yield ColumnSet(title, headings, list(batch))


def list_varying_series(groups: Sequence[GroupSummary]) -> list[str]:
    """Return the names of the series that have several points and do not repeat another."""
    has_supergames = any(len(group.by_supergame) > 1 for group in groups)
    has_rounds = any(len(group.by_round) > 1 for group in groups)
    is_shown = (has_supergames and has_rounds, has_supergames, has_rounds)
    return [name for name, shown in zip(SERIES_NAMES, is_shown, strict=True) if shown]


def _build_tables(groups: Sequence[GroupSummary], max_columns: int) -> Iterator[_PrintedTable]:
    """Yield the overviews, and then the tables of conditional means."""
    series_names = list_varying_series(groups)
    column_sets = list(arrange_columns(groups, max_columns))
    for title, headings, members in column_sets:
        means = _format_rows(members, "means")
        if "by_supergame" not in series_names:
            means = {label: means[label] for label in (ALL_ROUNDS, FIRST_ROUND) if label in means}
        trends = {
            f"trend {label}" if label.startswith("per ") else label: row
            for label, row in _format_rows(members, "trends").items()
        }
        counts = {
            name: [_Cell(f"{getattr(group.overall, name):,}") for group in members]
            for name in ("subjects", "clusters", "moves")
        }
        yield _PrintedTable(title, headings, [rows for rows in (means, trends, counts) if rows])
    for name in ("memory_one", "by_state", *series_names):
        for title, headings, members in column_sets:
            if rows := _format_rows(members, name):
                subtitle = _TABLE_TITLES.get(name) or f"by {members[0].memory_one_title}"
                yield _PrintedTable(f"{title}, {subtitle}", headings, [rows])


def _format_rows(groups: Sequence[GroupSummary], table_name: str) -> dict[str, list[_Cell]]:
    """Outer-join one table of each group, without the rows that have no moves."""
    tables = [group.tables.get(table_name, {}) for group in groups]
    labels = list(dict.fromkeys(chain.from_iterable(tables)))
    if table_name in SERIES_NAMES:
        labels.sort(key=parse_midpoint)
    rows = {}
    for label in labels:
        statistics = [table.get(label, Statistic()) for table in tables]
        values = [statistic.value for statistic in statistics if statistic.moves]
        if values:
            decimals = _choose_decimals(values) if table_name == "trends" else _MIN_DECIMALS
            rows[label] = [_format_cell(statistic, decimals) for statistic in statistics]
    return rows


def _choose_decimals(values: Sequence[float]) -> int:
    """Return enough decimals for two significant digits of a typical one of `values`."""
    magnitudes = [abs(value) for value in values if abs(value) >= 10**-_MAX_DECIMALS]
    return max(_MIN_DECIMALS, 1 - math.floor(math.log10(median_high(magnitudes or [1]))))


def _format_cell(statistic: Statistic, decimals: int) -> _Cell:
    if not statistic.moves:
        return _Cell()
    value, error, low, high = (f"{number:z.{decimals}f}" for number in statistic[:4])
    if math.isnan(statistic.standard_error):
        return _Cell(value)
    return _Cell(value, f"({error})", f"[{low}, {high}]")


def format_text(groups: Sequence[GroupSummary], stub: str, footnotes: Sequence[str]) -> str:
    """Return tables that fit the terminal. `stub` precedes the headings of their columns."""
    width = shutil.get_terminal_size(_FALLBACK_TERMINAL_SIZE).columns
    for max_columns in range(_MAX_COLUMNS, 0, -1):
        lines = _format_text_tables(_build_tables(groups, max_columns), stub)
        if max(map(len, lines)) <= width:
            break
    notes = [textwrap.fill(note, min(width, _MAX_NOTE_WIDTH)) for note in footnotes]
    return "\n".join([*lines, *notes])


def _format_text_tables(tables: Iterable[_PrintedTable], stub: str) -> list[str]:
    """Return aligned lines. Each interval is on the line below its estimate."""
    lines = []
    for table in tables:
        rows = [[stub, *table.headings]]
        for index, section in enumerate(table.sections):
            rows += [[]] if index else []
            for label, cells in section.items():
                rows.append([label, *(f"{cell.value} {cell.error}".strip() for cell in cells)])
                if any(cell.interval for cell in cells):
                    rows.append(["", *(cell.interval for cell in cells)])
        value_columns = range(1, len(table.headings) + 1)
        title = escape_control_characters(table.title)
        lines += [title, *format_table(rows, right_aligned=value_columns), ""]
    return lines


def format_latex(groups: Sequence[GroupSummary], stub: str, footnotes: Sequence[str]) -> str:
    """Return a tabular environment for each table, and then a paragraph of notes."""
    lines = [LATEX_HEADER, r"\begingroup\small\setlength{\tabcolsep}{4pt}"]
    for table in _build_tables(groups, _MAX_COLUMNS):
        n_columns = len(table.headings)
        lines += [r"\noindent\begin{tabular}{l" + "c" * n_columns + "}"]
        title = rf"\textbf{{{escape_latex(table.title)}}}"
        lines += [rf"\multicolumn{{{n_columns + 1}}}{{l}}{{{title}}} \\", r"\toprule"]
        lines.append(_format_latex_row(stub, [escape_latex(text) for text in table.headings]))
        for section in table.sections:
            lines.append(r"\midrule")
            for label, cells in section.items():
                lines += _format_latex_estimates(label, cells)
        lines += [r"\bottomrule", r"\end{tabular}", r"\par\bigskip"]
    notes = escape_latex(" ".join(footnotes))
    return "\n".join([*lines, rf"\noindent\footnotesize {notes}{LATEX_ENDING}"])


def _format_latex_estimates(label: str, cells: Sequence[_Cell]) -> list[str]:
    values = [cell.value.replace("-", "$-$") for cell in cells]
    lines = [_format_latex_row(label, values)]
    if any(cell.error for cell in cells):
        intervals = [cell.interval and rf"{{\scriptsize ${cell.interval}$}}" for cell in cells]
        lines.append(_format_latex_row("", [cell.error for cell in cells]))
        lines.append(_format_latex_row("", intervals))
    return lines


def _format_latex_row(label: str, cells: Sequence[str]) -> str:
    return " & ".join([escape_latex(label), *cells]) + r" \\"


def format_statistics_csv(groups: Sequence[GroupSummary]) -> str:
    """Return CSV with a row for each statistic that has moves."""
    rows = (
        (
            "all" if group.group is None else group.group,
            group.seat,
            group.outcome,
            name,
            label,
            *row,
        )
        for group in groups
        for name, table in group.tables.items()
        for label, row in table.items()
        if row.moves
    )
    return format_csv(CSV_HEADER, rows)
