"""Recovery of what a player in a group responds to: python -m benchmarks.projections [SEED] [N]"""

import sys
import time

from support.planted_rules import (
    BINARY,
    RULES,
    has_equivalent_inputs,
    has_planted_inputs,
    make_game,
    simulate_rule,
)

import counterplay as cp
from benchmarks.harness import print_table

GROUP_SIZES = 3, 4, 5, 6


def count_recoveries(name, seeds, is_reactive):
    n_recovered = 0
    n_equivalent = 0
    for seed in seeds:
        log = simulate_rule(name, GROUP_SIZES[seed % len(GROUP_SIZES)], seed, is_reactive)
        log = log.select(seat=0)
        model = cp.fit(log)
        n_recovered += has_planted_inputs(model, name)
        n_equivalent += has_equivalent_inputs(model, name, log)
    text = f"{n_recovered + n_equivalent} of {len(seeds)}"
    return f"{text} ({n_equivalent} equivalent)" if n_equivalent else text


def count_false_reactions(seeds):
    """Fit one of a group who all follow only the state, so that their moves predict its own."""
    n_reacting = 0
    for seed in seeds:
        game = make_game(GROUP_SIZES[seed % len(GROUP_SIZES)], BINARY)
        players = [RULES["state"].build_machine(game, seat) for seat in range(game.n_seats)]
        log = cp.play_match(players, game, rounds=600, seed=seed).log
        n_reacting += not has_planted_inputs(cp.fit(log, seat=0), "state")
    return n_reacting


def iterate_rows(seeds):
    for name in RULES:
        start_time = time.process_time()
        counts = [count_recoveries(name, seeds, is_reactive) for is_reactive in (False, True)]
        yield name, *counts, f"{(time.process_time() - start_time) / (2 * len(seeds)):.2f}"


if __name__ == "__main__":
    first_seed = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000
    n_seeds = int(sys.argv[2]) if len(sys.argv) > 2 else 20
    rows = iterate_rows(range(first_seed, first_seed + n_seeds))
    print_table(["Rule", "Random others", "Reactive others", "CPU seconds a fit"], rows)
    seeds = range(first_seed, first_seed + 10 * n_seeds)
    print(f"Followers of the state said to react: {count_false_reactions(seeds)} of {len(seeds)}")
