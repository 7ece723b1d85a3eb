"""Selection of the number and size of a population's types, by cost-complexity pruning.

As for decision trees (Breiman et al., 1984), one complexity penalty sets both. The evidence
corresponds to a penalty of 1, and cross-validation over subjects raises it by the
one-standard-error rule.
"""

from typing import NamedTuple

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.history_features import get_subject_indices
from counterplay.core.log import MISSING, Log
from counterplay.learn.encoding import to_machine_outputs
from counterplay.learn.identification import identify_machine
from counterplay.learn.marginal_likelihood import partition_emissions
from counterplay.learn.mixture.history_logit_fit import fit_subject_effects
from counterplay.learn.mixture.missing_data import drop_unobserved_trajectories
from counterplay.learn.mixture.structural_em import (
    EVIDENCE_PENALTY,
    MachineMixture,
    SubjectData,
    fit_mixture,
    iterate_regularization_path,
    refit_parameters,
    restart_tables,
)
from counterplay.models.machine import Machine
from counterplay.models.minimization import minimize_machine
from counterplay.models.population import Population
from counterplay.utils import progress
from counterplay.utils.arrays import Floats, Ints

_PENALTIES = EVIDENCE_PENALTY, 2.0, 4.0
_N_FOLDS = 3
_MIN_CROSS_VALIDATION_SUBJECTS = 30
"""With fewer, a held-out subject may be of a type that no training subject has."""
_MAX_SEARCH_MOVES = 40_000
"""Tables are searched on a sample. Shares and probabilities are fitted to the full log."""
_MIN_SAMPLED_PLAYERS = 200
_MEMBERSHIP_THRESHOLD = 0.5
"""A type is named from the moves of the subjects with at least this responsibility."""


class MixtureSearchResult(NamedTuple):
    """The mixture with the highest evidence on a sample of a log.

    Attributes:
        sample: The moves that were searched.
        by_player: Whether a subject is a player, or else a player in one match.
        mixture: The fit at the evidence's penalty.
    """

    sample: Log
    by_player: bool
    mixture: MachineMixture


def fit_population(log: Log, seed: int = 0) -> Population:
    """Learn a mixture of machines from pooled play.

    Args:
        log: The moves of several players or matches.
        seed: The seed of the initial clusterings, the restarts and the folds.

    Returns:
        The types in descending order of share, with the fitted persistence and habits.
    """
    return build_population(search_mixture(log, seed), log, seed)


def search_mixture(log: Log, seed: int) -> MixtureSearchResult:
    """Maximize the evidence, with players and then with matches as the subjects.

    One name may stand for many people, and one person may change type between matches.
    """
    sample = _sample_log(drop_unobserved_trajectories(log))
    has_repeated_players = 1 < len(sample.players) < len(sample.lengths)
    options = (True, False) if has_repeated_players else (False,)
    subjects = {by_player: SubjectData.from_log(sample, by_player) for by_player in options}
    mixtures = {by_player: fit_mixture(subjects[by_player], seed) for by_player in options}
    best = max(options, key=lambda by_player: mixtures[by_player].penalized_score)
    return MixtureSearchResult(sample, best, restart_tables(subjects[best], mixtures[best], seed))


def build_population(result: MixtureSearchResult, log: Log, seed: int) -> Population:
    """Select the penalty, refit the parameters on all of `log`, and name the types."""
    log = drop_unobserved_trajectories(log)
    subjects = SubjectData.from_log(log, result.by_player)
    mixture = refit_parameters(subjects, _select_mixture(result, seed))
    trajectory_weights = mixture.responsibilities[subjects.move_subjects[log.offsets[:-1]]]
    types = []
    for machine, weights in zip(_build_types(mixture, log.view), trajectory_weights.T, strict=True):
        members = log.take_trajectories(weights >= min(_MEMBERSHIP_THRESHOLD, weights.max()))
        types.append(identify_machine(machine.with_usage(members), members))
    order = np.argsort(-mixture.shares, kind="stable")
    population = Population(tuple(types[k] for k in order), mixture.shares[order])
    return fit_subject_effects(population, result.sample)


def _select_mixture(result: MixtureSearchResult, seed: int) -> MachineMixture:
    """Return the simplest mixture whose held-out score is within a standard error of the best."""
    subjects = SubjectData.from_log(result.sample, result.by_player)
    if result.mixture.is_memoryless or subjects.n_subjects < _MIN_CROSS_VALIDATION_SUBJECTS:
        return result.mixture
    # The evidence on all subjects has already decided between one type and several.
    path = [
        mixture
        for mixture in iterate_regularization_path(subjects, result.mixture, _PENALTIES)
        if mixture is result.mixture or len(mixture.tables) > 1
    ]
    if len({mixture.n_states for mixture in path}) == 1:
        return result.mixture
    scores = _cross_validate_path(result, subjects, _PENALTIES[: len(path)], seed)
    losses = scores[scores.sum(axis=1).argmax()] - scores
    standard_errors = losses.std(axis=1) * np.sqrt(subjects.n_subjects)
    return path[np.flatnonzero(losses.sum(axis=1) <= standard_errors)[-1]]


def _cross_validate_path(
    result: MixtureSearchResult, subjects: SubjectData, penalties: tuple[float, ...], seed: int
) -> Floats:
    """Return the held-out log-likelihoods, shape (n_penalties, n_subjects)."""
    log = result.sample
    subject_folds = np.random.default_rng(seed).permutation(subjects.n_subjects) % _N_FOLDS
    trajectory_subjects = subjects.move_subjects[log.offsets[:-1]]
    scores = np.zeros((len(penalties), subjects.n_subjects))
    for fold in progress.track_items(range(_N_FOLDS), "Finding types", _N_FOLDS):
        is_held_out = subject_folds[trajectory_subjects] == fold
        train_log = log.take_trajectories(~is_held_out)
        test_log = log.take_trajectories(is_held_out)
        test_subjects = test_log.repeat_per_move(trajectory_subjects[is_held_out])
        train_subjects = SubjectData.from_log(train_log, result.by_player)
        start = fit_mixture(train_subjects, seed)
        for i, mixture in enumerate(iterate_regularization_path(train_subjects, start, penalties)):
            population = Population(_build_types(mixture, log.view), mixture.shares)
            move_scores = _score_moves(fit_subject_effects(population, train_log), test_log)
            scores[i] += np.bincount(test_subjects, move_scores, subjects.n_subjects)
    return scores


def _score_moves(population: Population, log: Log) -> Floats:
    """Return each move's log predictive probability, or 0 where the move is missing."""
    probabilities = population.compute_forecast(log).probabilities
    log_probabilities = np.log(probabilities[np.arange(log.n_moves), log.chosen])
    return np.where(log.chosen == MISSING, 0.0, log_probabilities)


def _build_types(mixture: MachineMixture, view: SeatView) -> tuple[Machine, ...]:
    pairs = zip(mixture.tables, mixture.counts, strict=True)
    return tuple(_build_machine(table, counts, view) for table, counts in pairs)


def _build_machine(table: Ints, counts: Floats, view: SeatView) -> Machine:
    """Return the minimal machine in which all nearly deterministic states have one slip rate."""
    partition = partition_emissions(counts)
    outputs = to_machine_outputs(partition.compute_outputs(counts), view, counts)
    machine = Machine.from_table(outputs, table, view=view)
    slip = partition.slip if partition.is_pure.any() else None
    return minimize_machine(machine.with_metadata(slip=slip))


def _sample_log(log: Log) -> Log:
    """Subsample players before moves, so that each player keeps enough moves to be classified."""
    stride = min(log.n_moves // _MAX_SEARCH_MOVES, len(log.players) // _MIN_SAMPLED_PLAYERS)
    if stride > 1:
        is_sampled = np.random.default_rng(0).permutation(len(log.players)) % stride == 0
        log = log.take_trajectories(is_sampled[get_subject_indices(log)])
    return log.sample_moves(_MAX_SEARCH_MOVES)
