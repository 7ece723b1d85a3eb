"""Nested models of the teammate, and two rules that select one: Model-Select and Bayesian evidence.

The model at level k counts the teammate's actions in each cell, a value of the first k features.
Equation numbers refer to Chakraborty and Stone (2013).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline, jit_kernel
from counterplay.agents.count_table import (
    CountTable,
    count_action,
    make_count_table,
    predict_action,
)
from counterplay.models.feature_space import FeatureSpace
from counterplay.utils.arrays import Floats, Ints

JEFFREYS_PSEUDO_COUNT = 0.5
_MIN_PENDING_LIKELIHOOD = 1e-200
"""A running product is moved into its logarithm below this, well before it underflows."""
_EVIDENCE_TOLERANCE = 1e-9
"""Log evidences closer than this differ only by rounding."""


class NestedModels(NamedTuple):
    table: CountTable
    """One context for each cell of each level."""
    thresholds: Floats
    """m_k: the number of visits after which a cell of level k is known."""
    freezes_known_cells: bool
    """Whether a known cell stops counting (Eq. 1)."""
    confidence_logs: Floats
    """The logarithm in each level's Hoeffding radius (Eq. 6)."""
    log_evidence: Floats
    """Each level's log marginal likelihood under the Jeffreys prior, less `pending_likelihood`."""
    pending_likelihood: Floats
    """Each level's factor that is not yet in `log_evidence`. It saves a logarithm per round."""


def make_nested_models(
    space: FeatureSpace,
    n_actions: int,
    thresholds: Sequence[float],
    *,
    freezes_known_cells: bool,
    delta: float,
) -> NestedModels:
    """Return models with no counts. `delta` is the failure probability of Model-Select."""
    n_levels = len(space.sizes)
    return NestedModels(
        table=make_count_table(len(space.cell_parents), n_actions),
        thresholds=np.array(thresholds, dtype=float),
        freezes_known_cells=freezes_known_cells,
        confidence_logs=compute_confidence_logs(space.sizes, n_actions, delta),
        log_evidence=np.zeros(n_levels),
        pending_likelihood=np.ones(n_levels),
    )


def compute_confidence_logs(sizes: Sequence[int], n_actions: int, delta: float) -> Floats:
    """Return ln(2 (n + 1) |A| N_k / delta) for each level's number of cells N_k in `sizes`."""
    # With more than two actions, the union bound counts each sign of a deviation separately.
    constant = 2 if n_actions <= 2 else 4
    return np.log(constant * len(sizes) * n_actions * np.array(sizes, dtype=float) / delta)


@jit_inline
def compute_hoeffding_radius(confidence_log: float, visits: float) -> float:
    """Return e_k, the bound on the error of a frequency that is estimated from `visits`."""
    return math.sqrt(confidence_log / (2 * visits))


@jit_inline
def update_level(models: NestedModels, level: int, cell: int, action: int) -> None:
    """Add the teammate's `action` in `cell` to the evidence and the counts of `level`."""
    pending = models.pending_likelihood
    pending[level] *= predict_action(models.table, cell, action, JEFFREYS_PSEUDO_COUNT)
    if pending[level] < _MIN_PENDING_LIKELIHOOD:
        models.log_evidence[level] += math.log(pending[level])
        pending[level] = 1.0
    count_action(models.table, cell, action, 1.0)


@jit_inline
def select_by_evidence(models: NestedModels) -> int:
    """Return the level with the highest marginal likelihood, or the smallest of those that tie."""
    best_level = 0
    best_evidence = -math.inf
    for level in range(len(models.log_evidence)):
        evidence = models.log_evidence[level] + math.log(models.pending_likelihood[level])
        if evidence > best_evidence + _EVIDENCE_TOLERANCE:
            best_level = level
            best_evidence = evidence
    return best_level


@jit_kernel
def run_model_select(models: NestedModels, cell_offsets: Ints, parents: Ints) -> int:
    """Return the deepest level with a known cell that differs from its parent by sigma (Eq. 2).

    The radii use each cell's own visits, which equal the thresholds if known cells are frozen.

    Args:
        models: The counts.
        cell_offsets: The first cell of each level, shape (n_levels + 1,).
        parents: Each cell without its last feature, shape (n_cells,).
    """
    counts, visits = models.table
    for level in range(len(models.thresholds) - 1, 0, -1):
        for cell in range(cell_offsets[level], cell_offsets[level + 1]):
            if visits[cell] < models.thresholds[level]:
                continue
            parent = parents[cell]
            sigma = compute_hoeffding_radius(models.confidence_logs[level - 1], visits[parent])
            sigma += compute_hoeffding_radius(models.confidence_logs[level], visits[cell])
            for action in range(counts.shape[1]):
                parent_frequency = counts[parent, action] / visits[parent]
                if abs(parent_frequency - counts[cell, action] / visits[cell]) >= sigma:
                    return level
    return 0
