"""The part of a `LogSample` that only a general game has: the other seats' moves and the state."""

from typing import NamedTuple

import numpy as np

from counterplay.core.games import BaseGame, Labels, SeatView, validate_labels
from counterplay.core.log import MISSING, Log, Observations
from counterplay.models.action_mapping import ABSENT, map_actions
from counterplay.models.records import GroupSampleRecord
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError


class GroupSample(NamedTuple):
    """What the modeled player observed.

    Attributes:
        actions: The labels of the player's actions, and then of each other seat's.
        named: False if the actions are unlabeled.
        observations: As in the sampled log.
    """

    actions: tuple[Labels, ...]
    named: bool
    observations: Observations

    @staticmethod
    def from_log(log: Log) -> GroupSample:
        actions = list(log.actions)
        own = actions.pop(log.get_single_seat())
        return GroupSample((own, *actions), log.named, log.get_observations())

    @staticmethod
    def from_record(record: GroupSampleRecord, moves: Ints, lengths: Ints) -> GroupSample:
        """Return the observations for a sample's `moves`. Raise InputError if they are invalid."""
        actions = tuple(validate_labels(labels, len(labels)) for labels in record.actions)
        n_others = len(actions) - 1
        n_moves = moves.shape[1]
        expected_sizes = (n_moves * n_others, len(lengths) * n_others)
        if (len(record.others), len(record.moves_earlier)) != expected_sizes:
            raise InputError(f"The sample must have the moves of {n_others} other seats")
        observations = Observations(
            np.frombuffer(record.others, np.int8).reshape(n_moves, n_others),
            np.array(record.states or [0] * n_moves),
            tuple(record.state_labels),
            np.frombuffer(record.moves_earlier, np.int8).reshape(-1, n_others) != 0,
        )
        _build_log(moves, lengths, 0, actions, record.named, observations)  # validates the indices
        return GroupSample(actions, record.named, observations)

    def to_record(self) -> GroupSampleRecord:
        others, states, state_labels, moves_earlier = self.observations
        return GroupSampleRecord(
            list(map(list, self.actions)),
            self.named,
            others.astype(np.int8).tobytes(),
            states.tolist() if len(state_labels) > 1 else [],
            list(state_labels),
            moves_earlier.tobytes(),
        )

    def to_log(self, moves: Ints, lengths: Ints, game: BaseGame, seat: int) -> Log | None:
        """Return a sample's `moves` with the indices of `game`, as played in `seat`.

        Returns:
            None if the seats or states are not those of `game`. An action that it lacks is missing.
        """
        others, states, state_labels, moves_earlier = self.observations
        game_actions = list(game.actions)
        game_actions.insert(0, game_actions.pop(seat))
        if len(game_actions) != len(self.actions):
            return None
        state_map = _map_labels(state_labels, game.states, named=True)[:-1]
        if len(state_labels) == 1 and (game.n_states == 1 or moves_earlier.any()):
            state_map[:] = 0  # A game keeps turns in its states, and a log need not.
        if ABSENT in state_map[states] or (moves_earlier.any() and not game.has_turns):
            return None
        own_map, *other_maps = (
            _map_labels(source, target, self.named and game.named)
            for source, target in zip(self.actions, game_actions, strict=True)
        )
        others = np.transpose([other_maps[i][column] for i, column in enumerate(others.T)])
        observations = Observations(others, state_map[states], game.states, moves_earlier)
        return _build_log(
            own_map[moves[:2]], lengths, seat, game.actions, game.named, observations, game
        )


def _map_labels(source: Labels, target: Labels, named: bool) -> Ints:
    """Return the index in `target` of each label of `source`, and then of a missing one."""
    indices, _ = map_actions(SeatView(source, (), named=named), SeatView(target, (), named=named))
    return np.r_[indices, MISSING]


def _build_log(
    moves: Ints,
    lengths: Ints,
    seat: int,
    actions: tuple[Labels, ...],
    named: bool,
    observations: Observations,
    game: BaseGame | None = None,
) -> Log:
    return Log(
        moves[0],
        moves[1],
        observations.get_single_other(),
        lengths,
        player=np.full(len(lengths), "player", dtype=object),
        seat=np.full(len(lengths), seat),
        match=np.arange(len(lengths)),
        actions=actions,
        game=game,
        named=named,
        observations=observations,
    )
