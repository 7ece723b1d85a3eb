"""Red-blue state merging (Lang, Pearlmutter and Price, 1998) with a beam search.

It finds a small machine that reproduces a noise-free log. Each edge of the prefix tree is labelled
with the action that followed, as in a Mealy machine, which needs fewer states than a Moore machine.
*Red* nodes are the states so far. A *blue* node is a child of a red one, and is either promoted to
red or merged into a red node that it does not contradict. A decision costs its description length,
and a merge gains the surprisal of the labels that it predicts.
"""

import math
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline, jit_kernel
from counterplay.core.games import MAX_ACTIONS
from counterplay.core.log import Log
from counterplay.learn.description_length import STATE_COST
from counterplay.learn.deterministic.prefix_tree import NO_CHILD, PrefixTree, build_prefix_tree
from counterplay.models.machine import Machine
from counterplay.models.minimization import minimize_machine
from counterplay.utils.arrays import Floats, Ints, normalize_rows

MAX_STATES = 48
_BEAM_WIDTHS = 40, 240
"""The wider beam runs only if the narrow one finds no machine of about the expected size."""
_MAX_BEAM_EDGES = 300_000
"""The beam narrows so that its copies of the tree hold no more edges than this."""
_AGREEMENT_BONUS = 3.0
"""Nats for each decision that agrees with the previous hypothesis."""
_TARGET_PSEUDO_COUNT = 0.5
"""A target's prior is this plus the number of edges with the same label that already enter it."""
_DEPTH_DISCOUNT = 0.7
"""The weight of a descendant per level. Those near a node do most to decide its merge."""
_LABEL_SMOOTHING = 0.1
"""The share of the mean count that is added to each label, so that rare ones do not dominate."""
_NATS_PER_RANK = 2.0
"""The loss that counts as much as one rank among the candidates of equal size."""
_COST_TOLERANCE = 1e-9
_NONE = -1
_CONTRADICTION = -1.0


class Beam(NamedTuple):
    """Partly merged copies of the prefix tree."""

    edges: Ints
    """[candidate][node][input]: child * MAX_ACTIONS + label, or _NONE."""
    weights: Floats
    """[candidate][node]: the discounted number of its descendants."""
    node_states: Ints
    """[candidate][node]: the state of a red node, or _NONE."""
    red_nodes: Ints
    """[candidate][state]"""
    n_states: Ints
    """[candidate]"""
    costs: Floats
    """[candidate]: the nats of its decisions."""
    gains: Floats
    """[candidate]: the nats that its merges gained, which only rank the candidates."""

    def take_candidates(self, indices: Ints) -> Beam:
        return Beam._make(field[indices] for field in self)


class MergeHeuristic(NamedTuple):
    surprisals: Floats
    """[label]"""
    previous_states: Ints
    """[node]: its Mealy state in the previous hypothesis."""
    agreement_bonus: float


def find_consistent_machine(log: Log, previous: Machine | None = None) -> Machine | None:
    """Find a small deterministic machine that reproduces every move of `log`.

    Args:
        log: Matches of one player, with no missing moves.
        previous: A refuted hypothesis. It is usually nearly right, so one search favours it.

    Returns:
        The machine, or None if the player responded to one history in two ways or no machine
        with at most `MAX_STATES` Mealy states was found.
    """
    tree = build_prefix_tree(log)
    labels = log.own[tree.first_moves]
    if (labels[tree.nodes] != log.own).any():
        return None
    beam = _create_beam(tree, labels)
    label_counts = np.bincount(labels[1:], minlength=len(log.view.own))
    surprisals = -np.log(normalize_rows(label_counts + _LABEL_SMOOTHING * label_counts.mean() + 1))
    previous_states = np.zeros(len(labels), dtype=int)
    if previous:
        mealy_states = np.unique(previous.table[:, 0], axis=0, return_inverse=True)[1]
        previous_states = mealy_states[previous.compute_forecast(log).states[tree.first_moves]]
    expected_size = previous_states.max() + 2  # one more state than the previous hypothesis

    best = None
    for width in _BEAM_WIDTHS:
        for bonus in (_AGREEMENT_BONUS, 0.0) if previous else (0.0,):
            best = _search_beam(
                beam, MergeHeuristic(surprisals, previous_states, bonus), width, best
            )
        can_double_width = 2 * width * beam.edges.size <= _MAX_BEAM_EDGES
        if (best and best.n_states[0] <= expected_size) or not can_double_width:
            break
    return _build_machine(best, log) if best else None


def _create_beam(tree: PrefixTree, labels: Ints) -> Beam:
    """Return a beam of one candidate, in which only the root is red."""
    edges = tree.children * MAX_ACTIONS + labels[tree.children]
    edges[tree.children == NO_CHILD] = _NONE
    weights = np.zeros(len(edges), dtype=np.float32)
    _fill_weights(tree.children, weights)
    node_states = np.full(len(edges), _NONE, dtype=np.int8)
    node_states[0] = 0
    return Beam(
        edges=edges[None],
        weights=weights[None],
        node_states=node_states[None],
        red_nodes=np.zeros((1, MAX_STATES), dtype=np.int32),
        n_states=np.ones(1, dtype=int),
        costs=np.zeros(1),
        gains=np.zeros(1),
    )


def _search_beam(
    beam: Beam, heuristic: MergeHeuristic, width: int, best: Beam | None
) -> Beam | None:
    """Return the cheapest candidate with no blue node, or `best` if none is cheaper."""
    width = max(1, min(width, _MAX_BEAM_EDGES // beam.edges.size))
    best_cost = best.costs[0] if best else math.inf
    buffer = np.empty((3, beam.edges.shape[1]), dtype=np.int64)
    while len(beam.n_states):
        blue_edges = np.full(len(beam.n_states), _NONE)
        costs, gains = np.full((2, len(blue_edges), beam.n_states.max() + 1), np.inf)
        _score_decisions(beam, heuristic, buffer, blue_edges, costs, gains)
        final_costs = np.where(blue_edges == _NONE, beam.costs, np.inf)
        if final_costs.min() < best_cost:
            best = beam.take_candidates(final_costs.argmin(axis=0, keepdims=True))
            best_cost = final_costs.min()
        parents, targets = np.nonzero(costs < best_cost - _COST_TOLERANCE)
        losses = costs[parents, targets] - gains[parents, targets]
        kept = _rank_by_size_and_loss(np.maximum(beam.n_states[parents], targets + 1), losses)[
            :width
        ]
        parents = parents[kept]
        targets = targets[kept]
        beam = beam.take_candidates(parents)
        beam = beam._replace(costs=costs[parents, targets], gains=gains[parents, targets])
        _apply_decisions(beam, heuristic, buffer, blue_edges[parents], targets)
    return best


def _rank_by_size_and_loss(sizes: Ints, losses: Floats) -> Ints:
    """Order by loss, but interleave the sizes: postponing a new state only looks cheap."""
    order = np.lexsort((losses, sizes))
    ranks_within_size = np.arange(len(order)) - sizes[order].searchsorted(sizes[order])
    return order[np.argsort(ranks_within_size + losses[order] / _NATS_PER_RANK, kind="stable")]


def _build_machine(beam: Beam, log: Log) -> Machine:
    """Convert to a Moore machine. An unseen transition takes the modal target of its input."""
    n_actions = len(log.view.own)
    edges = beam.edges[0, beam.red_nodes[0, : beam.n_states[0]]]
    children, labels = np.divmod(edges, MAX_ACTIONS)
    # A Moore state is a (Mealy state, label) pair, as a flat index.
    targets = beam.node_states[0, children].astype(int) * n_actions + labels
    initial_pair = log.own[0]
    for column, is_seen in zip(targets.T, (edges != _NONE).T, strict=True):
        column[~is_seen] = np.bincount(np.r_[column[is_seen], initial_pair]).argmax()
    pairs, states = np.unique(np.r_[initial_pair, targets.ravel()], return_inverse=True)
    outputs = np.eye(n_actions)[pairs % n_actions]
    table = states[1:].reshape(edges.shape)[pairs // n_actions]
    opening = np.eye(len(pairs))[states[0]]
    return minimize_machine(Machine.from_table(outputs, table, opening, view=log.view))


@jit_inline
def _fill_weights(children: Ints, weights: Floats) -> None:
    for node in range(len(children) - 1, -1, -1):
        for symbol in range(children.shape[1]):
            if children[node, symbol] != NO_CHILD:
                weights[node] += 1 + _DEPTH_DISCOUNT * weights[children[node, symbol]]


@jit_kernel
def _score_decisions(
    beam: Beam,
    heuristic: MergeHeuristic,
    buffer: Ints,
    blue_edges: Ints,
    costs: Floats,
    gains: Floats,
) -> None:
    """Fill in each candidate's edge to its heaviest blue node, and each decision's totals.

    `costs` and `gains` are [candidate][target]. The target after the last state is a promotion.
    """
    n_inputs = beam.edges.shape[2]
    surprisals, previous_states, bonus = heuristic
    for i in range(len(blue_edges)):
        edges = beam.edges[i]
        n_states = beam.n_states[i]
        max_weight = -1.0
        # [label][state], with the sum over the states in the last column.
        in_degrees = np.zeros((len(surprisals), n_states + 1), np.float64)
        for state in range(n_states):
            for symbol in range(n_inputs):
                child, label = divmod(edges[beam.red_nodes[i, state], symbol], MAX_ACTIONS)
                if child != _NONE and beam.node_states[i, child] != _NONE:
                    in_degrees[label, beam.node_states[i, child]] += 1
                    in_degrees[label, n_states] += 1
                elif child != _NONE and beam.weights[i, child] > max_weight:
                    blue_edges[i] = beam.red_nodes[i, state] * n_inputs + symbol
                    max_weight = beam.weights[i, child]
        edge = blue_edges[i]
        if edge == _NONE:
            continue
        blue, label = divmod(edges[edge // n_inputs, edge % n_inputs], MAX_ACTIONS)
        normalizer = in_degrees[label, n_states] + _TARGET_PSEUDO_COUNT * (n_states + 1)
        base_cost = beam.costs[i] + surprisals[label] + math.log(normalizer)
        is_new_state = True
        for state in range(n_states):
            red = beam.red_nodes[i, state]
            gain = _fold_subtree(edges, beam.weights[i], edge, red, surprisals, buffer, False)
            if gain != _CONTRADICTION:
                agrees = previous_states[blue] == previous_states[red]
                is_new_state &= not agrees
                prior_count = in_degrees[label, state] + _TARGET_PSEUDO_COUNT
                costs[i, state] = base_cost - math.log(prior_count)
                gains[i, state] = beam.gains[i] + gain + bonus * agrees
        if n_states < MAX_STATES:
            costs[i, n_states] = base_cost - math.log(_TARGET_PSEUDO_COUNT) + STATE_COST
            gains[i, n_states] = beam.gains[i] + bonus * is_new_state


@jit_kernel
def _apply_decisions(
    beam: Beam, heuristic: MergeHeuristic, buffer: Ints, blue_edges: Ints, targets: Ints
) -> None:
    n_inputs = beam.edges.shape[2]
    for i in range(len(blue_edges)):
        edges = beam.edges[i]
        edge = blue_edges[i]
        state = targets[i]
        if state < beam.n_states[i]:
            red = beam.red_nodes[i, state]
            _fold_subtree(edges, beam.weights[i], edge, red, heuristic.surprisals, buffer, True)
        else:
            blue = edges[edge // n_inputs, edge % n_inputs] // MAX_ACTIONS
            beam.red_nodes[i, state] = blue
            beam.node_states[i, blue] = state
            beam.n_states[i] = state + 1


@jit_inline
def _fold_subtree(
    edges: Ints,
    weights: Floats,
    edge: int,
    red: int,
    surprisals: Floats,
    buffer: Ints,
    commit: bool,
) -> float:
    """Redirect `edge` to `red` and fold its subtree in. Undo that unless `commit`.

    `edge` is node * n_inputs + input. Returns the gain, or `_CONTRADICTION`.
    """
    n_inputs = edges.shape[1]
    old_entry = edges[edge // n_inputs, edge % n_inputs]
    edges[edge // n_inputs, edge % n_inputs] = red * MAX_ACTIONS + old_entry % MAX_ACTIONS
    # A queue of the node pairs to merge, and an undo log of the edges that were added.
    targets = buffer[0]
    sources = buffer[1]
    added_edges = buffer[2]
    targets[0] = red
    sources[0] = old_entry // MAX_ACTIONS
    n_queued = 1
    n_merged = n_added = 0
    gain = 0.0
    while n_merged < n_queued and gain != _CONTRADICTION:
        target = targets[n_merged]
        source = sources[n_merged]
        n_merged += 1
        weights[target] += weights[source] * commit
        for symbol in range(n_inputs):
            target_entry = edges[target, symbol]
            source_entry = edges[source, symbol]
            if source_entry == _NONE:
                continue
            if target_entry == _NONE:
                edges[target, symbol] = source_entry
                added_edges[n_added] = target * n_inputs + symbol
                n_added += 1
            elif (target_entry - source_entry) % MAX_ACTIONS:  # the labels differ
                gain = _CONTRADICTION
                break
            else:
                gain += surprisals[target_entry % MAX_ACTIONS]
                targets[n_queued] = target_entry // MAX_ACTIONS
                sources[n_queued] = source_entry // MAX_ACTIONS
                n_queued += 1
    if not commit:
        edges[edge // n_inputs, edge % n_inputs] = old_entry
        for i in range(n_added):
            edges[added_edges[i] // n_inputs, added_edges[i] % n_inputs] = _NONE
    return gain
