"""`shares`: the strategy frequency estimation method of Dal Bó and Fréchette (2011)."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Literal

import numpy as np

from counterplay.core.clusters import (
    NO_CLUSTERS,
    Clusters,
    ColumnNames,
    is_nested,
    resolve_clusters,
    split_column_names,
)
from counterplay.core.log import Log, require_log
from counterplay.core.projection import ObservationSpace
from counterplay.learn.mixture.missing_data import drop_unobserved_trajectories
from counterplay.models.classic_strategies import list_classics
from counterplay.models.machine import Machine
from counterplay.models.population import Population
from counterplay.strategy_frequency.candidates import (
    CandidateStrategy,
    Strategies,
    build_candidates,
)
from counterplay.strategy_frequency.groups import GroupShares, summarize_groups
from counterplay.strategy_frequency.likelihood import MixtureLikelihood
from counterplay.strategy_frequency.model_comparison import fit_half_distance, select_candidates
from counterplay.strategy_frequency.optimization import fit_blocks
from counterplay.strategy_frequency.results import Shares
from counterplay.strategy_frequency.subjects import SubjectTable, assign_groups, assign_subjects
from counterplay.strategy_frequency.trembles import list_half_distances
from counterplay.strategy_frequency.uncertainty import (
    compute_analytic_uncertainty,
    compute_bootstrap_uncertainty,
)
from counterplay.utils.arrays import rank_dense
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count, format_list
from counterplay.utils.validation import make_unknown_name_error, validate_int

MAX_REPLICATES = 100_000
_MIN_ASYMPTOTIC_SUBJECTS = 10
"""A smaller group gets a note, because errors and tests are asymptotic."""
_MAX_NAMING_MOVES = 10_000
"""The sample on which discovered types are compared with classic strategies."""
_MIN_NAMING_AGREEMENT = 0.95
"""A type is "like" a classic strategy that plays the type's modal action this often."""


def shares(
    log: Log,
    strategies: Strategies | None = None,
    by: str | Sequence[str] | None = None,
    *,
    cluster: ColumnNames = None,
    tremble: Literal["shared", "group", "strategy"] = "group",
    estimate: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    select: Literal["aic", "bic"] | None = None,
    bootstrap: int = 0,
    per: Literal["player", "match"] | None = None,
    seed: int = 0,
) -> Shares:
    """Estimate the share of subjects who follow each strategy, by maximum likelihood.

    Subjects and groups whose moves are all missing are excluded, with a note in the result.
    Several names may be given as a sequence or as one comma-separated string.

    Args:
        log: The recorded play. If the seats differ, even by their turns, it must hold only one.
        strategies: Names or machines, or a dict of them. By default they are discovered. In a
            general game, each responds to its own projection.
        by: Columns whose values define the groups, such as a treatment.
        cluster: Columns that identify a session or matching group, whose subjects may be alike.
            By default the log's own, or else its fixed groups of three or more players. "none"
            treats subjects as independent.
        tremble: One for all groups, one for each group, or one for each strategy in each group.
        estimate: The listed strategies whose mixing probabilities are to be estimated.
        covariates: Columns on which a subject's strategy depends, by a multinomial logit.
        select: Remove strategies by backward elimination on this information criterion.
        bootstrap: The number of resamplings of subjects and clusters. 0 gives analytic errors.
        per: The unit that keeps one strategy: a player, or a player in one match. By default the
            player, unless the log has only one.
        seed: The seed of the random starts, the bootstrap and the discovery of types.

    Returns:
        The estimates for each group, with methods to test, tabulate and export them.

    Raises:
        InputError: If an option, a strategy or a column is invalid, or every move is missing.
    """
    require_log(log)
    criterion = str(select).lower() if select else None
    _validate_choice("tremble", tremble, ["shared", "group", "strategy"])
    _validate_choice("criterion", criterion, ["aic", "bic"])
    _validate_choice("kind of subject", per, ["player", "match"])
    seed = validate_int("seed", seed)
    if bootstrap:
        validate_int("bootstrap", bootstrap, 2, MAX_REPLICATES)
    observed_log = drop_unobserved_trajectories(log)
    if not observed_log.symmetric and len(observed_log.seats) > 1:
        raise InputError("The seats of this game differ. Choose one: --seat, or log.select(seat=0)")

    notes = []
    by_player = per == "player" if per else len(observed_log.players) > 1
    if not by_player and not per:
        notes.append("The log names one player, so each match counts as a subject.")
    by = split_column_names(by)
    subjects = SubjectTable.from_log(observed_log, by, split_column_names(covariates), by_player)
    min_group_size = int(np.bincount(subjects.group).min())
    if min_group_size < _MIN_ASYMPTOTIC_SUBJECTS:
        size = format_count(min_group_size, "subject")
        notes.append(f"With as few as {size}, errors and tests are rough.")
    clusters = _resolve_subject_clusters(observed_log, cluster, by, subjects)
    subject_clusters = clusters.indices[subjects.first_trajectories] if clusters else None
    if observed_log is not log:
        notes += _describe_exclusions(log, subjects, by, by_player)

    discovered = None
    if strategies is None:
        discovered = _discover_types(observed_log, seed)
        strategies = _name_types(discovered.types, observed_log.sample_moves(_MAX_NAMING_MOVES))
    move_subjects = observed_log.repeat_per_move(subjects.trajectory_subject)
    candidates = build_candidates(
        strategies, split_column_names(estimate), observed_log, move_subjects
    )

    def build_likelihood(subset: list[CandidateStrategy]) -> MixtureLikelihood:
        block = np.zeros_like(subjects.group) if tremble == "shared" else subjects.group
        return MixtureLikelihood.from_candidates(
            subset, subjects.design, subjects.group, block, tremble == "strategy", subject_clusters
        )

    space = ObservationSpace.from_log(observed_log)
    if log.observations:
        half_distances = list_half_distances(space.own)
        candidates = fit_half_distance(candidates, build_likelihood, half_distances, seed)
    if half_distance := candidates[0].half_distance:
        notes.append(
            f"Trembles fall near the prescribed action: their probability halves with every "
            f"{half_distance:.2g} of distance. Errors, tests, AIC and BIC take that as given."
        )
    if criterion:
        selected = select_candidates(candidates, build_likelihood, criterion, seed)
        dropped = [candidate.name for candidate in candidates if candidate not in selected]
        if dropped:
            notes.append(f"{criterion.upper()} dropped {format_list(dropped, len(dropped))}.")
        candidates = selected

    likelihood = build_likelihood(candidates)
    fits = fit_blocks(likelihood, seed)
    uncertainties = [
        compute_bootstrap_uncertainty(fit, bootstrap, [seed, block])
        if bootstrap
        else compute_analytic_uncertainty(fit)
        for block, fit in enumerate(fits)
    ]
    groups = summarize_groups(fits, uncertainties, candidates, subjects)
    return Shares(
        groups=groups,
        strategies={candidate.name: candidate.machine for candidate in candidates},
        notes=(*notes, *_list_caveats(groups, is_discovered=discovered is not None)),
        bootstrap=bootstrap,
        clusters=clusters,
        discovered=discovered,
        half_distance=half_distance,
        _space=space,
        _fits=tuple(fits),
        _likelihood=likelihood,
        _seed=seed,
    )


def _validate_choice(name: str, value: str | None, choices: list[str]) -> None:
    if value is not None and value not in choices:
        raise make_unknown_name_error(name, str(value), choices)


def _resolve_subject_clusters(
    log: Log, cluster: ColumnNames, by: Sequence[str], subjects: SubjectTable
) -> Clusters | None:
    """Return the clusters that contain the subjects, or None if the subjects are independent."""
    clusters = resolve_clusters(log, cluster, by)
    if not clusters.columns:
        return None if cluster or log.cluster_columns else _cluster_by_match(log, subjects)
    if is_nested(subjects.trajectory_subject, clusters.indices):
        return clusters
    if not cluster:
        return None
    raise InputError(
        f"{format_list(clusters.columns)} changes between a player's matches, but a subject must "
        f"be in one cluster. Use --per match, another column, or --cluster {NO_CLUSTERS}"
    )


def _cluster_by_match(log: Log, subjects: SubjectTable) -> Clusters | None:
    """Return the matches of a game for three or more, if several of them each hold subjects."""
    n_subjects = len(subjects.names)
    if log.n_seats > 2 and 1 < log.n_matches < n_subjects == len(log.lengths):
        return Clusters(rank_dense(log.match), "match")
    return None


def _describe_exclusions(
    log: Log, subjects: SubjectTable, by: Sequence[str], by_player: bool
) -> list[str]:
    """Return notes on the subjects and groups of `log` that `subjects` lacks."""
    trajectory_group, group_names = assign_groups(log, by)
    first_trajectories, _ = assign_subjects(log, trajectory_group, by_player)
    n_excluded = len(first_trajectories) - len(subjects.names)
    empty_groups = [repr(name) for name in group_names if name not in subjects.group_names]
    notes = []
    if n_excluded:
        notes.append(f"Excluded {format_count(n_excluded, 'subject')} whose moves are all missing.")
    if empty_groups:
        notes.append(
            f"Excluded {format_count(len(empty_groups), 'group')} with no observed move: "
            f"{format_list(empty_groups)}."
        )
    return notes


def _list_caveats(groups: Sequence[GroupShares], is_discovered: bool) -> list[str]:
    notes = []
    if any(group.indistinguishable for group in groups):
        notes.append("Strategies joined by + fit every subject of that group equally well.")
    unreplicated_groups = [group.group or "the log" for group in groups if group.clusters == 1]
    if unreplicated_groups:
        notes.append(
            f"With a single cluster, the errors of {format_list(unreplicated_groups)} treat "
            "subjects as independent, and hold for that cluster only."
        )
    if is_discovered:
        notes.append(
            "The types were found in this log. Errors, tests, AIC and BIC take them as given."
        )
    return notes


def _discover_types(log: Log, seed: int) -> Population:
    # The learners import SciPy.
    if not log.observations:
        from counterplay.learn.mixture.component_selection import fit_population

        return fit_population(log, seed)
    from counterplay.learn.description import describe_model
    from counterplay.learn.selection.default_method import fit_best_model

    model = describe_model(fit_best_model(log, seed), log)
    return model if isinstance(model, Population) else Population((model,), np.ones(1))


def _name_types(types: Sequence[Machine], log: Log) -> dict[str, Machine]:
    """Key each type by its name if that is unique, else by a letter and any similar strategy."""
    name_counts = Counter(machine.name for machine in types)
    by_name = {}
    for letter, machine in zip(ascii_uppercase, types, strict=False):
        if machine.name and name_counts[machine.name] == 1:
            by_name[machine.name] = machine
        elif not machine.description and (similar_name := _find_similar_classic(machine, log)):
            by_name[f"type {letter}, like {similar_name}"] = machine
        else:
            by_name[f"type {letter}"] = machine
    return by_name


def _find_similar_classic(machine: Machine, log: Log) -> str | None:
    modal_actions = machine.compute_forecast(log).probabilities.argmax(axis=1)
    modal_indices = np.arange(log.n_moves), modal_actions
    agreements = {
        classic.name: classic.compute_forecast(log).probabilities[modal_indices].mean()
        for classic in list_classics(log.view, machine.n_states)
    }
    nearest = max(agreements, key=agreements.__getitem__)
    return nearest if agreements[nearest] >= _MIN_NAMING_AGREEMENT else None
