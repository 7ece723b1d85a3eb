"""US-L* (Carmel and Markovitch, 1998): L* from observed play alone, with no queries.

Whenever the machine mispredicts, it is rebuilt from an observation table. The rows S begin as the
observed prefixes, and the columns E as the empty word. A cell holds T(se): the observed action, or
for a *hole* the previous machine's prediction. Two equal rows whose successors differ are a
*conflict*, which adds a column. A successor that equals no row joins S. The distinct rows of the
closed and consistent table are the states.

Treating every hole as observed, as Mescheder (2011) does, keeps the previous machine's errors, and
the states multiply. *Revision* lets each hole be overwritten once to resolve a conflict. Conflicts
between observations go first, so that no hole is revised for rows that must be separated anyway.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from counterplay.core.log import MISSING, Log
from counterplay.learn.deterministic.prefix_tree import build_prefix_tree, find_modal_actions
from counterplay.models.machine import Machine
from counterplay.utils.arrays import Ints, validate_indices
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_bool

# The step budget allows a few seconds, and more for a long log.
BASE_STEPS = 5_000_000
_STEPS_PER_MOVE = 50
_CELLS_PER_STEP = 10
"""A cell that NumPy processes costs this fraction of a step in Python."""

# The status of a cell, in order of confidence.
_GUESSED, _REVISED, _OBSERVED = range(3)
_CONFLICT_PRIORITY = np.array([1, 2, 0])
"""[status of the conflicting cell]: the lowest is resolved first."""
_NO_ROW = -1


class _MooreTables(NamedTuple):
    """A deterministic machine that starts in state 0, as lists for fast scalar access."""

    actions: list[int]
    successors: list[list[int]]


class _LabeledPrefixes(NamedTuple):
    """For each node of the prefix tree, its parent, the input from there, and the action."""

    parents: list[int]
    symbols: list[int]
    actions: Ints


def fit_us_lstar(
    log: Log,
    seed: int = 0,
    *,
    revise: bool = True,
    order: Sequence[int] | None = None,
    initial: Machine | None = None,
) -> Machine:
    """Fit a deterministic machine that reproduces `log`, one observation at a time.

    Args:
        log: The moves of one player in one seat.
        seed: Unused, because the algorithm is deterministic.
        revise: Whether a hole may be overwritten to resolve a conflict.
        order: The other player's actions, in the order in which they are tried.
        initial: The first hypothesis, deterministic and starting in state 0. By default it has
            one state.

    Raises:
        InputError: If an input is missing, or if the table exceeds the step budget.
    """
    prefixes = _label_prefixes(log)
    revise = validate_bool("revise", revise)
    n_inputs = len(log.view.other)
    order = range(n_inputs) if order is None else order
    symbols = validate_indices("order", order, 1, n_inputs).tolist()
    if sorted(symbols) != list(range(n_inputs)):
        raise InputError(f"order must list each of the other's {n_inputs} actions once")
    if initial:
        hypothesis = _convert_machine(initial, log)
    else:
        hypothesis = _MooreTables([max(prefixes.actions[0], 0)], [[0] * n_inputs])

    budget = _StepBudget(BASE_STEPS + _STEPS_PER_MOVE * log.n_moves)
    states = [0]  # the hypothesis's state at each node so far
    for node, action in enumerate(prefixes.actions.tolist()):
        for i in range(len(states), node + 1):
            states.append(hypothesis.successors[states[prefixes.parents[i]]][prefixes.symbols[i]])
        if action not in (MISSING, hypothesis.actions[states[node]]):
            trie = _WordTrie(prefixes, node + 1, hypothesis, budget)
            hypothesis = _ObservationTable(trie, symbols).build_hypothesis(revise)
            states = [0]
    return Machine.deterministic(*hypothesis, view=log.view).with_usage(log)


def _label_prefixes(log: Log) -> _LabeledPrefixes:
    tree = build_prefix_tree(log)
    previous_moves = tree.first_moves - 1  # the root's entry is never read
    return _LabeledPrefixes(
        tree.nodes[previous_moves].tolist(),
        log.other[previous_moves].tolist(),
        find_modal_actions(tree, log),
    )


def _convert_machine(initial: Machine, log: Log) -> _MooreTables:
    machine = initial.to_machine(log.view) if isinstance(initial, Machine) else None
    if machine is None or machine.hidden or machine.opening[0] < 1:
        raise InputError("initial must be a deterministic machine that starts in state 0")
    actions = machine.outputs.argmax(axis=1)
    return _MooreTables(actions.tolist(), machine.table[np.arange(len(actions)), actions].tolist())


class _StepBudget:
    def __init__(self, max_steps: int) -> None:
        self.remaining_steps = max_steps

    def consume_steps(self, n_steps: int) -> None:
        self.remaining_steps -= n_steps
        if self.remaining_steps < 0:
            raise InputError(
                "us-lstar keeps adding states, as it does when a player is noisy or seldom visits "
                "some of its states. Use the method auto"
            )


class _WordTrie:
    """Every word of the table, with its value T. The first `n_observed` are the log's prefixes."""

    def __init__(
        self,
        prefixes: _LabeledPrefixes,
        n_observed: int,
        hypothesis: _MooreTables,
        budget: _StepBudget,
    ) -> None:
        self.n_observed = n_observed
        self.hypothesis = hypothesis
        self.budget = budget
        self.children: dict[tuple[int, int], int] = {}
        # One entry for each word, starting with the empty word.
        self.states = [0]
        self.lengths = [0]
        self.values = [hypothesis.actions[0]]
        self.statuses = [_GUESSED]
        for node in range(1, n_observed):
            self.extend_word(prefixes.parents[node], [prefixes.symbols[node]])
        for word in np.flatnonzero(prefixes.actions[:n_observed] != MISSING).tolist():
            self.values[word] = int(prefixes.actions[word])
            self.statuses[word] = _OBSERVED

    def extend_word(self, word: int, suffix: Sequence[int]) -> int:
        """Return the index of `word` followed by `suffix`, adding a hole for each new word."""
        self.budget.consume_steps(1 + len(suffix))
        for symbol in suffix:
            child = self.children.setdefault((word, symbol), len(self.states))
            if child == len(self.states):
                state = self.hypothesis.successors[self.states[word]][symbol]
                self.states.append(state)
                self.lengths.append(self.lengths[word] + 1)
                self.values.append(self.hypothesis.actions[state])
                self.statuses.append(_GUESSED)
            word = child
        return word


class _ObservationTable:
    def __init__(self, trie: _WordTrie, symbols: list[int]) -> None:
        self.trie = trie
        self.symbols = symbols
        self.suffixes: list[tuple[int, ...]] = [()]
        """E"""
        self.prefixes = sorted(range(trie.n_observed), key=trie.lengths.__getitem__)
        """S, shortest first."""
        self.cells = np.array([self._list_cells(prefix, self.suffixes) for prefix in self.prefixes])
        """[prefix][its own row, then each successor's][suffix]: the word in the cell."""

    def build_hypothesis(self, revise: bool) -> _MooreTables:
        """Make the table consistent and closed, and return its machine."""
        trie = self.trie
        while True:
            n_cells = self.cells.size + len(trie.values)
            trie.budget.consume_steps(len(self.prefixes) + n_cells // _CELLS_PER_STEP)
            values = np.array(trie.values, dtype=np.int8)[self.cells]
            if revise:
                statuses = np.array(trie.statuses)[self.cells]
            else:
                statuses = np.full(values.shape, _OBSERVED)
            representatives = _find_representatives(values)
            conflict = _find_conflict(values, statuses, representatives[:, 0])
            if conflict:
                self._resolve_conflict(conflict, values, statuses)
            elif (representatives == _NO_ROW).any():
                prefix, successor = np.argwhere(representatives == _NO_ROW)[0]
                self._add_prefix(int(self.cells[prefix, successor, 0]))
            else:
                states = np.unique(representatives[:, 0])
                table = states.searchsorted(representatives[states, 1:])
                table = table[:, np.argsort(self.symbols)]
                return _MooreTables(values[states, 0, 0].tolist(), table.tolist())

    def _list_cells(self, prefix: int, suffixes: Sequence[tuple[int, ...]]) -> list[list[int]]:
        rows = prefix, *(self.trie.extend_word(prefix, [symbol]) for symbol in self.symbols)
        return [[self.trie.extend_word(row, suffix) for suffix in suffixes] for row in rows]

    def _resolve_conflict(self, conflict: list[int], values: Ints, statuses: Ints) -> None:
        reference, prefix, successor, suffix = conflict
        if statuses[prefix, successor, suffix] == _GUESSED:
            hole = self.cells[prefix, successor, suffix]
            self.trie.values[hole] = int(values[reference, successor, suffix])
            self.trie.statuses[hole] = _REVISED
        else:
            self._add_suffix((self.symbols[successor - 1], *self.suffixes[suffix]))

    def _add_suffix(self, suffix: tuple[int, ...]) -> None:
        self.suffixes.append(suffix)
        column = [self._list_cells(prefix, [suffix]) for prefix in self.prefixes]
        self.cells = np.concatenate([self.cells, column], axis=2)

    def _add_prefix(self, word: int) -> None:
        lengths = self.trie.lengths
        index = bisect_right(self.prefixes, lengths[word], key=lengths.__getitem__)
        self.prefixes.insert(index, word)
        self.cells = np.insert(self.cells, index, self._list_cells(word, self.suffixes), axis=0)


def _find_representatives(values: Ints) -> Ints:
    """Return, for the row of each prefix and successor, the first prefix with an equal row."""
    rows = values.view(f"V{values.shape[2]}")[..., 0]
    distinct_rows, first_indices = np.unique(rows[:, 0], return_index=True)
    positions = np.minimum(distinct_rows.searchsorted(rows), len(distinct_rows) - 1)
    return np.where(distinct_rows[positions] == rows, first_indices[positions], _NO_ROW)


def _find_conflict(values: Ints, statuses: Ints, representatives: Ints) -> list[int]:
    """Return [reference prefix, prefix, successor, suffix] of the first conflict, or [].

    Among prefixes with equal rows, each cell is compared with the one of highest status.
    """
    n_prefixes = len(representatives)
    # The key orders cells by status, and then puts shorter prefixes higher.
    keys = statuses * n_prefixes + np.arange(n_prefixes)[::-1, None, None]
    max_keys = np.zeros_like(statuses)
    np.maximum.at(max_keys, representatives, keys)
    references = n_prefixes - 1 - max_keys[representatives] % n_prefixes
    is_conflict = values != np.take_along_axis(values, references, axis=0)
    conflicts = np.c_[references[is_conflict], np.argwhere(is_conflict)]
    order = np.lexsort([conflicts[:, 0], _CONFLICT_PRIORITY[statuses[is_conflict]]])
    return conflicts[order[:1]].ravel().tolist()
