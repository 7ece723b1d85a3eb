"""State splitting (Mescheder, 2011): a hidden-state model that grows, one window at a time.

EM alternates with `split_test` until no state is added. The "printed" test examines only the next
action. But EM tends to make the outputs deterministic and to put all uncertainty into the
transitions, so that every edge into a state agrees and that test cannot reject. The "repaired"
test then looks one round further. The "return" test (McCallum, 1993) uses the discounted return.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.learn.iohmm.em import PSEUDO_COUNT, Corpus, HMMParameters, run_em
from counterplay.learn.iohmm.split_test import compute_intervals, group_intervals
from counterplay.learn.iohmm.stepwise_em import (
    apply_printed_update,
    compute_posteriors,
    encode_one_hot,
)
from counterplay.models.machine import Inputs, Machine
from counterplay.utils import progress
from counterplay.utils.arrays import Bools, Floats, Ints, normalize_rows
from counterplay.utils.errors import InputError
from counterplay.utils.validation import make_unknown_name_error, validate_float, validate_int

TESTS = "repaired", "printed", "return"
DEFAULT_WINDOW = 500
DEFAULT_MAX_STATES = 10

# The posteriors take window * n_inputs * n_states**2 floats, so both options need a limit.
_MAX_WINDOW = 20_000
_MAX_STATES = 32
_MIN_SIGMA = 1e-12
"""Near this, 1 - sigma / 2 loses its precision."""
_MAX_DISCOUNT = 0.99
_MAX_RETURN_TAIL = 0.01
"""The share of the discounted weight at which a return is truncated."""
_MAX_ITER = 200
_TOLERANCE = 1e-3
_OPENING_SAMPLE_MOVES = 10_000
_OPENING_SMOOTHING = 1e-6


class _TestSettings(NamedTuple):
    significance: float
    min_edge_weight: float
    smoothing: float
    """The weight of the uniform distribution in each row before EM, which never moves a zero."""


_SETTINGS = _TestSettings(significance=0.01, min_edge_weight=10, smoothing=1e-3)
# The source does not smooth, and could not continue once a window contradicted a zero.
_PRINTED_SETTINGS = _TestSettings(significance=0.1, min_edge_weight=2, smoothing=1e-15)


class _Statistic(NamedTuple):
    """A function of the future of each move."""

    is_defined: Bools
    values: Floats | Bools | Ints


@dataclass(frozen=True)
class StateSplitter:
    """The update of a model from one window. The fields are options of `fit_state_splitting`."""

    test: str = "repaired"
    sigma: float | None = None
    max_states: int = DEFAULT_MAX_STATES
    discount: float = 0.5

    def __post_init__(self) -> None:
        if self.test not in TESTS:
            raise make_unknown_name_error("splitting test", str(self.test), TESTS)
        if self.sigma is not None:
            validate_float("sigma", self.sigma, _MIN_SIGMA)
        validate_int("max_states", self.max_states, 2, _MAX_STATES)
        validate_float("discount", self.discount, maximum=_MAX_DISCOUNT)

    def refit_window(self, log: Log, model: HMMParameters) -> HMMParameters:
        """Alternate EM and splitting on the window `log`, until no state is added."""
        model = self._run_em(log, _reset_opening(model))
        while model.n_states != self.max_states:
            groups = self._group_edges(log, model)
            if groups is None:
                break
            model = self._run_em(log, split_states(model, groups, self.max_states))
        return model

    @property
    def _settings(self) -> _TestSettings:
        return _PRINTED_SETTINGS if self.test == "printed" else _SETTINGS

    def _run_em(self, log: Log, model: HMMParameters) -> HMMParameters:
        model = _smooth_rows(model, self._settings.smoothing)
        if self.test != "printed":
            corpus = Corpus.from_log(log, model.n_states)
            return run_em(corpus, Inputs.OTHER, model, _MAX_ITER, _TOLERANCE).parameters
        previous_log_likelihood = -math.inf
        for _ in range(_MAX_ITER):
            model, log_likelihood = apply_printed_update(log, model)
            if log_likelihood - previous_log_likelihood < _TOLERANCE:
                break
            previous_log_likelihood = log_likelihood
        return model

    def _group_edges(self, log: Log, model: HMMParameters) -> Ints | None:
        """Return the `groups` of `split_states` from the first stage that splits any state."""
        n_states = model.n_states
        xi = compute_posteriors(log, model)[0]
        if self.test == "printed":  # it pools the edges over the inputs
            input_indicators: Floats = np.ones((log.n_moves, 1))
        else:
            input_indicators = encode_one_hot(log.other, len(model.transitions))
        weights = (input_indicators[:, :, None, None] * xi[:, None]).reshape(log.n_moves, -1)
        significance = self.sigma or self._settings.significance
        for stage in self._iterate_stages(log):
            groups = np.zeros((input_indicators.shape[1] * n_states, n_states), dtype=np.int64)
            for is_defined, values in stage:
                lower, upper = compute_intervals(
                    weights[is_defined],
                    values[is_defined].astype(float),
                    significance,
                    self._settings.min_edge_weight,
                ).reshape(2, -1, n_states)
                for state in np.flatnonzero(~groups.any(axis=0)):
                    groups[:, state] = group_intervals(lower[:, state], upper[:, state])
            if groups.any():
                return groups.reshape(-1, n_states, n_states)
        return None

    def _iterate_stages(self, log: Log) -> Iterator[list[_Statistic]]:
        n_own, n_other = log.view.shape
        next_action = _lead_moves(log, log.chosen, 1)
        next_input = _lead_moves(log, log.other, 1)
        if self.test == "printed":  # it treats the action indices as numbers
            yield [_Statistic(next_action != MISSING, next_action)]
        elif self.test == "return":
            returns = _compute_returns(log, self.discount)
            is_complete = np.isfinite(returns)
            yield [_Statistic((next_input == x) & is_complete, returns) for x in range(n_other)]
        else:
            yield [_Statistic(next_action != MISSING, next_action == y) for y in range(n_own)]
            second_action = _lead_moves(log, log.chosen, 2)
            yield [
                _Statistic((next_input == x) & (second_action != MISSING), second_action == y)
                for x, y in np.ndindex(n_other, n_own)
            ]


def fit_state_splitting(
    log: Log,
    seed: int = 0,
    *,
    test: str = "repaired",
    window: int = DEFAULT_WINDOW,
    sigma: float | None = None,
    max_states: int = DEFAULT_MAX_STATES,
    discount: float = 0.5,
) -> Machine:
    """Grow a hidden-state model from two states, and return it after the last window.

    Args:
        log: The moves of one player in one seat.
        seed: The seed of the starting point.
        test: "repaired", "printed" or "return". The last needs the game's payoffs.
        window: The number of moves in each update.
        sigma: The significance level. By default 0.01, or 0.1 for the printed test.
        max_states: The size at which splitting stops.
        discount: The discount of the return, for that test.
    """
    splitter = StateSplitter(test, sigma, max_states, discount)
    window = validate_int("window", window, 2, _MAX_WINDOW)
    model = draw_initial_model(len(log.view.other), len(log.view.own), seed)
    n_windows = math.ceil(log.n_moves / window)
    for window_log in progress.track_items(split_into_windows(log, window), "Windows", n_windows):
        model = splitter.refit_window(window_log, model)
    model = refit_opening(log.sample_moves(_OPENING_SAMPLE_MOVES), model)
    return model.to_machine(log.view, Inputs.OTHER).with_usage(log)


def draw_initial_model(n_inputs: int, n_actions: int, seed: int) -> HMMParameters:
    """Draw the random model of two states from which splitting starts."""
    return HMMParameters.from_random(np.random.default_rng(seed), 2, n_inputs, n_actions)


def split_into_windows(log: Log, window: int) -> Iterator[Log]:
    """Yield consecutive logs of `window` moves. The last overlaps its predecessor to be full."""
    for end in [*range(window, log.n_moves, window), log.n_moves]:
        start = max(end - window, 0)
        first_trajectory = log.offsets.searchsorted(start, "right") - 1
        trajectories = np.arange(first_trajectory, log.offsets.searchsorted(end))
        start_indices = np.maximum(log.offsets[trajectories], start)
        lengths = np.minimum(log.offsets[trajectories + 1], end) - start_indices
        yield log.take_trajectories(trajectories, lengths, start_indices)


def split_states(model: HMMParameters, groups: Ints, max_states: int) -> HMMParameters:
    """Copy states without changing any prediction, up to a total of `max_states`.

    `groups[input][state][next state]` is the copy of the next state that the edge will enter,
    with 0 for the original.
    """
    states = range(model.n_states)
    copies = [
        (state, group) for state in states for group in range(1, groups[..., state].max() + 1)
    ]
    originals, copy_groups = np.array([*((state, 0) for state in states), *copies][:max_states]).T
    n_copies = np.bincount(originals)
    groups = np.where(groups < n_copies, groups, 0)  # the other groups exceed `max_states`
    transitions = np.where(
        groups[..., originals] == copy_groups, model.transitions[..., originals], 0
    )
    opening = model.opening / n_copies
    return HMMParameters(opening[originals], transitions[:, originals], model.outputs[originals])


def refit_opening(log: Log, model: HMMParameters) -> HMMParameters:
    """Replace the initial distribution, which is that of a window, by that of `log`'s matches.

    Each match counts for its likeliest first state, under a prior of the states' frequencies.
    """
    smoothed = _reset_opening(_smooth_rows(model, _OPENING_SMOOTHING))
    state_frequencies = normalize_rows(compute_posteriors(log, smoothed)[0].sum(axis=(0, 2)))
    xi = compute_posteriors(log, smoothed._replace(opening=state_frequencies))[0]
    first_states = xi[log.offsets[:-1]].sum(axis=2).argmax(axis=1)
    counts = np.bincount(first_states, minlength=model.n_states)
    return model._replace(opening=normalize_rows(counts + PSEUDO_COUNT))


def _smooth_rows(model: HMMParameters, weight: float) -> HMMParameters:
    return HMMParameters(*((1 - weight) * table + weight / table.shape[-1] for table in model))


def _reset_opening(model: HMMParameters) -> HMMParameters:
    return model._replace(opening=np.full(model.n_states, 1 / model.n_states))


def _lead_moves(log: Log, actions: Ints, n_rounds: int) -> Ints:
    """Return the action `n_rounds` later, or `MISSING` beyond the end of the match."""
    is_within_match = log.rounds + n_rounds < log.repeat_per_move(log.lengths)
    return np.where(is_within_match, np.roll(actions, -n_rounds), MISSING)


def _compute_returns(log: Log, discount: float) -> Floats:
    """Return the other player's discounted payoff after each move, or NaN if it is incomplete."""
    if log.view.payoffs is None:
        raise InputError('test="return" needs the payoffs. Name the game')
    horizon = math.ceil(math.log(_MAX_RETURN_TAIL, discount)) if discount else 1
    returns = np.zeros(log.n_moves)
    for step in range(horizon):
        own = _lead_moves(log, log.own, step + 1)
        other = _lead_moves(log, log.other, step + 1)
        is_observed = (own != MISSING) & (other != MISSING)
        returns += discount**step * np.where(is_observed, log.view.payoffs[1][own, other], np.nan)
    return returns
