"""The gradient and observed information of the mixture likelihood, by Louis's identity (1982).

The observed information is the expected information of the complete data, in which each subject's
strategy is known, less the posterior variance of the complete-data score. The parameter vector is
the flattened logits followed by the flattened log theta.
"""

from typing import NamedTuple

import numpy as np

from counterplay.strategy_frequency.likelihood import MixtureLikelihood, MixtureParameters
from counterplay.utils.arrays import Floats, Ints

_INFORMATION_RIDGE = 1e-8
"""Added to the diagonal, so that unidentified parameters leave the matrix invertible."""
_SUBJECTS_PER_CHUNK = 256
"""Bounds the memory of the scores, of shape (subjects, strategies, parameters)."""


class LikelihoodDerivatives(NamedTuple):
    """Derivatives with respect to the parameter vector.

    Attributes:
        gradient: Of the log-likelihood, shape (n_parameters,).
        information: The negative Hessian, shape (n_parameters, n_parameters).
        share_jacobian: Of the shares, shape (n_groups, n_strategies, n_parameters).
        scores: Each subject's gradient, shape (n_subjects, n_parameters).
    """

    gradient: Floats
    information: Floats
    share_jacobian: Floats
    scores: Floats

    def select_information(self, indices: Ints) -> Floats:
        """Return the regularized information matrix of the parameters at `indices`."""
        ridge = _INFORMATION_RIDGE * np.eye(len(indices))
        return self.information[np.ix_(indices, indices)] + ridge


def find_free_parameters(parameters: MixtureParameters) -> Ints:
    """Return the indices of all but the logits of unused strategies and of each reference one."""
    is_used = parameters.shares > 0
    has_free_logits = is_used & (is_used.cumsum(axis=1) > 1)
    is_free_logit = np.repeat(has_free_logits.ravel(), parameters.logits.shape[-1])
    return np.flatnonzero(np.r_[is_free_logit, np.ones(parameters.theta.size, dtype=bool)])


def compute_theta_jacobian(likelihood: MixtureLikelihood, theta: Floats) -> Floats:
    """Return d theta / d log theta, which is also the covariance of one categorical draw."""
    probabilities = theta.ravel()
    block_offsets = np.arange(len(theta))[:, None] * theta.shape[1]
    distributions = (block_offsets + likelihood.data.cell_distribution).ravel()
    same_distribution = distributions[:, None] == distributions
    return np.diag(probabilities) - same_distribution * np.outer(probabilities, probabilities)


def compute_derivatives(
    likelihood: MixtureLikelihood, parameters: MixtureParameters, weights: Floats
) -> LikelihoodDerivatives:
    """Differentiate the log-likelihood, with subject multiplicities `weights` (n_subjects,)."""
    data = likelihood.data
    theta = parameters.theta
    n_groups, n_strategies = parameters.shares.shape
    n_logits = parameters.logits.size
    n_parameters = n_logits + theta.size
    priors = likelihood.compute_priors(parameters.logits)
    posteriors, _ = likelihood.compute_posteriors(parameters)

    subject_scores = np.zeros((len(weights), n_parameters))
    information = np.zeros((n_parameters, n_parameters))
    share_jacobian = np.zeros((n_groups, n_strategies, n_parameters))
    expected_trials = np.zeros(theta.shape)
    for start in range(0, len(weights), _SUBJECTS_PER_CHUNK):
        chunk = slice(start, start + _SUBJECTS_PER_CHUNK)
        scores, trials = _compute_complete_scores(likelihood, parameters, priors, chunk)
        flat_scores = scores.reshape(-1, n_parameters)
        chunk_weights = weights[chunk, None]
        weighted_posteriors = chunk_weights * posteriors[chunk]

        mean_scores = np.einsum("ik,ikp->ip", posteriors[chunk], scores)
        subject_scores[chunk] = mean_scores
        second_moment = (flat_scores.T * weighted_posteriors.ravel()) @ flat_scores
        information -= second_moment - (chunk_weights * mean_scores).T @ mean_scores

        # The complete-data information of the logits is the prior variance of their score.
        logit_scores = flat_scores[:, :n_logits]
        prior_gradients = logit_scores * (chunk_weights * priors[chunk]).reshape(-1, 1)
        information[:n_logits, :n_logits] += prior_gradients.T @ logit_scores
        membership = np.eye(n_groups)[data.group[chunk]].T
        prior_gradients = prior_gradients.reshape(-1, n_strategies, n_logits)
        share_jacobian[..., :n_logits] += np.tensordot(membership, prior_gradients, 1)

        subject_trials = np.einsum("ik,ikj->ij", weighted_posteriors, trials)
        np.add.at(expected_trials, data.block[chunk], subject_trials)

    theta_covariance = compute_theta_jacobian(likelihood, theta)
    information[n_logits:, n_logits:] += expected_trials.reshape(-1, 1) * theta_covariance
    share_jacobian /= np.bincount(data.group, weights)[:, None, None]
    gradient = weights @ subject_scores
    return LikelihoodDerivatives(gradient, information, share_jacobian, subject_scores)


def _compute_complete_scores(
    likelihood: MixtureLikelihood, parameters: MixtureParameters, priors: Floats, chunk: slice
) -> tuple[Floats, Floats]:
    """Return scores[i, k, parameter] and trials[i, k, cell], given that subject i follows k."""
    data = likelihood.data
    theta = parameters.theta
    block = data.block[chunk]
    subjects = np.arange(len(block))
    shape = len(subjects), likelihood.n_strategies

    logit_scores = np.zeros((*shape, *parameters.logits.shape))
    residuals = np.eye(likelihood.n_strategies) - priors[chunk, None]
    design = likelihood.design[chunk, None, None]
    logit_scores[subjects, :, data.group[chunk]] = residuals[..., None] * design

    counts = np.zeros((*shape, theta.shape[1]))
    counts[:, data.column_component, data.column_cell] = data.counts[chunk]
    trials = counts @ likelihood.same_distribution
    theta_scores = np.zeros((*shape, *theta.shape))
    theta_scores[subjects, :, block] = counts - trials * theta[block, None]

    scores = np.dstack([logit_scores.reshape(*shape, -1), theta_scores.reshape(*shape, -1)])
    return scores, trials
