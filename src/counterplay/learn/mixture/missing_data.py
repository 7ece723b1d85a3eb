"""Removal of trajectories that carry no information about a subject's component."""

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError


def count_observed_moves(log: Log) -> Ints:
    """Return the number of moves that are not missing, shape (n_trajectories,)."""
    return np.add.reduceat(log.chosen != MISSING, log.offsets[:-1], dtype=np.int64)


def drop_unobserved_trajectories(log: Log) -> Log:
    """Return `log` without the trajectories whose moves are all missing.

    They leave the likelihood unchanged, but would inflate the number of subjects.
    """
    is_observed = count_observed_moves(log) > 0
    if not is_observed.any():
        raise InputError("Every move is missing, so there is nothing to estimate")
    return log if is_observed.all() else log.take_trajectories(is_observed)
