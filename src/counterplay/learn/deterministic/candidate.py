"""A deterministic transition table, scored by its log evidence on a log.

The table and the start state of each segment determine the state of every move. So the actions
reduce to counts by state, and the output probabilities integrate out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.games import SeatView
from counterplay.learn.description_length import compute_table_length
from counterplay.learn.deterministic.imputation import impute_transitions
from counterplay.learn.encoding import EncodedLog, to_machine_outputs
from counterplay.learn.marginal_likelihood import (
    EmissionPartition,
    compute_posterior_mean,
    compute_row_evidence,
    partition_emissions,
)
from counterplay.models.machine import Inputs, Machine
from counterplay.models.minimization import renumber_states
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows


@dataclass(frozen=True, eq=False)
class TableCandidate:
    """A table and its statistics on one log. `score_table` builds it."""

    encoded: EncodedLog
    inputs: Inputs
    table: Ints
    """[state][input]: the next state."""
    start_states: Ints
    """[segment]"""
    state_path: Ints
    """[move]"""
    transition_counts: Floats
    """[state][input]"""
    action_counts: Floats
    """[output row][action]. See `learn.encoding`."""
    emissions: EmissionPartition
    description_length: float
    """Nats of prior for `table` and `start_states`."""

    @property
    def n_states(self) -> int:
        return len(self.table)

    @property
    def is_used(self) -> Bools:
        """[state][input]: whether the log took the transition."""
        return self.transition_counts > 0

    @property
    def log_evidence(self) -> float:
        return self.emissions.log_evidence - self.description_length

    @cached_property
    def outputs(self) -> Floats:
        """[output row][action]: the posterior mean probabilities."""
        return self.emissions.compute_outputs(self.action_counts)

    @property
    def state_action_counts(self) -> Floats:
        """[state][context][action]"""
        return self.action_counts.reshape(self.n_states, -1, self.encoded.n_actions)

    @property
    def is_pure(self) -> bool:
        """Whether every state has one intended action in each context that occurred in it."""
        is_pure = self.emissions.is_pure.reshape(self.n_states, -1)
        is_mixed = ~is_pure & self.state_action_counts.any(axis=2)
        return bool(is_pure.any(axis=1).all() and not is_mixed.any())

    @property
    def opening(self) -> Floats:
        """[state]: the share of matches that start there, or of moves if no start is observed."""
        counts = np.bincount(
            self.start_states[self.encoded.is_match_start], minlength=self.n_states
        )
        return normalize_rows(counts if counts.any() else self.state_action_counts.sum(axis=(1, 2)))

    def with_table(self, table: Ints, start_states: Ints) -> TableCandidate:
        """Score another table on the same log and inputs."""
        return score_table(self.encoded, self.inputs, table, start_states)

    def remove_unvisited_states(self) -> TableCandidate:
        is_visited = np.zeros(self.n_states, dtype=bool)
        is_visited[self.start_states] = True
        is_visited[self.table[self.is_used]] = True
        if is_visited.all():
            return self
        table, new_indices = renumber_states(self.table, np.flatnonzero(is_visited))
        return self.with_table(table, new_indices[self.start_states])

    def convert_inputs(self, encoded: EncodedLog, inputs: Inputs) -> TableCandidate:
        """Return the table over `inputs` that best reproduces `state_path`.

        `encoded` is the same log, encoded for `inputs`.
        """
        n_states = self.n_states
        path = self.state_path.astype(np.int64)
        symbols = encoded.input_symbols[:-1]
        # A step is a (state, input, next state) triple, as a flat index.
        steps = (path[:-1] * encoded.n_inputs + symbols) * n_states + path[1:]
        steps, counts = np.unique(steps[symbols != encoded.n_inputs], return_counts=True)
        steps = steps[np.argsort(-counts, kind="stable")]
        edges, modal_indices = np.unique(steps // n_states, return_index=True)
        table = np.repeat(np.arange(n_states), encoded.n_inputs)
        table[edges] = steps[modal_indices] % n_states
        start_states = path[encoded.start_indices]
        return score_table(encoded, inputs, table.reshape(n_states, -1), start_states)

    def estimate_desynchronization_loss(self, view: SeatView) -> float:
        """Estimate the nats that wrong imputed targets cost on a new log, after the first move.

        By the Good-Turing argument, a new log takes unused transitions as often as this one took
        a transition for the only time. So those are imputed as if unused, and the log is replayed.
        """
        counts = np.where(self.transition_counts > 1, self.transition_counts, 0)
        table = self._impute_transitions(counts, view).reshape(self.table.shape)
        new_path = self.with_table(table, self.start_states).state_path
        symbols = self.encoded.output_symbols
        is_single = np.c_[self.transition_counts == 1, np.zeros(self.n_states, dtype=bool)]
        follows_single = np.roll(is_single[self.state_path, self.encoded.input_symbols], 1)
        moves = np.flatnonzero(~follows_single & (symbols != self.encoded.n_outputs))
        log_outputs = np.log(self.outputs).reshape(self.n_states, -1)
        old_scores = log_outputs[self.state_path[moves], symbols[moves]]
        new_scores = log_outputs[new_path[moves], symbols[moves]]
        return max(float(old_scores.sum() - new_scores.sum()), 0.0)

    def to_machine(self, view: SeatView) -> Machine:
        """Build the machine, with an imputed target for each transition that is not used."""
        table = self._impute_transitions(self.transition_counts, view)
        outputs = to_machine_outputs(self.outputs, view, self.action_counts)
        machine = Machine.from_table(outputs, table, self.opening, view=view)
        slip = self.emissions.slip if self.emissions.is_pure.any() else None
        return machine.with_metadata(slip=slip)

    def _impute_transitions(self, transition_counts: Floats, view: SeatView) -> Ints:
        counts = transition_counts.reshape(self.n_states, *self.inputs.get_shape(view))
        modal_actions = self.state_action_counts.sum(axis=1).argmax(axis=1)
        return impute_transitions(self.table, counts, modal_actions)


def score_table(
    encoded: EncodedLog, inputs: Inputs, table: Ints, start_states: Ints
) -> TableCandidate:
    """Run `table[state][input]` over a log from `start_states[segment]`, and score it."""
    table = table.astype(np.int32, order="C")
    start_states = start_states.astype(np.int32)
    state_path = np.zeros(len(encoded.output_symbols), dtype=np.int32)
    # The extra columns count the ends of segments and the missing actions.
    transition_counts = np.zeros((len(table), encoded.n_inputs + 1))
    action_counts = np.zeros((len(table), encoded.n_outputs + 1))
    _run_table(encoded, table, start_states, state_path, transition_counts, action_counts)
    is_visited = transition_counts.any(axis=1)
    n_visited = int(np.count_nonzero(is_visited))
    transition_counts = transition_counts[:, :-1]
    action_counts = action_counts[:, :-1].copy().reshape(-1, encoded.n_actions)

    length = compute_table_length(table, transition_counts > 0, n_visited, inputs.count)
    opening_counts = np.bincount(start_states, encoded.is_match_start, len(table))[is_visited]
    length -= compute_row_evidence(opening_counts.astype(float), 1 / n_visited)
    if not encoded.is_match_start.all():
        is_resumed = ~encoded.is_match_start
        previous_states = state_path[encoded.start_indices[is_resumed] - 1]
        log_prior = compute_resumption_log_prior(table, transition_counts)
        length -= float(log_prior[previous_states, start_states[is_resumed]].sum())
    return TableCandidate(
        encoded,
        inputs,
        table,
        start_states,
        state_path,
        transition_counts,
        action_counts,
        partition_emissions(action_counts),
        length,
    )


def count_state_pairs(table: Ints, transition_counts: Floats) -> Floats:
    """Return counts[state][next state], summed over the inputs."""
    n_states = len(table)
    pairs = np.arange(n_states)[:, None] * n_states + table
    counts = np.bincount(pairs.ravel(), transition_counts.ravel(), n_states**2)
    return counts.reshape(n_states, n_states).astype(float)


def compute_resumption_log_prior(table: Ints, transition_counts: Floats) -> Floats:
    """Return log probabilities [state][next state] for a round whose input is missing."""
    return np.log(compute_posterior_mean(count_state_pairs(table, transition_counts)))


@jit_inline
def _run_table(
    encoded: EncodedLog,
    table: Ints,
    start_states: Ints,
    state_path: Ints,
    transition_counts: Floats,
    action_counts: Floats,
) -> None:
    for segment in range(len(start_states)):
        t = encoded.start_indices[segment]
        state = start_states[segment]
        while True:
            symbol = encoded.input_symbols[t]
            state_path[t] = state
            action_counts[state, encoded.output_symbols[t]] += 1
            transition_counts[state, symbol] += 1
            if symbol == encoded.n_inputs:
                break
            state = table[state, symbol]
            t += 1
