"""Practical LCM's model of a team: each teammate depends on its own subset of the features.

A prefix that holds every teammate's features has exponentially many cells, each of which R-max
would visit. As in factored R-max (Guestrin, Patrascu and Schuurmans, 2002), the team's joint action
is instead the product of one small table for each teammate, and a cell is known once it is known in
all of them. A table's inputs are *factors*: the features, with a lag of several seats split into
one for each seat. They are selected by Bayesian evidence, between blocks of rounds.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from counterplay.agents.lcm.control_loop import LCMState
from counterplay.agents.lcm.team import TeamPlayer, TeamProblem
from counterplay.core.games import BaseGame
from counterplay.core.player import PlayerState
from counterplay.models.features import GameState, Lag
from counterplay.utils.arrays import Floats, Ints, normalize_rows

_PRIOR_VISITS = 1.0
"""The total pseudo-count of a context: Jeffreys' for two actions, and no more for many."""
_ORDER_PENALTY = 1e-6
"""Per position in the list, so that of two factors that explain the same, the first is selected."""
_SEARCH_GROWTH = 1.25
"""The factors are selected again whenever the number of rounds has grown by this factor."""
_UPDATE_FRACTION = 0.05
"""The tables are refreshed after this fraction of the rounds so far, or the limit below."""
_MIN_UPDATE_LIMIT = 500
_TRANSITIONS_PER_ROUND = 100
"""The limit is higher in a large model, so that a round costs about this many transitions."""

type Subset = frozenset[int]


class Factors(NamedTuple):
    """The candidate inputs of a teammate's table.

    Attributes:
        values: Each factor's value in each node of the deepest level: (n_factors, n_nodes).
        sizes: The number of values of each factor.
        levels: The first level that includes each factor, in ascending order.
    """

    values: Ints
    sizes: Ints
    levels: Ints

    @staticmethod
    def from_problem(problem: TeamProblem) -> Factors:
        space, last_values = problem.labeled_space
        n_states = len(problem.tables.payoffs)
        cells = space.node_cells[space.ancestors[space.node_offsets[-2] :]].repeat(n_states, axis=0)
        factors: dict[bytes, tuple[Ints, int]] = {}
        for level, feature in enumerate(problem.features, 1):
            first_cell, end_cell = space.cell_offsets[level : level + 2]
            parts = _split_values(last_values[first_cell:end_cell], isinstance(feature, Lag))
            rows = parts[cells[:, level] - first_cell].T
            if feature == GameState():
                rows = np.arange(len(cells))[None] % n_states
            for row in rows:
                factors.setdefault(row.tobytes(), (row, level))
        values = np.array([row for row, _ in factors.values()], np.int64).reshape(-1, len(cells))
        levels = np.array([level for _, level in factors.values()], np.int64)
        return Factors(values, values.max(axis=1) + 1, levels)

    def compute_contexts(self, subset: Subset, nodes: Ints) -> Ints:
        """Return the index of the values of `subset` in each of `nodes`."""
        contexts = np.zeros(len(nodes), dtype=np.int64)
        for factor in sorted(subset):
            contexts = contexts * self.sizes[factor] + self.values[factor, nodes]
        return contexts


def _split_values(values: list[Any], are_moves: bool) -> Ints:
    """Return a row for each of a feature's `values`: its moves if it holds any, or its index."""
    distinct_values = dict.fromkeys(values)
    if are_moves:  # a move, a tuple of the others' moves, or the pair of the own move and either
        rows = {
            value: np.hstack(value if isinstance(value, tuple) else [value])
            for value in distinct_values
        }
    else:
        rows = {value: np.array([index]) for index, value in enumerate(distinct_values)}
    return np.array([rows[value] for value in values])


class TeammateCounts(NamedTuple):
    """One teammate's actions, as parallel arrays with an entry for each node and action seen."""

    nodes: Ints
    actions: Ints
    counts: Floats
    n_actions: int

    def build_table(self, factors: Factors, subset: Subset) -> Floats:
        """Return the counts by the values of `subset`, of shape (n_contexts, n_actions)."""
        size = math.prod(factors.sizes[list(subset)]) * self.n_actions
        keys = factors.compute_contexts(subset, self.nodes) * self.n_actions + self.actions
        return np.bincount(keys, self.counts, size).reshape(-1, self.n_actions)


def select_factors(factors: Factors, counts: TeammateCounts, incumbent: Subset) -> Subset:
    """Return a local maximum of the evidence, by adding or removing one factor at a time.

    The search starts from `incumbent`, and from the best prefix. The latter finds factors that
    matter only in combination.
    """
    from scipy.special import gammaln  # slow to import

    n_factors = len(factors.sizes)
    pseudo_count = _PRIOR_VISITS / counts.n_actions

    @cache
    def compute_score(subset: Subset) -> float:
        table = counts.build_table(factors, subset)
        visits = table.sum(axis=1)
        evidence = (gammaln(table[table > 0] + pseudo_count) - gammaln(pseudo_count)).sum()
        evidence -= (gammaln(visits[visits > 0] + _PRIOR_VISITS) - gammaln(_PRIOR_VISITS)).sum()
        penalty = len(subset) * math.log(n_factors + 1) + _ORDER_PENALTY * sum(subset)
        return float(evidence) - penalty

    def find_local_maximum(subset: Subset) -> Subset:
        neighbors = [subset ^ {factor} for factor in range(n_factors)]
        best = max([subset, *neighbors], key=compute_score)
        return subset if best == subset else find_local_maximum(best)

    prefix = max((frozenset(range(size)) for size in range(n_factors + 1)), key=compute_score)
    return max(map(find_local_maximum, (incumbent, prefix)), key=compute_score)


class FactoredTeamPlayer(TeamPlayer):
    """A player that writes the product of the teammates' tables to `learner.selected_model`.

    `selected` is the length of the shortest prefix that holds every teammate's factors.
    """

    def __init__(
        self, state: PlayerState, learner: LCMState, problem: TeamProblem, game: BaseGame, seed: int
    ) -> None:
        super().__init__(state, learner, problem, game, seed)
        self._factors = Factors.from_problem(problem)
        seating = problem.seating
        self._action_counts = seating.other_counts if seating else (problem.encoding.n_columns,)
        self._subsets: list[Subset] = [frozenset()] * len(self._action_counts)
        self._cell_counts: list[Floats] = [
            np.zeros((1, n_actions)) for n_actions in self._action_counts
        ]
        """For each teammate, the counts of its context in each cell of the selected level."""
        self._update_round = learner.config.horizon
        self._search_round = 0.0

    def get_rounds_until_update(self) -> int:
        return self._update_round - int(self.learner.status["round_index"][0])

    def update_from_steps(self, states: Ints, moves: Ints) -> None:
        super().update_from_steps(states, moves)
        if self.get_rounds_until_update() > 0:
            return
        teammates = self._count_actions()
        if self._update_round >= self._search_round:
            self._search_round = self._update_round * _SEARCH_GROWTH
            pairs = zip(teammates, self._subsets, strict=True)
            self._subsets = [select_factors(self._factors, *pair) for pair in pairs]
        self._write_selected_model(teammates)
        limit = max(_MIN_UPDATE_LIMIT, self.learner.usage.size // _TRANSITIONS_PER_ROUND)
        interval = min(int(self._update_round * _UPDATE_FRACTION), limit)
        self._update_round += max(interval, self.learner.config.horizon)

    def _count_actions(self) -> list[TeammateCounts]:
        learner = self.learner
        usage = learner.usage[learner.space.node_offsets[-2] :]
        column_counts = usage.reshape(len(usage), *learner.payoffs.shape).sum(axis=1)
        nodes, columns = np.nonzero(column_counts)
        moves = np.unravel_index(columns, self._action_counts)
        return [
            TeammateCounts(nodes, actions, column_counts[nodes, columns].astype(float), n_actions)
            for actions, n_actions in zip(moves, self._action_counts, strict=True)
        ]

    def _write_selected_model(self, teammates: list[TeammateCounts]) -> None:
        learner = self.learner
        space = learner.space
        factors = self._factors
        level = int(factors.levels[list(frozenset().union(*self._subsets))].max(initial=0))
        ancestors = space.ancestors[space.node_offsets[-2] :, level]
        cells, nodes = np.unique(space.node_cells[ancestors], return_index=True)
        self._cell_counts = [
            counts.build_table(factors, subset)[factors.compute_contexts(subset, nodes)]
            for counts, subset in zip(teammates, self._subsets, strict=True)
        ]
        visits = np.min([counts.sum(axis=1) for counts in self._cell_counts], axis=0)
        joint_counts = visits[:, None]
        for counts in self._cell_counts:
            frequencies = counts / counts.sum(axis=1, keepdims=True).clip(1)
            joint_counts = (joint_counts[..., None] * frequencies[:, None]).reshape(len(cells), -1)
        learner.selected_model.counts[cells] = joint_counts
        learner.selected_model.visits[cells] = visits
        learner.status["selected_level"] = level
        learner.is_plan_valid[:] = False
        learner.plan_expiry_rounds[level] = 0

    def _estimate_teammate_outputs(self, index: int) -> Floats:
        """Smooth each context toward the teammate's frequencies, so that unvisited ones predict."""
        frequencies = self._count_actions()[index].build_table(self._factors, frozenset())
        prior = normalize_rows(frequencies + _PRIOR_VISITS / frequencies.size)
        return normalize_rows(self._cell_counts[index] + _PRIOR_VISITS * prior)
