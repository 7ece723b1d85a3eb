"""Matplotlib figures in one style, rendered to reproducible SVG."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from counterplay.reproduce.experiment import SvgFigure

_STYLE: Any = {
    "axes.prop_cycle": "cycler(color=['#2a6fb0', '#c8552b', '#3a9a6b', '#d9a21b', '#7d5ba6'])",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text instead of paths keeps the files small
    "svg.hashsalt": "counterplay",  # element ids are otherwise random
}
# In inches.
_PANEL_WIDTH = 2.5
_LEGEND_WIDTH = 1.6
_MIN_WIDTH = 5.6
_HEIGHT = 2.8


class PanelRow:
    """A row of axes, one for each title, with a common y axis and the legend of the first."""

    def __init__(self, titles: Sequence[str], xlabel: str, ylabel: str, **options: Any) -> None:
        width = max(_PANEL_WIDTH * len(titles) + _LEGEND_WIDTH, _MIN_WIDTH)
        with rc_context(_STYLE):
            self.figure = Figure((width, _HEIGHT), layout="constrained")
            self.axes = self.figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
            for axes, title in zip(self.axes, titles, strict=True):
                axes.set(title=title, xlabel=xlabel, **options)
            self.axes[0].set_ylabel(ylabel)

    def render_svg(self, name: str) -> SvgFigure:
        """Add the legend and render the figure."""
        handles, labels = self.axes[0].get_legend_handles_labels()
        buffer = io.StringIO()
        with rc_context(_STYLE):
            if handles:
                self.figure.legend(handles, labels, loc="outside right center")
            self.figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return SvgFigure(name, buffer.getvalue())
