"""The distinct kinds of round in a log, and the matrix of each as a sum of terms.

In state i the player chooses action y with probability C[i, y]. The round's input x then leads to
state j with probability A[x, i, j]. So a round acts on the state distribution as the matrix
diag(C[:, y]) A[x], summed over the possible values of any missing action. With contexts, C is
that of the round's context.
"""

from typing import NamedTuple

import numpy as np

from counterplay.core.input_encoding import MissingInput, build_symbol_table, encode_inputs
from counterplay.core.log import MISSING, Log
from counterplay.models.machine import Inputs
from counterplay.utils.arrays import Bools, Floats, Ints

NO_INPUT = -1
"""The input of a match's last round, whose transition matrix is the identity."""


class Alphabet(NamedTuple):
    """What each symbol stands for. Each field is [symbol], and an action may be `MISSING`."""

    chosen: Ints
    own: Ints
    other: Ints
    is_last: Bools
    """Whether the round ends a match. Then only `chosen` is recorded."""
    contexts: Ints


class MatrixTerms(NamedTuple):
    """M[symbol] = sum of weight * diag(C[:, action]) A[input]. Each field is [term], by symbol."""

    symbols: Ints
    contexts: Ints
    actions: Ints
    inputs: Ints
    weights: Floats


def encode_rounds(log: Log) -> tuple[Ints, Alphabet]:
    """Return the int32 symbol of each move, and the alphabet of the symbols that occur."""
    n_own, n_other = log.view.shape
    table = build_symbol_table((n_own, n_other), MissingInput.MARGINALIZE)
    n_input_symbols = int(table.max()) + 1
    input_symbols = encode_inputs(log, MissingInput.MARGINALIZE)
    codes = (log.chosen.astype(np.intp) - MISSING) * n_input_symbols + input_symbols
    occurs = np.zeros((n_own + 1) * n_input_symbols, dtype=bool)
    occurs[codes] = True
    sequence = (occurs.cumsum(dtype=np.int32) - 1).take(codes)

    own, other = np.full((2, n_input_symbols), MISSING)
    own[table[:MISSING]] = np.arange(n_own)[:, None]
    other[table[:, :MISSING]] = np.arange(n_other)
    chosen, inputs = np.divmod(np.flatnonzero(occurs), n_input_symbols)
    is_last = inputs == n_own * n_other
    alphabet = Alphabet(
        chosen + MISSING, own[inputs], other[inputs], is_last, np.zeros_like(chosen)
    )
    if log.context is None:
        return sequence, alphabet
    n_contexts = log.view.n_contexts
    pairs, ranks = np.unique(sequence * np.int64(n_contexts) + log.context, return_inverse=True)
    symbols, contexts = np.divmod(pairs, n_contexts)
    alphabet = Alphabet._make(field[symbols] for field in alphabet)
    return ranks.astype(np.int32), alphabet._replace(contexts=contexts)


def build_terms(alphabet: Alphabet, shape: tuple[int, int], inputs: Inputs) -> MatrixTerms:
    """Expand each symbol for a model that observes `inputs`, in a game of `shape` actions.

    The model predicts a missing own action. A missing action of the other player is uniform.
    """
    n_own, n_other = shape
    observes_other = inputs.other
    table = build_symbol_table(
        shape, MissingInput.MARGINALIZE, own=inputs.own, other=observes_other
    )
    rows = []
    rounds = zip(*(field.tolist() for field in alphabet), strict=True)
    for symbol, (chosen, own, other, is_last, context) in enumerate(rounds):
        is_marginalized = other == MISSING and observes_other and not is_last
        other_actions = range(n_other) if is_marginalized else [other]
        for action in range(n_own) if chosen == MISSING else [chosen]:
            own_action = action if own == MISSING else own
            for other_action in other_actions:
                input_symbol = NO_INPUT if is_last else table.item(own_action, other_action)
                rows.append((symbol, context, action, input_symbol, len(other_actions)))
    symbols, contexts, actions, input_symbols, n_alternatives = np.array(rows).T.copy()
    return MatrixTerms(symbols, contexts, actions, input_symbols, 1 / n_alternatives)
