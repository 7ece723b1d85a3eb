"""Progress reporting. The library reports tasks, and the command line installs a display."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

type Advance = Callable[[int], None]
"""Receives the number of units completed since the previous call."""
type Display = Callable[[str, int | None], AbstractContextManager[Advance]]
"""Shows one task, given its description and its total number of units."""

display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def report_task(description: str, total: int | None) -> Iterator[Advance]:
    """Yield the callback that advances a task of `total` units (None if unknown)."""
    show_task = display.get()
    if show_task is None:
        yield lambda unit_count: None
        return
    with show_task(description, total) as advance:
        yield advance


def track_items[T](items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """Yield `items`, reporting each as one unit of a task."""
    with report_task(description, total) as advance:
        for item in items:
            yield item
            advance(1)
