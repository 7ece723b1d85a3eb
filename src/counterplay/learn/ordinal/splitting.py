"""A starting point for EM with one more type, by principal direction divisive partitioning.

Each subject is summarized by the mean of their score vectors under their type. Members of a true
type have scores near zero, so the type whose scores vary most is split along their first principal
component (Boley, 1998).
"""

import numpy as np

from counterplay.learn.ordinal.em import OrdinalMixture
from counterplay.learn.ordinal.regression import (
    N_SCALE_TERMS,
    RULE,
    CellTable,
    Rules,
    compute_emissions,
)
from counterplay.utils.arrays import Floats

_RIDGE = 1e-6
"""Keeps the covariance invertible when a coefficient does not affect the likelihood."""


def split_type(mixture: OrdinalMixture) -> tuple[Rules, Floats]:
    """Return the rules and the responsibilities with the most heterogeneous type divided in two."""
    projections = np.array(
        [
            _project_subjects(mixture, scores, members)
            for scores, members in zip(
                _compute_scores(mixture), mixture.responsibilities.T, strict=True
            )
        ]
    )
    index = int((mixture.responsibilities.T * (projections**2 - 1)).sum(axis=1).argmax())
    responsibilities = np.c_[mixture.responsibilities, mixture.responsibilities[:, index]]
    responsibilities[projections[index] > 0, index] = 0.0
    responsibilities[projections[index] <= 0, -1] = 0.0
    return mixture.rules.take_types([*range(mixture.n_types), index]), responsibilities


def _compute_scores(mixture: OrdinalMixture) -> list[Floats]:
    """Return each type's log-likelihood gradients, of shape (n_parameters, n_counts)."""
    table = CellTable.from_design(mixture.design, mixture.data.cells)
    emissions = compute_emissions(mixture.rules, table)
    actions, cells = np.divmod(mixture.data.entries, len(mixture.data.cells))
    location_terms, scale_terms = np.split(table.terms[:, cells], [-N_SCALE_TERMS])
    scores = []
    for k, weight in enumerate(mixture.rules.weights[:, RULE]):
        entries = k, actions, cells
        posterior = weight * emissions.rule[entries] / emissions.total[entries]
        location_score, scale_score = (posterior * score[entries] for score in emissions.scores)
        rows = location_score * location_terms, scale_score * scale_terms, posterior - weight
        scores.append(np.vstack(rows))
    return scores


def _project_subjects(mixture: OrdinalMixture, scores: Floats, members: Floats) -> Floats:
    """Return each subject's first principal component, whose variance is 1 if they are alike."""
    data = mixture.data
    weights = members[data.subjects] * data.counts
    covariance = (scores * weights) @ scores.T / (weights.sum() + _RIDGE)
    covariance += _RIDGE * (1 + np.trace(covariance)) * np.eye(len(scores))
    totals = [np.bincount(data.subjects, row * data.counts, data.n_subjects) for row in scores]
    move_counts = np.maximum(np.bincount(data.subjects, data.counts, data.n_subjects), 1)
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), totals / np.sqrt(move_counts))
    return np.linalg.eigh((whitened * members) @ whitened.T).eigenvectors[:, -1] @ whitened
