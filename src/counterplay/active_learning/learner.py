"""Active automata learning: the hypothesis and counterexample loop (after Angluin, 1987).

While the player may be deterministic, the hypothesis is *exact*: a machine from state merging that
reproduces every output, and that one counterexample refutes. Otherwise it is the default fit,
refitted whenever the trace has grown by a constant factor.

A hypothesis is *settled* once its mutants have little posterior variance and it has passed a
best-response test, which visits the states where the hypothesis is too optimistic.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from counterplay.active_learning.equivalence_oracle import EquivalenceOracle
from counterplay.active_learning.experiment import run_experiment
from counterplay.active_learning.group_learner import probe_group
from counterplay.active_learning.group_system import GroupSystem
from counterplay.active_learning.result import (
    MAX_STANDARD_ERROR,
    Probe,
    build_result,
    compute_standard_errors,
)
from counterplay.active_learning.system_under_learning import (
    BudgetExhaustedError,
    SystemUnderLearning,
)
from counterplay.active_learning.trace_file import TraceFile
from counterplay.core.games import BaseGame, require_game
from counterplay.core.log import Log
from counterplay.core.match import DEFAULT_ROUNDS
from counterplay.core.player import Playable, get_strategy_name
from counterplay.core.projection import ObservationSpace
from counterplay.core.rng import resolve_seed
from counterplay.core.statistics import Projection
from counterplay.learn.description_length import compute_description_length
from counterplay.learn.deterministic.state_merging import find_consistent_machine
from counterplay.learn.identification import identify_machine
from counterplay.learn.registry import fit
from counterplay.models.machine import Machine
from counterplay.utils.arrays import normalize_rows
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count
from counterplay.utils.validation import validate_float, validate_int

MAX_BUDGET = 100_000
DEFAULT_HORIZON = 30

# Stopping rules, tuned on random machines and Tit-for-10-Tat.
_EXACT_TOLERANCE = 0.004
"""The total posterior variance of the mutants at which testing an exact hypothesis stops."""
_FITTED_TOLERANCE = 0.0015
"""The same for a fitted hypothesis."""
_ONE_STATE_TOLERANCE_DIVISOR = 8
"""A player that has not yet reacted to anything has revealed little, and is cheap to test."""

# When to replace the hypothesis.
_MAX_EXACT_HYPOTHESES = 50
"""A player that has refuted this many exact hypotheses is left to the default fit."""
_MAX_EXACT_HYPOTHESES_IN_FINAL_PHASE = 25
_EXACT_BACKOFF_DIVISOR = 500
"""After k exact hypotheses the trace must grow by k / 500, which bounds the time spent merging."""
_NOISY_GROWTH_FACTOR = 1.5
"""The growth of the trace between fits to a deterministic player under noise."""
_STOCHASTIC_GROWTH_FACTOR = 2
"""The same for a stochastic hypothesis, which is slower to fit."""
_FINAL_PHASE_TESTS = 3
"""The number of long best-response tests for which the end of the budget is reserved."""
_LONG_TESTS_PER_BUDGET = 10
"""A long best-response test takes at most the budget divided by this."""

# Which hypothesis to return.
_MIN_VALIDATED_FRACTION = 0.6
"""A validated fit is preferred to a new one if it was fitted to more than this share of rounds."""
_DECISIVE_LOG_LOSS = 6.0
"""The advantage in nats on unseen outputs that outweighs a longer description."""
_SLIP_PSEUDO_COUNT = 0.1
"""Added to an exact hypothesis, since no finite trace shows an output to be impossible."""


def probe(
    strategy: Playable,
    game: BaseGame,
    rounds: int = 500,
    restarts: bool = True,
    noise: float = 0.0,
    seed: int | None = 0,
    *,
    seat: int = 1,
    others: Sequence[Playable] | None = None,
    prober_seat: int | None = None,
    horizon: int | None = None,
    log: PathLike | None = None,
    resume: bool = False,
    name: str | None = None,
    experiment: Playable | None = None,
) -> Probe:
    """Learn a machine for `strategy` by playing the most informative moves against it.

    Args:
        strategy: Anything that `play` accepts. Only its moves are observed.
        game: Any game.
        rounds: The budget of rounds, up to 100,000. Probing stops early once the model is settled.
        restarts: Whether a new match may be started at any time.
        noise: The probability that each player's move is replaced by a different one.
        seed: Determines the tests, the noise and the seeds of `strategy`. None draws a seed.
        seat: The seat of `strategy`.
        others: With more than two seats, the fixed strategy of each remaining seat in seat order,
            or one for all. By default they play uniformly at random.
        prober_seat: The seat whose moves the probe chooses. By default, the first other one.
        horizon: The longest run of one move to test, and the length of the last best-response
            test. By default 30, or a quarter of `rounds` if that is less.
        log: A CSV file that receives each round as it is played. It is never overwritten.
        resume: Whether to continue the run in `log`, in a new match. The rounds in the file count
            towards `rounds`.
        name: The player's name in the log. By default, that of `strategy`.
        experiment: A strategy to play first, such as a response that a log left untested. It
            plays 200 rounds, or half of the budget if that is less.

    Returns:
        The model, the rounds played, and the alternatives that were not ruled out.

    Raises:
        InputError: If an argument is invalid, or `log` has content that cannot be resumed.
        PlayerError: If `strategy` fails. The rounds played so far are in `log`.
    """
    require_game(game)
    rounds = validate_int("rounds", rounds, 1, MAX_BUDGET)
    seat = validate_int("seat", seat, maximum=game.n_seats - 1)
    if prober_seat is None:
        prober_seat = 0 if seat else 1
    if validate_int("prober_seat", prober_seat, maximum=game.n_seats - 1) == seat:
        raise InputError(f"prober_seat must differ from seat, which is {seat}")
    fixed_strategies = _seat_fixed_strategies(others, game, {seat, prober_seat})
    noise = validate_float("noise", noise)
    seed = resolve_seed(seed)
    if horizon is None:
        horizon = min(DEFAULT_HORIZON, math.ceil(rounds / 4))
    horizon = validate_int("horizon", horizon, 1, rounds)
    name = get_strategy_name(strategy) if name is None else _validate_name(name)
    trace_file = None
    if log is not None:
        names = {
            other: f"{get_strategy_name(item)} (seat {other})"
            for other, item in fixed_strategies.items()
        }
        names |= {seat: name, prober_seat: "prober" if name.casefold() == "probe" else "probe"}
        trace_file = TraceFile(
            log, game, tuple(map(names.__getitem__, sorted(names))), seat, resume
        )
    elif resume:
        raise InputError("To resume a run, name the file that holds its log")
    if not game.is_matrix_game:
        strategies = fixed_strategies | {seat: strategy}
        with GroupSystem(strategies, name, game, seat, rounds, noise, seed, trace_file) as group:
            return probe_group(group, restarts, horizon, experiment)
    with SystemUnderLearning(strategy, name, game, seat, rounds, noise, seed, trace_file) as system:
        experiment_result = None if experiment is None else run_experiment(system, experiment)
        oracle = EquivalenceOracle(system, restarts, horizon)
        learner = ActiveLearner(oracle)
        settled = False
        with suppress(BudgetExhaustedError):
            learner.run_until_settled()
            settled = True
        system.reset()  # Release the player before the final fit.
        model = learner.select_final_model(settled)
    return build_result(model, oracle, settled, experiment_result)


class ActiveLearner:
    """The current hypothesis, `model`, and the schedule of tests and refits."""

    model: Machine
    is_stochastic: bool
    """Whether `model` is neither exact nor a deterministic machine observed through noise."""
    fitted_rounds: int
    """The length of the trace from which `model` was built."""

    def __init__(self, oracle: EquivalenceOracle) -> None:
        self.oracle = oracle
        self.system = oracle.system
        self.is_exact = not self.system.noise
        self.hypothesis_count = 0
        self.long_test_rounds = min(DEFAULT_ROUNDS, self.system.budget // _LONG_TESTS_PER_BUDGET)
        self.validated_model: Machine | None = None
        """The latest stochastic hypothesis that passed a best-response test."""
        self.validated_fitted_rounds = 0
        if not self.system.round_count:
            oracle.run_cooperation_test()
        self._update_hypothesis(None)

    def run_until_settled(self) -> None:
        """Test and update the hypothesis until it is settled. Raise BudgetExhaustedError if not."""
        oracle = self.oracle
        passed_table = None
        while True:
            if self.system.round_count >= self._next_update_round:
                self._update_hypothesis(self.model)
                if self.is_stochastic:
                    self._run_long_tests()
            elif oracle.run_mutation_test(self._tolerance):
                continue
            elif self.is_exact and oracle.has_counterexample:
                self._update_hypothesis(self.model)
            elif not self.is_exact and not self._is_precise:
                oracle.run_random_walk(self._next_update_round)
            elif passed_table is None or not np.array_equal(self.model.table, passed_table):
                if oracle.run_best_response_test(self.model, oracle.horizon):
                    passed_table = self.model.table
                if not self.is_exact:
                    self._update_hypothesis(self.model)
            else:
                return

    def select_final_model(self, settled: bool) -> Machine:
        """Return the model to report, after the last round has been played."""
        log = self.system.log
        if (
            not settled
            and self.is_stochastic
            and self.validated_model is not None
            and self.validated_fitted_rounds > _MIN_VALIDATED_FRACTION * log.n_moves
        ):
            return self.validated_model.with_usage(log)  # A new fit would be untested.
        has_new_rounds = log.n_moves > self.fitted_rounds
        is_outdated = self.oracle.has_counterexample if self.is_exact else has_new_rounds
        if is_outdated:
            self._update_hypothesis(self.model)
        if not self.is_exact:
            return self.model
        exact_model = identify_machine(_smooth_outputs(self.model, log).with_usage(log), log)
        return exact_model if settled else self._select_exact_or_fitted(exact_model, log)

    def _select_exact_or_fitted(self, exact_model: Machine, log: Log) -> Machine:
        """Some machine reproduces any trace, so require it to compress or to have predicted."""
        fitted_model = self._fit_machine(log, None)
        losses = -np.log(fitted_model.predict(log)[np.arange(log.n_moves), log.chosen])
        fitted_length = _compute_model_length(fitted_model) + losses.sum()
        is_shorter = _compute_model_length(exact_model) <= fitted_length
        predicted_better = losses[self.fitted_rounds :].sum() > _DECISIVE_LOG_LOSS
        return exact_model if is_shorter or predicted_better else fitted_model

    def _update_hypothesis(self, previous: Machine | None) -> None:
        log = self.system.log
        noise = self.system.noise
        self.hypothesis_count += 1
        max_count = (
            _MAX_EXACT_HYPOTHESES_IN_FINAL_PHASE if self._is_final_phase else _MAX_EXACT_HYPOTHESES
        )
        exact_model = None
        if self.is_exact and self.hypothesis_count <= max_count:
            exact_model = find_consistent_machine(log, previous)
        self.model = exact_model or self._fit_machine(log, previous)
        self.fitted_rounds = log.n_moves
        self.is_exact = exact_model is not None
        self.is_stochastic = not self.is_exact and (
            not noise or any(compute_standard_errors(self.model, noise))
        )
        self.oracle.set_hypothesis(self.model, self.is_exact)

    def _fit_machine(self, log: Log, previous: Machine | None) -> Machine:
        warm_start = None if previous is None or previous.hidden else previous
        model = fit(log, seed=self.system.seed, method="machine", guess=warm_start)
        assert isinstance(model, Machine)  # The log has one player in one seat.
        return model

    def _run_long_tests(self) -> None:
        """Test a stochastic hypothesis, which may only approximate the player, in long matches.

        The best-response test takes at most a quarter of the trace's length, and is skipped if it
        would be short. A random walk then takes three quarters of the rounds to the next update.
        """
        length = min(self.long_test_rounds, self.fitted_rounds // 4, self._max_test_rounds)
        while length > self.long_test_rounds / 4:
            if self.oracle.run_best_response_test(self.model, length):
                self.validated_model = self.model
                self.validated_fitted_rounds = self.fitted_rounds
                break
            if not self._is_final_phase:
                break
            self._update_hypothesis(self.model)
            length = min(length, self._max_test_rounds)
        self.oracle.run_random_walk((self.fitted_rounds + 3 * self._next_update_round) // 4)

    def _get_latest_start(self, test_count: int) -> int:
        """Return the last round at which `test_count` long tests, with restarts, fit the budget."""
        return self.system.budget - test_count * (self.long_test_rounds + 1)

    @property
    def _max_test_rounds(self) -> int:
        return self.system.budget - self.fitted_rounds - 1  # A restart takes one round.

    @property
    def _is_final_phase(self) -> bool:
        return self.system.round_count >= self._get_latest_start(_FINAL_PHASE_TESTS)

    @property
    def _next_update_round(self) -> float:
        if self.is_exact:
            if not self.oracle.has_counterexample:
                return math.inf
            return self.fitted_rounds * (1 + self.hypothesis_count / _EXACT_BACKOFF_DIVISOR)
        if not self.is_stochastic:
            return self.fitted_rounds * _NOISY_GROWTH_FACTOR
        # Refit early enough that the returned model can still be tested.
        deadlines = map(self._get_latest_start, (1, _FINAL_PHASE_TESTS))
        earliest_round = self.fitted_rounds + self.long_test_rounds / 2
        pending_deadlines = [deadline for deadline in deadlines if deadline > earliest_round]
        return min([self.fitted_rounds * _STOCHASTIC_GROWTH_FACTOR, *pending_deadlines])

    @property
    def _tolerance(self) -> float:
        tolerance = _EXACT_TOLERANCE if self.is_exact else _FITTED_TOLERANCE
        return tolerance / _ONE_STATE_TOLERANCE_DIVISOR if self.model.n_states == 1 else tolerance

    @property
    def _is_precise(self) -> bool:
        """Whether no mutant is more probable than `model`, and its probabilities are settled."""
        if (self.oracle.tester.mutants.log_odds > 0).any():
            return False
        errors = compute_standard_errors(self.model, self.system.noise)
        return bool(errors.max() <= MAX_STANDARD_ERROR)


def _seat_fixed_strategies(
    others: Sequence[Playable] | None, game: BaseGame, taken_seats: set[int]
) -> dict[int, Playable]:
    """Return the strategy of each seat other than `taken_seats`."""
    seats = sorted(set(range(game.n_seats)) - taken_seats)
    if others is None:
        return {seat: _build_uniform_machine(game, seat) for seat in seats}
    if not isinstance(others, list | tuple):
        raise InputError(f"others must be a list of strategies, not {others!r}")
    strategies = list(others) * len(seats) if len(others) == 1 and seats else others
    if len(strategies) != len(seats):
        expected = format_count(len(seats), "strategy", "strategies")
        raise InputError(
            f"{game.name} has {game.n_seats} seats, of which the player and the probe take two, so "
            f"others must hold {expected}, not {len(others)}"
        )
    return dict(zip(seats, strategies, strict=True))


def _build_uniform_machine(game: BaseGame, seat: int) -> Machine:
    view = ObservationSpace.from_game(game, seat).build_view(Projection())
    outputs = normalize_rows(np.ones((1, len(view.own))))
    return Machine.from_table(outputs, [[0]], view=view, name="random")


def _validate_name(name: object) -> str:
    """Return `name`, which must be unchanged when it is read back from a CSV file."""
    if not (isinstance(name, str) and name and name.isprintable() and name == name.strip()):
        raise InputError(f"name must be printable text with no space at either end, not {name!r}")
    return name


def _smooth_outputs(machine: Machine, log: Log) -> Machine:
    slip = _SLIP_PSEUDO_COUNT / log.n_moves
    outputs = normalize_rows(machine.outputs + slip * (1 - machine.outputs))
    return replace(machine, outputs=outputs).with_metadata(slip=slip)


def _compute_model_length(machine: Machine) -> float:
    """Return the nats that describe the structure of `machine` and one output per state."""
    n_states, n_outputs = machine.outputs.shape
    return compute_description_length(machine) + n_states * math.log(n_outputs)
