"""OpenSpiel's normal-form games as games, and strategies as bots for its repeated games."""

import math
from typing import Any

import numpy as np

from counterplay.adapters.episodes import EpisodicPlayer, derive_next_seed
from counterplay.adapters.optional_imports import require_extra
from counterplay.core.games import BaseGame, Game, validate_table_size
from counterplay.core.group_player import GroupPlayer
from counterplay.core.player import Playable, Player
from counterplay.core.rng import resolve_seed
from counterplay.utils.errors import InputError

with require_extra("openspiel"):
    import pyspiel

_MAX_MESSAGE_CHARACTERS = 200
"""OpenSpiel's error for an unknown name goes on to list all of its games."""


def game(source: Any) -> BaseGame:
    """Convert one of OpenSpiel's normal-form games, of two or more players.

    Args:
        source: A pyspiel game or its name: a normal-form game, or one from `create_repeated_game`.

    Returns:
        The stage game, with OpenSpiel's action labels.

    Raises:
        InputError: If `source` is any other kind of game.
    """
    try:
        source = pyspiel.load_game(source) if isinstance(source, str) else source
    except pyspiel.SpielError as error:
        cause = str(error)[:_MAX_MESSAGE_CHARACTERS]
        raise InputError(f"OpenSpiel cannot load {source!r}: {cause}") from error
    game_type = source.get_type()
    n_seats = source.num_players()
    if n_seats < 2 or game_type.dynamics != pyspiel.GameType.Dynamics.SIMULTANEOUS:
        raise InputError(f"{source} is not a game of two or more players with simultaneous moves")
    if source.max_game_length() != 1 and game_type.short_name != "repeated_game":
        raise InputError(f"{source} is neither a normal-form game nor made by create_repeated_game")
    initial_state = source.new_initial_state()
    labels = [
        [initial_state.action_to_string(seat, a) for a in initial_state.legal_actions(seat)]
        for seat in range(n_seats)
    ]
    shape = (n_seats, *map(len, labels))
    validate_table_size(str(source), math.prod(shape), "payoffs")
    payoffs = np.empty(shape)
    for joint_action in np.ndindex(payoffs.shape[1:]):
        state = initial_state.clone()
        state.apply_actions(list(joint_action))
        payoffs[:, *joint_action] = state.returns()
    return Game(payoffs, labels, game_type.long_name)


class Bot(pyspiel.Bot):
    """A strategy as an OpenSpiel bot, in one seat of a repeated normal-form game.

    Args:
        strategy: Anything that `counterplay.play` accepts.
        repeated: A game from `pyspiel.create_repeated_game`.
        seat: The bot's player id.
        seed: The seed of the first episode, from which those of later ones are derived.
        tell_length: Whether `strategy` is told the number of repetitions.

    Attributes:
        player: The strategy's player in the current episode.
    """

    player: Player | GroupPlayer

    def __init__(
        self,
        strategy: Playable,
        repeated: Any,
        seat: int,
        seed: int | None = None,
        *,
        tell_length: bool = False,
    ) -> None:
        pyspiel.Bot.__init__(self)
        rounds = repeated.max_game_length() if tell_length else None
        self._episodic_player = EpisodicPlayer(strategy, game(repeated), seat, rounds=rounds)
        self._next_seed = resolve_seed(seed)
        self._observed_length: int | None = None
        """The length of the history at the previous step of this episode."""

    def player_id(self) -> int:
        """Return the bot's seat."""
        return self._episodic_player.seat

    def restart(self) -> None:
        """Make the next step start a new episode."""
        self._observed_length = None

    def restart_at(self, state: Any) -> None:
        """Make the next step start a new episode, and replay that step's history to the player."""
        self.restart()

    def step(self, state: Any) -> int:
        """Return the bot's action in the OpenSpiel `state`."""
        # Neither version of evaluate_bots calls inform_actions, so moves come from the history.
        history = state.history()
        n_seats = self._episodic_player.game.n_seats
        if self._observed_length is None or len(history) <= self._observed_length:
            self.player = self._episodic_player.start_episode(self._next_seed)
            self._next_seed = derive_next_seed(self._next_seed, self._episodic_player.game)
            self._observed_length = 0
        for offset in range(self._observed_length, len(history), n_seats):
            self._episodic_player.observe_moves(history[offset : offset + n_seats])
        self._observed_length = len(history)
        return self._episodic_player.select_action()
