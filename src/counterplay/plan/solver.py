"""The best response to a model, and its value.

The belief MDP is solved exactly if it is finite, and by point-based policy iteration otherwise.
In both cases, the reported values are an exact evaluation of the strategy that is returned.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from counterplay.core.games import BaseGame
from counterplay.models.machine import Machine
from counterplay.models.minimization import minimize_machine
from counterplay.plan.belief_mdp import solve_belief_mdp
from counterplay.plan.mdp import MarkovRewardProcess
from counterplay.plan.point_based_policy_iteration import solve_point_based
from counterplay.plan.policy_text import describe_policy
from counterplay.plan.pomdp import POMDP, Controller, ProductChain
from counterplay.utils.arrays import Bools, Floats

if TYPE_CHECKING:
    from counterplay.models.tracking_policy import TrackingPolicy

DEFAULT_DISCOUNT = 0.95
STRATEGY_NAME = "best-response"
_MEAN_DECIMALS = 12
"""Rounding removes the linear solver's error, so that a mean payoff of 3 compares equal to 3."""
_UNKNOWN_TRANSITION_DISCOUNT = 0.99
"""Unknown transitions are counted over about 100 rounds, whatever the responder's discount."""
_MAX_UNKNOWN_TRANSITIONS = 0.1
"""A response relies on unknown transitions if their expected discounted count is greater."""
_MIN_INTENDED_RATIO = 0.25
"""An action whose probability is below this fraction of the state's largest is a slip."""


@dataclass(frozen=True, eq=False)
class Plan[S: Machine | TrackingPolicy = Machine]:
    """A strategy, and its value against a model that is taken to be correct.

    Attributes:
        strategy: The response, which can be played or saved. In a two-player matrix game it is a
            minimal deterministic machine.
        value: The expected discounted sum of payoffs, or `mean_payoff` if `discount` is 1.
        mean_payoff: The long-run mean payoff per round of `strategy`, from the start of a match.
        description: The strategy in words, such as "defect, then cooperate, repeat".
        seat: The responder's seat.
        discount: The discount factor for which `strategy` was optimized.
        exact: Whether `strategy` is provably optimal. If False, the model's state is hidden and
            a slightly better strategy may exist.
        relies_on_unknown: Whether `strategy` leads the model through transitions that do not occur
            in the log to which the model was fitted.
    """

    strategy: S
    value: float
    mean_payoff: float
    description: str
    seat: int
    discount: float
    exact: bool
    relies_on_unknown: bool

    def __str__(self) -> str:
        mean_payoff = float(f"{self.mean_payoff:.4g}") + 0.0  # adding 0.0 turns -0.0 into 0.0
        return f"{self.description}: {mean_payoff} a round"


def solve_pomdp(problem: POMDP, game: BaseGame, seat: int, discount: float) -> Plan:
    """Return the optimal plan for `problem`, which is that of the player in `seat` of `game`."""
    exact_solution = solve_belief_mdp(problem, discount)
    solution = exact_solution or solve_point_based(problem, discount)
    strategy = solution.to_machine(game.get_view(seat))
    return evaluate_strategy(problem, strategy, seat, discount, exact=exact_solution is not None)


def evaluate_strategy(
    problem: POMDP, strategy: Machine, seat: int, discount: float, *, exact: bool = False
) -> Plan:
    """Return the plan that plays the deterministic `strategy`, with its values in `problem`."""
    strategy = minimize_machine(strategy)
    controller = Controller.from_machine(strategy)
    chain = problem.build_product_chain(controller)
    value, mean_payoff = evaluate_process(chain.process, chain.opening, discount)
    unknown_count = _count_unknown_transitions(problem.opponent, controller, chain)
    return Plan(
        strategy=replace(strategy, name=STRATEGY_NAME),
        value=value,
        mean_payoff=mean_payoff,
        description=describe_policy(strategy, problem.opponent),
        seat=seat,
        discount=discount,
        exact=exact,
        relies_on_unknown=unknown_count > _MAX_UNKNOWN_TRANSITIONS,
    )


def evaluate_process(
    process: MarkovRewardProcess, opening: Floats, discount: float
) -> tuple[float, float]:
    """Return `Plan.value` and `Plan.mean_payoff`, from the initial distribution `opening`."""
    gain, _ = process.solve_gain_and_bias()
    mean_payoff = round(float(opening @ gain), _MEAN_DECIMALS)
    if discount == 1:
        return mean_payoff, mean_payoff
    return float(opening @ process.solve_discounted(discount)), mean_payoff


def find_unknown_transitions(opponent: Machine) -> Bools:
    """Return `opponent.unknown` without the transitions that follow a slip of its own."""
    outputs = opponent.outputs
    is_intended = outputs >= _MIN_INTENDED_RATIO * outputs.max(axis=1, keepdims=True)
    return opponent.unknown & is_intended[:, :, None]


def _count_unknown_transitions(
    opponent: Machine, controller: Controller, chain: ProductChain
) -> float:
    """Return the expected discounted number of unknown transitions that follow no slip."""
    nodes, states = np.divmod(chain.pairs, opponent.n_states)
    is_unknown = find_unknown_transitions(opponent)[states, :, controller.actions[nodes]]
    process = chain.process._replace(rewards=opponent.outputs[states].sum(axis=1, where=is_unknown))
    return float(chain.opening @ process.solve_discounted(_UNKNOWN_TRANSITION_DISCOUNT))
