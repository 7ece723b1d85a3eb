"""Targets for the transitions that a log never took.

The evidence ignores these transitions, but prediction does not: after one wrong target, a machine
can stay out of step with the player for hundreds of rounds. So each takes the target that the
table's shortest code would predict. An input that resets the state comes first, because it also
brings a machine back in step.
"""

import numpy as np

from counterplay.learn.description_length import (
    COLUMN_CODE,
    UNIFORM_CODE,
    compute_code_lengths,
    find_default_target,
)
from counterplay.utils.arrays import Bools, Floats, Ints


def impute_transitions(table: Ints, counts: Floats, modal_actions: Ints) -> Ints:
    """Return `table` with a target for each unused transition, in the shape of `counts`.

    Args:
        table: Targets, of shape (n_states, n_inputs), C-ordered int32.
        counts: Transition counts, of shape (n_states, n_own, n_other). Ignored axes have length 1.
        modal_actions: Each state's most probable action, of shape (n_states,).
    """
    n_states, n_own, n_other = counts.shape
    states = np.arange(n_states)
    is_used = counts.reshape(table.shape) > 0
    code = np.argmin(compute_code_lengths(table, is_used, n_states))
    has_joint_inputs = n_own > 1 and n_other > 1
    has_resets = code == COLUMN_CODE or (
        has_joint_inputs and _is_state_less_relevant(table.reshape(counts.shape), counts > 0)
    )
    is_known = is_used
    if has_resets:
        table, is_known = _apply_resets(table, is_used)
    if code == UNIFORM_CODE and not has_resets:
        table = np.where(is_known, table, states[:, None])
    else:
        table = _copy_nearest_targets(table, is_known)
    table = table.reshape(counts.shape)
    if has_joint_inputs and not has_resets:
        # After an action that a state never played, it behaves as after its modal action.
        table = np.where(counts > 0, table, table[states, modal_actions][:, None])
    return table


def _is_state_less_relevant(table: Ints, is_used: Bools) -> bool:
    """Return whether targets agree across states at least as often as across own actions."""
    indicators = (table[..., None] == np.arange(len(table))) & is_used[..., None]

    def estimate_agreement(axis: int) -> float:
        target_counts = indicators.sum(axis=axis)
        totals = target_counts.sum(axis=-1)
        n_equal_pairs = (target_counts * (target_counts - 1)).sum() / 2
        n_pairs = (totals * (totals - 1)).sum() / 2
        return float((n_equal_pairs + 1) / (n_pairs + 2))  # Laplace's rule of succession

    return estimate_agreement(axis=0) >= estimate_agreement(axis=1)


def _apply_resets(table: Ints, is_used: Bools) -> tuple[Ints, Bools]:
    """Fill each column that has a majority target. Return the table and its known entries."""
    votes = [find_default_target(table, is_used, symbol) for symbol in range(table.shape[1])]
    defaults, match_counts, target_counts = np.transpose(votes)
    return np.where(is_used, table, defaults), is_used | (2 * match_counts > target_counts)


def _copy_nearest_targets(table: Ints, is_known: Bools) -> Ints:
    """Copy the nearest known target in the same row. A row without one has self-loops."""
    result = np.empty_like(table)
    for state, targets in enumerate(table):
        known = np.flatnonzero(is_known[state])
        midpoints = (known[1:] + known[:-1]) / 2
        nearest = np.searchsorted(midpoints, np.arange(len(targets)))
        result[state] = targets[known[nearest]] if len(known) else state
    return result
