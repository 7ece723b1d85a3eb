"""Playing and replaying matches with Axelrod's players, without importing it at collection."""

import numpy as np

from support.machines import PD


def play_axelrod_match(match):
    """Play an `axelrod.Match`. Return its moves, shape (n_rounds, 2)."""
    return np.array([(first.value, second.value) for first, second in match.play()])


def replay_axelrod_player(axl, player, moves):
    """Return the action that `player` chooses in seat 0 before each round of `moves`."""
    opponent = axl.Player()
    actions = []
    for own, other in moves.tolist():
        actions.append(player.strategy(opponent).value)
        player.update_history(axl.Action(own), axl.Action(other))
        opponent.update_history(axl.Action(other), axl.Action(own))
    return actions


def replay_player(player, moves):
    """Return the action that `player` chooses before each (own, other) round of `moves`."""
    actions = []
    for own, other in moves.tolist():
        actions.append(player.act())
        player.observe(own, other)
    return actions


def replay_strategy(strategy, moves):
    return replay_player(strategy.start(PD, 0, 0), moves)


def draw_moves(rounds):
    return np.random.default_rng(0).integers(2, size=(rounds, 2))
