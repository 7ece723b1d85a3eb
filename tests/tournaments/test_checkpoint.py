import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.machines import PD
from support.tournaments import make_failing_strategy, run_tournament

import counterplay as cp
from counterplay.tournaments.checkpoint import is_checkpoint

CONSTANT_STRATEGIES = [cp.strategy("always-C"), cp.strategy("always-D")]
CRASHING_MODULE = """
import os

def choose_move(own, other):
    if other[-1:] == [1] and os.getenv("CRASH"):
        os._exit(9)
    return 0
"""


def make_limited_strategy(move, max_defections):
    """Return a strategy whose move is illegal once the opponent has defected that often."""
    return lambda own, other: move if sum(other) < max_defections else None


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_interrupted_run_resumes_to_identical_files(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    flag_path = tmp_path / "flag"
    strategy = make_failing_strategy(flag_path, lambda: signal.raise_signal(signal.SIGINT))
    outputs = {"out": tmp_path / "results.csv", "log": tmp_path / "moves.csv"}
    run_tournament(strategy, **outputs)
    expected = read_directory(tmp_path)
    assert sorted(expected) == ["moves.csv", "results.csv"]

    flag_path.touch()
    with pytest.raises(KeyboardInterrupt):
        run_tournament(strategy, **outputs)
    assert expected.items() < read_directory(tmp_path).items()
    with pytest.raises(cp.InputError, match="other players or settings"):
        run_tournament(**outputs)

    for path in outputs.values():
        path.unlink()
    assert run_tournament(strategy, **outputs).resumed > 0
    assert read_directory(tmp_path) == expected


def test_crashed_command_resumes_in_a_new_process(tmp_path, run, monkeypatch):
    (tmp_path / "crashing.py").write_text(CRASHING_MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    players = "crashing:choose_move", "always-C", "random"
    arguments = ["tournament", *players, "--game", "pd", "--json"]
    command = [sys.executable, "-m", "counterplay", *arguments, "--out", "r.csv"]
    assert subprocess.run(command, env=os.environ | {"CRASH": "1"}).returncode == 9
    assert is_checkpoint("r.csv.progress")
    write_ahead_log = Path("r.csv.progress-wal").read_bytes()

    process = subprocess.run(command, capture_output=True, text=True, check=True)
    # 30 matches are between machines, so the function's fingerprint was stable too.
    assert int(re.search(r"Resumed after (\d+)", process.stderr)[1]) > 30
    assert json.loads(process.stdout) == run(*arguments)

    # Deleting only the checkpoint must be enough to start again.
    Path("r.csv.progress-wal").write_bytes(write_ahead_log)
    assert cp.tournament(CONSTANT_STRATEGIES, PD, out="r.csv").resumed == 0
    assert not list(tmp_path.glob("*.progress*"))


@pytest.mark.parametrize("wrap", [lambda strategy: strategy, cp.Guarded], ids=["bare", "guarded"])
def test_only_the_matches_of_an_edited_strategy_are_replayed(tmp_path, wrap):
    out = tmp_path / "r.csv"
    with pytest.raises(cp.TournamentError):
        cp.tournament([wrap(make_limited_strategy(0, 2)), *CONSTANT_STRATEGIES], PD, 5, 2, out=out)
    edited = wrap(make_limited_strategy(1, 9))
    result = cp.tournament([edited, *CONSTANT_STRATEGIES], PD, 5, 2, out=out)
    assert result.resumed == 6
    assert result.mean_payoffs[0].tolist() == [1, 5, 1]


@pytest.mark.parametrize("suffix", [".progress", ".PROGRESS", ".progress-wal", ".progress-journal"])
def test_log_may_not_take_a_name_of_the_checkpoint(tmp_path, suffix):
    with pytest.raises(cp.InputError, match="checkpoint"):
        run_tournament(out=tmp_path / "q.csv", log=tmp_path / f"q.csv{suffix}")
    assert not read_directory(tmp_path)


@pytest.mark.parametrize("suffix", [".progress", ".progress-wal", ".progress-shm"])
@pytest.mark.parametrize("content", [b"", b"match,round\n1,1\n"])
def test_unrelated_file_at_the_checkpoint_path_is_preserved(tmp_path, suffix, content):
    (tmp_path / f"q.csv{suffix}").write_bytes(content)
    with pytest.raises(cp.InputError, match="is not a tournament's checkpoint"):
        run_tournament(out=tmp_path / "q.csv")
    assert read_directory(tmp_path) == {f"q.csv{suffix}": content}


def test_unrelated_database_at_the_checkpoint_path_is_preserved(tmp_path):
    with closing(sqlite3.connect(tmp_path / "q.csv.progress")) as database:
        database.execute("CREATE TABLE subjects (name)")
    expected = read_directory(tmp_path)
    with pytest.raises(cp.InputError, match="is not a tournament's checkpoint"):
        run_tournament(log=tmp_path / "q.csv")
    assert read_directory(tmp_path) == expected


def test_checkpoint_is_closed_before_it_is_deleted(tmp_path, monkeypatch):
    # Windows cannot delete an open file. SQLite removes the write-ahead log when it closes one.
    unlink = Path.unlink
    was_open = []

    def record_unlink(path, missing_ok=False):
        if path.suffix == ".progress":
            was_open.append(Path(f"{path}-wal").exists())
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", record_unlink)
    run_tournament(log=tmp_path / "moves.csv")
    assert was_open == [False]
