"""A player's mean move at each value of its main input, in a general log and by its model."""

from typing import NamedTuple

import numpy as np

from counterplay.analysis.estimates import MIN_OBSERVATIONS
from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import parse_label_values, parse_number
from counterplay.core.projection import ObservationSpace, compute_symbols
from counterplay.core.statistics import Projection, Statistic
from counterplay.models.model import Model
from counterplay.utils.arrays import Floats


class ResponseCurve(NamedTuple):
    """The result of `compute_response_curve`. The arrays have shape (n_values,)."""

    statistic: Statistic
    reported_action: str | None
    """The action whose probability is reported, or None for the mean numeric move."""
    inputs: Floats
    """The values of `statistic` that occur often enough, in ascending order."""
    observed: Floats
    predicted: Floats


def compute_response_curve(log: Log, model: Model) -> ResponseCurve | None:
    """Return the curve for the first numeric input of `model`, or None if it has none."""
    space = ObservationSpace.from_log(log)
    signal, context = model.projection or Projection()
    for item in (*context, *signal):
        statistic = item._replace(cuts=())
        labels = space.list_labels(statistic)
        numbers = parse_label_values(labels)
        if numbers is None and None not in map(parse_number, labels):
            numbers = np.array(labels, dtype=float)
        if numbers is not None:
            return _tabulate_curve(log, model, statistic, numbers)
    return None


def _tabulate_curve(
    log: Log, model: Model, statistic: Statistic, numbers: Floats
) -> ResponseCurve | None:
    space = ObservationSpace.from_log(log)
    factors = np.c_[log.get_latest_moves()[0], log.get_observations().states]
    symbols = compute_symbols(space.build_tables((statistic,)), factors)
    forecast = model.compute_forecast(log)
    is_selected = (symbols != MISSING) & (forecast.chosen != MISSING)
    symbols = symbols[is_selected]
    counts = np.bincount(symbols, minlength=len(numbers))
    order = numbers.argsort()
    order = order[counts[order] >= MIN_OBSERVATIONS]
    if len(order) < 2:
        return None

    reported_action = None
    outcomes = parse_label_values(forecast.actions)
    if outcomes is None:
        reported_action = space.cooperative_label or forecast.actions[0]
        outcomes = np.equal(forecast.actions, reported_action).astype(float)
    observed, predicted = (
        np.bincount(symbols, values[is_selected])[order] / counts[order]
        for values in (outcomes[forecast.chosen], forecast.probabilities @ outcomes)
    )
    return ResponseCurve(statistic, reported_action, numbers[order], observed, predicted)
