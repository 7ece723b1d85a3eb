"""Matches as episodes, for libraries that drive the loop and reset their agents.

An episode has the states, noise, length and player seeds that `play_match` derives from the same
seed. Unless a seed is given, each episode's seed is derived from the previous one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame, require_game
from counterplay.core.group_loop import MatchStepper
from counterplay.core.group_player import GroupPlayer, start_group_player
from counterplay.core.match import MatchRules
from counterplay.core.player import Playable, Player, start_player
from counterplay.core.rng import (
    MOVE_STREAM,
    STATE_STREAM,
    derive_player_seed,
    derive_seed,
    draw_uniform,
    resolve_seed,
)
from counterplay.utils.arrays import Ints
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int

MAX_MEMORY = 10_000
"""Bounds the size of an observation, which is copied in every step."""
IDLE_ACTION = 0
"""The only action in the mask of an inactive seat. Libraries do not allow an empty mask."""


def derive_next_seed(episode_seed: int, game: BaseGame) -> int:
    """Return the seed of the episode after the one with `episode_seed`."""
    first_unused_stream = STATE_STREAM if game.is_matrix_game else STATE_STREAM + 1
    return derive_seed(episode_seed, first_unused_stream)


def validate_render_mode(render_mode: str | None) -> None:
    """Raise InputError unless `render_mode` is None, which libraries pass by default."""
    if render_mode is not None:
        raise InputError(f"render_mode must be None, not {render_mode!r}: nothing is rendered")


class EpisodicPlayer:
    """A strategy in one seat, with a new `player` for each episode."""

    def __init__(
        self,
        strategy: Playable,
        game: BaseGame,
        seat: int,
        noise: float = 0.0,
        rounds: int | None = None,
    ) -> None:
        self.strategy = strategy
        self.game = require_game(game)
        self.seat = validate_int("seat", seat, maximum=game.n_seats - 1)
        self.noise = noise
        self.rounds = rounds
        self.player: Player | GroupPlayer | None = None
        self._move_stream = 0
        self._round_count = 0

    def start_episode(self, episode_seed: int) -> Player | GroupPlayer:
        """Close the previous player and return a new one."""
        self.close()
        seed = derive_player_seed(episode_seed, self.seat)
        start = start_player if self.game.is_matrix_game else start_group_player
        self.player = start(
            self.strategy, self.game, self.seat, seed, noise=self.noise, rounds=self.rounds
        )
        self._move_stream = derive_seed(int(episode_seed), MOVE_STREAM)
        self._round_count = 0
        return self.player

    def select_action(self, state: int = 0) -> int:
        """Return the action in `state`, or IDLE_ACTION if inactive. Call this in every round."""
        assert self.player is not None
        if not isinstance(self.player, GroupPlayer):
            return self.player.act()
        self.player.observe_context(state)
        if not self.game.tables.active[state, self.seat]:
            return IDLE_ACTION
        # With the match loop's random number, the action is that of `play_match`.
        u = draw_uniform(self._move_stream, self.game.n_seats * self._round_count + self.seat)
        return int(self.player.state.select_move(state, u))

    def observe_moves(self, moves: Sequence[int]) -> None:
        """Pass a round's `moves`, by seat, to the player."""
        assert self.player is not None
        seat = self.seat
        if isinstance(self.player, GroupPlayer):
            self.player.observe(moves[seat], [*moves[:seat], *moves[seat + 1 :]])
        else:
            self.player.observe(moves[seat], moves[1 - seat])
        self._round_count += 1

    def close(self) -> None:
        if self.player:
            self.player.close()


class ObservationCodec:
    """The encoding of one round as a *record*: each seat's move, then the next state if any.

    A move that has not been played is the seat's number of actions, and that of an inactive seat
    is one more. A state before the first is the number of states.

    Attributes:
        blank_record: The record of a round that has not been played.
        sizes: The number of values that each entry of a record can take.
        columns: For each seat, the order in which it observes the entries: its own move first.
    """

    def __init__(self, game: BaseGame) -> None:
        self._action_counts = game.action_counts
        self._has_states = game.n_states > 1
        state_counts = [game.n_states] if self._has_states else []
        self.blank_record = np.array([*game.action_counts, *state_counts])
        self.sizes = self.blank_record + 1
        if game.has_turns:
            self.sizes[: game.n_seats] += 1
        indices = np.arange(len(self.sizes))
        self.columns = [np.r_[seat, np.delete(indices, seat)] for seat in range(game.n_seats)]

    def encode_record(self, moves: Sequence[int], state: int) -> list[int]:
        record = list(moves)
        if INACTIVE in record:
            for seat, count in enumerate(self._action_counts):
                record[seat] = count + 1 if moves[seat] == INACTIVE else moves[seat]
        return [*record, state] if self._has_states else record

    def decode_observation(self, values: list[int], seat: int) -> tuple[list[int] | None, int]:
        """Return the latest moves by seat, or None before the first round, and the state."""
        if len(values) < len(self.sizes):
            raise InputError(
                f"An observation of this game has {len(self.sizes)} entries per round, "
                f"not {len(values)}"
            )
        counts = self._action_counts
        state = values[len(counts)] if self._has_states else 0
        if values[1] == counts[self.columns[seat][1]]:
            return None, state
        moves = values[1 : len(counts)]
        moves.insert(seat, values[0])
        pairs = zip(moves, counts, strict=True)
        return [INACTIVE if move == count + 1 else move for move, count in pairs], state


class EpisodeRunner:
    """Successive matches that advance one round per `step`, and keep the last `memory` rounds.

    Attributes:
        seed: The seed of the current episode.
        moves: Each seat's move in the latest round, after noise.
        rewards: Each seat's payoff in that round.
    """

    stepper: MatchStepper
    moves: list[int]
    rewards: list[float]

    def __init__(self, rules: MatchRules, memory: int) -> None:
        self.rules = rules
        self.seed = resolve_seed(None)
        self._round_count = 0
        self._length = 0
        self._action_counts = rules.game.action_counts
        self._has_turns = rules.game.has_turns
        self._codec = ObservationCodec(rules.game)
        memory = validate_int("memory", memory, 1, MAX_MEMORY)
        self._records = np.empty((memory, len(self._codec.sizes)), dtype=np.int64)  # latest first

    def reset(self, seed: int | None) -> None:
        game = self.rules.game
        self.seed = derive_next_seed(self.seed, game) if seed is None else resolve_seed(seed)
        self.stepper = MatchStepper(game, self.rules.noise, self.seed)
        self._round_count = 0
        self._length = self.rules.draw_length(self.seed)
        self._records[:] = self._codec.blank_record
        self._records[0] = self._codec.encode_record(self._action_counts, self.stepper.state)

    def validate_action(self, seat: int, action: object) -> int:
        """Return `action` as an int, or IDLE_ACTION whatever it is if `seat` is inactive.

        Raises:
            InputError: If no episode is in progress, or `action` is not an action of `seat`.
        """
        if self._round_count == self._length:
            raise InputError("No episode is in progress. Call reset() first")
        if not self._is_active(seat):
            return IDLE_ACTION
        scalar = action[()] if isinstance(action, np.ndarray) else action
        return validate_int("An action", scalar, maximum=self._action_counts[seat] - 1)

    def step(self, actions: Sequence[int]) -> None:
        """Play one round with the valid `actions` of all seats."""
        self.moves, self.rewards = self.stepper.step(actions)
        self._records[1:] = self._records[:-1]
        self._records[0] = self._codec.encode_record(self.moves, self.stepper.state)
        self._round_count += 1

    def get_observation_sizes(self, seat: int) -> Ints:
        """Return the number of values that each entry of an observation can take."""
        return np.tile(self._codec.sizes[self._codec.columns[seat]], len(self._records))

    def get_observation(self, seat: int) -> Ints:
        """Return the concatenated records of the last `memory` rounds, latest first."""
        return self._records.take(self._codec.columns[seat], axis=1).ravel()

    def get_info(self, seat: int) -> dict[str, Any]:
        """Return the info dictionary, which has an "action_mask" in a game with turns."""
        if not self._has_turns:
            return {}
        action_mask = np.full(self._action_counts[seat], self._is_active(seat), np.int8)
        action_mask[IDLE_ACTION] = 1
        return {"action_mask": action_mask}

    def _is_active(self, seat: int) -> bool:
        return not self._has_turns or bool(self.rules.game.tables.active[self.stepper.state, seat])

    @property
    def terminated(self) -> bool:
        """Whether the match has stopped at random."""
        return self._round_count == self._length < self.rules.max_rounds

    @property
    def truncated(self) -> bool:
        """Whether the match has reached its round limit, which observations do not reveal."""
        return self._round_count == self.rules.max_rounds
