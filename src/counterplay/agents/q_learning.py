"""Tabular Q-learning (Watkins, 1989).

The state is the context of the last `memory` joint actions, so memory 0 is the stateless learner.
In a general game it also holds the game's state, and one round lasts from an own turn to the next:
its reward is the sum of the payoffs in between, and its joint action has each seat's latest move.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from counterplay._jit import jit_inline
from counterplay.agents.action_selection import find_max, select_boltzmann, select_epsilon_greedy
from counterplay.agents.coalition import ColumnEncoding
from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame, require_game
from counterplay.core.group_player import GroupPlayer, combine_other_moves
from counterplay.core.player import Player
from counterplay.models.features import build_context_table
from counterplay.utils.arrays import Floats, Ints, validate_finite
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float, validate_int

MAX_Q_ENTRIES = 50_000_000
"""Limits any player's table of action values to 400 MB."""


@dataclass(frozen=True)
class QLearning:
    """The strategy `q-learning`.

    Args:
        alpha: The learning rate.
        gamma: The discount factor.
        epsilon: The probability of a uniformly random action, unless `temperature` is given.
        temperature: If given, actions are drawn in proportion to exp(Q / temperature).
        memory: The number of past joint actions in the state. In an aggregative game such as
            public-goods, a joint action is the own action and the others' aggregate.
        initial: The initial Q-value: a scalar, or an array of shape (n_actions,).
    """

    alpha: float = 0.1
    gamma: float = 0.9
    epsilon: float = 0.1
    temperature: float | None = None
    memory: int = 1
    initial: ArrayLike = 0.0
    name: ClassVar[str] = "q-learning"

    def __post_init__(self) -> None:
        for option in ("alpha", "gamma", "epsilon"):
            validate_float(option, getattr(self, option))
        if self.temperature is not None:
            validate_float("temperature", self.temperature, 1e-12, 1e12)
        validate_int("memory", self.memory, maximum=32)

    def start(
        self, game: BaseGame, seat: int = 0, seed: int | None = None, **_: Any
    ) -> Player | GroupPlayer:
        """Return a new player. See `Strategy.start`; the match's settings are ignored.

        Raises:
            InputError: If `memory` is too large for `game`, or `initial` has the wrong length.
        """
        seat = validate_int("seat", seat, maximum=require_game(game).n_seats - 1)
        n_actions = game.action_counts[seat]
        if game.is_matrix_game:
            payoffs = np.array(game.get_payoffs(seat))
            learner = self._create_learner(1, n_actions, payoffs.size)
            return Player(QLearningState(learner, payoffs), game.get_view(seat), seed)
        encoding = ColumnEncoding.from_game(game, seat)
        learner = self._create_learner(game.n_states, n_actions, n_actions * encoding.n_columns)
        state = GroupQLearningState(
            learner,
            seat,
            encoding.reduction,
            encoding.strides,
            encoding.n_columns,
            n_contexts=len(learner.q) // game.n_states,
            latest_moves=np.full(game.n_seats, INACTIVE, dtype=np.int16),
            reward=np.zeros(1),
        )
        return GroupPlayer(state, game, seat, seed)

    def _create_learner(self, n_game_states: int, n_actions: int, n_joint_actions: int) -> QLearner:
        memory = int(self.memory)
        n_states = n_game_states * n_joint_actions**memory
        if n_states * n_actions > MAX_Q_ENTRIES:
            raise InputError(
                f"memory={memory} needs {n_states:,} states in this game, and the limit is "
                f"{MAX_Q_ENTRIES // n_actions:,}. Use a smaller memory"
            )
        shifted_contexts = build_context_table(0, n_joint_actions, memory)
        return QLearner(
            q=np.full((n_states, n_actions), _validate_initial(self.initial, n_actions), float),
            row=np.zeros(1, dtype=np.int64),
            shifted_contexts=np.concatenate([shifted_contexts] * n_game_states),
            has_memory=memory > 0,
            alpha=float(self.alpha),
            gamma=float(self.gamma),
            epsilon=float(self.epsilon),
            temperature=float(self.temperature or 0),
        )


def _validate_initial(initial: ArrayLike, n_actions: int) -> Floats | float:
    if isinstance(initial, float) and math.isfinite(initial):
        return initial  # Validating an array would take a tenth of a short match.
    values = validate_finite("initial", np.atleast_1d(initial), ndim=1)
    if len(values) not in (1, n_actions):
        raise InputError(f"initial must be one value, or one for each of {n_actions} actions")
    return values


class QLearner(NamedTuple):
    """The action values and the settings, which are the same in every kind of game."""

    q: Floats
    """Shape (n_game_states * n_contexts, n_actions)."""
    row: Ints
    """The current row of `q`, shape (1,)."""
    shifted_contexts: Ints
    """Each row's next context after joint action 0. A lookup is faster than a division."""
    has_memory: bool
    alpha: float
    gamma: float
    epsilon: float
    temperature: float
    """0 for epsilon-greedy selection."""


@jit_inline
def _select_action(learner: QLearner, u: float) -> int:
    values = learner.q[learner.row[0]]
    if learner.temperature > 0:
        return select_boltzmann(values, learner.temperature, u)
    return select_epsilon_greedy(values, learner.epsilon, u)


@jit_inline
def _learn_from_round(
    learner: QLearner, own: int, joint_action: int, reward: float, row_offset: int
) -> None:
    """Update `q` and advance `row`. `row_offset` is the first row of the next game state."""
    row = learner.row[0]
    next_row = row_offset
    if learner.has_memory:
        next_row += learner.shifted_contexts[row] + joint_action
    update_q_value(learner.q, row, own, reward, next_row, learner.alpha, learner.gamma)
    learner.row[0] = next_row


class QLearningState(NamedTuple):
    learner: QLearner
    payoffs: Floats

    @property
    def q(self) -> Floats:
        return self.learner.q

    @jit_inline
    def act(self, u: float) -> int:
        return _select_action(self.learner, u)

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        joint_action = own * self.payoffs.shape[1] + other
        _learn_from_round(self.learner, own, joint_action, self.payoffs[own, other], 0)


class GroupQLearningState(NamedTuple):
    """It learns from a round at the start of its next turn, when the next state is known."""

    learner: QLearner
    seat: int
    reduction: int
    strides: Ints
    n_other_codes: int
    n_contexts: int
    latest_moves: Ints
    """Shape (n_seats,). The own entry is INACTIVE unless a round has yet to be learned from."""
    reward: Floats
    """The sum of the payoffs since the start of its last turn, shape (1,)."""

    @property
    def q(self) -> Floats:
        return self.learner.q

    @jit_inline
    def select_move(self, game_state: int, u: float) -> int:
        own = self.latest_moves[self.seat]
        row_offset = game_state * self.n_contexts
        if own == INACTIVE:
            self.learner.row[0] = row_offset + self.learner.row[0] % self.n_contexts
        else:
            other = combine_other_moves(self.reduction, self.strides, self.latest_moves, self.seat)
            joint_action = own * self.n_other_codes + other
            _learn_from_round(self.learner, own, joint_action, self.reward[0], row_offset)
        self.latest_moves[self.seat] = INACTIVE
        self.reward[0] = 0.0
        return _select_action(self.learner, u)

    @jit_inline
    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        self.reward[0] += payoff
        for seat in range(len(moves)):
            if moves[seat] != INACTIVE:
                self.latest_moves[seat] = moves[seat]


@jit_inline
def update_q_value(
    q: Floats, state: int, action: int, reward: float, next_state: int, alpha: float, gamma: float
) -> None:
    """Q(s, a) += alpha * (reward + gamma * max Q(s', .) - Q(s, a)), in place."""
    target = reward + gamma * find_max(q[next_state])
    q[state, action] += alpha * (target - q[state, action])
