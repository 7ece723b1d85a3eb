"""A game as plain data: the keys of a TOML file, which model files and programs receive too."""

from typing import Any, Literal

import msgspec
import numpy as np

from counterplay.core.game_tables import MAX, MIN, SUM
from counterplay.core.games import BaseGame, Game
from counterplay.core.markov_games import AggregativeGame, MarkovGame, make_aggregative_game
from counterplay.utils.arrays import count_dimensions
from counterplay.utils.errors import InputError

type Aggregate = Literal["sum", "min", "max"]

_AGGREGATES: dict[Aggregate, int] = {"sum": SUM, "min": MIN, "max": MAX}


class GameDefinition(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The arguments of a `MarkovGame` if it has `transitions`, or else of a `Game`.

    With `seats` and `aggregate`, `payoffs` is by the own action and that aggregate of the indices
    of all actions. Otherwise a single matrix of `payoffs` defines a symmetric two-player game.
    """

    name: str | None = None
    actions: list[str | list[str]] | None = None
    states: list[str] | None = None
    seats: int | None = None
    aggregate: Aggregate | None = None
    payoffs: list[Any]
    transitions: list[Any] | None = None
    initial: list[float] | None = None
    active: list[list[bool | int]] | None = None

    @staticmethod
    def from_game(game: BaseGame) -> GameDefinition:
        """Return the shortest definition of `game`."""
        definition = GameDefinition(name=game.name, payoffs=[])
        has_common_actions = len(set(game.actions)) == 1
        if game.named:
            labels = map(list, game.actions)
            definition.actions = [*game.actions[0]] if has_common_actions else [*labels]
        if isinstance(game, AggregativeGame):
            definition.seats = game.n_seats
            aggregates = {reduction: name for name, reduction in _AGGREGATES.items()}
            definition.aggregate = aggregates[game.tables.reduction]
            payoffs = game.tables.payoffs[0, 0]
        else:
            payoffs = game.payoffs
        if game.is_matrix_game and has_common_actions and np.array_equal(payoffs[0], payoffs[1].T):
            payoffs = payoffs[0]
        definition.payoffs = payoffs.tolist()
        if isinstance(game, MarkovGame):
            definition.states = list(game.states)
            definition.transitions = game.transitions.tolist()
            definition.initial = game.initial.tolist()
            definition.active = game.active.tolist() if game.has_turns else None
        return definition

    def to_game(self, default_name: str = "game") -> BaseGame:
        """Return the game. Raise InputError if the definition is invalid."""
        self._validate_keys()
        name = self.name or default_name
        payoffs = self.payoffs
        if self.transitions is not None:
            tables = payoffs, self.transitions, self.initial, self.active
            return MarkovGame(*tables, actions=self.actions, states=self.states, name=name)
        if self.seats is not None and self.aggregate is not None:
            reduction = _AGGREGATES[self.aggregate]
            return make_aggregative_game(self.seats, reduction, payoffs, self.actions, name)
        if count_dimensions(payoffs) == 2:
            if any(not isinstance(row, list) or len(row) != len(payoffs) for row in payoffs):
                raise InputError("A single payoff matrix must be square; give one for each seat")
            payoffs = [payoffs, list(zip(*payoffs, strict=True))]
        return Game(payoffs, self.actions, name)

    def _validate_keys(self) -> None:
        _validate_numbers("payoffs", self.payoffs)
        if (self.seats is None) != (self.aggregate is None):
            raise InputError("Give both seats and aggregate, or neither")
        if self.transitions is None:
            for key in ("states", "initial", "active"):
                if getattr(self, key) is not None:
                    raise InputError(f"A game with the key {key} also needs transitions")
        elif self.aggregate is not None:
            raise InputError("A game can have transitions or an aggregate, but not both")
        else:
            _validate_numbers("transitions", self.transitions)


def _validate_numbers(key: str, table: list[Any]) -> None:
    """Reject strings and booleans, which NumPy would convert to numbers."""
    types = set(map(type, table))
    if not types <= {int, float, list}:
        value = next(item for item in table if type(item) not in (int, float, list))
        raise InputError(f"{key} must hold only numbers, not {value!r}")
    if list in types:
        for row in table:
            if isinstance(row, list):
                _validate_numbers(key, row)
