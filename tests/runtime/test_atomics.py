import numba
import numpy as np
import pytest
from numba import njit

from s2s.runtime import atomic_add, atomic_take, run_chunks


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128, np.int32, np.uint8])
def test_add_then_take(jit, dtype):
    @jit
    def run(array, index, value):
        atomic_add(array, index, value)
        return atomic_take(array, index)

    base = np.arange(24).astype(dtype).reshape(4, 6)
    expected = base.copy()
    value = 2 + 3j if base.dtype.kind == "c" else 2
    assert run(base[::-1, ::2], (np.uint8(1), -1), value) == 16 + value
    expected[2, 4] = 0
    np.testing.assert_array_equal(base, expected)


def test_forms_of_index(jit):
    @jit
    def run(point, line, columns):
        atomic_add(point, (), 1)
        atomic_add(line, -2, 2)
        atomic_add(line, (np.uint64(2),), 3)
        atomic_add(columns, (0, np.int8(-1)), 4)

    point, line, columns = np.zeros(()), np.zeros(3), np.zeros((2, 3), order="F")
    run(point, line, columns)
    assert (point, line.tolist(), columns.tolist()) == (1, [0, 2, 3], [[0, 0, 4], [0, 0, 0]])


def test_each_unit_is_taken_once():
    @njit
    def chunk(k, cell, taken):
        for _ in range(20_000):
            atomic_add(cell, 0, 1)
            taken[k] += atomic_take(cell, 0)

    cell, taken = np.zeros(1), np.zeros(4)
    njit(lambda cell, taken: run_chunks(chunk, 4, cell, taken))(cell, taken)
    assert (taken.sum(), cell[0]) == (80_000, 0)


def test_bad_targets():
    add = njit(boundscheck=True)(lambda array: atomic_add(array, 3, 1.0))
    with pytest.raises(IndexError):
        add(np.zeros(3))
    for array in (np.zeros((4, 4)), np.broadcast_to(0.0, 4)):
        with pytest.raises(numba.TypingError):
            add(array)
