"""Random general games, and machines that play in them."""

import numpy as np

import counterplay as cp
from counterplay.core.projection import ObservationSpace


def make_random_markov_game(rng, n_states, n_seats, n_actions=2, has_turns=False):
    """Return a game with two possible next states for each state and joint action."""
    shape = (n_states, *[n_actions] * n_seats)
    transitions = np.zeros((*shape, n_states))
    for weight in (0.3, 0.7):
        np.add.at(transitions, (*np.indices(shape), rng.integers(n_states, size=shape)), weight)
    active = np.ones((n_states, n_seats), dtype=bool)
    if has_turns:
        active = rng.random(active.shape) < 0.5
        active[np.arange(n_seats) % n_states, np.arange(n_seats)] = True
    return cp.MarkovGame(rng.random((n_states, n_seats, *shape[1:])), transitions, active=active)


def make_projected_machine(rng, game, seat, projection, n_states):
    """Return a random deterministic machine that observes `projection` from `seat`."""
    view = ObservationSpace.from_game(game, seat).build_view(projection)
    actions = rng.integers(len(view.own), size=(n_states, view.n_contexts))
    outputs = np.eye(len(view.own))[actions if view.contexts else actions[:, 0]]
    table = rng.integers(n_states, size=(n_states, len(view.other)))
    return cp.Machine.from_table(outputs, table, view=view)
