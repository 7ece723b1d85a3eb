"""The standard error of a strategy's payoff against a fitted model, by the delta method.

The payoff v = (1 - discount) * the discounted sum is a function of the model's probabilities, which
are multinomial estimates from a finite log. The derivative of v in each is the discounted occupancy
of its state times the value of what follows, so no refitting is needed. The model's structure and
the strategy are taken as fixed.
"""

import numpy as np
from scipy import sparse

from counterplay.models.machine import Machine
from counterplay.plan.mdp import MarkovRewardProcess
from counterplay.plan.pomdp import POMDP, Controller, ProductChain
from counterplay.utils.arrays import Floats

_DISCOUNT = 0.99
"""The occupancy is undefined at 1. This weights about as many rounds as a short match has."""


def estimate_standard_error(problem: POMDP, strategy: Machine, n_openings: int) -> float:
    """Return the standard error of the payoff per round of the deterministic `strategy`.

    Args:
        problem: The responder's problem, whose opponent has `usage`.
        strategy: The responder's strategy. Its own trembles are ignored.
        n_openings: The number of independent observations of the opponent's initial state.
    """
    problem = problem._replace(trembles=np.eye(len(problem.trembles)))
    controller = Controller.from_machine(strategy)
    chain = problem.build_product_chain(controller)
    values = chain.process.solve_discounted(_DISCOUNT) * (1 - _DISCOUNT)
    gradient = _compute_gradient(problem, controller, chain, values)

    opponent = problem.opponent
    assert opponent.usage is not None
    _, probabilities = opponent.branches
    output_gradient = (gradient * probabilities).sum(axis=(2, 3))
    # Adding 1 to each count keeps the variance finite where the log has no observations.
    state_counts = opponent.usage.sum(axis=(1, 2)) + 1
    output_variances = _compute_variance(output_gradient, opponent.outputs) / state_counts
    branch_weights = opponent.outputs[:, :, None] ** 2 / (opponent.usage + 1)
    branch_variances = _compute_variance(gradient, probabilities) * branch_weights
    opening_variance = _compute_variance(values, chain.opening) / n_openings
    return float(np.sqrt(output_variances.sum() + branch_variances.sum() + opening_variance))


def _compute_gradient(
    problem: POMDP, controller: Controller, chain: ProductChain, values: Floats
) -> Floats:
    """Return dv / dP(action, branch | state), in the shape of the opponent's `branches`."""
    assert isinstance(chain.process.transitions, sparse.csr_array)
    adjoint = MarkovRewardProcess(chain.process.transitions.T.tocsr(), chain.opening)
    occupancy = adjoint.solve_discounted(_DISCOUNT)
    n_states = problem.opponent.n_states
    successors, _ = problem.opponent.branches
    nodes, states = np.divmod(chain.pairs, n_states)
    actions = controller.actions[nodes]

    # The axes are pair, opponent's action and branch.
    next_nodes = controller.table[nodes, :, actions, None]
    next_pairs = next_nodes * n_states + successors[states, :, actions]
    # Only a branch of probability 0 leads to an unreachable pair, so any index serves there.
    next_indices = np.minimum(chain.pairs.searchsorted(next_pairs), len(chain.pairs) - 1)
    returns = (
        _DISCOUNT * values[next_indices] + (1 - _DISCOUNT) * problem.payoffs.T[actions, :, None]
    )
    gradient = np.zeros(successors.shape)
    np.add.at(gradient.swapaxes(1, 2), (states, actions), occupancy[:, None, None] * returns)
    return gradient


def _compute_variance(values: Floats, probabilities: Floats) -> Floats:
    """Return the variance of `values` under the distributions along the last axis."""
    mean = (values * probabilities).sum(axis=-1, keepdims=True)
    return ((values - mean) ** 2 * probabilities).sum(axis=-1)
