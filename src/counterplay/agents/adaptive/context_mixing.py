"""Context mixing with iterated best responses, for opponents that no small machine fits.

Each feature of `context_features` predicts the opponent's action in six ways: from either player's
counts, followed by zero, one or two rounds of mutual best responses. The predictions are pooled
into votes in two ways:

- By a softmax of their decayed payoffs, which finds one exact predictor quickly.
- By logistic regression, which also finds weak and negative predictors.

A second logistic regression blends the votes. Both regressions learn by AdaGrad with forgetting.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from counterplay._jit.indirect_call import jit_internal
from counterplay.agents.action_selection import find_max
from counterplay.agents.adaptive.context_features import (
    N_FEATURES,
    ContextFeatures,
    make_context_features,
    update_context_features,
)
from counterplay.agents.adaptive.game_summary import GameSummary
from counterplay.agents.adaptive.reductions import reduce_dot, reduce_max, reduce_sum
from counterplay.utils.arrays import Floats, Ints

_N_LEVELS = 3
_N_PREDICTORS = 2 * _N_LEVELS
"""Predictor p uses the counts of player p // _N_LEVELS."""

_SCORE_DECAYS = 0.999, 0.985, 0.9, 0.65
_INVERSE_TEMPERATURES = 0.6, 0.9, 2.0, 4.0
"""Higher for a faster decay, whose scores have a smaller range."""
_MIN_SOFTMAX_BASE = 0.1
"""Keeps the base of the softmax's approximation positive, and its power a normal float32."""
_REGRESSION_VOTE = len(_SCORE_DECAYS)
_N_VOTES = _REGRESSION_VOTE + 1

_LEARNING_RATE = 0.03
_BLEND_LEARNING_RATE = 0.2
_COEFFICIENT_DECAY = 0.9993
_GRADIENT_DECAY = 0.995
_INITIAL_BLEND = 0.3, 0.3, 0.3, 0.3, 1.0

_PARAMETERS_DTYPE = np.dtype(
    [
        ("scores", float32, (len(_SCORE_DECAYS), _N_PREDICTORS, N_FEATURES)),
        ("coefficients", float32, (_N_PREDICTORS, N_FEATURES)),
        ("squared_gradients", float32, (_N_PREDICTORS, N_FEATURES)),
        ("blend", np.float64, (_N_VOTES,)),
        ("blend_squared_gradients", np.float64, (_N_VOTES,)),
    ],
    align=True,
)


class ContextMixer(NamedTuple):
    features: ContextFeatures
    predicted_actions: Ints
    """The opponent's action that a count predicts, indexed [predictor, counted action]."""
    response_payoffs: Floats
    """The payoff of the best response, indexed [predicted action, actual action]."""
    parameters: NDArray[Any]
    """One record of `_PARAMETERS_DTYPE`."""
    buffers: Floats
    """Shape (2, N_FEATURES)."""
    votes: Floats
    """Logits of the opponent's next action, shape (_N_VOTES, n_other)."""
    regression_forecast: Floats
    """The softmax of the regression's vote."""
    forecast: Floats
    """The softmax of the blended votes: the distribution of the opponent's next action."""


def make_context_mixer(game: GameSummary) -> ContextMixer:
    n_own, n_other = game.payoffs.shape
    own_responses = game.payoffs.argmax(axis=0)
    predicted_actions = np.zeros((_N_PREDICTORS, max(n_own, n_other)), dtype=np.int64)
    for player, actions in enumerate((np.arange(n_other), game.opponent_responses)):
        for level in range(_N_LEVELS):
            predicted_actions[player * _N_LEVELS + level, : len(actions)] = actions
            actions = game.opponent_responses[own_responses[actions]]
    parameters = np.zeros(1, dtype=_PARAMETERS_DTYPE)
    parameters["blend"] = _INITIAL_BLEND
    return ContextMixer(
        features=make_context_features(n_own, n_other),
        predicted_actions=predicted_actions,
        response_payoffs=game.payoffs[own_responses],
        parameters=parameters,
        buffers=np.zeros((2, N_FEATURES), dtype=float32),
        votes=np.zeros((_N_VOTES, n_other)),
        regression_forecast=np.full(n_other, 1 / n_other),
        forecast=np.full(n_other, 1 / n_other),
    )


@jit_internal
def update_context_mixer(mixer: ContextMixer, own: int, other: int) -> None:
    """Learn from a round, and compute `mixer.forecast` for the next."""
    _update_parameters(mixer, other)
    update_context_features(mixer.features, own, other)
    _compute_votes(mixer)
    blend = mixer.parameters[0]["blend"]
    for action in range(len(mixer.forecast)):
        mixer.regression_forecast[action] = mixer.votes[_REGRESSION_VOTE, action]
        mixer.forecast[action] = 0.0
        for v in range(_N_VOTES):
            mixer.forecast[action] += blend[v] * mixer.votes[v, action]
    _apply_softmax(mixer.regression_forecast)
    _apply_softmax(mixer.forecast)


@jit_internal
def _update_parameters(mixer: ContextMixer, other: int) -> None:
    """Add each prediction's payoff to its scores, and take one AdaGrad step in both regressions."""
    parameters = mixer.parameters[0]
    blend_squares = parameters["blend_squared_gradients"]
    for v in range(_N_VOTES):
        gradient = mixer.votes[v, other]
        for action in range(len(mixer.forecast)):
            gradient -= mixer.votes[v, action] * mixer.forecast[action]
        blend_squares[v] = _GRADIENT_DECAY * blend_squares[v] + gradient * gradient
        parameters["blend"][v] += _BLEND_LEARNING_RATE * gradient / math.sqrt(1 + blend_squares[v])

    gradients = mixer.buffers[0]
    payoffs = mixer.buffers[1]
    for p in range(_N_PREDICTORS):
        for k in range(N_FEATURES):
            gradients[k] = 0
            payoffs[k] = 0
        player = p // _N_LEVELS
        for action in range(mixer.features.n_actions[player]):
            predicted = mixer.predicted_actions[p, action]
            values = mixer.features.values[player, action]
            residual = float32((predicted == other) - mixer.regression_forecast[predicted])
            payoff = float32(mixer.response_payoffs[predicted, other])
            for k in range(N_FEATURES):
                gradients[k] += residual * values[k]
                payoffs[k] += payoff * values[k]
        for v in range(len(_SCORE_DECAYS)):
            scores = parameters["scores"][v, p]
            for k in range(N_FEATURES):
                scores[k] = float32(_SCORE_DECAYS[v]) * scores[k] + payoffs[k]
        coefficients = parameters["coefficients"][p]
        squares = parameters["squared_gradients"][p]
        for k in range(N_FEATURES):
            squares[k] = float32(_GRADIENT_DECAY) * squares[k] + gradients[k] * gradients[k]
            step = float32(_LEARNING_RATE) * gradients[k] / np.sqrt(float32(1) + squares[k])
            coefficients[k] = float32(_COEFFICIENT_DECAY) * coefficients[k] + step


@jit_internal
def _compute_votes(mixer: ContextMixer) -> None:
    parameters = mixer.parameters[0]
    for v in range(_N_VOTES):
        for action in range(mixer.votes.shape[1]):
            mixer.votes[v, action] = 0.0
    for p in range(_N_PREDICTORS):
        _add_predictions(mixer, p, parameters["coefficients"][p], mixer.votes[_REGRESSION_VOTE])

    weights = mixer.buffers[0]
    for v in range(len(_SCORE_DECAYS)):
        scores = parameters["scores"][v]
        max_score = scores[0, 0]
        for p in range(_N_PREDICTORS):
            max_score = max(max_score, reduce_max(scores[p]))
        slope = float32(_INVERSE_TEMPERATURES[v] / 16)
        total_weight = 0.0
        for p in range(_N_PREDICTORS):
            for k in range(N_FEATURES):
                # (1 + x / 16)^16 approximates exp(x) at a fraction of the cost.
                base = float32(1) + slope * (scores[p, k] - max_score)
                weight = max(base, float32(_MIN_SOFTMAX_BASE))
                for _ in range(4):
                    weight *= weight
                weights[k] = weight
            total_weight += float(reduce_sum(weights))
            _add_predictions(mixer, p, weights, mixer.votes[v])
        for action in range(mixer.votes.shape[1]):
            mixer.votes[v, action] /= total_weight


@jit_internal
def _add_predictions(mixer: ContextMixer, predictor: int, weights: Floats, vote: Floats) -> None:
    """Add the sum of the features, times `weights`, to the actions of `vote` that they predict."""
    player = predictor // _N_LEVELS
    for action in range(mixer.features.n_actions[player]):
        predicted = mixer.predicted_actions[predictor, action]
        vote[predicted] += reduce_dot(weights, mixer.features.values[player, action])


@jit_internal
def _apply_softmax(logits: Floats) -> None:
    maximum = find_max(logits)
    total = 0.0
    for i in range(len(logits)):
        logits[i] = math.exp(logits[i] - maximum)
        total += logits[i]
    for i in range(len(logits)):
        logits[i] /= total
