"""A model for each seat of an asymmetric game."""

from dataclasses import dataclass, replace
from typing import Self

from counterplay.core.games import BaseGame, SeatView
from counterplay.core.log import Log
from counterplay.core.projection import ObservationSpace
from counterplay.core.statistics import Projection
from counterplay.models.classic_strategies import restore_machine
from counterplay.models.machine import Machine
from counterplay.models.model import Forecast, Model, Score
from counterplay.models.population import Population
from counterplay.models.records import ModelRecord, PerSeatRecord, PopulationRecord
from counterplay.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class PerSeatModel(Model):
    """A model that delegates to a separate model in each seat.

    Attributes:
        seats: The model of each seat.
    """

    seats: tuple[Model, ...]

    @staticmethod
    def from_record(record: PerSeatRecord) -> PerSeatModel:
        """Return the model that `record` describes. Raise InputError if it is invalid."""
        return PerSeatModel(tuple(map(restore_model, record.seats)))

    def to_record(self) -> PerSeatRecord:
        return PerSeatRecord([model.to_record() for model in self.seats])

    @property
    def n_states(self) -> int:
        return sum(model.n_states for model in self.seats)

    @property
    def held_out(self) -> Score | None:
        scores = [model.held_out for model in self.seats if model.held_out]
        return Score.from_scores(scores) if scores else None

    @property
    def game(self) -> BaseGame | None:
        return next((model.game for model in self.seats if model.game), None)

    def with_sample(self, log: Log) -> Self:
        seats = tuple(
            model.with_sample(log.select(seat=seat)) if seat in log.seats else model
            for seat, model in enumerate(self.seats)
        )
        return replace(self, seats=seats)

    def list_components(self) -> list[tuple[str, Machine]]:
        return [
            (f"seat {seat}, {title}" if title else f"seat {seat}", machine)
            for seat, model in enumerate(self.seats)
            for title, machine in model.list_components()
        ]

    def _build_machine(self, view: SeatView) -> Machine:
        return self._select_model(view.seat).to_machine(view)

    def to_seated_machine(self, game: BaseGame, seat: int) -> Machine:
        return self._select_model(seat).to_seated_machine(game, seat)

    def compute_forecast(self, log: Log) -> Forecast:
        return self._select_log_model(log).compute_forecast(log)

    def choose_projection(self, space: ObservationSpace) -> Projection:
        return self._select_model(space.seat).choose_projection(space)

    def project_log(self, log: Log) -> Log:
        if log.observations is None and all(model.projection is None for model in self.seats):
            return log
        return self._select_log_model(log).project_log(log)

    def _select_log_model(self, log: Log) -> Model:
        return self._select_model(log.seats[0] if len(log.seats) == 1 else None)

    def _select_model(self, seat: int | None) -> Model:
        if seat is None or not 0 <= seat < len(self.seats):
            raise InputError(
                "This model plays differently in each seat. Choose a seat from 0 to "
                f"{len(self.seats) - 1}"
            )
        return self.seats[seat]


def restore_model(record: ModelRecord) -> Model:
    """Return the model that `record` describes. A seat can hold a model of any kind."""
    match record:
        case PerSeatRecord():
            return PerSeatModel.from_record(record)
        case PopulationRecord():
            return Population.from_record(record)
        case _:
            return restore_machine(record)
