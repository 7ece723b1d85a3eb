"""Simulated public goods experiments in fixed groups, for the tests and the benchmarks."""

from dataclasses import replace

import numpy as np

from support.ordinal_play import build_group_log, make_number_labels

CONTRIBUTIONS = np.arange(21)
CONTRIBUTION_STRATEGIES = ["always-0", "always-20", "match-mean", "match-min"]
CONTRIBUTION_SHARES = 0.2, 0.25, 0.35, 0.2
TREMBLE = 0.2


def simulate_contributions(rng, types, half_distance=np.inf, n_rounds=15):
    """Return a log in which `types[group][seat]` indexes CONTRIBUTION_STRATEGIES.

    The groups alternate between the treatments a and b.
    """
    n_groups, n_seats = types.shape
    moves = np.full((n_groups, n_seats, n_rounds + 1), CONTRIBUTIONS[-1])
    for t in range(n_rounds):
        others = np.stack([np.delete(moves[..., t], seat, 1) for seat in range(n_seats)], 1)
        rules = [0, CONTRIBUTIONS[-1], np.floor(others.mean(axis=2) + 0.5), others.min(axis=2)]
        distances = abs(CONTRIBUTIONS - np.choose(types, rules)[..., None])
        weights = (distances > 0) * 0.5 ** (distances / half_distance)
        weights *= TREMBLE / weights.sum(axis=2, keepdims=True)
        cdf = np.where(distances == 0, 1 - TREMBLE, weights).cumsum(axis=2)
        moves[..., t + 1] = (cdf > rng.random((n_groups, n_seats, 1))).argmax(axis=2)
    log = build_group_log(moves[..., 1:], make_number_labels(CONTRIBUTIONS))
    return replace(log, columns={"treatment": np.array(["a", "b"], dtype=object)[log.match % 2]})


def draw_group_types(rng, n_groups, correlation=0.0, n_seats=4):
    """Draw from CONTRIBUTION_SHARES, with this intraclass correlation within each group."""
    concentration = 1 / max(correlation, 1e-6) - 1
    group_shares = rng.dirichlet(np.multiply(CONTRIBUTION_SHARES, concentration), n_groups)
    return np.array([rng.choice(len(shares), n_seats, p=shares) for shares in group_shares])
