"""Strategies and players.

A *strategy* is a frozen description. Its `start` returns a new *player*, which owns the *state*
of one match. A built-in player's state is a NamedTuple of arrays with the compiled methods
`act(u)` and `observe(own, other)`, which the match loop inlines. An external player gets a state
that calls it from Python and validates its moves.
"""

import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, Protocol

from counterplay._jit import jit_method
from counterplay.core.games import BaseGame, SeatView, require_game
from counterplay.core.rng import draw_uniform, resolve_player_seed
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError, PlayerError
from counterplay.utils.validation import validate_int


class PlayerState(Protocol):
    """The part of a player that the match loop calls in every round."""

    def act(self, u: float) -> int:
        """Return the next move, given a uniform random number `u`."""

    def observe(self, own: int, other: int) -> None:
        """Update the state with both moves of a round, after noise."""


@jit_method
def act(state: PlayerState, u: float) -> int:
    """Call `state.act`, from Python or from compiled code."""
    return state.act(u)


@jit_method
def observe(state: PlayerState, own: int, other: int) -> None:
    """Call `state.observe`, from Python or from compiled code."""
    state.observe(own, other)


def is_compiled(state: object) -> bool:
    """Return whether `state` can run in the compiled match loop."""
    # A user's class is never compiled in, because the cache could not detect edits to it.
    return isinstance(state, tuple) and type(state).__module__.startswith("counterplay.")


class Player:
    """One seat in one match.

    A subclass that must allocate as it learns overrides `get_rounds_until_update` and
    `update_from_block`, and does that work in Python between blocks of rounds. It may replace
    its `state` there.

    Attributes:
        state: What the match loop calls in every round.
        view: The game from this player's seat.
        seed: The seed of this player's random numbers, which depends on its seat.
    """

    def __init__(self, state: PlayerState, view: SeatView, seed: int | None) -> None:
        self.state = state
        self.view = view
        self.seed: int = resolve_player_seed(seed, view.seat or 0)
        self._draw_count = 0

    def act(self) -> int:
        """Return the index of the next action."""
        self._draw_count += 1
        # Numba dispatches much faster on an exact int than on a subclass.
        return int(self.state.act(draw_uniform(int(self.seed), self._draw_count)))

    def observe(self, own: int, other: int) -> None:
        """Update the player with the outcome of a round.

        Args:
            own: The index of this player's action, after noise.
            other: The index of the opponent's action, after noise.

        Raises:
            InputError: If an index is out of range.
        """
        own = validate_int("own move", own, maximum=len(self.view.own) - 1)
        other = validate_int("the other's move", other, maximum=len(self.view.other) - 1)
        self.state.observe(own, other)
        self.update_from_block([own], [other])

    def get_interpreted_state(self) -> PlayerState:
        """Return `state`, or an equivalent that shares its memory and is faster from Python."""
        return self.state

    def get_rounds_until_update(self) -> int:
        """Return how many more rounds `state` may play before `update_from_block` must run."""
        return sys.maxsize

    def update_from_block(self, own: Ints | list[int], other: Ints | list[int]) -> None:
        """Receive the moves, shape (n_rounds,), that `state` has observed since the last call."""

    def close(self) -> None:
        """Release the player's resources at the end of the match."""


class Strategy(Protocol):
    """A description of how to play, from which any number of players can be started."""

    def start(
        self, game: BaseGame, seat: int, seed: int, *, noise: float = 0.0, rounds: int | None = None
    ) -> Any:
        """Return a new player.

        A method that also accepts `stop`, by name or as `**settings`, receives the stopping
        probability of the matches that have one and disclose it.

        Args:
            game: The stage game.
            seat: 0 for the row player, 1 for the column player.
            seed: The seed of the player's random numbers.
            noise: The probability that each move is replaced by another.
            rounds: The maximum length of the match, or None if it is unknown or unbounded.

        Returns:
            Any object with `act()` and `observe(own, other)`, and optionally `close()`.
        """


type HistoryFunction = Callable[[list[int], list[int]], int]
type Playable = Strategy | HistoryFunction


def get_strategy_name(strategy: object) -> str:
    """Return the `name` or `__name__` of `strategy`, or else its class name in lower case."""
    name = getattr(strategy, "name", None) or getattr(strategy, "__name__", None)
    return str(name or type(strategy).__name__.lower())


def start_player(
    strategy: Playable,
    game: BaseGame,
    seat: int,
    seed: int | None,
    *,
    noise: float,
    rounds: int | None,
    stop: float = 0.0,
) -> Player:
    """Return a Player for a built-in strategy, a user's object, or a function of both histories.

    `noise`, `rounds` and `stop` are the settings that the player is told; see `Strategy.start`.
    """
    view = require_game(game).get_view(seat)
    seed = resolve_player_seed(seed, seat)
    player = create_raw_player(strategy, game, seat, seed, noise=noise, rounds=rounds, stop=stop)
    # The match loop calls `state` directly, which would bypass an overridden act or observe.
    cls = type(player)
    if issubclass(cls, Player) and cls.act is Player.act and cls.observe is Player.observe:
        return player
    return ExternalPlayer(player, get_strategy_name(strategy), view, seed)


def create_raw_player(
    strategy: Playable,
    game: BaseGame,
    seat: int,
    seed: int,
    *,
    noise: float,
    rounds: int | None,
    stop: float,
) -> Any:
    """Return whatever `strategy.start` returns, or a player that calls the function `strategy`."""
    if isinstance(strategy, type):
        raise InputError(f"{get_strategy_name(strategy)} is a class. Pass an instance of it")
    if hasattr(strategy, "start"):
        settings: dict[str, Any] = {"noise": noise, "rounds": rounds}
        if stop and _accepts_keyword(strategy.start, "stop"):
            settings["stop"] = stop
        try:
            return strategy.start(game, seat, seed, **settings)
        except InputError, PlayerError:
            raise
        except Exception as error:
            raise PlayerError(
                f"{get_strategy_name(strategy)} failed to start: {error!r}"
            ) from error
    if callable(strategy):
        return HistoryFunctionPlayer(strategy)
    raise InputError(
        f"{strategy!r} is not a strategy. Pass counterplay.strategy(name), an object with "
        "start(game, seat, seed, **settings), or a function f(own_moves, other_moves)"
    )


def has_parameter(function: Callable[..., Any], name: str) -> bool:
    """Return whether `function` declares the parameter `name`. `**kwargs` does not count."""
    try:
        return name in inspect.signature(function).parameters
    except ValueError:  # an extension function without a signature
        return False


def _accepts_keyword(function: Callable[..., Any], keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except TypeError, ValueError:  # ValueError: an extension function without a signature
        return False
    return True


class ExternalPlayer(Player):
    """An adapter for a user's player, which remains accessible as `inner`."""

    def __init__(self, inner: Any, name: str, view: SeatView, seed: int) -> None:
        super().__init__(ValidatingState(inner, name, len(view.own)), view, seed)
        self.inner = inner

    def close(self) -> None:
        if hasattr(self.inner, "close"):
            self.inner.close()


class ValidatingState:
    """Calls an external player, and turns its exceptions and illegal moves into PlayerError."""

    def __init__(self, inner: Any, name: str, n_actions: int) -> None:
        self.inner = inner
        self.name = name
        self.n_actions = n_actions
        self.round_number = 1

    def act(self, u: float) -> int:
        try:
            result = self.inner.act()
        except Exception as error:
            raise self._wrap_error(error) from error
        try:
            move = operator.index(result)
        except TypeError:
            move = -1
        if 0 <= move < self.n_actions:
            return move
        raise PlayerError(
            f"{self.name} played {result!r} in round {self.round_number}. "
            f"A move is an integer from 0 to {self.n_actions - 1}"
        )

    def observe_context(self, state: int) -> None:
        try:
            if hasattr(self.inner, "observe_context"):
                self.inner.observe_context(state)
        except Exception as error:
            raise self._wrap_error(error) from error

    def observe(self, own: int, other: int | tuple[int, ...]) -> None:
        try:
            self.inner.observe(own, other)
        except Exception as error:
            raise self._wrap_error(error) from error
        self.round_number += 1

    def _wrap_error(self, error: Exception) -> PlayerError:
        cause = error if isinstance(error, PlayerError) else repr(error)
        return PlayerError(f"{self.name} failed in round {self.round_number}: {cause}")


class HistoryFunctionPlayer:
    """Keeps both histories for a function `f(own_moves, other_moves)`."""

    def __init__(self, function: HistoryFunction) -> None:
        self.function = function
        self.own: list[int] = []
        self.other: list[int] = []

    def act(self) -> int:
        return self.function(self.own, self.other)

    def observe(self, own: int, other: int) -> None:
        self.own.append(own)
        self.other.append(other)
