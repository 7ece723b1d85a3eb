import csv

import numpy as np
import pytest

import counterplay as cp


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "round,player1,player2,move1,move2,payoff1,payoff2\n"
        "1,=a,b,J,F,0,5\n2,=a,b,F,F,1,1\n3,=a,b,,J,,\n4,=a,b,J,J,3,3\n"
    )
    return path


def test_json_has_one_prediction_per_move(run, log):
    document = run("predict", "tit-for-tat", log, "--player", "=a", "--json")
    rows = document["predictions"]
    assert [row["move"] for row in rows] == ["J", "F", None, "J"]
    assert [round(row["probabilities"]["F"]) for row in rows] == [0, 1, 1, 0]
    assert [row["state"] for row in rows] == [0, 1, 1, 0]
    assert (document["moves"], document["accuracy"]) == (3, 1)


def test_text_output_includes_the_log_summary(run, log):
    text = run("predict", "tit-for-tat", log)
    for part in ("1 match of 4 rounds", "J is cooperation", "J-F: 0, 5", "JF?J", "FFJJ", "p_J"):
        assert part in text


def test_csv_matches_model_predict_and_escapes_formulas(run, log, tmp_path):
    run("predict", "grim", log, "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["player"] for row in rows] == ["'=a"] * 4 + ["b"] * 4
    written = [[float(row["p_J"]), float(row["p_F"])] for row in rows]
    assert np.allclose(written, cp.strategy("grim").predict(cp.read_log(log)))


def test_an_input_is_never_overwritten(run, log):
    assert "is an input" in run("predict", "grim", log.parent / "*.csv", "--out", log, status=2)
