"""The Wilson (1927) score interval for a binomial proportion."""

import numpy as np

from counterplay.utils.arrays import Floats

Z_95 = 1.959964
"""The 97.5% quantile of the standard normal distribution."""


def compute_wilson_interval(p: Floats | float, n: Floats | float) -> Floats:
    """Return the 95% interval for a proportion `p` of `n` independent trials.

    Returns:
        The lower and upper bounds, of shape (2, *p.shape). They always enclose `p`.
    """
    shrinkage = Z_95 * Z_95 / n
    center = p + shrinkage / 2
    half_width = np.sqrt(shrinkage * p * (1 - p) + shrinkage * shrinkage / 4)
    low = (center - half_width) / (1 + shrinkage)
    high = (center + half_width) / (1 + shrinkage)
    return np.array([np.clip(low, 0, p), np.clip(high, p, 1)])
