"""The input alphabet of a machine: one integer symbol for the actions of each round.

With `n_inputs` combinations of the observed actions, the symbols are:

    0 to n_inputs - 1    own_action * n_other + other_action, with an ignored action left out
    n_inputs             no transition follows: the end of a trajectory or of a segment
    above n_inputs       an observed action is missing; see `MissingInput`
"""

from enum import Enum, auto
from functools import lru_cache

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.utils.arrays import Ints, freeze_array


class MissingInput(Enum):
    """How to encode a round in which an observed action is missing."""

    SPLIT = auto()
    """As `n_inputs`: the segment ends, and the next one starts in an unknown state."""
    HOLD = auto()
    """As `n_inputs + 1`, on which a machine stays in its state."""
    MARGINALIZE = auto()
    """As a symbol for each combination of known and missing actions, to be summed over."""


@lru_cache(maxsize=64)
def build_symbol_table(
    shape: tuple[int, int], on_missing: MissingInput, *, own: bool = True, other: bool = True
) -> Ints:
    """Return the input symbol of each joint action.

    Args:
        shape: The numbers of actions, (n_own, n_other).
        on_missing: The treatment of a missing action.
        own: Whether the player's own action is observed.
        other: Whether the other player's action is observed.

    Returns:
        A read-only int16 array of shape (n_own + 1, n_other + 1). `MISSING` indexes the last row
        and the last column.
    """
    n_own = shape[0] if own else 1
    n_other = shape[1] if other else 1
    n_inputs = n_own * n_other
    symbols = np.full((n_own + 1, n_other + 1), n_inputs, dtype=np.int16)
    if on_missing is MissingInput.HOLD:
        symbols += 1
    elif on_missing is MissingInput.MARGINALIZE:
        symbols[:, MISSING] += 1 + np.arange(n_own + 1)
        symbols[MISSING, :MISSING] += n_own + 2 + np.arange(n_other)
    symbols[:n_own, :n_other] = np.arange(n_inputs).reshape(n_own, n_other)
    rows = np.arange(shape[0] + 1) if own else np.zeros(shape[0] + 1, dtype=int)
    columns = np.arange(shape[1] + 1) if other else np.zeros(shape[1] + 1, dtype=int)
    return freeze_array(symbols[rows[:, None], columns], np.int16)


def encode_inputs(
    log: Log, on_missing: MissingInput, *, own: bool = True, other: bool = True
) -> Ints:
    """Return the input symbol that follows each move, as int16 of shape (n_moves,).

    The last round of each trajectory has the symbol `n_inputs`. So `np.roll(symbols, 1)` is the
    input before each move, with `n_inputs` before an opening move. The parameters are those of
    `build_symbol_table`.
    """
    table = build_symbol_table(log.view.shape, on_missing, own=own, other=other)
    n_inputs = table[:MISSING, :MISSING].max() + 1
    symbols: Ints = table[log.played, log.other] if own else table[0].take(log.other)
    symbols[log.offsets[1:] - 1] = n_inputs
    return symbols
