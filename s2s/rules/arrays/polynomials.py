"""The functions of `np.polynomial`, and `np.roots`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import polynomial, polyutils

from s2s.rules.arrays.products import add, scaled_product
from s2s.rules.arrays.registry import adjoint_of, implements, inlined, primitive, tangent_of
from s2s.rules.arrays.statics import native, sequence
from s2s.rules.arrays.tuples import flattened


@implements(polyutils.trimseq, inline=True)
def trimseq(seq: Any) -> Any:
    length = len(seq)
    while length > 1 and seq[length - 1] == 0:
        length -= 1
    return seq[:length]


@inlined
def _series(c: Any, dtype: Any, trim: bool) -> Any:
    series = flattened(c).astype(dtype)
    if series.size == 0:
        raise ValueError("Coefficient array is empty")
    return polyutils.trimseq(series) if trim else series[:]


@implements(polyutils.as_series, inline=True)
def as_series(alist: Any, trim: bool = True) -> Any:
    dtype = np.result_type(alist, np.float64)
    if isinstance(alist, tuple):
        return sequence(len(alist), lambda k: _series(alist[k], dtype, trim))
    table = (alist if alist.ndim == 2 else alist[:, None]).copy().astype(dtype)
    return sequence(len(table), lambda k: polyutils.trimseq(table[k]) if trim else table[k])


@inlined
def _combined(c1: Any, c2: Any, sign: int) -> Any:
    first, second = polyutils.as_series((c1, c2), False)
    out = np.zeros(max(first.size, second.size), first.dtype)
    out[: first.size] += first
    out[: second.size] += sign * second
    return polyutils.trimseq(out)


@implements(polynomial.polyadd)
def polyadd(c1: Any, c2: Any) -> Any:
    return _combined(c1, c2, 1)


@implements(polynomial.polysub)
def polysub(c1: Any, c2: Any) -> Any:
    return _combined(c1, c2, -1)


@implements(polynomial.polymul)
def polymul(c1: Any, c2: Any) -> Any:
    return polyutils.trimseq(np.convolve(*polyutils.as_series((c1, c2), False)))


@implements(polynomial.polydiv)
def polydiv(c1: Any, c2: Any) -> Any:
    rest, divisor = polyutils.as_series((c1, c2))
    degree = divisor.size - 1
    if divisor[degree] == 0:
        raise ZeroDivisionError
    quotient = np.zeros(max(rest.size - degree, 1), rest.dtype)
    for i in range(rest.size - degree - 1, -1, -1):
        quotient[i] = rest[i + degree] / divisor[degree]
        for k in range(degree):
            rest[i + k] -= quotient[i] * divisor[k]
        rest[i + degree] = 0
    return quotient, polyutils.trimseq(rest[: max(degree, 1)])


@implements(polynomial.polyval)
def polyval(x: Any, c: Any, tensor: bool = True) -> Any:
    dtype = np.result_type(x, c, np.float64)
    table, points = np.asarray(c).copy().astype(dtype), dtype.type(x) if np.isscalar(x) else np.asarray(x, dtype)
    if not np.isscalar(x) and table.ndim > 1 and tensor:
        table = table.reshape((*table.shape, *(1,) * points.ndim))
    y = table[-1] + points * 0
    for i in range(len(table) - 2, -1, -1):
        y = table[i] + y * points
    return y


@implements(polynomial.polyint)
def polyint(c: Any, m: int = 1) -> Any:
    table = np.asarray(c)
    out = np.zeros((len(table) + m, *table.shape[1:]), np.result_type(table, np.float64))
    for j in range(len(table)):
        divisor = 1.0
        for k in range(j + 1, j + m + 1):
            divisor *= k
        out[j + m] = table[j] / divisor
    return polyutils.trimseq(out) if out.ndim == 1 else out


@implements(np.roots)
def roots(p: Any) -> Any:
    """Each root moves as the polynomial does there, over its slope."""
    return _roots(p if p.dtype.kind in ("f", "c") else p.astype(np.float64))


@primitive("x", np.roots)
def _roots(p: Any) -> Any:
    return native(np.roots, p)


@inlined
def _sensitivity(p: Any, x: Any) -> Any:
    """The derivative of each root in each coefficient, and NaN at a multiple root."""
    out = np.empty((x.size, p.size), p.dtype)
    for i in range(x.size):
        slope, bound, power = p.dtype.type(0), 0.0, p.dtype.type(1)
        for k in range(p.size - 1, -1, -1):
            out[i, k] = power
            if k > 0:
                term = (p.size - k) * p[k - 1] * power
                slope, bound = slope + term, bound + abs(term)
            power *= x[i]
        out[i] *= -1 / slope if abs(slope) > 4 * np.sqrt(np.finfo(p.real.dtype).eps) * bound else np.nan
    return out


@adjoint_of(_roots)
def roots_adjoint(d_p: Any, d_x: Any, p: Any, x: Any) -> None:
    add(d_p, scaled_product(d_x, np.conj(_sensitivity(p, x)), True))


@tangent_of(_roots)
def roots_tangent(t_p: Any, p: Any, x: Any) -> Any:
    return scaled_product(_sensitivity(p, x), t_p, False)
