"""Baum-Welch compared with hmmlearn, and matches compared with Axelrod.

python -m benchmarks.core [em] [matches] [groups] [imports]
"""

import logging
import sys
from functools import partial

import numpy as np
from support.machines import PD, make_random_stochastic, play_against_random

import counterplay as cp
from benchmarks.harness import measure_process, measure_seconds, print_table

EM_ITERATIONS = 20
NOISE = 0.05


def measure_em(n_states, n_matches, rounds):
    """Return a table row of nanoseconds per move and iteration, for a whole fit."""
    from hmmlearn.hmm import CategoricalHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    machine = make_random_stochastic(np.random.default_rng(), n_states)
    log = play_against_random(machine, rounds, matches=n_matches)

    def fit_counterplay():
        cp.fit(log, method="baum-welch", states=n_states, restarts=1, max_iter=EM_ITERATIONS, tol=0)

    def fit_hmmlearn():
        hmm = CategoricalHMM(n_states, n_iter=EM_ITERATIONS, tol=-np.inf, implementation="scaling")
        hmm.fit(log.own[:, None].astype(int), log.lengths)

    scale = 1e9 / (EM_ITERATIONS * log.n_moves)
    counterplay_ns = scale * measure_seconds(fit_counterplay, repeats=5)
    hmmlearn_ns = scale * measure_seconds(fit_hmmlearn, repeats=1)
    return (
        f"{n_matches:,} x {rounds:,}",
        n_states,
        f"{counterplay_ns:.1f}",
        f"{hmmlearn_ns:,.0f}",
        f"{hmmlearn_ns / counterplay_ns:.0f}",
    )


def benchmark_em():
    shapes = (1, 100_000), (5_000, 10)
    rows = (measure_em(n_states, *shape) for shape in shapes for n_states in (2, 4, 8, 16, 32))
    print_table(["Matches x rounds", "States", "Ours, ns", "hmmlearn, ns", "Ratio"], rows)


def measure_round_ns(play_match, n_matches, rounds, repeats=3):
    """Return the nanoseconds per round of `play_match(rounds, seed=seed)`."""

    def play_matches():
        for seed in range(n_matches):
            play_match(rounds, seed=seed)

    return 1e9 * measure_seconds(play_matches, repeats=repeats) / (n_matches * rounds)


def measure_matches(label, axelrod_classes, strategies):
    """Return a table row. Axelrod plays short matches, in which its rounds are cheapest."""
    import axelrod as axl

    def play_axelrod(rounds, seed):
        players = [cls() for cls in axelrod_classes]
        axl.Match(players, turns=rounds, noise=NOISE, seed=seed).play()

    play_counterplay = partial(cp.play, *strategies, PD, noise=NOISE)
    axelrod_ns = measure_round_ns(play_axelrod, n_matches=20, rounds=1000)
    long_match_ns = measure_round_ns(play_counterplay, n_matches=1, rounds=10**6, repeats=9)
    short_match_ns = measure_round_ns(play_counterplay, n_matches=100, rounds=200)
    timings = (f"{ns:,.1f}" for ns in (long_match_ns, short_match_ns, axelrod_ns))
    return label, *timings, f"{axelrod_ns / long_match_ns:,.0f}"


def benchmark_matches():
    import axelrod as axl

    machine = cp.strategy("axelrod:EvolvedFSM16")
    opponents = [
        ("Grudger", axl.Grudger, cp.strategy("grudger")),
        ("Q-learner", axl.RiskyQLearner, cp.strategy("q-learning")),
    ]
    rows = (
        measure_matches(f"16-state machine, {name}", (axl.EvolvedFSM16, cls), (machine, strategy))
        for name, cls, strategy in opponents
    )
    print_table(["Players", "Ours, ns a round", "In matches of 200", "Axelrod", "Ratio"], rows)


def measure_group_match(spec, names):
    """Return a table row of nanoseconds per round, and microseconds for a match of one round."""
    game = cp.game(spec)
    strategies = list(map(cp.strategy, names))
    timings = [
        measure_round_ns(partial(cp.play_match, strategies, game, noise=noise), 1, 10**6, repeats=5)
        for noise in (0.0, NOISE)
    ]
    timings.append(measure_round_ns(partial(cp.play_match, strategies, game), 100, 1) / 1000)
    return spec, ", ".join(names), *(f"{timing:,.0f}" for timing in timings)


def benchmark_groups():
    """The first row is the two-player loop, which the general one must not slow down."""
    machines = ["tit-for-tat", "grim", "win-stay-lose-shift", "generous-tit-for-tat"]
    matches = [
        ("pd", machines[:2]),
        ("stochastic-pd", machines[:2]),
        ("public-goods", machines),
        ("public-goods", [*machines[:2], "q-learning", "fictitious-play"]),
        ("logit-pricing:firms=3", ["q-learning"] * 3),
    ]
    rows = (measure_group_match(spec, names) for spec, names in matches)
    print_table(["Game", "Players", "ns a round", "With noise", "Start, µs"], rows)


def benchmark_imports():
    rows = (
        (module, f"{min(measure_process('-c', f'import {module}')[0] for _ in range(5)):.2f}")
        for module in ("numba", "counterplay.core.named_games", "counterplay.core.match")
    )
    print_table(["Import", "Seconds"], rows)


SECTIONS = {
    "em": benchmark_em,
    "matches": benchmark_matches,
    "groups": benchmark_groups,
    "imports": benchmark_imports,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
