"""Which short sequences the partner tried, and how much it randomized.

Off-policy evaluation needs overlap: the logged partner must have had a chance of playing what the
response plays. Against a partner that follows a rule, several models fit equally well, and they
differ on the sequences that the rule never produces.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from counterplay.core.log import MISSING, Log
from counterplay.utils.arrays import Ints, combine_keys

_MAX_WINDOW_ROUNDS = 4
_MAX_WINDOWS = 100
"""With more actions the windows are shorter, so that a log of usual length can cover them."""
_MIN_MOVES_PER_CONTEXT = 8
"""With fewer, the conditional entropy given two rounds would be badly underestimated."""


class Coverage(NamedTuple):
    """What the partner tried.

    A window of its actions is a number in base `n_other` + 1, with the latest action last. The
    digit is the action + 1, or 0 before the first round, so that openings are windows too.

    Attributes:
        window_counts: How often the player was observed after each window, of shape (n_windows,).
        excitation: The conditional entropy of the partner's action given the last rounds, from 0
            if it follows a rule to 1 if it is uniformly random.
    """

    window_counts: Ints
    excitation: float


def measure_coverage(log: Log) -> Coverage:
    """Return the coverage of `log`, which must have a single view."""
    n_own, n_other = log.view.shape
    base = n_other + 1
    depth = int(np.clip(np.log(_MAX_WINDOWS) / np.log(base), 1, _MAX_WINDOW_ROUNDS))
    rounds = log.rounds

    def get_digits(moves: Ints, lag: int) -> Ints:
        return np.where(rounds >= lag, np.roll(moves, lag).astype(np.int64) + 1, 0)

    windows = np.zeros(log.n_moves, dtype=np.int64)
    is_observed = log.chosen != MISSING
    for lag in range(depth, 0, -1):
        digits = get_digits(log.other, lag)
        windows = windows * base + digits
        is_observed &= (digits > 0) | (rounds < lag)
    window_counts = np.bincount(windows[is_observed], minlength=base**depth)

    lags = (1, 2) if (n_own * n_other) ** 2 * _MIN_MOVES_PER_CONTEXT <= log.n_moves else (1,)
    contexts = combine_keys(*(get_digits(moves, k) for moves in (log.own, log.other) for k in lags))
    is_played = log.other != MISSING
    outcomes = combine_keys(contexts, log.other + 1)
    entropy = _compute_entropy(outcomes[is_played]) - _compute_entropy(contexts[is_played])
    excitation = entropy / np.log(n_other) if n_other > 1 else 1.0
    return Coverage(window_counts, float(np.clip(excitation, 0, 1)))


def decode_window(window: int, n_other: int) -> list[int]:
    """Return the actions of `window`, earliest first. An opening has fewer than the full depth."""
    actions: list[int] = []
    while window:
        window, digit = divmod(window, n_other + 1)
        actions.insert(0, digit - 1)
    return actions


def _compute_entropy(keys: Ints) -> float:
    _, counts = np.unique(keys, return_counts=True)
    return float(entr(counts / len(keys)).sum())
