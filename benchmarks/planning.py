"""The time of a best response in a Markov game of 1,000 states against two 4-state opponents.

Run `python -m benchmarks.planning`. Times are CPU seconds after a warm-up on a small game, and
include the conversion of the game's tables.
"""

import time
from itertools import product

import numpy as np

import counterplay as cp

N_STATES = 1_000
N_SEATS = 3
N_NODES = 4


def make_game(rng: np.random.Generator, n_states: int, n_successors: int) -> cp.MarkovGame:
    """Return a random game in which each joint action can lead to `n_successors` states."""
    shape = (n_states, *[2] * N_SEATS)
    weights = rng.random((*shape, n_states))
    thresholds = np.partition(weights, -n_successors, axis=-1)[..., -n_successors, None]
    weights *= weights >= thresholds
    payoffs = rng.random((n_states, N_SEATS, *shape[1:]))
    return cp.MarkovGame(payoffs, weights / weights.sum(axis=-1, keepdims=True))


def make_opponent(rng: np.random.Generator) -> cp.Machine:
    """Return a random machine whose input is the joint action of the two other seats."""
    return cp.Machine.deterministic([0, 1, 0, 1], rng.integers(N_NODES, size=(N_NODES, 4)))


def main() -> None:
    rng = np.random.default_rng(0)
    opponents = [make_opponent(rng) for _ in range(N_SEATS - 1)]
    cp.best_response(opponents, make_game(rng, 100, 2), 0)
    print("successors  discount  noise  seconds  mean payoff")
    for n_successors in (1, 3, 30, N_STATES):
        game = make_game(rng, N_STATES, n_successors)
        for discount, noise in product((0.95, 1.0), (0.0, 0.05)):
            start = time.process_time()
            reply = cp.best_response(opponents, game, 0, discount, noise=noise)
            seconds = time.process_time() - start
            print(
                f"{n_successors:10,}  {discount:8}  {noise:5}  {seconds:7.2f}  "
                f"{reply.mean_payoff:11.6f}"
            )


if __name__ == "__main__":
    main()
