"""The payoff of a strategy against each alternative model, by Monte Carlo simulation.

Each match against an alternative is paired with one against the fitted model that has the same
random numbers. Their difference is exactly 0 unless the alternative changes the play, so the
sampling error does not pass for uncertainty about the model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_kernel
from counterplay.core.player import act, observe
from counterplay.core.rng import derive_uniform, draw_uniform
from counterplay.models.machine import Machine
from counterplay.models.runtime import MachineState
from counterplay.plan.pomdp import POMDP
from counterplay.responses.alternatives import PUNISH, REWARD, SAME_OPENING, Alternatives, Triggers
from counterplay.responses.history_statistics import Recurrences, compute_value, update_total
from counterplay.utils.arrays import Bools, Floats, Ints, apply_tremble

SHORT_MATCH_ROUNDS = 100
LONG_MATCH_ROUNDS = 1_000
_N_PERIODS = 3
"""Periods of `SHORT_MATCH_ROUNDS` are simulated. The last stands for the rest of a long match."""
_MATCHES_PER_DRAW = 2
_N_MODEL_MATCHES = 64
"""The matches against the fitted model, whose random numbers the draws reuse in turn."""
_NEW_STATE_PROBABILITY = 0.5
"""A mutation leads to a state that the model lacks, and otherwise to one of its own."""
_PUNISHMENT_PROBABILITY = 0.65
"""A new state is absorbing. It punishes the partner, or else rewards it."""

NO_MUTATION = -1
_NO_OVERRIDE = -1
_N_ROUND_DRAWS = 3


class Simulation(NamedTuple):
    """Mean payoffs per round. The last axis is a short match and a long one.

    Attributes:
        model_payoffs: In each match against the fitted model, of shape (n_matches, 2).
        payoffs: The expectation against each alternative, of shape (n_draws, 2).
        weights: The probability of each alternative, of shape (n_draws,).
        has_fired: Whether each draw's trigger was set off, of shape (n_draws,).
        mutations: The first mutation that each draw met, or NO_MUTATION, of shape (n_draws,). It
            is a transition's flat index, or a window plus the number of transitions.
    """

    model_payoffs: Floats
    payoffs: Floats
    weights: Floats
    has_fired: Bools
    mutations: Ints


def simulate_alternatives(
    problem: POMDP, strategy: Machine, noise: float, alternatives: Alternatives
) -> Simulation:
    """Play the deterministic `strategy`, with `noise`, against each of `alternatives`."""
    opponent = problem.opponent
    responder = replace(strategy, outputs=apply_tremble(strategy.outputs, noise))
    n_draws = len(alternatives.weights)
    draws = np.r_[np.full(_N_MODEL_MATCHES, -1), np.arange(n_draws).repeat(_MATCHES_PER_DRAW)]
    seeds = np.arange(len(draws)) % _N_MODEL_MATCHES
    # The initial states are stratified, since a population's type is the largest source of error.
    quantiles = (np.arange(_N_MODEL_MATCHES) + 0.5).reshape(_MATCHES_PER_DRAW, -1).T.ravel()
    initial_states = opponent.opening_cdf.searchsorted(quantiles / _N_MODEL_MATCHES)[seeds]
    drawn_states = np.where(draws < 0, SAME_OPENING, alternatives.initial_states[draws])
    initial_states = np.where(drawn_states == SAME_OPENING, initial_states, drawn_states)
    totals = np.zeros((len(draws), _N_PERIODS))
    has_fired = np.zeros(n_draws, dtype=bool)
    mutations = np.full(n_draws, NO_MUTATION)
    _play_matches(
        opponent.player_state._replace(state=np.zeros(1, np.uint32), uniform=np.zeros(1)),
        responder.player_state,
        int(strategy.opening.argmax()),
        np.array(problem.payoffs, order="C"),
        opponent.outputs @ problem.payoffs,
        alternatives.recurrences,
        alternatives.overrides,
        alternatives.triggers,
        alternatives.transition_rates,
        alternatives.window_rates,
        draws,
        seeds,
        initial_states,
        totals,
        has_fired,
        mutations,
    )
    long_total = totals.sum(axis=1) + totals[:, -1] * (
        LONG_MATCH_ROUNDS / SHORT_MATCH_ROUNDS - _N_PERIODS
    )
    payoffs = np.c_[totals[:, 0] / SHORT_MATCH_ROUNDS, long_total / LONG_MATCH_ROUNDS]
    model_payoffs = payoffs[:_N_MODEL_MATCHES]
    differences = (payoffs - model_payoffs[seeds])[_N_MODEL_MATCHES:]
    differences = differences.reshape(n_draws, _MATCHES_PER_DRAW, 2).mean(axis=1)
    expected_payoffs = model_payoffs.mean(axis=0) + differences
    return Simulation(model_payoffs, expected_payoffs, alternatives.weights, has_fired, mutations)


@jit_kernel
def _play_matches(
    opponent: MachineState,
    responder: MachineState,
    responder_start: int,
    payoffs: Floats,
    state_payoffs: Floats,
    recurrences: Recurrences,
    overrides: Ints,
    triggers: Triggers,
    transition_rates: Floats,
    window_rates: Floats,
    draws: Ints,
    seeds: Ints,
    initial_states: Ints,
    totals: Floats,
    has_fired: Bools,
    mutations: Ints,
) -> None:
    """Add the responder's payoffs in each match and period to `totals`, and record each cause.

    Match i is against the alternative `draws[i]`, or against the fitted model if that is negative.
    Whether an event is mutated is a hash of the draw and the event, so no table is copied.
    """
    n_states, n_own, n_other = transition_rates.shape
    for match in range(len(draws)):
        draw = draws[match]
        index = triggers.statistics[draw]
        threshold = triggers.thresholds[draw] if draw >= 0 else np.inf
        opponent.state[0] = initial_states[match]
        responder.state[0] = responder_start
        total = 0.0
        is_triggered = False
        new_state_override = _NO_OVERRIDE
        other = 0
        window = 0
        for t in range(_N_PERIODS * SHORT_MATCH_ROUNDS):
            counter = _N_ROUND_DRAWS * t
            state = opponent.state[0]
            own = act(opponent, draw_uniform(seeds[match], counter))
            override = new_state_override
            if is_triggered and draw_uniform(seeds[match], counter + 1) < triggers.rates[draw]:
                override = triggers.overrides[draw]
                has_fired[draw] = True
            if override != _NO_OVERRIDE:
                own = overrides[override, other]
            other = act(responder, draw_uniform(seeds[match], counter + 2))
            # The expectation over the model's action has less variance than the sampled payoff.
            is_model = override == _NO_OVERRIDE
            payoff = state_payoffs[state, other] if is_model else payoffs[own, other]
            totals[match, t // SHORT_MATCH_ROUNDS] += payoff

            observe(opponent, own, other)
            observe(responder, other, own)
            total = update_total(recurrences, index, total, own, other)
            is_reached = compute_value(recurrences, index, total, t + 1) >= threshold
            is_triggered = is_reached or (is_triggered and triggers.is_permanent[draw])

            edge = (state * n_own + own) * n_other + other
            window = (window * (n_other + 1) + other + 1) % len(window_rates)
            if draw < 0 or not is_model:
                continue
            for event, rate, new_state_probability in (
                (edge, transition_rates[state, own, other], _NEW_STATE_PROBABILITY),
                (transition_rates.size + window, window_rates[window], 1.0),
            ):
                u = draw_uniform(_N_MODEL_MATCHES + draw, event)
                if u < rate and mutations[draw] == NO_MUTATION:
                    mutations[draw] = event
                if u < rate * new_state_probability:
                    is_punishment = derive_uniform(u) < _PUNISHMENT_PROBABILITY
                    new_state_override = PUNISH if is_punishment else REWARD
                elif u < rate:
                    opponent.state[0] = int(derive_uniform(u) * n_states)
