"""One machine, unless score tests show that the log pools several.

Pooling creates spurious reciprocity. If memoryless players of different bias each face a
responsive partner, the partner's last action reveals which of them is playing, and so predicts the
next action. Wherever one machine may be absorbing such differences between players or matches, a
population competes with it on evidence. The tests are cheap, and a single strategy passes them.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from counterplay.core.history_features import get_subject_indices
from counterplay.core.log import MISSING, Log, count_actions
from counterplay.learn.cross_validation import choose_fold_unit
from counterplay.learn.description_length import compute_description_length
from counterplay.learn.marginal_likelihood import (
    MAX_SLIP,
    compute_occam_factor,
    compute_posterior_mean,
)
from counterplay.learn.selection.model_search import MachineFit, search_machines
from counterplay.models.machine import Machine
from counterplay.models.minimization import order_breadth_first
from counterplay.models.model import Forecast
from counterplay.models.population import Population
from counterplay.utils.arrays import Floats, Ints, normalize_rows, rank_dense

if TYPE_CHECKING:
    from counterplay.learn.mixture.component_selection import MixtureSearchResult

_Z_THRESHOLD = 3.0
_OPENING_Z_THRESHOLD = 6.0
"""Stricter, because a rejection skips the search for a single machine."""
_MIN_PAIR_VARIANCE = 0.5
"""A floor on the score's variance, below which the normal approximation fails."""
_MAX_TESTED_MOVES = 40_000
_MARGIN_PER_TYPE = 10.0
"""Nats by which a machine that may be an artefact of pooling must beat the population."""
_MAX_OPENING_SLIP_RATIO = 3.0
"""An initial state up to this multiple of the slip rate may be a slip in the opening move."""
_EPSILON = 1e-9
"""A pseudo-count that only prevents division by zero."""


class DeferredFit(NamedTuple):
    """A search's result. Building a population takes seconds, so it waits until the fit has won.

    Attributes:
        log_evidence: That of the whole log, in nats.
        build_model: Returns the model.
        is_population: Whether the model has several types.
        is_pure: Whether it is one machine that is deterministic apart from slips.
    """

    log_evidence: float
    build_model: Callable[[], Machine | Population]
    is_population: bool = False
    is_pure: bool = False


def search_machines_and_populations(
    log: Log, seed: int, fit: MachineFit | None = None
) -> DeferredFit:
    """Fit one machine, or a population if `log` pools subjects who differ.

    `fit` is the result of `search_machines`, if the caller has it already.
    """
    fit = None if _has_heterogeneous_openings(log) else fit or search_machines(log, seed)
    machine = fit.machine if fit else None
    has_one_subject = log.n_matches == len(log.seats) == 1
    if fit and (has_one_subject or not _may_be_pooled(fit.machine, log)):
        return _defer_machine(fit)
    # It imports SciPy, which the fit of a single strategy should not wait for.
    from counterplay.learn.mixture import component_selection

    result = component_selection.search_mixture(log, seed)
    if len(result.mixture.tables) > 1 and not (machine and _beats_mixture(machine, result)):
        log_evidence = result.mixture.penalized_score * log.n_moves / result.sample.n_moves
        build_model = partial(component_selection.build_population, result, log, seed)
        return DeferredFit(log_evidence, build_model, is_population=True)
    return _defer_machine(fit or search_machines(log, seed))


def _defer_machine(fit: MachineFit) -> DeferredFit:
    is_pure = not (fit.machine.hidden or _has_mixed_state(fit.machine))
    return DeferredFit(fit.log_evidence, lambda: fit.machine, is_pure=is_pure)


def _has_mixed_state(machine: Machine) -> bool:
    return bool(machine.outputs.max(axis=-1).min() < 1 - MAX_SLIP)


def _beats_mixture(machine: Machine, result: MixtureSearchResult) -> bool:
    may_be_artefact = (
        machine.inputs.other
        or machine.hidden
        or _has_separate_components(machine)
        or result.by_player
    )
    margin = _MARGIN_PER_TYPE * len(result.mixture.tables) if may_be_artefact else 0.0
    return _compute_log_evidence(machine, result.sample) >= result.mixture.penalized_score + margin


def _has_heterogeneous_openings(log: Log) -> bool:
    """Test whether many players differ in their opening moves, which no history can explain."""
    if choose_fold_unit(log) != "player":
        return False
    openings = log.chosen[log.offsets[:-1]]
    frequencies = normalize_rows(count_actions(openings, len(log.view.own)) + _EPSILON)
    probabilities = np.tile(frequencies, (len(openings), 1))
    players = get_subject_indices(log)
    return _has_correlated_residuals(probabilities, openings, players, _OPENING_Z_THRESHOLD)


def _may_be_pooled(machine: Machine, log: Log) -> bool:
    if machine.hidden or _has_separate_components(machine):
        return True
    if _has_mixed_state(machine) and len(log.players) > 1:
        return True
    log = log.sample_moves(_MAX_TESTED_MOVES)
    forecast = machine.compute_forecast(log)
    trajectories = log.trajectory_indices
    players = log.repeat_per_move(get_subject_indices(log))
    # Each state's own frequencies, so that unequal slip rates are not mistaken for heterogeneity.
    rows = _refine_by_context(forecast.states, log)
    probabilities = normalize_rows(_count_actions_by_group(forecast, rows) + _EPSILON)[rows]
    if any(
        _has_correlated_residuals(probabilities, forecast.chosen, groups, _Z_THRESHOLD)
        for subjects in (trajectories, players)
        for groups in (subjects, subjects * machine.n_states * log.view.n_contexts + rows)
    ):
        return True
    if machine.n_states == 1:
        return False
    memoryless_rows = _refine_by_context(trajectories, log)
    return _bound_memoryless_log_likelihood(forecast, memoryless_rows) > forecast.log_likelihood


def _refine_by_context(groups: Ints, log: Log) -> Ints:
    """Return an index for each move's pair of a group, from `groups[move]`, and a context."""
    return groups.astype(np.int64) * log.view.n_contexts + log.get_contexts()


def _bound_memoryless_log_likelihood(forecast: Forecast, rows: Ints) -> float:
    """No mixture of memoryless players is likelier than one fitted to each trajectory."""
    counts = _count_actions_by_group(forecast, rows)
    frequencies = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return float(counts[counts > 0] @ np.log(frequencies[counts > 0]))


def _has_separate_components(machine: Machine) -> bool:
    """Return whether the initial states reach different sets of states, as in a union of types."""
    min_probability = min(_MAX_OPENING_SLIP_RATIO * (machine.slip or 0), MAX_SLIP)
    roots = np.flatnonzero(machine.opening > min_probability).tolist()
    return len({frozenset(order_breadth_first(machine.successors, [root])) for root in roots}) > 1


def _has_correlated_residuals(
    probabilities: Floats, actions: Ints, groups: Ints, z_threshold: float
) -> bool:
    """Run a score test for a random effect by group, for each action."""
    groups = rank_dense(groups)
    is_observed = actions != MISSING

    def sum_pair_products(values: Floats) -> float:
        return float((np.bincount(groups, values) ** 2).sum() - values @ values)

    for action, expected in enumerate(probabilities.T):
        residuals = np.where(is_observed, (actions == action).astype(float) - expected, 0.0)
        variances = np.where(is_observed, expected * (1 - expected), 0.0)
        pair_variance = max(
            sum_pair_products(residuals**2), sum_pair_products(variances), _MIN_PAIR_VARIANCE
        )
        if sum_pair_products(residuals) > z_threshold * np.sqrt(2 * pair_variance):
            return True
    return False


def _compute_log_evidence(machine: Machine, log: Log) -> float:
    """Approximate the log evidence on `log`, describing the likeliest transitions as a table."""
    forecast = machine.compute_forecast(log)
    rows = _refine_by_context(forecast.states, log)
    action_counts = _count_actions_by_group(forecast, rows, machine.n_states * log.view.n_contexts)
    count_tables = [action_counts, machine.opening * len(log.lengths)]
    if machine.hidden:
        visit_counts = action_counts.reshape(machine.n_states, -1).sum(axis=1)
        visits_per_input = visit_counts / np.prod(machine.successors.shape[1:3])
        count_tables.append(machine.chances * visits_per_input[:, None, None, None])
    occam_factor = sum(
        float(compute_occam_factor(counts, compute_posterior_mean(counts)).sum())
        for counts in count_tables
    )
    description_length = compute_description_length(
        Machine.from_table(machine.policy[:, 0], machine.table)
    )
    return forecast.log_likelihood + occam_factor - description_length


def _count_actions_by_group(forecast: Forecast, groups: Ints, min_groups: int = 0) -> Floats:
    """Return counts[group][action]."""
    n_columns = len(forecast.actions) + 1  # the first counts the missing actions
    n_groups = max(min_groups, int(groups.max()) + 1)
    cells = groups.astype(np.int64) * n_columns + forecast.chosen - MISSING
    counts = np.bincount(cells, minlength=n_groups * n_columns).reshape(n_groups, n_columns)
    return counts[:, 1:].astype(float)
