"""Reductions of float32 vectors, written as loops that LLVM vectorizes and that never allocate."""

import numpy as np

from counterplay._jit.indirect_call import jit_internal
from counterplay.utils.arrays import Floats


@jit_internal
def reduce_dot(a: Floats, b: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@jit_internal
def reduce_sum(values: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(values)):
        total += values[k]
    return total


@jit_internal
def reduce_max(values: Floats) -> np.float32:
    maximum = values[0]
    for k in range(len(values)):
        maximum = values[k] if values[k] > maximum else maximum
    return maximum
