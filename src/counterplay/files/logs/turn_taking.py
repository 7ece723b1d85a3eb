"""Whose turn it is. An absent move is missing, unless a schedule makes its seat inactive."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from counterplay.core.games import BaseGame
from counterplay.core.log import MISSING
from counterplay.files.logs.steps import Steps
from counterplay.utils.arrays import Bools, Ints

MIN_MOVER_CHANGE_SHARE = 0.25
"""Players who take turns follow one another this often. A player who has left never does."""
_MIN_SINGLE_MOVER_SHARE = 0.9
"""Players take turns, even with no schedule, if this share of the steps has one move."""
_MIN_ATTENDANCE = 0.8
"""A seat has a move in at least this share of its scheduled turns."""
_MIN_PHASE_STEPS = 3
"""In fewer steps, a seat's moves may all be missing by chance."""
_MIN_EXPLAINED_SHARE = 0.5
"""A schedule has that many steps in the phases of at least this share of the absent moves."""


def infer_turns(steps: Steps, game: BaseGame | None) -> Steps:
    """Return `steps`, with `is_active` if the seats take turns."""
    if game and game.has_turns and steps.states:
        return replace(steps, is_active=list(game.tables.active[steps.states[0]].T))
    if all(moves.min() > MISSING for moves in steps.realized):
        return steps
    has_move = np.not_equal(steps.realized, MISSING)
    if not has_move.any(axis=1).all():
        return steps
    for phases in _propose_phases(steps):
        is_active = _fit_schedule(has_move, phases)
        if is_active is not None:
            return replace(steps, is_active=list(is_active))
    return (
        replace(steps, is_active=list(has_move)) if _has_single_movers(steps, has_move) else steps
    )


def _propose_phases(steps: Steps) -> Iterator[Ints]:
    """Yield variables that may determine who moves: the state, and cycles of each length."""
    yield from steps.states[:1]
    positions = steps.positions
    for period in range(2, steps.n_seats + 1):
        yield positions % period


def _fit_schedule(has_move: Bools, phases: Ints) -> Bools | None:
    """Return who is active, (n_seats, n_steps), if in each phase a seat moves or never does."""
    is_played = has_move.any(axis=0)
    step_counts = np.bincount(phases, is_played)
    move_counts = np.array([np.bincount(phases, moves) for moves in has_move])
    is_scheduled = move_counts > 0
    is_frequent = step_counts >= _MIN_PHASE_STEPS
    absent_counts = step_counts - move_counts
    explained_count = absent_counts[~is_scheduled & is_frequent].sum()
    if not explained_count or explained_count < _MIN_EXPLAINED_SHARE * absent_counts.sum():
        return None
    if move_counts.sum() < _MIN_ATTENDANCE * (is_scheduled * step_counts).sum():
        return None
    return is_scheduled[:, phases]


def _has_single_movers(steps: Steps, has_move: Bools) -> bool:
    mover_counts = has_move.sum(axis=0)
    is_single = mover_counts == 1
    if is_single.sum() < _MIN_SINGLE_MOVER_SHARE * np.count_nonzero(mover_counts):
        return False
    is_continued = is_single[1:] & is_single[:-1] & (steps.positions[1:] > 0)
    is_change = np.diff(has_move.argmax(axis=0))[is_continued] != 0
    return bool(is_change.any() and is_change.mean() >= MIN_MOVER_CHANGE_SHARE)


def serialize_rounds(steps: Steps) -> Steps:
    """Give each move a step of its own, in the order of the seats within each round."""
    is_active = steps.is_active or np.ones((steps.n_seats, len(steps.realized[0])), dtype=bool)
    rounds, movers = np.nonzero(np.transpose(is_active))
    is_mover = [movers == seat for seat in range(steps.n_seats)]

    def take_moves(stage: list[Ints]) -> list[Ints]:
        return [
            np.where(is_mover[seat], moves[rounds], MISSING) for seat, moves in enumerate(stage)
        ]

    return Steps(
        steps.count_turns().sum(axis=0),
        take_moves(steps.realized),
        take_moves(steps.intended),
        [rows[rounds] for rows in steps.rows],
        [states[rounds] for states in steps.states],
        is_mover,
    )
