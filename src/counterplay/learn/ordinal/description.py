"""Each type of an ordinal mixture in words, in the units of the log."""

import math
from typing import NamedTuple

import numpy as np

from counterplay.core.log import Log
from counterplay.core.projection import ObservationSpace
from counterplay.learn.ordinal.design import STATE, Design, Regressor
from counterplay.learn.ordinal.em import OrdinalMixture
from counterplay.learn.ordinal.regression import (
    REPEAT,
    SLIP,
    CellTable,
    compute_emissions,
)
from counterplay.models.wording import Wording
from counterplay.utils.arrays import Bools, Floats

_MIN_RATE = 0.02
"""Rarer repeats, slips and exceptions are not mentioned."""
_MIN_EXACT_PROBABILITY = 0.8
"""A formula is exact if the rule plays its result this often, and is otherwise "about"."""
_MIN_EFFECT = 0.02
"""A term that varies by less than this share of the actions' range is folded into the constant."""
_UNIT_SLOPE_TOLERANCE = 0.05
_MAX_OVERSHOOT_STEPS = 2
_MAX_ROUNDING_LOSS = 0.01
"""The share of moves that an exact formula may cease to explain when its numbers are rounded."""
_MAX_DISTANCE_FROM_UNIFORM = 0.1
"""In total variation. A type this close to uniform play is called random."""
_MIN_USUAL_PROBABILITY = 0.5
"""An action that a rule plays this often is named before its formula."""


class _Line(NamedTuple):
    """A linear function of the regressors, in the units of the log."""

    slopes: Floats
    intercept: float


class _TypeMoves(NamedTuple):
    """One type in the cells that occur.

    Attributes:
        inputs: The regressors, or NaN, of shape (n_cells, n_regressors).
        is_start: Marks first moves and unknown regressors, of shape (n_cells,).
        counts: Its subjects' moves, of shape (n_actions, n_cells).
        rule: The probabilities of its rule, of the same shape.
        total: Those of all its components, of the same shape.
        weights: The probability of each component.
        location: That of its rule.
    """

    inputs: Floats
    is_start: Bools
    counts: Floats
    rule: Floats
    total: Floats
    weights: Floats
    location: _Line


def describe_types(mixture: OrdinalMixture, log: Log) -> list[str]:
    """Return a predicate for each type of `mixture`, such as "accepts offers of 4 or more"."""
    design = mixture.design
    inputs = design.cell_inputs[mixture.data.cells]
    emissions = compute_emissions(mixture.rules, CellTable.from_design(design, mixture.data.cells))
    ranges = np.array([np.ptp(regressor.values) for regressor in design.regressors])
    centers = np.array([regressor.values.min() for regressor in design.regressors]) + ranges / 2
    describe_type = _describe_binary_type if len(design.values) == 2 else _describe_numeric_type
    descriptions = []
    for k, counts in enumerate(mixture.count_moves()):
        coefficients = mixture.rules.coefficients[k] * np.ptp(design.values)
        slopes = coefficients[1 : len(ranges) + 1] / ranges
        midpoint = design.values.min() + np.ptp(design.values) / 2
        moves = _TypeMoves(
            inputs,
            design.is_start[mixture.data.cells],
            counts,
            emissions.rule[k],
            emissions.total[k],
            mixture.rules.weights[k],
            _Line(slopes, midpoint + coefficients[0] - slopes @ centers),
        )
        descriptions.append(describe_type(design, moves, log))
    return descriptions


def _describe_numeric_type(design: Design, moves: _TypeMoves, log: Log) -> str:
    cell_counts = moves.counts.sum(axis=0) + np.finfo(float).tiny
    distances = np.abs(moves.total - 1 / len(design.values)).sum(axis=0) / 2
    if np.average(distances, weights=cell_counts) < _MAX_DISTANCE_FROM_UNIFORM:
        return "plays at random"
    weights = cell_counts if moves.is_start.all() else cell_counts * ~moves.is_start
    text = _describe_rule(design, moves, weights / weights.sum(), log)
    # A rate of less than one move comes from the prior.
    is_notable = moves.weights >= max(_MIN_RATE, 1 / cell_counts.sum())
    if design.uses_own and is_notable[REPEAT]:
        text = f"repeats its last move {moves.weights[REPEAT]:.0%} of the time, or else {text}"
    if is_notable[SLIP]:
        text += f"; {moves.weights[SLIP]:.0%} of its moves are random"
    return text


def _describe_rule(design: Design, moves: _TypeMoves, weights: Floats, log: Log) -> str:
    """State the rule's formula if it is exact, and otherwise a line through its mean by cell."""
    frequencies = moves.rule @ weights
    modal_label = ObservationSpace.from_log(log).own[frequencies.argmax()]
    if frequencies.max() >= 1 - _MIN_RATE:
        return f"plays {modal_label}"
    exact_line = _find_exact_line(design, moves, weights)
    line = exact_line or _fit_mean_line(design, moves, weights)
    (used,) = line.slopes.nonzero()
    is_usual = frequencies.max() >= _MIN_USUAL_PROBABILITY
    if not len(used) and is_usual:
        return f"mostly plays {modal_label}"
    is_identity = line.slopes[used].tolist() == [1] and line.intercept == 0
    if is_identity and design.regressors[used[0]].category is None:
        name = _name_regressor(design.regressors[used[0]], log)
        statistic = design.regressors[used[0]].statistic
        verb = "copies" if statistic and statistic.kind == "other" else "matches"
        return f"{verb} {name}" if exact_line else f"roughly {verb} {name}"
    formula = _format_line(line, design, log)
    if exact_line:
        return f"plays {formula}"
    if is_usual:
        return f"mostly plays {modal_label}, and on average {formula}"
    return f"plays about {formula}"


def _find_exact_line(design: Design, moves: _TypeMoves, weights: Floats) -> _Line | None:
    """Return the location in the roundest numbers that keep its actions, if the rule is exact."""
    inputs = np.nan_to_num(moves.inputs)

    def compute_hit_rate(line: _Line) -> float:
        locations = inputs @ line.slopes + line.intercept
        nearest_actions = np.abs(design.values[:, None] - locations).argmin(axis=0)
        return float(moves.rule[nearest_actions, np.arange(len(weights))] @ weights)

    slopes, intercept = moves.location
    hit_rate = compute_hit_rate(moves.location)
    spacing = float(np.diff(np.sort(design.values)).min())
    locations = inputs @ slopes + intercept
    overshoots = np.abs(locations - locations.clip(design.values.min(), design.values.max()))
    # A location far beyond the last action is no formula for that action.
    is_censored = weights @ (overshoots > _MAX_OVERSHOOT_STEPS * spacing) >= _MIN_USUAL_PROBABILITY
    if hit_rate < _MIN_EXACT_PROBABILITY or is_censored:
        return None
    is_used = _has_effect(design, slopes, inputs, weights)
    rounded_slopes = [np.round(slopes)]
    rounded_slopes += [_round_significant(slopes * is_used, digits) for digits in (1, 2)]
    for new_slopes in (*rounded_slopes, _round_significant(slopes, 3)):
        new_intercept = intercept + float(weights @ inputs @ (slopes - new_slopes))
        for step in spacing, _get_resolution(design):
            line = _Line(new_slopes, step * round(new_intercept / step))
            if compute_hit_rate(line) >= hit_rate - _MAX_ROUNDING_LOSS:
                return line
    return line


def _fit_mean_line(design: Design, moves: _TypeMoves, weights: Floats) -> _Line:
    """Regress the rule's mean, which censoring and focal weights separate from its location."""
    inputs = np.nan_to_num(moves.inputs)
    means = design.values @ moves.rule
    roots = np.sqrt(weights)
    centered = (inputs - weights @ inputs) * roots[:, None]
    slopes = np.linalg.lstsq(centered, means * roots)[0].astype(float)
    slopes = _round_significant(slopes * _has_effect(design, slopes, inputs, weights), 2)
    slopes[np.abs(slopes - 1) < _UNIT_SLOPE_TOLERANCE] = 1.0
    step = _get_resolution(design)
    return _Line(slopes, step * round(float(weights @ (means - inputs @ slopes)) / step))


def _has_effect(design: Design, slopes: Floats, inputs: Floats, weights: Floats) -> Bools:
    deviations = np.sqrt(weights @ (inputs - weights @ inputs) ** 2)
    return np.abs(slopes) * deviations >= _MIN_EFFECT * np.ptp(design.values)


def _round_significant(values: Floats, digits: int) -> Floats:
    return np.array([float(f"{value:.{digits}g}") for value in values])


def _get_resolution(design: Design) -> float:
    """Return the power of ten nearest to a tenth of the mean step between actions."""
    return 10.0 ** (round(math.log10(np.ptp(design.values) / (len(design.values) - 1))) - 1)


def _format_line(line: _Line, design: Design, log: Log) -> str:
    """Return text such as "0.8 times the others' mean plus 2", with a positive term first."""
    terms = []
    state_terms = []
    for slope, regressor in zip(line.slopes, design.regressors, strict=True):
        name = _name_regressor(regressor, log)
        if regressor.category is not None:
            state_terms.append((slope, f"{abs(slope):g} {name}"))
        else:
            terms.append((slope, name if abs(slope) == 1 else f"{abs(slope):g} times {name}"))
    terms.append((line.intercept, f"{abs(line.intercept):g}"))
    terms.sort(key=lambda term: term[0] < 0)
    text = " ".join(
        f"{'minus' if value < 0 else 'plus'} {term}" for value, term in terms + state_terms if value
    )
    return text.removeprefix("plus ") or "0"


def _describe_binary_type(design: Design, moves: _TypeMoves, log: Log) -> str:
    """State the threshold on the first statistic at which the likelier action changes."""
    labels = ObservationSpace.from_log(log).own
    cell_counts = moves.counts.sum(axis=0) + np.finfo(float).tiny
    frequencies = moves.total @ cell_counts / cell_counts.sum()
    modal_label = labels[frequencies.argmax()]
    constant_text = f"plays {modal_label} {frequencies.max():.0%} of the time"
    if modal_label.casefold() in ("accept", "reject"):
        constant_text = f"{modal_label.casefold()}s {frequencies.max():.0%} of offers"
    if not design.context:
        return constant_text
    column = 1 if design.uses_own else 0
    regressor = design.regressors[column]
    high_action = int(moves.location.slopes[column] > 0)
    is_known = ~np.isnan(moves.inputs[:, column])
    inputs = moves.inputs[is_known, column]
    thresholds = np.r_[np.unique(inputs), np.inf]
    high_probabilities = moves.total[high_action, is_known]
    agreements = np.where(inputs >= thresholds[:, None], high_probabilities, 1 - high_probabilities)
    hit_rates = agreements @ cell_counts[is_known] / cell_counts[is_known].sum()
    best = int(hit_rates.argmax())
    if best in (0, len(thresholds) - 1):
        return constant_text
    name = _name_regressor(regressor, log)
    if labels[high_action].casefold() == "accept" and regressor.statistic != STATE:
        text = f"accepts offers of {thresholds[best]:g} or more"
    else:
        text = f"plays {labels[high_action]} if {name} is {thresholds[best]:g} or more"
    if len(design.context) > 1:
        text += ", a threshold that varies with the state"
    exception_rate = 1 - hit_rates[best]
    return f"{text}, with {exception_rate:.0%} exceptions" if exception_rate >= _MIN_RATE else text


def _name_regressor(regressor: Regressor, log: Log) -> str:
    if regressor.statistic is None:
        return "its last move"
    if regressor.category is not None:
        return f"in state {regressor.category}"
    return Wording.from_log(log).name_statistic(regressor.statistic)
