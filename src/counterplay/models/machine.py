"""The stochastic Moore machine, or input-output hidden Markov model (Bengio and Frasconi, 1995).

In state s the player draws its action from outputs[s]. The joint action, after any noise, then
determines the distribution of the next state. Classic strategies, context trees and hidden-state
models are all special cases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from counterplay.core.games import MAX_ACTIONS, BaseGame, SeatView, require_game
from counterplay.core.group_player import GroupPlayer
from counterplay.core.log import Log
from counterplay.core.player import Player
from counterplay.core.projection import ObservationSpace
from counterplay.core.rng import compute_cdf
from counterplay.core.statistics import Projection, Statistic
from counterplay.models.action_mapping import remap_machine
from counterplay.models.filtering import filter_log
from counterplay.models.fit_metadata import FitMetadata, ScoreSource
from counterplay.models.flattening import to_matrix_machine
from counterplay.models.log_sample import LogSample
from counterplay.models.model import Forecast, Model, Score
from counterplay.models.records import ClassicRecord, MachineRecord, ViewRecord
from counterplay.models.rule_tables import Rule, tabulate_rule
from counterplay.models.runtime import MachinePlayer, MachineState
from counterplay.utils.arrays import (
    Bools,
    Floats,
    Ints,
    apply_tremble,
    count_dimensions,
    freeze_array,
    validate_distributions,
    validate_finite,
    validate_indices,
)
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count
from counterplay.utils.validation import validate_float

_MIN_KNOWN_USAGE = 0.5
"""Usage is an expected count. A transition whose count rounds to 0 is unknown."""


class Inputs(Enum):
    """Which actions of the last round determine the next state, in order of parsimony."""

    NONE = "none"
    OTHER = "other"
    OWN = "own"
    BOTH = "both"

    @property
    def own(self) -> bool:
        """Whether the player's own action is an input."""
        return self in (Inputs.OWN, Inputs.BOTH)

    @property
    def other(self) -> bool:
        """Whether the other player's action is an input."""
        return self in (Inputs.OTHER, Inputs.BOTH)

    @property
    def count(self) -> int:
        """The number of actions that are inputs."""
        return [self.own, self.other].count(True)

    @property
    def description(self) -> str:
        """What the label of an edge refers to, for table headers and captions."""
        return {
            Inputs.NONE: "any move",
            Inputs.OTHER: "the other's move",
            Inputs.OWN: "its own move",
            Inputs.BOTH: "its own move/the other's",
        }[self]

    def get_shape(self, view: SeatView) -> tuple[int, int]:
        """Return the lengths of a transition table's two input axes: 1 for an ignored action."""
        return len(view.own) if self.own else 1, len(view.other) if self.other else 1


@dataclass(frozen=True, eq=False, repr=False)
class Machine(Model):
    """A stochastic Moore machine. Build one with a static method, such as `deterministic`.

    Attributes:
        opening: The initial state distribution, of shape (n_states,).
        outputs: Action probabilities, of shape (n_states, n_own). If `view` has contexts, the shape
            is (n_states, n_contexts, n_own).
        successors: Next states, of shape (n_states, n_own, n_other, n_branches). The axis of an
            ignored action has length 1, and deterministic transitions have one branch.
        chances: The probability of each entry of `successors`, of the same shape.
        view: Both players' actions, and the payoffs and seat if they are known.
        name: The strategy's name. For a fitted machine, a known strategy that behaves alike.
        metadata: What a fit reported: the source of `aliases`, `slip`, `usage` and `held_out`.
    """

    opening: Floats
    outputs: Floats
    successors: Ints
    chances: Floats
    view: SeatView
    name: str | None = None
    metadata: FitMetadata = field(default_factory=FitMetadata)

    def __post_init__(self) -> None:
        opening = validate_distributions("opening", self.opening, ndim=1)
        outputs = _validate_outputs(self.outputs, self.view)
        successors = validate_indices(
            "successors", self.successors, ndim=4, upper_bound=len(opening)
        )
        chances = validate_distributions("chances", self.chances, ndim=4)
        n_states = len(opening)
        n_own, n_other = self.view.shape
        transition_shapes = [(n_states, *inputs.get_shape(self.view)) for inputs in Inputs]
        if (
            (len(outputs), outputs.shape[-1]) != (n_states, n_own)
            or chances.shape != successors.shape
            or successors.shape[:3] not in transition_shapes
        ):
            raise InputError(
                f"With {n_states} states and {n_own} by {n_other} actions, outputs of shape "
                f"{outputs.shape} and transitions of shape {successors.shape[:3]} do not fit "
                "together"
            )
        usage_shape = (n_states, n_own, n_other)
        if self.usage is not None and self.usage.shape != usage_shape:
            raise InputError(f"usage must have shape {usage_shape}, not {self.usage.shape}")
        if self.metadata.sample:
            self.metadata.sample.validate_shape(self.view.shape)
        successors, chances = _collapse_ignored_inputs(successors, chances)
        object.__setattr__(self, "opening", opening)
        object.__setattr__(self, "outputs", outputs)
        object.__setattr__(self, "successors", successors)
        object.__setattr__(self, "chances", chances)

    @staticmethod
    def deterministic(
        outputs: ArrayLike,
        transitions: ArrayLike,
        *,
        view: SeatView | None = None,
        name: str | None = None,
    ) -> Machine:
        """Build a machine that starts in state 0 and has one action per state.

        Args:
            outputs: The action of each state, of shape (n_states,). If `view` has contexts, the
                shape may be (n_states, n_contexts).
            transitions: Next states, of shape (n_states, n_other) or (n_states, n_own, n_other).
            view: The actions' labels. By default, actions match any game's by index. In a view
                from `counterplay.build_view`, the other's actions are the signals.
            name: The strategy's name.

        Returns:
            The machine.

        Raises:
            InputError: An index is out of range, or the shapes are inconsistent.
        """
        action_limit = len(view.own) if view else MAX_ACTIONS
        has_contexts = view and view.contexts and count_dimensions(outputs) == 2
        actions = validate_indices("outputs", outputs, 2 if has_contexts else 1, action_limit)
        ndim = 3 if count_dimensions(transitions) == 3 else 2
        table = validate_indices("transitions", transitions, ndim, upper_bound=len(actions))
        n_own = len(view.own) if view else max(actions.max() + 1, table.shape[1], 2)
        return Machine.from_table(np.eye(n_own)[actions], table, view=view, name=name)

    @staticmethod
    def from_table(
        outputs: ArrayLike,
        transitions: ArrayLike,
        opening: ArrayLike | None = None,
        *,
        view: SeatView | None = None,
        name: str | None = None,
    ) -> Machine:
        """Build a machine with random actions and deterministic transitions.

        Args:
            outputs: Action probabilities, of shape (n_states, n_own).
            transitions: Next states, of shape (n_states, n_other) or (n_states, n_own, n_other).
            opening: The initial state distribution, of shape (n_states,). By default, state 0.
            view: The actions' labels. By default, actions match any game's by index.
            name: The strategy's name.

        Returns:
            The machine.

        Raises:
            InputError: A distribution or an index is invalid, or the shapes are inconsistent.
        """
        ndim = 3 if count_dimensions(transitions) == 3 else 2
        successors = validate_finite("transitions", transitions, ndim)[..., None]
        return _assemble_machine(
            outputs, successors, np.ones(successors.shape), opening, view, name
        )

    @staticmethod
    def stochastic(
        outputs: ArrayLike,
        transitions: ArrayLike,
        opening: ArrayLike | None = None,
        *,
        view: SeatView | None = None,
        name: str | None = None,
    ) -> Machine:
        """Build a machine with random actions and random transitions.

        Args:
            outputs: Action probabilities, of shape (n_states, n_own).
            transitions: Next-state probabilities, of shape (n_states, n_other, n_states) or
                (n_states, n_own, n_other, n_states).
            opening: The initial state distribution, of shape (n_states,). By default, state 0.
            view: The actions' labels. By default, actions match any game's by index.
            name: The strategy's name.

        Returns:
            The machine.

        Raises:
            InputError: A distribution is invalid, or the shapes are inconsistent.
        """
        ndim = 4 if count_dimensions(transitions) == 4 else 3
        probabilities = validate_distributions("transitions", transitions, ndim)
        n_branches = np.count_nonzero(probabilities, axis=-1).max()
        successors = np.argsort(-probabilities, axis=-1, kind="stable")[..., :n_branches]
        chances = np.take_along_axis(probabilities, successors, axis=-1)
        return _assemble_machine(outputs, successors, chances, opening, view, name)

    @staticmethod
    def from_rule(
        rule: Rule,
        game: BaseGame,
        inputs: Sequence[Statistic | str],
        *,
        seat: int = 0,
        opening: object = None,
        slip: float = 0.0,
        name: str | None = None,
    ) -> Machine:
        """Build a machine whose move is a function of the others' latest moves and the state.

        Args:
            rule: Takes the value of each input: a number if its labels are numbers, and otherwise
                a label. Returns an action, or a dictionary from actions to probabilities. An action
                is a label or a number: the nearest numeric label, or else an index.
            game: The game.
            inputs: Statistics, or their kinds, such as "min" or "state".
            seat: The machine's seat.
            opening: What it plays until it has seen its inputs, in the form of a result of `rule`.
                By default, every action with equal probability.
            slip: The probability that it plays a uniformly drawn other action instead.
            name: The strategy's name.

        Returns:
            A machine with one state, and `inputs` as its context.

        Raises:
            InputError: An input is undefined in `game`, or `rule` returns no action.
        """
        space = ObservationSpace.from_game(require_game(game), seat)
        view, policy = tabulate_rule(rule, space, inputs, opening)
        policy = apply_tremble(policy, validate_float("slip", slip))
        outputs = policy[None] if view.contexts else policy
        return Machine.from_table(outputs, [[0]], view=view, name=name)

    @staticmethod
    def from_record(record: MachineRecord) -> Machine:
        """Return the machine that `record` describes. Raise InputError if it is invalid."""
        n_states = len(record.opening)
        view = record.view.to_view()
        outputs: Any = record.outputs
        usage = None if record.usage is None else validate_finite("usage", record.usage, ndim=3)
        held_out = Score.from_record(record.held_out) if record.held_out else None
        sample = LogSample.from_record(record.sample) if record.sample else None
        return Machine(
            validate_finite("opening", record.opening, ndim=1),
            validate_finite("outputs", outputs, ndim=3 if view.contexts else 2),
            validate_indices("successors", record.successors, ndim=4, upper_bound=n_states),
            validate_finite("chances", record.chances, ndim=4),
            view,
            record.name,
            FitMetadata(
                tuple(record.aliases), record.slip, usage, held_out, sample, record.description
            ),
        )

    def to_record(self) -> MachineRecord | ClassicRecord:
        return self.to_table_record()

    def to_table_record(self) -> MachineRecord:
        """Return a record of the tables and metadata, even for a classic strategy."""
        return MachineRecord(
            ViewRecord.from_view(self.view),
            self.opening.tolist(),
            self.outputs.tolist(),
            self.successors.tolist(),
            self.chances.tolist(),
            usage=None if self.usage is None else self.usage.tolist(),
            name=self.name,
            aliases=list(self.aliases),
            slip=None if self.slip is None else float(self.slip),
            held_out=self.held_out.to_record() if self.held_out else None,
            sample=self.metadata.sample.to_record() if self.metadata.sample else None,
            description=self.description,
        )

    def __repr__(self) -> str:
        name = f" {self.name}" if self.name else ""
        states = format_count(self.n_states, "state")
        return f"<Machine{name}: {states}, inputs {self.inputs.value}>"

    def __reduce__(self) -> tuple[Callable[[], Machine], tuple[()]]:
        # Calling the constructor omits cached values and makes the arrays read-only again.
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return partial(type(self), **values), ()

    @property
    def aliases(self) -> tuple[str, ...]:
        """Known strategies, other than `name`, that also fit the log."""
        return self.metadata.aliases

    @property
    def slip(self) -> float | None:
        """The fitted error rate of the states that have one intended action."""
        return self.metadata.slip

    @property
    def description(self) -> str | None:
        """The behavior in words, if the tables were computed from a few parameters."""
        return self.metadata.description

    @property
    def usage(self) -> Floats | None:
        """Expected transition counts in the fitted log, of shape (n_states, n_own, n_other)."""
        return self.metadata.usage

    @property
    def held_out(self) -> Score | None:
        return self.metadata.held_out

    def with_metadata(self, **changes: Any) -> Self:
        """Return a copy with `changes` to `name` or to the fields of `metadata`."""
        name = changes.pop("name", self.name)
        return replace(self, name=name, metadata=replace(self.metadata, **changes))

    def with_held_out(self, source: ScoreSource) -> Self:
        """Return a copy whose `held_out` is `source`, or is computed by it on first access."""
        return replace(self, metadata=self.metadata.with_held_out(source))

    def with_sample(self, log: Log) -> Self:
        return self.with_metadata(sample=LogSample.from_log(log, self.view))

    def with_usage(self, log: Log) -> Self:
        """Return a copy whose `usage` is counted on `log`."""
        return self.with_metadata(usage=filter_log(self, log).usage)

    @property
    def n_states(self) -> int:
        return len(self.opening)

    @property
    def game(self) -> BaseGame | None:
        return self.view.game

    @property
    def seat(self) -> int | None:
        is_known = self.view.named or self.view.payoffs is not None or self.view.full_game
        return self.view.seat if is_known else None

    @property
    def policy(self) -> Floats:
        """`outputs` with a context axis in any game: shape (n_states, n_contexts, n_own)."""
        return self.outputs.reshape(self.n_states, self.view.n_contexts, -1)

    @property
    def projection(self) -> Projection | None:
        return self.view.projection

    def choose_projection(self, space: ObservationSpace) -> Projection:
        if self.projection is not None:
            return self.projection
        is_by_index = not (self.view.named or self.is_portable)
        return space.choose_default_projection(len(self.view.other) if is_by_index else None)

    @property
    def inputs(self) -> Inputs:
        """Which actions of the last round determine the next state."""
        _, n_own, n_other, _ = self.successors.shape
        if n_own > 1:
            return Inputs.BOTH if n_other > 1 else Inputs.OWN
        return Inputs.OTHER if n_other > 1 else Inputs.NONE

    @property
    def ignored_axes(self) -> tuple[int, ...]:
        """The axes of `successors` and `usage` whose action is not an input."""
        return tuple(axis for axis in (1, 2) if self.successors.shape[axis] == 1)

    @property
    def hidden(self) -> bool:
        """Whether some transition is random."""
        return self.successors.shape[-1] > 1

    @property
    def is_deterministic(self) -> bool:
        """Whether the initial state, the actions and the transitions are all deterministic."""
        return bool(
            np.count_nonzero(self.opening) == 1
            and np.count_nonzero(self.outputs) == self.n_states * self.view.n_contexts
            and not self.hidden
        )

    @property
    def is_portable(self) -> bool:
        """Whether the tables are rebuilt for each game, as a classic strategy's are."""
        return False

    @property
    def table(self) -> Ints:
        """The most probable next state, of shape (n_states, n_own, n_other)."""
        modes = np.take_along_axis(self.successors, self.chances.argmax(-1)[..., None], axis=-1)
        return np.broadcast_to(modes[..., 0], (self.n_states, *self.view.shape))

    @property
    def branches(self) -> tuple[Ints, Floats]:
        """`successors` and `chances`, broadcast to (n_states, n_own, n_other, n_branches)."""
        shape = (self.n_states, *self.view.shape, self.successors.shape[-1])
        return np.broadcast_to(self.successors, shape), np.broadcast_to(self.chances, shape)

    @property
    def transitions(self) -> Floats:
        """Dense probabilities, (n_states, n_own, n_other, n_states). Ignored axes have length 1."""
        dense = np.zeros((*self.successors.shape[:3], self.n_states))
        np.add.at(dense, (*np.indices(self.successors.shape)[:3], self.successors), self.chances)
        return dense

    @property
    def transition_counts(self) -> Floats:
        """The fitted log's evidence for each transition, of shape (n_states, n_own, n_other).

        Counts are pooled over an ignored action. They are infinite without `usage`.
        """
        shape = (self.n_states, *self.view.shape)
        if self.usage is None:
            return np.full(shape, np.inf)
        pooled_counts = self.usage.sum(self.ignored_axes, keepdims=True)
        # A fit may ignore the other's action only because that action never varied.
        tried_counts = self.usage.sum(axis=1, keepdims=True)
        return np.broadcast_to(np.minimum(pooled_counts, tried_counts), shape)

    @property
    def unknown(self) -> Bools:
        """Which transitions the fitted log never took, of shape (n_states, n_own, n_other)."""
        return self.transition_counts < _MIN_KNOWN_USAGE

    def to_fixed(self) -> Machine:
        """Return a machine with the present tables that is not rebuilt for other games."""
        return self

    def list_components(self) -> list[tuple[str, Machine]]:
        return [("", self)]

    def _build_machine(self, view: SeatView) -> Machine:
        if view == self.view:
            return self
        if self.projection is not None and view.projection is None:
            return to_matrix_machine(self, view)
        return remap_machine(self, view)

    def compute_forecast(self, log: Log) -> Forecast:
        return filter_log(self, log).forecast

    def create_player(self, seed: int | None) -> Player:
        """Return a new player for this machine's own `view`. None draws a new `seed`."""
        return MachinePlayer(self, seed)

    def create_group_player(self, space: ObservationSpace, seed: int | None) -> GroupPlayer:
        """Return a new player in a general game. This machine's `view` must be that of `space`."""
        from counterplay.models.group_runtime import MachineGroupPlayer  # slow to import

        return MachineGroupPlayer(self, space, seed)

    @cached_property
    def opening_cdf(self) -> Floats:
        """The cumulative form of `opening`, from which every player samples its initial state."""
        return compute_cdf(self.opening)

    @cached_property
    def player_state(self) -> MachineState:
        """The flat tables that all players of this machine share."""
        return MachineState.from_tables(self.policy, self.successors, self.chances)


def _validate_outputs(outputs: ArrayLike, view: SeatView | None) -> Floats:
    """Return `outputs` with a context axis exactly if `view` has contexts."""
    if not (view and view.contexts):
        return validate_distributions("outputs", outputs, ndim=2)
    if count_dimensions(outputs) != 3:  # they are the same in every context
        outputs = validate_distributions("outputs", outputs, ndim=2)
        return freeze_array(outputs[:, None].repeat(view.n_contexts, axis=1), np.float64)
    outputs = validate_distributions("outputs", outputs, ndim=3)
    if outputs.shape[1] != view.n_contexts:
        raise InputError(f"outputs must have {view.n_contexts} contexts, not {outputs.shape[1]}")
    return outputs


def _collapse_ignored_inputs(successors: Ints, chances: Floats) -> tuple[Ints, Floats]:
    """Reduce to length 1 each input axis along which the transitions are constant."""
    for axis in (1, 2):
        first_successors = successors.take([0], axis)
        first_chances = chances.take([0], axis)
        if (successors == first_successors).all() and (chances == first_chances).all():
            successors = freeze_array(first_successors, np.int32)
            chances = freeze_array(first_chances, np.float64)
    return successors, chances


def _assemble_machine(
    outputs: ArrayLike,
    successors: Floats | Ints,
    chances: Floats,
    opening: ArrayLike | None,
    view: SeatView | None,
    name: str | None,
) -> Machine:
    """Supply the own-action axis, `opening` and `view` where they are absent."""
    outputs = _validate_outputs(outputs, view)
    n_states, *_, n_own = outputs.shape
    if successors.ndim == 3:
        successors = successors[:, None]
        chances = chances[:, None]
    if opening is None:
        opening = np.eye(1, n_states)[0]
    return Machine(
        validate_finite("opening", opening, ndim=1),
        outputs,
        validate_indices("transitions", successors, ndim=4, upper_bound=n_states),
        chances,
        view or SeatView.from_shape(n_own, successors.shape[2]),
        name,
    )
