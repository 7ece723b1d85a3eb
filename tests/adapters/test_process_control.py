import os
import subprocess
from unittest.mock import Mock

import pytest

from counterplay.adapters import process_control


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(process_control, "IS_WINDOWS", True)


@pytest.mark.usefixtures("windows")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (r"C:\bots\bot.exe --data \\host\share", [r"C:\bots\bot.exe", "--data", r"\\host\share"]),
        (r'"C:\Program Files\node.exe" .\bot.js', [r"C:\Program Files\node.exe", r".\bot.js"]),
        (r"py C:\O'Brien\#1.py", ["py", r"C:\O'Brien\#1.py"]),
    ],
)
def test_windows_commands_keep_backslashes_and_apostrophes(command, expected):
    assert process_control.split_command(command) == expected
    assert process_control.join_command(expected) == command


@pytest.mark.usefixtures("windows")
def test_windows_spawns_the_resolved_executable_in_a_new_process_group(monkeypatch):
    popen = Mock()
    monkeypatch.setattr(subprocess, "Popen", popen)
    monkeypatch.setattr(process_control.shutil, "which", {"npx": r"C:\node\npx.cmd"}.get)
    process_control.spawn_process(["npx", "bot"])
    assert popen.call_args.args == ([r"C:\node\npx.cmd", "bot"],)
    assert popen.call_args.kwargs["creationflags"] == 0x200


@pytest.mark.usefixtures("windows")
def test_windows_kills_the_process_tree_with_taskkill(monkeypatch):
    run_command = Mock()
    monkeypatch.setattr(subprocess, "run", run_command)
    process = Mock(pid=42, **{"poll.return_value": None})
    process_control.kill_process_tree(process)
    assert run_command.call_args.args == (["taskkill", "/F", "/T", "/PID", "42"],)
    process.kill.assert_called_once()


@pytest.mark.parametrize("is_windows", [False, True])
def test_the_nonblocking_reader_returns_only_available_bytes(monkeypatch, is_windows):
    monkeypatch.setattr(process_control, "IS_WINDOWS", is_windows)
    read_end, write_end = os.pipe()
    with open(read_end, "rb", 0) as reader, open(write_end, "wb", 0) as writer:
        read_available = process_control.make_nonblocking_reader(reader)
        assert read_available(10) == b""
        writer.write(b"C\n")
        assert read_available(10) == b"C\n"
        assert os.get_blocking(read_end)
