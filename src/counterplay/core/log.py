"""Recorded play, from any source.

A log is a list of *trajectories*, each of which is one player's moves in one match. A match whose
two players are both described has two. Trajectories are concatenated in flat arrays, ordered by
match and then by player, and every per-move result has that order.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from counterplay.core.games import (
    MAX_ACTIONS,
    BaseGame,
    Labels,
    SeatView,
    make_index_labels,
    require_matrix_game,
)
from counterplay.utils.arrays import Bools, Ints, concatenate_ranges, freeze_array
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import find_column
from counterplay.utils.text_format import format_count
from counterplay.utils.validation import make_unknown_name_error, validate_int

MISSING = -1

_MIN_SAMPLED_TRAJECTORIES = 8
"""A sample truncates long trajectories, so that no single match dominates it."""
_INVERSE_GOLDEN_RATIO = 0.6180339887498949
"""Its multiples modulo 1 have low discrepancy, so they alias with no period in the log's order."""


class Observations(NamedTuple):
    """What the described players observed, in a log of a general game.

    The log has an entry for each of a player's own turns.

    Attributes:
        others: The other seats' moves in seat order, of shape (n_moves, n_seats - 1). For a seat
            that moves earlier, this is its latest move before the turn. For any other, it is its
            latest move before the player's next turn.
        states: The index of the state at each turn, of shape (n_moves,).
        state_labels: The labels of the states. There is one if the game has no state.
        moves_earlier: Which other seats move earlier, of shape (n_trajectories, n_seats - 1).
    """

    others: Ints
    states: Ints
    state_labels: Labels
    moves_earlier: Bools

    def get_single_other(self) -> Ints:
        """Return `Log.other`: the other seat's moves, or MISSING if there are several seats."""
        return (
            self.others[:, 0] if self.others.shape[1] == 1 else np.full(len(self.others), MISSING)
        )

    def take_rows(self, trajectories: Ints | Bools, moves: Ints) -> Observations:
        return Observations(
            self.others[moves],
            self.states[moves],
            self.state_labels,
            self.moves_earlier[trajectories],
        )


class Covariate(NamedTuple):
    """An unused column of a log's files that varies within matches, and may explain the moves.

    Attributes:
        codes: An index into `labels` for each move, or MISSING, of shape (n_moves,).
        labels: Its few values, or ascending ranges of its numbers.
    """

    codes: Ints
    labels: Labels


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Moves from any number of matches. Get one from `read_log`, `from_moves` or `Match.log`.

    A move is the index of an action of the relevant seat, or -1 if it is missing.

    Attributes:
        chosen: The moves to predict, of shape (n_moves,). They differ from `own` only if the log
            records intended moves.
        own: The described player's moves after any noise, of shape (n_moves,).
        other: The other player's moves after any noise, of shape (n_moves,). With more than two
            seats they are in `observations`, and a projected log has its signals here.
        lengths: The number of rounds in each trajectory, of shape (n_trajectories,).
        player: The described player's name, of shape (n_trajectories,).
        seat: That player's seat, of shape (n_trajectories,).
        match: The index of the match, of shape (n_trajectories,).
        actions: The action labels of each seat.
        game: The game, if the payoffs are known.
        named: False if the actions are unlabeled.
        columns: Other variables, such as the treatment, each of shape (n_trajectories,).
        notes: Warnings and assumptions from reading the log.
        source: The files, and the role that each of their columns was given.
        spellings: For each action that was relabeled, its label in the files.
        cluster_columns: The `cluster` option of analyses that are given none. If it is empty,
            they use the log's session column.
        observations: None for two seats that move at once, with no state.
        covariates: By column name. They serve to check a model, and are never saved.
        seat_names: After `select` on a general log, the result of `get_seat_names` before it.
        projected_view: In a log from `project_log`, its `view`.
        context: In such a log, the index of each move's context, if the view has contexts.
    """

    chosen: Ints
    own: Ints
    other: Ints
    lengths: Ints
    player: NDArray[Any]
    seat: Ints
    match: Ints
    actions: tuple[Labels, ...]
    game: BaseGame | None = None
    named: bool = True
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    source: str = ""
    spellings: Mapping[str, str] = field(default_factory=dict)
    cluster_columns: tuple[str, ...] = ()
    observations: Observations | None = field(default=None, kw_only=True)
    covariates: Mapping[str, Covariate] = field(default_factory=dict, kw_only=True)
    seat_names: tuple[str | None, ...] = field(default=(), kw_only=True)
    projected_view: SeatView | None = field(default=None, kw_only=True)
    context: Ints | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("lengths", "seat", "match"):
            object.__setattr__(self, name, freeze_array(getattr(self, name), np.int64))
        object.__setattr__(self, "player", freeze_array(self.player, object))
        if not len(self.lengths) or self.lengths.min() < 1:
            raise InputError("A log needs at least one match, and each match at least one round")
        if {self.player.shape, self.seat.shape, self.match.shape} != {self.lengths.shape}:
            raise InputError(
                f"player, seat and match must each have the shape of lengths, {self.lengths.shape}"
            )
        if self.seat.min() < 0 or self.seat.max() >= self.n_seats:
            raise InputError(f"Each seat must be from 0 to {self.n_seats - 1}")
        if self.game and self.game.actions != self.actions:
            raise InputError(
                f"The log's actions {self.actions} are not those of its game, {self.game.actions}"
            )
        action_counts = np.array([len(labels) for labels in self.actions])
        own_counts = action_counts[self.seat]
        other_counts = action_counts[np.where(self.seat == 0, 1, 0)]
        if self.projected_view:
            other_counts = np.full_like(own_counts, len(self.projected_view.other))
        for name, counts in ("chosen", own_counts), ("own", own_counts), ("other", other_counts):
            object.__setattr__(self, name, self._validate_moves(name, getattr(self, name), counts))
        if self.observations or self.n_seats != 2:
            self._validate_observations(action_counts)

    def _validate_observations(self, action_counts: Ints) -> None:
        n_others = self.n_seats - 1
        if not self.observations or np.shape(self.observations.others)[1:] != (n_others,):
            raise InputError(f"observations must hold the moves of {n_others} other seats")
        others, states, state_labels, moves_earlier = self.observations
        if self.game and self.game.n_states > 1 and tuple(state_labels) != self.game.states:
            raise InputError(f"The log's states are not those of its game, {self.game.name}")
        for index in range(n_others):
            other_seats = np.where(index < self.seat, index, index + 1)
            self._validate_moves("others", others[:, index], action_counts[other_seats])
        if np.shape(moves_earlier) != (len(self.lengths), n_others):
            raise InputError("moves_earlier must have an entry for each trajectory and other seat")
        observations = Observations(
            freeze_array(others, np.int16),
            self._validate_indices("states", states, len(state_labels), np.int32),
            tuple(state_labels),
            freeze_array(moves_earlier, np.bool_),
        )
        object.__setattr__(self, "observations", observations)
        if self.projected_view and self.context is not None:
            count = self.projected_view.n_contexts
            object.__setattr__(
                self, "context", self._validate_indices("context", self.context, count, np.int16)
            )

    def _validate_indices(self, name: str, indices: Ints, count: int, dtype: type) -> Ints:
        if np.shape(indices) != (self.n_moves,) or indices.min() < 0 or indices.max() >= count:
            raise InputError(f"{name} must hold an index from 0 to {count - 1} for each move")
        return freeze_array(indices, dtype)

    def _validate_moves(self, name: str, values: ArrayLike, action_counts: Ints) -> Ints:
        """Return `values` as frozen int16, given each trajectory's number of actions."""
        moves = np.asarray(values)
        if moves.shape != (self.offsets[-1],):
            raise InputError(f"lengths sum to {self.offsets[-1]:,}, but {name} has {moves.size:,}")
        max_moves = np.maximum.reduceat(moves, self.offsets[:-1])
        if moves.min() < MISSING or (max_moves >= action_counts).any():
            is_invalid = (moves < MISSING) | (moves >= self.repeat_per_move(action_counts))
            index = int(is_invalid.argmax())
            trajectory = int(np.searchsorted(self.offsets, index, side="right")) - 1
            round_index = index - self.offsets[trajectory]
            raise InputError(
                f"Match {self.match[trajectory] + 1}, round {round_index + 1}: {moves[index]} is "
                f"not an action. Use 0 to {action_counts[trajectory] - 1}, or {MISSING} for a "
                "missing move"
            )
        return freeze_array(moves, np.int16)

    @staticmethod
    def from_moves(
        own: Sequence[ArrayLike],
        other: Sequence[ArrayLike],
        game: BaseGame | None = None,
        seat: int = 0,
    ) -> Log:
        """Build a log that describes one player, from arrays of action indices.

        Args:
            own: That player's moves: one integer array per match, with -1 for a missing move.
            other: The other player's moves, with the same lengths.
            game: The game. Without it, the actions are unlabeled and the payoffs unknown.
            seat: The described player's seat.

        Returns:
            A log with one trajectory per match.

        Raises:
            InputError: The lengths differ, or a move is not an action.
        """
        own_moves, lengths = _concatenate_matches("own", own)
        other_moves, other_lengths = _concatenate_matches("other", other)
        if lengths != other_lengths:
            raise InputError("own and other must hold the same matches, with the same lengths")
        seat = validate_int("seat", seat, maximum=1)
        if game:
            actions = require_matrix_game(game, "Log.from_moves").actions
        else:
            labels = (_infer_labels(own_moves), _infer_labels(other_moves))
            actions = (labels[seat], labels[1 - seat])
        n_matches = len(lengths)
        return Log(
            chosen=own_moves,
            own=own_moves,
            other=other_moves,
            lengths=np.array(lengths),
            player=np.full(n_matches, "player", dtype=object),
            seat=np.full(n_matches, seat),
            match=np.arange(n_matches),
            actions=actions,
            game=game,
            named=game is not None and game.named,
        )

    def __repr__(self) -> str:
        matches = format_count(self.n_matches, "match", "matches")
        return f"<Log: {format_count(self.n_moves, 'move')} in {matches}>"

    @cached_property
    def offsets(self) -> Ints:
        """Trajectory i has the moves from `offsets[i]` up to `offsets[i + 1]`."""
        return freeze_array(np.r_[0, self.lengths.cumsum()], np.int64)

    @property
    def n_moves(self) -> int:
        """The number of moves by the described players, including missing ones."""
        return len(self.chosen)

    @property
    def n_seats(self) -> int:
        """The number of seats in each match."""
        return len(self.actions)

    @property
    def n_matches(self) -> int:
        """The number of distinct matches."""
        return len(np.unique(self.match))

    @cached_property
    def players(self) -> tuple[str, ...]:
        """The names of the described players, in order of appearance."""
        return tuple(dict.fromkeys(self.player.tolist()))

    @cached_property
    def seats(self) -> tuple[int, ...]:
        """The seats that the described players occupy, in ascending order."""
        return tuple(seat for seat in range(self.n_seats) if (self.seat == seat).any())

    @property
    def rounds(self) -> Ints:
        """Each move's index in its match, of shape (n_moves,)."""
        return np.arange(self.n_moves) - self.repeat_per_move(self.offsets[:-1])

    @property
    def played(self) -> Ints:
        """`own`, with `chosen` in place of its missing moves."""
        return np.where(self.own == MISSING, self.chosen, self.own)

    @property
    def trajectory_indices(self) -> Ints:
        """Each move's trajectory, of shape (n_moves,)."""
        return self.repeat_per_move(np.arange(len(self.lengths)))

    @cached_property
    def player_indices(self) -> Ints:
        """Each trajectory's player as an index in the sorted names, independent of row order."""
        return np.unique(self.player.astype(str), return_inverse=True)[1]

    @property
    def symmetric(self) -> bool:
        """Whether the game is symmetric or, without payoffs, the seats have the same actions."""
        if self.observations and self.observations.moves_earlier.any():
            return False
        return self.game.symmetric if self.game else len(set(self.actions)) == 1

    @cached_property
    def view(self) -> SeatView:
        """The game as the described players see it. Raises InputError if their views differ."""
        if self.projected_view:
            return self.projected_view
        if self.observations:
            difference = f"{self.n_seats} seats" if self.n_seats > 2 else "a state or turns"
            raise InputError(
                f"This works only with two players who move at once, and the log has {difference}"
            )
        seat = self.get_single_seat()
        return SeatView(
            own=self.actions[seat],
            other=self.actions[1 - seat],
            payoffs=self.game.get_view(seat).payoffs if self.game else None,
            seat=seat if len(self.seats) == 1 else None,
            named=self.named,
        )

    def get_single_seat(self) -> int:
        """Return a seat that stands for all described seats. Raise InputError if they differ."""
        if len(self.seats) > 1 and not self.symmetric:
            raise InputError("The seats of this game differ. Choose one with log.select(seat=...)")
        return self.seats[0]

    def get_seat_names(self) -> tuple[str | None, ...]:
        """Return the name of each seat's player, or None if it varies or is not in the log."""
        if self.seat_names:
            return self.seat_names
        name_sets = (set(self.player[self.seat == seat]) for seat in range(self.n_seats))
        return tuple(str(*names) if len(names) == 1 else None for names in name_sets)

    def get_contexts(self) -> Ints:
        """Return `context`, or zeros if the view has no contexts."""
        if self.context is None:
            return freeze_array(np.zeros(self.n_moves, np.int16), np.int16)
        return self.context

    def get_observations(self) -> Observations:
        """Return `observations`, or their equivalent for two seats that move at once."""
        if self.observations:
            return self.observations
        moves_earlier = np.zeros((len(self.lengths), 1), dtype=bool)
        return Observations(self.other[:, None], np.zeros_like(self.other), ("0",), moves_earlier)

    def get_latest_moves(self) -> tuple[Ints, Ints]:
        """Return each other seat's latest move before each turn, and before the next turn.

        Both have shape (n_moves, n_seats - 1), and are MISSING where that move is not in the log.
        """
        others, _, _, moves_earlier = self.get_observations()
        previous = np.roll(others, 1, axis=0)
        previous[self.offsets[:-1]] = MISSING
        following = np.roll(others, -1, axis=0)
        following[self.offsets[1:] - 1] = MISSING
        is_earlier = self.repeat_per_move(moves_earlier)
        return np.where(is_earlier, others, previous), np.where(is_earlier, following, others)

    def repeat_per_move(self, values: NDArray[Any]) -> NDArray[Any]:
        """Expand `values` from shape (n_trajectories, ...) to (n_moves, ...)."""
        return np.repeat(values, self.lengths, axis=0)

    def split_by_view(self) -> list[Log]:
        """Return logs that each have one `view`: this log if it is symmetric, or one per seat."""
        return [self] if self.symmetric else [self.select(seat=seat) for seat in self.seats]

    def select(self, player: str | None = None, seat: int | None = None) -> Log:
        """Keep the trajectories of one player, of one seat, or of one player in one seat.

        Args:
            player: A name in `players`, in any letter case. None keeps all players.
            seat: A seat's index. None keeps all seats.

        Returns:
            The log of those trajectories.

        Raises:
            InputError: No trajectory matches.
        """
        mask = np.ones(len(self.lengths), dtype=bool)
        if player is not None:
            mask &= self.player == self._resolve_player(str(player))
        if seat is not None:
            mask &= self.seat == validate_int("seat", seat, maximum=self.n_seats - 1)
            if not mask.any():
                raise InputError(f"The log has no moves by {player or 'anyone'} in seat {seat}")
        if mask.all():
            return self
        selection = self.take_trajectories(mask)
        if self.observations:
            return replace(selection, seat_names=self.get_seat_names())
        return selection

    def _resolve_player(self, name: str) -> str:
        candidates = [player for player in self.players if player.casefold() == name.casefold()]
        if name in candidates:
            return name
        if len(candidates) != 1:
            raise make_unknown_name_error("player", name, self.players)
        return candidates[0]

    def column(self, name: str) -> NDArray[Any]:
        """Get a variable that is constant within each trajectory.

        Args:
            name: A key of `columns`. Letter case and punctuation may differ.

        Returns:
            The values, of shape (n_trajectories,).

        Raises:
            InputError: There is no such column.
        """
        if key := find_column(name, self.columns):
            return self.columns[key]
        raise make_unknown_name_error(
            "column that is constant within matches called", name, self.columns
        )

    def take_trajectories(
        self,
        trajectories: Ints | Bools,
        lengths: Ints | None = None,
        start_indices: Ints | None = None,
    ) -> Log:
        """Select trajectories, or one segment of each.

        Args:
            trajectories: Indices, which may repeat, or a mask of shape (n_trajectories,).
            lengths: The length of each segment. By default, that of its trajectory.
            start_indices: The index in `chosen` of each segment's first move. By default, the
                start of its trajectory.

        Returns:
            A log with one trajectory per selected segment.
        """
        if lengths is None:
            lengths = self.lengths[trajectories]
        if start_indices is None:
            start_indices = self.offsets[:-1][trajectories]
        move_indices = concatenate_ranges(start_indices, lengths)
        return replace(
            self,
            chosen=self.chosen[move_indices],
            own=self.own[move_indices],
            other=self.other[move_indices],
            lengths=lengths,
            player=self.player[trajectories],
            seat=self.seat[trajectories],
            match=self.match[trajectories],
            columns={name: values[trajectories] for name, values in self.columns.items()},
            observations=self.observations
            and self.observations.take_rows(trajectories, move_indices),
            covariates={
                name: Covariate(codes[move_indices], labels)
                for name, (codes, labels) in self.covariates.items()
            },
            context=None if self.context is None else self.context[move_indices],
        )

    def sample_moves(self, move_count: int) -> Log:
        """Return about `move_count` moves: the prefixes of evenly spread trajectories."""
        if self.n_moves <= move_count:
            return self
        n_trajectories = len(self.lengths)
        max_length = move_count // min(n_trajectories, _MIN_SAMPLED_TRAJECTORIES) + 1
        lengths = np.minimum(self.lengths, max_length)
        order = np.argsort(np.arange(n_trajectories) * _INVERSE_GOLDEN_RATIO % 1)
        sample_size = np.searchsorted(lengths[order].cumsum(), move_count) + 1
        trajectories = np.sort(order[:sample_size])
        return self.take_trajectories(trajectories, lengths[trajectories])

    def action_counts(self) -> dict[str, int]:
        """Count the chosen moves.

        Returns:
            The count of each action, keyed by its label in the files. Missing moves are omitted.
        """
        labels = [
            self.spellings.get(label, label) for label in self.actions[self.get_single_seat()]
        ]
        counts = count_actions(self.chosen, len(labels))
        return dict(zip(labels, counts.tolist(), strict=True))


def count_actions(moves: Ints, n_actions: int) -> Ints:
    """Return the count of each action in `moves`, of shape (n_actions,). MISSING is omitted."""
    return np.bincount(moves + 1, minlength=n_actions + 1)[1:]


def require_log(value: object) -> Log:
    """Return `value` if it is a Log, and raise InputError otherwise."""
    if not isinstance(value, Log):
        kind = type(value).__name__
        raise InputError(f"Expected a Log, from read_log, Log.from_moves or a match, not {kind}")
    return value


def _concatenate_matches(name: str, matches: Sequence[ArrayLike]) -> tuple[Ints, list[int]]:
    """Return the moves of all `matches` in one array, and each match's length."""
    arrays = [np.asarray(match) for match in matches] if isinstance(matches, Iterable) else []
    are_valid = (array.ndim == 1 and array.size and array.dtype.kind in "iub" for array in arrays)
    if not arrays or not all(are_valid):
        raise InputError(f"{name} must be a list with a non-empty array of integers for each match")
    moves = np.concatenate(arrays, dtype=np.int64, casting="unsafe")
    return moves, [len(array) for array in arrays]


def _infer_labels(moves: Ints) -> Labels:
    """Return index labels up to the largest of `moves`, and at least two."""
    return make_index_labels(min(max(int(moves.max()) + 1, 2), MAX_ACTIONS))
