"""A stratified conditional score test, whose statistic is a martingale.

Null hypothesis: within each stratum, the player's actions are exchangeable and do not depend on the
other's past. Conditional on the stratum's action counts, they are then sampled without replacement,
whatever the stratum's bias. So the residual

    e[t] = outcome[t] - the mean outcome of the stratum's moves from t onward

has mean zero given the past, including any reply of the other's.

Statistic: the score U = sum_t z[t] e[t], which is a martingale for any regressor z[t] that is known
before round t. U divided by the root of its variance is approximately standard normal. A regression
with fixed effects has no such property, and is biased in short matches against a reactive partner.

Level: a Bonferroni correction gives half of the level to the primary contrast, and divides the
other half among all pairs of a regressor and an outcome.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from counterplay.analysis.estimates import SIGNIFICANCE_LEVEL, compute_two_sided_p_value
from counterplay.core.cluster_inference import estimate_cluster_variance
from counterplay.utils.arrays import Bools, Floats, Ints
from counterplay.utils.confidence_intervals import Z_95

type Contrast = tuple[int, int]
"""The index of a regressor and the index of an outcome."""

PRIMARY_CONTRAST = (0, 0)
"""The first regressor and outcome are those in which a dependence is most likely."""
_TILTS = np.outer([-1, 1], 2.0 ** np.arange(-2, 5)).ravel()
"""The alternatives that the e-value averages over, as log odds ratios per unit of a regressor."""
_E_VALUE_Z_RANGE = (1.5, 6)
"""Outside this range of z-scores the e-value is unlikely to change the decision, and is skipped."""
_MIN_LEVERAGE = 1e-6
"""A regressor with less leverage is constant within strata, up to rounding errors."""
_EPSILON = 1e-9
"""Keeps variances and probabilities away from zero."""


class Design(NamedTuple):
    """The data of a score test."""

    actions: Ints
    """The player's actions in time order, of shape (n_moves,)."""
    outcomes: Floats
    """The value of each outcome variable for each action, of shape (n_actions, n_outcomes)."""
    regressors: Floats
    """Shape (n_moves, n_regressors). Each row depends only on earlier rounds."""
    regressor_means: Floats
    """Shape (n_regressors,). Each counts as one prior observation in a stratum's running mean."""
    masks: Bools
    """Whether each regressor applies to each move, of shape (n_moves, n_regressors)."""
    clusters: Ints
    """The result of `assign_clusters` for these moves, for robust standard errors."""


class Slope(NamedTuple):
    """The change in an outcome per unit of a regressor."""

    value: float
    standard_error: float
    """Clustered by player, match or time."""
    session_margin: float = 0.0
    """The half-width of the 95% interval that is clustered by session, if there are sessions."""

    @property
    def margin(self) -> float:
        """The half-width of the 95% interval."""
        return max(Z_95 * self.standard_error, self.session_margin)

    def is_weaker_than(self, other: Slope) -> bool:
        """Return whether this slope is significantly less than `other`, in `other`'s direction."""
        difference = abs(other.value) - np.sign(other.value) * self.value
        return bool(difference > Z_95 * math.hypot(self.standard_error, other.standard_error))


class Significance(NamedTuple):
    """The result of testing all contrasts together."""

    p_value: float
    contrast: Contrast
    """The primary contrast if it is significant, and otherwise that with the largest z-score."""


@dataclass(frozen=True, eq=False)
class ScoreTest:
    """The terms of the score statistic, with one row per tested move, sorted by stratum."""

    design: Design
    rows: Ints
    """The index of each tested move in `design`."""
    null_probabilities: Floats
    """The action distribution under the null hypothesis, of shape (n_rows, n_actions)."""
    residuals: Floats
    """e[t], of shape (n_rows, n_outcomes)."""
    residual_variances: Floats
    """The variance of e[t] given the past, of the same shape."""
    instruments: Floats
    """z[t]: the regressors minus their means over earlier rows, of shape (n_rows, n_regressors)."""
    regressor_residuals: Floats
    """The regressors minus their means over the remaining rows, of the same shape."""

    @staticmethod
    def from_design(design: Design, strata: Ints, *, drop_last: bool = False) -> ScoreTest:
        """Compute the terms for the moves of `design`, grouped by the indices in `strata`.

        Set `drop_last` if the strata are the states of a Markov chain. Only the exits from a state
        other than the last are exchangeable (van Aardenne-Ehrenfest and de Bruijn, 1951).
        """
        rows = np.argsort(strata, kind="stable")
        if drop_last:
            rows = rows[:-1][np.diff(strata[rows]) == 0]
        sorted_strata = strata[rows]
        starts = sorted_strata.searchsorted(sorted_strata, side="left")
        ends = sorted_strata.searchsorted(sorted_strata, side="right")
        n_earlier = (np.arange(len(rows)) - starts)[:, None]
        n_remaining = (ends - np.arange(len(rows)))[:, None]

        actions = design.actions[rows]
        action_sums = _compute_prefix_sums(np.eye(len(design.outcomes))[actions])
        null_probabilities = (action_sums[ends] - action_sums[:-1]) / n_remaining
        means = null_probabilities @ design.outcomes
        second_moments = null_probabilities @ design.outcomes**2

        regressors = design.regressors[rows]
        sums = _compute_prefix_sums(regressors)
        earlier_means = (sums[:-1] - sums[starts] + design.regressor_means) / (n_earlier + 1)
        return ScoreTest(
            design,
            rows,
            null_probabilities,
            residuals=design.outcomes[actions] - means,
            residual_variances=np.maximum(second_moments - means**2, 0),
            instruments=design.masks[rows] * (regressors - earlier_means),
            regressor_residuals=regressors - (sums[ends] - sums[:-1]) / n_remaining,
        )

    @cached_property
    def scores(self) -> Floats:
        """U, of shape (n_regressors, n_outcomes)."""
        return self.instruments.T @ self.residuals

    @cached_property
    def variances(self) -> Floats:
        """The predictable variance of `scores`."""
        return self.instruments.T**2 @ self.residual_variances

    @cached_property
    def z_scores(self) -> Floats:
        """The absolute standardized `scores`."""
        # The realized variance prevents a single rare coincidence from giving a large z-score.
        realized_variances = self.instruments.T**2 @ self.residuals**2
        return abs(self.scores) / np.sqrt(np.maximum(self.variances, realized_variances) + _EPSILON)

    @cached_property
    def leverages(self) -> Floats:
        """The variation of each regressor within strata, of shape (n_regressors,)."""
        return (self.instruments * self.regressor_residuals).sum(axis=0)

    @property
    def strongest_contrast(self) -> Contrast:
        """The contrast with the largest z-score."""
        return divmod(int(self.z_scores.argmax()), self.z_scores.shape[1])

    def compute_significance(self) -> Significance:
        """Test the null hypothesis against all contrasts."""
        strongest = self.strongest_contrast
        primary_p_value = 2 * self._compute_p_value(PRIMARY_CONTRAST)
        p_value = min(1.0, primary_p_value)
        if strongest != PRIMARY_CONTRAST:
            # An action that nobody plays adds no contrast.
            n_contrasts = int(np.count_nonzero(self.variances))
            p_value = min(p_value, 2 * max(n_contrasts, 1) * self._compute_p_value(strongest))
        is_primary = primary_p_value < SIGNIFICANCE_LEVEL
        return Significance(p_value, PRIMARY_CONTRAST if is_primary else strongest)

    def estimate_slope(self, contrast: Contrast) -> Slope:
        """Return the instrumental-variable estimate, with a cluster-robust standard error."""
        regressor, outcome = contrast
        leverage = self.leverages[regressor]
        if leverage < _MIN_LEVERAGE:
            return Slope(0.0, math.inf)
        instrument = self.instruments[:, regressor]
        slope = self.scores[contrast] / leverage
        errors = self.residuals[:, outcome] - slope * self.regressor_residuals[:, regressor]
        units, *coarser_levels = self.design.clusters[self.rows].T
        cluster_scores = np.bincount(units, instrument * errors)
        # The robust variance is too small with few clusters, or with no errors at all.
        variance = max((cluster_scores**2).sum(), self.variances[contrast], (instrument**2).max())
        session_margin = 0.0
        for sessions in coarser_levels:
            influences = (instrument * errors / leverage)[:, None]
            clustered = estimate_cluster_variance(influences, sessions, instrument**2)
            session_margin = clustered.t_quantile * math.sqrt(clustered.variances[0])
        return Slope(float(slope), float(math.sqrt(variance) / leverage), session_margin)

    def compute_log_likelihood_ratio(self, likelihoods: Floats) -> float:
        """Compare a model with the null hypothesis, given its probability of each design action."""
        actions = self.design.actions[self.rows]
        null_likelihoods = self.null_probabilities[np.arange(len(actions)), actions]
        return float(np.log(np.maximum(likelihoods[self.rows], _EPSILON) / null_likelihoods).sum())

    def _compute_p_value(self, contrast: Contrast) -> float:
        """Return the smaller of the normal p-value and the reciprocal of the e-value.

        The latter is a p-value by Markov's inequality. It is the smaller one when a few rare
        values of a regressor were each followed by a rare action.
        """
        z_score = self.z_scores[contrast]
        p_value = compute_two_sided_p_value(z_score)
        if _E_VALUE_Z_RANGE[0] < z_score < _E_VALUE_Z_RANGE[1]:
            p_value = min(p_value, math.exp(-max(self._compute_log_e_value(contrast), 0)))
        return p_value

    def _compute_log_e_value(self, contrast: Contrast) -> float:
        """Return the log of the mean likelihood ratio of exponential tilts of the null."""
        instrument = self.instruments[:, contrast[0]]
        outcome = self.design.outcomes[:, contrast[1]]
        observed = instrument * outcome[self.design.actions[self.rows]]
        differences = np.outer(instrument, outcome) - observed[:, None]
        log_ratios = [
            -np.log((self.null_probabilities * np.exp(tilt * differences)).sum(axis=1)).sum()
            for tilt in _TILTS
        ]
        return float(np.logaddexp.reduce(log_ratios) - math.log(len(_TILTS)))


def _compute_prefix_sums(values: Floats) -> Floats:
    """Return the sum of the first k rows of `values`, for k from 0 to len(values)."""
    return np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
