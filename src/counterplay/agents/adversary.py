"""The simulating adversary of Mescheder's Theorem 2: no learner best-responds to every opponent.

It runs a copy of the learner, and plays the action that minimizes the payoff of the copy's action.
The copy draws its own random numbers, so only a deterministic learner is predicted exactly.
"""

from dataclasses import dataclass
from typing import NamedTuple

from counterplay._jit import jit_inline
from counterplay.agents.wrapper import WrapperPlayer
from counterplay.core.games import BaseGame, require_matrix_game
from counterplay.core.player import (
    Playable,
    Player,
    PlayerState,
    act,
    get_strategy_name,
    observe,
    start_player,
)
from counterplay.core.rng import resolve_player_seed
from counterplay.utils.arrays import Ints


@dataclass(frozen=True)
class Adversary:
    """The strategy `adversary:<name>`.

    Args:
        learner: The strategy to simulate in the other seat.
    """

    learner: Playable

    @property
    def name(self) -> str:
        return f"adversary:{get_strategy_name(self.learner)}"

    def start(
        self,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        *,
        noise: float = 0.0,
        rounds: int | None = None,
        stop: float = 0.0,
    ) -> Player:
        """Return a new player. See `Strategy.start`; the simulated learner gets every setting."""
        view = require_matrix_game(game, "adversary").get_view(seat)
        seed = resolve_player_seed(seed, seat)
        simulated = start_player(
            self.learner, game, 1 - seat, seed, noise=noise, rounds=rounds, stop=stop
        )
        minimizing_actions = game.get_payoffs(1 - seat).argmin(axis=1)
        state = AdversaryState(simulated.state, minimizing_actions)
        return AdversaryPlayer(state, simulated, view, seed)


class AdversaryPlayer(WrapperPlayer):
    def update_from_block(self, own: Ints | list[int], other: Ints | list[int]) -> None:
        super().update_from_block(other, own)  # the simulated learner is in the other seat


class AdversaryState(NamedTuple):
    inner: PlayerState
    minimizing_actions: Ints
    """For each action of the learner, the reply that minimizes the learner's payoff."""

    @jit_inline
    def act(self, u: float) -> int:
        return self.minimizing_actions[act(self.inner, u)]

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        observe(self.inner, other, own)
