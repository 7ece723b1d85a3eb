"""What the fitted logs say about the payoff of a strategy in a general game.

The strategy plays simulated matches against the models. Its payoff is supported if, for each
fitted model, the log covers what those matches show it, the model leaves no structure in its
errors, and the payoff holds when the models' probabilities are redrawn from their posteriors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from counterplay.core.game_tables import INACTIVE
from counterplay.core.log import MISSING, Log
from counterplay.core.match import Match, play_match
from counterplay.core.player import Playable
from counterplay.core.turns import build_seat_log
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.plan.group_solver import GroupPlan, GroupProblem
from counterplay.responses.evidence import MAX_SHORTFALL, MIN_MARGIN, Assessment
from counterplay.responses.predictors import (
    MIN_PREDICTOR_COUNT,
    Predictor,
    count_output_rows,
    find_unexplained_predictor,
    list_model_predictors,
    list_observed_predictors,
)
from counterplay.responses.simulation import LONG_MATCH_ROUNDS, SHORT_MATCH_ROUNDS
from counterplay.utils.arrays import Floats, normalize_rows
from counterplay.utils.confidence_intervals import Z_95
from counterplay.utils.text_format import format_count

_N_COVERAGE_MATCHES = 24
_N_MODEL_MATCHES = 128
_N_POSTERIOR_DRAWS = 24
_MATCHES_PER_DRAW = 12
"""They have the seeds of the first matches against the models, so that sampling errors cancel."""
_MAX_UNTESTED_SHARE = 0.05
"""Of the simulated moves. A larger share could cost more than the allowed shortfall."""
_MAX_UNKNOWN_PER_MATCH = 0.25
"""One transition can decide a match, so a response may hardly ever take one that the log lacks."""
_PRIOR_COUNT = 0.5
"""The total weight of the Dirichlet prior on each row of outputs."""
_MAX_CONSTANT_ACTIONS = 4
"""The best this many constant actions are candidates for a supported response."""


class _FittedSeat(NamedTuple):
    """A fitted machine, its log with the game's labels, and whether that has the game's states."""

    machine: Machine
    log: Log
    has_states: bool


@dataclass(frozen=True, eq=False)
class GroupEvidence:
    """The evidence about `models`, one for each other seat of `problem`, evaluated on demand."""

    problem: GroupProblem
    models: tuple[Model, ...]

    def mark_unknown(self, plan: GroupPlan) -> GroupPlan:
        """Return `plan` with `relies_on_unknown` set."""
        if not self._fitted_logs:
            return plan
        simulated = self._simulate_log(plan.strategy)
        reasons = (self._find_unknown_input(seat, simulated) for seat in self._fitted_logs)
        return replace(plan, relies_on_unknown=any(reasons))

    def assess_plan(self, plan: GroupPlan) -> Assessment:
        """Return the interval of `plan`, and whether the logs support its `mean_payoff`."""
        if not self._fitted_seats:
            return Assessment((plan.mean_payoff, plan.mean_payoff), None)
        if reason := self._find_missing_evidence(plan.strategy):
            return Assessment(self._payoff_range, reason)
        min_payoff, max_payoff = self._payoff_range
        machines = self.problem.machines
        payoffs = self._simulate_payoffs(plan.strategy, machines, _N_MODEL_MATCHES)
        rng = np.random.default_rng(0)
        redrawn_payoffs = [
            self._simulate_payoffs(plan.strategy, self._redraw_machines(rng), _MATCHES_PER_DRAW)
            for _ in range(_N_POSTERIOR_DRAWS)
        ]
        differences = (np.array(redrawn_payoffs) - payoffs[:_MATCHES_PER_DRAW]).mean(axis=1)
        error = Z_95 * np.sqrt((differences**2).mean(axis=0)).max()
        means = [*payoffs.mean(axis=0), plan.mean_payoff]
        threshold = plan.mean_payoff - MAX_SHORTFALL * (max_payoff - min_payoff)
        if max_payoff > min_payoff and min(means) < threshold:
            reason = f"even the models take more than {SHORT_MATCH_ROUNDS} rounds to pay that much"
        elif max_payoff > min_payoff and min(means) - error < threshold:
            reason = "the log has too few moves to estimate the model's probabilities"
        margin = error + MIN_MARGIN * (max_payoff - min_payoff) + Z_95 * payoffs[:, -1].std()
        low = max(min(means) - margin, min_payoff)
        return Assessment((float(low), float(min(max(means) + margin, max_payoff))), reason)

    def find_supported_plan(self, discount: float) -> GroupPlan | None:
        """Return the best constant action that the logs support, among the best few."""
        if len(self._fitted_logs) < len(self._fitted_seats) or self._misfit:
            return None
        actions = range(self.problem.game.action_counts[self.problem.seat])
        plans = [self.problem.evaluate_constant_action(action, discount) for action in actions]
        plans.sort(key=lambda plan: -plan.mean_payoff)
        candidates = plans[:_MAX_CONSTANT_ACTIONS]
        return next((plan for plan in candidates if not self.assess_plan(plan).reason), None)

    def compute_upper_bound(self, lower_limit: float) -> float:
        """Return a bound, of at least `lower_limit`, on the payoff per step of all strategies."""
        if self._fitted_seats or not self.problem.is_exact:
            return self._payoff_range[1]
        return max(self.problem.compute_plan(1.0).mean_payoff, lower_limit)

    @cached_property
    def _payoff_range(self) -> tuple[float, float]:
        payoffs = self.problem.game.tables.get_seat_payoffs(self.problem.seat)
        return float(payoffs.min()), float(payoffs.max())

    @cached_property
    def _fitted_seats(self) -> list[int]:
        return [
            seat
            for seat, machine in self.problem.machines.items()
            if machine.usage is not None or machine.metadata.sample or machine.description
        ]

    @cached_property
    def _fitted_logs(self) -> dict[int, _FittedSeat]:
        """The fitted seats whose samples are of a game with these seats and states."""
        game = self.problem.game
        logs = {}
        for seat in self._fitted_seats:
            machine = self.problem.machines[seat]
            sample = machine.metadata.sample
            if sample and sample.group and (log := sample.to_group_log(game, seat)):
                has_states = len(sample.group.observations.state_labels) > 1
                logs[seat] = _FittedSeat(machine, log, has_states)
        return logs

    @cached_property
    def _misfit(self) -> str | None:
        for seat, (machine, log, has_states) in self._fitted_logs.items():
            predictors = list_observed_predictors(log, self.problem.seat, has_states)
            if subject := find_unexplained_predictor(machine, log, predictors):
                return f"the model of seat {seat} is incomplete: its errors depend on {subject}"
        return None

    def _find_missing_evidence(self, strategy: Playable) -> str | None:
        for seat in self._fitted_seats:
            if not self.problem.machines[seat].metadata.sample:
                return f"the model of seat {seat} has no logged moves to judge a response by"
            if seat not in self._fitted_logs:
                return f"the model of seat {seat} was fitted in a game with other seats or states"
        simulated = self._simulate_log(strategy)
        for find_reason in (self._find_untested_predictor, self._find_unknown_input):
            for seat in self._fitted_seats:
                if reason := find_reason(seat, simulated):
                    return reason
        return self._misfit

    def _find_untested_predictor(self, seat: int, simulated: dict[int, Log]) -> str | None:
        """Describe the simplest predictor whose untested values are too frequent in play."""
        machine, log, has_states = self._fitted_logs[seat]
        if seat not in simulated:
            return None

        def list_predictors(log: Log) -> list[Predictor]:
            predictors = list_observed_predictors(log, self.problem.seat, has_states)
            return [*predictors, *list_model_predictors(machine, log)]

        max_count = _MAX_UNTESTED_SHARE * simulated[seat].n_moves
        return _compare_predictors(
            seat,
            log,
            list_predictors(log),
            list_predictors(simulated[seat]),
            MIN_PREDICTOR_COUNT,
            max_count,
        )

    def _find_unknown_input(self, seat: int, simulated: dict[int, Log]) -> str | None:
        """Describe a context or transition of the model that the log lacks and the plan uses."""
        machine, log, _ = self._fitted_logs[seat]
        if seat not in simulated:
            return None
        logged_predictors = list_model_predictors(machine, log)
        simulated_predictors = list_model_predictors(machine, simulated[seat])
        max_count = _MAX_UNKNOWN_PER_MATCH * _N_COVERAGE_MATCHES
        return _compare_predictors(seat, log, logged_predictors, simulated_predictors, 1, max_count)

    def _play_matches(
        self, strategy: Playable, machines: dict[int, Machine], count: int, rounds: int
    ) -> list[Match]:
        game = self.problem.game
        strategies = [machines.get(seat, strategy) for seat in range(game.n_seats)]
        return [play_match(strategies, game, rounds, self.problem.noise, i) for i in range(count)]

    def _simulate_log(self, strategy: Playable) -> dict[int, Log]:
        """Return the moves in short matches of each fitted seat that has a turn in them."""
        game = self.problem.game
        matches = self._play_matches(
            strategy, self.problem.machines, _N_COVERAGE_MATCHES, SHORT_MATCH_ROUNDS
        )
        logs = {}
        for seat in self._fitted_logs:
            steps = [(m.moves, m.states) for m in matches if (m.moves[:, seat] != INACTIVE).any()]
            if steps:
                logs[seat] = build_seat_log(game, seat, "player", steps)
        return logs

    def _simulate_payoffs(
        self, strategy: Playable, machines: dict[int, Machine], count: int
    ) -> Floats:
        """Return the mean payoffs in a short and a long match, of shape (count, 2)."""
        matches = self._play_matches(strategy, machines, count, LONG_MATCH_ROUNDS)
        payoffs = np.array([match.payoffs[:, self.problem.seat] for match in matches])
        return np.c_[payoffs[:, :SHORT_MATCH_ROUNDS].mean(axis=1), payoffs.mean(axis=1)]

    @cached_property
    def _row_counts(self) -> dict[int, Floats]:
        """How often each fitted seat's log has each row of outputs: (n_states, n_contexts, 1)."""
        logs = self._fitted_logs.items()
        return {
            seat: count_output_rows(machine, log)[..., None] for seat, (machine, log, _) in logs
        }

    def _redraw_machines(self, rng: np.random.Generator) -> dict[int, Machine]:
        """Return the machines with the fitted ones' probabilities drawn from their posteriors."""

        def draw_dirichlet(counts: Floats) -> Floats:
            # A gamma variate of a tiny shape can underflow, and a row must not sum to 0.
            return normalize_rows(rng.gamma(counts) + counts * np.finfo(float).eps)

        machines = dict(self.problem.machines)
        for (seat, machine), model in zip(self.problem.machines.items(), self.models, strict=True):
            sample = machine.metadata.sample
            if not sample:
                continue
            counts = self._row_counts[seat]
            policy = draw_dirichlet(counts * machine.policy + _PRIOR_COUNT / len(machine.view.own))
            state_counts = counts.sum(axis=1)[..., None, None] + _PRIOR_COUNT
            edge_counts = state_counts / np.prod(machine.successors.shape[1:3])
            # A person mostly keeps their type, so their matches are one observation of it.
            has_subjects = len(model.list_components()) > 1 and sample.n_players > 1
            n_openings = sample.n_players if has_subjects else sample.n_matches
            machines[seat] = replace(
                machine,
                opening=draw_dirichlet(n_openings * machine.opening),
                outputs=policy.reshape(machine.outputs.shape),
                chances=draw_dirichlet(edge_counts * machine.chances),
            )
        return machines


def _compare_predictors(
    seat: int,
    log: Log,
    logged_predictors: Sequence[Predictor],
    simulated_predictors: Sequence[Predictor],
    min_logged_count: int,
    max_simulated_count: float,
) -> str | None:
    """Describe the first predictor whose rare values in `log` are frequent in the simulation."""
    for logged, simulated in zip(logged_predictors, simulated_predictors, strict=True):
        observed_values = np.where(log.chosen == MISSING, MISSING, logged.values)
        logged_counts = logged._replace(values=observed_values).count_values()
        rare_counts = np.where(logged_counts < min_logged_count, simulated.count_values(), 0)
        if rare_counts.sum() > max_simulated_count:
            value = int(rare_counts.argmax())
            count = int(logged_counts[value])
            moves = f"only {format_count(count, 'move')}" if count else "no move"
            return f"the log has {moves} of seat {seat} {logged.describe(value)}"
    return None
