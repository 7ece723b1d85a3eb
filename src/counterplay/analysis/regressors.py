"""The regressors and outcomes of the dependence test.

A regressor is a function of the other's earlier actions, and an outcome a function of the player's
current action. Each is the indicator of one action or, if the actions are numbers, the action's
numeric value rescaled to [0, 1]. An action of None denotes the numeric value.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from counterplay.analysis.martingale_test import Design
from counterplay.analysis.sample_selection import MAX_JOINT_ACTIONS, assign_clusters
from counterplay.core.games import SeatView
from counterplay.core.history_features import has_occurred, lag_moves
from counterplay.core.log import MISSING, Log, count_actions
from counterplay.core.ordinal_actions import get_ordinal_scale
from counterplay.utils.arrays import Bools, Floats, rescale_to_unit

_LAGS = (1, 2, 3)
"""Each further lag would cost power through the Bonferroni correction."""
_PSEUDO_COUNT = 1e-9
"""Keeps a regressor's mean defined if all of the other's actions are missing."""


class Regressor(NamedTuple):
    """A function of the other's earlier actions."""

    action: int | None
    """The other's action, or None for its numeric value."""
    lag: int | None = 1
    """The number of rounds since that action, or None for any earlier round of the match."""
    previous_own: int | None = None
    """If given, the regressor applies only after this action of the player's."""


def list_outcomes(view: SeatView) -> list[int | None]:
    """Return the outcomes to test, with the primary one first."""
    actions = list_indicator_actions(view, 0)
    return [None, *actions] if _has_numeric_actions(view) else [*actions]


def list_regressors(view: SeatView) -> list[Regressor]:
    """Return the regressors to test, with the primary one first."""
    actions = list_indicator_actions(view, 1)
    if _has_numeric_actions(view):
        return [Regressor(None, lag) for lag in _LAGS] + [Regressor(action) for action in actions]
    regressors = [Regressor(action, lag) for lag, action in product(_LAGS, actions)]
    if math.prod(view.shape) <= MAX_JOINT_ACTIONS:
        # Win-stay-lose-shift has no main effect: its reply depends on its own previous action.
        joint_actions = product(range(len(view.own)), actions)
        regressors += [Regressor(action, previous_own=own) for own, action in joint_actions]
    if len(view.other) == 2:
        # A trigger strategy depends on whether an action has ever occurred.
        regressors += [Regressor(action, lag=None) for action in range(2)]
    return regressors


def list_indicator_actions(view: SeatView, axis: int) -> list[int]:
    """Return the actions that need an indicator: the player's for `axis` 0, the other's for 1.

    One indicator determines a binary action. In a dilemma, it is that of cooperation.
    """
    if view.shape[axis] > 2:
        return list(range(view.shape[axis]))
    return [view.cooperation[axis] if view.cooperation else 0]


def encode_actions(view: SeatView, axis: int, action: int | None) -> Floats:
    """Return a variable's value for each action: the player's for `axis` 0, the other's for 1."""
    if action is not None:
        return np.eye(1, view.shape[axis], action)[0]
    action_values = get_ordinal_scale(view)
    assert action_values is not None
    return rescale_to_unit(action_values[axis])


def compute_slope_unit(view: SeatView, regressor: Regressor, outcome: int | None) -> float:
    """Return the factor that converts a slope between rescaled variables to the actions' units."""
    action_values = get_ordinal_scale(view)
    if action_values is None:
        return 1.0
    outcome_range = np.ptp(action_values.own) if outcome is None else 1.0
    regressor_range = np.ptp(action_values.other) if regressor.action is None else 1.0
    return float(outcome_range) / float(regressor_range)


def build_design(
    log: Log, is_selected: Bools, regressors: list[Regressor], outcomes: list[int | None]
) -> Design:
    """Evaluate `regressors` and `outcomes` for the moves of `log` in the mask `is_selected`."""
    view = log.view
    lagged_actions = {lag: lag_moves(log, log.other, lag)[is_selected] for lag in _LAGS}
    previous_own = lag_moves(log, log.own)[is_selected]
    action_counts = count_actions(log.other, len(view.other)) + _PSEUDO_COUNT
    columns = np.empty((len(regressors), len(previous_own)))
    masks = np.ones(columns.shape, dtype=bool)
    for index, regressor in enumerate(regressors):
        if regressor.lag is None:
            columns[index] = has_occurred(log, log.other == regressor.action)[is_selected]
            continue
        actions = lagged_actions[regressor.lag]
        values = encode_actions(view, 1, regressor.action)
        # MISSING is -1, and so selects the appended mean.
        columns[index] = np.append(values, np.average(values, weights=action_counts))[actions]
        masks[index] = actions != MISSING
        if regressor.previous_own is not None:
            masks[index] &= previous_own == regressor.previous_own
    return Design(
        actions=log.chosen[is_selected],
        outcomes=np.array([encode_actions(view, 0, outcome) for outcome in outcomes]).T,
        regressors=columns.T,
        regressor_means=columns.mean(axis=1),
        masks=masks.T,
        clusters=assign_clusters(log)[is_selected],
    )


def _has_numeric_actions(view: SeatView) -> bool:
    return get_ordinal_scale(view) is not None and not view.cooperation
