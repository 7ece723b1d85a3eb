from pathlib import Path

import numpy as np
import pytest
from support.machines import PD

import counterplay as cp

TFT = cp.strategy("tit-for-tat")


def make_failing_rule(round_count, error):
    moves = iter(range(round_count))

    def choose_action(own, other):
        if next(moves, None) is None:
            raise error
        return other[-1] if other else 0

    return choose_action


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path("rounds.csv")


@pytest.mark.parametrize("seat", [0, 1])
def test_the_file_holds_the_same_log(path, seat):
    result = cp.probe(TFT, cp.game("bos"), seat=seat, log=path)
    saved = cp.read_log(path).select("tit-for-tat")
    for field in ("own", "other", "lengths", "seat"):
        assert np.array_equal(getattr(saved, field), getattr(result.log, field))


@pytest.mark.parametrize(
    ("error", "expected_error"), [(KeyboardInterrupt,) * 2, (OSError, cp.PlayerError)]
)
def test_an_interrupted_run_keeps_every_round_and_resumes(path, error, expected_error):
    with pytest.raises(expected_error):
        cp.probe(make_failing_rule(47, error), PD, log=path)
    before = path.read_text()
    assert len(before.splitlines()) == 1 + 47
    result = cp.probe(make_failing_rule(13, error), PD, 60, log=path, resume=True)
    assert path.read_text().startswith(before)
    assert result.log.n_moves == cp.read_log(path).select("choose_action").n_moves == 60
    assert result.model.name == "tit-for-tat"


@pytest.mark.parametrize("lost_bytes", range(1, 32, 3))
def test_a_partial_last_row_loses_only_that_round(path, lost_bytes):
    cp.probe(TFT, PD, 20, log=path)
    content = path.read_bytes()
    path.write_bytes(content[:-lost_bytes])
    result = cp.probe(TFT, PD, 24, log=path, resume=True)
    assert path.read_bytes().startswith(
        content if lost_bytes == 1 else content[:-lost_bytes].rpartition(b"\n")[0]
    )
    assert result.log.n_moves == cp.read_log(path).select("tit-for-tat").n_moves == 24


def test_an_exhausted_budget_plays_no_round(path):
    cp.probe(make_failing_rule(40, OSError), PD, 40, log=path)
    assert cp.probe(make_failing_rule(0, OSError), PD, 30, log=path, resume=True).log.n_moves == 40


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"resume": False}, "already exists"),
        ({"strategy": cp.strategy("grim")}, "line 2 is not a round with grim"),
        ({"game": cp.game("chicken")}, "line 2"),
        ({"seat": 0}, "line 2"),
    ],
)
def test_a_different_run_leaves_the_file_unchanged(path, change, message):
    cp.probe(TFT, PD, 20, log=path)
    before = path.read_bytes()
    with pytest.raises(cp.InputError, match=message):
        cp.probe(**{"strategy": TFT, "game": PD, "log": path, "resume": True} | change)
    assert path.read_bytes() == before


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize(
    "content", [b"print('C')\n", b"a,b\n1,2\n3,", b"\n1", b"\xef\xbb\xbf", b"\x00\xff\n1,"]
)
def test_a_file_that_is_not_a_trace_is_left_unchanged(path, content, resume):
    path.write_bytes(content)
    with pytest.raises(cp.InputError, match="not the header" if resume else "already exists"):
        cp.probe(TFT, PD, 20, log=path, resume=resume)
    assert path.read_bytes() == content


def test_a_match_log_is_not_resumed(path, run):
    run("play", "grim", "tit-for-tat", "--game", "pd", "--log", path)
    content = path.read_bytes()
    with pytest.raises(cp.InputError, match="Cannot resume"):
        cp.probe(TFT, PD, 20, log=path, resume=True)
    assert path.read_bytes() == content


def test_a_missing_round_is_refused(path):
    cp.probe(TFT, PD, 20, log=path)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:3] + lines[4:]))
    with pytest.raises(cp.InputError, match="line 4 does not follow"):
        cp.probe(TFT, PD, log=path, resume=True)


def test_resuming_a_missing_file_is_rejected(path):
    with pytest.raises(cp.InputError, match="no such file"):
        cp.probe(TFT, PD, log=path, resume=True)


def test_the_command_always_keeps_a_log_and_never_overwrites_one(path, run):
    first, second = (run("probe", "grudger", "--game", "pd", "--json") for _ in range(2))
    assert (first["log"], second["log"]) == ("probe.csv", "probe-2.csv")
    assert (first["n_states"], first["settled"]) == (2, True)
    assert cp.read_log("probe.csv").select("grudger").n_moves == first["rounds"]


def test_the_command_reports_and_saves_the_model(path, run):
    text = run("probe", "grudger", "--game", "pd", "--no-restarts", "--out", "model.json")
    assert "Left for good: state 0." in text
    assert cp.compare(cp.load("model.json"), cp.strategy("grudger")).equivalent
    assert "Two outputs" in run("probe", "grim", "--log", path, "--out", path, status=2)


def test_a_run_that_fails_to_start_creates_no_file(path, run):
    assert "Cannot play" in run("probe", "grim", "--game", "rps", status=2)
    assert not list(Path().iterdir())


def test_the_command_suggests_resume_after_a_program_crashes(path, run):
    Path("bot.py").write_text("for _ in range(5):\n    input()\n    print('C', flush=True)\n")
    assert "--log probe.csv --resume" in run("probe", "bot.py", "--game", "pd", status=1)
    assert cp.read_log("probe.csv").select("bot.py").n_moves == 5


@pytest.mark.parametrize("name", ["gpt-4, t=0.7", "=1+1", "probe"])
def test_a_named_run_resumes_under_that_name(path, name):
    cp.probe(TFT, PD, 20, log=path, name=name)
    result = cp.probe(TFT, PD, 30, log=path, name=name, resume=True)
    assert list(result.log.players) == [name]
    assert cp.read_log(path).select(name).n_moves == 30


@pytest.mark.parametrize("name", ["", " alice", "a\nb", 3])
def test_a_name_that_would_not_be_read_back_is_refused(name):
    with pytest.raises(cp.InputError, match="name must be"):
        cp.probe(TFT, PD, name=name)
