"""Fictitious play (Brown, 1951): the best response to the opponent's empirical frequencies.

In a general game, the frequencies are those of the others' joint actions in the present state. A
move's payoff then includes the mean of what followed until the next own turn, so that a proposer
learns which offers are accepted. It looks no further ahead.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.agents.action_selection import select_greedy
from counterplay.core.game_tables import INACTIVE, GameTables
from counterplay.core.games import BaseGame, require_game
from counterplay.core.group_player import (
    GroupPlayer,
    combine_codes,
    combine_other_moves,
    get_payoff,
)
from counterplay.core.player import Player
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.validation import validate_int

_NO_WAIT = -1


@dataclass(frozen=True)
class FictitiousPlay:
    """The strategy `fictitious-play`. It has no options."""

    name: ClassVar[str] = "fictitious-play"

    def start(
        self, game: BaseGame, seat: int = 0, seed: int | None = None, **_: Any
    ) -> Player | GroupPlayer:
        """Return a new player. See `Strategy.start`; the match's settings are ignored."""
        seat = validate_int("seat", seat, maximum=require_game(game).n_seats - 1)
        if not game.is_matrix_game:
            return GroupPlayer(GroupFictitiousPlayState.from_game(game, seat), game, seat, seed)
        payoffs = np.array(game.get_payoffs(seat))
        state = FictitiousPlayState(payoffs, np.zeros(len(payoffs)))
        return Player(state, game.get_view(seat), seed)


class FictitiousPlayState(NamedTuple):
    payoffs: Floats
    cumulative_payoffs: Floats
    """The total payoff of each action against all the opponent's moves so far."""

    @jit_inline
    def act(self, u: float) -> int:
        return select_greedy(self.cumulative_payoffs, u)

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        for action in range(len(self.cumulative_payoffs)):
            self.cumulative_payoffs[action] += self.payoffs[action, other]


class GroupFictitiousPlayState(NamedTuple):
    """A *wait* is the steps between two own turns, and is identified by its first state.

    Attributes:
        cumulative_payoffs: As in `FictitiousPlayState`, for each state: (n_states, n_actions).
        turn_counts: The number of own turns in each state, of shape (n_states,).
        latest_codes: The others' part of the outcome of the last own turn in each state.
        wait_payoffs: The mean total payoff of the waits from each state. Before the first, it is
            the state's highest payoff, so that every move is tried. It is 0 for an own turn.
        wait_counts: The number of waits from each state.
        wait_state: The first state of the current wait, or -1, of shape (1,).
        wait_total: The current wait's payoffs so far, of shape (1,).
        values: A buffer of shape (n_actions,).
    """

    game: GameTables
    seat: int
    has_waits: bool
    cumulative_payoffs: Floats
    turn_counts: Ints
    latest_codes: Ints
    wait_payoffs: Floats
    wait_counts: Ints
    wait_state: Ints
    wait_total: Floats
    values: Floats

    @staticmethod
    def from_game(game: BaseGame, seat: int) -> GroupFictitiousPlayState:
        tables = game.tables
        is_waiting = ~tables.active[:, seat]
        wait_payoffs = np.zeros(game.n_states)
        wait_payoffs[is_waiting] = tables.get_seat_payoffs(seat)[is_waiting].max(axis=(1, 2))
        return GroupFictitiousPlayState(
            tables,
            seat,
            has_waits=bool(is_waiting.any()),
            cumulative_payoffs=np.zeros((game.n_states, game.action_counts[seat])),
            turn_counts=np.zeros(game.n_states, dtype=np.int64),
            latest_codes=np.zeros(game.n_states, dtype=np.int64),
            wait_payoffs=wait_payoffs,
            wait_counts=np.zeros(game.n_states, dtype=np.int64),
            wait_state=np.full(1, _NO_WAIT, dtype=np.int64),
            wait_total=np.zeros(1),
            values=np.zeros(game.action_counts[seat]),
        )

    @jit_inline
    def select_move(self, game_state: int, u: float) -> int:
        if not self.has_waits:
            return select_greedy(self.cumulative_payoffs[game_state], u)
        wait_state = self.wait_state[0]
        if wait_state != _NO_WAIT:
            self.wait_counts[wait_state] += 1
            error = self.wait_total[0] - self.wait_payoffs[wait_state]
            self.wait_payoffs[wait_state] += error / self.wait_counts[wait_state]
            self.wait_state[0] = _NO_WAIT
        game = self.game
        for action in range(len(self.values)):
            own_code = action * game.strides[self.seat]
            outcome = combine_codes(game.reduction, own_code, self.latest_codes[game_state])
            row = min(outcome, game.successors.shape[1] - 1)
            value = self.cumulative_payoffs[game_state, action]
            value /= max(self.turn_counts[game_state], 1)
            for branch in range(game.successors.shape[2]):
                successor = game.successors[game_state, row, branch]
                value += game.chances[game_state, row, branch] * self.wait_payoffs[successor]
            self.values[action] = value
        return select_greedy(self.values, u)

    @jit_inline
    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        if moves[self.seat] == INACTIVE:
            if self.wait_state[0] == _NO_WAIT:
                self.wait_state[0] = game_state
                self.wait_total[0] = 0.0
            self.wait_total[0] += payoff
            return
        game = self.game
        other_code = combine_other_moves(game.reduction, game.strides, moves, self.seat)
        self.latest_codes[game_state] = other_code
        self.turn_counts[game_state] += 1
        for action in range(len(self.values)):
            outcome = combine_codes(game.reduction, action * game.strides[self.seat], other_code)
            self.cumulative_payoffs[game_state, action] += get_payoff(
                game, game_state, self.seat, action, outcome
            )
