"""Baum-Welch with posteriors for every round, and with an update after each (Mescheder, 2011).

xi[t, i, j] is the posterior that round t was played in state i and led to state j. If every round
is a token of its own, it is the gradient from `forward_backward` times the round's matrix.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from counterplay.core.input_encoding import MissingInput, encode_inputs
from counterplay.core.log import MISSING, Log
from counterplay.learn.iohmm.alphabet import Alphabet, encode_rounds
from counterplay.learn.iohmm.candidate import draw_initial_parameters
from counterplay.learn.iohmm.em import MAX_PSEUDO_COUNT, MAX_STATES, Corpus, HMMParameters, run_em
from counterplay.learn.iohmm.forward_backward import allocate_workspace, compute_gradient
from counterplay.learn.iohmm.pair_compression import TokenSequence
from counterplay.models.machine import Inputs, Machine
from counterplay.utils.arrays import Floats, Ints, normalize_rows
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float, validate_int

MAX_STEPWISE_MOVES = 20_000


def compute_posteriors(log: Log, model: HMMParameters) -> tuple[Floats, float]:
    """Return xi[move][state][next state] and the log-likelihood, for `Inputs.OTHER`.

    The last round of a match stays in its state.
    """
    opening, transitions, outputs = model
    n_states = model.n_states
    # The two symbols after the actions are the end of a match and a missing action.
    by_symbol = np.r_[transitions, np.eye(n_states)[None], transitions.mean(axis=0, keepdims=True)]
    matrices = by_symbol[encode_inputs(log, MissingInput.MARGINALIZE, own=False)]
    matrices *= np.r_[outputs.T, np.ones((1, n_states))][log.chosen, :, None]  # MISSING is last
    sequence = TokenSequence.from_symbols(np.arange(log.n_moves), log.offsets)
    workspace = allocate_workspace(sequence, log.n_moves, n_states)
    workspace.matrices[..., :n_states] = matrices
    log_likelihood = compute_gradient(sequence, np.array(opening), workspace, np.empty(n_states))
    return matrices * workspace.gradients[..., :n_states], log_likelihood


def encode_one_hot(actions: Ints, n_actions: int) -> Floats:
    """Return indicators [move][action], all zero where the action is missing."""
    return (actions[:, None] == np.arange(n_actions)).astype(float)


def apply_printed_update(log: Log, model: HMMParameters) -> tuple[HMMParameters, float]:
    """Return the model after one update with the source's Eq. 13, and the earlier log-likelihood.

    Eq. 13 estimates the outputs separately for each input, and averages the estimates. That is not
    an M-step, and it can lower the likelihood.
    """
    xi, log_likelihood = compute_posteriors(log, model)
    occupancy = xi.sum(axis=2)
    input_indicators = encode_one_hot(log.other, len(model.transitions))
    action_indicators = encode_one_hot(log.chosen, model.outputs.shape[1])
    counts_by_input = (input_indicators.T[:, None] * occupancy.T) @ action_indicators
    output_weights = _normalize_nonzero_rows(counts_by_input, default=0.0).sum(axis=0)
    input_indicators[log.offsets[1:] - 1] = 0
    transition_counts = np.tensordot(input_indicators.T, xi, 1)
    updated = HMMParameters(
        normalize_rows(occupancy[log.offsets[:-1]].sum(axis=0)),
        _normalize_nonzero_rows(transition_counts, default=model.transitions),
        _normalize_nonzero_rows(output_weights, default=model.outputs),
    )
    return updated, log_likelihood


def _normalize_nonzero_rows(counts: Floats, default: Floats | float) -> Floats:
    totals = counts.sum(axis=-1, keepdims=True)
    return np.where(totals > 0, counts / np.where(totals > 0, totals, 1), default)


def iterate_stepwise_updates(
    log: Log, model: HMMParameters, pseudo_count: float
) -> Iterator[HMMParameters]:
    """Yield the model after each move from the second, by one EM update on all moves so far."""
    symbols, alphabet = encode_rounds(log)
    # Any round can be the last one so far, so the alphabet needs a last round for every action.
    actions = np.r_[np.arange(len(log.view.own)), MISSING]
    unrecorded = np.full(len(actions), MISSING)
    is_last = np.ones(len(actions), dtype=bool)
    endings = Alphabet(actions, unrecorded, unrecorded, is_last, np.zeros_like(actions))
    ending_symbols = len(alphabet.chosen) + np.arange(len(actions))
    alphabet = Alphabet._make(map(np.concatenate, zip(alphabet, endings, strict=True)))
    for n_moves in range(2, log.n_moves + 1):
        n_trajectories = log.offsets.searchsorted(n_moves)
        offsets = np.minimum(log.offsets[: n_trajectories + 1], n_moves)
        sequence = TokenSequence.from_symbols(symbols[:n_moves], offsets)
        sequence.tokens[-1] = ending_symbols[log.chosen[n_moves - 1]]
        corpus = Corpus(log.view, alphabet, sequence)
        try:
            model = run_em(corpus, Inputs.OTHER, model, 1, 0.0, pseudo_count).parameters
        except InputError as error:
            raise InputError(
                f"By move {n_moves:,} the model gave an observed move probability 0. "
                "Raise pseudo_count"
            ) from error
        yield model


def fit_stepwise_baum_welch(
    log: Log, seed: int = 0, *, states: int | None = None, pseudo_count: float = 0.01
) -> Machine:
    """Fit a hidden-state model from a random start, with one EM update after each move.

    Args:
        log: The moves of one player in one seat, at most `MAX_STEPWISE_MOVES`.
        seed: The seed of the starting point.
        states: The number of hidden states. Required.
        pseudo_count: Added to every expected count. With 0, an early zero is permanent.
    """
    n_states = validate_int("states", states, 1, MAX_STATES)
    pseudo_count = validate_float("pseudo_count", pseudo_count, maximum=MAX_PSEUDO_COUNT)
    if log.n_moves > MAX_STEPWISE_MOVES:
        raise InputError(
            f"An update a round takes quadratic time, so the limit is {MAX_STEPWISE_MOVES:,} "
            f"moves, and this log has {log.n_moves:,}. Use the method baum-welch"
        )
    initial = draw_initial_parameters(np.random.default_rng(seed), n_states, Inputs.OTHER, log.view)
    latest = deque([initial], maxlen=1)
    latest.extend(iterate_stepwise_updates(log, initial, pseudo_count))
    return latest[0].to_machine(log.view, Inputs.OTHER).with_usage(log)
