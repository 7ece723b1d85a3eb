"""Strategies that a log may support when it does not support the model's optimum."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.log import MISSING, Log, count_actions
from counterplay.models.machine import Machine
from counterplay.models.model import Score
from counterplay.plan.mdp import compute_optimal_policy
from counterplay.plan.pomdp import POMDP, Controller
from counterplay.utils.arrays import Floats, Ints, combine_keys

_MAX_CONSTANT_ACTIONS = 4
_CYCLE_PERIODS = (2, 3)
_MAX_CYCLES_PER_PERIOD = 2
_MIN_CYCLE_REPEATS = 5
"""A cycle is a candidate if the partner played it twice in a row at least this often."""
_MIN_LOGGED_ACCURACY = 0.99
"""A partner with more slips than this leaves the strategy's own long runs untested."""
_PESSIMISTIC_DISCOUNT = 0.99
_MUTATION_PENALTY_ROUNDS = 3.0
"""A transition that is certainly wrong costs the range of the payoffs for this many rounds."""


def build_candidates(
    problem: POMDP, view: SeatView, log: Log, transition_rates: Floats
) -> list[Machine]:
    """Return what the partner did most, tit for tat, the maximin action and a pessimistic plan.

    Args:
        problem: The responder's problem.
        view: The game from the responder's seat.
        log: The opponent's moves, with the partner's as `other`.
        transition_rates: The probability that each of the opponent's transitions is wrong.
    """
    shape = problem.payoffs.shape
    counts = count_actions(log.other, shape[1])
    actions = np.argsort(-counts, kind="stable")[:_MAX_CONSTANT_ACTIONS].tolist()
    actions.append(int(problem.payoffs.min(axis=0).argmax()))
    cycles = [np.array([action]) for action in dict.fromkeys(actions)] + [*_find_cycles(log)]
    controllers = [_build_cycle_controller(cycle, shape) for cycle in cycles]
    if view.own == view.other:
        indices = np.arange(shape[0])
        table = np.broadcast_to(indices[:, None], (shape[0], *shape))
        start = view.cooperation[0] if view.cooperation else actions[0]
        controllers.append(Controller(indices, table, start))
    opponent = problem.opponent
    if opponent.n_states > 1 and not opponent.hidden and np.count_nonzero(opponent.opening) == 1:
        controllers.append(_plan_pessimistically(problem, transition_rates))
    return [controller.to_machine(view) for controller in controllers]


def is_logged_strategy(strategy: Machine, log: Log) -> bool:
    """Return whether the partner in `log` nearly always played as `strategy` would have."""
    partner_log = replace(
        log, chosen=log.other, own=log.other, other=log.played, actions=log.actions[::-1]
    )
    forecast = strategy.compute_forecast(partner_log)
    score = Score.from_probabilities(forecast.probabilities, forecast.chosen)
    return score.accuracy >= _MIN_LOGGED_ACCURACY


def _find_cycles(log: Log) -> Iterator[Ints]:
    """Yield the partner's most frequent cycles, each in the phase of the first round."""
    rounds = log.rounds
    remaining_rounds = log.repeat_per_move(log.lengths) - rounds
    for period in _CYCLE_PERIODS:
        starts = np.flatnonzero((rounds % period == 0) & (remaining_rounds >= 2 * period))
        first, second = np.split(log.other[starts[:, None] + np.arange(2 * period)], 2, axis=1)
        is_repeated = ((first == second) & (first != MISSING)).all(axis=1)
        cycles = first[is_repeated & (first != first[:, :1]).any(axis=1)]
        _, indices, counts = np.unique(
            combine_keys(*cycles.T), return_index=True, return_counts=True
        )
        order = np.argsort(-counts, kind="stable")[:_MAX_CYCLES_PER_PERIOD]
        yield from cycles[indices[order[counts[order] >= _MIN_CYCLE_REPEATS]]]


def _build_cycle_controller(cycle: Ints, shape: tuple[int, ...]) -> Controller:
    successors = np.roll(np.arange(len(cycle)), -1)
    return Controller(cycle, np.broadcast_to(successors[:, None, None], (len(cycle), *shape)), 0)


def _plan_pessimistically(problem: POMDP, transition_rates: Floats) -> Controller:
    """Solve the model with a penalty on uncertain transitions, as offline model-based RL does."""
    opponent = problem.opponent
    mdp = problem.build_underlying_mdp()
    risks = np.einsum("so,soa->sa", opponent.outputs, transition_rates)
    penalties = _MUTATION_PENALTY_ROUNDS * np.ptp(problem.payoffs) * risks
    policy = compute_optimal_policy(
        mdp._replace(rewards=mdp.rewards - penalties), _PESSIMISTIC_DISCOUNT
    )
    return Controller(policy, opponent.table, int(opponent.opening.argmax()))
