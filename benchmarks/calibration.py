"""Whether best responses to fitted models earn what they claim, in the prisoner's dilemma.

    python -m benchmarks.calibration [held-out] [outsiders] [machines] [design]

Each player meets each of four partners in 10 matches of 100 rounds. A model is fitted to each log,
and its best response then meets the true player in 5 matches of 100 rounds and in one of 1,000. The
priors of `counterplay.responses` were fitted to the pool "design" and to machines of other seeds.
"""

import argparse
from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from support.machines import PD, make_random_deterministic

import counterplay as cp
from benchmarks.harness import print_table
from benchmarks.outsiders import draw_families
from counterplay.analysis.trait_text import YES
from counterplay.utils.arrays import Floats, apply_tremble

SPLIT_SEED = 15
MAX_SHORTFALL = 0.3
MUTUAL_COOPERATION = 3
TEST_SCHEDULES = (5, 100), (1, 1000)
"""(matches, rounds) in which a response meets the true player."""
TEST_SEED = 10**6
"""Above the seeds of all logs."""
MACHINE_SEED = 16
OUTSIDER_SEED = 18
OUTSIDERS_PER_FAMILY = 24
MACHINE_COUNT = 210


class Case(NamedTuple):
    player: object
    partner: str
    n_matches: int = 10
    rounds: int = 100


class Outcome(NamedTuple):
    """Each array of payoffs has an entry for each of `TEST_SCHEDULES`."""

    partner: str
    promised: float
    is_supported: bool
    interval: tuple[float, float]
    is_exploitable: bool
    earned: Floats
    agent_earned: Floats
    best_supported_promised: float
    best_supported_earned: Floats


def add_slips(machine, rate):
    return replace(machine, outputs=apply_tremble(machine.outputs, rate))


PARTNERS = {
    "uniform": cp.strategy("random"),
    "80% C": cp.strategy("random", p=0.8),
    "noisy tit-for-tat": add_slips(cp.strategy("tit-for-tat").to_fixed(), 0.03),
    "alternator": cp.strategy("alternator"),
}


def list_axelrod_cases(half):
    from counterplay.adapters import axelrod

    names = np.array_split(np.random.default_rng(SPLIT_SEED).permutation(list(axelrod.names())), 2)[
        half
    ]
    return [Case(cp.strategy(str(name)), partner) for name, partner in product(names, PARTNERS)]


def list_outsider_cases():
    players = chain.from_iterable(draw_families(OUTSIDERS_PER_FAMILY, OUTSIDER_SEED).values())
    return [Case(player, partner) for player, partner in product(players, PARTNERS)]


def list_machine_cases():
    """Machines of 2 to 8 states with 5% slips, each in one match of 2,000 rounds."""
    rng = np.random.default_rng(MACHINE_SEED)
    machines = (make_random_deterministic(rng, 2 + index % 7) for index in range(MACHINE_COUNT))
    return [Case(add_slips(machine, 0.05), "uniform", 1, 2000) for machine in machines]


POOLS = {
    "held-out": lambda: list_axelrod_cases(1),
    "outsiders": list_outsider_cases,
    "machines": list_machine_cases,
    "design": lambda: list_axelrod_cases(0),
}


def measure_payoffs(strategy, player):
    def measure_mean(n_matches, rounds):
        seeds = range(TEST_SEED, TEST_SEED + n_matches)
        matches = (cp.play(strategy, player, PD, rounds, seed=seed) for seed in seeds)
        return np.mean([match.mean_payoffs[0] for match in matches])

    return np.array([measure_mean(*schedule) for schedule in TEST_SCHEDULES])


def run_case(index, case):
    seeds = range(index * case.n_matches, (index + 1) * case.n_matches)
    partner = PARTNERS[case.partner]
    moves = np.array([cp.play(case.player, partner, PD, case.rounds, seed=s).moves for s in seeds])
    log = cp.Log.from_moves(list(moves[..., 0]), list(moves[..., 1]), PD)
    model = cp.fit(log)
    reply = cp.best_response(model)
    earned = measure_payoffs(reply.strategy, case.player)
    best = reply.best_supported
    best_earned = earned if best is reply else np.full(len(TEST_SCHEDULES), np.nan)
    if best and best is not reply:
        best_earned = measure_payoffs(best.strategy, case.player)
    return Outcome(
        case.partner,
        reply.mean_payoff,
        reply.is_supported,
        reply.interval,
        cp.traits(log, model)["exploitability"].answer == YES,
        earned,
        measure_payoffs(reply.agent, case.player),
        best.mean_payoff if best else np.nan,
        best_earned,
    )


def format_rates(events):
    """Format the frequency of `events`, shape (n_cases, n_schedules), in each schedule."""
    if not len(events):
        return "none"
    return f"{' / '.join(f'{rate:.1%}' for rate in events.mean(axis=0))} of {len(events)}"


def summarize_outcomes(outcomes):
    """Return a column of the table, as a dict from each row's title to its cell."""
    columns = Outcome(*map(np.array, zip(*outcomes, strict=True)))
    is_supported = columns.is_supported
    is_short = columns.earned < columns.promised[:, None] - MAX_SHORTFALL
    lows, highs = np.split(columns.interval, 2, axis=1)
    has_fallback = ~is_supported & np.isfinite(columns.best_supported_promised)
    best_shortfalls = columns.best_supported_promised[:, None] - columns.best_supported_earned
    gains = (columns.agent_earned - columns.earned).mean(axis=0)
    cells = {
        "All responses that fall short": format_rates(is_short),
        "Supported responses that fall short": format_rates(is_short[is_supported]),
        "Other `best_supported` responses that fall short": format_rates(
            best_shortfalls[has_fallback] > MAX_SHORTFALL
        ),
        '"Can be exploited: yes" that earn less than 3': format_rates(
            columns.best_supported_earned[columns.is_exploitable] < MUTUAL_COOPERATION
        ),
        "Intervals that cover": format_rates((lows <= columns.earned) & (columns.earned <= highs)),
        "Median width, supported": f"{np.median((highs - lows)[is_supported]):.2f}",
        "Median width, unsupported": f"{np.median((highs - lows)[~is_supported]):.2f}",
        "Gain of `agent` over `strategy`": " / ".join(f"{gain:+.2f}" for gain in gains),
    }
    for partner in PARTNERS:
        has_partner = columns.partner == partner
        rate = f"{is_supported[has_partner].mean():.0%}" if has_partner.any() else ""
        cells[f"Supported, partner {partner}"] = rate
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="*", choices=list(POOLS))
    pools = parser.parse_args().pools or ["held-out", "outsiders", "machines"]
    summaries = [
        summarize_outcomes([run_case(*item) for item in enumerate(POOLS[pool]())]) for pool in pools
    ]
    rows = ([title, *(summary[title] for summary in summaries)] for title in summaries[0])
    print_table(["100 / 1,000 rounds", *pools], rows)
