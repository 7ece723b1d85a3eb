"""LCM's theoretical constants: visit thresholds, the exploration period and the sample bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from counterplay.agents.lcm.nested_models import compute_confidence_logs, compute_hoeffding_radius

THRESHOLD_RULES = "explicit", "order"


def compute_exploration_period(epsilon: float) -> int:
    """Return ceil((1 - 3 epsilon) / epsilon), exactly: in floating point, 0.1 would not give 7."""
    exact = Fraction(str(epsilon))
    return math.ceil((1 - 3 * exact) / exact)


@dataclass(frozen=True)
class SampleComplexity:
    """The visits and rounds that one run of published LCM needs. `str` formats them as a table.

    Lists are indexed by the model size k, the number of features in use.

    Attributes:
        sizes: N_k, the number of values that the first k features can take.
        n_actions: The number of actions of the teammate.
        epsilon: The accuracy of the run.
        delta: The failure probability of the run.
        horizon: T, the number of rounds in a block.
        threshold: A number of visits, "explicit" or "order".
    """

    sizes: Sequence[int]
    n_actions: int
    epsilon: float
    delta: float
    horizon: int
    threshold: int | str

    @property
    def thresholds(self) -> list[int]:
        """m_k: `threshold`, or Eq. 7 with the constant 1 ("order") or a sufficient one."""
        if not isinstance(self.threshold, str):
            return [self.threshold] * len(self.sizes)
        scale = (self.horizon / self.epsilon) ** 2
        if self.threshold == "order":
            return [math.ceil(self._n_features**2 * scale * log) for log in self._order_logs]
        logs = compute_confidence_logs(self.sizes, self.n_actions, self.delta)
        return [math.ceil((2 * len(self.sizes) - 1) ** 2 * scale / 2 * log) for log in logs]

    @property
    def tolerances(self) -> list[float]:
        """sigma_k: the smallest difference between models k and k + 1 that is detected (Eq. 6)."""
        logs = compute_confidence_logs(self.sizes, self.n_actions, self.delta)
        radii = [
            compute_hoeffding_radius(log, float(threshold))
            for log, threshold in zip(logs, self.thresholds, strict=True)
        ]
        return [radius + next_radius for radius, next_radius in pairwise(radii)]

    @property
    def rounds(self) -> list[int]:
        """The minimum number of rounds in which every cell of model k can become known."""
        return [size * visits for size, visits in zip(self.sizes, self.thresholds, strict=True)]

    @property
    def bounds(self) -> list[float]:
        """B(k) with the constant 1: the number of rounds after which Lemma 3.2 holds."""
        scale = (self._n_features * self.horizon) ** 3 / self.epsilon**7 * math.log(self.delta) ** 2
        return [scale * size * log for size, log in zip(self.sizes, self._order_logs, strict=True)]

    @property
    def _n_features(self) -> int:
        return max(len(self.sizes) - 1, 1)

    @property
    def _order_logs(self) -> list[float]:
        """ln(n N_k |A| / delta), the logarithmic factor of the paper's asymptotic bounds."""
        return [
            math.log(self._n_features * size * self.n_actions / self.delta) for size in self.sizes
        ]

    def __str__(self) -> str:
        lines = [f"features{'cells':>8}{'visits each':>14}{'rounds at least':>18}{'guarantee':>12}"]
        rows = zip(self.sizes, self.thresholds, self.rounds, self.bounds, strict=True)
        for k, (size, threshold, rounds, bound) in enumerate(rows):
            lines.append(f"{k:8}{size:8,}{threshold:14,}{rounds:18,}{bound:12.1e}")
        return "\n".join(lines)
