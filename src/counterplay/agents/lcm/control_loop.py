"""The LCM loop: select a model, plan on it, and follow the plan for a block of rounds.

An exploratory block draws a level at random, and its plan visits the cells that are unknown there.
A plan is cached until the counts that it depends on have grown enough to change it, so most blocks
cost only the selection.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay._jit import jit_inline
from counterplay.agents.action_selection import select_greedy
from counterplay.agents.count_table import CountTable, make_count_table
from counterplay.agents.lcm.nested_models import (
    JEFFREYS_PSEUDO_COUNT,
    NestedModels,
    run_model_select,
    select_by_evidence,
    update_level,
)
from counterplay.agents.lcm.rmax import LCMConfig, solve_rmax
from counterplay.agents.q_learning import MAX_Q_ENTRIES
from counterplay.core.games import BaseGame
from counterplay.core.player import Player, PlayerState
from counterplay.core.rng import derive_seed, derive_uniform, draw_uniform
from counterplay.models.feature_space import FeatureSpace
from counterplay.models.features import (
    MAX_FEATURES,
    MAX_TRANSITIONS,
    AnyFeature,
    Features,
    Lag,
    Shape,
    parse_features,
)
from counterplay.models.machine import Machine
from counterplay.models.minimization import minimize_machine
from counterplay.plan.security import CoalitionGame
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int

DEFAULT_MEMORY = 3
MAX_HORIZON = 10_000
_REPLAN_GROWTH = 1.125
"""A cell invalidates plans whenever its visits grow by this factor, so O(log t) times in all."""

_STATUS_DTYPE = np.dtype(
    [
        ("round_index", np.int64),
        ("rounds_left_in_block", np.int64),
        ("node", np.int64),  # at the deepest level
        ("selected_level", np.int64),
        ("selection_round", np.int64),  # when `selected_level` last changed
        ("plan_level", np.int64),  # of the plan being followed
        ("is_selection_stale", np.bool_),  # whether Model-Select's result may have changed
    ],
    align=True,
)


class LCMState(NamedTuple):
    space: FeatureSpace
    models: NestedModels
    selected_model: CountTable
    """The counts that predict at the selected level: `models.table`, unless they are factored."""
    payoffs: Floats
    markov_game: CoalitionGame | None
    """If the game has several states, it supplies the payoffs in place of `payoffs`."""
    config: LCMConfig
    exploration_seed: int
    q: Floats
    """Indexed [rounds left - 1, node, action]. With one layer, the horizon recedes."""
    value_buffer: Floats
    is_plan_valid: Bools
    """For each level, whether its nodes in `q` are up to date."""
    plan_expiry_rounds: Floats
    """For each level, the first round in which an outdated plan is replaced."""
    replan_visits: Floats
    """For each cell, the number of visits at which it next invalidates plans."""
    usage: Ints
    """Transition counts at the deepest level, shape (n_nodes, n_joint_actions)."""
    status: NDArray[Any]
    """One record of `_STATUS_DTYPE`."""

    @jit_inline
    def act(self, u: float) -> int:
        status = self.status[0]
        layer = min(status["rounds_left_in_block"], len(self.q)) - 1
        node = self.space.ancestors[status["node"], status["plan_level"]]
        return select_greedy(self.q[layer, node], u)

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        status = self.status[0]
        models = self.models
        visits = models.table.visits
        node = status["node"]
        for level in range(len(self.is_plan_valid)):
            cell = self.space.node_cells[self.space.ancestors[node, level]]
            if models.freezes_known_cells and visits[cell] >= models.thresholds[level]:
                continue
            update_level(models, level, cell, other)
            if visits[cell] >= self.replan_visits[cell]:
                _invalidate_plans(self.is_plan_valid, level, status["selected_level"])
                self.replan_visits[cell] = visits[cell] * _REPLAN_GROWTH
                status["is_selection_stale"] = True
        joint_action = own * self.payoffs.shape[1] + other
        self.usage[node, joint_action] += 1
        status["node"] = self.space.successors[node, joint_action]
        status["round_index"] += 1
        status["rounds_left_in_block"] -= 1
        if status["rounds_left_in_block"] == 0:
            _begin_block(self)


@jit_inline
def _invalidate_plans(is_plan_valid: Bools, changed_level: int, selected_level: int) -> None:
    """Every plan depends on the counts of its own level and of the selected level."""
    end_level = len(is_plan_valid) if changed_level == selected_level else changed_level + 1
    for level in range(changed_level, end_level):
        is_plan_valid[level] = False


@jit_inline
def _begin_block(state: LCMState) -> None:
    """Select a model and the level to plan on, and replan if that plan is not valid."""
    status = state.status[0]
    config = state.config
    t = status["round_index"]

    selected = status["selected_level"]
    if config.selects_by_evidence:
        selected = select_by_evidence(state.models)
    elif status["is_selection_stale"] and not config.is_factored:
        selected = run_model_select(
            state.models, state.space.cell_offsets, state.space.cell_parents
        )
        status["is_selection_stale"] = False
    if selected != status["selected_level"]:
        status["selected_level"] = selected
        status["selection_round"] = t
        _invalidate_plans(state.is_plan_valid, selected, selected)

    level = selected
    if config.exploration_period and t % (config.exploration_period * config.horizon) == 0:
        u = draw_uniform(state.exploration_seed, t)
        if u * u * t < config.exploration_decay_start:
            level = max(selected, int(derive_uniform(u) * len(state.is_plan_valid)))

    if not state.is_plan_valid[level] and t >= state.plan_expiry_rounds[level]:
        solve_rmax(
            state.space,
            state.models,
            state.selected_model,
            state.payoffs,
            state.markov_game,
            config,
            t,
            selected,
            level,
            state.value_buffer,
            state.q,
        )
        state.is_plan_valid[level] = True
        state.plan_expiry_rounds[level] = t + config.plan_lifetime * t
    status["plan_level"] = level
    status["rounds_left_in_block"] = config.horizon


def make_lcm_state(
    space: FeatureSpace,
    models: NestedModels,
    payoffs: Floats,
    config: LCMConfig,
    seed: int,
    node: int,
    markov_game: CoalitionGame | None = None,
) -> LCMState:
    """Return the state at the start of a run, in `node` of the deepest level.

    If `models` freezes known cells, as in the paper, plans count down to the end of each block.
    """
    n_layers = config.horizon if models.freezes_known_cells else 1
    n_nodes = len(space.node_cells)
    q_shape = n_layers, n_nodes, len(payoffs)
    if math.prod(q_shape) > MAX_Q_ENTRIES:
        raise InputError(
            f"A plan for horizon={config.horizon:,} over {n_nodes:,} states would not fit in "
            "memory. Use a shorter horizon or fewer features"
        )
    status = np.zeros(1, dtype=_STATUS_DTYPE)
    status["rounds_left_in_block"] = config.horizon
    status["node"] = node
    return LCMState(
        space,
        models,
        make_count_table(*models.table.counts.shape) if config.is_factored else models.table,
        payoffs,
        markov_game,
        config,
        exploration_seed=derive_seed(int(seed), 0),  # independent of the stream that selects moves
        q=np.zeros(q_shape),  # no cell is known, so all actions tie
        value_buffer=np.zeros((2, n_nodes)),
        is_plan_valid=np.zeros(len(space.sizes), dtype=bool),
        plan_expiry_rounds=np.zeros(len(space.sizes)),
        replan_visits=np.repeat(models.thresholds, space.sizes),
        usage=np.zeros(space.successors.shape, dtype=np.int32),
        status=status,
    )


def resolve_features(
    memory: int | None, features: Features | None, shape: Shape = (2, 2)
) -> tuple[AnyFeature, ...]:
    """Return the features that the options `memory` and `features` specify in a game of `shape`.

    The default is the last `DEFAULT_MEMORY` joint actions, or as many as `MAX_TRANSITIONS` allows.
    """
    if features is not None:
        if memory is not None:
            raise InputError("Give memory or features, not both. memory=2 means joint-1+joint-2")
        return parse_features(features)
    if memory is None:
        memory = DEFAULT_MEMORY
        while memory and math.prod(shape) ** (memory + 1) > MAX_TRANSITIONS:
            memory -= 1
    memory = validate_int("memory", memory, maximum=MAX_FEATURES)
    return tuple(Lag(lag) for lag in range(1, memory + 1))


class LCMPlayer(Player):
    """A player of either LCM variant. Its `state` is `learner`, or a state that contains it."""

    def __init__(
        self, state: PlayerState, learner: LCMState, game: BaseGame, seat: int, seed: int
    ) -> None:
        super().__init__(state, game.get_view(seat), seed)
        self.learner = learner
        self._teammate_view = game.get_view(1 - seat)

    @property
    def selected(self) -> int:
        """The number of features that the selected model uses."""
        return int(self.learner.status["selected_level"][0])

    def model(self) -> Machine:
        """Return the selected model as a minimal machine in the teammate's seat."""
        space = self.learner.space
        successors, cells, start = space.get_level(self.selected)
        deepest_nodes = slice(space.node_offsets[-2], None)
        nodes = space.ancestors[deepest_nodes, self.selected] - space.node_offsets[self.selected]
        usage = np.zeros(successors.shape)
        np.add.at(usage, nodes, self.learner.usage[deepest_nodes])
        # Swapping the action axes turns this player's view into the teammate's.
        shape = len(successors), *self.view.shape
        machine = Machine.from_table(
            estimate_outputs(self.learner, self.selected)[cells],
            successors.reshape(shape).swapaxes(1, 2),
            np.eye(1, len(successors), start)[0],
            view=self._teammate_view,
        )
        return minimize_machine(machine.with_metadata(usage=usage.reshape(shape).swapaxes(1, 2)))


def estimate_outputs(learner: LCMState, max_level: int) -> Floats:
    """Smooth each cell toward its parent by one visit, so that unvisited cells predict too."""
    space = learner.space
    counts = learner.models.table.counts
    outputs = normalize_rows(counts + JEFFREYS_PSEUDO_COUNT)
    for level in range(1, max_level + 1):
        cells = slice(*space.cell_offsets[level : level + 2])
        outputs[cells] = normalize_rows(counts[cells] + outputs[space.cell_parents[cells]])
    return outputs
