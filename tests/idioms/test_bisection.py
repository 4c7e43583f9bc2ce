"""A root from pure bisection is refused, and every search whose derivative is right is let through."""

import numpy as np
import pytest
from numba import njit

import s2s

A, SLOPE = 2.0, 2.0 ** (-2 / 3) / 3  # of the cube root


@pytest.fixture(autouse=True)
def interpret_generated_code(monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")


@njit
def halving(a):
    lo, hi = 0.0, 5.0
    for _ in range(60):
        mid = 0.5 * (lo + hi)
        if mid**3 > a:
            hi = mid
        else:
            lo = mid
    return mid


@njit
def leaving_early(a):
    lo, hi = 0.0, a
    while hi - lo > 1e-13:
        mid = lo + (hi - lo) / 2
        if mid**3 == a:
            return mid
        lo, hi = (mid, hi) if mid**3 < a else (lo, mid)
    return (lo + hi) / 2


@njit
def without_branches(a):
    lo, hi, x = 0.0, 5.0, 1.0
    while abs(x**3 - a) > 1e-12:
        below = x**3 <= a
        lo = lo + (x - lo) * below
        hi = hi + (x - hi) * (not below)
        x = (hi + lo) / 2
    return 1 - a / x


@njit
def by_width(a):
    lo, width = 0.0, 5.0
    for _ in range(100):
        width *= 0.5
        mid = lo + width
        if mid**3 <= a:
            lo = mid
        if width < 1e-13:
            break
    return mid


@njit
def geometric_series(a):
    total, term = 0.0, a
    while term > 1e-15:
        term *= 0.5
        total += term
    return total


@njit
def series_that_breaks(a):
    total, term = 0.0, a
    for _ in range(100):
        term *= 0.5
        if term < 1e-15:
            break
        total += term
    return total


@njit
def fill(a, out):
    for i in range(out.size):
        out[i] = halving(a + i)


@njit
def through_memory(a):
    out = np.empty(2)
    fill(a, out)
    return a * out.sum()


@njit
def newton(a):
    x = halving(a)
    return x - (x**3 - a) / (3 * x * x)


@njit
def polish(x, a):
    for _ in range(2):
        step = (x**3 - a) / (3 * x * x)
        x -= step
    return x


@njit
def newton_in_a_callee(a):
    return polish(leaving_early(a), a)


@njit
def stopped_then_newton(a):
    x = s2s.stop_gradient(halving(a))
    return x - (x**3 - a) / (3 * x * x)


def newton_in_python(a):
    x = halving(s2s.stop_gradient(a))
    return x - (x**3 - a) / (3 * x * x)


@njit
def secant(a):
    lo, hi = 0.0, 5.0
    while hi - lo > 1e-7:
        mid = (lo + hi) / 2
        if mid**3 > a:
            hi = mid
        else:
            lo = mid
    below, above = lo**3 - a, hi**3 - a
    return (lo * above - hi * below) / (above - below)


@njit
def hybrid(a):
    lo, hi, x = 0.0, 5.0, 0.1
    while abs(x**3 - a) > 1e-13:
        if x**3 > a:
            hi = x
        else:
            lo = x
        x -= (x**3 - a) / (3 * x * x)
        if not lo < x < hi:
            x = (lo + hi) / 2
    return x


@njit
def stopped(a):
    return a * s2s.stop_gradient(halving(a))


@njit
def of_constants(a):
    return a * halving(2.0)


@njit
def only_steering(a):
    return a * a if halving(a) > 1 else a


@njit
def few_steps(a):
    lo, hi = 0.0, 4.0
    for _ in range(3):
        mid = (lo + hi) / 2
        if mid**3 > a:
            hi = mid
        else:
            lo = mid
    return a * lo


@njit
def among_integers(a):
    lo, hi = 0, 100
    while hi - lo > 1:
        mid = (lo + hi) // 2
        if 0.3 * mid > a:
            hi = mid
        else:
            lo = mid
    return a * lo


@njit
def pooling(a):
    x, y = a, 3 * a
    for _ in range(50):
        if x < y:
            x = y = (x + y) / 2
    return x


@njit
def with_aux(a):
    return a * a, halving(a)


MODES = [lambda f: s2s.grad(f)(A), lambda f: s2s.jvp(f, (A,), (1.0,))[1], lambda f: s2s.vjp(f, A)[1](1.0)[0]]


@pytest.mark.parametrize(
    "f", [halving, leaving_early, by_width, without_branches, through_memory, lambda a: a * halving(a)]
)
def test_pure_bisection_is_refused(f):
    for slope in MODES:
        with pytest.raises(s2s.Error, match=r"(?s)by bisection.*Newton.*defvjp") as caught:
            slope(f)
        assert caught.value.span.file == __file__ and caught.value.span.text.startswith(("for _ in", "while"))


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        *((f, SLOPE) for f in (newton, newton_in_a_callee, stopped_then_newton, newton_in_python, secant, hybrid)),
        *((f, A ** (1 / 3)) for f in (stopped, of_constants)),
        (only_steering, 4.0),
        (few_steps, 1.0),
        (among_integers, 6.0),
        (pooling, 2.0),
        (geometric_series, 1.0),
        (series_that_breaks, 1.0),
    ],
)
def test_other_searches_are_differentiated(f, expected):
    for slope in MODES:
        assert slope(f) == pytest.approx(expected, rel=1e-6)


def test_a_root_may_be_auxiliary():
    assert s2s.grad(with_aux, has_aux=True)(A)[0] == 4.0


def test_a_rule_gives_the_motion():
    solve = njit(halving.py_func)
    s2s.defvjp(solve, njit(lambda a: (a ** (1 / 3), a)), njit(lambda a, g: (g * a ** (-2 / 3) / 3,)))
    assert s2s.grad(njit(lambda a: 2 * solve(a)))(A) == pytest.approx(2 * SLOPE)
