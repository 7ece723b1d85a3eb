"""A permutation test of whether groups, such as treatments, play differently.

Null hypothesis: the distribution of an action, given the last rounds and any state, is the same in
all groups. That condition keeps groups from differing only because their partners did.

Statistic: Pearson's chi-squared over groups, previous rounds and actions, with expected counts from
the pooled log. Its null distribution comes from permuting the group labels of whole units: players,
else matches, else windows of time. Level: `GROUP_SIGNIFICANCE_LEVEL`.

If the log has sessions, those units are not exchangeable. Their Pearson residuals are then averaged
over whole sessions, which `run_cluster_test` permutes.

Cochran's Q test then compares the strength of the groups' reactions to the other player.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from counterplay.analysis.dependence_test import run_dependence_test
from counterplay.analysis.sample_selection import (
    CLUSTER_ROUNDS,
    MAX_JOINT_ACTIONS,
    choose_history_depth,
    format_action_in_context,
    mark_complete_moves,
    subsample_moves,
)
from counterplay.analysis.signals import list_strata
from counterplay.core.cluster_inference import (
    compute_permutation_p_value,
    draw_assignments,
    format_too_few_clusters,
    run_cluster_test,
)
from counterplay.core.clusters import resolve_clusters
from counterplay.core.history_features import lag_moves, rank_contexts
from counterplay.core.log import MISSING, Log
from counterplay.learn.cross_validation import MANY_PLAYERS
from counterplay.utils.arrays import Bools, Floats, Ints
from counterplay.utils.text_format import format_list

GROUP_SIGNIFICANCE_LEVEL = 0.05
"""The conventional level, since the user requests this single comparison."""
_MIN_UNITS_PER_GROUP = 4
"""With three units in each of two groups, the smallest possible p-value is 0.1."""
_MAX_UNITS = 4_000
_MIN_SAMPLED_UNITS_PER_GROUP = 50
"""Units are sampled to bound the permutations' cost, but no group is sampled below this size."""
_MAX_CELLS = 200
"""Only the most frequent pairs of a previous round and an action enter the statistic."""
_MAX_HISTORY_DEPTH = 3
"""Expected counts are conditional on at most this many rounds."""
_PSEUDO_COUNT = 0.5
"""Added to each expected count, so that nearly empty cells do not dominate the statistic."""
_MAX_LISTED_GROUPS = 8


class Difference(NamedTuple):
    """The result of `run_permutation_test`. All but the last field are keys of the JSON."""

    groups: list[str]
    unit: str
    """What was taken as independent: "players", "matches", "stretches of time", or clusters
    such as "sessions"."""
    p_value: float | None
    """For the null hypothesis of equal play, or None if there are too few units."""
    widest: str
    """The action and context that contribute most to the statistic, in words."""
    rates: list[float]
    """Each group's rate of that action in that context, or NaN if the context does not occur."""
    reaction_p_value: float | None
    """For the null hypothesis of equally strong reactions, or None if they cannot be estimated."""
    is_clustered: bool = False
    """Whether `unit` is given by the log's columns."""

    def format_sentences(self) -> list[str]:
        """Return the result in words."""
        if self.p_value is None and self.is_clustered:
            return [format_too_few_clusters(self.unit)]
        if self.p_value is None:
            return [f"Too little data to tell whether the groups differ: too few {self.unit}."]
        test = f"p = {self.p_value:.3f}, shuffling {self.unit}"
        if self.p_value <= GROUP_SIGNIFICANCE_LEVEL:
            rates = [
                f"{rate:.0%} in {group}"
                for rate, group in zip(self.rates, self.groups, strict=True)
                if not math.isnan(rate)
            ]
            lines = [
                f"The groups play differently ({test}).",
                f"Most of all, {self.widest}: {format_list(rates, _MAX_LISTED_GROUPS)}.",
            ]
        else:
            lines = [f"No evidence that the groups play differently ({test})."]
        if self.reaction_p_value is not None:
            is_significant = self.reaction_p_value <= GROUP_SIGNIFICANCE_LEVEL
            conclusion = "They differ" if is_significant else "No evidence that they differ"
            lines.append(
                f"{conclusion} in how strongly they react to the other "
                f"(p = {self.reaction_p_value:.3f})."
            )
        return lines


class _PermutationUnits(NamedTuple):
    name: str
    indices: Ints
    """The unit of each move. A unit belongs to one group."""
    blocks: Ints
    """The block of each move. Labels are permuted only among the units of a block."""


class _CellCounts(NamedTuple):
    """Counts of shape (n_units, n_cells). A cell is a previous round and an action."""

    descriptions: list[str]
    observed: Floats
    expected: Floats
    trials: Floats


def run_permutation_test(log: Log, labels: Sequence[str], seed: int = 0) -> Difference:
    """Test whether the groups play alike. `labels` names the group of each trajectory of `log`."""
    group_indices = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    names = list(group_indices)
    groups = np.array([group_indices[label] for label in labels])
    move_groups = log.repeat_per_move(groups)
    units = _choose_units(log, groups)
    clusters = resolve_clusters(log)
    move_clusters = log.repeat_per_move(clusters.indices)
    is_clustered = bool(clusters.columns) and clusters.count > 1
    if is_clustered:
        indices = rank_contexts(units.indices, move_clusters)
        units = units._replace(name=clusters.plural_unit, indices=indices)
    untested = Difference(names, units.name, None, "", [], None, is_clustered=is_clustered)
    rng = np.random.default_rng(seed)

    is_sampled = _sample_units(units.indices, move_groups, rng)
    is_selected = subsample_moves(mark_complete_moves(log) & is_sampled)
    _, first_moves, move_units = np.unique(
        units.indices[is_selected], return_index=True, return_inverse=True
    )
    unit_groups = move_groups[is_selected][first_moves]
    unit_blocks = units.blocks[is_selected][first_moves]
    group_sizes = np.bincount(unit_groups, minlength=len(names))
    min_size = 1 if is_clustered else _MIN_UNITS_PER_GROUP
    if np.count_nonzero(group_sizes >= min_size) < 2:
        return untested

    counts = _count_cells(log, is_selected, move_units)
    if is_clustered:
        unit_clusters = move_clusters[is_selected][first_moves]
        cells = rank_contexts(unit_clusters, unit_groups)
        scores = _compute_pearson_residuals(counts, np.bincount(move_units), cells)
        p_value = run_cluster_test(scores, unit_groups, unit_clusters, seed)
    else:
        p_value = compute_permutation_p_value(
            lambda assignment: float(_compute_chi_squared_terms(counts, assignment).sum()),
            unit_groups,
            draw_assignments(unit_groups, unit_blocks, rng),
        )
    if p_value is None:
        return untested
    cell = int(_compute_chi_squared_terms(counts, unit_groups).argmax())
    successes = np.bincount(unit_groups, counts.observed[:, cell], len(names))
    trials = np.bincount(unit_groups, counts.trials[:, cell], len(names))
    with np.errstate(invalid="ignore"):
        rates = (successes / trials).tolist()

    reaction_p_value = _run_cochran_q_test(log, groups)
    if reaction_p_value is not None:
        # One strategy's mean reaction varies with its partners, so the play itself must differ too.
        reaction_p_value = max(reaction_p_value, p_value)
    widest = counts.descriptions[cell]
    return Difference(names, units.name, p_value, widest, rates, reaction_p_value, is_clustered)


def _choose_units(log: Log, groups: Ints) -> _PermutationUnits:
    """Return the largest units of which there are enough. `groups` is indexed by trajectory."""
    player_units = rank_contexts(log.player_indices, groups)
    is_in_several_groups = _count_units(player_units, log.player_indices) > 1
    # A player who occurs in several groups forms a block, and all other players share block 0.
    blocks = log.repeat_per_move(
        np.where(is_in_several_groups[log.player_indices], log.player_indices + 1, 0)
    )
    n_players = len(log.players)
    is_nested = n_players > groups.max() + 1 and not is_in_several_groups.any()
    has_one_player_per_group = _count_units(player_units, groups).max() == 1
    if (n_players >= MANY_PLAYERS and not has_one_player_per_group) or is_nested:
        return _PermutationUnits("players", log.repeat_per_move(player_units), blocks)

    match_units = rank_contexts(log.match, groups)
    move_units = log.repeat_per_move(match_units)
    if _count_units(match_units, groups).min() >= _MIN_UNITS_PER_GROUP:
        return _PermutationUnits("matches", move_units, blocks)
    windows = rank_contexts(move_units, log.rounds // CLUSTER_ROUNDS)
    return _PermutationUnits("stretches of time", windows, blocks)


def _count_units(units: Ints, owners: Ints) -> Ints:
    """Return the number of distinct `units` of each owner, given that a unit has one owner."""
    return np.bincount(owners[np.unique(units, return_index=True)[1]])


def _sample_units(units: Ints, groups: Ints, rng: np.random.Generator) -> Bools:
    """Return a mask over moves that keeps about `_MAX_UNITS` units, equally many per group."""
    group_sizes = _count_units(units, groups)
    target_size = max(_MAX_UNITS / len(group_sizes), _MIN_SAMPLED_UNITS_PER_GROUP)
    return rng.random(units.max() + 1)[units] < (target_size / group_sizes)[groups]


def _count_cells(log: Log, is_selected: Bools, units: Ints) -> _CellCounts:
    n_own, n_other = log.view.shape
    actions = log.chosen[is_selected]
    # Each context needs moves from at least two groups.
    depth = choose_history_depth(n_own * n_other, len(actions) // 2, _MAX_HISTORY_DEPTH)
    history = [
        lag_moves(log, moves, lag)[is_selected]
        for lag in range(1, depth + 1)
        for moves in (log.own, log.other)
    ]
    contexts = rank_contexts(*history, *(column[is_selected] for column in list_strata(log)))
    pooled_rates = np.zeros((contexts.max() + 1, n_own))
    np.add.at(pooled_rates, (contexts, actions), 1 / np.bincount(contexts)[contexts])

    previous_own, previous_other = history[:2]
    if n_own * n_other > MAX_JOINT_ACTIONS:
        previous_own = np.full_like(actions, MISSING)
    previous_rounds = rank_contexts(previous_own, previous_other)
    cell_sizes = np.bincount(previous_rounds * n_own + actions)
    n_cells = min(_MAX_CELLS, int(np.count_nonzero(cell_sizes)))
    cells = np.argsort(-cell_sizes, kind="stable")[:n_cells]

    n_units = int(units.max()) + 1
    descriptions = []
    observed, expected, trials = np.zeros((3, n_units, n_cells))
    for column, cell in enumerate(cells):
        previous_round, action = divmod(cell, n_own)
        rows = np.flatnonzero(previous_rounds == previous_round)
        descriptions.append(
            format_action_in_context(log, action, previous_own[rows[0]], previous_other[rows[0]])
        )
        observed[:, column] = np.bincount(units[rows], actions[rows] == action, n_units)
        expected[:, column] = np.bincount(
            units[rows], pooled_rates[contexts[rows], action], n_units
        )
        trials[:, column] = np.bincount(units[rows], minlength=n_units)
    return _CellCounts(descriptions, observed, expected, trials)


def _compute_pearson_residuals(counts: _CellCounts, n_moves: Ints, samples: Ints) -> Floats:
    """Return each unit's residuals, scaled so that their mean over a sample is a mean per move.

    `n_moves` and `samples` have shape (n_units,). A sample is one group in one cluster.
    """
    mean_moves = np.bincount(samples, n_moves) / np.bincount(samples)
    scales = np.sqrt((counts.expected.sum(axis=0) + _PSEUDO_COUNT) / n_moves.sum())
    return (counts.observed - counts.expected) / scales / mean_moves[samples, None]


def _compute_chi_squared_terms(counts: _CellCounts, groups: Ints) -> Floats:
    """Return each cell's contribution to the statistic, given each unit's group."""
    membership = (groups == np.arange(groups.max() + 1)[:, None]).astype(float)
    expected = membership @ counts.expected
    return ((membership @ counts.observed - expected) ** 2 / (expected + _PSEUDO_COUNT)).sum(axis=0)


def _run_cochran_q_test(log: Log, groups: Ints) -> float | None:
    """Return the p-value for equal slopes across groups, in the pooled log's reported contrast."""
    from scipy.special import chdtrc  # slow to import, and seldom needed

    pooled = run_dependence_test(log)
    if pooled is None:
        return None
    reactions = [
        run_dependence_test(log.take_trajectories(groups == group), contrast=pooled.contrast)
        for group in range(groups.max() + 1)
    ]
    estimates = [
        (reaction.effect.value, reaction.standard_error)
        for reaction in reactions
        if reaction and math.isfinite(reaction.standard_error)
    ]
    if len(estimates) < 2:
        return None
    slopes, standard_errors = np.array(estimates).T
    mean_slope = np.average(slopes, weights=standard_errors**-2)
    q_statistic = (((slopes - mean_slope) / standard_errors) ** 2).sum()
    return float(chdtrc(len(estimates) - 1, q_statistic))
