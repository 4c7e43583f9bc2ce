"""Sums kept in registers, sums of the same terms, and products fused with sums. The answers are closed forms."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted

pytestmark = pytest.mark.usefixtures("interpreted")

FIELD = """
    def f(points, out):
        for i in range(out.shape[0]):
            for k in range(points.shape[0]):
                x, y = points[k]
                out[i, 0] += x * y
                out[i, {}] += {}
        return np.sum(out * out)
"""
PARTIAL_SUM = """
    def f(x, out):
        for j in range(x.size):
            out[0] += 1.0 / x[j]
        return out[0]
"""
DRY_CELLS = """
    def f(h, u):
        total = 0.0
        for i in range(h.size):
            c = math.sqrt(h[i])
            total += 0.3 * ((u[i] + c) * 0.1 + (u[i] - c) * 0.1) + h[i]
        return total
"""
SHARES = """
    def f(w, p):
        total, s = p.sum(), 0.0
        for i in range(p.size):
            s += w[i] * (p[i] / total)
        return s * s
"""
EXACT_PRODUCT = """
    def f(x, y):
        total = 0.0
        for i in range(x.size):
            total += x[i] * x[i] - y[i]
        return total
"""


def tuned(f, *args):
    return s2s.source(f, *args, tuned=True)


def test_elements_that_a_loop_only_adds_to():
    f, points, out = jitted(FIELD.format(1, "x")), np.random.default_rng(0).normal(size=(11, 2)), np.ones((3, 2))
    x, y = points.T
    first, second = 1 + x @ y, 1 + x.sum()
    assert "out_sum" in tuned(f, points, out)
    np.testing.assert_allclose(s2s.grad(f)(points, out), 6 * np.column_stack([first * y + second, first * x]))
    np.testing.assert_allclose(out, [[first, second]] * 3)


@pytest.mark.parametrize(("column", "term", "total"), [(-2, "x", 22.0), (1, "out[i, 0]", 14.0)])
def test_an_element_that_the_loop_meets_otherwise_stays_in_memory(column, term, total):
    f, out = jitted(FIELD.format(column, term)), np.zeros((1, 2))
    s2s.grad(f)(np.array([[1.0, 2.0], [3.0, 4.0], [4.0, 0.0]]), out)
    assert out.tolist() == [[total, 0.0 if column < 0 else 2.0 + 14.0 + 14.0]]


def test_a_check_that_leaves_its_loop_fails_only_if_the_loop_runs():
    gradient = s2s.grad(jitted(FIELD.format(1, "x")))
    assert gradient(np.ones((0, 3)), np.ones((2, 2))).shape == (0, 3)
    assert not gradient(np.ones((4, 3)), np.ones((0, 2))).any()
    with pytest.raises(ValueError):  # noqa: PT011 - Numba's has no message
        gradient(np.ones((4, 3)), np.ones((2, 2)))


@pytest.mark.parametrize("start", [0.0, 2.5])
def test_an_adjoint_that_sums_the_terms_of_the_primal(start):
    f = jitted(f"""
        def f(x, shift):
            total = {start}
            for i in range(x.size):
                total += np.exp(x[i] - shift)
            return total
    """)
    x = np.random.default_rng(0).normal(size=19)
    value, slope = s2s.value_and_grad(f, 1)(x, 0.5)
    assert (value, slope) == pytest.approx((start + np.exp(x - 0.5).sum(), -np.exp(x - 0.5).sum()))


@pytest.mark.parametrize(
    ("options", "fuses"),
    [("", False), ("fastmath={'arcp'}", False), ("fastmath={'contract'}", True), ("fastmath=True", True)],
)
def test_the_user_s_product_is_fused_only_where_fastmath_allows(options, fuses):
    assert ("fma" in tuned(jitted(EXACT_PRODUCT, options), np.ones(3), np.ones(3))) == fuses


def test_a_product_that_decides_a_branch_is_never_fused():
    f = jitted(
        """
        def f(x, y):
            total = 0.0
            for i in range(x.size):
                if x[i] * x[i] - y[i] > 0:
                    total += x[i]
            return total
        """,
        "fastmath=True",
    )
    assert "fma" not in tuned(f, np.ones(3), np.ones(3))


def test_an_element_has_its_terms_so_far_when_the_loop_raises():
    f, out = jitted(PARTIAL_SUM), np.zeros(1)
    with pytest.raises(ZeroDivisionError):
        s2s.grad(f)(np.array([1.0, 2.0, 0.0]), out)
    assert out[0] == 1.5


def test_adjoints_that_cancel_stay_zero_before_an_infinite_partial():
    f, h = jitted(DRY_CELLS), np.zeros(11)
    assert "fma" not in tuned(f, h, h + 0.1)
    assert s2s.grad(f)(h, h + 0.1).tolist() == [1.0] * 11


def test_a_quotient_is_computed_again_though_the_reciprocal_would_overflow():
    f, p = jitted(SHARES), np.array([1e-310, 3e-310])
    np.testing.assert_allclose(s2s.grad(f, (0, 1))(np.ones(2), p)[0], [0.5, 1.5])
