"""A general game reduced to two seats, for the adaptive agent.

The other seats' latest moves are reduced to a *signal*: the index of the most similar of a few
representative joint actions, where similar means having the same effect on the agent's payoffs.
A *node* is the game's state, the agent's latest move and the latest signal.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from counterplay.agents.coalition import ColumnEncoding, build_unit_game
from counterplay.core.games import BaseGame
from counterplay.models.features import MAX_TRANSITIONS
from counterplay.plan.security import CoalitionGame
from counterplay.utils.arrays import Bools, Floats, Ints
from counterplay.utils.errors import InputError

_MAX_EXACT_SIGNALS = 64
"""With at most this many joint actions of the others, each one is a representative."""
_MAX_LEVELS = 32
"""Otherwise there are at most this many, from all playing their first action to all their last."""
_TYPE_WEIGHTS = {
    "constant": 0.1,
    "best response": 0.1,
    "imitator": 0.15,
    "mean": 0.2,
    "least cooperative": 0.2,
    "grim": 0.2,
    "most cooperative": 0.02,
    "undercutter": 0.03,
}
"""Most of the prior reciprocates, so the agent does not end a cooperation in order to test it."""


class SignalGame(NamedTuple):
    """The tables of one seat in one game, which all its players share.

    Attributes:
        tables: The game against the coalition, with payoffs in [0, 1].
        signals: The signal of each column, of shape (n_columns,).
        columns: The representative column of each signal, of shape (n_signals,).
        levels: The mean action index of each representative, of shape (n_signals,).
        has_other_mover: Whether any other seat is active, of shape (n_states,).
        cooperation: The own action and the signal of the best outcome in which all seats play
            alike. In a game that is not symmetric, None.
        type_signals: The signal that each type plays in each node: (n_types, *node_shape).
        type_weights: Their prior weights, of shape (n_types,).
    """

    tables: CoalitionGame
    encoding: ColumnEncoding
    signals: Ints
    columns: Ints
    levels: Floats
    has_other_mover: Bools
    cooperation: tuple[int, int] | None
    type_signals: Ints
    type_weights: Floats

    @property
    def node_shape(self) -> tuple[int, int, int]:
        """(n_states, n_own, n_signals)."""
        n_states, n_own, _ = self.tables.payoffs.shape
        return n_states, n_own, len(self.columns)


@lru_cache(maxsize=8)
def build_signal_game(game: BaseGame, seat: int) -> SignalGame:
    """Return the reduction of `game` for `seat`. Raise InputError if it is too large."""
    encoding = ColumnEncoding.from_game(game, seat)
    representatives = _list_representatives(game, seat)
    columns, indices = np.unique(encoding.compute_columns(representatives), return_index=True)
    representatives = representatives[indices]
    n_own = game.action_counts[seat]
    row_size = max(len(columns) * max(len(columns), n_own), encoding.n_columns)
    size = game.n_states * n_own * row_size
    if size > MAX_TRANSITIONS:
        raise InputError(
            f"adaptive needs a table of {size:,} entries in {game.name}, and the limit is "
            f"{MAX_TRANSITIONS:,}. Use fewer seats, actions or states"
        )
    tables = build_unit_game(game, seat)
    signals = _assign_signals(tables, columns)
    cooperative_action = _find_cooperative_action(game, seat)
    cooperation = None
    if cooperative_action is not None:
        column = encoding.compute_columns(np.full(game.n_seats, cooperative_action))
        cooperation = cooperative_action, int(signals[column])

    latest_moves = np.tile(representatives, (game.n_states, n_own, 1, 1))
    latest_moves[..., seat] = np.arange(n_own)[:, None]
    is_active = game.tables.active[:, None, None]
    type_moves = _predict_type_moves(game, seat, latest_moves, cooperative_action)
    type_columns = [
        encoding.compute_columns(np.where(is_active, moves, latest_moves))
        for moves in type_moves.values()
    ]
    return SignalGame(
        tables,
        encoding,
        signals,
        columns,
        levels=np.delete(representatives, seat, axis=1).mean(axis=1),
        has_other_mover=np.delete(game.tables.active, seat, axis=1).any(axis=1),
        cooperation=cooperation,
        type_signals=signals[np.array(type_columns)],
        type_weights=np.array([_TYPE_WEIGHTS[name] for name in type_moves]),
    )


def _list_representatives(game: BaseGame, seat: int) -> Ints:
    """Return joint actions of shape (n_representatives, n_seats), in which `seat` plays 0."""
    counts = game.action_counts[:seat] + game.action_counts[seat + 1 :]
    if math.prod(counts) <= _MAX_EXACT_SIGNALS:
        moves = np.array(list(np.ndindex(counts)))
    else:
        # Between two unanimous joint actions, the seats step up one after another.
        n_intervals = max(counts) - 1
        n_substeps = np.clip((_MAX_LEVELS - 1) // n_intervals, 1, len(counts))
        fractions = np.linspace(0, 1, min(n_intervals * n_substeps + 1, _MAX_LEVELS))
        offsets = (np.arange(len(counts)) + 0.5) / len(counts)
        moves = (fractions[:, None] * np.subtract(counts, 1) + offsets).astype(np.int64)
    return np.insert(moves, seat, 0, axis=1)


def _assign_signals(tables: CoalitionGame, columns: Ints) -> Ints:
    """Return, for every column, the index of the nearest of `columns` by payoffs and next state."""
    mean_successors = (tables.chances * tables.successors).sum(axis=-1) / len(tables.payoffs)
    effects = np.concatenate([tables.payoffs, mean_successors])
    effects = effects.reshape(-1, effects.shape[-1])
    centers = effects[:, columns]
    signals = ((centers**2).sum(axis=0) - 2 * effects.T @ centers).argmin(axis=1)
    signals[columns] = np.arange(len(columns))
    return signals


def _find_cooperative_action(game: BaseGame, seat: int) -> int | None:
    """Return the action that pays most in the first state if all play it, in a symmetric game."""
    if not game.symmetric:
        return None
    moves = np.arange(game.action_counts[seat])[:, None].repeat(game.n_seats, axis=1)
    payoffs = game.tables.compute_payoffs(int(game.tables.initial.argmax()), moves)
    return int(payoffs[:, seat].argmax())


def _predict_type_moves(
    game: BaseGame, seat: int, latest_moves: Ints, cooperative_action: int | None
) -> dict[str, Ints]:
    """Return each type's next moves, given `latest_moves` of shape (*node_shape, n_seats)."""
    seats = range(game.n_seats)
    best_responses = [_compute_best_responses(game, index, latest_moves) for index in seats]
    types = {"constant": latest_moves, "best response": np.stack(best_responses, axis=-1)}
    if len(set(game.actions)) > 1:
        return types
    max_action = game.action_counts[seat] - 1
    observed = np.stack([np.delete(latest_moves, index, axis=-1) for index in seats], axis=-2)
    is_ascending = cooperative_action is None or 2 * cooperative_action >= max_action
    find_worst, find_best = (np.min, np.max) if is_ascending else (np.max, np.min)
    worst_moves = find_worst(observed, axis=-1)
    return types | {
        "imitator": latest_moves[..., [seat]],
        "mean": (observed.mean(axis=-1) + 0.5).astype(np.int64),
        "least cooperative": worst_moves,
        "grim": find_worst(latest_moves, axis=-1, keepdims=True),
        "most cooperative": find_best(observed, axis=-1),
        "undercutter": np.clip(worst_moves - (1 if is_ascending else -1), 0, max_action),
    }


def _compute_best_responses(game: BaseGame, seat: int, latest_moves: Ints) -> Ints:
    """Return the action of `seat` that pays most in one step if the others repeat their moves."""
    states = np.arange(game.n_states)[:, None, None]
    moves = latest_moves * game.tables.active[states]
    payoffs = []
    for action in range(game.action_counts[seat]):
        moves[..., seat] = action
        payoffs.append(game.tables.compute_payoffs(states, moves)[..., seat])
    return np.argmax(payoffs, axis=0)
