"""An approximate equivalence oracle: mutation tests, best-response tests and random walks."""

from dataclasses import replace

import numpy as np

from counterplay.active_learning.system_under_learning import SystemUnderLearning
from counterplay.active_learning.test_selection import MutationTester
from counterplay.core.match import DEFAULT_ROUNDS, play
from counterplay.models.machine import Machine
from counterplay.responses.best_response import best_response
from counterplay.utils.arrays import Floats

_ROUNDS_PER_RANDOM_POLICY = 16
"""A random walk redraws its policy this often, so that it produces both runs and alternation."""
_POLICY_CONCENTRATION = 2
"""The total Dirichlet concentration of a random policy: uniform when there are two inputs."""
_ROUNDS_AFTER_FAILURE = 16
"""A best-response test that fails in round t runs to round 2t plus this, to inform the next fit."""
_SIMULATION_COUNT = 10
"""The number of simulated matches whose minimum payoff a best-response test must reach."""
_PAYOFF_MARGIN_PER_ROUND = 0.01
"""The shortfall allowed per round, as a fraction of the range of the payoffs."""


class EquivalenceOracle:
    """Searches for differences between `system` and the hypothesis given to `set_hypothesis`.

    Args:
        system: The system under learning.
        allows_restarts: Whether a test may start a new match.
        horizon: The longest run of one input to test.
    """

    tester: MutationTester
    has_counterexample: bool
    """Whether the hypothesis is exact and has mispredicted an output."""

    def __init__(self, system: SystemUnderLearning, allows_restarts: bool, horizon: int) -> None:
        self.system = system
        self.allows_restarts = allows_restarts
        self.horizon = horizon
        self._rng = np.random.default_rng([system.seed, system.round_count])

    def build_tester(self, model: Machine) -> MutationTester:
        """Return the mutants of `model`, weighted by the trace so far."""
        tester = MutationTester(model, self.horizon, self._rng)
        tester.replay_trace(self.system.trace)
        return tester

    def set_hypothesis(self, model: Machine, is_exact: bool) -> None:
        """Test `model` from now on. If `is_exact`, it claims to predict every output."""
        self.tester = self.build_tester(model)
        self.has_counterexample = False
        self._is_exact = is_exact

    def run_cooperation_test(self) -> None:
        """Cooperate for `horizon` rounds. This runs first, since defection may be irreversible."""
        _, cooperation = self.system.view.cooperation or (0, 0)
        for _ in range(self.horizon):
            self.system.step(cooperation)

    def run_mutation_test(self, tolerance: float) -> bool:
        """Run the best test. Return False if the mutants' variance is already below `tolerance`."""
        self.tester.replay_trace(self.system.trace)
        if self.system.is_reset:
            restart_options = [True]
        else:
            restart_options = [False, True] if self.allows_restarts else [False]
        test = self.tester.select_test(restart_options, tolerance)
        if test is None:
            return False
        if not test.needs_restart or self._prepare_match():
            self._send_inputs(test.inputs)
        return True

    def run_best_response_test(self, model: Machine, rounds: int) -> bool:
        """Play the best response to `model`. Return whether it earned what `model` predicts."""
        if not self._prepare_match():
            return False
        game = self.system.game
        learner_seat = 1 - self.system.seat
        if not self.system.is_reset:
            model = replace(model, opening=np.eye(model.n_states)[self._state])
        response = best_response(model, game, learner_seat).strategy
        if self._is_exact:  # Its outputs are checked directly.
            min_totals = np.full(rounds, -np.inf)
        else:
            min_totals = self._simulate_min_totals(response, model, rounds)
        player = response.start(game, learner_seat, 0)
        payoffs = game.get_payoffs(learner_seat)
        total_payoff = 0.0
        failure_round = rounds
        for t in range(rounds):
            output_action, input_action = self._step_system(player.act())
            player.observe(input_action, output_action)
            total_payoff += payoffs[input_action, output_action]
            if total_payoff < min_totals[t]:
                failure_round = min(failure_round, t)
            if t > 2 * failure_round + _ROUNDS_AFTER_FAILURE:
                break
        return failure_round == rounds and not self.has_counterexample

    def run_random_walk(self, end_round: float) -> None:
        """Play random memory-one policies until the trace has `end_round` rounds."""
        system = self.system
        n_outputs, n_inputs = system.view.shape
        concentrations = np.full(n_inputs, _POLICY_CONCENTRATION / n_inputs)
        while system.round_count < end_round:
            self._prepare_match()
            max_length = 1 + min(system.round_count // 2, DEFAULT_ROUNDS)
            length = int(self._rng.integers(1, max_length + 1))
            output_action = 0
            for t in range(int(min(length, end_round - system.round_count))):
                if t % _ROUNDS_PER_RANDOM_POLICY == 0:
                    policy = self._rng.dirichlet(concentrations, n_outputs)
                input_action = int(self._rng.choice(n_inputs, p=policy[output_action]))
                output_action, _ = self._step_system(input_action)

    def _send_inputs(self, inputs: list[int]) -> None:
        """Send `inputs`, until noise or an unexpected output leaves the planned path."""
        hypothesis = self.tester.hypothesis
        for intended_input in inputs:
            modal_output = hypothesis.modal_outputs[self._state]
            planned_state = hypothesis.table[self._state, modal_output, intended_input]
            _, actual_input = self._step_system(intended_input)
            if actual_input != intended_input or self._state != planned_state:
                break

    def _simulate_min_totals(self, response: Machine, model: Machine, rounds: int) -> Floats:
        """Return a lower bound on the cumulative payoff of `response`, shape (rounds,)."""
        game = self.system.game
        learner_seat = 1 - self.system.seat
        pair = (model, response) if learner_seat else (response, model)
        totals = [
            play(*pair, game, rounds, self.system.noise, seed).payoffs[:, learner_seat].cumsum()
            for seed in range(_SIMULATION_COUNT)
        ]
        payoff_range = np.ptp(game.payoffs[learner_seat])
        margins = payoff_range * (1 + _PAYOFF_MARGIN_PER_ROUND * np.arange(rounds))
        return np.min(totals, axis=0) - margins

    def _prepare_match(self) -> bool:
        """Observe the pending output, then restart if that is allowed.

        Returns False, without restarting, if that output is the first counterexample.
        """
        if self.system.is_reset:
            return True
        had_counterexample = self.has_counterexample
        self._step_system(int(self._rng.integers(self.system.view.shape[1])))
        if self.has_counterexample and not had_counterexample:
            return False
        if self.allows_restarts:
            self.system.reset()
        return True

    @property
    def _state(self) -> int:
        return self.tester.hypothesis.initial_state if self.system.is_reset else self.tester.state

    def _step_system(self, intended_input: int) -> tuple[int, int]:
        state = self._state
        output_action, input_action = self.system.step(intended_input)
        if self._is_exact and output_action != self.tester.hypothesis.modal_outputs[state]:
            self.has_counterexample = True
        self.tester.step_hypothesis(state, output_action, input_action)
        return output_action, input_action
