"""A digest of everything that defines a strategy, by which a checkpoint detects edits.

The digest covers the graph of objects reachable from the strategy: attributes, containers,
closures, default arguments, classes, and the globals that the user's functions refer to. It is
the same in every process for an unchanged strategy. Where that cannot be established it differs,
which only costs replayed matches.
"""

import hashlib
import os
import random
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from counterplay.adapters.subprocess_player import Program
from counterplay.core.games import BaseGame
from counterplay.models.model import Model
from counterplay.utils.errors import InputError

_SCALAR_TYPES = frozenset({type(None), bool, int, float, complex, str})
# A global generator's state differs in every process, and does not define a strategy.
_GENERATOR_TYPES = random.Random, np.random.Generator, np.random.RandomState
_PICKLE_PROTOCOL = 4  # the last that never reduces data to out-of-band buffers


def compute_fingerprints(strategies: Sequence[object], game: BaseGame) -> list[str]:
    """Return a hexadecimal digest of each strategy, as it plays `game`."""
    hasher = _ObjectHasher(game)
    return [hasher.compute_digest(strategy) for strategy in strategies]


class _ObjectHasher:
    """Hashes object graphs, reading each source file once."""

    def __init__(self, game: BaseGame) -> None:
        self.game = game
        self.hash_source = cache(_hash_source)

    def compute_digest(self, root: object) -> str:
        digest = hashlib.sha256()
        # Holding each visited object prevents the reuse of its id.
        visited: dict[int, tuple[int, object]] = {}
        stack = [root]
        while stack:
            value = stack.pop()
            if isinstance(value, bytes):
                token = hashlib.sha256(value).hexdigest()
            elif type(value) in _SCALAR_TYPES:
                token = hex(value) if type(value) is int else ascii(value)
            elif id(value) in visited:
                token = f"reference {visited[id(value)][0]}"
            else:
                if type(value) is not tuple:  # whether equal tuples are one object is unspecified
                    visited[id(value)] = len(visited), value
                children = self.list_children(value)
                stack.extend(children)
                token = f"{type(value).__name__} of {len(children)}"
            digest.update(f"{token}\n".encode())
        return digest.hexdigest()

    def list_children(self, value: Any) -> list[Any]:
        """Return the objects that define `value`."""
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)  # the order of iteration differs between processes
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        match value:
            case np.ndarray() if not value.dtype.hasobject:
                return [str(value.dtype), *value.shape, value.tobytes()]
            case Model():
                return [type(value), *_iter_model_tables(value, self.game)]
            case Program():
                file_stats = [os.stat(word) for word in value.command if os.path.isfile(word)]
                return [value.command, [(stat.st_size, stat.st_mtime_ns) for stat in file_stats]]
            case FunctionType():
                source = self.hash_source(value.__globals__.get("__file__"))
                return [source, *_iter_function_children(value)]
            case CodeType():
                return [value.co_code, value.co_consts, value.co_names]
            case MethodType():
                return [value.__func__, value.__self__]
            case partial():
                return [value.func, value.args, value.keywords]
            case property():
                return [value.fget]
            case staticmethod() | classmethod():
                return [value.__func__]
            case ModuleType():
                return [value.__name__, self.hash_source(vars(value).get("__file__"))]
            case type():
                module = sys.modules.get(value.__module__)
                source = self.hash_source(getattr(module, "__file__", None))
                members = [] if _is_library_module(module) else _list_class_members(value)
                return [value.__qualname__, source, *value.__bases__, *members]
        return _list_instance_children(value)


def _hash_source(path: str | None) -> bytes | None:
    if path and path.endswith(".py"):
        with suppress(OSError):  # a module in an archive has no file
            return hashlib.sha256(Path(path).read_bytes()).digest()
    return None


@cache
def _get_library_prefixes() -> tuple[str, ...]:
    directories = [
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("platstdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    ]
    return tuple(os.path.join(directory, "") for directory in directories)


def _is_library_file(path: str | None) -> bool:
    """Return whether `path` is installed code, whose globals and class members are not followed."""
    return path is not None and path.startswith(_get_library_prefixes())


def _is_library_module(module: ModuleType | None) -> bool:
    if module is None:
        return False
    is_builtin = module.__name__ in sys.builtin_module_names
    return is_builtin or _is_library_file(vars(module).get("__file__"))


def _iter_model_tables(model: Model, game: BaseGame) -> Iterator[object]:
    for seat in range(game.n_seats):
        with suppress(InputError):  # the model cannot play in this seat
            machine = model.to_seated_machine(game, seat)
            yield repr(machine.projection)
            # Bytes, because whether the seats share an array depends on what is cached.
            for table in (machine.opening, machine.outputs, machine.successors, machine.chances):
                yield f"{table.shape}".encode() + table.tobytes()


def _iter_function_children(function: FunctionType) -> Iterator[object]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable is not assigned yet
            yield cell.cell_contents
    if not _is_library_file(function.__globals__.get("__file__")):
        yield from _iter_referenced_globals(function)


def _iter_referenced_globals(function: FunctionType) -> Iterator[object]:
    """Yield the globals that `function` names, including attributes of the user's modules."""
    names = list(_iter_code_names(function.__code__))
    namespaces = [function.__globals__]
    for namespace in namespaces:  # grows as modules are found
        for value in (namespace[name] for name in names if name in namespace):
            if isinstance(value, ModuleType):
                is_listed = any(vars(value) is listed for listed in namespaces)
                if not is_listed and not _is_library_module(value):
                    namespaces.append(vars(value))
            if not _is_random_generator(value):
                yield value


def _is_random_generator(value: object) -> bool:
    owner = value.__self__ if isinstance(value, MethodType | BuiltinMethodType) else value
    return isinstance(owner, _GENERATOR_TYPES)


def _iter_code_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_names(constant)


def _list_class_members(cls: type) -> list[tuple[str, object]]:
    """Return the methods and class attributes, without the interpreter's bookkeeping."""
    return [
        (name, member)
        for name, member in vars(cls).items()
        if not name.startswith("__") or callable(member)
    ]


def _list_instance_children(instance: Any) -> list[Any]:
    """Return the class of `instance`, and its contents according to the pickle protocol."""
    cls = type(instance)
    attributes = getattr(instance, "__dict__", {})
    if "__wrapped__" in attributes and _is_library_module(sys.modules.get(cls.__module__)):
        # A decorator such as lru_cache or njit: the rest is its cache.
        return [cls, attributes["__wrapped__"]]
    try:
        reduced = instance.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception:  # it is a resource, such as a lock or a connection
        return [cls, _drop_cached_properties(cls, attributes)]
    if isinstance(reduced, str):  # the name of a global
        return [cls, reduced]
    constructor, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):
        state = _drop_cached_properties(cls, state)
    return [cls, constructor, arguments, state, *(items or ()), *(pairs or ())]


def _drop_cached_properties(cls: type, attributes: dict[Any, Any]) -> dict[Any, Any]:
    """Return `attributes` without the derived values that are present only once used."""
    return {
        name: value
        for name, value in attributes.items()
        if not isinstance(getattr(cls, str(name), None), cached_property)
    }
