"""Marginal likelihoods of counts under conjugate priors.

The *log evidence* of a model is its log marginal likelihood less its description length. Every
family of models is scored in these units, nats, so that the families can be compared. All the
functions here return logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.utils.arrays import Bools, Floats, Ints, apply_tremble, normalize_rows

MAX_SLIP = 0.2
"""A state that departs from its modal action more often than this is mixed."""
SLIP_PRIOR = 0.5, 4.0
"""Beta parameters for slips and for intended actions."""
PURE_PRIOR = 2.0, 0.5
"""Beta parameters for pure states and for mixed ones. Most programs have only pure states."""
_JEFFREYS_ALPHA = 0.5
_MAX_FEW_ACTIONS = 3
"""Up to this number, the priors of `list_action_alphas` differ too little to score both."""

# A relative threshold is needed because on logs of people small gains never run out.
_MIN_RELATIVE_GAIN = 0.01
_MIN_ABSOLUTE_GAIN = 1.0


def has_improved(before: float, after: float) -> bool:
    """Return whether a rise in (negative) log evidence is large enough to continue a search."""
    return after > (1 - _MIN_RELATIVE_GAIN) * before + _MIN_ABSOLUTE_GAIN


def list_action_alphas(n_actions: int) -> list[float]:
    """Return the Dirichlet parameters that a model may choose from for its action probabilities.

    The first expects a state to use few of the actions. Jeffreys' prior expects it to use most:
    without that, each state of a player who mixes widely costs a nat or two for every action.
    """
    return [1 / n_actions] if n_actions <= _MAX_FEW_ACTIONS else [1 / n_actions, _JEFFREYS_ALPHA]


class EmissionPartition(NamedTuple):
    """States are *pure*, with one action and a slip rate that they all share, or else *mixed*."""

    is_pure: Bools
    """[state]"""
    slip: float
    log_evidence: float
    alpha: float
    """The Dirichlet parameter of the mixed states."""

    def compute_outputs(self, action_counts: Floats) -> Floats:
        """Return the posterior mean probabilities [state][action], given the same counts."""
        modal_actions = np.eye(action_counts.shape[1])[action_counts.argmax(axis=1)]
        return np.where(
            self.is_pure[:, None],
            apply_tremble(modal_actions, self.slip),
            normalize_rows(action_counts + self.alpha),
        )


def compute_posterior_mean(counts: Floats) -> Floats:
    """Return the mean of each row's probabilities under a Dirichlet(1 / n_columns) prior."""
    return normalize_rows(counts + 1 / counts.shape[-1])


def compute_occam_factor(
    counts: Floats, probabilities: Floats, alpha: float | None = None
) -> Floats:
    """Return each row's log marginal likelihood less its log-likelihood at `probabilities`.

    The prior is Dirichlet(`alpha`), by default that of `compute_posterior_mean`.
    """
    log_likelihoods = (counts * np.log(probabilities)).sum(axis=-1)
    return compute_dirichlet_evidence(counts, alpha or 1 / counts.shape[-1]) - log_likelihoods


def partition_emissions(action_counts: Floats) -> EmissionPartition:
    """Find the partition with the highest evidence for `action_counts[state][action]`.

    The states are sorted by slip rate, and some prefix of that order is pure.
    """
    visit_counts = action_counts.sum(axis=1)
    slip_counts = visit_counts - action_counts.max(axis=1)
    order = np.argsort(slip_counts / (visit_counts + SLIP_PRIOR[1]))
    order = order[visit_counts[order] > 0]
    prefixes = {
        alpha: _find_best_prefix(action_counts, visit_counts, slip_counts, order, alpha)
        for alpha in list_action_alphas(action_counts.shape[1])
    }
    alpha = max(prefixes, key=lambda alpha: prefixes[alpha][-1])
    n_pure, slip, log_evidence = prefixes[alpha]
    is_pure = np.zeros(len(action_counts), dtype=bool)
    is_pure[order[:n_pure]] = True
    return EmissionPartition(is_pure, slip, log_evidence, alpha)


@jit_inline
def _find_best_prefix(
    action_counts: Floats, visit_counts: Floats, slip_counts: Floats, order: Ints, alpha: float
) -> tuple[int, float, float]:
    """Return the number of pure states, their slip rate and the log evidence of all states."""
    a, b = SLIP_PRIOR
    n_states = len(order)
    n_actions = action_counts.shape[1]
    slip_target_length = math.log(n_actions - 1.0) if n_actions > 1 else 0.0
    # Each prefix is scored by its gain over leaving every state mixed.
    best_n_pure = 0
    best_slip = 0.0
    best_gain = compute_beta_evidence(0.0, float(n_states), *PURE_PRIOR)
    mixed_evidence = n_slips = n_intended = 0.0
    for n_pure in range(1, n_states + 1):
        state = order[n_pure - 1]
        mixed_evidence += compute_row_evidence(action_counts[state], alpha)
        n_slips += slip_counts[state]
        n_intended += visit_counts[state] - slip_counts[state]
        pure_evidence = (
            compute_beta_evidence(n_slips, n_intended, a, b)
            - n_pure * math.log(n_actions)
            - n_slips * slip_target_length
        )
        log_prior = compute_beta_evidence(float(n_pure), float(n_states - n_pure), *PURE_PRIOR)
        gain = pure_evidence - mixed_evidence + log_prior
        slip = (n_slips + a) / (n_slips + n_intended + a + b)
        if gain > best_gain and slip <= MAX_SLIP:
            best_n_pure = n_pure
            best_slip = slip
            best_gain = gain
    return best_n_pure, best_slip, best_gain + mixed_evidence


def compute_dirichlet_evidence(counts: Floats | Ints, alpha: float) -> Floats:
    """Return the log marginal likelihood of each row of `counts` under Dirichlet(`alpha`).

    The categories lie along the last axis, and the result has the shape of the other axes.
    """
    rows = np.array(counts, dtype=float, order="C").reshape(-1, counts.shape[-1])
    log_evidence = np.empty(len(rows))
    _fill_row_evidence(rows, float(alpha), log_evidence)
    return log_evidence.reshape(counts.shape[:-1])


@jit_inline
def _fill_row_evidence(counts: Floats, alpha: float, out: Floats) -> None:
    for i in range(len(counts)):
        out[i] = compute_row_evidence(counts[i], alpha)


@jit_inline
def compute_row_evidence(counts: Floats, alpha: float) -> float:
    """Return the log probability of a sequence with `counts[category]` under Dirichlet(`alpha`)."""
    total = log_evidence = n_observed = 0.0
    for j in range(len(counts)):
        if counts[j] > 0:
            total += counts[j]
            n_observed += 1
            log_evidence += math.lgamma(counts[j] + alpha)
    if total == 0:
        return 0.0
    log_evidence -= n_observed * math.lgamma(alpha)
    concentration = alpha * len(counts)
    return log_evidence + math.lgamma(concentration) - math.lgamma(total + concentration)


@jit_inline
def compute_beta_evidence(successes: float, failures: float, a: float, b: float) -> float:
    """Return the log probability of a binary sequence with these counts under Beta(`a`, `b`)."""
    total = successes + failures + a + b
    log_posterior_beta = math.lgamma(successes + a) + math.lgamma(failures + b) - math.lgamma(total)
    return log_posterior_beta - math.lgamma(a) - math.lgamma(b) + math.lgamma(a + b)
