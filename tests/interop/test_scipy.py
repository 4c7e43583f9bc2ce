import numpy as np
import pytest
from numba import njit
from scipy import integrate, optimize
from scipy.sparse.linalg import lsqr

import s2s

pytestmark = pytest.mark.usefixtures("interpreted")


@njit
def valley(x, steepness):
    """Rosenbrock's function, which leaves nonsense in its argument."""
    total = 0.0
    for i in range(x.size - 1):
        total += steepness * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    x[:] = 1e6
    return total


@njit
def residuals(p, t, measured):
    p[1] = -p[1]
    return p[0] * np.exp(p[1] * t) - measured


T = np.linspace(0, 2, 9)
MEASURED = 3 * np.exp(-0.7 * T)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "CG", "TNC", "SLSQP"])
def test_minimize_with_a_gradient(method):
    start = np.zeros(3)
    found = optimize.minimize(s2s.value_and_grad(valley), start, (5.0,), method, jac=True, tol=1e-10)
    assert np.allclose(found.x, 1, atol=1e-4) and not start.any()


@pytest.mark.parametrize("method", ["Newton-CG", "trust-ncg", "trust-krylov", "trust-constr", "trust-exact"])
def test_minimize_with_second_order(method):
    second = {"hess": s2s.hessian(valley)} if method == "trust-exact" else {"hessp": s2s.hessp(valley)}
    found = optimize.minimize(s2s.value_and_grad(valley), np.zeros(3), (5.0,), method, jac=True, tol=1e-9, **second)
    assert np.allclose(found.x, 1, atol=1e-5)


def test_hessp_equals_scipys_own():
    x, p = np.array([0.5, -1.0, 2.0]), [1, 2, 3]
    assert np.allclose(s2s.hessp(valley)(x, p, 100.0), optimize.rosen_hess_prod(x, np.array(p)))
    with pytest.raises(s2s.Error, match="2 entries"):
        s2s.hessp(valley)(x, p[:2], 100.0)


@pytest.mark.parametrize("jacobian", [s2s.jacobian, s2s.jacobian_operator])
def test_least_squares(jacobian):
    def plain(p, t, measured):
        return residuals.py_func(p.copy(), t, measured)

    found = optimize.least_squares(plain, [1.0, 0.1], jacobian(residuals), args=(T, MEASURED))
    assert np.allclose(found.x, [3, 0.7], atol=1e-6)


def test_the_operator_is_the_jacobian_and_runs_the_function_once():
    calls, p = [], np.array([2.0, 0.5])

    def counted(p):
        calls.append(None)
        return residuals(p, T, MEASURED)

    operator = s2s.jacobian_operator(counted)(p)
    exact = np.column_stack([np.exp(-0.5 * T), -2 * T * np.exp(-0.5 * T)])
    assert np.allclose(operator @ np.eye(2, dtype=int), exact) and np.allclose(operator.T @ (1j * T), 1j * T @ exact)
    assert np.allclose(lsqr(operator, T)[0], np.linalg.lstsq(exact, T)[0])
    assert len(calls) == 1 and list(p) == [2, 0.5]
    with pytest.raises(s2s.Error, match="complex"):
        s2s.jacobian_operator(np.fft.fft)(p)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_solve_ivp(method):
    def stiff(t, y, rate):
        return np.array([-rate * (y[0] - y[1] ** 2) - 2 * y[1] ** 2, -y[1]])

    jacobian = s2s.jacobian(stiff, argnums=1)
    found = integrate.solve_ivp(stiff, (0, 1), [1.0, 1.0], method, args=(1e4,), jac=jacobian, rtol=1e-7, atol=1e-9)
    assert found.njev and np.allclose(found.y[:, -1], np.exp([-2, -1]), rtol=1e-5)
