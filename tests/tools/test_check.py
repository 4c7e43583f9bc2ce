import math
from collections import namedtuple

import numpy as np
import pytest
from numba import njit

import s2s

pytestmark = pytest.mark.usefixtures("interpreted")
X = np.linspace(0.5, 2.0, 5)


def with_rule(f, gradient):
    def ruled(x):
        return f(x)

    s2s.defvjp(ruled, lambda x: (f(x), np.copy(x)), lambda x, d: ((d * gradient(x)).astype(x.dtype),))
    return ruled


def cubes(x):
    return np.sum(x**3)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (cubes, X),
        (cubes, X * 1e-30),
        (cubes, X * 1e30),
        (cubes, np.zeros(3)),
        (cubes, np.linspace(-1, 1, 3000).astype("f4")),
        (lambda x: np.sum(np.sin(1e5 * x)), X),
        (lambda x: np.sum(np.log(x)), np.array([1e-9, 1.0, 1e3])),
        (lambda x: (x + 1) ** 2, 1e-20),
        (lambda x: math.sin(x), 1.7e9),
        (lambda x: 1e8 + np.sum(x * x), X),
        (lambda x: np.sum(x.astype("f4") ** 2) + x[0], X),
        (lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), np.ones(4)),
        (lambda x: abs(x - 1.0), 1.00001),
        (lambda x: np.sum(np.abs(x * x + 1j)), X + 0.5j),
        (lambda x: math.sqrt(x) ** 0 + x * math.exp(x), 1e-300),
        (lambda x: np.sum(np.maximum(x, 0) ** 2), np.random.default_rng(0).normal(size=5000)),
    ],
)
def test_a_right_gradient_passes_at_any_scale(f, x):
    report = s2s.check_grad(f, x)
    assert repr(report).startswith("ok") and not report.kinks and "rounding hides" not in repr(report)


@pytest.mark.parametrize(
    ("dtype", "size", "fault"), [("f8", 5, 1e-4), ("f4", 5, 1e-2), ("f8", 60, 1e-3), ("f8", 20_000, 0.1)]
)
@pytest.mark.slow
def test_the_worst_entry_is_named(dtype, size, fault, monkeypatch):
    monkeypatch.setattr("s2s.tools.check.comparison._SEARCH_SECONDS", 0 if size > 100 else math.inf)
    wrong = np.ones(size)
    wrong[size // 2 + 1] += fault
    with pytest.raises(s2s.Error, match=rf"(?s)worst entry is x\[{size // 2 + 1}\].*a rule is wrong"):
        s2s.check_grad(with_rule(cubes, lambda x: 3 * x**2 * wrong), np.linspace(1, 2, size).astype(dtype))


@pytest.mark.slow
def test_float32_with_a_signature():
    @njit("f4(f4[:])")
    def f(x):
        return np.sum(np.exp(x))

    assert s2s.check_grad(f, X.astype("f4")).error < 1e-2
    with pytest.raises(AssertionError):
        s2s.check_grad(with_rule(f, lambda x: 1.05 * np.exp(x)), X.astype("f4"))


def test_a_kink_is_told_from_a_wrong_rule():
    x = np.array([1.0, 0.0, -2.0])
    assert s2s.check_grad(lambda x: np.sum(np.abs(x)), x).kinks == ["x[1]"]
    assert s2s.check_grad(lambda x: np.sum(np.maximum(x, 0)), np.arange(-20.0, 30)).kinks == ["x[20]"]
    assert s2s.check_grad(lambda x: math.floor(x) + x, 2.0).kinks == ["x"]
    with pytest.raises(s2s.Error, match="a rule is wrong"):  # right at the kink, and nowhere near it
        s2s.check_grad(with_rule(lambda x: np.sum(np.abs(x)), np.zeros_like), np.zeros(1))
    with pytest.raises(s2s.Error, match="only these exact values"):
        s2s.check_grad(lambda x: 0.0 if x == 0 else math.sin(x), 0.0)


def test_entries_of_trees_are_named():
    pair = namedtuple("Pair", "count w")

    def f(k, p):
        w = p["layer"].w
        return k * np.sum(w) + s2s.stop_gradient(w[1, 0].imag)

    with pytest.raises(s2s.Error, match=r"p\['layer'\]\.w\[1, 0\]\.imag"):
        s2s.check_grad(lambda k, p: f(k, p).real, 2.0, {"layer": pair(3, np.ones((2, 2), complex))}, argnums=(0, 1))


def test_inputs_streams_and_output_are_untouched(capsys):
    def f(x, work, rng):
        print("called")
        work += x * np.random.rand() * rng.normal()
        x *= work
        return x.sum()

    x, work, rng = X.copy(), np.ones(5), np.random.default_rng(0)
    np.random.seed(1)
    s2s.check_grad(f, x, work, rng)
    assert (x == X).all() and (work == 1).all() and capsys.readouterr().out == ""
    assert rng.normal() == np.random.default_rng(0).normal() and np.random.rand() == np.random.RandomState(1).rand()


@pytest.mark.slow
def test_compiled_draws_repeat(compiled):
    f, seed = njit(lambda x: x * x * np.random.randn()), njit(lambda: np.random.seed(3))
    seed()
    wanted = f(1.0), f(1.0)
    seed()
    first = f(1.0)
    s2s.check_grad(f, 2.0)
    assert (first, f(1.0)) == wanted


def test_a_function_that_returns_no_scalar():
    def step(out, x):
        out[:] = x * s2s.stop_gradient(x)

    assert s2s.check_grad(lambda x, a: (a * x, np.sin(x)), X, 2.0).arguments == ("x", "a")
    with pytest.raises(s2s.Error, match=r"worst entry is x\["):
        s2s.check_grad(step, np.zeros(5), X)


def test_what_cannot_be_checked_does_not_pass():
    calls = []
    with pytest.raises(s2s.Error, match="different values"):
        s2s.check_grad(lambda x: calls.append(0) or x * len(calls), 1.0)
    with pytest.raises(s2s.Error, match="too noisy"):
        s2s.check_grad(lambda x: 1e20 + x, 1.0)
    with pytest.raises(s2s.Error, match="no floats"):
        s2s.check_grad(lambda n: 1.0 * n, 3)


SINGULAR = """
    def distance(a, b):
        return np.sqrt(a * a + b * b + 0.0) + 0.0

    def f(x):
        best = np.inf
        unused = np.log(x[1] - 9.0)
        for i in range(x.size):
            best = min(best, x[i])
        y = np.log(x[0])
        z = np.sqrt(x[1])
        return 2 * y * y + z + best + distance(x[0], x[1]) + (unused if x[0] > 99 else 0.0)
"""


@pytest.mark.parametrize("jitted", ["", "f"])
@pytest.mark.parametrize(
    ("x", "line", "cause"),
    [
        ([1.0, 0.0], 13, "its derivative is not"),
        ([-1.0, 1.0], 12, "value is not finite"),
        ([1.0, np.nan], None, "already holds"),
    ],
)
@pytest.mark.slow
def test_the_line_where_a_nan_arose(model, jitted, x, line, cause):
    module = model(SINGULAR)
    if jitted:
        module.distance, module.f = njit(module.distance), njit(module.f)
    with pytest.raises(s2s.Error, match=cause) as caught:
        s2s.check_grad(module.f, np.array(x))
    assert caught.value.span.file == module.__file__ and line in (None, caught.value.span.line)


@pytest.mark.parametrize("caller", ["root", "host", "inside"])
@pytest.mark.slow
def test_a_nan_in_a_callee_or_between_sweeps(model, caller):
    module = model("""
        @njit(parallel=True)
        def root(out, x):
            for i in prange(x.size):
                y = 2 * x[i]
                out[i] = np.sqrt(y)

        def host(out, x):
            root(out, x + 0.0)
            return np.sum(3 * out)

        inside = njit(host)
    """)
    with pytest.raises(s2s.Error, match=r"inf at x\[1\]") as caught:
        s2s.check_grad(getattr(module, caller), np.ones(2), np.array([1.0, 0.0]), argnums=1)
    assert caught.value.span.line == 8
