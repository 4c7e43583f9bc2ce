"""Dense and sparse Jacobians and Hessians."""

import functools
import math
import pickle

import numpy as np
import pytest
import scipy.sparse
from numba import njit, prange

import s2s
from tests.support.slopes import slopes

slow = functools.partial(pytest.param, marks=pytest.mark.slow)
both = pytest.mark.parametrize("wrap", [njit, lambda f: f], ids=["compiled", "plain"])


def mix(x, weights):
    return np.tanh((weights * x).sum(axis=1)) * x[0]


@both
@pytest.mark.parametrize(("rows", "columns"), [(5, 3), (1, 1), (9, 14), (0, 2), slow(2, 14)])
def test_every_shape(wrap, rows, columns, rng):
    x, weights = rng.normal(size=columns), rng.normal(size=(rows, columns))
    found = s2s.jacobian(wrap(mix))(x, weights)
    assert found.shape == (rows, columns) and found == pytest.approx(slopes(lambda x: mix(x, weights), x), abs=1e-9)


@both
def test_trees_mirror_both_sides(wrap):
    @wrap
    def f(p, s):
        return p[0] * p[2] * s, (p[0][1, 0] * s, 3)

    a = np.arange(4, dtype=np.float32).reshape(2, 2).T
    ((d_a, d_n, d_c), d_s), ((own, by_s), nothing) = s2s.jacobian(f, (0, 1))((a, 7, 2.0), 3.0)
    assert d_a.dtype == np.float32 and np.array_equal(d_a, 6 * np.eye(4).reshape(2, 2, 2, 2))
    assert d_n is None and nothing is None and np.array_equal(d_c, 3 * a) and np.array_equal(d_s, 2 * a)
    assert np.array_equal(own[0], [[0, 0], [3, 0]]) and own[2] == 0 and by_s == 1 and type(by_s) is float


def test_dicts_and_keywords():
    found = s2s.jacobian(lambda p, power=1: {"y": p["a"] ** power * p["b"]})({"a": np.ones(3), "b": 2.0}, power=3)
    assert np.array_equal(found["y"]["a"], 6 * np.eye(3)) and np.array_equal(found["y"]["b"], np.ones(3))


@both
def test_argnums_may_name_a_keyword_or_a_default(wrap):
    f = wrap(lambda x, k=2.0, y=3.0: x * k * y**3)
    assert s2s.hessian(f, 2)(1.0) == 36 and s2s.hessian(f, 2)(1.0, y=0.5) == 6


def noisy(x, state):
    print("called")
    state[0] += 1
    x *= np.random.random() + state[0]
    return x * x


def stateful(x, state):
    state[0] += 1
    x *= state[0] + 1
    return x * x


@both
@pytest.mark.parametrize("f", [noisy, stateful])
@pytest.mark.parametrize(("size", "sparse"), [(3, False), slow(40, False), slow(40, True)])
def test_effects_happen_once(wrap, f, size, sparse, capsys):
    x, state = np.ones(size), np.zeros(1)
    found = s2s.jacobian(wrap(f), sparsity=np.ones((size, size)) if sparse else None)(x, state)
    assert state[0] == 1 and 1 < x[0] <= 2 and capsys.readouterr().out == "called\n" * (f is noisy)
    assert (found.toarray() if sparse else found) == pytest.approx(np.diag(2 * x * x))


def test_plain_code_with_many_results_takes_columns():
    @njit
    def decay(out, rate, t):
        for i in range(t.size):
            out[i] *= math.exp(-rate * t[i])
        return out[::-1], rate * rate

    def residuals(p):
        out = np.full(t.size, p[0])
        backwards, square = decay(out, p[1], t[:3])
        np.add.at(out, [0, 0], p[2])
        return np.sin(out * p[2]) + backwards * square

    t, p = np.linspace(0, 1, 200_000), np.array([1.0, 0.5, 2.0])  # by rows, this would take hours
    assert np.allclose(s2s.jacobian(residuals)(p), slopes(residuals, p), atol=1e-9)


@pytest.mark.slow
@both
def test_complex_on_one_side(wrap, rng):
    x = rng.normal(size=14)
    wave, power = wrap(lambda x: np.exp(1j * x[:2])), wrap(lambda z: np.abs(z) ** 2)
    for n in (2, 14):
        assert s2s.jacobian(wave)(x[:n]) == pytest.approx(slopes(wave, x[:n]))
    z = x[:2] + 1j * x[2:4]
    assert s2s.jacobian(power)(z) == pytest.approx(np.diag(2 * z))
    with pytest.raises(s2s.Error, match="complex numbers to complex numbers"):
        s2s.jacobian(wave)(z)


@both
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("rows", "columns"), [(4, 2), (1, 14)])
def test_it_takes_the_direction_that_a_rule_has(wrap, mode, rows, columns):
    steps = wrap(lambda x: np.floor(x))
    if mode == "forward":
        s2s.defjvp(steps, lambda args, tangents: (np.floor(args[0]), 2 * tangents[0]))
    else:
        s2s.defvjp(steps, lambda x: (np.floor(x), x), lambda x, d: (2 * d,))
    f = wrap(lambda x: np.full(rows, steps(x).sum()))
    for function in (f, lambda x: f(x) + 0):
        assert np.array_equal(s2s.jacobian(function)(np.ones(columns)), np.full((rows, columns), 2.0))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def band(n):
    return scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(n, n))


@pytest.mark.slow
@both
def test_hessian(wrap, rng):
    from scipy.optimize import rosen_hess

    f, x = wrap(rosenbrock), rng.normal(size=15)
    assert s2s.hessian(f)(x) == pytest.approx(rosen_hess(x))
    assert s2s.hessian(f)(x[:3]) == pytest.approx(rosen_hess(x[:3]))
    assert s2s.hessian(f, sparsity=band(15))(x).toarray() == pytest.approx(rosen_hess(x))
    (aa, ab), (ba, bb) = s2s.hessian(wrap(lambda a, b: a**3 * b[0] * b[1]), (0, 1))(2.0, np.array([3.0, 5.0]))
    assert (aa, list(ab), list(ba), bb.tolist()) == (180, [60, 36], [60, 36], [[0, 8], [8, 0]])


@pytest.mark.slow
@both
def test_it_is_differentiated_in_turn(wrap, rng):
    f, x, weights = wrap(mix), rng.normal(size=2), rng.normal(size=(3, 2))

    def size(w):
        return np.sum(s2s.jacobian(lambda x: f(x, w))(x) ** 2)

    want = slopes(size, weights)
    assert s2s.grad(size)(weights) == pytest.approx(want)
    assert s2s.jvp(size, (weights,), (weights,))[1] == pytest.approx(np.sum(want * weights))


def scattered(x, rows, columns):
    out = np.zeros(12)
    for k in range(rows.size):
        out[rows[k]] += math.sin((k + 1) * x[columns[k]])
    return out**2


@both
@pytest.mark.parametrize("long_row", [False, True])
def test_a_random_pattern_and_each_entry_that_it_could_lack(wrap, long_row, rng):
    mask, f, x = rng.random((12, 30)) < 0.06, wrap(scattered), rng.normal(size=30)
    mask[3] |= long_row
    rows, columns = np.nonzero(mask)
    found = s2s.jacobian(f, sparsity=scipy.sparse.coo_matrix(mask))(x, rows, columns)
    assert isinstance(found, scipy.sparse.csr_matrix) and found.nnz == rows.size
    assert found.toarray() == pytest.approx(slopes(lambda x: scattered(x, rows, columns), x, 1e-5), abs=1e-7)
    for i, j in list(zip(rows, columns, strict=True))[::7]:
        lacking = mask.copy()
        lacking[i, j] = False
        with pytest.raises(s2s.Error, match=f"(row {i}|column {j}) .* the sparsity pattern lacks"):
            s2s.jacobian(f, sparsity=lacking)(x, rows, columns)


def test_results_share_nothing_and_it_pickles():
    jacobian = s2s.jacobian(np.sin, sparsity=band(4))
    jacobian(np.zeros(4)).eliminate_zeros()
    for each in (jacobian, pickle.loads(pickle.dumps(jacobian))):
        assert each(np.zeros(4)).nnz == 10 and np.array_equal(each(np.zeros(4)).toarray(), np.eye(4))


@both
def test_refusals(wrap):
    f = wrap(lambda x: 2 * x)
    with pytest.raises(s2s.Error, match=r"(?s)3,000,000 by 3,000,000 .* 72,000.0 GB.*sparsity=.*hvp"):
        s2s.jacobian(f)(np.ones(3_000_000))
    with pytest.raises(s2s.Error, match=r"shape \(3, 3\), but the active arguments hold 4"):
        s2s.jacobian(f, sparsity=band(3))(np.ones(4))
    with pytest.raises(s2s.Error, match=r"shape \(3, 4\), but the result holds 4"):
        s2s.jacobian(f, sparsity=np.ones((3, 4)))(np.ones(4))
    with pytest.raises(s2s.Error, match="the sparsity is a value of type str"):
        s2s.jacobian(f, sparsity="banded")
    with pytest.raises(s2s.Error, match="holds no floats"):
        s2s.jacobian(f)(np.arange(3))
    with pytest.raises(s2s.Error, match="real scalar"):
        s2s.hessian(f)(np.ones(3))


@pytest.mark.slow
@pytest.mark.usefixtures("machine_code")
def test_on_threads_in_machine_code(rng):
    @njit(parallel=True)
    def residuals(p, t):
        out = np.empty(t.size)
        for i in prange(t.size):
            out[i] = p[0] * math.exp(-p[1] * t[i]) + p[2] * t[i - 1]
        return out

    p, t = np.array([2.0, 0.5, 3.0]), rng.random(50_000)
    fall = np.exp(-0.5 * t)
    assert np.allclose(s2s.jacobian(lambda p: residuals(p, t))(p), np.stack([fall, -2 * t * fall, np.roll(t, 1)], 1))
    pattern = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, t.size - 1], shape=(t.size, t.size))
    found = s2s.jacobian(residuals, 1, sparsity=pattern)(p, t)
    assert np.allclose(found.diagonal(), -fall) and np.all(found.diagonal(-1) == 3) and found[0, t.size - 1] == 3


@njit
def chain(u, scale, reach):
    out = np.zeros(u.size)
    out[0] = u[0] ** 2
    for i in range(1, u.size - reach):
        out[i] = scale * u[i] ** 2 - u[i - 1] + 3 * u[i + reach]
    return out


def test_a_repeated_call_follows_its_arguments(rng):
    dense, sparse = s2s.jacobian(chain), s2s.jacobian(chain, sparsity=band(7))
    for size, dtype, scale in [(7, float, 1.0), (7, float, 2.0), (5, float, 2.0), (7, np.float32, 3), (7, float, 3)]:
        u = rng.normal(size=size).astype(dtype)
        want = pytest.approx(slopes(lambda u, scale=scale: chain.py_func(u, scale, 1), u.astype(float)), abs=1e-5)
        for found in [dense(u, scale, 1), dense(u, scale, 1), *(sparse(u, scale, 1) for _ in range(2 * (size == 7)))]:
            assert found.dtype == dtype and found @ np.eye(size) == want
    with pytest.raises(s2s.Error, match=r"row 1 .* the sparsity pattern lacks"):
        sparse(u, 3, 2)
    with pytest.raises(s2s.Error, match="the active arguments hold 5"):
        sparse(u[:5], 3, 1)
    kept, spoiled = sparse(u, 3, 1), sparse(u, 3, 1)
    spoiled.data[:], spoiled.indices[:], spoiled.indptr[:] = 0, 0, 0
    assert kept.toarray() == want and sparse(u, 3, 1).toarray() == want


def test_a_repeated_call_sees_a_new_rule_and_an_outer_derivative():
    inner = njit(lambda x: x * x)
    f = njit(lambda x: inner(x) * 2)
    jacobian, x = s2s.jacobian(f), np.array([1.0, 2.0])
    assert np.array_equal(jacobian(x), jacobian(x)) and np.array_equal(jacobian(x), np.diag(4 * x))
    assert np.array_equal(s2s.grad(lambda x: jacobian(x).sum())(x), [4, 4])
    s2s.defjvp(inner, lambda args, tangents: (args[0] * args[0], 5 * tangents[0]))
    assert np.array_equal(jacobian(x), 10 * np.eye(2))
    s2s.defjvp(f, lambda args, tangents: (args[0], 7 * tangents[0]))
    assert np.array_equal(jacobian(x), 7 * np.eye(2))


def coarse(x):
    t = np.sin(x).astype(np.float32)
    for _ in range(5):
        t = t * np.cos(t) + t
    y = t.astype(np.float64)
    y[1:] += t[:-1] * x[1:]
    return y


@both
def test_rounding_is_not_taken_for_a_missing_entry(wrap):
    x, f, mask = np.linspace(1, 2, 20), wrap(coarse), np.eye(20) + np.eye(20, k=-1)
    jacobian, want = s2s.jacobian(f, sparsity=mask), slopes(coarse, x, 1e-2)
    for _ in range(2):
        assert jacobian(x).toarray() == pytest.approx(want, abs=1e-3)
    mask[17, 16] = 0
    with pytest.raises(s2s.Error, match=r"row 17 .* lacks"):
        s2s.jacobian(f, sparsity=mask)(x)
    constant = s2s.jacobian(wrap(lambda x: np.sin(x) ** 2 + np.cos(x) ** 2), sparsity=np.eye(20))
    assert constant(x).toarray() == pytest.approx(0)


@both
@pytest.mark.parametrize("distance", [1, 16, 256])
def test_a_missing_entry_that_hides_behind_one_of_its_colour(wrap, distance):
    def f(x, distance):
        y = x * x
        y[0] += x[distance]
        return y

    with pytest.raises(s2s.Error, match=r"row 0 .* lacks"):
        s2s.jacobian(wrap(f), sparsity=scipy.sparse.eye_array(300))(np.ones(300), distance)


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble])
def test_a_precision_that_numba_lacks(dtype):
    found = s2s.jacobian(np.square, sparsity=band(3))(np.arange(3, dtype=dtype))
    assert np.array_equal(found.toarray(), np.diag([0, 2, 4]))


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [True, False])
def test_a_long_pattern_whose_rows_repeat_or_do_not(repeats, rng):
    n, x = 4000, rng.normal(size=4000)
    other = (np.arange(n) + 7) % n if repeats else rng.permutation(n)
    rows = np.r_[:900, 2600:n]  # the others are empty
    want = scipy.sparse.csr_array((np.r_[x[other[rows]], x[rows]], (np.r_[rows, rows], np.r_[rows, other[rows]])))
    weights = np.isin(np.arange(n), rows)
    found = s2s.jacobian(lambda x: weights * x * x[other], sparsity=want)(x)
    assert np.array_equal(found.indptr, want.indptr) and np.array_equal(found.indices, want.indices)
    assert found.data == pytest.approx(want.data)


@pytest.mark.slow
@pytest.mark.parametrize("offsets", [(-1, 0, 1), (2, 3)])
def test_a_long_band_and_an_entry_that_it_lacks_in_any_part(offsets, rng):
    n, x = 6000, rng.normal(size=6000)
    want = scipy.sparse.diags_array([rng.normal(size=n - abs(k)) for k in offsets], offsets=offsets).tocsr()

    def f(x, row, weight):
        y = want @ x
        y[row] += weight * x[row - 600]
        return y

    jacobian = s2s.jacobian(f, sparsity=want)
    assert jacobian(x, 0, 0.0).data == pytest.approx(want.data)
    for row in (5, 839, 840, 3000, 5879, 5880, n - 1):
        with pytest.raises(s2s.Error, match=f"row {row} .* lacks"):
            jacobian(x, row, 1e-4)
