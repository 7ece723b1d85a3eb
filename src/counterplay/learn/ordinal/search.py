"""Stepwise selection of an ordinal model by evidence: its inputs, focal actions and types.

The inputs are chosen for one type, and types are added by splitting. The inputs are then chosen
again, because pooling subjects who differ can both mimic a response and conceal one.
"""

import math
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from counterplay.core.history_features import get_subject_indices
from counterplay.core.log import MISSING, Log
from counterplay.core.projection import MAX_LOG_SYMBOLS, MAX_SYMBOLS, ObservationSpace
from counterplay.core.statistics import Statistic
from counterplay.learn.ordinal.conversion import build_model
from counterplay.learn.ordinal.design import (
    STATE,
    Memory,
    Regressor,
    build_design,
    count_cells,
    list_inputs,
    parse_ordered_values,
)
from counterplay.learn.ordinal.em import OrdinalMixture, run_em
from counterplay.learn.ordinal.habits_fit import fit_habits
from counterplay.learn.ordinal.regression import SLIP, create_initial_rules
from counterplay.learn.ordinal.splitting import split_type
from counterplay.models.machine import Machine
from counterplay.models.population import Population
from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError

type _Context = tuple[Statistic, ...]

MAX_TYPES = 6
"""More types are hard to read, and a population's habits describe the finer differences."""
_MIN_RELATIVE_GAIN = 1e-3
"""A new type must gain more than a few further iterations of EM would without it."""
_N_RETRIED_SEATS = 2
"""A single seat's move is tried for several types only if it ranked this high for one."""
_MAX_TABLE_SIZE = 2_000_000
"""The limit on the entries of a type's largest table."""


class OrdinalCandidate(NamedTuple):
    """The best ordinal model of a log.

    Attributes:
        model: A machine, or a population if the subjects differ. Each machine has a `description`.
        log_evidence: The log marginal likelihood of all observed moves, less the description
            length of the inputs, in nats.
    """

    model: Machine | Population
    log_evidence: float


def fit_ordinal_model(log: Log, seed: int = 0) -> Machine | Population:
    """Fit an ordinal regression, or a mixture of them if the subjects differ.

    Args:
        log: The moves of players who have one view of the game. If it is projected, the inputs
            are the statistics of its projection.
        seed: Unused, because the search is deterministic.

    Returns:
        The model with the highest evidence.

    Raises:
        InputError: The actions have no order, and are not two responses to an ordered input.
    """
    candidate = search_ordinal_models(log, seed)
    if candidate is None:
        raise InputError(
            "The ordinal method needs three or more numeric actions, or two actions and a numeric "
            "input such as an offer. Use the method auto"
        )
    return candidate.model


def search_ordinal_models(log: Log, seed: int = 0) -> OrdinalCandidate | None:
    """Return the model of `fit_ordinal_model` with its evidence, or None if none applies."""
    search = _Search.from_log(log)
    if search is None:
        return None
    single_types = search.fit_single_types()
    starts = single_types[:1]
    if starts[0].design.regressors and search.subjects.max() > 0:
        # Inputs that stand in for the subjects' differences leave no single split worthwhile.
        starts += [fit for fit in single_types if not fit.design.regressors][:1]
    mixtures = [] if search.fixed_context else [search.fit_random_play()]
    mixtures += map(search.add_types, starts)
    mixture = max(mixtures, key=search.compute_score)
    if mixture.n_types > 1:
        mixture = search.reselect_inputs(mixture, single_types)
    model = build_model(mixture, log, search.subjects, search.by_player)
    if isinstance(model, Population):
        model = fit_habits(model, log)
    return OrdinalCandidate(model, search.compute_score(mixture))


@dataclass(frozen=True)
class _Search:
    log: Log
    values: Floats
    inputs: dict[Statistic, tuple[Regressor, ...]]
    subjects: Ints
    by_player: bool

    @staticmethod
    def from_log(log: Log) -> _Search | None:
        space = ObservationSpace.from_log(log)
        is_binary = len(space.own) == 2
        values = np.arange(2.0) if is_binary else parse_ordered_values(space.own)
        if values is None or log.chosen.max() == MISSING:
            return None
        inputs = list_inputs(space)
        if is_binary:
            inputs = {key: group for key, group in inputs.items() if group[0].category is None}
            if not inputs:
                return None
        # A name for each seat, such as player1, may stand for a different person in each match.
        by_player = len(log.players) > len(log.seats) or log.n_matches == 1
        return _Search(log, values, inputs, get_subject_indices(log, by_player), by_player)

    @property
    def fixed_context(self) -> _Context | None:
        """The statistics of the log's projection, if it has one."""
        projection = self.log.projected_view.projection if self.log.projected_view else None
        return None if projection is None else tuple(dict.fromkeys(chain(*projection)))

    def compute_score(self, mixture: OrdinalMixture) -> float:
        """Return the evidence, less the cost of naming each input and of the focal weights' bit."""
        input_count = len(mixture.design.context) + (1 if mixture.design.uses_own else 0)
        return mixture.log_evidence - input_count * math.log(len(self.inputs) + 1) - math.log(2)

    def fit_single_types(self) -> list[OrdinalMixture]:
        """Fit one type to no statistic, to each, and to each with the state. The best is first."""
        contexts: list[_Context] = [(), *((statistic,) for statistic in self.inputs)]
        if STATE in self.inputs:
            contexts += [(statistic, STATE) for statistic in self.inputs if statistic != STATE]
        if self.fixed_context is not None:
            contexts = [self.fixed_context]
            is_defined = set(self.fixed_context) <= set(self.inputs)
            if not (is_defined and self._is_within_limits(self.fixed_context, Memory.NONE)):
                raise InputError(
                    "The ordinal method needs a projection of a few numeric moves, min, max, mean "
                    "or the state, without cuts"
                )
        mixtures = (
            self._fit_design(context, memory)
            for context in contexts
            for memory in Memory
            if self._is_within_limits(context, memory)
            # A response to the last round has an opening of its own already.
            if memory is not Memory.OPENING or context in ((), (STATE,))
        )
        return sorted(mixtures, key=self.compute_score, reverse=True)

    def fit_random_play(self) -> OrdinalMixture:
        """Start from slips alone, which EM would take hundreds of iterations to reach."""
        design = build_design(self.values, {}, Memory.NONE)
        data = count_cells(self.log, design, self.subjects)
        rules = create_initial_rules(design)._replace(weights=np.eye(2)[[SLIP]])
        return run_em(design, data, rules, np.ones((data.n_subjects, 1)))

    def add_types(self, mixture: OrdinalMixture) -> OrdinalMixture:
        """Give a single type focal weights, and then more types, while the evidence rises."""
        if len(self.values) > 2:  # With two actions, the location already favors either.
            rules = mixture.rules._replace(focal=np.zeros(len(self.values)))
            candidate = run_em(mixture.design, mixture.data, rules, mixture.responsibilities)
            mixture = max(mixture, candidate, key=self.compute_score)
        while mixture.n_types < min(MAX_TYPES, mixture.data.n_subjects):
            candidate = run_em(mixture.design, mixture.data, *split_type(mixture))
            if candidate.log_evidence <= (1 - _MIN_RELATIVE_GAIN) * mixture.log_evidence:
                break
            mixture = candidate
        return mixture

    def reselect_inputs(
        self, mixture: OrdinalMixture, single_types: list[OrdinalMixture]
    ) -> OrdinalMixture:
        """Search nearby designs from the types of `mixture`, and regrow the types if one wins."""
        by_design = {(fit.design.context, fit.design.memory): fit for fit in single_types}
        contexts = list(dict.fromkeys(context for context, _ in by_design))
        retried_contexts = [
            context
            for rank, context in enumerate(contexts)
            if rank < _N_RETRIED_SEATS or all(statistic.kind != "other" for statistic in context)
        ]
        untried = set(by_design)
        while True:
            context = mixture.design.context
            untried.discard((context, mixture.design.memory))
            neighbors = [(context, memory) for memory in Memory]
            neighbors += [(other, mixture.design.memory) for other in retried_contexts]
            neighbors += [(other, Memory.OPENING) for other in retried_contexts]
            keys = [key for key in dict.fromkeys(neighbors) if key in untried]
            untried.difference_update(keys)
            candidates = [self._fit_design(*key, mixture) for key in keys]
            best = max([mixture, *candidates], key=self.compute_score)
            if best is mixture:
                return mixture
            regrown = self.add_types(by_design[best.design.context, best.design.memory])
            mixture = max(best, regrown, key=self.compute_score)

    def _fit_design(
        self, context: _Context, memory: Memory, start: OrdinalMixture | None = None
    ) -> OrdinalMixture:
        """Fit one type, or else the types of `start` from its assignment of subjects."""
        design = build_design(self.values, {key: self.inputs[key] for key in context}, memory)
        data = count_cells(self.log, design, self.subjects)
        rules = create_initial_rules(design)
        if start is None:
            return run_em(design, data, rules, np.ones((data.n_subjects, 1)))
        rules = rules.take_types([0] * start.n_types)._replace(focal=start.rules.focal)
        return run_em(design, data, rules, start.responsibilities)

    def _is_within_limits(self, context: _Context, memory: Memory) -> bool:
        n_actions = len(self.values)
        n_contexts = math.prod(len(self.inputs[key][0].values) for key in context) + 1
        table_size = memory.count_states(n_actions) * n_contexts * n_actions
        if not self.log.observations:  # Its cells are states, with a transition per joint action.
            table_size *= len(self.log.view.other)
        return (
            n_contexts <= MAX_SYMBOLS
            and n_contexts * n_actions <= MAX_LOG_SYMBOLS
            and table_size <= _MAX_TABLE_SIZE
        )
