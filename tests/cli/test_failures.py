"""Process-level failures: signals, a full disk, a corrupt cache and concurrent compilation."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import counterplay as cp

resource = pytest.importorskip("resource", reason="requires POSIX signals and resource limits")

TIMEOUT_SECONDS = 120
MYSTERY = Path(__file__).parents[2] / "examples" / "mystery.csv"
PLAY = "play", "grudger", "random", "--game", "pd", "--seed", "1"


def start_command(
    *arguments, cache=None, max_file_size=resource.RLIM_INFINITY, stdout=subprocess.PIPE
):
    def configure_child():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
        signal.alarm(TIMEOUT_SECONDS)

    return subprocess.Popen(
        [sys.executable, "-u", "-m", "counterplay", *map(str, arguments)],
        env=os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {}),
        stdout=stdout,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        preexec_fn=configure_child,
    )


def wait_for_exit(process):
    out, err = process.communicate()
    assert "Traceback" not in err
    return process.returncode, out, err


def test_sigint_during_compilation_exits_with_130(tmp_path):
    process = start_command("play", "adaptive", "random", "--game", "pd", cache=tmp_path)
    assert "Compiling" in process.stderr.readline()
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert wait_for_exit(process)[0] == 130


def test_sigint_cancels_worker_threads(run):
    run("fit", MYSTERY, "--states", "32")  # compiles
    nonterminating_method = "baum-welch:max_iter=10000000,tol=0"
    process = start_command("fit", MYSTERY, "--states", "32", "--method", nonterminating_method)
    assert "Read" in process.stdout.readline()
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert wait_for_exit(process)[0] == 130


def test_full_disk_preserves_the_existing_file(tmp_path):
    log = tmp_path / "match.csv"
    log.write_text("original")
    status, _, err = wait_for_exit(start_command(*PLAY, "--log", log, "--force", max_file_size=100))
    assert (status, f"Cannot write {log}" in err) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]


def test_full_disk_during_a_match_leaves_only_complete_rows(tmp_path):
    log = tmp_path / "match.csv"
    process = start_command(*PLAY, "--rounds", 100_000, "--log", log, max_file_size=500_000)
    status, _, err = wait_for_exit(process)
    assert status == 2
    assert f"Cannot write {log}" in err
    assert log.read_text().endswith("\n")
    assert 10_000 < cp.read_log(log).lengths[0] < 100_000


def test_killed_match_keeps_its_finished_rounds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("killer.py").write_text(
        "import os, signal\n"
        "def act(own, other):\n"
        "    if len(own) == 72:\n"
        "        os.kill(os.getpid(), signal.SIGKILL)\n"
        "    return 0\n"
    )
    process = start_command("play", "killer:act", "random", "--game", "pd", "--log", "match.csv")
    assert wait_for_exit(process)[0] == -signal.SIGKILL
    assert cp.read_log("match.csv").lengths.tolist() == [72, 72]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_full_standard_output_exits_with_1():
    with open("/dev/full", "w") as full:
        status, _, err = wait_for_exit(start_command(*PLAY, stdout=full))
    assert (status, err.endswith("No space left on device\n")) == (1, True)


def test_output_is_utf8_under_a_legacy_encoding(tmp_path, monkeypatch):
    log = tmp_path / "log.csv"
    log.write_text(MYSTERY.read_text().replace("mystery", "Зоя"), "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    status, out, _ = wait_for_exit(start_command("fit", log))
    assert (status, "Зоя: 400 moves" in out) == (0, True)


def test_cache_tolerates_concurrent_writers_and_truncation(tmp_path, run):
    expected = run(*PLAY)
    processes = [start_command(*PLAY, cache=tmp_path) for _ in range(2)]
    assert [wait_for_exit(process)[:2] for process in processes] == [(0, expected)] * 2
    assert wait_for_exit(start_command(*PLAY, cache=tmp_path)) == (0, expected, "")

    for path in filter(Path.is_file, tmp_path.rglob("*")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    status, out, err = wait_for_exit(start_command(*PLAY, cache=tmp_path))
    assert (status, out, "Compiling" in err) == (0, expected, True)
