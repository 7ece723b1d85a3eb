import numpy as np
import polars as pl
import pytest
from support.rule_players import make_memoryless_rule, make_reciprocator, simulate_log
from support.state_followers import estimate_reaction, simulate_followers

import counterplay as cp
from counterplay.analysis.omitted_variables import find_omitted_variable


@pytest.mark.parametrize("n_seats", [2, 3])
def test_unused_state_column_withholds_the_reaction(run, tmp_path, n_seats):
    path = tmp_path / "log.csv"
    table = simulate_followers(1, n_seats).rename({"state": "weather"})
    table.write_csv(path)
    assert estimate_reaction(table) == "withheld"
    (fit,) = run("fit", path, "--player", "player1", "--json")["fits"]
    assert "plays C when weather is s0" in fit["summary"]
    assert fit["traits"]["retaliation"]["answer"] == "withheld"
    assert "--state weather" in fit["warnings"][0]
    (fit,) = run("fit", path, "--player", "player1", "--state", "weather", "--json")["fits"]
    assert fit["traits"]["reaction"]["answer"] == "no evidence"
    assert not fit["warnings"]


def test_reaction_that_holds_given_the_column_is_kept():
    table = simulate_followers(0, persistence=0, n_rounds=400, reciprocity=0.25)
    log = cp.read_log(table.rename({"state": "weather"})).select("player1")
    model = cp.fit(log)
    assert find_omitted_variable(log, model).column == "weather"
    assert cp.traits(log, model)["reaction"].answer == "yes"


def test_second_mover_is_recognized_and_first_mover_is_not(run, tmp_path):
    offers = np.random.default_rng(0).integers(1, 7, 240)
    replies = np.where(offers >= 4, "accept", "reject")
    path = tmp_path / "log.csv"
    pl.DataFrame({"round": np.arange(240), "move1": offers, "move2": replies}).write_csv(path)
    proposer, responder = run("fit", path, "--json")["fits"]
    assert not proposer["warnings"]
    assert "moves second, and accepts offers of 4 or more" in responder["summary"]
    assert responder["name"] is None
    assert "--sequential" in responder["warnings"][0]
    (responder,) = run("fit", path, "--player", "player2", "--sequential", "--json")["fits"]
    assert responder["description"] == "accepts offers of 4 or more"
    assert responder["traits"]["threshold"]["answer"] == "4 or more"
    assert responder["traits"]["memory"]["answer"] == "no evidence"


def test_shared_history_or_bias_is_no_omitted_variable():
    reciprocator = make_reciprocator(0.1, slip=0.02)
    biased = make_memoryless_rule(np.linspace(0.02, 0.98, 40))
    for rule in reciprocator, biased:
        log = simulate_log(rule, rule, 40, 30, seed=0)
        assert np.corrcoef(log.own, log.other)[0, 1] > 0.1
        assert find_omitted_variable(log, cp.strategy("random")) is None
