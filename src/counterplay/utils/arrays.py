"""Array type aliases, array validation, and array operations that several packages use."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from counterplay.utils.errors import InputError

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.signedinteger[Any]]
type Bools = NDArray[np.bool_]

# Accepts probabilities that were rounded to single precision.
_PROBABILITY_SUM_TOLERANCE = 1e-6
# Combined keys stay below this, so that they cannot overflow int64.
_MAX_KEY_RANGE = 2**62


def freeze_array(values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """Return a read-only C-ordered copy. Numba compiles a kernel once for each array layout."""
    array = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


def count_dimensions(values: ArrayLike) -> int:
    """Like `np.ndim`, but accepts a ragged table, so that validation can report it."""
    depth = 0
    while isinstance(values, list | tuple) and values:
        values = values[0]
        depth += 1
    return depth + (1 if isinstance(values, list | tuple) else np.ndim(values))


def validate_finite(name: str, values: ArrayLike, ndim: int) -> Floats:
    """Return `values` as a read-only float64 array.

    Raises:
        InputError: `values` is empty, does not have `ndim` dimensions, or has an element that is
            not a finite number. The message refers to it as `name`.
    """
    try:
        array = freeze_array(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers, in rows of equal length") from error
    if array.ndim != ndim or array.size == 0:
        raise InputError(f"{name} must be a {ndim}-dimensional table, not of shape {array.shape}")
    is_invalid = ~np.isfinite(array)
    if is_invalid.any():
        raise InputError(f"{name}{_format_first_index(is_invalid)} is not a finite number")
    return array


def validate_indices(name: str, values: ArrayLike, ndim: int, upper_bound: int) -> Ints:
    """Like `validate_finite`, but require integers in [0, `below`) and return int32."""
    array = validate_finite(name, values, ndim)
    is_invalid = (array < 0) | (array >= upper_bound) | (array != np.floor(array))
    if is_invalid.any():
        raise InputError(
            f"{name}{_format_first_index(is_invalid)} must be a whole number from 0 to "
            f"{upper_bound - 1}"
        )
    return freeze_array(array, np.int32)


def validate_distributions(name: str, values: ArrayLike, ndim: int) -> Floats:
    """Like `validate_finite`, but require probability distributions along the last axis."""
    array = validate_finite(name, values, ndim)
    sum_errors = abs(array.sum(axis=-1) - 1)
    is_invalid = (array.min(axis=-1) < 0) | (sum_errors > _PROBABILITY_SUM_TOLERANCE)
    if is_invalid.any():
        raise InputError(
            f"{name}{_format_first_index(is_invalid)} must be probabilities that sum to 1"
        )
    return array


def normalize_rows(weights: NDArray[Any]) -> Floats:
    """Return `weights` scaled to sum to 1 along the last axis."""
    return weights / weights.sum(axis=-1, keepdims=True)


def rescale_to_unit(values: Floats) -> Floats:
    """Return `values` min-max scaled to [0, 1]. A constant array becomes zeros."""
    return (values - values.min()) / (np.ptp(values) or 1.0)


def rank_dense(values: Floats | Ints) -> Ints:
    """Return the index of each value in the sorted distinct values."""
    return np.unique(values, return_inverse=True)[1]


def apply_tremble(probabilities: Floats, noise: float) -> Floats:
    """Return the distribution of the realized action.

    Args:
        probabilities: The distribution of the intended action, of shape (..., n_actions).
        noise: The probability that it is replaced by a different action, drawn uniformly.
    """
    alternative_count = probabilities.shape[-1] - 1
    if alternative_count == 0:
        return probabilities
    return probabilities * (1 - noise) + (1 - probabilities) * (noise / alternative_count)


def get_min_int_dtype(max_value: int) -> np.dtype[Any]:
    """Return the smallest signed integer dtype that holds `max_value`."""
    return np.min_scalar_type(-max_value - 1)


def combine_keys(first: Ints, *rest: Ints) -> Ints:
    """Combine arrays of non-negative keys into one that sorts in their lexicographic order."""
    combined = first
    combined_range = int(first.max(initial=0)) + 1
    for keys in rest:
        key_range = int(keys.max(initial=0)) + 1
        if combined_range * key_range >= _MAX_KEY_RANGE:
            distinct, combined = np.unique(combined, return_inverse=True)
            combined_range = len(distinct)
        if key_range > 1:
            combined_range *= key_range
            dtype = get_min_int_dtype(combined_range)
            combined = np.multiply(combined, key_range, dtype=dtype, casting="unsafe")
            combined += keys
    return combined


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of `range(start, start + length)` for each start and length."""
    output_offsets = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + np.repeat(starts - output_offsets, lengths)


def _format_first_index(mask: Bools) -> str:
    return "".join(f"[{index}]" for index in np.argwhere(mask)[0])
