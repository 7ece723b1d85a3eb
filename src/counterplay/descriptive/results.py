"""The result of `summarize_log`."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from counterplay.core.clusters import Clusters
from counterplay.descriptive import formatting
from counterplay.descriptive.conditions import PREVIOUS_ROUND
from counterplay.descriptive.tables import GroupSummary
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.image_export import save_figure
from counterplay.utils.validation import make_unknown_name_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHART_CREATOR = "counterplay summary chart"
"""The `Creator` metadata of a saved chart, by which an earlier output is recognized."""


@dataclass(frozen=True, eq=False, repr=False)
class LogSummary:
    """Descriptive tables. `summary[title]` is one column, and `print(summary)` shows them all.

    Attributes:
        groups: The tables of each seat, group and outcome, in that order.
        by: The columns whose values make the groups.
        clusters: The units by which errors are clustered.
        supergame_column: The column that numbers the supergames, or None if their order does.
        notes: Exclusions and definitions that apply to the estimates.
    """

    groups: tuple[GroupSummary, ...]
    by: tuple[str, ...]
    clusters: Clusters
    supergame_column: str | None
    notes: tuple[str, ...]
    _printed_groups: tuple[GroupSummary, ...]
    """`groups`, with long series estimated over a few ranges."""

    def __getitem__(self, title: object) -> GroupSummary:
        by_title = {group.title: group for group in self.groups}
        if str(title) not in by_title:
            raise make_unknown_name_error("group", str(title), by_title)
        return by_title[str(title)]

    def __repr__(self) -> str:
        return formatting.format_text(
            self._printed_groups, ", ".join(self.by), self._list_footnotes()
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the estimates to built-in types.

        Returns:
            The keys "groups", "by", "clusters", "supergame_column" and "notes". Undefined numbers
            are NaN.
        """
        return {
            "groups": [group.to_dict() for group in self.groups],
            "by": list(self.by),
            "clusters": self.clusters.to_dict(),
            "supergame_column": self.supergame_column,
            "notes": list(self.notes),
        }

    def to_csv(self) -> str:
        """Format every estimate as a row of CSV, in full precision.

        Returns:
            Text with the columns group, seat, outcome, table and row, then those of `Statistic`.
        """
        return formatting.format_statistics_csv(self.groups)

    def to_latex(self) -> str:
        """Format the printed tables as LaTeX.

        Returns:
            A tabular environment for each table, and the notes. It needs the booktabs package.
        """
        return formatting.format_latex(
            self._printed_groups, ", ".join(self.by), self._list_footnotes()
        )

    def plot_chart(self) -> Figure:
        """Plot the means by supergame and by round, with confidence bands.

        Returns:
            A Matplotlib figure with a column for each series, and up to three groups in a row.

        Raises:
            InputError: There are too many groups for one figure.
        """
        from counterplay.descriptive.chart import plot_series  # imports Matplotlib

        caption = f"95% intervals, {self.clusters.format_description()}"
        has_errors = any(self._list_error_flags())
        return plot_series(self.groups, ", ".join(self.by), caption if has_errors else "")

    def save_chart(self, path: PathLike) -> None:
        """Save `plot_chart()`.

        Args:
            path: The file to write or replace. Its name ends in .png, .svg or .pdf.
        """
        save_figure(self.plot_chart(), path, CHART_CREATOR)

    def _list_error_flags(self) -> list[bool]:
        """Return whether each printed estimate has a standard error."""
        tables = [table for group in self._printed_groups for table in group.tables.values()]
        statistics = [item for table in tables for item in table.values() if item.moves]
        return [not math.isnan(item.standard_error) for item in statistics]

    def _list_footnotes(self) -> list[str]:
        lines = []
        has_error = self._list_error_flags()
        if any(has_error):
            lines.append(
                "Standard errors in parentheses and 95% intervals in brackets, "
                f"{self.clusters.format_description()}."
            )
        if not all(has_error):
            lines.append("An estimate from a single cluster, subject or match has no error.")
        if any(len(group.by_supergame) > 1 for group in self.groups):
            source = "the order of each subject's matches in the log"
            if self.supergame_column:
                source = f"the column {self.supergame_column}"
            lines.append(f"Supergames follow {source}. Their trend is within subjects.")
        if any(len(group.by_round) > 1 for group in self.groups):
            line = "The trend per round is within matches."
            if any(group.memory_one_title == PREVIOUS_ROUND for group in self.groups):
                line += " In a pair of moves, the subject's is first."
            lines.append(line)
        return [*lines, *self.notes]
