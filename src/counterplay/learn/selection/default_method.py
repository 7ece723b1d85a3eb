"""The method "auto": tables, alone or in a population, compete with ordinal regressions."""

from counterplay.core.log import Log
from counterplay.core.projection import project_log
from counterplay.learn.cross_validation import MANY_PLAYERS
from counterplay.learn.ordinal.search import OrdinalCandidate, search_ordinal_models
from counterplay.learn.selection.heterogeneity_test import search_machines_and_populations
from counterplay.learn.selection.projection_screening import (
    screen_population_signals,
    screen_projections,
)
from counterplay.learn.selection.projection_search import select_projection
from counterplay.models.machine import Machine
from counterplay.models.population import Population

_MATRIX_GAME_MARGIN = 10.0
"""Nats by which a regression must win in a matrix game, where it becomes a large machine."""
_MAX_MIXTURE_ACTIONS = 8
"""With more actions, a table for each type takes long to search and has too many parameters."""
_MAX_MIXTURE_OUTPUTS = 16
"""The same limit on actions times contexts, for people. A few programs may still need tables."""
_MAX_TREE_EXCESS = 1.2
"""A context tree's negative log evidence is rarely more than this multiple of its table's."""


def fit_best_model(log: Log, seed: int = 0) -> Machine | Population:
    """Fit the model with the highest evidence. A projected `log` is fitted by tables only."""
    if log.observations and not log.projected_view:
        return _fit_general_log(log, seed)
    fit = search_machines_and_populations(log, seed)
    ordinal = None if fit.is_pure or log.projected_view else search_ordinal_models(log, seed)
    if ordinal and ordinal.log_evidence > fit.log_evidence + _MATRIX_GAME_MARGIN:
        return ordinal.model
    return fit.build_model()


def _fit_general_log(log: Log, seed: int) -> Machine | Population:
    ordinal = search_ordinal_models(log, seed)
    candidates = screen_projections(log)
    if ordinal and _is_out_of_reach(log, ordinal, candidates[0].log_evidence):
        return ordinal.model
    choice = select_projection(log, seed, candidates)
    fit = search_machines_and_populations(project_log(log, choice.projection), seed, choice.fit)
    log_evidence = fit.log_evidence - choice.description_length
    context = choice.projection.context
    reactive = screen_population_signals(log, context) if fit.is_population else None
    if reactive and reactive.projection != choice.projection:
        rival = search_machines_and_populations(project_log(log, reactive.projection), seed)
        if rival.log_evidence - reactive.description_length > log_evidence:
            fit = rival
            log_evidence = rival.log_evidence - reactive.description_length
    if ordinal and ordinal.log_evidence > log_evidence:
        return ordinal.model
    return fit.build_model()


def _is_out_of_reach(log: Log, ordinal: OrdinalCandidate, tree_evidence: float) -> bool:
    """Return whether tables need not be searched, given the best log evidence of a context tree."""
    if isinstance(ordinal.model, Machine):
        return tree_evidence < _MAX_TREE_EXCESS * ordinal.log_evidence
    view = ordinal.model.types[0].view
    has_many_actions = len(view.own) > _MAX_MIXTURE_ACTIONS
    has_many_outputs = len(view.own) * view.n_contexts > _MAX_MIXTURE_OUTPUTS
    is_too_large = has_many_actions or (has_many_outputs and len(log.players) >= MANY_PLAYERS)
    return is_too_large and tree_evidence < ordinal.log_evidence
