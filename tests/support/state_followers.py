"""Logs of players whose moves follow a state that all of them see."""

import numpy as np
import polars as pl

import counterplay as cp


def simulate_followers(
    seed,
    n_seats=2,
    persistence=0.9,
    *,
    actions=("C", "D"),
    n_matches=4,
    n_rounds=100,
    slip=0.1,
    lag=0,
    reciprocity=0.0,
):
    """Return a table in which each seat plays the action with the index of the state.

    The state is kept with probability `persistence`, and otherwise redrawn. Players follow it as of
    `lag` rounds ago, and seat 0 copies the last seat's last move with probability `reciprocity`.
    """
    rng = np.random.default_rng(seed)
    shape = (n_matches, n_rounds)
    states = rng.integers(len(actions), size=shape)
    for index in range(1, n_rounds):
        is_kept = rng.random(n_matches) < persistence
        states[is_kept, index] = states[is_kept, index - 1]
    slips = rng.integers(1, len(actions), (n_seats, *shape)) * (
        rng.random((n_seats, *shape)) < slip
    )
    moves = (np.roll(states, lag, axis=1) + slips) % len(actions)
    moves[0] = np.where(rng.random(shape) < reciprocity, np.roll(moves[-1], 1, axis=1), moves[0])
    matches, rounds = np.indices(shape) + 1
    columns = {f"move{seat + 1}": np.array(actions)[moves[seat].ravel()] for seat in range(n_seats)}
    labels = np.char.add("s", states.ravel().astype(str))
    return pl.DataFrame(
        {"match": matches.ravel(), "round": rounds.ravel(), "state": labels, **columns}
    )


def estimate_reaction(table):
    """Return the answer to whether the first seat reacts."""
    return cp.traits(cp.read_log(table), player="player1")["reaction"].answer
