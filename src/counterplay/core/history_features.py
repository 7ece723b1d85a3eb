"""Per-move features of a log's history, and the grouping of trajectories by subject."""

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.utils.arrays import Bools, Ints, combine_keys, rank_dense


def lag_moves(log: Log, moves: Ints, lag: int = 1) -> Ints:
    """Return `moves`, (n_moves,), as of `lag` rounds earlier, with MISSING before a match."""
    lagged = np.roll(moves, lag)
    for round_index in range(lag):
        lagged[log.offsets[:-1][log.lengths > round_index] + round_index] = MISSING
    return lagged


def has_occurred(log: Log, events: Bools) -> Bools:
    """Return for each move whether `events`, (n_moves,), was true earlier in the same match."""
    earlier_counts = events.cumsum() - events
    return earlier_counts > log.repeat_per_move(earlier_counts[log.offsets[:-1]])


def rank_contexts(*columns: Ints) -> Ints:
    """Return the dense rank of each row of `columns`, whose values may be MISSING."""
    return rank_dense(combine_keys(*(column + 1 for column in columns)))


def get_subject_indices(log: Log, by_player: bool = True) -> Ints:
    """Return each trajectory's subject, numbered from 0, of shape (n_trajectories,).

    A subject is a player if `by_player` is true, and otherwise a player in one seat of one match.
    """
    indices = {name: index for index, name in enumerate(log.players)}
    players = np.array([indices[name] for name in log.player.tolist()])
    return players if by_player else rank_contexts(log.match, log.seat, players)


def order_by_subject(log: Log) -> tuple[Ints, Bools]:
    """Sort the trajectories by player, stably.

    In self-play each further seat is a separate subject, because the first seat's trajectory
    contains all its moves.

    Returns:
        The trajectory indices, and a mask of each subject's first move in that order.
    """
    players = get_subject_indices(log)
    keys = log.match * len(players) + players
    by_key = np.argsort(keys, kind="stable")
    occurrences = np.empty_like(players)
    occurrences[by_key] = np.arange(len(keys)) - keys[by_key].searchsorted(keys[by_key])
    subjects = log.n_seats * players + np.minimum(occurrences, log.n_seats - 1)
    order = np.argsort(subjects, kind="stable")
    move_subjects = np.repeat(subjects[order], log.lengths[order])
    return order, np.diff(move_subjects, prepend=-1) != 0
