"""The Kaplan-Meier estimate of a median duration, from right-censored observations.

If d[k] of the n[k] episodes at risk in round k end there, the survival curve is

    S(t) = prod_{k <= t} (1 - d[k] / n[k]).

The median is the first t with S(t) <= 1/2. Its confidence limits are the rounds at which the
pointwise limits of S cross 1/2, for Wilson intervals at Peto's effective size n[t] / S(t - 1).
"""

import math
from typing import NamedTuple

import numpy as np

from counterplay.analysis.estimates import Estimate
from counterplay.utils.arrays import Bools, Floats, Ints
from counterplay.utils.confidence_intervals import compute_wilson_interval

MIN_AT_RISK = 3
"""The curve ends where fewer episodes are at risk, since one episode would then decide it."""


class Durations(NamedTuple):
    """Observed episodes. Each array has shape (n_episodes,)."""

    rounds: Ints
    """The number of rounds for which each episode was at risk of ending."""
    has_ended: Bools
    """Whether it ended in the last of those rounds. Otherwise it is censored."""


class MedianDuration(NamedTuple):
    """The result of `estimate_median_duration`."""

    estimate: Estimate | None
    """Infinite if the curve stays above 1/2, and None if too few episodes are at risk."""
    hazard: float
    """The hazard at a finite median, and otherwise 0. It is 1 if the duration is constant."""


def estimate_median_duration(durations: Durations) -> MedianDuration:
    """Return the median of `durations` in rounds, with its 95% confidence interval."""
    n_at_risk = np.bincount(durations.rounds)[::-1].cumsum()[::-1][1:]
    n_at_risk = n_at_risk[n_at_risk >= MIN_AT_RISK]
    n_rounds = len(n_at_risk)
    if not n_rounds:
        return MedianDuration(None, 0.0)
    hazards = np.bincount(durations.rounds, durations.has_ended)[1 : n_rounds + 1] / n_at_risk
    survival = (1 - hazards).cumprod()
    effective_sizes = n_at_risk / np.append(1, survival[:-1])
    lower_curve, upper_curve = compute_wilson_interval(survival, effective_sizes)

    median = _find_median(survival)
    low = min(_find_median(lower_curve), n_rounds + 1)
    estimate = Estimate(median, low, _find_median(upper_curve), int(n_at_risk[0]))
    hazard = float(hazards[int(median) - 1]) if math.isfinite(median) else 0.0
    return MedianDuration(estimate, hazard)


def _find_median(survival: Floats) -> float:
    return next((t for t, value in enumerate(survival, 1) if value <= 0.5), math.inf)
