"""Running statistics of a match, on which a player might depend although its model does not.

Each is a linear recurrence in the joint action of the last round,

    total = decays[own, other] * total + increments[own, other],

which covers run lengths, cumulative counts and exponential moving averages. `own` is the modeled
player's action and `other` its partner's. A partner's action is *hostile* to the extent that it
lowers the player's payoff: in a social dilemma, defection is hostile and cooperation friendly.
"""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.games import SeatView
from counterplay.utils.arrays import Bools, Floats, normalize_rows, rescale_to_unit

N_THRESHOLDS = 12
_RUN_THRESHOLDS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 20, 40.0])
_COUNT_THRESHOLDS = np.array([1, 2, 3, 4, 6, 10, 15, 25, 40, 65, 110, 200.0])
_RATE_THRESHOLDS = np.linspace(0.05, 0.93, N_THRESHOLDS)
THRESHOLD_PRIOR = normalize_rows(np.arange(1, N_THRESHOLDS + 1) ** -1.5)
"""Strategies mostly have low thresholds, so the prior falls as a power of the rank."""
_CUMULATIVE_PSEUDO_ROUNDS = 2
"""Added to a rate's denominator, so that the first rounds do not pass for a test of its range."""


class Signal(Enum):
    """What is measured in each round, on a scale from 0 to 1."""

    HOSTILE = auto()
    FRIENDLY = auto()
    LOSS = auto()
    """The shortfall of the player's payoff."""
    LEAD = auto()
    """The partner's payoff minus the player's, which can be negative."""
    ROUND = auto()


class Aggregate(Enum):
    """How a signal is accumulated over a match."""

    RUN = auto()
    COUNT = auto()
    RATE = auto()
    RECENT_RATE = auto()
    SLOW_RATE = auto()


_MOVING_AVERAGE_DECAYS = {Aggregate.RECENT_RATE: 0.85, Aggregate.SLOW_RATE: 0.94}
"""They span about 12 and 30 rounds, between the runs and the whole match."""


class Statistic(NamedTuple):
    """A statistic, and the prior odds of a change in behavior when it is high."""

    signal: Signal
    aggregate: Aggregate
    punishment_odds: float
    reward_odds: float

    @property
    def thresholds(self) -> Floats:
        """The values at which behavior may change, ascending, of shape (N_THRESHOLDS,)."""
        by_aggregate = {Aggregate.RUN: _RUN_THRESHOLDS, Aggregate.COUNT: _COUNT_THRESHOLDS}
        return by_aggregate.get(self.aggregate, _RATE_THRESHOLDS)


# Players mostly reciprocate, so a change in the opposite direction has low odds.
STATISTICS = (
    Statistic(Signal.HOSTILE, Aggregate.RUN, 0.6, 0.03),
    Statistic(Signal.HOSTILE, Aggregate.COUNT, 0.12, 0.01),
    Statistic(Signal.HOSTILE, Aggregate.RATE, 0.2, 0.01),
    Statistic(Signal.HOSTILE, Aggregate.RECENT_RATE, 0.5, 0.01),
    Statistic(Signal.HOSTILE, Aggregate.SLOW_RATE, 0.3, 0.01),
    Statistic(Signal.FRIENDLY, Aggregate.RUN, 0.012, 0.05),
    Statistic(Signal.FRIENDLY, Aggregate.RATE, 0.01, 0.1),
    Statistic(Signal.FRIENDLY, Aggregate.RECENT_RATE, 0.01, 0.1),
    Statistic(Signal.LOSS, Aggregate.RECENT_RATE, 0.05, 0.01),
    Statistic(Signal.LEAD, Aggregate.COUNT, 0.03, 0.005),
    Statistic(Signal.ROUND, Aggregate.COUNT, 0.012, 0.01),
)


class Recurrences(NamedTuple):
    """The tables of `STATISTICS` in one game.

    Attributes:
        decays: Shape (n_statistics, n_own, n_other).
        increments: The same shape.
        is_rate: Whether the total is divided by the rounds played, of shape (n_statistics,).
        thresholds: Shape (n_statistics, N_THRESHOLDS).
    """

    decays: Floats
    increments: Floats
    is_rate: Bools
    thresholds: Floats


@lru_cache(maxsize=8)
def build_recurrences(view: SeatView) -> Recurrences:
    """Return the tables for the modeled player's `view`, which must have payoffs."""
    assert view.payoffs is not None
    own_payoffs, other_payoffs = map(rescale_to_unit, view.payoffs)
    hostility = compute_hostility(view)
    signals = {
        Signal.HOSTILE: hostility,
        Signal.FRIENDLY: 1 - hostility,
        Signal.LOSS: 1 - own_payoffs,
        Signal.LEAD: other_payoffs - own_payoffs,
        Signal.ROUND: np.ones(1),
    }
    decays = np.ones((len(STATISTICS), *view.shape))
    increments = np.zeros_like(decays)
    for index, statistic in enumerate(STATISTICS):
        increments[index] = signals[statistic.signal]
        if statistic.aggregate is Aggregate.RUN:
            increments[index] = increments[index] > 0.5
            decays[index] = increments[index]
        elif statistic.aggregate in _MOVING_AVERAGE_DECAYS:
            decays[index] = _MOVING_AVERAGE_DECAYS[statistic.aggregate]
            increments[index] *= 1 - decays[index]
    is_rate = np.array([statistic.aggregate is Aggregate.RATE for statistic in STATISTICS])
    thresholds = np.array([statistic.thresholds for statistic in STATISTICS])
    return Recurrences(decays, increments, is_rate, thresholds)


def compute_hostility(view: SeatView) -> Floats:
    """Return how hostile each of the partner's actions is, from 0 to 1, of shape (n_other,).

    Where all are equally so, as in rock-paper-scissors, the result orders them by index.
    """
    assert view.payoffs is not None
    if view.cooperation:
        return (np.arange(2) != view.cooperation[1]).astype(float)
    mean_payoffs = rescale_to_unit(view.payoffs[0]).mean(axis=0)
    if np.allclose(mean_payoffs, mean_payoffs[0]):
        return np.linspace(0, 1, len(mean_payoffs))
    return rescale_to_unit(-mean_payoffs)


@jit_inline
def update_total(recurrences: Recurrences, index: int, total: float, own: int, other: int) -> float:
    """Return the total of statistic `index` after a round with the actions `own` and `other`."""
    edge = (index, own, other)
    return float(recurrences.decays[edge] * total + recurrences.increments[edge])


@jit_inline
def compute_value(recurrences: Recurrences, index: int, total: float, round_count: int) -> float:
    """Return the value of statistic `index`, given its `total` after `round_count` rounds."""
    if recurrences.is_rate[index]:
        return total / (round_count + _CUMULATIVE_PSEUDO_ROUNDS)
    return total
