"""Mescheder's closed loop: refit the opponent model after every window, and play it by QMDP.

QMDP (Littman, Cassandra and Kaelbling, 1995) takes the action values Q of the fully observable
problem, tracks a belief over the model's states, and plays the action a that maximizes
sum over s of belief[s] * Q[s, a]. That is optimal when the state is known.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.agents.action_selection import select_epsilon_greedy
from counterplay.core.games import BaseGame, require_matrix_game
from counterplay.core.log import Log
from counterplay.core.player import Player, observe
from counterplay.core.rng import resolve_player_seed
from counterplay.learn.deterministic.us_lstar import fit_us_lstar
from counterplay.learn.iohmm.em import HMMParameters
from counterplay.learn.iohmm.state_splitting import (
    DEFAULT_WINDOW,
    StateSplitter,
    draw_initial_model,
    refit_opening,
)
from counterplay.models.machine import Inputs, Machine
from counterplay.models.operators import ObservableOperators, update_belief
from counterplay.plan.mdp import compute_action_values
from counterplay.plan.pomdp import POMDP
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.validation import make_unknown_name_error, validate_float, validate_int

METHODS = "state-splitting", "us-lstar"
RETAINED_WINDOWS = 10
"""State splitting refits on this many. One window of a converged policy visits too few states."""


@dataclass(frozen=True)
class ClosedLoop:
    """The strategy `closed-loop`.

    Args:
        method: The learner that refits the model: "state-splitting" or "us-lstar".
        test: The split test of state splitting: "repaired", "printed" or "return".
        window: The number of rounds between fits.
        epsilon: The minimum exploration rate. The rate is 1 in the first window, and then halves.
        discount: The discount factor of the action values.
    """

    method: str = "state-splitting"
    test: str = "repaired"
    window: int = DEFAULT_WINDOW
    epsilon: float = 0.03
    discount: float = 0.95
    name: ClassVar[str] = "closed-loop"

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise make_unknown_name_error("closed-loop method", str(self.method), METHODS)
        StateSplitter(self.test)  # validates `test`
        validate_int("window", self.window, 2, 10_000)
        validate_float("epsilon", self.epsilon)
        validate_float("discount", self.discount, maximum=0.9999)

    def start(self, game: BaseGame, seat: int = 0, seed: int | None = None, **_: Any) -> Player:
        """Return a new player. See `Strategy.start`; the match's settings are ignored."""
        require_matrix_game(game, "closed-loop")
        return ClosedLoopPlayer(self, game, seat, resolve_player_seed(seed, seat))


class ClosedLoopPlayer(Player):
    def __init__(self, strategy: ClosedLoop, game: BaseGame, seat: int, seed: int) -> None:
        view = game.get_view(seat)
        self._strategy = strategy
        self._game = game
        self._seat = seat
        self._opponent_view = game.get_view(1 - seat)
        self._parameters = draw_initial_model(*view.shape, int(seed))
        self._us_lstar_machine: Machine | None = None
        self._own_moves: list[int] = []
        self._other_moves: list[int] = []
        self._window_count = 0
        super().__init__(self._build_qmdp_state(epsilon=1.0), view, seed)

    def get_rounds_until_update(self) -> int:
        return self._strategy.window - len(self._own_moves) % self._strategy.window

    def update_from_block(self, own: Ints | list[int], other: Ints | list[int]) -> None:
        self._own_moves += np.asarray(own).tolist()
        self._other_moves += np.asarray(other).tolist()
        if len(self._own_moves) % self._strategy.window:
            return
        self._window_count += 1
        is_us_lstar = self._strategy.method == "us-lstar"
        log = self._refit_us_lstar() if is_us_lstar else self._refit_state_splitting()
        self.state = self._build_qmdp_state(max(0.5**self._window_count, self._strategy.epsilon))
        _replay_moves(self.state, log.other, log.own)

    def model(self) -> Machine:
        """Return the latest model of the opponent.

        Raises:
            InputError: If the first window is not complete.
        """
        if not self._window_count:
            raise InputError(f"There is no model before round {self._strategy.window:,}")
        if self._us_lstar_machine:
            return self._us_lstar_machine
        parameters = refit_opening(self._first_window, self._parameters)
        machine = parameters.to_machine(self._opponent_view, Inputs.OTHER)
        return machine.with_usage(self._build_opponent_log())

    def _refit_us_lstar(self) -> Log:
        """Refit if the model mispredicts any move. Return the log that it now fits."""
        log = self._build_opponent_log()
        if not self._us_lstar_machine or self._us_lstar_machine.score(log).accuracy < 1:
            self._us_lstar_machine = fit_us_lstar(log, initial=self._us_lstar_machine)
            self._parameters = HMMParameters.from_machine(self._us_lstar_machine, Inputs.OTHER)
        return log

    def _refit_state_splitting(self) -> Log:
        """Refit on the most recent windows, and return their log."""
        for moves in (self._own_moves, self._other_moves):
            del moves[: -RETAINED_WINDOWS * self._strategy.window]
        log = self._build_opponent_log()
        if self._window_count == 1:
            self._first_window = log  # the only evidence on the initial distribution
        self._parameters = StateSplitter(self._strategy.test).refit_window(log, self._parameters)
        return log

    def _build_opponent_log(self) -> Log:
        return Log.from_moves([self._other_moves], [self._own_moves], self._game, 1 - self._seat)

    def _build_qmdp_state(self, epsilon: float) -> QMDPState:
        machine = self._parameters.to_machine(self._opponent_view, Inputs.OTHER)
        problem = POMDP.from_opponent(machine, self._game, self._seat, noise=0.0)
        q = compute_action_values(problem.build_underlying_mdp(), self._strategy.discount)
        return QMDPState(
            operators=ObservableOperators.from_machine(machine),
            q=np.ascontiguousarray(q),
            epsilon=float(epsilon),
            belief=machine.opening.copy(),
            belief_buffer=np.zeros(machine.n_states),
            action_values=np.zeros(q.shape[1]),
        )


class QMDPState(NamedTuple):
    operators: ObservableOperators
    q: Floats
    """Shape (n_states, n_actions)."""
    epsilon: float
    belief: Floats
    belief_buffer: Floats
    action_values: Floats
    """A buffer for belief @ q."""

    @jit_inline
    def act(self, u: float) -> int:
        for action in range(len(self.action_values)):
            self.action_values[action] = 0.0
            for state in range(len(self.belief)):
                self.action_values[action] += self.belief[state] * self.q[state, action]
        return select_epsilon_greedy(self.action_values, self.epsilon, u)

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        joint_action = other * len(self.action_values) + own  # from the opponent's seat
        update_belief(self.operators, self.belief, joint_action, self.belief_buffer)


@jit_inline
def _replay_moves(state: QMDPState, own_moves: Ints, other_moves: Ints) -> None:
    for t in range(len(own_moves)):
        observe(state, own_moves[t], other_moves[t])
