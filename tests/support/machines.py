"""Random machines and logs, shared by the tests and the benchmarks."""

import numpy as np

import counterplay as cp
from counterplay.models.minimization import minimize_machine, order_breadth_first, renumber_states

PD = cp.game("pd")


def make_random_deterministic(rng, n_states, n_actions=2):
    """Return a minimal, strongly connected machine whose input is the other player's action."""
    while True:
        table = rng.integers(n_states, size=(n_states, n_actions))
        # A large random table is rarely strongly connected, so give each state an incoming edge.
        table.flat[rng.choice(table.size, n_states, replace=False)] = np.arange(n_states)
        actions = rng.integers(n_actions, size=n_states)
        machine = minimize_machine(cp.Machine.deterministic(actions, table))
        reachable_counts = (len(order_breadth_first(table, [root])) for root in range(n_states))
        if machine.n_states == n_states and all(count == n_states for count in reachable_counts):
            return machine


def make_random_stochastic(rng, n_states, shape=(2, 2), joint=False):
    """Return a machine with Dirichlet(1) rows. With `joint`, both actions are inputs."""
    input_shape = shape if joint else shape[1:]
    return cp.Machine.stochastic(
        rng.dirichlet(np.ones(shape[0]), n_states),
        rng.dirichlet(np.ones(n_states), (n_states, *input_shape)),
        rng.dirichlet(np.ones(n_states)),
    )


def play_against_random(strategy, rounds, noise=0.0, seed=0, game=PD, matches=1):
    """Return the log of `strategy` in seat 0 against a uniformly random player."""
    opponent = cp.strategy("random")
    match_moves = [
        cp.play(strategy, opponent, game, rounds, noise, seed * matches + index).moves
        for index in range(matches)
    ]
    own = [moves[:, 0] for moves in match_moves]
    other = [moves[:, 1] for moves in match_moves]
    return cp.Log.from_moves(own, other, game)


def is_same_machine(model, truth):
    """Return whether the modal actions of `model`, from some state, are isomorphic to `truth`."""
    expected = _get_canonical_tables(truth, root=0)
    return model.n_states == truth.n_states and any(
        _get_canonical_tables(model, root) == expected for root in range(model.n_states)
    )


def _get_canonical_tables(machine, root):
    actions = machine.outputs.argmax(axis=1)
    table = machine.table[np.arange(machine.n_states), actions]
    order = order_breadth_first(table, [root])
    return actions[order].tolist(), renumber_states(table, order)[0].tolist()
