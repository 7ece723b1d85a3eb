"""Installation hints for optional libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

from counterplay.utils.errors import InputError


class MissingExtraError(InputError, ImportError):
    """An ImportError that the command line reports without a traceback."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a ModuleNotFoundError in the block to a MissingExtraError that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. Run: pip install 'counterplay[{extra}]'"
        ) from error
