"""The agents in general games: python -m benchmarks.teams [lcm] [adaptive] [--seed N]

The optimum is that of an independent value iteration, which knows the other players' rules.
"""

import argparse
import time

import numpy as np
from support.teams import (
    RulePlayer,
    compute_rule_optimum,
    compute_team_optimum,
    make_random_team,
    play_with_team,
)

import counterplay as cp
from benchmarks.harness import print_table

SEED = 2027
"""The agents' constants were tuned with the seed 0."""
N_TEAMS = 20
TEAM_ROUNDS = 100_000
MAX_GAP = 0.02
MATCH_ROUNDS = 1000
N_MATCHES = 3
NOISE = 0.05
STRATEGIES = "adaptive", "tit-for-tat", "q-learning", "lcm"


def benchmark_lcm(seed):
    """Measure the gap to the optimum over the second half of a match."""
    sizes = [(3, 1, 2, 2), (3, 1, 3, 1), (3, 1, 3, 2), (2, 2, 2, 2), (2, 2, 3, 2), (3, 2, 2, 2)]
    header = [
        "Seats",
        "States",
        "Actions",
        "Memory",
        "Mean gap",
        "Worst",
        "Within .02",
        "µs a round",
    ]
    print_table(header, ((*size, *measure_team_gaps(size, seed)) for size in sizes))


def measure_team_gaps(size, seed):
    gaps = np.empty(N_TEAMS)
    durations = np.empty(N_TEAMS)
    for index in range(N_TEAMS):
        game, seat, teammates = make_random_team(np.random.default_rng([seed, index, *size]), *size)
        start_time = time.process_time()
        match = play_with_team(cp.strategy("lcm"), game, teammates, TEAM_ROUNDS, seed + index)
        durations[index] = time.process_time() - start_time
        optimum = compute_team_optimum(game, seat, teammates, memory=size[-1])
        gaps[index] = optimum - match.payoffs[TEAM_ROUNDS // 2 :, seat].mean()
    solved = f"{np.count_nonzero(gaps < MAX_GAP)}/{N_TEAMS}"
    microseconds = np.median(durations) / TEAM_ROUNDS * 1e6
    return f"{gaps.mean():.4f}", f"{gaps.max():.4f}", solved, f"{microseconds:.1f}"


def respond_to_others(function):
    return lambda state, moves, seat: function(moves[:seat] + moves[seat + 1 :])


def match_mean(slope=1.0):
    return respond_to_others(lambda others: int(slope * np.mean(others) + 0.5))


def list_tuning_scenarios():
    """Yield a label, the game, the agent's seat, the others' rule and their opening."""
    goods = "public-goods:levels=21"
    match_minimum = respond_to_others(min)
    yield "Public goods: match the mean", goods, 0, match_mean(), 10
    yield "Public goods: 0.8 of the mean", goods, 0, match_mean(0.8), 10
    yield "Public goods: give nothing", goods, 0, lambda *_: 0, 0
    large_goods = "public-goods:players=10,levels=21,multiplier=4"
    yield "Public goods, 10 seats: match the highest", large_goods, 0, respond_to_others(max), 5
    yield "Minimum effort: match the lowest", "minimum-effort", 0, match_minimum, 6
    yield "Minimum effort: always 4", "minimum-effort", 0, lambda *_: 3, 3
    yield "Stochastic PD: tit-for-tat", "stochastic-pd", 0, match_minimum, 0
    yield "Stochastic PD: C if rich", "stochastic-pd", 0, lambda state, *_: state, 0
    yield "Proposer: accepts 4 or more", "ultimatum", 0, lambda state, *_: state < 5, 0
    yield "Responder: concedes 1 if rejected", "ultimatum", 1, concede_after_rejection, 0
    yield "Sequential pricing: match", "sequential-pricing", 0, lambda state, *_: state % 7, 0
    yield "Sequential pricing: undercut", "sequential-pricing", 0, undercut_or_relent, 0
    yield "Three firms: match the lowest", "logit-pricing:firms=3", 0, respond_to_others(min), 14
    yield "Three firms: match the mean", "logit-pricing:firms=3", 0, match_mean(), 3


def list_held_out_scenarios():
    """Yield scenarios that had no part in tuning."""
    goods = "public-goods:players=5,levels=11,multiplier=2.5"
    yield "Public goods, 5 seats: 0.9 of the mean", goods, 2, match_mean(0.9), 3
    give_if_all_did = respond_to_others(lambda others: sum(others) >= 3)
    yield "Public goods, 2 levels: give if all did", "public-goods", 1, give_if_all_did, 1
    yield "Minimum effort: match the mean", "minimum-effort:players=3", 1, match_mean(), 2
    yield "Stochastic PD: win-stay-lose-shift", "stochastic-pd", 1, lambda _, m, __: m[0] != m[1], 0
    yield "Stochastic PD: always C", "stochastic-pd", 1, lambda *_: 0, 0
    yield "Proposer of 20: accepts 7 or more", "ultimatum:total=20", 0, lambda s, *_: s < 8, 0
    yield "Responder: always offers 2", "ultimatum", 1, lambda *_: 2, 0
    yield "Sequential pricing: always 0.5", "sequential-pricing", 1, lambda *_: 3, 0
    undercut = respond_to_others(lambda others: max(min(others) - 1, 2))
    yield "Three firms: undercut", "logit-pricing:firms=3", 2, undercut, 10


def concede_after_rejection(state, moves, seat):
    offer, is_rejected = moves
    return min(offer + 1, 10) if is_rejected else max(offer - 1, 0)


def undercut_or_relent(state, moves, seat):
    """An Edgeworth cycle."""
    rival_price = state % 7
    return rival_price - 1 if rival_price > 1 else 5


def benchmark_adaptive(seed):
    header = ["Optimum", *STRATEGIES, "adaptive, with noise", "Best peer, with noise"]
    scenarios = {"Tuning": list_tuning_scenarios(), "Held out": list_held_out_scenarios()}
    for title, rows in scenarios.items():
        print_table([title, *header], (measure_scenario(*row, seed) for row in rows))


def measure_scenario(label, game_name, seat, rule, opening, seed):
    game = cp.game(game_name)
    players = [RulePlayer(rule, opening)] * game.n_seats
    clean, noisy = (
        [measure_payoff(name, players, game, seat, noise, seed) for name in STRATEGIES]
        for noise in (0.0, NOISE)
    )
    payoffs = compute_rule_optimum(game, seat, players), *clean, noisy[0], np.nanmax(noisy[1:])
    return label, *("" if np.isnan(payoff) else f"{payoff:.3f}" for payoff in payoffs)


def measure_payoff(name, others, game, seat, noise, seed):
    if name == "tit-for-tat" and len(set(game.actions)) > 1:  # It cannot copy the other's move.
        return np.nan
    players = [*others[:seat], cp.strategy(name), *others[seat + 1 :]]
    seeds = range(seed, seed + N_MATCHES)
    matches = (cp.play_match(players, game, MATCH_ROUNDS, noise, seed=item) for item in seeds)
    return np.mean([match.mean_payoffs[seat] for match in matches])


SECTIONS = {"lcm": benchmark_lcm, "adaptive": benchmark_adaptive}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--seed", type=int, default=SEED)
    options = parser.parse_args()
    for section in options.sections or SECTIONS:
        SECTIONS[section](options.seed)
