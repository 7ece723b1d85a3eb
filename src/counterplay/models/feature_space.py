"""The reachable product automaton of every prefix of a list of features.

Level k is the product of the first k features. Its *nodes* are the product's states, which form a
Markov decision process. Its *cells* are the product's values, under which actions are counted.
The two coincide unless a feature's state holds more than the prefix's values. All levels share
one numbering of nodes and one of cells. Level 0 has only node 0 and cell 0.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from counterplay.models.features import (
    AnyFeature,
    Feature,
    FeatureAutomaton,
    Seating,
    Shape,
    validate_state_count,
)
from counterplay.utils.arrays import Bools, Ints, freeze_array


class FeatureSpace(NamedTuple):
    """The levels of a list of features, as arrays for compiled code.

    Attributes:
        node_offsets: Level k has the nodes from `node_offsets[k]` up to `node_offsets[k + 1]`.
        cell_offsets: The same for cells.
        successors: The next node, of shape (n_nodes, n_joint).
        ancestors: Shape (n_nodes, n_levels). Column k is the node of the same history at level
            k, for k up to the node's own level.
        node_cells: The cell of each node, of shape (n_nodes,).
        cell_parents: Each cell without its last feature, of shape (n_cells,).
        initial_node: The deepest level's node before the first round.
    """

    node_offsets: Ints
    cell_offsets: Ints
    successors: Ints
    ancestors: Ints
    node_cells: Ints
    cell_parents: Ints
    initial_node: int

    @property
    def sizes(self) -> list[int]:
        """N_k: the number of values that the first k features can take, for each k."""
        return [end - start for start, end in pairwise(self.cell_offsets.tolist())]

    def get_level(self, k: int) -> tuple[Ints, Ints, int]:
        """Return level `k` with its nodes numbered from 0: successors, cells and initial node."""
        offset, stop = self.node_offsets[k : k + 2]
        initial_node = int(self.ancestors[self.initial_node, k] - offset)
        return self.successors[offset:stop] - offset, self.node_cells[offset:stop], initial_node


class LabeledFeatureSpace(NamedTuple):
    space: FeatureSpace
    last_values: list[Any]
    """The value of each cell's last feature."""

    def get_values(self, cell: int) -> tuple[Any, ...]:
        """Return the values of all the features in `cell`."""
        if cell == 0:
            return ()
        return (*self.get_values(self.space.cell_parents[cell]), self.last_values[cell])


class _ProductAutomaton(NamedTuple):
    """The reachable pairs of a node of the previous level and a state of the next feature."""

    successors: Ints
    initial_node: int
    parent_nodes: Ints
    feature_states: Ints


def build_feature_space(
    features: Sequence[AnyFeature], shape: Shape, seating: Seating | None = None
) -> LabeledFeatureSpace:
    """Return the levels of `features` in a game of `shape`. Raise InputError if too large."""
    # A user's `update` may have changed since the last match, so its result is never cached.
    if any(isinstance(feature, Feature) for feature in features):
        return _build_levels(tuple(features), shape, seating)
    return _build_cached_levels(tuple(features), shape, seating)


def pair_with_states(
    space: FeatureSpace, shape: Shape, is_active: Bools, state_level: int
) -> FeatureSpace:
    """Return `space` with the node `node * n_states + state` for each node and state of a game.

    Its successors and its initial node are those of state 0, to which callers add the state.

    Args:
        space: The levels of the features.
        shape: The numbers of own and of the other's actions.
        is_active: Whether the own seat moves in each state. If not, it counts as playing action 0.
        state_level: The first level whose cells depend on the state.
    """
    n_states = len(is_active)
    states = np.arange(n_states)
    own_actions = is_active[:, None] * np.arange(shape[0])
    successors = space.successors.reshape(-1, *shape)[:, own_actions] * n_states
    ancestors = space.ancestors[:, None] * n_states + states[:, None]
    levels = np.repeat(np.arange(len(space.sizes)), space.sizes)
    copy_counts = np.where(levels < state_level, 1, n_states)
    first_copies = np.r_[0, copy_counts.cumsum()]
    cells = first_copies[:-1, None] + np.minimum(states, copy_counts[:, None] - 1)
    cell_parents = np.zeros(first_copies[-1], dtype=np.int64)
    cell_parents[cells] = cells[space.cell_parents]
    return FeatureSpace(
        freeze_array(space.node_offsets * n_states, np.int32),
        freeze_array(first_copies[space.cell_offsets], np.int32),
        freeze_array(successors.reshape(-1, shape[0] * shape[1]), np.int32),
        freeze_array(ancestors.reshape(-1, len(space.sizes)), np.int32),
        freeze_array(cells[space.node_cells].ravel(), np.int32),
        freeze_array(cell_parents, np.int32),
        space.initial_node * n_states,
    )


def _build_levels(
    features: tuple[AnyFeature, ...], shape: Shape, seating: Seating | None
) -> LabeledFeatureSpace:
    validate_state_count(features, shape, seating)
    table: Ints = np.zeros((1, shape[0] * shape[1]), dtype=np.int64)
    initial_node = 0
    successors = [table]
    ancestors = [np.zeros((1, len(features) + 1), dtype=np.int32)]
    node_cells = [np.zeros(1, dtype=np.int64)]
    cell_parents = [np.zeros(1, dtype=np.int64)]
    node_offsets = [0, 1]
    cell_offsets = [0, 1]
    last_values = [None]
    for k, feature in enumerate(features, 1):
        automaton = feature.build_automaton(shape, seating)
        table, initial_node, parent_nodes, states = _build_product(table, initial_node, automaton)
        n_values = len(automaton.values)
        node_keys = node_cells[-1][parent_nodes] * n_values + automaton.value_indices[states]
        cell_keys, cells = np.unique(node_keys, return_inverse=True)
        successors.append(table + node_offsets[-1])
        ancestors.append(ancestors[-1][parent_nodes])
        ancestors[-1][:, k] = np.arange(len(table)) + node_offsets[-1]
        node_cells.append(cells + cell_offsets[-1])
        cell_parents.append(cell_keys // n_values)
        last_values += [automaton.values[index] for index in (cell_keys % n_values).tolist()]
        node_offsets.append(node_offsets[-1] + len(table))
        cell_offsets.append(cell_offsets[-1] + len(cell_keys))
    space = FeatureSpace(
        freeze_array(node_offsets, np.int32),
        freeze_array(cell_offsets, np.int32),
        freeze_array(np.concatenate(successors), np.int32),
        freeze_array(np.concatenate(ancestors), np.int32),
        freeze_array(np.concatenate(node_cells), np.int32),
        freeze_array(np.concatenate(cell_parents), np.int32),
        node_offsets[-2] + initial_node,
    )
    return LabeledFeatureSpace(space, last_values)


_build_cached_levels = lru_cache(maxsize=4)(_build_levels)


def _build_product(
    table: Ints, initial_node: int, automaton: FeatureAutomaton
) -> _ProductAutomaton:
    """Search breadth first over the pairs, each encoded as node * n_states + state."""
    n_states = len(automaton.successors)

    def get_successors(pairs: Ints) -> Ints:
        return table[pairs // n_states] * n_states + automaton.successors[pairs % n_states]

    initial_pair = initial_node * n_states + automaton.initial_state
    visited = {initial_pair}
    frontier = {initial_pair}
    while frontier:
        frontier = set(get_successors(np.array(list(frontier))).ravel().tolist()) - visited
        visited |= frontier
    pairs = np.sort(list(visited))
    return _ProductAutomaton(
        pairs.searchsorted(get_successors(pairs)),
        int(pairs.searchsorted(initial_pair)),
        *divmod(pairs, n_states),
    )
