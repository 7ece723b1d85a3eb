"""The forward-backward algorithm (Rabiner, 1989), as the gradient of a product of matrices.

With one matrix M[w] per token, a match has likelihood p . M[w1] . M[w2] ... 1. The forward and
backward passes give the gradient of the log-likelihood for each token, and the chain rule carries
it back through the merged tokens to the symbols. EM's expected counts are M * gradient.
"""

import math
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline, jit_kernel
from counterplay._jit.simd import (
    LANES,
    allocate_padded,
    load_vector,
    make_zero_vector,
    multiply_add,
    store_vector,
    sum_lanes,
)
from counterplay.learn.iohmm.pair_compression import TokenSequence
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError

MAX_BYTES = 4 * 2**30
_RESCALE_THRESHOLD = 1e-30
"""Rescaling only below this mass saves most logarithms, and leaves range for the next token."""
_MIN_MASS = 1e-300
"""A smaller mass counts as zero, because its reciprocal could overflow."""
_MAX_BETA = 1e280
"""It prevents overflow, and binds only for a state that alpha has ruled out."""


class Workspace(NamedTuple):
    """Buffers whose rows are padded with zeros to a multiple of `LANES`."""

    matrices: Floats
    """[token][state][next state]"""
    transposes: Floats
    gradients: Floats
    alphas: Floats
    """[position in a trajectory][state]"""
    scales: Floats
    """[position in a trajectory]"""
    betas: Floats
    """[parity of the position][state]"""


def allocate_workspace(sequence: TokenSequence, n_symbols: int, n_states: int) -> Workspace:
    """Allocate the buffers. Raise InputError if they would exceed `MAX_BYTES`."""
    n_tokens = n_symbols + len(sequence.pairs)
    lengths = sequence.offsets[1:] - sequence.offsets[:-1]
    n_positions = int(lengths.max()) + 1
    n_rows = 3 * n_tokens * n_states + n_positions
    n_bytes = n_rows * (n_states + LANES) * np.dtype(float).itemsize
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{n_states} hidden states on this log need {n_bytes / 2**30:.0f} GB; the limit is "
            f"{MAX_BYTES / 2**30:.0f}. Use fewer states or fewer actions"
        )
    matrices, transposes, gradients = allocate_padded(3, n_tokens, n_states, n_states)
    alphas = allocate_padded(n_positions, n_states)
    betas = allocate_padded(2, n_states)
    return Workspace(matrices, transposes, gradients, alphas, np.empty(n_positions), betas)


@jit_kernel
def compute_gradient(
    sequence: TokenSequence, opening: Floats, workspace: Workspace, opening_counts: Floats
) -> float:
    """Return the log-likelihood, and leave each symbol's gradient in `workspace.gradients`.

    Args:
        sequence: The tokens of every trajectory.
        opening: The initial distribution, of shape (n_states,).
        workspace: Buffers, whose first `matrices` must hold those of the symbols.
        opening_counts: Receives the expected number of trajectories that start in each state.
    """
    matrices = workspace.matrices
    transposes = workspace.transposes
    gradients = workspace.gradients
    n_states = len(opening)
    n_symbols = len(matrices) - len(sequence.pairs)
    for token in range(len(matrices)):
        for i in range(n_states):
            if token >= n_symbols:
                left = sequence.pairs[token - n_symbols, 0]
                right = sequence.pairs[token - n_symbols, 1]
                _multiply_vector(matrices[token, i], matrices[left, i], matrices[right], False)
            for j in range(0, gradients.shape[2], LANES):
                store_vector(gradients[token, i], j, make_zero_vector())
        for i in range(n_states):
            for j in range(n_states):
                transposes[token, i, j] = matrices[token, j, i]
    for i in range(n_states):
        workspace.alphas[0, i] = opening[i]
        opening_counts[i] = 0.0
    log_likelihood = 0.0
    for trajectory in range(len(sequence.offsets) - 1):
        start = sequence.offsets[trajectory]
        end = sequence.offsets[trajectory + 1]
        log_likelihood += _run_trajectory(sequence.tokens, start, end, workspace, opening_counts)
    for token in range(len(matrices) - 1, n_symbols - 1, -1):
        left = sequence.pairs[token - n_symbols, 0]
        right = sequence.pairs[token - n_symbols, 1]
        for i in range(n_states):
            _multiply_vector(gradients[left, i], gradients[token, i], transposes[right], True)
        for i in range(n_states):
            _multiply_vector(gradients[right, i], transposes[left, i], gradients[token], True)
    return log_likelihood


@jit_inline
def _run_trajectory(
    tokens: Ints, start: int, end: int, workspace: Workspace, opening_counts: Floats
) -> float:
    """Run both passes. Beta is scaled so that alpha . beta = 1, so no step needs a division."""
    matrices, transposes, gradients, alphas, scales, betas = workspace
    n_states = len(opening_counts)
    log_likelihood = 0.0
    mass = 1.0
    for t in range(end - start):
        mass = _multiply_vector(alphas[t + 1], alphas[t], matrices[tokens[start + t]], False)
        scales[t] = 1.0
        if mass < _RESCALE_THRESHOLD:
            if mass < _MIN_MASS:
                return -math.inf
            log_likelihood += math.log(mass)
            scales[t] = 1 / mass
            mass = 1.0
            for i in range(n_states):
                alphas[t + 1, i] *= scales[t]
    for i in range(n_states):
        betas[(end - start) & 1, i] = 1 / mass
    for t in range(end - start - 1, -1, -1):
        token = tokens[start + t]
        beta = betas[(t + 1) & 1]
        if scales[t] != 1.0:
            for i in range(n_states):
                beta[i] = min(beta[i] * scales[t], _MAX_BETA)
        for j in range(0, len(beta), LANES):
            beta_lanes = load_vector(beta, j)
            previous_beta = make_zero_vector()
            for i in range(n_states):
                row = gradients[token, i]
                store_vector(row, j, multiply_add(alphas[t, i], beta_lanes, load_vector(row, j)))
                column = load_vector(transposes[token, i], j)
                previous_beta = multiply_add(beta[i], column, previous_beta)
            store_vector(betas[t & 1], j, previous_beta)
    for i in range(n_states):
        opening_counts[i] += alphas[0, i] * betas[0, i]
    return log_likelihood + math.log(mass)


@jit_inline
def _multiply_vector(out: Floats, vector: Floats, matrix: Floats, accumulate: bool) -> float:
    """Set `out` to vector . matrix, or add that if `accumulate`. Return the sum of `out`."""
    sums = make_zero_vector()
    for j in range(0, len(out), LANES):
        lanes = load_vector(out, j) if accumulate else make_zero_vector()
        for i in range(len(matrix)):
            lanes = multiply_add(vector[i], load_vector(matrix[i], j), lanes)
        store_vector(out, j, lanes)
        sums = multiply_add(1.0, lanes, sums)
    return sum_lanes(sums)
