"""Values that are sent to workers as bytes, and unpickled only by the task that uses them.

A cluster's scheduler therefore never imports the user's modules, and a worker unpickles each
value once.
"""

import pickle
from functools import cached_property, lru_cache
from typing import Any

import cloudpickle

from counterplay.utils.errors import InputError

_CACHE_SIZE = 512  # two strategies for each match of the largest batch

_unpickle_cached = lru_cache(maxsize=_CACHE_SIZE)(pickle.loads)


class PickledValue[T]:
    """A `value` that is pickled on first use, and whose `name` appears in any pickling error."""

    def __init__(self, value: T, name: str) -> None:
        self.value = value
        self.name = name

    def __getstate__(self) -> dict[str, Any]:
        return {"payload": self.payload, "name": self.name}

    @cached_property
    def payload(self) -> bytes:
        try:
            return cloudpickle.dumps(self.value)
        except Exception as error:
            raise InputError(
                f"Cannot send {self.name} to another process: {error}. Create what cannot be "
                "pickled in start(), or use one job"
            ) from error

    @cached_property
    def value(self) -> T:
        try:
            return _unpickle_cached(self.payload)
        except Exception as error:
            raise InputError(f"A worker cannot load {self.name}: {error!r}") from error
