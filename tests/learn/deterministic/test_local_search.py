"""Delta evaluation against brute force, and the search that uses it."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machines import play_against_random

import counterplay as cp
from counterplay.learn.deterministic.candidate import score_table
from counterplay.learn.deterministic.delta_scores import compute_edge_gains, compute_start_gains
from counterplay.learn.deterministic.local_search import escape_local_optimum, simplify_candidate
from counterplay.learn.encoding import encode_log
from counterplay.models.machine import Inputs

seeds = st.integers(0, 10**6)


def make_random_candidate(seed):
    """Score a random table on a random log with missing moves."""
    rng = np.random.default_rng(seed)
    own, other = rng.choice([-1, 0, 1, 2], size=(2, 3, 20), p=[0.05, 0.5, 0.3, 0.15])
    inputs = list(Inputs)[rng.integers(4)]
    n_states = rng.integers(1, 5)
    encoded = encode_log(cp.Log.from_moves(own, other), inputs)
    table = rng.integers(n_states, size=(n_states, encoded.n_inputs))
    start_states = rng.integers(n_states, size=len(encoded.start_indices))
    return score_table(encoded, inputs, table, start_states)


def compute_log_likelihood(candidate, table, start_states):
    encoded = candidate.encoded
    total = 0.0
    for start, state in zip(encoded.start_indices, start_states, strict=True):
        for t in itertools.count(start):
            if encoded.output_symbols[t] < encoded.n_actions:
                total += math.log(candidate.outputs[state, encoded.output_symbols[t]])
            if encoded.input_symbols[t] == encoded.n_inputs:
                break
            state = table[state, encoded.input_symbols[t]]
    return total


@given(seeds)
def test_edge_gains_equal_the_change_in_log_likelihood(seed):
    candidate = make_random_candidate(seed)
    before = compute_log_likelihood(candidate, candidate.table, candidate.start_states)
    gains = compute_edge_gains(candidate, math.inf)
    for edge, target in np.ndindex(gains.shape):
        table = candidate.table.copy()
        table[tuple(np.argwhere(candidate.is_used)[edge])] = target
        after = compute_log_likelihood(candidate, table, candidate.start_states)
        assert gains[edge, target] == pytest.approx(after - before)


@given(seeds)
def test_start_gains_equal_the_change_in_log_likelihood(seed):
    candidate = make_random_candidate(seed)
    before = compute_log_likelihood(candidate, candidate.table, candidate.start_states)
    gains = compute_start_gains(candidate, candidate.outputs, math.inf)
    for segment, state in np.ndindex(gains.shape):
        start_states = candidate.start_states.copy()
        start_states[segment] = state
        after = compute_log_likelihood(candidate, candidate.table, start_states)
        assert gains[segment, state] == pytest.approx(after - before)


@given(seeds)
def test_the_search_never_lowers_the_evidence_and_leaves_no_unvisited_state(seed):
    candidate = make_random_candidate(seed)
    simplified = simplify_candidate(candidate)
    assert simplified.log_evidence >= candidate.log_evidence - 1e-9
    assert escape_local_optimum(simplified).log_evidence >= simplified.log_evidence
    assert simplified.remove_unvisited_states() is simplified


def test_duplicate_states_are_merged():
    log = play_against_random(cp.strategy("tit-for-3-tat"), 2_000, 0.05)
    table = np.array([[0, 1], [0, 2], [0, 3], [0, 3]])
    encoded = encode_log(log, Inputs.OTHER)
    doubled = score_table(encoded, Inputs.OTHER, np.r_[table + 4, table], np.zeros(1))
    assert simplify_candidate(doubled).n_states == 4
