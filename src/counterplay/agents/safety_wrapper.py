"""The safety guard: a wrapper that bounds any strategy's loss below the security value.

With payoffs rescaled to [0, 1] and SV the security value, the guard maintains

    G(t) >= (SV - margin) * t - slack

after every round t, against any opponent. G is the cumulative payoff, counting a round of the
maximin strategy at its expectation, which is at least SV. It is therefore enough to play that
strategy whenever one more round with payoff 0 would violate the inequality. `group_guard` extends
this to general games.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.agents.group_guard import GuardedGroupPlayer
from counterplay.agents.wrapper import WrapperPlayer
from counterplay.core.games import BaseGame, Game, require_game
from counterplay.core.group_player import GroupPlayer, start_group_player
from counterplay.core.player import (
    Playable,
    Player,
    PlayerState,
    act,
    get_strategy_name,
    observe,
    start_player,
)
from counterplay.core.rng import compute_cdf, sample_categorical
from counterplay.plan.security import MaximinSolution, security
from counterplay.utils.arrays import Floats, apply_tremble
from counterplay.utils.validation import validate_float

DEFAULT_MARGIN = 0.05
DEFAULT_SLACK = 50.0


@dataclass(frozen=True)
class Guarded:
    """A strategy that is overridden by the maximin strategy when its payoff falls too low.

    With payoffs rescaled to [0, 1], the total after t rounds is at least
    (security value - margin) * t - slack, counting overridden rounds at their expectation.

    In a Markov game, the bound is on the expected total, and is lower by a constant: the most that
    the present state can be worth to the maximin strategy. A move that risks an irreversible loss
    of security value is always overridden. Where chance can cause such a loss, the bound holds for
    the lowest security value that the maximin strategy can be left with.

    Args:
        strategy: Any strategy, or a function `f(own_moves, other_moves)`.
        margin: The loss allowed per round, as a fraction of the range of the payoffs.
        slack: The additional loss allowed in total, in the same units.
    """

    strategy: Playable
    margin: float = DEFAULT_MARGIN
    slack: float = DEFAULT_SLACK

    def __post_init__(self) -> None:
        validate_float("margin", self.margin)
        validate_float("slack", self.slack, maximum=1e12)

    @property
    def name(self) -> str:
        """The name of `strategy`, prefixed with "guarded:"."""
        return f"guarded:{get_strategy_name(self.strategy)}"

    def start(
        self,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        *,
        noise: float = 0.0,
        rounds: int | None = None,
        stop: float = 0.0,
    ) -> GuardedPlayer | GuardedGroupPlayer:
        """Start `strategy` with the same arguments, and wrap its player.

        Args:
            game: The game to play.
            seat: The player's seat.
            seed: The seed of the player's random numbers, or None for a random seed.
            noise: The probability that a move is replaced, which lowers the security value.
            rounds: An upper bound on the length of the match, or None if it is unknown.
            stop: The probability that the match ends after each round.

        Returns:
            A player that also exposes the wrapped player's attributes, such as `model()`.
        """
        start = start_player if require_game(game).is_matrix_game else start_group_player
        inner = start(self.strategy, game, seat, seed, noise=noise, rounds=rounds, stop=stop)
        return guard_player(inner, game, seat, noise, self.margin, self.slack)


def guard_player(
    inner: Player | GroupPlayer,
    game: BaseGame,
    seat: int,
    noise: float = 0.0,
    margin: float = DEFAULT_MARGIN,
    slack: float = DEFAULT_SLACK,
) -> GuardedPlayer | GuardedGroupPlayer:
    """Return `inner`, a player of any kind of game, inside the guard."""
    if isinstance(inner, GroupPlayer):
        return GuardedGroupPlayer(inner, noise, margin, slack)
    return GuardedPlayer(inner, game, seat, noise, margin, slack)


class GuardedPlayer(WrapperPlayer):
    """A player inside the guard. Other attributes, such as `model()`, are those of `inner`."""

    def __init__(
        self,
        inner: Player,
        game: BaseGame,
        seat: int,
        noise: float = 0.0,
        margin: float = DEFAULT_MARGIN,
        slack: float = DEFAULT_SLACK,
    ) -> None:
        noisy_payoffs, maximin = _solve_noisy_maximin(game, seat, noise)
        state = GuardState(
            inner=inner.state,
            payoffs=game.get_unit_payoffs(seat),
            maximin_cdf=compute_cdf(maximin.mix),
            maximin_payoffs=maximin.mix @ noisy_payoffs,
            required_payoff=maximin.value - margin,
            surplus=np.array([float(slack)]),
        )
        super().__init__(state, inner, inner.view, inner.seed)

    def __getattr__(self, name: str) -> Any:
        # `self.inner` would recurse while a copy or a pickle is being restored.
        return getattr(object.__getattribute__(self, "inner"), name)

    @property
    def surplus(self) -> float:
        """The cumulative payoff G(t) minus its lower bound."""
        return float(self.wrapper_state.surplus[0])


class GuardState(NamedTuple):
    inner: PlayerState
    payoffs: Floats
    maximin_cdf: Floats
    maximin_payoffs: Floats
    """The expected payoff of the maximin strategy against each action of the opponent."""
    required_payoff: float
    """SV - margin."""
    surplus: Floats
    """G(t) - required_payoff * t + slack, shape (1,)."""

    @jit_inline
    def act(self, u: float) -> int:
        action = act(self.inner, u)  # even if overridden: players expect one call in every round
        if self.surplus[0] < self.required_payoff:
            return sample_categorical(self.maximin_cdf, u)
        return action

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        is_overridden = self.surplus[0] < self.required_payoff
        payoff = self.maximin_payoffs[other] if is_overridden else self.payoffs[own, other]
        self.surplus[0] += payoff - self.required_payoff
        observe(self.inner, own, other)


@lru_cache(maxsize=16)  # the linear program takes longer than most matches
def _solve_noisy_maximin(game: BaseGame, seat: int, noise: float) -> tuple[Floats, MaximinSolution]:
    """Return the expected unit payoffs of each intended action, and their maximin solution."""
    payoffs = game.get_unit_payoffs(seat)
    noisy_payoffs = apply_tremble(np.eye(len(payoffs)), noise) @ payoffs
    return noisy_payoffs, security(Game([noisy_payoffs, noisy_payoffs]))
