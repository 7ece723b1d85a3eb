"""Byte-pair encoding of a symbol sequence, so that forward-backward takes one step per token.

Frequent pairs of adjacent tokens become new tokens, over several passes (Gage, 1994; for hidden
Markov models, Lifshits et al., 2009). Predictable play compresses furthest.
"""

from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_kernel
from counterplay.utils.arrays import Ints

N_PASSES = 4
"""Each pass can double a token's length. A product of sixteen rounds does not underflow."""
MAX_TOKENS = 1024
"""It bounds the table of pair counts, and the matrices that forward-backward stores."""
# A token costs matrix products and each use saves a vector product, so it must recur this often.
_MIN_COUNT = 6
_MIN_COUNT_PER_STATE = 2
_NO_TOKEN = 0
"""Token 0 is a symbol, so it never stands for a pair."""


class TokenSequence(NamedTuple):
    """The first tokens are the symbols themselves, and the merged tokens follow."""

    tokens: Ints
    offsets: Ints
    """Trajectory i is tokens[offsets[i] : offsets[i + 1]]."""
    pairs: Ints
    """[merged token][2]: its two halves."""

    @staticmethod
    def from_symbols(symbols: Ints, offsets: Ints) -> TokenSequence:
        """Wrap a copy of the sequence without compressing it."""
        return TokenSequence(symbols.astype(np.int32), offsets.copy(), np.empty((0, 2), np.int32))


def compress_pairs(symbols: Ints, offsets: Ints, n_symbols: int, n_states: int) -> TokenSequence:
    """Merge the pairs that speed up a model with `n_states`. No token spans one of `offsets`."""
    tokens = symbols.copy()
    offsets = offsets.copy()
    pairs = np.empty((MAX_TOKENS, 2), dtype=np.int32)
    n_tokens = n_symbols
    min_count = _MIN_COUNT + _MIN_COUNT_PER_STATE * n_states
    for _ in range(N_PASSES):
        if n_tokens >= MAX_TOKENS:
            break
        counts = np.zeros((n_tokens, n_tokens), dtype=np.int32)
        _count_pairs(tokens, offsets, counts)
        frequent = np.flatnonzero(counts >= min_count)
        frequent = frequent[np.argsort(-counts.flat[frequent], kind="stable")]
        frequent = frequent[: MAX_TOKENS - n_tokens]
        new_tokens = n_tokens + np.arange(len(frequent))
        merges = np.full((n_tokens, n_tokens), _NO_TOKEN, dtype=np.int32)
        merges.flat[frequent] = new_tokens
        pairs[new_tokens] = np.c_[np.divmod(frequent, n_tokens)]
        _merge_pairs(tokens, offsets, merges)
        n_tokens += len(frequent)
    return TokenSequence(tokens[: offsets[-1]], offsets, pairs[n_symbols:n_tokens])


@jit_kernel
def _count_pairs(tokens: Ints, offsets: Ints, counts: Ints) -> None:
    for trajectory in range(len(offsets) - 1):
        for t in range(offsets[trajectory], offsets[trajectory + 1] - 1, 2):
            counts[tokens[t], tokens[t + 1]] += 1


@jit_kernel
def _merge_pairs(tokens: Ints, offsets: Ints, merges: Ints) -> None:
    """Rewrite `tokens` and `offsets` in place, replacing each pair (a, b) by merges[a, b]."""
    n_read = n_written = 0
    for trajectory in range(1, len(offsets)):
        end = offsets[trajectory]
        while n_read < end:
            merged = merges[tokens[n_read], tokens[n_read + 1]] if n_read + 1 < end else _NO_TOKEN
            if merged != _NO_TOKEN:
                tokens[n_written] = merged
                n_read += 2
            else:
                tokens[n_written] = tokens[n_read]
                n_read += 1
            n_written += 1
        offsets[trajectory] = n_written
