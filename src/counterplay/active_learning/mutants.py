"""Mutants of a hypothesis, for mutation-based conformance testing.

A *mutant* behaves like the hypothesis until, from its source state, it receives its *trigger*, a
sequence of inputs. It then has an output fault (one unexpected output) or a transfer fault (it
continues from another state). Triggers of one input test the transitions, longer ones test for
hidden states, and long runs of one input test for counters.

A mutant's posterior odds against the hypothesis are its prior odds times its likelihood ratio.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline, jit_kernel
from counterplay.active_learning.hypothesis import Hypothesis
from counterplay.utils.arrays import Floats, Ints

ANY_SOURCE = -1
"""The source of a mutant whose trigger is a run of one input, from any state."""
OUTPUT_FAULT = -1
"""The target of a mutant that has an output fault."""
TRIGGER_PRIOR_ODDS = (1.0, 0.15, 0.03, 0.01, 0.003)
"""The total prior odds of triggers of length 1, 2 and so on, tuned on random machines."""
RUN_PRIOR_ODDS = 0.1
"""The total prior odds of the mutants with runs of one length."""
KILLED_LOG_RATIO = -12.0
"""The log likelihood ratio at which a mutant is discarded."""
_MAX_MUTANTS_PER_GROUP = 2000
"""A larger group, of one trigger length and fault type, is represented by a sample of this size."""

# The columns of a mutant's configuration.
STATE = 0
MATCHED_LENGTH = 1
EMISSION = 2


class Mutants(NamedTuple):
    """A set of mutants, as arrays whose first axis is the mutant."""

    sources: Ints
    """A state, or ANY_SOURCE."""
    triggers: Ints
    """Shape (n_mutants, max_trigger_length). With ANY_SOURCE, the first input is repeated."""
    trigger_lengths: Ints
    targets: Ints
    """A state, or OUTPUT_FAULT."""
    log_prior_odds: Floats
    log_likelihood_ratios: Floats
    configurations: Ints
    """Shape (n_mutants, 3): the state, the length of trigger matched, and the next emission."""

    def select_rows(self, indices: Ints) -> Mutants:
        return Mutants._make(field.take(indices, axis=0) for field in self)

    def reset_configurations(self, initial_state: int) -> Mutants:
        """Return these mutants as they are at the start of a match."""
        return self._replace(configurations=_make_configurations(len(self.sources), initial_state))

    @property
    def log_odds(self) -> Floats:
        return self.log_prior_odds + self.log_likelihood_ratios

    @property
    def posterior_variances(self) -> Floats:
        """p (1 - p), where p is the probability of each mutant against the hypothesis."""
        odds = np.exp(-abs(self.log_odds))
        return odds / (1 + odds) ** 2


def generate_mutants(hypothesis: Hypothesis, horizon: int, rng: np.random.Generator) -> Mutants:
    """Return mutants with short triggers from each state, and runs of up to `horizon` inputs."""
    groups = [*_generate_short_triggers(hypothesis, rng), *_generate_runs(hypothesis, horizon)]
    fields = zip(*groups, strict=True)
    return Mutants._make(np.ascontiguousarray(np.concatenate(field)) for field in fields)


def _generate_short_triggers(hypothesis: Hypothesis, rng: np.random.Generator) -> Iterator[Mutants]:
    n_states, _, n_inputs = hypothesis.table.shape
    _, row_classes = np.unique(hypothesis.table, axis=0, return_inverse=True)
    targets_by_fault_type = np.array([OUTPUT_FAULT]), np.arange(hypothesis.initial_state)
    for length, total_odds in enumerate(TRIGGER_PRIOR_ODDS, 1):
        for possible_targets in targets_by_fault_type:
            shape = (n_states, len(possible_targets), *[n_inputs] * length)
            codes = _sample_codes(math.prod(shape), rng)
            sources, target_indices, *trigger_columns = np.unravel_index(codes, shape)
            targets = possible_targets[target_indices]
            end_states = sources
            for inputs in trigger_columns:
                outputs = hypothesis.modal_outputs[end_states]
                end_states = hypothesis.table[end_states, outputs, inputs]
            # A transfer to a state with the same successors is equivalent to the hypothesis.
            differs = (targets == OUTPUT_FAULT) | (row_classes[end_states] != row_classes[targets])
            triggers = np.transpose(trigger_columns)[differs]
            prior_odds = total_odds / len(targets_by_fault_type) / len(codes)
            yield _build_group(
                hypothesis, sources[differs], triggers, length, targets[differs], prior_odds
            )


def _sample_codes(count: int, rng: np.random.Generator) -> Ints:
    if count > _MAX_MUTANTS_PER_GROUP:
        return rng.integers(count, size=_MAX_MUTANTS_PER_GROUP)
    return np.arange(count)


def _generate_runs(hypothesis: Hypothesis, horizon: int) -> Iterator[Mutants]:
    n_inputs = hypothesis.table.shape[2]
    sources = np.full(n_inputs, ANY_SOURCE)
    triggers = np.arange(n_inputs)[:, None]
    targets = np.full(n_inputs, OUTPUT_FAULT)
    for length in (math.ceil(horizon / 2), horizon):
        yield _build_group(
            hypothesis, sources, triggers, length, targets, RUN_PRIOR_ODDS / n_inputs
        )


def _build_group(
    hypothesis: Hypothesis,
    sources: Ints,
    triggers: Ints,
    trigger_length: int,
    targets: Ints,
    prior_odds: float,
) -> Mutants:
    count = len(sources)
    padded_columns = np.arange(len(TRIGGER_PRIOR_ODDS)) % triggers.shape[1]
    return Mutants(
        sources=sources,
        triggers=triggers[:, padded_columns],
        trigger_lengths=np.full(count, trigger_length),
        targets=targets,
        log_prior_odds=np.full(count, math.log(prior_odds)),
        log_likelihood_ratios=np.zeros(count),
        configurations=_make_configurations(count, hypothesis.initial_state),
    )


def _make_configurations(count: int, initial_state: int) -> Ints:
    return np.full((count, 3), [initial_state, 0, initial_state])


@jit_inline
def step_mutant(
    table: Ints,
    mutants: Mutants,
    index: int,
    state: int,
    matched_length: int,
    output_action: int,
    input_action: int,
) -> tuple[int, int, int]:
    """Return the configuration of mutant `index` after one more round."""
    next_state = table[state, output_action, input_action]
    source = mutants.sources[index]
    position = 0 if source == ANY_SOURCE else matched_length
    if matched_length and mutants.triggers[index, position] == input_action:
        matched_length += 1
    else:
        is_first_input = mutants.triggers[index, 0] == input_action
        matched_length = int(is_first_input and source in (state, ANY_SOURCE))
    if matched_length < mutants.trigger_lengths[index]:
        return next_state, matched_length, next_state
    if mutants.targets[index] == OUTPUT_FAULT:
        return next_state, 0, next_state + len(table)
    return mutants.targets[index], 0, next_state


@jit_kernel
def update_mutants(hypothesis: Hypothesis, mutants: Mutants, start_state: int, trace: Ints) -> int:
    """Update the likelihood ratios and configurations of `mutants` in place.

    Args:
        hypothesis: The hypothesis that they are mutants of.
        mutants: The mutants.
        start_state: The state of the hypothesis before `trace`.
        trace: New rounds, shape (n_rounds, 3): whether a match starts, the output, the input.

    Returns:
        The state of the hypothesis after `trace`.
    """
    table = hypothesis.table
    log_emissions = hypothesis.log_emissions
    configurations = mutants.configurations
    initial_state = len(table) - 1
    n_rounds = len(trace)

    path = np.empty(n_rounds + 1, np.int64)
    path[0] = start_state
    for t in range(n_rounds):
        if trace[t, 0]:
            path[t] = initial_state
        path[t + 1] = table[path[t], trace[t, 1], trace[t, 2]]

    # For each input and round t, the first round from t on that has that input.
    next_occurrences = np.empty((table.shape[2], n_rounds), np.int64)
    for input_action in range(len(next_occurrences)):
        occurrence = n_rounds
        for t in range(n_rounds - 1, -1, -1):
            if trace[t, 2] == input_action:
                occurrence = t
            next_occurrences[input_action, t] = occurrence

    for index in range(len(configurations)):
        state = configurations[index, STATE]
        matched_length = configurations[index, MATCHED_LENGTH]
        emission = configurations[index, EMISSION]
        log_ratio = mutants.log_likelihood_ratios[index]
        t = 0
        while t < n_rounds and log_ratio > KILLED_LOG_RATIO:
            if trace[t, 0]:
                state = emission = initial_state
                matched_length = 0
            if not matched_length and state == emission == path[t]:
                # The mutant equals the hypothesis until its trigger can begin.
                t = next_occurrences[mutants.triggers[index, 0], t]
                state = emission = path[t]
                if t == n_rounds:
                    break
            output = trace[t, 1]
            if emission != path[t]:
                log_ratio += log_emissions[emission, output] - log_emissions[path[t], output]
            state, matched_length, emission = step_mutant(
                table, mutants, index, state, matched_length, output, trace[t, 2]
            )
            t += 1
        configurations[index, STATE] = state
        configurations[index, MATCHED_LENGTH] = matched_length
        configurations[index, EMISSION] = emission
        mutants.log_likelihood_ratios[index] = log_ratio
    return path[n_rounds]
