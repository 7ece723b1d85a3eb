"""Online counts of the opponent's actions in each context, with Dirichlet smoothing."""

from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.utils.arrays import Floats


class CountTable(NamedTuple):
    counts: Floats
    """Shape (n_contexts, n_actions)."""
    visits: Floats
    """The row sums of `counts`, shape (n_contexts,)."""


def make_count_table(n_contexts: int, n_actions: int) -> CountTable:
    return CountTable(np.zeros((n_contexts, n_actions)), np.zeros(n_contexts))


@jit_inline
def predict_action(table: CountTable, context: int, action: int, pseudo_count: float) -> float:
    """Return P(action | context), with `pseudo_count` added to the count of every action."""
    n_actions = table.counts.shape[1]
    total = table.visits[context] + pseudo_count * n_actions
    return (table.counts[context, action] + pseudo_count) / total


@jit_inline
def count_action(table: CountTable, context: int, action: int, decay: float) -> None:
    """Multiply the counts of `context` by `decay`, then add one observation of `action`."""
    if decay < 1:
        for i in range(table.counts.shape[1]):
            table.counts[context, i] *= decay
        table.visits[context] *= decay
    table.counts[context, action] += 1
    table.visits[context] += 1
