"""Why a log does not support a response, in words that name the experiment to run."""

from collections.abc import Callable
from functools import partial

import numpy as np

from counterplay.core.games import SeatView
from counterplay.models.machine import Machine
from counterplay.responses.alternatives import SAME_OPENING, Alternatives
from counterplay.responses.coverage import decode_window
from counterplay.responses.history_statistics import (
    STATISTICS,
    Aggregate,
    Signal,
    compute_hostility,
)
from counterplay.responses.simulation import NO_MUTATION, SHORT_MATCH_ROUNDS, Simulation
from counterplay.utils.arrays import Bools, Ints
from counterplay.utils.text_format import format_count, format_list

_MIN_CAUSE_SHARE = 0.15
"""The simplest cause is reported that has this share of the probability of a shortfall."""
_MIN_SHORTFALL_PROBABILITY = 0.05
"""If the alternatives fall short less often, the cause is the model's standard error."""
_MAX_LISTED_ACTIONS = 3


def explain_shortfall(
    machine: Machine,
    alternatives: Alternatives,
    simulation: Simulation,
    threshold: float,
    is_population: bool,
) -> str:
    """Return a clause that says why the simulated strategy may earn less than `threshold`.

    Args:
        machine: The fitted model, with its sample.
        alternatives: The models that the log does not reject.
        simulation: The strategy's payoffs against them.
        threshold: The least payoff that would count as supported.
        is_population: Whether `machine` is a union of types, whose state numbers are never shown.
    """
    if simulation.model_payoffs.mean(axis=0).min() < threshold:
        return f"even the model takes more than {SHORT_MATCH_ROUNDS} rounds to pay that much"
    weights = alternatives.weights * (simulation.payoffs.min(axis=1) < threshold)
    if weights.sum() < _MIN_SHORTFALL_PROBABILITY:
        return "the log has too few moves to estimate the model's probabilities"

    triggers = alternatives.triggers
    statistics = triggers.statistics
    is_untried = simulation.has_fired & (triggers.thresholds > alternatives.maxima[statistics])
    is_run = np.array([item.aggregate is Aggregate.RUN for item in STATISTICS])[statistics]
    mutations = simulation.mutations
    windows = mutations - alternatives.transition_rates.size
    describe_untried = partial(_describe_untried_statistic, machine, alternatives)
    # Each cause is the draws that have it, the key that distinguishes them, and its description.
    causes: list[tuple[Bools, Ints, Callable[[int], str]]] = [
        (is_untried & is_run, statistics, describe_untried),
        (windows >= 0, windows, partial(_describe_window, machine, alternatives)),
        (
            (mutations != NO_MUTATION) & (windows < 0),
            mutations,
            partial(_describe_transition, machine, is_population),
        ),
        (
            alternatives.initial_states != SAME_OPENING,
            statistics,
            lambda _: "the log has too few matches to show in which state the player starts",
        ),
        (is_untried, statistics, describe_untried),
    ]
    if len(machine.view.other) > 2:  # A run then pools several actions, so it is less specific.
        causes.insert(2, causes.pop(0))
    if alternatives.misfit is not None:
        del causes[1:]  # No experiment on a wrong model's transitions would settle anything.
    for has_cause, keys, describe_cause in causes:
        if weights[has_cause].sum() >= _MIN_CAUSE_SHARE * weights.sum():
            return describe_cause(int(np.bincount(keys[has_cause], weights[has_cause]).argmax()))
    if alternatives.misfit is not None:
        subject = _describe_statistic(machine.view, alternatives.misfit)
        return f"the model is incomplete: its errors depend on {subject}"
    index = int(np.bincount(statistics, weights * simulation.has_fired).argmax())
    subject = _describe_statistic(machine.view, index)
    return f"the log does not rule out that the player also reacts to {subject}"


def _describe_untried_statistic(machine: Machine, alternatives: Alternatives, index: int) -> str:
    signal, aggregate, *_ = STATISTICS[index]
    maximum = float(alternatives.maxima[index])
    never = _format_absence(machine)
    if signal is Signal.ROUND:
        rounds = format_count(int(maximum) + 1, "round")
        return f"a match {never} lasted more than {rounds}"
    if signal is Signal.LOSS:
        return f"the player {never} did as badly for as long as it would against this response"
    if signal is Signal.LEAD:
        return f"the partner {never} got as far ahead as this response would"
    played = _format_past_action(machine.view, signal)
    if aggregate is Aggregate.RUN:
        if maximum == 0:
            return f"the partner {never} {played}"
        return f"the partner {never} {played} {_format_times(int(maximum) + 1)} in a row"
    if len(machine.view.other) > 2:  # The statistic then weights the actions, and counts nothing.
        return f"the partner {never} {played} as often as this response would"
    if aggregate is Aggregate.COUNT:
        return f"the partner {never} {played} {_format_times(int(maximum) + 1)} in one match"
    period = {Aggregate.RATE: "a match", Aggregate.RECENT_RATE: "12 successive rounds"}.get(
        aggregate, "30 successive rounds"
    )
    return f"the partner {never} {played} in much more than {maximum:.0%} of {period}"


def _describe_window(machine: Machine, alternatives: Alternatives, window: int) -> str:
    counts = alternatives.coverage.window_counts
    labels = machine.view.other
    actions = decode_window(window, len(labels))
    for length in range(1, len(actions) + 1):  # The shortest untried suffix is the simplest test.
        n_suffixes = (len(labels) + 1) ** length
        if not counts[window % n_suffixes :: n_suffixes].any():
            sequence = ", ".join(labels[action] for action in actions[-length:])
            return f"the partner {_format_absence(machine)} played {sequence}"
    is_opening = len(actions) < len(decode_window(len(counts) - 1, len(labels)))
    frequency = "seldom" if counts[window] else _format_absence(machine)
    sequence = ", ".join(labels[action] for action in actions)
    return f"the partner {frequency} {'opened with' if is_opening else 'played'} {sequence}"


def _describe_transition(machine: Machine, is_population: bool, edge: int) -> str:
    counts = machine.transition_counts
    state, own, other = np.unravel_index(edge, counts.shape)
    count = round(counts[state, own, other])
    action = machine.view.other[other]
    if machine.inputs.own:
        action += f" against {machine.view.own[own]}"
    if machine.n_states > 1:
        action += " in a state of one type" if is_population else f" in state {state}"
    if count == 0:
        return f"the partner never played {action}"
    return f"the partner played {action} only {_format_times(count)}"


def _describe_statistic(view: SeatView, index: int) -> str:
    signal, aggregate, *_ = STATISTICS[index]
    if signal is Signal.ROUND:
        return "the number of the round"
    if signal is Signal.LOSS:
        return "the player's recent payoffs"
    if signal is Signal.LEAD:
        return "the difference between the total payoffs"
    played = _format_past_action(view, signal)
    return {
        Aggregate.RUN: f"how many times in a row the partner {played}",
        Aggregate.RECENT_RATE: f"how often the partner recently {played}",
    }.get(aggregate, f"how often the partner {played} earlier in the match")


def _format_past_action(view: SeatView, signal: Signal) -> str:
    """Return text such as "defected" for the partner's hostile or friendly actions."""
    is_hostile = signal is Signal.HOSTILE
    if view.cooperation:
        return "defected" if is_hostile else "cooperated"
    hostility = compute_hostility(view)
    actions = np.flatnonzero((hostility if is_hostile else 1 - hostility) > 0.5)
    labels = format_list((view.other[action] for action in actions), _MAX_LISTED_ACTIONS)
    return f"played {labels}" if len(actions) == 1 else f"played one of {labels}"


def _format_absence(machine: Machine) -> str:
    """An event that is absent from a sample may still occur in the rest of the log."""
    sample = machine.metadata.sample
    return "never" if sample and sample.is_complete else "seldom or never"


def _format_times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
