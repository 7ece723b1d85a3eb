"""Grouped k-fold cross-validation. Each fold is predicted by a new fit to the other folds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.models.machine import Machine
from counterplay.models.model import Model, Score
from counterplay.utils import parallel, progress
from counterplay.utils.arrays import Bools, Ints, rank_dense

N_FOLDS = 5
MANY_PLAYERS = 10
"""From this number of players, a log is treated as a sample of people."""
_MIN_PARALLEL_MOVES = 5_000
"""Shorter logs spend their time in Python, which threads do not speed up."""


def choose_fold_unit(log: Log) -> Literal["player", "match", "time"]:
    """Return what to hold out: players if there are many, else matches, else spans of rounds."""
    if len(log.players) >= MANY_PLAYERS:
        return "player"
    return "match" if log.n_matches >= N_FOLDS else "time"


def assign_folds(log: Log) -> Ints:
    """Return the fold of each move."""
    unit = choose_fold_unit(log)
    if unit == "time":
        return log.rounds * N_FOLDS // log.repeat_per_move(log.lengths)
    groups = log.player_indices if unit == "player" else rank_dense(log.match)
    if unit == "player" and log.observations:
        # A player's moves are the inputs of the rest of their group.
        components = _find_components(log.player_indices, rank_dense(log.match))
        groups = components if components.max() + 1 >= N_FOLDS else groups
    return log.repeat_per_move(groups % N_FOLDS)


def _find_components(players: Ints, matches: Ints) -> Ints:
    """Number the trajectories' connected components, given the player and the match of each."""
    labels = players
    while True:
        previous_labels = labels
        for links in (matches, players):
            minima = np.full(links.max() + 1, len(labels))
            np.minimum.at(minima, links, labels)
            labels = minima[links]
        if (labels == previous_labels).all():
            return rank_dense(labels)


def cross_validate(fit_model: Callable[[Log], Model], log: Log) -> Score | None:
    """Return the pooled held-out score of `fit_model`, or None if `log` is too short to split."""
    folds = assign_folds(log)
    is_observed = log.chosen != MISSING
    masks = (folds == fold for fold in range(N_FOLDS))
    test_masks = [mask for mask in masks if is_observed[mask].any() and is_observed[~mask].any()]
    if not test_masks:
        return None
    score_fold = _score_rounds if choose_fold_unit(log) == "time" else _score_trajectories
    scores = parallel.map_in_threads(
        lambda is_test: score_fold(fit_model, log, is_test),
        test_masks,
        parallel=log.n_moves > _MIN_PARALLEL_MOVES,
    )
    return Score.from_scores(list(progress.track_items(scores, "Holding out", len(test_masks))))


def _score_trajectories(fit_model: Callable[[Log], Model], log: Log, is_test: Bools) -> Score:
    is_test_trajectory = is_test[log.offsets[:-1]]
    model = fit_model(log.take_trajectories(~is_test_trajectory))
    return model.score(log.take_trajectories(is_test_trajectory))


def _score_rounds(fit_model: Callable[[Log], Model], log: Log, is_test: Bools) -> Score:
    model = fit_model(_remove_moves(log, is_test))
    if isinstance(model, Machine):
        # The cuts created spurious match starts, so every initial state must stay possible.
        model = replace(model, opening=(model.opening + 1 / model.n_states) / 2)
    forecast = model.compute_forecast(log)
    return Score.from_probabilities(forecast.probabilities[is_test], forecast.chosen[is_test])


def _remove_moves(log: Log, is_removed: Bools) -> Log:
    """Cut moves out of `log`. The moves after each cut form a new trajectory."""
    is_kept = ~is_removed
    is_start = np.r_[True, is_removed[:-1]]
    is_start[log.offsets[:-1]] = True
    start_indices = np.flatnonzero(is_start & is_kept)
    trajectories = np.searchsorted(log.offsets, start_indices, side="right") - 1
    lengths = np.diff(np.flatnonzero(is_start[is_kept]), append=np.count_nonzero(is_kept))
    return log.take_trajectories(trajectories, lengths, start_indices)
