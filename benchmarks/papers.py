"""The algorithms of both papers: python -m benchmarks.papers [speed] [teammates] [learners]"""

import sys
from functools import partial

import numpy as np
from support.machines import PD, play_against_random
from support.teammates import make_random_teammate

import counterplay as cp
from benchmarks.harness import measure_seconds, print_table
from counterplay.models.teammates import TEAM_GAME
from counterplay.reproduce.experiment import record_opponent
from counterplay.reproduce.state_splitting import ROUNDS, record_q_learner

N_TEAMMATES = 50
TEAMMATE_ROUNDS = 100_000
N_LEARNER_RUNS = 10
TRAIN_ROUNDS = 2000
SOLVED_THRESHOLD = 0.01
FIT_OPTIONS = {
    "printed": {"method": "state-splitting", "test": "printed"},
    "repaired": {"method": "state-splitting", "test": "repaired"},
    "return": {"method": "state-splitting", "test": "return"},
    "context": {"method": "context"},
    "auto": {},
}


def benchmark_speed():
    print_table(["Player", "Rounds", "ns a round"], time_players())
    print_table([f"Fit of {TRAIN_ROUNDS:,} rounds of TF3T", "ms"], time_learners())


def time_players():
    """No other library has these players, so Axelrod's Q-learner is the only reference."""
    import axelrod

    for name in ("q-learning", "guarded:q-learning", "hyper-q", "fictitious-play"):
        yield time_player(name, cp.strategy(name), 1_000_000)
    for rounds in (5000, 50_000, 1_000_000):
        yield time_player("lcm, three features", cp.strategy("lcm"), rounds)
    published = cp.strategy("lcm-published", threshold=200)
    yield time_player("lcm-published, m = 200", published, 1_000_000)
    yield time_player("closed-loop", cp.strategy("closed-loop"), 3000, "tit-for-3-tat", PD)

    rounds = 20_000
    peers = axelrod.RiskyQLearner(), axelrod.TitFor2Tats()
    seconds = measure_seconds(lambda: axelrod.Match(peers, rounds, seed=1).play())
    yield format_timing("Axelrod's RiskyQLearner", rounds, seconds)


def time_player(label, player, rounds, opponent_name="strong-teammate", game=TEAM_GAME):
    play_match = partial(cp.play, player, cp.strategy(opponent_name), game, rounds, seed=1)
    return format_timing(label, rounds, measure_seconds(play_match))


def format_timing(label, rounds, seconds):
    return label, f"{rounds:,}", f"{seconds / rounds * 1e9:,.0f}"


def time_learners():
    log = play_against_random(cp.strategy("tit-for-3-tat"), TRAIN_ROUNDS)
    for method, options in [
        ("chain", {}),
        ("us-lstar", {}),
        ("state-splitting", {}),
        ("state-splitting", {"test": "printed"}),
        ("baum-welch-stepwise", {"states": 4}),
    ]:
        seconds = measure_seconds(partial(cp.fit, log, method=method, **options))
        yield f"{method} {options or ''}", f"{seconds * 1e3:.1f}"


def benchmark_teammates():
    """Measure practical LCM's gap to the optimal return over the second half of a match."""
    rows = (
        measure_optimality_gaps(n_actions, memory, concentration)
        for n_actions, memory in [(2, 2), (3, 1), (3, 2)]
        for concentration in (1, 0.2)
    )
    print_table(["Actions", "Memory", "Dirichlet", "Mean gap", "Worst", "Within .01"], rows)


def measure_optimality_gaps(n_actions, memory, concentration):
    gaps = np.empty(N_TEAMMATES)
    for seed in range(N_TEAMMATES):
        rng = np.random.default_rng([2013, n_actions, memory, seed])
        teammate, game = make_random_teammate(rng, n_actions, memory, concentration)
        match = cp.play(cp.strategy("lcm"), teammate, game, TEAMMATE_ROUNDS, seed=seed)
        optimum = cp.best_response(teammate, game, seat=0, discount=1).mean_payoff
        gaps[seed] = optimum - match.payoffs[TEAMMATE_ROUNDS // 2 :, 0].mean()
    solved = f"{np.count_nonzero(gaps < SOLVED_THRESHOLD)}/{N_TEAMMATES}"
    return n_actions, memory, concentration, f"{gaps.mean():.4f}", f"{gaps.max():.4f}", solved


def benchmark_learners():
    """Measure the error in P(C) over the rounds that follow the training rounds."""
    noisy_wsls = cp.Machine.from_table([[0.95, 0.05], [0.05, 0.95]], [[[0, 1], [1, 0]]] * 2)
    machines = {f"TF{n}T": cp.strategy(f"tit-for-{n}-tat") for n in (1, 2, 3, 5)}
    machines["Win-stay-lose-shift, 5% flips"] = noisy_wsls
    machines["Parity, 10% flips"] = cp.strategy("noisy-parity-teammate")
    recorders = {label: partial(record_machine, machine) for label, machine in machines.items()}
    recorders["Q-learner, rate 0.1"] = partial(record_q_learner, 0.1)
    recorders["Average of our moves, rate 0.2"] = partial(record_moving_average_player, 0.2)
    rows = ((label, *measure_errors(record_match)) for label, record_match in recorders.items())
    print_table([f"Opponent ({N_LEARNER_RUNS} runs)", *FIT_OPTIONS], rows)


def record_machine(machine, seed):
    """Return the machine's moves against random play, and its P(C) in each round."""
    log = record_opponent(machine, ROUNDS, seed)
    return log, machine.predict(log)[:, 0]


def record_moving_average_player(rate, seed):
    """Return the moves and P(C) of a player whose P(C) is a moving average of the other's."""
    rng = np.random.default_rng(seed)
    other = rng.integers(2, size=ROUNDS)
    probabilities = [0.5]
    for cooperation in 1 - other[:-1]:
        probabilities.append((1 - rate) * probabilities[-1] + rate * cooperation)
    own = rng.random(ROUNDS) >= probabilities
    return cp.Log.from_moves([own], [other], PD, seat=1), np.array(probabilities)


def measure_errors(record_match):
    """Return, for each method, its mean error and the number of runs that it solved."""
    errors = np.empty((len(FIT_OPTIONS), N_LEARNER_RUNS))
    for seed in range(N_LEARNER_RUNS):
        log, expected = record_match(seed)
        train_log = log.take_trajectories([0], np.array([TRAIN_ROUNDS]))
        for i, options in enumerate(FIT_OPTIONS.values()):
            predictions = cp.fit(train_log, seed=seed, **options).predict(log)[:, 0]
            errors[i, seed] = abs(predictions - expected)[TRAIN_ROUNDS:].mean()
    return [f"{row.mean():.3f} ({np.count_nonzero(row < SOLVED_THRESHOLD)})" for row in errors]


SECTIONS = {
    "speed": benchmark_speed,
    "teammates": benchmark_teammates,
    "learners": benchmark_learners,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
