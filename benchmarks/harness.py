"""Measurement of time and memory, and output as Markdown tables."""

import os
import subprocess
import sys
import time
from pathlib import Path

LOGS = Path(os.environ.get("COUNTERPLAY_SHARED", Path(__file__).parents[2] / "shared"), "logs")

# ru_maxrss is in bytes on macOS and in kilobytes on Linux.
RSS_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def measure_seconds(function, repeats=3):
    """Return the minimum wall time of `repeats` calls, which excludes compilation."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_process(*arguments, **environment):
    """Return the wall seconds and peak megabytes of `python ARGUMENTS`. Requires POSIX."""
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start_time, usage.ru_maxrss / RSS_UNITS_PER_MEGABYTE


def print_table(header, rows):
    """Print a Markdown table, flushing each row as soon as it is computed."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
