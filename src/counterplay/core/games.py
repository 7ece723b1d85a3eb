"""Games in normal form, and the view of a game from one seat."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from counterplay.core.game_tables import SUM, GameTables, compute_joint_strides
from counterplay.core.statistics import Projection
from counterplay.utils.arrays import (
    Floats,
    count_dimensions,
    freeze_array,
    rank_dense,
    rescale_to_unit,
    validate_finite,
)
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import validate_int

MAX_ACTIONS = 100
"""Per player. Every joint action then has an int16 code."""
MAX_SEATS = 10
MAX_TABLE_SIZE = 50_000_000
"""The number of payoffs in a dense table, which then takes 400 MB."""
MAX_PAYOFF = 1e100
"""Sums and squares of larger payoffs would overflow."""

type Labels = tuple[str, ...]
type ActionLabels = Sequence[str] | Sequence[Sequence[str]] | None
"""One list of labels for all seats, a list for each seat, or None for unlabeled actions."""

COOPERATE_LABELS = {"c", "coop", "cooperate", "cooperates", "cooperated", "cooperation"}
DEFECT_LABELS = {"d", "defect", "defects", "defected", "defection"}


def make_index_labels(count: int) -> Labels:
    """Return ("0", "1", ...), the labels of `count` unlabeled actions."""
    return tuple(map(str, range(count)))


def validate_labels(labels: Sequence[str], count: int) -> Labels:
    """Return `labels` as strings. There must be `count`, non-empty and distinct in any case."""
    if count > MAX_ACTIONS:
        raise InputError(f"A player has {count:,} actions; the limit is {MAX_ACTIONS}")
    labels = tuple(map(str, labels))
    if len(labels) != count or len({label.casefold() for label in labels if label}) != count:
        raise InputError(f"Expected {count} distinct action labels, not: {format_list(labels)}")
    return labels


def validate_action_labels(actions: ActionLabels, counts: Sequence[int]) -> tuple[Labels, ...]:
    """Return the labels of each seat, which has the corresponding number of actions in `counts`."""
    labels: Sequence[Sequence[str]]
    if actions is None:
        labels = [make_index_labels(count) for count in counts]
    elif len(actions) == len(counts) and all(isinstance(item, list | tuple) for item in actions):
        labels = actions
    else:
        labels = [[str(action) for action in actions]] * len(counts)
    return tuple(map(validate_labels, labels, counts, strict=True))


def validate_table_size(owner: str, size: int, entries: str) -> None:
    """Raise InputError if the `size` of a dense table of `entries` exceeds the limit."""
    if size > MAX_TABLE_SIZE:
        raise InputError(
            f"{owner} needs a table of {size:,} {entries}, and the limit is {MAX_TABLE_SIZE:,}. "
            "Use fewer seats, actions or states"
        )


def validate_payoffs(payoffs: ArrayLike, *, has_state_axis: bool = False) -> Floats:
    """Return `payoffs`, indexed by the state if any, the seat, and then each seat's action."""
    seat_axis = 1 if has_state_axis else 0
    if isinstance(payoffs, np.ndarray):
        validate_table_size("The game", payoffs.size, "payoffs")
    payoffs = validate_finite("payoffs", payoffs, max(count_dimensions(payoffs), seat_axis + 3))
    n_seats = payoffs.ndim - seat_axis - 1
    if payoffs.shape[seat_axis] != n_seats:
        raise InputError(
            f"payoffs has an axis for the actions of {n_seats} seats, so it must hold a table for "
            f"each of {n_seats} seats, not {payoffs.shape[seat_axis]}"
        )
    if n_seats > MAX_SEATS:
        raise InputError(f"The game has {n_seats} seats, and the limit is {MAX_SEATS}")
    return validate_payoff_range(payoffs)


def validate_payoff_range(payoffs: Floats) -> Floats:
    """Return `payoffs`. Raise InputError if one exceeds `MAX_PAYOFF` in magnitude."""
    if max(payoffs.max(), -payoffs.min()) > MAX_PAYOFF:
        raise InputError(f"Payoffs must lie within {MAX_PAYOFF:g} of zero. Rescale them")
    return payoffs


def is_seat_invariant(table: Floats, axes: Iterable[int]) -> bool:
    """Return whether `table` is unchanged by every permutation of its `axes`."""
    return all(np.allclose(table, table.swapaxes(a, b), atol=0) for a, b in pairwise(axes))


def is_symmetric_table(payoffs: Floats, seat_axis: int) -> bool:
    """Return whether permuting the players permutes their `payoffs` alike."""
    first, *others = np.moveaxis(payoffs, seat_axis, 0)
    return is_seat_invariant(first, range(seat_axis + 1, first.ndim)) and all(
        np.allclose(first, table.swapaxes(seat_axis, seat_axis + seat), atol=0)
        for seat, table in enumerate(others, 1)
    )


class _ValueObject(ABC):
    """Equality and hashing by `_key`, which arrays lack, so that games can be cache keys."""

    @property
    @abstractmethod
    def _key(self) -> Hashable: ...

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


@dataclass(frozen=True, eq=False)
class SeatView(_ValueObject):
    """A game as one player sees it, with that player's actions first.

    Attributes:
        own: The labels of the player's actions.
        other: The labels of the other player's actions.
        payoffs: Shape (2, n_own, n_other): the player's payoffs, then the other player's. None
            if they are unknown.
        seat: 0 or 1, or None if the view applies to either seat.
        named: False if the actions are unlabeled, and so match any labels by index.
        projection: In a general game, what the player responds to. `other` then holds the labels
            of its signals, and `payoffs` is None. See `core.statistics`.
        contexts: The labels of the projection's contexts, if it has any.
        cooperative_label: In a general game, the action that is cooperation, if any.
        full_game: The general game, if it is known.
    """

    own: Labels
    other: Labels
    payoffs: Floats | None = field(default=None, repr=False)
    seat: int | None = None
    named: bool = True
    projection: Projection | None = field(default=None, kw_only=True)
    contexts: Labels = field(default=(), kw_only=True)
    cooperative_label: str | None = field(default=None, kw_only=True, repr=False)
    full_game: BaseGame | None = field(default=None, kw_only=True, repr=False)

    @staticmethod
    def from_shape(own: int, other: int) -> SeatView:
        """Return a view with these numbers of unlabeled actions, and no payoffs."""
        return SeatView(make_index_labels(own), make_index_labels(other), named=False)

    @cached_property
    def _key(self) -> Hashable:
        payoffs = None if self.payoffs is None else self.payoffs.tobytes()
        general_fields = self.projection, self.contexts, self.cooperative_label, self.full_game
        return self.own, self.other, payoffs, self.seat, self.named, general_fields

    @property
    def n_contexts(self) -> int:
        return len(self.contexts) or 1

    @property
    def shape(self) -> tuple[int, int]:
        """(n_own, n_other)."""
        return len(self.own), len(self.other)

    @cached_property
    def cooperation(self) -> tuple[int, int] | None:
        """The own and the other's cooperative action, by the payoffs or else by the labels."""
        if self.shape != (2, 2):
            return None
        if self.cooperative_label in set(self.own) & set(self.other):
            return self.own.index(self.cooperative_label), self.other.index(self.cooperative_label)
        if self.payoffs is not None and (actions := _find_cooperation_by_payoffs(self.payoffs)):
            return actions
        own = _find_cooperation_by_labels(self.own)
        other = _find_cooperation_by_labels(self.other)
        return None if own is None or other is None else (own, other)

    @property
    def game(self) -> BaseGame | None:
        """The game, if the payoffs are known."""
        if self.payoffs is None:
            return self.full_game
        if self.seat == 1:
            return Game(_swap_seats(self.payoffs), (self.other, self.own) if self.named else None)
        return Game(self.payoffs, (self.own, self.other) if self.named else None)


class BaseGame(_ValueObject):
    """What every game has. Games with equal tables and labels are equal.

    Attributes:
        actions: The labels of each seat's actions.
        states: The labels of the states. A repeated game has one.
        name: The name used in messages and reports.
        named: False if the actions are unlabeled.
        payoffs: A read-only table. See `Game` and `MarkovGame` for its axes.
    """

    actions: tuple[Labels, ...]
    states: Labels
    name: str
    named: bool
    payoffs: Floats

    @property
    @abstractmethod
    def tables(self) -> GameTables:
        """The internal form, which is the same for all kinds of game."""

    @property
    @abstractmethod
    def symmetric(self) -> bool:
        """Whether all seats have the same actions, turns and payoffs."""

    @cached_property
    def n_seats(self) -> int:
        return len(self.actions)

    @property
    def n_states(self) -> int:
        return len(self.states)

    @cached_property
    def action_counts(self) -> tuple[int, ...]:
        """The number of actions of each seat."""
        return tuple(map(len, self.actions))

    @cached_property
    def is_matrix_game(self) -> bool:
        """Whether it has two seats that move at once, and no state."""
        return isinstance(self, Game) and self.n_seats == 2

    @cached_property
    def has_turns(self) -> bool:
        """Whether some seat is inactive in some state."""
        return not self.tables.active.all()

    @cached_property
    def _key(self) -> Hashable:
        # The tables of a general game can take 400 MB, so `__eq__` compares them in place.
        if self.is_matrix_game:
            return self.get_view(0)._key
        return self.actions, self.states, self.named

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, BaseGame) or self._key != other._key:
            return False
        if self.is_matrix_game:
            return True
        if type(self) is type(other):
            pairs = zip(map(np.asarray, self.tables), map(np.asarray, other.tables), strict=True)
            return all(np.array_equal(first, second) for first, second in pairs)
        are_repeated = isinstance(self, Game) and isinstance(other, Game)
        return are_repeated and np.array_equal(self.payoffs, other.payoffs)

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _views(self) -> tuple[SeatView, SeatView]:
        rows, columns = require_matrix_game(self).actions
        return (
            SeatView(rows, columns, self.payoffs, 0, self.named),
            SeatView(columns, rows, _swap_seats(self.payoffs), 1, self.named),
        )

    def get_view(self, seat: int) -> SeatView:
        """Return a matrix game as the player in `seat` sees it. Raise InputError for any other."""
        return self._views[validate_int("seat", seat, maximum=1)]

    def get_payoffs(self, seat: int) -> Floats:
        """Return the payoffs of `seat` in a matrix game, of shape (n_own, n_other)."""
        payoffs = self.get_view(seat).payoffs
        assert payoffs is not None
        return payoffs[0]

    def get_unit_payoffs(self, seat: int) -> Floats:
        """Return `get_payoffs(seat)` rescaled to the range [0, 1]."""
        return np.ascontiguousarray(rescale_to_unit(self.get_payoffs(seat)))

    def find_cooperative_label(self, seat: int) -> str | None:
        """Return the label of cooperation for `seat`, if the game is a dilemma with two actions."""
        labels = self.actions[seat]
        if self.is_matrix_game:
            actions = self.get_view(seat).cooperation
            return labels[actions[0]] if actions else None
        if self._cooperative_action is None:
            return find_cooperative_label(labels)
        return labels[self._cooperative_action]

    @cached_property
    def _cooperative_action(self) -> int | None:
        """The action that makes the first state a dilemma, for each seat against all others."""
        state = int(self.tables.initial.argmax())
        if set(self.action_counts) != {2} or not self.tables.active[state].all():
            return None
        is_own = np.eye(self.n_seats, dtype=bool)
        moves = [[np.where(is_own, own, other) for other in range(2)] for own in range(2)]
        # By the own action, the action of all other seats, and the seat.
        payoffs = self.tables.compute_payoffs(state, np.array(moves)).diagonal(axis1=2, axis2=3)
        for action in range(2):
            if all(_is_dilemma(payoffs[..., seat], action, action) for seat in range(self.n_seats)):
                return action
        return None


@dataclass(frozen=True, eq=False, init=False)
class Game(BaseGame):
    """A game in normal form, in which all seats move at once. With two it is a matrix game.

    Args:
        payoffs: Indexed by [seat][action of seat 0]...[action of the last seat], for 2 to 10
            seats.
        actions: One list of labels for all seats, or a list for each. By default the actions are
            unlabeled.
        name: The name used in messages and reports.

    Raises:
        InputError: The payoffs are not finite numbers of that shape, or the labels do not match
            the shape or are not distinct.
    """

    payoffs: Floats
    actions: tuple[Labels, ...]
    name: str
    named: bool = field(repr=False)
    states = ("0",)

    def __init__(
        self, payoffs: ArrayLike, actions: ActionLabels = None, name: str = "game"
    ) -> None:
        payoffs = validate_payoffs(payoffs)
        object.__setattr__(self, "payoffs", payoffs)
        object.__setattr__(self, "actions", validate_action_labels(actions, payoffs.shape[1:]))
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "named", actions is not None)

    def __reduce__(self) -> tuple[Callable[..., Game], tuple[object, ...]]:
        # Calling the constructor omits cached values and makes the arrays read-only again.
        return Game, (self.payoffs, self.actions if self.named else None, self.name)

    @cached_property
    def tables(self) -> GameTables:
        strides = compute_joint_strides(self.action_counts)
        return GameTables.from_stage_game(SUM, strides, self.payoffs.reshape(self.n_seats, 1, -1))

    @cached_property
    def symmetric(self) -> bool:
        return len(set(self.actions)) == 1 and is_symmetric_table(self.payoffs, seat_axis=0)


def require_game(value: object) -> BaseGame:
    """Return `value` if it is a game of any kind, and raise InputError otherwise."""
    if not isinstance(value, BaseGame):
        raise InputError(f'{value!r} is not a game. Pass one such as counterplay.game("pd")')
    return value


def require_matrix_game(value: object, feature: str = "This") -> Game:
    """Return `value` if it is a two-player matrix game. `feature` is what needs one."""
    game = require_game(value)
    if isinstance(game, Game) and game.is_matrix_game:
        return game
    difference = f"{game.n_seats} seats" if game.n_seats > 2 else "a state or turns"
    raise InputError(
        f"{feature} works only with two players who move at once, and {game.name} has {difference}"
    )


def have_same_ranking(first: Floats, second: Floats) -> bool:
    """Return whether two payoff arrays, (2, n_own, n_other), are ordinally the same game."""
    return all(
        np.array_equal(rank_dense(first_matrix), rank_dense(second_matrix))
        for first_matrix, second_matrix in zip(first, second, strict=True)
    )


def _swap_seats(payoffs: Floats) -> Floats:
    return freeze_array(payoffs[::-1].transpose(0, 2, 1), np.float64)


def _find_cooperation_by_payoffs(payoffs: Floats) -> tuple[int, int] | None:
    """Return the cooperative actions of a prisoner's dilemma, chicken or stag hunt."""
    for own, other in product(range(2), repeat=2):
        if _is_dilemma(payoffs[0], own, other) and _is_dilemma(payoffs[1].T, other, own):
            return own, other
    return None


def _is_dilemma(payoffs: Floats, own: int, other: int) -> bool:
    """Return whether one player faces a social dilemma if `own` and `other` are cooperation."""
    (reward, sucker), (temptation, punishment) = payoffs[np.ix_([own, 1 - own], [other, 1 - other])]
    gains_from_cooperation = reward > punishment and reward > sucker and temptation >= punishment
    return bool(gains_from_cooperation and (temptation > reward or punishment > sucker))


def find_cooperative_label(labels: Labels) -> str | None:
    """Return the one of two `labels` that is a word for cooperation, if the other is defection."""
    action = _find_cooperation_by_labels(labels) if len(labels) == 2 else None
    return None if action is None else labels[action]


def _find_cooperation_by_labels(labels: Labels) -> int | None:
    for action in range(2):
        if (
            labels[action].casefold() in COOPERATE_LABELS
            and labels[1 - action].casefold() in DEFECT_LABELS
        ):
            return action
    return None
