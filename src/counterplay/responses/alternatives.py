"""The posterior over models that differ from the fitted one: Bayesian model averaging.

An alternative can differ in three ways.

- A *trigger* overrides the model once a running statistic reaches a threshold: the player then
  punishes or rewards its partner, at some rate, while the statistic stays there or for the rest of
  the match. A trigger that the partner never set off has the likelihood ratio 1, and so keeps its
  prior. One that explains the model's errors has a high ratio.
- A *mutation* changes what follows a transition of the model, or a short sequence of the partner's
  actions. Its probability falls with the count of that event in the log.
- The initial state can be another one.

The priors were fitted to the design half of `benchmarks/calibration.py`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from counterplay.core.games import SeatView
from counterplay.core.log import MISSING, Log
from counterplay.core.rng import compute_cdf
from counterplay.models.machine import Machine
from counterplay.models.operators import MIN_LIKELIHOOD
from counterplay.responses.coverage import Coverage, measure_coverage
from counterplay.responses.history_statistics import (
    STATISTICS,
    THRESHOLD_PRIOR,
    Recurrences,
    Signal,
    build_recurrences,
)
from counterplay.responses.residuals import Residuals, analyze_residuals
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows

PUNISH = 0
REWARD = 1
SAME_OPENING = -1

_N_TRIGGER_DRAWS = 128
_N_MODEL_DRAWS = 64
"""Draws without a trigger, which can still have mutations."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2

_OVERRIDE_RATES = np.array([1.0, 0.3])
"""A new rule, and a tendency."""
_OVERRIDE_RATE_PRIOR = np.array([0.9, 0.1])
_MAX_LOG_RATIO = 2.5
"""The best trigger is hardly the truth either, so its lead over the others is tempered to this."""
_UNEVEN_ERRORS_LOG_ODDS = 2.5
"""Added to a trigger's if the states' error rates differ, as they do in an approximate model."""
_UNEXPLAINED_LOG_ODDS = 2.5
_UNEXPLAINED_MAX_MOVES = 1_000
"""Added in full if the model explains none of the player's variation, as with a slow learner.
In a longer log than this the score test would find the learning, so the term fades."""
_UNEXCITED_LOG_ODDS = 1.0
"""Added in full if the partner never randomized, which leaves the model least identified."""

_MISFIT_Z_SCORE = 3.5
"""The largest of a correct model's scores exceeds this in about 1% of logs."""
_DRIFT_Z_SCORE = 3.1
"""The same for the scores against time alone, which are fewer."""
_MISFIT_SLOPE = 8.0
"""The log odds of a misfit per unit of the score."""
_MISFIT_WEIGHT = 0.75
"""A model that fails the score test loses this weight to the triggers on the failing statistics."""
_MAX_EXCESS_SCORE = 3.0
"""A statistic's log weight is its score's excess, up to this, since several may matter."""
_MISFIT_TEMPERING = 0.003
"""Such a model cannot reject a trigger reliably, so the log-likelihood ratios shrink by this."""

_TRANSITION_MUTATION_RATE = 0.7
_WINDOW_MUTATION_RATE = 0.3
"""These hold for an event that is not in the log. One with the count n has 1 / (1 + n)^2 of it."""

_OPENING_ODDS = 0.25
"""The prior odds that the initial state is one of the others."""
_OPENING_ROUNDS = 16
_OPENING_MATCHES = 32
"""The part of the log that is used to compare initial states."""


class Triggers(NamedTuple):
    """One trigger for each draw. Every array has shape (n_draws,).

    Attributes:
        statistics: The index in `STATISTICS`.
        thresholds: The least value that sets the trigger off. Infinite in a draw without one.
        is_permanent: Whether it then stays on for the rest of the match.
        overrides: The row of `Alternatives.overrides` that it plays.
        rates: The probability that it replaces the model's action.
    """

    statistics: Ints
    thresholds: Floats
    is_permanent: Bools
    overrides: Ints
    rates: Floats


class Alternatives(NamedTuple):
    """Weighted draws from the posterior.

    Attributes:
        weights: The probability of each draw, of shape (n_draws,).
        triggers: The trigger of each draw.
        initial_states: Each draw's initial state, or SAME_OPENING, of shape (n_draws,).
        recurrences: The statistics that `triggers` refer to.
        overrides: The action after each action of the partner, of shape (n_overrides, n_other).
        transition_rates: The probability of a mutation at each transition, of shape
            (n_states, n_own, n_other).
        window_rates: The same for each window of `coverage`.
        coverage: What the partner tried.
        maxima: The highest value of each statistic in the log, of shape (n_statistics,).
        misfit: The index of a statistic on which the model's errors depend, if there is one.
    """

    weights: Floats
    triggers: Triggers
    initial_states: Ints
    recurrences: Recurrences
    overrides: Ints
    transition_rates: Floats
    window_rates: Floats
    coverage: Coverage
    maxima: Floats
    misfit: int | None

    def thin_draws(self, stride: int) -> Alternatives:
        """Return every `stride`-th draw, with weights that again sum to 1."""
        indices = np.arange(stride // 2, len(self.weights), stride)
        return self._replace(
            weights=normalize_rows(self.weights[indices]),
            triggers=Triggers._make(values[indices] for values in self.triggers),
            initial_states=self.initial_states[indices],
        )


def draw_alternatives(machine: Machine, log: Log) -> Alternatives:
    """Return draws from the posterior over alternatives to `machine`. They are deterministic.

    Args:
        machine: The fitted model, with `usage`, and with the payoffs of the game in its view.
        log: Moves to which it was fitted, with the same actions.
    """
    recurrences = build_recurrences(machine.view)
    overrides = _build_overrides(machine.view)
    coverage = measure_coverage(log)
    residuals = analyze_residuals(machine, log, recurrences, overrides, _OVERRIDE_RATES)
    posterior = _compute_trigger_posterior(machine, log, residuals, coverage)
    trigger_probability = min(float(posterior.sum()), 1.0)

    # Systematic resampling. The remaining draws get an infinite threshold.
    quantiles = (np.arange(_N_TRIGGER_DRAWS) + 0.5) / _N_TRIGGER_DRAWS
    draws = np.pad(compute_cdf(posterior.ravel()).searchsorted(quantiles), (0, _N_MODEL_DRAWS))
    has_trigger = np.arange(len(draws)) < _N_TRIGGER_DRAWS
    override, rate, statistic, is_permanent, level = np.array(
        np.unravel_index(draws, posterior.shape)
    )
    thresholds = np.where(has_trigger, recurrences.thresholds[statistic, level], np.inf)
    excess_scores = _compute_excess_scores(residuals)
    return Alternatives(
        weights=np.where(
            has_trigger,
            trigger_probability / _N_TRIGGER_DRAWS,
            (1 - trigger_probability) / _N_MODEL_DRAWS,
        ),
        triggers=Triggers(statistic, thresholds, is_permanent > 0, override, _OVERRIDE_RATES[rate]),
        initial_states=_draw_initial_states(machine, log, len(draws)),
        recurrences=recurrences,
        overrides=overrides,
        transition_rates=np.array(
            _TRANSITION_MUTATION_RATE / (1 + machine.transition_counts) ** 2, order="C"
        ),
        window_rates=(
            _WINDOW_MUTATION_RATE * (1 - coverage.excitation) / (1 + coverage.window_counts) ** 2
        ),
        coverage=coverage,
        maxima=residuals.maxima,
        misfit=int(excess_scores.argmax()) if excess_scores.max() > 0 else None,
    )


def _compute_trigger_posterior(
    machine: Machine, log: Log, residuals: Residuals, coverage: Coverage
) -> Floats:
    """Return each trigger's probability, in the shape of `log_ratios`. The rest is the model's."""
    log_ratios = residuals.log_ratios
    odds = np.array([[statistic.punishment_odds for statistic in STATISTICS]] * len(log_ratios))
    odds[REWARD] = [statistic.reward_odds for statistic in STATISTICS]
    permanence_prior = np.full(2, 0.5)
    prior = np.einsum(
        "os,r,p,t->orspt", odds, _OVERRIDE_RATE_PRIOR, permanence_prior, THRESHOLD_PRIOR
    )

    log_odds = logsumexp(log_ratios, b=prior) + _UNEXCITED_LOG_ODDS * (1 - coverage.excitation)
    unexplained = residuals.unexplained_share * min(_UNEXPLAINED_MAX_MOVES / log.n_moves, 1.0) ** 2
    log_odds += _UNEXPLAINED_LOG_ODDS * unexplained**2
    if machine.hidden or not np.allclose(machine.outputs.max(axis=1), machine.outputs.max()):
        log_odds += _UNEVEN_ERRORS_LOG_ODDS
    tempering = _MAX_LOG_RATIO / max(float(log_ratios.max()), _MAX_LOG_RATIO)
    tempered_ratios = np.minimum(log_ratios, tempering * log_ratios)
    posterior = expit(log_odds) * softmax(np.log(prior) + tempered_ratios)

    excess_scores = _compute_excess_scores(residuals)
    misfit_weight = _MISFIT_WEIGHT * expit(_MISFIT_SLOPE * excess_scores.max())
    statistic_weights = softmax(np.minimum(excess_scores, _MAX_EXCESS_SCORE))
    within_statistic = softmax(_MISFIT_TEMPERING * np.minimum(log_ratios, 0), axis=(0, 1, 3, 4))
    misfit_posterior = statistic_weights[:, None, None] * within_statistic
    return (1 - misfit_weight) * posterior + misfit_weight * misfit_posterior


def _compute_excess_scores(residuals: Residuals) -> Floats:
    """Return each statistic's score minus its critical value."""
    is_time = [statistic.signal is Signal.ROUND for statistic in STATISTICS]
    return residuals.z_scores - np.where(is_time, _DRIFT_Z_SCORE, _MISFIT_Z_SCORE)


def _draw_initial_states(machine: Machine, log: Log, n_draws: int) -> Ints:
    """Draw from the posterior over initial states, which a log of few matches leaves open.

    A random initial state is a probability of the model, which the standard error covers.
    """
    if machine.hidden or np.count_nonzero(machine.opening) > 1:
        return np.full(n_draws, SAME_OPENING)
    starts = log.offsets[:-1][:_OPENING_MATCHES]
    lengths = log.lengths[:_OPENING_MATCHES]
    log_outputs = np.log(np.maximum(machine.outputs, MIN_LIKELIHOOD))
    played = log.played
    table = machine.table
    states = np.arange(machine.n_states)[:, None]
    is_observed = np.ones(len(starts), dtype=bool)
    log_posterior = np.log(np.where(machine.opening, 1.0, _OPENING_ODDS / machine.n_states))
    for t in range(min(_OPENING_ROUNDS, int(lengths.max()))):
        moves = starts + np.minimum(t, lengths - 1)
        is_observed &= (t < lengths) & (log.chosen[moves] != MISSING)
        log_posterior += log_outputs[states, log.chosen[moves]] @ is_observed
        is_observed &= log.other[moves] != MISSING
        states = table[states, played[moves], log.other[moves]]
    # A low-discrepancy order makes the initial state independent of the trigger.
    quantiles = (np.arange(n_draws) + 0.5) * _GOLDEN_RATIO % 1
    initial_states = compute_cdf(softmax(log_posterior)).searchsorted(quantiles)
    return np.where(machine.opening[initial_states], SAME_OPENING, initial_states)


def _build_overrides(view: SeatView) -> Ints:
    """Return the worst and the best action for the partner, and any distinct best reply."""
    assert view.payoffs is not None
    own_payoffs, other_payoffs = view.payoffs
    rows = [other_payoffs.argmin(axis=0), other_payoffs.argmax(axis=0)]
    best_replies = own_payoffs.argmax(axis=0)
    if not any((best_replies == row).all() for row in rows):
        rows.append(best_replies)
    return np.array(rows)
