import numpy as np
from support.machines import PD, play_against_random

import counterplay as cp
from counterplay.learn.selection.model_search import fit_smallest_machine


def fit_matches(*matches):
    """Each match is a pair of strings: the player's actions and the other's."""
    own, other = ([["CD".index(move) for move in match[i]] for match in matches] for i in (0, 1))
    return fit_smallest_machine(cp.Log.from_moves(own, other, PD))


def test_a_log_without_defections_gives_only_aliases():
    model = fit_matches(("C" * 30, "C" * 30))
    assert (model.name, model.n_states) == (None, 1)
    assert {"always-cooperate", "tit-for-tat", "grudger"} <= set(model.aliases)


def test_a_log_without_a_return_to_cooperation_gives_only_aliases():
    model = fit_matches(*[("CCCCDDDD", "CCCDDDDD"), ("CCDDDDDD", "CDDDDDDD")] * 3)
    assert model.name is None
    assert {"tit-for-tat", "grudger"} <= set(model.aliases)
    assert "always-cooperate" not in model.aliases


def test_strategies_that_differ_only_after_their_own_slips_share_the_simpler_name():
    model = fit_smallest_machine(play_against_random(cp.strategy("grim"), 10, matches=10))
    assert (model.name, model.aliases) == ("grudger", ("grim",))


def test_slips_distinguish_grim_from_grudger():
    for name in ("grim", "grudger"):
        model = fit_smallest_machine(play_against_random(cp.strategy(name), 10, 0.1, matches=200))
        assert (model.name, model.aliases) == (name, ())


def test_an_error_free_player_is_not_named_by_assuming_a_slip():
    model = fit_matches(("DCDDCCDCDDDC", "CDDCCDCDDDCC"))
    assert model.name == "suspicious-tit-for-tat"


def test_a_single_match_may_start_in_any_state():
    log = play_against_random(cp.strategy("tit-for-2-tat"), 500)
    first_defection = int(np.argmax(log.own))
    suffix_log = cp.Log.from_moves([log.own[first_defection:]], [log.other[first_defection:]], PD)
    model = fit_smallest_machine(suffix_log)
    assert model.name == "tit-for-2-tat"
    assert model.score(suffix_log).accuracy == 1


def test_a_classic_strategy_with_another_initial_state_in_many_matches_has_no_name():
    suspicious = cp.Machine.deterministic([1, 0, 0], [[1, 0], [1, 2], [1, 0]])
    model = fit_smallest_machine(play_against_random(suspicious, 40, matches=10))
    assert (model.name, model.aliases, model.n_states) == (None, (), 3)


def test_a_stochastic_strategy_is_named():
    model = fit_smallest_machine(play_against_random(cp.strategy("generous-tit-for-tat"), 2_000))
    assert (model.name, model.n_states) == ("generous-tit-for-tat", 2)


def test_a_strategy_is_named_though_it_ignores_its_own_slips():
    other_only = cp.Machine.deterministic([0, 1], [[0, 1], [1, 0]])
    model = fit_smallest_machine(play_against_random(other_only, 200, 0.05, matches=5))
    assert (model.name, model.inputs.value) == ("win-stay-lose-shift", "other")
