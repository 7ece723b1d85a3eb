"""Process-wide settings, which the command line applies and the library must not."""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
from io import TextIOWrapper
from traceback import walk_stack
from types import FrameType

# With the default threshold, collections during imports and at exit take a third of the time of a
# short command.
_GC_THRESHOLD = 100_000
_INTERRUPT_RETRY_SECONDS = 0.01


def configure_process() -> None:
    """Configure garbage collection, the encoding of standard output, and Ctrl-C."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):  # a legacy code page cannot encode every name
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_interrupt)


def discard_stdout() -> None:
    """Redirect standard output to the null device, so that the flush at exit cannot fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt, or defer it inside LLVM, whose callbacks discard exceptions."""
    modules = (caller.f_globals.get("__name__", "") for caller, _ in walk_stack(frame))
    if not any(module.startswith("llvmlite.binding") for module in modules):
        raise KeyboardInterrupt
    threading.Timer(_INTERRUPT_RETRY_SECONDS, _thread.interrupt_main).start()
