"""Simulated prisoner's dilemma experiments, for the tests and the benchmarks."""

from dataclasses import replace
from functools import cache

import numpy as np

import counterplay as cp
from support.machines import PD

PLANTED_STRATEGIES = ["ALLD", "TFT", "GRIM"]
PLANTED_SHARES = 0.3, 0.45, 0.25


def add_tremble(strategy, tremble):
    """Return a machine whose deterministic states play the other action with this probability."""
    if isinstance(strategy, str):
        strategy = cp.strategy(strategy)
    machine = strategy.to_machine(PD.get_view(0)).to_fixed()
    is_deterministic = machine.outputs.max(axis=1, keepdims=True) == 1
    outputs = np.where(is_deterministic, abs(machine.outputs - tremble), machine.outputs)
    return replace(machine, outputs=outputs)


def simulate_experiment(rng, machines, types, matches=5, rounds=8, partner=None, **columns):
    """Return a log in which subject i plays `machines[types[i]]` in every match.

    Without a `partner`, each opponent is drawn from the subjects. Each of `columns` has a value
    for each subject.
    """
    components = [*machines, partner or machines[0]]
    uniform_shares = np.full(len(components), 1 / len(components))
    union = cp.Population(components, uniform_shares).to_machine(PD.get_view(0))
    initial_states = np.cumsum([0, *(machine.n_states for machine in machines)])
    own_types = np.repeat(types, matches)
    other_types = np.full_like(own_types, len(machines)) if partner else rng.permutation(own_types)
    states = initial_states[np.array([own_types, other_types])]
    moves = np.empty((2, len(own_types), rounds), dtype=int)
    for t in range(rounds):
        actions = (rng.random(states.shape) < union.outputs[states, 1]).astype(int)
        moves[..., t] = actions
        states = union.table[states, actions, actions[::-1]]
    return replace(
        cp.Log.from_moves(moves[0], moves[1], PD),
        player=np.repeat([f"p{i}" for i in range(len(types))], matches),
        columns={
            name: np.repeat(np.array(values).astype(str).astype(object), matches)
            for name, values in columns.items()
        },
    )


def simulate_planted_shares(seed, n_subjects=120, tremble=0.08, matches=3, **columns):
    """Return a log of subjects who draw from PLANTED_STRATEGIES with PLANTED_SHARES."""
    rng = np.random.default_rng(seed)
    machines = make_planted_machines(tremble)
    types = rng.choice(len(machines), n_subjects, p=PLANTED_SHARES)
    return simulate_experiment(rng, machines, types, matches, rounds=6, **columns)


def simulate_memoryless_subjects(rng, biases, matches=1, rounds=20):
    """Return a log of subjects who cooperate with fixed probabilities, against Tit-for-Tat."""
    machines = [cp.strategy("random", p=bias) for bias in biases]
    partner = cp.strategy("TFT")
    return simulate_experiment(rng, machines, range(len(biases)), matches, rounds, partner)


def anonymize_log(log):
    """Give every trajectory the same player name."""
    return replace(log, player=np.full(len(log.lengths), "player"))


def erase_trajectories(log, mask):
    """Mark every own move as missing in the trajectories where `mask` is true."""
    chosen = np.where(log.repeat_per_move(mask), -1, log.chosen)
    return replace(log, chosen=chosen, own=chosen)


def has_planted_types(model, planted):
    """Return whether the types of `model` are exactly the `planted` machines, in any order."""
    types = getattr(model, "types", ())
    return len(types) == len(planted) and all(
        any(cp.compare(fitted, expected, PD).equivalent for fitted in types) for expected in planted
    )


def simulate_sessions(seed, sizes, concentration, share_shift=0.0):
    """Return a log of two treatments, in which each session draws its own strategy shares.

    Session numbers restart in each treatment.

    Args:
        seed: The seed of the simulation.
        sizes: For each treatment, the number of subjects in each session.
        concentration: Of the Dirichlet distribution around PLANTED_SHARES. The intraclass
            correlation is 1 / (1 + concentration).
        share_shift: The share that moves from TFT to ALLD in the second treatment.
    """
    rng = np.random.default_rng(seed)
    machines = make_planted_machines()
    logs = []
    for treatment, session_sizes in enumerate(sizes):
        mean_shares = PLANTED_SHARES + treatment * share_shift * np.array([1, -1, 0])
        for index, size in enumerate(session_sizes):
            types = rng.choice(len(machines), size, p=rng.dirichlet(concentration * mean_shares))
            columns = {"treatment": [f"t{treatment}"] * size, "session": [index] * size}
            log = simulate_experiment(rng, machines, types, matches=4, rounds=6, **columns)
            logs.append(replace(log, player=f"{treatment}/{index}/" + log.player))
    return join_logs(logs)


@cache
def make_planted_machines(tremble=0.08):
    return [add_tremble(name, tremble) for name in PLANTED_STRATEGIES]


def join_logs(logs):
    """Concatenate logs that have one trajectory per match, and the same game and columns."""
    arrays = {
        name: np.concatenate([getattr(log, name) for log in logs])
        for name in ("chosen", "own", "other", "lengths", "player", "seat")
    }
    columns = {
        name: np.concatenate([log.columns[name] for log in logs]) for name in logs[0].columns
    }
    return replace(logs[0], **arrays, match=np.arange(len(arrays["lengths"])), columns=columns)
