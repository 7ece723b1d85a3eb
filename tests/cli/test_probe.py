import shlex

import pytest


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_printed_command(run, command, player="PLAYER"):
    return run(*shlex.split(command.replace("PLAYER", player))[1:], "--json")


def test_the_command_for_an_untested_response_refutes_it(run):
    run("play", "tit-for-2-tat", "alternator", "--game", "pd", "--log", "match.csv")
    arguments = "fit", "match.csv", "--player", "tit-for-2-tat", "--game", "pd"
    (fit,) = run(*arguments, "--json")["fits"]
    response = fit["best_response"]
    assert fit["traits"]["exploitability"]["answer"] not in ("yes", "no")
    assert not response["is_supported"]
    assert response["reason"] == "the partner never defected twice in a row"
    assert response["probe_command"] in run(*arguments, "--report", "report.html")
    with open("report.html", encoding="utf-8") as file:
        assert response["probe_command"] in file.read()

    probe = run_printed_command(run, response["probe_command"], "tit-for-2-tat")
    assert probe["experiment"] == {"rounds": 200, "mean_payoff": 1.04}
    assert response["interval"][0] <= 1.04
    assert probe["best_response"]["is_supported"]
    assert probe["best_response"]["mean_payoff"] == pytest.approx(4, abs=0.01)


def test_respond_saves_the_supported_response_unless_told_otherwise(run):
    run("play", "tit-for-2-tat", "alternator", "--game", "pd", "--rounds", 1000, "--log", "a.csv")
    run("fit", "a.csv", "--player", "tit-for-2-tat", "--game", "pd", "--out", "it's a model.json")
    for options, expected_payoff in ([], 4), (["--untested"], 1.04):
        response = run("respond", "it's a model.json", "--out", "reply.json", *options, "--json")
        match = run("play", "reply.json", "tit-for-2-tat", "--json")
        assert match["mean_payoffs"][0] == expected_payoff
    probe = run_printed_command(run, response["probe_command"], "tit-for-2-tat")
    assert probe["experiment"]["mean_payoff"] == 1.04


def test_an_unsettled_probe_prints_the_command_that_resumes_it(run):
    first = run("probe", "grudger", "--game", "pd", "--rounds", 4, "--name=-a b", "--json")
    assert not first["settled"]
    assert not first["best_response"]["is_supported"]
    second = run_printed_command(run, first["best_response"]["probe_command"])
    assert second["log"] == first["log"]
    assert second["player"] == "-a b"
    assert second["best_response"]["is_supported"]


@pytest.mark.parametrize("names", [("alice", "bob"), ("bot", "bot")])
@pytest.mark.parametrize("second_player", ["tit-for-tat", "win-stay-lose-shift"])
def test_probed_players_are_compared_with_each_other(run, names, second_player):
    for seed, player in enumerate(["tit-for-tat", second_player]):
        options = "--name", names[seed], "--seed", seed, "--log", f"{seed}.csv"
        run("probe", player, "--game", "pd", *options)
    result = run("fit", "0.csv", "1.csv", "--by", "file", "--json")
    assert [fit["player"] for fit in result["fits"]] == list(names)
    assert [fit["name"] for fit in result["fits"]] == ["tit-for-tat", second_player]
    (comparison,) = result["comparisons"]
    assert (comparison["p_value"] < 0.05) == (second_player != "tit-for-tat")
