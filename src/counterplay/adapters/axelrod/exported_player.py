"""Counterplay strategies as Axelrod players, and Axelrod's matches as logs."""

import math
import pickle
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import axelrod as axl
import cloudpickle
import numpy as np

from counterplay.adapters.axelrod.conversion import ACTIONS
from counterplay.adapters.axelrod.naming import (
    PD_VIEW,
    NamedPlayerMixin,
    assign_name,
    compute_table_digest,
)
from counterplay.core.games import BaseGame, Game
from counterplay.core.log import Log
from counterplay.core.match import Match
from counterplay.core.player import Playable, Player, start_player
from counterplay.core.rng import resolve_seed
from counterplay.files.log_reader import read_log
from counterplay.models.model import Model
from counterplay.utils.errors import InputError


class Entrant(NamedPlayerMixin, axl.Player):
    """Any strategy as an Axelrod player. It takes its seed, payoffs and noise from the match.

    Args:
        strategy: Anything that `counterplay.play` accepts.
        name: The name in Axelrod's results. By default, one that is derived from `strategy` and
            that no different strategy has. Clones keep it.
        seat: The seat, 0 or 1. An asymmetric game requires it, because Axelrod does not pass it.
        tell_length: Whether `strategy` is told the length of a match that has a fixed one.
    """

    def __init__(
        self,
        strategy: Playable,
        name: str | None = None,
        seat: int | None = None,
        tell_length: bool = False,
    ) -> None:
        super().__init__()
        # Axelrod reruns __init__ before each match and sets the seed afterwards, so the player
        # starts lazily.
        self._player: Player | None = None
        self._observed_rounds = 0
        self._match_seed: int | None = None
        if not name:
            options = {"seat": seat, "tell_length": tell_length}
            name = assign_name(strategy, **{key: value for key, value in options.items() if value})
            self.init_kwargs["name"] = name  # Clones and resets reuse these arguments.
        machine = strategy.to_machine(PD_VIEW) if isinstance(strategy, Model) else None
        self.set_names(name, compute_table_digest(machine) if machine else "")
        self.classifier = {
            # Axelrod caches the matches of players that are not stochastic.
            "stochastic": not (machine and machine.is_deterministic),
            "memory_depth": math.inf,
            "makes_use_of": {"game", "length"} if tell_length else {"game"},
            "long_run_time": False,
            "inspects_source": False,
            "manipulates_source": False,
            "manipulates_state": False,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        # A parallel tournament pickles its players, which fails for a lambda or a started player.
        return _unpickle_entrant, (cloudpickle.dumps(dict(self.init_kwargs)),)

    @property
    def player(self) -> Player:
        """The strategy's player, which has observed every round so far, after noise.

        A Tournament plays clones, so the original entrant's player has observed none.
        """
        if self._player is None:
            self._player = self._start_player()
        history = self.history
        for t in range(self._observed_rounds, len(history)):
            self._player.observe(history[t].value, history.coplays[t].value)
        self._observed_rounds = len(history)
        return self._player

    def strategy(self, opponent: Any) -> Any:
        """Return the next `axelrod.Action`. `opponent` is not inspected."""
        return ACTIONS[self.player.act()]

    def set_seed(self, seed: int | None) -> None:
        """Set the seed of the next player. Axelrod calls this before each match."""
        self._match_seed = seed

    def reset(self) -> None:
        """Close the current player and clear the history."""
        if self._player:
            self._player.close()
        super().reset()

    def _start_player(self) -> Player:
        options = self.init_kwargs
        attributes = self.match_attributes
        stage_game = game(attributes["game"])
        if options["seat"] is None and not stage_game.symmetric:
            raise InputError(f"This game is asymmetric, so {self} needs Entrant(..., seat=0 or 1)")
        length = attributes["length"] or math.inf  # Axelrod's unknown length is -1 or infinity.
        return start_player(
            options["strategy"],
            stage_game,
            options["seat"] or 0,
            resolve_seed(self._match_seed),
            noise=float(attributes["noise"] or 0),
            rounds=int(length) if options["tell_length"] and 0 < length < math.inf else None,
        )


def _unpickle_entrant(pickled_arguments: bytes) -> Entrant:
    return Entrant(**pickle.loads(pickled_arguments))


def game(scoring: Any) -> BaseGame:
    """Convert one of Axelrod's games.

    Args:
        scoring: An `axelrod.Game`, or an `axelrod.AsymmetricGame` with 2 by 2 matrices.

    Returns:
        The game, with the actions C and D.
    """
    if (scoring.A.shape, scoring.B.shape) != ((2, 2), (2, 2)):
        raise InputError("Axelrod's players need a game with two actions each")
    return _build_game(*scoring.A.flat, *scoring.B.flat)


@lru_cache(maxsize=8)  # Strategies cache their preparation per Game object.
def _build_game(*payoffs: float) -> BaseGame:
    return Game(np.reshape(payoffs, (2, 2, 2)), ["C", "D"], "axelrod")


def log(source: Any) -> Log:
    """Convert Axelrod's results to a log.

    Args:
        source: An `axelrod.Match` that has been played, or an `axelrod.Tournament`, which this
            function plays.

    Returns:
        Both players' moves in every match, after noise.
    """
    if isinstance(source, axl.Tournament):
        with TemporaryDirectory() as directory:
            path = Path(directory, "interactions.csv")
            source.play(build_results=False, filename=str(path), progress_bar=False)
            return read_log(path, game=game(source.game))
    if not isinstance(source, axl.Match) or not source.result:
        raise InputError("Pass an Axelrod Match that has been played, or a Tournament")
    moves = np.array([(first.value, second.value) for first, second in source.result])
    first_name, second_name = map(str, source.players)
    if first_name == second_name:
        first_name += "-0"
        second_name += "-1"
    names = first_name, second_name
    return Match(game(source.game), names, moves, seed=0, players=source.players).log
