"""The opponent types for a game without a trained prior, generated from its payoffs.

- A *uniform* player, and a *constant* player for each action.
- *Followers* switch to the best response to the agent's last action, at once or slowly, as
  learners do.
- *Reciprocators* play their part of the Nash bargaining solution, and punish deviations from it.
"""

from itertools import combinations_with_replacement

import numpy as np

from counterplay.core.games import BaseGame, SeatView
from counterplay.models.machine import Machine
from counterplay.models.population import Population
from counterplay.plan.security import security
from counterplay.utils.arrays import Floats, normalize_rows

_UNIFORM_WEIGHT = 0.05
_CONSTANT_WEIGHT = 0.1
_FOLLOWER_WEIGHT = 0.6
_RECIPROCATOR_WEIGHT = 0.25

_FOLLOWER_RATES = (1.0, 0.02), (0.2, 0.05), (0.08, 0.1), (0.03, 0.1)
"""Each follower's probabilities, per round, of switching and of a uniformly random action."""
_FORGIVENESS_RATES = 1.0, 0.2, 0.0
_CONSTANT_ERROR_RATE = 0.02
_RECIPROCATOR_ERROR_RATE = 0.01

_MAX_OUTCOMES = 400
"""A larger game gets only the uniform type, because planning would delay the first move."""
_TIE_TOLERANCE = 1e-9
"""One outcome is preferred to an alternation whose Nash product is no greater than this more."""
_MIN_NASH_PRODUCT = 1e-6
"""Below this, no outcome is better than the security values for both players."""


def generate_population(game: BaseGame, seat: int) -> Population:
    """Return the default types of an opponent in `seat`."""
    view = game.get_view(seat)
    n_actions = len(view.own)
    families = [(_UNIFORM_WEIGHT, [_make_memoryless(np.full(n_actions, 1 / n_actions), view)])]
    if game.payoffs[0].size <= _MAX_OUTCOMES:
        outputs = _make_noisy_outputs(n_actions, _CONSTANT_ERROR_RATE)
        families.append((_CONSTANT_WEIGHT, [_make_memoryless(row, view) for row in outputs]))
        followers = [_make_follower(game, seat, *rates) for rates in _FOLLOWER_RATES]
        families.append((_FOLLOWER_WEIGHT, followers))
        cycle = _find_bargaining_cycle(game)
        if cycle:
            types = [_make_reciprocator(game, seat, cycle, rate) for rate in _FORGIVENESS_RATES]
            families.append((_RECIPROCATOR_WEIGHT, types))
    machines = tuple(machine for _, types in families for machine in types)
    weights = [weight / len(types) for weight, types in families for _ in types]
    return Population(machines, normalize_rows(np.array(weights)))


def _make_memoryless(probabilities: Floats, view: SeatView) -> Machine:
    return Machine.from_table(probabilities[None], [[0]], view=view)


def _make_noisy_outputs(n_actions: int, error_rate: float) -> Floats:
    """Row a plays action a, or with probability `error_rate` a uniformly random action."""
    return (1 - error_rate) * np.eye(n_actions) + error_rate / n_actions


def _make_follower(game: BaseGame, seat: int, switch_rate: float, error_rate: float) -> Machine:
    """The machine has a state for each action, and a last, undecided state that plays uniformly."""
    payoffs = game.get_payoffs(seat).T
    n_actions = payoffs.shape[1]
    best_responses = normalize_rows(payoffs == payoffs.max(axis=1, keepdims=True))
    switch = np.pad(best_responses, [(0, 0), (0, 1)])
    stay = np.eye(n_actions + 1)[:, None]
    transitions = switch_rate * switch + (1 - switch_rate) * stay
    uniform = np.full(n_actions, 1 / n_actions)
    outputs = np.vstack([_make_noisy_outputs(n_actions, error_rate), uniform])
    opening = np.append(uniform, 1) / 2
    return Machine.stochastic(outputs, transitions, opening, view=game.get_view(seat))


def _find_bargaining_cycle(game: BaseGame) -> list[tuple[int, int]]:
    """Return the one or two alternating outcomes that maximize the Nash product, if it is positive.

    The outcome that seat 0 prefers comes first, so that both seats agree on the phase.
    """
    security_values = [[security(game, seat).value] for seat in (0, 1)]
    payoffs = game.payoffs.reshape(2, -1)
    ranges = np.ptp(payoffs, axis=1, keepdims=True)
    gains = (payoffs - security_values) / np.where(ranges > 0, ranges, 1)
    outcomes = np.argsort(-gains[0], kind="stable")
    pairs = np.array(list(combinations_with_replacement(outcomes, 2)))
    products = gains[:, pairs].mean(axis=2).clip(0).prod(axis=0)
    if products.max() <= _MIN_NASH_PRODUCT:
        return []
    products[pairs[:, 0] == pairs[:, 1]] += _TIE_TOLERANCE
    cycle = dict.fromkeys(pairs[products.argmax()].tolist())
    return [divmod(outcome, game.payoffs.shape[2]) for outcome in cycle]


def _make_reciprocator(
    game: BaseGame, seat: int, cycle: list[tuple[int, int]], forgiveness_rate: float
) -> Machine:
    """The machine has a state for each outcome of `cycle`, and a last state that punishes."""
    view = game.get_view(seat)
    agent_payoffs = game.get_payoffs(1 - seat)
    agent_actions = [outcome[1 - seat] for outcome in cycle]
    n_states = len(cycle) + 1
    punishing_state = len(cycle)
    transitions = np.zeros((n_states, len(agent_payoffs), n_states))
    transitions[..., punishing_state] = 1
    for state, action in enumerate(agent_actions):
        transitions[state, action] = np.eye(n_states)[(state + 1) % len(cycle)]
    transitions[punishing_state, agent_actions[-1], 0] = forgiveness_rate
    transitions[punishing_state, agent_actions[-1], punishing_state] = 1 - forgiveness_rate
    minimax_action = int(agent_payoffs.max(axis=0).argmin())
    actions = [*(outcome[seat] for outcome in cycle), minimax_action]
    outputs = _make_noisy_outputs(len(view.own), _RECIPROCATOR_ERROR_RATE)[actions]
    return Machine.stochastic(outputs, transitions, view=view)
