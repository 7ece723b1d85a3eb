"""Run-length encoded timelines of matches: both players' actions, and the model's state."""

from collections.abc import Sequence
from itertools import cycle, groupby, islice
from typing import NamedTuple

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.core.projection import project_log
from counterplay.core.statistics import Projection
from counterplay.diagrams.colors import format_css_color, make_palette
from counterplay.models.model import Model
from counterplay.utils.arrays import Ints

# What fits the width of the page, and about half of its height.
_MAX_TIMELINES = 8
_MAX_ROUNDS = 100
# The longest trajectories that are compared to find distinct ones.
_MAX_CANDIDATES = 10 * _MAX_TIMELINES
_STATE_COLORS = ("#eef1f4", "#d5dbe2", "#bcc5cf")


class ValueRun(NamedTuple):
    """Consecutive rounds with one value. `start` is an offset into the timeline."""

    start: int
    length: int
    label: str
    color: str


class Timeline(NamedTuple):
    """A window of one trajectory. `match_number` and `first_round` count from 1."""

    match_number: int
    first_round: int
    caption: str
    rows: list[list[ValueRun]]
    """One for each of `TimelineChart.row_titles`."""


class TimelineChart(NamedTuple):
    timelines: list[Timeline]
    round_count: int
    """The number of rounds that the full width represents."""
    legend: list[tuple[str, str]]
    """The label and color of each action."""
    row_titles: list[str]


def build_timeline_chart(log: Log, model: Model) -> TimelineChart:
    """Return timelines for a sample of `log`, with the most likely states under `model`."""
    view = log.view
    sample = log.take_trajectories(_select_trajectories(log))
    own_cooperation, other_cooperation = view.cooperation or (0, 0)
    own_colors = [format_css_color(color) for color in make_palette(view.own, own_cooperation)]
    other_colors = [
        format_css_color(color) for color in make_palette(view.other, other_cooperation)
    ]
    state_labels = [
        f"{title[:1]}{state}"
        for title, machine in model.list_components()
        for state in range(machine.n_states)
    ]
    state_colors = list(islice(cycle(_STATE_COLORS), len(state_labels)))
    states = model.compute_forecast(sample).states
    series: dict[str, tuple[Ints, Sequence[str], list[str]]] = {
        "other": (sample.other, view.other, other_colors),
        "player": (sample.chosen, view.own, own_colors),
        "state": (states, state_labels, state_colors),
    }
    _, game_states, game_labels, moves_earlier = sample.get_observations()
    if moves_earlier.any():  # An earlier mover's move is drawn in the round in which it was seen.
        signal = (view.projection or Projection()).signal
        contexts = project_log(sample, Projection(context=signal)).get_contexts()
        seen_moves = np.where(contexts < len(view.other), contexts, MISSING)
        series["other"] = seen_moves, view.other, other_colors
    if len(game_labels) > 1:
        game_colors = list(islice(cycle(_STATE_COLORS), len(game_labels)))
        series = {"game": (game_states, game_labels, game_colors)} | series

    timelines = []
    windows_per_trajectory = _MAX_TIMELINES // len(sample.lengths)
    for trajectory, length in enumerate(sample.lengths.tolist()):
        for start in _select_evenly(np.arange(0, length, _MAX_ROUNDS), windows_per_trajectory):
            window = sample.offsets[trajectory] + np.arange(start, min(start + _MAX_ROUNDS, length))
            caption = [sample.player[trajectory]] if len(log.players) > 1 else []
            if start > 0:
                caption.append(f"from round {start + 1:,}")
            rows = [
                _encode_runs(values[window], labels, colors)
                for values, labels, colors in series.values()
            ]
            match_number = sample.match[trajectory] + 1
            timelines.append(Timeline(match_number, start + 1, ", ".join(caption), rows))
    legend = dict.fromkeys(zip(view.own + view.other, own_colors + other_colors, strict=True))
    return TimelineChart(
        timelines, min(int(sample.lengths.max()), _MAX_ROUNDS), list(legend), list(series)
    )


def _select_trajectories(log: Log) -> Ints:
    """Return the indices of long, distinct trajectories, spread evenly through `log`."""
    index_by_actions: dict[bytes, int] = {}
    for trajectory in np.sort(np.argsort(-log.lengths, kind="stable")[:_MAX_CANDIDATES]):
        start = log.offsets[trajectory]
        window = slice(start, start + min(log.lengths[trajectory], _MAX_ROUNDS))
        actions = log.own[window].tobytes() + log.other[window].tobytes()
        index_by_actions.setdefault(actions, trajectory)
    return _select_evenly(np.array(list(index_by_actions.values())), _MAX_TIMELINES)


def _select_evenly(values: Ints, max_count: int) -> Ints:
    return values[np.linspace(0, len(values) - 1, min(max_count, len(values))).astype(int)]


def _encode_runs(values: Ints, labels: Sequence[str], colors: Sequence[str]) -> list[ValueRun]:
    runs = []
    start = 0
    for value, group in groupby(values.tolist()):
        length = len(list(group))
        if value != MISSING:
            runs.append(ValueRun(start, length, labels[value], colors[value]))
        start += length
    return runs
