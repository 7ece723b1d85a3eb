"""Level, power and coverage under session effects: python -m benchmarks.clustering"""

from typing import NamedTuple

import numpy as np
from support.experiments import PLANTED_SHARES, PLANTED_STRATEGIES, simulate_sessions
from support.group_experiments import (
    CONTRIBUTION_SHARES,
    CONTRIBUTION_STRATEGIES,
    draw_group_types,
    simulate_contributions,
)

import counterplay as cp
from benchmarks.harness import print_table
from benchmarks.strategy_frequency import compute_coverage
from counterplay.analysis.frequency_traits import describe_opening
from counterplay.analysis.permutation_test import GROUP_SIGNIFICANCE_LEVEL, run_permutation_test

N_NULL_RUNS = 300
N_POWER_RUNS = 100
N_REPLICATES = 100
FIRST_SEED = 1000  # disjoint from the tests' seeds
TREMBLE = 0.08
OPENING_DEFECTION_RATE = PLANTED_SHARES[0] * (1 - TREMBLE) + (1 - PLANTED_SHARES[0]) * TREMBLE


class Design(NamedTuple):
    label: str
    sizes: list[list[int]]
    correlation: float
    """The intraclass correlation of the strategies in a session."""

    def simulate_logs(self, n_runs, share_shift=0.0):
        concentration = 1 / max(self.correlation, 1e-6) - 1
        for run in range(n_runs):
            # Designs get different seeds, so that their errors are independent.
            seed = [FIRST_SEED + run, *self.label.encode(), round(100 * self.correlation)]
            yield simulate_sessions(seed, self.sizes, concentration, share_shift)


NULL_DESIGNS = [
    Design("3 + 3 of 16", [[16] * 3] * 2, 0.15),
    Design("4 + 4 of 16", [[16] * 4] * 2, 0.15),
    Design("6 + 6 of 12", [[12] * 6] * 2, 0.0),
    Design("6 + 6 of 12", [[12] * 6] * 2, 0.4),
    Design("4 + 6 of 6 to 30", [[6, 12, 20, 30], [6, 8, 12, 16, 24, 30]], 0.15),
    Design("4 of 8 + 6 of 20", [[8] * 4, [20] * 6], 0.15),
]
POWER_DESIGNS = [
    Design("4 + 4 of 16", [[16] * 4] * 2, 0.05),
    Design("6 + 6 of 16", [[16] * 6] * 2, 0.05),
    Design("6 + 6 of 16", [[16] * 6] * 2, 0.15),
]
SHARE_SHIFT = 0.3
FIXED_GROUP_DESIGNS = [(10, 0.0), (10, 0.3), (25, 0.3)]
"""The groups of four in each treatment, and the intraclass correlation of their strategies."""


def is_significant(p_value):
    return p_value is not None and p_value <= GROUP_SIGNIFICANCE_LEVEL


def run_tests(log):
    """Return whether the treatments differ: by shares with and without clusters, and by fit."""
    p_values = [
        cp.shares(log, PLANTED_STRATEGIES, "treatment", cluster=cluster).test().p_value
        for cluster in ("none", None)
    ]
    p_values.append(run_permutation_test(log, log.columns["treatment"].tolist()).p_value)
    return list(map(is_significant, p_values))


def measure_coverage(log):
    """Return the coverage in the first treatment: unclustered, analytic, bootstrap and a trait."""
    log = log.take_trajectories(log.columns["treatment"] == "t0")
    results = [
        cp.shares(log, PLANTED_STRATEGIES, **options)
        for options in ({"cluster": "none"}, {}, {"bootstrap": N_REPLICATES})
    ]
    opening = describe_opening(log)
    expected = OPENING_DEFECTION_RATE if opening.detail[0] == "D" else 1 - OPENING_DEFECTION_RATE
    is_covered = opening.estimate.low <= expected <= opening.estimate.high
    return [*map(compute_coverage, results), is_covered]


def format_row(design, outcomes):
    return design.label, design.correlation, *(f"{rate:.1%}" for rate in np.mean(outcomes, axis=0))


def benchmark_level():
    header = ["Sessions", "Correlation", "Unclustered", "`shares --by`", "`fit --by`"]
    header += ["Unclustered covers", "Analytic covers", "Bootstrap covers", "Opening covers"]
    rows = (
        format_row(
            design, [run_tests(x) + measure_coverage(x) for x in design.simulate_logs(N_NULL_RUNS)]
        )
        for design in NULL_DESIGNS
    )
    print_table(header, rows)


def benchmark_power():
    rows = (
        format_row(design, list(map(run_tests, design.simulate_logs(N_POWER_RUNS, SHARE_SHIFT))))
        for design in POWER_DESIGNS
    )
    print_table(["Sessions", "Correlation", "Unclustered", "`shares --by`", "`fit --by`"], rows)


def run_fixed_group_tests(run, n_groups, correlation):
    """Return whether the treatments differ without and with clusters, and then the coverage."""
    rng = np.random.default_rng([FIRST_SEED + run, n_groups, round(100 * correlation)])
    log = simulate_contributions(rng, draw_group_types(rng, 2 * n_groups, correlation))
    results = [
        cp.shares(log, CONTRIBUTION_STRATEGIES, "treatment", cluster=cluster)
        for cluster in ("none", None)
    ]
    outcomes = [is_significant(result.test().p_value) for result in results]
    for result in results:
        intervals = [result["a"].intervals.get(name, (0, 0)) for name in CONTRIBUTION_STRATEGIES]
        lows, highs = np.transpose(intervals)
        outcomes.append(np.mean((lows <= CONTRIBUTION_SHARES) & (highs >= CONTRIBUTION_SHARES)))
    return outcomes


def benchmark_fixed_groups():
    header = ["Groups", "Correlation", "Unclustered", "`shares --by`"]
    rows = []
    for design in FIXED_GROUP_DESIGNS:
        outcomes = [run_fixed_group_tests(run, *design) for run in range(N_NULL_RUNS)]
        rows.append([*design, *(f"{rate:.1%}" for rate in np.mean(outcomes, axis=0))])
    print_table([*header, "Unclustered covers", "Analytic covers"], rows)


if __name__ == "__main__":
    benchmark_level()
    benchmark_power()
    benchmark_fixed_groups()
