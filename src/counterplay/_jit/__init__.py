"""Numba's configuration. Every use of Numba's private API is in this package.

`jit_inline` compiles code that runs in every round: inlined, and without reference counting, which
would cost ten times the round itself. Such a function cannot allocate, and an array that a kernel
returned to it would leak, so it takes output buffers. `jit_kernel` compiles everything else.
Neither checks bounds, so callers validate first.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import njit
from numba.core import event
from numba.extending import overload

from counterplay._jit.cache import Cache

# An option that is not set is inherited from the first caller, and so would depend on the order
# of compilation.
_ARITHMETIC_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False}
INLINE_OPTIONS: Any = _ARITHMETIC_OPTIONS | {"forceinline": True, "_nrt": False}
# No function is used as a C callback, and the wrapper for that slows compilation.
DISPATCHER_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}


def _make_cached_dispatcher[F: Callable[..., Any]](function: F, **options: Any) -> F:
    dispatcher: Any = njit(**DISPATCHER_OPTIONS, **options)(function)
    dispatcher._cache = Cache(function)
    return cast(F, dispatcher)


def jit_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` to be inlined into its callers. It must neither allocate nor raise."""
    return _make_cached_dispatcher(function, **INLINE_OPTIONS)


def jit_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` with reference counting, so that it may allocate."""
    return _make_cached_dispatcher(function, _nrt=True, **_ARITHMETIC_OPTIONS)


def jit_method[F: Callable[..., Any]](function: F) -> F:
    """Make compiled calls of `function(state, ...)` call the NamedTuple's method of that name."""

    def resolve_method(state_type: Any, *_: Any) -> Any:
        return getattr(state_type.instance_class, function.__name__).py_func

    resolve_method.__wrapped__ = function  # type: ignore[attr-defined]
    overload(function, jit_options=INLINE_OPTIONS, strict=False)(resolve_method)
    return function


class _FirstCompileListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self.callback = callback
        self.has_fired = False

    def on_start(self, compile_event: event.Event) -> None:
        # Numba's own helpers compile in a few milliseconds on every run, and do not count.
        module_name = compile_event.data["dispatcher"].__module__
        if not self.has_fired and module_name.startswith("counterplay"):
            self.has_fired = True
            self.callback()

    def on_end(self, compile_event: event.Event) -> None:
        pass


def register_first_compile_callback(callback: Callable[[], None]) -> None:
    """Call `callback` once, when the first function that is not in the cache starts to compile."""
    event.register("numba:compile", _FirstCompileListener(callback))
