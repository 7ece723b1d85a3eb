"""The constants, lemmas and known answers of Chakraborty and Stone (2013)."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support.machines import PD

import counterplay as cp
from counterplay.agents.lcm.bounds import compute_exploration_period
from counterplay.agents.lcm.nested_models import make_nested_models, run_model_select
from counterplay.models.feature_space import build_feature_space
from counterplay.models.features import parse_features

COORDINATION = cp.game("coordination")
BINARY_FEATURES = "own-1+own-2+own-3"


def make_lcm(**options):
    return cp.strategy("lcm-published", **options)


def compute_cost(**options):
    return make_lcm(features=BINARY_FEATURES, **options).cost(COORDINATION)


def test_thresholds_and_tolerances_match_reference_values():
    assert compute_cost(threshold="order").thresholds == [368_492, 430_875, 493_258, 555_641]
    assert compute_cost().thresholds == [1_243_418, 1_413_239, 1_583_060, 1_752_881]
    for threshold, sigmas in {
        "order": [0.005211, 0.005146, 0.005097],
        "explicit": [2 / 700] * 3,
        10: [1.040788, 1.105439, 1.166501],
        50: [0.465455, 0.494367, 0.521675],
    }.items():
        assert compute_cost(threshold=threshold).tolerances == pytest.approx(sigmas, abs=5e-7)
    assert compute_cost().bounds[1] == pytest.approx(1.3707e13, rel=1e-4)


def test_each_run_is_over_1024_times_as_long_as_the_previous():
    learner = make_lcm(features=BINARY_FEATURES, restarts=True)
    bounds = np.array([learner.cost(COORDINATION, run=run).bounds[1] for run in (1, 2, 3)])
    assert (bounds[1:] / bounds[:-1]).round().tolist() == [1749, 1607]


def test_exploration_periods_match_reference_values():
    periods = [compute_exploration_period(epsilon) for epsilon in (0.01, 0.05, 0.1, 0.2, 0.25)]
    assert periods == [97, 17, 7, 2, 1]
    with pytest.raises(cp.InputError, match="below 1/3"):
        make_lcm(epsilon=0.34)


def test_default_threshold_warns_with_its_sample_complexity():
    with pytest.warns(UserWarning, match="(?s)1,243,418 rounds.*14,023,048"):
        make_lcm(features=BINARY_FEATURES).start(COORDINATION)


def select_level(sigma, *levels):
    """Run Model-Select, given P(H) in the first cells of each level. Other cells are unknown."""
    space = build_feature_space(parse_features(BINARY_FEATURES), (2, 2)).space
    models = make_nested_models(space, 2, [100] * 4, freezes_known_cells=True, delta=0.1)
    models.confidence_logs[:] = 2 * 100 * (sigma / 2) ** 2  # each radius is sigma / 2
    for first_cell, frequencies in zip(space.cell_offsets, levels, strict=False):
        for cell, frequency in enumerate(frequencies, first_cell):
            models.table.counts[cell] = 100 * frequency, 100 - 100 * frequency
            models.table.visits[cell] = 100
    return run_model_select(models, space.cell_offsets, space.cell_parents)


def test_model_select_returns_the_deepest_level_that_differs_by_sigma():
    assert [select_level(sigma, [0.5], [0.9, 0.2]) for sigma in (0.399, 0.401)] == [1, 0]
    assert select_level(0.5, [0.1], [0.2], [0.8], [0.9]) == 2
    assert select_level(0.5, [0.1], [0.7], [0.8]) == 1
    assert select_level(0.5, [0.1]) == 0


def test_counts_freeze_at_the_threshold_and_10_visits_select_no_feature():
    teammate = cp.strategy("parity-teammate")
    learner = make_lcm(features="own-parity+own-1+own-2", threshold=10)
    match = cp.play(learner, teammate, COORDINATION, 5000, seed=0)
    table = match.players[0].learner.models.table
    assert table.counts[0].tolist() == np.bincount(match.moves[:10, 1]).tolist()
    assert table.visits.max() == 10
    assert match.players[0].selected == 0


def test_finite_horizon_plans_earn_2_9_against_tit_for_tat():
    learner = make_lcm(features="own-1", threshold=200)
    match = cp.play(learner, cp.strategy("tit-for-tat"), PD, 20_000, seed=0)
    assert match.payoffs[-5000:, 0].mean() == pytest.approx(2.9)


def test_lemma_3_1_holds_at_its_theoretical_threshold():
    """The model is no larger than the truth, and within epsilon / T of it."""
    learner = make_lcm(features="own-parity+own-1", epsilon=0.2, horizon=2, threshold="explicit")
    rounds = 12 * learner.cost(COORDINATION).rounds[1]
    for seed in range(10):
        match = cp.play(
            learner, cp.strategy("noisy-parity-teammate"), COORDINATION, rounds, seed=seed
        )
        assert match.players[0].selected == 1
        assert match.players[0].model().outputs[:, 0] == pytest.approx([0.9, 0.1], abs=0.2 / 2)


def test_lemma_3_2_holds_at_its_theoretical_threshold():
    learner = make_lcm(features="own-parity", epsilon=0.05, horizon=10, threshold="explicit")
    rounds = 3 * learner.cost(COORDINATION).rounds[1]
    match = cp.play(learner, cp.strategy("noisy-parity-teammate"), COORDINATION, rounds, seed=0)
    assert match.mean_payoffs[0] > 0.9 - 5 * 0.05


def test_eq_5_bounds_the_rate_of_spurious_features_by_delta():
    learner = make_lcm(features=BINARY_FEATURES, threshold=50)
    teammate = cp.strategy("random")
    matches = (cp.play(learner, teammate, COORDINATION, 3000, seed=seed) for seed in range(100))
    assert np.mean([match.players[0].selected > 0 for match in matches]) <= 0.1


def test_restarts_double_the_horizon_once_the_selection_is_stable():
    learner = make_lcm(memory=1, epsilon=0.3, threshold=20, restarts=True, stability=2e-6)
    run_length = math.ceil(2e-6 * learner.cost(COORDINATION).bounds[0])
    for rounds, run in ((run_length - 1, 1), (run_length, 2)):
        match = cp.play(learner, cp.strategy("always-H"), COORDINATION, rounds, seed=1)
        config = match.players[0].learner.config
        assert config.horizon == 2**run
        assert config.exploration_period == compute_exploration_period(0.3 / 2**run)


def test_safety_phase_restores_the_mean_payoff_before_the_next_run():
    """Random play earns 0.1 of the range against a defector, and the security value is 0.2."""
    learner = make_lcm(memory=1, epsilon=0.1, threshold=10**6, restarts=True)
    learner = replace(learner, stability=999.5 / learner.cost(PD).bounds[0])
    match = cp.play(learner, cp.strategy("always-d"), PD, 4000, seed=0)
    mean_payoffs = match.payoffs[:, 0].cumsum() / np.arange(1, 4001) / 5
    recovery_round = 1000 + np.argmax(mean_payoffs[1000:] >= 0.2 - 0.05 - 1e-12)
    assert recovery_round > 1500
    assert match.moves[1000 : recovery_round + 1, 0].all()
    assert not match.moves[recovery_round + 1 : recovery_round + 20, 0].all()
    assert match.players[0].run == 2
