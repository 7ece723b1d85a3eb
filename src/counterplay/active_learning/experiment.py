"""An experiment: a given strategy plays the live player, before the probe chooses its own tests."""

from contextlib import closing
from typing import NamedTuple

from counterplay.active_learning.system_under_learning import SystemUnderLearning
from counterplay.core.player import Playable, start_player
from counterplay.core.rng import derive_player_seed

MAX_EXPERIMENT_ROUNDS = 200
"""The default length of a match, in which a player that counts defections has time to react."""


class ExperimentResult(NamedTuple):
    """What the strategy `experiment` earned against the probed player.

    Attributes:
        rounds: The length of its match.
        mean_payoff: Its mean payoff per round.
    """

    rounds: int
    mean_payoff: float


def count_experiment_rounds(remaining_rounds: int) -> int:
    """Return the length of an experiment, which takes at most half of `remaining_rounds`."""
    return min(MAX_EXPERIMENT_ROUNDS, (remaining_rounds + 1) // 2)


def run_experiment(system: SystemUnderLearning, strategy: Playable) -> ExperimentResult | None:
    """Play `strategy` for at most half the remaining budget. Return None if none remains."""
    rounds = count_experiment_rounds(system.budget - system.round_count)
    if rounds <= 0:
        return None
    seat = 1 - system.seat
    seed = derive_player_seed(system.seed, seat)
    payoffs = system.game.get_payoffs(seat)
    total_payoff = 0.0
    player = start_player(strategy, system.game, seat, seed, noise=system.noise, rounds=None)
    with closing(player):
        for _ in range(rounds):
            output_action, input_action = system.step(player.act())
            player.observe(input_action, output_action)
            total_payoff += payoffs[input_action, output_action]
    return ExperimentResult(rounds, float(total_payoff / rounds))
