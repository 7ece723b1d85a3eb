"""The regressors of an ordinal model, and a log reduced to counts over their values.

A *cell* is a pair of the player's own state and a context. It determines every regressor, so the
likelihood depends on the log only through each subject's count of each action in each cell.
"""

import math
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from counterplay.core.games import Labels
from counterplay.core.history_features import lag_moves
from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import parse_label_values
from counterplay.core.projection import ObservationSpace, project_log
from counterplay.core.statistics import Projection, Statistic
from counterplay.utils.arrays import Bools, Floats, Ints
from counterplay.utils.errors import InputError

STATE = Statistic("state")
_MAX_CATEGORICAL_STATES = 8
"""States without an order have a coefficient each, which shares no strength if they are many."""


class Memory(Enum):
    """What the player's own state records. State 0 is the start of a match."""

    NONE = auto()
    OPENING = auto()
    """Only whether the first move has been made."""
    LAST_ACTION = auto()

    def get_successors(self, n_actions: int) -> Ints:
        """Return the own state after each action, of shape (n_actions,)."""
        if self is Memory.LAST_ACTION:
            return np.arange(1, n_actions + 1)
        return np.full(n_actions, 1 if self is Memory.OPENING else 0)

    def count_states(self, n_actions: int) -> int:
        return int(self.get_successors(n_actions).max()) + 1


class Regressor(NamedTuple):
    """One numeric input.

    Attributes:
        statistic: Its source, or None for the player's own last action.
        values: Its value for each label of the source, of shape (n_labels,).
        category: For the indicator of a state without a numeric value, that state's label.
    """

    statistic: Statistic | None
    values: Floats
    category: str | None = None


class Design(NamedTuple):
    """The inputs of a model.

    Attributes:
        values: The value of each own action, of shape (n_actions,). Two actions have 0 and 1.
        context: The statistics that the player responds to.
        memory: What the player remembers of their own moves.
        regressors: The inputs, with the own last action first if it is one.
        inputs: Their values, of shape (n_own_states, n_contexts, n_regressors), or NaN where they
            are unknown.
    """

    values: Floats
    context: tuple[Statistic, ...]
    memory: Memory
    regressors: tuple[Regressor, ...]
    inputs: Floats

    @property
    def uses_own(self) -> bool:
        """Whether the player's own last action is an input."""
        return self.memory is Memory.LAST_ACTION

    @property
    def is_start(self) -> Bools:
        """Marks the cells of a first move or with an unknown input, of shape (n_cells,)."""
        is_start = np.isnan(self.inputs).any(axis=2)
        is_start[0] |= self.memory is not Memory.NONE
        return is_start.ravel()

    @property
    def cell_inputs(self) -> Floats:
        """`inputs` by cell, of shape (n_cells, n_regressors)."""
        return self.inputs.reshape(math.prod(self.inputs.shape[:2]), -1)


class CellCounts(NamedTuple):
    """The nonzero counts of a log, by subject, action and cell.

    Attributes:
        cells: The cells that occur, as indices into `Design.cell_inputs`.
        subjects: Each count's subject, of shape (n_counts,).
        entries: Each count's flat index in an array of shape (n_actions, len(cells)).
        counts: Shape (n_counts,).
        n_subjects: The number of subjects, including those with no observed move.
    """

    cells: Ints
    subjects: Ints
    entries: Ints
    counts: Floats
    n_subjects: int


def parse_ordered_values(labels: Labels) -> Floats | None:
    """Return the value of each label, or None unless they are ordinal and distinct."""
    values = parse_label_values(labels)
    return values if values is not None and len(set(values)) == len(values) else None


def list_inputs(space: ObservationSpace) -> dict[Statistic, tuple[Regressor, ...]]:
    """Return the regressors of each statistic that can enter a regression in `space`."""
    statistics = [Statistic("other", index) for index in range(len(space.others))]
    if len(space.others) > 1:
        statistics += [Statistic("mean"), Statistic("min"), Statistic("max")]
    inputs: dict[Statistic, tuple[Regressor, ...]] = {}
    for statistic in (*statistics, STATE):
        with suppress(InputError):  # The statistic is undefined for these seats' actions.
            labels = space.list_labels(statistic)
            if (values := parse_ordered_values(labels)) is not None:
                inputs[statistic] = (Regressor(statistic, values),)
    if STATE not in inputs and 1 < len(space.states) <= _MAX_CATEGORICAL_STATES:
        indicators = zip(np.eye(len(space.states))[1:], space.states[1:], strict=True)
        inputs[STATE] = tuple(Regressor(STATE, *indicator) for indicator in indicators)
    return inputs


def build_design(
    values: Floats, inputs: dict[Statistic, tuple[Regressor, ...]], memory: Memory
) -> Design:
    """Tabulate the regressors of `inputs`, in the order of their projection's contexts."""
    sizes = [len(group[0].values) for group in inputs.values()]
    has_unknown_context = any(statistic != STATE for statistic in inputs)
    n_known_contexts = math.prod(sizes)
    n_contexts = n_known_contexts + 1 if has_unknown_context else n_known_contexts
    uses_own = memory is Memory.LAST_ACTION
    regressors = [Regressor(None, values)] if uses_own else []
    columns = [np.r_[np.nan, values][:, None]] if uses_own else []
    for group, label_indices in zip(inputs.values(), np.indices(sizes), strict=True):
        for regressor in group:
            column = np.full(n_contexts, np.nan)
            column[:n_known_contexts] = regressor.values[label_indices.ravel()]
            regressors.append(regressor)
            columns.append(column)
    table = np.empty((memory.count_states(len(values)), n_contexts, len(columns)))
    for index, column in enumerate(columns):
        table[..., index] = column
    return Design(values, tuple(inputs), memory, tuple(regressors), table)


def count_cells(log: Log, design: Design, subjects: Ints) -> CellCounts:
    """Count the observed moves of `log`, given each trajectory's index in `subjects`."""
    n_actions = len(design.values)
    cells = project_log(log, Projection(context=design.context)).get_contexts().astype(np.int64)
    last_moves = lag_moves(log, log.played)
    own_states = np.r_[design.memory.get_successors(n_actions), 0][last_moves]
    cells += own_states * design.inputs.shape[1]
    is_observed = log.chosen != MISSING
    used_cells, cell_indices = np.unique(cells[is_observed], return_inverse=True)
    n_entries = n_actions * len(used_cells)
    entries = log.chosen[is_observed].astype(np.int64) * len(used_cells) + cell_indices
    keys = log.repeat_per_move(subjects)[is_observed] * n_entries + entries
    keys, counts = np.unique(keys, return_counts=True)
    count_subjects, count_entries = np.divmod(keys, n_entries)
    n_subjects = int(subjects.max()) + 1
    return CellCounts(used_cells, count_subjects, count_entries, counts.astype(float), n_subjects)
