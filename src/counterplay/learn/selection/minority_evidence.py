"""The evidence that some subjects share a reaction to the last signal, while the rest have none.

This is a mixture of two components, fitted by EM. In one, each subject has action probabilities of
their own, which are integrated out. In the other, all have one row of them for each signal.
"""

import numpy as np

from counterplay.core.history_features import get_subject_indices, lag_moves
from counterplay.core.log import MISSING, Log
from counterplay.learn.marginal_likelihood import (
    compute_dirichlet_evidence,
    compute_occam_factor,
    compute_posterior_mean,
)
from counterplay.utils.arrays import Floats, Ints, rank_dense

_N_ITERATIONS = 20
"""Enough to rank signals, which is all that the result is for."""


def compute_minority_evidence(log: Log) -> float:
    """Return the approximate log evidence of the projected `log`'s moves that follow a signal."""
    signals = lag_moves(log, log.other)
    is_known = (signals != MISSING) & (log.chosen != MISSING)
    if not is_known.any():
        return 0.0
    n_actions = len(log.view.own)
    actions = log.chosen[is_known]
    contexts = log.get_contexts()[is_known].astype(np.int64)
    subjects = rank_dense(log.repeat_per_move(get_subject_indices(log, False))[is_known])

    def count_actions(rows: Ints, weights: Floats | None = None) -> Floats:
        counts = np.bincount(rows * n_actions + actions, weights, (rows.max() + 1) * n_actions)
        return counts.reshape(-1, n_actions).astype(float)

    pairs, own_rows = np.unique(subjects * log.view.n_contexts + contexts, return_inverse=True)
    row_evidence = compute_dirichlet_evidence(count_actions(own_rows), 1 / n_actions)
    memoryless_scores = np.bincount(pairs // log.view.n_contexts, row_evidence)

    shared_rows = contexts * len(log.view.other) + signals[is_known]
    responsibilities = np.ones(len(memoryless_scores))
    for _ in range(_N_ITERATIONS):
        counts = count_actions(shared_rows, responsibilities[subjects])
        outputs = compute_posterior_mean(counts)
        share = (responsibilities.sum() + 1) / (len(responsibilities) + 2)
        joint = np.log(share) + np.bincount(subjects, np.log(outputs[shared_rows, actions]))
        marginals = np.logaddexp(joint, np.log1p(-share) + memoryless_scores)
        responsibilities = np.exp(joint - marginals)
    return float(marginals.sum() + compute_occam_factor(counts, outputs).sum())
