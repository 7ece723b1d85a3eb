"""Partitioning of a log by player, group and seat, with one model to be fitted to each part."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay.analysis.permutation_test import Difference, run_permutation_test
from counterplay.analysis.signals import list_signal_logs
from counterplay.core.log import MISSING, Log
from counterplay.learn.cross_validation import MANY_PLAYERS
from counterplay.utils.arrays import Ints


@dataclass(frozen=True, eq=False)
class Partition:
    """The part of a log that one model describes."""

    log: Log
    player: str | None
    """None if all players are pooled."""
    group: str | None
    """None if the log is not grouped by a column."""
    seat: int | None
    """None if the game is symmetric."""

    @property
    def title(self) -> str:
        """Text such as "alice, control, seat 0"."""
        seat = None if self.seat is None else f"seat {self.seat}"
        parts = dict.fromkeys(filter(None, [self.player, self.group, seat]))
        return ", ".join(parts) or "All players"

    @property
    def n_observed_moves(self) -> int:
        """The number of the player's moves that are not missing."""
        return int(np.count_nonzero(self.log.chosen != MISSING))


class GroupComparison(NamedTuple):
    """A permutation test between the groups of one player and seat."""

    partition: Partition
    """The moves of all the groups together."""
    difference: Difference


def partition_log(log: Log, pool: bool = False, by: str | None = None) -> list[Partition]:
    """Split `log` by player unless `pool`, by the column `by` if given, and by asymmetric seat."""
    if log.observations:
        log = replace(log, seat_names=log.get_seat_names())
    players = None if pool else log.player
    groups = log.column(by) if by else None
    return [
        Partition(seat_log, player, group, None if log.symmetric else seat_log.seats[0])
        for player, player_indices in _group_by_key(np.arange(len(log.lengths)), players)
        for group, indices in _group_by_key(player_indices, groups)
        for seat_log in log.take_trajectories(indices).split_by_view()
    ]


def is_between_subjects(log: Log, by: str) -> bool:
    """Return whether `log` has many players, each with a single value in the column `by`."""
    assignments = set(zip(log.player.tolist(), log.column(by).tolist(), strict=True))
    return len(assignments) == len(log.players) >= MANY_PLAYERS


def has_one_player_per_group(log: Log, by: str) -> bool:
    """Return whether the values of the column `by` and the players correspond one to one."""
    labels = log.column(by).tolist()
    assignments = set(zip(log.player.tolist(), labels, strict=True))
    return len(assignments) == len(log.players) == len(set(labels))


def compare_groups(log: Log, pool: bool, by: str, seed: int) -> list[GroupComparison]:
    """Run a permutation test for each player and seat with several values in the column `by`."""
    comparisons = []
    for partition in partition_log(log, pool):
        labels = partition.log.column(by).tolist()
        if len(set(labels)) > 1:
            difference = run_permutation_test(list_signal_logs(partition.log)[0], labels, seed)
            comparisons.append(GroupComparison(partition, difference))
    return comparisons


def _group_by_key(indices: Ints, keys: NDArray[Any] | None) -> list[tuple[str | None, Ints]]:
    """Group `indices` by `keys[indices]`, in order of first appearance."""
    if keys is None:
        return [(None, indices)]
    groups: dict[str, list[int]] = {}
    for index, key in zip(indices.tolist(), keys[indices].tolist(), strict=True):
        groups.setdefault(str(key), []).append(index)
    return [(key, np.array(members)) for key, members in groups.items()]
