"""The platform-dependent parts of running a program: command lines, pipes and process trees."""

import os
import select
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from io import FileIO

IS_WINDOWS = os.name == "nt"
_CREATE_NEW_PROCESS_GROUP = 0x200
"""`subprocess` defines this flag on Windows only."""


def split_command(command: str) -> list[str]:
    """Split `command` into arguments. Raise ValueError for an unclosed quotation.

    On Windows only double quotes are special, because paths contain backslashes and apostrophes.
    """
    if not IS_WINDOWS:
        return shlex.split(command)
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = ""
    lexer.quotes = '"'
    return list(lexer)


def join_command(arguments: Sequence[str]) -> str:
    """Return `arguments` as a command line for display."""
    if not IS_WINDOWS:
        return shlex.join(arguments)
    return " ".join(f'"{argument}"' if " " in argument else argument for argument in arguments)


def spawn_process(arguments: Sequence[str]) -> subprocess.Popen[bytes]:
    """Start a process in a new process group, with pipes for its standard input and output."""
    executable = arguments[0]
    if IS_WINDOWS:  # CreateProcess does not search PATHEXT, so it would miss "npx.cmd".
        executable = shutil.which(executable) or executable
    return subprocess.Popen(
        [executable, *arguments[1:]],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=not IS_WINDOWS,
        creationflags=_CREATE_NEW_PROCESS_GROUP if IS_WINDOWS else 0,
    )


def make_nonblocking_reader(pipe: FileIO) -> Callable[[int], bytes]:
    """Return a function that reads up to a given number of the bytes already in `pipe`."""
    if IS_WINDOWS:  # It cannot poll a pipe. Elsewhere polling saves two system calls per read.
        return partial(_read_in_nonblocking_mode, pipe)
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return lambda size: pipe.read(size) if poller.poll(0) else b""


def _read_in_nonblocking_mode(pipe: FileIO, size: int) -> bytes:
    os.set_blocking(pipe.fileno(), False)
    try:
        return pipe.read(size) or b""
    finally:
        os.set_blocking(pipe.fileno(), True)


def kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    """Kill `process` and its descendants, which would otherwise keep its pipes open."""
    if not IS_WINDOWS:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:  # taskkill finds descendants only through a running parent.
        with suppress(OSError):
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        process.kill()
