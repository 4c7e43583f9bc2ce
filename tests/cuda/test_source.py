"""The source of a kernel's derivative runs as it stands, and says how to launch it."""

import re
import runpy

import numpy as np
from numba import cuda

import s2s
from tests.cuda import conformance, derived
from tests.cuda.test_portable import square as portable_square


def module(text, tmp_path):
    (path := tmp_path / "generated.py").write_text(text)
    return runpy.run_path(str(path))


def test_the_in_place_square_saves_one_array_and_needs_no_atomic(simulator, tmp_path):
    text = s2s.source(conformance.square, np.ones(3))
    assert "d_x[i] *= 2.0 * saved_x[" in text and "atomic" not in text and "saved_x: float64 of shape" in text
    made = module(text, tmp_path)
    x, saved, shadow = np.arange(3.0), cuda.device_array(3), np.ones(3)
    made["square_forward"][1, 3](x, saved)
    made["square_reverse"][1, 3](shadow, saved)
    np.testing.assert_array_equal([x, shadow], [[0, 1, 4], [0, 2, 4]])


def test_what_all_threads_read_is_added_once_for_each_block():
    text = s2s.source(conformance.respond, np.ones(3), np.ones(3), np.ones(2), 1.0, tuned=True)
    assert text.count("= block_sum(") == 3 and "warp" not in text and "shfl" not in text


def test_saved_values_have_the_thread_as_their_last_index():
    text = s2s.source(conformance.grow, np.ones(3), np.ones(3), 0.1)
    assert re.search(r"saved_\w+\[step, \w+", text) and "float64 of shape (lengths[0], x)" in text


def test_a_tile_is_saved_once_and_not_at_each_read():
    text = s2s.source(conformance.multiply, *np.ones((3, 2, 2)))
    assert text.count("this thread's share of the tile") == 2 and "overwritten later" not in text


def test_a_portable_kernel_shows_the_back_end_of_its_arrays(simulator):
    assert "prange" in s2s.source(portable_square, np.ones(3))
    assert "@cuda.jit" in s2s.source(portable_square, cuda.to_device(np.ones(3)), ndrange=3)


def test_tangents_and_device_functions():
    assert "def square_tangent(x, d_x)" in s2s.source(conformance.square, np.ones(3), mode=s2s.Forward)
    assert "@cuda.jit(device=True)\ndef value_and_grad_cube(x)" in s2s.source(derived.cube, 1.0)
