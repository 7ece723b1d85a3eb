"""Naming a fitted machine by likelihood-ratio tests against the classic strategies.

Names play no part in choosing the machine. Afterwards, a classic strategy is *consistent* with the
log if, at the same slip rate, it is nearly as likely as the fit. The likeliest one with as many
states names the machine, unless another ties with it and behaves differently.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.log import Log
from counterplay.core.statistics import Statistic
from counterplay.learn.marginal_likelihood import MAX_SLIP
from counterplay.models.classic_strategies import ClassicRule, list_classics
from counterplay.models.equivalence import DEFAULT_TOLERANCE, compare, compare_machines
from counterplay.models.machine import Machine
from counterplay.models.minimization import canonicalize_machine
from counterplay.utils.arrays import apply_tremble
from counterplay.utils.errors import InputError

CONSISTENCY_MARGIN = 4.0
"""Nats. It allows for a slip in the opening move, which a fit absorbs in its initial state."""
TIE_MARGIN = 1.0
"""Nats within which two strategies fit equally well."""

# A long log is first screened on a sample, with a margin wide enough for sampling error.
_SCREENING_MOVES = 2_000
_SCREENING_MARGIN = 5 * CONSISTENCY_MARGIN
_PROBABILITY_TOLERANCE = 1e-9


class _StrategyFit(NamedTuple):
    strategy: Machine
    slip: float
    log_likelihood: float


def identify_machine(machine: Machine, log: Log) -> Machine:
    """Return `machine` with its `name`, and with the other consistent strategies as `aliases`.

    A strategy that names the machine also supplies what `log` leaves undetermined: the initial
    state and the transitions that were never taken.
    """
    if machine.hidden or log.view.contexts:
        return machine
    strategies = _list_strategies(log.view, machine.n_states)
    fits = _find_consistent_fits(strategies, machine, log)
    if not fits:
        name = _find_noise_free_name(strategies, machine, ignore_opening=len(log.lengths) == 1)
        return machine.with_metadata(name=name)
    best_fit = _find_unambiguous_fit(fits, machine.n_states)
    if best_fit and best_fit.strategy.inputs.count <= machine.inputs.count:
        strategy = replace(_add_slip(best_fit.strategy, best_fit.slip), view=log.view)
        machine = canonicalize_machine(strategy).with_usage(log)
    aliases = tuple(str(fit.strategy.name) for fit in fits if fit is not best_fit)
    return machine.with_metadata(name=best_fit.strategy.name if best_fit else None, aliases=aliases)


@lru_cache(maxsize=32)
def _list_strategies(view: SeatView, max_states: int) -> list[Machine]:
    """Cached, because building the strategies takes longer than fitting a small log."""
    strategies = list(list_classics(view, max_states))
    match view.projection.signal if view.projection else ():
        case () | (Statistic("other" | "all", _, ()),):
            return strategies
        case (Statistic("min" | "max" | "mean" as kind, _, ()),):
            rules = {f"match-{kind}": ClassicRule(f"match-{kind}")}
        case (Statistic("count", _, ()),):
            name = "conditional-cooperator"
            rules = {
                f"{name}:threshold={count}": ClassicRule(name, {"threshold": count})
                for count in range(1, len(view.other))
            }
        case _:
            rules = {}
    # Such a signal is no player's move, so the classics that respond to a move do not apply.
    strategies = [strategy for strategy in strategies if not strategy.inputs.other]
    for name, rule in rules.items():
        with suppress(InputError):  # The strategy is undefined for these actions.
            strategies.append(rule(view).with_metadata(name=name))
    return strategies


def _find_consistent_fits(
    strategies: list[Machine], machine: Machine, log: Log
) -> list[_StrategyFit]:
    """Return the strategies that are nearly as likely as `machine`, in their given order."""
    score = machine.score(log)
    error_rate = 1 - score.accuracy
    slips = [machine.slip or 0.5 / (score.moves + 1)]
    has_unequal_slips = np.ptp(machine.outputs.max(axis=1)) > _PROBABILITY_TOLERANCE
    if has_unequal_slips and 0 < error_rate <= MAX_SLIP:
        slips.append(error_rate)  # sampling error can make one slip rate look like several

    sample = log.sample_moves(_SCREENING_MOVES)
    if sample is not log:
        threshold = machine.compute_forecast(sample).log_likelihood - _SCREENING_MARGIN
        fits = [_fit_slip(strategy, slips, sample) for strategy in strategies]
        strategies = [fit.strategy for fit in fits if fit.log_likelihood >= threshold]
    margin = CONSISTENCY_MARGIN
    if error_rate == 0:  # then a strategy that needs even one slip is inconsistent
        margin = min(margin, -math.log(slips[0]) - TIE_MARGIN)
    threshold = -score.log_loss * score.moves - margin
    fits = [_fit_slip(strategy, slips, log) for strategy in strategies]
    return [fit for fit in fits if fit.log_likelihood >= threshold]


def _fit_slip(strategy: Machine, slips: list[float], log: Log) -> _StrategyFit:
    fits = (
        _StrategyFit(strategy, slip, _add_slip(strategy, slip).compute_forecast(log).log_likelihood)
        for slip in slips
    )
    return max(fits, key=lambda fit: fit.log_likelihood)


def _find_unambiguous_fit(fits: list[_StrategyFit], n_states: int) -> _StrategyFit | None:
    """Return the first variant of the likeliest fit with `n_states`, unless another kind ties."""
    same_size_fits = [fit for fit in fits if fit.strategy.n_states == n_states]
    if not same_size_fits:
        return None
    best = max(same_size_fits, key=lambda fit: fit.log_likelihood)
    ties = (fit for fit in fits if fit.log_likelihood > best.log_likelihood - TIE_MARGIN)
    if not all(_are_variants(best.strategy, tie.strategy) for tie in ties):
        return None
    return next(fit for fit in same_size_fits if _are_variants(best.strategy, fit.strategy))


def _find_noise_free_name(
    strategies: list[Machine], machine: Machine, ignore_opening: bool
) -> str | None:
    """Name a strategy that `machine` follows until its own first slip.

    `ignore_opening` suits a log of one match, which may have been joined in any round.
    """
    outputs = machine.outputs
    if outputs.max(axis=1).min() < 1 - MAX_SLIP:
        return None
    noise_free = replace(machine, outputs=np.eye(outputs.shape[1])[outputs.argmax(axis=1)])
    is_same = _are_variants if ignore_opening else _are_equivalent
    for strategy in strategies:
        if strategy.n_states == machine.n_states and is_same(noise_free, strategy):
            return strategy.name
    return None


def _are_equivalent(first: Machine, second: Machine) -> bool:
    if first.projection is not None:  # Both have the log's view, which may belong to no game.
        return compare_machines(first, second, DEFAULT_TOLERANCE).equivalent
    return compare(first, second).equivalent


def _are_variants(first: Machine, second: Machine) -> bool:
    """Return whether the machines differ only in their initial state and after their own slips."""
    if first is second:
        return True
    first = _with_initial_state(first, int(first.opening.argmax()))
    return any(
        _are_equivalent(first, _with_initial_state(second, state))
        for state in range(second.n_states)
    )


def _with_initial_state(machine: Machine, state: int) -> Machine:
    return replace(machine, opening=np.eye(machine.n_states)[state])


def _add_slip(machine: Machine, slip: float) -> Machine:
    has_pure_state = machine.outputs.max() == 1
    metadata = replace(
        machine.metadata, slip=slip if has_pure_state and len(machine.view.own) > 1 else None
    )
    return replace(machine, outputs=apply_tremble(machine.outputs, slip), metadata=metadata)
