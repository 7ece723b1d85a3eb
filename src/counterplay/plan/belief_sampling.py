"""Belief sets for point-based planning, sampled by simulating an epsilon-greedy policy."""

from typing import NamedTuple

import numpy as np

from counterplay.models.operators import ObservableOperators, propagate_beliefs
from counterplay.plan.pomdp import POMDP
from counterplay.utils.arrays import Floats, Ints, normalize_rows

_ROLLOUT_ROUNDS = 40
_THINNING_ROUNDS = 6
"""Round t is sampled with probability c / (t + c) for this c, since later beliefs vary less."""
_BELIEFS_PER_ROLLOUT = 15
"""Each rollout yields about 13 beliefs, and point masses make up the rest of the sample."""
_MIN_ROLLOUTS = 2
_MAX_POINT_MASS_FRACTION = 0.25
_BELIEF_DECIMALS = 4
"""Beliefs that agree to this many decimals are merged."""
_HASH_DECIMALS = 10
"""Removes rounding errors from the random projection that identifies equal beliefs."""
_BELIEF_FLOOR = 1e-20
"""Added to every state's probability, to avoid slow subnormal numbers in single precision."""


class BeliefSample(NamedTuple):
    """Distinct beliefs in single precision, in descending order of frequency."""

    beliefs: Floats
    """Shape (n_beliefs, n_states)."""
    weights: Floats
    """The relative frequencies, of shape (n_beliefs, 1)."""

    def score_vectors(self, vectors: Floats) -> Floats:
        """Return each alpha vector's value at each belief, of shape (n_beliefs, n_vectors)."""
        return self.beliefs @ vectors.astype(np.float32)


def sample_beliefs(
    problem: POMDP,
    operators: ObservableOperators,
    vectors: Floats,
    actions: Ints,
    exploration: float,
    n_beliefs: int,
    rng: np.random.Generator,
) -> BeliefSample:
    """Return the beliefs of simulated matches, and point masses on randomly chosen states.

    Without the point masses, a state that takes many rounds to reach would never be backed up.

    Args:
        problem: The POMDP to simulate.
        operators: The observable operators of `problem.opponent`.
        vectors: The alpha vectors of the policy, of shape (n_states, n_vectors).
        actions: The action of each alpha vector, of shape (n_vectors,).
        exploration: The probability of a uniformly random action.
        n_beliefs: The approximate number of beliefs, before duplicates are merged.
        rng: The source of randomness.
    """
    opponent = problem.opponent
    n_actions = len(problem.trembles)
    n_rollouts = n_beliefs // _BELIEFS_PER_ROLLOUT + _MIN_ROLLOUTS
    vectors = vectors.astype(np.float32)
    states = rng.permutation(opponent.n_states)[: int(_MAX_POINT_MASS_FRACTION * n_beliefs)]
    batches = [(states[:, None] == np.arange(opponent.n_states)).astype(np.float32)]

    beliefs = np.tile(opponent.opening, (n_rollouts, 1))
    for t in range(_ROLLOUT_ROUNDS):
        batch = beliefs.astype(np.float32)
        batches.append(batch[rng.random(n_rollouts) < _THINNING_ROUNDS / (t + _THINNING_ROUNDS)])
        policy = problem.trembles[actions[(batch @ vectors).argmax(axis=1)]]
        policy += exploration * (1 / n_actions - policy)
        opponent_actions = _sample_rows(beliefs @ opponent.outputs, rng)
        joint_actions = opponent_actions * n_actions + _sample_rows(policy, rng)
        next_beliefs = np.full(beliefs.shape, _BELIEF_FLOOR)
        propagate_beliefs(operators, beliefs, joint_actions, next_beliefs)
        beliefs = normalize_rows(next_beliefs)
    return _merge_duplicates(np.concatenate(batches), rng)


def _merge_duplicates(beliefs: Floats, rng: np.random.Generator) -> BeliefSample:
    projection = rng.random(beliefs.shape[1])
    hashes = (beliefs.round(_BELIEF_DECIMALS) @ projection).round(_HASH_DECIMALS)
    _, distinct, counts = np.unique(hashes, return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    weights = counts[order, None] / counts.sum()
    return BeliefSample(beliefs[distinct[order]], weights.astype(np.float32))


def _sample_rows(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """Draw an index from each row's distribution, by the exponential form of Gumbel-max."""
    return (probabilities / rng.standard_exponential(probabilities.shape)).argmax(axis=1)
