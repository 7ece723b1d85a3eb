"""Structural EM (Friedman, 1998) for a mixture of machines whose transition tables are learned.

Parametric EM assigns the subjects to the components, and each component's table is then improved by
hill climbing on the moves weighted by its responsibilities. The search starts with too many
components, which avoids most local optima, and prunes those that lower the penalized score.

A table is an array successors[state, own action, other's action], as in `table_search`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from counterplay.core.history_features import get_subject_indices
from counterplay.core.log import Log
from counterplay.learn.marginal_likelihood import compute_dirichlet_evidence, compute_posterior_mean
from counterplay.learn.mixture.em import (
    MIN_PROBABILITY,
    EMSettings,
    MixtureData,
    compute_responsibilities,
    normalize_log_weights,
    run_mixture_em,
)
from counterplay.learn.mixture.table_search import (
    WeightedMoves,
    compute_penalized_score,
    optimize_table,
    restart_search,
)
from counterplay.models.features import encode_joint_actions
from counterplay.utils.arrays import Floats, Ints, normalize_rows

EVIDENCE_PENALTY = 1.0
"""The complexity penalty at which the penalized score bounds the log evidence."""
MAX_COMPONENTS = 10
_COMPONENT_COST = 2.0
"""Nats of prior against each component."""
_REACTION_COST = 6.0
"""Nats of prior against any multi-state component: the search has many chances to overfit one."""
_SHARE_PSEUDO_COUNT = 1e-3
"""Lets an empty component regain subjects once its table has changed."""
_EM_TOLERANCE = 0.5
"""In nats. Tables and components are compared on differences of a nat or more."""
_MAX_EM_ITERATIONS = 40
_MAX_PRUNING_ITERATIONS = 12
"""Pruning starts next to an optimum, so fewer iterations suffice."""
_MIN_RESPONSIBILITY = 0.05
"""Hill climbing skips subjects with less weight, for speed."""
_MIN_STEP_GAIN = 1.0
_MIN_RESTART_GAIN = 10.0
"""Nats that justify another step of structural EM, and another round of restarts."""
_MAX_RESTART_ROUNDS = 3
_N_CLUSTERING_RUNS = 3
_MAX_CLUSTERING_CELLS = 256
"""Output rows times actions in the table of the initial clustering. Larger ones are too sparse."""
_MIN_SEEDING_WEIGHT = 1e-9
"""Keeps the seeding distribution defined when every subject is already fitted exactly."""


class MachineMixture(NamedTuple):
    """A fitted mixture.

    Attributes:
        tables: Each component's transition table.
        counts: Each component's expected action counts, shape (n_output_rows, n_actions).
        shares: The mixing weights, shape (n_components,).
        responsibilities: Shape (n_subjects, n_components).
        penalized_score: The variational bound on the log-likelihood, less the penalty times the
            description length, in nats.
    """

    tables: list[Ints]
    counts: list[Floats]
    shares: Floats
    responsibilities: Floats
    penalized_score: float

    @property
    def n_states(self) -> int:
        return sum(len(table) for table in self.tables)

    @property
    def is_memoryless(self) -> bool:
        return self.n_states == len(self.tables)


@dataclass(frozen=True)
class SubjectData:
    """Moves grouped into subjects, each of which belongs to one component.

    Attributes:
        moves: The encoded log.
        move_subjects: Each move's subject, shape (n_moves,).
    """

    moves: WeightedMoves
    move_subjects: Ints

    @staticmethod
    def from_log(log: Log, by_player: bool) -> SubjectData:
        """Encode `log`. A subject is a player if `by_player`, else a player in one match."""
        move_subjects = log.repeat_per_move(get_subject_indices(log, by_player))
        return SubjectData(WeightedMoves.from_log(log), move_subjects)

    @cached_property
    def n_subjects(self) -> int:
        return int(self.move_subjects.max()) + 1

    def count_actions(self, table: Ints) -> Floats:
        """Return the counts under `table`, shape (n_subjects, n_output_rows, n_actions)."""
        return self.moves.count_actions(table, self.move_subjects)

    def weight_moves(self, weights: Floats) -> WeightedMoves:
        """Return the moves with each subject's weight, from `weights` of shape (n_subjects,)."""
        return self.moves.with_weights(weights[self.move_subjects], _MIN_RESPONSIBILITY)

    def build_statistics(self, tables: Sequence[Ints]) -> MixtureData:
        """Return the statistics for EM, with a column for each component, row and action."""
        n_actions = self.moves.shape[0]
        counts = np.concatenate([self.count_actions(table) for table in tables], axis=1)
        columns = np.arange(counts.shape[1] * n_actions)
        widths = [len(table) * self.moves.n_outputs for table in tables]
        return MixtureData(
            counts=np.ascontiguousarray(counts.reshape(self.n_subjects, -1)),
            offsets=np.zeros((self.n_subjects, len(tables))),
            group=np.zeros(self.n_subjects, dtype=np.int64),
            block=np.zeros(self.n_subjects, dtype=np.int64),
            column_bounds=np.cumsum([0, *widths]),
            column_cell=columns,
            cell_distribution=columns // n_actions,
            theta_bounds=np.tile([MIN_PROBABILITY, 1.0], (len(columns), 1)),
        )


def fit_mixture(subjects: SubjectData, seed: int) -> MachineMixture:
    """Return the mixture with the highest evidence, from two initial clusterings."""
    rng = np.random.default_rng(seed)
    memoryless_table = np.zeros((1, *subjects.moves.shape), dtype=np.int64)
    clustering = _cluster_subjects(subjects, _build_memory_one_table(subjects.moves), rng)
    start = clustering._replace(tables=[memoryless_table] * len(clustering.tables))
    reactive = _update_tables(subjects, start, EVIDENCE_PENALTY)
    reactive = _run_structural_em(subjects, reactive, EVIDENCE_PENALTY)
    # A component that mistakes heterogeneity among its members for a reaction is a local optimum.
    memoryless = _cluster_subjects(subjects, memoryless_table, rng)
    memoryless = _prune_components(subjects, memoryless, EVIDENCE_PENALTY)
    return _select_best(memoryless, reactive)


def restart_tables(subjects: SubjectData, mixture: MachineMixture, seed: int) -> MachineMixture:
    """Search each component's table from random restarts, while that raises the evidence."""
    if len(mixture.tables) == 1:
        return mixture
    rng = np.random.default_rng(seed)
    for _ in range(_MAX_RESTART_ROUNDS):
        pairs = zip(mixture.tables, mixture.responsibilities.T, strict=True)
        tables = [restart_search(table, subjects.weight_moves(row), rng) for table, row in pairs]
        candidate = _fit_parameters(subjects, tables, mixture.responsibilities, EVIDENCE_PENALTY)
        candidate = _run_structural_em(subjects, candidate, EVIDENCE_PENALTY)
        if candidate.penalized_score < mixture.penalized_score + _MIN_RESTART_GAIN:
            return _select_best(mixture, candidate)
        mixture = candidate
    return mixture


def iterate_regularization_path(
    subjects: SubjectData, mixture: MachineMixture, penalties: Sequence[float]
) -> Iterator[MachineMixture]:
    """Yield `mixture`, fitted at `penalties[0]`, and a warm-started fit at each later penalty."""
    yield mixture
    for penalty in penalties[1:]:
        mixture = _fit_parameters(subjects, mixture.tables, mixture.responsibilities, penalty)
        mixture = _run_structural_em(subjects, mixture, penalty)
        yield mixture


def refit_parameters(subjects: SubjectData, mixture: MachineMixture) -> MachineMixture:
    """Fit the shares and probabilities of a `mixture` of other subjects, keeping its tables."""
    theta = compute_posterior_mean(np.concatenate(mixture.counts)).reshape(1, -1)
    statistics = subjects.build_statistics(mixture.tables)
    responsibilities, _ = compute_responsibilities(statistics, mixture.shares, theta)
    return _fit_parameters(subjects, mixture.tables, responsibilities, EVIDENCE_PENALTY)


def _fit_parameters(
    subjects: SubjectData,
    tables: list[Ints],
    responsibilities: Floats,
    penalty: float,
    max_iterations: int = _MAX_EM_ITERATIONS,
) -> MachineMixture:
    """Run parametric EM for fixed `tables`, starting with an M-step on `responsibilities`."""
    n_actions = subjects.moves.shape[0]
    statistics = subjects.build_statistics(tables)
    initial_counts = _compute_expected_counts(statistics, responsibilities, n_actions)
    shares, theta = run_mixture_em(
        statistics,
        weights=np.ones((1, subjects.n_subjects)),
        shares=normalize_rows(responsibilities.sum(axis=0, keepdims=True) + _SHARE_PSEUDO_COUNT),
        theta=compute_posterior_mean(initial_counts).reshape(1, -1),
        settings=EMSettings(_EM_TOLERANCE, max_iterations, _SHARE_PSEUDO_COUNT, 1 / n_actions),
    )
    shares = shares.ravel()
    responsibilities, _ = compute_responsibilities(statistics, shares, theta[0])

    row_counts = _compute_expected_counts(statistics, responsibilities, n_actions)
    state_offsets = np.cumsum([len(table) for table in tables[:-1]], dtype=int)
    counts = np.split(row_counts, state_offsets * subjects.moves.n_contexts)
    score = _score_assignment(responsibilities, shares, penalty)
    for table, table_counts in zip(tables, counts, strict=True):
        score += compute_penalized_score(table, table_counts, penalty)
    if any(len(table) > 1 for table in tables):
        score -= _REACTION_COST
    return MachineMixture(tables, counts, shares, responsibilities, score)


def _compute_expected_counts(
    statistics: MixtureData, responsibilities: Floats, n_actions: int
) -> Floats:
    """Return the counts of all components in turn, shape (n_output_rows, n_actions)."""
    counts = responsibilities.T @ statistics.counts
    return counts[statistics.column_component, statistics.column_cell].reshape(-1, n_actions)


def _score_assignment(responsibilities: Floats, shares: Floats, penalty: float) -> float:
    """Return the terms of the variational bound for the subjects' component labels."""
    sizes = responsibilities.sum(axis=0)
    log_likelihood = sizes @ np.log(shares)
    log_evidence = compute_dirichlet_evidence(sizes, 1.0) - _COMPONENT_COST * len(shares)
    complexity = log_likelihood - log_evidence
    return float(log_likelihood + entr(responsibilities).sum() - penalty * complexity)


def _update_tables(
    subjects: SubjectData, mixture: MachineMixture, penalty: float
) -> MachineMixture:
    """Take the structural M-step, then refit the parameters."""
    pairs = zip(mixture.tables, mixture.responsibilities.T, strict=True)
    tables = [optimize_table(table, subjects.weight_moves(row), penalty) for table, row in pairs]
    return _fit_parameters(subjects, tables, mixture.responsibilities, penalty)


def _prune_components(
    subjects: SubjectData, mixture: MachineMixture, penalty: float
) -> MachineMixture:
    """Remove each component, smallest share first, if that raises the penalized score."""
    rank = 0
    while len(mixture.tables) > max(rank, 1):
        component = int(np.argsort(mixture.shares)[rank])
        tables = mixture.tables[:component] + mixture.tables[component + 1 :]
        # A subject who belonged wholly to that component is spread evenly over the others.
        weights = np.delete(mixture.responsibilities, component, axis=1) + np.finfo(float).tiny
        candidate = _fit_parameters(
            subjects, tables, normalize_rows(weights), penalty, _MAX_PRUNING_ITERATIONS
        )
        if candidate.penalized_score > mixture.penalized_score:
            mixture = candidate
        else:
            rank += 1
    return mixture


def _run_structural_em(
    subjects: SubjectData, mixture: MachineMixture, penalty: float
) -> MachineMixture:
    """Alternate table updates and pruning until the penalized score converges."""
    while True:
        candidate = _prune_components(subjects, _update_tables(subjects, mixture, penalty), penalty)
        if candidate.penalized_score < mixture.penalized_score + _MIN_STEP_GAIN:
            return _select_best(mixture, candidate)
        mixture = candidate


def _select_best(*mixtures: MachineMixture) -> MachineMixture:
    return max(mixtures, key=lambda mixture: mixture.penalized_score)


def _cluster_subjects(
    subjects: SubjectData, table: Ints, rng: np.random.Generator
) -> MachineMixture:
    """Return the best of several EM runs in which every component has `table`."""
    tables = [table] * min(MAX_COMPONENTS, subjects.n_subjects)
    counts = subjects.count_actions(table)
    starts = (_seed_components(counts, len(tables), rng) for _ in range(_N_CLUSTERING_RUNS))
    runs = [_fit_parameters(subjects, tables, start, EVIDENCE_PENALTY) for start in starts]
    return _select_best(*runs)


def _seed_components(counts: Floats, n_components: int, rng: np.random.Generator) -> Floats:
    """Draw initial responsibilities as k-means++ does, with log-likelihood loss as the distance."""
    n_subjects = len(counts)
    log_probabilities = np.log(compute_posterior_mean(counts))
    individual_fits = (counts * log_probabilities).sum(axis=(1, 2))
    log_likelihoods = np.empty((n_components, n_subjects))
    distances = np.ones(n_subjects)
    for k in range(n_components):
        center = rng.choice(n_subjects, p=normalize_rows(distances))
        log_likelihoods[k] = np.tensordot(counts, log_probabilities[center])
        losses = individual_fits - log_likelihoods[: k + 1].max(axis=0)
        distances = np.maximum(losses, _MIN_SEEDING_WEIGHT)
    return normalize_log_weights(log_likelihoods.T)[0]


def _build_memory_one_table(moves: WeightedMoves) -> Ints:
    """Return a table with an initial state and one for each last round.

    If that has too many cells it keeps only the other's last action, or else has a single state.
    """
    for players in ("joint", "other"):
        symbols = encode_joint_actions(players, moves.shape)
        n_states = int(symbols.max()) + 2
        if n_states * moves.n_outputs <= _MAX_CLUSTERING_CELLS:
            return np.tile(1 + symbols, (n_states, 1, 1))
    return np.zeros((1, *moves.shape), dtype=np.int64)
