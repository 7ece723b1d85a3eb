"""Recovery of known machines by the default `fit`, beside AALpy and hmmlearn.

    python -m benchmarks.recovery [exact] [peers] [million] [largest] [--logs N] [--seed FIRST]

Each log is one match against uniformly random play. It counts only if it takes every transition
at least five times. The section `largest` can take minutes, so it runs only when it is named.
"""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from support.machines import is_same_machine, make_random_deterministic, play_against_random

import counterplay as cp
from benchmarks.harness import measure_process, print_table

MIN_TRANSITION_COUNT = 5


class RecoveryTask(NamedTuple):
    n_states: int
    n_rounds: int
    slip: float = 0.05
    n_actions: int = 2
    log_fraction: float = 1.0
    """The fraction of `--logs` to run, which is less for large machines."""

    def __str__(self):
        actions = f", {self.n_actions} actions" if self.n_actions > 2 else ""
        return f"{self.n_states} states{actions}, {self.n_rounds:,} rounds, {self.slip:.0%} slips"

    @property
    def game(self):
        return cp.Game(np.zeros((2, self.n_actions, self.n_actions)))

    def generate_cases(self, first_seed, n_cases):
        """Return pairs of a true machine and its log."""
        cases = []
        for seed in itertools.count(first_seed):
            rng = np.random.default_rng([self.n_states, seed])
            truth = make_random_deterministic(rng, self.n_states, self.n_actions)
            log = play_against_random(truth, self.n_rounds, self.slip, seed, self.game)
            if truth.with_usage(log).usage.sum(axis=1).min() >= MIN_TRANSITION_COUNT:
                cases.append((truth, log))
            if len(cases) == n_cases:
                return cases


SMALL_TASKS = [
    RecoveryTask(4, 4_000),
    RecoveryTask(8, 4_000),
    RecoveryTask(16, 4_000),
    RecoveryTask(16, 1_000, slip=0),
]
LARGE_TASKS = [
    RecoveryTask(32, 10_000, log_fraction=0.5),
    RecoveryTask(16, 10_000, n_actions=3, log_fraction=0.5),
]


def time_call(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def benchmark_exact_recovery(options, tasks=(*SMALL_TASKS, *LARGE_TASKS)):
    def measure_task(task):
        cases = task.generate_cases(options.seed, max(round(options.logs * task.log_fraction), 1))
        truths, logs = zip(*cases, strict=True)
        models, seconds = zip(*(time_call(cp.fit, log) for log in logs), strict=True)
        n_exact = sum(map(is_same_machine, models, truths, strict=True))
        return task, f"{n_exact} of {len(cases)}", f"{np.mean(seconds):.2f}", f"{max(seconds):.2f}"

    print_table(["Machines", "Exact", "Mean s", "Longest s"], map(measure_task, tasks))


def benchmark_largest_machines(options):
    benchmark_exact_recovery(options, [RecoveryTask(64, 40_000, log_fraction=0.1)])


# Each learner returns a list of predictors, which give the likeliest action of each move of a log.


def fit_counterplay(log, task):
    model = cp.fit(log)
    return [lambda test_log: model.predict(test_log).argmax(axis=1)]


def fit_alergia(log, task):
    """Try four settings, of which the best on the test match counts."""
    from aalpy.learning_algs import run_Alergia

    sys.setrecursionlimit(2 * log.n_moves)  # it recurses once a round

    def list_steps(log):
        return list(zip(log.other[:-1].tolist(), log.own[1:].tolist(), strict=True))

    def make_predictor(mdp):
        def predict_actions(test_log):
            state = mdp.initial_state
            predictions = [state.output]
            for symbol, action in list_steps(test_log):
                branches = sorted(state.transitions[symbol], key=lambda branch: -branch[1])
                predictions.append(branches[0][0].output if branches else state.output)
                candidates = [*(target for target, _ in branches), *mdp.states]
                state = next((target for target in candidates if target.output == action), state)
            return predictions

        return predict_actions

    data = [[int(log.own[0]), *list_steps(log)]]
    return [make_predictor(run_Alergia(data, "mdp", eps)) for eps in (0.005, 0.05, 0.5, "auto")]


def fit_rpni(log, task):
    from aalpy.learning_algs import run_RPNI

    other = tuple(log.other.tolist())
    data = [(other[:t], action) for t, action in enumerate(log.own.tolist())]
    moore = run_RPNI(data, "moore", input_completeness="self_loop", print_info=False)

    def predict_actions(test_log):
        path = itertools.accumulate(
            test_log.other[:-1].tolist(),
            lambda state, symbol: state.transitions[symbol],
            initial=moore.initial_state,
        )
        return [state.output for state in path]

    return [predict_actions]


def fit_hmmlearn(log, task):
    """It has no inputs, so it models the joint action, with a state for each true transition."""
    from hmmlearn.hmm import CategoricalHMM

    n_actions = task.n_actions
    n_states = task.n_states * n_actions
    hmm = CategoricalHMM(
        n_states, n_features=n_actions**2, n_iter=150, implementation="scaling", random_state=0
    )
    hmm.fit((log.own * n_actions + log.other)[:, None])

    def predict_actions(test_log):
        belief = np.full(n_states, 1 / n_states)
        predictions = []
        for joint_action in test_log.own * n_actions + test_log.other:
            probabilities = (belief @ hmm.emissionprob_).reshape(n_actions, n_actions)
            predictions.append(probabilities.sum(axis=1).argmax())
            belief = (belief * (hmm.emissionprob_[:, joint_action] + 1e-12)) @ hmm.transmat_
            belief /= belief.sum()
        return predictions

    return [predict_actions]


def benchmark_peers(options):
    """Compare accuracy on a new match without slips, which an exact machine predicts perfectly."""

    def measure_learner(task, name, fit_predictors):
        accuracies = []
        seconds = []
        for truth, log in task.generate_cases(options.seed, max(options.logs // 10, 1)):
            test_log = play_against_random(truth, 1_000, seed=0, game=task.game)
            predictors, elapsed = time_call(fit_predictors, log, task)
            accuracies.append(max(np.mean(each(test_log) == test_log.own) for each in predictors))
            seconds.append(elapsed / len(predictors))
        return task, name, f"{np.mean(accuracies):.3f}", f"{np.mean(seconds):.2f}"

    def generate_rows():
        for task in SMALL_TASKS:
            yield measure_learner(task, "counterplay", fit_counterplay)
            if task.slip:
                yield measure_learner(task, "AALpy Alergia", fit_alergia)
            else:
                yield measure_learner(task, "AALpy RPNI", fit_rpni)
            yield measure_learner(task, "hmmlearn", fit_hmmlearn)

    print_table(["Machines", "Learner", "Accuracy", "Mean s"], generate_rows())


FIT_SCRIPT = """
import sys, numpy as np, counterplay as cp
own, other = np.load(sys.argv[1])
model = cp.fit(cp.Log.from_moves([own], [other]))
assert model.n_states == 4
assert sys.argv[2] == "no" or model.held_out.accuracy > 0.94
"""


def benchmark_million_rounds(options):
    """Use a new process for each fit, so that start-up time and peak memory count."""
    ((_, log),) = RecoveryTask(4, 1_000_000).generate_cases(options.seed, 1)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "moves.npy")
        np.save(path, [log.own, log.other])

        def measure_fit(held_out):
            runs = [measure_process("-c", FIT_SCRIPT, path, held_out) for _ in range(2)]
            seconds, peak_megabytes = min(runs)
            return held_out, f"{seconds:.2f}", f"{peak_megabytes:.0f}"

        header = ["1,000,000 rounds, 4 states: with the held-out score", "s", "Peak MB"]
        print_table(header, map(measure_fit, ["no", "yes"]))


SECTIONS = {
    "exact": benchmark_exact_recovery,
    "peers": benchmark_peers,
    "million": benchmark_million_rounds,
    "largest": benchmark_largest_machines,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["exact", "peers", "million"])
    parser.add_argument("--logs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1_000)
    options = parser.parse_args()
    ((_, log),) = RecoveryTask(4, 500).generate_cases(0, 1)
    cp.fit(log)  # compile before timing
    for name in options.sections:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
