"""A point that plain Python has picked by comparisons must not reach a derivative, whatever it is mixed with."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar

import s2s
from s2s.host.numeric import speculation, translations

pytestmark = pytest.mark.usefixtures("interpreted")


def halving(a, lo=0.0, hi=4.0):
    while hi - lo > 1e-9:
        mid = (lo + hi) / 2
        lo, hi = (lo, mid) if mid**3 > a else (mid, hi)
    return lo + (hi - lo) / 2


def leaving_early(a):
    lo, hi = 0.0, 4.0
    for _ in range(50):
        mid = (lo + hi) / 2
        if abs(mid**3 - a) < 1e-10:
            break
        if np.sign(mid**3 - a) == np.sign(lo**3 - a):
            lo = mid
        else:
            hi = mid
    return mid


def exceeds(t, a):
    return t**3 > a


def in_proportion(a):
    lo, hi = 0.1, 10.0
    for _ in range(40):
        mid = math.sqrt(lo * hi)
        if exceeds(mid, a):
            hi = mid
        else:
            lo = mid
    return lo


def recursive(a, lo=0.0, hi=5.0):
    mid = (lo + hi) / 2
    return mid if hi - lo < 1e-9 else recursive(a, lo, mid) if mid**3 > a else recursive(a, mid, hi)


def by_steps(a):
    t, step = 0.1, 2.3
    while step > 1e-9:
        t, step = t + (step if t**3 < a else -step), step / 2
    return t


def on_arrays(a):
    lo, hi, targets = np.zeros(3), np.full(3, 4.0), np.full(3, a)
    for _ in range(40):
        mid = (lo + hi) / 2
        below = mid**3 < targets
        lo, hi = np.where(below, mid, lo), np.where(below, hi, mid)
    return lo[0]


def by_masks(a):
    lo, hi = np.zeros(3), np.full(3, 4.0)
    for _ in range(40):
        mid = (lo + hi) / 2
        below = mid**3 < a
        lo[below], hi[~below] = mid[below], mid[~below]
    return hi[2]


def golden(a):
    lo, hi = 0.0, 4.0
    for _ in range(40):
        left, right = hi - 0.618 * (hi - lo), lo + 0.618 * (hi - lo)
        if (left**3 - a) ** 2 < (right**3 - a) ** 2:
            hi = right
        else:
            lo = left
    return lo


def by_scipy(a):
    return minimize_scalar(lambda t: (t**3 - a) ** 2, (0.5, 3.0), method="golden").x


SEARCHES = [halving, lambda a: halving(a, hi=a + 3), leaving_early, in_proportion, recursive, by_steps]
SEARCHES += [on_arrays, by_masks, golden, by_scipy]
MODES = [
    lambda f, a: s2s.grad(f)(a),
    lambda f, a: s2s.grad(f, memory="10MB")(a),
    lambda f, a: s2s.jvp(f, (a,), (1.0,))[1],
    lambda f, a: s2s.jacobian(f)(a),
    lambda f, a: s2s.vjp(f, a)[1](1.0)[0],
    lambda f, a: s2s.autodiff(s2s.Reverse, f, s2s.Active(a))[1][0],
]


def newton(r, a):
    return r - (r**3 - a) / (3 * r * r)


@pytest.mark.parametrize("a", [2.0, 1.0])  # the second is a point that bisection lands on
@pytest.mark.parametrize("search", SEARCHES)
def test_a_point_that_is_mixed_with_active_data_is_refused(search, a):
    for slope in [*MODES, lambda f, a: s2s.hvp(f, (a,), (1.0,))]:
        with pytest.raises(s2s.Error, match=r"(?s)by comparisons.*Newton") as caught:
            slope(lambda a: a * search(a), a)
        assert caught.value.span.file == __file__


@pytest.mark.parametrize("search", SEARCHES)
def test_the_remedy_gives_the_derivative(search):
    for slope in MODES[::2]:
        assert slope(lambda a: newton(s2s.stop_gradient(search(a)), a), 2.0) == pytest.approx(2 ** (-2 / 3) / 3, 1e-6)
        assert slope(lambda a: a * a if search(a) > 1 else a, 2.0) == 4


@pytest.mark.parametrize("search", [*SEARCHES[:6], golden])
def test_a_newton_step_is_enough_in_reverse_mode(search):
    assert s2s.grad(lambda a: newton(search(a), a))(2.0) == pytest.approx(2 ** (-2 / 3) / 3, 1e-6)


def by_thirds(a):
    lo, hi = 0.0, 3.0
    for _ in range(50):
        third = (hi - lo) / 3
        if abs((lo + third) ** 3 - a) < abs((hi - third) ** 3 - a):
            hi -= third
        else:
            lo += third
    return lo


def by_compass(a):
    t, step = 0.1, 1.0
    while step > 1e-9:
        if abs((t + step) ** 3 - a) < abs(t**3 - a):
            t += step
        elif abs((t - step) ** 3 - a) < abs(t**3 - a):
            t -= step
        else:
            step /= 2
    return t


def by_simplex(a):
    return minimize(lambda t: np.exp(t[0]) - a * t[0] + (t[1] - a) ** 2, [0.1, 0.2], method="Nelder-Mead").x[0]


@pytest.mark.parametrize("search", [golden, by_thirds, by_compass, by_simplex])
def test_a_search_in_a_long_loop_is_not_compiled_out_of_sight(search, monkeypatch):
    def total(a):
        return sum(a * search(a + k) for k in range(10))

    monkeypatch.setattr(speculation, "WORTH_COMPILING", 100)
    with pytest.raises(s2s.Error, match="by comparisons"):
        s2s.grad(total)(2.0)


def test_a_compass_search_is_seen_wherever_it_ends():
    for a in np.linspace(1.2, 5, 8):
        with pytest.raises(s2s.Error, match="by comparisons"):
            s2s.vjp(lambda a: a * by_compass(a), a)


def test_recursion_is_no_thin_wrapper():
    with pytest.raises(s2s.Error, match="by comparisons"):
        s2s.grad(lambda a: a + recursive(a))(2.0)


def test_repeated_newton_steps_are_compiled(monkeypatch):
    def roots(a):
        total = 0.0
        for k in range(30):
            t = 1.0 + k % 3
            for _ in range(9):
                t -= (t * t - a - k) / (2 * t)
            total += t
        return total

    monkeypatch.setattr(speculation, "WORTH_COMPILING", 250)
    assert s2s.grad(roots)(2.0) == pytest.approx(sum(0.5 / math.sqrt(2 + k) for k in range(30)))
    assert translations.translation_of(roots, (2.0,)).compiled


def test_a_point_that_is_stored_in_forward_mode():
    def store(out, a):
        out[0] = a * halving(a)

    with pytest.raises(s2s.Error, match="by comparisons"):
        s2s.autodiff(s2s.Forward, store, s2s.Duplicated(np.zeros(1), np.zeros(1)), s2s.Duplicated(2.0, 1.0))


def overshooting(a):
    t = 0.0
    while abs(t - a) > 1e-12:
        t += 1.5 * (a - t)
    return t * t


def backtracking(a):
    t = 0.0
    for _ in range(60):
        step = 1e5
        while (trial := t - step * (t - a)) and (trial - a) ** 2 > (t - a) ** 2:
            step /= 2
        t = trial
    return t * t


def in_a_cell(a):
    lo, hi = 0.0, 4.0
    for _ in range(7):
        mid = (lo + hi) / 2
        lo, hi = (lo, mid) if a < mid else (mid, hi)
    return (a - lo) * 2.6


def in_many_cells(a):
    return sum(in_a_cell(a + shift) for shift in np.random.default_rng(0).uniform(-1.2, 2.6, 100)) / 100


@pytest.mark.parametrize("f", [overshooting, backtracking, in_a_cell, in_many_cells])
def test_other_iterations_are_differentiated(f):
    for slope in MODES:
        assert slope(f, 1.3) == pytest.approx(2.6)
