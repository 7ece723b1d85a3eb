"""Random Markov teammates, shared by the tests and the benchmarks."""

import numpy as np

import counterplay as cp


def make_random_teammate(rng, n_actions, memory, concentration=1.0):
    """Return a teammate and a common-payoff game with payoffs in [0, 1].

    The teammate has a mixed action for each history of `memory` joint actions, drawn from the
    symmetric Dirichlet distribution with `concentration`.
    """
    payoffs = rng.random((n_actions, n_actions))
    payoffs = (payoffs - payoffs.min()) / np.ptp(payoffs)
    game = cp.Game([payoffs, payoffs])
    features = [f"joint-{lag}" for lag in range(1, memory + 1)]
    alphas = np.full(n_actions, concentration)
    return cp.markov_teammate(features, lambda *_: rng.dirichlet(alphas), game), game
