"""The result of a probe, with the alternatives that it could not rule out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from counterplay.active_learning.equivalence_oracle import EquivalenceOracle
from counterplay.active_learning.experiment import ExperimentResult
from counterplay.active_learning.mutants import ANY_SOURCE, OUTPUT_FAULT, Mutants
from counterplay.active_learning.test_selection import MutationTester
from counterplay.core.log import Log
from counterplay.models.machine import Machine
from counterplay.models.minimization import order_breadth_first
from counterplay.utils.arrays import Floats

MAX_STANDARD_ERROR = 0.02
"""The standard error at which a state's output probabilities are settled."""
_MAX_LISTED_MUTANTS = 3
_NOISE_MARGIN = 0.03
"""A state whose error rate exceeds the noise by less than this counts as deterministic."""
_NEGLIGIBLE_PROBABILITY = 0.01
"""A transition that is no more probable than this does not make its target reachable."""


@dataclass(frozen=True, eq=False)
class Probe:
    """The result of `probe`.

    Attributes:
        model: The learned machine.
        log: The probed player's moves.
        settled: False if the budget ran out before the hypothesis passed all tests.
        not_ruled_out: Descriptions of how the player might still differ from `model`.
        left_for_good: Without restarts, the states of `model` that are no longer reachable.
        experiment: The `rounds` and `mean_payoff` of the strategy `experiment`, if one was played.
        rounds: The number of rounds used. Without turns it is `log.n_moves`.
    """

    model: Machine
    log: Log
    settled: bool
    not_ruled_out: tuple[str, ...]
    left_for_good: tuple[int, ...]
    experiment: ExperimentResult | None
    rounds: int


def build_result(
    model: Machine, oracle: EquivalenceOracle, settled: bool, experiment: ExperimentResult | None
) -> Probe:
    """Compare `model` with its mutants on the whole trace, and describe those that survive."""
    tester = oracle.build_tester(model)
    log = oracle.system.log
    alternatives = (
        *_describe_live_mutants(model, tester),
        _describe_probability_error(model, oracle.system.noise, log.n_moves),
        _describe_untested_triggers(log),
    )
    unreachable = () if oracle.allows_restarts else find_unreachable_states(model, tester.state)
    return Probe(
        model.with_sample(log), log, settled, alternatives, unreachable, experiment, log.n_moves
    )


def compute_standard_errors(model: Machine, noise: float) -> Floats:
    """Return the standard error of each state's modal probability, shape (n_states,).

    It is 0 for a state whose other outputs are explained by `noise`.
    """
    assert model.usage is not None
    return compute_row_errors(model.outputs.max(axis=1), model.usage.sum(axis=(1, 2)), noise)


def compute_row_errors(probabilities: Floats, counts: Floats, noise: float) -> Floats:
    """Return `compute_standard_errors` for modal `probabilities` and `counts` of any one shape."""
    visit_counts = np.maximum(counts, 1)
    errors = np.sqrt(probabilities * (1 - probabilities) / visit_counts)
    continuity_correction = 0.5 / visit_counts.sum()
    is_stochastic = probabilities < 1 - noise - _NOISE_MARGIN - continuity_correction
    return np.where(is_stochastic, errors, 0.0)


def find_unreachable_states(model: Machine, current_state: int) -> tuple[int, ...]:
    """Return the states of `model` to which no input leads from `current_state`."""
    self_loops = np.arange(model.n_states)[:, None, None, None]
    successors = np.where(model.chances > _NEGLIGIBLE_PROBABILITY, model.successors, self_loops)
    reachable = set(order_breadth_first(successors, [current_state]))
    return tuple(state for state in range(model.n_states) if state not in reachable)


def _describe_live_mutants(model: Machine, tester: MutationTester) -> Iterator[str]:
    """Describe the most probable mutants, at most one per source state."""
    max_count = min(_MAX_LISTED_MUTANTS, model.n_states + 1)
    listed_sources = set()
    for mutant in tester.iterate_distinguishable_mutants():
        source = int(mutant.sources)
        if source != ANY_SOURCE and source not in listed_sources:
            listed_sources.add(source)
            yield _describe_mutant(model, mutant)
            if len(listed_sources) == max_count:
                return


def _describe_mutant(model: Machine, mutant: Mutants) -> str:
    source = int(mutant.sources)
    target = int(mutant.targets)
    trigger = ", ".join(model.view.other[i] for i in mutant.triggers[: mutant.trigger_lengths])
    location = "at the start of a match" if source == model.n_states else f"in state {source}"
    fault = "another answer" if target == OUTPUT_FAULT else f"a move to state {target}"
    return f"{fault} after we play {trigger} {location}"


def _describe_probability_error(model: Machine, noise: float, round_count: int) -> str:
    """Describe the error in the output probabilities that is within two standard errors."""
    errors = compute_standard_errors(model, noise)
    if errors.any():
        return f"an error of {2 * errors.max():.0%} in the probabilities of state {errors.argmax()}"
    slip = model.slip or 0.0
    if slip * round_count > 1:
        upper_bound = slip + 2 * np.sqrt(slip * (1 - slip) / round_count)
        return f"random moves, noise included, as often as {upper_bound:.1%} of the time"
    return f"random moves rarer than 1 in {max(round_count // 3, 1):,}"  # The rule of three.


def _describe_untested_triggers(log: Log) -> str:
    longest_runs = np.zeros(len(log.view.other), dtype=int)
    for inputs in np.split(log.other, log.offsets[1:-1]):
        for action, run in groupby(inputs[:-1].tolist()):  # No output follows the last input.
            longest_runs[action] = max(longest_runs[action], len(list(run)))
    action = longest_runs.argmin()
    return (
        f"a trigger that takes more than {longest_runs[action]} {log.view.other[action]} in a row, "
        f"or a match of more than {log.lengths.max():,} rounds"
    )
