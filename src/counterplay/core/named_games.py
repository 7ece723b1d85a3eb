"""Games by name, by name with parameters, or from TOML."""

import json
import os
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from counterplay.core import economic_games
from counterplay.core.game_definition import GameDefinition
from counterplay.core.games import BaseGame, Game
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError
from counterplay.utils.validation import make_unknown_name_error


def make_symmetric_game(payoffs: ArrayLike, actions: list[str], name: str) -> Game:
    """Return the game in which both seats have `payoffs`, of shape (n_own, n_other)."""
    return Game([np.asarray(payoffs), np.transpose(payoffs)], actions, name)


def _make_dilemma(actions: list[str], *, name: str, R: float, S: float, T: float, P: float) -> Game:
    """Return the 2 by 2 game with a reward, sucker's payoff, temptation and punishment."""
    return make_symmetric_game([[R, S], [T, P]], actions, name)


# The keywords of each partial are the game's parameters, with their defaults.
_GAME_BUILDERS: dict[str, Callable[..., BaseGame]] = {
    "pd": partial(_make_dilemma, ["C", "D"], R=3, S=0, T=5, P=1),
    "chicken": partial(_make_dilemma, ["swerve", "straight"], R=3, S=1, T=4, P=0),
    "stag-hunt": partial(_make_dilemma, ["stag", "hare"], R=4, S=0, T=3, P=2),
    "coordination": partial(make_symmetric_game, [[1, 0], [0, 1]], ["H", "T"]),
    "rps": partial(
        make_symmetric_game, [[0, -1, 1], [1, 0, -1], [-1, 1, 0]], ["rock", "paper", "scissors"]
    ),
    "bos": partial(Game, [[[3, 0], [0, 2]], [[2, 0], [0, 3]]], ["opera", "football"]),
    "pennies": partial(Game, [[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]], ["heads", "tails"]),
    "public-goods": partial(economic_games.make_public_goods, players=4, multiplier=1.6, levels=2),
    "minimum-effort": partial(economic_games.make_minimum_effort, players=4, levels=7),
    "logit-pricing": partial(economic_games.make_logit_pricing, firms=2, prices=15, shock=0),
    "sequential-pricing": partial(economic_games.make_sequential_pricing, prices=7),
    "stochastic-pd": economic_games.make_stochastic_pd,
    "ultimatum": partial(economic_games.make_ultimatum, total=10),
}


_games_by_spec: WeakValueDictionary[str, BaseGame] = WeakValueDictionary()
"""The named games that are in use. One can take seconds to build, and 400 MB."""


def game(spec: PathLike | BaseGame) -> BaseGame:
    """Look up a game by name, or read it from a file.

    Args:
        spec: A name such as "pd" or "public-goods", a name with parameters such as
            "pd:R=8,S=0,T=10,P=5", the path of a TOML file, or its keys as an inline table, such as
            "{payoffs=[[1,0],[2,-1]]}". docs/general-games.md lists the names and keys. A game is
            returned unchanged.

    Returns:
        The game.

    Raises:
        InputError: The name or a parameter is unknown, or the file is unreadable or invalid.
    """
    if isinstance(spec, BaseGame):
        return spec
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f'A game is a name such as "pd" or the path of a TOML file, not {spec!r}')
    if str(spec).startswith("{") and not os.path.isfile(spec):
        return _parse_inline_game(str(spec))
    is_name = str(spec).partition(":")[0].strip().lower() in _GAME_BUILDERS
    if not is_name and (Path(spec).suffix.lower() == ".toml" or os.path.isfile(spec)):
        return _read_game(Path(spec))
    return build_named_game(str(spec))


def build_named_game(spec: str) -> BaseGame:
    """Return the game for a name with optional parameters. Unlike `game`, it reads no file."""
    name, _, parameter_text = map(str.strip, spec.partition(":"))
    builder = _GAME_BUILDERS.get(name.lower())
    if builder is None:
        raise make_unknown_name_error("game", name, [*_GAME_BUILDERS, "a TOML file"])
    value = _games_by_spec.get(spec)
    if value is None:
        parameters = _parse_parameters(name, parameter_text, _get_parameters(builder))
        value = _games_by_spec[spec] = builder(name=spec, **parameters)
    return value


def is_named_game(value: BaseGame) -> bool:
    """Return whether `build_named_game(value.name)` equals `value`."""
    try:
        return build_named_game(value.name) == value
    except InputError:
        return False


def format_game_spec(value: BaseGame) -> str:
    """Return a short text for which `game` returns a game equal to `value`."""
    if spec := _find_matrix_game_spec(value):
        return spec
    if is_named_game(value):
        return value.name
    table = msgspec.to_builtins(GameDefinition.from_game(value))
    table.pop("name", None)
    return "{" + ",".join(f"{key}={_format_value(item)}" for key, item in table.items()) + "}"


def _find_matrix_game_spec(value: BaseGame) -> str | None:
    """Return the spec of a named game that equals `value`, whatever its own name is."""
    if not value.is_matrix_game:
        return None
    candidates = list(_GAME_BUILDERS)
    if value.payoffs.shape == (2, 2, 2):
        numbers = map(_format_number, value.payoffs[0].ravel())
        parameters = ",".join(map("{}={}".format, "RSTP", numbers, strict=True))
        dilemmas = (
            name for name, builder in _GAME_BUILDERS.items() if "R" in _get_parameters(builder)
        )
        candidates += [f"{name}:{parameters}" for name in dilemmas]
    return next((spec for spec in candidates if build_named_game(spec) == value), None)


def _format_number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_format_value, value))}]"
    if isinstance(value, float):
        return _format_number(value)
    return json.dumps(value, ensure_ascii=False)  # A JSON string or boolean is also valid TOML.


def _get_parameters(builder: Callable[..., BaseGame]) -> Mapping[str, float]:
    return getattr(builder, "keywords", {})


def _parse_parameters(name: str, text: str, defaults: Mapping[str, float]) -> dict[str, float]:
    keys = {key.lower(): key for key in defaults}
    parameters: dict[str, float] = {}
    for assignment in filter(str.strip, text.split(",")):
        key, _, value = map(str.strip, assignment.lower().partition("="))
        example = ",".join(f"{key}={default:g}" for key, default in defaults.items())
        usage = f"takes each parameter once, as in {name}:{example}" if defaults else "takes none"
        message = f"Cannot use the game parameter {assignment!r}. {name} {usage}"
        if key not in keys or keys[key] in parameters:
            raise InputError(message)
        try:
            number = float(value)
        except ValueError as error:
            raise InputError(message) from error
        parameters[keys[key]] = int(number) if number.is_integer() else number
    return parameters


def _read_game(path: Path) -> BaseGame:
    try:
        return _build_game(tomllib.loads(path.read_text("utf-8-sig")), path.stem)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _parse_inline_game(text: str) -> BaseGame:
    try:
        return _build_game(tomllib.loads(f"game={text}")["game"], "game")
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"Cannot read the game's inline table: {error}") from error


def _build_game(table: dict[str, Any], default_name: str) -> BaseGame:
    return msgspec.convert(table, GameDefinition).to_game(default_name)
