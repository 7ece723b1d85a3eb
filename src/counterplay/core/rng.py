"""Counter-based random numbers: SplitMix64 (Steele, Lea and Flood, 2014).

A number is a pure function of a seed and a counter. No generator state exists, so a match gets
the same numbers in Python, in a kernel, on any thread and in blocks of any size.
"""

import secrets

import numpy as np

from counterplay._jit import jit_inline
from counterplay.utils.arrays import Floats
from counterplay.utils.validation import validate_int

# The independent streams of a match's seed. Streams 0 and 1 seed the players in those seats.
MOVE_STREAM = 2
NOISE_STREAM = 3
LENGTH_STREAM = 4
STATE_STREAM = 5
_FURTHER_SEATS_OFFSET = 8
"""Seat 2 and above have the stream of their index plus this."""


class PlayerSeed(int):
    """A seed that is already specific to one seat, and that wrappers therefore pass on as it is."""

    __slots__ = ()


def resolve_seed(seed: int | None) -> int:
    """Return `seed` after validating it, or a random seed if it is None."""
    if isinstance(seed, PlayerSeed):
        return seed
    return secrets.randbits(32) if seed is None else validate_int("seed", seed)


def resolve_player_seed(seed: int | None, seat: int) -> PlayerSeed:
    """Return the seed of the player in `seat`, independent of the other seat's for the same `seed`.

    This is idempotent, so every `start` method may call it on the seed that it is given.
    """
    if isinstance(seed, PlayerSeed):
        return seed
    seed = resolve_seed(seed)
    return derive_player_seed(seed, seat) if seat else PlayerSeed(seed)


def derive_player_seed(match_seed: int, seat: int) -> PlayerSeed:
    """Return the seed that the match with `match_seed` gives the player in `seat`."""
    return PlayerSeed(derive_seat_stream(match_seed, seat))


@jit_inline
def derive_seat_stream(match_seed: int, seat: int) -> int:
    """Return `derive_player_seed` as a plain integer, for compiled code."""
    stream = seat if seat < MOVE_STREAM else seat + _FURTHER_SEATS_OFFSET
    return derive_seed(match_seed, stream) >> 22  # 31 bits, which any library accepts


@jit_inline
def _mix_bits(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@jit_inline
def derive_seed(seed: int, counter: int) -> int:
    """Return 53 random bits, suitable as the seed of an independent stream."""
    state = _mix_bits(np.uint64(seed)) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(_mix_bits(state) >> np.uint64(11))  # type: ignore[return-value]


@jit_inline
def draw_uniform(seed: int, counter: int) -> float:
    """Return a uniform number in [0, 1)."""
    return derive_seed(seed, counter) * 2.0**-53


@jit_inline
def derive_uniform(u: float) -> float:
    """Return a second uniform number from the low 26 bits of `u`, which no sampler depends on."""
    return (np.int64(u * 2.0**53) & (2**26 - 1)) * 2.0**-26


@jit_inline
def sample_categorical(cdf: Floats, u: float) -> int:
    """Return the outcome that the uniform number `u` selects from `cdf`, shape (n_outcomes,)."""
    outcome = 0
    for i in range(len(cdf) - 1):
        outcome += u >= cdf[i]
    return outcome


def compute_cdf(probabilities: Floats) -> Floats:
    """Return cumulative sums over the last axis.

    They end at exactly 1, so `sample_categorical` never selects an outcome of probability 0.
    """
    sums = probabilities.cumsum(axis=-1)
    cdf: Floats = sums / sums[..., -1:]
    return cdf
