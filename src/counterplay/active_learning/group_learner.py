"""Active learning in a general game: directed exploration, and a fit whenever the log has doubled.

A hypothesis is *settled* once a fit to twice the log predicts as it did, it leaves no structure in
its errors, and every input that occurs has been seen often enough.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

import numpy as np

from counterplay.active_learning.exploration import Explorer
from counterplay.active_learning.group_system import GroupSystem
from counterplay.active_learning.result import (
    MAX_STANDARD_ERROR,
    Probe,
    compute_row_errors,
    find_unreachable_states,
)
from counterplay.active_learning.system_under_learning import BudgetExhaustedError
from counterplay.core.log import MISSING, Log
from counterplay.core.player import Playable
from counterplay.learn.registry import fit
from counterplay.models.machine import Machine
from counterplay.responses.predictors import (
    MIN_PREDICTOR_COUNT,
    Predictor,
    count_output_rows,
    find_unexplained_predictor,
    list_model_predictors,
    list_observed_predictors,
)
from counterplay.utils.arrays import Bools, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count

_FIRST_FIT_STEPS = 200
_MATCH_HORIZONS = 2
"""With restarts, a match lasts this many times the horizon, to show openings and escape traps."""
_MAX_PREDICTION_CHANGE = 0.1
"""Two fits agree if no probability that they give on the log differs by more."""
_MAX_LISTED_PREDICTORS = 3
_MAX_LISTED_VALUES = 3


def probe_group(
    system: GroupSystem, restarts: bool, horizon: int, experiment: Playable | None
) -> Probe:
    """Run `experiment`, explore until the model is settled or the budget ends, and describe it."""
    experiment_result = None if experiment is None else system.run_experiment(experiment)
    learner = _GroupLearner(system, restarts, horizon)
    model = None
    with suppress(BudgetExhaustedError):
        model = learner.run_until_settled()
    system.end_match()  # Release the players before the final fit.
    log = system.log
    if log is None:
        raise InputError(
            f"Seat {system.seat} had no turn in {format_count(len(system.steps), 'round')}. "
            "Increase rounds"
        )
    settled = model is not None
    model = model or _fit_machine(log, system.seed)
    last_state = int(model.compute_forecast(log).states[-1])
    unreachable = () if restarts else find_unreachable_states(model, last_state)
    alternatives = tuple(_describe_untested(model, log, system))
    return Probe(
        model, log, settled, alternatives, unreachable, experiment_result, len(system.steps)
    )


class _GroupLearner:
    def __init__(self, system: GroupSystem, restarts: bool, horizon: int) -> None:
        self._system = system
        self._restarts = restarts
        self._horizon = horizon
        self._explorer = Explorer(system.game, system.seat, system.prober_seat, system.seed)
        for is_match_start, state, *moves in system.steps:
            if is_match_start:
                self._explorer.start_match()
            self._explorer.observe_step(state, moves)

    def run_until_settled(self) -> Machine:
        """Return the settled model. Raise BudgetExhaustedError if there is none."""
        system = self._system
        labels = system.game.actions[system.prober_seat]
        cooperation = system.game.find_cooperative_label(system.prober_seat)
        # The highest of ordered actions is usually the friendliest. It goes first.
        friendly = labels.index(cooperation) if cooperation else len(labels) - 1
        self._repeat_action(friendly)
        self._explore_until(len(system.steps) + _FIRST_FIT_STEPS // 2)
        self._repeat_action(0 if friendly else len(labels) - 1)
        previous = None
        step_count = max(_FIRST_FIT_STEPS, len(system.steps))
        while True:
            self._explore_until(step_count)
            if log := system.log:
                model = _fit_machine(log, system.seed)
                if previous and _is_settled(model, previous, log, system):
                    return model
                previous = model
            step_count *= 2

    def _repeat_action(self, action: int) -> None:
        """Play `action` for `horizon` steps, unless the log has such a run."""
        system = self._system
        log = system.log
        if log and _find_longest_runs(log, system.prober_seat)[action] >= self._horizon:
            return
        if self._restarts:
            system.end_match()
        for _ in range(self._horizon + 1):
            self._play_step(action)

    def _explore_until(self, step_count: int) -> None:
        """Let the explorer play until the trace has `step_count` steps."""
        system = self._system
        while len(system.steps) < step_count:
            if self._restarts and system.match_length >= _MATCH_HORIZONS * self._horizon:
                system.end_match()
            self._play_step(None)

    def _play_step(self, action: int | None) -> None:
        system = self._system
        state = system.get_state()
        if not system.match_length:
            self._explorer.start_match()
        if action is None and system.game.tables.active[state, system.prober_seat]:
            action = self._explorer.select_action(state)
        moves, _ = system.play_step(action or 0)
        self._explorer.observe_step(state, moves)


def _fit_machine(log: Log, seed: int) -> Machine:
    model = fit(log, seed=seed)
    if not isinstance(model, Machine):
        model = fit(log, seed=seed, method="machine")
    assert isinstance(model, Machine)  # The log has one player in one seat.
    return model


def _is_settled(model: Machine, previous: Machine, log: Log, system: GroupSystem) -> bool:
    if abs(model.predict(log) - previous.predict(log)).max() > _MAX_PREDICTION_CHANGE:
        return False
    predictors = list_observed_predictors(log, system.prober_seat)
    if find_unexplained_predictor(model, log, predictors):
        return False
    counts = count_output_rows(model, log, skip_openings=True)
    errors = compute_row_errors(model.policy.max(axis=2), counts, system.noise)
    is_seen = counts > 0
    return bool(((counts >= MIN_PREDICTOR_COUNT) & (errors <= MAX_STANDARD_ERROR))[is_seen].all())


def _describe_untested(model: Machine, log: Log, system: GroupSystem) -> Iterator[str]:
    """Describe how the player might still differ from `model`."""
    observed_predictors = list_observed_predictors(log, system.prober_seat, partner_name="we")
    if subject := find_unexplained_predictor(model, log, observed_predictors):
        yield f"a dependence on {subject}, which the model's errors show"
    has_turn = system.game.tables.active[:, system.seat]
    predictors = [*list_model_predictors(model, log), *observed_predictors]
    descriptions = (
        _describe_rare_values(predictor, has_turn)
        for predictor in predictors
        if not predictor.is_joint
    )
    yield from list(dict.fromkeys(filter(None, descriptions)))[:_MAX_LISTED_PREDICTORS]

    counts = count_output_rows(model, log)
    errors = compute_row_errors(model.policy.max(axis=2), counts, system.noise)
    error = errors[counts >= MIN_PREDICTOR_COUNT].max(initial=0)
    if error:
        yield f"an error of {2 * error:.0%} in the model's probabilities"
    else:
        yield f"random moves, noise included, in about 1 of {_estimate_slip_interval(model, log):,}"
    runs = _find_longest_runs(log, system.prober_seat)
    label = log.actions[system.prober_seat][runs.argmin()]
    yield (
        f"a trigger that takes more than {runs.min()} of our {label} in a row, or a match of more "
        f"than {format_count(int(log.lengths.max()), 'turn')}"
    )


def _describe_rare_values(predictor: Predictor, has_turn: Bools) -> str | None:
    is_rare = predictor.count_values() < MIN_PREDICTOR_COUNT
    if predictor.subject == "the state" and predictor.size == len(has_turn):
        is_rare &= has_turn
    values = np.flatnonzero(is_rare).tolist()
    if not values:
        return None
    phrases = " or ".join(map(predictor.describe, values[:_MAX_LISTED_VALUES]))
    remainder = len(values) - _MAX_LISTED_VALUES
    suffix = f", or in {format_count(remainder, 'similar case')}" if remainder > 0 else ""
    return f"another answer {phrases}{suffix}"


def _estimate_slip_interval(model: Machine, log: Log) -> int:
    """Return the moves per slip at the highest plausible rate, by the rule of three."""
    slip_count = np.count_nonzero(model.predict(log).argmax(axis=1) != log.chosen)
    return max(int(log.n_moves / (slip_count + 2 * np.sqrt(slip_count) + 3)), 1)


def _find_longest_runs(log: Log, prober_seat: int) -> Ints:
    """Return the most successive turns that the player took after each of the prober's actions."""
    latest_moves, _ = log.get_latest_moves()
    column = latest_moves[:, prober_seat - (prober_seat > log.get_single_seat())]
    runs = np.zeros(len(log.actions[prober_seat]), dtype=np.int64)
    for moves in np.split(column, log.offsets[1:-1]):
        for action, run in groupby(moves[moves != MISSING].tolist()):
            runs[action] = max(runs[action], len(list(run)))
    return runs
