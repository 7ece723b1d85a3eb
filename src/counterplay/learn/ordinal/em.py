"""Gradient EM (Lange, 1995) for a mixture of ordinal types, and its evidence.

Each subject has one type, and each move one component. The M-step is exact for the shares and the
component weights, and one step of Fisher scoring for the coefficients and the focal weights.

The evidence is the approximation of Cheeseman and Stutz (1996): the log-likelihood plus the Occam
factors of the expected complete data, which for the coefficients are those of Laplace's method.
"""

from typing import NamedTuple

import numpy as np

from counterplay.learn.marginal_likelihood import compute_occam_factor, compute_posterior_mean
from counterplay.learn.mixture.em import normalize_log_weights
from counterplay.learn.ordinal.design import CellCounts, Design
from counterplay.learn.ordinal.regression import (
    N_SCALE_TERMS,
    RULE,
    SLIP,
    CellTable,
    Emissions,
    Rules,
    compute_emissions,
    compute_locations_and_scales,
    get_prior,
)
from counterplay.utils.arrays import Floats

_MAX_ITERATIONS = 60
# EM stops once the log-likelihood changes by less than the sum of these.
_ABSOLUTE_TOLERANCE = 0.02
_RELATIVE_TOLERANCE = 2e-4
_MAX_STEP = 0.7
"""A trust region for Fisher scoring, in standard units and in logarithms."""
_FOCAL_PRIOR_PRECISION = 0.5


class OrdinalMixture(NamedTuple):
    """A fitted mixture.

    Attributes:
        design: The inputs.
        data: The counts that it was fitted to.
        rules: The types' parameters.
        responsibilities: Each subject's posterior over types, of shape (n_subjects, n_types).
        log_evidence: In nats, given the design.
    """

    design: Design
    data: CellCounts
    rules: Rules
    responsibilities: Floats
    log_evidence: float

    @property
    def n_types(self) -> int:
        return self.responsibilities.shape[1]

    @property
    def shares(self) -> Floats:
        """The prior probability of each type, of shape (n_types,)."""
        return compute_posterior_mean(self.responsibilities.sum(axis=0))

    def count_moves(self) -> Floats:
        """Return the expected counts, of shape (n_types, n_actions, len(data.cells))."""
        return _count_moves(self.data, self.responsibilities, len(self.design.values))


class _SufficientStatistics(NamedTuple):
    """What the M-step needs. Gradients and information include the priors."""

    component_counts: Floats  # (n_types, n_components)
    gradient: Floats  # (n_types, n_coefficients)
    information: Floats  # (n_types, n_coefficients, n_coefficients)
    action_counts: Floats  # (n_actions,), of the moves that are not repeats
    expected_action_counts: Floats  # (n_actions,)


def run_em(
    design: Design, data: CellCounts, rules: Rules, responsibilities: Floats
) -> OrdinalMixture:
    """Fit a mixture, starting with an M-step from `rules` and `responsibilities`."""
    table = CellTable.from_design(design, data.cells)
    emissions = compute_emissions(rules, table)
    statistics = _compute_statistics(table, data, rules, emissions, responsibilities)
    log_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        rules = _update_rules(rules, statistics)
        emissions = compute_emissions(rules, table)
        shares = compute_posterior_mean(responsibilities.sum(axis=0))
        responsibilities, marginals = normalize_log_weights(
            _compute_log_likelihoods(data, emissions) + np.log(shares)
        )
        statistics = _compute_statistics(table, data, rules, emissions, responsibilities)
        change = marginals.sum() - log_likelihood
        log_likelihood = float(marginals.sum())
        if abs(change) < _ABSOLUTE_TOLERANCE - _RELATIVE_TOLERANCE * log_likelihood:
            break
    log_evidence = (
        log_likelihood
        + compute_occam_factor(responsibilities.sum(axis=0), shares)
        + _compute_rules_occam_factor(rules, statistics)
    )
    return OrdinalMixture(design, data, rules, responsibilities, float(log_evidence))


def _compute_log_likelihoods(data: CellCounts, emissions: Emissions) -> Floats:
    """Return shape (n_subjects, n_types)."""
    log_probabilities = np.log(emissions.total).reshape(len(emissions.total), -1)
    columns = [
        np.bincount(data.subjects, row[data.entries] * data.counts, data.n_subjects)
        for row in log_probabilities
    ]
    return np.array(columns).T


def _count_moves(data: CellCounts, responsibilities: Floats, n_actions: int) -> Floats:
    counts = [
        np.bincount(data.entries, column[data.subjects] * data.counts, n_actions * len(data.cells))
        for column in responsibilities.T
    ]
    return np.reshape(counts, (len(counts), n_actions, -1))


def _compute_statistics(
    table: CellTable, data: CellCounts, rules: Rules, emissions: Emissions, responsibilities: Floats
) -> _SufficientStatistics:
    """Attribute each type's moves to its components, and differentiate the rule's likelihood."""
    counts = _count_moves(data, responsibilities, len(table.ranks))
    ratios = counts / emissions.total
    rule_weights = rules.weights[:, RULE, None]
    slip_weights = rules.weights[:, SLIP, None]
    slip_counts = ratios.sum(axis=2) * slip_weights * emissions.slip
    ratios *= emissions.rule
    component_counts = np.zeros(rules.weights.shape)
    component_counts[:, RULE] = ratios.sum(axis=(1, 2)) * rules.weights[:, RULE]
    component_counts[:, SLIP] = slip_counts.sum(axis=1)
    remainders = np.maximum(counts.sum(axis=(1, 2)) - component_counts.sum(axis=1), 0.0)
    component_counts[:, SLIP + 1 :] = remainders[:, None]

    can_repeat = table.is_repeat.any(axis=0)
    rule_counts = ratios * np.where(can_repeat, rule_weights, 1 - slip_weights)[:, None]
    expected_counts = emissions.rule * rule_counts.sum(axis=1, keepdims=True)
    gradient, information = _differentiate_rule(table, emissions, rule_counts, expected_counts)
    location_block = np.s_[:, :-N_SCALE_TERMS, :-N_SCALE_TERMS]
    information[location_block] += _compute_rounding_information(table, rules, rule_counts)
    prior_means, prior_precisions = get_prior(len(table.terms))
    return _SufficientStatistics(
        component_counts,
        gradient - prior_precisions * (rules.coefficients - prior_means),
        information + np.diag(prior_precisions),
        rule_counts.sum(axis=(0, 2)) + slip_counts.sum(axis=0),
        expected_counts.sum(axis=(0, 2)) + slip_counts.sum() * emissions.slip,
    )


def _differentiate_rule(
    table: CellTable, emissions: Emissions, counts: Floats, expected_counts: Floats
) -> tuple[Floats, Floats]:
    """Return the gradient and the Fisher information of each type's coefficients."""
    terms = np.split(table.terms, [-N_SCALE_TERMS])
    pairs = list(zip(emissions.scores, terms, strict=True))
    gradients = [np.einsum("kac,kac->kc", counts, score) @ rows.T for score, rows in pairs]
    blocks = [
        [
            (rows * np.einsum("kac,kac,kac->kc", expected_counts, score, other_score)[:, None])
            @ other_rows.T
            for other_score, other_rows in pairs
        ]
        for score, rows in pairs
    ]
    information = np.concatenate([np.concatenate(row, axis=2) for row in blocks], axis=1)
    return np.concatenate(gradients, axis=1), information


def _compute_rounding_information(table: CellTable, rules: Rules, counts: Floats) -> Floats:
    """Return the information on the location of one average move, as if its error were normal.

    As the scale tends to 0 the Fisher information vanishes, although the location is then known to
    within one action. Without this term, Laplace's method would let an exact rule add any input.
    """
    scales = compute_locations_and_scales(rules, table)[1]
    variances = (np.pi * scales) ** 2 / 3 + 1 / (12 * len(table.cuts) ** 2)
    cell_counts = counts.sum(axis=1)
    precisions = cell_counts / (cell_counts.sum(axis=1, keepdims=True) + 1) / variances
    terms = table.terms[:-N_SCALE_TERMS]
    return (terms * precisions[:, None]) @ terms.T


def _update_rules(rules: Rules, statistics: _SufficientStatistics) -> Rules:
    steps = np.linalg.solve(statistics.information, statistics.gradient[..., None])[..., 0]
    steps *= _MAX_STEP / np.maximum(np.abs(steps).max(axis=1, keepdims=True), _MAX_STEP)
    focal = rules.focal
    if focal is not None:
        excess_counts = statistics.action_counts - statistics.expected_action_counts
        focal_steps = (excess_counts - _FOCAL_PRIOR_PRECISION * focal) / (
            statistics.expected_action_counts + _FOCAL_PRIOR_PRECISION
        )
        focal = focal + np.clip(focal_steps, -_MAX_STEP, _MAX_STEP)
    weights = compute_posterior_mean(statistics.component_counts)
    return Rules(rules.coefficients + steps, weights, focal)


def _compute_rules_occam_factor(rules: Rules, statistics: _SufficientStatistics) -> float:
    prior_means, prior_precisions = get_prior(rules.coefficients.shape[1])
    penalty = (prior_precisions * (rules.coefficients - prior_means) ** 2).sum()
    penalty += np.linalg.slogdet(statistics.information / prior_precisions).logabsdet.sum()
    if rules.focal is not None:
        penalty += _FOCAL_PRIOR_PRECISION * rules.focal @ rules.focal
        penalty += np.log1p(statistics.expected_action_counts / _FOCAL_PRIOR_PRECISION).sum()
    return compute_occam_factor(statistics.component_counts, rules.weights).sum() - penalty / 2
