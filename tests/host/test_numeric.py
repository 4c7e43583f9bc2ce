"""Plain loops that are compiled must keep Python's meaning."""

import collections
import dataclasses
import math

import numpy as np
import pytest
from numba import njit

import s2s
from s2s.host.numeric import speculation, translations

pytestmark = pytest.mark.slow

RATE = 0.5
X = np.array([0.3, 1.1, 0.7, 1.6])


@pytest.fixture(autouse=True)
def compile_at_once(monkeypatch):
    monkeypatch.setattr(speculation, "WORTH_COMPILING", 1)


def is_compiled(f):
    return any(t.text and t.compiled is not None for t in translations._translations.get(id(f.__code__), ()))


def derivative(f, x, *rest):
    value, pullback = s2s.vjp(f, x, *rest, argnums=0)
    return value, pullback(1.0)[0]


def force(x, softness=0.1):
    return -math.sin(x) / (softness + x * x)


def pendulum(x, steps):
    v = 0
    for _ in range(steps):
        x, v = x + RATE * v, v + RATE * force(x)
    return x


def test_scalar_loop_reads_its_globals_at_each_call(check, monkeypatch):
    check(lambda x: pendulum(x, 5), 0.7, order=0)
    monkeypatch.setitem(globals(), "RATE", 0.25)
    check(lambda x: pendulum(x, 5), 0.7, order=0)
    assert is_compiled(pendulum)


@dataclasses.dataclass
class Rod:
    u: np.ndarray
    settings: dict

    def run(self):
        total = 0.0
        for _ in range(self.settings["steps"]):
            self.u[1:] *= self.u[:-1]
            self.u[1:] = self.u[:-1]
            for i, value in enumerate(self.u):
                total += max(value, 0.5) * self.settings["k"] ** i
        return total, self.u * 2


def test_overlap_is_copied_as_in_numpy(check):
    check(lambda u, k: Rod(u, {"steps": 2, "k": k}).run(), X, 0.9, order=0)
    assert is_compiled(Rod.run)


def risky(x, n, shift):
    total, factorial = 0.0, 1
    for i in range(n):
        factorial *= i + 1
        x[0] += 1
        total += math.sqrt(x[i] + shift) / factorial
    return total


def test_errors_and_large_integers_are_python_s():
    derivative(risky, np.ones(4), 4, 0.0)
    assert is_compiled(risky)
    x = np.ones(4)
    with pytest.raises(IndexError):
        derivative(risky, x, 5, 0.0)
    assert x[0] == 6
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        derivative(risky, np.ones(4), 4, -9.0)
    value, slope = derivative(risky, np.ones(25), 25, 0.0)
    assert value == risky(np.ones(25), 25, 0.0)
    assert slope[24] == pytest.approx(0.5 / math.factorial(25), rel=1e-12, abs=0)


def test_what_might_differ_is_recorded(check):
    def single(x):
        total = 0.0  # Python's, and then a single
        for value in x:
            total += value * 2.0
        return total

    def unbound(x):
        for i in range(0):
            last = x * i
        return last

    assert type(derivative(single, X.astype(np.float32))[0]) is np.float32
    with pytest.raises(UnboundLocalError):
        derivative(unbound, 1.0)
    assert not is_compiled(single) and not is_compiled(unbound)


WEIGHTS = [0.5, 2, -1.5]


class Spring:
    k = 2.0

    def force(self, y, damping=None):
        return np.array([y[1], -self.k * y[0] if damping is None else -damping * y[1]])


def integrated(x, spring):
    y, history = np.zeros(2, dtype=float) + x[:2], []
    for weight in reversed(WEIGHTS):
        y = y + 0.1 * weight * (spring.force(y) + spring.force(y, damping=x[2]))
        history.append(np.linalg.norm(y))
    return np.array(history)


def series(x):
    a, b, c, _ = x

    def term(i):
        return (-1) ** i * a * i / (i * i) + (b > c) * math.pow(b, 2) * (i & 1)

    partial = [0.0] * 3
    for k in range(3):
        partial[k] = partial[k - 1] * c + sum(a / (i * i) for i in range(1, 300_000, 99_991) if i != k)
        partial[k] += term(k + 99_991)
    return sum(partial) + np.sum(np.where(x > 1, np.roll(x, 1), 0.0))


def test_lists_methods_and_nested_functions(check):
    check(lambda x: (integrated(x, Spring()), series(x)), X, order=0)
    assert is_compiled(integrated) and is_compiled(series)


def test_a_list_is_read_at_each_call_and_may_be_active(check, monkeypatch):
    def f(x):
        monkeypatch.setitem(globals(), "WEIGHTS", list(x))
        return integrated(X, Spring())

    check(f, X, order=0)


def test_powers_of_integers_are_python_s():
    def f(t, base, n):
        for i in range(n):
            t = t + t * base**i / 1e20 + t * 2 ** (3 - i)
        return t

    for base, n in [(-1, 3), (7, 30)]:
        assert derivative(f, 1.0, base, n)[1] == pytest.approx(f(1.0, base, n))
    assert is_compiled(f)


def test_names_that_a_translation_uses_are_free(monkeypatch):
    def f(times, power, input_0, own_times=3):
        small = whole = 0.0
        for narrow in range(power):
            finite, max = math.sin(times), narrow * narrow
            small += finite * max + sum(times * len for len in (1.0, 2.0))
            whole += min(input_0, times) * own_times
        return small + whole

    monkeypatch.setenv("S2S_DISABLE_JIT", "1")
    assert derivative(f, 0.5, 3, 2.0) == pytest.approx((f(0.5, 3, 2.0), 5 * math.cos(0.5) + 18))
    assert is_compiled(f)


def bump(a):
    a[0] *= a[1]
    return a[0]


def weighed(a, b):
    return a * b * b


def keywords_in_another_order(x):
    return sum(weighed(b=x[0], a=bump(x)) for _ in range(2))


def integer_in_a_float_s_place(x):
    n, total = 1, 0.0
    for i in range(38):
        n = n * 3 if i < 50 else 0.5
        total += x[0] * (n % 7)
    return total


def integer_against_a_float(x):
    return sum(x[i] if 2**53 + i > 2.0**53 else 0.0 for i in range(2))


def python_s_power_first(x):
    t = -8.0
    for i in range(3):
        t = x[i] * abs(t**0.5)
    return t


@pytest.mark.parametrize(
    "f", [keywords_in_another_order, integer_in_a_float_s_place, integer_against_a_float, python_s_power_first]
)
def test_order_and_digits_are_python_s(f, check, monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")
    check(f, X, order=0)


Medium = collections.namedtuple("Medium", "rate gains")


@njit
def advance(new, old, medium, shift=0.5):
    for i in range(new.size):
        new[i] = np.sin(old[i - 1]) * medium.gains[i] * medium.rate + shift
    return np.float32(new[0] > 9)


@njit
def doubled(a):
    a *= 2
    return a[::-1]


def stepped(u, medium, probe):
    v, total = np.zeros_like(u), 0.0
    for weight in (1, 0.5, 2):
        total += advance(v, u, medium) + weight * v[probe]
        u, v = v, u
    return total, u * 3 + doubled(u)


def test_a_loop_round_jitted_calls_is_compiled(check):
    check(lambda u, gains: stepped(u, Medium(0.7, gains), (1,)), X, X[::-1].copy(), order=0)
    assert is_compiled(stepped)


def test_singles_are_promoted_as_in_numpy():
    def f(x, k):
        y, z = np.full((2, *x.shape), 0.1, dtype=x.dtype), np.zeros(4)
        for value in x:
            y[0] += 0.3 * x**2 / k + np.maximum(value, 1)
            z += y[0] * z[0] + value * 0.1
        return y * k, z * x, np.mean(y), y[0, 0] * z[0], x[1] * 0.1

    x = X.astype(np.float32)
    (value, pullback), expected = s2s.vjp(f, x, 0.7, argnums=0), f(x, 0.7)
    assert is_compiled(f) and [part.dtype for part in value] == [part.dtype for part in expected]
    for ours, theirs in zip(value, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    slope = pullback((None, None, np.float32(8), None, None))[0]
    np.testing.assert_allclose(slope, 4 * (0.6 * x / 0.7 + (x > 1)), rtol=1e-5)


@njit
def noisy(a):
    a *= np.random.random()


@njit
def flattening(a):
    a.ravel()[0] = a[0, 1] ** 2


@njit
def typed_by(n):
    return np.full(1, n)[0]


def test_a_call_that_would_differ_in_compiled_code_is_not_translated():
    def draws(x):
        for _ in range(2):
            noisy(x)

    def sees_layout(x):
        for _ in range(2):
            flattening(x[1:, :])

    def passes_an_integer_first(x):
        t = 0
        for _ in range(2):
            t += x[0, 0] + typed_by(t)

    for f in (draws, sees_layout, passes_an_integer_first):
        assert translations.translation_of(f, (np.ones((2, 2)),)) is None


@njit
def positive(a, k):
    if a[k] < 0:
        raise ValueError("negative")
    a[k] *= a[k]


def test_a_jitted_call_that_raises_has_its_effects_once(monkeypatch):
    def f(x):
        for k in range(x.size):
            positive(x, k)
        return x.sum()

    monkeypatch.setenv("S2S_DISABLE_JIT", "1")
    np.testing.assert_allclose(s2s.grad(f)(X.copy()), 2 * X)
    x = np.array([3.0, -1.0])
    with pytest.raises(ValueError, match="negative"):
        s2s.grad(f)(x)
    assert is_compiled(f) and list(x) == [9, -1] and not positive.overloads
