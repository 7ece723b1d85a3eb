"""A conditional logit (McFadden, 1974) on a subject's decayed action counts.

A few types do not describe subjects exactly, and subjects drift. The mixture's log-probability is
therefore only the first of several regressors, and each action's probability is

    softmax(weights . regressors + biases).

The other regressors are the subject's running counts: of each action in the current context, of
its excess over the mixture's prediction, and of the other player's actions.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_kernel
from counterplay.core.input_encoding import MissingInput, encode_inputs
from counterplay.core.log import Log
from counterplay.models.features import shift_context
from counterplay.models.records import HabitsRecord
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows, validate_finite
from counterplay.utils.errors import InputError

N_REGRESSORS = 20
"""The number of arrays that `compute_regressors` yields."""
_NO_DECAY = 1.0
_FAST_DECAY = 0.6
"""The factor applied to a context's counts each time that it recurs."""
_N_STAGES = 9
"""Each of the first rounds is a context of its own. Later rounds share the last one."""
_PSEUDO_COUNT = 0.5
"""Jeffreys' prior, which keeps the logarithm of a count finite."""
_MIN_PROBABILITY = 1e-9
"""Keeps the logarithm of the mixture's prediction finite."""
_TREATMENT_COLUMNS = ("treatment", "condition")
"""Other columns are not used, because one might leak a subject's later moves."""


@dataclass(frozen=True, eq=False)
class Habits:
    """The coefficients of the conditional logit.

    Attributes:
        weights: Shape (N_REGRESSORS,).
        biases: Shape (n_rows, n_own), with the rows that `get_bias_rows` indexes.
        treatments: The treatments that have their own bias on a subject's first move.
    """

    weights: Floats
    biases: Floats
    treatments: tuple[str, ...] = ()

    @staticmethod
    def from_record(record: HabitsRecord) -> Habits:
        weights = validate_finite("weights", record.weights, ndim=1)
        biases = validate_finite("biases", record.biases, ndim=2)
        return Habits(weights, biases, tuple(record.treatments))

    def to_record(self) -> HabitsRecord:
        return HabitsRecord(self.weights.tolist(), self.biases.tolist(), list(self.treatments))

    def validate_shape(self, shape: tuple[int, int]) -> None:
        """Raise InputError unless the coefficients are for a game with `shape` actions."""
        bias_shape = (count_bias_rows(shape, self.treatments), shape[0])
        if len(self.weights) != N_REGRESSORS or self.biases.shape != bias_shape:
            raise InputError(
                f"habits must have {N_REGRESSORS} weights and biases of shape {bias_shape}, not "
                f"{len(self.weights)} and {self.biases.shape}"
            )

    def predict(self, log: Log, is_first_move: Bools, mixture_probabilities: Floats) -> Floats:
        """Return corrected probabilities. The arguments are those of `compute_regressors`."""
        bias_rows = get_bias_rows(log, is_first_move, self.treatments)
        logits = sum(self.biases[rows] for rows in bias_rows)
        regressors = compute_regressors(log, is_first_move, mixture_probabilities)
        for weight, regressor in zip(self.weights, regressors, strict=True):
            logits += weight * regressor
        # Importing scipy.special for its softmax would take longer than a typical prediction.
        return normalize_rows(np.exp(logits - np.max(logits, axis=1, keepdims=True)))


class _MoveContexts(NamedTuple):
    """Four partitions of the moves into contexts, each of shape (n_moves,)."""

    observed: Ints
    """The context of the log's projection. It is constant in a matrix game."""
    last_round: Ints
    last_two_rounds: Ints
    stage: Ints


def get_treatments(log: Log) -> list[str]:
    """Return each trajectory's treatment in lower case, or "" if the log has no such column."""
    for name, values in log.columns.items():
        if name.casefold() in _TREATMENT_COLUMNS:
            return [str(value).casefold() for value in values]
    return [""] * len(log.lengths)


def count_bias_rows(shape: tuple[int, int], treatments: tuple[str, ...]) -> int:
    """Count the rows: pairs of previous rounds, stages, a default treatment and `treatments`."""
    return _count_round_symbols(shape) ** 2 + _N_STAGES + 1 + len(treatments)


def get_bias_rows(log: Log, is_first_move: Bools, treatments: tuple[str, ...]) -> list[Ints]:
    """Return each move's three rows of the biases: its last two rounds, stage and treatment."""
    contexts = _encode_contexts(log)
    stage_offset = _count_round_symbols(log.view.shape) ** 2
    default_row = stage_offset + _N_STAGES
    rows_by_name = {name: row for row, name in enumerate(treatments, default_row + 1)}
    treatment_rows = np.array([rows_by_name.get(name, default_row) for name in get_treatments(log)])
    return [
        contexts.last_two_rounds,
        stage_offset + contexts.stage,
        np.where(is_first_move, log.repeat_per_move(treatment_rows), default_row),
    ]


def compute_regressors(
    log: Log, is_first_move: Bools, mixture_probabilities: Floats
) -> Iterator[Floats]:
    """Yield N_REGRESSORS arrays of shape (n_moves, n_own), from each subject's earlier rounds.

    Args:
        log: Moves ordered by subject, as by `order_by_subject`.
        is_first_move: Marks each subject's first move, of shape (n_moves,).
        mixture_probabilities: The types' prediction, of shape (n_moves, n_own).
    """
    actions = np.arange(mixture_probabilities.shape[1])
    contexts = _encode_contexts(log)
    own_indicators = (log.chosen[:, None] == actions).astype(float)
    other_indicators = (log.other[:, None] == actions).astype(float)
    means = np.where(own_indicators.any(axis=1, keepdims=True), mixture_probabilities, 0.0)
    variances = means * (1 - means)

    yield np.log(np.maximum(mixture_probabilities, _MIN_PROBABILITY))
    for decay in (_NO_DECAY, _FAST_DECAY):
        for context in contexts:
            counts = compute_running_sums(own_indicators, context, is_first_move, decay)
            yield np.log(counts + _PSEUDO_COUNT)
            excess = counts - compute_running_sums(means, context, is_first_move, decay)
            yield excess / (compute_running_sums(variances, context, is_first_move, decay) + 1)
        counts = compute_running_sums(other_indicators, contexts.observed, is_first_move, decay)
        yield np.log(counts + _PSEUDO_COUNT)
    is_match_start = log.rounds == 0
    counts = compute_running_sums(own_indicators, contexts.observed, is_match_start, _FAST_DECAY)
    yield np.log(counts + _PSEUDO_COUNT)


def _count_round_symbols(shape: tuple[int, int]) -> int:
    """Count the symbols for a previous round: joint actions, match start and missing."""
    return math.prod(shape) + 2


def _encode_contexts(log: Log) -> _MoveContexts:
    rounds = log.rounds
    last_round = np.roll(encode_inputs(log, MissingInput.HOLD), 1).astype(np.int64)
    earlier_round = np.where(rounds > 0, np.roll(last_round, 1), last_round)
    n_symbols = _count_round_symbols(log.view.shape)
    return _MoveContexts(
        observed=log.get_contexts().astype(np.int64),
        last_round=last_round,
        last_two_rounds=shift_context(earlier_round, last_round, n_symbols, depth=2),
        stage=np.minimum(rounds, _N_STAGES - 1),
    )


def compute_running_sums(values: Floats, contexts: Ints, is_reset: Bools, decay: float) -> Floats:
    """Return, for each move, the decayed sum of `values` over earlier moves in its context."""
    context_sums = np.zeros((contexts.max() + 1, values.shape[1]))
    results = np.empty(values.shape)
    _accumulate_sums(values, contexts, is_reset, decay, context_sums, results)
    return results


@jit_kernel
def _accumulate_sums(
    values: Floats,
    contexts: Ints,
    is_reset: Bools,
    decay: float,
    context_sums: Floats,
    results: Floats,
) -> None:
    for t in range(len(values)):
        for action in range(values.shape[1]):
            if is_reset[t]:
                for context in range(len(context_sums)):
                    context_sums[context, action] = 0.0
            results[t, action] = context_sums[contexts[t], action]
            context_sums[contexts[t], action] = results[t, action] * decay + values[t, action]
