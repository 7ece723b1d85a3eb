"""The best response to one model for each other seat of a general game, and its value.

The plan is optimal in the product of the game and the belief trackers. Its values are an exact
evaluation against the models themselves, even if the trackers are approximate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from counterplay.core.games import BaseGame
from counterplay.core.projection import MAX_SYMBOLS, ObservationSpace
from counterplay.core.statistics import Projection, Statistic
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.models.tracking_policy import TrackingPolicy
from counterplay.plan.belief_tracker import (
    TrackedOpponent,
    is_observable,
    track_beliefs,
    track_state,
)
from counterplay.plan.mdp import compute_optimal_policy
from counterplay.plan.policy_text import describe_group_policy
from counterplay.plan.product_mdp import Product, ProductBuilder
from counterplay.plan.solver import STRATEGY_NAME, Plan, evaluate_process
from counterplay.utils.arrays import Ints, apply_tremble

_GRID_EDGES = 1_000_000
"""Grids of beliefs are sized so that the chain of their evaluation has about this many edges."""
_MIN_GRID_SIZE = 3
_MAX_GRID_SIZE = 200

type GroupPlan = Plan[Machine | TrackingPolicy]


@dataclass(frozen=True, eq=False)
class GroupProblem:
    """The decision problem of the responder in `seat`.

    Attributes:
        game: The game.
        seat: The responder's seat.
        noise: The probability that each seat's move is replaced by a different one.
        machines: The seated machine of each other seat, by seat.
    """

    game: BaseGame
    seat: int
    noise: float
    machines: dict[int, Machine]

    @staticmethod
    def from_models(
        models: Sequence[Model], game: BaseGame, seat: int, noise: float
    ) -> GroupProblem:
        """Return the problem against `models`, one for each other seat in seat order."""
        seats = [other for other in range(game.n_seats) if other != seat]
        machines = {
            other: model.to_seated_machine(game, other)
            for other, model in zip(seats, models, strict=True)
        }
        return GroupProblem(game, seat, noise, machines)

    @property
    def is_exact(self) -> bool:
        """Whether the beliefs about every other seat can be tracked exactly."""
        return all(is_exact for _, is_exact in self._belief_trackers)

    def compute_plan(self, discount: float) -> GroupPlan:
        """Return the best plan. Raise ProductTooLargeError if the product is too large."""
        actions = compute_optimal_policy(self._product.mdp, discount)
        return replace(self._evaluate_policy(actions, discount), exact=self.is_exact)

    def evaluate_constant_action(self, action: int, discount: float) -> GroupPlan:
        """Return the plan that always plays `action`."""
        return self._evaluate_policy(np.full(len(self._product.situations), action), discount)

    @cached_property
    def _noisy_machines(self) -> dict[int, Machine]:
        return {
            seat: replace(machine.to_fixed(), outputs=apply_tremble(machine.outputs, self.noise))
            for seat, machine in self.machines.items()
        }

    @cached_property
    def _hidden_machines(self) -> dict[int, Machine]:
        machines = self._noisy_machines.items()
        return {seat: machine for seat, machine in machines if not is_observable(machine)}

    @cached_property
    def _belief_trackers(self) -> list[tuple[TrackedOpponent, bool]]:
        edge_count = self.game.n_states * math.prod(self.game.action_counts)
        for machine in self.machines.values():
            edge_count *= machine.n_states * machine.successors.shape[-1]
        grid_size = (_GRID_EDGES / edge_count) ** (1 / max(len(self._hidden_machines), 1))
        grid_size = int(np.clip(grid_size, _MIN_GRID_SIZE, _MAX_GRID_SIZE))
        machines = self._noisy_machines.items()
        return [track_beliefs(machine, seat, grid_size) for seat, machine in machines]

    @cached_property
    def _builder(self) -> ProductBuilder:
        opponents = [opponent for opponent, _ in self._belief_trackers]
        return ProductBuilder(self.game, self.seat, self.noise, opponents)

    @cached_property
    def _product(self) -> Product:
        return self._builder.build_mdp()

    def _evaluate_policy(self, actions: Ints, discount: float) -> GroupPlan:
        """Return the plan that plays `actions` in the situations of `_product`."""
        situations, opening, mdp = self._product
        policy = self._build_policy(actions)
        process = mdp.apply_policy(actions)
        description = describe_group_policy(
            self.game, self.seat, process, opening, situations, actions
        )
        if not self.is_exact:
            _, opening, chain = self._build_true_chain(policy)
            process = chain.apply_policy(np.zeros(len(opening), dtype=np.int64))
        value, mean_payoff = evaluate_process(process, opening, discount)
        return Plan(
            _simplify_policy(policy),
            value,
            mean_payoff,
            description,
            self.seat,
            discount,
            exact=False,
            relies_on_unknown=False,
        )

    def _build_policy(self, actions: Ints) -> TrackingPolicy:
        game = self.game
        situations = self._product.situations
        states = situations % game.n_states
        counts = np.zeros((game.n_states, game.action_counts[self.seat]), dtype=np.int64)
        np.add.at(counts, (states, actions), 1)
        is_active = game.tables.active[:, self.seat]
        # A state without a decision gets the commonest action, so that a constant policy is one.
        has_decision = is_active & counts.any(axis=1)
        commonest_action = counts[is_active].sum(axis=0).argmax()
        defaults = np.where(has_decision, counts.argmax(axis=1), commonest_action)
        is_exception = is_active[states] & (actions != defaults[states])
        trackers = tuple(opponent.tracker for opponent in self._builder.opponents)
        return TrackingPolicy(
            game, self.seat, trackers, defaults, situations[is_exception], actions[is_exception]
        )

    def _build_true_chain(self, policy: TrackingPolicy) -> Product:
        """Return the chain on the policy's situations and the hidden machines' true states."""
        hidden = [track_state(machine, seat) for seat, machine in self._hidden_machines.items()]
        builder = replace(self._builder, opponents=[*self._builder.opponents, *hidden])
        n_situations = int(policy.tables.radixes.prod()) * self.game.n_states
        return builder.build_chain(lambda joint: policy.select_actions(joint % n_situations))


def _simplify_policy(policy: TrackingPolicy) -> Machine | TrackingPolicy:
    """Return a machine with one state if `policy` depends only on the state of the game."""
    actions = policy.default_actions
    if len(policy.situations) or len(actions) > MAX_SYMBOLS:
        return policy
    space = ObservationSpace.from_game(policy.game, policy.seat)
    if np.ptp(actions) == 0:
        view = space.build_view(Projection())
        return Machine.deterministic(actions[:1], [[0]], view=view, name=STRATEGY_NAME)
    view = space.build_view(Projection(context=(Statistic("state"),)))
    return Machine.deterministic(actions[None], [[0]], view=view, name=STRATEGY_NAME)
