"""A machine as a player in a general game, and the fast path for a match between machines.

All seats see the same latest moves. The fast path therefore keeps one *key* for them, looks up each
seat's signal and context by it, and steps through the disjoint union of the machines.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from counterplay._jit import jit_inline
from counterplay.core.game_tables import INACTIVE, compute_joint_strides
from counterplay.core.group_player import GroupPlayer, ProjectedState, act_in_context
from counterplay.core.log import MISSING
from counterplay.core.player import observe
from counterplay.core.projection import ObservationSpace, compute_symbols
from counterplay.core.statistics import Projection
from counterplay.models.runtime import ContextualMachineState, MachinePlayer, MachineState
from counterplay.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from counterplay.models.machine import Machine

_MIN_FUSED_ENTRIES = 2**12
"""Tables of this size are built for any match. Larger ones need as many steps to pay off."""
_MAX_FUSED_ENTRIES = 2**18
"""Larger tables would not fit the CPU cache."""


class MachineGroupPlayer(GroupPlayer):
    """A machine in one match. Its view must be a projection of the game's `space`."""

    state: ProjectedState

    def __init__(self, machine: Machine, space: ObservationSpace, seed: int | None) -> None:
        assert space.game is not None
        assert space.seat is not None
        player = MachinePlayer(machine, seed)
        inner = ContextualMachineState(player.state, machine.view.n_contexts)
        state = ProjectedState.from_view(inner, space, machine.view)
        super().__init__(state, space.game, space.seat, player.seed)
        self.machine = machine
        self.space = space

    @classmethod
    @contextmanager
    def fuse_players(cls, players: Sequence[Self], n_steps: int) -> Iterator[_FusedMachines | None]:
        game = players[0].game
        machines = [player.machine for player in players]
        n_keys = game.n_states * math.prod(count + 1 for count in game.action_counts)
        n_entries = max(n_keys, *map(math.prod, _get_union_shapes(machines)))
        if n_entries > min(max(n_steps, _MIN_FUSED_ENTRIES), _MAX_FUSED_ENTRIES):
            yield None
            return
        seats = _FusedMachines.from_players(players)
        try:
            yield seats
        finally:
            seats.write_back(players)


class _FusedMachines(NamedTuple):
    """The equivalent of a `ProjectedState` for each seat.

    Attributes:
        union: The disjoint union of the machines. Its `state` and `uniform` have a row per seat.
        n_contexts: The highest number of contexts of any seat.
        symbols: The signal and the context, by seat, game state and key.
        key_strides: Shape (n_seats,). The key is the sum of `key_strides * (latest_moves + 1)`.
        key: Shape (1,).
        latest_moves: Each seat's latest move, or MISSING.
        pending_moves: Each seat's move that its machine has yet to observe, or MISSING.
        turn_states: The game state of each seat's last turn.
    """

    union: MachineState
    n_contexts: int
    symbols: Ints
    key_strides: Ints
    key: Ints
    latest_moves: Ints
    pending_moves: Ints
    turn_states: Ints

    @staticmethod
    def from_players(players: Sequence[MachineGroupPlayer]) -> _FusedMachines:
        machines = [player.machine for player in players]
        states = [player.state for player in players]
        union = _build_union(tuple(machines))._replace(
            state=np.concatenate([state.inner.machine.state for state in states]),
            uniform=np.concatenate([state.inner.machine.uniform for state in states]),
        )
        union.state[:] += _get_state_offsets(machines)
        key_strides = compute_joint_strides(tuple(n + 1 for n in players[0].game.action_counts))
        latest_moves = np.array([states[1].factors[0], *states[0].factors[:-1]], dtype=np.int64)
        return _FusedMachines(
            union,
            max(machine.view.n_contexts for machine in machines),
            np.array([_tabulate_player_symbols(player) for player in players]),
            np.array(key_strides),
            np.array([key_strides @ (latest_moves + 1)]),
            latest_moves,
            np.concatenate([state.pending_move for state in states]),
            np.array([max(state.factors[-1], 0) for state in states], dtype=np.int64),
        )

    def write_back(self, players: Sequence[MachineGroupPlayer]) -> None:
        """Copy each seat's position to its player."""
        offsets = _get_state_offsets([player.machine for player in players])
        latest_moves = self.latest_moves.tolist()
        for seat, player in enumerate(players):
            state = player.state
            state.inner.machine.state[0] = self.union.state[seat] - offsets[seat]
            state.inner.machine.uniform[0] = self.union.uniform[seat]
            state.pending_move[0] = self.pending_moves[seat]
            others = latest_moves[:seat] + latest_moves[seat + 1 :]
            state.factors[:] = [*others, self.turn_states[seat]]

    @jit_inline
    def select_seat_move(self, seat: int, game_state: int, u: float) -> int:
        union = self.union
        machine = MachineState(
            union.fixed_actions,
            union.outputs,
            union.successors,
            union.chances,
            union.strides,
            union.n_branches,
            union.state[seat:],
            union.uniform[seat:],
        )
        key = np.uint64(self.key[0])
        signal = self.symbols[seat, np.uint64(self.turn_states[seat]), key, 0]
        if self.pending_moves[seat] != MISSING and signal != MISSING:
            observe(machine, self.pending_moves[seat], signal)
        self.turn_states[seat] = game_state
        context = self.symbols[seat, np.uint64(game_state), key, 1]
        return act_in_context(ContextualMachineState(machine, self.n_contexts), context, u)

    @jit_inline
    def notify_seat(self, seat: int, game_state: int, moves: Ints, payoff: float) -> None:
        move = moves[seat]
        if move != INACTIVE:
            self.key[0] += (move - self.latest_moves[seat]) * self.key_strides[seat]
            self.latest_moves[seat] = move
            self.pending_moves[seat] = move


def _get_state_offsets(machines: Sequence[Machine]) -> NDArray[np.uint32]:
    """Return the index of each machine's first state in their union."""
    return np.cumsum([0, *(machine.n_states for machine in machines[:-1])], dtype=np.uint32)


def _get_union_shapes(machines: Sequence[Machine]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the shapes of the union's `policy` and `successors`, each axis padded to fit all."""

    def get_union_shape(tables: list[Floats] | list[Ints]) -> tuple[int, ...]:
        state_counts, *other_lengths = zip(*(table.shape for table in tables), strict=True)
        return sum(state_counts), *map(max, other_lengths)

    return (
        get_union_shape([machine.policy for machine in machines]),
        get_union_shape([machine.successors for machine in machines]),
    )


@lru_cache(maxsize=8)  # Repeated matches have the same machines.
def _build_union(machines: tuple[Machine, ...]) -> MachineState:
    policy_shape, transition_shape = _get_union_shapes(machines)
    policy = np.zeros(policy_shape)
    policy[..., 0] = 1  # Padding is never reached, but must be a distribution.
    successors = np.zeros(transition_shape, dtype=np.int64)
    chances = np.zeros(transition_shape)
    chances[..., 0] = 1
    for machine, offset in zip(machines, _get_state_offsets(machines).tolist(), strict=True):
        states = slice(offset, offset + machine.n_states)
        _, n_contexts, n_actions = machine.policy.shape
        policy[states, :n_contexts, :n_actions] = machine.policy
        _, n_own, n_signals, n_branches = machine.successors.shape
        # An ignored input, whose axis has length 1, is broadcast along the whole axis.
        inputs = (slice(length if length > 1 else None) for length in (n_own, n_signals))
        edges = (states, *inputs, slice(n_branches))
        successors[edges] = machine.successors + offset
        chances[edges] = machine.chances
    return MachineState.from_tables(policy, successors, chances)


def _tabulate_player_symbols(player: MachineGroupPlayer) -> Ints:
    view = player.machine.view
    assert view.projection is not None
    # Without the game, which the cache would keep alive.
    return _tabulate_symbols(player.space._replace(game=None), view.projection, view.n_contexts)


@lru_cache(maxsize=32)
def _tabulate_symbols(space: ObservationSpace, projection: Projection, n_contexts: int) -> Ints:
    """Return the signal and the context for each game state and key: (n_states, n_keys, 2)."""
    assert space.seat is not None
    radixes = [len(labels) + 1 for labels in space.others]
    radixes.insert(space.seat, len(space.own) + 1)
    states, *digits = np.indices((len(space.states), *radixes)).reshape(len(radixes) + 1, -1)
    del digits[space.seat]
    factors = np.c_[np.transpose(digits) - 1, states]
    signals, contexts = (compute_symbols(space.build_tables(part), factors) for part in projection)
    contexts[contexts == MISSING] = n_contexts - 1
    return np.c_[signals, contexts].reshape(len(space.states), -1, 2)
