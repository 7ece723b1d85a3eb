import numpy as np
import pytest
from support.machines import make_random_deterministic, play_against_random
from support.rule_players import (
    UNREACTIVE_PEOPLE,
    add_slips,
    make_autocorrelated_rule,
    make_memory_one_rule,
    make_memoryless_rule,
    make_price_game,
    make_punisher,
    make_reciprocator,
    make_session_reciprocators,
    simulate_log,
    simulate_short_matches,
)

import counterplay as cp
from counterplay.analysis.dependence_test import run_dependence_test


def draw_biases(seed, n_matches):
    return np.random.default_rng([seed, 1]).uniform(0.05, 0.95, n_matches)


@pytest.mark.parametrize(("n_matches", "n_rounds"), [(200, 5), (60, 20)])
@pytest.mark.parametrize(
    "make_rules",
    [
        lambda bias: (make_memoryless_rule(bias), make_reciprocator()),
        lambda bias: (make_autocorrelated_rule(bias), make_reciprocator(slip=0.05)),
        lambda bias: (make_memoryless_rule(bias), make_memoryless_rule(bias)),
    ],
    ids=["memoryless", "autocorrelated", "common cause"],
)
def test_correlation_from_unequal_biases_is_not_detected(make_rules, n_matches, n_rounds):
    logs = [
        simulate_log(*make_rules(draw_biases(seed, n_matches)), n_matches, n_rounds, seed)
        for seed in range(25)
    ]
    has_previous = logs[0].rounds[1:] > 0
    correlation = np.corrcoef(logs[0].own[1:][has_previous], logs[0].other[:-1][has_previous])
    assert correlation[0, 1] > 0.15
    assert [run_dependence_test(log).is_detected for log in logs].count(True) <= 1


@pytest.mark.parametrize(
    "partner", [make_reciprocator(), make_memoryless_rule(0.4)], ids=["copying", "random"]
)
def test_pooled_reciprocators_are_detected_and_the_interval_covers_the_effect(partner):
    effects = []
    for seed in range(20):
        rate = 0.4 * draw_biases(seed, 60)
        player = make_memory_one_rule(rate, rate + 0.5, rate, rate + 0.5, opening=0.3)
        reaction = run_dependence_test(simulate_log(player, partner, 60, 20, seed))
        assert reaction.is_detected
        effects.append(reaction.effect)
    assert sum(effect.low < 0.5 < effect.high for effect in effects) >= 17


@pytest.mark.parametrize(
    "player",
    [
        make_memory_one_rule(0.05, 0.95, 0.95, 0.05),
        lambda own, other, rng: other[:, -3] if own.shape[1] > 2 else np.zeros(len(own)),
        add_slips(make_punisher(1000), 0.02),
    ],
    ids=["win-stay-lose-shift", "copy at lag 3", "grim"],
)
def test_dependence_beyond_the_primary_regressor_is_detected(player):
    log = simulate_log(player, make_memoryless_rule(0.15), 40, 15)
    assert run_dependence_test(log).is_detected


def test_reaction_in_two_round_matches_is_detected_between_matches():
    log = simulate_log(make_punisher(1000), make_memoryless_rule(0.3), 200, 2)
    reaction = run_dependence_test(log)
    assert reaction.is_detected
    assert reaction.basis == "between"


def test_reaction_in_short_matches_of_unlike_sessions_is_detected_by_person():
    logs = [
        simulate_short_matches(make_session_reciprocators, s, continuation=0.5) for s in range(20)
    ]
    reactions = [run_dependence_test(log) for log in logs]
    assert all(reaction.is_detected for reaction in reactions)
    assert sum(reaction.basis == "person" for reaction in reactions) >= 10


@pytest.mark.parametrize("name", UNREACTIVE_PEOPLE)
def test_short_matches_of_unreactive_people_are_not_detected(name):
    logs = (simulate_short_matches(UNREACTIVE_PEOPLE[name], seed) for seed in range(25))
    assert [run_dependence_test(log).is_detected for log in logs].count(True) <= 1


def test_every_treatment_of_dal_bo_and_frechette_reacts(logs):
    log = cp.read_log(logs / "df2011.csv")
    treatments = log.column("treatment")
    for treatment in set(treatments):
        assert run_dependence_test(log.take_trajectories(treatments == treatment)).is_detected


@pytest.mark.parametrize("n_prices", [9, 15])
@pytest.mark.parametrize(
    ("own", "other"),
    [([7, 7, 5], [7, 8, 8]), ([1, 1, 1, 1, 1, 1, 2], [3, 3, 3, 3, 3, 4, 3])],
    ids=["3 rounds", "7 rounds"],
)
def test_pure_cycle_has_no_result(own, other, n_prices):
    moves = [[np.r_[0, 3, np.tile(cycle, 300)]] for cycle in (own, other)]
    assert run_dependence_test(cp.Log.from_moves(*moves, make_price_game(n_prices))) is None


def test_periodic_play_against_a_copying_partner_is_not_detected():
    player = add_slips(lambda own, other, rng: np.full(len(own), own.shape[1] % 3 == 2), 0.02)
    log = simulate_log(player, make_reciprocator(slip=0.1), 1, 1000)
    assert not run_dependence_test(log).is_detected


def test_constant_partner_leaves_the_test_undecided():
    log = simulate_log(make_reciprocator(slip=0.1), make_memoryless_rule(0), 5, 100)
    assert run_dependence_test(log).is_detected is None


def test_single_round_matches_have_no_result():
    log = simulate_log(make_reciprocator(), make_memoryless_rule(0.5), 50, 1)
    assert run_dependence_test(log) is None


def test_large_machine_is_detected_only_by_its_likelihood_ratio():
    machine = make_random_deterministic(np.random.default_rng(1), 30)
    log = play_against_random(machine, 200, matches=5)
    model = machine.to_machine(log.view)
    assert not run_dependence_test(log).is_detected
    reaction = run_dependence_test(log, model)
    assert reaction.is_detected
    assert reaction.basis == "machine"
    unrelated_log = play_against_random(machine, 200, matches=5, noise=0.5)
    assert not run_dependence_test(unrelated_log, model).is_detected
