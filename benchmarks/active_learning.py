"""Rounds and exactness of probing, compared with AALpy's Kearns-Vazirani (KV) learner.

    python -m benchmarks.active_learning [clean] [noisy] [trigger] [survey] [--seed N] [--runs N]

The survey of all Axelrod's short-run-time strategies takes longest, and runs only if named.
"""

import argparse
import random
import secrets
import time
from functools import partial

import aalpy
import axelrod as axl
import numpy as np
from support.machines import PD

import counterplay as cp
from benchmarks.harness import print_table
from counterplay.adapters import axelrod
from counterplay.core.player import start_player

BUDGET = 4000
SURVEY_BUDGET = 1000
MATCH_ROUNDS = 200
TRIAL_COLUMNS = "Exact", "Mean rounds", "Seconds each"
MIN_DETERMINISTIC_PROBABILITY = 0.99
"""Allows for the smoothing of an exact model's outputs."""
EVALUATION_SEED_OFFSET = 100
"""Keeps the evaluation matches independent of the training matches."""


def load_axelrod_machines():
    """Return the 18 strategies of Axelrod's finite_state_machines module."""
    module = axl.FSMPlayer.__module__
    return [axelrod.machine(cls()) for cls in axl.all_strategies if cls.__module__ == module]


def is_exact(model, target):
    """Return whether `model`, rounded to its modal outputs, is the minimal machine `target`."""
    outputs = np.eye(2)[model.outputs.argmax(axis=1)]
    opening = np.eye(model.n_states)[model.opening.argmax()]
    rounded = cp.Machine.from_table(outputs, model.table, opening)
    return model.n_states == target.n_states and cp.compare(rounded, target, PD).equivalent


def learn_by_probing(target, seed, rounds=BUDGET, **options):
    result = cp.probe(target, PD, rounds, seed=seed, **options)
    return is_exact(result.model, target), result.log.n_moves


def learn_by_uniform_play(target, seed):
    log = cp.play(target, cp.strategy("random"), PD, BUDGET, seed=seed).log
    return is_exact(cp.fit(log, target.name), target), BUDGET


class StrategySUL(aalpy.SUL):
    """A strategy as AALpy's system under learning. Each input counts as one round."""

    def __init__(self, strategy):
        super().__init__()
        self.strategy = strategy
        self.round_count = 0

    def pre(self):
        self.player = start_player(self.strategy, PD, 1, 0, noise=0.0, rounds=None)
        self.output = self.player.act()

    def post(self):
        pass

    def step(self, letter):
        if letter is not None:
            self.player.observe(self.output, letter)
            self.output = self.player.act()
            self.round_count += 1
        return self.output


def learn_by_kv(target, seed):
    random.seed(seed)
    system = StrategySUL(target)
    oracle = aalpy.RandomWMethodEqOracle([0, 1], system, walks_per_state=5, walk_len=12)
    hypothesis = aalpy.run_KV([0, 1], system, oracle, "moore", print_level=0)
    states = sorted(hypothesis.states, key=lambda state: state is not hypothesis.initial_state)
    table = [[states.index(state.transitions[letter]) for letter in (0, 1)] for state in states]
    model = cp.Machine.deterministic([state.output for state in states], table)
    return is_exact(model, target), system.round_count


def run_trials(label, learn, targets, seeds):
    """Return a table row. `learn(target, seed)` returns (is exact, rounds used)."""
    learn(targets[0], 0)  # Excludes compilation from the timing.
    start_time = time.perf_counter()
    exact, rounds = np.transpose([learn(target, seed) for target in targets for seed in seeds])
    seconds = (time.perf_counter() - start_time) / len(exact)
    return label, f"{exact.sum()} of {len(exact)}", f"{rounds.mean():.0f}", f"{seconds:.3f}"


def benchmark_clean(seeds):
    learners = {"counterplay": learn_by_probing, "AALpy KV": learn_by_kv}
    targets = load_axelrod_machines()
    rows = (run_trials(label, learn, targets, seeds) for label, learn in learners.items())
    print_table(("Axelrod's 18 machines", *TRIAL_COLUMNS), rows)


def benchmark_noisy(seeds):
    learn = partial(learn_by_probing, noise=0.05)
    row = run_trials("counterplay", learn, load_axelrod_machines(), seeds)
    print_table(("The same with 5% noise", *TRIAL_COLUMNS), [row])


def benchmark_trigger(seeds):
    targets = [cp.strategy("tit-for-10-tat")]
    seeds = [seed + i * len(seeds) for seed in seeds for i in range(4)]
    learners = {
        f"a budget of {rounds:,}": partial(learn_by_probing, rounds=rounds, restarts=False)
        for rounds in (150, 200, 600, BUDGET)
    }
    learners["uniform play, then fit"] = learn_by_uniform_play
    rows = (run_trials(label, learn, targets, seeds) for label, learn in learners.items())
    print_table(("Tit-for-10-Tat, no restarts", *TRIAL_COLUMNS), rows)


def record_log(opponents, target, seed):
    """Return the log of `target` in one match against each of `opponents`."""
    matches = [
        cp.play(opponent, target, PD, MATCH_ROUNDS, seed=seed + index).moves
        for index, opponent in enumerate(opponents)
    ]
    own_moves = [moves[:, 1] for moves in matches]
    return cp.Log.from_moves(own_moves, [moves[:, 0] for moves in matches], PD)


def estimate_payoff(strategy, opponent, match_count, seed):
    seeds = range(seed, seed + match_count)
    matches = (cp.play(strategy, opponent, PD, MATCH_ROUNDS, seed=seed) for seed in seeds)
    return np.mean([match.mean_payoffs[0] for match in matches])


def evaluate_model(model, target, seed):
    """Return the accuracy of `model`, and its best response's predicted and earned payoffs."""
    memory_one_opponents = [
        cp.Machine.from_table(np.c_[probabilities, 1 - probabilities], [[[0, 1], [2, 3]]] * 4)
        for probabilities in np.random.default_rng(seed).random((6, 4))
    ]
    accuracy = model.score(record_log(memory_one_opponents, target, seed)).accuracy
    response = cp.best_response(model, PD).strategy
    predicted = estimate_payoff(response, model, 50, seed)
    earned = estimate_payoff(response, target, 6, seed)
    return accuracy, predicted, earned


def classify_result(result, accuracy):
    if not result.settled:
        return "Not settled"
    modal_probabilities = [*result.model.outputs.max(axis=1), result.model.opening.max()]
    if min(modal_probabilities) < MIN_DETERMINISTIC_PROBABILITY:
        return "Settled on a machine with random moves"
    return "Exactly a small machine" if accuracy == 1 else "Settled on a machine that errs"


def survey_strategy(name, seed):
    """Return the probe's category, its metrics, and the metrics of a fit to uniform play."""
    target = cp.strategy(name)
    evaluation_seed = seed + EVALUATION_SEED_OFFSET
    result = cp.probe(target, PD, SURVEY_BUDGET, seed=seed)
    accuracy, *payoffs = evaluate_model(result.model, target, evaluation_seed)
    random_opponents = [cp.strategy("random")] * (SURVEY_BUDGET // MATCH_ROUNDS)
    baseline = cp.fit(record_log(random_opponents, target, seed), method="machine")
    return (
        classify_result(result, accuracy),
        (result.model.n_states, result.log.n_moves, accuracy, *payoffs),
        (baseline.n_states, SURVEY_BUDGET, *evaluate_model(baseline, target, evaluation_seed)),
    )


def format_survey_row(label, metrics):
    state_counts, rounds, accuracy, predicted, earned = np.transpose(metrics)
    return (
        label,
        len(metrics),
        f"{np.median(state_counts):.0f}",
        f"{rounds.mean():,.0f}",
        f"{accuracy.mean():.1%}",
        f"{predicted.mean():.2f}",
        f"{earned.mean():.2f}",
        f"{earned.sum() / predicted.sum():.1%}",
        np.count_nonzero(earned < 0.9 * predicted),
    )


def benchmark_survey(seeds):
    results = [survey_strategy(name, seeds[0]) for name in axelrod.names()]
    categories, probe_metrics, baseline_metrics = zip(*results, strict=True)
    groups = {
        category: np.compress(np.equal(categories, category), probe_metrics, axis=0)
        for category in sorted(set(categories))
    }
    groups |= {"All": probe_metrics, "All, by uniform play and a fit": baseline_metrics}
    size_columns = "Strategies", "Median states", "Mean rounds"
    header = "Result", *size_columns, "Accuracy", "Predicted", "Earned", "Share", "Below 90%"
    print_table(header, (format_survey_row(label, metrics) for label, metrics in groups.items()))


SECTIONS = {
    "clean": benchmark_clean,
    "noisy": benchmark_noisy,
    "trigger": benchmark_trigger,
    "survey": benchmark_survey,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["clean", "noisy", "trigger"])
    parser.add_argument("--seed", type=int, default=secrets.randbits(30))
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    print(f"Seed {arguments.seed}")
    for name in arguments.sections:
        SECTIONS[name](range(arguments.seed, arguments.seed + arguments.runs))


if __name__ == "__main__":
    main()
