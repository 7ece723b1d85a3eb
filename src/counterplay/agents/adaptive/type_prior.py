"""A prior over opponent types, with controllers that identify and exploit the type.

The disjoint union of the types is one machine with a hidden state, so playing an unknown opponent
is one POMDP. Its reward is the advantage Q(s, a) - V(s) in the fully observable problem. This
potential-based shaping (Ng, Harada and Russell, 1999) charges the entire cost of a lasting
punishment to the round that triggers it, so the planning horizon can be short.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from counterplay.core.games import BaseGame, SeatView, have_same_ranking
from counterplay.models.action_mapping import ABSENT, map_actions
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.models.records import PlanRecord, PriorRecord
from counterplay.plan.mdp import compute_action_values
from counterplay.plan.point_based_policy_iteration import Planner
from counterplay.plan.pomdp import POMDP, Controller
from counterplay.utils.arrays import Ints, validate_indices
from counterplay.utils.errors import InputError

VALUE_DISCOUNT = 0.996
"""The discount factor of the fully observable values. It sets the cost of a lasting loss."""
PLANNING_DISCOUNT = 0.98
"""The discount factor of the shaped POMDP. It sets the value of information."""
MIN_NOISE = 0.005
"""Assumed even in a noiseless match, so that no plan depends on a type being exact."""
_MAX_PERMUTED_ACTIONS = 4
"""Limits the search over action orders to 4! * 4! = 576."""


@dataclass(frozen=True, eq=False)
class Prior:
    """The opponents that a trained agent expects in one seat of one game.

    Attributes:
        types: The disjoint union of the types, in the opponent's seat.
        plans: The controller for each noise level.
    """

    types: Machine
    plans: Mapping[float, Controller]

    def get_nearest_plan(self, noise: float) -> Controller:
        return self.plans[min(self.plans, key=lambda level: abs(level - noise))]

    def to_view(self, view: SeatView, *, permute: bool) -> Prior | None:
        """Return the prior for an opponent with `view`, or None if outcomes rank differently.

        Actions correspond by label or by index or, with `permute`, in any order that fits.
        """
        source = self.types.view
        if view.payoffs is None or source.payoffs is None or view.shape != source.shape:
            return None
        for rows, columns in _iterate_action_orders(view, source, permute):
            if have_same_ranking(view.payoffs, source.payoffs[:, rows][:, :, columns]):
                return self._permute_actions(view, rows, columns)
        return None

    def to_record(self) -> PriorRecord:
        plans = [
            PlanRecord(float(noise), plan.actions.tolist(), plan.table.tolist())
            for noise, plan in self.plans.items()
        ]
        return PriorRecord(self.types.to_table_record(), plans)

    @staticmethod
    def from_record(record: PriorRecord) -> Prior:
        """Return the prior that `record` holds. Raise InputError if its tables are inconsistent."""
        types = Machine.from_record(record.types)
        if types.view.payoffs is None:
            raise InputError("a prior must hold the payoffs of its game")
        return Prior(types, {plan.noise: _validate_plan(plan, types.view) for plan in record.plans})

    def _permute_actions(self, view: SeatView, rows: Ints, columns: Ints) -> Prior:
        """`rows` reorders the opponent's actions, and `columns` the agent's."""
        index = np.s_[:, rows[:, None], columns]
        successors, probabilities = self.types.branches
        outputs = self.types.outputs[:, rows]
        types = Machine(self.types.opening, outputs, successors[index], probabilities[index], view)
        plans = {
            noise: Controller(columns.argsort()[actions], table[index], start)
            for noise, (actions, table, start) in self.plans.items()
        }
        return Prior(types, plans)


def make_shaped_planner(
    opponent: Model, game: BaseGame, seat: int, noise: float, stop: float = 0.0
) -> Planner:
    """Return the planner for the agent in `seat`, with advantages as its rewards.

    `stop` is the probability that the match ends after each round. It caps both discount factors.
    """
    problem = POMDP.from_opponent(opponent, game, seat, max(noise, MIN_NOISE))
    planner = Planner.from_problem(problem, min(PLANNING_DISCOUNT, 1 - stop))
    q = compute_action_values(planner.problem.build_underlying_mdp(), min(VALUE_DISCOUNT, 1 - stop))
    return planner._replace(rewards=q - q.max(axis=1, keepdims=True))


def _validate_plan(record: PlanRecord, opponent_view: SeatView) -> Controller:
    actions = validate_indices("actions", record.actions, 1, len(opponent_view.other))
    table = validate_indices("table", record.table, 3, len(actions))
    expected_shape = len(actions), *opponent_view.shape
    if table.shape != expected_shape:
        raise InputError(f"a plan's table must have shape {expected_shape}, not {table.shape}")
    return Controller(actions, table, 0)


def _iterate_action_orders(
    view: SeatView, source: SeatView, permute: bool
) -> Iterator[tuple[Ints, Ints]]:
    """Yield candidate indices in `source` of the own and the other's actions of `view`."""
    rows, columns = map_actions(view, source)
    if ABSENT not in (*rows, *columns):
        yield rows, columns
    yield np.arange(len(rows)), np.arange(len(columns))
    if permute and max(view.shape) <= _MAX_PERMUTED_ACTIONS:
        for row_order, column_order in product(*(permutations(range(n)) for n in view.shape)):
            yield np.array(row_order), np.array(column_order)
