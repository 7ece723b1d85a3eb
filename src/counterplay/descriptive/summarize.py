"""The first tables of an experimental paper, after Dal Bó and Fréchette (2011)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from counterplay.core.clusters import (
    FIXED_GROUP,
    Clusters,
    ColumnNames,
    detect_fixed_groups,
    resolve_clusters,
    split_column_names,
)
from counterplay.core.history_features import get_subject_indices, rank_contexts
from counterplay.core.log import MISSING, Log, require_log
from counterplay.descriptive.binning import Bins, make_geometric_bins, make_uniform_bins
from counterplay.descriptive.conditions import classify_observed_moves, classify_states
from counterplay.descriptive.estimation import Sample, count_units
from counterplay.descriptive.outcomes import Outcomes, define_outcomes
from counterplay.descriptive.results import LogSummary
from counterplay.descriptive.supergames import number_supergames
from counterplay.descriptive.tables import (
    GroupSummary,
    OutcomeTables,
    Panel,
    tabulate_overview,
    tabulate_rounds,
    tabulate_supergames,
)
from counterplay.strategy_frequency.subjects import MAX_GROUPS, assign_groups
from counterplay.utils.arrays import Ints, rank_dense
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import find_column
from counterplay.utils.text_format import format_count, format_list

_MAX_SERIES_LENGTH = 500
"""A chart cannot resolve more points."""
_MAX_PRINTED_ROWS = 10
_MAX_LISTED_GROUPS = 6


class _Resolution(NamedTuple):
    supergames: Bins
    rounds: Bins


class _Part(NamedTuple):
    """The moves of one group in one seat."""

    group: str | None
    seat: int | None
    outcomes: Outcomes
    panel: Panel
    fallback_unit: str | None
    """The unit that replaces the clusters, if the group has only one."""


def summarize_log(
    log: Log, by: ColumnNames = None, cluster: ColumnNames = None, *, supergame: str | None = None
) -> LogSummary:
    """Tabulate cooperation, the mean action, or each action's share.

    Args:
        log: The recorded play. If it has intended moves, those are tabulated.
        by: The column or columns whose values make the groups, such as "treatment" or "player".
        cluster: The columns that identify a session or matching group, or "none". By default,
            the log's.
        supergame: The column that numbers each player's matches. By default the log's, and
            otherwise their order.

    Returns:
        For each group: means overall, by supergame, by round, by state and by the moves that the
        player had seen, and trends. Each has a clustered standard error and a 95% interval.

    Raises:
        InputError: A column is unknown or unsuitable, or every move is missing.
    """
    log = require_log(log)
    if (log.chosen == MISSING).all():
        raise InputError("Every move of the log is missing, so there is nothing to summarize")
    if not find_column("player", log.columns):
        log = replace(log, columns={**log.columns, "player": log.player})
    by_columns = split_column_names(by)
    groups, group_names = assign_groups(log, by_columns)
    if len(group_names) > MAX_GROUPS:
        raise InputError(
            f"{format_list(by_columns)} makes {len(group_names):,} groups; "
            f"the limit is {MAX_GROUPS}"
        )
    clusters = resolve_clusters(log, cluster, by_columns)
    subjects = rank_contexts(groups, get_subject_indices(log))
    has_one_player_per_group = subjects.max() + 1 == len(group_names)
    # The same few names in every match of a larger game are those of seats or of agents.
    has_one_team = not cluster and log.n_seats > 2 and len(log.players) <= log.n_seats
    if not clusters.columns and (has_one_player_per_group or has_one_team):
        clusters = Clusters(rank_dense(log.match), "match")
    supergames = number_supergames(log, subjects, supergame)
    parts = list(_split_log(log, groups, group_names, subjects, clusters, supergames.numbers))

    first = int(supergames.numbers.min())
    last = int(supergames.numbers.max())
    n_rounds = int(log.lengths.max())
    detailed = _Resolution(
        make_uniform_bins(first, last, _MAX_SERIES_LENGTH),
        make_uniform_bins(1, n_rounds, _MAX_SERIES_LENGTH),
    )
    printed = _Resolution(
        make_uniform_bins(first, last, _MAX_PRINTED_ROWS),
        make_geometric_bins(n_rounds, _MAX_PRINTED_ROWS),
    )
    summaries: list[GroupSummary] = []
    printed_summaries: list[GroupSummary] = []
    for part in parts:
        tables = tabulate_overview(part.panel, part.outcomes)
        tables |= tabulate_supergames(part.panel, part.outcomes, detailed.supergames)
        tables |= tabulate_rounds(part.panel, part.outcomes, detailed.rounds)
        summaries += _split_outcomes(part, tables)
        if printed.supergames.labels != detailed.supergames.labels:
            tables |= tabulate_supergames(part.panel, part.outcomes, printed.supergames)
        if printed.rounds.labels != detailed.rounds.labels:
            tables |= tabulate_rounds(part.panel, part.outcomes, printed.rounds)
        printed_summaries += _split_outcomes(part, tables)
    notes = _list_notes(log, parts, group_names, clusters)
    return LogSummary(
        tuple(summaries),
        tuple(by_columns),
        clusters,
        supergames.column,
        notes,
        tuple(printed_summaries),
    )


def _split_log(
    log: Log,
    groups: Ints,
    group_names: list[str | None],
    subjects: Ints,
    clusters: Clusters,
    supergames: Ints,
) -> Iterator[_Part]:
    """Yield the parts that have moves. Each array has shape (n_trajectories,)."""
    fixed_groups = detect_fixed_groups(log) if clusters.columns else None
    for seat_log in log.split_by_view():
        seat = None if log.symmetric else seat_log.seats[0]
        seat_trajectories = np.flatnonzero(np.isin(log.seat, seat_log.seats))
        move_trajectories = seat_log.repeat_per_move(seat_trajectories)
        outcomes = define_outcomes(seat_log)
        conditions = classify_observed_moves(seat_log)
        states = classify_states(seat_log)
        state_indices = seat_log.get_observations().states
        rounds = seat_log.rounds + 1
        move_groups = np.where(seat_log.chosen == MISSING, MISSING, groups[move_trajectories])
        for index, name in enumerate(group_names):
            moves = np.flatnonzero(move_groups == index)
            if not len(moves):
                continue
            trajectories = move_trajectories[moves]
            sample, fallback_unit = _build_sample(
                seat_log.chosen[moves],
                subjects[trajectories],
                clusters.indices[trajectories],
                log.match[trajectories],
                fixed_groups.indices[trajectories] if fixed_groups else None,
            )
            panel = Panel(
                sample,
                trajectories,
                supergames[trajectories],
                rounds[moves],
                conditions.select_moves(moves),
                states.select_moves(moves),
                state_indices[moves],
            )
            yield _Part(name, seat, outcomes, panel, fallback_unit)


def _build_sample(
    actions: Ints, subjects: Ints, clusters: Ints, matches: Ints, fixed_groups: Ints | None
) -> tuple[Sample, str | None]:
    """Return the sample, and the unit that replaces `clusters` if there is only one."""
    cluster_count = count_units(clusters)
    if fixed_groups is not None and count_units(fixed_groups) > cluster_count:
        if cluster_count > 1:
            return Sample(actions, subjects, clusters, fixed_groups), None
        return Sample(actions, subjects, fixed_groups, subjects), FIXED_GROUP
    divides_subjects = count_units(subjects) > cluster_count
    subclusters = subjects if divides_subjects else matches
    if cluster_count > 1 or count_units(matches) == 1:
        return Sample(actions, subjects, clusters, subclusters), None
    unit = "subject" if divides_subjects else "match"
    return Sample(actions, subjects, subclusters, matches), unit


def _split_outcomes(part: _Part, tables: OutcomeTables) -> Iterator[GroupSummary]:
    seat = None if part.seat is None else f"seat {part.seat}"
    for index, outcome in enumerate(part.outcomes.names):
        words = [part.group, seat, outcome if len(part.outcomes.names) > 1 else None]
        title = ", ".join(word for word in words if word is not None)
        outcome_tables = {
            name: {label: statistics[index] for label, statistics in table.items()}
            for name, table in tables.items()
        }
        yield GroupSummary(
            title or "all",
            part.group,
            part.seat,
            outcome,
            memory_one_title=part.panel.conditions.title,
            **outcome_tables,
        )


def _list_notes(
    log: Log, parts: list[_Part], group_names: list[str | None], clusters: Clusters
) -> tuple[str, ...]:
    notes = [part.outcomes.note for part in parts if part.outcomes.note]
    for unit in (FIXED_GROUP, "subject", "match"):
        names = [part.group for part in parts if part.fallback_unit == unit]
        if names:
            scope = _format_scope(names)
            notes.append(
                f"There is only one {clusters.unit} in {scope}. Its errors and its count of "
                f"clusters are by {unit}, and do not allow for differences between "
                f"{clusters.plural_unit}."
            )
    if missing_count := int(np.count_nonzero(log.chosen == MISSING)):
        notes.append(f"Left out: {format_count(missing_count, 'missing move')}.")
    observed_names = {part.group for part in parts}
    if empty_names := [name for name in group_names if name not in observed_names]:
        notes.append(f"Every move is missing in {_format_scope(empty_names)}.")
    if (log.chosen != log.played)[log.chosen != MISSING].any():
        notes.append("Means are of intended moves. The previous round's moves are as realized.")
    return tuple(dict.fromkeys(notes))


def _format_scope(group_names: list[str | None]) -> str:
    names = list(dict.fromkeys(group_names))
    if names == [None]:
        return "the log"
    return ("each of " if len(names) > 1 else "") + format_list(names, _MAX_LISTED_GROUPS)
