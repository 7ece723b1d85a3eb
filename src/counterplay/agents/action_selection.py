"""Greedy, epsilon-greedy and Boltzmann action selection.

Each rule takes action values of shape (n_actions,) and a uniform random number `u` in [0, 1).
"""

import math

from counterplay._jit import jit_inline
from counterplay.core.rng import derive_uniform
from counterplay.utils.arrays import Floats


@jit_inline
def find_max(values: Floats) -> float:
    """Return `values.max()`, without NumPy's check for an empty array."""
    maximum: float = values[0]
    for action in range(1, len(values)):
        maximum = max(maximum, values[action])
    return maximum


@jit_inline
def select_greedy(values: Floats, u: float) -> int:
    """Return the action with the highest value, breaking ties uniformly."""
    best_action = 0
    n_ties = 1
    for action in range(1, len(values)):
        if values[action] > values[best_action]:
            best_action = action
            n_ties = 1
        elif values[action] == values[best_action]:
            n_ties += 1
    if n_ties > 1:
        maximum = values[best_action]
        n_to_skip = int(u * n_ties)
        while n_to_skip > 0:
            best_action += 1
            n_to_skip -= values[best_action] == maximum
    return best_action


@jit_inline
def select_epsilon_greedy(values: Floats, epsilon: float, u: float) -> int:
    """Return a uniformly random action with probability `epsilon`, and else a greedy one."""
    if u < epsilon:
        return int(derive_uniform(u) * len(values))
    return select_greedy(values, derive_uniform(u))


@jit_inline
def select_boltzmann(values: Floats, temperature: float, u: float) -> int:
    """Return an action drawn in proportion to exp(value / temperature)."""
    maximum = find_max(values)
    total = 0.0
    for action in range(len(values)):
        total += math.exp((values[action] - maximum) / temperature)
    remaining = u * total
    for action in range(len(values) - 1):
        remaining -= math.exp((values[action] - maximum) / temperature)
        if remaining < 0:
            return action
    return len(values) - 1
