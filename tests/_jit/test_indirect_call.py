import numpy as np
from numba import njit

from counterplay._jit import INLINE_OPTIONS
from counterplay._jit.indirect_call import (
    allocate_state_buffer,
    call_indirect,
    get_function_address,
    pack_state,
    unpack_state,
)


@njit(**INLINE_OPTIONS)
def add_scaled(pointer, index, amount):
    totals, (scale, offset) = unpack_state(pointer)
    totals[index] += scale * amount
    return np.int64(index + offset)


@njit(**INLINE_OPTIONS)
def call_address(address, buffer, index, amount):
    return call_indirect(address, buffer, (index, amount))


def test_indirect_call_passes_arguments_and_updates_the_original_arrays():
    totals = np.zeros(3)
    state = totals, (2.5, 40)
    buffer = allocate_state_buffer(state)
    pack_state(buffer, state)
    address = get_function_address(add_scaled, state, 0, 0.0)
    assert call_address(address, buffer, 2, 4.0) == 42
    assert totals.tolist() == [0, 0, 10]
