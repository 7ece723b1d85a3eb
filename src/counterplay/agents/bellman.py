"""The Bellman backup in an MDP whose only randomness is the opponent's counted action b:

    Q(s, a) = bonus + sum over b of  P(b | context) * (payoff(a, b) + discount * V(next(s, a, b)))

`plan.mdp` solves a known MDP exactly. This backup is for planning inside the match loop.
"""

from typing import NamedTuple

from counterplay._jit import jit_inline
from counterplay.agents.count_table import CountTable
from counterplay.plan.security import CoalitionGame
from counterplay.utils.arrays import Floats, Ints


class EmpiricalMDP(NamedTuple):
    table: CountTable
    pseudo_count: float
    """Added to the count of every action. With 0, only visited contexts can be backed up."""
    successors: Ints
    """Shape (n_states, n_own * n_other), indexed by own_action * n_other + other_action."""
    payoffs: Floats
    """Shape (n_own, n_other)."""
    discount: float


@jit_inline
def backup_action_value(
    mdp: EmpiricalMDP, values: Floats, state: int, context: int, action: int, bonus: float
) -> float:
    """Return Q(state, action).

    Args:
        mdp: The counts, transitions and payoffs.
        values: V, shape (n_states,).
        state: A row of `mdp.successors`.
        context: The row of `mdp.table` that predicts the opponent's action in `state`.
        action: The own action.
        bonus: An exploration bonus, added to the result.
    """
    n_other = mdp.payoffs.shape[1]
    total = 0.0
    for other in range(n_other):
        next_value = values[mdp.successors[state, action * n_other + other]]
        weight = mdp.table.counts[context, other] + mdp.pseudo_count
        total += weight * (mdp.payoffs[action, other] + mdp.discount * next_value)
    return total / (mdp.table.visits[context] + mdp.pseudo_count * n_other) + bonus


@jit_inline
def backup_game_action_value(
    mdp: EmpiricalMDP,
    game: CoalitionGame,
    values: Floats,
    state: int,
    context: int,
    action: int,
    bonus: float,
) -> float:
    """Return Q(state, action) in a Markov `game`, which supplies the payoffs.

    The states are numbered as by `pair_with_states`. Other arguments are as in
    `backup_action_value`, except that `mdp.pseudo_count` must be 0.
    """
    n_game_states, _, n_columns, n_branches = game.successors.shape
    game_state = state % n_game_states
    total = 0.0
    for column in range(n_columns):
        count = mdp.table.counts[context, column]
        if count == 0:
            continue
        offset = mdp.successors[state, action * n_columns + column]
        next_value = 0.0
        for branch in range(n_branches):
            index = game_state, action, column, branch
            next_value += game.chances[index] * values[offset + game.successors[index]]
        total += count * (game.payoffs[game_state, action, column] + mdp.discount * next_value)
    return total / mdp.table.visits[context] + bonus
