"""What a player in a general game could see before each move, whether or not its model uses it.

A model may ignore an input only because the log never varied it. Coverage and residuals are
therefore measured on the raw observations too.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.core.projection import UNKNOWN_CONTEXT
from counterplay.models.machine import Machine
from counterplay.models.wording import Wording
from counterplay.utils.arrays import Floats, Ints

MIN_PREDICTOR_COUNT = 5
"""A value of a predictor that a log has less often is untested."""
_MAX_WINDOWS = 64
"""The partner's last moves are a predictor up to this many combinations: 6 moves of two actions."""
_FALSE_ALARM_RATE = 0.01
"""Of the test of all residuals together."""
_VARIANCE_OFFSET = 1.0
"""Added to a score's variance, since a sum of a few rare errors is far from normal."""


class Predictor(NamedTuple):
    """A discrete feature of the history, whose values are comparable between logs of one game.

    Attributes:
        subject: A noun phrase, such as "the state".
        values: Its value at each move, or MISSING, of shape (n_moves,).
        size: The number of values.
        describe: Returns a phrase such as "in state poor" for a value.
        is_joint: Whether it combines several observations, so that some values may be impossible.
    """

    subject: str
    values: Ints
    size: int
    describe: Callable[[int], str]
    is_joint: bool = False

    def count_values(self) -> Ints:
        """Return how often each value occurs, of shape (size,)."""
        return np.bincount(self.values[self.values != MISSING], minlength=self.size)


def list_observed_predictors(
    log: Log, partner: int, has_states: bool = True, partner_name: str = "the partner"
) -> list[Predictor]:
    """Return predictors from the simplest on.

    Args:
        log: One seat's moves in a general game.
        partner: The seat whose moves are the responder's or the prober's to choose.
        has_states: Whether the log's states are those of the game.
        partner_name: The subject of a sentence about `partner`.
    """
    seat = log.get_single_seat()
    observations = log.get_observations()
    latest_moves, _ = log.get_latest_moves()
    other_seats = [other for other in range(log.n_seats) if other != seat]
    moves = {}
    for other, column in zip(other_seats, latest_moves.T, strict=True):
        name = partner_name if other == partner else f"seat {other}"
        moves[other] = _make_predictor(
            f"the last move of seat {other}", column, log.actions[other], f"after {name} played"
        )
    partner_move = moves.pop(partner)
    own_move = _make_predictor(
        "its own last move", _lag_values(log, log.own, 1), log.actions[seat], "after its own"
    )
    predictors = [partner_move, *moves.values()]
    if has_states and len(observations.state_labels) > 1:
        state = _make_predictor(
            "the state", observations.states, observations.state_labels, "in state"
        )
        predictors = [state, *predictors, _join_predictors(state, partner_move)]
    windows = _iter_windows(log, partner_move.values, log.actions[partner])
    return [*predictors, _join_predictors(own_move, partner_move), *windows]


def list_model_predictors(machine: Machine, log: Log) -> list[Predictor]:
    """Return the row of outputs that `machine` uses for each move, and the transition before it."""
    view = machine.view
    projected = machine.project_log(log)
    labels = tuple(map(str, range(machine.n_states)))
    states = machine.compute_forecast(log).states
    state = _make_predictor("the model's state", states, labels, "in the model's state")
    wording = Wording.from_view(view)

    def make_input_predictor(part: int, values: Ints, labels: tuple[str, ...]) -> Predictor:
        assert view.projection is not None
        subject = " and ".join(map(wording.name_statistic, view.projection[part]))

        def describe_input(value: int) -> str:
            is_start = part and labels[value] == UNKNOWN_CONTEXT
            return "at the start of a match" if is_start else f"when {subject} is {labels[value]}"

        return Predictor(subject, values.astype(np.int64), len(labels), describe_input)

    predictors = []
    if view.contexts:
        predictors.append(make_input_predictor(1, projected.get_contexts(), view.contexts))
    if machine.n_states == 1:
        return predictors
    predictors.append(_join_predictors(state, *predictors) if predictors else state)
    if machine.inputs.other:
        signal = make_input_predictor(0, _lag_values(log, projected.other, 1), view.other)
        previous_state = state._replace(
            values=_lag_values(log, states, 1),
            describe=lambda value: f"after the model's state {value}",
        )
        predictors += [signal, _join_predictors(previous_state, signal)]
    return predictors


def count_output_rows(machine: Machine, log: Log, *, skip_openings: bool = False) -> Floats:
    """Return the observed moves in each likeliest state and context: (n_states, n_contexts)."""
    is_counted = log.chosen != MISSING
    if skip_openings:
        is_counted &= log.rounds > 0
    counts = np.zeros((machine.n_states, machine.view.n_contexts))
    rows = (machine.compute_forecast(log).states, machine.project_log(log).get_contexts())
    np.add.at(counts, rows, is_counted)
    return counts


def find_unexplained_predictor(
    machine: Machine, log: Log, predictors: list[Predictor]
) -> str | None:
    """Return the subject of the predictor on which the errors of `machine` depend most, if any.

    This is a score test for each of their values and each action, with Bonferroni's correction.
    """
    forecast = machine.compute_forecast(log)
    is_observed = forecast.chosen != MISSING
    expected = forecast.probabilities
    errors = np.eye(expected.shape[1])[forecast.chosen] - expected
    octaves = np.log2(log.rounds + 1).astype(np.int64)
    time = Predictor("the number of the round", octaves, int(octaves.max()) + 1, str)
    scores = {}
    test_count = 0
    for predictor in (*predictors, time):
        is_scored = is_observed & (predictor.values != MISSING)
        values, groups = np.unique(predictor.values[is_scored], return_inverse=True)
        sums, variances = np.zeros((2, len(values), expected.shape[1]))
        np.add.at(sums, groups, errors[is_scored])
        np.add.at(variances, groups, (expected * (1 - expected))[is_scored])
        scores[predictor.subject] = (abs(sums) / np.sqrt(variances + _VARIANCE_OFFSET)).max(
            initial=0
        )
        test_count += sums.size
    subject = max(scores, key=scores.__getitem__)
    threshold = math.sqrt(2 * math.log(max(test_count, 1) / _FALSE_ALARM_RATE))
    return subject if scores[subject] > threshold else None


def _make_predictor(subject: str, values: Ints, labels: tuple[str, ...], prefix: str) -> Predictor:
    return Predictor(
        subject, values.astype(np.int64), len(labels), lambda value: f"{prefix} {labels[value]}"
    )


def _join_predictors(first: Predictor, second: Predictor) -> Predictor:
    is_missing = (first.values == MISSING) | (second.values == MISSING)
    return Predictor(
        f"{first.subject} and {second.subject}",
        np.where(is_missing, MISSING, first.values * second.size + second.values),
        first.size * second.size,
        lambda value: (
            f"{first.describe(value // second.size)} and {second.describe(value % second.size)}"
        ),
        is_joint=True,
    )


def _lag_values(log: Log, values: Ints, lag: int) -> Ints:
    return np.where(log.rounds >= lag, np.roll(values, lag).astype(np.int64), MISSING)


def _iter_windows(log: Log, last_moves: Ints, labels: tuple[str, ...]) -> Iterator[Predictor]:
    """Yield the partner's last 2, 3, ... moves, each as a number with the latest digit last."""
    base = len(labels)
    windows = last_moves
    length = 2
    while 1 < base**length <= _MAX_WINDOWS:
        earliest = _lag_values(log, last_moves, length - 1)
        is_missing = (windows == MISSING) | (earliest == MISSING)
        windows = np.where(is_missing, MISSING, earliest * base ** (length - 1) + windows)

        def describe_window(window: int, length: int = length) -> str:
            actions = np.unravel_index(window, (base,) * length)
            return f"after the partner played {', '.join(labels[action] for action in actions)}"

        yield Predictor(
            f"the partner's last {length} moves",
            windows,
            base**length,
            describe_window,
            is_joint=True,
        )
        length += 1
