"""Axelrod's strategies as counterplay strategies."""

import math
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import axelrod as axl
import numpy as np
from axelrod.strategies.zero_determinant import LRPlayer

from counterplay.adapters.axelrod.conversion import (
    ACTIONS,
    get_cooperation_indices,
    machine,
    make_portable,
    uses_table_of,
)
from counterplay.adapters.axelrod.history import ListHistoryPlayer, create_player
from counterplay.core.games import BaseGame, SeatView, require_matrix_game
from counterplay.core.player import Player, Strategy
from counterplay.core.rng import resolve_player_seed
from counterplay.utils.errors import InputError, PlayerError
from counterplay.utils.validation import make_unknown_name_error, validate_options

C, D = ACTIONS
_SEED_MODULUS = 2**32
"""Axelrod seeds a `numpy.random.RandomState`, which accepts 32 bits."""


class IncompatiblePayoffsError(InputError):
    """An Axelrod strategy rejected the payoffs of a game. `reason` omits the strategy's name."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class StrategyPartition(NamedTuple):
    """Axelrod's strategies, split by whether they can start on the payoffs of a game.

    Attributes:
        compatible: The names of those that can, for `counterplay.strategy`.
        incompatible: For the name of each other strategy, the reason.
    """

    compatible: list[str]
    incompatible: dict[str, str]


def names(long_run_time: bool = False) -> list[str]:
    """List Axelrod's strategies.

    Args:
        long_run_time: Whether to include those that Axelrod classifies as slow.

    Returns:
        Names such as "axelrod:Grudger", for `counterplay.strategy`.
    """
    classes = axl.all_strategies if long_run_time else axl.short_run_time_strategies
    return [f"axelrod:{player_class.__name__}" for player_class in classes]


def partition_strategies(game: BaseGame, long_run_time: bool = False) -> StrategyPartition:
    """Start each of Axelrod's strategies in both seats of `game`, to find out which ones can.

    Args:
        game: A game with two actions per player.
        long_run_time: Whether to include the strategies that Axelrod classifies as slow.

    Returns:
        The names that can start, in the order of `names`, and the reason for each other one.

    Raises:
        InputError: If `game` does not have two actions per player.
    """
    partition = StrategyPartition([], {})
    seats = [0] if require_matrix_game(game, "The Axelrod adapter").symmetric else [0, 1]
    for name in names(long_run_time):
        candidate = strategy(name.removeprefix("axelrod:"))
        try:
            for seat in seats:
                candidate.start(game, seat, 0)
        except IncompatiblePayoffsError as error:
            partition.incompatible[name] = error.reason
        else:
            partition.compatible.append(name)
    return partition


def strategy(source: Any, /, **options: Any) -> Strategy:
    """Convert an Axelrod player to a strategy for any game with two actions per player.

    Args:
        source: An instance of `axelrod.Player`, or the name of one of Axelrod's classes.
        **options: Constructor arguments, if `source` is a name.

    Returns:
        The strategy. An FSMPlayer becomes a `Machine`, which plays at compiled speed.

    Raises:
        InputError: If the name or an option is invalid.
    """
    if isinstance(source, str):
        player_class = _find_player_class(source)
        name = f"axelrod:{player_class.__name__}"
        validate_options(name, player_class.__init__, options, positional_count=1)
        try:
            source = player_class(**options)
        except Exception as error:
            raise InputError(f"Axelrod cannot construct {name}: {error!r}") from error
    elif isinstance(source, axl.Player):
        name = str(source)
    else:
        raise InputError(f"{source!r} is not an Axelrod player. Pass an instance, or a class name")
    if uses_table_of(source, axl.FSMPlayer):
        return make_portable(machine(source), name)
    return AxelrodStrategy(name, type(source), dict(source.init_kwargs))


def _find_player_class(name: str) -> Any:
    classes = {player_class.__name__: player_class for player_class in axl.all_strategies}
    for class_name, player_class in classes.items():
        if class_name.lower() == name.strip().lower():
            return player_class
    raise make_unknown_name_error("Axelrod strategy", name, classes)


@dataclass(frozen=True, eq=False)
class AxelrodStrategy:
    """An Axelrod player class and its constructor arguments."""

    name: str
    player_class: Any = field(repr=False)
    options: Mapping[str, Any] = field(repr=False)

    def start(
        self,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        *,
        noise: float = 0.0,
        rounds: int | None = None,
        stop: float = 0.0,
    ) -> Player:
        view = require_matrix_game(game, "The Axelrod adapter").get_view(seat)
        seed = resolve_player_seed(seed, seat)
        axelrod_game = _convert_view(view)
        if self.player_class is axl.Darwin:  # Its genome is a class attribute.
            axl.Darwin.reset_genome()
        player = _get_prototype(self).clone()
        # Infinity is what Axelrod passes under prob_end. Some strategies misread its default, -1.
        length = rounds if rounds and not stop else math.inf
        try:
            with np.errstate(all="ignore"):  # Zero-determinant bounds may divide by zero.
                player.set_match_attributes(length, axelrod_game, noise)
        except Exception as error:
            reason = _explain_rejection(player, error)
            payoffs = "R={:g}, P={:g}, S={:g}, T={:g}".format(*axelrod_game.RPST())
            message = f"{self.name} cannot start on the payoffs {payoffs}: {reason}"
            raise IncompatiblePayoffsError(message, reason) from error
        if axl.Classifiers["stochastic"](player):
            player.set_seed(seed % _SEED_MODULUS)
        return Player(AxelrodState(self.name, player, *get_cooperation_indices(view)), view, seed)


@lru_cache(maxsize=512)
def _get_prototype(strategy: AxelrodStrategy) -> Any:
    # Not a field of the strategy, because some players hold generators and cannot be pickled.
    return create_player(strategy.player_class, strategy.options)


def _explain_rejection(player: Any, error: Exception) -> str:
    """Describe `error`, which `player` or a member of its team raised, often without a message."""
    receivers = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    origin = [player, *(item for item in receivers if isinstance(item, axl.Player))][-1]
    if isinstance(origin, LRPlayer):
        parameters = f"phi={origin.phi:.3g}, s={origin.s:.3g}, l={origin.l:.3g}"
        reason = f"no zero-determinant strategy with {parameters} exists for these payoffs"
    else:
        reason = f"it raised {error!r}"
    if origin is player:
        return reason
    return f"its team member {type(origin).__name__} cannot start, because {reason}"


class _SeatGame(axl.AsymmetricGame):
    """An AsymmetricGame with the row player's `RPST`, which many strategies call."""

    RPST = axl.Game.RPST


@lru_cache(maxsize=8)
def _convert_view(view: SeatView) -> _SeatGame:
    """Return the game as Axelrod's strategies expect it: own payoffs first, and C before D."""
    assert view.payoffs is not None
    own_order, other_order = ([index, 1 - index] for index in get_cooperation_indices(view))
    return _SeatGame(*view.payoffs[:, own_order][:, :, other_order])


class AxelrodState:
    """The `PlayerState` of an Axelrod `player`, whose opponent is represented by its history.

    It validates moves itself, because the `ExternalPlayer` wrapper would add 10% to a round.
    """

    def __init__(
        self, name: str, player: Any, own_cooperation: int, other_cooperation: int
    ) -> None:
        self.name = name
        self.player = player
        self.opponent = ListHistoryPlayer()
        self.own_cooperation = own_cooperation
        self.other_cooperation = other_cooperation

    def act(self, u: float) -> int:
        try:
            action = self.player.strategy(self.opponent)
        except Exception as error:
            raise self._make_error(repr(error)) from error
        if action is C:
            return self.own_cooperation
        if action is D:
            return 1 - self.own_cooperation
        raise self._make_error(f"it played {action!r}, which is not an axelrod.Action")

    def observe(self, own: int, other: int) -> None:
        play = C if own == self.own_cooperation else D
        coplay = C if other == self.other_cooperation else D
        try:
            self.player.update_history(play, coplay)
        except Exception as error:
            raise self._make_error(repr(error)) from error
        self.opponent.update_history(coplay, play)

    def _make_error(self, cause: str) -> PlayerError:
        return PlayerError(f"{self.name} failed in round {len(self.opponent.history) + 1}: {cause}")
