"""Fitting one opponent type: an input-output HMM by EM, pruned so that planning on it is fast."""

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.log import Log
from counterplay.learn.description_length import STATE_COST, compute_table_length
from counterplay.learn.iohmm.candidate import draw_initial_parameters, resize_parameters
from counterplay.learn.iohmm.em import Corpus, EMResult, HMMParameters, run_em
from counterplay.models.machine import Inputs, Machine
from counterplay.utils.arrays import Floats, normalize_rows

STATE_COUNTS = 1, 2, 4, 8, 16
MAX_BRANCHES = 3
"""The number of next states that are kept for each state and joint action."""

_N_RESTARTS = 3
_TRIAL_MAX_ITER = 50
_TRIAL_TOLERANCE = 0.01
_FINAL_MAX_ITER = 200
_FINAL_TOLERANCE = 0.02

_BACKOFF_COUNT = 0.1
"""The pseudo-count of the distribution that stands in for transitions that were never taken."""
_OPENING_PSEUDO_COUNT = 1e-9
"""Keeps the initial distribution defined if every initial state is pruned."""
_MIN_PROBABILITY = 0.0003
_PROBABILITY_STEPS = 10_000
"""Probabilities are rounded to four decimals, which keeps saved agents small."""


def fit_type(log: Log, seed: int) -> Machine:
    """Return the machine of minimum description length among those of `STATE_COUNTS` states."""
    rng = np.random.default_rng(seed)
    results: list[EMResult] = []
    for n_states in STATE_COUNTS:
        corpus = Corpus.from_log(log, n_states)
        starts = [resize_parameters(rng, n_states, results[-1].parameters)] if results else []
        while len(starts) < _N_RESTARTS:
            starts.append(draw_initial_parameters(rng, n_states, Inputs.BOTH, log.view))
        trials = [
            run_em(corpus, Inputs.BOTH, start, _TRIAL_MAX_ITER, _TRIAL_TOLERANCE)
            for start in starts
        ]
        best = max(trials, key=lambda trial: trial.log_likelihood)
        result = run_em(corpus, Inputs.BOTH, best.parameters, _FINAL_MAX_ITER, _FINAL_TOLERANCE)
        results.append(result)
        if -result.log_likelihood < STATE_COST:  # too little is left to pay for another state
            break
    return _build_sparse_machine(max(results, key=_compute_penalized_score).counts, log.view)


def _compute_penalized_score(result: EMResult) -> float:
    """Return the log-likelihood minus the description length of the transitions in use."""
    n_inputs, n_states, _ = result.counts.transitions.shape
    counts = result.counts.transitions.swapaxes(0, 1).reshape(n_states, -1)
    targets = np.tile(np.arange(n_states, dtype=np.int32), (n_states, n_inputs))
    is_used = np.ascontiguousarray(counts > 1)
    length = compute_table_length(targets, is_used, n_states, Inputs.BOTH.count)
    return result.log_likelihood - length


def _build_sparse_machine(counts: HMMParameters, view: SeatView) -> Machine:
    """Return the machine for EM's expected `counts`, without unvisited states or rare branches."""
    min_visits = min(1, float(counts.outputs.max()))
    states = np.flatnonzero(counts.outputs.sum(axis=1) >= min_visits)
    n_states = len(states)
    transition_counts = counts.transitions[:, states][..., states].swapaxes(0, 1)
    transition_counts = transition_counts.reshape(n_states, *view.shape, n_states)
    # An unseen joint action backs off to those with the same action of the agent, then to a loop.
    self_loops = np.eye(n_states)[:, None, None]
    pooled_counts = transition_counts.sum(axis=1, keepdims=True)
    backoff = normalize_rows(pooled_counts + _BACKOFF_COUNT * self_loops)
    transitions = normalize_rows(transition_counts + _BACKOFF_COUNT * backoff)
    ranks = np.argsort(np.argsort(-transitions))
    transitions[ranks >= MAX_BRANCHES] = 0
    return Machine.stochastic(
        _round_distributions(counts.outputs[states]),
        _round_distributions(transitions),
        _round_distributions(counts.opening[states] + _OPENING_PSEUDO_COUNT),
        view=view,
    )


def _round_distributions(weights: Floats) -> Floats:
    """Normalize the last axis and drop negligible entries. Rounding the CDF keeps each sum at 1."""
    probabilities = normalize_rows(weights)
    probabilities[probabilities < _MIN_PROBABILITY] = 0
    cdf = normalize_rows(probabilities).cumsum(axis=-1)
    return np.diff((_PROBABILITY_STEPS * cdf).round(), prepend=0) / _PROBABILITY_STEPS
