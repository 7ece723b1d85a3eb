"""The moving-average predictor, a baseline in Mescheder (2011)."""

import numpy as np

from counterplay.core.log import Log
from counterplay.utils.arrays import Floats, normalize_rows
from counterplay.utils.validation import validate_int

DEFAULT_WINDOW = 100


def moving_average(log: Log, window: int = DEFAULT_WINDOW) -> Floats:
    """Predict each move by the action frequencies in the preceding rounds of its match.

    Args:
        log: The moves to predict.
        window: The number of preceding rounds to count.

    Returns:
        Probabilities of shape (n_moves, n_actions), uniform where no action precedes the move.

    Raises:
        InputError: If `window` is not a positive integer.
    """
    window = validate_int("window", window, minimum=1)
    n_actions = len(log.view.own)
    is_chosen = log.chosen[:, None] == np.arange(n_actions)
    cumulative_counts = np.r_[np.zeros((1, n_actions)), is_chosen.cumsum(axis=0)]
    window_starts = np.arange(log.n_moves) - np.minimum(log.rounds, window)
    counts = cumulative_counts[:-1] - cumulative_counts[window_starts]
    return normalize_rows(np.where(counts.any(axis=1, keepdims=True), counts, 1.0))
