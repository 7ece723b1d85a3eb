"""Automata that follow the other seats' machines through the steps of a general game.

A machine makes a transition only at its next turn, on the moves that are then the latest (see
`core.group_player.ProjectedState`). Its *tracker* holds, after every step, the node and the context
that it would have if its turn came next. All trackers together, with the standing moves that they
read, are a vector of digits: the *memory*. Digits that the next step overwrites before it reads
them have the radix 1, so a memory's mixed-radix *key* distinguishes no more than it must.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline, jit_kernel
from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame
from counterplay.core.log import MISSING
from counterplay.core.projection import (
    ObservationSpace,
    SymbolTables,
    compute_symbol,
    compute_symbols,
)
from counterplay.core.statistics import Projection, Statistic
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError
from counterplay.utils.validation import INT64_MAX

# The digits of one tracker. A symbol is the sum of a part for the moves and a part for the state.
NODE = 0
_CONTEXT = 1
"""The moves' part of the context."""
_ROW = 2
"""The pending transition: a distinct row of `Tracker.table`, which has an entry for each signal."""
_SIGNAL_OFFSET = 3
"""The state's part of the pending signal."""
N_DIGITS = 4
_UNUSED = -1


class Tracker(NamedTuple):
    """A deterministic automaton that observes what the machine in `seat` observes.

    Attributes:
        seat: The seat that it follows.
        projection: What that seat responds to.
        table: The next node, of shape (n_nodes, n_contexts*, n_own*, n_signals + 1). An axis marked
            with * has length 1 if it is ignored. The last signal stands for a missing one.
        start: The initial node.
    """

    seat: int
    projection: Projection
    table: Ints
    start: int


class TrackerTables(NamedTuple):
    """Several trackers in compiled form.

    A memory has each seat's latest move or MISSING, and then `N_DIGITS` digits for each tracker.

    Attributes:
        seats: Shape (n_trackers,).
        symbols: The moves' parts of the signal and the context, as `SymbolTables` whose factors
            are the seats, stacked along two leading axes of shape (n_trackers, 2).
        state_offsets: The state's parts, of shape (n_trackers, 2, n_states).
        missing_symbols: The missing signal and the unknown context, of shape (n_trackers, 2).
        rows: The row for each node, context and own move of all trackers, flattened.
        row_strides: The offset into `rows` and those three strides, of shape (n_trackers, 4).
        targets: The entries of all rows, flattened.
        target_offsets: Where each tracker's entries begin, of shape (n_trackers,).
        initial: The memory before the first step, of shape (n_digits,).
        minima: The lowest value of each digit.
        radixes: The number of values of each digit that a key distinguishes.
        strides: The weight of each digit in a key, or 0 if its radix is 1.
    """

    seats: Ints
    symbols: SymbolTables
    state_offsets: Ints
    missing_symbols: Ints
    rows: Ints
    row_strides: Ints
    targets: Ints
    target_offsets: Ints
    initial: Ints
    minima: Ints
    radixes: Ints
    strides: Ints

    @staticmethod
    def from_trackers(trackers: Sequence[Tracker], game: BaseGame) -> TrackerTables:
        """Compile `trackers`. Appending a tracker only adds higher digits to the keys.

        Raises:
            InputError: If a key and a state would not fit 64 bits.
        """
        parts = [_compile_tracker(tracker, game) for tracker in trackers]
        symbols = _stack_symbol_tables([tables for part in parts for tables in part.symbols])
        is_read = (symbols.codes[..., 0] != _UNUSED).any(axis=(0, 1, 2))
        is_standing = is_read & ~game.tables.active.all(axis=0)
        radixes = np.where(is_standing, np.add(game.action_counts, 1), 1).tolist()
        radixes += [radix for part in parts for radix in part.radixes]
        size = math.prod(radixes) * game.n_states
        if size > INT64_MAX:
            raise InputError(
                f"The game and these models have {size:.1e} joint states, too many to track. Use "
                "smaller models or fewer seats"
            )
        row_offsets = np.cumsum([0, *(part.rows.size for part in parts[:-1])])
        return TrackerTables(
            np.array([tracker.seat for tracker in trackers]),
            symbols,
            np.array([part.state_offsets for part in parts], dtype=np.int64),
            np.array([part.missing_symbols for part in parts]),
            np.concatenate([part.rows.ravel() for part in parts]),
            np.c_[row_offsets, [_get_broadcast_strides(part.rows) for part in parts]].copy(),
            np.concatenate([part.targets.ravel() for part in parts]).astype(np.int64),
            np.cumsum([0, *(part.targets.size for part in parts[:-1])]),
            np.concatenate([[MISSING] * game.n_seats, *(part.initial for part in parts)]),
            np.repeat([MISSING, 0], [game.n_seats, N_DIGITS * len(parts)]),
            np.array(radixes),
            np.cumprod([1, *radixes[:-1]]) * (np.array(radixes) > 1),
        )

    def get_digit_index(self, tracker: int, digit: int) -> int:
        """Return the index in a memory of one `digit` of the `tracker` with this index."""
        return len(self.initial) - N_DIGITS * (len(self.seats) - tracker) + digit

    def decode_digit(self, keys: Ints, index: int) -> Ints:
        """Return the digit with this `index` of each of `keys`, less its minimum."""
        return keys // max(self.strides[index], 1) % self.radixes[index]

    def decode_contexts(self, keys: Ints, states: Ints, tracker: int) -> Ints:
        """Return the context in which the seat of `tracker` acts, for each key and state."""
        contexts = self.decode_digit(keys, self.get_digit_index(tracker, _CONTEXT))
        offsets = self.state_offsets[tracker, 1, states]
        return np.minimum(contexts + offsets, self.missing_symbols[tracker, 1])


@jit_inline
def encode_memory(tables: TrackerTables, memory: Ints) -> int:
    """Return the key of `memory`."""
    key = 0
    for index in range(len(memory)):
        key += (memory[index] - tables.minima[index]) * tables.strides[index]
    return key


@jit_inline
def _compute_move_symbol(tables: TrackerTables, tracker: int, part: int, latest_moves: Ints) -> int:
    reductions, codes, lookups = tables.symbols
    symbol_tables = SymbolTables(
        reductions[tracker, part], codes[tracker, part], lookups[tracker, part]
    )
    return compute_symbol(symbol_tables, latest_moves)


@jit_inline
def advance_memory(tables: TrackerTables, memory: Ints, game_state: int, moves: Ints) -> None:
    """Update `memory` in place for a step in `game_state`, with each seat's move or INACTIVE."""
    n_seats = len(moves)
    for seat in range(n_seats):
        if moves[seat] != INACTIVE:
            memory[seat] = moves[seat]
    for tracker in range(len(tables.seats)):
        digits = memory[n_seats + N_DIGITS * tracker :]
        missing_signal = tables.missing_symbols[tracker, 0]
        unknown_context = tables.missing_symbols[tracker, 1]
        move = moves[tables.seats[tracker]]
        if move != INACTIVE:
            context = digits[_CONTEXT] + tables.state_offsets[tracker, 1, game_state]
            strides = tables.row_strides[tracker]
            digits[_ROW] = tables.rows[
                strides[0]
                + strides[1] * digits[NODE]
                + strides[2] * min(context, unknown_context)
                + strides[3] * move
            ]
            digits[_SIGNAL_OFFSET] = tables.state_offsets[tracker, 0, game_state]
        signal = _compute_move_symbol(tables, tracker, 0, memory[:n_seats])
        signal = missing_signal if signal == MISSING else signal + digits[_SIGNAL_OFFSET]
        row_start = tables.target_offsets[tracker] + digits[_ROW] * (missing_signal + 1)
        digits[NODE] = tables.targets[row_start + signal]
        context = _compute_move_symbol(tables, tracker, 1, memory[:n_seats])
        digits[_CONTEXT] = unknown_context if context == MISSING else context


@jit_kernel
def advance_keys(tables: TrackerTables, keys: Ints, states: Ints, moves: Ints) -> Ints:
    """Return the key that follows each of `keys`, for `moves` of shape (n_keys, n_seats)."""
    next_keys = np.empty(len(keys), np.int64)
    decoded = np.empty(len(tables.initial), np.int64)
    memory = np.empty(len(tables.initial), np.int64)
    for row in range(len(keys)):
        is_new_key = row == 0 or keys[row] != keys[row - 1]
        for index in range(len(memory)):
            if is_new_key:
                digit = keys[row] // max(tables.strides[index], 1) % tables.radixes[index]
                decoded[index] = digit + tables.minima[index]
            memory[index] = decoded[index]
        advance_memory(tables, memory, states[row], moves[row])
        next_keys[row] = encode_memory(tables, memory)
    return next_keys


class _CompiledTracker(NamedTuple):
    """One tracker's part of `TrackerTables`."""

    symbols: tuple[SymbolTables, ...]
    state_offsets: tuple[Ints, ...]
    missing_symbols: tuple[int, int]
    rows: Ints
    targets: Ints
    initial: list[int]
    radixes: list[int]


def _compile_tracker(tracker: Tracker, game: BaseGame) -> _CompiledTracker:
    seat, projection, table, start = tracker
    space = ObservationSpace.from_game(game, seat)
    view = space.build_view(projection)
    symbols, state_offsets = zip(
        *(_split_symbol_tables(space, statistics) for statistics in projection), strict=True
    )
    n_signals = len(view.other)
    # Until its first turn, a tracker has a pending transition to `start` on every signal.
    all_rows = np.r_[table.reshape(-1, n_signals + 1), np.full((1, n_signals + 1), start)]
    targets, rows = np.unique(all_rows, axis=0, return_inverse=True)
    has_move_context = any(statistic.kind != "state" for statistic in projection.context)
    has_pending = not game.tables.active[:, seat].all()
    return _CompiledTracker(
        symbols,
        state_offsets,
        (n_signals, view.n_contexts - 1),
        rows[:-1].reshape(table.shape[:3]),
        targets,
        initial=[start, view.n_contexts - 1 if has_move_context else 0, int(rows[-1]), 0],
        radixes=[
            max(len(table), int(targets.max()) + 1),
            view.n_contexts if has_move_context else 1,
            len(targets) if has_pending else 1,
            int(state_offsets[0].max()) + 1 if has_pending else 1,
        ],
    )


def _split_symbol_tables(
    space: ObservationSpace, statistics: tuple[Statistic, ...]
) -> tuple[SymbolTables, Ints]:
    """Return tables for the moves' part of a symbol, by seat, and its part for each state."""
    assert space.seat is not None
    reductions, codes, lookups = space.build_tables(statistics)
    is_state = np.array([statistic.kind == "state" for statistic in statistics], dtype=bool)
    state_tables = SymbolTables(reductions[is_state], codes[is_state], lookups[is_state])
    factors = np.zeros((len(space.states), codes.shape[1]), dtype=np.int64)
    factors[:, -1] = np.arange(len(factors))
    seat_codes = np.insert(codes[~is_state, :-1], space.seat, _UNUSED, axis=1)
    move_tables = SymbolTables(reductions[~is_state], seat_codes, lookups[~is_state])
    return move_tables, compute_symbols(state_tables, factors)


def _stack_symbol_tables(tables: list[SymbolTables]) -> SymbolTables:
    """Stack pairs of `tables`, padded with statistics that use no factor and add 0."""

    def stack_arrays(arrays: Sequence[Ints], padding: int) -> Ints:
        shape = np.max([array.shape for array in arrays], axis=0)
        stacked = np.full((len(arrays), *shape), padding)
        for target, array in zip(stacked, arrays, strict=True):
            target[tuple(map(slice, array.shape))] = array
        return stacked.reshape(len(arrays) // 2, 2, *shape)

    reductions, codes, lookups = zip(*tables, strict=True)
    return SymbolTables(
        stack_arrays(reductions, 0), stack_arrays(codes, _UNUSED), stack_arrays(lookups, 0)
    )


def _get_broadcast_strides(array: Ints) -> list[int]:
    """Return the strides of `array` in elements, with 0 for an axis of length 1."""
    shape = array.shape
    return [math.prod(shape[axis + 1 :]) if shape[axis] > 1 else 0 for axis in range(len(shape))]
