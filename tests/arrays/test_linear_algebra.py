"""The points at which the textbook rules fail, and the calls that raise."""

import numpy as np
import pytest
from numba import njit, prange
from numpy.testing import assert_allclose

import s2s
from tests.arrays.harness import check, jitted

pytestmark = pytest.mark.usefixtures("interpreted")

RNG = np.random.default_rng(0)
ROTATION = np.linalg.qr(RNG.normal(size=(4, 4)))[0]
REPEATED = ROTATION @ np.diag([1.0, 2.0, 2.0, 5.0]) @ ROTATION.T


def of_a(expression):
    return jitted(f"def loss(a):\n    return {expression}\n")


@pytest.mark.slow
@pytest.mark.parametrize("rank", [3, 2, 0])
def test_det_of_a_singular_matrix(rank):
    a = RNG.integers(-2, 3, (4, rank)) @ RNG.integers(-2, 3, (rank, 4)) * 1.0
    loss = of_a("np.linalg.det(a)")
    check(loss, loss.py_func, (a,), (0,), ("reverse", "forward", "hvp"))


@pytest.mark.parametrize("a", [REPEATED, np.eye(4)])
@pytest.mark.parametrize(
    "expression",
    ["np.sum(np.sin(np.linalg.eigvalsh(a)))", "np.sum(np.linalg.svd(a)[1] ** 3)", "np.sum(np.linalg.eigh(a)[0] ** 2)"],
)
def test_repeated_values(expression, a):
    loss = of_a(expression)
    check(loss, loss.py_func, (a,), (0,), ("reverse", "forward"))


@pytest.mark.slow
def test_second_derivative_at_repeated_eigenvalues():
    loss = of_a("np.sum(np.sin(np.linalg.eigvalsh(a)))")
    check(loss, loss.py_func, (REPEATED,), (0,), ("hvp",))


@pytest.mark.slow
@pytest.mark.parametrize("vectors", ["np.linalg.eigh(a)[1]", "np.linalg.svd(a)[0]"])
def test_only_the_vectors_of_a_repeated_value_lack_a_derivative(vectors):
    simple, repeated = (of_a(f"np.sum({vectors}[:, {column}] ** 4)") for column in (0, 1))
    check(simple, simple.py_func, (REPEATED,), (0,), ("reverse", "forward"))
    assert np.isnan(s2s.grad(repeated)(REPEATED)).any()
    assert np.isnan(s2s.jvp(repeated, (REPEATED,), (ROTATION,))[1])


@pytest.mark.parametrize(
    ("expression", "a"),
    [
        ("np.linalg.slogdet(a)[1]", np.ones((2, 2))),
        ("np.sum(np.linalg.qr(a)[0][:, 1] ** 3)", np.ones((3, 2))),
    ],
)
def test_no_derivative_gives_no_finite_number(expression, a):
    assert not np.isfinite(s2s.grad(of_a(expression))(a)).all()


@pytest.mark.slow
def test_pinv_along_changes_that_keep_the_rank():
    loss = of_a("np.sum(np.sin(np.linalg.pinv(a @ a.T, 1e-10)))")
    check(loss, loss.py_func, (RNG.normal(size=(4, 2)),), (0,))


def test_an_unused_row_of_infinities_adds_zero():
    @njit
    def loss(x, data):
        return (data @ x)[0]

    assert_allclose(s2s.grad(loss)(np.ones(2), np.array([[1.0, 2.0], [np.inf, np.nan]])), [1, 2])


@pytest.mark.slow
def test_operands_that_a_loop_overwrites():
    @njit
    def loss(a, x):
        a, x = a.copy(), x.copy()
        for _ in range(3):
            x[:] = np.linalg.solve(a, np.tanh(a @ x))
            a += 0.1 * np.outer(x, x)
        return x @ x

    check(loss, loss.py_func, (REPEATED, RNG.normal(size=4)), (0, 1), ("reverse", "forward", "hvp"))


def test_a_matrix_that_threads_share():
    @njit(parallel=True)
    def loss(a, rows):
        total = 0.0
        for i in prange(len(rows)):
            total += np.sum(np.sin(a @ rows[i])) + np.linalg.det(a) * rows[i, 0]
        return total

    check(loss, loss.py_func, (REPEATED, RNG.normal(size=(5, 4))), (0, 1))


@pytest.mark.slow
def test_errors_are_those_of_the_plain_call(monkeypatch):
    @njit
    def loss(a, b, c, case):
        if case == 0:
            return np.sum(np.linalg.solve(a, b))
        if case == 1:
            return np.sum(a @ b)
        if case == 2:
            return b @ c
        if case == 3:
            return np.sum(b * c)
        out = b.copy()
        if case == 4:
            out += c
        elif case == 5:
            out[:] = c
        return np.sum(out.reshape(2, -1))

    monkeypatch.delenv("S2S_DISABLE_JIT")
    ones, two, three = np.ones((2, 2)), np.ones(2), np.ones(3)
    calls = [(ones, two, two, 0), (ones * np.nan, two, two, 0), (np.ones((2, 3)), two, two, 0)]
    for args in [*calls, *((np.eye(2), three, two, case) for case in range(7))]:
        with pytest.raises(Exception) as plain:
            loss(*args)
        with pytest.raises(plain.type) as ours:
            s2s.grad(loss, (0, 1, 2))(*args)
        assert ours.type is plain.type
        if args[-1] < 3:
            assert str(ours.value) == str(plain.value)
