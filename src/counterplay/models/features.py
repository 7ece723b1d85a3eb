"""Features: discrete statistics of the history (Chakraborty and Stone, 2013).

Each feature is a finite automaton on joint actions. Its state may hold more than its value: the
action two rounds ago also requires the last one. Any list of features is therefore Markov, in any
order. `own` and `other` are from the seat of the player that holds the feature. With several other
seats, `other` is the tuple of their actions, and "seat2" names one of them.

A *context* is the last `depth` symbols of a sequence, encoded as a number in base `n_symbols`
whose lowest digit is the latest symbol.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from counterplay.core.games import MAX_SEATS, BaseGame
from counterplay.utils.arrays import Bools, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import make_unknown_name_error, validate_int

MAX_FEATURES = 64
"""Each feature adds a column to a table that has a row per state."""
MAX_TRANSITIONS = 5_000_000
"""The limit on states times joint actions, which bounds memory and the time of a sweep."""
_MAX_COUNTER_SIZE = 10_000
"""Reachability needs one iteration per value of a counter."""
_NAME_EXAMPLES = (
    "joint-1",
    "own-2",
    "other-1",
    "own-parity",
    "other-count-3",
    "own-streak-4",
    "state",
    "seat2-1",
)
_SEAT_NAMES = tuple(f"seat{seat}" for seat in range(MAX_SEATS))

type Shape = tuple[int, int]
"""The numbers of own actions and of the other player's actions."""


class Seating(NamedTuple):
    """The seats behind `own` and `other`. The other's actions are those seats' joint actions."""

    seat: int
    other_seats: tuple[int, ...]
    other_counts: tuple[int, ...]

    @staticmethod
    def from_game(
        game: BaseGame, seat: int, features: Sequence[AnyFeature] | None = None
    ) -> Seating:
        """Include all other seats, or only those that `features` depend on."""
        seat = validate_int("seat", seat, maximum=game.n_seats - 1)
        seats = tuple(
            index
            for index in range(game.n_seats)
            if index != seat
            if features is None or any(_depends_on_seat(feature, index) for feature in features)
        )
        return Seating(seat, seats, tuple(game.action_counts[index] for index in seats))


def _depends_on_seat(feature: AnyFeature, other_seat: int) -> bool:
    if isinstance(feature, Lag | Count):
        return feature.of in ("other", "joint", _SEAT_NAMES[other_seat])
    return isinstance(feature, Feature)


def _list_other_values(shape: Shape, seating: Seating | None) -> Sequence[Any]:
    """Return each of the other's actions as users see it: an index, or a tuple of several."""
    if seating and len(seating.other_seats) > 1:
        return list(np.ndindex(seating.other_counts))
    return range(shape[1])


def _find_unanimous_action(name: str, action: int, shape: Shape, seating: Seating | None) -> int:
    """Return the other's action in which all its seats play `action`, the parameter `name`."""
    counts = seating.other_counts if seating and seating.other_seats else shape[1:]
    action = validate_int(name, action, maximum=min(counts) - 1)
    return int(np.ravel_multi_index([action] * len(counts), counts))


def _encode_player(of: str, shape: Shape, seating: Seating | None) -> Ints:
    """Extend `encode_joint_actions` to the names of seats."""
    if of not in _SEAT_NAMES:
        return encode_joint_actions(of, shape)
    if seating is None:
        raise InputError(
            f"A feature of {of} needs each seat's move, but this game has so many joint actions "
            "that only their aggregate is modeled. Use other in its place"
        )
    seat = _SEAT_NAMES.index(of)
    if seat == seating.seat:
        return encode_joint_actions("own", shape)
    if seat not in seating.other_seats:
        raise InputError(f"A feature names {of}, which is not a seat of this game")
    moves = np.unravel_index(encode_joint_actions("other", shape), seating.other_counts)
    return moves[seating.other_seats.index(seat)]


def encode_joint_actions(of: str, shape: Shape) -> Ints:
    """Return the symbol of each joint action, in an array of shape `shape`.

    `of` is "own" or "other" for that player's action, or "joint" for own * n_other + other.
    """
    own, other = np.indices(shape)
    return {"own": own, "other": other, "joint": own * shape[1] + other}[of]


def shift_context(contexts: Ints, symbols: Ints | int, n_symbols: int, depth: int) -> Ints:
    """Append `symbols` to `contexts` and drop the oldest symbols. The arrays are broadcast."""
    return (contexts * n_symbols + symbols) % n_symbols**depth


def build_context_table(symbols: Ints | int, n_symbols: int, depth: int) -> Ints:
    """Return the next context for each context and symbol: (n_symbols**depth, *symbols.shape).

    With `symbols=0`, a kernel can step without a division: `context = table[context] + symbol`.
    """
    contexts = np.arange(n_symbols**depth).reshape(-1, *[1] * np.ndim(symbols))
    return shift_context(contexts, symbols, n_symbols, depth)


class FeatureAutomaton(NamedTuple):
    """A feature as a Moore machine on joint actions.

    Attributes:
        successors: Shape (n_states, n_joint), where a joint action is own * n_other + other.
        initial_state: The state before the first round.
        value_indices: The index in `values` of each state's output, of shape (n_states,).
        values: The values that the feature can take.
    """

    successors: Ints
    initial_state: int
    value_indices: Ints
    values: Sequence[Any]


@dataclass(frozen=True)
class Feature:
    """A user-defined statistic of the history, with finitely many values.

    Attributes:
        name: The name used in messages.
        values: Every value that the feature can take. They must be hashable.
        initial: The value before the first round.
        update: `update(value, own, other)` returns the value after a round with those actions.
            With several other seats, `other` is a tuple in seat order.
    """

    name: str
    values: Sequence[Any]
    initial: Any
    update: Callable[[Any, int, int], Any]

    @property
    def size(self) -> int:
        """The number of values."""
        return len(self.values)

    def build_automaton(self, shape: Shape, seating: Seating | None) -> FeatureAutomaton:
        """Tabulate `update`. Raise InputError if it returns a value outside `values`."""
        indices = {value: index for index, value in enumerate(self.values)}
        transitions = product(self.values, range(shape[0]), _list_other_values(shape, seating))
        next_values = [self.update(value, own, other) for value, own, other in transitions]
        for value in (self.initial, *next_values):
            if value not in indices:
                raise InputError(
                    f"The feature {self.name} takes the value {value!r}, which is not among its "
                    f"values: {format_list(self.values)}"
                )
        successors = np.reshape([indices[value] for value in next_values], (self.size, -1))
        return FeatureAutomaton(
            successors, indices[self.initial], np.arange(self.size), self.values
        )


@dataclass(frozen=True)
class Lag:
    """The action played a fixed number of rounds ago.

    Attributes:
        rounds: The lag. 1 is the last round.
        of: "own", "other", a seat such as "seat2", or "joint" for the pair (own, other).
        padding: The action that all players are assumed to have played before the match.
    """

    rounds: int
    of: str = "joint"
    padding: int = 0

    def __post_init__(self) -> None:
        validate_int("a lag", self.rounds, minimum=1, maximum=MAX_FEATURES)
        _validate_player(self.of, ("own", "other", "joint"))

    def build_automaton(self, shape: Shape, seating: Seating | None) -> FeatureAutomaton:
        """Return the automaton whose state is the context of depth `rounds`."""
        own_padding = validate_int("padding", self.padding, maximum=shape[0] - 1)
        other_padding = 0
        if seating is None or seating.other_seats:  # or else no feature depends on another seat
            other_padding = _find_unanimous_action("padding", self.padding, shape, seating)
        symbols = _encode_player(self.of, shape, seating)
        other_values = _list_other_values(shape, seating)
        n_symbols = int(symbols.max()) + 1
        successors = build_context_table(symbols.ravel(), n_symbols, self.rounds)
        digit_weights = [n_symbols**age for age in range(self.rounds)]
        values = other_values if self.of == "other" else range(n_symbols)
        return FeatureAutomaton(
            successors,
            initial_state=int(symbols[own_padding, other_padding]) * sum(digit_weights),
            value_indices=np.arange(len(successors)) // digit_weights[-1],
            values=list(product(range(shape[0]), other_values)) if self.of == "joint" else values,
        )


@dataclass(frozen=True)
class Count:
    """The number of times that a player has played an action, modulo `size`.

    Attributes:
        size: The number of values. 2 gives the parity.
        of: "own", a seat such as "seat2", or "other", which counts a round if all others did.
        action: The index of the counted action.
    """

    size: int = 2
    of: str = "own"
    action: int = 0

    def __post_init__(self) -> None:
        validate_int("a counter's size", self.size, minimum=2, maximum=_MAX_COUNTER_SIZE)
        _validate_player(self.of, ("own", "other"))

    def build_automaton(self, shape: Shape, seating: Seating | None) -> FeatureAutomaton:
        """Return the automaton whose state is the count."""
        actions = _encode_player(self.of, shape, seating).ravel()
        action = validate_int("the counted action", self.action, maximum=int(actions.max()))
        if self.of == "other":
            action = _find_unanimous_action("the counted action", action, shape, seating)
        counts = np.arange(self.size)
        successors = self._update_counts(counts[:, None], actions == action)
        return FeatureAutomaton(successors, 0, counts, range(self.size))

    def _update_counts(self, counts: Ints, is_counted: Bools) -> Ints:
        return np.where(is_counted, (counts + 1) % self.size, counts)


class Streak(Count):
    """The number of consecutive rounds in which a player has played an action, up to `size` - 1.

    The attributes are those of `Count`.
    """

    def _update_counts(self, counts: Ints, is_counted: Bools) -> Ints:
        return np.where(is_counted, np.minimum(counts + 1, self.size - 1), 0)


@dataclass(frozen=True)
class GameState:
    """The index of the game's present state.

    The actions do not determine it, so its automaton is constant, and its users supply the value.
    """

    def build_automaton(self, shape: Shape, seating: Seating | None) -> FeatureAutomaton:
        """Return the automaton with one state, whose value is 0."""
        successors = np.zeros((1, math.prod(shape)), dtype=np.int64)
        return FeatureAutomaton(successors, 0, np.arange(1), range(1))


type AnyFeature = Feature | Lag | Count | GameState
type Features = str | Sequence[AnyFeature | str]


def parse_features(features: Features) -> tuple[AnyFeature, ...]:
    """Return feature objects, given objects, names, or one string of names joined by "+"."""
    if isinstance(features, str):
        features = re.findall(r"[^\s+,]+", features)
    if not isinstance(features, Sequence) or len(features) > MAX_FEATURES:
        raise InputError(f"features must be a list of at most {MAX_FEATURES} features")
    return tuple(
        feature
        if isinstance(feature, Feature | Lag | Count | GameState)
        else _parse_name(str(feature))
        for feature in features
    )


def count_states(
    features: Sequence[AnyFeature], shape: Shape, seating: Seating | None = None
) -> int:
    """Return an upper bound on the number of states of the product of `features`."""
    lags = [feature for feature in features if isinstance(feature, Lag)]
    n_states = math.prod(item.size for item in features if isinstance(item, Feature | Count))
    seat, other_seats, other_counts = seating or Seating(0, (1,), shape[1:])
    players = [("own", seat, shape[0])]
    players += [("other", *item) for item in zip(other_seats, other_counts, strict=True)]
    # Lags share their state, so only the longest for each player counts.
    for role, index, n_actions in players:
        names = role, _SEAT_NAMES[index], "joint"
        n_states *= n_actions ** max((lag.rounds for lag in lags if lag.of in names), default=0)
    return n_states


def validate_state_count(
    features: Sequence[AnyFeature],
    shape: Shape,
    seating: Seating | None = None,
    n_game_states: int = 1,
) -> None:
    """Raise InputError if the product of `features` and the game could exceed MAX_TRANSITIONS."""
    if n_game_states * math.prod(shape) > MAX_TRANSITIONS:
        raise InputError(
            f"Features would need a table of {n_game_states * math.prod(shape):,} joint actions "
            f"in this game, and the limit is {MAX_TRANSITIONS:,}. "
            "Use fewer seats, actions or states"
        )
    n_states = n_game_states * count_states(features, shape, seating)
    max_states = MAX_TRANSITIONS // math.prod(shape)
    if n_states > max_states:
        raise InputError(
            f"These features have up to {n_states:,} states in this game, and the limit is "
            f"{max_states:,}. Use fewer features or a shorter memory"
        )


def _parse_name(name: str) -> AnyFeature:
    match name.lower().split("-"):
        case ["state"]:
            return GameState()
        case [of, rounds] if _is_int64(rounds):
            return Lag(int(rounds), of)
        case [of, "parity"]:
            return Count(2, of)
        case [of, "count", size] if _is_int64(size):
            return Count(int(size), of)
        case [of, "streak", max_length] if _is_int64(max_length):
            return Streak(int(max_length) + 1, of)
    examples = format_list(_NAME_EXAMPLES)
    raise InputError(f"There is no feature {name!r}. Names look like: {examples}")


def _is_int64(text: str) -> bool:
    return re.fullmatch(r"\d{1,18}", text) is not None


def _validate_player(of: str, choices: tuple[str, ...]) -> None:
    if of not in choices + _SEAT_NAMES:
        raise make_unknown_name_error("player for this feature", str(of), (*choices, "seat0"))
