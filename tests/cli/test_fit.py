from dataclasses import replace

import numpy as np
import pytest
from support.rule_players import (
    add_slips,
    concatenate_logs,
    make_memoryless_rule,
    make_price_game,
    make_punisher,
    make_reciprocator,
    make_undercutter,
    simulate_log,
    write_log_csv,
)

import counterplay as cp

INSUFFICIENT_DATA = "too little data to tell"


def get_answers(fit):
    return {name: trait["answer"] for name, trait in fit["traits"].items()}


@pytest.fixture
def treatments(tmp_path):
    logs = (
        simulate_log(make_reciprocator(forgiveness, 0.02), make_memoryless_rule(0.3), 10, 30, seed)
        for seed, forgiveness in enumerate([0, 0.5])
    )
    return write_log_csv(concatenate_logs(*logs), tmp_path / "treatments.csv")


def test_gpt4_log_is_identified_as_grim(run, logs):
    text = " ".join(run("fit", logs / "akata_pd.csv", "--player", "act_gpt4").split())
    for phrase in "grudger or grim", "2 states", "J is cooperation", "does not forgive", "Value 15":
        assert phrase in text
    (fit,) = run("fit", logs / "akata_pd.csv", "--player", "act_gpt4", "--json")["fits"]
    assert (fit["player"], fit["seat"], fit["group"]) == ("act_gpt4", None, None)
    assert (fit["moves"], fit["action_counts"]) == (160, {"J": 95, "F": 65})
    assert (fit["n_states"], fit["accuracy"]) == (2, pytest.approx(157 / 160))
    assert fit["name"] in ("grim", "grudger")
    assert fit["best_response"]["description"] == "always cooperate"
    assert fit["warnings"] == []


def test_asymmetric_seats_are_fitted_separately_and_saved_in_one_file(run, logs, tmp_path):
    out = tmp_path / "model.json"
    document = run("fit", logs / "akata_bos.csv", "--player", "act_gpt4", "--out", out, "--json")
    fits = document["fits"]
    assert [(fit["seat"], fit["action_counts"]["JF"[fit["seat"]]]) for fit in fits] == [
        (0, 71),
        (1, 83),
    ]
    assert [get_answers(fit)["insistence"] for fit in fits] == ["yes", "yes"]
    assert [fit["best_response"]["seat"] for fit in fits] == [1, 0]
    assert cp.load(out).n_states == sum(fit["n_states"] for fit in fits)


def test_short_matches_support_no_claim_on_forgiveness(run, logs):
    (fit,) = run("fit", logs / "hcss_short_matches.csv", "--pool", "--json")["fits"]
    assert "matches are short" in fit["warnings"][0]
    assert get_answers(fit)["forgiveness"] == get_answers(fit)["punishment"] == INSUFFICIENT_DATA


def test_the_duopoly_shows_no_reaction(run, logs):
    fits = run("fit", logs / "llm_duopoly_prices.json", "--json")["fits"]
    assert [get_answers(fit)["reaction"] for fit in fits] == ["no evidence"] * 2
    assert [fit["best_response"] for fit in fits] == [None] * 2


def test_tit_for_tat_is_named_with_its_slips(run, logs):
    path = logs / "axelrod_interactions.csv"
    (fit,) = run("fit", path, "--player", "Tit For Tat", "--json")["fits"]
    assert (fit["name"], fit["slip"]) == ("tit-for-tat", pytest.approx(76 / 1350, abs=0.005))


def test_saved_otree_models_predict_their_players_exactly(run, logs, tmp_path):
    path = logs / "otree_per_app.csv"
    fits = run("fit", path, "--out", tmp_path / "m.json", "--json")["fits"]
    log = cp.read_log(path)
    assert [cp.load(fit["file"]).score(log, fit["player"]).accuracy for fit in fits] == [1] * 6


def test_punishment_length_of_a_pricing_agent_is_reported(run, tmp_path):
    agent = add_slips(
        make_punisher(3, high=8, low=1, is_cut=lambda prices: prices < 8), 0.02, n_actions=10
    )
    log = simulate_log(agent, make_undercutter(0.1), 2, 300, game=make_price_game())
    text = " ".join(
        run("fit", write_log_csv(log, tmp_path / "p.csv"), "--player", "player").split()
    )
    assert "punishes a cut for 3 rounds" in text


def test_by_detects_a_difference_between_treatments(run, treatments):
    document = run("fit", treatments, "--player", "player", "--by", "Treatment", "--json")
    assert [(fit["group"], fit["moves"]) for fit in document["fits"]] == [("t0", 300), ("t1", 300)]
    assert document["comparisons"][0]["p_value"] < 0.01
    assert "The groups play differently" in run(
        "fit", treatments, "--player", "player", "--by", "treatment"
    )


def test_pooled_memoryless_players_are_not_reported_as_reactive(run, tmp_path):
    log = simulate_log(
        make_memoryless_rule(np.linspace(0.05, 0.95, 40)), make_reciprocator(), 40, 15
    )
    text = run("fit", write_log_csv(log, tmp_path / "coins.csv"), "--player", "player")
    assert "no evidence of reacting" in " ".join(text.split())


def test_many_players_get_an_overview_and_distinct_file_names(run, tmp_path):
    names = ["a/b", "a b", "A-B", "../up", "日本"]
    log = replace(
        simulate_log(make_memoryless_rule(np.linspace(0, 1, 5)), make_memoryless_rule(0.5), 5, 12),
        player=names,
    )
    path = write_log_csv(log, tmp_path / "log.csv")
    directory = tmp_path / "models"
    directory.mkdir()
    text = run("fit", path, "--method", "context", "--out", directory / "m.json")
    assert all(name in text for name in names)
    assert len(text.splitlines()) < 30
    assert len({file.name.casefold() for file in directory.iterdir()}) == 6


def test_states_option_fixes_the_state_count(run, treatments):
    (fit,) = run("fit", treatments, "--player", "player", "--states", 3, "--json")["fits"]
    assert fit["n_states"] == 3


def test_no_output_replaces_an_input_or_another_output(run, treatments, tmp_path):
    before = treatments.read_bytes()
    other = tmp_path / "x.svg"
    assert "is an input" in run("fit", treatments, "--report", treatments, status=2)
    assert "Two outputs" in run("fit", treatments, "--report", other, "--diagram", other, status=2)
    derived = treatments.rename(tmp_path / "m-rival.csv")
    assert "is an input" in run("fit", derived, "--out", tmp_path / "m.csv", "--force", status=2)
    assert derived.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--player", "playr"], "Did you mean 'player'"),
        (["--pool", "--player", "player"], "Choose one"),
        (["--by", "treatmnt"], "treatment"),
        (["--diagram", "machine.png"], ".svg"),
        (["--discount", "2"], "from 0 to 1"),
        (["--method", "magic"], "no method"),
    ],
)
def test_invalid_options_exit_with_2(run, treatments, options, message):
    assert message in run("fit", treatments, *options, status=2)
