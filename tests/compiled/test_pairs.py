"""Sums over all pairs, which are halved where their terms are symmetric. The judge is the same text run as Python."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted

PAIRS = """
    def f(x, m):
        total, n = 0.0, m.size
        for i in {outer}(n):
            row = 0.0
            for j in range({span}):
                dx, dy = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1]
                r2 = dx * dx + dy ** 2
                {inside}
            {after}
        return total
"""
GRAVITY = "row += m[j] / math.sqrt(r2 + 0.1)", "total -= 0.5 * m[i] * row"
NEXT, AFTER = "\n" + " " * 16, "\n" + " " * 12
SYMMETRIC = {
    "charges": ("row += m[i] * m[j] / math.sqrt(r2 + 0.1)", "total += 0.5 * row"),
    "one sum": ("total += math.exp(-r2) * (m[i] + m[j])", "pass"),
    "no self": (f"if i == j: continue{NEXT}row += 1 / r2 ** 3", "total += row / n + m[i] ** 2"),
    "cut-off": ("if r2 < 2.0 and j != i: row -= (math.sqrt(r2) - 2.0) ** 2", "total += row"),
    "periodic": (f"dx -= 1.5 * np.rint(dx / 1.5){NEXT}row += math.cos(dx) * dx * dy", "total += row"),
    "any dimension": (f"for k in range(x.shape[1]): r2 += abs(x[i, k] - x[j, k]){NEXT}row += r2 ** 2", "total += row"),
    "rows": ("row += np.exp(-np.sum((x[i] - x[j]) ** 2))", "total += row"),
}
LOPSIDED = {
    "weight": ("row += m[j] / (1 + r2)", "total += row"),
    "other weight": (GRAVITY[0], "total += x[i, 0] * row"),
    "odd": ("row += m[i] * m[j] * math.sin(dx) + r2", "total += row"),
    "half odd": ("row += math.exp(dx) * r2", "total += row"),
    "test": ("if m[j] > 1.0: row += r2", "total += row"),
    "squared row": ("row += r2", "total += row * row"),
    "row as divisor": ("row += 1 + r2", "total += 1 / row"),
    "some rows": ("row += r2", "if m[i] > 1.0: total += row"),
    "some rows kept": ("row += r2", f"more = total + row{AFTER}if m[i] > 1.0: total = more"),
    "fading total": ("row += r2", "total = 0.5 * total + row"),
    "largest row": ("row += r2", "total = max(total, row)"),
    "early end": (f"row += r2{NEXT}if r2 > 4.0: break", "total += row"),
    "write": (f"row += r2{NEXT}x[j, 0] *= 0.99", "total += row"),
    "counter as bound": ("for k in range(j): row += r2", "total += row"),
}


def pairs(inside, after, options="", outer="range", span="n"):
    return jitted(PAIRS.format(inside=inside, after=after, outer=outer, span=span), options)


def points(n=13):
    rng = np.random.default_rng(n)
    return rng.normal(size=(n, 2)), rng.uniform(0.5, 1.5, n)


def is_halved(f, *args):
    return "for j in range(i)" in s2s.source(f, *args, tuned=True)


def check(f, x, m):
    u, v = (np.random.default_rng(1).normal(size=a.shape) for a in (x, m))
    value, (d_x, d_m) = s2s.value_and_grad(f, (0, 1))(x.copy(), m)
    want, above, below = (f.py_func(x + h * u, m + h * v) for h in (0, 1e-7, -1e-7))
    np.testing.assert_allclose(value, want, rtol=1e-12)
    np.testing.assert_allclose(np.sum(d_x * u) + d_m @ v, (above - below) / 2e-7, rtol=1e-5)


@pytest.mark.usefixtures("interpreted")
class TestInterpreted:
    @pytest.mark.parametrize("name", SYMMETRIC)
    def test_symmetric_terms_are_halved(self, name):
        f = pairs(*SYMMETRIC[name])
        assert is_halved(f, *points())
        for n in (0, 1, 2, 13):
            check(f, *points(n))

    @pytest.mark.parametrize("name", LOPSIDED)
    def test_others_are_not(self, name):
        f = pairs(*LOPSIDED[name], "fastmath=True")
        assert not is_halved(f, *points())
        check(f, *points())

    @pytest.mark.parametrize(("options", "halved"), [("", 0), ("fastmath={'contract'}", 0), ("fastmath=True", 1)])
    def test_a_product_is_regrouped_only_under_fastmath(self, options, halved):
        f = pairs(*GRAVITY, options)
        assert is_halved(f, *points()) == halved
        check(f, *points())

    def test_a_shorter_inner_loop_is_left_alone(self):
        check(pairs(*SYMMETRIC["charges"], span="n - 1"), *points())

    def test_the_sign_of_a_zero_is_not_taken_for_symmetric(self):
        f, x = pairs("row += math.atan2(dx * dy, -1.0) * m[i] * m[j]", "total += row"), np.array([[1.0, 0], [1, 2]])
        assert s2s.value_and_grad(f)(x, np.ones(2))[0] == f.py_func(x, np.ones(2)) == 2 * np.pi

    @pytest.mark.parametrize(("term", "weight"), [("m[0]", "1"), ("m[j]", "m[i]")])
    def test_rows_that_multiply_each_other(self, term, weight):
        second = f"other = 0.0{AFTER}for j in range(n): other += {term}{AFTER}total += {weight} * row * other"
        check(pairs(f"row += {term}", second, "fastmath=True"), *points())

    def test_an_infinite_factor(self):
        f, (x, m) = pairs("row += r2", "total += m[0] * row"), points()
        assert s2s.value_and_grad(f)(x, m * np.inf)[0] == np.inf

    def test_a_divisor_that_only_one_order_tests(self):
        f, (x, m) = pairs(f"row += r2{NEXT}if j > i: unused = 1 / m[j]", "total += row"), points()
        m[5] = 0
        with pytest.raises(ZeroDivisionError):
            s2s.grad(f)(x, m)


@pytest.mark.parametrize("span", ["n", "i", "i + 1, n"])
def test_triangles_on_threads(span):
    f, (x, m) = pairs(*GRAVITY, "parallel=True, fastmath=True", "prange", span), points(301)
    gaps = x[:, None] - x
    counted = {"n": np.ones, "i": lambda shape: np.tri(*shape, -1), "i + 1, n": lambda shape: 1 - np.tri(*shape)}[span]
    inverse = (np.sum(gaps**2, -1) + 0.1) ** -0.5
    weights = 0.5 * counted(inverse.shape) * np.outer(m, m)
    value, gradient = s2s.value_and_grad(f)(x, m)
    assert "math.sqrt(" in s2s.source(f, x, m, tuned=True).split("for i in")[0]
    np.testing.assert_allclose(value, -np.sum(weights * inverse))
    np.testing.assert_allclose(gradient, np.einsum("ij,ijk->ik", (weights + weights.T) * inverse**3, gaps))
