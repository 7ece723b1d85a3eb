"""The test of equal shares, information criteria, backward elimination, and the trembles' decay."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from counterplay.core.cluster_inference import run_cluster_test
from counterplay.strategy_frequency.candidates import TREMBLE_COLUMN, CandidateStrategy
from counterplay.strategy_frequency.likelihood import MixtureLikelihood
from counterplay.strategy_frequency.optimization import MixtureFit, fit_blocks, maximize_likelihood
from counterplay.utils import progress
from counterplay.utils.arrays import Floats

_MIN_DECAY_GAIN = 1.92
"""In nats. Uniform trembles are kept unless a likelihood-ratio test rejects them at 5%."""


@dataclass(frozen=True)
class LikelihoodRatioTest:
    """A test of the hypothesis that groups have equal shares.

    Attributes:
        statistic: Twice the log-likelihood gained by giving each group its own shares.
        degrees_of_freedom: The number of parameters that this adds, among the strategies in use.
        p_value: None if there are too few clusters to test.
        method: The source of `p_value`. For independent subjects it is "chi-squared", the
            distribution of `statistic`. Clustering inflates `statistic`, so the clusters' mean
            scores are then tested by "permutation".
    """

    statistic: float
    degrees_of_freedom: int
    p_value: float | None
    method: Literal["chi-squared", "permutation"]


def run_equal_shares_test(likelihood: MixtureLikelihood, seed: int) -> LikelihoodRatioTest:
    """Compare separate and pooled shares. Each block keeps its own theta under both."""
    from scipy.special import chdtrc  # slow to import, and needed only for several groups

    separate_fits = fit_blocks(likelihood, seed)
    pooled_fit = maximize_likelihood(likelihood.pool_groups(), seed)
    gain = sum(fit.log_likelihood for fit in separate_fits) - pooled_fit.log_likelihood
    statistic = 2 * max(gain, 0)
    # A strategy whose share is 0 under both hypotheses adds no degree of freedom.
    all_shares = np.vstack([fit.parameters.shares for fit in [*separate_fits, pooled_fit]])
    n_used = int(all_shares.any(axis=0).sum())
    degrees_of_freedom = (likelihood.n_groups - 1) * (n_used - 1) * likelihood.design.shape[1]
    if likelihood.clusters is not None:
        scores = _compute_logit_scores(pooled_fit)
        p_value = run_cluster_test(scores, likelihood.data.group, likelihood.clusters, seed)
        return LikelihoodRatioTest(statistic, degrees_of_freedom, p_value, "permutation")
    p_value = float(chdtrc(degrees_of_freedom, statistic)) if degrees_of_freedom else 1.0
    return LikelihoodRatioTest(statistic, degrees_of_freedom, p_value, "chi-squared")


def _compute_logit_scores(pooled_fit: MixtureFit) -> Floats:
    """Return each subject's gradient in the logits, whose mean is 0 in every group if all agree."""
    likelihood, parameters = pooled_fit
    posteriors, _ = likelihood.compute_posteriors(parameters)
    residuals = posteriors - likelihood.compute_priors(parameters.logits)
    scores = residuals[:, parameters.shares[0] > 0, None] * likelihood.design[:, None]
    return scores.reshape(likelihood.n_subjects, -1)


def compute_information_criterion(fits: Sequence[MixtureFit], criterion: str) -> float:
    """Return the "aic" or "bic" of all blocks together. BIC's sample size counts subjects."""
    n_subjects = sum(fit.likelihood.n_subjects for fit in fits)
    penalty = 2 if criterion == "aic" else math.log(n_subjects)
    return sum(penalty * fit.likelihood.n_parameters - 2 * fit.log_likelihood for fit in fits)


def fit_half_distance(
    candidates: list[CandidateStrategy],
    build_likelihood: Callable[[list[CandidateStrategy]], MixtureLikelihood],
    half_distances: Sequence[float],
    seed: int,
) -> list[CandidateStrategy]:
    """Return `candidates` with the one of `half_distances` of highest profile likelihood."""
    if not half_distances or not any(item.counts[:, TREMBLE_COLUMN].any() for item in candidates):
        return candidates

    def compute_log_likelihood(variant: list[CandidateStrategy]) -> float:
        return sum(fit.log_likelihood for fit in fit_blocks(build_likelihood(variant), seed))

    variants = ([item.with_half_distance(value) for item in candidates] for value in half_distances)
    best = max(variants, key=compute_log_likelihood)
    gain = compute_log_likelihood(best) - compute_log_likelihood(candidates)
    return best if gain > _MIN_DECAY_GAIN else candidates


def select_candidates(
    candidates: list[CandidateStrategy],
    build_likelihood: Callable[[list[CandidateStrategy]], MixtureLikelihood],
    criterion: str,
    seed: int,
) -> list[CandidateStrategy]:
    """Repeatedly remove the strategy whose removal lowers `criterion` most, while one does."""

    def score_subset(subset: list[CandidateStrategy]) -> float:
        return compute_information_criterion(fit_blocks(build_likelihood(subset), seed), criterion)

    best_score = score_subset(candidates)
    for _ in progress.track_items(range(len(candidates)), "Selecting", None):
        # Strategies that are indistinguishable for every subject are removed together.
        representatives = build_likelihood(candidates).pool_groups().representatives[0]
        subsets = [
            [candidates[k] for k in np.flatnonzero(representatives != removed)]
            for removed in np.unique(representatives)
        ]
        if len(subsets) == 1:
            break
        scores = [score_subset(subset) for subset in subsets]
        if min(scores) >= best_score:
            break
        best_score = min(scores)
        candidates = subsets[scores.index(best_score)]
    return candidates
