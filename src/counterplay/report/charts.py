"""Layout of line charts, in SVG user units. `templates/charts.html` renders them.

Ticks are multiples of 1, 2 or 5 times a power of ten. Matplotlib's `MaxNLocator` computes similar
ones, but importing Matplotlib would add 0.1 s to every report.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

BLUE = "#2a6fb0"
RED = "#c8552b"
GRAY = "#8794a1"
GOLD = "#d9a21b"
GREEN = "#3a9a6b"

_X_PADDING = 12
_TOP_MARGIN = 28
_BOTTOM_MARGIN = 44
_MAX_X_INTERVALS = 12
_MAX_Y_INTERVALS = 5
# These absorb rounding error, which would otherwise add a tick or select the next larger step.
_MIN_AXIS_RANGE = 1e-9
_STEP_TOLERANCE = 1e-3
_TICK_TOLERANCE = 1e-6


class Series(NamedTuple):
    label: str
    x: Sequence[float]
    y: Sequence[float]
    color: str
    dashed: bool = False


@dataclass(frozen=True)
class LineChart:
    series: Sequence[Series]
    x_title: str
    y_title: str
    y_format: str = "g"
    """The format specification of the y tick labels."""
    y_includes: Sequence[float] = ()
    """Values that the y axis must cover, in addition to the data."""
    has_integer_x: bool = True

    width: ClassVar[int] = 440
    height: ClassVar[int] = 250
    left_margin: ClassVar[int] = 46

    @property
    def legend(self) -> list[tuple[str, str]]:
        """The label and color of each series."""
        return [(series.label, series.color) for series in self.series]

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        """The coordinate and label of each tick."""
        values = (x for x in self._x_tick_values if x.is_integer() or not self.has_integer_x)
        return [(self._scale_x(x), f"{x:g}") for x in values]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        """The coordinate and label of each tick."""
        return [(self._scale_y(y), format(y, self.y_format)) for y in self._y_tick_values]

    def scale_points(self, series: Series) -> list[tuple[float, float]]:
        """Return the SVG coordinates of the points of `series`."""
        points = zip(series.x, series.y, strict=True)
        return [(self._scale_x(x), self._scale_y(y)) for x, y in points]

    @cached_property
    def _x_tick_values(self) -> list[float]:
        values = [x for series in self.series for x in series.x]
        return compute_ticks(min(values), max(values), _MAX_X_INTERVALS)

    @cached_property
    def _y_tick_values(self) -> list[float]:
        values = [*(y for series in self.series for y in series.y), *self.y_includes]
        return compute_ticks(min(values), max(values), _MAX_Y_INTERVALS)

    def _scale_x(self, x: float) -> float:
        left = self.left_margin + _X_PADDING
        return _scale_value(x, self._x_tick_values, left, self.width - _X_PADDING)

    def _scale_y(self, y: float) -> float:
        return _scale_value(y, self._y_tick_values, self.height - _BOTTOM_MARGIN, _TOP_MARGIN)


def compute_ticks(low: float, high: float, max_intervals: int) -> list[float]:
    """Return at least two ticks that cover [low, high], in about `max_intervals` steps at most."""
    axis_range = high - low if high - low > _MIN_AXIS_RANGE else 1.0
    min_step = axis_range / max_intervals
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    steps = (magnitude * factor for factor in (1, 2, 5, 10))
    step = next(step for step in steps if step >= min_step * (1 - _STEP_TOLERANCE))
    first = math.floor(low / step + _TICK_TOLERANCE)
    last = max(math.ceil(high / step - _TICK_TOLERANCE), first + 1)
    return [index * step for index in range(first, last + 1)]


def _scale_value(value: float, ticks: list[float], start: float, end: float) -> float:
    return round(float(np.interp(value, [ticks[0], ticks[-1]], [start, end])), 1)
