"""The projection with the highest evidence, from a full search on the best screened candidates."""

from typing import NamedTuple

from counterplay.core.log import Log
from counterplay.core.projection import project_log
from counterplay.core.statistics import Projection
from counterplay.learn.selection.model_search import MachineFit, search_machines
from counterplay.learn.selection.projection_screening import (
    ScreenedProjection,
    screen_population_signals,
    screen_projections,
)

_MEMORY_WITH_CONTEXT_COST = 5.0
"""Nats against several states with another's move as the context. As a signal, the same move gives
an equivalent machine that is easier to read."""


class ProjectionChoice(NamedTuple):
    """What a player responds to.

    Attributes:
        projection: The selected projection.
        description_length: Its prior cost, in nats.
        fit: Its best machine, unless it had no rival and so was not searched.
    """

    projection: Projection
    description_length: float = 0.0
    fit: MachineFit | None = None


def find_projection(log: Log, seed: int, is_population: bool) -> Projection:
    """Return the projection for a method that fits one machine, or else a population."""
    projection = select_projection(log, seed, screen_projections(log)).projection
    if is_population and not projection.signal:
        reactive = screen_population_signals(log, projection.context)
        return reactive.projection if reactive else projection
    return projection


def select_projection(
    log: Log, seed: int, candidates: list[ScreenedProjection]
) -> ProjectionChoice:
    """Choose among `candidates`, the result of `screen_projections`, by their best machines."""
    if len(candidates) == 1:
        return ProjectionChoice(candidates[0].projection, candidates[0].description_length)
    fits = [search_machines(project_log(log, item.projection), seed) for item in candidates]
    fit, best = max(zip(fits, candidates, strict=True), key=lambda pair: _compute_score(*pair))
    return ProjectionChoice(best.projection, best.description_length, fit)


def _compute_score(fit: MachineFit, candidate: ScreenedProjection) -> float:
    score = fit.log_evidence - candidate.description_length
    has_move_context = any(item.kind != "state" for item in candidate.projection.context)
    if has_move_context and fit.machine.n_states > 1:
        return score - _MEMORY_WITH_CONTEXT_COST
    return score
