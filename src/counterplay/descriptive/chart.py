"""Means by supergame and by round, with confidence bands."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from counterplay.descriptive.binning import parse_midpoint
from counterplay.descriptive.formatting import arrange_columns, list_varying_series
from counterplay.descriptive.outcomes import MEAN_ACTION
from counterplay.descriptive.tables import GroupSummary, Table
from counterplay.utils.errors import InputError

# Okabe and Ito's colors suit color-blind readers, and the line styles suit print. More than three
# bands in one plot would hide each other.
_LINE_STYLES = (("#0072b2", "solid"), ("#d55e00", "dashed"), ("#009e73", "dashdot"))
_AXES_LABELS = {
    "first_round_by_supergame": ("First round, by supergame", "supergame"),
    "by_supergame": ("By supergame", "supergame"),
    "by_round": ("By round", "round"),
}
_MAX_ROWS = 40
"""A taller image takes minutes to lay out."""
_MAX_MARKERS = 25
_MAX_LABEL_WIDTH = 24
# Sizes in inches. The margins hold the legends, the titles and the caption.
_PLOT_WIDTH = 3.6
_PLOT_HEIGHT = 2.6
_HORIZONTAL_MARGIN = 1.8
_VERTICAL_MARGIN = 0.5


def plot_series(groups: Sequence[GroupSummary], legend_title: str, caption: str) -> Figure:
    """Return a figure with a column for each series, and a row for every three of `groups`."""
    rows = list(arrange_columns(groups, len(_LINE_STYLES)))
    if len(rows) > _MAX_ROWS:
        raise InputError(
            f"The chart would have {len(rows)} rows; the limit is {_MAX_ROWS}. Use fewer groups"
        )
    series_names = list_varying_series(groups) or ["by_round"]
    width = len(series_names) * _PLOT_WIDTH + _HORIZONTAL_MARGIN
    figure = Figure((width, len(rows) * _PLOT_HEIGHT + _VERTICAL_MARGIN), layout="constrained")
    grid = figure.subplots(len(rows), len(series_names), sharex="col", squeeze=False)
    for row_axes, (title, headings, members) in zip(grid, rows, strict=True):
        comparable_groups = [group for group in groups if group.seat == members[0].seat]
        for axes, name in zip(row_axes, series_names, strict=True):
            lines = [
                _plot_line(axes, group.tables[name], *style)
                for group, style in zip(members, _LINE_STYLES, strict=False)
            ]
            axes.set_ylim(_choose_limits(comparable_groups))
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.3)
        row_axes[0].set_ylabel(textwrap.fill(title, _MAX_LABEL_WIDTH), parse_math=False)
        if len(groups) > 1:
            labels = [textwrap.fill(text, _MAX_LABEL_WIDTH, max_lines=3) for text in headings]
            legend = row_axes[-1].legend(
                lines,
                labels,
                title=legend_title,
                loc="center left",
                bbox_to_anchor=(1, 0.5),
                frameon=False,
            )
            for text in [legend.get_title(), *legend.get_texts()]:
                text.set_parse_math(False)
    for column, name in enumerate(series_names):
        grid[0, column].set_title(_AXES_LABELS[name][0])
        grid[-1, column].set_xlabel(_AXES_LABELS[name][1])
    figure.supxlabel(caption, size="small", parse_math=False)
    return figure


def _plot_line(axes: Axes, series: Table, color: str, line_style: str) -> Line2D:
    positions = [parse_midpoint(label) for label in series]
    values, _, lows, highs = np.reshape([item[:4] for item in series.values()], (-1, 4)).T
    axes.fill_between(positions, lows, highs, color=color, alpha=0.15, linewidth=0)
    if len(series) == 1:  # a band needs two points
        axes.vlines(positions, lows, highs, color=color, alpha=0.4)
    marker = "o" if len(series) <= _MAX_MARKERS else ""
    return axes.plot(positions, values, color=color, linestyle=line_style, marker=marker, ms=3)[0]


def _choose_limits(groups: Sequence[GroupSummary]) -> tuple[float, float]:
    """Return limits that show every mean, and all but the widest intervals, with a margin."""
    low = 0.0
    high = 1.0
    if groups[0].outcome == MEAN_ACTION:
        series = [table for group in groups for table in (group.by_supergame, group.by_round)]
        series += [group.first_round_by_supergame for group in groups]
        points = [item for table in series for item in table.values()]
        half_widths = [item.high - item.value for item in points if item.high > item.value]
        padding = 2 * float(np.median(half_widths or [0]))
        low = min(item.value for item in points) - padding
        high = max(item.value for item in points) + padding
    margin = 0.03 * (high - low or 1)
    return low - margin, high + margin
