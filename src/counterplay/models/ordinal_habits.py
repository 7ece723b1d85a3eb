"""A subject's habits when actions are ordered: a conditional logit with no term for each action.

As in `history_logit`, the mixture's log-probability is the first regressor, and the others are
computed from the subject's earlier rounds. A bias for each action and history would have thousands
of coefficients here, so the regressors use the actions' order instead: counts are smoothed over
neighboring actions, and an action is compared with recent moves by its distance from them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.history_features import lag_moves
from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.models.action_mapping import map_actions
from counterplay.models.history_logit import compute_running_sums
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows
from counterplay.utils.errors import InputError

N_REGRESSORS = 24
"""The number of arrays that `compute_regressors` yields."""
_SLOW_DECAY = 0.9
_FAST_DECAY = 0.6
_PSEUDO_COUNT = 0.5
"""Jeffreys' prior, which keeps the logarithm of a count finite."""
_BANDWIDTH = 0.1
"""That of the Laplace kernel over actions, as a share of their range."""
_SMOOTHED_PSEUDO_COUNT = 0.1
"""Smaller than `_PSEUDO_COUNT`, because the kernel spreads a count over several actions."""
_DISTANCE_SCALE = 3.0
"""Gives distances the spread of the other regressors, so that one prior suits all weights."""
_MIN_PROBABILITY = 1e-9
"""Keeps the logarithm of the mixture's prediction finite."""


@dataclass(frozen=True, eq=False)
class OrdinalHabits:
    """The coefficients of the conditional logit, of shape (N_REGRESSORS,)."""

    weights: Floats

    def validate_shape(self, shape: tuple[int, int]) -> None:
        """Raise InputError unless there is a weight for each regressor. Any `shape` fits."""
        if self.weights.shape != (N_REGRESSORS,):
            raise InputError(
                f"ordinal_habits must have {N_REGRESSORS} weights, not {len(self.weights)}"
            )

    def predict(
        self, log: Log, view: SeatView, is_first_move: Bools, mixture_probabilities: Floats
    ) -> Floats:
        """Return corrected probabilities. The arguments are those of `compute_regressors`."""
        regressors = compute_regressors(log, view, is_first_move, mixture_probabilities)
        logits = np.zeros_like(mixture_probabilities)
        for weight, regressor in zip(self.weights, regressors, strict=True):
            logits += weight * regressor
        return normalize_rows(np.exp(logits - logits.max(axis=1, keepdims=True)))


def compute_regressors(
    log: Log, view: SeatView, is_first_move: Bools, mixture_probabilities: Floats
) -> Iterator[Floats]:
    """Yield N_REGRESSORS arrays of shape (n_moves, n_own), from each subject's earlier rounds.

    Args:
        log: The moves as the model observes them, ordered as by `order_by_subject`.
        view: The model's view, whose actions are the columns.
        is_first_move: Marks each subject's first move, of shape (n_moves,).
        mixture_probabilities: The types' prediction, of shape (n_moves, n_own).
    """
    n_actions = len(view.own)
    values = parse_label_values(view.own)
    positions = _scale_to_unit_range(np.arange(float(n_actions)) if values is None else values)
    differences = positions - positions[:, None]
    kernel = normalize_rows(np.exp(-np.abs(differences) / _BANDWIDTH))
    chosen = np.r_[map_actions(log.view, view)[0], MISSING][log.chosen]
    last_moves = lag_moves(log, chosen)
    contexts = lag_moves(log, log.other) + 1 if log.context is None else log.context
    no_contexts = np.zeros_like(chosen)

    def sum_history(summands: Floats, decay: float, groups: Ints = no_contexts) -> Floats:
        return compute_running_sums(summands, groups.astype(np.int64), is_first_move, decay)

    def look_up(rows: Floats, moves: Ints) -> Floats:
        """Return the row of each move, and zeros for a missing one."""
        return np.vstack([rows, np.zeros(n_actions)])[moves]

    indicators = look_up(np.eye(n_actions), chosen)
    means = np.where((chosen != MISSING)[:, None], mixture_probabilities, 0.0)
    residuals = indicators - means
    variances = means * (1 - means)
    log_probabilities = np.log(np.maximum(mixture_probabilities, _MIN_PROBABILITY))

    # The prediction, which is sharpened for a subject who has been easier to predict than expected.
    yield log_probabilities
    surprises = (residuals * log_probabilities).sum(axis=1, keepdims=True)
    yield log_probabilities * sum_history(surprises, _FAST_DECAY)

    # The subject's counts, and their excess over the prediction: in all rounds, and in like ones.
    for decay, groups in (
        (_SLOW_DECAY, no_contexts),
        (_FAST_DECAY, no_contexts),
        (_FAST_DECAY, contexts),
        (_SLOW_DECAY, last_moves + 1),
    ):
        yield np.log(sum_history(indicators, decay, groups) + _PSEUDO_COUNT)
        yield sum_history(residuals, decay, groups) / (sum_history(variances, decay, groups) + 1)
    for summands, decay in (indicators, _FAST_DECAY), (indicators, 1.0), (means, 1.0):
        yield np.log(sum_history(summands, decay) @ kernel + _SMOOTHED_PSEUDO_COUNT)

    # The others' recent moves, and the distance above and below the latest ones.
    others = _map_latest_moves(log, values)
    other_frequencies = look_up(np.eye(n_actions), others).mean(axis=1)
    other_counts = other_frequencies + _FAST_DECAY * sum_history(other_frequencies, _FAST_DECAY)
    yield np.log(other_counts + _SMOOTHED_PSEUDO_COUNT)
    yield look_up(np.eye(n_actions), last_moves)
    ranks = np.argsort(np.r_[positions, -np.inf][others], axis=1)
    ranked_others = np.take_along_axis(others, ranks, axis=1)
    for moves in last_moves, *ranked_others.T[[0, len(others.T) // 2, -1]]:
        for sign in 1, -1:
            yield look_up(_DISTANCE_SCALE * np.maximum(sign * differences, 0), moves)
    yield (log.rounds == 0)[:, None] * log_probabilities


def _scale_to_unit_range(values: Floats) -> Floats:
    return (values - values.min()) / (np.ptp(values) or 1)


def _map_latest_moves(log: Log, values: Floats | None) -> Ints:
    """Return the own action nearest to each other seat's latest move, or else MISSING."""
    latest_moves = log.get_latest_moves()[0]
    nearest_actions = np.full(latest_moves.shape, MISSING)
    seat = log.seats[0]
    for index, labels in enumerate(log.actions[:seat] + log.actions[seat + 1 :]):
        other_values = parse_label_values(labels)
        if values is not None and other_values is not None:
            action_map = np.abs(other_values[:, None] - values).argmin(axis=1)
            nearest_actions[:, index] = np.r_[action_map, MISSING][latest_moves[:, index]]
    return nearest_actions
