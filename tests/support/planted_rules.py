"""Groups in which one player follows a rule of known inputs, in a game with a persistent state."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

import counterplay as cp
from counterplay.utils.arrays import apply_tremble

BINARY = "C", "D"
PRICES = "1", "2", "3", "4", "5"
SLIP = 0.05
MAX_EQUIVALENT_ERROR_RATE = 0.002
"""Six moves in 3,000, which cannot be told from 150 slips."""
OTHER = cp.Statistic("other", 1)
COUNT = cp.Statistic("count", "C")
MIN, MAX, MEAN, STATE = map(cp.Statistic, ("min", "max", "mean", "state"))


class PlantedRule(NamedTuple):
    actions: tuple[str, ...]
    inputs: tuple[cp.Statistic, ...]
    function: Callable | None
    """None for a trigger strategy, which plays its first action for three turns after a cut."""

    def build_machine(self, game, seat):
        if self.function:
            return cp.Machine.from_rule(self.function, game, self.inputs, seat=seat, slip=SLIP)
        outputs = apply_tremble(np.eye(len(PRICES))[[3, 0, 0, 0]], SLIP)
        table = [[1, 0, 0, 0, 0], [2] * 5, [3] * 5, [0] * 5]
        return cp.Machine.from_table(
            outputs, table, view=cp.build_view(game, self.inputs, seat=seat)
        )


RULES = {
    "copies one other": PlantedRule(BINARY, (OTHER,), lambda move: move),
    "copies one other's price": PlantedRule(PRICES, (OTHER,), lambda price: price),
    "minimum": PlantedRule(PRICES, (MIN,), lambda price: price),
    "maximum": PlantedRule(PRICES, (MAX,), lambda price: price),
    "mean": PlantedRule(PRICES, (MEAN,), lambda price: price),
    "permutation of the minimum": PlantedRule(PRICES, (MIN,), lambda price: 2 * price % 5 + 1),
    "count": PlantedRule(BINARY, (COUNT,), lambda count: "C" if count >= 2 else "D"),
    "trigger on one other": PlantedRule(PRICES, (OTHER,), None),
    "state": PlantedRule(BINARY, (STATE,), lambda state: "C" if state == "rich" else "D"),
    "price by state": PlantedRule(PRICES, (STATE,), lambda state: 4 if state == "rich" else 2),
    "count and state": PlantedRule(
        BINARY, (COUNT, STATE), lambda count, state: "C" if count > 1 and state == "rich" else "D"
    ),
    "maximum and state": PlantedRule(
        PRICES, (MAX, STATE), lambda price, state: price if state == "rich" else price - 1
    ),
}


@cache
def make_game(n_seats, actions):
    shape = (len(actions),) * n_seats
    persistence = np.reshape([[0.9, 0.1], [0.1, 0.9]], (2, *[1] * n_seats, 2))
    transitions = np.broadcast_to(persistence, (2, *shape, 2))
    payoffs = np.zeros((2, n_seats, *shape))
    return cp.MarkovGame(payoffs, transitions, actions=actions, states=("rich", "poor"))


def simulate_rule(name, n_seats, seed, is_reactive=False, rounds=3_000):
    """Return a match's log with the rule in seat 0. The others follow random rules, or none."""
    rule = RULES[name]
    game = make_game(n_seats, rule.actions)
    rng = np.random.default_rng(seed)
    pool = [other for other in RULES.values() if other.actions == rule.actions]
    others = [
        pool[rng.integers(len(pool))].build_machine(game, seat)
        if is_reactive
        else cp.strategy("random")
        for seat in range(1, n_seats)
    ]
    return cp.play_match([rule.build_machine(game, 0), *others], game, rounds=rounds, seed=seed).log


def has_planted_inputs(model, name):
    """Return whether `model` has the rule's inputs. "All played C" is a threshold on the count."""
    return _list_inputs(model) == set(RULES[name].inputs)


def has_equivalent_inputs(model, name, log):
    """Return whether `model` omits only inputs that all but never changed the rule's move."""
    rule = RULES[name]
    intended_moves = rule.build_machine(log.game, 0).predict(log).argmax(axis=1)
    error_rate = np.mean(model.predict(log).argmax(axis=1) != intended_moves)
    return _list_inputs(model) < set(rule.inputs) and error_rate <= MAX_EQUIVALENT_ERROR_RATE


def _list_inputs(model):
    statistics = (*model.projection.signal, *model.projection.context)
    return {COUNT if item.kind == "all" else item._replace(cuts=()) for item in statistics}
