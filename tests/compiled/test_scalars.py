"""Walks the table of scalar partials, against finite differences of the function as Python runs it."""

import builtins
import cmath
import itertools
import math
import operator

import numpy as np
import pytest
from numba import types

import s2s
from s2s.ir.builder import scalar_result
from s2s.rules.scalars import PARTIALS
from tests.support.modules import jitted

REAL_POINTS = [(0.37, 1.63, 0.8), (1.42, 0.55, 0.3), (-0.61, 0.83, 1.1)]
COMPLEX_POINTS = [(0.37 + 0.52j, 1.63 - 0.4j, 0.5j), (-1.42 - 0.3j, 0.55 + 0.2j, 1 + 0j)]
LIBRARIES = (math, cmath, np, operator, builtins)


def label(function):
    return f"{getattr(function, '__module__', 'numpy')}.{function.__name__}"


def signatures(function):
    """Points for each kind of argument that Numba compiles the function for."""
    arity = len(PARTIALS[function].partials)
    for first, points in ((types.float64, REAL_POINTS), (types.complex128, COMPLEX_POINTS)):
        for rest in dict.fromkeys((first, types.int64 if arity > 1 else first)):
            if scalar_result(function, first, *[rest] * (arity - 1)) is not None:
                yield [
                    (*np.array(p)[: arity if rest is first else 1], *[2] * (arity - 1) * (rest is not first))
                    for p in points
                ]


FUNCTIONS = [f for f in PARTIALS if any(getattr(m, f.__name__, None) is f for m in LIBRARIES) and any(signatures(f))]


@pytest.mark.parametrize(
    "function", [pytest.param(f, marks=[pytest.mark.slow] * (k % 8 > 0)) for k, f in enumerate(FUNCTIONS)], ids=label
)
def test_the_partials_of(function, interpreted):
    names = ", ".join("xyz"[: len(PARTIALS[function].partials)])
    loss = jitted(f"def loss({names}):\n    return (function({names}) * (1 - 0.5j)).real\n", function=function)
    checked = 0
    for args in itertools.chain.from_iterable(signatures(function)):
        try:
            with np.errstate(all="raise"):
                function(*args)
        except (ValueError, FloatingPointError, TypeError):  # outside its domain
            continue
        argnums = tuple(k for k, arg in enumerate(args) if not isinstance(arg, int))
        for k, got in zip(argnums, s2s.grad(loss, argnums)(*args), strict=True):

            def slope(h, k=k, args=args):
                return (
                    loss.py_func(*args[:k], args[k] + h, *args[k + 1 :])
                    - loss.py_func(*args[:k], args[k] - h, *args[k + 1 :])
                ) / 2e-6

            want = slope(1e-6) + (1j * slope(1e-6j) if isinstance(args[k], complex) else 0)
            assert got == pytest.approx(want, rel=1e-6, abs=1e-8), (args, k)
            checked += 1
    assert checked


@pytest.mark.parametrize(
    ("body", "at", "want"),
    [
        ("abs(x)", 0.0, 0.0),
        ("math.sqrt(x) ** 2", 0.0, 0.0),
        ("x ** 0 + x ** 2", 0.0, 0.0),
        ("x if x > 1 else 2 * x", 1.0, 2.0),
        ("max(x, 1.0) + min(x, 1.0)", 1.0, 2.0),
        ("np.where(np.full(1, x) > 0, np.sqrt(np.full(1, x)), x)[0]", -1.0, 1.0),
        ("math.sqrt(x)", 0.0, math.inf),
    ],
)
def test_kinks_follow_the_conventions(body, at, want, interpreted):
    assert s2s.grad(jitted(f"def f(x):\n    return {body}\n"))(at) == want


def test_single_precision_stays_single():
    gradient = s2s.grad(jitted("def f(x, a):\n    return np.sum(np.sin(x) * a) * 2.0\n"), (0, 1))
    d_x, d_a = gradient(np.float32([0.5, 1]), np.float32(3))
    assert (d_x.dtype, type(d_a)) == (np.float32, np.float32)
    np.testing.assert_allclose(d_x, 6 * np.cos([0.5, 1]), rtol=1e-6)
