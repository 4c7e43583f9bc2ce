"""Where Numba's meaning is not NumPy's or Python's, the derivative is that of Numba's."""

import numpy as np
import pytest
from numba import float64
from numba.extending import overload

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slopes

X = np.array([0.5, 1.5, 2.5, -1.0])


def agree(f, *rest):
    value, gradient = s2s.value_and_grad(f)(X, *rest)
    np.testing.assert_allclose(value, f(X, *rest))
    np.testing.assert_allclose(gradient, slopes(lambda x: f(x, *rest), X), rtol=1e-6, atol=1e-6)


@pytest.mark.slow
def test_a_chain_of_array_operators_wraps_round_only_where_it_is_stored():
    f = jitted("""
        def f(x, a, b, n):
            chained = ((x > 0) + (x > 1) + (a + b) // 2 + (a + b > 250) + n * n / 1e9) * x
            truths, wrapped = (x > 0) + (x > 1), a + b
            return np.sum(chained + (truths + wrapped) * x + (a + b) * (x if n[0] else -x)) + np.sum(a + b) * x[0]
    """)
    agree(f, np.uint8([200, 100, 3, 0]), np.uint8([100, 200, 5, 1]), np.int32([100_000, 3, -7, 0]))


@pytest.mark.slow
def test_a_division_by_zero_in_a_parallel_loop_raises_only_in_a_callee():
    text = """
        def f(x, y):
            total = 0.0
            for i in prange(x.size):
                total += x[i] * min(QUOTIENT, 3.0)
            return total
    """
    y, inverse = np.array([1.0, 0.0, 2.0, 0.25]), jitted("def inverse(v):\n    return 1 / v\n")
    agree(jitted(text.replace("QUOTIENT", "1 / y[i]"), "parallel=True"), y)
    with pytest.raises(ZeroDivisionError):
        s2s.grad(jitted(text.replace("QUOTIENT", "inverse(y[i])"), "parallel=True", inverse=inverse))(X, y)


def test_an_inlined_function_takes_the_error_model_of_its_caller(interpreted):
    inverse = jitted("def inverse(v):\n    return 1 / v\n", "inline='always', error_model='python'")
    f = jitted("def f(x, v):\n    return x[0] * min(inverse(v), 3.0)\n", "error_model='numpy'", inverse=inverse)
    agree(f, 0.0)


@pytest.mark.slow
def test_weights_and_bounds_are_broadcast(interpreted):
    f = jitted("""
        def f(x, m):
            return np.average(m, weights=x) + np.sum(np.clip(x[None], m / 9, 2.0, np.empty_like(m)))
    """)
    agree(f, np.arange(1.0, 13.0).reshape(3, 4))


def test_a_ufunc_reads_what_it_has_just_written_to_out(interpreted):
    f = jitted("""
        def f(x):
            y, z = x.copy(), x.copy()
            np.multiply(y[:-1], y[1:], y[1:])
            np.multiply(z[:-1] + 1, z[1:], z[1:])
            return y[3] + z[3]
    """)
    agree(f)


def test_an_overload_is_chosen_by_its_target(interpreted):
    def power(x): ...

    overload(power, target="gpu")(lambda x: lambda x: x**4)
    overload(power)(lambda x: lambda x: x**3)
    overload(power, target="cpu")(lambda x: lambda x: x**2)
    agree(jitted("def f(x):\n    return power(x[1])\n", power=power))


def test_an_overload_with_a_signature_is_not_passed_over(interpreted):
    def power(x): ...

    overload(power)(lambda x: (float64(float64), lambda x: x**2))
    overload(power)(lambda x: lambda x: x**3)
    with pytest.raises(s2s.Error, match="power"):
        s2s.grad(jitted("def f(x):\n    return power(x[1])\n", power=power))(X)


def test_a_users_overload_of_a_function_of_numpy_is_followed(interpreted):
    @overload(np.vdot)  # Numba's own takes two arguments
    def scaled(a, b, scale):
        def product(a, b, scale):
            return scale * np.sum(a * b)

        return product

    agree(jitted("def f(x):\n    return np.vdot(x, x, x[0])\n"))


def test_a_sum_has_the_dtype_that_it_is_given(interpreted):
    f = jitted("def f(x, a):\n    return x[0] * np.sum(x > 0, dtype=np.bool_) + x[1] * np.sum(a, dtype=np.uint8)\n")
    agree(f, np.uint8([200, 100]))


def test_a_list_in_the_place_of_an_array_is_named():
    f = jitted("def f(x):\n    total = 0.0\n    for i in range(x.size):\n        total += x[i]\n    return total\n")
    with pytest.raises(s2s.Error, match="list, which has no attribute `size`"):
        s2s.grad(f)([1.0, 2.0])
