"""Steepest-ascent hill climbing over the transition table of one component of a mixture.

A table is [state][own action][other's action], and every match starts in state 0. The table
determines the state of every move, so its score depends only on weighted counts:

    score = log-likelihood - penalty * (nats that describe the table and its probabilities).

With a penalty of 1 that is the log evidence. `deterministic.local_search` edits one transition at
a time, which suits large tables. These tables are small, so a single pass over the moves scores
every neighbour exactly, including those that redirect a group of transitions together.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.input_encoding import MissingInput
from counterplay.core.log import Log
from counterplay.learn.description_length import compute_table_length
from counterplay.learn.encoding import encode_log
from counterplay.learn.marginal_likelihood import compute_dirichlet_evidence, compute_posterior_mean
from counterplay.models.machine import Inputs
from counterplay.models.minimization import order_breadth_first, renumber_states
from counterplay.utils import parallel
from counterplay.utils.arrays import Bools, Floats, Ints

MAX_STATES = 8
_MIN_GAIN = 1e-6
"""Nats. A smaller gain may be rounding error."""
_MAX_SMALL_ALPHABET = 16
"""With more joint actions, there are too many single-transition edits and random tables to try."""
_MAX_ALPHABET = 400
"""With more joint actions, no log could determine a table for each component."""
_RANDOM_STATE_COUNTS = 3, 4, 5, 6
_RANDOM_TABLE_COUNT = 500
_RELAXED_PENALTY = 0.4
"""The penalty at which a restart begins, since a state may help only once another is present."""

# Internally a table is flat, [state][input symbol], with a column for each of the two extra symbols
# of `MissingInput.HOLD`. The first holds the initial state, and the second a self-loop.
_INITIAL_COLUMN = -2
_HOLD_COLUMN = -1
_JOINT_COLUMNS = slice(_INITIAL_COLUMN)


class WeightedMoves(NamedTuple):
    """The moves of a log, each with the weight that it has in one component."""

    output_symbols: Ints
    """[move], as in `EncodedLog`."""
    input_symbols: Ints
    """[move], as in `EncodedLog`."""
    weights: Floats
    """[move]"""
    shape: tuple[int, int]
    """(n_own, n_other)"""
    n_contexts: int

    @staticmethod
    def from_log(log: Log) -> WeightedMoves:
        encoded = encode_log(log, Inputs.BOTH, MissingInput.HOLD)
        return WeightedMoves(
            encoded.output_symbols.astype(np.int64),
            encoded.input_symbols,
            np.ones(log.n_moves),
            log.view.shape,
            encoded.n_contexts,
        )

    @property
    def n_outputs(self) -> int:
        return self.n_contexts * self.shape[0]

    def with_weights(self, weights: Floats, min_weight: float) -> WeightedMoves:
        """Keep the moves with `weights[move] >= min_weight`. A match must have a single weight."""
        kept = np.flatnonzero(weights >= min_weight)
        return self._replace(
            output_symbols=self.output_symbols[kept],
            input_symbols=self.input_symbols[kept],
            weights=weights[kept],
        )

    def count_actions(self, table: Ints, groups: Ints) -> Floats:
        """Return the weighted counts [group][output row][action], given `groups[move]`."""
        n_columns = self.n_outputs + 1
        n_groups = int(groups.max()) + 1
        cells = groups * n_columns + self.output_symbols
        counts = _count_cells(_flatten_tables(table[None]), self, cells, n_groups * n_columns)
        counts = counts.reshape(len(table), n_groups, n_columns)[..., :-1].swapaxes(0, 1)
        return counts.reshape(n_groups, -1, self.shape[0])


def compute_penalized_score(table: Ints, counts: Floats, penalty: float) -> float:
    """Return the score of `table`, given its `counts[output row][action]`."""
    return float(_compute_scores(_flatten_tables(table[None]), counts[None], penalty)[0])


def optimize_table(table: Ints, moves: WeightedMoves, penalty: float) -> Ints:
    """Apply the best edit to `table` until none raises the score."""
    if math.prod(moves.shape) > _MAX_ALPHABET:
        return table
    previous_score = -np.inf
    while True:
        parallel.raise_if_cancelled()
        neighbors = _list_neighbors(table)
        scores, is_visited = _evaluate_tables(neighbors, moves, penalty)
        best = np.where(is_visited.sum(axis=1) > MAX_STATES, -np.inf, scores).argmax()
        table = _unflatten_table(neighbors[best], is_visited[best], moves.shape)
        # Removing and renumbering states can undo a gain, so a step must also beat the last one.
        if scores[best] < max(scores[0], previous_score) + _MIN_GAIN:
            return table
        previous_score = scores[best]


def restart_search(table: Ints, moves: WeightedMoves, rng: np.random.Generator) -> Ints:
    """Return the best local optimum reached from `table` and from the best random tables."""
    n_own, n_other = moves.shape

    def score_tables(tables: Ints, penalty: float) -> Floats:
        return _evaluate_tables(_flatten_tables(tables), moves, penalty)[0]

    starts = [table]
    if n_own * n_other <= _MAX_SMALL_ALPHABET:
        for n_states in _RANDOM_STATE_COUNTS:
            size = _RANDOM_TABLE_COUNT, n_states, 1, n_other
            tables = rng.integers(n_states, size=size).repeat(n_own, axis=2)
            starts.append(tables[score_tables(tables, _RELAXED_PENALTY).argmax()])
    optima = [
        optimize_table(optimize_table(start, moves, _RELAXED_PENALTY), moves, 1.0)
        for start in starts
    ]
    return max([table, *optima], key=lambda optimum: score_tables(optimum[None], 1.0)[0])


def _flatten_tables(tables: Ints) -> Ints:
    """Convert [table][state][own action][other's action] to the flat form."""
    n_tables, n_states, n_own, n_other = tables.shape
    flat_tables: Any = np.zeros((n_tables, n_states, n_own * n_other + 2), dtype=np.uint8)
    flat_tables[..., _JOINT_COLUMNS] = tables.reshape(n_tables, n_states, -1)
    flat_tables[..., _HOLD_COLUMN] = np.arange(n_states)
    return flat_tables


def _unflatten_table(flat_table: Ints, is_visited: Bools, shape: tuple[int, int]) -> Ints:
    """Convert back, keeping the visited states in breadth-first order from the initial one."""
    targets = flat_table[:, _JOINT_COLUMNS]
    targets = np.where(is_visited[targets], targets, flat_table[:, [_HOLD_COLUMN]])
    order = order_breadth_first(targets, [flat_table[0, _INITIAL_COLUMN]])
    return renumber_states(targets, order)[0].reshape(-1, *shape)


def _list_neighbors(table: Ints) -> Ints:
    """Return `table` and every table one edit away, in flat form, with one spare state added."""
    n_states, n_own, n_other = table.shape
    spare = n_states
    table = np.r_[table, np.full((1, n_own, n_other), spare)]
    flat_table = _flatten_tables(table[None])[0]
    masks = _build_edit_masks(len(table), (n_own, n_other))
    states = np.arange(len(table), dtype=np.uint8)[:, None, None]

    # A group of transitions leads to another state, or to the spare one, which is absorbing.
    redirections = np.where(masks[:, None], states, flat_table)
    # A group of transitions leads to a copy of the state that the first of them led to.
    splits = np.where(masks, np.uint8(spare), flat_table)
    originals = flat_table.flat[masks.reshape(len(masks), -1).argmax(axis=1)]
    splits[:, spare, _JOINT_COLUMNS] = flat_table[originals, _JOINT_COLUMNS]
    # One state replaces another.
    merges = np.where(flat_table == states[:spare, None], states[:spare], flat_table)
    # One state ignores one player's action, by copying one of its rows or columns.
    projections = np.tile(flat_table, (n_states, n_own + n_other, 1, 1))
    for state in range(n_states):
        rows = projections[state, :, state, _JOINT_COLUMNS]
        rows[:n_own] = np.tile(table[state], n_own)
        rows[n_own:] = np.repeat(table[state].T, n_other, axis=1)

    edits = redirections, splits, merges, projections
    neighbors = np.concatenate([tables.reshape(-1, *flat_table.shape) for tables in edits])
    neighbors[..., _HOLD_COLUMN] = flat_table[:, _HOLD_COLUMN]
    distinct = np.unique(neighbors.reshape(len(neighbors), -1).view(f"V{flat_table.size}"))
    return np.r_[flat_table[None], distinct.view(np.uint8).reshape(-1, *flat_table.shape)]


@cache
def _build_edit_masks(n_states: int, shape: tuple[int, int]) -> Bools:
    """Return masks[edit][state][input symbol] of the transitions that are redirected together.

    They span one state or all, and one input, one player's action or all inputs. The last mask
    is the initial state. `n_states` includes the spare state.
    """
    own, other = np.indices(shape).reshape(2, -1)
    n_inputs = len(own)
    input_masks = [
        np.ones(n_inputs, dtype=bool),
        *(own == action for action in range(shape[0])),
        *(other == action for action in range(shape[1])),
    ]
    if n_inputs <= _MAX_SMALL_ALPHABET:
        input_masks += list(np.eye(n_inputs, dtype=bool))
    state_masks = np.eye(n_states, dtype=bool)
    state_masks[-1] = True  # the spare state has no mask of its own
    products = state_masks[:, None, :, None] & np.array(input_masks)[:, None]
    masks = np.zeros((n_states * len(input_masks) + 1, n_states, n_inputs + 2), dtype=bool)
    masks[:-1, :, _JOINT_COLUMNS] = products.reshape(-1, n_states, n_inputs)
    masks[-1, :, _INITIAL_COLUMN] = True
    return masks


def _evaluate_tables(
    flat_tables: Ints, moves: WeightedMoves, penalty: float
) -> tuple[Floats, Bools]:
    """Return each table's score, and is_visited[table][state]."""
    counts = _count_cells(flat_tables, moves, moves.output_symbols, moves.n_outputs + 1)[..., :-1]
    rows = counts.reshape(len(counts), -1, moves.shape[0])
    return _compute_scores(flat_tables, rows, penalty), counts.any(axis=2)


def _compute_scores(flat_tables: Ints, counts: Floats, penalty: float) -> Floats:
    """Score each table, given counts[table][output row][action]. Unvisited states cost nothing."""
    n_own = counts.shape[2]
    log_likelihoods = (counts * np.log(compute_posterior_mean(counts))).sum(axis=(1, 2))
    log_marginals = compute_dirichlet_evidence(counts, 1 / n_own).sum(axis=1)
    tables = flat_tables[..., _JOINT_COLUMNS].astype(np.int32, order="C")
    is_visited = np.ascontiguousarray(counts.reshape(*tables.shape[:2], -1).any(axis=2))
    lengths = np.empty(len(tables))
    _fill_lengths(tables, is_visited, n_own, np.empty(tables.shape[1:], dtype=bool), lengths)
    return log_likelihoods - penalty * (log_likelihoods - log_marginals + lengths)


def _count_cells(flat_tables: Ints, moves: WeightedMoves, cells: Ints, n_cells: int) -> Floats:
    """Return the total weight [table][state][cell] of the moves, given `cells[move]`."""
    counts = np.zeros((*flat_tables.shape[:2], n_cells))
    states = flat_tables[:, 0, _INITIAL_COLUMN].copy()
    _run_tables(flat_tables, moves.input_symbols, cells, moves.weights, states, counts)
    return counts


@jit_inline
def _run_tables(
    tables: Ints, input_symbols: Ints, cells: Ints, weights: Floats, states: Ints, counts: Floats
) -> None:
    for t in range(len(input_symbols)):
        # Unsigned indices spare Numba its check for negative ones.
        symbol = np.uint64(input_symbols[t])
        cell = np.uint64(cells[t])
        weight = weights[t]
        # The tables are innermost, because a single table would wait for its previous state.
        for i in range(len(tables)):
            state = states[i]
            states[i] = tables[i, state, symbol]
            counts[i, state, cell] += weight


@jit_inline
def _fill_lengths(
    tables: Ints, is_visited: Bools, n_own: int, is_used: Bools, lengths: Floats
) -> None:
    """Describe each table's visited states, over only the actions that some of them observe."""
    n_other = tables.shape[2] // n_own
    for i in range(len(tables)):
        table = tables[i]
        n_visited = 0
        observes_own = observes_other = False
        for state in range(len(table)):
            if is_visited[i, state]:
                n_visited += 1
                for own in range(n_own):
                    for other in range(n_other):
                        target = table[state, own * n_other + other]
                        observes_own |= target != table[state, other]
                        observes_other |= target != table[state, own * n_other]
        for state in range(len(table)):
            for own in range(n_own):
                for other in range(n_other):
                    is_described = (observes_own or own == 0) and (observes_other or other == 0)
                    is_used[state, own * n_other + other] = is_described and is_visited[i, state]
        n_factors = observes_own + observes_other
        lengths[i] = compute_table_length(table, is_used, max(n_visited, 1), n_factors)
