from dataclasses import replace

import numpy as np
import pytest
from support.experiments import (
    add_tremble,
    anonymize_log,
    erase_trajectories,
    has_planted_types,
    simulate_experiment,
    simulate_memoryless_subjects,
)
from support.machines import PD, play_against_random

import counterplay as cp
from counterplay.learn.mixture import component_selection

UNNAMED_MACHINE = cp.Machine.deterministic([0, 1, 1], [[1, 2], [0, 0], [2, 0]])
PLANTED_TYPES = [add_tremble(strategy, 0.05) for strategy in ("TFT", "ALLD", UNNAMED_MACHINE)]


@pytest.fixture(scope="module")
def planted_log():
    types = np.repeat(range(3), [70, 50, 30])
    return simulate_experiment(np.random.default_rng(0), PLANTED_TYPES, types, arm=types == 0)


def test_three_planted_types_are_recovered_and_named(planted_log):
    model = cp.fit(planted_log)
    assert has_planted_types(model, PLANTED_TYPES)
    assert [machine.name for machine in model.types] == ["tit-for-tat", "always-defect", None]
    assert model.shares == pytest.approx([70 / 150, 50 / 150, 30 / 150], abs=0.01)
    assert (model.n_states, model.persistence, model.habits) == (6, 1, None)


def test_shares_without_strategies_uses_the_discovered_types(planted_log):
    result = cp.shares(planted_log, by="arm")
    expected = {"tit-for-tat": 0, "always-defect": 5 / 8, "type C": 3 / 8}
    assert result[False].shares == pytest.approx(expected, abs=0.01)
    assert has_planted_types(result.population(), PLANTED_TYPES)


def test_subjects_without_observed_moves_do_not_change_the_population(planted_log):
    is_unused = planted_log.player_indices % 3 > 0
    expected = cp.fit(planted_log.take_trajectories(~is_unused), method="population")
    actual = cp.fit(erase_trajectories(planted_log, is_unused), method="population")
    assert actual.shares.tolist() == expected.shares.tolist()


@pytest.mark.parametrize(
    ("n_subjects", "matches", "rounds"), [(2, 1, 200), (30, 1, 30), (30, 4, 10)]
)
@pytest.mark.parametrize("has_names", [True, False])
def test_pooled_memoryless_subjects_give_one_state_types(n_subjects, matches, rounds, has_names):
    rng = np.random.default_rng(n_subjects)
    log = simulate_memoryless_subjects(rng, np.linspace(0.1, 0.9, n_subjects), matches, rounds)
    model = cp.fit(log if has_names else anonymize_log(log))
    assert model.n_states == len(model.types) > 1


def test_biases_that_change_between_matches_give_low_persistence():
    rng = np.random.default_rng(1)
    log = simulate_memoryless_subjects(rng, rng.uniform(0.05, 0.95, 120))
    model = cp.fit(replace(log, player=np.repeat(range(20), 6).astype(str)))
    assert model.n_states == len(model.types) > 1
    assert model.persistence < 0.5


def test_pooled_reciprocators_give_reactive_types():
    outputs = [
        [[0.55 + bias, 0.45 - bias], [0.05 + bias, 0.95 - bias]] for bias in np.linspace(0, 0.4, 30)
    ]
    machines = [cp.Machine.from_table(table, [[0, 1]] * 2) for table in outputs]
    model = cp.fit(simulate_experiment(np.random.default_rng(2), machines, range(30), 4, 20))
    assert all(machine.inputs.other for machine in getattr(model, "types", [model]))


@pytest.mark.parametrize("name", ["TFT", "GRIM2", "GTFT"])
def test_a_single_strategy_skips_the_mixture_search(name, monkeypatch):
    monkeypatch.delattr(component_selection, "fit_mixture")
    log = play_against_random(cp.strategy(name), 20, noise=0.05, matches=50)
    assert isinstance(cp.fit(log), cp.Machine)


@pytest.mark.parametrize("file_name", ["akata_pd.csv", "akata_bos.csv"])
def test_one_language_model_is_fitted_as_one_machine(logs, file_name):
    model = cp.fit(cp.read_log(logs / file_name), "act_gpt4")
    assert all(isinstance(machine, cp.Machine) for machine in getattr(model, "seats", [model]))


def test_population_predicts_as_the_union_of_its_types_within_a_match():
    model = cp.Population([*PLANTED_TYPES, cp.strategy("copycat")], [0.4, 0.3, 0.2, 0.1])
    log = play_against_random(model, 30, noise=0.1)
    assert model.predict(log) == pytest.approx(model.to_machine(PD.get_view(0)).predict(log))
