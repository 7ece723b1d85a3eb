"""Run every benchmark of docs/speed.md, each in a separate process: python -m benchmarks"""

import subprocess
import sys

# Each entry is a module followed by its arguments.
BENCHMARKS = [
    "core",
    "reports command report",
    "recovery million exact",
    "reading",
    "tournaments",
    "planning",
    "strategy_frequency speed",
    "papers speed",
    "adaptive speed",
    "commands",
    "functions",
]

for benchmark in BENCHMARKS:
    print(f"\n## {benchmark}", flush=True)
    subprocess.run([sys.executable, "-m", *f"benchmarks.{benchmark}".split()], check=True)
