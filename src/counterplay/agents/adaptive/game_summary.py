"""What the agent derives from the payoffs: best responses and the Stackelberg action."""

from typing import NamedTuple

import numpy as np

from counterplay.core.games import BaseGame
from counterplay.utils.arrays import Floats, Ints

_CONSTANT_SUM_TOLERANCE = 1e-9
"""Allows for the rounding error of rescaling the payoffs."""


class GameSummary(NamedTuple):
    payoffs: Floats
    """Own payoffs rescaled to [0, 1], shape (n_own, n_other)."""
    opponent_responses: Ints
    """The opponent's best response to each own action."""
    is_constant_sum: bool
    has_dominant_action: bool
    """Whether one own action is a best response to every action of the opponent."""
    commitment_action: int
    """The pure Stackelberg action: the best one if the opponent best-responds to it."""
    commitment_payoff: float
    """Its payoff, if the outcome is an equilibrium that is not the opponent's best; else 0."""


def summarize_game(game: BaseGame, seat: int) -> GameSummary:
    payoffs = game.get_unit_payoffs(seat)
    opponent_payoffs = game.get_unit_payoffs(1 - seat).T
    responses = opponent_payoffs.argmax(axis=1)
    is_constant_sum = bool(np.ptp(payoffs + opponent_payoffs) < _CONSTANT_SUM_TOLERANCE)
    is_best_response = payoffs == payoffs.max(axis=0)
    has_dominant_action = bool(is_best_response.all(axis=1).any())

    action = int(payoffs[np.arange(len(payoffs)), responses].argmax())
    outcome = action, responses[action]
    is_contested_equilibrium = is_best_response[outcome] and opponent_payoffs[outcome] < 1
    can_gain = is_contested_equilibrium and not has_dominant_action and not is_constant_sum
    return GameSummary(
        payoffs=payoffs,
        opponent_responses=responses,
        is_constant_sum=is_constant_sum,
        has_dominant_action=has_dominant_action,
        commitment_action=action,
        commitment_payoff=float(payoffs[outcome]) if can_gain else 0.0,
    )
