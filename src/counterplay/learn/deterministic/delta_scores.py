"""Delta evaluation: the change in log-likelihood from each single edit to a table.

Changing one transition or one start state changes the state path only until it rejoins the old
path. So each edit is scored on those moves alone, with the output probabilities held fixed.
"""

import numpy as np

from counterplay._jit import jit_inline
from counterplay.learn.deterministic.candidate import TableCandidate
from counterplay.learn.encoding import EncodedLog
from counterplay.utils.arrays import Floats, Ints

_END_OF_LIST = -1


def compute_start_gains(candidate: TableCandidate, outputs: Floats, max_loss: float) -> Floats:
    """Return gains[segment][state] from starting the segment in that state.

    Args:
        candidate: The table to edit.
        outputs: Action probabilities of shape (n_states * n_contexts, n_actions).
        max_loss: Nats of loss at which the evaluation of an edit stops early.
    """
    gains = np.zeros((len(candidate.start_states), candidate.n_states))
    _fill_start_gains(
        candidate.encoded,
        candidate.table,
        candidate.state_path,
        _compute_log_outputs(outputs, candidate.n_states),
        -float(max_loss),
        gains,
    )
    return gains


def compute_edge_gains(candidate: TableCandidate, max_loss: float) -> Floats:
    """Return gains[edge][state] from redirecting the edge to that state.

    The edges are those of `np.argwhere(candidate.is_used)`. The evaluation of an edit stops early
    once it has lost `max_loss` nats.
    """
    edges = np.ascontiguousarray(np.argwhere(candidate.is_used))
    gains = np.zeros((len(edges), candidate.n_states))
    _fill_edge_gains(
        candidate.encoded,
        candidate.table.copy(),
        candidate.state_path,
        _compute_log_outputs(candidate.outputs, candidate.n_states),
        -float(max_loss),
        edges,
        np.full(candidate.table.shape, _END_OF_LIST),
        np.empty_like(candidate.state_path),
        gains,
    )
    return gains


def _compute_log_outputs(outputs: Floats, n_states: int) -> Floats:
    """Return log probabilities [state][output symbol], with zeros for the missing action."""
    log_outputs = np.zeros((n_states, outputs.size // n_states + 1))
    log_outputs[:, :-1] = np.log(outputs).reshape(n_states, -1)
    return log_outputs


@jit_inline
def _fill_start_gains(
    encoded: EncodedLog,
    table: Ints,
    path: Ints,
    log_outputs: Floats,
    min_gain: float,
    gains: Floats,
) -> None:
    for segment in range(len(gains)):
        t = encoded.start_indices[segment]
        for state in range(len(table)):
            gain, _ = _score_divergence(encoded, table, path, log_outputs, min_gain, t, state)
            gains[segment, state] = gain


@jit_inline
def _fill_edge_gains(
    encoded: EncodedLog,
    table: Ints,
    path: Ints,
    log_outputs: Floats,
    min_gain: float,
    edges: Ints,
    first_use: Ints,
    next_use: Ints,
    gains: Floats,
) -> None:
    # A linked list of the moves that take each edge lets the search skip all other moves.
    for t in range(len(path) - 1, -1, -1):
        symbol = encoded.input_symbols[t]
        if symbol != encoded.n_inputs:
            next_use[t] = first_use[path[t], symbol]
            first_use[path[t], symbol] = t
    for edge in range(len(edges)):
        source = edges[edge, 0]
        symbol = edges[edge, 1]
        old_target = table[source, symbol]
        for target in range(len(table)):
            table[source, symbol] = target
            t = first_use[source, symbol]
            rejoin_index = 0
            while t != _END_OF_LIST and target != old_target and gains[edge, target] > min_gain:
                if t >= rejoin_index:
                    gain, rejoin_index = _score_divergence(
                        encoded, table, path, log_outputs, min_gain, t + 1, target
                    )
                    gains[edge, target] += gain
                t = next_use[t]
        table[source, symbol] = old_target


@jit_inline
def _score_divergence(
    encoded: EncodedLog,
    table: Ints,
    path: Ints,
    log_outputs: Floats,
    min_gain: float,
    t: int,
    state: int,
) -> tuple[float, int]:
    """Return the gain from being in `state` at move `t`, and the move at which the run stops."""
    gain = 0.0
    while state != path[t]:
        output = encoded.output_symbols[t]
        gain += log_outputs[state, output] - log_outputs[path[t], output]
        if encoded.input_symbols[t] == encoded.n_inputs or gain < min_gain:
            break
        state = table[state, encoded.input_symbols[t]]
        t += 1
    return gain, t
