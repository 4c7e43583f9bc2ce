"""Native calls: constant ones pass through, and active ones take a custom rule."""

import ctypes
import ctypes.util
import math

import numba
import numpy as np
from numba import cfunc, njit, objmode, prange, types
from numba.extending import get_cython_function_address, intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple

import s2s

_UNARY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
_LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
cbrt, ruled_cbrt = _UNARY(("cbrt", _LIBM)), _UNARY(("cbrt", _LIBM))
bessel = _UNARY(get_cython_function_address("scipy.special.cython_special", "j0"))
copy_bytes = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(ctypes._memmove_addr)
LOG = []


def _times(typing, a, b):
    return types.float64(types.float64, types.float64), lambda context, builder, signature, args: builder.fmul(*args)


times, ruled_times = intrinsic(_times), intrinsic(_times)


@cfunc("f8(f8)")
def profile(t):
    return math.exp(-t * t)


@cfunc("f8(f8)")
def ruled_profile(t):
    return math.exp(-t * t)


@njit
def by_python(v):
    with objmode(y="f8"):
        y = math.erf(v)
    return y


s2s.defvjp(ruled_cbrt, lambda v: (ruled_cbrt(v), v), lambda v, d: (d * v ** (-2 / 3) / 3,))
s2s.defvjp(ruled_times, lambda a, b: (a * b, (a, b)), lambda ab, d: (d * ab[1], d * ab[0]))
s2s.defvjp(ruled_profile, lambda t: (math.exp(-t * t), t), lambda t, d: (-2 * d * t * math.exp(-t * t),))
s2s.defvjp(by_python, lambda v: (by_python(v), v), lambda v, d: (d * 2 / math.sqrt(math.pi) * math.exp(-v * v),))


@njit
def constant_calls(x):
    source, weights = np.arange(6.0), np.empty(6)
    copy_bytes(weights.ctypes.data, source.ctypes.data, 48)
    total = source[1]
    for i in range(6):
        total += x[i] ** 2 * (cbrt(i + 1.0) + times(2.0, weights[i]) + profile(0.1 * i) + bessel(0.3 * i))
    return total


@njit
def constant_objmode(x):
    total = 0.0
    for i in range(6):
        with objmode(weight="f8"):
            weight = math.factorial(i) ** 0.5
        total += weight * x[i] * x[0]
        with objmode():
            LOG.append(total)
    return total


@njit(parallel=True)
def chunk_size(x):
    total = 0.0
    with numba.parallel_chunksize(2):
        for i in prange(6):
            total += x[i] ** 3
    return total


@njit
def _quadrature(weight, v):
    return sum([weight(0.2 * i) * v[i] ** 2 for i in range(6)])


def constant_callback(x):
    return _quadrature(profile, x)


@njit
def calls_with_rules(x):
    return ruled_cbrt(x[0]) * ruled_times(x[1], x[2]) + ruled_profile(x[3]) * by_python(x[4])


@njit
def intrinsic_that_needs_a_literal(x):
    shape = to_fixed_tuple(np.array([2, 3]), 2)
    return np.sum(x.reshape(shape)[1] ** 2)
