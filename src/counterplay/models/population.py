"""A finite mixture of machines: each subject is one of a few types.

The posterior over types is updated after each of the subject's moves. Within one match, that is
equivalent to filtering the disjoint union of the types, which is the form used for play and
planning, except that a type is not pruned by an impossible move and can recover from it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import cycle
from string import ascii_uppercase
from typing import Self

import numpy as np

from counterplay._jit import jit_kernel
from counterplay.core.games import BaseGame, SeatView
from counterplay.core.history_features import order_by_subject
from counterplay.core.log import MISSING, Log
from counterplay.core.statistics import Projection
from counterplay.models.action_mapping import map_actions
from counterplay.models.classic_strategies import restore_machine
from counterplay.models.fit_metadata import FitMetadata, ScoreSource
from counterplay.models.history_logit import Habits
from counterplay.models.log_sample import LogSample
from counterplay.models.machine import Machine
from counterplay.models.model import Forecast, Model, Score
from counterplay.models.operators import MIN_LIKELIHOOD
from counterplay.models.ordinal_habits import OrdinalHabits
from counterplay.models.records import PopulationRecord
from counterplay.models.state_graph import format_distribution
from counterplay.utils.arrays import (
    Floats,
    Ints,
    concatenate_ranges,
    validate_distributions,
    validate_finite,
)
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float

_MIN_RELATIVE_WEIGHT = 1e-200
"""The floor on a type's posterior relative to its share, so that underflow cannot exclude it."""


@dataclass(frozen=True, eq=False, repr=False)
class Population(Model):
    """A mixture of machines that describes many subjects.

    Attributes:
        types: The machines.
        shares: The prior probability of each type, of shape (n_types,).
        persistence: The probability that a subject keeps their type for their next match. The
            type is otherwise redrawn from `shares`.
        habits: A per-subject correction of the predictions. It does not affect play or planning.
        metadata: What a fit reported: the source of `held_out`.
    """

    types: tuple[Machine, ...]
    shares: Floats
    persistence: float = field(default=1.0, kw_only=True)
    habits: Habits | OrdinalHabits | None = field(default=None, kw_only=True)
    metadata: FitMetadata = field(default_factory=FitMetadata, kw_only=True)

    def __post_init__(self) -> None:
        types = tuple(self.types)
        shares = validate_distributions("shares", self.shares, ndim=1)
        if len(types) != len(shares) or not all(isinstance(item, Machine) for item in types):
            raise InputError(f"types must hold a machine for each share, {len(shares)} in all")
        validate_float("persistence", self.persistence)
        if len({machine.projection for machine in types} - {None}) > 1:
            raise InputError("The types of a population must have the same projection")
        if self.habits:
            self.habits.validate_shape(types[0].view.shape)
        if self.metadata.sample:
            self.metadata.sample.validate_shape(types[0].view.shape)
        object.__setattr__(self, "types", types)
        object.__setattr__(self, "shares", shares)

    @staticmethod
    def from_record(record: PopulationRecord) -> Population:
        """Return the population that `record` describes. Raise InputError if it is invalid."""
        held_out = Score.from_record(record.held_out) if record.held_out else None
        sample = LogSample.from_record(record.sample) if record.sample else None
        return Population(
            tuple(map(restore_machine, record.types)),
            validate_finite("shares", record.shares, ndim=1),
            persistence=record.persistence,
            habits=_restore_habits(record),
            metadata=FitMetadata(validation=held_out, sample=sample),
        )

    def to_record(self) -> PopulationRecord:
        return PopulationRecord(
            [machine.to_record() for machine in self.types],
            self.shares.tolist(),
            float(self.persistence),
            self.habits.to_record() if isinstance(self.habits, Habits) else None,
            self.held_out.to_record() if self.held_out else None,
            self.metadata.sample.to_record() if self.metadata.sample else None,
            self.habits.weights.tolist() if isinstance(self.habits, OrdinalHabits) else None,
        )

    def __repr__(self) -> str:
        return f"<Population: {len(self.types)} types, {self.n_states} states>"

    def __reduce__(self) -> tuple[Callable[[], Population], tuple[()]]:
        # Calling the constructor omits cached values and makes the arrays read-only again.
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return partial(Population, **values), ()

    @property
    def n_states(self) -> int:
        return sum(machine.n_states for machine in self.types)

    @property
    def held_out(self) -> Score | None:
        return self.metadata.held_out

    @property
    def game(self) -> BaseGame | None:
        return self.types[0].game

    @property
    def seat(self) -> int | None:
        return self.types[0].seat

    @property
    def projection(self) -> Projection | None:
        projections = (machine.projection for machine in self.types)
        return next((projection for projection in projections if projection is not None), None)

    def with_held_out(self, source: ScoreSource) -> Population:
        """Return a copy whose `held_out` is `source`, or is computed by it on first access."""
        return replace(self, metadata=self.metadata.with_held_out(source))

    def with_sample(self, log: Log) -> Self:
        sample = LogSample.from_log(log, self.types[0].view)
        return replace(self, metadata=replace(self.metadata, sample=sample))

    def list_components(self) -> list[tuple[str, Machine]]:
        return [
            (f"{letter} ({share:.0%}, {_describe_type(machine)})", machine)
            for letter, share, machine in zip(cycle(ascii_uppercase), self.shares, self.types)
        ]

    def _build_machine(self, view: SeatView) -> Machine:
        sample = self.metadata.sample
        if sample:
            sample = sample.remap_actions(self.types[0].view, view)
        machines = [machine.to_machine(view) for machine in self.types]
        return _build_union(machines, self.shares, sample)

    def _split_log(self, log: Log) -> list[Log]:
        # A subject's posterior carries over when they change seats.
        return log.split_by_view()

    def compute_forecast(self, log: Log) -> Forecast:
        log = self.project_log(log)
        view = next((machine.view for machine in self.types if not machine.is_portable), log.view)
        order, is_first_move = order_by_subject(log)
        log_order = np.argsort(concatenate_ranges(log.offsets[order], log.lengths[order]))
        log = log.take_trajectories(order)
        forecasts = [machine.to_machine(view).compute_forecast(log) for machine in self.types]

        chosen = np.array(forecasts[0].chosen)
        persistence = np.where(log.rounds == 0, self.persistence, 1.0)
        persistence[is_first_move] = 0.0
        probabilities = np.zeros_like(forecasts[0].probabilities)
        modal_types = np.zeros(log.n_moves, dtype=int)
        type_probabilities = np.array([forecast.probabilities for forecast in forecasts])
        _mix_forecasts(
            type_probabilities, chosen, persistence, self.shares, probabilities, modal_types
        )
        if isinstance(self.habits, OrdinalHabits):
            probabilities = self.habits.predict(log, view, is_first_move, probabilities)
        elif self.habits:
            probabilities = self.habits.predict(_remap_log(log, view), is_first_move, probabilities)

        state_offsets = np.cumsum([0, *(machine.n_states for machine in self.types)])
        type_states = np.array([forecast.states for forecast in forecasts])
        states = state_offsets[modal_types] + type_states[modal_types, np.arange(log.n_moves)]
        return Forecast(probabilities[log_order], states[log_order], chosen[log_order], view.own)


@jit_kernel
def _mix_forecasts(
    type_probabilities: Floats,
    chosen: Ints,
    persistence: Floats,
    shares: Floats,
    probabilities: Floats,
    modal_types: Ints,
) -> None:
    """Average `type_probabilities`, (n_types, n_moves, n_actions), by the posterior over types.

    Before move t the type is kept with probability `persistence[t]`, and otherwise redrawn.
    `probabilities` and `modal_types` receive the results, and must be zero on entry.
    """
    n_types, n_moves, n_actions = type_probabilities.shape
    belief = np.zeros(n_types, np.float64)  # unnormalized
    belief_sum = 1.0
    for t in range(n_moves):
        scale = persistence[t] / belief_sum
        belief_sum = 0.0
        max_weight = 0.0
        for k in range(n_types):
            weight = scale * belief[k] + (1 - persistence[t]) * shares[k]
            if weight > max_weight:
                max_weight = weight
                modal_types[t] = k
            for action in range(n_actions):
                probabilities[t, action] += weight * type_probabilities[k, t, action]
            if chosen[t] != MISSING:
                weight *= max(type_probabilities[k, t, chosen[t]], MIN_LIKELIHOOD)
            belief[k] = max(weight, _MIN_RELATIVE_WEIGHT * shares[k])
            belief_sum += belief[k]


def _restore_habits(record: PopulationRecord) -> Habits | OrdinalHabits | None:
    if record.ordinal_habits is not None:
        return OrdinalHabits(validate_finite("ordinal_habits", record.ordinal_habits, ndim=1))
    return Habits.from_record(record.habits) if record.habits else None


def _describe_type(machine: Machine) -> str:
    if machine.description:
        return machine.description
    if machine.n_states == 1 and not (machine.name or machine.view.contexts):
        return f"plays {format_distribution(machine.outputs[0], machine.view.own, max_count=2)}"
    return machine.name or f"{machine.n_states} states"


def _remap_log(log: Log, view: SeatView) -> Log:
    """Return `log` indexed by the actions of `view`. Other actions become missing moves."""
    own_map, other_map = (np.r_[action_map, MISSING] for action_map in map_actions(log.view, view))
    return replace(
        log,
        chosen=own_map[log.chosen],
        own=own_map[log.own],
        other=other_map[log.other],
        seat=np.zeros_like(log.seat),
        actions=(view.own, view.other),
        game=None,
        observations=None,
        projected_view=None,
        covariates={},
    )


def _build_union(machines: list[Machine], shares: Floats, sample: LogSample | None) -> Machine:
    """Return the disjoint union of `machines`, whose initial state selects one by `shares`."""
    n_branches = max(machine.successors.shape[-1] for machine in machines)
    successors = []
    chances = []
    state_offset = 0
    for machine in machines:
        padding = [(0, 0)] * 3 + [(0, n_branches - machine.successors.shape[-1])]
        successors.append(np.pad(machine.branches[0], padding) + state_offset)
        chances.append(np.pad(machine.branches[1], padding))
        state_offset += machine.n_states
    openings = [share * machine.opening for share, machine in zip(shares, machines, strict=True)]
    usages = [machine.usage for machine in machines if machine.usage is not None]
    usage = np.concatenate(usages) if len(usages) == len(machines) else None
    return Machine(
        np.concatenate(openings),
        np.concatenate([machine.outputs for machine in machines]),
        np.concatenate(successors),
        np.concatenate(chances),
        machines[0].view,
        metadata=FitMetadata(usage=usage, sample=sample),
    )
