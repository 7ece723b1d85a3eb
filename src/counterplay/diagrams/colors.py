"""A color for each action, the same in every figure and light enough to be a text background."""

import numpy as np

from counterplay.core.games import Labels
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.utils.arrays import Floats

# Blue and orange come first, because color-blind readers can distinguish them.
_CATEGORICAL_COLORS = (
    "86b8e6 f2a07b 9ad0a8 f0d474 c5a9dd 8fd5d8 eea9c6 c9b79c bfcf7a aab4c0 "
    "d3e5f7 fbd9c8 5fb07a d9a93c 9d86d0 4fb3b8 dd7a8c a58d6a e6f0b8 7f93d6"
)
_DIVERGING_COLORS = "ee8f66 f6e7c8 76ade0"


def make_palette(labels: Labels, cooperation: int | None = None) -> Floats:
    """Return RGB values from 0 to 255, of shape (n_actions, 3).

    Numeric `labels` get a diverging scale on which high values are blue. Otherwise the colors are
    categorical, and the action with the index `cooperation` is blue.
    """
    values = parse_label_values(labels)
    if values is not None:
        positions = values.argsort().argsort() / (len(values) - 1)
        channels = _parse_colors(_DIVERGING_COLORS).T
        return np.array([np.interp(positions, [0, 0.5, 1], channel) for channel in channels]).T
    colors = np.resize(_parse_colors(_CATEGORICAL_COLORS), (len(labels), 3))
    return colors[::-1] if cooperation == 1 else colors


def format_css_color(color: Floats) -> str:
    """Return an RGB `color` in the form "#86b8e6"."""
    return "#" + bytes(color.round().astype(np.uint8)).hex()


def _parse_colors(hex_codes: str) -> Floats:
    return np.array(list(bytes.fromhex(hex_codes)), dtype=float).reshape(-1, 3)
