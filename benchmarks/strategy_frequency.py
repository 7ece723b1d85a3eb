"""Strategy shares and population models: python -m benchmarks.strategy_frequency [SECTION ...]

The sections speed, prediction and coverage run by default; discovery and untuned on request.
stratEst needs R, so its figures and those of the boosted trees are recorded, not measured here.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import counterplay as cp
from benchmarks.harness import LOGS, measure_seconds, print_table
from counterplay.models.model import Score

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.experiments import (
    PLANTED_SHARES,
    PLANTED_STRATEGIES,
    add_tremble,
    anonymize_log,
    has_planted_types,
    simulate_experiment,
    simulate_memoryless_subjects,
    simulate_planted_shares,
)
from support.machines import make_random_deterministic

N_FOLDS = 5
N_COVERAGE_RUNS = 300
N_DISCOVERY_RUNS = 10


class Study(NamedTuple):
    """A published experiment, with the peers' recorded results. Log-losses are held out."""

    file_name: str
    strategies: str
    stratest_seconds: float
    stratest_log_likelihood: float
    stratest_log_loss: float
    boosted_trees_log_loss: float


STUDIES = [
    Study("df2011.csv", "ALLD,ALLC,GRIM,TFT,WSLS,T2", 0.18, -2217.195, 0.312, 0.222),
    Study(
        "frd2012.csv",
        "ALLC,TFT,TF2T,TF3T,T2FT,T2F2T,GRIM,GRIM2,GRIM3,ALLD,DTFT",
        0.69,
        -4725.826,
        0.369,
        0.317,
    ),
]


def benchmark_speed():
    header = (
        "Log",
        "Shares",
        "stratEst",
        "Ratio",
        "1,000 resamplings",
        "Log-likelihood",
        "stratEst's",
    )
    print_table(header, map(time_study, STUDIES))


def time_study(study):
    log = cp.read_log(LOGS / study.file_name)
    estimate_shares = partial(cp.shares, log, study.strategies, by="treatment")
    seconds = measure_seconds(estimate_shares, 20)
    bootstrap_seconds = measure_seconds(partial(estimate_shares, bootstrap=1000))
    return (
        study.file_name,
        f"{seconds * 1000:.1f} ms",
        f"{study.stratest_seconds} s",
        f"{study.stratest_seconds / seconds:.0f}x",
        f"{bootstrap_seconds:.2f} s",
        f"{estimate_shares().log_likelihood:.3f}",
        study.stratest_log_likelihood,
    )


def benchmark_prediction():
    header = "Log", "cp.fit", "Treatment withheld", "Types alone", "A fit", "stratEst", "Trees"
    print_table(header, map(cross_validate_study, STUDIES))


def cross_validate_study(study):
    log = cp.read_log(LOGS / study.file_name)
    folds = log.player.astype(int) % N_FOLDS
    full_scores = []
    no_treatment_scores = []
    no_habits_scores = []
    fit_seconds = []
    for fold in range(N_FOLDS):
        start_time = time.perf_counter()
        model = cp.fit(log.take_trajectories(folds != fold))
        fit_seconds.append(time.perf_counter() - start_time)
        test_log = log.take_trajectories(folds == fold)
        full_scores.append(model.score(test_log))
        no_treatment_scores.append(model.score(replace(test_log, columns={})))
        no_habits_scores.append(replace(model, habits=None).score(test_log))
    variants = full_scores, no_treatment_scores, no_habits_scores
    return (
        study.file_name,
        *(f"{Score.from_scores(scores).log_loss:.3f}" for scores in variants),
        f"{np.median(fit_seconds):.1f} s",
        study.stratest_log_loss,
        study.boosted_trees_log_loss,
    )


def benchmark_untuned():
    """Compare with the best single machine on a data set that informed no design choice."""
    log = cp.read_log(LOGS / "rps_bots_vs_people.csv").select(seat=1)
    is_held_out = np.arange(len(log.lengths)) % N_FOLDS == 0
    train_log = log.take_trajectories(~is_held_out)
    test_log = log.take_trajectories(is_held_out)
    models = [cp.fit(train_log, method=method) for method in ("auto", "machine")]
    losses = [f"{model.score(test_log).log_loss:.3f}" for model in models]
    print_table(("cp.fit", "One machine"), [losses])


def benchmark_coverage():
    header = "People a group", "Analytic covers", "Bootstrap covers", "Equal groups differ at 5%"
    print_table(header, map(measure_coverage, (50, 150)))


def measure_coverage(group_size):
    outcomes = []
    for seed in range(N_COVERAGE_RUNS):
        log = simulate_planted_shares([group_size, seed], 2 * group_size, arm=[0, 1] * group_size)
        analytic = cp.shares(log, PLANTED_STRATEGIES, "arm", seed=seed)
        resampled = cp.shares(log, PLANTED_STRATEGIES, "arm", bootstrap=400, seed=seed)
        is_rejected = analytic.test().p_value < 0.05
        outcomes.append([compute_coverage(analytic), compute_coverage(resampled), is_rejected])
    return group_size, *(f"{rate:.1%}" for rate in np.mean(outcomes, axis=0))


def compute_coverage(result):
    """Return the fraction of the intervals that contain the planted share."""
    pairs = (
        pair
        for group in result.groups
        for pair in zip(group.intervals.values(), PLANTED_SHARES, strict=True)
    )
    return np.mean([low <= share <= high for (low, high), share in pairs])


def benchmark_discovery():
    cases = {
        f"TFT, ALLD and a random machine of {n} states": partial(recovers_planted_types, n)
        for n in (3, 4, 5)
    }
    cases["40 memoryless players against TFT: no reaction"] = recovers_memoryless_types
    rows = (
        (label, f"{sum(map(run_case, range(N_DISCOVERY_RUNS)))} of {N_DISCOVERY_RUNS}")
        for label, run_case in cases.items()
    )
    print_table(("Planted", "Recovered"), rows)


def recovers_planted_types(n_states, seed):
    rng = np.random.default_rng([n_states, seed])
    strategies = "TFT", "ALLD", make_random_deterministic(rng, n_states)
    planted = [add_tremble(strategy, 0.05) for strategy in strategies]
    types = rng.choice(len(planted), 150, p=[0.4, 0.35, 0.25])
    log = simulate_experiment(rng, planted, types, matches=6, rounds=10)
    return has_planted_types(cp.fit(log), planted)


def recovers_memoryless_types(seed):
    """Successive seeds cycle through named or anonymous subjects, with one match or four."""
    rng = np.random.default_rng(seed)
    matches = 1 if seed % 4 < 2 else 4
    log = simulate_memoryless_subjects(rng, rng.uniform(0.05, 0.95, 40), matches, rounds=25)
    model = cp.fit(anonymize_log(log) if seed % 2 else log)
    return all(machine.n_states == 1 for machine in getattr(model, "types", [model]))


SECTIONS = {
    "speed": benchmark_speed,
    "prediction": benchmark_prediction,
    "coverage": benchmark_coverage,
    "discovery": benchmark_discovery,
    "untuned": benchmark_untuned,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or ["speed", "prediction", "coverage"]:
        SECTIONS[section]()
