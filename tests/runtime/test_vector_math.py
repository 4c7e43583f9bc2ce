import re

import numpy as np
import pytest
from numba import njit, types

from s2s import runtime
from s2s.runtime import each, first_lanes, gather, power, ramp, scatter, vector_math, vector_operations

NAMES = ["exp", "log", "log1p", "tanh", "sin", "cos"]
SMALL_ANGLE = 2.0**20  # beyond it the C library takes over
each_function = pytest.mark.parametrize("name", NAMES)
each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def mapped(function, **options):
    @njit(**options)
    def run(x, out):
        for i in range(x.size):
            out[i] = function(x[i])

    def call(x):
        out = np.empty_like(x)
        run(x, out)
        return out

    call.compiled = run
    return call


def arguments(name, dtype):
    """Random bit patterns, the ranges where the function varies, and the neighbours of every special point."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    special = [0, 1, 0.5**0.5, 2**0.5, 0.625, 20, SMALL_ANGLE, np.inf, info.max, info.tiny, info.smallest_subnormal]
    special += [np.log(float(edge)) for edge in (info.max, info.tiny, info.smallest_subnormal)] + [104, 746]
    if name[:3] in ("sin", "cos"):
        multiples = np.arange(int(SMALL_ANGLE / (np.pi / 2)), dtype=np.longdouble) * (2 * np.arctan(np.longdouble(1)))
        closest = np.argsort(abs(multiples.astype(dtype) - multiples) / np.maximum(multiples, 1) ** 0.5)[:5000]
        special += [*multiples[closest], *multiples[:1000], *(multiples[-1000:] - np.pi / 4)]
    with np.errstate(all="ignore"):
        points = np.array(special, dtype)
        parts = [points, np.nextafter(points, dtype(np.inf)), np.nextafter(points, dtype(-np.inf)), [np.nan]]
        parts += [rng.uniform(0, top, 20_000) for top in (1e-3, 1, 2, 20, 110, 750, SMALL_ANGLE)]
        parts += [np.frombuffer(rng.bytes(400_000), dtype), info.tiny * rng.random(1000)]
        x = np.concatenate([np.asarray(part, dtype) for part in parts])
    x = np.concatenate([x, -x])
    return x


def worst_error(name, x, got, *others):
    """In ULP. Infinities, NaN and the signs of zeros must be exact."""
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(*(arg.astype(np.longdouble) for arg in (x, *others)))
        rounded = exact.astype(x.dtype)
        finite, number = np.isfinite(rounded), ~np.isnan(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        np.testing.assert_array_equal(np.signbit(got[number]), np.signbit(rounded[number]))
        np.testing.assert_array_equal(got[exact == 0], 0)
        info = np.finfo(x.dtype)
        exponent = np.maximum(np.frexp(exact[finite])[1] - 1, info.minexp)
        return np.max(abs(got[finite] - exact[finite]) / np.ldexp(np.longdouble(1), exponent - info.nmant))


@each_function
@each_precision
@pytest.mark.parametrize("fused", [True, False])
def test_within_two_ulp(name, dtype, fused, monkeypatch):
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("the reference needs a wider long double")
    monkeypatch.setattr(vector_math, "has_fma", lambda context: fused)
    x = arguments(name, dtype)
    assert worst_error(name, x, mapped(getattr(runtime, name))(x)) < 2


@each_function
@each_precision
def test_the_same_bits_in_scalar_vector_and_fast_math_code(name, dtype):
    function, x = getattr(runtime, name), arguments(name, dtype)
    loop, single = mapped(function), njit(lambda x: function(x))
    got = loop(x)
    np.testing.assert_array_equal(mapped(function, fastmath=True)(x), got)
    np.testing.assert_array_equal([single(value) for value in x[::53]], got[::53])
    if name not in ("sin", "cos"):
        assert re.search(r"fmul <(vscale x )?\d+ x", loop.compiled.inspect_llvm(loop.compiled.signatures[0]))


@each_function
def test_the_twin_agrees(name):
    function = getattr(runtime, name)
    compiled = njit(lambda x: function(x))
    for x in (0.3, -2.0, 0.0, 1000.0, np.inf, np.nan, 3, np.float32(0.7)):
        np.testing.assert_allclose(function(x), compiled(x), rtol=4e-7 if isinstance(x, np.float32) else 1e-15)
    assert type(function(np.float32(1))) is np.float32
    assert compiled.overloads[(types.float32,)].signature.return_type == types.float32


@each_precision
@pytest.mark.parametrize("fused", [True, False])
def test_a_power_is_within_two_ulp_and_the_same_in_lanes(dtype, fused, monkeypatch):
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("the reference needs a wider long double")
    for module in (vector_math, vector_operations):
        monkeypatch.setattr(module, "has_fma", lambda context: fused)

    @njit
    def both(x, y, out):
        for first in range(0, x.size, 8):
            active, i = first_lanes(min(x.size - first, 8)), ramp(first, 1)
            scatter(active, out, each(power, gather(active, x, i), gather(active, y, i)), 0, i)
        for k in range(x.size):
            out[1, k] = power(x[k], y[k])

    rng, x = np.random.default_rng(0), arguments("power", dtype)
    special = [0, -0.0, 1, -1, 2, -3, 0.5, 15.99, 16, 700, np.inf, -np.inf, np.nan]
    for y in rng.uniform(-16, 16, x.size), rng.normal(size=x.size), rng.choice(special, x.size):
        out = np.empty((2, x.size), dtype)
        with np.errstate(all="ignore"):
            both(x * 1, y.astype(dtype), out)  # the product makes a signalling NaN a quiet one
            np.testing.assert_array_equal(*out)
            assert worst_error("power", x * 1, out[0], y.astype(dtype)) < 2
