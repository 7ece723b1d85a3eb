"""The players and the seed of each match of a tournament.

A *group* is the players of one match, by seat. With two seats, the groups are all pairs. With more,
each ranked player in turn is the *focal* player, and joins each *lineup* of the other seats.

Matches are indexed by group, and within a group by repetition. A match's seed depends only on the
schedule, so results do not depend on the order of execution.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_kernel
from counterplay.core.games import BaseGame
from counterplay.core.rng import derive_seed
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int

MAX_PAYOFF_COUNT = 200_000_000  # one per seat and match; the results then take 2 to 3 GB
DEFAULT_LINEUP_COUNT = 128  # enough for all lineups of a pool of 5 in 4 seats, or of 11 in 3
_LINEUP_STREAM = -1  # the key of no match


class MatchBatch(NamedTuple):
    """Matches to be played.

    Attributes:
        match_indices: Indices into the schedule, shape (n_matches,).
        groups: The roster index of the player in each seat, shape (n_matches, n_seats).
        seeds: Shape (n_matches,).
    """

    match_indices: Ints
    groups: Ints
    seeds: Ints


class MatchFailure(NamedTuple):
    """The error that ended a match."""

    match_index: int
    error: Exception


class MatchHistory(NamedTuple):
    """The rounds of one match.

    Attributes:
        moves: int16, shape (n_rounds, n_seats).
        states: int32, shape (n_rounds,), or None in a matrix game.
    """

    moves: Ints
    states: Ints | None


class BatchResult(NamedTuple):
    """The finished matches of a batch.

    Attributes:
        match_indices: Indices into the schedule, shape (n_matches,).
        rounds: The length of each match, shape (n_matches,).
        payoffs: Each seat's mean payoff per round, shape (n_matches, n_seats).
        histories: Each match's rounds, if they were requested.
        failure: The failure that ended the batch early, if any.
    """

    match_indices: Ints
    rounds: Ints
    payoffs: Floats
    histories: tuple[MatchHistory, ...] = ()
    failure: MatchFailure | None = None


@dataclass(frozen=True, eq=False)
class TournamentSchedule:
    """Every match of a tournament.

    Attributes:
        roster: The names of the ranked players, followed by those of the pool, if any.
        n_players: The number of ranked players.
        groups: The roster index of the player in each seat, shape (n_groups, n_seats). With
            `lineups`, they are ordered by focal player, focal seat, lineup and sample.
        repetitions: The number of independent replications of the whole tournament.
        seed: The seed from which each match's is derived.
        lineups: With more than two seats, the index among the opponents of the player in each
            other seat, shape (n_lineups, n_samples, n_seats - 1). Either each repetition has a
            sample of its own, or there is one, which holds every possible lineup.
    """

    roster: tuple[str, ...]
    n_players: int
    groups: Ints
    repetitions: int
    seed: int
    lineups: Ints | None = None

    @property
    def n_seats(self) -> int:
        return self.groups.shape[1]

    @property
    def matches_per_group(self) -> int:
        return self.repetitions // (1 if self.lineups is None else self.lineups.shape[1])

    @property
    def n_matches(self) -> int:
        return len(self.groups) * self.matches_per_group

    def make_batch(self, match_indices: Ints) -> MatchBatch:
        """Return the groups and seeds of the matches at `match_indices`."""
        group_indices, repetitions = np.divmod(match_indices, self.matches_per_group)
        groups = self.groups.take(group_indices, axis=0)
        # A sample can hold a group twice, and its matches must still be independent.
        keys = groups if self.lineups is None else group_indices.astype(np.int32)[:, None]
        return MatchBatch(match_indices, groups, _derive_seeds(self.seed, keys, repetitions))

    def get_focal_seats(self, match_indices: Ints) -> Ints:
        """Return the seat whose payoff is ranked in each match. This needs `lineups`."""
        assert self.lineups is not None
        player_match_indices = match_indices % (self.n_matches // self.n_players)
        return player_match_indices // (len(self.lineups) * self.repetitions)

    def get_player_names(self, match_index: int) -> tuple[str, ...]:
        """Return the names of a match's players, by seat."""
        group = self.groups[match_index // self.matches_per_group]
        return tuple(self.roster[index] for index in group.tolist())

    def describe_match(self, match_index: int) -> str:
        """Return the text that identifies a match in an error message."""
        first, *others = self.get_player_names(match_index)
        repetition = match_index % self.repetitions + 1
        seed = self.make_batch(np.array([match_index])).seeds[0]
        return (
            f"Match {match_index + 1} "
            f"({first} against {', '.join(others)}, repetition {repetition}, seed {seed})"
        )


def build_schedule(
    roster: list[str],
    n_players: int,
    game: BaseGame,
    repetitions: int,
    seed: int,
    max_lineups: int | None,
) -> TournamentSchedule:
    """Seat each of the first `n_players` of `roster` with the rest, the pool.

    Without a pool, the players are their own opponents, which includes self-play. A player takes
    every seat unless `game` is symmetric. `max_lineups` is the `groups` argument of `tournament`.
    """
    repetitions = validate_int("repetitions", repetitions, 1)
    pool_size = len(roster) - n_players
    if game.n_seats == 2:
        if max_lineups is not None:
            raise InputError(f"groups needs more than two seats. In {game.name}, all pairs meet")
        both_seats = not game.symmetric
        _validate_match_count(_count_pairs(n_players, pool_size, both_seats) * repetitions, 2)
        pairs = np.ascontiguousarray(_list_pairs(n_players, pool_size, both_seats), np.int32)
        return TournamentSchedule(tuple(roster), n_players, pairs, repetitions, seed)

    n_opponents = pool_size or n_players
    n_other_seats = game.n_seats - 1
    n_focal_seats = 1 if game.symmetric else game.n_seats
    n_lineups = _count_lineups(n_opponents, n_other_seats, max_lineups)
    _validate_match_count(n_players * n_focal_seats * n_lineups * repetitions, game.n_seats)
    if n_lineups == n_opponents**n_other_seats:
        lineups = np.indices((n_opponents,) * n_other_seats).reshape(n_other_seats, 1, -1).T
    else:
        lineups = _sample_lineups(n_opponents, (n_lineups, repetitions, n_other_seats), seed)
    groups = _list_groups(n_players, n_focal_seats, lineups + len(roster) - n_opponents)
    return TournamentSchedule(tuple(roster), n_players, groups, repetitions, seed, lineups)


def _validate_match_count(n_matches: int, n_seats: int) -> None:
    limit = MAX_PAYOFF_COUNT // n_seats
    if n_matches > limit:
        raise InputError(f"The tournament has {n_matches:,} matches; the limit is {limit:,}")


def _count_lineups(n_opponents: int, n_other_seats: int, max_lineups: int | None) -> int:
    """Return the number of lineups per repetition: a positive multiple of `n_opponents`."""
    limit = DEFAULT_LINEUP_COUNT if max_lineups is None else validate_int("groups", max_lineups, 1)
    return int(min(n_opponents**n_other_seats, max(limit // n_opponents, 1) * n_opponents))


def _sample_lineups(n_opponents: int, shape: tuple[int, int, int], seed: int) -> Ints:
    """Return Latin hypercube samples: in each, every opponent takes every seat equally often."""
    counters = np.arange(math.prod(shape))
    keys = np.full((len(counters), 1), _LINEUP_STREAM, np.int32)
    # Sorting these numbers gives the same permutations in every version of NumPy.
    random_numbers = _derive_seeds(seed, keys, counters).reshape(shape)
    return random_numbers.argsort(axis=0, kind="stable") % n_opponents


def _list_groups(n_players: int, n_focal_seats: int, lineups: Ints) -> Ints:
    """Insert each player into each of `lineups`, which hold roster indices, at each focal seat."""
    n_seats = lineups.shape[-1] + 1
    rows = lineups.reshape(-1, n_seats - 1)
    groups = np.empty((n_players, n_focal_seats, len(rows), n_seats), np.int32)
    for seat in range(n_focal_seats):
        groups[:, seat] = np.insert(rows, seat, 0, axis=1)
        groups[:, seat, :, seat] = np.arange(n_players)[:, None]
    return groups.reshape(-1, n_seats)


def _count_pairs(n_players: int, pool_size: int, both_seats: bool) -> int:
    if pool_size:
        return n_players * pool_size * (2 if both_seats else 1)
    return n_players**2 if both_seats else n_players * (n_players + 1) // 2


def _list_pairs(n_players: int, pool_size: int, both_seats: bool) -> Ints:
    if pool_size:
        pairs: Ints = np.indices((n_players, pool_size)).reshape(2, -1).T + np.array([0, n_players])
        return np.concatenate([pairs, pairs[:, ::-1]]) if both_seats else pairs
    if both_seats:
        return np.indices((n_players, n_players)).reshape(2, -1).T
    return np.transpose(np.triu_indices(n_players))


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Return `names`, with the suffixes -1, -2, ... on each name that occurs more than once."""
    names = list(names)
    counts = Counter(names)
    last_suffixes = Counter[str]()
    for index, name in enumerate(names):
        if counts[name] > 1:
            while names[index] in counts:
                last_suffixes[name] += 1
                names[index] = f"{name}-{last_suffixes[name]}"
    return names


@jit_kernel
def _derive_seeds(seed: int, keys: Ints, counters: Ints) -> Ints:
    """Return a seed for each row of `keys` and the corresponding entry of `counters`."""
    seeds = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        stream = seed
        for j in range(keys.shape[1]):
            stream = derive_seed(stream, keys[i, j])
        # 49 bits are 15 decimal digits, which a spreadsheet does not round.
        seeds[i] = derive_seed(stream, counters[i]) >> 4
    return seeds
