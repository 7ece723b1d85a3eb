"""Exact solution of a POMDP whose set of reachable beliefs is finite.

The beliefs b are then the states of an MDP, with optimal values

    V(b) = max_a  r(b, a) + discount * sum_o P(o | b, a) V(update(b, o)),

where the observation o is the joint action. This covers deterministic machines whose initial state
is known or soon revealed, and stochastic transitions whose result the next action reveals.
"""

from typing import NamedTuple

import numpy as np

from counterplay.models.machine import Machine
from counterplay.models.operators import compute_next_beliefs, make_belief_key
from counterplay.plan.mdp import compute_optimal_policy
from counterplay.plan.pomdp import POMDP, Controller
from counterplay.utils.arrays import Floats, Ints

_MAX_EXTRA_BELIEFS = 500
_MAX_BELIEFS_PER_STATE = 4
"""Enumeration stops at this many beliefs per state plus `_MAX_EXTRA_BELIEFS`, to bound its cost."""
_BELIEF_DECIMALS = 12
"""Beliefs that agree to this many decimals differ only by rounding errors."""


class _BeliefGraph(NamedTuple):
    outputs: Floats
    """The opponent's action distribution, of shape (n_beliefs, n_opponent_actions)."""
    table: Ints
    """The next belief, of shape (n_beliefs, n_opponent_actions, n_actions)."""
    start: int


def solve_belief_mdp(problem: POMDP, discount: float) -> Controller | None:
    """Return an optimal controller, or None if too many beliefs are reachable."""
    graph = _enumerate_beliefs(problem.opponent)
    if graph is None:
        return None
    successors = graph.table[..., None]
    mdp = problem.build_mdp(graph.outputs, successors, np.ones(successors.shape))
    return Controller(compute_optimal_policy(mdp, discount), graph.table, graph.start)


def _enumerate_beliefs(machine: Machine) -> _BeliefGraph | None:
    """Search breadth-first from the initial belief. Return None if the limit is exceeded."""
    # With deterministic transitions, the machine's own table is the graph of the point masses.
    n_point_masses = 0 if machine.hidden else machine.n_states
    outputs = [machine.outputs[:n_point_masses]]
    tables = [machine.table[:n_point_masses]]
    beliefs: list[Floats] = []
    indices: dict[bytes, int] = {}

    def intern_belief(belief: Floats) -> int:
        if n_point_masses and belief.max() > 1 - 10.0**-_BELIEF_DECIMALS:
            return int(belief.argmax())
        index = indices.setdefault(make_belief_key(belief, _BELIEF_DECIMALS), len(beliefs))
        if index == len(beliefs):
            beliefs.append(belief)
        return n_point_masses + index

    start = intern_belief(machine.opening)
    max_beliefs = _MAX_EXTRA_BELIEFS + _MAX_BELIEFS_PER_STATE * machine.n_states
    for belief in beliefs:  # `intern_belief` appends to this queue
        if len(beliefs) > max_beliefs:
            return None
        next_beliefs = compute_next_beliefs(machine, belief)
        outputs.append(belief[None] @ machine.outputs)
        tables.append(np.array([[list(map(intern_belief, row)) for row in next_beliefs]]))
    return _BeliefGraph(np.concatenate(outputs), np.concatenate(tables), start)
