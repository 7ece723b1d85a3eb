"""Candidate strategies, and each subject's sufficient statistics under each of them.

A strategy plays an action of probability 0 with probability `tremble`, split among such actions as
`trembles` defines. A subject's likelihood therefore depends only on the number of prescribed moves,
the number of trembles, and the action counts in each state whose probabilities are estimated.

In a general game each strategy is evaluated on its own projection of the log. A *state* here is
then a pair of a machine's state and a context, numbered with the context varying fastest.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from counterplay.core.games import SeatView
from counterplay.core.log import MISSING, Log
from counterplay.core.player import get_strategy_name
from counterplay.models.action_mapping import ABSENT, map_contexts
from counterplay.models.classic_strategies import (
    ClassicMachine,
    ClassicRule,
    list_classics,
    make_classic,
)
from counterplay.models.machine import Machine
from counterplay.strategy_frequency.trembles import ObservedTrembles, compute_tremble_weights
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import make_unknown_name_error

type Strategies = str | Iterable[str | Machine] | Mapping[str, str | Machine]

MAX_STRATEGIES = 100
PRESCRIBED_COLUMN = 0
TREMBLE_COLUMN = 1
N_TREMBLE_COLUMNS = 2
"""A candidate's counts begin with the two outcomes of its tremble distribution."""
_ESTIMATED_BY_DEFAULT = "semi-grim", "belief-free"
"""The literature defines these strategies only up to their mixing probabilities."""
_MAX_FREE_PROBABILITIES = 5_000
"""The information matrix has a row and a column for each."""


@dataclass(frozen=True, eq=False)
class CandidateStrategy:
    """A strategy and the subjects' sufficient statistics under it.

    Attributes:
        name: The name in the results.
        machine: The strategy, without trembles.
        free_states: The states whose action probabilities are estimated.
        counts: Prescribed moves, trembles, and then each action in each free state; shape
            (n_subjects, 2 + n_free_states * n_actions).
        offsets: The log-likelihood terms that no parameter affects, shape (n_subjects,).
        trembles: In a general log, the moves that the strategy excludes.
        half_distance: See `trembles`. None if they are uniform.
    """

    name: str
    machine: Machine
    free_states: Ints
    counts: Floats
    offsets: Floats
    trembles: ObservedTrembles | None = None
    half_distance: float | None = None

    def with_half_distance(self, half_distance: float) -> CandidateStrategy:
        """Return this candidate, whose trembles must be uniform, with ones that decay."""
        assert self.trembles is not None
        labels = self.machine.view.own
        log_ratios = self.trembles.compute_log_ratios(labels, half_distance, len(self.offsets))
        return replace(self, offsets=self.offsets + log_ratios, half_distance=half_distance)

    def name_state(self, state: int) -> str:
        """Return text such as "state 2" or "context rich" for one of `free_states`."""
        view = self.machine.view
        machine_state, context = divmod(state, view.n_contexts)
        if not view.contexts:
            return f"state {machine_state}"
        prefix = f"state {machine_state}, " if self.machine.n_states > 1 else ""
        return f"{prefix}context {view.contexts[context]}"

    def to_machine(self, theta: Floats) -> Machine:
        """Return the fitted machine, given a probability for each column of `counts`."""
        tremble = float(theta[TREMBLE_COLUMN])
        outputs = _flatten_policy(self.machine)
        is_excluded = outputs == 0
        weights = compute_tremble_weights(is_excluded, self.machine.view.own, self.half_distance)
        totals = weights.sum(axis=1, keepdims=True)
        outputs = np.where(totals > 0, outputs * (1 - tremble), outputs)
        np.divide(tremble * weights, totals, out=outputs, where=is_excluded)
        outputs[self.free_states] = theta[N_TREMBLE_COLUMNS:].reshape(-1, outputs.shape[1])
        slip = tremble if is_excluded.any() else self.machine.slip
        machine = replace(
            self.machine.to_fixed(), outputs=outputs.reshape(self.machine.outputs.shape)
        )
        return machine.with_metadata(name=self.name, slip=slip)


def build_candidates(
    strategies: Strategies, estimate: Sequence[str], log: Log, move_subjects: Ints
) -> list[CandidateStrategy]:
    """Resolve `strategies` and count each subject's moves under each of them.

    Args:
        strategies: Names or machines, or a mapping from names to either.
        estimate: The names of the strategies whose mixing probabilities are estimated.
        log: The moves.
        move_subjects: Each move's subject, shape (n_moves,).
    """
    by_name = _index_by_name(strategies)
    estimated_names = {name.casefold() for name in estimate}
    unknown_names = estimated_names - {name.casefold() for name in by_name}
    if unknown_names:
        raise make_unknown_name_error("listed strategy", min(unknown_names), by_name)
    candidates = []
    for name, strategy in by_name.items():
        machine, rule, projected_log = _resolve_strategy(strategy, log)
        free_states = _find_free_states(name, machine, rule, name.casefold() in estimated_names)
        statistics = _count_moves(machine, free_states, projected_log, move_subjects)
        candidates.append(CandidateStrategy(name, machine, free_states, *statistics))
    return candidates


def _index_by_name(strategies: Strategies) -> dict[str, str | Machine]:
    if isinstance(strategies, str):
        strategies = strategies.split(",")
    if isinstance(strategies, Mapping):
        pairs = [(str(name), strategy) for name, strategy in strategies.items()]
    else:
        pairs = [(_get_name(strategy, i), strategy) for i, strategy in enumerate(strategies)]
    if not 1 <= len(pairs) <= MAX_STRATEGIES:
        raise InputError(f"List from 1 to {MAX_STRATEGIES} strategies, not {len(pairs):,}")
    seen_names = set()
    for name, _ in pairs:
        if name.casefold() in seen_names:
            raise InputError(f"{name} is listed twice. Each strategy needs a unique name")
        seen_names.add(name.casefold())
    return dict(pairs)


def _get_name(strategy: object, index: int) -> str:
    if isinstance(strategy, str):
        return strategy.strip()
    return getattr(strategy, "name", None) or f"strategy {index + 1}"


def _resolve_strategy(strategy: object, log: Log) -> tuple[Machine, ClassicRule | None, Log]:
    """Return the strategy's machine, its rule if it is a classic one, and its view of `log`."""
    if isinstance(strategy, str):
        strategy = make_classic(strategy.strip())
    if not isinstance(strategy, Machine):
        raise InputError(f"{get_strategy_name(strategy)} is not a machine, so it has no likelihood")
    log = strategy.project_log(log)
    if isinstance(strategy, ClassicMachine):
        _validate_cooperative_action(strategy.rule, log.view)
        return strategy.rule(log.view), strategy.rule, log
    return strategy.to_machine(log.view) if strategy.is_portable else strategy, None, log


def _validate_cooperative_action(rule: ClassicRule, view: SeatView) -> None:
    """Raise InputError if `rule` depends on which action is cooperation and `view` does not say."""
    is_known = view.cooperation or view.cooperative_label or view.game
    if not view.named or is_known or rule.base_name.startswith("match-"):
        return
    if len(view.own) != 2 or (len(view.other) != 2 and rule.base_name != "conditional-cooperator"):
        return
    if rule.name not in [str(machine.name).lower() for machine in list_classics(view, 1)]:
        raise InputError(
            f"{rule.name} needs to know which of {format_list(view.own)} is cooperation. "
            f"Give labels, as in C={view.own[1]},D={view.own[0]}, or name the game"
        )


def _flatten_policy(machine: Machine) -> Floats:
    """Return the action probabilities, of shape (n_states * n_contexts, n_actions)."""
    return machine.outputs.reshape(-1, len(machine.view.own))


def _find_free_states(
    name: str, machine: Machine, rule: ClassicRule | None, is_requested: bool
) -> Ints:
    mixed_states = np.flatnonzero(_flatten_policy(machine).max(axis=1) < 1)
    if is_requested and (machine.hidden or not len(mixed_states)):
        raise InputError(
            f"{name} has nothing to estimate: a strategy in `estimate` needs a state with mixed "
            "actions, and deterministic transitions"
        )
    probability_count = len(mixed_states) * len(machine.view.own)
    if is_requested and probability_count > _MAX_FREE_PROBABILITIES:
        raise InputError(
            f"{name} has {probability_count:,} probabilities to estimate, and the limit is "
            f"{_MAX_FREE_PROBABILITIES:,}. Remove it from `estimate`"
        )
    is_default = rule is not None and rule.name in _ESTIMATED_BY_DEFAULT and not rule.options
    return mixed_states if is_requested or is_default else mixed_states[:0]


def _count_moves(
    machine: Machine, free_states: Ints, log: Log, move_subjects: Ints
) -> tuple[Floats, Floats, ObservedTrembles | None]:
    """Return the `counts`, `offsets` and `trembles` of a CandidateStrategy."""
    forecast = machine.compute_forecast(log)
    n_actions = len(forecast.actions)
    n_subjects = move_subjects.max() + 1
    n_columns = N_TREMBLE_COLUMNS + len(free_states) * n_actions
    observed = np.flatnonzero(log.chosen != MISSING)
    chosen = forecast.chosen[observed]
    subjects = move_subjects[observed]

    # NumPy reduces slowly along a short last axis, so the actions are added one at a time.
    n_excluded = np.zeros(log.n_moves, dtype=np.int64)
    for action_probabilities in forecast.probabilities.T:
        n_excluded += action_probabilities == 0
    n_excluded = n_excluded[observed]
    probabilities = forecast.probabilities.ravel()[observed * n_actions + chosen]
    is_tremble = probabilities == 0
    fixed_factors = np.where(is_tremble, 1 / np.maximum(n_excluded, 1), probabilities)
    columns = np.where(is_tremble, TREMBLE_COLUMN, PRESCRIBED_COLUMN)
    # A move that cannot be a tremble goes to an extra column, which is discarded.
    columns[n_excluded == 0] = n_columns
    states = forecast.states
    if machine.view.contexts:
        contexts = map_contexts(log.view, machine.view)[log.get_contexts()]
        states = np.where(contexts == ABSENT, ABSENT, states * machine.view.n_contexts + contexts)
    for i, state in enumerate(free_states):
        in_state = states[observed] == state
        columns[in_state] = N_TREMBLE_COLUMNS + i * n_actions + chosen[in_state]
        fixed_factors[in_state] = 1

    stride = n_columns + 1
    counts = np.bincount(subjects * stride + columns, minlength=n_subjects * stride)
    offsets = np.bincount(subjects, np.log(fixed_factors), n_subjects)
    trembles = None
    if log.observations:
        moves = np.flatnonzero(columns == TREMBLE_COLUMN)
        is_excluded = forecast.probabilities[observed[moves]] == 0
        trembles = ObservedTrembles.from_moves(is_excluded, chosen[moves], subjects[moves])
    return counts.reshape(n_subjects, stride)[:, :-1].astype(float), offsets.astype(float), trembles
