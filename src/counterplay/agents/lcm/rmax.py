"""Finite-horizon R-max (Brafman and Tennenholtz, 2002). With payoffs in [0, 1] and h rounds left,

    Q_h(s, a) = h                                                    if s is unknown,
    Q_h(s, a) = sum_b P(b | s) * (u(a, b) + max Q_{h-1}(s', .))      otherwise.

Practical LCM adds the bonus optimism / sqrt(visits) to the second line, up to h, so that a few
unlucky visits do not end the exploration of a cell. It also retains a fraction `damping` of each
old value (Puterman's aperiodicity transform). Where the optimal policy is a cycle, the undamped
Q_h oscillates with h, and at some horizons is indifferent to postponing the cycle.
"""

import math
from typing import NamedTuple

from counterplay._jit import jit_kernel
from counterplay.agents.bellman import EmpiricalMDP, backup_action_value, backup_game_action_value
from counterplay.agents.count_table import CountTable
from counterplay.agents.lcm.nested_models import NestedModels
from counterplay.models.feature_space import FeatureSpace
from counterplay.plan.security import CoalitionGame
from counterplay.utils.arrays import Floats


class LCMConfig(NamedTuple):
    """The parameters of the control loop and its planner. The defaults are the paper's."""

    horizon: int
    """The number of rounds in a block, and the minimum planning horizon."""
    exploration_period: int
    """One block in this many is exploratory. 0 disables exploration."""
    exploration_decay_start: float = math.inf
    """In a later round t, such a block explores with probability sqrt(this / t)."""
    horizon_growth: float = 0.0
    """Greedy plans look horizon_growth * sqrt(t) rounds beyond `horizon`."""
    optimism: float = 0.0
    damping: float = 0.0
    selects_by_evidence: bool = False
    is_factored: bool = False
    """Whether the player selects the level and writes its model; see `factored`."""
    plan_lifetime: float = 0.0
    """A plan made in round t is kept for at least this times t rounds, which saves time."""


@jit_kernel
def solve_rmax(
    space: FeatureSpace,
    models: NestedModels,
    selected_model: CountTable,
    payoffs: Floats,
    markov_game: CoalitionGame | None,
    config: LCMConfig,
    round_index: int,
    selected_level: int,
    level: int,
    values: Floats,
    q: Floats,
) -> None:
    """Compute the action values of the nodes of `level` by backward induction.

    Planning on all the features would give the same policy, because those beyond `level` change
    neither the predictions nor which nodes are known.

    Args:
        space: The nodes and cells of every level.
        models: The counts and visit thresholds.
        selected_model: The counts of the cells of `selected_level`.
        payoffs: Own payoffs in [0, 1], shape (n_own, n_other).
        markov_game: If the game has several states, its payoffs and transitions.
        config: The horizon, bonus and damping.
        round_index: The number of rounds played, with which the horizon grows.
        selected_level: The level whose counts predict the teammate.
        level: The level whose cells decide which nodes are known. One deeper than
            `selected_level` explores the features that the selected model lacks.
        values: A buffer of shape (2, n_nodes).
        q: The output, shape (n_layers, n_nodes, n_own). Layer h - 1 receives Q_h, and the last
            layer receives the values for the full horizon.
    """
    mdp = EmpiricalMDP(selected_model, 0.0, space.successors, payoffs, 1.0)
    damping = config.damping
    horizon = config.horizon
    level_visits = models.table.visits
    if level == selected_level:
        level_visits = selected_model.visits
        horizon += int(config.horizon_growth * math.sqrt(round_index))
    first_node = space.node_offsets[level]
    end_node = space.node_offsets[level + 1]
    for node in range(first_node, end_node):
        values[0, node] = 0.0
    for h in range(1, horizon + 1):
        layer = min(h, len(q)) - 1
        old_values = values[~h & 1]
        max_return = h - damping * (h - 1)
        for node in range(first_node, end_node):
            cell = space.node_cells[space.ancestors[node, selected_level]]
            visits = level_visits[space.node_cells[node]]
            # A factored model is refreshed at intervals, so it may lack a cell that was visited.
            is_known = visits >= models.thresholds[level] and selected_model.visits[cell] > 0
            bonus = config.optimism / math.sqrt(visits)
            best_value = 0.0
            for action in range(len(payoffs)):
                value = max_return
                if is_known:
                    if markov_game is None:  # resolved at compile time
                        backup = backup_action_value(mdp, old_values, node, cell, action, bonus)
                    else:
                        backup = backup_game_action_value(
                            mdp, markov_game, old_values, node, cell, action, bonus
                        )
                    value = min(backup, max_return)
                q[layer, node, action] = value
                best_value = max(best_value, value)
            values[h & 1, node] = (1 - damping) * best_value + damping * old_values[node]
