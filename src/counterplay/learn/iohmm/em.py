"""Expectation maximization for an input-output hidden Markov model (Mescheder, 2011).

The E-step builds the matrix of each symbol of `alphabet`, and runs `forward_backward` on them.
"""

import math
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline, jit_kernel
from counterplay.core.games import SeatView
from counterplay.core.log import MISSING, Log
from counterplay.learn.encoding import get_output_rows, to_machine_outputs
from counterplay.learn.iohmm.alphabet import (
    NO_INPUT,
    Alphabet,
    MatrixTerms,
    build_terms,
    encode_rounds,
)
from counterplay.learn.iohmm.forward_backward import Workspace, allocate_workspace, compute_gradient
from counterplay.learn.iohmm.pair_compression import TokenSequence, compress_pairs
from counterplay.models.machine import Inputs, Machine
from counterplay.utils import parallel
from counterplay.utils.arrays import Floats, normalize_rows
from counterplay.utils.errors import InputError

MAX_STATES = 256
PSEUDO_COUNT = 0.001
"""Added to every expected count, because EM never moves a probability away from zero."""
MAX_PSEUDO_COUNT = 1e9
_MULTIPLICATIONS_PER_CALL = 2e9
"""About a second of work. Only a return to Python lets Ctrl-C take effect."""
_MIN_PRODUCT = 1e-200
"""A running product of probabilities moves into its logarithm before it can underflow."""


class HMMParameters(NamedTuple):
    """Probabilities, or the expected counts from which they are estimated."""

    opening: Floats
    """[state]"""
    transitions: Floats
    """[input][state][next state]"""
    outputs: Floats
    """[output row][action]. See `learn.encoding`."""

    @staticmethod
    def from_random(
        rng: np.random.Generator, n_states: int, n_inputs: int, n_actions: int, n_contexts: int = 1
    ) -> HMMParameters:
        """Draw every row uniformly from the simplex."""
        shapes = (n_states,), (n_inputs, n_states, n_states), (n_states * n_contexts, n_actions)
        return HMMParameters(*(normalize_rows(rng.standard_exponential(shape)) for shape in shapes))

    @staticmethod
    def from_machine(machine: Machine, inputs: Inputs) -> HMMParameters:
        """Convert `machine`, whose own inputs must be among `inputs`."""
        n_states = machine.n_states
        shape = n_states, *inputs.get_shape(machine.view), n_states
        transitions = np.broadcast_to(machine.transitions, shape).reshape(n_states, -1, n_states)
        return HMMParameters(machine.opening, transitions.swapaxes(0, 1), get_output_rows(machine))

    @property
    def n_states(self) -> int:
        return len(self.opening)

    def interpolate_with(self, other: HMMParameters, weight: float) -> HMMParameters:
        """Return (1 - weight) * self + weight * other."""
        pairs = zip(self, other, strict=True)
        return HMMParameters(*((1 - weight) * first + weight * second for first, second in pairs))

    def to_machine(self, view: SeatView, inputs: Inputs) -> Machine:
        shape = self.n_states, *inputs.get_shape(view), self.n_states
        transitions = self.transitions.swapaxes(0, 1).reshape(shape)
        outputs = to_machine_outputs(self.outputs, view)
        return Machine.stochastic(outputs, transitions, self.opening, view=view)


class EMResult(NamedTuple):
    parameters: HMMParameters
    counts: HMMParameters
    """The expected counts of the last E-step."""
    term_counts: Floats
    """[term][state]: the same counts, by the terms of `build_terms`."""
    log_likelihood: float
    """At the last E-step, which precedes the M-step that gave `parameters`."""
    objectives: Floats
    """[iteration]: the log-likelihood plus the log prior of the pseudo-counts."""


class Corpus(NamedTuple):
    """A log that is encoded and compressed once, for many runs of EM."""

    view: SeatView
    alphabet: Alphabet
    sequence: TokenSequence

    @staticmethod
    def from_log(log: Log, n_states: int) -> Corpus:
        """Prepare `log`. `n_states` affects only the speed of EM."""
        symbols, alphabet = encode_rounds(log)
        sequence = compress_pairs(symbols, log.offsets, len(alphabet.chosen), n_states)
        return Corpus(log.view, alphabet, sequence)

    def compute_usage(self, inputs: Inputs, result: EMResult) -> Floats:
        """Return the expected transition counts [state][own action][other's action] of a run."""
        symbols = build_terms(self.alphabet, self.view.shape, inputs).symbols
        own = self.alphabet.own[symbols]
        other = self.alphabet.other[symbols]
        is_observed = (own != MISSING) & (other != MISSING)
        usage = np.zeros((*self.view.shape, result.parameters.n_states))
        np.add.at(usage, (own[is_observed], other[is_observed]), result.term_counts[is_observed])
        return usage.transpose(2, 0, 1)


def run_em(
    corpus: Corpus,
    inputs: Inputs,
    initial: HMMParameters,
    max_iter: int,
    tol: float,
    pseudo_count: float = PSEUDO_COUNT,
) -> EMResult:
    """Run EM from one starting point.

    Args:
        corpus: The log.
        inputs: The actions that drive the transitions.
        initial: The starting parameters, which are not modified.
        max_iter: The maximum number of iterations.
        tol: The gain in nats below which the run stops. With 0 it runs `max_iter` iterations.
        pseudo_count: Added to every expected count.

    Raises:
        InputError: If `initial` has the wrong shapes, or gives the log probability 0.
    """
    n_states = initial.n_states
    n_inputs = math.prod(inputs.get_shape(corpus.view))
    output_shape = n_states * corpus.view.n_contexts, len(corpus.view.own)
    shapes = (n_states,), (n_inputs, n_states, n_states), output_shape
    initial_shapes = tuple(array.shape for array in initial)
    if initial_shapes != shapes:
        raise InputError(f"The initial parameters have shapes {initial_shapes}, not {shapes}")
    terms = build_terms(corpus.alphabet, corpus.view.shape, inputs)
    workspace = allocate_workspace(corpus.sequence, len(corpus.alphabet.chosen), n_states)
    parameters = HMMParameters(*(np.array(array, dtype=float, order="C") for array in initial))
    counts = HMMParameters(*map(np.zeros, shapes))
    term_counts = np.zeros((len(terms.symbols), n_states))
    objectives = np.full(max_iter, np.nan)

    n_multiplications = len(corpus.sequence.tokens) * workspace.matrices[0].size
    iterations_per_call = 1 + int(_MULTIPLICATIONS_PER_CALL / n_multiplications)
    n_iterations = 0
    has_converged = False
    while n_iterations < max_iter and not has_converged:
        parallel.raise_if_cancelled()
        n_iterations, has_converged, log_likelihood = _run_iterations(
            corpus.sequence,
            terms,
            workspace,
            parameters,
            counts,
            term_counts,
            objectives,
            n_iterations,
            min(n_iterations + iterations_per_call, max_iter),
            float(tol),
            float(pseudo_count),
        )
    if log_likelihood == -math.inf:
        raise InputError(
            "The initial machine gives some moves of the log probability 0. Give it a slip rate"
        )
    return EMResult(parameters, counts, term_counts, log_likelihood, objectives[:n_iterations])


@jit_kernel
def _run_iterations(
    sequence: TokenSequence,
    terms: MatrixTerms,
    workspace: Workspace,
    model: HMMParameters,
    counts: HMMParameters,
    term_counts: Floats,
    objectives: Floats,
    start: int,
    stop: int,
    tol: float,
    pseudo_count: float,
) -> tuple[int, bool, float]:
    """Update `model` in place. Return the iterations so far, convergence and the log-likelihood."""
    log_likelihood = 0.0
    n_contexts = len(model.outputs) // len(model.opening)
    for iteration in range(start, stop):
        _build_matrices(terms, model, workspace.matrices)
        log_likelihood = compute_gradient(sequence, model.opening, workspace, counts.opening)
        _compute_expected_counts(terms, model, workspace.gradients, counts, term_counts)
        objective = log_likelihood + _reestimate_row(model.opening, counts.opening, pseudo_count)
        for i in range(len(model.opening)):
            for r in range(i * n_contexts, (i + 1) * n_contexts):
                objective += _reestimate_row(model.outputs[r], counts.outputs[r], pseudo_count)
            for x in range(len(model.transitions)):
                row = model.transitions[x, i]
                objective += _reestimate_row(row, counts.transitions[x, i], pseudo_count)
        objectives[iteration] = objective
        has_converged = iteration > 0 and tol > 0 and objective - objectives[iteration - 1] < tol
        if has_converged or log_likelihood == -math.inf:
            return iteration + 1, True, log_likelihood
    return stop, False, log_likelihood


@jit_inline
def _build_matrices(terms: MatrixTerms, model: HMMParameters, matrices: Floats) -> None:
    n_states = len(model.opening)
    n_contexts = len(model.outputs) // n_states
    for k in range(len(terms.symbols)):
        x = terms.inputs[k]
        matrix = matrices[terms.symbols[k]]
        is_first_term = k == 0 or terms.symbols[k] != terms.symbols[k - 1]
        for i in range(n_states):
            r = i * n_contexts + terms.contexts[k]
            weight = terms.weights[k] * model.outputs[r, terms.actions[k]]
            for j in range(n_states):
                transition = 1.0 * (i == j) if x == NO_INPUT else model.transitions[x, i, j]
                matrix[i, j] = weight * transition + (0.0 if is_first_term else matrix[i, j])


@jit_inline
def _compute_expected_counts(
    terms: MatrixTerms,
    model: HMMParameters,
    gradients: Floats,
    counts: HMMParameters,
    term_counts: Floats,
) -> None:
    n_states = len(model.opening)
    n_contexts = len(model.outputs) // n_states
    for r in range(len(counts.outputs)):
        for y in range(counts.outputs.shape[1]):
            counts.outputs[r, y] = 0.0
    for i in range(n_states):
        for x in range(len(counts.transitions)):
            for j in range(n_states):
                counts.transitions[x, i, j] = 0.0
    for k in range(len(terms.symbols)):
        x = terms.inputs[k]
        y = terms.actions[k]
        gradient = gradients[terms.symbols[k]]
        for i in range(n_states):
            r = i * n_contexts + terms.contexts[k]
            weight = terms.weights[k] * model.outputs[r, y]
            state_count = weight * gradient[i, i] if x == NO_INPUT else 0.0
            for j in range(0 if x == NO_INPUT else n_states):
                transition_count = weight * model.transitions[x, i, j] * gradient[i, j]
                counts.transitions[x, i, j] += transition_count
                state_count += transition_count
            counts.outputs[r, y] += state_count
            term_counts[k, i] = state_count


@jit_inline
def _reestimate_row(row: Floats, counts: Floats, pseudo_count: float) -> float:
    """Update `row` in place unless `counts` is all zero. Return its log prior before the update."""
    total = log_product = 0.0
    product = 1.0
    for j in range(len(row)):
        total += counts[j]
        product *= row[j]  # a logarithm for every cell would cost as much as a short log's E-step
        if product < _MIN_PRODUCT:
            log_product += math.log(product)
            product = 1.0
    if total > 0:
        for j in range(len(row)):
            row[j] = (counts[j] + pseudo_count) / (total + pseudo_count * len(row))
    return pseudo_count * (log_product + math.log(product)) if pseudo_count > 0 else 0.0
