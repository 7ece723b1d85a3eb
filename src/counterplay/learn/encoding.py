"""A log as the input and output sequences of a deterministic machine.

Every learner keeps its action counts and probabilities in *output rows*, one for each state and
context: row `state * n_contexts + context`. Without contexts, a row is a state.
"""

import math
from typing import NamedTuple

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.input_encoding import MissingInput, encode_inputs
from counterplay.core.log import MISSING, Log
from counterplay.models.machine import Inputs, Machine
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows


class EncodedLog(NamedTuple):
    """An action to predict and then an input symbol, for each move.

    A *segment* is a run of moves over which a transition table determines each state from the
    first. It ends at the input symbol `n_inputs`. Segments with no observed action are not listed.
    """

    output_symbols: Ints
    """[move]: `context * n_actions + action`, or `n_outputs` if the action is missing."""
    input_symbols: Ints
    """[move]: the symbol that follows the action. See `core.input_encoding`."""
    start_indices: Ints
    """[segment]: the index of its first move."""
    is_match_start: Bools
    """[segment]: False if it resumes a match after a missing input."""
    n_actions: int
    n_inputs: int
    n_contexts: int

    @property
    def n_outputs(self) -> int:
        return self.n_contexts * self.n_actions


def encode_log(
    log: Log, inputs: Inputs, on_missing: MissingInput = MissingInput.SPLIT
) -> EncodedLog:
    """Encode `log` for a machine that observes `inputs`."""
    n_actions = len(log.view.own)
    n_inputs = math.prod(inputs.get_shape(log.view))
    input_symbols = encode_inputs(log, on_missing, own=inputs.own, other=inputs.other)
    is_observed = log.chosen != MISSING
    start_indices = np.r_[0, np.flatnonzero(input_symbols[:-1] == n_inputs) + 1]
    start_indices = start_indices[np.logical_or.reduceat(is_observed, start_indices)]
    n_contexts = log.view.n_contexts
    output_symbols = log.chosen if log.context is None else log.context * n_actions + log.chosen
    return EncodedLog(
        output_symbols=np.where(is_observed, output_symbols, np.int16(n_contexts * n_actions)),
        input_symbols=input_symbols,
        start_indices=start_indices,
        is_match_start=np.isin(start_indices, log.offsets),
        n_actions=n_actions,
        n_inputs=n_inputs,
        n_contexts=n_contexts,
    )


def get_output_rows(machine: Machine) -> Floats:
    """Return the outputs of `machine`, of shape (n_states * n_contexts, n_actions)."""
    return machine.outputs.reshape(-1, len(machine.view.own))


def to_machine_outputs(rows: Floats, view: SeatView, counts: Floats | None = None) -> Floats:
    """Return output rows in the shape of `Machine.outputs`.

    Given the action `counts` of the same shape, a context that never occurred in some state takes
    its mean over the other states. One that never occurred at all takes each state's own mean.
    """
    if not view.contexts:
        return rows
    policy = rows.reshape(-1, view.n_contexts, len(view.own))
    if counts is None:
        return policy
    visit_counts = counts.sum(axis=1).reshape(-1, view.n_contexts, 1)
    weighted = policy * (visit_counts + np.finfo(float).eps)
    by_context = normalize_rows(weighted.sum(axis=0, keepdims=True))
    by_state = normalize_rows(weighted.sum(axis=1, keepdims=True))
    fallback = np.where(visit_counts.any(axis=0), by_context, by_state)
    return np.where(visit_counts > 0, policy, fallback)
