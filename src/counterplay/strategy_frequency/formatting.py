"""Tables of strategy shares as text, LaTeX, CSV and HTML."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from counterplay.strategy_frequency.groups import GroupShares
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.table_export import escape_latex, format_csv

CSV_HEADER = "group,kind,name,value,standard_error,low,high"
POSTERIORS_HEADER = "group,subject,strategy,probability"
_N_HEADLINE_STRATEGIES = 3


class EstimateCell(NamedTuple):
    """A formatted value and its standard error in parentheses. Either may be empty."""

    value: str = ""
    error: str = ""


class SharesTable(NamedTuple):
    """A table with a column for each group.

    Attributes:
        headings: The column headings.
        sections: The shares, any other parameters, and the totals. Each section maps a row's label
            to its cells.
    """

    headings: list[str]
    sections: list[dict[str, list[EstimateCell]]]


def build_shares_table(
    groups: Sequence[GroupShares], is_bootstrapped: bool, cluster_label: str | None
) -> SharesTable:
    """Tabulate `groups`. A share of 0 or 1 shows a standard error only if `is_bootstrapped`."""
    shares = [_format_shares(group, is_bootstrapped) for group in groups]
    parameters = [
        {label: _format_estimate(*estimate) for label, estimate in group.parameters.items()}
        for group in groups
    ]
    totals = [_format_totals(group, cluster_label) for group in groups]
    sections = [_join_columns(columns) for columns in (shares, parameters, totals) if any(columns)]
    return SharesTable([_get_heading(group) for group in groups], sections)


def _get_heading(group: GroupShares) -> str:
    return "all" if group.group is None else group.group


def _format_shares(group: GroupShares, is_bootstrapped: bool) -> dict[str, EstimateCell]:
    cells = {}
    for name, share in group.shares.items():
        has_error = is_bootstrapped or 0 < share < 1
        cells[name] = _format_estimate(share, group.standard_errors[name] if has_error else None)
    return cells


def _format_totals(group: GroupShares, cluster_label: str | None) -> dict[str, EstimateCell]:
    cells = {cluster_label: EstimateCell(f"{group.clusters:,}")} if cluster_label else {}
    return cells | {
        "subjects": EstimateCell(f"{group.subjects:,}"),
        "moves": EstimateCell(f"{group.moves:,}"),
        "log-likelihood": EstimateCell(f"{group.log_likelihood:.2f}"),
    }


def _format_estimate(value: float, error: float | None) -> EstimateCell:
    if error is None:
        return EstimateCell(f"{value:.3f}")
    return EstimateCell(f"{value:.3f}", "(?)" if math.isnan(error) else f"({error:.3f})")


def _join_columns(columns: Sequence[Mapping[str, EstimateCell]]) -> dict[str, list[EstimateCell]]:
    """Outer-join the columns on their labels, in order of first appearance."""
    labels = dict.fromkeys(chain.from_iterable(columns))
    return {label: [column.get(label, EstimateCell()) for column in columns] for label in labels}


def format_text(table: SharesTable) -> str:
    """Return aligned plain text, with a blank line between sections."""
    from counterplay.utils.text_table import format_table  # imports Rich

    header = ["", *chain.from_iterable(map(EstimateCell, table.headings))]
    rows = [header]
    for section in table.sections:
        rows += [[label, *chain.from_iterable(cells)] for label, cells in section.items()]
        rows.append([])
    value_columns = range(1, len(header), 2)
    error_columns = range(2, len(header), 2)
    return "\n".join(format_table(rows[:-1], right_aligned=value_columns, narrow_gap=error_columns))


def format_latex(table: SharesTable) -> str:
    """Return a tabular environment that needs the booktabs package."""
    headings = [escape_latex(heading) for heading in table.headings]
    lines = [r"\begin{tabular}{l" + "c" * len(headings) + "}", r"\toprule"]
    lines.append(_format_latex_row("", headings))
    for section in table.sections:
        lines.append(r"\midrule")
        for label, cells in section.items():
            values = [cell.value.replace("-", "$-$") for cell in cells]
            errors = [cell.error for cell in cells]
            lines.append(_format_latex_row(label, values))
            if any(errors):
                lines.append(_format_latex_row("", errors))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _format_latex_row(label: str, cells: Iterable[str]) -> str:
    return " & ".join([escape_latex(label), *cells]) + r" \\"


def format_estimates_csv(groups: Sequence[GroupShares]) -> str:
    """Return CSV with a row for each share, parameter and total, in full precision."""
    rows: list[Sequence[object]] = []
    for group in groups:
        heading = _get_heading(group)
        for name, share in group.shares.items():
            error = group.standard_errors[name]
            rows.append((heading, "share", name, share, error, *group.intervals[name]))
        for name, estimate in group.parameters.items():
            rows.append((heading, "parameter", name, *estimate, "", ""))
        if group.clusters:
            rows.append((heading, "total", "clusters", group.clusters, "", "", ""))
        for name in ("subjects", "moves", "log_likelihood"):
            rows.append((heading, "total", name, getattr(group, name), "", "", ""))
    return format_csv(CSV_HEADER, rows)


def format_posteriors_csv(groups: Sequence[GroupShares]) -> str:
    """Return CSV with a row for each subject and strategy."""
    rows = (
        (_get_heading(group), subject, name, probability)
        for group in groups
        for subject, posterior in group.posteriors.items()
        for name, probability in posterior.items()
    )
    return format_csv(POSTERIORS_HEADER, rows)


def write_html(
    path: PathLike,
    table: SharesTable,
    groups: Sequence[GroupShares],
    *,
    footnotes: Sequence[str],
    diagram_svg: str | None,
    log_summary: Sequence[str],
) -> None:
    """Write a self-contained page. The first footnote goes under `table`, the rest at the top."""
    from counterplay.utils.html_page import write_page  # imports Jinja

    n_subjects = sum(group.subjects for group in groups)
    expected_subjects: defaultdict[str, float] = defaultdict(float)
    for group in groups:
        for name, share in group.shares.items():
            expected_subjects[name] += share * group.subjects
    ranking = sorted(expected_subjects.items(), key=lambda item: item[1], reverse=True)
    write_page(
        path,
        "counterplay.strategy_frequency",
        "shares.html",
        n_subjects=n_subjects,
        largest_shares=[
            (name, count / n_subjects) for name, count in ranking[:_N_HEADLINE_STRATEGIES] if count
        ],
        groups=list(zip(table.headings, groups, strict=True)),
        table=table,
        footnotes=footnotes,
        diagram_svg=diagram_svg,
        log_summary=log_summary,
    )
