"""Logs of planted rules over ordered actions, and the public goods and ultimatum experiments."""

import numpy as np

from counterplay.core.log import Log, Observations


def make_number_labels(values):
    return tuple(f"{value:g}" for value in values)


def build_group_log(moves, labels, states=0, state_labels=("0",)):
    """Return the log of `moves[group][seat][round]`, in which every seat is a different player."""
    n_groups, n_seats, n_rounds = moves.shape
    others = np.stack([np.delete(moves, seat, axis=1) for seat in range(n_seats)], axis=1)
    observations = Observations(
        others.swapaxes(2, 3).reshape(-1, n_seats - 1),
        np.broadcast_to(states, moves.shape).ravel(),
        state_labels,
        np.zeros((n_groups * n_seats, n_seats - 1), dtype=bool),
    )
    return Log(
        chosen=moves.ravel(),
        own=moves.ravel(),
        other=observations.get_single_other(),
        lengths=np.full(n_groups * n_seats, n_rounds),
        player=np.array([f"p{index}" for index in range(n_groups * n_seats)], dtype=object),
        seat=np.tile(np.arange(n_seats), n_groups),
        match=np.repeat(np.arange(n_groups), n_seats),
        actions=(labels,) * n_seats,
        observations=observations,
    )


def build_responder_log(offers, rejections, players, lengths, offer_labels):
    """Return the log of second movers who see each offer, with a trajectory for each player."""
    n_trajectories = len(lengths)
    moves_earlier = np.ones((n_trajectories, 1), dtype=bool)
    return Log(
        chosen=rejections.astype(int),
        own=rejections.astype(int),
        other=offers,
        lengths=np.array(lengths),
        player=np.array(list(map(str, players)), dtype=object),
        seat=np.ones(n_trajectories, dtype=int),
        match=np.arange(n_trajectories),
        actions=(offer_labels, ("accept", "reject")),
        observations=Observations(offers[:, None], np.zeros_like(offers), ("0",), moves_earlier),
    )


def simulate_responders(seed, thresholds, n_rounds=60, slip=0.05):
    """Return a log of one responder for each of `thresholds`, facing offers from 0 to 10."""
    rng = np.random.default_rng(seed)
    offers = rng.integers(11, size=(len(thresholds), n_rounds))
    rejections = (offers < np.array(thresholds)[:, None]) ^ (rng.random(offers.shape) < slip)
    lengths = [n_rounds] * len(thresholds)
    labels = make_number_labels(range(11))
    return build_responder_log(
        offers.ravel(), rejections.ravel(), range(len(thresholds)), lengths, labels
    )


def simulate_rule(seed, rule, values, n_seats=4, n_rounds=3000, slip=0.05, state_labels=("0",)):
    """Return the log of one player among random others.

    The player takes the action nearest to `rule(own, others, state)`, whose arguments are the
    values of the last round's moves and the index of the present state.
    """
    rng = np.random.default_rng(seed)
    values = np.asarray(values, dtype=float)
    moves = rng.integers(len(values), size=(n_seats, n_rounds))
    states = rng.integers(len(state_labels), size=n_rounds)
    for t in np.flatnonzero(rng.random(n_rounds - 1) >= slip) + 1:
        target = rule(values[moves[0, t - 1]], values[moves[1:, t - 1]], states[t])
        moves[0, t] = np.abs(values - target).argmin()
    log = build_group_log(moves[None], make_number_labels(values), states, state_labels)
    return log.select("p0")


def simulate_contributors(seed, types, n_groups=30, n_rounds=20):
    """Return a public goods log, and the log-loss after round 1 of knowing each person's type.

    Each of `types` is (probability of repeating, constant, slope on the others' mean, standard
    deviation). The noise is normal, which the learner's family does not contain.
    """
    rng = np.random.default_rng(seed)
    parameters = np.array(types)[rng.integers(len(types), size=(n_groups, 4))]
    inertia, constant, slope, deviation = np.moveaxis(parameters, -1, 0)[..., None]
    actions = np.arange(21)
    moves = rng.integers(21, size=(n_groups, 4, n_rounds))
    losses = []
    for t in range(1, n_rounds):
        last = moves[..., t - 1, None]
        means = (last.sum(axis=1, keepdims=True) - last) / 3
        densities = np.exp(-0.5 * ((actions - constant - slope * means) / deviation) ** 2)
        densities /= densities.sum(axis=-1, keepdims=True)
        probabilities = inertia * (actions == last) + (1 - inertia) * densities
        moves[..., t] = (probabilities.cumsum(axis=-1) > rng.random(last.shape)).argmax(axis=-1)
        losses.append(-np.log(np.take_along_axis(probabilities, moves[..., t, None], axis=-1)))
    return build_group_log(moves, make_number_labels(actions)), np.mean(losses)
