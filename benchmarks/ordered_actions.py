"""Held-out prediction of ordered actions: python -m benchmarks.ordered_actions [METHOD]"""

import sys
import time

import numpy as np
from support.ordinal_play import build_group_log

import counterplay as cp
from benchmarks.harness import LOGS, print_table
from counterplay.models.model import Score

N_FOLDS = 5
BINS = np.minimum(np.arange(21) // 4, 4)
BIN_LABELS = "0-3", "4-7", "8-11", "12-15", "16-20"


def cross_validate(method, log, groups, bins):
    """Return the held-out score of the actions' `bins`, and the CPU seconds per fit."""
    scores = []
    start_time = time.process_time()
    for fold in range(N_FOLDS):
        is_held_out = groups % N_FOLDS == fold
        model = cp.fit(log.take_trajectories(~is_held_out), method=method)
        test_log = log.take_trajectories(is_held_out)
        probabilities = model.predict(test_log) @ np.eye(bins.max() + 1)[bins]
        scores.append(Score.from_probabilities(probabilities, bins[test_log.chosen]))
    return Score.from_scores(scores), (time.process_time() - start_time) / N_FOLDS


def iterate_rows(method):
    contributions = cp.read_log(LOGS / "public_goods.xlsx", table="DiffTreatments")
    moves = contributions.chosen.reshape(contributions.n_matches, contributions.n_seats, -1)
    binned = build_group_log(BINS[moves], BIN_LABELS)
    responses = cp.read_log(
        LOGS / "ultimatum.csv", actions=["offer", "response"], players="subject", sequential=True
    ).select(seat=1)
    for name, log, groups, bins in (
        ("Public goods, 21 levels summed into 5 bins", contributions, contributions.match, BINS),
        ("Public goods, fitted in 5 bins", binned, binned.match, np.arange(5)),
        ("Ultimatum", responses, responses.player.astype(int), np.arange(2)),
    ):
        score, seconds = cross_validate(method, log, groups, bins)
        yield name, f"{score.log_loss:.3f}", f"{score.accuracy:.3f}", f"{seconds:.1f}"


if __name__ == "__main__":
    rows = iterate_rows(sys.argv[1] if len(sys.argv) > 1 else "auto")
    print_table(["Log", "Log-loss", "Accuracy", "CPU seconds a fit"], rows)
