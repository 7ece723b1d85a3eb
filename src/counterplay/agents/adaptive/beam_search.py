"""An online beam search over Moore machines whose input is the agent's own action.

A hypothesis is a partial machine, with only the transitions that have been taken so far. When a
round takes an undefined transition, the hypothesis has one child for each existing target state
and one for a new state. Bayes' rule weights the children, and the most probable are kept. If the
prediction error stays high, the search restarts from the best hypothesis and an empty one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay._jit.indirect_call import jit_internal
from counterplay.agents.adaptive.markov_models import MarkovModels
from counterplay.utils.arrays import Floats, Ints

MAX_STATES = 10
"""States are numbered from 1."""
_UNDEFINED_STATE = 0
"""The target of a transition that has not been taken."""

_INITIAL_BEAM_WIDTH = 128
_LATE_BEAM_WIDTH = 16
_WIDE_BEAM_ROUNDS = 90
"""After this many rounds of one search, most transitions are defined and a narrow beam suffices."""
_N_RANKS = 64
"""A rank is -log2(weight) in half bits. Children beyond the last rank are discarded."""
_MIN_WEIGHT = 1e-30
"""Keeps that logarithm finite in single precision."""
_TOTAL_PSEUDO_COUNT = 0.05
"""Small, so that states with deterministic outputs are favored. Noise is added to it."""
_MAX_COUNT = 255
"""A count is one byte. A state's counts are halved when one reaches this."""

_FIRST_SEARCH_ROUNDS = 60
"""The minimum length of the first search. Each restart adds half as much again."""
_ERROR_SMOOTHING = 0.05
_MAX_ERROR = 0.1
"""The search restarts if its mean prediction error, beyond that due to noise, exceeds this."""

# A hypothesis is a row of bytes, so that it can be copied in 64-bit words. Its header is the
# current state and the number of states. Each state follows: n_own targets, then n_other counts.
_CURRENT_STATE_BYTE = 0
_N_STATES_BYTE = 1
_HEADER_BYTES = 2

_CHILD_DTYPE = np.dtype(
    [("parent", np.int64), ("state", np.int64), ("weight", np.float64), ("rank", np.int64)],
    align=True,
)
_STATUS_DTYPE = np.dtype(
    [
        ("active_buffer", np.int64),
        ("n_hypotheses", np.int64),
        ("best_hypothesis", np.int64),
        ("last_own_action", np.int64),
        ("rounds_since_restart", np.int64),
        ("n_restarts", np.int64),
        ("mean_error", np.float64),  # the moving average of 1 - likelihood
    ],
    align=True,
)


class BeamSearch(NamedTuple):
    hypotheses: NDArray[np.uint8]
    """Indexed [buffer, hypothesis, byte]. Each round copies the survivors to the other buffer."""
    weights: Floats
    children: NDArray[Any]
    """A buffer of `_CHILD_DTYPE` records."""
    rank_quotas: Ints
    """A buffer for the number of children to keep at each rank."""
    status: NDArray[Any]
    """One record of `_STATUS_DTYPE`."""
    n_own: int
    n_other: int


def make_beam_search(n_own: int, n_other: int) -> BeamSearch:
    """Return a search whose only hypothesis is the empty machine."""
    n_words = math.ceil((_HEADER_BYTES + MAX_STATES * (n_own + n_other)) / 8)
    status = np.zeros(1, dtype=_STATUS_DTYPE)
    status["n_hypotheses"] = 1
    return BeamSearch(
        hypotheses=np.zeros((2, _INITIAL_BEAM_WIDTH, 8 * n_words), dtype=np.uint8),
        weights=np.ones(_INITIAL_BEAM_WIDTH),
        children=np.empty(_INITIAL_BEAM_WIDTH * MAX_STATES, dtype=_CHILD_DTYPE),
        rank_quotas=np.zeros(_N_RANKS + 1, dtype=np.int64),
        status=status,
        n_own=n_own,
        n_other=n_other,
    )


@jit_internal
def update_beam_search(search: BeamSearch, own: int, other: int, noise: float) -> float:
    """Update the beam with a round. Return the probability that it had given to `other`."""
    status = search.status[0]
    n_children, likelihood = _expand_hypotheses(search, other, _TOTAL_PSEUDO_COUNT + 2 * noise)
    is_early = status["rounds_since_restart"] < _WIDE_BEAM_ROUNDS
    beam_width = _INITIAL_BEAM_WIDTH if is_early else _LATE_BEAM_WIDTH
    _rank_children(search, n_children, likelihood, beam_width)
    _promote_children(search, n_children, other)
    status["last_own_action"] = own
    status["rounds_since_restart"] += 1
    status["mean_error"] += _ERROR_SMOOTHING * (1 - likelihood - status["mean_error"])

    min_rounds = _FIRST_SEARCH_ROUNDS * (1 + status["n_restarts"] / 2)
    is_inaccurate = status["mean_error"] > _MAX_ERROR + 2 * noise
    if is_inaccurate and status["rounds_since_restart"] > min_rounds:
        hypotheses = search.hypotheses[status["active_buffer"]]
        for k in range(hypotheses.shape[1]):
            hypotheses[0, k] = hypotheses[status["best_hypothesis"], k]
            hypotheses[1, k] = 0
        search.weights[0] = 0.5
        search.weights[1] = 0.5
        status["n_hypotheses"] = 2
        status["best_hypothesis"] = 0
        status["rounds_since_restart"] = 0
        status["n_restarts"] += 1
    return likelihood


@jit_internal
def export_best_hypothesis(search: BeamSearch, models: MarkovModels) -> None:
    """Overwrite the last of `models`, which has `MAX_STATES + 1` states."""
    status = search.status[0]
    hypothesis = search.hypotheses[status["active_buffer"], status["best_hypothesis"]]
    table = models.mdp.table
    successors = models.mdp.successors
    first_state = models.offsets[-2]
    for state in range(1, MAX_STATES + 1):
        offset = _get_state_offset(search, state)
        row = first_state + state
        table.visits[row] = 0
        for other in range(search.n_other):
            table.counts[row, other] = hypothesis[offset + search.n_own + other]
            table.visits[row] += table.counts[row, other]
            for own in range(search.n_own):
                successors[row, own * search.n_other + other] = (
                    first_state + hypothesis[offset + own]
                )
    last_row = first_state + hypothesis[_CURRENT_STATE_BYTE]
    models.current_states[-1] = successors[last_row, status["last_own_action"] * search.n_other]


@jit_internal
def _get_state_offset(search: BeamSearch, state: int) -> int:
    return _HEADER_BYTES + (state - 1) * (search.n_own + search.n_other)


@jit_internal
def _expand_hypotheses(search: BeamSearch, other: int, pseudo_count: float) -> tuple[int, float]:
    """List the states that may have emitted `other`. Return their number and total weight."""
    status = search.status[0]
    n_children = 0
    likelihood = 0.0
    for parent in range(status["n_hypotheses"]):
        hypothesis = search.hypotheses[status["active_buffer"], parent]
        n_states = np.int64(hypothesis[_N_STATES_BYTE])
        target = np.int64(_UNDEFINED_STATE)
        if n_states:
            offset = _get_state_offset(search, hypothesis[_CURRENT_STATE_BYTE])
            target = np.int64(hypothesis[offset + status["last_own_action"]])
        is_defined = target != _UNDEFINED_STATE
        first_state = target if is_defined else 1
        last_state = target if is_defined else np.minimum(n_states + 1, MAX_STATES)
        prior = search.weights[parent] / (last_state - first_state + 1)
        for state in range(first_state, last_state + 1):
            offset = _get_state_offset(search, state) + search.n_own
            total = pseudo_count
            for action in range(search.n_other):
                total += hypothesis[offset + action]
            child = search.children[n_children]
            child["parent"] = parent
            child["state"] = state
            count = hypothesis[offset + other] + pseudo_count / search.n_other
            child["weight"] = prior * count / total
            likelihood += child["weight"]
            n_children += 1
    return n_children, likelihood


@jit_internal
def _rank_children(search: BeamSearch, n_children: int, likelihood: float, beam_width: int) -> None:
    """Normalize the children's weights, and fill `rank_quotas` by a counting sort."""
    quotas = search.rank_quotas
    for rank in range(len(quotas)):
        quotas[rank] = 0
    for i in range(n_children):
        child = search.children[i]
        child["weight"] /= likelihood
        half_bits = int(-2 * math.log2(np.float32(child["weight"] + _MIN_WEIGHT)))
        child["rank"] = min(half_bits, _N_RANKS)
        quotas[child["rank"]] += 1
    capacity = beam_width
    for rank in range(_N_RANKS):
        quotas[rank] = min(quotas[rank], capacity)
        capacity -= quotas[rank]
    quotas[_N_RANKS] = 0


@jit_internal
def _promote_children(search: BeamSearch, n_children: int, other: int) -> None:
    """Write the children that are within their rank's quota to the other buffer, and swap."""
    status = search.status[0]
    old_buffer = status["active_buffer"]
    new_buffer = 1 - old_buffer
    words = search.hypotheses.view(np.int64)
    n_kept = 0
    best_weight = 0.0
    for i in range(n_children):
        child = search.children[i]
        if search.rank_quotas[child["rank"]] == 0:
            continue
        search.rank_quotas[child["rank"]] -= 1
        parent = child["parent"]
        for k in range(words.shape[2]):
            words[new_buffer, n_kept, k] = words[old_buffer, parent, k]

        hypothesis = search.hypotheses[new_buffer, n_kept]
        state = child["state"]
        if hypothesis[_N_STATES_BYTE]:
            offset = _get_state_offset(search, hypothesis[_CURRENT_STATE_BYTE])
            hypothesis[offset + status["last_own_action"]] = state
        hypothesis[_CURRENT_STATE_BYTE] = state
        hypothesis[_N_STATES_BYTE] = max(hypothesis[_N_STATES_BYTE], state)
        offset = _get_state_offset(search, state) + search.n_own
        hypothesis[offset + other] += 1
        if hypothesis[offset + other] == _MAX_COUNT:
            for action in range(search.n_other):
                hypothesis[offset + action] //= 2

        search.weights[n_kept] = child["weight"]
        if child["weight"] > best_weight:
            best_weight = child["weight"]
            status["best_hypothesis"] = n_kept
        n_kept += 1
    status["active_buffer"] = new_buffer
    status["n_hypotheses"] = n_kept
