"""`jvp` and `hvp` of compiled functions, and the tangent's source."""

import collections
import math

import numpy as np
import pytest
from numba import float64, int64, njit, prange, typed

import s2s
from tests.support.slopes import slope

Model = collections.namedtuple("Model", "gain count weights")
X, V = np.array([0.9, 0.3, 0.7]), np.array([0.4, -1.0, 0.3])


@njit
def wave(x):
    return math.sin(x) * x


@njit(parallel=True)
def square(x):
    for i in prange(x.size):
        x[i] *= x[i]


@njit
def model(p, work):
    work[:] = p.weights * p.gain
    return np.sum(np.sqrt(work[: p.count])), work[1:], p.count, np.ones(2)


@njit
def cubes(x, scale):
    return scale * np.sum(x**3)


def run(text, name):
    namespace = {}
    exec(text.replace("@njit", "# "), namespace)
    return namespace[name]


def test_the_source_is_short_saves_nothing_and_runs():
    text = s2s.source(wave, 1.0, mode=s2s.Forward)
    assert len(text.strip().splitlines()) < 10 and "saved" not in text
    assert run(text, "jvp_wave")(2.0, 3.0) == pytest.approx((wave.py_func(2.0), 3 * (2 * math.cos(2) + math.sin(2))))
    text, x, v = s2s.source(square, X, mode=s2s.Forward), X.copy(), V.copy()
    assert "d_x[i] *= 2.0 * x[i]" in text and "prange" in text
    run(text, "jvp_square")(x, v)
    assert np.allclose(x, X**2) and np.allclose(v, 2 * X * V)


def test_trees_in_and_out_with_a_workspace():
    p, d_p, work = Model(2.0, 2, X), Model(0.5, "ignored", V), np.zeros(3)
    d_work = 2 * V + 0.5 * X
    from_source = run(s2s.source(model, p, work, argnums=0, mode=s2s.Forward), "jvp_model")(p, work.copy(), d_p)
    for _, (d_total, d_tail, d_count, d_ones) in (s2s.jvp(model, (p, work), (d_p,), argnums=0), from_source):
        assert d_total == pytest.approx(np.sum(d_work[:2] / (2 * np.sqrt(2 * X[:2]))))
        assert np.allclose(d_tail, d_work[1:]) and d_count is None and np.array_equal(d_ones, [0, 0])
    assert np.array_equal(work, 2 * X)


def test_the_tangent_that_is_given_stays_as_it_is():
    x, v = X.copy(), V.copy()
    for _ in range(2):
        s2s.jvp(square, (x,), (v,))
        s2s.jvp(njit(lambda x: x[1:]), (x,), (v,))[1][:] = 0
    assert np.array_equal(v, V) and np.allclose(x, X**4)


@pytest.mark.parametrize("jit", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_repeated_calls_check_and_answer_alike(jit, request):
    if jit:
        request.getfixturevalue("machine_code")
    for n in (3, 3, 2, 2):
        x, v = X[:n], V[:n]
        assert s2s.jvp(cubes, (x, 2.0), (1.0, v), (1, 0))[1] == pytest.approx(6 * x**2 @ v + np.sum(x**3))
        by_scale, by_x = s2s.hvp(cubes, [x, 2.0], [1.0, v], (1, 0))
        assert by_scale == pytest.approx(3 * x**2 @ v) and by_x == pytest.approx(12 * x * v + 3 * x**2)
    for product in (s2s.jvp, s2s.hvp):
        for wrong in (V[:2], V.astype(np.float32), list(V), None):
            with pytest.raises(s2s.Error, match=r"test_tangents.py:\d+: the tangent of argument 0"):
                product(cubes, (X, 2.0), (1.0, wrong), (1, 0))


def test_a_repeated_call_sees_a_new_constant():
    scale = 2.0
    f = njit(lambda x: scale * x)
    assert [s2s.jvp(f, (1.0,), (1.0,))[1] for _ in range(2)] == [2.0, 2.0]
    scale = 3.0
    assert s2s.jvp(f, (1.0,), (1.0,))[1] == 3.0


def test_a_zero_adds_zero_at_a_singular_point():
    f = njit(lambda x: np.sqrt(x[0]) + x[1] + 0.0 * np.log(x[2] + 1) + (np.sqrt(x[2]) if x[2] > 0 else 0.0))
    assert s2s.jvp(f, (np.zeros(3),), (np.array([0.0, 1.0, 1.0]),))[1] == 1.0
    assert list(s2s.jacobian(njit(lambda x: np.sqrt(x)))(np.array([0.0, 4.0])).ravel()) == [np.inf, 0, 0, 0.25]


@pytest.mark.slow
def test_containers_in_and_out():
    @njit
    def listed(x, constants):
        return [math.sin(x[i]) * constants[i] for i in range(x.size)]

    @njit
    def logged(x, log):
        log.append(x[0] * x[1])
        return log[-1] ** 2 * log[0]

    assert s2s.jvp(listed, (X, typed.List(V)), (V,), 0)[1] == pytest.approx(np.cos(X) * V * V)
    assert np.array(s2s.jacobian(listed)(X, typed.List(V))) == pytest.approx(np.diag(np.cos(X) * V))
    want = slope(lambda x: 4 * x[0] * x[1] * np.array([x[1], x[0], 0]), X, V)
    assert s2s.hvp(logged, (X, log := typed.List([2.0])), (V,), 0)[0] == pytest.approx(want) and len(log) == 2
    assert s2s.hessian(logged)(X, log := typed.List([2.0])) @ V == pytest.approx(want) and len(log) == 2


def test_a_rule_that_lacks_forward_mode_is_named():
    steps = njit(lambda x: np.floor(x))
    steps.py_func.__name__ = "steps"
    s2s.defvjp(steps, lambda x: (np.floor(x), x), lambda x, d: (d,))
    with pytest.raises(s2s.Error, match=r"(?s)`steps` has a custom rule, but none for forward mode.*defjvp"):
        s2s.jvp(njit(lambda x: 2 * steps(x)), (1.5,), (1.0,))


@pytest.mark.slow
def test_a_dict_of_floats_under_second_order_in_plain_python():
    @njit
    def binned(x, totals):
        for i in range(x.size):
            totals[i % 2] = totals.get(i % 2, 1.0) * math.sin(x[i])

    def loss(x):
        binned(x, totals := typed.Dict.empty(int64, float64))
        return totals[0] * totals[1]

    want = slope(lambda x: np.prod(np.sin(x)) / np.tan(x), X, V)
    assert s2s.hvp(loss, (X,), (V,))[0] == pytest.approx(want)
