import numpy as np
import pytest
from scipy import fft, linalg, sparse, special
from scipy.sparse.linalg import spsolve

import s2s
from s2s.host.arrays import PARTIALS
from s2s.host.table import load_rules

rng = np.random.default_rng(2)
A, B, V = rng.uniform(0.2, 0.9, (4, 4)) + 3 * np.eye(4), rng.normal(size=(4, 2)), rng.normal(size=4)
ROWS, COLUMNS = np.array([0, 1, 2, 3, 0, 3, 0, 2]), np.array([0, 1, 2, 3, 2, 1, 2, 0])
VALUES = np.array([3.0, 4.0, 5.0, 6.0, 0.5, 0.0, -0.5, 1.0])  # one is zero, and two cancel

load_rules()
UFUNCS = [f for f in PARTIALS if getattr(special, f.__name__, None) is f and hasattr(f, "nin")]
SPECIAL = [f for f in UFUNCS if PARTIALS[f][-1] is not None]


@pytest.mark.parametrize("f", SPECIAL, ids=lambda f: f.__name__)
def test_special_function(check, f):
    values = [np.array([0.45, 0.7]) + 0.1 * k for k in range(f.nin)][::-1]
    varied = [k for k, partial in enumerate(PARTIALS[f]) if partial is not NotImplemented]
    before, after = [2] * varied[0], [0.5] * (f.nin - 1 - varied[-1])
    check(lambda *args: f(*before, *args, *after), *values[-len(varied) :])


def test_special_functions_of_arrays(check):
    check(lambda a: (special.logsumexp(a), special.logsumexp(a, 1, a, True), special.softmax(a, 0)), A)
    check(lambda a: (special.log_softmax(a), special.polygamma(2, a), special.voigt_profile(a, a.T, 0.3)), A)


def test_fft(check):
    check(lambda a: (fft.irfft(fft.rfft(a, 5) ** 2), fft.fft2(a), fft.ifftn(a, (3,)), fft.dctn(a, norm="ortho")), A)
    check(lambda a: [fft.idst(a, kind, axis=0, norm="ortho") for kind in (1, 2, 3, 4)], A)


def test_decompositions(check):
    check(
        lambda a: (
            [y**2 for y in linalg.eigh(a * a)],
            linalg.eigh(a * a, a),
            linalg.svd(a),
            linalg.qr(a[:, :2], mode="economic"),
        ),
        A,
    )


def test_an_argument_with_no_partial_is_refused():
    with pytest.raises(s2s.Error, match="jv"):
        s2s.vjp(lambda v: special.jv(v, 1.0), 0.5)


DENSE = [
    lambda a, b: [linalg.solve(a, b, assume_a=kind) for kind in ("gen", "sym", "pos", "her", "upper triangular")],
    lambda a, b: (linalg.solve(a, b[:, 0], transposed=a.dtype == float), linalg.solve(a, b, True, assume_a="sym")),
    lambda a, b: [linalg.solve_triangular(a, b, t, low, unit) for t in (0, 1, 2) for low in (0, 1) for unit in (0, 1)],
    lambda a, b: (linalg.cholesky(a), linalg.cho_solve(linalg.cho_factor(a, True), b), linalg.inv(a), linalg.det(a)),
    lambda a, b: [linalg.lu_solve(linalg.lu_factor(a[::-1]), b, trans) for trans in (0, 1, 2)],
    lambda a, b: (linalg.solve_banded((2, 1), a + 1, b), linalg.solve_banded((0, 1), a[:2], b[:, 0])),
    lambda a, b: [linalg.solveh_banded(np.stack([a.diagonal(), a[0] / 4])[::k], b, lower=k > 0) for k in (1, -1)],
    lambda a, b: (linalg.expm(a / 4), linalg.norm(b), linalg.lstsq(b, a[0])[:2], linalg.pinv(b), linalg.svdvals(a)),
    lambda a, b: (linalg.eigvalsh(a * a, a), linalg.block_diag(a, b), linalg.toeplitz(a[0], b[0])),
]


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("f", DENSE, ids=lambda f: f"line{f.__code__.co_firstlineno}")
def test_dense_solver(check, f, kind):
    check(f, A + 0.1j * (A - A.T) if kind is complex else A, B.astype(kind))


SPARSE = [
    lambda m, x: (m @ x, x @ m, m.T @ B, m.dot(x), m.toarray(), m.diagonal(), m.sum(), m.sum(0)),
    lambda m, x: (((m + m.T) / 2 - 3 * m) @ x, (m @ m).toarray(), m.multiply(m.T) @ x, (m * x[0]).tocoo().toarray()),
    lambda m, x: (spsolve(m.tocsc(), x), spsolve((m + sparse.diags(x)).tocsr(), B)),
    lambda m, x: (m.tocsr()[1:, :3].toarray(), m.tocsr()[[0, 0, 3]][:, [1, 2]] @ x[:2], m.tocsc()[0, 2]),
    lambda m, x: ((k := sparse.kron(sparse.eye(2), m)).T + k @ k + sparse.kron(m, sparse.eye(2))).toarray(),
    lambda m, x: (sparse.hstack([m, m]).T @ x, sparse.kron(m, m).toarray(), sparse.bmat([[m, None], [m, m]]).toarray()),
]


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("f", SPARSE, ids=lambda f: f"line{f.__code__.co_firstlineno}")
def test_sparse_matrix(check, f, kind):
    check(lambda v, x: [np.asarray(y) for y in f(kind((v, (ROWS, COLUMNS)), shape=(4, 4)), x)], VALUES, V)


def test_zeros_of_a_dense_matrix_keep_their_derivatives(check):
    check(lambda a: sparse.csr_array(a) @ V, np.diag(V))
    check(lambda d: spsolve(sparse.diags([d[:3], 4 + d], [1, 0], format="csr"), V), np.array([0.0, 1.0, 0.0, 2.0]))


def test_constant_sparse_matrix(check):
    for layout in ("csr", "dia", "bsr", "lil", "dok"):
        matrix = sparse.csr_array(A).asformat(layout)
        check(lambda x, matrix=matrix: matrix @ np.sin(x), V)
