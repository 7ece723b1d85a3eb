"""The default `fit` against lookup tables, by accuracy on held-out play.

    python -m benchmarks.baselines [pricing] [players] [logs] [--seed FIRST]

A margin is the fit's accuracy less a baseline's, in percentage points. The best baseline is chosen
on the held-out play itself, which favours the baselines.
"""

import argparse
import itertools
from functools import partial

import numpy as np
from numba import njit
from support.baselines import make_lookup_player, play_memory_one_pair, score_baselines
from support.machines import make_random_deterministic, make_random_stochastic, play_against_random

import counterplay as cp
from benchmarks.harness import LOGS, print_table
from counterplay.learn.cross_validation import N_FOLDS, assign_folds

N_AGENTS = 8
N_PLAYERS = 3
TREMBLE = 0.03
TEST_ROUNDS = 5_000

# The market and the learners of Calvano, Calzolari, Denicolò and Pastorello (2020).
N_PRICES = 15
NASH_PRICE = 1.47293
MONOPOLY_PRICE = 1.92498
PRICE_MARGIN = 0.1 * (MONOPOLY_PRICE - NASH_PRICE)
QUALITY = 2.0
COST = 1.0
DIFFERENTIATION = 0.25
LEARNING_RATE = 0.15
DISCOUNT = 0.95
EXPLORATION_DECAY = 4e-6
STABLE_ROUNDS = 100_000

MARGIN_HEADER = "Mean accuracy", "Mean margin", "Worst margin", "To"


def compute_profits():
    """Return profits[own price][rival's price] under logit demand."""
    prices = np.linspace(NASH_PRICE - PRICE_MARGIN, MONOPOLY_PRICE + PRICE_MARGIN, N_PRICES)
    weights = np.exp((QUALITY - prices) / DIFFERENTIATION)
    return ((prices - COST) * weights)[:, None] / (weights[:, None] + weights + 1)


@njit
def train_pricing_agents(rng, profits):
    """Return the converged policies[firm][own price][rival's price], and the last two prices."""
    values = np.empty((2, N_PRICES, N_PRICES, N_PRICES))
    values[:] = profits.sum(axis=1) / N_PRICES / (1 - DISCOUNT)
    policies = np.full((2, N_PRICES, N_PRICES), values[0, 0, 0].argmax())
    last = np.zeros(2, dtype=np.int64)
    prices = np.zeros(2, dtype=np.int64)
    t = last_change = 0
    while t - last_change < STABLE_ROUNDS:
        for firm in range(2):
            prices[firm] = policies[firm, last[firm], last[1 - firm]]
            if rng.random() < np.exp(-EXPLORATION_DECAY * t):
                prices[firm] = rng.integers(0, N_PRICES)
        for firm in range(2):
            state = firm, last[firm], last[1 - firm]
            own = prices[firm]
            rival = prices[1 - firm]
            target = profits[own, rival] + DISCOUNT * values[firm, own, rival].max()
            values[state][own] += LEARNING_RATE * (target - values[state][own])
            if policies[state] != values[state].argmax():
                policies[state] = values[state].argmax()
                last_change = t
        last[:] = prices
        t += 1
    return policies, last


def summarize_margins(log_pairs):
    """Fit each pair's first log, score the second, and return the cells of `MARGIN_HEADER`."""
    accuracies = []
    margins = []
    for train_log, test_log in log_pairs:
        accuracy = cp.fit(train_log).score(test_log).accuracy
        baselines = score_baselines(train_log, test_log)
        best = max(baselines, key=baselines.get)
        accuracies.append(accuracy)
        margins.append((100 * (accuracy - baselines[best]), best))
    worst_margin, baseline = min(margins)
    mean_margin = np.mean([margin for margin, _ in margins])
    return f"{np.mean(accuracies):.3f}", f"{mean_margin:+.1f}", f"{worst_margin:+.1f}", baseline


def benchmark_pricing(options):
    rngs = [np.random.default_rng(options.seed + index) for index in range(N_AGENTS)]
    agents = [train_pricing_agents(rng, compute_profits()) for rng in rngs]

    def measure_setting(rounds, exploration):
        def play_pair(rng, agent):
            policies, start = agent
            play = partial(play_memory_one_pair, rng, policies, start=start)
            return [play(count, (TREMBLE, exploration)) for count in (rounds, TEST_ROUNDS)]

        pairs = map(play_pair, rngs, agents, strict=True)
        return f"{rounds:,}", f"{exploration:.0%}", *summarize_margins(pairs)

    settings = (5_000, TREMBLE), (5_000, 0.3), (5_000, 1.0), (1_000, TREMBLE), (1_000, 0.3)
    header = "Rounds", "The rival explores", *MARGIN_HEADER
    print_table(header, itertools.starmap(measure_setting, settings))


def make_sticky_player(rng, n_actions):
    """Return a player who repeats its last move more often than not."""
    outputs = 0.6 * np.eye(n_actions) + 0.4 * rng.dirichlet(np.ones(n_actions))
    table = np.broadcast_to(np.arange(n_actions)[:, None], (n_actions,) * 3)
    return cp.Machine.from_table(outputs, table)


PLAYERS = {
    "Repeats its move": make_sticky_player,
    "Pure, own 2": partial(make_lookup_player, own=True, other=False, depth=2),
    "Pure, other 2": partial(make_lookup_player, own=False, other=True, depth=2),
    "Pure, joint 1": partial(make_lookup_player, own=True, other=True, depth=1),
    "Mixed, other 1": partial(make_lookup_player, own=False, other=True, depth=1, concentration=1),
    "Mixed, joint 1": partial(make_lookup_player, own=True, other=True, depth=1, concentration=0.3),
    "Machine of 6 states": lambda rng, n_actions: make_random_deterministic(rng, 6, n_actions),
    "3 hidden states": lambda rng, n_actions: make_random_stochastic(rng, 3, (n_actions,) * 2),
}


def benchmark_players(options):
    def measure_setting(name, n_actions, rounds):
        game = cp.Game(np.zeros((2, n_actions, n_actions)))

        def play_pair(seed):
            player = PLAYERS[name](np.random.default_rng(seed), n_actions)
            return (
                play_against_random(player, rounds, TREMBLE, 2 * seed, game),
                play_against_random(player, TEST_ROUNDS, TREMBLE, 2 * seed + 1, game),
            )

        pairs = map(play_pair, range(options.seed, options.seed + N_PLAYERS))
        return name, n_actions, f"{rounds:,}", *summarize_margins(pairs)

    settings = itertools.product(PLAYERS, (2, 5, 12), (300, 3_000))
    header = "Player", "Actions", "Rounds", *MARGIN_HEADER
    print_table(header, itertools.starmap(measure_setting, settings))


def benchmark_logs(options):
    """Hold out each log's first fold of players or matches."""

    def measure_log(file_name, player):
        log = cp.read_log(LOGS / file_name).select(player)
        is_held_out = assign_folds(log)[log.offsets[:-1]] == options.seed % N_FOLDS
        pair = log.take_trajectories(~is_held_out), log.take_trajectories(is_held_out)
        accuracy, margin, _, baseline = summarize_margins([pair])
        return file_name, player or "All", accuracy, margin, baseline

    cases = [
        ("df2011.csv", None),
        ("frd2012.csv", None),
        ("akata_pd.csv", None),
        ("hcss_short_matches.csv", None),
        ("axelrod_interactions.csv", None),
        ("rps_bots_vs_people.csv", "human"),
        ("rps_bots_vs_people.csv", "outcome_transition_dual_dependency"),
    ]
    header = "Log", "Player", "Accuracy", "Margin", "To"
    print_table(header, itertools.starmap(measure_log, cases))


SECTIONS = {"pricing": benchmark_pricing, "players": benchmark_players, "logs": benchmark_logs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--seed", type=int, default=1_000)
    options = parser.parse_args()
    for name in options.sections:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
