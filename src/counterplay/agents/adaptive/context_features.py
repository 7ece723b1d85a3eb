"""Features for context mixing: decayed action counts in hashed n-gram contexts.

A context is the last few symbols of one stream, such as the opponent's actions or the joint
actions. It counts the actions that followed it, at several decay rates, for both players: the
opponent may be predicting the agent from the agent's counts.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from counterplay._jit.indirect_call import jit_internal
from counterplay.utils.arrays import Floats, Ints

OPPONENT = 0
AGENT = 1

# An action is counted as its offset from an origin: 0, or either player's last action.
_ZERO_ORIGIN, _OPPONENT_ORIGIN, _AGENT_ORIGIN = range(3)
_LONG_ORDERS = 1, 2, 3, 5, 8, 14
_SHORT_ORDERS = 1, 2, 3
_STREAMS = (  # the origin and the context orders of each stream
    (_ZERO_ORIGIN, (0, *_LONG_ORDERS)),  # the opponent's actions
    (_ZERO_ORIGIN, _LONG_ORDERS),  # the agent's actions
    (_ZERO_ORIGIN, _LONG_ORDERS),  # joint actions
    (_OPPONENT_ORIGIN, (0, *_SHORT_ORDERS)),  # the opponent's offsets from its last action
    (_AGENT_ORIGIN, (0, *_SHORT_ORDERS)),  # the opponent's offsets from the agent's last action
    (_OPPONENT_ORIGIN, _SHORT_ORDERS),  # its offsets from its last action, with the round's outcome
)
_CONTEXTS = np.array(
    [
        (stream, origin, order, 0)
        for stream, (origin, orders) in enumerate(_STREAMS)
        for order in orders
    ],
    dtype=np.dtype(
        [
            ("stream", np.int64),
            ("origin", np.int64),
            ("order", np.int64),
            ("slot", np.int64),  # of the hash table, for the current history
        ],
        align=True,
    ),
)
_COUNT_DECAYS = 1.0, 0.92, 0.6
_VECTOR_LANES = 16
N_FEATURES = math.ceil(len(_CONTEXTS) * len(_COUNT_DECAYS) / _VECTOR_LANES) * _VECTOR_LANES
"""One for each context and decay, padded with zeros to full SIMD vectors."""

_FEATURE_NORM = 0.7
_NORM_SHRINKAGE = 0.1
"""Counts are scaled to almost one norm: an opponent acts on the mode, however small its lead."""

_TABLE_ENTRIES = 2**16
"""Slots times actions, which keeps the hash table at 1.5 MB."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2^64 divided by the golden ratio, for Fibonacci hashing."""
_HALF_WORD_BITS = np.uint64(32)


class ContextFeatures(NamedTuple):
    contexts: NDArray[Any]
    """A copy of `_CONTEXTS`."""
    hashes: NDArray[np.uint64]
    """The hash of each stream's last symbols, indexed [stream, order]."""
    keys: NDArray[np.uint64]
    """The hash of the context that occupies each slot."""
    counts: Floats
    """Indexed [slot, player, decay, offset of the action]."""
    values: Floats
    """The standardized counts of the current contexts, indexed [player, action, feature]."""
    moments: Floats
    """A buffer for each feature's sum and sum of squares, shape (2, N_FEATURES)."""
    origins: Ints
    """The current action of each kind of origin."""
    n_actions: tuple[int, int]
    """For OPPONENT and AGENT."""


def make_context_features(n_own: int, n_other: int) -> ContextFeatures:
    max_actions = max(n_own, n_other)
    n_slots = _TABLE_ENTRIES // max_actions
    return ContextFeatures(
        contexts=_CONTEXTS.copy(),
        hashes=np.zeros((len(_STREAMS), max(_LONG_ORDERS) + 1), dtype=np.uint64),
        keys=np.zeros(n_slots, dtype=np.uint64),
        counts=np.zeros((n_slots, 2, len(_COUNT_DECAYS), max_actions), dtype=float32),
        values=np.zeros((2, max_actions, N_FEATURES), dtype=float32),
        moments=np.zeros((2, N_FEATURES), dtype=float32),
        origins=np.zeros(3, dtype=np.int64),
        n_actions=(n_other, n_own),
    )


@jit_internal
def update_context_features(features: ContextFeatures, own: int, other: int) -> None:
    """Count a round in the current contexts, and compute `values` for the next round."""
    for context in features.contexts:
        counts = features.counts[context["slot"]]
        origin = features.origins[context["origin"]]
        for player in range(2):
            n_actions = features.n_actions[player]
            offset = _compute_offset(origin, own if player == AGENT else other, n_actions)
            for d in range(len(_COUNT_DECAYS)):
                for action in range(n_actions):
                    counts[player, d, action] *= float32(_COUNT_DECAYS[d])
                counts[player, d, offset] += 1

    n_other, n_own = features.n_actions
    self_offset = _compute_offset(features.origins[_OPPONENT_ORIGIN], other, n_other)
    reply_offset = _compute_offset(features.origins[_AGENT_ORIGIN], other, n_other)
    outcome = _compute_offset(other, own, n_own)
    joint_action = own * n_other + other
    symbols = other, own, joint_action, self_offset, reply_offset, outcome * n_other + self_offset
    hashes = features.hashes
    for stream in range(len(hashes)):
        symbol = np.uint64(symbols[stream] + 1)
        for order in range(hashes.shape[1] - 1, 0, -1):
            hashes[stream, order] = (hashes[stream, order - 1] + symbol) * _HASH_MULTIPLIER
    features.origins[_OPPONENT_ORIGIN] = other
    features.origins[_AGENT_ORIGIN] = own

    _load_counts(features)
    _standardize_values(features)


@jit_internal
def _compute_offset(origin: int, action: int, n_actions: int) -> int:
    """Return (action - origin) % n_actions, without a division in the usual cases."""
    offset = action - origin
    if offset >= 0:
        return offset
    return offset + n_actions if offset >= -n_actions else offset % n_actions


@jit_internal
def _load_counts(features: ContextFeatures) -> None:
    """Find each context's slot, and copy its counts to `values`."""
    n_decays = len(_COUNT_DECAYS)
    n_slots = np.uint64(len(features.keys))
    for c in range(len(features.contexts)):
        context = features.contexts[c]
        salt = np.uint64((c + 1) << 20)
        key = (features.hashes[context["stream"], context["order"]] ^ salt) * _HASH_MULTIPLIER
        slot = np.int64(((key >> _HALF_WORD_BITS) * n_slots) >> _HALF_WORD_BITS)
        context["slot"] = slot
        is_hit = float32(features.keys[slot] == key)  # a collision resets the slot's counts
        features.keys[slot] = key
        counts = features.counts[slot]
        origin = features.origins[context["origin"]]
        for player in range(2):
            n_actions = features.n_actions[player]
            for action in range(n_actions):
                offset = _compute_offset(origin, action, n_actions)
                for d in range(n_decays):
                    counts[player, d, offset] *= is_hit
                    features.values[player, action, c * n_decays + d] = counts[player, d, offset]


@jit_internal
def _standardize_values(features: ContextFeatures) -> None:
    """Center each feature over the actions, and scale it to a norm below `_FEATURE_NORM`."""
    sums = features.moments[0]
    squares = features.moments[1]
    for player in range(2):
        values = features.values[player]
        n_actions = features.n_actions[player]
        for k in range(N_FEATURES):
            sums[k] = 0
            squares[k] = 0
        for action in range(n_actions):
            for k in range(N_FEATURES):
                sums[k] += values[action, k]
                squares[k] += values[action, k] * values[action, k]
        for action in range(n_actions):
            for k in range(N_FEATURES):
                mean = sums[k] / float32(n_actions)
                norm = np.sqrt(abs(squares[k] - mean * sums[k]))
                shrinkage = float32(_NORM_SHRINKAGE) * (sums[k] + float32(1))
                scale = float32(_FEATURE_NORM) / (norm + shrinkage)
                values[action, k] = (values[action, k] - mean) * scale
