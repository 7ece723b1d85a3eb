"""What a fitted log says about the payoff of any strategy against the true player."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from counterplay.core.games import BaseGame, Game
from counterplay.core.log import Log
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.plan.mdp import compute_optimal_policy
from counterplay.plan.pomdp import POMDP
from counterplay.plan.security import security
from counterplay.plan.solver import Plan, evaluate_strategy, find_unknown_transitions
from counterplay.responses.alternatives import Alternatives, draw_alternatives
from counterplay.responses.candidates import build_candidates, is_logged_strategy
from counterplay.responses.reasons import explain_shortfall
from counterplay.responses.simulation import (
    SHORT_MATCH_ROUNDS,
    Simulation,
    simulate_alternatives,
)
from counterplay.responses.standard_error import estimate_standard_error
from counterplay.utils.arrays import Floats
from counterplay.utils.confidence_intervals import Z_95

MAX_SHORTFALL = 0.06
"""Of the range of the payoffs: 0.3 in the standard prisoner's dilemma."""
_MAX_SHORTFALL_PROBABILITY = 0.15
"""A supported response has a lower posterior probability than this of a larger shortfall. Most have
far less, so that about 3% fall short."""
_MAX_CANDIDATE_PROBABILITY = 0.07
"""Stricter, because the best of several candidates is the likeliest to be overrated. This does not
apply to the strategy that the partner itself played."""
_SCREENING_STRIDE = 4
_MAX_SCREENING_PROBABILITY = 0.25
"""Candidates are ranked, and most are rejected, on every fourth alternative."""
_INTERVAL_TAIL = 0.025
_UPPER_BOUND_TAIL = 0.05
"""One-sided, for each candidate."""
_STANDARD_ERRORS = 1.645
"""The one-sided 95% quantile of the normal distribution."""
MIN_MARGIN = 1 / SHORT_MATCH_ROUNDS
"""Of the range of the payoffs: one round of a short match may always go differently."""
_SAMPLING_ROUNDS = 500
"""An interval covers the realized mean of this many rounds: a few short matches."""
_LARGE_MACHINE_STATES = 10
_MIN_MOVES_PER_STATE = 200
"""With fewer, a large machine may only discretize a continuous memory, such as a reputation."""


class Assessment(NamedTuple):
    """The evidence for one strategy's payoff.

    Attributes:
        interval: The lowest and highest plausible payoff per round.
        reason: Why the log does not support the payoff under the model, or None if it does.
    """

    interval: tuple[float, float]
    reason: str | None


@dataclass(frozen=True, eq=False)
class Evidence:
    """The evidence about `model` for the player in `seat` of `game`, evaluated on demand."""

    model: Model
    game: BaseGame
    seat: int
    noise: float
    _simulations: dict[Machine, Simulation] = field(default_factory=dict, init=False, repr=False)

    def assess_plan(self, plan: Plan) -> Assessment:
        """Return the interval of `plan`, and whether the log supports its `mean_payoff`."""
        if not self._is_fitted:
            return Assessment((plan.mean_payoff, plan.mean_payoff), None)
        if not self._machine.metadata.sample:
            reason = "the model keeps no moves of its log, and would have to be fitted again"
            return Assessment(self._get_payoff_range(plan.strategy), reason)
        return self._assess_simulation(plan, self._simulate_strategy(plan.strategy))

    def find_supported_plan(self, discount: float) -> Plan | None:
        """Return the candidate with the highest payoff among those that the log supports."""
        if not self._machine.metadata.sample:
            return None
        min_payoff = self._compute_security_value() - MIN_MARGIN * np.ptp(self._problem.payoffs)
        for strategy, screening in self._candidates:
            if self._compute_shortfall_probability(screening) > _MAX_SCREENING_PROBABILITY:
                continue
            simulation = self._simulate_strategy(strategy)
            is_safe = self._compute_shortfall_probability(simulation) < _MAX_CANDIDATE_PROBABILITY
            if is_safe or is_logged_strategy(strategy, self._log):
                plan = evaluate_strategy(self._problem, strategy, self.seat, discount)
                is_supported = self._assess_simulation(plan, simulation).reason is None
                if is_supported and plan.mean_payoff >= min_payoff:
                    return plan
        return None

    def compute_upper_bound(self, lower_limit: float) -> float:
        """Return a bound, of at least `lower_limit`, on the payoff per round of all strategies."""
        problem = self._problem
        max_payoff = float(problem.payoffs.max())
        has_sample = self._machine.metadata.sample is not None
        is_untested = not has_sample or find_unknown_transitions(problem.opponent).any()
        if lower_limit >= max_payoff or (self._is_fitted and is_untested):
            return max_payoff
        # Observing the opponent's state can only help, so the underlying MDP bounds the model.
        mdp = problem.build_underlying_mdp()
        gains, _ = mdp.apply_policy(compute_optimal_policy(mdp, 1.0)).solve_gain_and_bias()
        bound = max(float(problem.opponent.opening @ gains), lower_limit)
        if not self._is_fitted:
            return bound
        for strategy, _ in self._candidates:
            if bound >= max_payoff:
                break
            _, high = self._compute_quantiles(self._simulate_strategy(strategy), _UPPER_BOUND_TAIL)
            bound = max(bound, high)
        return min(bound, max_payoff)

    @cached_property
    def _machine(self) -> Machine:
        """The model in this game. With a sample, it has `usage`."""
        machine = self.model.to_machine(self.game.get_view(1 - self.seat))
        if machine.metadata.sample and machine.metadata.sample.group:  # of another kind of game
            machine = machine.with_metadata(sample=None)
        if machine.metadata.sample and machine.usage is None:
            return machine.with_usage(machine.metadata.sample.to_log(machine.view))
        return machine

    @cached_property
    def _is_fitted(self) -> bool:
        components = (machine for _, machine in self.model.list_components())
        return any(machine.usage is not None for machine in (self._machine, *components))

    @cached_property
    def _is_population(self) -> bool:
        return all(self._machine.n_states != m.n_states for _, m in self.model.list_components())

    @cached_property
    def _may_be_approximation(self) -> bool:
        """Whether the machine is large for its log, and still mispredicts some of it."""
        n_states, usage = self._machine.n_states, self._machine.usage
        if usage is None or n_states < _LARGE_MACHINE_STATES or self._is_population:
            return False
        counts = usage.sum(axis=2)
        error_count = counts.sum() - counts.max(axis=1).sum()
        return bool(error_count >= 1 and counts.sum() < _MIN_MOVES_PER_STATE * n_states)

    @cached_property
    def _problem(self) -> POMDP:
        return POMDP.from_opponent(self._machine, self.game, self.seat, self.noise)

    @cached_property
    def _log(self) -> Log:
        assert self._machine.metadata.sample
        return self._machine.metadata.sample.to_log(self._machine.view)

    @cached_property
    def _alternatives(self) -> Alternatives:
        return draw_alternatives(self._machine, self._log)

    @cached_property
    def _candidates(self) -> list[tuple[Machine, Simulation]]:
        """Simple strategies and their screenings, by descending payoff under the model."""
        view = self.game.get_view(self.seat)
        strategies = build_candidates(
            self._problem, view, self._log, self._alternatives.transition_rates
        )
        alternatives = self._alternatives.thin_draws(_SCREENING_STRIDE)
        candidates = [
            (strategy, simulate_alternatives(self._problem, strategy, self.noise, alternatives))
            for strategy in strategies
        ]
        return sorted(candidates, key=lambda candidate: -candidate[1].model_payoffs.mean())

    @property
    def _max_shortfall(self) -> float:
        return MAX_SHORTFALL * float(np.ptp(self._problem.payoffs))

    def _compute_security_value(self) -> float:
        """Return the payoff that the responder can guarantee without any model."""
        payoffs = self._problem.trembles @ self._problem.payoffs.T
        maximin = payoffs.min(axis=1).max()
        if maximin == payoffs.max(axis=0).min():  # A saddle point saves a linear program.
            return float(maximin)
        return security(Game(np.array([payoffs, -payoffs]))).value

    def _simulate_strategy(self, strategy: Machine) -> Simulation:
        if strategy not in self._simulations:
            self._simulations[strategy] = simulate_alternatives(
                self._problem, strategy, self.noise, self._alternatives
            )
        return self._simulations[strategy]

    def _compute_shortfall_probability(self, simulation: Simulation) -> float:
        """Return the probability of falling short of the model's payoff in a long match."""
        threshold = simulation.model_payoffs[:, -1].mean() - self._max_shortfall
        return float(simulation.weights @ (simulation.payoffs.min(axis=1) < threshold))

    def _assess_simulation(self, plan: Plan, simulation: Simulation) -> Assessment:
        error = self._estimate_error(plan.strategy)
        min_payoff, max_payoff = self._get_payoff_range(plan.strategy)
        low, _ = self._compute_quantiles(simulation, _MAX_SHORTFALL_PROBABILITY, error)
        tail_low, high = self._compute_quantiles(simulation, _INTERVAL_TAIL, error)
        threshold = plan.mean_payoff - self._max_shortfall
        reason = None
        if max(low, min_payoff) < threshold and self._max_shortfall > 0:
            low = tail_low
            reason = explain_shortfall(
                self._machine, self._alternatives, simulation, threshold, self._is_population
            )
        elif (
            min_payoff < threshold
            and self._may_be_approximation
            and not is_logged_strategy(plan.strategy, self._log)
        ):
            low = min_payoff
            reason = (
                f"the log is too short to tell a machine of {self._machine.n_states} states from "
                "an approximation of a larger one"
            )
        margin = self._compute_sampling_margin()
        low = max(min(low, plan.mean_payoff) - margin, min_payoff)
        high = min(max(high, plan.mean_payoff) + margin, max_payoff)
        return Assessment((low, high), reason)

    def _compute_quantiles(
        self, simulation: Simulation, tail: float, error: float = 0.0
    ) -> tuple[float, float]:
        """Return the posterior's two `tail` quantiles, each widened by an independent `error`.

        Each is that of the match length at which it is more extreme.
        """
        model_payoffs = simulation.model_payoffs.mean(axis=0)

        def compute_lower_quantile(payoffs: Floats, center: np.floating) -> float:
            order = payoffs.argsort()
            index = simulation.weights[order].cumsum().searchsorted(tail)
            return float(center - np.hypot(np.maximum(center - payoffs[order[index]], 0), error))

        low = compute_lower_quantile(simulation.payoffs.min(axis=1), model_payoffs.min())
        high = -compute_lower_quantile(-simulation.payoffs.max(axis=1), -model_payoffs.max())
        return low, high

    def _estimate_error(self, strategy: Machine) -> float:
        """Return a one-sided bound on the error that is due to the model's probabilities."""
        sample = self._machine.metadata.sample
        assert sample
        # A person mostly keeps their type, so their matches are one observation of it.
        has_subjects = self._is_population and sample.n_players > 1
        n_openings = sample.n_players if has_subjects else sample.n_matches
        return _STANDARD_ERRORS * estimate_standard_error(self._problem, strategy, n_openings)

    def _compute_sampling_margin(self) -> float:
        """Return how far the mean of `_SAMPLING_ROUNDS` payoffs may be from its expectation."""
        opponent, payoffs, _ = self._problem
        assert opponent.usage is not None
        means = opponent.outputs @ payoffs
        variances = (opponent.outputs @ payoffs**2 - means**2).max(axis=1).clip(min=0)
        variance = np.average(variances, weights=opponent.usage.sum(axis=(1, 2)) + 1)
        return float(MIN_MARGIN * np.ptp(payoffs) + Z_95 * np.sqrt(variance / _SAMPLING_ROUNDS))

    def _get_payoff_range(self, strategy: Machine) -> tuple[float, float]:
        """Return the extreme payoffs of the actions that `strategy` can play."""
        is_played = (strategy.outputs @ self._problem.trembles).any(axis=0)
        payoffs = self._problem.payoffs[:, is_played]
        return float(payoffs.min()), float(payoffs.max())
