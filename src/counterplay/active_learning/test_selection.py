"""Greedy test selection: the input sequence that removes most posterior variance per round."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from counterplay.active_learning.distinguishing_sequences import (
    CandidateSequences,
    fill_candidates,
    find_distinguishing_sequence,
)
from counterplay.active_learning.hypothesis import Hypothesis
from counterplay.active_learning.mutants import (
    EMISSION,
    KILLED_LOG_RATIO,
    Mutants,
    generate_mutants,
    update_mutants,
)
from counterplay.core.rng import compute_cdf
from counterplay.models.machine import Machine
from counterplay.utils.arrays import Floats, Ints

_SAMPLE_SIZE = 400
"""The number of mutants, drawn in proportion to their variance, on which candidates are scored."""
_CANDIDATE_DRAWS = 32
"""The number of draws from that sample whose distinguishing sequences are the candidates."""
_INPUTS_PER_STATE = 4
_EXTRA_INPUTS = 8
"""A test may exceed the horizon by these amounts, to reach a trigger and then expose its fault."""


class ConformanceTest(NamedTuple):
    needs_restart: bool
    inputs: list[int]
    value: float
    """The estimated reduction in posterior variance per round."""


class MutationTester:
    """The hypothesis of `machine` and its live mutants, whose runs have up to `horizon` inputs."""

    def __init__(self, machine: Machine, horizon: int, rng: np.random.Generator) -> None:
        self.hypothesis = Hypothesis.from_machine(machine)
        self.mutants = generate_mutants(self.hypothesis, horizon, rng)
        self.state = self.hypothesis.initial_state
        self._rng = rng
        self._replayed_rounds = 0
        self._replayed_state = self.state
        self._max_test_length = horizon + _INPUTS_PER_STATE * machine.n_states + _EXTRA_INPUTS

    def replay_trace(self, trace: Ints) -> None:
        """Update `state` and `mutants` with the new rounds of the whole `trace`."""
        new_rounds = trace[self._replayed_rounds :]
        self.state = update_mutants(self.hypothesis, self.mutants, self._replayed_state, new_rounds)
        is_live = self.mutants.log_likelihood_ratios > KILLED_LOG_RATIO
        if not is_live.all():
            self.mutants = self.mutants.select_rows(np.flatnonzero(is_live))
        self._replayed_rounds = len(trace)
        self._replayed_state = self.state

    def step_hypothesis(self, state: int, output_action: int, input_action: int) -> None:
        """Set `self.state` to a successor of `state`. The mutants lag until `replay_trace`."""
        self.state = int(self.hypothesis.table[state, output_action, input_action])

    def select_test(self, restart_options: list[bool], tolerance: float) -> ConformanceTest | None:
        """Return the best test, or None if the variance that tests can remove is below `tolerance`.

        `restart_options` holds the allowed values of `ConformanceTest.needs_restart`.
        """
        while True:
            # The next output does not depend on the test, so discount what it will reveal.
            next_emissions = self.mutants.configurations[:, EMISSION]
            overlaps = self.hypothesis.overlap[self.state, next_emissions]
            variances = self.mutants.posterior_variances * overlaps
            if variances.sum() < tolerance:
                return None
            sample_indices, weights, targeted = self._sample_mutants(variances)
            sample = self.mutants.select_rows(sample_indices)
            is_distinguishable = np.zeros(len(targeted), dtype=bool)
            tests = []
            for needs_restart in restart_options:
                candidates = self._build_candidates(sample, weights, targeted, needs_restart)
                is_distinguishable |= candidates.lengths > 0
                if candidates.lengths.any():
                    tests.append(_select_best_candidate(candidates, needs_restart))
            self.mutants.log_prior_odds[sample_indices[targeted[~is_distinguishable]]] = -np.inf
            if tests:
                return max(tests, key=lambda test: test.value)

    def iterate_distinguishable_mutants(self) -> Iterator[Mutants]:
        """Yield each mutant that a new match could kill, most probable first."""
        initial_state = self.hypothesis.initial_state
        mutants = self.mutants.reset_configurations(initial_state)
        inputs = np.empty(self._max_test_length, dtype=np.int64)
        for index in np.argsort(-mutants.log_odds, kind="stable"):
            if find_distinguishing_sequence(self.hypothesis, mutants, index, initial_state, inputs):
                yield mutants.select_rows(index)

    def _sample_mutants(self, variances: Floats) -> tuple[Ints, Floats, Ints]:
        """Return a systematic sample's distinct mutants, their counts, and which ones to target."""
        quantiles = (np.arange(_SAMPLE_SIZE) + self._rng.random()) / _SAMPLE_SIZE
        draws = compute_cdf(variances).searchsorted(quantiles)
        indices, inverse, counts = np.unique(draws, return_inverse=True, return_counts=True)
        targeted = np.unique(self._rng.choice(inverse, _CANDIDATE_DRAWS))
        return indices, counts.astype(float), targeted

    def _build_candidates(
        self, sample: Mutants, weights: Floats, targeted: Ints, needs_restart: bool
    ) -> CandidateSequences:
        start_state = self.state
        if needs_restart:
            start_state = self.hypothesis.initial_state
            sample = sample.reset_configurations(start_state)
        candidates = CandidateSequences.allocate_buffers(targeted, self._max_test_length)
        fill_candidates(self.hypothesis, sample, weights, start_state, candidates)
        return candidates


def _select_best_candidate(candidates: CandidateSequences, needs_restart: bool) -> ConformanceTest:
    indices = np.flatnonzero(candidates.lengths)
    # A restart costs the round that shows the previous test's last output.
    round_counts = candidates.lengths[indices] + (1 if needs_restart else 0)
    values = candidates.variance_reductions[indices] / round_counts
    best_index = indices[values.argmax()]
    inputs = candidates.inputs[best_index, : candidates.lengths[best_index]]
    return ConformanceTest(needs_restart, inputs.tolist(), values.max())
