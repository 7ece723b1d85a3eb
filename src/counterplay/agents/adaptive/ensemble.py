"""One round of the adaptive agent: fixed-share model averaging (Herbster and Warmuth, 1998).

Each model m forecasts the opponent's action b, and gives a continuation value V_m(a) for each own
action a. Its weight w_m is its posterior probability, given that the true model may change in any
round. The agent plays the action that maximizes

    Q(a) = sum over b of P(b) u(a, b)  +  sum over m of w_m V_m(a)  +  exploration bonus(a)

where P is the weighted forecast. The context mixer only forecasts, and is weighted against the
ensemble of all the other models.
"""

from typing import Any

import numpy as np

from counterplay._jit import jit_inline
from counterplay._jit.indirect_call import jit_internal, unpack_state
from counterplay.agents.action_selection import select_greedy
from counterplay.agents.adaptive.agent_state import CONFIDENCE_SMOOTHING, AgentState
from counterplay.agents.adaptive.beam_search import export_best_hypothesis, update_beam_search
from counterplay.agents.adaptive.commitment import update_commitment
from counterplay.agents.adaptive.context_mixing import update_context_mixer
from counterplay.agents.adaptive.markov_models import (
    add_markov_forecast,
    compute_novelty,
    sweep_values,
    update_markov_model,
)
from counterplay.agents.adaptive.type_belief import add_type_forecast, update_type_belief

_MIN_ACTIVE_WEIGHT = 1e-2
"""A model with less weight keeps learning, but does not plan or forecast, which saves time."""
_LIKELIHOOD_MARGIN = 0.01
"""Likelihoods are kept this far from 0 and from 1."""
_PAYOFF_SMOOTHING = 0.1
_FULL_EXPLORATION_ROUNDS = 150
"""The bonus shrinks linearly within this many rounds of the start or the end of the match."""
_NOISE_EXPLORATION_DAMPING = 300
"""The bonus is divided by 1 + 300 * noise, because noise already tries other actions."""
_UNBOUNDED_ROUNDS = 1e18
"""In place of infinity, which fast-math code must not contain."""


@jit_inline
def select_action(state_pointer: Any, u: float) -> np.int64:
    """Return the next action of the packed `AgentState`. The uniform number `u` breaks ties."""
    state: AgentState = unpack_state(state_pointer)
    status = state.status[0]
    rules = state.rules
    _average_models(state)

    rounds_left = _UNBOUNDED_ROUNDS
    if rules.max_rounds > status["round_index"]:
        rounds_left = rules.max_rounds - status["round_index"] - 1
    if rules.stop > 0:
        rounds_left = min(rounds_left, (1 - rules.stop) / rules.stop)

    # Information has more value in a long match, and when the current payoff is low.
    ramp = min(status["round_index"], rounds_left, _FULL_EXPLORATION_ROUNDS)
    bonus = state.settings.exploration_bonus * ramp / _FULL_EXPLORATION_ROUNDS
    bonus *= (1 - status["mean_payoff"]) / (1 + _NOISE_EXPLORATION_DAMPING * rules.noise)
    # An adversary that only the mixer predicts will not follow any model's plan.
    mixer_weight = status["mixer_weight"]
    continuation_weight = (rounds_left > 0) * (1 - mixer_weight * state.game.is_constant_sum)

    for other in range(len(state.forecast)):
        state.forecast[other] += mixer_weight * (
            state.mixer.forecast[other] - state.forecast[other]
        )
    values = state.action_values
    for own in range(len(values)):
        values[own] += bonus * compute_novelty(state.markov_models, own)
        values[own] *= continuation_weight
        for other in range(len(state.forecast)):
            values[own] += state.forecast[other] * state.game.payoffs[own, other]
    if update_commitment(state, rounds_left):
        return np.int64(state.game.commitment_action)
    return np.int64(select_greedy(values, u))


@jit_inline
def observe_round(state_pointer: Any, own: int, other: int) -> np.int64:
    """Update the packed `AgentState` with a round. Return 0, as `call_indirect` needs a result."""
    state: AgentState = unpack_state(state_pointer)
    status = state.status[0]
    settings = state.settings
    likelihood = _update_models(state, own, other)
    if not state.game.has_dominant_action:
        mixer_joint = status["mixer_weight"] * _clip_likelihood(state.mixer.forecast[other])
        likelihood = mixer_joint + (1 - status["mixer_weight"]) * likelihood
        status["mixer_weight"] = _apply_fixed_share(
            mixer_joint / likelihood, settings.context_mixing_weight, settings.switch_probability
        )
        update_context_mixer(state.mixer, own, other)
    likelihood -= _LIKELIHOOD_MARGIN
    status["mean_likelihood"] += CONFIDENCE_SMOOTHING * (likelihood - status["mean_likelihood"])
    payoff = state.game.payoffs[own, other]
    status["mean_payoff"] += _PAYOFF_SMOOTHING * (payoff - status["mean_payoff"])
    status["round_index"] += 1
    return np.int64(0)


@jit_internal
def _average_models(state: AgentState) -> None:
    """Fill `forecast`, and fill `action_values` with the weighted continuation values."""
    for other in range(len(state.forecast)):
        state.forecast[other] = 0.0
    for own in range(len(state.action_values)):
        state.action_values[own] = 0.0
    models = state.markov_models
    prior_index = len(models.current_states)
    search_index = prior_index - 1
    weights = state.weights
    if weights[prior_index] > _MIN_ACTIVE_WEIGHT:
        add_type_forecast(state.belief, weights[prior_index], state.forecast, state.action_values)
    if weights[search_index] > _MIN_ACTIVE_WEIGHT:
        export_best_hypothesis(state.search, models)
    for model in range(prior_index):
        if weights[model] > _MIN_ACTIVE_WEIGHT:
            sweep_values(models, model, state.rules.noise)
            add_markov_forecast(models, model, weights[model], state.forecast, state.action_values)


@jit_internal
def _update_models(state: AgentState, own: int, other: int) -> float:
    """Update every model and its weight. Return the ensemble's clipped likelihood of `other`."""
    weights = state.weights
    switch_probability = state.settings.switch_probability
    search_index = len(state.markov_models.current_states) - 1
    total = 0.0
    for model in range(len(weights)):
        if model < search_index:
            likelihood = update_markov_model(state.markov_models, model, own, other)
        elif model == search_index:
            likelihood = update_beam_search(state.search, own, other, state.rules.noise)
        else:
            joint_action = other * len(state.action_values) + own
            likelihood = update_type_belief(state.belief, joint_action, switch_probability)
        weights[model] *= _clip_likelihood(likelihood)
        total += weights[model]
    for model in range(len(weights)):
        weights[model] = _apply_fixed_share(
            weights[model] / total, state.initial_weights[model], switch_probability
        )
    return total


@jit_internal
def _clip_likelihood(likelihood: float) -> float:
    """Keep one error from eliminating a model, and a constant run from favoring the sharpest."""
    return min(likelihood + _LIKELIHOOD_MARGIN, 1 - _LIKELIHOOD_MARGIN)


@jit_internal
def _apply_fixed_share(posterior: float, prior: float, switch_probability: float) -> float:
    return (1 - switch_probability) * posterior + switch_probability * prior
