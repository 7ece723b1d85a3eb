"""The steps of a general match as a log, in which each seat has one entry for each of its turns."""

from collections.abc import Sequence

import numpy as np

from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame
from counterplay.core.log import MISSING, Log, Observations
from counterplay.utils.arrays import Bools, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int


def join_moves(game: BaseGame, seat: int, own: int, other: int | Sequence[int]) -> Ints:
    """Return the arguments of a player's `observe` as one validated step, of shape (n_seats,)."""
    moves = [other] if np.ndim(other) == 0 else list(other)  # type: ignore[arg-type]
    moves.insert(seat, own)
    if len(moves) != game.n_seats:
        raise InputError(f"other must hold {game.n_seats - 1} moves, not {other!r}")
    for index, count in enumerate(game.action_counts):
        validate_int(f"the move of seat {index}", moves[index], INACTIVE, count - 1)
    return np.array(moves, dtype=np.int16)


def align_turns(moves: Ints, is_active: Bools, seat: int) -> tuple[Ints, Ints, Bools]:
    """Pair each turn of `seat` with one move of each other seat.

    Args:
        moves: One match, of shape (n_steps, n_seats). Entries of inactive seats are ignored.
        is_active: Which seats move in each step, of the same shape.
        seat: A seat that has at least one turn.

    Returns:
        The steps that are its turns, and `Observations.others` and `.moves_earlier` for them.
    """
    steps = np.flatnonzero(is_active[:, seat])
    moves = np.delete(moves, seat, axis=1)
    if is_active.all():  # The general case gives the same result, ten times more slowly.
        return steps, moves, np.zeros(moves.shape[1], dtype=bool)
    is_active = np.delete(is_active, seat, axis=1)
    latest_steps = np.maximum.accumulate(np.where(is_active, np.arange(len(moves))[:, None], -1))
    # Row t holds each other seat's latest move before step t.
    latest = np.where(latest_steps < 0, MISSING, np.take_along_axis(moves, latest_steps, axis=0))
    latest = np.r_[np.full((1, moves.shape[1]), MISSING), latest]
    moves_earlier = is_active[: steps[0]].any(axis=0)
    next_steps = np.r_[steps[1:], len(moves)]
    return steps, np.where(moves_earlier, latest[steps], latest[next_steps]), moves_earlier


def build_match_log(game: BaseGame, names: Sequence[str], moves: Ints, states: Ints) -> Log:
    """Return a trajectory for each seat that has a turn in `moves`, of shape (n_steps, n_seats)."""
    moves = np.asfortranarray(moves)  # NumPy is slow on a short last axis.
    is_active = moves != INACTIVE
    seats = np.flatnonzero(is_active.any(axis=0)).tolist()
    if not seats:
        raise InputError(f"No seat moved in the {len(moves):,} rounds of this match")
    steps, others, moves_earlier = zip(
        *(align_turns(moves, is_active, seat) for seat in seats), strict=True
    )
    own = np.concatenate([moves[turns, seat] for seat, turns in zip(seats, steps, strict=True)])
    observations = Observations(
        np.concatenate(others), states[np.concatenate(steps)], game.states, np.array(moves_earlier)
    )
    return Log(
        chosen=own,
        own=own,
        other=observations.get_single_other(),
        lengths=np.array(list(map(len, steps))),
        player=np.array(names, dtype=object)[seats],
        seat=np.array(seats),
        match=np.zeros(len(seats), dtype=np.int64),
        actions=game.actions,
        game=game,
        named=game.named,
        observations=observations,
    )


def build_seat_log(
    game: BaseGame, seat: int, name: str, matches: Sequence[tuple[Ints, Ints]]
) -> Log:
    """Return a trajectory of `seat` for each (moves, states) of `matches`. It moves in each."""
    turns, others, moves_earlier = zip(
        *(align_turns(moves, moves != INACTIVE, seat) for moves, _ in matches), strict=True
    )
    steps = list(zip(matches, turns, strict=True))
    own = np.concatenate([moves[indices, seat] for (moves, _), indices in steps])
    states = np.concatenate([states[indices] for (_, states), indices in steps])
    observations = Observations(
        np.concatenate(others), states, game.states, np.array(moves_earlier)
    )
    return Log(
        chosen=own,
        own=own,
        other=observations.get_single_other(),
        lengths=np.array(list(map(len, turns))),
        player=np.full(len(matches), name, dtype=object),
        seat=np.full(len(matches), seat),
        match=np.arange(len(matches)),
        actions=game.actions,
        game=game,
        named=game.named,
        observations=observations,
    )
