"""A machine that was fitted to a general log, in words.

The forms are tried in order: a rule of the latest inputs, a classic strategy, a trigger strategy, a
trend, and last only the inputs and the number of states. Each describes the situations of the log.
"""

from bisect import bisect_right
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from counterplay.core.games import Labels
from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.core.projection import ObservationSpace, compute_inputs, parse_values
from counterplay.core.statistics import Projection, Statistic
from counterplay.learn.marginal_likelihood import MAX_SLIP
from counterplay.models.machine import Machine
from counterplay.models.population import Population
from counterplay.models.wording import Wording
from counterplay.utils.arrays import Bools, Floats, Ints, rank_dense
from counterplay.utils.text_format import format_count

_SAMPLE_MOVES = 20_000
_MAX_RULE_ERROR = 0.02
"""The mean total variation by which a machine may depart from the rule that describes it."""
_MAX_CLAUSES = 4
"""A sentence with more cases, or more values in one case, is harder to read than the table."""
_MIN_SHARE = 0.005
"""The share of moves below which a value of an input is too rare to describe."""
_MAX_DISTANCE_FROM_UNIFORM = 0.03
"""In total variation. Play that is this close to uniform is called random."""
_MIN_USUAL_PROBABILITY = 0.5
"""If no numeric action is this probable, their mean says more than their mode."""
_MIN_TREND_CORRELATION = 0.7
"""A trend is stated if it explains about half of the variance of the predicted action."""
_ACCEPTANCE_VERBS = {"accept": "accepts", "reject": "rejects"}


class _Input(NamedTuple):
    """One statistic of a projection.

    Attributes:
        statistic: The statistic.
        labels: The labels of its values.
        symbols: The index of its value before each move, or MISSING, of shape (n_moves,).
        ranges: If it is numeric, the lowest and highest label that each value stands for, by the
            value's index and in ascending order.
    """

    statistic: Statistic
    labels: Labels
    symbols: Ints
    ranges: dict[int, tuple[str, str]]

    @staticmethod
    def from_log(log: Log, statistic: Statistic, is_context: bool) -> _Input:
        space = ObservationSpace.from_log(log)
        symbols = compute_inputs(log, statistic, is_context)
        uncut_labels = space.list_labels(statistic._replace(cuts=()))
        is_numeric = statistic.cuts or statistic.kind == "count"
        ranges: dict[int, tuple[str, str]] = {}
        if is_numeric or parse_label_values(uncut_labels) is not None:
            numbers = parse_values(uncut_labels, statistic.kind)
            for index in np.argsort(numbers).tolist():
                label = uncut_labels[index]
                value = bisect_right(statistic.cuts, numbers[index]) if statistic.cuts else index
                ranges[value] = ranges.get(value, (label,))[0], label
        return _Input(statistic, space.list_labels(statistic), symbols, ranges)

    def format_values(self, values: list[int], seen: list[int]) -> str | None:
        """Describe `values` among the `seen` ones, or return None if that takes too many words."""
        if self.ranges:
            order = [value for value in self.ranges if value in seen]
            runs = ([*run] for is_member, run in groupby(order, values.__contains__) if is_member)
            texts = [self._format_run(run, order) for run in runs]
        else:
            texts = [self.labels[value] for value in values]
        return _join_words(texts, " or ") if len(texts) <= _MAX_CLAUSES else None

    def _format_run(self, run: list[int], order: list[int]) -> str:
        lowest = self.ranges[run[0]][0]
        highest = self.ranges[run[-1]][1]
        if lowest == highest:
            return lowest
        if run[-1] == order[-1]:
            return f"{lowest} or more"
        if run[0] == order[0]:
            return f"{highest} or {'fewer' if self.statistic.kind == 'count' else 'less'}"
        return f"{lowest} to {highest}"


class _Describer(NamedTuple):
    """A machine's predictions for a log, and the words for them.

    Attributes:
        probabilities: The predictions, of shape (n_moves, n_actions).
        chosen: The log's moves, if this machine made all of them. A mean is then taken from
            them, because smoothing pulls the predicted mean toward the middle of the actions.
        space: What the player observes.
        wording: The log's own terms.
    """

    probabilities: Floats
    chosen: Ints | None
    space: ObservationSpace
    wording: Wording

    def describe_rule(self, inputs: list[_Input], mask: Bools) -> str | None:
        """Describe the moves in `mask` as a function of `inputs`, or return None."""
        if not inputs:
            return self.describe_action(mask)
        first, *rest = inputs
        counts = np.bincount(first.symbols[mask], minlength=len(first.labels))
        texts = {
            value: self.describe_rule(rest, mask & (first.symbols == value))
            for value in np.flatnonzero(counts > _MIN_SHARE * counts.sum()).tolist()
        }
        cases: dict[str, list[int]] = {}
        for value, text in texts.items():
            if text is None:
                return None
            cases.setdefault(text, []).append(value)
        if len(cases) <= 1:
            return next(iter(cases), None)
        is_identity = all(texts[value] == self._name_action(first.labels[value]) for value in texts)
        if is_identity and (text := self._describe_imitation(first.statistic)):
            return text
        if len(cases) > _MAX_CLAUSES:
            return None
        if text := self._describe_threshold(first, cases):
            return text
        conditions = [self.describe_condition(first, values, [*texts]) for values in cases.values()]
        if None in conditions:
            return None
        clauses = zip(cases, conditions, strict=True)
        if rest:
            return "; ".join(f"when {condition}, {text}" for text, condition in clauses)
        return _join_words([f"{text} when {condition}" for text, condition in clauses], ", and ")

    def describe_action(self, mask: Bools) -> str:
        """Describe the mean prediction for the moves in `mask`."""
        probabilities = self.probabilities[mask].mean(axis=0)
        text = self._name_action(self.space.own[probabilities.argmax()])
        if probabilities.max() >= 1 - MAX_SLIP:
            return text
        if np.abs(probabilities - 1 / len(probabilities)).sum() / 2 < _MAX_DISTANCE_FROM_UNIFORM:
            return "plays at random"
        numbers = parse_label_values(self.space.own)
        if numbers is not None and probabilities.max() < _MIN_USUAL_PROBABILITY:
            if self.chosen is not None and (mask := mask & (self.chosen != MISSING)).any():
                return f"plays {numbers[self.chosen[mask]].mean():.3g} on average"
            return f"plays {probabilities @ numbers:.3g} on average"
        return f"{text} {probabilities.max():.0%} of the time"

    def describe_trend(self, source: _Input, mask: Bools) -> str | None:
        """Describe a numeric action that rises or falls with `source` in the moves of `mask`."""
        numbers = parse_label_values(self.space.own)
        if numbers is None or not source.ranges:
            return None
        ranks = np.zeros(len(source.labels))
        ranks[[*source.ranges]] = np.arange(len(source.ranges))
        series = np.array([ranks[source.symbols[mask]], self.probabilities[mask] @ numbers])
        correlation = np.corrcoef(series)[0, 1] if mask.any() and np.ptp(series, 1).all() else 0.0
        if abs(correlation) < _MIN_TREND_CORRELATION:
            return None
        name = self.wording.name_statistic(source.statistic)
        return f"plays {'higher' if correlation > 0 else 'lower'} when {name} is higher"

    def describe_condition(self, source: _Input, values: list[int], seen: list[int]) -> str | None:
        """Say that `source` has one of `values`, where `seen` lists all that occur."""
        kind, argument, _ = source.statistic
        if kind == "all":
            is_all = source.labels[values[0]] == argument
            return f"{'all' if is_all else 'not all'} others played {argument}"
        text = source.format_values(values, seen)
        if text is None:
            return None
        if kind == "count":
            return f"{text} of {len(self.space.others)} others played {argument}"
        if kind == "state":
            return f"{self.wording.state_name or 'state'} is {text}"
        return f"{self.wording.name_statistic(source.statistic)} is {text}"

    def _name_action(self, label: str) -> str:
        return _ACCEPTANCE_VERBS.get(label.casefold(), f"plays {label}")

    def _describe_imitation(self, statistic: Statistic) -> str | None:
        name = self.wording.name_statistic(statistic)
        if statistic.kind == "other":
            return f"copies {name}"
        return f"matches {name}" if statistic.kind in ("min", "max", "mean") else None

    def _describe_threshold(self, source: _Input, cases: dict[str, list[int]]) -> str | None:
        """Describe a conditional cooperator or a responder, if `cases` are one."""
        kind, argument, _ = source.statistic
        if len(self.space.own) != 2 or set(cases) != set(map(self._name_action, self.space.own)):
            return None
        if self.wording.noun == "offer" and kind == "other":
            text = source.format_values(cases["accepts"], [*cases["accepts"], *cases["rejects"]])
            return text and f"accepts offers of {text}"
        if kind not in ("all", "count") or argument not in self.space.own:
            return None
        own_text = self._name_action(str(argument))
        verb = "cooperates" if argument == self.space.cooperative_label else own_text
        values = cases[own_text]
        n_others = len(self.space.others)
        if kind == "all":
            is_matching = source.labels[values[0]] == argument
            return f"{verb} if all {n_others} others did" if is_matching else None
        if any(max(others) > values[0] for text, others in cases.items() if text != own_text):
            return None
        return f"{verb} if at least {values[0]} of {n_others} did"


def describe_model(model: Machine | Population, log: Log) -> Machine | Population:
    """Return `model` with a `description` on each machine, from the `log` that it was fitted to."""
    log = log.sample_moves(_SAMPLE_MOVES)
    chosen = log.chosen if isinstance(model, Machine) else None

    def add_description(machine: Machine) -> Machine:
        if machine.description:
            return machine
        return machine.with_metadata(description=_describe_machine(machine, log, chosen))

    if isinstance(model, Machine):
        return add_description(model)
    return replace(model, types=tuple(map(add_description, model.types)))


def _describe_machine(machine: Machine, log: Log, chosen: Ints | None) -> str:
    space = ObservationSpace.from_log(log)
    forecast = machine.compute_forecast(log)
    describer = _Describer(forecast.probabilities, chosen, space, Wording.from_log(log))
    signal, context = machine.projection or Projection()
    signal = signal if machine.inputs.other else ()
    inputs = [_Input.from_log(log, statistic, is_context=True) for statistic in context]
    inputs += [_Input.from_log(log, statistic, is_context=False) for statistic in signal]
    is_known = np.ones(log.n_moves, dtype=bool)
    for source in inputs:
        is_known &= source.symbols != MISSING
    is_rule = is_known.any() and _is_function_of(inputs, is_known, forecast.probabilities)
    if is_rule and (text := describer.describe_rule(inputs, is_known)):
        return text

    names = _join_words([describer.wording.name_statistic(item.statistic) for item in inputs])
    if machine.name:
        return f"plays {machine.name}, in response to {names}" if names else f"plays {machine.name}"
    may_be_trigger = len(signal) == len(inputs) == 1 and not machine.hidden
    if may_be_trigger and (
        text := _describe_trigger(machine, inputs[0], forecast.states, describer)
    ):
        return text
    if len(inputs) == 1 and (text := describer.describe_trend(inputs[0], is_known)):
        return text
    text = f"responds to {names}" if names else "responds to no other player"
    return text if machine.n_states == 1 else f"{text}, with {machine.n_states} states"


def _is_function_of(inputs: list[_Input], mask: Bools, probabilities: Floats) -> bool:
    """Return whether `inputs` determine the `probabilities` of nearly all moves in `mask`."""
    cells = np.zeros(np.count_nonzero(mask), dtype=np.int64)
    for source in inputs:
        cells = rank_dense(cells * len(source.labels) + source.symbols[mask])
    probabilities = probabilities[mask]
    sums = np.transpose([np.bincount(cells, column) for column in probabilities.T])
    means = sums / sums.sum(axis=1, keepdims=True)
    return bool(np.abs(probabilities - means[cells]).sum(axis=1).mean() / 2 < _MAX_RULE_ERROR)


def _describe_trigger(
    machine: Machine, source: _Input, states: Ints, describer: _Describer
) -> str | None:
    """Describe a machine that rests in one state, and leaves it for one run of other actions."""
    if machine.outputs.max(axis=1).min() < 1 - MAX_SLIP or len(set(states)) < machine.n_states:
        return None
    actions = machine.outputs.argmax(axis=1)
    table = machine.table[np.arange(machine.n_states), actions]
    resting_state = int(machine.opening.argmax())
    seen = np.flatnonzero(~machine.unknown[resting_state, actions[resting_state]]).tolist()
    triggers = [value for value in seen if table[resting_state, value] != resting_state]
    if len(triggers) == len(seen) or len(set(table[resting_state, triggers])) != 1:
        return None
    # Each later state is followed along the signal that it met most often.
    usual_signals = machine.transition_counts[np.arange(machine.n_states), actions].argmax(axis=1)
    path = [int(table[resting_state, triggers[0]])]
    while (state := int(table[path[-1], usual_signals[path[-1]]])) not in (*path, resting_state):
        path.append(state)
    is_simple = len(path) == machine.n_states - 1 and len(set(actions[path])) == 1
    if not is_simple or actions[path[0]] == actions[resting_state]:
        return None
    is_permanent = (table[path] != resting_state).all()
    condition = describer.describe_condition(source, triggers, seen)
    if condition is None or not (is_permanent or state == resting_state):
        return None
    duration = "for ever" if is_permanent else f"for {format_count(len(path), 'turn')}"
    usual_text = describer.describe_action(states == resting_state)
    triggered_text = describer.describe_action(np.isin(states, path))
    return f"{usual_text}, but {triggered_text} {duration} once {condition}"


def _join_words(words: list[str], conjunction: str = " and ") -> str:
    return conjunction.join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
