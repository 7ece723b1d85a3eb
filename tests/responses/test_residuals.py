import numpy as np
import pytest
from support.machines import PD, make_random_stochastic, play_against_random

import counterplay as cp
from counterplay.responses.coverage import decode_window, measure_coverage
from counterplay.responses.history_statistics import (
    STATISTICS,
    Aggregate,
    Signal,
    build_recurrences,
)
from counterplay.responses.residuals import analyze_residuals

ALWAYS_DEFECT = np.array([[1, 1]])
RATE = 0.3


def analyze_machine(seed, rounds, matches):
    machine = make_random_stochastic(np.random.default_rng(seed), 3).to_machine(PD.get_view(0))
    log = play_against_random(machine, rounds, seed=seed, matches=matches)
    recurrences = build_recurrences(machine.view)
    return (
        machine,
        log,
        analyze_residuals(machine, log, recurrences, ALWAYS_DEFECT, np.array([RATE])),
    )


@pytest.mark.parametrize("is_permanent", [False, True])
def test_the_log_ratio_of_a_run_trigger_matches_its_definition(is_permanent):
    machine, log, residuals = analyze_machine(0, rounds=30, matches=3)
    likelihoods = machine.predict(log)[np.arange(log.n_moves), log.chosen]
    expected = 0.0
    for t, round_index in enumerate(log.rounds):
        history = "".join(map(str, log.other[t - round_index : t]))
        if "111" in history if is_permanent else history.endswith("111"):
            expected += np.log(1 - RATE + RATE * (log.chosen[t] == 1) / likelihoods[t])

    index = [statistic[:2] for statistic in STATISTICS].index((Signal.HOSTILE, Aggregate.RUN))
    level = STATISTICS[index].thresholds.tolist().index(3)
    assert expected != 0
    assert residuals.log_ratios[0, 0, index, int(is_permanent), level] == pytest.approx(expected)


def test_the_true_model_passes_the_score_test():
    scores = [analyze_machine(seed, 100, 5)[2].z_scores.max() for seed in range(20)]
    assert 1.5 < np.median(scores) < 3
    assert np.count_nonzero(np.array(scores) > 3.5) <= 1


def test_coverage_counts_openings_and_windows():
    coverage = measure_coverage(cp.Log.from_moves([[0] * 7], [[0, 1, 0, 1, 0, 1, 0]], PD))
    counts = {
        tuple(decode_window(window, 2)): count
        for window, count in enumerate(coverage.window_counts)
        if count
    }
    assert counts == {(): 1, (0,): 1, (0, 1): 1, (0, 1, 0): 1, (0, 1, 0, 1): 2, (1, 0, 1, 0): 1}
    assert coverage.excitation == pytest.approx(0)


def test_a_uniform_partner_has_full_excitation():
    log = play_against_random(cp.strategy("tit-for-tat"), 2000)
    assert measure_coverage(log).excitation > 0.98
