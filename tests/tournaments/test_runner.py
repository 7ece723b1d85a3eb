import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.machines import PD

import counterplay as cp

TFT = cp.strategy("tit-for-tat")
RANDOM = cp.strategy("random")


def test_log_holds_the_moves_behind_the_results(tmp_path):
    path = tmp_path / "moves.csv"
    result = cp.tournament([TFT, RANDOM], PD, 30, 2, log=path)
    assert np.array_equal(result.payoffs, cp.tournament([TFT, RANDOM], PD, 30, 2).payoffs)
    payoffs = pl.read_csv(path)["payoff1"].to_numpy()
    assert payoffs.reshape(6, 30).mean(axis=1) == pytest.approx(result.payoffs[:, 0])
    assert TFT.score(cp.read_log(path), player="tit-for-tat").accuracy == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": []}, "at least one"),
        ({"strategies": TFT}, "must be a list"),
        ({"strategies": ["grim"]}, "is not a strategy"),
        ({"against": []}, "at least one"),
        ({"game": "pd"}, "not a game"),
        ({"game": cp.game("rps"), "strategies": [cp.strategy("grim")]}, "Cannot play grim"),
        ({"rounds": 0}, "rounds"),
        ({"noise": 2}, "noise"),
        ({"stop": -1}, "stop"),
        ({"repetitions": 10**9}, "the limit"),
        ({"jobs": 0}, "jobs"),
        ({"out": "results.txt"}, r"\.csv or \.parquet"),
        ({"out": "same.csv", "log": "same.csv"}, "Two outputs"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.tournament(**{"strategies": [TFT], "game": PD} | options)


def test_command_prints_json(run):
    arguments = "grim", "grim", "random:p=0", "--game", "pd", "--rounds", 10, "--repetitions", 1
    document = run("tournament", *arguments, "--json")
    assert document["players"] == ["grim-1", "grim-2", "random:p=0"]
    assert document["mean_payoffs"][2] == [1.4, 1.4, 1]
    expected = {"name": "grim-1", "mean_payoff": 1.95, "low": None, "high": None}
    assert document["ranking"][0] == expected


def test_command_prints_a_table_and_draws_a_heat_map(run, tmp_path):
    arguments = "grim", "grim", "random:p=0", "--game", "pd", "--against", "always-C"
    output = run("tournament", *arguments, "--heat-map", tmp_path / "map.svg")
    assert " ".join(output.splitlines()[2].split()) == "1 random:p=0 5.000 5.000 to 5.000 5.00"
    assert "<svg" in (tmp_path / "map.svg").read_text(encoding="utf-8")


def test_command_rejects_invalid_arguments(run, tmp_path):
    arguments = "grim", "--game", "pd", "--heat-map", tmp_path / "map.txt"
    assert ".png" in run("tournament", *arguments, status=2)
    assert "Name some players" in run("tournament", status=2)


def test_command_names_a_program_that_times_out_and_saves_the_rest(tmp_path, run, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Path("slow.py").write_text("import time\ntime.sleep(600)")
    program = f'"{sys.executable}" slow.py'
    message = run("tournament", "grim", program, "--game", "pd", "--timeout", 0.05, status=1)
    assert re.search(r"Match 11 \(grim against .*slow.py.*round 1: no answer in 0.05 s", message)
    saved_path = Path(re.search(r"10 matches finished: see (\S+csv)", message)[1])
    assert len(saved_path.read_text().splitlines()) == 11
