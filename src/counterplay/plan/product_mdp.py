"""The product of a general game and the trackers of all other seats, as an MDP.

Its states are *situations*: the key of a memory times the number of game states, plus the game's
state. A step first leads to an *afterstate*, the next memory with a row of the game's transitions,
and from there to the next situation. Keeping the two factors apart saves a factor of up to
`game.n_states` in time and space.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator

from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame
from counterplay.models.trackers import NODE, TrackerTables, advance_keys, encode_memory
from counterplay.plan.belief_tracker import TrackedOpponent
from counterplay.plan.factored_matrix import FactoredMatrix
from counterplay.plan.mdp import MDP, build_transition_matrix
from counterplay.utils.arrays import Floats, Ints, apply_tremble, concatenate_ranges
from counterplay.utils.errors import InputError

MAX_EDGES = 6_000_000
"""Pairs of a situation and a joint move. This many take a few seconds and about 1 GB."""
_MAX_CLOSURE_EDGES = 400_000
"""Up to this size, a plan also covers the situations that the models rule out."""
_MAX_EXPLICIT_ENTRIES = 3_000_000
"""With more entries from afterstates to situations, the game's matrix is applied as a whole."""
_MAX_DIRECT_SITUATIONS = 1_000
"""A sparse LU factorization is used up to this size. Its fill-in makes larger ones slow."""
_MAX_DIRECT_BANDWIDTH = 300
"""It is also used for a chain that can be ordered in a band this narrow, which mixes slowly."""


class ProductTooLargeError(InputError):
    """The product has more edges than the limit."""


class Product(NamedTuple):
    """The explored part of a product.

    Attributes:
        situations: Ascending, of shape (n_situations,).
        opening: Their initial distribution.
        mdp: Its actions are the intended ones. For a fixed policy it has a single action.
    """

    situations: Ints
    opening: Floats
    mdp: MDP


class _Edges(NamedTuple):
    """An entry for each situation, joint move and outcome of the opponents' random transitions."""

    sources: Ints
    own_moves: Ints
    """After noise, and 0 if the responder is inactive."""
    probabilities: Floats
    """Given the own move."""
    payoffs: Floats
    game_rows: Ints
    next_keys: Ints


@dataclass(frozen=True, eq=False)
class ProductBuilder:
    """Explores the product for the responder in `seat`.

    Attributes:
        game: The game.
        seat: The responder's seat.
        noise: The noise on the responder's moves. The opponents' policies include theirs.
        opponents: At least one for each other seat. The last for a seat determines its moves.
    """

    game: BaseGame
    seat: int
    noise: float
    opponents: Sequence[TrackedOpponent]

    @cached_property
    def tables(self) -> TrackerTables:
        return TrackerTables.from_trackers([item.tracker for item in self.opponents], self.game)

    def build_mdp(self) -> Product:
        """Return the MDP on the reachable situations and, if it is small, on all memories.

        Raises:
            ProductTooLargeError: If the reachable part exceeds `MAX_EDGES`.
        """
        try:
            situations, edges = self._explore_situations(None, is_closure=True)
        except ProductTooLargeError:
            situations, edges = self._explore_situations(None)
        is_active = self.game.tables.active[situations % self.game.n_states, self.seat]
        idle_moves = np.eye(1, len(self._trembles))
        own_weights = np.where(is_active[:, None, None], self._trembles, idle_moves)
        return self._assemble_mdp(situations, edges, own_weights)

    def build_chain(self, select_actions: Callable[[Ints], Ints]) -> Product:
        """Return the chain of the policy `select_actions`, which maps situations to actions."""
        situations, edges = self._explore_situations(select_actions)
        own_weights = self._compute_own_weights(situations, select_actions)
        return self._assemble_mdp(situations, edges, own_weights[:, None])

    @cached_property
    def _trembles(self) -> Floats:
        return apply_tremble(np.eye(self.game.action_counts[self.seat]), self.noise)

    @cached_property
    def _game_matrix(self) -> sparse.csr_array:
        """The game's transitions, with a row for each state and outcome that they depend on."""
        successors = self.game.tables.successors
        shape = (-1, successors.shape[2])
        chances = self.game.tables.chances.reshape(shape)
        offsets = np.arange(len(chances) + 1, dtype=np.int32) * shape[1]
        matrix = sparse.csr_array(
            (chances.ravel(), successors.ravel(), offsets),
            shape=(len(chances), self.game.n_states),
            copy=True,
        )
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def _opening(self) -> tuple[Ints, Floats]:
        """The initial situations, and their probabilities."""
        start_key = encode_memory(self.tables, self.tables.initial)
        _, keys, probabilities = self._expand_branches(np.array([start_key]), MAX_EDGES, 0)
        initial = self.game.tables.initial
        states = np.flatnonzero(initial)
        situations = keys[:, None] * self.game.n_states + states
        return situations.ravel(), np.outer(probabilities, initial[states]).ravel()

    def _explore_situations(
        self, select_actions: Callable[[Ints], Ints] | None, *, is_closure: bool = False
    ) -> tuple[Ints, _Edges]:
        """Search breadth-first. A closure has all moves, and every state with every memory."""
        n_states = self.game.n_states
        limit = _MAX_CLOSURE_EDGES if is_closure else MAX_EDGES
        visited: set[int] = set()
        batches: list[_Edges] = []
        edge_count = 0
        successors = self._opening[0]
        while True:
            if is_closure:
                keys = np.unique(successors // n_states)
                _validate_size(len(keys) * n_states, limit)
                successors = (keys[:, None] * n_states + np.arange(n_states)).ravel()
            frontier = sorted(set(successors.tolist()) - visited)
            if not frontier:
                edges = _Edges(*map(np.concatenate, zip(*batches, strict=True)))
                return np.array(sorted(visited)), edges
            visited.update(frontier)
            edges = self._expand_situations(
                np.array(frontier), select_actions, is_closure, limit, edge_count
            )
            batches.append(edges)
            edge_count += len(edges.sources)
            successors = edges.next_keys * n_states if is_closure else self._find_successors(edges)

    def _compute_own_weights(
        self, situations: Ints, select_actions: Callable[[Ints], Ints] | None
    ) -> Floats:
        """Return the probability of each own move or, without a policy, 1 for every move."""
        weights: Floats = np.ones((len(situations), len(self._trembles)))
        if select_actions:
            weights = self._trembles[select_actions(situations)]
        is_active = self.game.tables.active[situations % self.game.n_states, self.seat]
        return np.where(is_active[:, None], weights, np.eye(1, weights.shape[1]))

    def _list_move_weights(self, keys: Ints, states: Ints) -> dict[int, Floats]:
        """Return each other seat's action probabilities. An inactive seat plays action 0."""
        tables = self.tables
        weights = {}
        for index, (tracker, policy, _) in enumerate(self.opponents):
            nodes = tables.decode_digit(keys, tables.get_digit_index(index, NODE))
            rows = policy[nodes, tables.decode_contexts(keys, states, index)]
            is_active = self.game.tables.active[states, tracker.seat]
            weights[tracker.seat] = np.where(is_active[:, None], rows, np.eye(1, rows.shape[1]))
        return weights

    def _expand_situations(
        self,
        situations: Ints,
        select_actions: Callable[[Ints], Ints] | None,
        is_closure: bool,
        limit: int,
        edge_count: int,
    ) -> _Edges:
        game = self.game.tables
        keys, states = np.divmod(situations, self.game.n_states)
        weights = self._list_move_weights(keys, states)
        weights[self.seat] = 1.0 * (self._compute_own_weights(situations, select_actions) > 0)
        supports = {
            seat: (rows > 0) | (is_closure & game.active[states, seat, None])
            for seat, rows in weights.items()
        }
        fan_outs = np.prod([support.sum(axis=1) for support in supports.values()], 0, dtype=float)
        _validate_size(edge_count + int(fan_outs.sum()), limit)

        sources = np.arange(len(situations))
        probabilities = np.ones(len(sources))
        moves = np.zeros((len(sources), self.game.n_seats), dtype=np.int16)
        for seat, support in supports.items():
            parents, actions = np.nonzero(support[sources])
            sources = sources[parents]
            probabilities = probabilities[parents] * weights[seat][sources, actions]
            moves = moves[parents]
            moves[:, seat] = actions
        own_moves = moves[:, self.seat].copy()
        states = states[sources]
        moves[~game.active[states]] = INACTIVE

        outcomes = game.compute_outcomes(moves)
        seat_payoffs = game.get_seat_payoffs(self.seat)
        payoffs = seat_payoffs[states, np.minimum(own_moves, seat_payoffs.shape[1] - 1), outcomes]
        n_outcomes = game.successors.shape[1]
        game_rows = states * n_outcomes + np.minimum(outcomes, n_outcomes - 1)
        next_keys = advance_keys(self.tables, keys[sources], states, moves)
        parents, next_keys, chances = self._expand_branches(next_keys, limit, edge_count)
        return _Edges(
            situations[sources[parents]],
            own_moves[parents],
            probabilities[parents] * chances,
            payoffs[parents],
            game_rows[parents],
            next_keys,
        )

    def _expand_branches(
        self, keys: Ints, limit: int, edge_count: int
    ) -> tuple[Ints, Ints, Floats]:
        """Replace random targets by nodes. Return indices into `keys`, new keys and chances."""
        parents = np.arange(len(keys))
        chances = np.ones(len(keys))
        for index, (_, _, branches) in enumerate(self.opponents):
            if branches is None:
                continue
            digit = self.tables.get_digit_index(index, NODE)
            targets = self.tables.decode_digit(keys, digit)
            counts = np.diff(branches.indptr)[targets]
            _validate_size(edge_count + int(counts.sum()), limit)
            entries = concatenate_ranges(branches.indptr[targets], counts)
            changes = branches.indices[entries] - targets.repeat(counts)
            keys = keys.repeat(counts) + changes * self.tables.strides[digit]
            parents = parents.repeat(counts)
            chances = chances.repeat(counts) * branches.data[entries]
        return parents, keys, chances

    def _find_successors(self, edges: _Edges) -> Ints:
        """Return the situations that can follow `edges`."""
        keys, key_indices = np.unique(edges.next_keys, return_inverse=True)
        afterstates = sparse.csr_array(
            (np.ones(len(key_indices)), (key_indices, edges.game_rows)),
            shape=(len(keys), self._game_matrix.shape[0]),
        )
        key_indices, states = (afterstates @ self._game_matrix).nonzero()
        return keys[key_indices] * self.game.n_states + states

    def _assemble_mdp(self, situations: Ints, edges: _Edges, own_weights: Floats) -> Product:
        """Build the MDP, given P(own move | action) of shape (n_situations, n_actions, n_own)."""
        n_situations, n_actions, n_own = own_weights.shape
        keys = np.unique(situations // self.game.n_states)
        afterstates, columns = np.unique(
            edges.game_rows * len(keys) + keys.searchsorted(edges.next_keys), return_inverse=True
        )
        rows = situations.searchsorted(edges.sources) * n_own + edges.own_moves
        n_rows = n_situations * n_own
        move_rows = np.arange(n_rows).reshape(n_situations, n_own).repeat(n_actions, axis=0)
        mixing = build_transition_matrix(move_rows, own_weights.reshape(-1, n_own), n_rows)
        rewards = mixing @ np.bincount(rows, edges.probabilities * edges.payoffs, n_rows)
        left = mixing @ sparse.csr_array(
            (edges.probabilities, (rows, columns)), shape=(n_rows, len(afterstates))
        )
        left.eliminate_zeros()
        transitions = FactoredMatrix(left, self._link_afterstates(afterstates, keys, situations))
        mdp = MDP(
            transitions.multiply_factors()
            if _has_sparse_factorization(transitions)
            else transitions,
            rewards.reshape(n_situations, n_actions),
        )
        initial_situations, probabilities = self._opening
        opening = np.bincount(
            situations.searchsorted(initial_situations), probabilities, n_situations
        )
        return Product(situations, opening, mdp)

    def _link_afterstates(
        self, afterstates: Ints, keys: Ints, situations: Ints
    ) -> sparse.csr_array | LinearOperator:
        """Return P(situation | afterstate), for afterstates as game row * len(keys) + key index."""
        n_states = self.game.n_states
        game_rows, key_indices = np.divmod(afterstates, len(keys))
        shape = (len(afterstates), len(situations))
        entry_counts = np.diff(self._game_matrix.indptr)[game_rows]
        if entry_counts.sum() <= _MAX_EXPLICIT_ENTRIES or entry_counts.mean() < n_states**0.5:
            _validate_size(int(entry_counts.sum()), 4 * MAX_EDGES)
            matrix = self._game_matrix[game_rows]
            successors = keys[key_indices].repeat(entry_counts) * n_states + matrix.indices
            columns = situations.searchsorted(successors)
            return sparse.csr_array((matrix.data, columns, matrix.indptr), shape=shape)

        used_rows, row_indices = np.unique(game_rows, return_inverse=True)
        _validate_size(len(keys) * max(len(used_rows), n_states), 4 * MAX_EDGES)
        game_matrix = self._game_matrix[used_rows].toarray()
        cells = (keys.searchsorted(situations // n_states), situations % n_states)

        def multiply_right(values: Floats) -> Floats:
            grid = np.zeros((len(keys), n_states))
            grid[cells] = values.ravel()
            return (game_matrix @ grid.T)[row_indices, key_indices]

        def multiply_left(weights: Floats) -> Floats:
            grid = np.zeros((len(keys), len(used_rows)))
            grid[key_indices, row_indices] = weights.ravel()
            return (grid @ game_matrix)[cells]

        return LinearOperator(shape, multiply_right, multiply_left, dtype=float)


def _has_sparse_factorization(transitions: FactoredMatrix) -> bool:
    """Return whether the chains of `transitions` are small, deterministic or narrowly banded."""
    left = transitions.left
    right = transitions.right
    if not isinstance(right, sparse.csr_array):
        return False
    n_afterstates, n_situations = right.shape
    is_deterministic = left.nnz == left.shape[0] and right.nnz == n_afterstates
    if is_deterministic or n_situations <= _MAX_DIRECT_SITUATIONS:
        return True
    if left.nnz * right.nnz > _MAX_EXPLICIT_ENTRIES * n_afterstates:
        return False
    rows, targets = transitions.multiply_factors().nonzero()
    sources = rows // (left.shape[0] // n_situations)
    graph = sparse.csr_array((np.ones(len(rows)), (sources, targets)), shape=(n_situations,) * 2)
    positions = reverse_cuthill_mckee(graph).argsort()
    return bool(abs(positions[sources] - positions[targets]).max() <= _MAX_DIRECT_BANDWIDTH)


def _validate_size(size: int, limit: int) -> None:
    if size > limit:
        raise ProductTooLargeError(
            f"The product of the game and the models has at least {size:,} transitions, and the "
            f"limit is {limit:,}. Use fewer seats or actions (--bins), or smaller models"
        )
