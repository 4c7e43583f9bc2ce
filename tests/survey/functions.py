"""The functions of the survey, each with the arguments of one call. They were chosen before any was tried.

Every float argument is differentiated unless `Fixed` wraps it. Entries are never removed because they fail.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit


@dataclass(frozen=True)
class Fixed:
    """A float argument that is a tolerance, a table of indices, or holds infinities."""

    value: Any


@dataclass(frozen=True)
class Named:
    """An argument that the package defines, as "module:name"."""

    path: str


FUNCTIONS: dict[str, tuple[Any, ...]] = {}
_rng = np.random.default_rng(7)


def add(module, names, *args):
    FUNCTIONS.update({f"{module}:{name}": args for name in names.split()})


def u(*shape, low=0.5, high=1.5):
    return _rng.uniform(low, high, shape)


def z(*shape):
    return u(*shape) + 1j * u(*shape)


@njit
def cubic(x, a):
    return x**3 - a * x - 1.0


@njit
def cubic_slope(x, a):
    return 3 * x**2 - a


@njit
def hump(x, a):
    return np.sin(a * x) - 0.1 * x**2


POINT, PRISM = (3.1, -2.3, 4.7), (-1.0, 1.2, -0.8, 1.5, -3.0, -0.5)
add("choclo.point", "gravity_pot gravity_u gravity_en", *POINT, 0.3, 0.2, -1.0, 2.5)
add("choclo.prism", "gravity_pot gravity_e gravity_u gravity_uu gravity_en", *POINT, *PRISM, 2.6)
add("choclo.prism", "magnetic_field magnetic_u magnetic_ee", *POINT, *PRISM, 1.0, -0.5, 2.0)
add("choclo.dipole", "magnetic_field magnetic_n", *POINT, 0.3, 0.2, -1.0, 1.0, -0.5, 2.0)
add("choclo.distance", "distance_spherical", 10.0, 20.0, 6.4, 14.0, 25.0, 6.1)
add("choclo.distance", "distance_geodetic", 10.0, 20.0, 0.4, 14.0, 25.0, 0.1, 6.3, 0.01)
add("choclo.legendre", "associated_function_schmidt", 0.4, 4, np.zeros((5, 5)))

EDGES = [(2, 3, 3), (3, 2, 3), (3, 3, 2)]
MEDIUM = (*(z(2, 2, 2) for _ in range(3)), u(2, 2, 2), u(2), u(2), u(2))
add("emg3d.core", "amat_x", *(z(*shape) for shape in EDGES * 2), *MEDIUM)
add("emg3d.core", "gauss_seidel gauss_seidel_x", *(z(*shape) for shape in EDGES * 2), *MEDIUM, 1)
add("emg3d.core", "solve", z(42) + np.tile([9, 0, 0, 0, 0, 0], 7), z(7))
NODES = np.array([0.0, 1.1, 2.0, 3.2, 4.1])
CELLS = [(n, (n[1:] + n[:-1]) / 2, np.diff(n)) for n in (NODES, NODES[::2].copy())]
add("emg3d.core", "restrict_weights", *CELLS[0], *CELLS[1])
add("emg3d.maps", "interp_edges_to_vol_averages", *(u(*s) for s in EDGES), *(u(2, 2, 2) for _ in range(4)))
add("emg3d.maps", "interp_volume_average", *[NODES] * 3, u(4, 4, 4), *[NODES[::2] * 0.9 + 0.15] * 3, *u(2, 2, 2, 2))

DEPTH = Fixed(np.array([-np.inf, 0.0, 1.0, 2.5]))
LAYERS = (0.4, 1.6, 1, 2, DEPTH, z(2, 4), z(2, 4), z(2, 4), z(2, 4), u(2, 3), 11, False, False, False)
add("empymod.kernel", "wavenumber greenfct", *LAYERS)
add("empymod.kernel", "reflections", DEPTH, z(2, 4), z(2, 2, 4, 3), 2, 1)

R0, V0, ORBIT = np.array([1.0, 0.2, 0.1]), np.array([-0.1, 1.0, 0.3]), (1.2, 0.3, 0.5, 0.7, 0.9, 1.1)
add("hapsira.core.angles", "M_to_E nu_to_E fp_angle", 0.8, 0.3)
add("hapsira.core.angles", "M_to_F", 0.8, 1.4)
add("hapsira.core.elements", "rv2coe eccentricity_vector", 1.1, R0, V0)
add("hapsira.core.elements", "coe2rv", 1.1, *ORBIT)
add("hapsira.core.elements", "coe2mee", *ORBIT)
add("hapsira.core.elements", "coe2rv_many", u(3), *(value * u(3, low=0.8, high=1.2) for value in ORBIT))
add("hapsira.core.propagation", "markley mikkola pimienta gooding danby recseries", 1.1, R0, V0, 0.9)
add("hapsira.core.propagation.farnocchia", "farnocchia_rv", 1.1, R0, V0, 0.9)
add("hapsira.core.iod", "izzo vallado", 1.1, R0, V0 * 1.2, 1.7, 0, True, True, 100, Fixed(1e-12))
add("hapsira.core.perturbations", "J2_perturbation J3_perturbation", 0.0, np.concatenate([R0, V0]), 1.1, 0.01, 0.8)
add("hapsira.core.flybys", "compute_flyby", R0, V0, 1.1, 0.7, 0.3)
add("hapsira.core.maneuver", "hohmann", 1.1, (R0, V0), 2.0)
add("hapsira.core.fixed", "moon_rot_elements_at_epoch", 0.2, 1.5)

STATIONS, SOURCES = tuple(u(3, 4) + 3), tuple(u(3, 2))
KERNEL, PRISMS = Named("choclo.point:gravity_u"), np.array([PRISM, np.add(PRISM, 0.3)])
add("harmonica._forward.point", "point_mass_cartesian_serial point_mass_cartesian_parallel",
    *STATIONS, *SOURCES, u(2) * 1e10, np.zeros(4), KERNEL)  # fmt: skip
add("harmonica._forward.point", "point_mass_spherical_parallel", *STATIONS, *SOURCES, u(2) * 1e10, np.zeros(4),
    Named("harmonica._forward.point:gravity_u_spherical"))  # fmt: skip
add("harmonica._forward.prism_gravity", "jit_prism_gravity_parallel",
    STATIONS, PRISMS, u(2) * 1e10, Named("choclo.prism:gravity_u"), np.zeros(4))  # fmt: skip
add("harmonica._forward._tesseroid_utils", "gauss_legendre_quadrature", 0.3, 0.8, 0.6, 7.0,
    np.array([1.0, 5.0, 2.0, 6.0, 5.0, 6.0]), 2.6, tuple(u(3, 2) - 1), tuple(u(3, 2)),
    Named("harmonica._forward.point:potential_spherical"))  # fmt: skip
add("harmonica._equivalent_sources.spherical", "greens_func_spherical", 10.0, 20.0, 6.4, 14.0, 25.0, 6.1)
add("harmonica._spherical_harmonics.legendre", "associated_legendre_full", 0.4, 4, np.zeros((5, 5)))

GRID, PLACES = ((0.0, 2.0, 4), (0.1, 2.1, 5)), u(3, 2)
add("interpolation", "interp", NODES, u(5), np.array([0.4, 2.7]))
add("interpolation.multilinear.mlinterp", "mlinterp", (NODES, NODES * 1.3), u(5, 5), PLACES)
add("interpolation.splines", "eval_linear", GRID, u(4, 5), PLACES)
add("interpolation.splines", "eval_cubic", GRID, u(6, 7), PLACES)
add(
    "interpolation.splines.eval_cubic_numba", "eval_cubic_spline_2", u(2) - 2, u(2) + 2, np.array([4, 5]), u(6, 7), u(2)
)
add("interpolation.splines.filter_cubic", "filter_coeffs_1d", u(1), u(6))
add("interpolation.splines.filter_cubic", "filter_coeffs_2d", u(2), u(4, 5))
add("interpolation.splines.hermite", "HermiteInterpolationVect", np.array([0.4, 2.7]), NODES, u(5), u(5))
add("interpolation.complete_poly", "_complete_poly_impl", u(2, 3), 3, np.zeros((10, 3)))

COSTS = np.full((5, 5), 50.0)
COSTS[1, 1] = 1.0
add(
    "librosa.core.audio", "__lpc", u(12, 2) - 1, 2, *[np.eye(3, 1) * np.ones(2)] * 2, *np.zeros((2, 1, 2)), Fixed(1e-12)
)
add("librosa.core.pitch", "_pi_stencil", np.array([0.1, 0.9, 0.3, 1.1, 0.2, 0.8]))
add("librosa.core.spectrum", "__overlap_add", u(10), u(4, 4), 2)
add("librosa.filters", "__window_ss_fill", u(10), u(4), 4, 2)
add("librosa.sequence", "_viterbi", np.log(u(5, 3)), np.log(u(3, 3)), np.log(u(3)))
add("librosa.sequence", "__dtw_calc_accu_cost", u(4, 4), COSTS, np.zeros((5, 5), np.int32),
    np.array([[1, 1], [0, 1], [1, 0]]), u(3), u(3), 1, 1)  # fmt: skip
add("librosa.util.utils", "_cabs2", z(4))
add("librosa.util.utils", "_phasor_angles", u(4))

X = np.array([-1.9, -0.3, 0.6, 1.4])
add("numba_stats.norm", "pdf logpdf cdf", X, 0.2, 1.1)
add("numba_stats.norm", "ppf", np.array([0.2, 0.7]), 0.2, 1.1)
add("numba_stats.crystalball", "pdf cdf", X, 1.2, 2.5, 0.2, 1.1)
add("numba_stats.cruijff", "density", X, 0.1, 0.2, 0.1, 0.9, 1.2)
add("numba_stats.laplace", "cdf", X, 0.2, 1.1)
add("numba_stats.lognorm", "pdf", X + 3, 0.7, 0.2, 1.1)
add("numba_stats.t", "pdf", X, 4.0, 0.2, 1.1)
add("numba_stats.truncexpon", "pdf", X + 3, 0.5, 6.0, 0.2, 1.1)
add("numba_stats.tsallis", "pdf", X + 3, 1.1, 0.9, 4.0)
add("numba_stats.bernstein", "density", X, u(4), -2.5, 2.0)
add("numba_stats.voigt", "pdf", X, 0.5, 0.2, 1.1)

TABLE = Fixed(np.where(u(2, 3, 2) > 1.3, np.nan, _rng.integers(0, 3, (2, 3, 2))))
add("pylops.basicoperators._spread_numba", "_matvec_numba_table", u(6), u(2, 4), (2, 3), True, TABLE, u(2, 3, 2) - 0.5)
add("pylops.signalprocessing._fourierradon2d_numba", "_radon_inner_2d _aradon_inner_2d",
    z(3, 4), z(3, 4), u(4), u(3), u(3), 0, 4, 3, 3)  # fmt: skip
add("pylops.signalprocessing._radon2d_numba", "_hyperbolic_numba", u(4), 1.2, 0.7)
add(
    "pylops.signalprocessing._spraying2d_numba",
    "_spray_forward_numba",
    u(5, 4),
    u(5, 4) * 0.3,
    1,
    0.8,
    np.zeros((5, 4)),
)
add("pylops.utils._pwd2d_numba", "_conv_allpass_numba", u(7, 3), u(7, 3) - 1, 2, *np.zeros((2, 7, 3)))

A, B = u(6), u(6)
add("pynndescent.distances", "euclidean cosine correlation tsss hellinger jensen_shannon_divergence", A, B)
add("pynndescent.distances", "wasserstein_1d symmetric_kl_divergence bray_curtis", A, B)
add("pynndescent.distances", "minkowski", A, B, 2.5)
add("pynndescent.distances", "sinkhorn", A, B, u(6, 6), 1.0)

add("quantecon", "lorenz_curve gini_coefficient", u(7))
add("quantecon._lss", "simulate_linear_model", u(2, 2) / 2, u(2), u(2, 4), 5)
add("quantecon.markov.approximation", "_fill_tauchen", NODES - 2, np.zeros((5, 5)), 5, 0.7, 0.9, 0.5)
add("quantecon.markov.gth_solve", "_gth_solve_jit", u(4, 4), np.zeros(4))
add("quantecon.optimize", "newton", cubic, 1.5, cubic_slope, (0.8,), Fixed(1e-13))
add("quantecon.optimize", "newton_secant", cubic, 1.5, (0.8,), Fixed(1e-13))
add("quantecon.optimize", "brentq", cubic, 0.5, 2.5, (0.8,))
add("quantecon.optimize", "linprog_simplex", u(3), u(4, 3), u(4))
add("quantecon.optimize", "minmax", u(3, 3))
add("quantecon.quad", "_qnwlege1 _qnwcheb1 _qnwsimp1", 5, 0.3, 1.7)
add("quantecon.quad", "_qnwbeta1", 4, 1.5, 2.5)

SERIES, NO = u(9), np.zeros(6, bool)
add("stumpy.core", "_sliding_dot_product", u(4), SERIES)
add("stumpy.core", "_welford_nanvar", SERIES, 4, ~NO)
add("stumpy.core", "_rolling_nanstd_1d", SERIES, 4)
add("stumpy.core", "calculate_distance_profile", 4, u(6), 0.4, 1.1, u(6), u(6), False, NO)
add("stumpy.core", "_p_norm_distance_profile", u(4), SERIES, 3.0)

add("umap.distances", "euclidean_grad cosine_grad correlation_grad hellinger_grad symmetric_kl canberra", A, B)
add("umap.distances", "poincare", A / 4, B / 4)
add("umap.distances", "haversine_grad", A[:2].copy(), B[:2].copy())
add("umap.distances", "hyperboloid_grad ll_dirichlet", A + 1, B + 1)
add("umap.distances", "mahalanobis", A, B, np.eye(6) + u(6, 6) / 9)
add("umap.distances", "gaussian_energy_grad", A[:5].copy(), B[:5].copy())
