"""Iterated local search over deterministic transition tables, by log evidence.

Delta evaluation proposes edits: redirect a transition, delete a state, split a state, or make
neighbouring transitions agree. An edit is accepted if it raises the exact evidence. To leave a
local optimum, the search duplicates states and then merges the duplicates that stay alike.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from counterplay.learn.description_length import STATE_COST
from counterplay.learn.deterministic.candidate import (
    TableCandidate,
    compute_resumption_log_prior,
    count_state_pairs,
)
from counterplay.learn.deterministic.delta_scores import compute_edge_gains, compute_start_gains
from counterplay.learn.marginal_likelihood import compute_dirichlet_evidence, has_improved
from counterplay.utils.arrays import Bools, Floats, Ints

_MIN_GAIN = 1e-6
"""Nats. A smaller gain may be rounding error."""
_MAX_LOSS = 30.0
"""Nats behind at which an edit or a search is abandoned."""
_EXTRAPOLATED_PASSES = 10
"""A search stops if this many passes with the gain of the last would not reach its target."""
_MAX_UNROLLED_TRANSITIONS = 800
"""The limit on what unrolling adds, since the cost of a pass grows with the table."""
_MERGE_TARGET_COUNT = 2
"""Targets tried for each merge. The delta scores rank them only approximately."""
_CHANGE_COST = 2.0
"""The approximate nats with which a run-length code marks a change of target."""


class _Proposal(NamedTuple):
    estimated_gain: float
    apply: Callable[[TableCandidate], TableCandidate]


def simplify_candidate(candidate: TableCandidate, target: float = -math.inf) -> TableCandidate:
    """Apply edits until none raises the evidence, or the log evidence `target` is out of reach."""
    while True:
        candidate = reassign_start_states(candidate, candidate.outputs).remove_unvisited_states()
        previous = candidate
        savings = _bound_deletion_savings(candidate)
        gains = compute_edge_gains(candidate, _MAX_LOSS + float(savings.max()))
        proposals = [
            *_propose_redirections(candidate, gains),
            *_propose_deletions(candidate, gains, savings),
        ]
        for proposal in sorted(proposals, key=lambda proposal: -proposal.estimated_gain):
            candidate = select_best(candidate, proposal.apply(candidate))
        if candidate is previous:
            alternatives = _split_state(candidate), *_smooth_targets(candidate, gains)
            candidate = select_best(candidate, *alternatives)
        elif _is_out_of_reach(target, previous, candidate):
            return candidate.remove_unvisited_states()
        if candidate is previous:
            return candidate


def escape_local_optimum(candidate: TableCandidate, target: float = -math.inf) -> TableCandidate:
    """Unroll and simplify while the evidence improves and `target` is within reach."""
    while True:
        previous = candidate
        simplified = simplify_candidate(_unroll_states(previous), previous.log_evidence)
        candidate = select_best(previous, simplified)
        has_stalled = not has_improved(previous.log_evidence, candidate.log_evidence)
        if has_stalled or _is_out_of_reach(target, previous, candidate):
            return candidate


def select_best(best: TableCandidate, *alternatives: TableCandidate) -> TableCandidate:
    """Return the candidate with the highest evidence. Ties go to the earliest."""
    for alternative in alternatives:
        if alternative.log_evidence > best.log_evidence + _MIN_GAIN:
            best = alternative
    return best


def reassign_start_states(candidate: TableCandidate, outputs: Floats) -> TableCandidate:
    """Choose the start state of every segment under `outputs[output row][action]`."""
    is_match_start = candidate.encoded.is_match_start
    gains = compute_start_gains(candidate, outputs, _MAX_LOSS)
    previous_states = candidate.state_path[candidate.encoded.start_indices[~is_match_start] - 1]
    log_prior = compute_resumption_log_prior(candidate.table, candidate.transition_counts)
    gains[~is_match_start] += log_prior[previous_states]

    shared_state = gains[is_match_start].sum(axis=0).argmax()
    posterior_modes = (gains + np.log(candidate.opening + 1 / len(gains))).argmax(axis=1)
    likeliest_states = gains.argmax(axis=1)
    scored_assignments = {candidate.start_states.astype(likeliest_states.dtype).tobytes()}
    for opening_states in (shared_state, posterior_modes, likeliest_states):
        start_states = np.where(is_match_start, opening_states, likeliest_states)
        if start_states.tobytes() not in scored_assignments:
            scored_assignments.add(start_states.tobytes())
            candidate = select_best(candidate, candidate.with_table(candidate.table, start_states))
    return candidate


def _is_out_of_reach(target: float, previous: TableCandidate, current: TableCandidate) -> bool:
    last_gain = current.log_evidence - previous.log_evidence
    return target - current.log_evidence > _EXTRAPOLATED_PASSES * last_gain + _MAX_LOSS


def _unroll_states(candidate: TableCandidate) -> TableCandidate:
    """Keep the behaviour, but give each frequent (state, next state) pair a copy of the latter."""
    n_states, n_inputs = candidate.table.shape
    pair_counts = count_state_pairs(candidate.table, candidate.transition_counts).ravel()
    n_used_pairs = int(np.count_nonzero(pair_counts))
    n_copies = min(2 * n_states + 2, _MAX_UNROLLED_TRANSITIONS // n_inputs, n_used_pairs)
    sources, originals = np.divmod(np.argsort(-pair_counts, kind="stable")[:n_copies], n_states)
    new_targets = np.tile(np.arange(n_states), (n_states, 1))
    new_targets[sources, originals] = n_states + np.arange(n_copies)
    table = np.take_along_axis(new_targets, candidate.table, axis=1)
    return candidate.with_table(np.r_[table, table[originals]], candidate.start_states)


def _bound_deletion_savings(candidate: TableCandidate) -> Floats:
    """Return an upper estimate of the description length that deleting each state saves."""
    encoded = candidate.encoded
    out_degrees = candidate.is_used.sum(axis=1)
    row_lengths = out_degrees * math.log(candidate.n_states)
    visit_counts = candidate.state_action_counts.sum(axis=2)
    output_lengths = (encoded.n_actions - 1) * np.log1p(visit_counts).sum(axis=1)
    # Every other reference to a state shortens from log(n) to log(n - 1), by about 1 / n.
    n_references = out_degrees.sum() + np.count_nonzero(~encoded.is_match_start)
    reference_savings = n_references / candidate.n_states + math.log1p(len(candidate.start_states))
    return STATE_COST + row_lengths + output_lengths + reference_savings


def _propose_redirections(candidate: TableCandidate, gains: Floats) -> Iterator[_Proposal]:
    edges = np.argwhere(candidate.is_used)
    best_gains = gains.max(axis=1)
    for i in np.flatnonzero(best_gains > _MIN_GAIN):
        edit = partial(_redirect_edges, edges=edges[[i]], targets=gains[[i]].argmax(axis=1))
        yield _Proposal(best_gains[i], edit)


def _propose_deletions(
    candidate: TableCandidate, gains: Floats, savings: Floats
) -> Iterator[_Proposal]:
    """Redirect a state's incoming edges and starts, all to one state or each to its best."""
    if candidate.n_states == 1:
        return
    edges = np.argwhere(candidate.is_used)
    targets = candidate.table[candidate.is_used]
    max_loss = _MAX_LOSS + float(savings.max())
    start_gains = compute_start_gains(candidate, candidate.outputs, max_loss)
    for state, saving in enumerate(savings):
        is_incoming = (targets == state) & (edges[:, 0] != state)
        starts_here = candidate.start_states == state
        entry_gains = np.concatenate([gains[is_incoming], start_gains[starts_here]])
        entry_gains[:, state] = -np.inf
        merge_gains = entry_gains.sum(axis=0) + saving
        for target in np.argsort(-merge_gains, kind="stable")[:_MERGE_TARGET_COUNT]:
            if merge_gains[target] > -_MAX_LOSS:
                edit = partial(_merge_state, state=state, target=target)
                yield _Proposal(merge_gains[target], edit)
        separate_gain = entry_gains.max(axis=1).sum() + saving
        if separate_gain > max(merge_gains.max() + _MIN_GAIN, 0):
            edit = partial(
                _redirect_entries,
                edges=edges[is_incoming],
                segment_mask=starts_here,
                targets=entry_gains.argmax(axis=1),
            )
            yield _Proposal(separate_gain, edit)


def _redirect_edges(candidate: TableCandidate, edges: Ints, targets: Ints) -> TableCandidate:
    no_segments = np.zeros(len(candidate.start_states), dtype=bool)
    return _redirect_entries(candidate, edges, no_segments, targets)


def _redirect_entries(
    candidate: TableCandidate, edges: Ints, segment_mask: Bools, targets: Ints
) -> TableCandidate:
    """`targets` lists the new state of each edge, and then of each selected segment."""
    table = candidate.table.copy()
    table[edges[:, 0], edges[:, 1]] = targets[: len(edges)]
    start_states = candidate.start_states.copy()
    start_states[segment_mask] = targets[len(edges) :]
    return candidate.with_table(table, start_states)


def _merge_state(candidate: TableCandidate, state: int, target: int) -> TableCandidate:
    """Merge `state` into `target`. For each input, the more frequent transition is kept."""
    counts = candidate.transition_counts
    if not (candidate.state_action_counts[state].any() or counts[state].any()):
        return candidate
    table = candidate.table.copy()
    table[target] = np.where(counts[state] > counts[target], table[state], table[target])
    table[table == state] = target
    start_states = np.where(candidate.start_states == state, target, candidate.start_states)
    return candidate.with_table(table, start_states)


def _split_state(candidate: TableCandidate) -> TableCandidate:
    """Copy a state for the incoming edge whose next actions differ most from the other edges'."""
    encoded = candidate.encoded
    new_state = candidate.n_states

    def compute_evidence(counts: Floats | Ints) -> Floats:
        return compute_dirichlet_evidence(counts, candidate.emissions.alpha).sum(axis=-1)

    targets = np.c_[candidate.table, np.arange(candidate.n_states)]
    edge_counts = _count_actions_after_edges(candidate)
    remaining_counts = candidate.state_action_counts[targets] - edge_counts
    split_evidence = compute_evidence(edge_counts) + compute_evidence(remaining_counts)
    gains = split_evidence - compute_evidence(candidate.state_action_counts)[targets]
    source, symbol = np.unravel_index(gains.argmax(), gains.shape)
    if gains[source, symbol] < STATE_COST:
        return candidate
    table = np.r_[candidate.table, candidate.table[[targets[source, symbol]]]]
    start_states = candidate.start_states.copy()
    if symbol == encoded.n_inputs:
        start_states[encoded.is_match_start & (start_states == source)] = new_state
    else:
        table[source, symbol] = new_state
    return candidate.with_table(table, start_states)


def _count_actions_after_edges(candidate: TableCandidate) -> Ints:
    """Return the next move's counts[state][input][context][action]. Input `n_inputs` is a start."""
    encoded = candidate.encoded
    shape = candidate.n_states, encoded.n_inputs + 1, encoded.n_outputs + 1
    row_offsets = candidate.state_path.astype(np.intp) * shape[1]
    symbols = encoded.input_symbols[:-1]
    step_cells = (row_offsets[:-1] + symbols) * shape[2] + encoded.output_symbols[1:]
    starts = encoded.start_indices[encoded.is_match_start]
    start_cells = (row_offsets[starts] + encoded.n_inputs) * shape[2] + encoded.output_symbols[
        starts
    ]
    cells = np.concatenate([step_cells[symbols != encoded.n_inputs], start_cells])
    counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)[..., :-1]
    return counts.reshape(*shape[:2], encoded.n_contexts, encoded.n_actions)


def _smooth_targets(candidate: TableCandidate, gains: Floats) -> Iterator[TableCandidate]:
    """Yield tables with longer runs of equal targets, by rows and by columns."""
    edges = np.argwhere(candidate.is_used)
    if len(edges) <= 2 * candidate.n_states:  # too few for a run-length code to be the shortest
        return
    old_targets = candidate.table[candidate.is_used]
    change_penalty = _CHANGE_COST + math.log(candidate.n_states)
    for order in (np.arange(len(edges)), np.argsort(edges[:, 1], kind="stable")):
        targets = _find_viterbi_path(gains[order], change_penalty)
        if (targets != old_targets[order]).any():
            yield _redirect_edges(candidate, edges[order], targets)


def _find_viterbi_path(gains: Floats, change_penalty: float) -> Ints:
    """Choose a column in each row to maximize the gains less a penalty for each change."""
    scores = gains.copy()
    for row in range(1, len(scores)):
        scores[row] += np.maximum(scores[row - 1], scores[row - 1].max() - change_penalty)
    columns = scores.argmax(axis=1)
    change_scores = scores.max(axis=1) - change_penalty
    for row in reversed(range(len(scores) - 1)):
        if scores[row, columns[row + 1]] >= change_scores[row]:
            columns[row] = columns[row + 1]
    return columns
