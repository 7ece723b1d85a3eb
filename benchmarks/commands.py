"""Time and peak memory of each command in a new process, by action count and round count.

python -m benchmarks.commands [warm] [cold] [--only COMMAND]
"""

import argparse
import contextlib
import string
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from support.machines import make_random_deterministic

import counterplay as cp
from benchmarks.harness import measure_process, print_table
from counterplay.files.writing import write_match

# Each case is (action count, round count).
CASES = [(2, 20), *product((2, 3, 15), (2_000, 20_000))]
TYPICAL_CASE = (2, 2_000)
HEADINGS = [f"{action_count} x {round_count:,}" for action_count, round_count in CASES]

COMMANDS = {
    "fit": "fit {log} --player player --report report.html",
    "predict": "predict {model} {log} --player player --out rows.csv",
    "respond": "respond {model}",
    "compare": "compare {model} copycat",
    "play": "play {model} q-learning --rounds {rounds}",
    "play adaptive": "play {model} adaptive --rounds {rounds}",
    "tournament": "tournament {model} copycat random q-learning --rounds {rounds}",
    "shares": "shares {log} --strategies {model},copycat,random",
    "probe": "probe {model} --rounds {rounds} --noise 0.05",
    "train": "train {model} copycat random --out agent.json",
}


def prepare_inputs(action_count, round_count):
    """Write a random four-state machine and a noisy log of it, in a random symmetric game.

    Returns:
        The values of the placeholders in `COMMANDS`.
    """
    model_path = Path(f"{action_count}.json")
    log_path = Path(f"{action_count}-{round_count}.csv")
    if not log_path.exists():
        rng = np.random.default_rng(action_count)
        payoffs = rng.integers(10, size=(action_count, action_count))
        game = cp.Game([payoffs, payoffs.T], list(string.ascii_uppercase[:action_count]))
        machine = make_random_deterministic(rng, 4, action_count).to_machine(game.get_view(0))
        player = replace(machine, name="player")
        player.save(model_path)
        match = cp.play(player, cp.strategy("random"), game, round_count, noise=0.05, seed=0)
        write_match(match, log_path)
    return {"model": model_path, "log": log_path, "rounds": round_count}


def measure_command(command, case, **environment):
    arguments = COMMANDS[command].format(**prepare_inputs(*case)).split()
    return measure_process("-m", "counterplay", *arguments, **environment)


def benchmark_warm_cache(commands):
    def measure_row(command):
        measure_command(command, TYPICAL_CASE)  # fills the compilation cache
        durations, megabytes = zip(*(measure_command(command, case) for case in CASES), strict=True)
        return command, *(f"{seconds:.1f}" for seconds in durations), f"{max(megabytes):.0f}"

    print_table(["Seconds, by actions x rounds", *HEADINGS, "Peak MB"], map(measure_row, commands))


def benchmark_cold_cache(commands):
    def measure_row(command):
        with tempfile.TemporaryDirectory() as cache_directory:
            seconds, _ = measure_command(command, TYPICAL_CASE, NUMBA_CACHE_DIR=cache_directory)
        return command, f"{seconds:.1f}"

    help_seconds, _ = min(measure_process("-m", "counterplay", "--help") for _ in range(5))
    rows = [("--help", f"{help_seconds:.2f}"), *map(measure_row, commands)]
    print_table(["First run ever", "Seconds"], rows)


SECTIONS = {"warm": benchmark_warm_cache, "cold": benchmark_cold_cache}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--only", action="append", choices=COMMANDS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in options.sections:
            SECTIONS[name](options.only or COMMANDS)
