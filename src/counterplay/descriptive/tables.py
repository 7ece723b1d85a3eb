"""The descriptive tables of one group of players."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from counterplay.core.history_features import rank_contexts
from counterplay.core.log import MISSING
from counterplay.descriptive.binning import Bins
from counterplay.descriptive.conditions import Conditions
from counterplay.descriptive.estimation import (
    Sample,
    Statistic,
    count_units,
    estimate_means,
    estimate_slopes,
)
from counterplay.descriptive.outcomes import Outcomes
from counterplay.descriptive.supergames import find_subject_extremes
from counterplay.utils.arrays import Bools, Ints

ALL_ROUNDS = "all rounds"
FIRST_ROUND = "first round"
SERIES_NAMES = ("first_round_by_supergame", "by_supergame", "by_round")
TABLE_NAMES = ("means", "memory_one", "trends", *SERIES_NAMES)

type Table = dict[str, Statistic]
type OutcomeTables = dict[str, dict[str, list[Statistic]]]
"""By table name and row label, a statistic for each outcome."""


@dataclass(frozen=True, eq=False)
class GroupSummary:
    """One outcome of one group and seat. Each table maps a row's label to a `Statistic`.

    Attributes:
        title: Whichever of `group`, `seat` and `outcome` vary in the summary, or "all".
        group: The values of the columns `by`, or None if the log is not grouped.
        seat: The seat's index, or None if the game is symmetric.
        outcome: "cooperation", "mean action", or "share of X" for an action X.
        means: The rows "all rounds" and "first round", and both again with the prefixes
            "first supergame, " and "last supergame, ", which refer to each subject's own.
        memory_one: Means by the previous round, such as "after C, D" with the own move first.
            With several other seats, by their count or mean. If seats move earlier in the round, by
            their moves.
        trends: The slopes "per supergame" and "per supergame, first round" within subjects, and
            "per round" within matches. In a general game, also the pooled slope on the number that
            `memory_one` classifies, such as "slope on the others' previous mean", and the same with
            the suffix ", within subjects" or ", within subjects and states".
        first_round_by_supergame: Means of first rounds. A label is a number, or a range such as
            "11..20" if there are over 500. Labels without moves are absent.
        by_supergame: Means of all rounds, with the same labels.
        by_round: Means by the round of the match, from "1".
        memory_one_title: What the rows of `memory_one` classify, such as "the previous round".
        by_state: Means by the state of the game, if it has several.
    """

    title: str
    group: str | None
    seat: int | None
    outcome: str
    means: Table
    memory_one: Table
    trends: Table
    first_round_by_supergame: Table
    by_supergame: Table
    by_round: Table
    memory_one_title: str
    by_state: Table = field(default_factory=dict)

    @property
    def overall(self) -> Statistic:
        """The mean of all moves, with the group's counts of moves, subjects and clusters."""
        return self.means[ALL_ROUNDS]

    @property
    def first_round(self) -> Statistic:
        """The mean of the first move of every match."""
        return self.means[FIRST_ROUND]

    @property
    def tables(self) -> dict[str, Table]:
        """Every table, by the name of its attribute. `by_state` is omitted if it is empty."""
        names = (*TABLE_NAMES, "by_state") if self.by_state else TABLE_NAMES
        return {name: getattr(self, name) for name in names}

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes but the titles as built-in types, with the counts of `overall`."""
        return {
            "group": self.group,
            "seat": self.seat,
            "outcome": self.outcome,
            "subjects": self.overall.subjects,
            "clusters": self.overall.clusters,
            "moves": self.overall.moves,
        } | {
            name: {label: statistic._asdict() for label, statistic in table.items()}
            for name, table in self.tables.items()
        }


class Panel(NamedTuple):
    """A sample with each move's position in the experiment. Arrays have shape (n_moves,)."""

    sample: Sample
    trajectories: Ints
    supergames: Ints
    rounds: Ints
    """Numbered from 1."""
    conditions: Conditions
    states: Conditions
    state_indices: Ints
    """Exact, whereas `states` may merge states into ranges."""


def tabulate_overview(panel: Panel, outcomes: Outcomes) -> OutcomeTables:
    """Return the tables "means", "memory_one" and "trends", and "by_state" if there are states."""
    sample = panel.sample
    is_opening = panel.rounds == 1
    first, last = find_subject_extremes(panel.supergames, sample.subjects)
    scopes: dict[str, Bools] = {
        "": np.ones_like(is_opening),
        "first supergame, ": panel.supergames == first,
        "last supergame, ": panel.supergames == last,
    }
    means: dict[str, list[Statistic]] = {}
    for prefix, is_in_scope in scopes.items():
        for label, mask in (ALL_ROUNDS, is_in_scope), (FIRST_ROUND, is_in_scope & is_opening):
            means |= estimate_means(sample, outcomes, np.where(mask, 0, MISSING), [prefix + label])

    openings = sample.select_moves(is_opening)
    trends = {
        "per supergame": estimate_slopes(sample, outcomes, panel.supergames, sample.subjects),
        f"per supergame, {FIRST_ROUND}": estimate_slopes(
            openings, outcomes, panel.supergames[is_opening], openings.subjects
        ),
        "per round": estimate_slopes(sample, outcomes, panel.rounds, panel.trajectories),
    }
    memory_one = estimate_means(sample, outcomes, panel.conditions.indices, panel.conditions.labels)
    trends |= _estimate_responses(panel, outcomes)
    tables = {"means": means, "memory_one": memory_one, "trends": trends}
    if states := panel.states.labels:
        tables["by_state"] = estimate_means(sample, outcomes, panel.states.indices, states)
    return tables


def _estimate_responses(panel: Panel, outcomes: Outcomes) -> dict[str, list[Statistic]]:
    """Return the slopes on the regressor of `panel.conditions`, pooled and within subjects."""
    regressor = panel.conditions.regressor
    if regressor is None or np.isnan(regressor).all():
        return {}
    is_known = ~np.isnan(regressor)
    sample = panel.sample.select_moves(is_known)
    label = panel.conditions.slope_label
    intercepts = {label: np.zeros_like(sample.subjects)}
    if panel.states.labels:  # a persistent state that all follow would pass for a response
        cells = rank_contexts(sample.subjects, panel.state_indices[is_known])
        intercepts[f"{label}, within subjects and states"] = cells
    elif count_units(sample.subjects) > 1:
        intercepts[f"{label}, within subjects"] = sample.subjects
    return {
        name: estimate_slopes(sample, outcomes, regressor[is_known], fixed_effects)
        for name, fixed_effects in intercepts.items()
    }


def tabulate_supergames(panel: Panel, outcomes: Outcomes, bins: Bins) -> OutcomeTables:
    """Return the tables "first_round_by_supergame" and "by_supergame"."""
    levels = bins.assign_indices(panel.supergames)
    opening_levels = np.where(panel.rounds == 1, levels, MISSING)
    return {
        "first_round_by_supergame": _estimate_observed(
            panel.sample, outcomes, opening_levels, bins.labels
        ),
        "by_supergame": _estimate_observed(panel.sample, outcomes, levels, bins.labels),
    }


def tabulate_rounds(panel: Panel, outcomes: Outcomes, bins: Bins) -> OutcomeTables:
    """Return the table "by_round"."""
    levels = bins.assign_indices(panel.rounds)
    return {"by_round": _estimate_observed(panel.sample, outcomes, levels, bins.labels)}


def _estimate_observed(
    sample: Sample, outcomes: Outcomes, levels: Ints, labels: list[str]
) -> dict[str, list[Statistic]]:
    """Return `estimate_means` without the labels that have no moves."""
    rows = estimate_means(sample, outcomes, levels, labels)
    return {label: statistics for label, statistics in rows.items() if statistics[0].moves}
