"""The game that a log's payoffs show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from counterplay.core.games import BaseGame, Game, Labels, find_cooperative_label, have_same_ranking
from counterplay.files.logs.action_labels import NUMERIC_LABEL
from counterplay.files.logs.column import Column
from counterplay.files.logs.keys import count_codes
from counterplay.utils.arrays import Bools, Floats, Ints, get_min_int_dtype
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

RELATIVE_TOLERANCE = 1e-6
"""Payoffs that differ by less than this were rounded to single precision."""
_SYMMETRY_NOTE = "Payoffs that the log lacks are taken from the other seat, as in a symmetric game."


class InferredGame(NamedTuple):
    actions: tuple[Labels, ...]
    game: BaseGame | None = None
    notes: tuple[str, ...] = ()
    payoff_columns: tuple[str, ...] = ()
    has_varying_payoffs: bool = False
    """Whether there is no `game` because one joint move has several payoffs."""

    @property
    def cooperation(self) -> tuple[int, ...] | None:
        return find_cooperation(self.actions, self.game)


def find_cooperation(actions: Sequence[Labels], game: BaseGame | None) -> tuple[int, ...] | None:
    """Return each seat's cooperative action, by the payoffs or else by the labels."""
    if game and game.is_matrix_game:
        return game.get_view(0).cooperation
    indices = []
    for seat, labels in enumerate(actions):
        label = game.find_cooperative_label(seat) if game else find_cooperative_label(labels)
        if label is None:
            return None
        indices.append(labels.index(label))
    return tuple(indices)


def assign_seat_actions(labels: Labels, used_labels: Sequence[Labels]) -> tuple[Labels, ...]:
    """Return each seat's actions, given the `labels` that it uses.

    Seats that share a label, or that use only numbers, have the same actions. If some seats would
    then have no choice, all have all `labels`.
    """
    sets = [set(used) for used in used_labels]
    numbers = [used for used in sets if all(map(NUMERIC_LABEL.fullmatch, used))]
    sets = [set().union(*numbers) if used and used in numbers else used for used in sets]
    for _ in used_labels:
        sets = [used.union(*(other for other in sets if used & other)) for used in sets]
    if min(map(len, sets)) < 2 or len(set(map(frozenset, sets))) == 1:
        return (labels,) * len(sets)
    return tuple(tuple(label for label in labels if label in used) for used in sets)


class JointMoves(NamedTuple):
    labels: Labels
    cells: Ints
    """Each round's index into the flattened `counts`."""
    counts: Ints
    """Shape (n_labels + 1, n_labels + 1). Rounds by each seat's move, with 0 for missing."""

    @staticmethod
    def from_moves(labels: Labels, moves: Sequence[Ints]) -> JointMoves:
        size = len(labels) + 1
        cells = (moves[0] + 1) * size + (moves[1] + 1)
        return JointMoves(labels, cells, count_codes(cells, size**2).reshape(size, size))

    def select_rounds(self, mask: Bools) -> JointMoves:
        cells = self.cells[mask]
        counts = count_codes(cells, self.counts.size).reshape(self.counts.shape)
        return JointMoves(self.labels, cells, counts)

    def get_used_actions(self, seat: int) -> Ints:
        return np.flatnonzero(self.counts.sum(axis=1 - seat)[1:])

    @property
    def used_labels(self) -> tuple[Labels, Labels]:
        first, second = (tuple(self.labels[a] for a in self.get_used_actions(s)) for s in (0, 1))
        return first, second

    @property
    def has_different_actions(self) -> bool:
        first, second = self.used_labels
        return min(len(first), len(second)) > 1 and first != second

    @property
    def actions(self) -> tuple[Labels, ...]:
        return assign_seat_actions(self.labels, self.used_labels)


class PayoffColumns(NamedTuple):
    names: tuple[str, ...]
    cells: Sequence[Column]
    """For each seat, the cell of each round."""


def infer_game(
    moves: JointMoves,
    candidates: Sequence[PayoffColumns],
    *,
    is_binned: bool,
    are_costs: bool,
) -> InferredGame:
    """Return the game of the first of `candidates` that depends on the two moves alone."""
    results = [
        _infer_from_columns(moves, cells, is_binned, are_costs)._replace(payoff_columns=names)
        for names, cells in candidates
    ]
    games = [result for result in results if result.game]
    if not games:
        return results[0] if results else InferredGame(moves.actions)
    for result in games[1:]:
        if not is_same_ordinal_game(games[0].game, result.game):
            raise InputError(
                f"the payoffs could be in {format_list(games[0].payoff_columns)} or in "
                f"{format_list(result.payoff_columns)}, which give different games. Choose with "
                "--payoffs"
            )
    return games[0]


def is_same_ordinal_game(a: BaseGame | None, b: BaseGame | None) -> bool:
    return bool(a and b and a.actions == b.actions and have_same_ranking(a.payoffs, b.payoffs))


def _infer_from_columns(
    moves: JointMoves, columns: Sequence[Column], is_binned: bool, are_costs: bool
) -> InferredGame:
    actions = moves.actions
    tables = [_tabulate_payoffs(moves, column, is_binned) for column in columns]
    payoffs, spreads = (np.array(part)[:, 1:, 1:] for part in zip(*tables, strict=True))
    varies = spreads > RELATIVE_TOLERANCE * abs(payoffs)
    if varies.any():
        seat, a, b = np.argwhere(varies)[0]
        low = payoffs[seat, a, b]
        reason = (
            f"{moves.labels[a]} against {moves.labels[b]} pays from {low:g} to "
            f"{low + spreads[seat, a, b]:g}, as totals or a mix of games would"
        )
        return make_unknown_game(actions, reason)._replace(has_varying_payoffs=True)
    is_observed = ~np.isnan(payoffs)
    is_constant = [len(np.unique(payoffs[s][is_observed[s]])) == 1 for s in (0, 1)]
    # Two outcomes may well pay one seat alike, as in a game of coordination.
    has_many_outcomes = np.count_nonzero(is_observed.any(axis=0)) > 2
    if (any(is_constant) and has_many_outcomes) or len(np.unique(payoffs[is_observed])) == 1:
        return make_unknown_game(actions, "a payoff column is constant")
    return _complete_game(moves, 0.0 - payoffs if are_costs else payoffs)


def _tabulate_payoffs(moves: JointMoves, column: Column, is_binned: bool) -> tuple[Floats, Floats]:
    """Return the minimum payoff of each joint move and its range, or for bins the mean and 0."""
    numbers = np.r_[Column.from_series(column.values).to_numbers(), np.nan]
    amounts, indices = np.unique(numbers, return_inverse=True)  # NaN is last
    codes = indices.astype(get_min_int_dtype(len(amounts)))[column.codes]
    cells = moves.cells
    is_known = codes < len(amounts) - 1
    if not is_known.all():
        cells = cells[is_known]
        codes = codes[is_known]
    shape = moves.counts.shape
    size = moves.counts.size
    if is_binned:
        with np.errstate(invalid="ignore"):
            means = np.bincount(cells, amounts[codes], size) / count_codes(cells, size)
        return means.reshape(shape), np.zeros(shape)
    minima = np.full(size, len(amounts) - 1, codes.dtype)
    maxima = np.zeros(size, codes.dtype)
    np.minimum.at(minima, cells, codes)
    np.maximum.at(maxima, cells, codes)
    return amounts[minima].reshape(shape), (amounts[maxima] - amounts[minima]).reshape(shape)


def _complete_game(moves: JointMoves, payoffs: Floats) -> InferredGame:
    """Build a game from `payoffs`, which are NaN for outcomes that never occur."""
    actions = moves.actions
    if not np.isnan(payoffs).any():
        return InferredGame(actions, Game(payoffs, actions))
    mirrored = payoffs[::-1].transpose(0, 2, 1)
    is_comparable = ~np.isnan(payoffs) & ~np.isnan(mirrored)
    filled = np.where(np.isnan(payoffs), mirrored, payoffs)
    is_symmetric = np.allclose(payoffs[is_comparable], mirrored[is_comparable], atol=0)
    if is_symmetric and not np.isnan(filled).any():
        game = Game(filled, actions)
        # With one player's payoffs alone, only a dilemma or a zero-sum game is safely symmetric.
        if is_comparable.any() or game.get_view(0).cooperation or not filled.sum(axis=0).any():
            return InferredGame(actions, game, (_SYMMETRY_NOTE,))
    used = payoffs[:, moves.get_used_actions(0)][:, :, moves.get_used_actions(1)]
    if moves.has_different_actions and not np.isnan(used).any():
        return InferredGame(moves.used_labels, Game(used, moves.used_labels))
    return make_unknown_game(actions, "some outcomes, or one player's payoffs, never occur")


def make_unknown_game(actions: tuple[Labels, ...], reason: str) -> InferredGame:
    note = f"The log gives no payoff table: {reason}. --game supplies one."
    return InferredGame(actions, None, (note,))
