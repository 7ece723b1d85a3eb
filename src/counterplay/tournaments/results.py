"""The results of a tournament: the payoff matrix, the ranking and the table of matches."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import stdtrit

from counterplay.core.match import MatchRules
from counterplay.tournaments.schedule import TournamentSchedule
from counterplay.utils.arrays import Bools, Floats, Ints
from counterplay.utils.atomic_write import PathLike, check_output, write_atomically
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import escape_formula

_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


class Standing(NamedTuple):
    """One row of a ranking.

    Attributes:
        name: The player's name.
        mean_payoff: Its mean payoff per round against the other players.
        low: The lower end of the 95% confidence interval, or NaN after a single repetition.
        high: The upper end.
    """

    name: str
    mean_payoff: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Tournament:
    """The results of `tournament`.

    Attributes:
        schedule: The players and the seed of each match.
        rules: The game and the settings of every match.
        rounds: The length of each match, or 0 if it was not played, shape (n_scheduled,).
        payoffs: Each seat's mean payoff per round in each match, or NaN if it was not played,
            shape (n_scheduled, n_seats).
        resumed: The number of matches that were read from a checkpoint.
    """

    schedule: TournamentSchedule
    rules: MatchRules
    rounds: Ints
    payoffs: Floats
    resumed: int = field(default=0, kw_only=True)

    def __repr__(self) -> str:
        return f"<Tournament: {len(self.names):,} players, {self.n_matches:,} matches>"

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the ranked players."""
        return self.schedule.roster[: self.schedule.n_players]

    @property
    def opponents(self) -> tuple[str, ...]:
        """The names of the pool or, in a round robin, of the players themselves."""
        return self.schedule.roster[self.schedule.n_players :] or self.names

    @property
    def n_matches(self) -> int:
        """The number of matches that were played."""
        return int(np.count_nonzero(self.rounds))

    @cached_property
    def mean_payoffs(self) -> Floats:
        """Each player's payoff per round against each opponent, shape (n_players, n_opponents).

        It is the mean over their matches, in every seat. With more than two seats, a match counts
        once for each other seat that the opponent takes, and a row's mean is the player's score.
        """
        n_opponents = len(self.opponents)
        if self.schedule.lineups is not None:
            return _average_by_opponent(self._focal_payoffs, self.schedule.lineups, n_opponents)
        first_opponent = len(self.schedule.roster) - n_opponents
        players = self.schedule.groups.astype(np.int64)
        cells = players * n_opponents + players[:, ::-1] - first_opponent
        pair_means = np.einsum("prs->ps", self._pair_payoffs)[:, None] / self.schedule.repetitions
        means = _average_by_label(pair_means, cells, players < len(self.names))
        return means.reshape(-1, n_opponents)

    @cached_property
    def ranking(self) -> list[Standing]:
        """The players by descending mean payoff.

        The intervals are Student's t intervals over the repetitions, which are independent both in
        their play and in any sample of groups.
        """
        scores = self._compute_scores()
        means = scores.mean(axis=1)
        margins = _compute_margins_of_error(scores)
        rows = np.column_stack([means, means - margins, means + margins]).tolist()
        order = np.argsort(-means, kind="stable")
        return [Standing(self.names[i], *rows[i]) for i in order]

    def _compute_scores(self) -> Floats:
        """Return each player's mean payoff in each repetition, shape (n_players, repetitions)."""
        if self.schedule.lineups is not None:
            scores: Floats = self._focal_payoffs.mean(axis=1)
            return scores
        players = self.schedule.groups
        mask = players < len(self.names)
        if len(self.schedule.roster) > 1:  # self-play counts only for a lone player
            mask &= players != players[:, ::-1]
        return _average_by_label(self._pair_payoffs, players, mask)

    @property
    def _focal_payoffs(self) -> Floats:
        """The focal player's mean over its seats, shape (n_players, n_lineups, repetitions)."""
        schedule = self.schedule
        assert schedule.lineups is not None
        payoffs = self.payoffs.reshape(
            schedule.n_players, -1, len(schedule.lineups), schedule.repetitions, schedule.n_seats
        )
        means: Floats = payoffs.diagonal(axis1=1, axis2=4).mean(axis=-1)
        return means

    @property
    def _pair_payoffs(self) -> Floats:
        """`payoffs` with shape (n_pairs, repetitions, 2)."""
        return self.payoffs.reshape(-1, self.schedule.repetitions, 2)

    def save(self, path: PathLike) -> None:
        """Write a table with one row for each match that was played.

        Args:
            path: A name ending in .csv or .parquet, which selects the format.

        Raises:
            InputError: If `path` has another suffix or cannot be written.
        """
        import polars as pl

        is_parquet = validate_table_path(path) == ".parquet"
        match_indices, groups, seeds = self.schedule.make_batch(np.flatnonzero(self.rounds))
        names = pl.Series(
            [name if is_parquet else escape_formula(name) for name in self.schedule.roster]
        )
        n_seats = self.schedule.n_seats
        columns = [
            match_indices + 1,
            *(names.gather(players) for players in groups.T),
            *([self.schedule.get_focal_seats(match_indices) + 1] if n_seats > 2 else []),
            match_indices % self.schedule.repetitions + 1,
            seeds,
            self.rounds[match_indices],
            *(payoffs[match_indices] for payoffs in self.payoffs.T),
        ]
        table = pl.DataFrame(dict(zip(list_table_columns(n_seats), columns, strict=True)))
        with write_atomically(path) as temporary_path:
            if is_parquet:
                table.write_parquet(temporary_path)
            else:
                table.write_csv(temporary_path)


def list_table_columns(n_seats: int) -> list[str]:
    """Return the columns that `Tournament.save` writes for a game of `n_seats`."""
    numbers = range(1, n_seats + 1)
    return [
        "match",
        *(f"player{number}" for number in numbers),
        *(["focal"] if n_seats > 2 else []),
        "repetition",
        "seed",
        "rounds",
        *(f"mean_payoff{number}" for number in numbers),
    ]


def validate_table_path(path: PathLike) -> str:
    """Return the suffix of `path`. Raise InputError unless `Tournament.save` can write it."""
    check_output(path)
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"Cannot write {path}: its name must end in .csv or .parquet")
    return suffix


def _average_by_opponent(payoffs: Floats, lineups: Ints, n_opponents: int) -> Floats:
    """Average `payoffs[player, lineup, repetition]` over the seats that each opponent takes."""
    shape = (*payoffs.shape[1:], lineups.shape[-1])
    opponents = np.broadcast_to(lineups, shape).ravel()
    totals = [np.bincount(opponents, row.repeat(shape[-1])) for row in payoffs]
    return np.array(totals) / (len(opponents) // n_opponents)  # the lineups are balanced


def _average_by_label(values: Floats, labels: Ints, mask: Bools) -> Floats:
    """Average `values[pair, column, seat]` by `labels[pair, seat]`, where `mask[pair, seat]`.

    The result has shape (n_labels, n_columns).
    """
    sizes = np.bincount(labels[mask])
    flat_values = values.reshape(len(values), -1)
    totals = np.zeros((len(sizes), values.shape[1]))
    for seat in (0, 1):
        pairs = np.flatnonzero(mask[:, seat])
        # Unlike indexing, a sparse product does not copy the values.
        membership = coo_array(
            (np.ones(len(pairs)), (labels[pairs, seat], pairs)), shape=(len(sizes), len(values))
        )
        totals += (membership @ flat_values)[:, seat::2]
    return totals / sizes[:, None]


def _compute_margins_of_error(samples: Floats) -> Floats:
    """Return the half-width of the t interval for the mean of each row of `samples`."""
    sample_size = samples.shape[1]
    if sample_size == 1:
        return np.full(len(samples), np.nan)
    # Subtracting the first sample makes the deviation of a constant row exactly 0.
    deviations = (samples - samples[:, :1]).std(axis=1, ddof=1)
    margins: Floats = stdtrit(sample_size - 1, _UPPER_QUANTILE) * deviations / np.sqrt(sample_size)
    return margins
