"""Tournaments and the Axelrod adapter, in matches of 200 rounds.

python -m benchmarks.tournaments [thousand] [machines] [adapter]
"""

import sys

import numpy as np

import counterplay as cp
from benchmarks.harness import measure_process, measure_seconds, print_table

PD = cp.game("pd")
ROUNDS = 200
NOISE = 0.05

THOUSAND_MACHINES_SCRIPT = """
import numpy as np, counterplay as cp
rng = np.random.default_rng(0)
machines = [
    cp.Machine.deterministic(rng.integers(2, size=8), rng.integers(8, size=(8, 2)))
    for _ in range(1000)
]
result = cp.tournament(machines, cp.game("pd"), 200, {repetitions}, {noise}, jobs={jobs})
result.mean_payoffs, result.ranking
"""


def benchmark_axelrod_machines():
    """Time a tournament of Axelrod's finite-state machines, including their conversion."""
    import axelrod as axl

    from counterplay.adapters import axelrod

    module_name = axl.finite_state_machines.__name__
    players = [cls() for cls in axl.all_strategies if cls.__module__ == module_name]
    options = {"repetitions": 100, "noise": NOISE, "seed": 0}
    axelrod_tournament = axl.Tournament(players, turns=ROUNDS, **options)

    def rank_machines():
        return cp.tournament(map(axelrod.machine, players), PD, ROUNDS, **options).ranking

    seconds = measure_seconds(rank_machines)
    axelrod_seconds = measure_seconds(
        lambda: axelrod_tournament.play(progress_bar=False), repeats=1
    )
    row = (
        len(players),
        f"{seconds * 1e3:.0f} ms",
        f"{axelrod_seconds:.1f} s",
        f"{axelrod_seconds / seconds:.0f}x",
    )
    print_table(["Machines", "counterplay", "axelrod.Tournament", "Ratio"], [row])


def measure_thousand_machines(repetitions, noise, jobs):
    """Return a table row for a whole process, including its imports."""
    script = THOUSAND_MACHINES_SCRIPT.format(repetitions=repetitions, noise=noise, jobs=jobs)
    seconds, megabytes = measure_process("-c", script)
    return repetitions, noise, jobs, f"{seconds:.2f} s", f"{megabytes:.0f} MB"


def benchmark_thousand_machines():
    """Time a round robin of 1,000 machines of 8 states."""
    cases = [(1, 0, 1), (10, 0, 1), (1, NOISE, 1), (10, NOISE, 1), (10, NOISE, 2)]
    measure_thousand_machines(*cases[0])  # fills the cache of compiled code
    rows = (measure_thousand_machines(*case) for case in cases)
    print_table(["Repetitions", "Noise", "Jobs", "Time", "Peak memory"], rows)


def measure_adapter(label, pairs, n_matches, noise):
    """Return a table row for `n_matches` of each of the `pairs` of Axelrod's players."""
    import axelrod as axl

    from counterplay.adapters import axelrod

    adapted_pairs = [[axelrod.strategy(player) for player in pair] for pair in pairs]

    def play_through_adapter():
        for seed in range(n_matches):
            for pair in adapted_pairs:
                cp.play(*pair, PD, ROUNDS, noise, seed, tell_length=True)

    def play_in_axelrod():
        for seed in range(n_matches):
            for pair in pairs:
                axl.Match(pair, ROUNDS, noise=noise, seed=seed).play()

    scale = 1e6 / (len(pairs) * n_matches * ROUNDS)
    adapter_us = scale * measure_seconds(play_through_adapter)
    axelrod_us = scale * measure_seconds(play_in_axelrod)
    ratio = axelrod_us / adapter_us
    return label, noise, f"{adapter_us:.1f} µs", f"{axelrod_us:.1f} µs", f"{ratio:.1f}x"


def benchmark_adapter():
    """Time matches between Axelrod's strategies, through the adapter and in `axelrod.Match`."""
    import axelrod as axl

    name_pairs = [("TitForTat", "Grudger"), ("Random", "GTFT"), ("FirstByDowning", "EvolvedANN")]
    cases = [
        (" v ".join(names), [[getattr(axl, name)() for name in names]], 30) for names in name_pairs
    ]
    classes = np.random.default_rng(0).permutation(axl.short_run_time_strategies)
    random_pairs = [(first(), second()) for first, second in classes.reshape(-1, 2)]
    label = f"All {len(classes)} short-run-time strategies, paired at random"
    cases.append((label, random_pairs, 1))
    rows = (measure_adapter(*case, noise) for case in cases for noise in (0, NOISE))
    print_table(["Players", "Noise", "A round here", "In axelrod.Match", "Ratio"], rows)


# The first measures memory, which a child process would inherit from an imported Axelrod.
SECTIONS = {
    "thousand": benchmark_thousand_machines,
    "machines": benchmark_axelrod_machines,
    "adapter": benchmark_adapter,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
