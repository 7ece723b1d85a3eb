"""The running time of the fit command, and the error rates of its statistical tests.

python -m benchmarks.reports [command] [report] [claims]
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support.rule_players import (
    UNREACTIVE_PEOPLE,
    add_slips,
    concatenate_logs,
    make_memory_one_rule,
    make_memoryless_rule,
    make_price_game,
    make_punisher,
    make_reciprocator,
    make_session_reciprocators,
    make_switching_rule,
    make_undercutter,
    simulate_log,
    simulate_short_matches,
    write_log_csv,
)
from support.state_followers import estimate_reaction, simulate_followers

from benchmarks.harness import LOGS, measure_process, print_table
from counterplay.analysis.change_points import detect_change_point, detect_end_game
from counterplay.analysis.dependence_test import run_dependence_test
from counterplay.analysis.permutation_test import GROUP_SIGNIFICANCE_LEVEL, run_permutation_test
from counterplay.analysis.punishment import estimate_punishment
from counterplay.core.ordinal_actions import get_ordinal_scale

AKATA_LOG = LOGS / "akata_pd.csv"
AKATA_ARGUMENTS = (AKATA_LOG, "--player", "act_gpt4")
SEEDS = range(1000, 1400)  # disjoint from the tests' seeds
SECOND_GROUP_SEED_OFFSET = 10**6


def measure_fit(*arguments, repeats, **environment):
    """Return the shortest wall time of `counterplay fit`, in seconds."""
    command = ("-m", "counterplay", "fit", *arguments)
    return min(measure_process(*command, **environment)[0] for _ in range(repeats))


def benchmark_command():
    with TemporaryDirectory() as cache_directory:
        cold_seconds = measure_fit(*AKATA_ARGUMENTS, repeats=1, NUMBA_CACHE_DIR=cache_directory)
        warm_seconds = measure_fit(*AKATA_ARGUMENTS, repeats=5, NUMBA_CACHE_DIR=cache_directory)
    rows = [("first run ever", f"{cold_seconds:.1f}"), ("later runs", f"{warm_seconds:.2f}")]
    print_table(["`fit akata_pd.csv --player act_gpt4`", "Seconds"], rows)


def measure_report(directory, name, *arguments):
    """Return a table row with the time of a fit, and the time that a report adds."""
    total_seconds = measure_fit(*arguments, "--report", Path(directory, "report.html"), repeats=2)
    fit_seconds = measure_fit(*arguments, repeats=2)
    return name, f"{fit_seconds:.2f}", f"{total_seconds - fit_seconds:.2f}"


def benchmark_report():
    long_log = simulate_log(make_reciprocator(0.3, slip=0.02), make_memoryless_rule(0.3), 1000, 200)
    with TemporaryDirectory() as directory:
        long_path = write_log_csv(long_log, Path(directory, "long.csv"))
        cases = [
            ("akata_pd.csv, one player", *AKATA_ARGUMENTS),
            ("akata_pd.csv, eight players", AKATA_LOG),
            ("200,000 rounds", long_path, "--player", "player"),
        ]
        rows = (measure_report(directory, *case) for case in cases)
        print_table(["Log", "Without a report, s", "A report adds, s"], rows)


def make_biased_reciprocator(bias):
    return make_memory_one_rule(*[0.4 * bias, 0.5 + 0.4 * bias] * 2, opening=0.3)


def run_reaction_trial(make_player, make_partner, n_matches, n_rounds, seed):
    """Each of `make_player` and `make_partner` maps the matches' random biases to a rule."""
    biases = np.random.default_rng([seed, 1]).uniform(0.05, 0.95, n_matches)
    log = simulate_log(make_player(biases), make_partner(biases), n_matches, n_rounds, seed)
    return bool(run_dependence_test(log).is_detected)


def run_short_match_trial(make_rules, seed):
    log = simulate_short_matches(make_rules, seed, continuation=2 / 3)
    return bool(run_dependence_test(log).is_detected)


def run_state_trial(persistences, column, seed):
    """Followers of a state in the column `column`. The seed selects the seats and persistence."""
    n_seats = 2 + seed % 3
    table = simulate_followers(seed, n_seats, persistences[seed // 3 % len(persistences)])
    return estimate_reaction(table.rename({"state": column})) == "yes"


def run_group_trial(forgiveness_rates, defection_rates, seed):
    """Each pair of rates has the value of the first group, then that of the second."""
    seeds = (seed, seed + SECOND_GROUP_SEED_OFFSET)
    logs = [
        simulate_log(make_reciprocator(forgiveness, 0.02), make_memoryless_rule(rate), 10, 30, s)
        for forgiveness, rate, s in zip(forgiveness_rates, defection_rates, seeds, strict=True)
    ]
    log = concatenate_logs(*logs)
    result = run_permutation_test(log, log.columns["treatment"].tolist())
    return result.p_value <= GROUP_SIGNIFICANCE_LEVEL


def run_change_trial(detect_change, player, partner, n_matches, n_rounds, seed):
    log = simulate_log(player, partner, n_matches, n_rounds, seed)
    return detect_change(log, np.zeros(log.n_moves, int)) is not None


def run_duration_trial(seed):
    player = add_slips(make_punisher(3, high=8, low=1, is_cut=lambda prices: prices < 8), 0.03, 10)
    log = simulate_log(player, make_undercutter(0.1), 2, 150, seed, make_price_game())
    if not run_dependence_test(log).is_detected:
        return False
    return estimate_punishment(log, get_ordinal_scale(log.view)).duration.value == 3


def list_trials():
    """Map each claim, its truth and a description of the log to a function of the seed."""
    copied = partial(run_reaction_trial, make_memoryless_rule, lambda _: make_reciprocator())
    confounded = partial(run_reaction_trial, make_memoryless_rule, make_memoryless_rule)
    reactive = partial(run_reaction_trial, make_biased_reciprocator, lambda _: make_reciprocator())
    change = partial(run_change_trial, detect_change_point)
    end_game = partial(run_change_trial, detect_end_game)

    stationary_player = make_memory_one_rule(0.1, 0.8, 0.3, 0.9)
    make_defector = partial(
        make_switching_rule, make_reciprocator(slip=0.02), make_memoryless_rule(0.95)
    )
    partner = make_memoryless_rule(0.3)
    switching_partner = make_switching_rule(
        make_memoryless_rule(0.1), make_memoryless_rule(0.8), 50
    )
    return {
        ("Reacts", "no", "coins facing tit-for-tat, 60 x 20"): partial(copied, 60, 20),
        ("Reacts", "no", "the same, 200 x 5"): partial(copied, 200, 5),
        ("Reacts", "no", "two coins with one bias, 60 x 20"): partial(confounded, 60, 20),
        ("Reacts", "no", "the same, 100 x 5"): partial(confounded, 100, 5),
        ("Reacts", "yes", "reciprocators facing tit-for-tat, 60 x 20"): partial(reactive, 60, 20),
        **{
            ("Reacts", "no", f"short: {name}"): partial(run_short_match_trial, make_rules)
            for name, make_rules in UNREACTIVE_PEOPLE.items()
        },
        ("Reacts", "yes", "short: reciprocators in unlike sessions"): partial(
            run_short_match_trial, make_session_reciprocators
        ),
        ("Reacts", "no", "2 to 4 seats follow a persistent state, 4 x 100"): partial(
            run_state_trial, (0.8, 0.95), "state"
        ),
        ("Reacts", "no", "the same, with independent states"): partial(
            run_state_trial, (0.0,), "state"
        ),
        ("Reacts", "no", "the same, with a persistent state in an unused column"): partial(
            run_state_trial, (0.8, 0.95), "weather"
        ),
        ("Groups differ", "no", "forgiveness 30% in both, 10 x 30 each"): partial(
            run_group_trial, (0.3, 0.3), (0.3, 0.3)
        ),
        ("Groups differ", "no", "the same, with unlike partners"): partial(
            run_group_trial, (0.3, 0.3), (0.3, 0.6)
        ),
        ("Groups differ", "yes", "forgiveness 10% and 40%"): partial(
            run_group_trial, (0.1, 0.4), (0.3, 0.3)
        ),
        ("Changes", "no", "only the partner does, 6 x 100"): partial(
            change, stationary_player, switching_partner, 6, 100
        ),
        ("Changes", "yes", "turns to defection, 1 x 100"): partial(
            change, make_defector(50), partner, 1, 100
        ),
        ("End-game", "no", "a memory-one player, 30 x 10"): partial(
            end_game, stationary_player, partner, 30, 10
        ),
        ("End-game", "yes", "defects in the last round, 30 x 10"): partial(
            end_game, make_defector(9), partner, 30, 10
        ),
        ("Punishes for 3 rounds", "yes", "10 prices, 3% slips, 2 x 150"): run_duration_trial,
    }


def benchmark_claims():
    rows = (
        (*labels, f"{np.mean([run_trial(seed) for seed in SEEDS]):.1%}")
        for labels, run_trial in list_trials().items()
    )
    print_table(["Claim", "Truth", "Log, matches x rounds", f"Claimed in {len(SEEDS)} logs"], rows)


SECTIONS = {"command": benchmark_command, "report": benchmark_report, "claims": benchmark_claims}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
