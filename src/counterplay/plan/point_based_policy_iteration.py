"""Point-based policy iteration, for a POMDP with too many reachable beliefs to enumerate.

The value of a controller's node is linear in the belief b, so it is an alpha vector with one entry
per state, and V(b) = max_alpha b . alpha. The point-based backup (Pineau, Gordon and Thrun, 2003)
of a set of alpha vectors at b is

    max_a  b . r(a) + discount * sum_o P(played action of o | a) max_alpha  b . M(o) alpha,

where o is the joint action and M(o) its observable operator. After each sweep of backups over a
sample of beliefs, the new vectors are linked into a finite-state controller, which is evaluated.
That evaluation does the work of many sweeps, and the controller can be played.

Sets of alpha vectors have shape (n_states, n_vectors). Products with beliefs only select among
vectors, and use single precision for speed.
"""

from typing import NamedTuple

import numpy as np

from counterplay.models.operators import (
    ControllerTransitions,
    ObservableOperators,
    backup_values,
    evaluate_controller,
)
from counterplay.plan.belief_sampling import BeliefSample, sample_beliefs
from counterplay.plan.pomdp import POMDP, Controller
from counterplay.utils.arrays import Floats, Ints

MAX_DISCOUNT = 0.995
"""Planning caps the discount here, because evaluation takes O(1 / (1 - discount)) passes."""
_EVALUATION_HORIZONS = 30
"""Evaluation stops after this many times 1 / (1 - discount) passes. The error is then e^-30."""
_MAX_BACKUP_SIZE = 30_000_000
"""Caps n_beliefs * n_joint_actions * n_states, to which the cost of a sweep is proportional."""
_MIN_BELIEFS = 50
"""Allowed in addition to that cap, so that the sample is not empty for a large problem."""
_INITIAL_EXPLORATION = 0.3
"""The rate of random actions for the first sample of beliefs, when the policy is still poor."""
_EXPLORATION = 0.05
"""The rate for later samples, which should resemble the policy's own beliefs."""


class PlanningBudget(NamedTuple):
    """Limits on the work of `improve_controller`."""

    n_beliefs: int = 800
    """The approximate size of each sample of beliefs."""
    max_nodes: int = 100
    """The maximum number of nodes in the controller."""
    n_samples: int = 4
    """The number of samples of beliefs."""
    max_sweeps: int = 10
    """The maximum number of sweeps over each sample."""
    tolerance: float = 1e-7
    """The smallest improvement that counts, as a fraction of the range of the payoffs."""


class Planner(NamedTuple):
    """A POMDP with the precomputed tables that backups need."""

    problem: POMDP
    """The problem, with payoffs normalized to a mean of 0 and a range of 1."""
    operators: ObservableOperators
    """The observable operators of the opponent."""
    rewards: Floats
    """Shape (n_states, n_actions). These may be shaped, and so differ from `problem.rewards`."""
    discount: float

    @staticmethod
    def from_problem(problem: POMDP, discount: float) -> Planner:
        """Prepare `problem` for planning with `discount`, which must be below 1."""
        payoffs = (problem.payoffs - problem.payoffs.mean()) / (np.ptp(problem.payoffs) or 1.0)
        problem = problem._replace(payoffs=payoffs)
        operators = ObservableOperators.from_machine(problem.opponent)
        return Planner(problem, operators, problem.rewards, discount)

    def compute_node_vectors(
        self, controller: Controller, tolerance: float, initial_values: Floats | None = None
    ) -> Floats:
        """Evaluate `controller` by Gauss-Seidel iteration, and return its nodes' alpha vectors.

        Iteration starts from `initial_values`, and ends when no value changes by over `precision`.
        """
        rewards = self.rewards.take(controller.actions, axis=1)
        if initial_values is None:
            initial_values = rewards / (1 - self.discount)
        values = np.array(initial_values, order="C")
        max_passes = int(_EVALUATION_HORIZONS / (1 - self.discount))
        evaluate_controller(
            self.operators,
            self._build_transitions(controller),
            rewards,
            tolerance,
            max_passes,
            values,
        )
        return values

    def select_backups(self, vectors: Floats, beliefs: Floats) -> Controller:
        """Return a node for each of `beliefs`, with the best action and successors in `vectors`."""
        payoff_shape = self.problem.payoffs.shape
        # The axes are joint action, belief and vector.
        scores = beliefs @ self._project_vectors(vectors).astype(beliefs.dtype)
        successors = scores.argmax(axis=2)
        best_scores = np.take_along_axis(scores, successors[..., None], axis=2)
        future_values = self.problem.trembles @ best_scores.reshape(*payoff_shape, -1).sum(axis=0)
        action_values = beliefs @ self.rewards + self.discount * future_values.T
        return Controller(action_values.argmax(axis=1), successors.T.reshape(-1, *payoff_shape), 0)

    def compute_backup_vectors(self, nodes: Controller, next_vectors: Floats) -> Floats:
        """Return the alpha vectors of `nodes`, whose table holds indices into `next_vectors`."""
        vectors = self.rewards.take(nodes.actions, axis=1)
        for projection, successors, weights in zip(
            self._project_vectors(next_vectors), *self._build_transitions(nodes), strict=True
        ):
            vectors += projection.take(successors, axis=1) * weights
        return vectors

    def _project_vectors(self, vectors: Floats) -> Floats:
        """Return M(o) @ vectors for each o, of shape (n_joint_actions, n_states, n_vectors)."""
        projections = np.empty((self.problem.payoffs.size, *vectors.shape))
        backup_values(self.operators, np.ascontiguousarray(vectors), projections)
        return projections

    def _build_transitions(self, controller: Controller) -> ControllerTransitions:
        n_opponent_actions = controller.table.shape[1]
        weights = np.tile(self.problem.trembles[controller.actions], n_opponent_actions)
        successors = controller.table.reshape(weights.shape).T.astype(np.uint32, order="C")
        return ControllerTransitions(successors, np.ascontiguousarray(self.discount * weights.T))


def solve_point_based(problem: POMDP, discount: float) -> Controller:
    """Return a near-optimal controller, for `discount` capped at `MAX_DISCOUNT`."""
    planner = Planner.from_problem(problem, min(discount, MAX_DISCOUNT))
    return improve_controller(planner, PlanningBudget())


def improve_controller(planner: Planner, budget: PlanningBudget, seed: int = 0) -> Controller:
    """Run policy iteration from the constant policies, and return the best controller visited.

    `seed` determines the samples of beliefs. The start node is the best for the initial belief.
    """
    problem = planner.problem
    opening = problem.opponent.opening
    rng = np.random.default_rng(seed)
    size_per_belief = problem.payoffs.size * len(opening)
    n_beliefs = min(budget.n_beliefs, _MIN_BELIEFS + _MAX_BACKUP_SIZE // size_per_belief)

    controller = _build_constant_controller(problem)
    vectors = planner.compute_node_vectors(controller, budget.tolerance)
    actions = controller.actions
    best_controller = controller._replace(start=int((opening @ vectors).argmax()))
    best_value = -np.inf
    for sample_index in range(budget.n_samples):
        exploration = _EXPLORATION if sample_index else _INITIAL_EXPLORATION
        sample = sample_beliefs(
            problem, planner.operators, vectors, actions, exploration, n_beliefs, rng
        )
        for _ in range(budget.max_sweeps):
            scores = sample.score_vectors(vectors)
            # Backups may choose among more vectors than the controller keeps.
            retained = _prune_vectors(sample.weights * scores, 2 * budget.max_nodes)
            vectors = vectors[:, retained]
            backup_vectors, controller = _sweep_beliefs(planner, vectors, sample, budget.max_nodes)
            node_vectors = planner.compute_node_vectors(
                controller, budget.tolerance, backup_vectors
            )

            start_values = opening @ node_vectors
            if start_values.max() > best_value + budget.tolerance:
                best_value = start_values.max()
                best_controller = controller._replace(start=int(start_values.argmax()))

            vectors = np.hstack([node_vectors, backup_vectors, vectors])
            actions = np.concatenate([controller.actions, controller.actions, actions[retained]])
            residuals = sample.score_vectors(backup_vectors).max(axis=1) - scores.max(axis=1)
            if residuals.max() <= budget.tolerance:
                break
    return best_controller


def _build_constant_controller(problem: POMDP) -> Controller:
    """Return a controller with one absorbing node for each action."""
    actions = np.arange(len(problem.trembles))
    return Controller(actions, np.tile(actions[:, None, None], problem.payoffs.shape), 0)


def _sweep_beliefs(
    planner: Planner, vectors: Floats, sample: BeliefSample, max_nodes: int
) -> tuple[Floats, Controller]:
    """Back up each belief. Return the pruned vectors, and a controller with a node for each."""
    actions, table, _ = planner.select_backups(vectors, sample.beliefs)
    node_keys = np.column_stack([actions, table.reshape(len(table), -1)])
    _, distinct = np.unique(node_keys, return_index=True, axis=0)
    nodes = Controller(actions[distinct], table[distinct], 0)
    backup_vectors = planner.compute_backup_vectors(nodes, vectors)

    scores = sample.score_vectors(backup_vectors)
    retained = _prune_vectors(sample.weights * scores, max_nodes)
    # A vector's witness is the first belief, and so the most frequent, at which it is maximal.
    maximal, witnesses = np.unique(scores[:, retained].argmax(axis=1), return_index=True)
    retained = retained[maximal]
    backup_vectors = backup_vectors[:, retained]
    controller = planner.select_backups(backup_vectors, sample.beliefs[witnesses])
    return backup_vectors, controller._replace(actions=nodes.actions[retained])


def _prune_vectors(scores: Floats, max_vectors: int) -> Ints:
    """Select columns of `scores` greedily, adding the best for the belief with the most regret."""
    best_scores = scores.max(axis=1)
    selected = [scores[0].argmax()]
    selected_scores = scores[:, selected[0]]
    while len(selected) < max_vectors:
        regrets = best_scores - selected_scores
        if regrets.max() <= 0:
            break
        selected.append(scores[regrets.argmax()].argmax())
        selected_scores = np.maximum(selected_scores, scores[:, selected[-1]])
    return np.array(selected)
