"""Names for exported players.

Axelrod identifies a player by `str(player)` in Moran processes and result files, and by
`player.name` in its cache of deterministic matches. Different strategies must differ in both.
"""

import dataclasses
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cloudpickle

from counterplay.core.named_games import game
from counterplay.core.player import get_strategy_name
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.utils.errors import InputError

PD_VIEW = game("pd").get_view(0)
_DIGEST_LENGTH = 16
_SUFFIX_LENGTH = 10
"""Hexadecimal digits in a name: a collision needs about a million strategies of that name."""

_fingerprint_by_name: dict[str, str] = {}
"""The first strategy that was exported under each name in this process."""


class NamedPlayerMixin:
    """Replaces Axelrod's default `repr`, which lists every constructor argument."""

    def set_names(self, display_name: str, cache_key: str) -> None:
        self.display_name = display_name
        self.name = f"{display_name} {cache_key}"

    def __repr__(self) -> str:
        return self.display_name


def assign_name(strategy: object, **entrant_options: object) -> str:
    """Return a name that `strategy` shares only with equal strategies, within this process.

    The name includes scalar options that differ from their defaults, as Axelrod's names do. If a
    different strategy, or different `entrant_options`, had that name first, a digest is appended.
    """
    name = get_strategy_name(strategy)
    options = ", ".join(_format_options(strategy))
    if options:
        name = f"{name}: {options}"
    fingerprint = _compute_digest(_compute_fingerprint(strategy), sorted(entrant_options.items()))
    if _fingerprint_by_name.setdefault(name, fingerprint) == fingerprint:
        return name
    return f"{name} [{fingerprint[:_SUFFIX_LENGTH]}]"


def compute_table_digest(machine: Machine) -> str:
    """Return a digest of the probabilities and transitions of `machine`."""
    tables = machine.opening, machine.outputs, *machine.branches
    return _compute_digest(*(table.tobytes() for table in tables), tables[-1].shape)


def _format_options(strategy: object) -> Iterator[str]:
    """Yield "name=value" for each non-default scalar field of `strategy` and what it wraps."""
    for field, value in _iterate_fields(strategy):
        if hasattr(value, "start"):
            yield from _format_options(value)
        elif (
            isinstance(value, int | float | str)
            and field.default not in (dataclasses.MISSING, value)
            and field.name != "name"
        ):
            yield f"{field.name}={value}"


def _iterate_fields(value: object) -> Iterator[tuple[dataclasses.Field[Any], Any]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Model):
        for field in dataclasses.fields(value):
            yield field, getattr(value, field.name, None)


def _compute_fingerprint(value: object) -> str:
    """Return a digest of the contents of `value`, or of its identity if it cannot be pickled."""
    if isinstance(value, Model):
        with suppress(InputError):  # A strategy may hold a model of some other game.
            return compute_table_digest(value.to_machine(PD_VIEW))
    # Field by field, because an instance's dictionary may also hold caches.
    fields = [_compute_fingerprint(field_value) for _, field_value in _iterate_fields(value)]
    if fields:
        return _compute_digest(_compute_fingerprint(type(value)), fields)
    try:
        return _compute_digest(cloudpickle.dumps(value))
    except Exception:  # A user's __reduce__ may raise anything.
        return _compute_digest(id(value))


def _compute_digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:_DIGEST_LENGTH]
