"""Time and peak memory of each public function after compilation, by action and round count.

python -m benchmarks.functions [FUNCTION ...]

Memory is the peak that tracemalloc sees: Python, NumPy and compiled code, but not Polars.
"""

import contextlib
import sys
import tempfile
import tracemalloc
from functools import partial
from types import SimpleNamespace

import counterplay as cp
from benchmarks.commands import CASES, HEADINGS, prepare_inputs
from benchmarks.harness import measure_seconds, print_table

COPYCAT = cp.strategy("copycat")
RANDOM = cp.strategy("random")
LEARNER = cp.strategy("q-learning")

FUNCTIONS = {
    "read_log": lambda case: cp.read_log(case.path),
    "fit": lambda case: cp.fit(case.log, "player"),
    "traits": lambda case: cp.traits(case.log, case.model, "player"),
    "shares": lambda case: cp.shares(case.log, [case.model, COPYCAT, RANDOM]),
    "predict": lambda case: case.model.predict(case.log, "player"),
    "save, load": lambda case: (case.model.save("saved.json"), cp.load("saved.json")),
    "to_svg": lambda case: case.model.to_svg(),
    "best_response": lambda case: cp.best_response(case.model),
    "compare": lambda case: cp.compare(case.model, COPYCAT),
    "security": lambda case: cp.security(case.game),
    "play": lambda case: cp.play(case.model, LEARNER, case.game, case.rounds),
    "tournament": lambda case: cp.tournament(
        [case.model, COPYCAT, RANDOM, LEARNER], case.game, case.rounds
    ),
    "probe": lambda case: cp.probe(case.model, case.game, case.rounds, noise=0.05),
    "train": lambda case: cp.train([case.model, COPYCAT, RANDOM], case.game),
}


def load_case(action_count, round_count):
    inputs = prepare_inputs(action_count, round_count)
    model = cp.load(inputs["model"])
    log = cp.read_log(inputs["log"])
    return SimpleNamespace(
        path=inputs["log"], log=log, model=model, game=model.game, rounds=round_count
    )


def measure_peak_megabytes(function):
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 2**20


def format_milliseconds(seconds):
    milliseconds = 1000 * seconds
    return f"{milliseconds:.1f}" if milliseconds < 10 else f"{milliseconds:,.0f}"


def measure_row(name, cases):
    calls = [partial(FUNCTIONS[name], case) for case in cases]
    cells = [format_milliseconds(measure_seconds(call, repeats=2)) for call in calls]
    return name, *cells, f"{max(map(measure_peak_megabytes, calls)):.1f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        cases = [load_case(*case) for case in CASES]
        rows = (measure_row(name, cases) for name in sys.argv[1:] or FUNCTIONS)
        print_table(["Milliseconds, by actions x rounds", *HEADINGS, "Peak MB"], rows)
