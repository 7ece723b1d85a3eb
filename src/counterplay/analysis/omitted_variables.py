"""A check for a variable that the model could not use, and that explains the moves better.

The candidates are the log's unused columns, and the others' moves in the same round. Each is scored
by the code length of the player's moves given its value, under a Dirichlet-multinomial model. The
baseline is the shortest code length without it: by the model, the last round, the state, the match
or the round number. Moves that are correlated only through those do not beat it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from counterplay.core.history_features import lag_moves, rank_contexts
from counterplay.core.log import MISSING, Log
from counterplay.models.model import Model
from counterplay.models.operators import MIN_LIKELIHOOD
from counterplay.models.wording import Wording
from counterplay.utils.arrays import Ints, rank_dense

_MAX_MOVES = 20_000
"""A clear difference is visible in a sample of this size."""
_MIN_GAIN = 15.0
"""In nats. The Bayes factor allows for the number of candidates and of players."""
_MIN_RELATIVE_GAIN = 0.1
"""A move that alone saves this fraction of the baseline's code length is the better model."""
_COLUMN_GAIN_FACTOR = 0.3
"""A column alone needs less. A move also gains from any history that the model missed."""
_MIN_JOINT_RELATIVE_GAIN = 0.4
_MIN_JOINT_GAIN_PER_MOVE = 0.15
"""Together with the model it must save more than a variable that only marks the slips would."""
_DIRECTION_MARGIN = 0.1
"""One of two moves is the reply if the other explains this much more of its code length."""


class OmittedVariable(NamedTuple):
    """The result of `find_omitted_variable`."""

    column: str | None
    """The name of the column, or None if the variable is a move in the same round."""
    other_index: int
    """For such a move, the index of its seat among the others."""
    is_reply: bool
    """Whether that move determines the player's more than the player's determines it."""
    log_loss: float
    baseline_log_loss: float
    """In nats per move, with and without the variable."""

    def add_to_log(self, log: Log) -> Log:
        """Return `log` as if its players had seen the variable before they moved."""
        observations = log.get_observations()
        if self.column is None:
            moves_earlier = observations.moves_earlier.copy()
            moves_earlier[:, self.other_index] = True
            observations = observations._replace(moves_earlier=moves_earlier)
            return replace(log, observations=observations, covariates={})
        codes, labels = log.covariates[self.column]
        states = rank_contexts(observations.states, codes)
        has_state = len(observations.state_labels) > 1
        name = f"state, {self.column}" if has_state else self.column
        state_labels = []
        for move in np.unique(states, return_index=True)[1]:
            label = (*labels, "missing")[codes[move]]
            if has_state:
                label = f"{observations.state_labels[observations.states[move]]}, {label}"
            state_labels.append(label)
        return replace(
            log,
            observations=observations._replace(states=states, state_labels=tuple(state_labels)),
            game=log.game if log.game and log.game.n_states == 1 else None,
            source=f"; state in {name}; {log.source}",  # from which descriptions take the name
            covariates={},
        )

    def format_name(self, log: Log) -> str:
        """Return a noun phrase, such as "the column weather"."""
        if self.column is not None:
            return f"the column {self.column}"
        if log.n_seats == 2:
            return "the other's move in the same round"
        return (
            f"the move of {Wording.from_log(log).name_player(self.other_index)} in the same round"
        )


def find_omitted_variable(log: Log, model: Model) -> OmittedVariable | None:
    """Return the variable that explains `log` best, if it does so clearly better than `model`."""
    log = log.sample_moves(_MAX_MOVES)
    is_observed = log.chosen != MISSING
    moves = log.chosen[is_observed]
    candidates = list(_iterate_candidates(log))
    if not candidates or not len(moves):
        return None

    def compute_length(*columns: Ints) -> float:
        return _compute_code_length(moves, rank_contexts(*columns)[is_observed])

    forecast = model.compute_forecast(log)
    likelihoods = forecast.probabilities[is_observed, forecast.chosen[is_observed]]
    predictions = forecast.probabilities.argmax(axis=1)
    states = log.get_observations().states
    baseline = min(
        -float(np.log(np.maximum(likelihoods, MIN_LIKELIHOOD)).sum()),
        compute_length(predictions),
        compute_length(lag_moves(log, log.own), lag_moves(log, log.other)),
        *map(compute_length, (states, log.trajectory_indices, log.rounds)),
    )
    min_gain = max(_MIN_GAIN, _MIN_RELATIVE_GAIN * baseline)
    min_joint_gain = max(
        _MIN_GAIN, _MIN_JOINT_RELATIVE_GAIN * baseline, _MIN_JOINT_GAIN_PER_MOVE * len(moves)
    )
    variables = []
    for column, other_index, codes in candidates:
        length = compute_length(codes)
        joint_length = compute_length(predictions, codes)
        required_gain = min_gain if column is None else _COLUMN_GAIN_FACTOR * min_gain
        if baseline - length < required_gain and baseline - joint_length < min_joint_gain:
            continue
        direction = 0.0
        if column is None:
            other_moves = codes[is_observed]
            direction = _compute_explained_fraction(moves, other_moves)
            direction -= _compute_explained_fraction(other_moves, moves)
        if direction > -_DIRECTION_MARGIN:
            log_losses = min(length, joint_length) / len(moves), baseline / len(moves)
            is_reply = direction > _DIRECTION_MARGIN
            variables.append(OmittedVariable(column, other_index, is_reply, *log_losses))
    return min(variables, key=lambda variable: variable.log_loss, default=None)


def _iterate_candidates(log: Log) -> Iterator[tuple[str | None, int, Ints]]:
    """Yield the column's name, the other seat's index and the codes of each candidate."""
    for name, covariate in log.covariates.items():
        yield name, 0, covariate.codes
    others, _, _, moves_earlier = log.get_observations()
    # Where players take turns, a later seat's move is a reply to the player's.
    n_candidates = min(log.seats) if log.observations else 1
    for index in range(n_candidates):
        if not moves_earlier[:, index].any():
            yield None, index, others[:, index]


def _compute_explained_fraction(moves: Ints, codes: Ints) -> float:
    """Return the fraction of the code length of `moves` that knowing `codes` saves."""
    length = _compute_code_length(moves, np.zeros_like(moves))
    return 1 - _compute_code_length(moves, rank_contexts(codes)) / length if length else 0.0


def _compute_code_length(moves: Ints, cells: Ints) -> float:
    """Return -log P(`moves`), with a distribution for each of `cells` under Perks's prior."""
    actions = rank_dense(moves + 1)
    n_actions = int(actions.max()) + 1

    def sum_log_rising_factorials(base: float, counts: Ints) -> float:
        terms = np.log(base + np.arange(counts.max()))
        return float(np.r_[0, terms.cumsum()][counts].sum())

    normalizer = sum_log_rising_factorials(1, np.bincount(cells))
    counts = np.bincount(rank_contexts(cells, actions))
    return normalizer - sum_log_rising_factorials(1 / n_actions, counts)
