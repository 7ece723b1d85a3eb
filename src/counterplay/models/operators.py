"""The belief update of a machine, and its sparse observable operators (Jaeger, 2000).

After the machine plays y and the other player plays x, the belief b over states becomes

    b' = b M[y, x] / sum(b M[y, x]),   where M[y, x] = diag(outputs[:, y]) transitions[y, x].

Beliefs propagate forward through the operators M, and values backward.

An impossible action has the likelihood MIN_LIKELIHOOD. If every state rules the action out, that
factor cancels, and b follows the transitions unconditioned. Otherwise it leaves a negligible mass
on the states that rule it out. The sparse forms, `compute_next_beliefs` and the batch filter, prune
that mass: it would make the set of beliefs infinite and their support dense.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay._jit import jit_inline, jit_kernel
from counterplay.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from counterplay.models.machine import Machine

MIN_LIKELIHOOD = 1e-12
"""Far below any probability that a log can estimate, and far above underflow."""


def compute_next_beliefs(machine: Machine, belief: Floats) -> Floats:
    """Return the updated `belief` after each joint action, of shape (n_own, n_other, n_states).

    This form needs no compilation, and its cost depends on the support of `belief`.
    """
    support = np.flatnonzero(belief)
    prior = belief[support, None]
    joint = prior * machine.outputs[support]
    posterior = np.where(joint.any(axis=0), joint, prior)
    return propagate_weights(machine, support, posterior / posterior.sum(axis=0))


def propagate_weights(machine: Machine, states: Ints, weights: Floats) -> Floats:
    """Apply the transitions of `machine` to weights on `states`.

    Args:
        machine: The machine whose transitions to follow.
        states: The states that have weight, of shape (k,).
        weights: The weight of each of those states and each own action, of shape (k, n_own).

    Returns:
        The weights of the next states, of shape (n_own, n_other, n_states).
    """
    successors, chances = machine.branches
    n_own, n_other = machine.view.shape
    n_joint = n_own * n_other
    masses = weights[:, :, None, None] * chances[states]
    bins = np.arange(n_joint).reshape(n_own, n_other, 1) * machine.n_states + successors[states]
    totals = np.bincount(bins.ravel(), masses.ravel(), n_joint * machine.n_states)
    return totals.reshape(n_own, n_other, -1).astype(float, copy=False)


def make_belief_key(belief: Floats, decimals: int) -> bytes:
    """Return a hashable key that is equal for beliefs that are equal when rounded."""
    rounded = belief.round(decimals)
    support = np.flatnonzero(rounded)
    return support.tobytes() + rounded[support].tobytes()


class ObservableOperators(NamedTuple):
    """The matrices M, stacked in compressed sparse row format.

    Row `joint_action * n_states + state` has the entries from `offsets[row]` to `offsets[row + 1]`,
    where `joint_action` is the machine's action * n_other + the other player's action.
    """

    offsets: NDArray[np.uint32]
    sources: NDArray[np.uint32]
    targets: NDArray[np.uint32]
    weights: Floats

    @staticmethod
    def from_machine(machine: Machine) -> ObservableOperators:
        successors = np.moveaxis(machine.branches[0], 0, 2)
        chances = np.moveaxis(machine.branches[1], 0, 2)
        entries = np.nonzero(chances)
        own_actions, _, sources, _ = entries
        likelihoods = np.maximum(machine.outputs[sources, own_actions], MIN_LIKELIHOOD)
        return ObservableOperators(
            np.r_[0, np.count_nonzero(chances, axis=3).cumsum()].astype(np.uint32),
            sources.astype(np.uint32),
            successors[entries].astype(np.uint32),
            chances[entries] * likelihoods,
        )


class ControllerTransitions(NamedTuple):
    """A finite-state controller's transitions. Both arrays have shape (n_joint, n_nodes)."""

    successors: NDArray[np.uint32]
    weights: Floats
    """The discount times the probability that the node plays its part of the joint action."""


@jit_inline
def propagate_belief(
    operators: ObservableOperators, belief: Floats, joint_action: int, result: Floats
) -> float:
    """Add `belief @ M[joint_action]` to `result`, and return its sum: the action's likelihood."""
    first_row = joint_action * len(belief)
    start = np.uint64(operators.offsets[first_row])
    stop = np.uint64(operators.offsets[first_row + len(belief)])
    likelihood = 0.0
    for k in range(start, stop):
        mass = belief[operators.sources[k]] * operators.weights[k]
        result[operators.targets[k]] += mass
        likelihood += mass
    return likelihood


@jit_inline
def update_belief(
    operators: ObservableOperators, belief: Floats, joint_action: int, buffer: Floats
) -> float:
    """Replace `belief` by its update, and return the likelihood of the machine's action.

    `buffer` has the shape of `belief`. It must be zero on entry, and is zero on return.
    """
    likelihood = propagate_belief(operators, belief, joint_action, buffer)
    scale = 1 / likelihood
    for state in range(len(belief)):
        belief[state] = scale * buffer[state]
        buffer[state] = 0.0
    return likelihood


@jit_kernel
def propagate_beliefs(
    operators: ObservableOperators, beliefs: Floats, joint_actions: Ints, results: Floats
) -> None:
    """Apply `propagate_belief` to each row of `beliefs` and `results`, (n_beliefs, n_states)."""
    for i in range(len(beliefs)):
        propagate_belief(operators, beliefs[i], joint_actions[i], results[i])


@jit_inline
def _multiply_row(operators: ObservableOperators, row: int, values: Floats, result: Floats) -> None:
    """Set `result` to one row of the operators times `values`, of shape (n_states, n_nodes)."""
    for node in range(len(result)):
        result[node] = 0.0
    for k in range(operators.offsets[row], operators.offsets[row + 1]):
        weight = operators.weights[k]
        target_values = values[operators.targets[k]]
        for node in range(len(result)):
            result[node] += weight * target_values[node]


@jit_kernel
def backup_values(operators: ObservableOperators, values: Floats, results: Floats) -> None:
    """Set `results[j] = M[j] @ values`, for `results` of shape (n_joint, n_states, n_nodes)."""
    n_states = len(values)
    for joint_action in range(len(results)):
        for state in range(n_states):
            row = joint_action * n_states + state
            _multiply_row(operators, row, values, results[joint_action, state])


@jit_kernel
def evaluate_controller(
    operators: ObservableOperators,
    controller: ControllerTransitions,
    rewards: Floats,
    tolerance: float,
    max_sweeps: int,
    values: Floats,
) -> None:
    """Solve v = r + discount * P v in place, by Gauss-Seidel iteration.

    Args:
        operators: The opponent.
        controller: The controller to evaluate, with the discount in its weights.
        rewards: Shape (n_states, n_nodes).
        tolerance: Iteration stops after a sweep in which no value changes by more than this.
        max_sweeps: The limit on the number of sweeps.
        values: The initial estimate and the result, of shape (n_states, n_nodes).
    """
    n_states, n_nodes = values.shape
    new_values = np.empty(n_nodes, np.float64)
    continuation = np.empty(n_nodes, np.float64)
    for _ in range(max_sweeps):
        change_count = 0
        for state in range(n_states - 1, -1, -1):
            for node in range(n_nodes):
                new_values[node] = rewards[state, node]
            for joint_action in range(len(controller.weights)):
                _multiply_row(operators, joint_action * n_states + state, values, continuation)
                successors = controller.successors[joint_action]
                weights = controller.weights[joint_action]
                for node in range(n_nodes):
                    new_values[node] += weights[node] * continuation[successors[node]]
            for node in range(n_nodes):
                change_count += abs(new_values[node] - values[state, node]) > tolerance
                values[state, node] = new_values[node]
        if change_count == 0:
            break
