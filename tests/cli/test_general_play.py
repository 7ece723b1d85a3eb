"""The commands play and compare, and programs, in general games."""

import csv
import json
from pathlib import Path

import pytest

import counterplay as cp
from counterplay.files.writing import write_match

ECHO_PROGRAM = """
import json, sys
with open("requests.jsonl", "w") as file:
    for line in sys.stdin:
        file.write(line)
        labels = json.loads(line).get("actions") or labels
        print(labels[0], flush=True)
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def play_echo_program(run, *arguments):
    """Return the requests that it received."""
    Path("echo.py").write_text(ECHO_PROGRAM)
    run("play", *arguments)
    return list(map(json.loads, Path("requests.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    "spec", ["logit-pricing:firms=3,shock=1", "ultimatum", "public-goods:players=10,levels=100"]
)
def test_a_log_holds_every_state_move_and_payoff(run, spec):
    game = cp.game(spec)
    for seed in (0, 1):  # The second run replaces the log of the first.
        run("play", *["random"] * game.n_seats, "--game", spec, "--seed", seed, "--log=log.csv")
    match = cp.play_match([cp.strategy("random")] * game.n_seats, game, seed=1)
    rows = read_rows("log.csv")
    assert [row.get("state", "0") for row in rows] == [game.states[i] for i in match.states]
    for seat, labels in enumerate(game.actions):
        expected_moves = [labels[move] if move >= 0 else "" for move in match.moves[:, seat]]
        assert [row[f"move{seat + 1}"] for row in rows] == expected_moves
        assert [float(row[f"payoff{seat + 1}"]) for row in rows] == match.payoffs[:, seat].tolist()
    write_match(match, "expected.csv")
    assert read_rows("expected.csv") == rows


def test_a_program_is_asked_only_on_its_turns(run):
    first, second = play_echo_program(run, "always-3", "echo.py", "--game=ultimatum", "--rounds=4")
    assert (first["round"], first["own"], first["other"]) == (2, None, "3")
    assert first["game"]["active"][0] == [True, False]
    assert second == {"round": 4, "own": "accept", "other": "3", "state": "offer 3", "payoff": 3}


def test_a_program_receives_a_list_for_several_other_seats(run):
    arguments = "always-2", "echo.py", "always-7", "--game=minimum-effort:players=3", "--rounds=2"
    first, second = play_echo_program(run, *arguments)
    assert (first["seats"], first["other"], first["game"]["aggregate"]) == (3, [None, None], "min")
    assert second["other"] == ["2", "7"]


def test_an_inline_machine_plays_among_several_seats(run):
    machine = "machine:outputs=[1,0],transitions=[[1,0],1]"
    game = "public-goods:players=3,multiplier=1.5"
    result = run("play", machine, "always-1", "always-0", "--game", game, "--rounds=2", "--json")
    assert result["mean_payoffs"] == [1.25, 0.75, 1.75]


def test_compare_lists_the_moves_of_each_other_seat(run):
    result = run("compare", "match-min", "match-max", "--game=minimum-effort:players=3", "--json")
    assert result["history"] == [["7", ["1", "2"]]]
