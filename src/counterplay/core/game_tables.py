"""The one internal form of every game: payoffs and transitions by state and outcome.

An *outcome* is an integer that summarizes a joint action: its index among all joint actions in a
dense game, or the sum or minimum of the actions in an aggregative one.
"""

from typing import NamedTuple

import numpy as np

from counterplay.utils.arrays import Bools, Floats, Ints, freeze_array

INACTIVE = -1
"""The move of a seat whose turn it is not. Payoffs and transitions treat it as action 0."""

# How the codes of several actions are combined.
SUM, MIN, MAX = range(3)
REDUCTIONS: dict[int, np.ufunc] = {SUM: np.add, MIN: np.minimum, MAX: np.maximum}


class GameTables(NamedTuple):
    """In the shapes below, an axis marked with * has length 1 if nothing depends on it.

    Attributes:
        reduction: SUM, MIN or MAX.
        strides: Shape (n_seats,). The outcome is the `reduction` of `strides * actions`.
        payoffs: Shape (n_states, n_seats*, n_own_actions*, n_outcomes).
        successors: The possible next states, of shape (n_states, n_outcomes*, n_branches).
        chances: Their probabilities, of the same shape.
        initial: The distribution of the first state, of shape (n_states,).
        active: Which seats move in each state, of shape (n_states, n_seats).
    """

    reduction: int
    strides: Ints
    payoffs: Floats
    successors: Ints
    chances: Floats
    initial: Floats
    active: Bools

    @staticmethod
    def from_stage_game(reduction: int, strides: Ints, payoffs: Floats) -> GameTables:
        """Return the tables of a game with one state. `payoffs` lacks the state axis."""
        payoffs = np.ascontiguousarray(payoffs[None], np.float64)  # not copied, as it can be large
        payoffs.flags.writeable = False
        return GameTables(
            reduction,
            freeze_array(strides, np.int64),
            payoffs,
            successors=freeze_array([[[0]]], np.int32),
            chances=freeze_array([[[1]]], np.float64),
            initial=freeze_array([1], np.float64),
            active=freeze_array(np.ones((1, len(strides))), np.bool_),
        )

    def get_seat_payoffs(self, seat: int) -> Floats:
        """Return the payoffs of `seat`, of shape (n_states, n_own_actions*, n_outcomes)."""
        return self.payoffs[:, min(seat, self.payoffs.shape[1] - 1)]

    def compute_outcomes(self, moves: Ints) -> Ints:
        """Return the outcome of each joint action in `moves`, of shape (..., n_seats)."""
        return self._reduce_actions(_transpose_moves(moves)).reshape(np.shape(moves)[:-1])

    def compute_payoffs(self, states: Ints | int, moves: Ints) -> Floats:
        """Return payoffs of the shape of `moves`, (..., n_seats), for `states` of shape (...)."""
        _, n_seats, n_own_actions, n_outcomes = self.payoffs.shape
        actions = _transpose_moves(moves)
        rows = actions if n_own_actions > 1 else np.zeros((len(actions), 1), dtype=np.int64)
        if n_seats > 1:
            rows = rows + n_own_actions * np.arange(n_seats)[:, None]
        indices = rows * n_outcomes + self._reduce_actions(actions)
        if len(self.payoffs) > 1:
            states = np.broadcast_to(states, np.shape(moves)[:-1]).astype(np.int64).ravel()
            indices += states * self.payoffs[0].size
        return self.payoffs.take(indices).T.reshape(np.shape(moves))

    def _reduce_actions(self, actions: Ints) -> Ints:
        return REDUCTIONS[self.reduction].reduce(actions * self.strides[:, None])


def _transpose_moves(moves: Ints) -> Ints:
    """Return actions of shape (n_seats, n_steps), because NumPy is slow on a short last axis."""
    steps = np.reshape(moves, (-1, np.shape(moves)[-1]))
    return np.maximum(steps.T.astype(np.int64, order="C"), 0)


def compute_joint_strides(action_counts: tuple[int, ...]) -> Ints:
    """Return the strides that number all joint actions in row-major order."""
    return np.cumprod([1, *action_counts[:0:-1]])[::-1]
