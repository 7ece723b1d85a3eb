"""Terminal output. Results go to standard output, and diagnostics to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import msgspec

from counterplay.utils import progress
from counterplay.utils.text_format import escape_control_characters

# A bar for a shorter task would only flicker.
_PROGRESS_DELAY_SECONDS = 0.5


def print_output(*lines: str) -> None:
    """Print `lines` to standard output, escaping control characters from users' files."""
    print(escape_control_characters("\n".join(lines)))


def print_warning(text: str) -> None:
    """Print `text` to standard error, escaping control characters from users' files."""
    print(escape_control_characters(text), file=sys.stderr)


def print_json(document: object) -> None:
    """Print `document` as JSON. NumPy values are converted, and non-finite numbers become null."""
    encoded = msgspec.json.encode(document, enc_hook=lambda value: value.tolist())
    print(msgspec.json.format(encoded.decode(), indent=2))


@contextmanager
def show_progress() -> Iterator[None]:
    """Announce compilation, and show progress bars if standard error is a terminal."""
    from counterplay._jit import register_first_compile_callback

    register_first_compile_callback(
        lambda: print_warning("Compiling for this machine. Only the first run waits for this.")
    )
    with progress.display.set(_show_progress_bar if sys.stderr.isatty() else None):
        yield


@contextmanager
def _show_progress_bar(description: str, total: int | None) -> Iterator[progress.Advance]:
    from rich.console import Console
    from rich.progress import Progress

    start_time = monotonic()
    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(description, total=total)

    def advance_bar(unit_count: int) -> None:
        bar.advance(task, unit_count)
        if not bar.live.is_started and monotonic() > start_time + _PROGRESS_DELAY_SECONDS:
            bar.start()

    try:
        with progress.display.set(None):  # nested tasks have no bar
            yield advance_bar
    finally:
        if bar.live.is_started:
            bar.stop()
