"""Players in general games: any number of seats, an observed state, and turns.

A *step* is one round of the game, and a *turn* is a step in which a given seat is active. A
built-in player's state is a NamedTuple with the compiled methods of `GroupState`. `ProjectedState`
gives those methods to any two-player state, through a projection.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from counterplay._jit import jit_inline, jit_method
from counterplay.core.game_tables import INACTIVE, MIN, SUM, GameTables
from counterplay.core.games import BaseGame, SeatView
from counterplay.core.log import MISSING
from counterplay.core.player import (
    HistoryFunctionPlayer,
    Playable,
    ValidatingState,
    create_raw_player,
    get_strategy_name,
    has_parameter,
    observe,
)
from counterplay.core.projection import ObservationSpace, SymbolTables, compute_symbol
from counterplay.core.rng import draw_uniform, resolve_player_seed
from counterplay.core.turns import join_moves
from counterplay.utils.arrays import Ints
from counterplay.utils.validation import validate_int


class GroupState(Protocol):
    """The part of a player that the general match loop calls."""

    def select_move(self, game_state: int, u: float) -> int:
        """Return the move for one of the player's turns, given a uniform random number `u`."""

    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        """Observe any step: its state, every seat's move or INACTIVE, and the own payoff."""


class Seats(Protocol):
    """The players of all seats, as the general match loop calls them. See `GroupState`."""

    def select_seat_move(self, seat: int, game_state: int, u: float) -> int: ...

    def notify_seat(self, seat: int, game_state: int, moves: Ints, payoff: float) -> None: ...


class ContextualState(Protocol):
    """A two-player state whose move may depend on a context."""

    def act_in_context(self, context: int, u: float) -> int: ...

    def observe(self, own: int, other: int) -> None: ...


@jit_method
def select_move(state: GroupState, game_state: int, u: float) -> int:
    """Call `state.select_move`, from Python or from compiled code."""
    return state.select_move(game_state, u)


@jit_method
def observe_step(state: GroupState, game_state: int, moves: Ints, payoff: float) -> None:
    """Call `state.observe_step`, from Python or from compiled code."""
    state.observe_step(game_state, moves, payoff)


@jit_method
def act_in_context(state: ContextualState, context: int, u: float) -> int:
    """Call `state.act_in_context`, from Python or from compiled code."""
    return state.act_in_context(context, u)


@jit_inline
def combine_codes(reduction: int, first: int, second: int) -> int:
    """Return the SUM, MIN or MAX of two parts of an outcome. See `GameTables`."""
    if reduction == SUM:
        return first + second
    return min(first, second) if reduction == MIN else max(first, second)


@jit_inline
def combine_other_moves(reduction: int, strides: Ints, moves: Ints, seat: int) -> int:
    """Return the `reduction` of `strides * moves` without `seat`. INACTIVE counts as action 0."""
    first_seat = 1 if seat == 0 else 0
    code = max(moves[first_seat], 0) * strides[first_seat]
    for other_seat in range(first_seat + 1, len(moves)):
        if other_seat != seat:
            code = combine_codes(reduction, code, max(moves[other_seat], 0) * strides[other_seat])
    return code


@jit_inline
def get_payoff(game: GameTables, game_state: int, seat: int, move: int, outcome: int) -> float:
    """Return the payoff of `seat`, whose own `move` is part of `outcome`."""
    _, n_seats, n_own_actions, _ = game.payoffs.shape
    own = min(max(move, 0), n_own_actions - 1)
    return game.payoffs[game_state, min(seat, n_seats - 1), own, outcome]


class ProjectedState(NamedTuple):
    """A two-player state for which one round lasts from each of its turns to the next.

    Attributes:
        factors: Each other seat's latest move or MISSING, and the state of the last own turn.
        pending_move: The own move that `inner` has yet to observe, or MISSING, of shape (1,).
        unknown_context: The context in which a move that it needs has not been seen.
    """

    inner: Any
    seat: int
    signal_tables: SymbolTables
    context_tables: SymbolTables
    unknown_context: int
    factors: Ints
    pending_move: Ints

    @staticmethod
    def from_view(
        inner: ContextualState, space: ObservationSpace, view: SeatView
    ) -> ProjectedState:
        """Wrap `inner`, which plays on the projected `view` of a game's `space`."""
        assert view.projection is not None
        assert space.seat is not None
        return ProjectedState(
            inner,
            space.seat,
            space.build_tables(view.projection.signal),
            space.build_tables(view.projection.context),
            view.n_contexts - 1,
            np.full(len(space.others) + 1, MISSING, dtype=np.int32),
            np.full(1, MISSING, dtype=np.int64),
        )

    @jit_inline
    def select_move(self, game_state: int, u: float) -> int:
        if self.pending_move[0] != MISSING:
            signal = compute_symbol(self.signal_tables, self.factors)
            if signal != MISSING:
                observe(self.inner, self.pending_move[0], signal)
            self.pending_move[0] = MISSING
        self.factors[len(self.factors) - 1] = game_state
        context = compute_symbol(self.context_tables, self.factors)
        return act_in_context(
            self.inner, self.unknown_context if context == MISSING else context, u
        )

    @jit_inline
    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        for seat in range(len(moves)):
            if moves[seat] == INACTIVE:
                continue
            if seat == self.seat:
                self.pending_move[0] = moves[seat]
            else:
                self.factors[seat - (seat > self.seat)] = moves[seat]


class GroupPlayer:
    """One seat in one match of a general game.

    To drive it by hand, call `observe_context` at the start of each step, `act` if the seat is
    active, and then `observe`. A subclass that must allocate as it learns overrides
    `get_rounds_until_update` and `update_from_steps`, and may replace its `state` there.

    Attributes:
        state: What the match loop calls in every step.
        game: The game.
        seat: This player's seat.
        seed: The seed of this player's random numbers, which depends on its seat.
    """

    def __init__(self, state: GroupState, game: BaseGame, seat: int, seed: int | None) -> None:
        self.state = state
        self.game = game
        self.seat = validate_int("seat", seat, maximum=game.n_seats - 1)
        self.seed: int = resolve_player_seed(seed, seat)
        self._game_state = int(game.tables.initial.argmax())
        self._draw_count = 0

    def observe_context(self, state: int) -> None:
        """Observe the index of the game's `state`, at the start of a step."""
        self._game_state = validate_int("state", state, maximum=self.game.n_states - 1)

    def act(self) -> int:
        """Return the index of the next action."""
        self._draw_count += 1
        u = draw_uniform(int(self.seed), self._draw_count)
        return int(self.state.select_move(self._game_state, u))

    def observe(self, own: int, other: int | Sequence[int]) -> None:
        """Observe the moves of a step, after noise. An inactive seat's move is -1.

        Args:
            own: The index of this player's action.
            other: The other seat's action or, with more than two seats, theirs in seat order.

        Raises:
            InputError: If an index is out of range, or the number of moves is wrong.
        """
        step = join_moves(self.game, self.seat, own, other)
        payoff = self.game.tables.compute_payoffs(self._game_state, step)[self.seat]
        self.state.observe_step(self._game_state, step, float(payoff))
        self.update_from_steps(np.array([self._game_state]), step[None])

    def get_rounds_until_update(self) -> int | None:
        """Return how many more steps may pass before `update_from_steps` must run, if limited."""
        return None

    def update_from_steps(self, states: Ints, moves: Ints) -> None:
        """Receive the steps that `state` has observed since the last call."""

    @classmethod
    def fuse_players(
        cls, players: Sequence[Self], n_steps: int
    ) -> AbstractContextManager[Seats | None]:
        """Yield one compiled object that plays faster than `players`, all of this class, or None.

        On exit, the players have the states that they would have reached by themselves.
        """
        return nullcontext()

    def close(self) -> None:
        """Release the player's resources at the end of the match."""


def start_group_player(
    strategy: Playable,
    game: BaseGame,
    seat: int,
    seed: int | None,
    *,
    noise: float,
    rounds: int | None,
    stop: float = 0.0,
) -> GroupPlayer:
    """Return a GroupPlayer for a built-in strategy, a user's object, or a function of histories."""
    seed = resolve_player_seed(seed, seat)
    player = create_raw_player(strategy, game, seat, seed, noise=noise, rounds=rounds, stop=stop)
    cls = type(player)
    methods = ("act", "observe", "observe_context")
    # The match loop calls `state` directly, which would bypass an overridden method.
    if issubclass(cls, GroupPlayer) and all(
        getattr(cls, name) is getattr(GroupPlayer, name) for name in methods
    ):
        return player
    if cls is HistoryFunctionPlayer and has_parameter(player.function, "states"):
        player = _StateHistoryPlayer(player.function)
    return ExternalGroupPlayer(player, get_strategy_name(strategy), game, seat, seed)


class _StateHistoryPlayer(HistoryFunctionPlayer):
    """Keeps the histories for a function `f(own_moves, other_moves, states)`."""

    def __init__(self, function: Callable[..., int]) -> None:
        self.states: list[int] = []
        super().__init__(lambda own, other: function(own, other, states=self.states))

    def observe_context(self, state: int) -> None:
        self.states.append(state)


class ExternalGroupPlayer(GroupPlayer):
    """An adapter for a user's player, which remains accessible as `inner`."""

    def __init__(self, inner: Any, name: str, game: BaseGame, seat: int, seed: int) -> None:
        state = _ExternalGroupState(ValidatingState(inner, name, game.action_counts[seat]), seat)
        super().__init__(state, game, seat, seed)
        self.inner = inner

    def close(self) -> None:
        if hasattr(self.inner, "close"):
            self.inner.close()


class _ExternalGroupState:
    """Calls `observe_context` once in every step, whether or not the player is active."""

    def __init__(self, player: ValidatingState, seat: int) -> None:
        self.player = player
        self.seat = seat
        self.has_seen_context = False

    def select_move(self, game_state: int, u: float) -> int:
        self.player.observe_context(int(game_state))
        self.has_seen_context = True
        return self.player.act(u)

    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        if not self.has_seen_context:
            self.player.observe_context(int(game_state))
        self.has_seen_context = False
        others = list(map(operator.index, moves))
        own = others.pop(self.seat)
        self.player.observe(own, others[0] if len(others) == 1 else tuple(others))
