"""Games with an observed state and turns, and symmetric games that are too large for a table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce

import numpy as np
from numpy.typing import ArrayLike

from counterplay.core.game_tables import REDUCTIONS, SUM, GameTables, compute_joint_strides
from counterplay.core.games import (
    MAX_SEATS,
    ActionLabels,
    BaseGame,
    Game,
    Labels,
    is_seat_invariant,
    is_symmetric_table,
    make_index_labels,
    validate_action_labels,
    validate_payoff_range,
    validate_payoffs,
    validate_table_size,
)
from counterplay.utils.arrays import (
    Bools,
    Floats,
    count_dimensions,
    freeze_array,
    validate_distributions,
    validate_finite,
    validate_indices,
)
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int


@dataclass(frozen=True, eq=False, init=False)
class MarkovGame(BaseGame):
    """A stochastic game (Shapley, 1953) whose state every seat observes before it moves.

    Args:
        payoffs: Indexed by [state][seat][action of seat 0]...[action of the last seat].
        transitions: The probability of each next state, indexed by [state][action of seat 0]...
            [action of the last seat][next state], or by [state][next state] if the actions have
            no effect on it.
        initial: The distribution of the first state, of shape (n_states,). By default, state 0.
        active: Whether each seat moves in each state, of shape (n_states, n_seats). By default
            all do. `payoffs` and `transitions` treat an inactive seat as playing action 0.
        actions: One list of labels for all seats, or a list for each.
        states: The labels of the states.
        name: The name used in messages and reports.

    Raises:
        InputError: If a table is invalid or too large, or the shapes do not fit together.
    """

    payoffs: Floats = field(repr=False)
    transitions: Floats = field(repr=False)
    initial: Floats = field(repr=False)
    active: Bools = field(repr=False)
    actions: tuple[Labels, ...]
    states: Labels
    name: str
    named: bool = field(repr=False)

    def __init__(
        self,
        payoffs: ArrayLike,
        transitions: ArrayLike,
        initial: ArrayLike | None = None,
        active: ArrayLike | None = None,
        *,
        actions: ActionLabels = None,
        states: Sequence[str] | None = None,
        name: str = "game",
    ) -> None:
        payoffs = validate_payoffs(payoffs, has_state_axis=True)
        n_states, n_seats, *action_counts = payoffs.shape
        if initial is None:
            initial = np.eye(1, n_states)[0]
        if active is None:
            active = np.ones((n_states, n_seats))
        if isinstance(transitions, np.ndarray):
            validate_table_size("The game", transitions.size, "transition probabilities")
        ndim = 2 if count_dimensions(transitions) == 2 else n_seats + 2
        tables = {
            "transitions": validate_distributions("transitions", transitions, ndim),
            "initial": validate_distributions("initial", initial, ndim=1),
            "active": freeze_array(validate_indices("active", active, 2, upper_bound=2), np.bool_),
        }
        expected_shapes = {
            "transitions": (n_states, *(action_counts if ndim > 2 else ()), n_states),
            "initial": (n_states,),
            "active": (n_states, n_seats),
        }
        for key, table in tables.items():
            if table.shape != expected_shapes[key]:
                raise InputError(
                    f"With payoffs of shape {payoffs.shape}, {key} must have shape "
                    f"{expected_shapes[key]}, not {table.shape}"
                )
            object.__setattr__(self, key, table)
        state_labels = make_index_labels(n_states) if states is None else tuple(map(str, states))
        distinct_labels = {label.casefold() for label in state_labels if label}
        if len(state_labels) != n_states or len(distinct_labels) != n_states:
            raise InputError(f"states must be {n_states:,} distinct, non-empty labels")
        if not self.active.any(axis=0).all():
            idle_seat = int(self.active.any(axis=0).argmin())
            raise InputError(f"Each seat must be active in some state, and seat {idle_seat} is not")
        object.__setattr__(self, "payoffs", payoffs)
        object.__setattr__(self, "actions", validate_action_labels(actions, action_counts))
        object.__setattr__(self, "states", state_labels)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "named", actions is not None)

    def __reduce__(self) -> tuple[Callable[..., MarkovGame], tuple[object, ...]]:
        actions = self.actions if self.named else None
        constructor = partial(MarkovGame, actions=actions, states=self.states, name=self.name)
        return constructor, (self.payoffs, self.transitions, self.initial, self.active)

    @cached_property
    def tables(self) -> GameTables:
        transitions = self.transitions.reshape(self.n_states, -1, self.n_states)
        n_branches = np.count_nonzero(transitions, axis=-1).max()
        successors = np.argsort(transitions == 0, axis=-1, kind="stable")[..., :n_branches]
        return GameTables(
            reduction=SUM,
            strides=freeze_array(compute_joint_strides(self.action_counts), np.int64),
            payoffs=self.payoffs.reshape(self.n_states, self.n_seats, 1, -1),
            successors=freeze_array(successors, np.int32),
            chances=freeze_array(np.take_along_axis(transitions, successors, -1), np.float64),
            initial=self.initial,
            active=self.active,
        )

    @cached_property
    def symmetric(self) -> bool:
        if len(set(self.actions)) > 1 or (self.active != self.active[:, :1]).any():
            return False
        seat_axes = range(1, self.transitions.ndim - 1)
        return is_symmetric_table(self.payoffs, 1) and is_seat_invariant(
            self.transitions, seat_axes
        )


class AggregativeGame(Game):
    """A symmetric game in which a payoff depends on the own action and one aggregate of all.

    Args:
        n_seats: The number of seats, at least 3.
        reduction: SUM, MIN or MAX, of the indices of all seats' actions.
        payoffs: Shape (n_actions, n_outcomes), by the own action and that aggregate.
        actions: The labels of the actions.
        name: The name used in messages and reports.
    """

    def __init__(
        self, n_seats: int, reduction: int, payoffs: ArrayLike, actions: ActionLabels, name: str
    ) -> None:
        n_seats = validate_int("seats", n_seats, 3, MAX_SEATS)
        payoffs = _validate_aggregative_payoffs(n_seats, reduction, payoffs)
        labels = validate_action_labels(actions, [len(payoffs)] * n_seats)
        if len(set(labels)) > 1:
            raise InputError("In a game with an aggregate, all seats must have the same actions")
        tables = GameTables.from_stage_game(reduction, np.ones(n_seats, np.int64), payoffs[None])
        object.__setattr__(self, "tables", tables)
        object.__setattr__(self, "actions", labels)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "named", actions is not None)

    def __reduce__(self) -> tuple[Callable[..., Game], tuple[object, ...]]:
        actions = self.actions if self.named else None
        payoffs = self.tables.payoffs[0, 0]
        return AggregativeGame, (self.n_seats, self.tables.reduction, payoffs, actions, self.name)

    def __repr__(self) -> str:
        return f"<Game {self.name}: {self.n_seats} seats>"

    @cached_property
    def payoffs(self) -> Floats:  # type: ignore[override]
        """The dense table of `Game`. Raises InputError if it would be too large."""
        validate_table_size(self.name, self.n_seats * math.prod(self.action_counts), "payoffs")
        actions = np.indices(self.action_counts, sparse=True)
        outcomes = reduce(REDUCTIONS[self.tables.reduction], actions)
        return freeze_array([self.tables.payoffs[0, 0, own, outcomes] for own in actions], float)

    @property
    def symmetric(self) -> bool:
        return True


def make_aggregative_game(
    n_seats: int, reduction: int, payoffs: ArrayLike, actions: ActionLabels, name: str
) -> Game:
    """Return an `AggregativeGame` or, with two seats, the equivalent matrix game."""
    if validate_int("seats", n_seats, 2, MAX_SEATS) > 2:
        return AggregativeGame(n_seats, reduction, payoffs, actions, name)
    payoffs = _validate_aggregative_payoffs(n_seats, reduction, payoffs)
    own, other = np.indices((len(payoffs),) * 2)
    matrix = payoffs[own, REDUCTIONS[reduction](own, other)]
    return Game([matrix, matrix.T], actions, name)


def _validate_aggregative_payoffs(n_seats: int, reduction: int, payoffs: ArrayLike) -> Floats:
    payoffs = validate_payoff_range(validate_finite("payoffs", payoffs, ndim=2))
    n_actions, n_outcomes = payoffs.shape
    max_outcome = REDUCTIONS[reduction].reduce([n_actions - 1] * n_seats)
    if n_outcomes != max_outcome + 1:
        raise InputError(
            f"With {n_seats} seats and {n_actions} actions, each row of payoffs needs an entry for "
            f"each aggregate from 0 to {max_outcome}, not {n_outcomes} entries"
        )
    return payoffs
