"""The general game that a log's payoffs show: a dense table, or a function of one aggregate."""

import math
from collections.abc import Sequence

import numpy as np

from counterplay.core.game_tables import MIN, REDUCTIONS, SUM, compute_joint_strides
from counterplay.core.games import BaseGame, Game, Labels
from counterplay.core.log import MISSING
from counterplay.core.markov_games import AggregativeGame, MarkovGame
from counterplay.files.logs.payoff_inference import (
    RELATIVE_TOLERANCE,
    InferredGame,
    PayoffColumns,
    make_unknown_game,
)
from counterplay.files.logs.steps import Steps
from counterplay.utils.arrays import Bools, Floats, Ints

_MIN_LINEAR_CELLS = 5
"""A plane has three parameters, and two more payoffs that lie on it confirm it."""
_MAX_TRANSITIONS = 5_000_000
_NAME = "the log's game"
_LINEAR_NOTE = (
    "Payoffs that the log lacks are extrapolated: all that it has are linear in the moves."
)
_TRANSITION_NOTE = "The probabilities of the next state are its frequencies in the log."


def infer_general_game(
    steps: Steps,
    actions: tuple[Labels, ...],
    state_labels: Labels,
    candidates: Sequence[PayoffColumns],
    *,
    are_costs: bool,
) -> InferredGame:
    """Return the game of the first of `candidates` that determines one."""
    moves = np.array(steps.realized, dtype=np.int64)
    is_active = np.array(steps.is_active) if steps.is_active else np.ones(moves.shape, dtype=bool)
    is_complete = ((moves != MISSING) | ~is_active).all(axis=0)
    moves = np.maximum(moves, 0)
    for names, cells in candidates:
        payoffs = np.array([column.to_numbers() for column in cells])
        payoffs = np.where(is_complete, 0.0 - payoffs if are_costs else payoffs, np.nan)
        known = payoffs[~np.isnan(payoffs)]
        if not len(known) or not np.ptp(known):
            continue
        inferred = None
        if not steps.is_active:
            inferred = _infer_dense_game(moves, payoffs, actions)
            inferred = inferred or _infer_aggregative_game(moves, payoffs, actions)
        if not inferred and steps.states:
            game = _infer_markov_game(steps, moves, payoffs, is_active, actions, state_labels)
            inferred = InferredGame(actions, game, (_TRANSITION_NOTE,)) if game else None
        if inferred:
            return inferred._replace(payoff_columns=names)
    reason = "some outcomes never occur, or the payoffs do not depend on the moves and state alone"
    return make_unknown_game(actions, reason)._replace(payoff_columns=candidates[0].names)


def _tabulate_payoffs(cells: Ints, payoffs: Floats, size: int) -> Floats | None:
    """Return the payoff of each cell, with NaN if it has none. Return None if one has several."""
    is_known = ~np.isnan(payoffs)
    table = np.full(size, np.nan)
    table[cells[is_known]] = payoffs[is_known]
    expected = table[cells[is_known]]
    return table if np.allclose(payoffs[is_known], expected, RELATIVE_TOLERANCE, atol=0) else None


def _tabulate_by_seat(cells: Ints, payoffs: Floats, size: int) -> Floats | None:
    """Return `_tabulate_payoffs` for each seat, of shape (n_seats, size)."""
    offsets = size * np.arange(len(payoffs))[:, None]
    table = _tabulate_payoffs(cells + offsets, payoffs, size * len(payoffs))
    return None if table is None else table.reshape(len(payoffs), size)


def _infer_dense_game(
    moves: Ints, payoffs: Floats, actions: tuple[Labels, ...]
) -> InferredGame | None:
    shape = tuple(map(len, actions))
    if math.prod(shape) > moves.shape[1]:
        return None
    table = _tabulate_by_seat(compute_joint_strides(shape) @ moves, payoffs, math.prod(shape))
    if table is None or np.isnan(table).any():
        return None
    return InferredGame(actions, Game(table.reshape(-1, *shape), actions, _NAME))


def _infer_aggregative_game(
    moves: Ints, payoffs: Floats, actions: tuple[Labels, ...]
) -> InferredGame | None:
    n_seats = len(actions)
    if n_seats == 2 or len(set(actions)) > 1:
        return None
    max_action = len(actions[0]) - 1
    for reduction, function in REDUCTIONS.items():
        n_outcomes = function.reduce([max_action] * n_seats) + 1
        own, outcomes = np.indices((max_action + 1, n_outcomes))
        cells = moves * n_outcomes + function.reduce(moves)
        table = _tabulate_payoffs(cells, payoffs, own.size)
        if table is None:
            continue
        is_feasible = outcomes <= own if reduction == MIN else outcomes >= own
        if reduction == SUM:
            is_feasible &= outcomes <= own + (n_seats - 1) * max_action
        is_complete = not np.isnan(table[is_feasible.ravel()]).any()
        if not is_complete and (table := _extrapolate_plane(table, own, outcomes)) is None:
            continue
        # Cells that cannot occur get a payoff within the range of the others.
        table = table.reshape(own.shape)
        table = np.where(is_feasible, table, table[is_feasible].min())
        game = AggregativeGame(n_seats, reduction, table, actions, _NAME)
        return InferredGame(actions, game, () if is_complete else (_LINEAR_NOTE,))
    return None


def _extrapolate_plane(table: Floats, own: Ints, outcomes: Ints) -> Floats | None:
    """Return the flat `table` without NaN, if it is linear in `own` and `outcomes`."""
    design = np.c_[np.ones(own.size), own.ravel(), outcomes.ravel()]
    is_known = ~np.isnan(table)
    weights, _, rank, _ = np.linalg.lstsq(design[is_known], table[is_known])
    if rank < design.shape[1] or np.count_nonzero(is_known) < _MIN_LINEAR_CELLS:
        return None
    plane = design @ weights
    is_exact = np.nanmax(abs(plane - table)) <= RELATIVE_TOLERANCE * np.nanmax(abs(table))
    return np.where(is_known, table, plane) if is_exact else None


def _infer_markov_game(
    steps: Steps,
    moves: Ints,
    payoffs: Floats,
    is_active: Bools,
    actions: tuple[Labels, ...],
    state_labels: Labels,
) -> BaseGame | None:
    """Return the game if the log has the payoffs and a successor of every state and joint move."""
    shape = tuple(map(len, actions))
    n_states = len(state_labels)
    n_outcomes = math.prod(shape)
    states = steps.states[0].astype(np.int64)
    active = np.zeros((n_states, len(shape)), dtype=bool)
    active[states] = is_active.T
    if n_states**2 * n_outcomes > _MAX_TRANSITIONS or (active[states] != is_active.T).any():
        return None
    strides = compute_joint_strides(shape)
    cells = states * n_outcomes + strides @ moves
    table = _tabulate_by_seat(cells, payoffs, n_states * n_outcomes)
    sources = np.flatnonzero((steps.positions[1:] > 0) & ~np.isnan(payoffs[:, :-1]).all(axis=0))
    counts = np.bincount(
        cells[sources] * n_states + states[sources + 1], minlength=n_states**2 * n_outcomes
    ).reshape(-1, n_states)
    # The cell of each state and joint action, in which an inactive seat plays action 0.
    joint_actions = np.indices(shape).reshape(len(shape), -1)
    played = np.arange(n_states)[:, None] * n_outcomes + (active * strides) @ joint_actions
    if table is None or np.isnan(table[:, played]).any() or not counts.any(axis=1)[played].all():
        return None
    transitions = counts[played] / counts[played].sum(axis=-1, keepdims=True)
    return MarkovGame(
        table[:, played].swapaxes(0, 1).reshape(n_states, -1, *shape),
        transitions.reshape(n_states, *shape, n_states),
        np.bincount(states[steps.starts], minlength=n_states) / len(steps.lengths),
        active,
        actions=actions,
        states=state_labels,
        name=_NAME,
    )
