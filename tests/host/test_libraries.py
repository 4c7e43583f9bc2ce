"""The wider reaches of SciPy and NumPy. Each program is checked against plain calls, in both modes."""

import statistics

import numpy as np
import pytest
from scipy import fft, interpolate, linalg, ndimage, signal, sparse, special, stats
from scipy.sparse import linalg as solvers
from scipy.spatial import distance
from scipy.spatial.transform import Rotation

import s2s

rng = np.random.default_rng(5)
X, IMAGE = np.array([0.31, 1.13, 0.72, 1.61, 0.94, 0.53]), rng.uniform(0.5, 1.5, (4, 5))
GRID, DATA = np.linspace(0, 2, 6), np.array([1.0, 3, 2, 0, 4, 1])
BEYOND = np.array([-0.3, 0.13, 0.77, 1.5, 2.2])
STIFFNESS = sparse.diags_array([-1.0, 3.0, -0.5], offsets=[-1, 0, 1], shape=(6, 6), format="csc")
FACTORS, SPLINE = solvers.splu(STIFFNESS), interpolate.make_interp_spline(GRID, DATA)
SURFACE = interpolate.RectBivariateSpline(GRID, GRID, np.outer(DATA, GRID) ** 2)
SECTIONS = signal.butter(3, 0.3, output="sos")
MODES = ("reflect", "constant", "nearest", "mirror", "wrap")


def square(x):
    return np.outer(x[:3], x[3:]) + 3 * np.eye(3)


def system(x):
    return (STIFFNESS + sparse.diags_array(x)).tocsc()


def assembled(x):
    matrix = sparse.lil_matrix((4, 4))
    for e in range(3):
        matrix[e, e + 1] -= x[e]
        matrix[np.ix_([e, e + 1], [e, e + 1])] += x[e + 3] * np.eye(2) + 1
    matrix[0, :] = 0
    matrix[0, 0], matrix[3, 0], matrix[1:3, 3] = 1, x[0] - 0.31, x[:2]
    return solvers.spsolve(matrix.tocsr(), DATA[:4]), matrix[1:, 1:].toarray(), (matrix * x[0]) @ DATA[:4]


def edited(x):
    matrix = STIFFNESS.tocsr() * x[0]
    matrix[1, 1] = x[1]
    matrix.setdiag(matrix.diagonal() + x)
    return matrix @ DATA, matrix[[0, 1, 5], [1, 1, 0]]


def warm_started(x):
    guess = solvers.spsolve(system(s2s.stop_gradient(x)), DATA)
    return [method(system(x), DATA, guess, rtol=1e-13)[0] for method in (solvers.gmres, solvers.bicgstab)]


def matrices(x):
    m = np.matrix(square(x))
    return [np.asarray(y) for y in (m * m.T, m.I, m[:, 0] * m[[1]], np.sin(m) + m, m.sum(0) * m, m.ravel(), m[0, 1])]


class Tagged(np.ndarray):
    def __array_finalize__(self, other):
        self.unit = getattr(other, "unit", 2.0)


def tagged(x):
    y = x.view(Tagged)
    y.unit = 3.0
    z = np.exp(y[[0, 2, 2]]).copy() * y[:3]
    return np.asarray(z * z.unit), float(np.sum(z))


def visited(x):
    y = np.empty_like(x)
    for a, b in np.nditer([x, y], op_flags=[["readonly"], ["writeonly"]]):
        b[...] = a * a
    return y


def draws(x):
    generator = np.random.default_rng(0)
    return generator.lognormal(x[0], x[1], 3), generator.gamma(2.0, x), generator.poisson(x) * x


SOLVERS = [
    warm_started,
    lambda x: [FACTORS.solve(x * x, trans) for trans in "NTH"],
    lambda x: [solvers.splu(system(x) * (1 + 1j)).solve(x + 0j, trans) for trans in "NTH"],
    lambda x: solvers.factorized(system(x))(DATA),
    lambda x: solvers.spsolve_triangular(sparse.triu(system(x), 0, "csr"), x, False),
    lambda x: (signal.lfilter(x[:4], x[3:], IMAGE * x[0], 0), signal.lfilter(x[:2], x[3:], x, zi=x[:2])),
    lambda x: (linalg.sqrtm(square(x)), linalg.logm(square(x))),
]  # fmt: skip
PROGRAMS = [
    *SOLVERS, assembled, edited, matrices, tagged, visited, draws,
    lambda x: [interpolate.CubicSpline(GRID, x)(BEYOND * x[0], nu) for nu in range(3)],
    lambda x: (interpolate.PchipInterpolator(np.cumsum(x), DATA)(x), interpolate.interp1d(GRID, x, "cubic")(x)),
    lambda x: [interpolate.BSpline(SPLINE.t, x, 3)(BEYOND * x[1], nu) for nu in range(5)],
    lambda x: [interpolate.splev(BEYOND * x[1], (SPLINE.t, x, 3), 0, ext) for ext in (0, 1, 3)],
    lambda x: (SURFACE.ev(x, 1.5 * x[::-1]), SURFACE(np.sort(x), x[:2], dx=1)),
    lambda x: interpolate.RegularGridInterpolator((GRID, GRID), np.outer(x, x))((x, x[::-1])),
    lambda x: [ndimage.correlate(IMAGE * x[0], x.reshape(2, 3), mode=m, cval=1, origin=(0, 1)) for m in MODES],
    lambda x: [ndimage.convolve1d(x[:3], x, mode=m) for m in MODES],
    lambda x: (ndimage.gaussian_filter(square(x), 0.7), ndimage.uniform_filter(square(x), 2), ndimage.sobel(square(x))),
    lambda x: [
        ndimage.map_coordinates(IMAGE * x[:5], [3 * x - 1.1, 3.1 * x[::-1]], order=order, mode=mode)
        for order, modes in [(1, (*MODES[:4], "grid-wrap")), (3, ("constant", "mirror", "grid-wrap"))] for mode in modes
    ],
    lambda x: [
        f(IMAGE * x[0], x.reshape(2, 3), mode, boundary) for f in (signal.convolve2d, signal.correlate2d)
        for mode, boundary in [("full", "symm"), ("same", "wrap"), ("same", "fill"), ("valid", "fill")]
    ],
    lambda x: [
        signal.correlate(*pair, mode, "direct") for mode in ("full", "same", "valid")
        for pair in [(IMAGE * x[0], x.reshape(2, 3)), (x.reshape(2, 3), IMAGE * x[0])]
    ],
    lambda x: (signal.sosfiltfilt(SECTIONS, x, padlen=2), signal.savgol_filter(x, 5, 2)),
    lambda x: [distance.cdist(square(x), IMAGE[:, :3], m) for m in ("euclidean", "cosine", "cityblock", "chebyshev")],
    lambda x: distance.squareform(distance.pdist(square(x), "minkowski", p=3)),
    lambda x: (Rotation.from_rotvec(x[:3]) * Rotation.from_euler("zyx", x[3:]).inv()).apply(square(x)),
    lambda x: [f(x, kind, norm=norm) for f in (fft.dct, fft.idct, fft.dst, fft.idst) for kind in (1, 2, 3, 4)
               for norm in (None, "forward")],
    lambda x: (fft.dctn(square(x)), fft.idst(square(x), 2, 5, 0), fft.dct(x, 2, 4)),
    lambda x: linalg.lu(square(x)[::-1]),
    lambda x: linalg.solve_sylvester(square(x), square(x * x), np.eye(3)),
    lambda x: linalg.solve_continuous_lyapunov(square(x), square(x)),
    lambda x: (linalg.eigh_tridiagonal(x, x[1:], False, "i", (0, 1)), linalg.eigh(square(x), subset_by_index=[1, 2])),
    lambda x: linalg.solve_toeplitz((x + 3 * (GRID == 0), x), DATA),
    lambda x: (special.spherical_yn(1, x), special.airy(x)),
    lambda x: (special.sici(x), special.fresnel(x), special.ive(1, x), special.lambertw(x)),
    lambda x: [f(np.arange(6), x, slope) for slope in (False, True) for f in
               (special.spherical_jn, special.spherical_in, special.spherical_kn)],
    lambda x: [f(np.arange(6), x / 2) for f in (special.eval_legendre, special.eval_chebyt, special.eval_laguerre)],
    lambda x: (special.sph_harm_y(3, np.arange(-3, 3), x, x[::-1]), special.lpmv(1, 3, x / 2)),
    lambda x: (stats.t.cdf(x, 4), stats.chi2.sf(x, 3), stats.binom.pmf(DATA, 5, x / 2), stats.poisson.cdf(DATA, x)),
    lambda x: (statistics.mean(x.tolist()), statistics.stdev(x.tolist()), statistics.pvariance(x.tolist())),
    lambda x: np.vectorize(lambda a, w: a * w[0], excluded=["w"])(x, w=x),
    lambda x: np.vectorize(lambda row: row @ row, signature="(n)->()")(square(x)),
]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f"line{f.__code__.co_firstlineno}")
def test_program(check, f):
    check(f, X, order=2 if f in SOLVERS else 1, tolerance=1e-5)


def test_factors_of_an_active_matrix_are_refused():
    with pytest.raises(s2s.Error, match="splu"):
        s2s.grad(lambda x: solvers.splu(system(x)).U.diagonal().sum())(X)


@pytest.mark.slow
def test_columns_of_a_data_frame(check):
    frame = pytest.importorskip("pandas").DataFrame({"t": GRID, "y": DATA})
    check(lambda x: ((x[0] * np.exp(-x[1] * frame.t) - frame["y"]) ** 2).sum() + (frame @ x[:2]).mean(), X, order=1)
