import numpy as np
from numba import njit

from counterplay._jit.simd import (
    LANES,
    allocate_padded,
    load_vector,
    make_zero_vector,
    multiply_add,
    store_vector,
    sum_lanes,
)


@njit
def multiply_and_sum(weights, matrix, product):
    total = 0.0
    for start in range(0, matrix.shape[1], LANES):
        vector = make_zero_vector()
        for i in range(len(weights)):
            vector = multiply_add(weights[i], load_vector(matrix[i], start), vector)
        store_vector(product, start, vector)
        total += sum_lanes(vector)
    return total


def test_vector_matrix_product_equals_numpy():
    weights = np.array([1.0, -2.0, 4.0])
    matrix = allocate_padded(3, 11)
    matrix[:, :11] = np.arange(33).reshape(3, 11)
    product = allocate_padded(11)
    assert multiply_and_sum(weights, matrix, product) == (weights @ matrix).sum()
    assert np.array_equal(product, weights @ matrix)


def test_padded_rows_are_whole_aligned_vectors():
    array = allocate_padded(3, LANES + 1)
    assert array.shape == (3, 2 * LANES)
    assert array.ctypes.data % (LANES * array.itemsize) == 0
