"""A model's errors on its log, as a function of the running statistics.

Two things are computed for every threshold of every statistic: the likelihood ratio of a trigger
there, and a score test of whether the errors differ on its two sides.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from counterplay._jit import jit_kernel
from counterplay.core.log import MISSING, Log, count_actions
from counterplay.models.machine import Machine
from counterplay.models.operators import MIN_LIKELIHOOD
from counterplay.responses.history_statistics import (
    N_THRESHOLDS,
    STATISTICS,
    Recurrences,
    compute_value,
    update_total,
)
from counterplay.utils.arrays import Bools, Floats, Ints

_MIN_SLIP = 0.03
"""In its likelihood a trigger fails at least this often, so that one slip does not refute it."""
_VARIANCE_OFFSET = 1.0
"""Added to a score's variance, since a sum of a few rare errors is far from normal."""
_ENTROPY_OFFSET = 0.02
"""Nats. A player who never varies leaves nothing to explain."""


class Residuals(NamedTuple):
    """The result of `analyze_residuals`.

    Attributes:
        log_ratios: Each trigger's log-likelihood ratio to the model, of shape
            (n_overrides, n_rates, n_statistics, 2, N_THRESHOLDS). The axis of length 2 is whether
            the trigger is permanent.
        z_scores: For each statistic, the largest standardized difference between the errors above
            and below a threshold, of shape (n_statistics,).
        maxima: The highest value of each statistic at which a move is observed, of the same shape.
        unexplained_share: The model's log-loss relative to the entropy of the player's actions,
            from 0 to 1.
    """

    log_ratios: Floats
    z_scores: Floats
    maxima: Floats
    unexplained_share: float


def analyze_residuals(
    machine: Machine, log: Log, recurrences: Recurrences, overrides: Ints, rates: Floats
) -> Residuals:
    """Compare the predictions of `machine` with `log`, which has the same actions.

    Args:
        machine: The fitted model.
        log: Moves to which it was fitted.
        recurrences: The running statistics.
        overrides: A trigger's action after each of the partner's, of shape (n_overrides, n_other).
        rates: The probabilities with which a trigger may replace the model's action.
    """
    probabilities = machine.compute_forecast(log).probabilities
    moves = np.arange(log.n_moves)
    last_actions = np.roll(log.other, 1)
    is_scored = (log.chosen != MISSING) & (last_actions != MISSING) & (log.rounds > 0)

    likelihoods = np.maximum(probabilities[moves, log.chosen], MIN_LIKELIHOOD)
    is_override = overrides[:, None, last_actions] == log.chosen
    rates = np.minimum(rates, 1 - _MIN_SLIP)[:, None]
    move_ratios = np.log(1 - rates + rates * is_override / likelihoods).reshape(-1, log.n_moves)

    # Two events are tested: that the modal action is played, and that the first override is.
    events = np.array([probabilities.argmax(axis=1), overrides[0, last_actions]])
    expected = probabilities[moves, events]
    terms = np.r_[(events == log.chosen) - expected, expected * (1 - expected), move_ratios]

    sums = np.zeros((len(STATISTICS), 2, N_THRESHOLDS + 1, len(terms)))
    maxima = np.zeros(len(STATISTICS))
    move_terms = np.array(terms.T, order="C")
    _sum_by_level(
        recurrences, log.played, log.other, log.offsets, is_scored, move_terms, sums, maxima
    )
    # tails[..., k] sums the moves that reached at least k thresholds.
    tails = np.moveaxis(sums, -1, 0)[..., ::-1].cumsum(axis=-1)[..., ::-1]
    errors, variances, log_ratios = np.split(tails, [len(events), 2 * len(events)])
    # Subtracting the overall error makes the test one of dependence, and not of calibration.
    shares = variances / np.maximum(variances[..., :1], MIN_LIKELIHOOD)
    scores = errors - shares * errors[..., :1]
    z_scores = abs(scores) / np.sqrt(variances * (1 - shares) + _VARIANCE_OFFSET)
    log_ratios = log_ratios[..., 1:].reshape(len(overrides), len(rates), -1, 2, N_THRESHOLDS)

    is_observed = log.chosen != MISSING
    log_loss = -np.log(likelihoods[is_observed]).sum()
    action_counts = count_actions(log.chosen, probabilities.shape[1])
    n_observed = max(int(action_counts.sum()), 1)
    entropy = entr(action_counts / n_observed).sum() + _ENTROPY_OFFSET
    unexplained_share = min(float(log_loss / n_observed / entropy), 1.0)
    return Residuals(log_ratios, z_scores.max(axis=(0, 2, 3)), maxima, unexplained_share)


@jit_kernel
def _sum_by_level(
    recurrences: Recurrences,
    own: Ints,
    other: Ints,
    offsets: Ints,
    is_scored: Bools,
    terms: Floats,
    sums: Floats,
    maxima: Floats,
) -> None:
    """Add each scored move's `terms` to `sums[statistic, is_permanent, level]`, and fill `maxima`.

    The level is the number of thresholds that the statistic reaches before the move or, if
    permanent, at any earlier time in the match. A round with a missing move changes no statistic.
    """
    for index in range(len(sums)):
        for trajectory in range(len(offsets) - 1):
            total = 0.0
            value = 0.0
            round_count = 0
            max_level = 0
            for t in range(offsets[trajectory], offsets[trajectory + 1]):
                level = 0
                for k in range(N_THRESHOLDS):
                    level += value >= recurrences.thresholds[index, k]
                max_level = max(max_level, level)
                if is_scored[t]:
                    maxima[index] = max(maxima[index], value)
                    for column in range(terms.shape[1]):
                        sums[index, 0, level, column] += terms[t, column]
                        sums[index, 1, max_level, column] += terms[t, column]
                if own[t] != MISSING and other[t] != MISSING:
                    round_count += 1
                    total = update_total(recurrences, index, total, own[t], other[t])
                    value = compute_value(recurrences, index, total, round_count)
