"""A belief over the states of all the prior's types, and its action values from alpha vectors:

    Q(a) = max over controller nodes n of  belief . alpha[:, a, n]

A node is a complete policy, so Q includes the value of the information in the opponent's response.
"""

from typing import NamedTuple

import numpy as np

from counterplay._jit.indirect_call import jit_internal
from counterplay.agents.adaptive.reductions import reduce_max
from counterplay.models.operators import ObservableOperators, update_belief
from counterplay.plan.point_based_policy_iteration import Planner
from counterplay.plan.pomdp import Controller
from counterplay.utils.arrays import Floats

_MIN_STATE_PROBABILITY = 2e-3
"""Less probable states are left out of forecasts, which skips most of a large prior."""
_EVALUATION_TOLERANCE = 1e-3
"""For payoffs with a range of 1."""


class TypeBelief(NamedTuple):
    operators: ObservableOperators
    outputs: Floats
    """Shape (n_states, n_other)."""
    alpha_vectors: Floats
    """Values from the next round on, less a constant per state: (n_states, n_own * n_nodes)."""
    switch_distribution: Floats
    """The distribution of the state after the opponent changes its type."""
    probabilities: Floats
    """The belief, shape (n_states,)."""
    probability_buffer: Floats
    node_values: Floats
    """A buffer for probabilities @ alpha_vectors."""

    def copy_initial(self) -> TypeBelief:
        """Return a copy that shares only the constant arrays."""
        return self._replace(
            probabilities=self.probabilities.copy(),
            probability_buffer=self.probability_buffer.copy(),
            node_values=self.node_values.copy(),
        )


def make_type_belief(planner: Planner, controller: Controller) -> TypeBelief:
    """Return the initial belief over `planner`'s opponent, with the values of `controller`."""
    machine = planner.problem.opponent
    rewards = planner.problem.rewards
    values = planner.compute_node_vectors(controller, _EVALUATION_TOLERANCE)
    blocks = []
    for action in range(rewards.shape[1]):
        forced_nodes = controller._replace(actions=np.full_like(controller.actions, action))
        blocks.append(planner.compute_backup_vectors(forced_nodes, values) - rewards[:, [action]])
    alpha_vectors = np.hstack(blocks)
    alpha_vectors -= alpha_vectors.max(axis=1, keepdims=True)  # keeps differences exact in float32
    return TypeBelief(
        operators=planner.operators,
        outputs=machine.outputs.copy(),
        alpha_vectors=alpha_vectors.astype(np.float32),
        switch_distribution=(machine.opening + 1 / machine.n_states) / 2,
        probabilities=machine.opening.copy(),
        probability_buffer=np.zeros(machine.n_states),
        node_values=np.zeros(alpha_vectors.shape[1], dtype=np.float32),
    )


@jit_internal
def update_type_belief(belief: TypeBelief, joint_action: int, switch_probability: float) -> float:
    """Condition on `joint_action`, as the opponent indexes it. Return its action's likelihood."""
    probabilities = belief.probabilities
    likelihood = update_belief(
        belief.operators, probabilities, joint_action, belief.probability_buffer
    )
    for state in range(len(probabilities)):
        switched = switch_probability * belief.switch_distribution[state]
        probabilities[state] = (1 - switch_probability) * probabilities[state] + switched
    return likelihood


@jit_internal
def add_type_forecast(
    belief: TypeBelief, weight: float, forecast: Floats, continuation_values: Floats
) -> None:
    """Add the belief's predictions, times `weight`, to the outputs, as `add_markov_forecast`."""
    node_values = belief.node_values
    for k in range(len(node_values)):
        node_values[k] = 0
    for state in range(len(belief.probabilities)):
        probability = belief.probabilities[state]
        if probability > _MIN_STATE_PROBABILITY:
            alpha = belief.alpha_vectors[state]
            for k in range(len(node_values)):
                node_values[k] += np.float32(probability) * alpha[k]
            for other in range(len(forecast)):
                forecast[other] += weight * probability * belief.outputs[state, other]
    n_nodes = len(node_values) // len(continuation_values)
    for own in range(len(continuation_values)):
        best_value = reduce_max(node_values[own * n_nodes : (own + 1) * n_nodes])
        continuation_values[own] += weight * best_value
