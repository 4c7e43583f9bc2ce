"""The compiled routines under `scipy.interpolate`, written in NumPy. Its Python code is followed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import _rgi
from scipy.linalg import lapack, solve_banded

from s2s.host.rules.kinds import Unsupported, composite
from s2s.host.table import named


@composite(*named(getattr(interpolate._interpolate, "_PPoly", interpolate.PPoly), "_evaluate"))  # moved in 1.18
def _pieces(self: Any, x: Any, nu: int, extrapolate: Any, result: Any) -> None:
    knots, c = self.x, self.c.reshape(*self.c.shape[:2], -1)
    sign = 1 if knots[-1] >= knots[0] else -1
    piece = np.clip(np.searchsorted(sign * knots, sign * x, "right") - 1, 0, len(knots) - 2)
    offset, total = (x - knots[piece])[:, None], 0.0
    for power in range(len(c) - 1, nu - 1, -1):
        total = total * offset + math.perm(power, nu) * c[len(c) - 1 - power][piece]
    result[...] = total
    if not extrapolate:
        result[(sign * x < sign * knots[0]) | (sign * x > sign * knots[-1])] = np.nan


def _basis(t: Any, k: int, x: Any, nu: int) -> tuple[Any, list[Any]]:
    """The first of the k + 1 B-splines that are not zero at each point, and their derivatives of order `nu`."""
    span = np.clip(np.searchsorted(t, x, "right") - 1, k, len(t) - k - 2)
    values: list[Any] = [np.full(len(x), float(nu <= k))]
    for degree in range(1, k + 1):
        lower, values = values, [0.0]
        for j, value in enumerate(lower):
            left, right = t[span + j + 1 - degree], t[span + j + 1]
            weight = np.where(right > left, value, 0) / np.where(right > left, right - left, 1)
            fall, rise = (-degree, degree) if degree > k - nu else (right - x, x - left)
            values[-1:] = [values[-1] + weight * fall, weight * rise]
    return span - k, values


def _spline(t: Any, c: Any, k: int, x: Any, nu: int, extrapolate: Any) -> Any:
    first, values = _basis(t, k, x, nu)
    total = sum(value[:, None] * c[first + j] for j, value in enumerate(values))
    return total if extrapolate else np.where(((x < t[k]) | (x > t[-k - 1]))[:, None], np.nan, total)


composite(*named(getattr(interpolate, "_dierckx", None), "evaluate_spline"))(_spline)


@composite(interpolate.splev, interpolate._fitpack_impl.splev, operands="x")
def _splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    if isinstance(tck, interpolate.BSpline):
        return tck(x, der, extrapolate=True) if not ext else _splev(x, tck.tck, der, ext)
    t, c, k = tck
    if np.ndim(c[0]):
        return [_splev(x, (t, part, k), der, ext) for part in c]
    if not 0 <= der <= k:
        raise ValueError(f"0<=der={der}<=k={k} must hold")
    points, t = np.ravel(x).astype(float), np.asarray(t)
    outside = (points < t[k]) | (points > t[-k - 1])
    if ext == 2 and outside.any():
        raise ValueError("Found x value not in the domain")
    points = np.clip(points, t[k], t[-k - 1]) if ext == 3 else points
    y = _spline(t, np.asarray(c)[:, None], k, points, der, True)[:, 0]
    return np.where(outside & (ext == 1), 0, y).reshape(np.shape(x))


@composite(interpolate.RectBivariateSpline.__call__, operands="x y")
def _surface(self: Any, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Any:
    (tx, ty, c), (kx, ky) = self.tck[:3], self.degrees
    x, y = np.broadcast_arrays(np.reshape(x, (-1, 1)), np.ravel(y)) if grid else np.broadcast_arrays(x, y)
    row, across = _basis(tx, kx, np.clip(x.ravel(), tx[kx], tx[-kx - 1]), dx)
    column, down = _basis(ty, ky, np.clip(y.ravel(), ty[ky], ty[-ky - 1]), dy)
    c = c.reshape(len(tx) - kx - 1, -1)
    rows = [a * sum(b * c[row + i, column + j] for j, b in enumerate(down)) for i, a in enumerate(across)]
    return np.reshape(sum(rows), x.shape)


@composite(lapack.dgbsv)
def _collocation(kl: int, ku: int, ab: Any, b: Any, overwrite_ab: Any = 0, overwrite_b: Any = 0) -> Any:
    """The system of an interpolating spline. Its matrix must be constant, since `dgbtrf` has no rule."""
    factors, pivots, info = lapack.dgbtrf(ab, kl, ku)
    return factors, pivots, b if info else solve_banded((kl, ku), ab[kl:], b, check_finite=False), info


@composite(*named(_rgi, "_ndim_coords_from_arrays"))
def _coordinates(points: Any, ndim: Any = None) -> Any:
    if isinstance(points, tuple) and len(points) > 1:
        return np.stack(np.broadcast_arrays(*points), -1).astype(float)
    points = np.asanyarray(points[0] if isinstance(points, tuple) else points)
    return points.reshape(-1, ndim or 1) if points.ndim == 1 else points


@composite(*named(_rgi, "find_indices"))
def _cells(grid: Any, points: Any) -> Any:
    if min(map(len, grid)) < 2:
        raise Unsupported("an axis of one point")
    cells = [np.clip(np.searchsorted(g, x, "right") - 1, 0, len(g) - 2) for g, x in zip(grid, points, strict=True)]
    fractions = [(x - g[k]) / (g[k + 1] - g[k]) for g, x, k in zip(grid, points, cells, strict=True)]
    return np.array(cells), np.array(fractions)


@composite(*named(_rgi, "evaluate_linear_2d"))
def _bilinear(values: Any, cells: Any, fractions: Any, grid: Any, result: Any) -> Any:
    if min(values.shape) < 2:
        raise Unsupported("an axis of one point")
    (i, j), (u, v) = cells, fractions
    near, far = ((1 - v) * values[row, j] + v * values[row, j + 1] for row in (i, i + 1))
    result[...] = (1 - u) * near + u * far
    return result
