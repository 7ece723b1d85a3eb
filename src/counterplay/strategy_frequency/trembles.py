"""Which of the excluded actions a tremble selects.

By default each is equally likely. With numeric actions, a player who misses a contribution of 12
gives 11 more often than 0, so the probability may halve with every *half-distance* from the nearest
prescribed action.
"""

from typing import NamedTuple

import numpy as np

from counterplay.core.games import Labels
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.utils.arrays import Bools, Floats, Ints

_RELATIVE_HALF_DISTANCES = 2.0 ** np.arange(-7, 1.5, 0.5)
"""The values to try, as fractions of the range of the actions. A larger one is nearly uniform."""


class ObservedTrembles(NamedTuple):
    """The moves that a strategy excludes.

    Attributes:
        exclusions: The distinct sets of excluded actions, of shape (n_sets, n_actions).
        set_indices: Each tremble's row of `exclusions`, of shape (n_trembles,).
        actions: Each tremble's action, of shape (n_trembles,).
        subjects: Each tremble's subject, of shape (n_trembles,).
    """

    exclusions: Bools
    set_indices: Ints
    actions: Ints
    subjects: Ints

    @staticmethod
    def from_moves(is_excluded: Bools, actions: Ints, subjects: Ints) -> ObservedTrembles:
        """Build the table from `is_excluded`, of shape (n_trembles, n_actions)."""
        keys = np.packbits(is_excluded, axis=1)
        _, rows, set_indices = np.unique(keys, return_index=True, return_inverse=True, axis=0)
        return ObservedTrembles(is_excluded[rows], set_indices, actions, subjects)

    def compute_log_ratios(self, labels: Labels, half_distance: float, n_subjects: int) -> Floats:
        """Return each subject's log-likelihood ratio of `half_distance` to uniform trembles."""
        weights = compute_tremble_weights(self.exclusions, labels, half_distance)
        mean_weights = weights.sum(axis=1) / self.exclusions.sum(axis=1)
        ratios = weights[self.set_indices, self.actions] / mean_weights[self.set_indices]
        return np.bincount(self.subjects, np.log(ratios), n_subjects).astype(float)


def list_half_distances(labels: Labels) -> list[float]:
    """Return the half-distances to try for the actions `labels`: none unless they are ordinal."""
    values = parse_label_values(labels)
    return [] if values is None else (np.ptp(values) * _RELATIVE_HALF_DISTANCES).tolist()


def compute_tremble_weights(
    is_excluded: Bools, labels: Labels, half_distance: float | None
) -> Floats:
    """Return unnormalized probabilities, of the shape of `is_excluded`: (n_rows, n_actions)."""
    values = parse_label_values(labels)
    if half_distance is None or values is None:
        return is_excluded.astype(float)
    distances = np.full(is_excluded.shape, np.inf)
    for value, is_action_excluded in zip(values, is_excluded.T, strict=True):
        rows = ~is_action_excluded
        distances[rows] = np.minimum(distances[rows], abs(values - value))
    return is_excluded * np.exp2(-distances / half_distance)
