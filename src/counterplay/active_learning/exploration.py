"""Directed exploration by planning on exploration bonuses (MBIE-EB; Strehl and Littman, 2008).

The fixed seats are black boxes too, so the plan uses the observed transitions between the prober's
turns. A *situation* is the state with the latest moves. The bonus for an action in a situation is
the estimated deviation of the probed player's next move over the number of trials, and an untried
action has the highest value possible. The plan therefore leads back to rare states and inputs.
"""

import math
from collections.abc import Sequence

import numpy as np

from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame

_DISCOUNT = 0.9
_N_SWEEPS = 20
"""Of value iteration in each plan, which starts from the previous plan's values."""
_PLAN_GROWTH_FACTOR = 1.005
"""The plan is renewed when the number of transitions has grown by this factor."""
_MIN_VARIANCE = 0.1
"""Added to the observed variance, because a response that has not varied yet still may."""
_MAX_JOINT_MOVES = 32
"""With more, a situation has only the prober's and the probed player's moves."""
_MAX_PROBED_ACTIONS = 4
"""With more, it lacks the probed player's move too, as there would be too many to visit."""
_RANDOM_ACTION_RATE = 0.1
"""A plan is a function of one step, and random actions vary the longer history."""


class Explorer:
    """Chooses the moves of `prober_seat` that teach most about the player in `seat`."""

    def __init__(self, game: BaseGame, seat: int, prober_seat: int, seed: int) -> None:
        self._seat = seat
        self._prober_seat = prober_seat
        self._n_actions = game.action_counts[prober_seat]
        self._n_outputs = game.action_counts[seat] + 1
        self._tracked_seats = [prober_seat]
        if math.prod(game.action_counts) <= _MAX_JOINT_MOVES:
            self._tracked_seats = list(range(game.n_seats))
        elif game.action_counts[seat] <= _MAX_PROBED_ACTIONS:
            self._tracked_seats.append(seat)
        self._rng = np.random.default_rng(seed)
        self._latest_moves = [INACTIVE] * game.n_seats
        self._indices: dict[tuple[int, ...], int] = {}
        self._pending_pair: int | None = None
        """The last turn, as situation * n_actions + action."""
        self._transitions: list[tuple[int, int, int]] = []
        """A pair, the next situation, and the probed player's latest move then."""
        self._planned_count = 0
        self._action_values = np.zeros((0, self._n_actions))

    def start_match(self) -> None:
        """Forget the latest moves."""
        self._latest_moves = [INACTIVE] * len(self._latest_moves)
        self._pending_pair = None

    def select_action(self, state: int) -> int:
        """Return the prober's move in `state`."""
        situation = self._enter_situation(state)
        if len(self._transitions) > _PLAN_GROWTH_FACTOR * self._planned_count:
            self._update_values()
        if situation >= len(self._action_values) or self._rng.random() < _RANDOM_ACTION_RATE:
            return int(self._rng.integers(self._n_actions))
        values = self._action_values[situation]
        return int(self._rng.choice(np.flatnonzero(np.isclose(values, values.max(), atol=0))))

    def observe_step(self, state: int, moves: Sequence[int]) -> None:
        """Record a step, whoever chose the prober's move in it."""
        if moves[self._prober_seat] != INACTIVE:
            situation = self._enter_situation(state)
            self._pending_pair = situation * self._n_actions + moves[self._prober_seat]
        for seat, move in enumerate(moves):
            if move != INACTIVE:
                self._latest_moves[seat] = move

    def _enter_situation(self, state: int) -> int:
        """Return the index of the present situation, and record the transition to it once."""
        key = (state, *(self._latest_moves[seat] for seat in self._tracked_seats))
        situation = self._indices.setdefault(key, len(self._indices))
        if self._pending_pair is not None:
            output = self._latest_moves[self._seat] + 1
            self._transitions.append((self._pending_pair, situation, output))
            self._pending_pair = None
        return situation

    def _update_values(self) -> None:
        pairs, successors, outputs = np.array(self._transitions).T
        n_pairs = len(self._indices) * self._n_actions
        counts = np.bincount(pairs, minlength=n_pairs)
        cells, cell_counts = np.unique(pairs * self._n_outputs + outputs, return_counts=True)
        divisors = np.maximum(counts, 1)
        purities = np.bincount(cells // self._n_outputs, cell_counts**2, n_pairs) / divisors**2
        bonuses = np.sqrt(1 - purities + _MIN_VARIANCE) / divisors
        untried_value = math.sqrt(1 + _MIN_VARIANCE) / (1 - _DISCOUNT)
        values = np.zeros(len(self._indices))
        values[: len(self._action_values)] = self._action_values.max(axis=1)
        for _ in range(_N_SWEEPS):
            futures = np.bincount(pairs, values[successors], n_pairs) / divisors
            action_values = np.where(counts > 0, bonuses + _DISCOUNT * futures, untried_value)
            self._action_values = action_values.reshape(-1, self._n_actions)
            values = self._action_values.max(axis=1)
        self._planned_count = len(pairs)
