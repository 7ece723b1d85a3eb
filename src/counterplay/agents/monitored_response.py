"""A best response that is abandoned for the adaptive agent once its model is rejected.

Two sequential tests run in every round, and either rejects the model:

- a likelihood-ratio test (Wald, 1945) of the model against the adaptive agent's forecasts, with a
  floor as in CUSUM (Page, 1954). A model without slips fails at its first errors, and a stochastic
  one gradually. Errors count only while they lower the payoff;
- a test of the total payoff against the model's promise.

The adaptive agent observes the whole match, so it takes over with everything that it has learned.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay._jit import jit_inline
from counterplay.agents.adaptive.agent import Adaptive, AdaptivePlayer
from counterplay.agents.safety_wrapper import GuardedPlayer
from counterplay.agents.wrapper import WrapperPlayer
from counterplay.core.games import BaseGame, require_matrix_game
from counterplay.core.player import Player, PlayerState, act, observe
from counterplay.core.rng import resolve_player_seed
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.models.operators import ObservableOperators, update_belief
from counterplay.plan.pomdp import POMDP, Controller
from counterplay.utils.arrays import Floats

_FALLBACK = Adaptive(guard=False)
_SUPPORTED_THRESHOLD = math.log(100)
"""The log-likelihood ratio that rejects a model: a correct one seldom gets there, by Ville's
inequality."""
_UNSUPPORTED_THRESHOLD = math.log(2)
"""The same if the log does not support the response, so that its model is wrong as often as not."""
_FLOOR_EXPONENT = 2
"""The ratio is kept above 1 / t^2 in round t. Early success then cannot hide a late change, and
the probabilities of a false alarm in each round have a finite sum."""
_MIN_MODEL_PROBABILITY = 1e-6
"""Keeps the ratio finite after an action that the model rules out."""
_FORECAST_SMOOTHING = 0.01
"""Added to each entry of the adaptive agent's forecast, which may also rule an action out."""
_RESIDUAL_DECAY = 0.95
"""The payoff residuals are summed over about 20 rounds."""
_RESIDUAL_TOLERANCE = 1e-9
"""A smaller sum is a rounding error."""
_SHORTFALL_SCALE = 1.5
"""Three standard deviations of the most variable payoff in [0, 1]."""
_APOLOGY_ROUNDS = 2
"""In a dilemma, the rounds of cooperation that follow a rejection, to end mutual retaliation."""

_STATUS_DTYPE = np.dtype(
    [
        ("round_count", np.int64),
        ("rejection_round", np.int64),  # counted from 1, or 0 if the model stands
        ("log_ratio", np.float64),
        ("residual", np.float64),  # payoffs minus their forecasts, with exponential decay
        ("shortfall", np.float64),  # the promised total minus the actual one
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class MonitoredResponse:
    """The strategy `Response.agent`.

    Args:
        response: A deterministic best response to `opponent`.
        opponent: The model to test, without the noise of the match.
        is_supported: Whether a log supports `response`. If not, less evidence rejects the model.
        name: The name in matches and tournaments.
    """

    response: Machine = field(repr=False)
    opponent: Model = field(repr=False)
    is_supported: bool = True
    name: str = "monitored-response"

    def start(
        self,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        *,
        noise: float = 0.0,
        rounds: int | None = None,
        stop: float = 0.0,
    ) -> Player:
        """Start a player for one match, inside the safety guard.

        Args:
            game: The game to play.
            seat: The player's seat, 0 or 1.
            seed: The seed of the player's random numbers, or None for a random seed.
            noise: The probability that a move is replaced, for which the tests allow.
            rounds: An upper bound on the length of the match, or None if it is unknown.
            stop: The probability that the match ends after each round.

        Returns:
            A player that also has `rejection_round`.

        Raises:
            InputError: If the actions of `game` are not those of the response.
        """
        require_matrix_game(game, "The monitor of a response's agent")
        response = self.response.to_machine(game.get_view(seat)).create_player(
            resolve_player_seed(seed, seat)
        )
        fallback = _FALLBACK.start(game, seat, seed, noise=noise, rounds=rounds, stop=stop)
        assert isinstance(fallback, AdaptivePlayer)
        predictions = _build_predictions(self, game, seat, float(noise))
        cooperation = fallback.view.cooperation
        state = MonitorState(
            inner=fallback.state,
            response=response.state,
            predictions=predictions,
            belief=predictions.opening.copy(),
            belief_buffer=np.zeros_like(predictions.opening),
            alternative_forecast=fallback.state.agent_state.forecast,
            threshold=_SUPPORTED_THRESHOLD if self.is_supported else _UNSUPPORTED_THRESHOLD,
            apology_action=int(cooperation[0]) if cooperation else 0,
            apology_rounds=_APOLOGY_ROUNDS if cooperation else 0,
            status=np.zeros(1, dtype=_STATUS_DTYPE),
        )
        player = MonitoredPlayer(state, fallback, fallback.view, fallback.seed)
        return GuardedPlayer(player, game, seat, noise)


class MonitoredPlayer(WrapperPlayer):
    """A monitored response in one match."""

    @property
    def rejection_round(self) -> int | None:
        """The round, counted from 1, after which it left the response. None if it has not."""
        return int(self.wrapper_state.status[0]["rejection_round"]) or None


class Predictions(NamedTuple):
    """What the model predicts under the match's noise, with payoffs rescaled to [0, 1]."""

    operators: ObservableOperators
    opening: Floats
    outputs: Floats
    """Shape (n_states, n_other)."""
    payoffs: Floats
    """Shape (n_own, n_other)."""
    promise: float
    """The lowest long-run mean payoff of the response, over the model's recurrent classes."""
    bias_span: float
    """The most by which the state can change the expected total payoff."""


class MonitorState(NamedTuple):
    inner: PlayerState
    """The adaptive agent."""
    response: PlayerState
    predictions: Predictions
    belief: Floats
    belief_buffer: Floats
    alternative_forecast: Floats
    """The buffer that `inner` fills when it acts. Its sum may be less than 1."""
    threshold: float
    apology_action: int
    apology_rounds: int
    status: NDArray[Any]
    """One record of `_STATUS_DTYPE`."""

    @jit_inline
    def act(self, u: float) -> int:
        status = self.status[0]
        adaptive_action = act(self.inner, u)
        if not status["rejection_round"]:
            return act(self.response, u)
        if status["round_count"] < status["rejection_round"] + self.apology_rounds:
            return self.apology_action
        return adaptive_action

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        status = self.status[0]
        status["round_count"] += 1
        if not status["rejection_round"]:
            # Both tests run in every round, because each keeps a running statistic.
            if _test_predictions(self, own, other) | _test_payoff(self, own, other):
                status["rejection_round"] = status["round_count"]
            observe(self.response, own, other)
        observe(self.inner, own, other)


@jit_inline
def _test_predictions(state: MonitorState, own: int, other: int) -> bool:
    """Update the belief and the likelihood ratio. Return whether the model errs to our cost."""
    status = state.status[0]
    predictions = state.predictions
    n_own, n_other = predictions.payoffs.shape
    expected_payoff = 0.0
    alternative_total = 0.0
    for action in range(n_other):
        alternative_total += state.alternative_forecast[action] + _FORECAST_SMOOTHING
        for model_state in range(len(state.belief)):
            probability = state.belief[model_state] * predictions.outputs[model_state, action]
            expected_payoff += probability * predictions.payoffs[own, action]
    residual = predictions.payoffs[own, other] - expected_payoff
    status["residual"] = _RESIDUAL_DECAY * status["residual"] + residual

    likelihood = update_belief(
        predictions.operators, state.belief, other * n_own + own, state.belief_buffer
    )
    alternative = (state.alternative_forecast[other] + _FORECAST_SMOOTHING) / alternative_total
    increment = math.log(alternative / max(likelihood, _MIN_MODEL_PROBABILITY))
    floor = -_FLOOR_EXPONENT * math.log(status["round_count"])
    status["log_ratio"] = max(status["log_ratio"] + increment, floor)
    return bool(status["log_ratio"] > state.threshold and status["residual"] < _RESIDUAL_TOLERANCE)


@jit_inline
def _test_payoff(state: MonitorState, own: int, other: int) -> bool:
    """Update the shortfall. Return whether it exceeds what chance and the transient explain."""
    status = state.status[0]
    predictions = state.predictions
    status["shortfall"] += predictions.promise - predictions.payoffs[own, other]
    # The variance of a Markov chain's total reward grows with the span of its bias.
    spread = math.sqrt((1 + predictions.bias_span) * status["round_count"])
    return bool(status["shortfall"] > predictions.bias_span + _SHORTFALL_SCALE * spread)


@lru_cache(maxsize=32)  # solving the chain takes longer than a short match
def _build_predictions(
    strategy: MonitoredResponse, game: BaseGame, seat: int, noise: float
) -> Predictions:
    payoffs = np.array(game.get_unit_payoffs(seat), order="C")
    problem = POMDP.from_opponent(strategy.opponent, game, seat, noise)._replace(payoffs=payoffs.T)
    controller = Controller.from_machine(strategy.response.to_machine(game.get_view(seat)))
    gain, bias = problem.build_product_chain(controller).process.solve_gain_and_bias()
    return Predictions(
        operators=ObservableOperators.from_machine(problem.opponent),
        opening=problem.opponent.opening.copy(),
        outputs=problem.opponent.outputs.copy(),
        payoffs=payoffs,
        promise=float(gain.min()),
        bias_span=float(np.ptp(bias)),
    )
