"""Plain loops that are compiled must keep Python's meaning."""

import dataclasses
import math

import numpy as np
import pytest

import s2s
from s2s.host.numeric import speculation

pytestmark = pytest.mark.slow

RATE = 0.5
X = np.array([0.3, 1.1, 0.7, 1.6])


@pytest.fixture(autouse=True)
def compile_at_once(monkeypatch):
    monkeypatch.setattr(speculation, "WORTH_COMPILING", 1)


def is_compiled(f):
    return any(t.text and t.compiled is not None for t in speculation._translations.get(id(f.__code__), ()))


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
    with pytest.raises(ValueError, match="domain"):
        derivative(risky, np.ones(4), 4, -9.0)
    value, slope = derivative(risky, np.ones(25), 25, 0.0)
    assert value == risky(np.ones(25), 25, 0.0)
    assert slope[24] == pytest.approx(0.5 / math.factorial(25), rel=1e-12, abs=0)


def test_what_might_differ_is_recorded(check):
    def single(x):
        total = np.float32(0)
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
