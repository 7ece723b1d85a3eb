"""The interface of every model: prediction, scoring, play, saving and drawing."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from counterplay.core.games import BaseGame, Labels, SeatView, require_game
from counterplay.core.group_player import GroupPlayer
from counterplay.core.log import MISSING, Log, require_log
from counterplay.core.player import Player, get_strategy_name
from counterplay.core.projection import ObservationSpace, project_log
from counterplay.core.rng import resolve_player_seed
from counterplay.core.statistics import Projection
from counterplay.diagrams import graphviz
from counterplay.diagrams.state_graph import StateGraph
from counterplay.models.record_io import write_record
from counterplay.models.records import ModelRecord, ScoreRecord
from counterplay.models.state_graph import build_subgraph
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError

if TYPE_CHECKING:
    from counterplay.models.machine import Machine

_TIE_TOLERANCE = 1e-12
"""Probabilities that differ by less than this differ only by rounding, and count as tied."""


@dataclass(frozen=True)
class Score:
    """How well a model predicts the moves of a log.

    Attributes:
        log_loss: Mean negative log-likelihood in nats per move. Infinite if a move had
            probability 0.
        accuracy: The fraction of moves that were the most probable action. A tie among k
            actions counts as 1/k.
        moves: The number of moves scored. Missing moves are not scored.
    """

    log_loss: float
    accuracy: float
    moves: int

    @staticmethod
    def from_probabilities(probabilities: Floats, chosen: Ints) -> Score:
        """Score predictions of shape (n_moves, n_actions) against `chosen`, of shape (n_moves,)."""
        observed = np.flatnonzero(chosen != MISSING)
        if not len(observed):
            return Score(np.nan, np.nan, 0)
        likelihoods = probabilities[observed, chosen[observed]]
        # Column by column, because NumPy is slow to reduce a short last axis.
        columns = [column[observed] for column in probabilities.T]
        tie_threshold = np.maximum.reduce(columns) - _TIE_TOLERANCE
        tie_counts = np.count_nonzero([column >= tie_threshold for column in columns], axis=0)
        accuracy = np.where(likelihoods >= tie_threshold, 1 / tie_counts, 0.0).mean()
        with np.errstate(divide="ignore"):
            log_loss = 0.0 - np.log(likelihoods).mean()  # Negation alone could give -0.0.
        return Score(float(log_loss), float(accuracy), len(observed))

    @staticmethod
    def from_scores(scores: list[Score]) -> Score:
        """Return the mean of `scores`, weighted by their numbers of moves."""
        scores = [score for score in scores if score.moves]
        if not scores:
            raise InputError("Every move is missing, so there is nothing to score")
        move_counts = [score.moves for score in scores]
        metrics = [(score.log_loss, score.accuracy) for score in scores]
        log_loss, accuracy = np.average(metrics, axis=0, weights=move_counts)
        return Score(float(log_loss), float(accuracy), sum(move_counts))

    @staticmethod
    def from_record(record: ScoreRecord) -> Score:
        log_loss = math.inf if record.log_loss is None else record.log_loss
        return Score(log_loss, record.accuracy, record.moves)

    def to_record(self) -> ScoreRecord:
        return ScoreRecord(self.log_loss, self.accuracy, self.moves)


class Forecast(NamedTuple):
    """One-step-ahead predictions for a log.

    Attributes:
        probabilities: Shape (n_moves, n_actions). Each row depends on earlier rounds only.
        states: The most probable state before each move, of shape (n_moves,).
        chosen: The column of each observed move, or MISSING, of shape (n_moves,).
        actions: The label of each column.
    """

    probabilities: Floats
    states: Ints
    chosen: Ints
    actions: Labels

    @property
    def log_likelihood(self) -> float:
        """The total over the moves that are not missing."""
        observed = np.flatnonzero(self.chosen != MISSING)
        with np.errstate(divide="ignore"):
            return float(np.log(self.probabilities[observed, self.chosen[observed]]).sum())


class Model(ABC):
    """A description of a player that predicts logs, plays matches and can be planned against."""

    @property
    @abstractmethod
    def n_states(self) -> int:
        """The total number of states."""

    @property
    @abstractmethod
    def held_out(self) -> Score | None:
        """The cross-validation score of the method that fitted this model, if it was fitted."""

    @property
    @abstractmethod
    def game(self) -> BaseGame | None:
        """The game that the model was fitted in, if the payoffs were known."""

    @property
    def seat(self) -> int | None:
        """The single seat that the model was fitted in, if that is known."""
        return None

    @property
    def projection(self) -> Projection | None:
        """What the model responds to, if it was made for a general game."""
        return None

    def choose_projection(self, space: ObservationSpace) -> Projection:
        """Return what the model responds to in `space`: its own projection, or the default."""
        return space.choose_default_projection() if self.projection is None else self.projection

    def project_log(self, log: Log) -> Log:
        """Return `log` as the model observes it. Its seats must have a single view."""
        if self.projection is None and (log.projected_view or not log.observations):
            return log
        return project_log(log, self.choose_projection(ObservationSpace.from_log(log)))

    def to_seated_machine(self, game: BaseGame, seat: int) -> Machine:
        """Return `to_machine` for the model's view of any `game` from `seat`."""
        if require_game(game).is_matrix_game:
            return self.to_machine(game.get_view(seat))
        space = ObservationSpace.from_game(game, seat)
        return self.to_machine(space.build_view(self.choose_projection(space)))

    @abstractmethod
    def list_components(self) -> list[tuple[str, Machine]]:
        """Return (title, machine) for each machine in the model. A sole machine's title is ""."""

    @abstractmethod
    def with_sample(self, log: Log) -> Self:
        """Return a copy that keeps a sample of `log`, as the evidence for best responses to it."""

    @abstractmethod
    def to_record(self) -> ModelRecord:
        """Return the content of the model's file."""

    def to_machine(self, view: SeatView) -> Machine:
        """Return this model as one machine whose actions are exactly those of `view`.

        Args:
            view: The game from the model's seat, such as `game.get_view(0)`.

        Raises:
            InputError: The model's actions do not correspond to those of `view`.
        """
        machine = self._machines_by_seat.get(view.seat)
        if machine is None or machine.view != view:
            machine = self._machines_by_seat[view.seat] = self._build_machine(view)
        return machine

    @cached_property
    def _machines_by_seat(self) -> dict[int | None, Machine]:
        """The cache of `to_machine`, which tournaments call for every match."""
        return {}

    @abstractmethod
    def _build_machine(self, view: SeatView) -> Machine:
        """Compute `to_machine` without the cache."""

    @abstractmethod
    def compute_forecast(self, log: Log) -> Forecast:
        """Return predictions for a log with a single view, with a column per model action."""

    def compute_forecasts(self, log: Log) -> list[tuple[Ints, Forecast]]:
        """Return (move indices, forecast) for each part of `log` that is predicted separately."""
        parts = self._split_log(log)
        if len(parts) == 1:
            return [(np.arange(log.n_moves), self.compute_forecast(log))]
        seats = log.repeat_per_move(log.seat)
        return [
            (np.flatnonzero(seats == part.seats[0]), self.compute_forecast(part)) for part in parts
        ]

    def _split_log(self, log: Log) -> list[Log]:
        """Return the parts of `log` to predict separately: one per seat."""
        return [log.select(seat=seat) for seat in log.seats]

    def predict(self, log: Log, player: str | None = None) -> Floats:
        """Predict each move of a log from the rounds before it.

        Args:
            log: The moves to predict.
            player: The player to predict. None selects all that the log describes.

        Returns:
            Probabilities of shape (n_moves, n_actions). Rows are in the order of the log, and
            columns in the order of the model's actions.
        """
        log = require_log(log).select(player)
        forecasts = self.compute_forecasts(log)
        if len(forecasts) == 1:
            return forecasts[0][1].probabilities
        n_actions = max(len(forecast.actions) for _, forecast in forecasts)
        probabilities = np.zeros((log.n_moves, n_actions))
        for move_indices, forecast in forecasts:
            probabilities[move_indices, : len(forecast.actions)] = forecast.probabilities
        return probabilities

    def score(self, log: Log, player: str | None = None) -> Score:
        """Measure how well the model predicts a log.

        Args:
            log: The moves to predict.
            player: The player to predict. None selects all that the log describes.

        Returns:
            The log-loss and accuracy over the moves that are not missing.

        Raises:
            InputError: Every move is missing, or the log's actions are not the model's.
        """
        forecasts = self.compute_forecasts(require_log(log).select(player))
        return Score.from_scores(
            [Score.from_probabilities(part.probabilities, part.chosen) for _, part in forecasts]
        )

    def start(
        self,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        *,
        noise: float = 0.0,
        rounds: int | None = None,
        stop: float = 0.0,
    ) -> Player | GroupPlayer:
        """Create a player for one match.

        Args:
            game: The game to play.
            seat: The index of the player's seat.
            seed: Seeds the player's random choices. None draws a new seed.
            noise: Part of the strategy interface. Models ignore it.
            rounds: Likewise.
            stop: Likewise.

        Returns:
            A player with `act()` and `observe(own, other)`.
        """
        machine = self.to_seated_machine(game, seat)
        seed = resolve_player_seed(seed, seat)
        if game.is_matrix_game:
            return machine.create_player(seed)
        return machine.create_group_player(ObservationSpace.from_game(game, seat), seed)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, which `counterplay.load` reads.

        The file includes `held_out`, so a fitted model is cross-validated first if need be.

        Args:
            path: The file to write. It is replaced atomically.
        """
        write_record(self.to_record(), path)

    def to_state_graph(self) -> StateGraph:
        """Return the states and edges that a diagram of the model shows."""
        return tuple(build_subgraph(machine, title) for title, machine in self.list_components())

    def draw(self, path: PathLike) -> None:
        """Write the state diagram.

        Args:
            path: The file to write: SVG for the suffix .svg, and DOT for .dot or .gv.
        """
        graphviz.write_diagram(self.to_state_graph(), path)

    def to_dot(self) -> str:
        """Return the state diagram in Graphviz's DOT language."""
        return graphviz.render_dot(self.to_state_graph())

    def to_svg(self) -> str:
        """Return the state diagram as an SVG element."""
        return graphviz.render_svg(self.to_state_graph())

    _repr_svg_ = to_svg  # Jupyter's display hook


def require_model(strategy: object) -> Model:
    """Return `strategy` if it is a Model, and raise InputError otherwise."""
    if isinstance(strategy, str):
        raise InputError(f"Pass counterplay.strategy({strategy!r}), and not the name alone")
    if not isinstance(strategy, Model):
        raise InputError(
            f"{get_strategy_name(strategy)} is not a machine. Play some matches against it, fit "
            "their log, and use that model"
        )
    return strategy
