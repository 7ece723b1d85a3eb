"""Function-pointer calls on packed state, for players too large to inline into the match loop.

Numba optimizes a callee again inside every caller, and unboxes every array of an argument on each
call from Python. For a player of many arrays, that would cost seconds of compilation for each type
of opponent, and most of the time of a round. Its state is therefore packed into a buffer once, and
its methods are called by address.

Numba's public alternatives are too slow. With the adaptive agent in a `structref`, direct calls
compile the agent again, for 4 s, with each type of opponent. First-class functions avoid that, but
they are experimental, and each call from Python types and unboxes them anew: a match of 200 rounds
takes 45% longer, and a long one 10%.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np
from numba import njit, typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.core.registry import cpu_target

from counterplay._jit import DISPATCHER_OPTIONS, INLINE_OPTIONS, jit_inline
from counterplay._jit.simd import define_intrinsic
from counterplay.utils.arrays import Ints

_INTERNAL_OPTIONS: Any = (
    DISPATCHER_OPTIONS | INLINE_OPTIONS | {"no_cpython_wrapper": True, "fastmath": True}
)
_types_by_fingerprint: dict[tuple[type, bytes], Any] = {}


def jit_internal[F: Callable[..., Any]](function: F) -> F:
    """Compile like `jit_inline`, for compiled callers only and with `fastmath`.

    All values must be finite, and sums may be reordered.
    """
    return cast(F, njit(**_INTERNAL_OPTIONS)(function))


def get_function_address(
    function: Callable[..., np.int64], state: object, *arguments: object
) -> int:
    """Return the address in this process of the compiled `function`, for `call_indirect`.

    It is specialized for a pointer to the type of `state`, followed by the types of `arguments`.
    """
    return _compile_function(function, _get_type(state), _get_type(arguments))


@cache
def _compile_function(dispatcher: Any, state_type: Any, argument_types: Any) -> int:
    signature = (types.CPointer(state_type), *argument_types)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def allocate_state_buffer(state: object) -> Ints:
    """Return a buffer into which `pack_state` can copy any value of the type of `state`."""
    return np.zeros(_count_words(_get_type(state)), dtype=np.int64)


@cache
def _count_words(state_type: Any) -> int:
    context = cpu_target.target_context
    byte_count = context.get_abi_sizeof(context.get_data_type(state_type))
    return byte_count // np.dtype(np.int64).itemsize + 1


def _get_type(value: Any) -> Any:
    """Return `typeof(value)`, cached by the fingerprint on which Numba's own dispatch relies."""
    key = type(value), compute_fingerprint(value)
    if key not in _types_by_fingerprint:
        _types_by_fingerprint[key] = typeof(value)
    return _types_by_fingerprint[key]


@jit_inline
def pack_state(buffer: Ints, state: object) -> None:
    """Copy the tuple `state` into `buffer`. The caller must keep the arrays in `state` alive."""
    _store_state(buffer, state)


def _get_data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


@define_intrinsic
def _store_state(typing_context: Any, buffer: Any, state: Any) -> Any:
    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = _get_data_pointer(context, builder, buffer, values[0])
        pointer = builder.bitcast(data, context.get_data_type(state).as_pointer())
        context.pack_value(builder, state, values[1], pointer)

    return types.void(buffer, state), emit_ir


@define_intrinsic
def unpack_state(typing_context: Any, pointer: Any) -> Any:
    """Return the state that `pack_state` stored at `pointer`."""

    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.unpack_value(builder, pointer.dtype, values[0])

    return pointer.dtype(pointer), emit_ir


@define_intrinsic
def call_indirect(typing_context: Any, address: Any, buffer: Any, arguments: Any) -> Any:
    """Return the integer `function(pointer to buffer, *arguments)` for the one at `address`."""

    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        argument_types = (types.CPointer(buffer.dtype), *arguments)
        function_type = convention.get_function_type(types.int64, argument_types)
        function = builder.inttoptr(values[0], function_type.as_pointer())
        pointer = _get_data_pointer(context, builder, buffer, values[1])
        argument_values = (pointer, *cgutils.unpack_tuple(builder, values[2]))
        _, result = convention.call_function(
            builder, function, types.int64, argument_types, argument_values
        )
        return result

    return types.int64(address, buffer, arguments), emit_ir
