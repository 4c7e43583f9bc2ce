import re

import numpy as np
import pytest
from numba import njit, types

from s2s.runtime import add_any_order, nonzero, scale, select, unsigned


@pytest.mark.parametrize("decorate", [lambda f: f, njit, njit(fastmath=True)])
def test_scale_is_zero_where_the_adjoint_is(decorate):
    run = decorate(lambda d, p: scale(d, p))
    for d, p in [(0.0, np.inf), (-0.0, np.nan), (0, np.inf), (0j, complex(np.nan, np.inf)), (0.0, complex(np.inf, 1))]:
        assert run(d, p) == 0
    for d, p in [(2.0, 3.0), (2.0, np.inf), (2j, 1 + 3j), (2, 3), (2.0, 1j), (1j, 2.0)]:
        assert run(d, p) == d * p
    assert np.isnan(run(np.nan, 0.0))


def test_scale_has_the_type_of_the_product():
    ours, plain = njit(lambda d, p: scale(d, p)), njit(lambda d, p: d * p)
    f32, f64, c64 = types.float32, types.float64, types.complex64
    for kinds in [(f32, f32), (f32, f64), (f32, types.int64), (f32, c64), (c64, f64), (types.boolean, f32)]:
        ours.compile(kinds), plain.compile(kinds)
        assert ours.overloads[kinds].signature == plain.overloads[kinds].signature


def test_select(jit):
    run = jit(lambda c, a, b: select(c, a, b))
    for a, b in [(1.5, np.inf), (1, 2), (1j, 2 + 0j), (False, True)]:
        assert (run(True, a, b), run(False, a, b)) == (a, b)
    assert (run(2, 1.0, 3.0), run(0, 1.0, 3.0)) == (1, 3)


@pytest.mark.parametrize("value", [3, 0.5, np.float32(2), 1j, True])
def test_nonzero(jit, value):
    run = jit(lambda x: nonzero(x))
    assert run(value) == value
    with pytest.raises(ZeroDivisionError, match="^division by zero$"):
        run(type(value)(0))


def test_add_any_order_and_unsigned(jit):
    run = jit(lambda x, i: add_any_order(x[unsigned(i)], x[0]))
    assert run(np.array([1.0, 2.0]), 1) == 3
    assert run(np.array([1j, 2.0]), np.int8(1)) == 2 + 1j


def test_a_strict_reduction_vectorises():
    @njit
    def total(d, p, start):
        result = 0.0
        for i in range(start, d.size):
            result = add_any_order(result, scale(d[unsigned(i)], select(p[unsigned(i)] > 0, p[unsigned(i)], 1.0)))
        return result

    assert total(np.arange(100.0), np.full(100, 2.0), 0) == 9900
    assert re.search(r"fadd reassoc nsz <(vscale x )?\d+ x double>", total.inspect_llvm(total.signatures[0]))
