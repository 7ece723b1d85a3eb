"""The match loop of general games.

It is compiled once, for any number and mix of built-in players: it calls their methods by address.
Players of one class may be fused and inlined instead. With an external player, it runs as Python.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from counterplay._jit import jit_inline, jit_method
from counterplay._jit.indirect_call import (
    allocate_state_buffer,
    call_indirect,
    get_function_address,
    pack_state,
    unpack_state,
)
from counterplay.core.game_tables import INACTIVE, GameTables
from counterplay.core.games import BaseGame
from counterplay.core.group_player import (
    GroupPlayer,
    GroupState,
    Seats,
    combine_codes,
    get_payoff,
    observe_step,
    select_move,
)
from counterplay.core.noise import draw_noise_offsets, draw_round_randomness
from counterplay.core.player import is_compiled
from counterplay.core.rng import STATE_STREAM, derive_seed, draw_uniform
from counterplay.utils import progress
from counterplay.utils.arrays import Floats, Ints

BLOCK_STEPS = 4096
"""Steps per compiled call: few enough to fit the CPU cache and to handle Ctrl-C promptly."""

type StepsCallback = Callable[[Ints, Ints], object]
"""Takes the moves, (n_steps, n_seats), and the states, (n_steps,), of some completed steps."""


@jit_method
def select_seat_move(seats: Seats, seat: int, game_state: int, u: float) -> int:
    return seats.select_seat_move(seat, game_state, u)


@jit_method
def notify_seat(seats: Seats, seat: int, game_state: int, moves: Ints, payoff: float) -> None:
    seats.notify_seat(seat, game_state, moves, payoff)


@jit_inline
def _select_packed_move(pointer: Any, game_state: int, u: float) -> np.int64:
    return np.int64(select_move(unpack_state(pointer), game_state, u))


@jit_inline
def _observe_packed_step(pointer: Any, game_state: int, moves: Ints, payoff: float) -> np.int64:
    observe_step(unpack_state(pointer), game_state, moves, payoff)
    return np.int64(0)


class _PackedSeats(NamedTuple):
    """Compiled states, a row for each seat. The players keep the states' arrays alive."""

    buffers: Ints
    select_addresses: Ints
    observe_addresses: Ints

    @staticmethod
    def from_states(states: Sequence[GroupState]) -> _PackedSeats:
        size = max(len(allocate_state_buffer(state)) for state in states)
        buffers = np.zeros((len(states), size), dtype=np.int64)
        for buffer, state in zip(buffers, states, strict=True):
            pack_state(buffer, state)
        moves = np.zeros(len(states), dtype=np.int16)
        return _PackedSeats(
            buffers,
            np.array([get_function_address(_select_packed_move, s, 0, 0.0) for s in states]),
            np.array(
                [get_function_address(_observe_packed_step, s, 0, moves, 0.0) for s in states]
            ),
        )

    @jit_inline
    def select_seat_move(self, seat: int, game_state: int, u: float) -> int:
        arguments = (np.int64(game_state), np.float64(u))
        return call_indirect(self.select_addresses[seat], self.buffers[seat], arguments)

    @jit_inline
    def notify_seat(self, seat: int, game_state: int, moves: Ints, payoff: float) -> None:
        arguments = (np.int64(game_state), moves, np.float64(payoff))
        call_indirect(self.observe_addresses[seat], self.buffers[seat], arguments)


class _SeatPacker:
    """Packs the players' states again only when one of them has been replaced."""

    def __init__(self, players: Sequence[GroupPlayer]) -> None:
        self.players = players
        self.states: list[GroupState] = []
        self.seats: _PackedSeats | None = None

    def pack_current_states(self) -> _PackedSeats | None:
        """Return the packed states, or None unless all are compiled."""
        states = [player.state for player in self.players]
        if list(map(id, states)) != list(map(id, self.states)):
            self.seats = _PackedSeats.from_states(states) if all(map(is_compiled, states)) else None
            self.states = states
        return self.seats


class _InterpretedSeats:
    def __init__(self, players: Sequence[GroupPlayer], on_steps: StepsCallback | None) -> None:
        self.states = [player.state for player in players]
        self.on_steps = on_steps

    def select_seat_move(self, seat: int, game_state: int, u: float) -> int:
        return self.states[seat].select_move(int(game_state), u)

    def notify_seat(self, seat: int, game_state: int, moves: Ints, payoff: float) -> None:
        if seat == 0 and self.on_steps:  # before any player can fail to observe the step
            self.on_steps(moves[None].copy(), np.array([game_state], np.int32))
        self.states[seat].observe_step(int(game_state), moves, payoff)


def run_steps(
    players: Sequence[GroupPlayer],
    game: BaseGame,
    n_steps: int,
    noise: float,
    seed: int,
    on_steps: StepsCallback | None = None,
) -> tuple[Ints, Ints]:
    """Play a match, and return its moves, (n_steps, n_seats), and its states, (n_steps,)."""
    moves = np.empty((n_steps, game.n_seats), dtype=np.int16)
    states = np.empty(n_steps, dtype=np.int32)
    start = 0
    for block, block_states in iter_step_blocks(players, game, n_steps, noise, seed, on_steps):
        moves[start : start + len(block)] = block
        states[start : start + len(block)] = block_states
        start += len(block)
    return moves, states


def iter_step_blocks(
    players: Sequence[GroupPlayer],
    game: BaseGame,
    n_steps: int,
    noise: float,
    seed: int,
    on_steps: StepsCallback | None = None,
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the result of `run_steps` in blocks of at most `BLOCK_STEPS`, as they are played."""
    tables = game.tables
    action_counts = np.array(game.action_counts)
    stream = derive_seed(int(seed), STATE_STREAM)
    state = _sample_initial_state(tables, stream)
    draws = np.empty(min(n_steps, BLOCK_STEPS) * game.n_seats)
    noise_offsets = np.zeros(draws.shape, dtype=np.int16)
    player_type = type(players[0])
    if any(type(player) is not player_type for player in players):
        player_type = GroupPlayer
    packer = _SeatPacker(players)
    start = 0
    with (
        player_type.fuse_players(players, n_steps) as fused_seats,
        progress.report_task("Playing", n_steps) as advance,
    ):
        while start < n_steps:
            limits = filter(None, (player.get_rounds_until_update() for player in players))
            size = min([BLOCK_STEPS, n_steps - start, *limits])
            block = np.empty((size, game.n_seats), dtype=np.int16)
            block_states = np.empty(size + 1, dtype=np.int32)
            block_states[0] = state
            randomness = draws[: block.size], noise_offsets[: block.size]
            draw_round_randomness(int(seed), start, noise, game.action_counts, *randomness)
            arguments = tables, action_counts, *randomness, stream, start, block, block_states
            if seats := fused_seats or packer.pack_current_states():
                # Ctrl-C is raised before the kernel starts or after it overwrites this sentinel.
                block_states[-1] = -1
                try:
                    _play_steps(seats, *arguments)
                finally:
                    if on_steps and block_states[-1] >= 0:
                        on_steps(block.copy(), block_states[:-1].copy())
            else:
                _play_steps_interpreted(_InterpretedSeats(players, on_steps), *arguments)
            for player in players:
                player.update_from_steps(block_states[:-1], block)
            state = int(block_states[-1])
            start += size
            advance(size)
            yield block, block_states[:-1]


def _sample_initial_state(tables: GameTables, state_stream: int) -> int:
    return sample_outcome(tables.initial, draw_uniform(state_stream, 0))


@jit_inline
def sample_outcome(probabilities: Floats, u: float) -> int:
    """Return the index that the uniform number `u` selects, never one of probability 0."""
    index = 0
    for candidate in range(len(probabilities)):
        if probabilities[candidate] > 0:
            index = candidate
            u -= probabilities[candidate]
            if u < 0:
                break
    return index


@jit_inline
def _play_steps(
    seats: Seats,
    game: GameTables,
    action_counts: Ints,
    draws: Floats,
    noise_offsets: Ints,
    state_stream: int,
    first_step: int,
    moves: Ints,
    states: Ints,
) -> None:
    """Fill `moves`, and `states` from its second entry on. See `draw_round_randomness`."""
    n_seats = len(action_counts)
    for t in range(len(moves)):
        state = states[t]
        outcome = 0
        for seat in range(n_seats):
            move = INACTIVE
            if game.active[state, seat]:
                move = select_seat_move(seats, seat, state, draws[n_seats * t + seat])
                if noise_offsets[n_seats * t + seat]:
                    move = (move + int(noise_offsets[n_seats * t + seat])) % action_counts[seat]
            moves[t, seat] = move
            code = max(move, 0) * game.strides[seat]
            outcome = code if seat == 0 else combine_codes(game.reduction, outcome, code)
        for seat in range(n_seats):
            payoff = get_payoff(game, state, seat, moves[t, seat], outcome)
            notify_seat(seats, seat, state, moves[t], payoff)
        row = min(outcome, game.successors.shape[1] - 1)
        branch = 0
        if game.successors.shape[2] > 1:
            u = draw_uniform(state_stream, first_step + t + 1)
            branch = sample_outcome(game.chances[state, row], u)
        states[t + 1] = game.successors[state, row, branch]


_play_steps_interpreted = inspect.unwrap(_play_steps)


class _IntendedMoves(NamedTuple):
    """Seats whose moves are given, and whose payoffs are recorded. Both have shape (n_seats,)."""

    moves: Ints
    payoffs: Floats

    @jit_inline
    def select_seat_move(self, seat: int, game_state: int, u: float) -> int:
        return int(self.moves[seat])

    @jit_inline
    def notify_seat(self, seat: int, game_state: int, moves: Ints, payoff: float) -> None:
        self.payoffs[seat] = payoff


class MatchStepper:
    """A match of any game, whose caller chooses the moves of one step at a time.

    Its states and noise are those of `play_match` with the same `seed`.

    Attributes:
        state: The index of the state in which the next step is played.
        step_count: The number of steps played.
    """

    def __init__(self, game: BaseGame, noise: float, seed: int) -> None:
        self._tables = game.tables
        self._noise = float(noise)
        self._seed = int(seed)
        self._state_stream = derive_seed(self._seed, STATE_STREAM)
        self._shape = game.action_counts
        self._action_counts = np.array(self._shape)
        self._seats = _IntendedMoves(np.zeros(game.n_seats, np.int64), np.zeros(game.n_seats))
        self._draws = np.zeros(game.n_seats)
        self._noise_offsets = np.zeros(game.n_seats, np.int16)
        self._moves = np.zeros((1, game.n_seats), np.int16)
        self._states = np.zeros(2, np.int32)
        self.state = _sample_initial_state(self._tables, self._state_stream)
        self.step_count = 0

    def step(self, intended_moves: Sequence[int]) -> tuple[list[int], list[float]]:
        """Return each seat's move after noise, or INACTIVE, and each seat's payoff.

        The caller validates `intended_moves`. The entry of an inactive seat is ignored.
        """
        if self._noise:
            draw_noise_offsets(
                self._seed, self.step_count, self._noise, self._shape, self._noise_offsets
            )
        self._seats.moves[:] = intended_moves
        self._states[0] = self.state
        _play_steps(
            self._seats,
            self._tables,
            self._action_counts,
            self._draws,
            self._noise_offsets,
            self._state_stream,
            self.step_count,
            self._moves,
            self._states,
        )
        self.state = int(self._states[1])
        self.step_count += 1
        return self._moves[0].tolist(), self._seats.payoffs.tolist()
