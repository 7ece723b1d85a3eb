"""Regret matching (Hart and Mas-Colell, 2000).

An action's regret is its total payoff against the opponent's moves so far, minus the payoff
earned. Playing actions in proportion to their positive regrets keeps every regret of order
sqrt(t), against any opponent. With more than two seats, the opponent is their coalition.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.agents.coalition import CoalitionState, ColumnEncoding, build_unit_game
from counterplay.core.games import BaseGame, require_game
from counterplay.core.group_player import GroupPlayer
from counterplay.core.player import Player
from counterplay.utils.arrays import Floats
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int


@dataclass(frozen=True)
class RegretMatching:
    """The strategy `regret-matching`. It has no options."""

    name: ClassVar[str] = "regret-matching"

    def start(
        self, game: BaseGame, seat: int = 0, seed: int | None = None, **_: Any
    ) -> Player | GroupPlayer:
        """Return a new player. See `Strategy.start`; the match's settings are ignored.

        Raises:
            InputError: If `game` has several states, where regret ignores a move's later effects.
        """
        seat = validate_int("seat", seat, maximum=require_game(game).n_seats - 1)
        if game.n_states > 1:
            raise InputError(
                f"regret-matching works only in games without a state or turns, and {game.name} "
                f"has {game.n_states:,} states. Use q-learning or adaptive"
            )
        if not game.is_matrix_game:
            payoffs = build_unit_game(game, seat).payoffs[0]
            state = RegretMatchingState(payoffs, np.zeros(len(payoffs)))
            encoding = ColumnEncoding.from_game(game, seat)
            return GroupPlayer(CoalitionState(state, encoding), game, seat, seed)
        payoffs = np.array(game.get_payoffs(seat))
        state = RegretMatchingState(payoffs, np.zeros(len(payoffs)))
        return Player(state, game.get_view(seat), seed)


class RegretMatchingState(NamedTuple):
    payoffs: Floats
    regrets: Floats

    @jit_inline
    def act(self, u: float) -> int:
        n_actions = len(self.regrets)
        total = 0.0
        for action in range(n_actions):
            total += max(self.regrets[action], 0.0)
        if total == 0:
            return int(u * n_actions)
        remaining = u * total
        for action in range(n_actions - 1):
            remaining -= max(self.regrets[action], 0.0)
            if remaining < 0:
                return action
        return n_actions - 1

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        for action in range(len(self.regrets)):
            self.regrets[action] += self.payoffs[action, other] - self.payoffs[own, other]
