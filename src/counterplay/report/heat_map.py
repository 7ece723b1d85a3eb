"""A heat map of a tournament's mean payoffs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from counterplay.tournaments.results import Tournament
from counterplay.utils.arrays import Floats
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.image_export import save_figure

CREATOR = "counterplay heat map"
"""The `Creator` metadata of a saved image, by which an earlier output is recognized."""

# Beyond these sizes, the text would overlap.
_MAX_TICK_LABELS = 60
_MAX_ANNOTATED_SIZE = 20
_MAX_LABEL_LENGTH = 32
# Sizes in inches. The margins hold the labels and the color bar.
_ANNOTATED_CELL_SIZE = 0.5
_PLAIN_CELL_SIZE = 0.2
_MATRIX_SIZE_LIMITS = (1.2, 12)
_HORIZONTAL_MARGIN = 3.2
_VERTICAL_MARGIN = 2.2
# Viridis is light enough for black text above this fraction of its range.
_BLACK_TEXT_THRESHOLD = 0.6


def heat_map(result: Tournament) -> Figure:
    """Plot the mean payoff per round of each player against each opponent.

    With more than two seats, that opponent takes one other seat, and the pool fills the rest.

    Args:
        result: A result of `counterplay.tournament`.

    Returns:
        A Matplotlib figure whose image has shape (n_players, n_opponents). Rows are in order of
        rank. Columns are in the same order in a round robin, and otherwise in descending order of
        the payoff earned against them.
    """
    rows = [result.names.index(standing.name) for standing in result.ranking]
    is_round_robin = len(result.schedule.roster) == len(rows)
    columns = rows if is_round_robin else np.argsort(-result.mean_payoffs.mean(axis=0)).tolist()
    payoffs = result.mean_payoffs[np.ix_(rows, columns)]

    is_annotated = max(payoffs.shape) <= _MAX_ANNOTATED_SIZE
    cell_size = _ANNOTATED_CELL_SIZE if is_annotated else _PLAIN_CELL_SIZE
    height, width = np.clip(np.array(payoffs.shape) * cell_size, *_MATRIX_SIZE_LIMITS)
    figure = Figure((width + _HORIZONTAL_MARGIN, height + _VERTICAL_MARGIN), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(payoffs, cmap="viridis", aspect="auto"), label="payoff a round")
    axes.set_title(result.rules.game.name, parse_math=False)
    axes.set_ylabel("player, by rank")
    axes.set_xlabel("opponent" if result.schedule.n_seats == 2 else "opponent in one other seat")
    if len(rows) <= _MAX_TICK_LABELS:
        labels = [_abbreviate_name(result.names[row]) for row in rows]
        axes.set_yticks(range(len(rows)), labels, parse_math=False)
    if len(columns) <= _MAX_TICK_LABELS:
        labels = [_abbreviate_name(result.opponents[column]) for column in columns]
        rotation: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(columns)), labels, parse_math=False, **rotation)
    if is_annotated:
        _annotate_cells(axes, payoffs)
    return figure


def save_heat_map(result: Tournament, path: PathLike) -> None:
    """Save `heat_map(result)` in the format that the suffix of `path` names."""
    save_figure(heat_map(result), path, CREATOR)


def _annotate_cells(axes: Axes, payoffs: Floats) -> None:
    threshold = payoffs.min() + _BLACK_TEXT_THRESHOLD * np.ptp(payoffs)
    for (row, column), payoff in np.ndenumerate(payoffs):
        color = "black" if payoff > threshold else "white"
        text = f"{payoff:.2f}" if abs(payoff) < 10 else f"{payoff:.3g}"
        axes.text(column, row, text, ha="center", va="center", color=color, size=8)


def _abbreviate_name(name: str) -> str:
    if len(name) <= _MAX_LABEL_LENGTH:
        return name
    half_length = _MAX_LABEL_LENGTH // 2
    return f"{name[:half_length]}…{name[-half_length:]}"
