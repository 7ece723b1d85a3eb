import csv
import sys
from pathlib import Path

import pytest

import counterplay as cp
from counterplay.files.writing import write_match


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("failing_player", None)


def write_failing_player(round_number, exception):
    Path("failing_player.py").write_text(
        "def act(own, other):\n"
        f"    if len(own) + 1 == {round_number}:\n"
        f"        raise {exception}\n"
        "    return 0\n"
    )
    return "failing_player:act"


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_printed_seed_reproduces_the_match(run):
    command = "play", "random:p=.8", "q-learning:alpha=0.2,memory=0", "--game", "pd", "--json"
    first = run(*command)
    assert run(*command, "--seed", first["seed"]) == first


def test_function_in_a_module_plays(run):
    Path("my_defector.py").write_text("def defect(own, other):\n    return 1\n")
    result = run("play", "my_defector:defect", "tit-for-tat", "--game=pd", "--rounds=4", "--json")
    assert result["mean_payoffs"] == [2, 0.75]


def test_log_escapes_formulas_but_not_numbers(run):
    Path("game.toml").write_text('actions = ["=1+1", "-2"]\npayoffs = [[3, -1], [5, 1]]')
    run("play", "alternator", "always--2", "--game=game.toml", "--rounds=2", "--log=log.csv")
    cells = [(row["move1"], row["payoff1"]) for row in read_rows("log.csv")]
    assert cells == [("'=1+1", "-1"), ("-2", "1")]


def test_log_of_several_blocks_has_the_rows_of_write_match(run):
    run("play", "grim", "random", "--game=pd", "--rounds=10000", "--seed=1", "--log=log.csv")
    match = cp.play(cp.strategy("grim"), cp.strategy("random"), cp.game("pd"), 10_000, seed=1)
    write_match(match, "expected.csv")
    assert read_rows("log.csv") == read_rows("expected.csv")


@pytest.mark.parametrize(("exception", "status"), [("ValueError", 1), ("KeyboardInterrupt", 130)])
def test_failure_in_round_73_leaves_72_rounds(run, exception, status):
    player = write_failing_player(73, exception)
    message = run("play", player, "random", "--game=pd", "--log=log.csv", status=status)
    assert "Wrote 72 rounds to log.csv" in message
    assert cp.read_log("log.csv").lengths.tolist() == [72, 72]
    run("play", "grim", "random", "--game=pd", "--log=log.csv")
    assert len(read_rows("log.csv")) == 200


def test_failure_in_round_1_preserves_the_earlier_log(run):
    run("play", "grim", "random", "--game=pd", "--log=log.csv")
    expected = Path("log.csv").read_bytes()
    player = write_failing_player(1, "ValueError")
    run("play", player, "random", "--game=pd", "--log=log.csv", status=1)
    run("play", "grim", "random", "--game=pd", "--rounds=0", "--log=log.csv", status=2)
    assert Path("log.csv").read_bytes() == expected


@pytest.mark.peer
def test_pandas_reads_the_log_with_no_options(run):
    import pandas as pd

    run("play", "grim", "random", "--game=pd", "--log=log.csv")
    frame = pd.read_csv("log.csv")
    assert ",".join(frame.columns) == "match,round,player1,player2,move1,move2,payoff1,payoff2"
    assert frame["round"].tolist() == list(range(1, 201))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tit-for-tta grim --game pd", "Did you mean 'tit-for-tat'"),
        ("grim grim", "--game pd"),
        ("grim grim --game rps", "Cannot play grim"),
        ("grim q-learning:alhpa=1 --game pd", "Did you mean 'alpha'"),
        ("grim q-learning:alpha=fast --game pd", "alpha must be a number"),
        ("grim absent:thing --game pd", "Cannot load absent:thing"),
        ("grim grim --game pd --rounds many", "many"),
    ],
)
def test_invalid_arguments_exit_with_2(run, arguments, message):
    assert message in run("play", *arguments.split(), status=2)


def test_log_keeps_percent_signs_in_labels(run):
    Path("game.toml").write_text('actions = ["5%", "%d"]\npayoffs = [[3, 0], [5, 1]]')
    run("play", "alternator", "alternator", "--game=game.toml", "--rounds=2", "--log=log.csv")
    cells = [(row["round"], row["move1"]) for row in read_rows("log.csv")]
    assert cells == [("1", "5%"), ("2", "%d")]
