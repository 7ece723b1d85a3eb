"""Bayesian model selection: the smallest machine that the evidence supports, from any family.

Simplified context trees find most deterministic players at once, and EM finds the rest. With half
as many states again as the truth, EM escapes nearly every local optimum, so its state count rises
until the evidence stops improving. A long log is searched on a sample, and scored in full.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.learn.deterministic.candidate import TableCandidate
from counterplay.learn.identification import identify_machine
from counterplay.learn.iohmm.candidate import (
    HMMCandidate,
    draw_initial_parameters,
    fit_candidate,
    resize_parameters,
)
from counterplay.learn.iohmm.em import Corpus, HMMParameters
from counterplay.learn.marginal_likelihood import has_improved
from counterplay.learn.selection.incumbents import Incumbents
from counterplay.models.machine import Inputs, Machine
from counterplay.utils import parallel, progress

STATE_COUNTS = 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128
SAMPLE_MOVES = 40_000
LARGE_SAMPLE_MOVES = 200_000
"""A second sample, searched if the first leaves more than independent slips unexplained."""

_INTERMEDIATE_STATE_COUNTS = 7, 6, 5, 3
"""Tried last, and only within `_MAX_SIZE_DISTANCE` of a competitive hidden-state model."""
_MAX_SIZE_DISTANCE = 2
_MAX_CHEAP_STATES = 8
"""Up to this size, the cost of EM hardly depends on the number of states."""
_OVERPARAMETERIZATION = 1.5
"""The ratio of states to the truth's at which EM escapes nearly every local optimum."""

# The work of EM is n_moves * n_states**2.
_EXPENSIVE_WORK = 3_000_000
"""Above this, a state count is tried only if it is likely to help."""
_MAX_WORK = 200_000_000
"""Above this, a state count would take minutes."""
_MIN_PARALLEL_SIZE = 30_000
"""Below this n_moves * n_states, the time goes to Python, which threads do not speed up."""

# EM does not start with many more transition probabilities than the log could determine.
_MAX_PARAMETERS_PER_MOVE = 3
_MIN_PARAMETER_LIMIT = 16

# EM hardly ever improves on a machine this small that leaves so few nats unexplained.
_SKIP_EM_MAX_STATES = 4
_SKIP_EM_MIN_LOG_EVIDENCE = -20.0


class MachineFit(NamedTuple):
    machine: Machine
    log_evidence: float


def fit_smallest_machine(log: Log, seed: int = 0, *, guess: Machine | None = None) -> Machine:
    """Fit the machine with the highest evidence, and name it if it is a classic strategy.

    Args:
        log: The moves of one player in one seat.
        seed: The seed of EM's starting points.
        guess: An extra candidate, such as the fit to an earlier part of the log.
    """
    return search_machines(log, seed, guess).machine


def search_machines(log: Log, seed: int, guess: Machine | None = None) -> MachineFit:
    """Return the machine of `fit_smallest_machine`, with its log evidence on all of `log`."""
    incumbents = Incumbents.from_log(_sample_log(log, SAMPLE_MOVES), guess)
    incumbents = _search_state_counts(incumbents, seed)
    if log.n_moves > 2 * SAMPLE_MOVES and not incumbents.has_independent_errors:
        incumbents = _refit_incumbents(incumbents, _sample_log(log, LARGE_SAMPLE_MOVES))
        incumbents = _search_state_counts(incumbents, seed)
    if incumbents.log is not log:
        incumbents = _refit_incumbents(incumbents, log)
    machine = identify_machine(incumbents.to_machine(), log)
    return MachineFit(machine, incumbents.best_model.log_evidence)


def _search_state_counts(incumbents: Incumbents, seed: int) -> Incumbents:
    """Run EM with more and more states, until the evidence stops improving."""
    if _can_skip_em(incumbents):
        return incumbents
    last_improving_size = incumbents.hidden.n_states if incumbents.hidden else 1
    state_counts = [n_states for n_states in STATE_COUNTS if n_states > last_improving_size]
    for n_states in progress.track_items(state_counts, "Searching", None):
        work = incumbents.log.n_moves * n_states**2
        is_expensive = n_states > _MAX_CHEAP_STATES and work > _EXPENSIVE_WORK
        if work > _MAX_WORK or (is_expensive and incumbents.has_independent_errors):
            break
        is_too_small = n_states <= incumbents.deterministic.n_states
        if is_expensive and is_too_small and incumbents.appears_deterministic:
            continue
        previous = incumbents
        incumbents = _run_restarts(previous, n_states, seed)
        if _has_any_family_improved(previous, incumbents):
            last_improving_size = n_states
        if is_expensive:
            has_stalled = n_states > last_improving_size
        else:
            has_stalled = n_states >= 2 * last_improving_size
        if _can_stop(previous, incumbents, n_states, has_stalled):
            break
    for n_states in _INTERMEDIATE_STATE_COUNTS:
        if _is_near_competitive_hmm(incumbents, n_states):
            incumbents = _run_restarts(incumbents, n_states, seed)
    return incumbents


def _can_skip_em(incumbents: Incumbents) -> bool:
    candidate = incumbents.deterministic
    return (
        incumbents.has_independent_errors
        and candidate.n_states <= _SKIP_EM_MAX_STATES
        and candidate.emissions.log_evidence > _SKIP_EM_MIN_LOG_EVIDENCE
    )


def _can_stop(previous: Incumbents, current: Incumbents, n_states: int, has_stalled: bool) -> bool:
    if n_states < _MAX_CHEAP_STATES:
        return False
    if not current.appears_deterministic:
        return has_stalled
    # A deterministic incumbent must survive a run of EM that is large enough to improve on it.
    return (
        current.deterministic is previous.deterministic
        and n_states >= _OVERPARAMETERIZATION * current.deterministic.n_states
        and (has_stalled or current.has_independent_errors)
    )


def _has_any_family_improved(previous: Incumbents, current: Incumbents) -> bool:
    pairs = (previous.deterministic, current.deterministic), (previous.hidden, current.hidden)
    return any(
        new and (not old or has_improved(old.log_evidence, new.log_evidence)) for old, new in pairs
    )


def _is_near_competitive_hmm(incumbents: Incumbents, n_states: int) -> bool:
    """Return whether a hidden-state model of about `n_states` is the best, or nearly."""
    hidden = incumbents.hidden
    if not hidden or incumbents.has_independent_errors:
        return False
    is_behind = has_improved(hidden.log_evidence, incumbents.best_score)
    return abs(hidden.n_states - n_states) <= _MAX_SIZE_DISTANCE and not is_behind


def _run_restarts(incumbents: Incumbents, n_states: int, seed: int) -> Incumbents:
    """Add several runs of EM with `n_states`, and the tables that they round to."""
    corpus = Corpus.from_log(incumbents.log, n_states)

    def run_restart(start: tuple[Inputs, HMMParameters]) -> tuple[TableCandidate, HMMCandidate]:
        hidden = fit_candidate(corpus, *start)
        return incumbents.determinize_hmm(hidden), hidden

    starts = list(_draw_starts(incumbents, n_states, np.random.default_rng([seed, n_states])))
    use_threads = n_states * incumbents.log.n_moves > _MIN_PARALLEL_SIZE
    results = parallel.map_in_threads(run_restart, starts, parallel=use_threads)
    for candidate, hidden in sorted(results, key=lambda result: -result[0].log_evidence):
        incumbents = incumbents.add_candidates(candidate, hidden)
    return incumbents


def _draw_starts(
    incumbents: Incumbents, n_states: int, rng: np.random.Generator
) -> Iterator[tuple[Inputs, HMMParameters]]:
    """Yield random models with the likeliest inputs, and one that resembles the best incumbent."""
    view = incumbents.log.view
    candidate = incumbents.deterministic
    hidden = incumbents.hidden
    max_parameters = max(_MAX_PARAMETERS_PER_MOVE * incumbents.log.n_moves, _MIN_PARAMETER_LIMIT)

    def is_within_limit(inputs: Inputs) -> bool:
        return n_states**2 * math.prod(inputs.get_shape(view)) <= max_parameters

    if hidden and n_states > _MAX_CHEAP_STATES:
        input_choices = [Inputs.OTHER, hidden.inputs]
    else:
        input_choices = [Inputs.OTHER, Inputs.BOTH, Inputs.NONE]
    for inputs in filter(is_within_limit, input_choices):
        yield inputs, draw_initial_parameters(rng, n_states, inputs, view)
    if hidden and hidden.log_evidence > candidate.log_evidence:
        if is_within_limit(hidden.inputs):
            yield hidden.inputs, resize_parameters(rng, n_states, hidden.parameters)
    elif 1 < candidate.n_states < n_states and is_within_limit(candidate.inputs):
        parameters = HMMParameters.from_machine(candidate.to_machine(view), candidate.inputs)
        yield candidate.inputs, resize_parameters(rng, n_states, parameters)


def _sample_log(log: Log, n_moves: int) -> Log:
    """Sample about `n_moves`, unless every action in that sample is missing."""
    sample = log.sample_moves(n_moves)
    return sample if sample.chosen.max() != MISSING else log


def _refit_incumbents(incumbents: Incumbents, log: Log) -> Incumbents:
    """Refit the incumbents of a sample to the larger `log`."""
    hidden = None if incumbents.has_independent_errors else incumbents.hidden
    if hidden:
        corpus = Corpus.from_log(log, hidden.n_states)
        hidden = fit_candidate(corpus, hidden.inputs, hidden.parameters)
    return Incumbents.from_log(log, incumbents.deterministic.to_machine(log.view), hidden)
