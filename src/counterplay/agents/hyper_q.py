"""Hyper-Q (Tesauro, 2004): Q-learning whose state is an estimate of the opponent's mixed action.

After the opponent plays b, the estimate becomes (1 - recency) * estimate + recency * onehot(b).
Rounded to multiples of 1 / grid, it indexes the Q-table.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.agents.action_selection import select_epsilon_greedy
from counterplay.agents.q_learning import MAX_Q_ENTRIES, update_q_value
from counterplay.core.games import BaseGame, require_matrix_game
from counterplay.core.player import Player
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float, validate_int


@dataclass(frozen=True)
class HyperQ:
    """The strategy `hyper-q`.

    Args:
        alpha: The learning rate.
        gamma: The discount factor.
        epsilon: The probability of a uniformly random action.
        recency: The weight of the opponent's latest action in the estimate.
        grid: The number of intervals into which each estimated probability is discretized.
    """

    alpha: float = 0.1
    gamma: float = 0.9
    epsilon: float = 0.1
    recency: float = 0.05
    grid: int = 10
    name: ClassVar[str] = "hyper-q"

    def __post_init__(self) -> None:
        for option in ("alpha", "gamma", "epsilon", "recency"):
            validate_float(option, getattr(self, option))
        validate_int("grid", self.grid, 1, 10_000)

    def start(self, game: BaseGame, seat: int = 0, seed: int | None = None, **_: Any) -> Player:
        """Return a new player. See `Strategy.start`; the match's settings are ignored.

        Raises:
            InputError: If `grid` makes the Q-table too large in `game`.
        """
        payoffs = np.array(require_matrix_game(game, "hyper-q").get_payoffs(seat))
        n_own, n_other = payoffs.shape
        grid = int(self.grid)
        n_states = (grid + 1) ** (n_other - 1)
        if n_states * n_own > MAX_Q_ENTRIES:
            raise InputError(
                f"hyper-q with grid={grid} needs {n_states:,} states in this game, and the limit "
                f"is {MAX_Q_ENTRIES // n_own:,}. Use a smaller grid"
            )
        estimate = np.full(n_other, 1 / n_other)
        state = HyperQState(
            q=np.zeros((n_states, n_own)),
            payoffs=payoffs,
            estimate=estimate,
            grid_index=np.array([_discretize_estimate(estimate, grid)]),
            alpha=float(self.alpha),
            gamma=float(self.gamma),
            epsilon=float(self.epsilon),
            recency=float(self.recency),
            grid=grid,
        )
        return Player(state, game.get_view(seat), seed)


class HyperQState(NamedTuple):
    q: Floats
    """Shape (n_grid_points, n_actions)."""
    payoffs: Floats
    estimate: Floats
    grid_index: Ints
    """The row of `q` for `estimate`, shape (1,)."""
    alpha: float
    gamma: float
    epsilon: float
    recency: float
    grid: int

    @jit_inline
    def act(self, u: float) -> int:
        return select_epsilon_greedy(self.q[self.grid_index[0]], self.epsilon, u)

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        for action in range(len(self.estimate)):
            self.estimate[action] += self.recency * ((action == other) - self.estimate[action])
        next_index = _discretize_estimate(self.estimate, self.grid)
        reward = self.payoffs[own, other]
        update_q_value(self.q, self.grid_index[0], own, reward, next_index, self.alpha, self.gamma)
        self.grid_index[0] = next_index


@jit_inline
def _discretize_estimate(estimate: Floats, grid: int) -> int:
    """Return the index of the nearest grid point. The last probability is redundant."""
    index = 0
    for action in range(len(estimate) - 1):
        index = index * (grid + 1) + int(estimate[action] * grid + 0.5)
    return index
