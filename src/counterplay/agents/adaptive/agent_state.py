"""The state of the adaptive agent in one match."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay.agents.adaptive.beam_search import BeamSearch, make_beam_search
from counterplay.agents.adaptive.context_mixing import ContextMixer, make_context_mixer
from counterplay.agents.adaptive.game_summary import GameSummary
from counterplay.agents.adaptive.markov_models import MarkovModels
from counterplay.agents.adaptive.settings import Settings
from counterplay.agents.adaptive.type_belief import TypeBelief
from counterplay.utils.arrays import Floats, normalize_rows

CONFIDENCE_SMOOTHING = 0.05
"""Averages over about 20 rounds."""
_FIRST_COMMITMENT_ROUND = 3

_STATUS_DTYPE = np.dtype(
    [
        ("round_index", np.int64),
        ("mixer_weight", np.float64),  # the posterior of the context mixer against the ensemble
        ("mean_payoff", np.float64),  # a moving average that starts at 1
        ("mean_likelihood", np.float64),  # of the opponent's actions, likewise
        ("last_unpredictable_round", np.int64),
        ("next_commitment_round", np.int64),
        ("commitment_end_round", np.float64),
    ],
    align=True,
)


class DisclosedRules(NamedTuple):
    """What the agent is told about the match."""

    noise: float
    stop: float
    max_rounds: int
    """0 if no bound is known."""


class AgentState(NamedTuple):
    belief: TypeBelief
    markov_models: MarkovModels
    search: BeamSearch
    mixer: ContextMixer
    game: GameSummary
    rules: DisclosedRules
    settings: Settings
    weights: Floats
    """The posterior of each of `markov_models`, whose last is the search's, then of the prior."""
    initial_weights: Floats
    status: NDArray[Any]
    """One record of `_STATUS_DTYPE`."""
    forecast: Floats
    """A buffer of shape (n_other,)."""
    action_values: Floats
    """A buffer of shape (n_own,)."""

    @property
    def confidence(self) -> float:
        """`mean_likelihood` without the bias from its initial value, or 0 before any round."""
        status = self.status[0]
        if not status["round_index"]:
            return 0.0
        bias = (1 - CONFIDENCE_SMOOTHING) ** status["round_index"]
        return float((status["mean_likelihood"] - bias) / (1 - bias))


def make_agent_state(
    belief: TypeBelief,
    markov_models: MarkovModels,
    game: GameSummary,
    rules: DisclosedRules,
    settings: Settings,
) -> AgentState:
    """Return the state before the first round. It never modifies `belief` or `markov_models`."""
    n_own, n_other = game.payoffs.shape
    n_markov = len(markov_models.current_states) - 1
    markov_weights = [settings.markov_weight / n_markov] * n_markov
    weights = np.array([*markov_weights, settings.search_weight, settings.prior_weight])
    weights = normalize_rows(weights)
    status = np.zeros(1, dtype=_STATUS_DTYPE)
    # A forecast without a plan cannot change the choice of a player with a dominant action.
    status["mixer_weight"] = 0.0 if game.has_dominant_action else settings.context_mixing_weight
    status["mean_payoff"] = 1.0
    status["mean_likelihood"] = 1.0
    status["next_commitment_round"] = _FIRST_COMMITMENT_ROUND
    return AgentState(
        belief=belief.copy_initial(),
        markov_models=markov_models.copy_initial(),
        search=make_beam_search(n_own, n_other),
        mixer=make_context_mixer(game),
        game=game,
        rules=rules,
        settings=settings,
        weights=weights.copy(),
        initial_weights=weights,
        status=status,
        forecast=np.zeros(n_other),
        action_values=np.zeros(n_own),
    )
