import numpy as np
import pytest
from support.machines import play_against_random
from support.rule_players import (
    add_slips,
    make_memoryless_rule,
    make_price_game,
    make_punisher,
    make_reciprocator,
    make_undercutter,
    simulate_log,
)
from support.traits import estimate_answers, estimate_traits

import counterplay as cp
from counterplay.analysis.trait_text import INSUFFICIENT_DATA

PRICE_GAME = make_price_game()
PRICE_PUNISHER = make_punisher(3, high=8, low=1, is_cut=lambda prices: prices < 8)


@pytest.mark.parametrize("n_rounds", [1, 2, 5])
def test_fixed_duration_is_recovered(n_rounds):
    player = add_slips(make_punisher(n_rounds), 0.02)
    answers = estimate_answers(simulate_log(player, make_memoryless_rule(0.1), 10, 100))
    assert answers["retaliation"] == answers["forgiveness"] == "yes"
    assert answers["punishment"].split()[0] == str(n_rounds)


@pytest.mark.parametrize("slip", [0, 0.03])
def test_slips_of_grim_are_not_forgiveness(slip):
    player = add_slips(make_punisher(1000), slip)
    answers = estimate_answers(simulate_log(player, make_memoryless_rule(0.1), 40, 30))
    assert answers["forgiveness"] == "no"
    assert answers["punishment"] == "ever"


def test_pooled_memoryless_players_show_no_punishment():
    player = make_memoryless_rule(np.linspace(0.05, 0.95, 60))
    answers = estimate_answers(simulate_log(player, make_reciprocator(), 60, 20))
    assert answers["reaction"] == answers["retaliation"] == "no evidence"
    assert answers["forgiveness"] == answers["punishment"] == "no punishment seen"
    assert "change" not in answers


def test_short_matches_show_retaliation_but_not_duration():
    answers = estimate_answers(simulate_log(make_reciprocator(), make_memoryless_rule(0.5), 300, 4))
    assert answers["opening"] == "C"
    assert answers["retaliation"] == "yes"
    assert answers["forgiveness"] == answers["punishment"] == INSUFFICIENT_DATA


@pytest.mark.parametrize("cut_rate", [0.03, 0.3])
def test_duration_is_recovered_when_each_cut_restarts_the_punishment(cut_rate):
    player = add_slips(PRICE_PUNISHER, 0.03, n_actions=10)
    log = simulate_log(player, make_undercutter(cut_rate), 1, 800, game=PRICE_GAME)
    assert estimate_answers(log)["punishment"] == "3 rounds"


def test_duration_is_recovered_when_further_cuts_are_ignored():
    table = [[1] * 8 + [0] * 2, [2] * 10, [3] * 10, [0] * 10]
    machine = cp.Machine.deterministic([8, 1, 1, 1], table, view=PRICE_GAME.get_view(0))
    traits = cp.traits(play_against_random(machine, 1500, noise=0.02, game=PRICE_GAME), machine)
    assert traits["punishment"].answer == "3 rounds"
    assert "below 9" in traits["retaliation"].detail


def test_cut_threshold_of_zero_is_reported():
    game = cp.Game(PRICE_GAME.payoffs, [str(value) for value in range(-8, 2)])
    log = simulate_log(PRICE_PUNISHER, make_undercutter(0.1), 1, 800, game=game)
    assert "cuts below 0" in estimate_traits(log)["retaliation"].detail


def make_cycle_rule(actions):
    return lambda own, other, rng: np.full(len(own), actions[own.shape[1] % len(actions)])


@pytest.mark.parametrize(
    ("cycle", "expected", "limitation"),
    [
        ([0, 1], INSUFFICIENT_DATA, "never met 2 defections in a row"),
        ([0, 1, 1], INSUFFICIENT_DATA, "never met 3 defections in a row"),
        ([0, 1, 1, 1], "no", ""),
        ([1], "no", ""),
    ],
)
def test_no_retaliation_needs_runs_of_defections(cycle, expected, limitation):
    log = simulate_log(make_memoryless_rule(0), make_cycle_rule(cycle), 2, 100)
    trait = estimate_traits(log)["retaliation"]
    assert trait.answer == expected
    assert limitation in trait.detail


@pytest.mark.parametrize("tolerance", [2, 3])
def test_retaliation_after_rare_runs_is_not_denied(tolerance):
    def choose_actions(own, other, rng):
        return other[:, -tolerance:].sum(axis=1) == tolerance

    log = simulate_log(add_slips(choose_actions, 0.05), make_memoryless_rule(0.12), 20, 200)
    assert estimate_answers(log)["retaliation"] != "no"


@pytest.mark.parametrize("cycle", [[7, 8, 8], [5, 5, 5, 8, 8, 8, 8]])
def test_the_steps_of_a_price_cycle_are_no_deviations(cycle):
    log = simulate_log(make_cycle_rule([8]), make_cycle_rule(cycle), 1, 600, game=PRICE_GAME)
    trait = estimate_traits(log)["retaliation"]
    assert trait.answer == INSUFFICIENT_DATA
    assert "cycle" in trait.detail


def test_a_constant_price_under_random_cuts_is_no_retaliation():
    log = simulate_log(make_cycle_rule([8]), make_undercutter(0.3), 1, 600, game=PRICE_GAME)
    assert estimate_answers(log)["retaliation"] == "no"
