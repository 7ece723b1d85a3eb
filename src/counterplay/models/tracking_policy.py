"""A strategy for a general game that acts on the state and on its trackers of the other seats.

A machine observes only the latest moves at its own turns. A best response may need more, because
another seat can move several times in between, so this strategy observes every step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.games import BaseGame, require_game
from counterplay.core.group_player import GroupPlayer
from counterplay.core.projection import ObservationSpace
from counterplay.core.statistics import Projection
from counterplay.models.record_io import write_record
from counterplay.models.records import (
    ProjectionRecord,
    TrackerRecord,
    TrackingPolicyRecord,
    ViewRecord,
)
from counterplay.models.trackers import Tracker, TrackerTables, advance_memory, encode_memory
from counterplay.utils.arrays import Ints, validate_indices
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int


@dataclass(frozen=True, eq=False)
class TrackingPolicy:
    """A deterministic strategy for one seat of one game. `best_response` builds it.

    Attributes:
        game: The game.
        seat: The seat in which it plays.
        trackers: One for each other seat.
        default_actions: Its action in each state of the game, of shape (n_states,).
        situations: The exceptions to `default_actions`, ascending, each as the key of a memory
            times `game.n_states` plus the state.
        actions: Its action in each of `situations`.
        name: The strategy's name.
    """

    game: BaseGame = field(repr=False)
    seat: int
    trackers: tuple[Tracker, ...] = field(repr=False)
    default_actions: Ints = field(repr=False)
    situations: Ints = field(repr=False)
    actions: Ints = field(repr=False)
    name: str = "best-response"

    @staticmethod
    def from_record(record: TrackingPolicyRecord) -> TrackingPolicy:
        """Return the strategy that `record` describes. Raise InputError if it is invalid."""
        view = record.view.to_view()
        game = view.full_game
        if game is None or game.is_matrix_game or view.seat is None:
            raise InputError("A tracking policy needs a general game and a seat")
        indices = validate_indices(
            "actions", record.default_actions + record.actions, 1, len(view.own)
        )
        default_actions, actions = np.split(indices.astype(np.int64), [len(record.default_actions)])
        situations = np.array(record.situations, dtype=np.int64)
        if len(default_actions) != game.n_states or len(actions) != len(situations):
            raise InputError("Each state needs a default action, and each situation an action")
        if (np.diff(situations) <= 0).any():
            raise InputError("situations must ascend")
        trackers = tuple(_restore_tracker(tracker, game) for tracker in record.trackers)
        return TrackingPolicy(
            game, view.seat, trackers, default_actions, situations, actions, record.name
        )

    def to_record(self) -> TrackingPolicyRecord:
        view = ObservationSpace.from_game(self.game, self.seat).build_view(Projection())
        trackers = [
            TrackerRecord(seat, ProjectionRecord.from_projection(projection), table.tolist(), start)
            for seat, projection, table, start in self.trackers
        ]
        return TrackingPolicyRecord(
            ViewRecord.from_view(view),
            trackers,
            self.default_actions.tolist(),
            self.situations.tolist(),
            self.actions.tolist(),
            self.name,
        )

    def __reduce__(self) -> tuple[Callable[[], TrackingPolicy], tuple[()]]:
        # Calling the constructor omits cached values.
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return partial(TrackingPolicy, **values), ()

    @property
    def n_states(self) -> int:
        """The number of memories in which it has an exception, and one for all others."""
        return len(np.unique(self.situations // self.game.n_states)) + 1

    @cached_property
    def tables(self) -> TrackerTables:
        """The trackers in compiled form."""
        return TrackerTables.from_trackers(self.trackers, self.game)

    def select_actions(self, situations: Ints) -> Ints:
        """Return the action in each of `situations`."""
        actions = np.empty(len(situations), dtype=np.int64)
        _fill_actions(self._create_state(), situations, actions)
        return actions

    def save(self, path: PathLike) -> None:
        """Write the strategy as JSON, which `counterplay.load` reads.

        Args:
            path: The file to write. It is replaced atomically.
        """
        write_record(self.to_record(), path)

    def start(
        self, game: BaseGame, seat: int = 0, seed: int | None = None, **settings: object
    ) -> GroupPlayer:
        """Create a player for one match.

        Args:
            game: A game with the same actions, states and turns as `self.game`.
            seat: Must be `self.seat`.
            seed: Part of the strategy interface. This strategy is deterministic.
            **settings: Likewise.

        Returns:
            A player with `observe_context(state)`, `act()` and `observe(own, other)`.
        """
        is_same_form = (
            not require_game(game).is_matrix_game
            and game.actions == self.game.actions
            and np.array_equal(game.tables.active, self.game.tables.active)
        )
        if not is_same_form or seat != self.seat:
            raise InputError(
                f"{self.name} was planned for seat {self.seat} of {self.game.name}. Compute a best "
                f"response for seat {seat} of {game.name}"
            )
        return GroupPlayer(self._create_state(), game, seat, seed)

    def _create_state(self) -> _TrackingState:
        memory = self.tables.initial.copy()
        return _TrackingState(
            self.tables, memory, self.default_actions, self.situations, self.actions
        )


class _TrackingState(NamedTuple):
    tables: TrackerTables
    memory: Ints
    default_actions: Ints
    situations: Ints
    actions: Ints

    @jit_inline
    def select_move(self, game_state: int, u: float) -> int:
        key = encode_memory(self.tables, self.memory)
        return _find_action(self, key * len(self.default_actions) + game_state)

    @jit_inline
    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        advance_memory(self.tables, self.memory, game_state, moves)


@jit_inline
def _find_action(state: _TrackingState, situation: int) -> int:
    index = np.searchsorted(state.situations, situation)
    if index < len(state.situations) and state.situations[index] == situation:
        return state.actions[index]
    return state.default_actions[situation % len(state.default_actions)]


@jit_inline
def _fill_actions(state: _TrackingState, situations: Ints, actions: Ints) -> None:
    for index in range(len(actions)):
        actions[index] = _find_action(state, situations[index])


def _restore_tracker(record: TrackerRecord, game: BaseGame) -> Tracker:
    projection = record.projection.to_projection()
    view = ObservationSpace.from_game(game, record.seat).build_view(projection)
    table = validate_indices("table", record.table, 4, upper_bound=len(record.table))
    n_nodes, n_contexts, n_own, n_columns = table.shape
    expected_shape = (n_nodes, view.n_contexts, len(view.own), len(view.other) + 1)
    fits_inputs = n_contexts in (1, view.n_contexts) and n_own in (1, len(view.own))
    if not fits_inputs or n_columns != expected_shape[-1]:
        raise InputError(f"A tracker's table must have shape {expected_shape}, not {table.shape}")
    start = validate_int("start", record.start, maximum=n_nodes - 1)
    return Tracker(record.seat, projection, table, start)
