"""The maximum a posteriori context tree (context tree maximizing; Volf and Willems, 1995).

Actions are counted under every context up to a maximum depth. From the leaves upwards, a context
is split on one more input if that raises the evidence, which finds the best tree exactly.
With many actions, the complete tree of each depth competes too.

Here a context is a history of inputs. The contexts of a projection are each node's output *rows*.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.games import SeatView
from counterplay.core.log import Log
from counterplay.learn.description_length import INPUT_COST
from counterplay.learn.encoding import EncodedLog, encode_log, to_machine_outputs
from counterplay.learn.marginal_likelihood import compute_dirichlet_evidence, list_action_alphas
from counterplay.models.features import build_context_table
from counterplay.models.machine import Inputs, Machine
from counterplay.models.minimization import minimize_machine
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows
from counterplay.utils.validation import validate_int

type Context = tuple[int, ...]
"""Input symbols, the latest first."""

MAX_DEPTH = 12
MAX_CONTEXTS = 2**16
"""The limit on the contexts of one depth, which bounds the table of counts."""
_MAX_CONTEXTS_PER_MOVE = 4
"""At a depth with more contexts than this, most of them are never observed."""
_NODE_COST = 1.0
"""Nats of prior for each node below the root."""


class ContextTree(NamedTuple):
    inputs: Inputs
    outputs: dict[Context, Floats]
    """[row][action]. An inner node predicts if the history matches none of its children."""
    log_evidence: float
    description_length: float
    """The nats of prior that `log_evidence` includes."""

    def to_machine(self, view: SeatView) -> Machine:
        """Build the Aho-Corasick automaton of the contexts, with their outputs."""
        # Reaching a context requires a state for each of its earlier parts.
        contexts = {context[age:] for context in self.outputs for age in range(len(context) + 1)}
        by_length = sorted(contexts, key=lambda context: (len(context), context))
        states = {context: state for state, context in enumerate(by_length)}
        extensions: dict[Context, list[Context]] = {context: [] for context in states}
        for context in by_length[1:]:
            extensions[context[1:]].append(context)

        shape = self.inputs.get_shape(view)
        table = np.zeros((len(states), shape[0] * shape[1]), dtype=np.int32)
        outputs = np.empty((len(states), view.n_contexts, len(view.own)))
        for context, state in states.items():
            fallback = states[context[:-1]]
            table[state] = table[fallback]
            outputs[state] = self.outputs.get(context, outputs[fallback])
            for extension in extensions[context]:
                table[state, extension[0]] = states[extension]
        rows = outputs.reshape(-1, len(view.own))
        return Machine.from_table(
            to_machine_outputs(rows, view), table.reshape(-1, *shape), view=view
        )


class _Pruning(NamedTuple):
    is_split: list[Bools]
    """[depth][context]"""
    alpha: float
    log_evidence: float
    is_complete: bool = False
    """Whether every context is split down to one depth, which alone describes the tree."""


def fit_context_tree(log: Log, seed: int = 0, *, depth: int = MAX_DEPTH) -> Machine:
    """Fit the context tree with the highest evidence, over every kind of `Inputs`.

    Args:
        log: The moves of one player in one seat.
        seed: Unused, because the search is exact.
        depth: The maximum number of rounds in a context.
    """
    depth = validate_int("depth", depth, maximum=MAX_DEPTH)
    trees = (grow_tree(encode_log(log, inputs), inputs, depth) for inputs in Inputs)
    best_tree = max(trees, key=lambda tree: tree.log_evidence)
    return minimize_machine(best_tree.to_machine(log.view)).with_usage(log)


def grow_tree(encoded: EncodedLog, inputs: Inputs, depth: int = MAX_DEPTH) -> ContextTree:
    """Find the best tree of at most `depth` levels for a log that was encoded for `inputs`."""
    terminal_counts = _count_by_context(encoded, depth)
    subtree_counts = [terminal_counts[-1]]
    for counts in reversed(terminal_counts[:-1]):
        child_counts = subtree_counts[0].reshape(encoded.n_inputs, *counts.shape)
        subtree_counts.insert(0, counts + child_counts.sum(axis=0))
    alphas = list_action_alphas(encoded.n_actions)
    prunings = [_prune_tree(terminal_counts, subtree_counts, alpha) for alpha in alphas]
    # If a player mixes widely, its contexts can differ although none of them pays for its node.
    for alpha in alphas[1:]:
        prunings += _list_complete_trees(terminal_counts, subtree_counts, alpha)
    pruning = max(prunings, key=lambda pruning: pruning.log_evidence)
    outputs = _estimate_outputs(terminal_counts, subtree_counts, pruning)
    n_described_nodes = max(map(len, outputs)) if pruning.is_complete else len(outputs) - 1
    input_length = INPUT_COST * inputs.count
    length = _NODE_COST * n_described_nodes + input_length
    return ContextTree(inputs, outputs, pruning.log_evidence - input_length, length)


def _compute_node_evidence(counts: Floats, alpha: float) -> Floats:
    """Return the log marginal likelihood of each node of `counts[context][row][action]`."""
    return compute_dirichlet_evidence(counts, alpha).sum(axis=1)


def _prune_tree(
    terminal_counts: list[Floats], subtree_counts: list[Floats], alpha: float
) -> _Pruning:
    """Choose the contexts to split under Dirichlet(`alpha`). The lists are by depth."""
    best_evidence = _compute_node_evidence(terminal_counts[-1], alpha)
    is_split = [np.zeros(len(best_evidence), dtype=bool)]
    for depth in reversed(range(len(terminal_counts) - 1)):
        counts = terminal_counts[depth]
        child_costs = _NODE_COST * subtree_counts[depth + 1].any(axis=(1, 2))
        child_evidence = (best_evidence - child_costs).reshape(-1, len(counts))
        leaf_evidence = _compute_node_evidence(subtree_counts[depth], alpha)
        split_evidence = _compute_node_evidence(counts, alpha) + child_evidence.sum(axis=0)
        is_split.insert(0, split_evidence > leaf_evidence)
        best_evidence = np.maximum(leaf_evidence, split_evidence)
    return _Pruning(is_split, alpha, float(best_evidence[0]))


def _list_complete_trees(
    terminal_counts: list[Floats], subtree_counts: list[Floats], alpha: float
) -> Iterator[_Pruning]:
    """Yield the Markov chain of each order that beats every memoryless player.

    A level costs as much as one node. A chain of nearly empty contexts predicts uniformly and pays
    for no parameter, so it is compared with the maximum likelihood, and not the evidence, of those.
    """
    _, rows, _ = cells = subtree_counts[0].nonzero()
    totals = subtree_counts[0][cells]
    memoryless_log_likelihood = totals @ np.log(totals / np.bincount(rows, totals)[rows])
    inner_evidence = 0.0
    for order in range(1, len(terminal_counts)):
        inner_evidence += float(_compute_node_evidence(terminal_counts[order - 1], alpha).sum())
        leaf_evidence = _compute_node_evidence(subtree_counts[order], alpha).sum()
        is_split = [
            np.full(len(counts), depth < order) for depth, counts in enumerate(subtree_counts)
        ]
        log_evidence = float(inner_evidence + leaf_evidence) - _NODE_COST * order
        if log_evidence > memoryless_log_likelihood:
            yield _Pruning(is_split, alpha, log_evidence, is_complete=True)


def _estimate_outputs(
    terminal_counts: list[Floats], subtree_counts: list[Floats], pruning: _Pruning
) -> dict[Context, Floats]:
    """Estimate each node's probabilities, shrunk towards its parent's. The lists are by depth."""
    n_actions = terminal_counts[0].shape[-1]
    alpha = pruning.alpha

    def compute_mean(counts: Floats, parent_mean: Floats) -> Floats:
        return normalize_rows(counts + alpha * (n_actions * parent_mean + 1) / 2)

    outputs: dict[Context, Floats] = {}
    queue: list[tuple[Context, int, Floats]] = [((), 0, np.full(n_actions, 1 / n_actions))]
    for context, code, parent_mean in queue:
        depth = len(context)
        mean = compute_mean(subtree_counts[depth][code], parent_mean)
        if not pruning.is_split[depth][code]:
            outputs[context] = mean
            continue
        outputs[context] = compute_mean(terminal_counts[depth][code], mean)
        stride = len(subtree_counts[depth])
        symbols = np.flatnonzero(subtree_counts[depth + 1][code::stride].any(axis=(1, 2))).tolist()
        queue += [((*context, symbol), code + symbol * stride, mean) for symbol in symbols]
    return outputs


def _count_by_context(encoded: EncodedLog, max_depth: int) -> list[Floats]:
    """Return counts[depth][context][row][action], with each move under its longest known context.

    A context is numbered as in `build_context_table`.
    """
    n_inputs = encoded.n_inputs
    capacity = min(MAX_CONTEXTS, _MAX_CONTEXTS_PER_MOVE * len(encoded.output_symbols))
    capacity = max(n_inputs, capacity // encoded.n_contexts)
    all_sizes = (n_inputs**depth for depth in range(max_depth + 1))
    sizes = list(takewhile(lambda size: size <= capacity, all_sizes))
    offsets = np.r_[0, np.cumsum(sizes)]
    counts = np.zeros((offsets[-1], encoded.n_outputs + 1))
    _accumulate_counts(encoded, build_context_table(0, n_inputs, len(sizes) - 1), offsets, counts)
    return np.split(counts[:, :-1].reshape(len(counts), -1, encoded.n_actions), offsets[1:-1])


@jit_inline
def _accumulate_counts(encoded: EncodedLog, shifted: Ints, offsets: Ints, counts: Floats) -> None:
    max_depth = len(offsets) - 2
    for segment in range(len(encoded.start_indices)):
        t = encoded.start_indices[segment]
        context = depth = 0
        while True:
            counts[offsets[depth] + context, encoded.output_symbols[t]] += 1
            if encoded.input_symbols[t] == encoded.n_inputs:
                break
            if max_depth > 0:
                context = shifted[context] + encoded.input_symbols[t]
            if depth < max_depth:
                depth += 1
            t += 1
