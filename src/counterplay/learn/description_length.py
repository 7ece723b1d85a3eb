"""The prior on a machine's structure, as a description length in nats (Rissanen, 1978).

The code gives the number of states, the players whose actions are inputs, and the target of each
transition in use. The targets take the shortest of three codes:

- The uniform code spends log n on each target, less log n! because state numbers are arbitrary.
- The row code lists each state's targets in turn, and spends log n only where the target changes.
  It suits threshold rules.
- The column code lists one default target for each input, and spends log n on each exception,
  again less log n!. It suits inputs that reset the state, as all do for a memory-one player.
"""

import math

import numpy as np

from counterplay._jit import jit_inline
from counterplay.learn.marginal_likelihood import compute_beta_evidence
from counterplay.models.machine import Machine
from counterplay.utils.arrays import Bools, Floats, Ints

STATE_COST = 1.0
"""Nats for each state."""
INPUT_COST = 1.0
"""Nats for each player whose action is an input."""

UNIFORM_CODE, ROW_CODE, COLUMN_CODE = range(3)
"""Indices into the result of `compute_code_lengths`."""

_MIN_EXPECTED_USES = 0.5
"""An expected count below this rounds to a transition that was never taken."""


def compute_description_length(machine: Machine, usage: Floats | None = None) -> float:
    """Return the nats that describe the states, inputs and transition targets of `machine`.

    The probabilities are not included. Each branch of a stochastic transition is one target.

    Args:
        machine: The machine to describe.
        usage: Transition counts of shape (n_states, n_own, n_other), such as `machine.usage`.
            If given, only the transitions that were taken are described.
    """
    is_used = machine.chances > 0
    if usage is not None:
        ignored_axes = tuple(axis for axis in (1, 2) if machine.successors.shape[axis] == 1)
        counts = usage.sum(axis=ignored_axes, keepdims=True)[..., None] * machine.chances
        is_used = counts >= _MIN_EXPECTED_USES
    n_states = machine.n_states
    table = machine.successors.reshape(n_states, -1).astype(np.int32, order="C")
    is_used = np.ascontiguousarray(is_used.reshape(n_states, -1))
    return compute_table_length(table, is_used, n_states, machine.inputs.count)


@jit_inline
def compute_table_length(table: Ints, is_used: Bools, n_states: int, n_factors: int) -> float:
    """Return the nats that describe a transition table.

    Args:
        table: The target of each transition, of shape (n_rows, n_inputs), C-ordered int32.
        is_used: Which transitions to describe, of the same shape, C-ordered.
        n_states: The number of states in use, which may be less than `n_rows`.
        n_factors: The number of players whose actions make up an input symbol.
    """
    uniform, by_row, by_column = compute_code_lengths(table, is_used, n_states)
    return STATE_COST * n_states + INPUT_COST * n_factors + min(uniform, by_row, by_column)


@jit_inline
def compute_code_lengths(table: Ints, is_used: Bools, n_states: int) -> tuple[float, float, float]:
    """Return the nats of the used targets under the uniform, row and column codes."""
    n_targets, n_repeats = _count_repeats(table, is_used)
    target_length = math.log(n_states)
    numbering_length = math.lgamma(n_states + 1.0)
    return (
        n_targets * target_length - numbering_length,
        _compute_exception_code(n_targets - n_repeats, n_repeats, target_length),
        _compute_column_code(table, is_used, target_length) - numbering_length,
    )


@jit_inline
def find_default_target(table: Ints, is_used: Bools, symbol: int) -> tuple[int, int, int]:
    """Find the default target of input `symbol`, by Boyer and Moore's (1991) majority vote.

    Returns:
        The target, which is that of most used transitions if they have a majority; the number of
        used transitions that lead there; and the number of all used transitions.
    """
    default = lead = 0
    for state in range(len(table)):
        if is_used[state, symbol]:
            if lead == 0:
                default = table[state, symbol]
            lead += 1 if table[state, symbol] == default else -1
    n_matches = n_targets = 0
    for state in range(len(table)):
        if is_used[state, symbol]:
            n_targets += 1
            n_matches += table[state, symbol] == default
    return default, n_matches, n_targets


@jit_inline
def _compute_column_code(table: Ints, is_used: Bools, target_length: float) -> float:
    """Describe the defaults by runs, and the exceptions in each column of several targets."""
    n_changes = n_repeats = n_exceptions = n_defaults = 0.0
    previous = -1
    for symbol in range(table.shape[1]):
        default, n_matches, n_targets = find_default_target(table, is_used, symbol)
        if n_targets > 0:
            n_repeats += default == previous
            n_changes += default != previous
            previous = default
        if n_targets > 1:
            n_defaults += n_matches
            n_exceptions += n_targets - n_matches
    defaults_length = _compute_exception_code(n_changes, n_repeats, target_length)
    return defaults_length + _compute_exception_code(n_exceptions, n_defaults, target_length)


@jit_inline
def _count_repeats(table: Ints, is_used: Bools) -> tuple[float, float]:
    """Count the used targets, and those that equal their predecessor in row-major order."""
    n_targets = n_repeats = 0.0
    previous = -1
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            if is_used[i, j]:
                n_targets += 1
                n_repeats += table[i, j] == previous
                previous = table[i, j]
    return n_targets, n_repeats


@jit_inline
def _compute_exception_code(n_exceptions: float, n_predicted: float, target_length: float) -> float:
    """A Krichevsky-Trofimov code marks the exceptions, and each exception gives its target."""
    return n_exceptions * target_length - compute_beta_evidence(n_predicted, n_exceptions, 0.5, 0.5)
