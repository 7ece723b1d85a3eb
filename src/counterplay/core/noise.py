"""Implementation noise: with probability `noise`, a move becomes a uniformly drawn other action.

Noise adds an offset to the action index, modulo the number of actions. The offset depends only on
the match's seed, the round and the seat, so it can be applied in any order, and undone.
Throughout, `shape` is the number of actions of each seat.
"""

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.game_tables import INACTIVE
from counterplay.core.rng import (
    MOVE_STREAM,
    NOISE_STREAM,
    derive_seed,
    derive_uniform,
    draw_uniform,
)
from counterplay.utils.arrays import Floats, Ints

type ActionCounts = tuple[int, ...]
"""A tuple, so that the loop over the seats is unrolled. That is twice as fast."""


@jit_inline
def draw_noise_offsets(
    seed: int, first_round: int, noise: float, shape: ActionCounts, offsets: Ints
) -> None:
    """Fill `offsets`, indexed by n_seats * round + seat, for the rounds from `first_round` on."""
    stream = derive_seed(seed, NOISE_STREAM)
    n_seats = len(shape)
    for t in range(len(offsets) // n_seats):
        for seat in range(n_seats):
            u = draw_uniform(stream, n_seats * (first_round + t) + seat)
            max_offset = shape[seat] - 1
            offset = min(1 + int(derive_uniform(u) * max_offset), max_offset)
            offsets[n_seats * t + seat] = (u < noise) * offset


@jit_inline
def draw_round_randomness(
    seed: int,
    first_round: int,
    noise: float,
    shape: ActionCounts,
    draws: Floats,
    noise_offsets: Ints,
) -> None:
    """Fill a match loop's buffers, indexed by n_seats * round + seat, from `first_round` on.

    `noise_offsets` is left unchanged if `noise` is 0.
    """
    stream = derive_seed(seed, MOVE_STREAM)
    for i in range(len(draws)):
        draws[i] = draw_uniform(stream, len(shape) * first_round + i)
    if noise > 0:
        draw_noise_offsets(seed, first_round, noise, shape, noise_offsets)


def apply_noise(
    intended: tuple[int, int], seed: int, round_index: int, noise: float, shape: tuple[int, int]
) -> tuple[int, int]:
    """Return the moves that the `intended` ones become in one round of the match with `seed`."""
    if not noise:
        return intended
    offsets = np.empty(2, dtype=np.int16)
    draw_noise_offsets(seed, round_index, float(noise), shape, offsets)
    first_offset, second_offset = offsets.tolist()
    return (intended[0] + first_offset) % shape[0], (intended[1] + second_offset) % shape[1]


def remove_noise(moves: Ints, seed: int, noise: float, shape: tuple[int, ...]) -> Ints:
    """Return the intended moves behind a whole match's `moves`, shape (n_rounds, n_seats)."""
    offsets = np.empty(moves.size, dtype=np.int16)
    draw_noise_offsets(seed, 0, noise, shape, offsets)
    intended = (moves - offsets.reshape(moves.shape)) % np.array(shape, moves.dtype)
    return np.where(moves == INACTIVE, moves, intended)
