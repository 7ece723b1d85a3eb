"""The adaptive agent against the best known strategies of each game.

    python -m benchmarks.adaptive [SECTION ...] [--repeat N]

Without sections it runs the quick ones. `--repeat` multiplies the number of matches. A figure is
a mean with its 95% interval: over matches for a fixed pool, and over opponents for a random one.
"""

import argparse
import time
from dataclasses import replace
from functools import cache, partial
from itertools import chain, permutations, product

import numpy as np
from scipy import stats
from support.machines import make_random_deterministic

import counterplay as cp
from benchmarks.harness import print_table
from benchmarks.outsiders import draw_families
from counterplay.agents.adaptive.settings import Settings
from counterplay.models.teammates import TEAM_GAME

PD = cp.game("pd")
BOS = cp.game("bos")
RPS = cp.game("rps")
ADAPTIVE = cp.strategy("adaptive")
CHAMPIONS_BY_NOISE = {
    0.0: ("axelrod:EvolvedFSM6", "axelrod:EvolvedLookerUp2_2_2"),
    0.05: ("axelrod:EvolvedANNNoise05", "axelrod:EvolvedFSM16Noise05"),
}
LEARNERS = "q-learning", "fictitious-play", "hyper-q", "lcm"
MACHINE_STATE_COUNTS = range(2, 9)
SEED = 2024
"""The agent's constants were tuned with other seeds, and so on other random opponents."""


def measure_payoffs(strategy, pool, game, rounds, n_matches, noise=0.0, seat=0, warmup=0):
    """Return the mean payoffs after `warmup` rounds, shape (len(pool), n_matches)."""
    strategy = cp.strategy(strategy) if isinstance(strategy, str) else strategy
    payoffs = np.empty((len(pool), n_matches))
    for i, j in np.ndindex(payoffs.shape):
        pair = (pool[i], strategy) if seat else (strategy, pool[i])
        match = cp.play(*pair, game, rounds, noise, seed=(SEED * 1000 + i) * 1000 + j)
        payoffs[i, j] = match.payoffs[warmup:, seat].mean()
    return payoffs


def format_mean(values, digits=3):
    """Format the mean of independent samples with its 95% interval."""
    values = np.ravel(values)
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():.{digits}f} ± {half_width:.{digits}f}"


def format_stratified_mean(payoffs, digits=3):
    """Likewise for a fixed pool, where only the matches within each row vary."""
    n_opponents, n_matches = payoffs.shape
    standard_error = np.sqrt(payoffs.var(axis=1, ddof=1).sum() / n_matches) / n_opponents
    return f"{payoffs.mean():.{digits}f} ± {1.96 * standard_error:.{digits}f}"


def load_axelrod_pool():
    from counterplay.adapters import axelrod

    return [cp.strategy(name) for name in axelrod.names()]


def compare_with_champions(payoffs, pool, rounds, noise):
    """Return a table row that compares the agent's `payoffs` with the best champion's."""
    champions = {
        name: measure_payoffs(name, pool, PD, rounds, payoffs.shape[1], noise)
        for name in CHAMPIONS_BY_NOISE[noise]
    }
    best = max(champions, key=lambda name: champions[name].mean())
    return (
        rounds,
        noise,
        format_stratified_mean(payoffs),
        best,
        format_stratified_mean(champions[best]),
        format_stratified_mean(payoffs - champions[best]),
    )


def benchmark_axelrod(repeat, rounds=200):
    """The 224 short-run-time strategies, on which the shipped prior was trained."""
    pool = load_axelrod_pool()

    def measure_row(noise):
        payoffs = measure_payoffs(ADAPTIVE, pool, PD, rounds, 2 * repeat, noise)
        return compare_with_champions(payoffs, pool, rounds, noise)

    header = "Rounds", "Noise", "adaptive", "Best champion", "Its payoff", "Lead"
    print_table(header, map(measure_row, CHAMPIONS_BY_NOISE))


def benchmark_held_out(repeat):
    """Each half of the 224 plays an agent that was trained on the other half."""
    pool = load_axelrod_pool()
    pool = [pool[i] for i in np.random.default_rng(SEED).permutation(len(pool))]
    halves = pool[: len(pool) // 2], pool[len(pool) // 2 :]
    agents = [cp.train(half, PD, list(CHAMPIONS_BY_NOISE), SEED) for half in reversed(halves)]

    def measure_row(noise):
        payoffs = [
            measure_payoffs(agent, half, PD, 200, 2 * repeat, noise)
            for agent, half in zip(agents, halves, strict=True)
        ]
        return compare_with_champions(np.concatenate(payoffs), pool, 200, noise)

    header = "Rounds", "Noise", "adaptive, unseen", "Best champion", "Its payoff", "Lead"
    print_table(header, map(measure_row, CHAMPIONS_BY_NOISE))


def benchmark_outsiders(repeat):
    """Twelve families from outside Axelrod, for 200 rounds."""
    families = draw_families(10 * repeat, SEED)
    pool = list(chain(*families.values()))
    peers = [*chain(*CHAMPIONS_BY_NOISE.values()), "tit-for-tat"]
    for noise in CHAMPIONS_BY_NOISE:
        payoffs = measure_payoffs(ADAPTIVE, pool, PD, 200, 1, noise)
        peer_payoffs = {peer: measure_payoffs(peer, pool, PD, 200, 1, noise) for peer in peers}
        best = max(peers, key=lambda peer: peer_payoffs[peer].mean())
        pairs = np.hstack([payoffs, peer_payoffs[best]])
        groups = dict(zip(families, np.split(pairs, len(families)), strict=True)) | {"all": pairs}
        rows = (
            (name, *(f"{x:.3f}" for x in group.mean(axis=0)), format_mean(group @ [1, -1]))
            for name, group in groups.items()
        )
        print_table((f"Noise {noise}", "adaptive", best, "Lead"), rows)


def compute_optimal_payoff(machine, rounds):
    """Return the mean payoff of the best response to `machine`, by backward induction."""
    rewards = PD.get_payoffs(0)[:, machine.outputs.argmax(axis=1)].T
    values = np.zeros(machine.n_states)
    for _ in range(rounds):
        values = (rewards + values[machine.table[:, 0]]).max(axis=1)
    return values[0] / rounds


@cache
def draw_machines(n_machines):
    """Return `n_machines` random machines of each size, and their optima over 1,000 rounds."""
    rng = np.random.default_rng(SEED)
    pool = [
        make_random_deterministic(rng, n_states)
        for n_states in MACHINE_STATE_COUNTS
        for _ in range(n_machines)
    ]
    return pool, [compute_optimal_payoff(machine, 1000) for machine in pool]


def measure_percent_of_optimal(strategy, n_machines):
    """Return payoffs as percentages of the optimum, shape (n_sizes, n_machines)."""
    pool, optimal = draw_machines(n_machines)
    payoffs = measure_payoffs(strategy, pool, PD, 1000, 1)[:, 0]
    return (100 * payoffs / optimal).reshape(-1, n_machines)


def benchmark_machines(repeat):
    def measure_row(name):
        percent = measure_percent_of_optimal(name, 20 * repeat)
        return name, format_mean(percent, 1), *percent.mean(axis=1).round(1)

    header = "Player", "% of best", *map(str, MACHINE_STATE_COUNTS)
    print_table(header, map(measure_row, ("adaptive", "lcm", "q-learning")))


def measure_roshambo_scores(strategy, n_matches, bot_indices=slice(None)):
    """Return the bots' names, and wins minus losses in 1,000 throws: (n_bots, n_matches)."""
    from counterplay.adapters import roshambo

    names = np.array(roshambo.names())[bot_indices]
    pool = [cp.strategy(name) for name in names]
    return names, 1000 * measure_payoffs(strategy, pool, RPS, 1000, n_matches)


def benchmark_roshambo(repeat):
    """The agent's constants were tuned on the bots with even indices only."""
    _, scores = measure_roshambo_scores(ADAPTIVE, 4 * repeat)
    _, peer_scores = measure_roshambo_scores("roshambo:greenberg", 4 * repeat)
    subsets = {"all 43": slice(None), "tuned on": slice(0, None, 2), "others": slice(1, None, 2)}
    rows = (
        (name, *(format_stratified_mean(table[subset], 1) for table in (scores, peer_scores)))
        for name, subset in subsets.items()
    )
    print_table(("Bots", "adaptive", "greenberg"), rows)
    hardest = np.argsort(scores.mean(axis=1))[:6]
    names, scores = measure_roshambo_scores(ADAPTIVE, 100, hardest)
    rows = ((name, format_mean(row, 1)) for name, row in zip(names, scores, strict=True))
    print_table(("Hardest bots, 100 matches", "adaptive"), rows)


def measure_teammate_gaps(strategy, n_matches):
    """Return the optimum minus the payoff in rounds 1,001 to 2,000, for each Markov teammate."""
    coordination = cp.game("coordination")
    cases = (
        ("strong-teammate", TEAM_GAME, 0.9),
        ("weak-teammate", TEAM_GAME, 0.7),
        ("parity-teammate", coordination, 1.0),
        ("noisy-parity-teammate", coordination, 0.9),
    )
    return [
        optimum - measure_payoffs(strategy, [cp.strategy(name)], game, 2000, n_matches, warmup=1000)
        for name, game, optimum in cases
    ]


def benchmark_teammates(repeat):
    strategies = {
        "adaptive": ADAPTIVE,
        "lcm": cp.strategy("lcm", memory=3),
        "lcm with parity": cp.strategy("lcm", features="own-parity+joint-1+joint-2"),
    }
    rows = (
        (name, *map(format_mean, measure_teammate_gaps(strategy, 40 * repeat)))
        for name, strategy in strategies.items()
    )
    print_table(("Gap to the optimum", "Strong", "Weak", "Parity", "Noisy parity"), rows)


def benchmark_leading(repeat):
    """Self-play, and Stackelberg leadership against learners."""
    cases = (
        ("adaptive", PD, 1000, 0.0),
        ("adaptive", PD, 1000, 0.05),
        ("adaptive", BOS, 1000, 0.0),
        ("q-learning", BOS, 5000, 0.0),
        ("fictitious-play", BOS, 5000, 0.0),
    )

    def measure_row(name, game, rounds, noise):
        payoffs = (
            measure_payoffs(ADAPTIVE, [cp.strategy(name)], game, rounds, 20 * repeat, noise, seat)
            for seat in (0, 1)
        )
        return name, game.name, rounds, noise, *map(format_mean, payoffs)

    header = "Against", "Game", "Rounds", "Noise", "Seat 0", "Seat 1"
    print_table(header, (measure_row(*case) for case in cases))


def list_ordinal_games():
    """Return the 144 strict ordinal 2 by 2 games, up to relabeling of the actions."""
    rankings = [np.reshape(ranks, (2, 2)) for ranks in permutations((1, 2, 3, 4))]
    tables = [np.array(pair) for pair in product(rankings, repeat=2) if pair[0][0, 0] == 4]
    # Half are relabeled, so that seat 0's best outcome does not always follow action 0.
    return [cp.Game(table[:, ::-1] if i % 2 else table) for i, table in enumerate(tables)]


def draw_opponents(game, rng):
    """Return a dict of opponents for seat 1 of any game."""
    n_own, n_other = game.payoffs.shape[1:]
    actions = rng.permutation(np.arange(4) % n_other)
    successors = rng.integers(4, size=(4, n_own))
    outputs = rng.dirichlet(np.full(n_other, 0.3), 3)
    transitions = rng.dirichlet(np.full(3, 0.3), (3, n_own))
    return {
        "machine": cp.Machine.deterministic(actions, successors),
        "hidden Markov": cp.Machine.stochastic(outputs, transitions),
        **{name: cp.strategy(name) for name in ("beat-last", *LEARNERS)},
    }


def measure_across_games(strategies, games, n_matches):
    """Return mean payoffs indexed [strategy, game, opponent], and the opponents' names."""
    rng = np.random.default_rng(SEED)
    payoffs = []
    for game in games:
        opponents = draw_opponents(game, rng)
        pool = list(opponents.values())
        payoffs.append([measure_payoffs(s, pool, game, 1000, n_matches) for s in strategies])
    return np.mean(payoffs, axis=-1).swapaxes(0, 1), list(opponents)


def benchmark_games(repeat):
    rng = np.random.default_rng(SEED)
    strategies = "adaptive", *LEARNERS
    groups = {
        "144 ordinal 2 by 2": list_ordinal_games(),
        "random 3 by 3": [cp.Game(rng.random((2, 3, 3))) for _ in range(20 * repeat)],
        "random 2 by 4": [cp.Game(rng.random((2, 2, 4))) for _ in range(20 * repeat)],
    }
    for title, games in groups.items():
        payoffs, opponent_names = measure_across_games(strategies, games, repeat)
        by_game = payoffs.mean(axis=2)
        by_opponent = payoffs.mean(axis=1).round(3)
        rows = (
            (name, format_mean(by_game[i]), format_mean(by_game[0] - by_game[i]), *by_opponent[i])
            for i, name in enumerate(strategies)
        )
        print_table((title, "Mean", "adaptive's lead", *opponent_names), rows)
        deficits = by_game[1:].max(axis=0) - by_game[0]
        worst_game = games[deficits.argmax()].payoffs.round(2).tolist()
        print(
            f"\nNot first in {np.count_nonzero(deficits > 0)} games; "
            f"at worst by {deficits.max():.3f}: {worst_game}"
        )


def benchmark_ablations(repeat):
    """The change when each setting is 0, paired by opponent and seed."""
    pool = list(chain(*draw_families(10 * repeat, SEED).values()))
    q_learner = [cp.strategy("q-learning")]
    columns = {
        "Outsiders": lambda agent: measure_payoffs(agent, pool, PD, 200, 1),
        "With noise": lambda agent: measure_payoffs(agent, pool, PD, 200, 1, 0.05),
        "Machines, %": lambda agent: measure_percent_of_optimal(agent, 20 * repeat),
        "RoShamBo": lambda agent: measure_roshambo_scores(agent, 1)[1],
        "Leading": lambda agent: measure_payoffs(agent, q_learner, BOS, 5000, 10 * repeat, seat=1),
    }
    decimals = 3, 3, 1, 0, 3
    baselines = [measure(ADAPTIVE) for measure in columns.values()]

    def measure_rows():
        yield "none", *(f"{x.mean():.{n}f}" for x, n in zip(baselines, decimals, strict=True))
        for name in Settings._fields:
            agent = replace(ADAPTIVE, settings=Settings(**{name: 0}))
            cells = zip(columns.values(), baselines, decimals, strict=True)
            yield name, *(format_mean(measure(agent) - x, n) for measure, x, n in cells)

    print_table(("Set to 0", *columns), measure_rows())


def benchmark_speed(repeat):
    """Microseconds per round in matches of 1,000, including the start, less the opponent's time."""
    n_matches = 20 * repeat

    def measure_microseconds(name, opponent, game):
        pair = cp.strategy(name), cp.strategy(opponent)
        cp.play(*pair, game, 10)
        start_time = time.process_time()
        for seed in range(n_matches):
            cp.play(*pair, game, 1000, seed=seed)
        return 1000 * (time.process_time() - start_time) / n_matches

    def measure_row(name, opponent, game):
        total = measure_microseconds(name, opponent, game)
        baseline = measure_microseconds("random", opponent, game)
        return name, opponent, game.name, f"{total - baseline:.1f}"

    cases = (
        ("adaptive", "tit-for-tat", PD),
        ("adaptive", "random", PD),
        ("adaptive", "q-learning", BOS),
        ("adaptive", "random", RPS),
        ("adaptive", "roshambo:randbot", RPS),
        ("roshambo:greenberg", "random", RPS),
    )
    print_table(("Player", "Against", "Game", "µs a round"), (measure_row(*case) for case in cases))


QUICK_SECTIONS = {
    "outsiders": benchmark_outsiders,
    "machines": benchmark_machines,
    "roshambo": benchmark_roshambo,
    "teammates": benchmark_teammates,
    "leading": benchmark_leading,
    "speed": benchmark_speed,
}
SECTIONS = QUICK_SECTIONS | {
    "games": benchmark_games,
    "axelrod": benchmark_axelrod,
    "axelrod_long": partial(benchmark_axelrod, rounds=1000),
    "held_out": benchmark_held_out,
    "ablations": benchmark_ablations,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--repeat", type=int, default=1)
    options = parser.parse_args()
    for section in options.sections or QUICK_SECTIONS:
        SECTIONS[section](options.repeat)
