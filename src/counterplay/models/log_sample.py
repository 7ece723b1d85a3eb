"""A bounded, anonymous sample of the log to which a model was fitted.

A best response is judged against these moves. No summary could replace them, because the
statistics that matter depend on the game in which the response is requested.
"""

from dataclasses import dataclass, replace

import numpy as np

from counterplay.core.games import BaseGame, SeatView
from counterplay.core.log import MISSING, Log
from counterplay.models.action_mapping import map_actions
from counterplay.models.group_sample import GroupSample
from counterplay.models.records import SampleRecord
from counterplay.utils.arrays import Ints, freeze_array
from counterplay.utils.errors import InputError

SAMPLE_MOVES = 8_000
"""Adds about 20 kB to a file. A longer log is sampled, which can only leave more untested."""


@dataclass(frozen=True, eq=False)
class LogSample:
    """Moves of the modeled player and its partners, as indices of the model's actions.

    Attributes:
        moves: The rows `chosen`, `own` and `other` of a `Log`, of shape (3, n_moves).
        lengths: The number of rounds in each trajectory, of shape (n_trajectories,).
        n_matches: The number of trajectories in the whole log.
        n_players: The number of players in the whole log.
        is_complete: Whether `moves` is the whole log.
        group: In a general game, the observations. `moves` then has the indices of its labels,
            whatever the model's are, and its row `other` is missing.
    """

    moves: Ints
    lengths: Ints
    n_matches: int
    n_players: int
    is_complete: bool
    group: GroupSample | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "moves", freeze_array(self.moves, np.int8))
        object.__setattr__(self, "lengths", freeze_array(self.lengths, np.int64))

    @staticmethod
    def from_log(log: Log, view: SeatView) -> LogSample:
        """Sample `log`, which must have a single view, for a model with the actions of `view`."""
        part = log.sample_moves(SAMPLE_MOVES)
        group = GroupSample.from_log(part) if log.observations else None
        sample = LogSample(
            np.array(
                [part.chosen, part.own, np.full_like(part.own, MISSING) if group else part.other]
            ),
            part.lengths,
            n_matches=len(log.lengths),
            n_players=len(log.players),
            is_complete=part.n_moves == log.n_moves,
            group=group,
        )
        return sample if group else sample.remap_actions(log.view, view)

    @staticmethod
    def from_record(record: SampleRecord) -> LogSample:
        """Return the sample that `record` describes. Raise InputError if it is invalid."""
        rows = [record.chosen or record.own, record.own, record.other]
        n_moves = sum(record.lengths)
        if any(len(row) != n_moves for row in rows):
            raise InputError(f"The sample's lengths sum to {n_moves:,}, unlike its moves")
        moves = np.array([np.frombuffer(row, np.int8) for row in rows])
        lengths = np.array(record.lengths)
        group = GroupSample.from_record(record.group, moves, lengths) if record.group else None
        return LogSample(moves, lengths, record.matches, record.players, record.complete, group)

    def to_record(self) -> SampleRecord:
        chosen, own, other = (row.tobytes() for row in self.moves)
        return SampleRecord(
            self.lengths.tolist(),
            own,
            other,
            self.n_matches,
            self.n_players,
            self.is_complete,
            chosen=None if chosen == own else chosen,
            group=self.group.to_record() if self.group else None,
        )

    def validate_shape(self, shape: tuple[int, int]) -> None:
        """Raise InputError unless the moves are actions of a view of `shape`, (n_own, n_other)."""
        if self.group:
            return
        n_own, n_other = shape
        if self.moves.min() < MISSING or (self.moves.max(axis=1) >= [n_own, n_own, n_other]).any():
            raise InputError(f"The sample has a move outside the {n_own} by {n_other} actions")

    def remap_actions(self, source: SeatView, target: SeatView) -> LogSample:
        """Reindex from the actions of `source` to those of `target`. Others become missing."""
        if source == target or self.group:
            return self
        own_map, other_map = (np.r_[indices, MISSING] for indices in map_actions(source, target))
        chosen, own, other = self.moves
        return replace(self, moves=np.array([own_map[chosen], own_map[own], other_map[other]]))

    def to_group_log(self, game: BaseGame, seat: int) -> Log | None:
        """Return the moves as played in `seat` of a general `game`, or None if it is another."""
        return self.group.to_log(self.moves, self.lengths, game, seat) if self.group else None

    def to_log(self, view: SeatView) -> Log:
        """Return the moves as a log, given the `view` by whose actions they are indexed."""
        chosen, own, other = self.moves
        n_trajectories = len(self.lengths)
        return Log(
            chosen,
            own,
            other,
            self.lengths,
            player=np.full(n_trajectories, "player", dtype=object),
            seat=np.zeros(n_trajectories, dtype=np.int64),
            match=np.arange(n_trajectories),
            actions=(view.own, view.other),
            named=view.named,
        )
