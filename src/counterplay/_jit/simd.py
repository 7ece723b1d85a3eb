"""Vectors of eight floats, for kernels on matrices too small for LLVM to vectorize well.

Rows padded to a multiple of LANES let one compiled kernel serve every number of states. LLVM
maps the vectors onto whatever registers the processor has.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from counterplay.utils.arrays import Floats

LANES = 8
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def define_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Apply Numba's `intrinsic`, typed so that callers may omit the typing context."""
    return extending.intrinsic(definition)


def allocate_padded(*shape: int) -> Floats:
    """Return zeros whose last axis is padded to whole vectors, aligned to a cache line."""
    padded_shape = (*shape[:-1], math.ceil(shape[-1] / LANES) * LANES)
    size = math.prod(padded_shape)
    buffer = np.zeros(size + LANES)
    offset = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[offset : offset + size].reshape(padded_shape)


class VectorType(types.Type):
    """Numba's type for a vector of LANES floats."""

    def __init__(self) -> None:
        super().__init__(name="Vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, _LLVM_VECTOR)  # type: ignore[no-untyped-call]


def _get_vector_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    row = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(row.data, [args[1]]), _LLVM_VECTOR.as_pointer())


@define_intrinsic
def load_vector(typing_context: Any, row: Any, start: Any) -> Any:
    """Return `row[start : start + LANES]` as a vector."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_vector_pointer(context, builder, signature, args)
        return builder.load(pointer, align=8, typ=_LLVM_VECTOR)

    return VectorType()(row, types.intp), emit_ir


@define_intrinsic
def store_vector(typing_context: Any, row: Any, start: Any, vector: Any) -> Any:
    """Set `row[start : start + LANES]` to `vector`."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _get_vector_pointer(context, builder, signature, args), align=8)

    return types.void(row, types.intp, vector), emit_ir


@define_intrinsic
def make_zero_vector(typing_context: Any) -> Any:
    """Return a vector of zeros."""
    return VectorType()(), lambda *_: ir.Constant(_LLVM_VECTOR, None)


@define_intrinsic
def multiply_add(typing_context: Any, factor: Any, vector: Any, addend: Any) -> Any:
    """Return `factor * vector + addend` for a scalar `factor`, fused where the CPU allows."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = builder.insert_element(
            ir.Constant(_LLVM_VECTOR, None), args[0], cgutils.int32_t(0)
        )
        broadcast_mask = ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None)
        product = builder.fmul(
            builder.shuffle_vector(scalar, scalar, broadcast_mask), args[1], flags=["contract"]
        )
        return builder.fadd(product, args[2], flags=["contract"])

    return vector(types.float64, vector, addend), emit_ir


@define_intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    """Return the pairwise sum of the elements of `vector`."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for stride in (4, 2, 1):
            swap_mask = ir.Constant(
                ir.VectorType(cgutils.int32_t, LANES), [i ^ stride for i in range(LANES)]
            )
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swap_mask))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return types.float64(vector), emit_ir
