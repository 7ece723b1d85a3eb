"""The adaptive agent's forecast of the next signal in each node of a `SignalGame`.

Fixed-share averaging works at two levels. The *prior* averages the generated types and a linear
regression, which generalize to nodes that were never visited. The *forecast* averages Markov
models, which count the signals in a context and are smoothed toward the prior.
"""

import numpy as np

from counterplay.agents.adaptive.signal_game import SignalGame
from counterplay.utils.arrays import Floats, Ints, normalize_rows

_POOLED_AXES = (), (1,), (2,), (1, 2)
"""Each Markov model ignores these axes of the node: the own latest move, the signal, or both."""
_MARKOV_WEIGHTS = np.array([0.94, 0.02, 0.02, 0.02])
"""A model that ignores the own move would recommend defection, so it needs evidence first."""
_REGRESSION_WEIGHT = 0.1
_PRIOR_VISITS = 1.0
_COUNT_DECAY = 0.995
"""Applied at each visit, so a context forgets after about 200 visits."""
_STEP_DECAY = 0.998
"""The same for the regression and the types' error rates, at each step."""
_INITIAL_ERROR_RATE = 0.02
_ERROR_RATE_VISITS = 10
"""The weight of `_INITIAL_ERROR_RATE`, in steps."""
_RIDGE_PENALTY = 0.02
_MIN_DEVIATION = 0.3
"""Of the regression's residuals, in actions. It covers the rounding of a level to a signal."""
_LIKELIHOOD_MARGIN = 0.01
"""Likelihoods are kept this far from 0 and from 1."""


class SignalForecaster:
    """The models of one match.

    Attributes:
        forecast: The distribution of the next signal, of shape (*node_shape, n_signals).
    """

    def __init__(self, game: SignalGame, switch_probability: float) -> None:
        self._game = game
        self._switch_probability = switch_probability
        n_signals = len(game.columns)
        visits = np.zeros((*game.node_shape, n_signals))
        self._counts = [visits.sum(axes, keepdims=True) for axes in _POOLED_AXES]
        self._markov_weights = _MARKOV_WEIGHTS
        self._initial_weights = normalize_rows(np.append(game.type_weights, _REGRESSION_WEIGHT))
        self._prior_weights = self._initial_weights
        self._error_counts = np.zeros(len(game.type_weights))
        self._step_count = 0.0
        self._regression = _LevelRegression(game)
        self._refresh_forecasts()

    def observe_signals(self, nodes: tuple[Ints, Ints, Ints], signals: Ints) -> Floats:
        """Learn that `signals` followed `nodes`. Return the forecast probability of each."""
        index = (*nodes, signals)
        likelihoods = self.forecast[index]
        is_error = self._game.type_signals[:, *nodes] != signals
        error_rates = self._get_error_rates()[:, None]
        type_likelihoods = np.where(is_error, 0, 1 - error_rates) + error_rates / len(
            self._game.columns
        )
        self._prior_weights = self._update_weights(
            self._prior_weights,
            self._initial_weights,
            np.vstack([type_likelihoods, self._regression_forecast[index[1:]]]),
        )
        self._markov_weights = self._update_weights(
            self._markov_weights,
            _MARKOV_WEIGHTS,
            np.array([forecast[index] for forecast in self._markov_forecasts]),
        )
        decay = _STEP_DECAY ** len(signals)
        self._error_counts = decay * self._error_counts + is_error.sum(axis=1)
        self._step_count = decay * self._step_count + len(signals)
        self._regression.add_steps(nodes[1], nodes[2], signals, decay)
        new_counts = np.zeros(self.forecast.shape)
        np.add.at(new_counts, index, 1)
        for counts, axes in zip(self._counts, _POOLED_AXES, strict=True):
            pooled_counts = new_counts.sum(axes, keepdims=True)
            counts *= _COUNT_DECAY ** pooled_counts.sum(axis=-1, keepdims=True)
            counts += pooled_counts
        self._refresh_forecasts()
        return likelihoods

    def _get_error_rates(self) -> Floats:
        errors = self._error_counts + _INITIAL_ERROR_RATE * _ERROR_RATE_VISITS
        return errors / (self._step_count + _ERROR_RATE_VISITS)

    def _update_weights(self, weights: Floats, initial: Floats, likelihoods: Floats) -> Floats:
        """Apply Bayes' rule and fixed share, for `likelihoods` of shape (n_models, n_steps)."""
        clipped = np.minimum(likelihoods + _LIKELIHOOD_MARGIN, 1 - _LIKELIHOOD_MARGIN)
        with np.errstate(divide="ignore"):
            log_posterior = np.log(weights) + np.log(clipped).sum(axis=1)
        posterior = normalize_rows(np.exp(log_posterior - log_posterior.max()))
        return posterior + self._switch_probability * (initial - posterior)

    def _refresh_forecasts(self) -> None:
        game = self._game
        n_signals = len(game.columns)
        type_weights = self._prior_weights[:-1]
        error_weights = type_weights * self._get_error_rates()
        self._regression_forecast = self._regression.predict()
        prior = np.full((*game.node_shape, n_signals), error_weights.sum() / n_signals)
        prior += self._prior_weights[-1] * self._regression_forecast
        rows = prior.reshape(-1, n_signals)
        for signals, weight in zip(game.type_signals, type_weights - error_weights, strict=True):
            rows[np.arange(len(rows)), signals.ravel()] += weight
        self._markov_forecasts = [
            (counts + _PRIOR_VISITS * prior) / (counts.sum(axis=-1, keepdims=True) + _PRIOR_VISITS)
            for counts in self._counts
        ]
        self.forecast: Floats = np.tensordot(self._markov_weights, self._markov_forecasts, axes=1)
        self.forecast[~game.has_other_mover] = np.eye(n_signals)


class _LevelRegression:
    """Ridge regression of the others' next level on the own latest move and their latest level.

    It starts from conditional cooperators, each of whom matches the mean of the other seats.
    """

    def __init__(self, game: SignalGame) -> None:
        _, n_own, _ = game.node_shape
        self._scale = max(float(game.levels.max()), 1.0)
        self._levels = game.levels / self._scale
        own_levels = np.linspace(0, 1, n_own)[:, None]
        self._inputs = np.stack(np.broadcast_arrays(own_levels, self._levels, 1.0), axis=-1)
        own_share = 1 / (len(game.encoding.strides) - 1)
        self._initial_coefficients = np.array([own_share, 1 - own_share, 0.0])
        self._moments = np.zeros((4, 4))
        """The sums of products of the three inputs and the target."""

    def add_steps(self, own: Ints, previous_signals: Ints, signals: Ints, decay: float) -> None:
        rows = np.column_stack([self._inputs[own, previous_signals], self._levels[signals]])
        self._moments = decay * self._moments + rows.T @ rows

    def predict(self) -> Floats:
        """Return the distribution of the next signal, of shape (n_own, n_signals, n_signals)."""
        moments = self._moments
        coefficients = np.linalg.solve(
            moments[:3, :3] + _RIDGE_PENALTY * np.eye(3),
            moments[:3, 3] + _RIDGE_PENALTY * self._initial_coefficients,
        )
        contrast = np.append(coefficients, -1.0)
        variance = contrast @ moments @ contrast / (moments[2, 2] + 1)
        variance += (_MIN_DEVIATION / self._scale) ** 2
        means = np.clip(self._inputs @ coefficients, 0, 1)
        return normalize_rows(np.exp(-((self._levels - means[..., None]) ** 2) / (2 * variance)))
