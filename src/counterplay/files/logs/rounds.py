"""Rounds by seat: the representation between a table's rows and a log's matches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from counterplay.files.logs.column import Column
from counterplay.files.logs.schema import PlayerColumns
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, Ints, combine_keys


@dataclass(frozen=True, eq=False)
class SeatCells:
    """One seat's part of each round. Every array and column has shape (n_rounds,)."""

    rows: Ints
    """The row of the table. An absent partner has the row of the player who is present."""
    player: Ints
    """Indices into `Rounds.names`."""
    is_described: Bools
    """Whether the log is to have a trajectory for this player."""
    moves: Mapping[str, Column]
    """By field in MOVE_FIELDS."""
    payoffs: Mapping[str, Column]
    """By column name."""

    @staticmethod
    def from_table(
        table: Table, columns: PlayerColumns, rows: Ints, player: Ints, is_described: Bools
    ) -> SeatCells:
        """Treat each row of `table` as a round. `rows` numbers them."""
        moves = {field: table[name] for field, name in columns.move_columns.items()}
        payoffs = {name: table[name] for name in columns.payoffs}
        return SeatCells(rows, player, is_described, moves, payoffs)

    def __getitem__(self, indices: Ints | Bools) -> SeatCells:
        return SeatCells(
            self.rows[indices],
            self.player[indices],
            self.is_described[indices],
            {field: column[indices] for field, column in self.moves.items()},
            {name: column[indices] for name, column in self.payoffs.items()},
        )

    def replace_where(self, mask: Bools, other: SeatCells) -> SeatCells:
        """Return these cells, with those of `other` in the rounds where `mask` is true."""
        empty = Column.from_constant("", len(mask))
        moves = {
            field: self._get_moves(field).replace_where(mask, other._get_moves(field))
            for field in {**self.moves, **other.moves}
        }
        other_payoffs = [*other.payoffs.values(), *[empty] * len(self.payoffs)]
        return SeatCells(
            np.where(mask, other.rows, self.rows),
            np.where(mask, other.player, self.player),
            np.where(mask, other.is_described, self.is_described),
            moves,
            {
                name: column.replace_where(mask, other_payoffs[i])
                for i, (name, column) in enumerate(self.payoffs.items())
            },
        )

    def _get_moves(self, field: str) -> Column:
        """A move that has no intended form was intended as it was realized."""
        if field == "intended" and field not in self.moves:
            field = "move"
        return self.moves.get(field, Column.from_constant("", len(self.rows)))

    def clear_where(self, mask: Bools) -> SeatCells:
        """Return these cells, with no move or payoff in the rounds where `mask` is true."""
        empty = Column.from_constant("", len(mask))
        return replace(
            self,
            is_described=self.is_described & ~mask,
            moves={key: cells.replace_where(mask, empty) for key, cells in self.moves.items()},
            payoffs={key: cells.replace_where(mask, empty) for key, cells in self.payoffs.items()},
        )


@dataclass(frozen=True, eq=False)
class Rounds:
    table: Table
    seats: tuple[SeatCells, ...]
    names: tuple[str, ...]
    """The names of the players."""
    numbers: Ints | None
    """The number of each round, if the table has a round column."""
    keys: tuple[str, ...]
    """The columns that, with the players, identify a match."""
    is_swapped: Bools | None = None
    """The rounds in which the first of two `seats` is the game's second seat."""
    has_named_partner: bool = False
    """Whether the second seat's `player` is from the table, and constant within a match."""
    follows_person: bool = False
    """Whether each match is one person's sequence of rounds against changing partners."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rows(self) -> Ints:
        """The first seat's row of the table in each round."""
        return self.seats[0].rows

    def stack_players(self) -> Ints:
        """Return the players, of shape (n_seats, n_rounds)."""
        return np.stack([seat.player for seat in self.seats])

    def compute_key(self, names: Sequence[str]) -> Ints:
        """Return an integer for each round, equal where the columns `names` are equal."""
        return self.table.compute_key(names, self.rows)

    def compute_match_key(self) -> Ints:
        return combine_keys(self.compute_key(self.keys), *(seat.player for seat in self.seats))

    def __getitem__(self, indices: Ints | Bools) -> Rounds:
        return replace(
            self,
            seats=tuple(seat[indices] for seat in self.seats),
            numbers=None if self.numbers is None else self.numbers[indices],
            is_swapped=None if self.is_swapped is None else self.is_swapped[indices],
        )

    def exclude_rounds(self, mask: Bools, reason: str) -> Rounds:
        """Remove the rounds of `mask`, and record `reason` for the rows that only they used."""
        rows = np.stack([seat.rows for seat in self.seats])
        unused = np.setdiff1d(rows[:, mask], rows[:, ~mask])
        return replace(self[~mask], table=self.table.record_exclusion(unused, reason))

    def with_notes(self, *notes: str) -> Rounds:
        return replace(self, table=self.table.with_notes(*notes))
