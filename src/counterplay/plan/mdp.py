"""Finite Markov decision processes, solved exactly by policy iteration (Puterman, 1994).

With a discount below 1, the optimal values satisfy

    v(s) = max_a  r(s, a) + discount * sum_t P(t | s, a) v(t).

A discount of 1 selects the average-reward criterion, whose gain g and bias h satisfy

    g(s) = max_a  sum_t P(t | s, a) g(t),
    g(s) + h(s) = max_a  r(s, a) + sum_t P(t | s, a) h(t),  over the actions that attain g(s).

These are the multichain equations, because the gain can depend on the state: against Grim, it is
lower after a defection.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from counterplay.plan.factored_matrix import FactoredMatrix, NotConvergedError
from counterplay.utils.arrays import Floats, Ints, rescale_to_unit

_INITIAL_POLICY_DISCOUNT = 0.9999
"""Average-reward iteration starts from this discount's policy, which therefore breaks ties."""
_ABSOLUTE_TOLERANCE = 1e-10
"""Smaller differences between action values are rounding errors, for rewards in [0, 1]."""
_RELATIVE_TOLERANCE = 1e-13
"""The rounding error grows with the values, which reach 1 / (1 - discount)."""
_WARM_START_SWEEPS = 20
"""Sweeps of value iteration, each far cheaper than the iterative evaluations that they save."""
_ITERATIVE_ERROR = 1e-9
"""The counterpart of `_ABSOLUTE_TOLERANCE` for iterative evaluation, which is less accurate."""


class MarkovRewardProcess(NamedTuple):
    """A Markov chain with a reward in each state."""

    transitions: sparse.csr_array | FactoredMatrix
    """Shape (n_states, n_states). A factored matrix is solved iteratively, if that converges."""
    rewards: Floats
    """Shape (n_states,)."""

    def solve_discounted(self, discount: float) -> Floats:
        """Solve v = r + discount * P v for v."""
        transitions, rewards = self
        if isinstance(transitions, FactoredMatrix):
            try:
                return transitions.solve_discounted(rewards, discount)
            except NotConvergedError:
                if not transitions.is_explicit:
                    raise
                transitions = transitions.multiply_factors()
        return _solve_sparse(_subtract_from_identity(discount * transitions), rewards)

    def solve_gain_and_bias(self) -> tuple[Floats, Floats]:
        """Solve g = P g and g + h = r + P h.

        The direct solver sets h = 0 in each recurrent class's first state, and the iterative one
        gives h a stationary mean of 0 in each class.
        """
        transitions, rewards = self
        if isinstance(transitions, FactoredMatrix):
            try:
                return transitions.solve_gain_and_bias(rewards)
            except NotConvergedError:
                if not transitions.is_explicit:
                    raise
                transitions = transitions.multiply_factors()
        _, classes = connected_components(transitions, connection="strong")
        sources, targets = transitions.nonzero()
        exit_states = sources[classes[sources] != classes[targets]]
        is_transient = np.isin(classes, classes[exit_states])
        recurrent = np.flatnonzero(~is_transient)
        transient = np.flatnonzero(is_transient)

        gain, bias = np.zeros((2, len(rewards)))
        gain[recurrent], bias[recurrent] = _solve_recurrent_classes(
            transitions[recurrent][:, recurrent], rewards[recurrent], classes[recurrent]
        )
        if len(transient):
            factors = splu(_subtract_from_identity(transitions[transient][:, transient]).tocsc())
            gain[transient] = factors.solve((transitions @ gain)[transient])
            bias[transient] = factors.solve((rewards - gain + transitions @ bias)[transient])
        return gain, bias


class MDP(NamedTuple):
    """A Markov decision process in which every state has the same actions."""

    transitions: sparse.csr_array | FactoredMatrix
    """Shape (n_states * n_actions, n_states). The row index is state * n_actions + action."""
    rewards: Floats
    """Shape (n_states, n_actions)."""

    def apply_policy(self, policy: Ints) -> MarkovRewardProcess:
        """Return the process that results from taking action `policy[s]` in each state s."""
        rows = np.arange(len(policy)) * self.rewards.shape[1] + policy
        return MarkovRewardProcess(self.transitions[rows], self.rewards.ravel()[rows])

    def compute_expectation(self, values: Floats) -> Floats:
        """Return the expected `values` of the next state, of shape (n_states, n_actions)."""
        return (self.transitions @ values).reshape(self.rewards.shape)


def build_transition_matrix(
    successors: Ints, probabilities: Floats, n_states: int
) -> sparse.csr_array:
    """Convert two tables of shape (n_rows, n_branches) to a matrix of shape (n_rows, n_states).

    The probabilities of branches with the same successor are summed.
    """
    rows, branches = np.nonzero(probabilities)
    return sparse.csr_array(
        (probabilities[rows, branches], (rows, successors[rows, branches])),
        shape=(len(probabilities), n_states),
    )


def compute_optimal_policy(mdp: MDP, discount: float, initial_policy: Ints | None = None) -> Ints:
    """Return an optimal action for each state. A `discount` of 1 maximizes the average reward.

    With a lower `discount`, the iteration starts from `initial_policy`, if it is given.
    """
    # An affine map of the rewards preserves the optimal policy and allows absolute tolerances.
    mdp = mdp._replace(rewards=rescale_to_unit(mdp.rewards))
    if discount < 1:
        return _iterate_discounted_policy(mdp, discount, initial_policy)
    return _iterate_multichain_policy(mdp)


def compute_action_values(mdp: MDP, discount: float) -> Floats:
    """Return the optimal action values Q, of shape (n_states, n_actions), for `discount` < 1."""
    return _evaluate_actions(mdp, compute_optimal_policy(mdp, discount), discount)


def _evaluate_actions(mdp: MDP, policy: Ints, discount: float) -> Floats:
    """Return the value of taking each action once and following `policy` afterwards."""
    values = mdp.apply_policy(policy).solve_discounted(discount)
    return mdp.rewards + discount * mdp.compute_expectation(values)


def _estimate_policy(mdp: MDP, discount: float) -> Ints:
    """Return the policy from which the iteration starts."""
    action_values = mdp.rewards
    for _ in range(_WARM_START_SWEEPS if _is_iterative(mdp) else 0):
        action_values = mdp.rewards + discount * mdp.compute_expectation(action_values.max(axis=1))
    return action_values.argmax(axis=1)


def _is_iterative(mdp: MDP) -> bool:
    return isinstance(mdp.transitions, FactoredMatrix)


def _get_tolerance(mdp: MDP) -> float:
    return _ITERATIVE_ERROR if _is_iterative(mdp) else _ABSOLUTE_TOLERANCE


def _iterate_discounted_policy(mdp: MDP, discount: float, policy: Ints | None = None) -> Ints:
    if policy is None:
        policy = _estimate_policy(mdp, discount)
    visited = set()
    # Rounding can make equally good policies alternate, so any repeat ends the iteration.
    while policy.tobytes() not in visited:
        visited.add(policy.tobytes())
        policy = _improve_policy(mdp, policy, _evaluate_actions(mdp, policy, discount))
    return policy


def _iterate_multichain_policy(mdp: MDP) -> Ints:
    """Improve the gain wherever possible, and otherwise the bias among gain-optimal actions."""
    start_policy = _estimate_policy if _is_iterative(mdp) else _iterate_discounted_policy
    policy = start_policy(mdp, _INITIAL_POLICY_DISCOUNT)
    visited = set()
    while policy.tobytes() not in visited:
        visited.add(policy.tobytes())
        gain, bias = mdp.apply_policy(policy).solve_gain_and_bias()
        action_gains = mdp.compute_expectation(gain)
        next_policy = _improve_policy(mdp, policy, action_gains)
        if (next_policy == policy).all():
            max_gains = action_gains.max(axis=1, keepdims=True)
            is_gain_optimal = action_gains >= max_gains - _get_tolerance(mdp)
            action_biases = mdp.rewards + mdp.compute_expectation(bias)
            # The penalty is finite because `_improve_policy` adds a multiple of its magnitude.
            action_biases = np.where(is_gain_optimal, action_biases, -1e300)
            next_policy = _improve_policy(mdp, policy, action_biases)
        policy = next_policy
    return policy


def _improve_policy(mdp: MDP, policy: Ints, action_values: Floats) -> Ints:
    """Return the greedy policy, keeping each action that is optimal within the tolerances."""
    current = action_values[np.arange(len(policy)), policy]
    threshold = current + _get_tolerance(mdp) + _RELATIVE_TOLERANCE * abs(current)
    return np.where(action_values.max(axis=1) > threshold, action_values.argmax(axis=1), policy)


def _solve_recurrent_classes(
    transitions: sparse.csr_array, rewards: Floats, classes: Ints
) -> tuple[Floats, Floats]:
    """Return the gain and bias of a chain that has no transient states."""
    n_states = len(rewards)
    _, first_states, class_indices = np.unique(classes, return_index=True, return_inverse=True)
    # The bias of each class's first state is 0, so that unknown holds the class's gain instead.
    bias_mask = np.ones(n_states)
    bias_mask[first_states] = 0
    gain_terms = sparse.csr_array(
        (np.ones(n_states), (np.arange(n_states), first_states[class_indices])),
        shape=(n_states, n_states),
    )
    bias_terms = _subtract_from_identity(transitions) @ sparse.diags_array(bias_mask)
    solution = _solve_sparse(bias_terms + gain_terms, rewards)
    return gain_terms @ solution, bias_mask * solution


def _subtract_from_identity(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.eye_array(matrix.shape[0], format="csr") - matrix


def _solve_sparse(matrix: sparse.csr_array, right_hand_side: Floats) -> Floats:
    return splu(matrix.tocsc()).solve(right_hand_side)
