"""The prefix tree of a log, and the chain automaton (Mescheder, 2011), which is that tree.

Each node is a sequence of the other player's actions. One match gives a chain with a state for
each round, which fits the match exactly and does not generalize.
"""

from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.input_encoding import MissingInput, encode_inputs
from counterplay.core.log import MISSING, Log
from counterplay.models.machine import Machine
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError

NO_CHILD = 0
"""The root is node 0, and is no node's child."""


class PrefixTree(NamedTuple):
    """Nodes are numbered in order of first occurrence, so a parent precedes its children."""

    children: Ints
    """[node][other's action]: the child, or `NO_CHILD`."""
    nodes: Ints
    """[move]: the node at which it was made."""
    first_moves: Ints
    """[node]: the index of the first move that was made there."""


def build_prefix_tree(log: Log) -> PrefixTree:
    """Build the tree of the other player's actions. Raise InputError if one is missing."""
    n_inputs = len(log.view.other)
    symbols = encode_inputs(log, MissingInput.HOLD, own=False)
    if symbols.max() > n_inputs:
        raise InputError(
            "This method needs every move of the other player, and some are missing. "
            "The methods auto and baum-welch accept missing moves"
        )
    children = np.zeros((log.n_moves, n_inputs), dtype=np.int32)
    nodes = np.zeros(log.n_moves, dtype=np.int32)
    first_moves = np.zeros(log.n_moves, dtype=np.int32)
    n_nodes = _insert_trajectories(symbols, children, nodes, first_moves)
    return PrefixTree(children[:n_nodes], nodes, first_moves[:n_nodes])


def find_modal_actions(tree: PrefixTree, log: Log) -> Ints:
    """Return the most frequent action at each node of the tree of `log`, or `MISSING`."""
    counts = np.zeros((len(tree.children), len(log.view.own) + 1))
    np.add.at(counts, (tree.nodes, log.chosen), 1)
    counts = counts[:, :MISSING]
    return np.where(counts.any(axis=1), counts.argmax(axis=1), MISSING)


def fit_chain(log: Log, seed: int = 0) -> Machine:
    """Fit a machine with a state for each prefix. An input that was never seen is a self-loop."""
    tree = build_prefix_tree(log)
    states = np.arange(len(tree.children))
    table = np.where(tree.children == NO_CHILD, states[:, None], tree.children)
    n_actions = len(log.view.own)
    # `MISSING` selects the last row, which is uniform.
    distributions = np.r_[np.eye(n_actions), np.full((1, n_actions), 1 / n_actions)]
    outputs = distributions[find_modal_actions(tree, log)]
    return Machine.from_table(outputs, table, view=log.view).with_usage(log)


@jit_inline
def _insert_trajectories(symbols: Ints, children: Ints, nodes: Ints, first_moves: Ints) -> int:
    """Fill the three zeroed arrays of a `PrefixTree`, and return the number of nodes."""
    n_nodes = 1
    for t in range(len(symbols) - 1):
        if symbols[t] == children.shape[1]:  # the next trajectory starts at the root
            continue
        if children[nodes[t], symbols[t]] == NO_CHILD:
            children[nodes[t], symbols[t]] = n_nodes
            first_moves[n_nodes] = t + 1
            n_nodes += 1
        nodes[t + 1] = children[nodes[t], symbols[t]]
    return n_nodes
