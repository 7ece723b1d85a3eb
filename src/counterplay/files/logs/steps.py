"""The moves of all matches by seat and step, and their rearrangement into a log's trajectories."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from counterplay.core.games import Labels
from counterplay.core.log import Observations
from counterplay.core.turns import align_turns
from counterplay.utils.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Steps:
    """Each list has an array of shape (n_steps,) for each of the game's seats, or is empty."""

    lengths: Ints
    """The number of steps in each match."""
    realized: list[Ints]
    intended: list[Ints]
    """Empty if every move came out as it was intended."""
    rows: list[Ints] = field(default_factory=list)
    """The rows of the table, or ABSENT. Empty if no further column is read."""
    states: list[Ints] = field(default_factory=list)
    """Empty if there is no state."""
    is_active: list[Bools] = field(default_factory=list)
    """Empty if every seat moves in every step."""

    @property
    def n_seats(self) -> int:
        return len(self.realized)

    @property
    def has_two_movers(self) -> bool:
        """Whether there are two seats, and both move in every step."""
        return self.n_seats == 2 and not self.is_active

    @property
    def starts(self) -> Ints:
        """The first step of each match."""
        return self.lengths.cumsum() - self.lengths

    @property
    def positions(self) -> Ints:
        """The index of each step in its match."""
        return np.arange(len(self.realized[0])) - self.starts.repeat(self.lengths)

    def count_turns(self) -> Ints:
        """Return the number of turns, of shape (n_seats, n_matches)."""
        if not self.is_active:
            return np.broadcast_to(self.lengths, (self.n_seats, len(self.lengths)))
        return np.add.reduceat(np.array(self.is_active, dtype=np.int64), self.starts, axis=1)


class TrajectoryLayout:
    """Reorders values from one array for each seat, step by step, to trajectory by trajectory."""

    def __init__(self, steps: Steps, match: Ints, seats: Ints) -> None:
        self.match = match
        self.seats = seats
        self.lengths = steps.count_turns()[seats, match]
        self._steps = steps
        self._targets = [np.repeat(seats == seat, self.lengths) for seat in range(steps.n_seats)]
        described = np.zeros((steps.n_seats, len(steps.lengths)), dtype=bool)
        described[seats, match] = True
        self._sources: list[Bools | slice] = []
        for seat, mask in enumerate(described):
            if steps.is_active:
                self._sources.append(mask.repeat(steps.lengths) & steps.is_active[seat])
            else:
                self._sources.append(slice(None) if mask.all() else mask.repeat(steps.lengths))

    def gather_values(self, values_by_seat: Sequence[Ints]) -> Ints:
        """Return each trajectory's values at its own turns, concatenated."""
        values = np.empty(len(self._targets[0]), dtype=np.result_type(*values_by_seat))
        for seat, target in enumerate(self._targets):
            values[target] = values_by_seat[seat][self._sources[seat]]
        return values

    def build_observations(self, state_labels: Labels, *, is_sequential: bool) -> Observations:
        steps = self._steps
        if steps.is_active:
            others, moves_earlier = self._align_turns()
        else:
            seats = range(steps.n_seats)
            moves = [
                self.gather_values([steps.realized[index + (index >= seat)] for seat in seats])
                for index in seats[:-1]
            ]
            others = np.stack(moves).T
            moves_earlier = (np.array(seats[:-1]) < self.seats[:, None]) & is_sequential
        states = (
            self.gather_values(steps.states) if steps.states else np.zeros(len(others), np.int8)
        )
        return Observations(others, states, state_labels, moves_earlier)

    def _align_turns(self) -> tuple[Ints, Bools]:
        boundaries = self._steps.starts[1:]
        moves = np.split(np.transpose(self._steps.realized), boundaries)
        is_active = np.split(np.transpose(self._steps.is_active), boundaries)
        turns = [
            align_turns(moves[match], is_active[match], seat)
            for match, seat in zip(self.match, self.seats, strict=True)
        ]
        _, others, moves_earlier = zip(*turns, strict=True)
        return np.concatenate(others), np.array(moves_earlier)
