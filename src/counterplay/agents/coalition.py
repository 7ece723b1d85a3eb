"""A general game as one seat sees it: the other seats act as one player, the *coalition*.

The coalition's actions are the columns of `CoalitionGame`: the other seats' joint actions or, in
an aggregative game, the values of their aggregate.
"""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.game_tables import REDUCTIONS, compute_joint_strides
from counterplay.core.games import BaseGame
from counterplay.core.group_player import GroupPlayer, GroupState, combine_other_moves
from counterplay.core.markov_games import AggregativeGame
from counterplay.core.player import PlayerState, act, observe
from counterplay.core.turns import build_match_log
from counterplay.plan.security import CoalitionGame
from counterplay.utils.arrays import Ints, rescale_to_unit
from counterplay.utils.errors import InputError

if TYPE_CHECKING:
    from counterplay.models.model import Model

MAX_HISTORY_ROUNDS = 100_000
"""A player keeps about this many recent rounds for `model`, so its memory is bounded."""


class ColumnEncoding(NamedTuple):
    """The map from a step's moves to the coalition's column."""

    seat: int
    reduction: int
    strides: Ints
    n_columns: int

    @staticmethod
    def from_game(game: BaseGame, seat: int) -> ColumnEncoding:
        counts = np.array(game.action_counts)
        counts[seat] = 1
        is_aggregative = isinstance(game, AggregativeGame)
        strides = game.tables.strides if is_aggregative else compute_joint_strides(tuple(counts))
        reduction = game.tables.reduction
        max_column = REDUCTIONS[reduction].reduce(np.delete(strides * (counts - 1), seat))
        return ColumnEncoding(seat, reduction, np.array(strides), int(max_column) + 1)

    def compute_columns(self, moves: Ints) -> Ints:
        """Return the column of each joint action in `moves`, of shape (..., n_seats)."""
        codes = np.delete(np.maximum(moves, 0) * self.strides, self.seat, axis=-1)
        return REDUCTIONS[self.reduction].reduce(codes, axis=-1)


@jit_inline
def compute_column(encoding: ColumnEncoding, moves: Ints) -> int:
    """Return the column of one step's `moves`, of shape (n_seats,)."""
    return combine_other_moves(encoding.reduction, encoding.strides, moves, encoding.seat)


def build_unit_game(game: BaseGame, seat: int) -> CoalitionGame:
    """Return the game of `seat` against the coalition, with payoffs rescaled to [0, 1]."""
    tables = CoalitionGame.from_game(game, seat)
    tables = tables._replace(payoffs=rescale_to_unit(tables.payoffs))
    return CoalitionGame._make(np.array(table, order="C") for table in tables)


class CoalitionState(NamedTuple):
    """A two-player state whose opponent is the coalition."""

    inner: PlayerState
    encoding: ColumnEncoding

    @jit_inline
    def select_move(self, game_state: int, u: float) -> int:
        return act(self.inner, u)

    @jit_inline
    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        own = max(moves[self.encoding.seat], 0)
        observe(self.inner, own, compute_column(self.encoding, moves))


class RecordingGroupPlayer(GroupPlayer):
    """A player that keeps the recent steps, from which it fits models of the other seats."""

    def __init__(self, state: GroupState, game: BaseGame, seat: int, seed: int | None) -> None:
        super().__init__(state, game, seat, seed)
        self._blocks: deque[Ints] = deque()
        """Each row is a step's state, followed by its moves."""
        self._recorded_count = 0

    def update_from_steps(self, states: Ints, moves: Ints) -> None:
        self._blocks.append(np.column_stack([states, moves]))
        self._recorded_count += len(moves)
        while self._recorded_count - len(self._blocks[0]) >= MAX_HISTORY_ROUNDS:
            self._recorded_count -= len(self._blocks.popleft())

    def model(self) -> Model | list[Model]:
        """Return the model of the other seat or, with more than two seats, theirs in seat order.

        Raises:
            InputError: If a model must be fitted to a seat that has not moved yet.
        """
        seats = [seat for seat in range(self.game.n_seats) if seat != self.seat]
        models = [self._build_model(seat) for seat in seats]
        return models if len(models) > 1 else models[0]

    def _build_model(self, seat: int) -> Model:
        from counterplay.learn.registry import fit

        if not any((block[:, 1 + seat] >= 0).any() for block in self._blocks):
            raise InputError(f"The agent has not seen seat {seat} move yet, so it has no model")
        steps = np.concatenate(self._blocks)
        names = [f"player{index + 1}" for index in range(self.game.n_seats)]
        log = build_match_log(self.game, names, steps[:, 1:].astype(np.int16), steps[:, 0])
        return fit(log, names[seat])
