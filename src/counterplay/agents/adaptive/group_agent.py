"""The adaptive agent in a general game: certainty-equivalent planning on a `SignalGame`.

Between blocks of steps, it updates its forecast P and continues the value iteration

    Q(s, o, k, a) = sum over k' of P(k' | s, o, k) * (u(s, a, k') + discount * E[V(s', a, k')])

for the state s, its own latest move o and the latest signal k. Within a block, compiled code plays
the action with the highest Q plus an exploration bonus.
"""

from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.agents.action_selection import select_greedy
from counterplay.agents.adaptive.agent_state import CONFIDENCE_SMOOTHING, DisclosedRules
from counterplay.agents.adaptive.settings import Settings
from counterplay.agents.adaptive.signal_forecast import SignalForecaster
from counterplay.agents.adaptive.signal_game import build_signal_game
from counterplay.agents.coalition import ColumnEncoding, RecordingGroupPlayer, compute_column
from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame
from counterplay.utils.arrays import Floats, Ints, apply_tremble

_MAX_DISCOUNT = 0.98
_INITIAL_SWEEPS = 100
_SWEEPS_PER_BLOCK = 12
_BLOCK_FRACTION = 0.05
"""A block is this fraction of the steps so far, because the forecast changes ever more slowly."""
_MAX_BLOCK_STEPS = 200
_PAYOFF_SMOOTHING = 0.1
_FULL_EXPLORATION_STEPS = 150
"""The bonus shrinks linearly within this many steps of the start or the end of the match."""
_NODE_NOVELTY_WEIGHT = 0.25
"""The relative bonus of an action that is untried only after the latest signal."""

# The columns of a row of `GroupAgentState.trace`.
_STATE, _PREVIOUS_OWN, _PREVIOUS_SIGNAL, _OWN, _COLUMN = range(5)


class GroupAgentState(NamedTuple):
    """The plan for one block.

    Attributes:
        signals: The signal of each column.
        q: Shape (*node_shape, n_own).
        bonus: The scale of the exploration bonus, of shape (1,).
        state_visits: The own moves so far, of shape (n_states, n_own).
        signal_visits: The same, of shape (n_states, n_signals, n_own).
        latest_moves: Shape (n_seats,).
        trace: A row for each step of the block, of shape (_MAX_BLOCK_STEPS, 5).
        trace_length: Shape (1,).
        values: A buffer of shape (n_own,).
    """

    encoding: ColumnEncoding
    signals: Ints
    q: Floats
    bonus: Floats
    state_visits: Floats
    signal_visits: Floats
    latest_moves: Ints
    trace: Ints
    trace_length: Ints
    values: Floats

    @jit_inline
    def select_move(self, game_state: int, u: float) -> int:
        own = self.latest_moves[self.encoding.seat]
        signal = self.signals[compute_column(self.encoding, self.latest_moves)]
        for action in range(len(self.values)):
            novelty = 1 / (1 + self.state_visits[game_state, action])
            signal_visits = self.signal_visits[game_state, signal, action]
            novelty += _NODE_NOVELTY_WEIGHT / (1 + signal_visits) ** 2
            self.values[action] = self.q[game_state, own, signal, action] + self.bonus[0] * novelty
        return select_greedy(self.values, u)

    @jit_inline
    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        own_seat = self.encoding.seat
        signal = self.signals[compute_column(self.encoding, self.latest_moves)]
        row = self.trace[self.trace_length[0]]
        self.trace_length[0] += 1
        row[_STATE] = game_state
        row[_PREVIOUS_OWN] = self.latest_moves[own_seat]
        row[_PREVIOUS_SIGNAL] = signal
        for seat in range(len(moves)):
            if moves[seat] != INACTIVE:
                self.latest_moves[seat] = moves[seat]
        row[_OWN] = self.latest_moves[own_seat]
        row[_COLUMN] = compute_column(self.encoding, self.latest_moves)
        if moves[own_seat] != INACTIVE:
            self.state_visits[game_state, moves[own_seat]] += 1
            self.signal_visits[game_state, signal, moves[own_seat]] += 1


class AdaptiveGroupPlayer(RecordingGroupPlayer):
    """The adaptive agent in one match of a general game."""

    state: GroupAgentState

    def __init__(
        self, game: BaseGame, seat: int, seed: int | None, rules: DisclosedRules, settings: Settings
    ) -> None:
        signal_game = build_signal_game(game, seat)
        n_states, n_own, n_signals = signal_game.node_shape
        # It opens as if all seats had been cooperating.
        opening = signal_game.cooperation[0] if signal_game.cooperation else 0
        state = GroupAgentState(
            signal_game.encoding,
            signal_game.signals,
            q=np.zeros((n_states, n_own, n_signals, n_own)),
            bonus=np.zeros(1),
            state_visits=np.zeros((n_states, n_own)),
            signal_visits=np.zeros((n_states, n_signals, n_own)),
            latest_moves=np.full(game.n_seats, opening, dtype=np.int16),
            trace=np.zeros((_MAX_BLOCK_STEPS, 5), dtype=np.int64),
            trace_length=np.zeros(1, dtype=np.int64),
            values=np.zeros(n_own),
        )
        super().__init__(state, game, seat, seed)
        self._signal_game = signal_game
        self._rules = rules
        self._settings = settings
        self._forecaster = SignalForecaster(signal_game, settings.switch_probability)
        # A signal's payoffs are the mean over its representative and the columns observed.
        self._payoff_sums = signal_game.tables.payoffs[:, :, signal_game.columns]
        self._payoff_counts = np.ones((n_states, 1, n_signals))
        self._values = np.zeros(signal_game.node_shape)
        self._step_count = 0
        self._mean_payoff = 1.0
        self._confidence: float | None = None
        self._improve_plan(_INITIAL_SWEEPS)

    @property
    def confidence(self) -> float:
        """The mean predicted probability of the last 20 or so signals, as of the last block."""
        return self._confidence or 0.0

    def get_rounds_until_update(self) -> int:
        block_steps = min(1 + int(_BLOCK_FRACTION * self._step_count), _MAX_BLOCK_STEPS)
        return block_steps - int(self.state.trace_length[0])

    def update_from_steps(self, states: Ints, moves: Ints) -> None:
        super().update_from_steps(states, moves)
        if self.get_rounds_until_update() > 0:
            return
        self._learn_from_trace(self.state.trace[: self.state.trace_length[0]])
        self.state.trace_length[0] = 0
        self._improve_plan(_SWEEPS_PER_BLOCK)

    def _learn_from_trace(self, trace: Ints) -> None:
        game = self._signal_game
        states, previous_own, previous_signals, own, columns = trace.T
        signals = game.signals[columns]
        payoffs = game.tables.payoffs[states, :, columns]
        np.add.at(self._payoff_sums.swapaxes(1, 2), (states, signals), payoffs)
        np.add.at(self._payoff_counts, (states, 0, signals), 1)
        own_payoffs = payoffs[np.arange(len(trace)), own]
        self._mean_payoff = _update_average(self._mean_payoff, own_payoffs, _PAYOFF_SMOOTHING)
        # The latest moves before the first step are fictitious.
        is_informative = game.has_other_mover[states] & (self._step_count > 0)
        if is_informative.any():
            nodes = (
                states[is_informative],
                previous_own[is_informative],
                previous_signals[is_informative],
            )
            likelihoods = self._forecaster.observe_signals(nodes, signals[is_informative])
            confidence = likelihoods[0] if self._confidence is None else self._confidence
            self._confidence = _update_average(confidence, likelihoods, CONFIDENCE_SMOOTHING)
        self._step_count += len(trace)
        is_cooperating = (own[-1], signals[-1]) == game.cooperation
        self.state.bonus[0] = 0.0 if is_cooperating else self._compute_bonus()

    def _compute_bonus(self) -> float:
        """Information has more value in a long match, and when the current payoff is low."""
        rules = self._rules
        ramp = min(self._step_count, _FULL_EXPLORATION_STEPS)
        if rules.max_rounds >= self._step_count:
            ramp = min(ramp, rules.max_rounds - self._step_count)
        if rules.stop > 0:
            ramp = min(ramp, int((1 - rules.stop) / rules.stop))
        bonus = self._settings.exploration_bonus * ramp / _FULL_EXPLORATION_STEPS
        return bonus * (1 - self._mean_payoff)

    def _improve_plan(self, n_sweeps: int) -> None:
        game = self._signal_game
        n_states, n_own, n_signals = game.node_shape
        discount = min(_MAX_DISCOUNT, 1 - self._rules.stop)
        payoffs = self._payoff_sums / self._payoff_counts
        chances = discount * game.tables.chances[:, :, game.columns]
        memories = np.arange(n_own * n_signals).reshape(n_own, n_signals, 1)
        next_nodes = game.tables.successors[:, :, game.columns] * memories.size + memories
        forecast = self._forecaster.forecast.reshape(n_states, -1, n_signals)
        is_active = game.tables.active[:, None, None]
        tremble = apply_tremble(np.eye(n_own), self._rules.noise)
        # The realized action by the intended one. An inactive seat keeps its latest move.
        realized = np.where(is_active, tremble, np.eye(n_own))
        for _ in range(n_sweeps):
            returns = realized @ (payoffs + (chances * self._values.take(next_nodes)).sum(axis=-1))
            q = (returns @ forecast.swapaxes(1, 2)).reshape(n_states, n_own, n_own, n_signals)
            self._values = np.where(is_active, q.max(axis=1), np.einsum("sook->sok", q))
        self.state.q[:] = np.moveaxis(q, 1, -1)


def _update_average(average: float, values: Floats, smoothing: float) -> float:
    """Return the exponential moving `average` after `values`."""
    weights = smoothing * (1 - smoothing) ** np.arange(len(values))[::-1]
    return float(average + weights @ (values - average))
