"""The 43 bots of the first RoShamBo programming competitions, as OpenSpiel ships them.

The bots take no seed: all of them draw from the C library's global `random()`. Each player
therefore owns a state for that generator, and installs it while its bot runs.
"""

import ctypes
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from counterplay.adapters import process_control
from counterplay.adapters.optional_imports import require_extra
from counterplay.core.games import BaseGame, SeatView, require_matrix_game
from counterplay.core.rng import resolve_player_seed
from counterplay.utils.errors import InputError
from counterplay.utils.validation import make_unknown_name_error

with require_extra("openspiel"):
    import pyspiel

EPISODE_ROUNDS = 1000
"""The match length that the bots were written for. A new bot takes over after this many rounds."""
_RNG_STATE_BYTES = 128
"""The size of the C library's default state, so that a seed gives the sequence of `srandom`."""
_MAX_RNG_SEED = 2**32 - 1
_RNG_LOCK = threading.Lock()


def names() -> list[str]:
    """List the bots.

    Returns:
        Names such as "roshambo:iocainebot", for `counterplay.strategy`.
    """
    return [f"roshambo:{bot}" for bot in pyspiel.roshambo_bot_names()]


def strategy(bot: str, /, **options: Any) -> RoshamboStrategy:
    """Return the strategy of the bot named `bot`, in any letter case. No bot has `options`."""
    _load_libc()  # Fail on an unsupported platform before any match starts.
    bot_names = {name.lower(): name for name in pyspiel.roshambo_bot_names()}
    name = bot_names.get(bot.strip().lower())
    if name is None:
        raise make_unknown_name_error("RoShamBo bot", bot, bot_names.values())
    if options:
        raise InputError(f"roshambo:{name} takes no options")
    return RoshamboStrategy(name)


@dataclass(frozen=True)
class RoshamboStrategy:
    bot: str

    @property
    def name(self) -> str:
        return f"roshambo:{self.bot}"

    def start(
        self, game: BaseGame, seat: int = 0, seed: int | None = None, **settings: Any
    ) -> RoshamboPlayer:
        view = require_matrix_game(game, "The RoShamBo adapter").get_view(seat)
        actions = _find_rps_actions(view)
        return RoshamboPlayer(self.bot, actions, resolve_player_seed(seed, seat))


def _find_rps_actions(view: SeatView) -> list[int]:
    """Return the indices of rock, paper and scissors, each the best response to the previous."""
    assert view.payoffs is not None
    if view.shape == (3, 3):
        best_responses = view.payoffs[0].argmax(axis=0).tolist()
        rock = next((i for i, label in enumerate(view.own) if label.lower() in ("r", "rock")), 0)
        paper = best_responses[rock]
        scissors = best_responses[paper]
        if len({rock, paper, scissors}) == 3:
            return [rock, paper, scissors]
    raise InputError("The RoShamBo bots play rock-paper-scissors only. Choose the game rps")


@cache
def _load_libc() -> ctypes.PyDLL:
    if process_control.IS_WINDOWS:
        raise InputError(
            "The RoShamBo bots cannot run on Windows: seeding them needs the POSIX functions "
            "initstate and setstate. Use Linux, macOS or WSL"
        )
    libc = ctypes.PyDLL(None)
    libc.initstate.argtypes = (ctypes.c_uint, ctypes.c_void_p, ctypes.c_size_t)
    libc.initstate.restype = ctypes.c_void_p
    libc.setstate.argtypes = (ctypes.c_void_p,)
    libc.setstate.restype = ctypes.c_void_p
    return libc


@cache
def _get_repeated_game() -> Any:
    return pyspiel.create_repeated_game("matrix_rps", {"num_repetitions": EPISODE_ROUNDS})


class RoshamboPlayer:
    """One bot in one match. `actions` maps its rock, paper and scissors to the game's indices."""

    def __init__(self, name: str, actions: list[int], seed: int) -> None:
        self.name = name
        self.actions = actions
        self._libc = _load_libc()
        self._rng_state = ctypes.create_string_buffer(_RNG_STATE_BYTES)
        self._bot_action: int | None = None
        rng_seed = 1 + seed % _MAX_RNG_SEED  # The C library treats the seed 0 as 1.
        with _RNG_LOCK:
            previous_state = self._libc.initstate(rng_seed, self._rng_state, _RNG_STATE_BYTES)
            self._libc.setstate(previous_state)
        self._start_episode()

    def act(self) -> int:
        if self._bot_action is None:
            self._bot_action = self._call_with_rng(self._bot.step, self._episode_state)
        return self.actions[self._bot_action]

    def observe(self, own: int, other: int) -> None:
        self.act()  # A bot must be stepped once per round, even if its action was not requested.
        self._episode_state.apply_actions([self.actions.index(own), self.actions.index(other)])
        self._bot_action = None
        if self._episode_state.is_terminal():
            self._start_episode()

    def _start_episode(self) -> None:
        # A new bot, because restart() does not fully reset shofar. No bot depends on its seat.
        self._bot = self._call_with_rng(pyspiel.make_roshambo_bot, 0, self.name, EPISODE_ROUNDS)
        self._episode_state = _get_repeated_game().new_initial_state()

    def _call_with_rng(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with _RNG_LOCK:
            previous_state = self._libc.setstate(self._rng_state)
            try:
                return function(*arguments)
            finally:
                self._libc.setstate(previous_state)
