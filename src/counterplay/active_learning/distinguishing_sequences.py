"""Shortest input sequences that distinguish a mutant from the hypothesis, and their scores.

The search is breadth-first over the product of the two automata, assuming modal outputs.
"""

from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline, jit_kernel
from counterplay.active_learning.hypothesis import Hypothesis
from counterplay.active_learning.mutants import (
    MATCHED_LENGTH,
    OUTPUT_FAULT,
    STATE,
    Mutants,
    step_mutant,
)
from counterplay.utils.arrays import Floats, Ints

_MAX_OVERLAP = 0.97
"""Emissions that overlap this much would take too many rounds to distinguish."""
_MAX_QUEUE_LENGTH = 20_000
"""Bounds the search for one mutant of a large hypothesis."""

# The columns of a node in the search queue.
_HYPOTHESIS_STATE, _MUTANT_STATE, _MATCHED, _DEPTH, _PARENT, _LAST_INPUT = range(6)


class CandidateSequences(NamedTuple):
    """Output buffers for one distinguishing sequence per targeted mutant."""

    mutant_indices: Ints
    inputs: Ints
    """Shape (n_candidates, max_length)."""
    lengths: Ints
    """0 for a mutant that no sequence distinguishes."""
    variance_reductions: Floats

    @staticmethod
    def allocate_buffers(mutant_indices: Ints, max_length: int) -> CandidateSequences:
        count = len(mutant_indices)
        inputs = np.empty((count, max_length), np.int64)
        lengths = np.empty(count, np.int64)
        return CandidateSequences(mutant_indices, inputs, lengths, np.empty(count))


@jit_kernel
def find_distinguishing_sequence(
    hypothesis: Hypothesis, mutants: Mutants, index: int, start_state: int, inputs: Ints
) -> int:
    """Write to `inputs` the shortest sequence after which mutant `index` has a different emission.

    The hypothesis starts in `start_state`, and the mutant in its current configuration. Returns
    the length of the sequence, or 0 if there is none that fits in `inputs`.
    """
    table = hypothesis.table
    n_states = len(table)
    # A mutant with an output fault is always in the same state as the hypothesis.
    n_mutant_states = 1 if mutants.targets[index] == OUTPUT_FAULT else n_states
    visited = np.zeros((mutants.trigger_lengths[index], n_mutant_states, n_states), np.bool_)
    queue = np.empty((min(visited.size + 1, _MAX_QUEUE_LENGTH), _LAST_INPUT + 1), np.int64)
    configuration = mutants.configurations[index]
    _fill_row(queue[0], start_state, configuration[STATE], configuration[MATCHED_LENGTH], 0, 0, 0)
    head = 0
    tail = 1
    while head < tail and queue[head, _DEPTH] < len(inputs):
        state = queue[head, _HYPOTHESIS_STATE]
        mutant_state = queue[head, _MUTANT_STATE]
        matched_length = queue[head, _MATCHED]
        depth = queue[head, _DEPTH]
        output_action = hypothesis.modal_outputs[state]
        for input_action in range(table.shape[2]):
            next_state = table[state, output_action, input_action]
            next_mutant_state, next_matched_length, emission = step_mutant(
                table, mutants, index, mutant_state, matched_length, output_action, input_action
            )
            if hypothesis.overlap[next_state, emission] < _MAX_OVERLAP:
                inputs[depth] = input_action
                node = head
                for t in range(depth - 1, -1, -1):
                    inputs[t] = queue[node, _LAST_INPUT]
                    node = queue[node, _PARENT]
                return depth + 1
            key = next_matched_length, next_mutant_state % n_mutant_states, next_state
            if tail < len(queue) and not visited[key]:
                visited[key] = True
                _fill_row(
                    queue[tail],
                    next_state,
                    next_mutant_state,
                    next_matched_length,
                    depth + 1,
                    head,
                    input_action,
                )
                tail += 1
        head += 1
    return 0


@jit_inline
def _fill_row(row: Ints, *values: int) -> None:
    for i in range(len(values)):
        row[i] = values[i]


@jit_kernel
def fill_candidates(
    hypothesis: Hypothesis,
    mutants: Mutants,
    variances: Floats,
    start_state: int,
    candidates: CandidateSequences,
) -> None:
    """Find each candidate's sequence, and score it on all `mutants`, weighted by `variances`."""
    for i in range(len(candidates.mutant_indices)):
        inputs = candidates.inputs[i]
        length = find_distinguishing_sequence(
            hypothesis, mutants, candidates.mutant_indices[i], start_state, inputs
        )
        candidates.lengths[i] = length
        candidates.variance_reductions[i] = _compute_variance_reduction(
            hypothesis, mutants, variances, start_state, inputs[:length]
        )


@jit_inline
def _compute_variance_reduction(
    hypothesis: Hypothesis, mutants: Mutants, variances: Floats, start_state: int, inputs: Ints
) -> float:
    """Estimate how much of the sum of `variances` the outputs for `inputs` will remove."""
    table = hypothesis.table
    reduction = 0.0
    for index in range(len(variances)):
        state = start_state
        mutant_state = mutants.configurations[index, STATE]
        matched_length = mutants.configurations[index, MATCHED_LENGTH]
        overlap = 1.0
        for input_action in inputs:
            output_action = hypothesis.modal_outputs[state]
            mutant_state, matched_length, emission = step_mutant(
                table, mutants, index, mutant_state, matched_length, output_action, input_action
            )
            state = table[state, output_action, input_action]
            overlap *= hypothesis.overlap[state, emission]
        reduction += variances[index] * (1 - overlap)
    return reduction
