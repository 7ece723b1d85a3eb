from dataclasses import replace

import pytest
from support.experiments import simulate_sessions
from support.rule_players import (
    make_memoryless_rule,
    make_reciprocator,
    simulate_log,
    write_log_csv,
)

FIT_OPTIONS = "--by", "treatment", "--method", "chain"


def write_sessions(path, n_sessions):
    log = simulate_sessions(0, [[10] * n_sessions] * 2, concentration=10, share_shift=0.44)
    rows = zip(log.trajectory_indices, log.rounds, log.own, log.other, strict=True)
    lines = ["treatment,session,id,supergame,period,choice,other.choice"]
    for i, t, own, other in rows:
        keys = log.columns["treatment"][i], log.columns["session"][i], log.player[i], i % 4, t + 1
        lines.append(",".join(map(str, [*keys, "cd"[own], "cd"[other]])))
    path.write_text("\n".join(lines), "utf-8")
    return path


def test_fit_permutes_sessions_and_clusters_the_intervals(run, tmp_path):
    path = write_sessions(tmp_path / "sessions.csv", 5)
    clustered = run("fit", path, *FIT_OPTIONS, "--json")
    independent = run("fit", path, *FIT_OPTIONS, "--cluster", "none", "--json")
    assert clustered["clusters"]["count"] == 10
    assert clustered["comparisons"][0]["unit"] == "sessions"
    assert clustered["comparisons"][0]["p_value"] < 0.05
    assert independent["clusters"] is None
    assert independent["comparisons"][0]["unit"] == "players"
    wide, narrow = (x["fits"][0]["traits"]["opening"]["estimate"] for x in (clustered, independent))
    assert wide["low"] < narrow["low"] < narrow["high"] < wide["high"]


def test_too_few_sessions_are_reported_without_a_p_value(run, tmp_path):
    path = write_sessions(tmp_path / "sessions.csv", 3)
    report = tmp_path / "report.html"
    document = run("fit", path, *FIT_OPTIONS, "--report", report, "--json")
    assert document["comparisons"][0]["p_value"] is None
    assert "too few sessions" in document["comparisons"][0]["summary"]
    assert "too few sessions" in report.read_text("utf-8")
    arguments = "shares", path, "--by", "treatment", "--strategies", "ALLD,TFT,GRIM"
    assert "too few sessions" in run(*arguments)
    assert run(*arguments, "--cluster", "none", "--json")["test"]["p_value"] < 0.05


@pytest.mark.parametrize(("forgiveness", "is_different"), [(0.0, False), (0.6, True)])
def test_files_of_different_players_are_compared(run, tmp_path, forgiveness, is_different):
    paths = []
    for seed, (name, rate) in enumerate([("alice", 0.0), ("bob", forgiveness)]):
        log = simulate_log(make_reciprocator(rate, 0.02), make_memoryless_rule(0.3), 8, 20, seed)
        rows = write_log_csv(replace(log, player=[name] * 8), tmp_path / "rows.csv").read_text()
        paths.append(tmp_path / f"{name}.csv")
        paths[-1].write_text(
            rows.replace("player1,player2,move1,move2", "player,x,move,other_move")
        )
    document = run("fit", *paths, "--by", "file", "--method", "chain", "--json")
    assert [fit["player"] for fit in document["fits"]] == ["alice", "bob"]
    (comparison,) = document["comparisons"]
    assert (comparison["p_value"] <= 0.05) == is_different
