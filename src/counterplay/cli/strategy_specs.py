"""Parsing of strategy arguments: a name with options, a model file, module:object or a program."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from counterplay import catalog
from counterplay.adapters import DEFAULT_TIMEOUT
from counterplay.adapters.subprocess_player import Program
from counterplay.cli.derived_strategies import InlineMachine, Responder
from counterplay.cli.option_parser import OPTION_KEY, parse_options
from counterplay.cli.terminal import print_warning
from counterplay.core import named_games
from counterplay.core.games import BaseGame
from counterplay.core.player import get_strategy_name
from counterplay.files.model_file import load
from counterplay.models.machine import Machine
from counterplay.models.model import Model, require_model
from counterplay.models.prescribed_moves import PRESCRIBED_PREFIX
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count
from counterplay.utils.text_table import format_table
from counterplay.utils.validation import validate_options

_NAME_WITH_OPTIONS = re.compile(f"(.+?):({OPTION_KEY}.*)")
_OBJECT_REFERENCE = re.compile(r"[\w.]+:[\w.]+")
_PRESCRIBED_PREFIXES = re.compile(f"^({PRESCRIBED_PREFIX})+", re.IGNORECASE)
_PROGRAM_PREFIX = "program:"
_RESPONDER_PREFIX = "respond:"
_AXELROD_POOL = "axelrod:all"
_ROSHAMBO_POOL = "roshambo:all"


class SpecKind(Enum):
    NAME = auto()
    NAME_WITH_OPTIONS = auto()
    MODEL_FILE = auto()
    PYTHON_OBJECT = auto()
    PYTHON_SCRIPT = auto()
    EXECUTABLE = auto()
    COMMAND = auto()
    RESPONDER = auto()
    PRESCRIBED = auto()


def classify_spec(spec: str) -> SpecKind:
    """Return what `spec` refers to.

    An existing file takes precedence over `name:option=value` and `module:object`, which a drive
    letter resembles. A single word without a directory, such as a misspelled name, is never run.
    """
    lowercase = spec.lower()
    if lowercase.startswith(_PROGRAM_PREFIX):
        return SpecKind.COMMAND
    if lowercase.startswith(_RESPONDER_PREFIX):
        return SpecKind.RESPONDER
    if lowercase.startswith(PRESCRIBED_PREFIX):
        return SpecKind.PRESCRIBED
    if os.path.isfile(spec):
        if lowercase.endswith(".json"):
            return SpecKind.MODEL_FILE
        if lowercase.endswith(".py"):
            return SpecKind.PYTHON_SCRIPT
        if os.path.dirname(spec):
            return SpecKind.EXECUTABLE
    executable, _, arguments = spec.strip().partition(" ")
    if arguments and (executable.startswith(("'", '"')) or shutil.which(executable)):
        return SpecKind.COMMAND
    if _NAME_WITH_OPTIONS.fullmatch(spec):
        return SpecKind.NAME_WITH_OPTIONS
    if lowercase.endswith(".json"):
        return SpecKind.MODEL_FILE
    if _OBJECT_REFERENCE.fullmatch(spec) and lowercase.partition(":")[0] not in catalog.LIBRARIES:
        return SpecKind.PYTHON_OBJECT
    return SpecKind.NAME


def parse_strategy(spec: str, timeout: float = DEFAULT_TIMEOUT) -> Any:
    """Return the strategy that `spec` refers to. `timeout` is a program's seconds per move."""
    match classify_spec(spec):
        case SpecKind.NAME:
            return catalog.strategy(spec)
        case SpecKind.NAME_WITH_OPTIONS:
            name, options = _NAME_WITH_OPTIONS.split(spec)[1:3]
            return _build_with_options(name, parse_options(options))
        case SpecKind.MODEL_FILE:
            model = load(spec)
            is_unnamed = isinstance(model, Machine) and not model.name
            return replace(model, name=Path(spec).stem) if is_unnamed else model
        case SpecKind.PYTHON_OBJECT:
            return _import_object(spec)
        case SpecKind.PYTHON_SCRIPT:
            return Program([sys.executable, spec], timeout, name=spec)
        case SpecKind.EXECUTABLE:
            return Program([spec], timeout)
        case SpecKind.COMMAND:
            return Program(_remove_program_prefix(spec), timeout)
        case SpecKind.RESPONDER:
            model_spec = _get_model_spec(spec)
            model = require_model(parse_strategy(model_spec, timeout))
            return Responder(model, _RESPONDER_PREFIX + _get_display_name(model_spec, model))
        case SpecKind.PRESCRIBED:
            machine = parse_strategy(_PRESCRIBED_PREFIXES.sub("", spec), timeout)
            return catalog.track_prescribed_moves(machine)


def parse_rosters(
    spec_lists: Iterable[Iterable[str]], game_spec: str | None, timeout: float
) -> tuple[list[dict[str, Any]], BaseGame]:
    """Parse lists of specs, in which `axelrod:all` and `roshambo:all` expand to many strategies.

    Returns:
        For each list, its strategies by unique name; and the game, as from `resolve_game`.
    """
    spec_lists = [list(specs) for specs in spec_lists]
    strategies = [
        [None if _is_pool(spec) else parse_strategy(spec, timeout) for spec in specs]
        for specs in spec_lists
    ]
    # The members of a pool depend on the game, which may come from a model in any of the lists.
    game = resolve_game(game_spec, *(member for members in strategies for member in members))
    rosters = [
        _build_roster(zip(specs, members, strict=True), game)
        for specs, members in zip(spec_lists, strategies, strict=True)
    ]
    return rosters, game


def resolve_game(game_spec: str | None, *strategies: object) -> BaseGame:
    """Return the game that `game_spec` names, or else that of the first model that has one."""
    if game_spec and classify_spec(game_spec) is SpecKind.MODEL_FILE:
        strategies = (load(game_spec),)
    elif game_spec:
        return named_games.game(game_spec)
    for candidate in strategies:
        model = candidate.model if isinstance(candidate, Responder) else candidate
        if isinstance(model, Model) and model.game:
            return model.game
    raise InputError("Say which game to play, as in --game pd")


def list_input_paths(*specs: str) -> list[str]:
    """Return the paths of the files that `specs` may read. Some may not exist."""
    paths = []
    for spec in specs:
        match classify_spec(spec):
            case SpecKind.MODEL_FILE | SpecKind.PYTHON_SCRIPT | SpecKind.EXECUTABLE:
                paths.append(spec)
            case SpecKind.COMMAND:
                words = Program(_remove_program_prefix(spec)).command
                paths += [*words, *(word.partition("=")[2] for word in words)]
            case SpecKind.PYTHON_OBJECT:
                paths += _find_module_files(spec.partition(":")[0])
            case SpecKind.RESPONDER:
                paths += list_input_paths(_get_model_spec(spec))
            case SpecKind.PRESCRIBED:
                paths += list_input_paths(_PRESCRIBED_PREFIXES.sub("", spec))
    return paths


def shorten_spec(spec: str) -> str:
    """Return `spec` with the path of a model file reduced to its stem."""
    match classify_spec(spec):
        case SpecKind.MODEL_FILE:
            return Path(spec).stem
        case SpecKind.PRESCRIBED:
            return PRESCRIBED_PREFIX + shorten_spec(_PRESCRIBED_PREFIXES.sub("", spec))
    return spec


def _build_with_options(name: str, options: dict[str, Any]) -> Any:
    if name.strip().lower() != InlineMachine.name:
        return catalog.strategy(name, **options)
    validate_options(name, InlineMachine, options)
    return InlineMachine(**options)


def _get_model_spec(spec: str) -> str:
    model_spec = spec[len(_RESPONDER_PREFIX) :]
    if model_spec.lower().startswith(_RESPONDER_PREFIX):
        raise InputError(f"{_RESPONDER_PREFIX} must be followed by a model, as in respond:grim")
    return model_spec


def _is_pool(spec: str) -> bool:
    return spec.lower() in (_AXELROD_POOL, _ROSHAMBO_POOL)


def _build_roster(entries: Iterable[tuple[str, Any]], game: BaseGame) -> dict[str, Any]:
    from counterplay.tournaments.schedule import make_names_unique

    members = []
    for spec, parsed in entries:
        if _is_pool(spec):
            members += [(name, parse_strategy(name)) for name in _list_pool_members(spec, game)]
        else:
            members.append((spec, parsed))
    names = make_names_unique(_get_display_name(spec, member) for spec, member in members)
    return {name: member for name, (_, member) in zip(names, members, strict=True)}


def _list_pool_members(pool: str, game: BaseGame) -> list[str]:
    if pool.lower() == _ROSHAMBO_POOL:
        from counterplay.adapters import roshambo

        return roshambo.names()
    from counterplay.adapters import axelrod

    compatible, incompatible = axelrod.partition_strategies(game)
    if incompatible:
        count = format_count(len(incompatible), "strategy", "strategies")
        title = f"{_AXELROD_POOL} leaves out {count} that cannot start on these payoffs:"
        print_warning("\n".join([title, *format_table(incompatible.items())]))
    return compatible


def _get_display_name(spec: str, parsed: Any) -> str:
    if classify_spec(spec) in (
        SpecKind.NAME_WITH_OPTIONS,
        SpecKind.MODEL_FILE,
        SpecKind.PRESCRIBED,
    ):
        return shorten_spec(spec)
    return get_strategy_name(parsed)


def _remove_program_prefix(spec: str) -> str:
    return spec[len(_PROGRAM_PREFIX) :] if spec.lower().startswith(_PROGRAM_PREFIX) else spec


def _add_working_directory_to_path() -> None:
    if "" not in sys.path:
        sys.path.append("")


def _find_module_files(module_name: str) -> list[str]:
    _add_working_directory_to_path()
    with suppress(Exception):  # raised by a parent package; `_import_object` reports it
        module_spec = find_spec(module_name)
        if module_spec and module_spec.origin:
            return [module_spec.origin]
    return []


def _import_object(spec: str) -> Any:
    """Import `module:object`, and instantiate it if it is a class."""
    _add_working_directory_to_path()
    try:
        imported = resolve_name(spec)
        return imported() if isinstance(imported, type) else imported
    except Exception as error:
        raise InputError(f"Cannot load {spec}: {error!r}") from error
