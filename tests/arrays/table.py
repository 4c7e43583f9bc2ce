"""Calls of every differentiable NumPy function, with the optional arguments that Numba takes.

Each line is Python whose last statement is an expression: an array, a number, or a tuple of them. Its free names are
the inputs that `harness.inputs` describes. After `#`, words say where the line does not apply:

    single    Numba or NumPy does not take float32 here
    strided   Numba does not take an array without a layout here
    empty     Numba and NumPy disagree on empty input, or it indexes an element
    numpy     NumPy's answer is another than Numba's, or it has none, so the reference is always compiled
    planar    it crosses vectors of two elements, which NumPy 2.5 and Numba on it no longer do
    rounds    it rounds to single precision, so finite differences need a long step
"""

import numpy as np

UNARY = """
abs absolute fabs negative positive square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh
cosh tanh arcsin asin arccos acos arctan atan arcsinh asinh arctanh atanh deg2rad radians rad2deg degrees conj conjugate
real imag sinc angle
""".split()
BINARY = """
add subtract multiply divide true_divide power pow float_power hypot arctan2 atan2 logaddexp logaddexp2 maximum minimum
fmax fmin copysign fmod mod remainder nextafter
""".split()
COMPLEX = "abs sqrt exp log sin cos tan sinh cosh tanh arcsin arctan arcsinh conj square reciprocal angle".split()


def _in_fours(calls: list[str]) -> list[str]:
    return [", ".join(calls[k : k + 4]) for k in range(0, len(calls), 4)]


ELEMENTWISE = [
    *_in_fours([f"np.{name}(p)" for name in UNARY]),
    *_in_fours([f"np.{name}(p, v + 3)" for name in BINARY]),
    *_in_fours([f"np.{name}(z)" for name in COMPLEX]),
    *"""
np.arccosh(p + 1), np.acosh(p + 2), np.ldexp(v, 3)
np.divmod(v, p)[1]
np.divmod(s, 0.3)[1]
np.angle(z, True), z.real, z.imag, z.conj(), z.conjugate(), np.real(z), np.imag(z)
np.sign(z)
out = np.empty_like(v); np.multiply(v, w, out); np.sin(out, out); out
m * u + m[:, :1]
np.where(v > 0, v * w, s), np.where(m > 0, u, m)
np.clip(v, -0.5, s), v.clip(w, None), np.clip(m, None, u)
out = np.empty_like(v); np.clip(v, -0.5, 0.5, out); out
np.nan_to_num(x), np.nan_to_num(x, True, s)
np.select([v > 0.5, v < -0.5], [v * w, w * w], 2.0)
np.select((v > 0.5, v < -0.5), (v * w, w * w))
choices = [v * w, w * w]; np.select([v > 0.5, v < -0.5], choices)
""".strip().splitlines(),
]

CREATION = """
np.array([[s, 2 * s], [s * s, 1.0]]), np.array((s, s)), np.array(s)
np.asarray(m), np.asarray_chkfinite(v), np.asarray((s, 1.0))
np.copy(m), m.copy(), m.astype(np.complex128)
np.float64(s), np.double(s), np.complex128(s), np.cdouble(s), np.float64((s, s))
np.float32(s), np.single(s), np.complex64(s), np.csingle(s)  # rounds
np.ascontiguousarray(m), np.asfortranarray(m), np.ascontiguousarray(m.T)
np.full((2, 3), s), np.full_like(m, s)
out = np.empty(3); out.fill(s); out
np.arange(s, 4.1), np.arange(s, 3.05, s), np.arange(s + 3)
np.linspace(s, 2 * s, 4), np.linspace(0, s), np.logspace(s, 1.0, 3), np.geomspace(s, 3 * s * s, 4)
np.kaiser(5, s)
np.diag(v), np.diag(v, -1), np.diag(m), np.diag(m, k=1), np.diagflat(m, 1)
np.tril(m), np.triu(m, 1), np.tril(v, -1), np.triu(t)
np.vander(v), np.vander(v, 3, True)
out = q.copy(); np.fill_diagonal(out, u); out  # empty
out = n.copy(); np.fill_diagonal(out, s, True); out
"""

REDUCTIONS = """
np.sum(m), m.sum(), np.sum(m, 0), m.sum(axis=-1), np.sum(t, axis=1), np.sum(s)
np.sum(t, (0, 2)), np.sum(m, dtype=np.float64), np.sum(c, 1)
np.sum(t, k), np.cumsum(t, k)
np.prod(m), v.prod(), np.prod(z)
np.mean(m), v.mean(), np.mean(z)
np.var(m), v.var(), np.std(m), v.std(), np.var(z), np.std(s)  # empty
np.max(m), np.amax(v), v.max(), np.min(m), np.amin(v), v.min(), np.ptp(m)
np.max(z), np.min(z)
np.average(m), np.average(v, weights=p)
sum(v), max(v), min(v)  # empty
np.cumsum(m), v.cumsum(), np.cumsum(m, axis=0), np.cumprod(m), v.cumprod()
np.diff(v), np.diff(m, 2), np.ediff1d(m), np.ediff1d(v, w, p)
np.trapezoid(v), np.trapezoid(v, w), np.trapezoid(m, dx=s), np.trapezoid(m, u)
np.unwrap(4 * v), np.unwrap(m, period=s + 1)  # empty
np.nansum(x), np.nanprod(x), np.nancumsum(x), np.nancumprod(x)
np.nanmean(x), np.nanvar(x), np.nanstd(x)
np.nanvar(x, ddof=1), np.nanstd(x, ddof=1)
np.nanmax(x), np.nanmin(x)
np.cov(m), np.cov(v, w)  # empty
np.cov(m, rowvar=False, bias=True), np.cov(v, ddof=2), np.cov(c)  # empty
np.corrcoef(m), np.corrcoef(v, w)  # empty
np.trace(m), np.trace(m, 1), np.trace(c, -1)
"""

ORDER = """
np.sort(v), np.sort(m)
out = v.copy(); out.sort(); out
np.partition(v, 2)[2], np.sort(np.partition(m, (1, 2)))  # empty
np.median(v), np.median(m), np.nanmedian(x)
np.percentile(m, 30), np.quantile(v, (0.1, 0.6)), np.quantile(v, s)  # empty
np.nanpercentile(x, 30.0), np.nanquantile(x, p)  # empty
np.unique(m), np.union1d(v, w)
np.intersect1d(v, v[1:]), np.setxor1d(v, w), np.setdiff1d(v, w)
v[np.argsort(w)], v[w.argsort()], v[np.argmax(w)], v[np.argmin(v)]  # empty
"""

SELECTION = """
v[i], m[i % 3], m[:, i % 4], v[v > 0]  # empty
m[m > 0], m[m[:, 0] > 0], t[1, i % 3]  # empty
out = v.copy(); out[i] = w; out  # empty
out = v.copy(); out[i] += w; out[out > 0] *= s; out  # empty
out = m.copy(); out[out > 0] = s; out[:, 1:] = out[:, :-1] * s; out
np.take(m, i), v.take(2), np.take(m, i % 4, 1), np.take(m, 1, axis=0)  # empty
np.take_along_axis(m, np.argsort(u)[None, :], 1), np.take_along_axis(m, i, None)  # empty
np.extract(v > 0, v), np.trim_zeros(v)  # empty
np.roll(m, 2), np.roll(v, -1)
np.repeat(m, 2), v.repeat(3), np.repeat(v, i), np.repeat(s, 2)
np.resize(v, (2, 4)), np.resize(m, 3)
np.delete(v, 1), np.delete(v, i), np.delete(v, slice(1, 3))  # empty
np.insert(v, 1, s), np.insert(v, i, w)  # empty
v[1:2].item(), m.flat[5]  # empty
np.array([y.item() * s for y in np.nditer(m.T)])  # empty strided
np.array([a.item() * b[()] for a, b in np.nditer((m, u))])  # empty strided
np.array([y * (a - 2 * b) for (a, b), y in np.ndenumerate(m)])
"""

SHAPES = """
m.reshape(4, -1), np.reshape(m, (2, 6)), m.reshape((12,))  # strided empty
m.ravel(), np.ravel(m.T), m.flatten(), m.T
out = m.copy(); flat = out.ravel(); flat *= s; grid = out.reshape(-1, 2); grid[:, 0] *= s; out
out = m.copy(); flat = out.flatten(); flat *= s; other = out.T.ravel(); other *= s; out, flat, other
np.transpose(m), np.transpose(t, (1, 2, 0)), t.transpose(2, 0, 1), m.transpose(), np.permute_dims(t, (0, 2, 1))
np.swapaxes(t, 0, 2), np.moveaxis(t, 0, -1), np.expand_dims(m, 1), m[None, ..., None]
np.flip(m=m), np.fliplr(m), np.flipud(m), np.rot90(m), np.rot90(m, 3)
np.atleast_1d(v), np.atleast_2d(v), np.atleast_3d(m)
np.broadcast_to(u, (2, u.size)), np.broadcast_to(s, 3), np.broadcast_arrays(m, u)[1]
np.lib.stride_tricks.sliding_window_view(v, 2), np.lib.stride_tricks.sliding_window_view(m, 2, 1)  # empty
np.lib.stride_tricks.as_strided(v, (4, 2), (v.itemsize, v.itemsize))  # strided empty
v.view(v.dtype), z.view(v.dtype), v[:4].view(z.dtype)  # strided empty
np.concatenate((v, w, u)), np.concat((m, m), 1), np.concatenate((m, n.T), axis=k)
np.stack((v, w)), np.stack((m, m * m), -1)
np.hstack((v, u)), np.hstack((m, m)), np.vstack((m, m)), np.vstack((v, w)), np.row_stack((v, w))
np.dstack((v, w)), np.dstack((m, m)), np.column_stack((v, w)), np.column_stack((n, u))
np.append(v, s), np.append(m, m, 0), np.append(m, u)
np.split(u, 2)[1], np.split(m, (1, 3), 1)[1], np.array_split(v, 3)[2], np.array_split(v, i[:2])[0]
np.hsplit(m, 2)[0], np.vsplit(n, 2)[1], np.dsplit(t, 2)[1]
out = u.copy(); left, right = np.split(out, 2); left *= right; out
total = 0.0 * s; parts = np.array_split(v, k + 1); total += np.sum(parts[0]) * np.sum(parts[-1]); total
"""

SIGNALS = """
np.interp(v, np.cumsum(p) - 1, w), np.interp(s, np.cumsum(p), z)
np.convolve(v, u), np.convolve(u, v, "same"), np.convolve(v, u, mode="valid")
np.correlate(v, u), np.correlate(u, v, "full"), np.correlate(v, u, "same")
np.correlate(z, z[:3] * s, "full")
np.bincount(i, v), np.bincount(i, weights=v, minlength=7)
np.histogram(v, 3)[1]  # empty
np.outer(v, u), np.outer(m, z)
np.kron(m, n), np.kron(v, u), np.kron(u, m)
np.cross(v[:3], w[:3]), np.cross(n, v[:3])
np.cross(n[:, :2], n)  # planar
cross2d(v[:2], w[:2]), cross2d(n[:, :2], n[:, 1:])  # numpy planar
P.polyval(v, u), P.polyval(s, v), P.polyval(v, m)  # empty
P.polyadd(v, u), P.polysub(u, v), P.polymul(v, u), P.polyint(v, 2)  # empty
P.polydiv(v, p[:3])[0], P.polydiv(v, p[:3])[1]  # empty
polyutils.trimseq(v), polyutils.as_series((v, u))[1]  # empty
np.sum(np.roots(z) ** 3)
"""

LINEAR_ALGEBRA = """
m @ n, m @ u, u @ n, v @ w
np.dot(m, n), m.dot(u), np.vdot(v, w), np.vdot(z, z * z), m.T @ n.T
c @ h, c @ z[:4], z[:3] @ c, z @ z
out = np.empty((len(m), len(m)), m.dtype); np.dot(m.copy(), n.copy(), out); out
out = m.copy(); y = out @ n; out *= out; y, out
np.linalg.solve(q, u), np.linalg.solve(q, n)
np.linalg.solve(h, c.T)
np.linalg.inv(q), np.linalg.inv(h)
np.linalg.det(q), np.linalg.det(h)
np.linalg.slogdet(q)[1], np.linalg.slogdet(h)[0], np.linalg.slogdet(h)[1]
np.linalg.matrix_power(q / 4, 5), np.linalg.matrix_power(q, -2), np.linalg.matrix_power(q, 0)
np.linalg.cholesky(q @ q.T), np.linalg.cholesky(h @ h.conj().T)
values, vectors = np.linalg.eigh(q); values, vectors * vectors[0], np.linalg.eigvalsh(q)  # empty
values, vectors = np.linalg.eigh(h); values, vectors * vectors[0].conj(), np.linalg.eigvalsh(h)  # empty
values, vectors = np.linalg.eig(q + q.T + 0.1 * q); values, vectors * vectors[0]  # empty
np.linalg.eig(h)[1], np.linalg.eigvals(h)
left, values, right = np.linalg.svd(m, False); values, left * left[0], right * right  # empty
left, values, right = np.linalg.svd(n); left * left[0], right * right  # empty
left, values, right = np.linalg.svd(c, full_matrices=False); values, left, right  # empty
np.linalg.qr(n)[0], np.linalg.qr(n)[1], np.linalg.qr(m)[1]  # empty
np.linalg.qr(c)[0], np.linalg.qr(c.T)[1]  # empty
np.linalg.pinv(m), np.linalg.pinv(c.T)
np.linalg.pinv(q, 0.75)  # empty
fit = np.linalg.lstsq(n, u); fit[0], fit[1], fit[3]  # empty
np.linalg.lstsq(c, c)[0], np.linalg.lstsq(c.T, h)[1]  # empty
np.linalg.norm(v), np.linalg.norm(m), np.linalg.norm(z), np.linalg.norm(v - w)
np.linalg.norm(v, 1), np.linalg.norm(v, np.inf), np.linalg.norm(v, -np.inf), np.linalg.norm(z, 3)  # empty
np.linalg.norm(m, 1), np.linalg.norm(m, -np.inf), np.linalg.norm(m, 2), np.linalg.norm(c, -2)  # empty
np.linalg.cond(q), np.linalg.cond(q, 1)  # empty
"""

DRAWS = """
np.random.seed(1); np.random.normal(s, s), np.random.uniform(s, 3 * s, 2), np.random.lognormal(s, s, (2, 2))
np.random.seed(2); np.random.laplace(s, s), np.random.logistic(s, s), np.random.gumbel(s, s)  # numpy
np.random.seed(3); np.random.exponential(s), np.random.rayleigh(s), np.random.gamma(2.0, s, 3)
np.random.seed(4); np.random.weibull(s), np.random.power(s, 2), np.random.triangular(0.0, s, 3 * s, 4)  # numpy
np.random.seed(5); np.random.pareto(s + 3), np.random.pareto(s + 3, 2)  # numpy
np.random.seed(6); np.random.permutation(m), np.random.choice(v), np.random.choice(v, 3, False)  # empty
np.random.seed(7); out = v.copy(); np.random.shuffle(out); out
"""

CONSTANTS = """
v * (np.floor(v) + np.ceil(v) + np.trunc(v) + np.rint(v) + np.sign(v) + np.floor_divide(v, p) + np.signbit(v))
v * np.round(v, 1), v * np.around(v), s * np.round(s, 1), v + np.spacing(v)
v * np.isnan(x) + v * np.isfinite(x) + v * np.isinf(x) + v * np.isposinf(x) + v * np.isneginf(x)
s * np.all(v), s * v.any(), s * np.allclose(v, w), v * np.isclose(v, w), s * np.array_equal(v, w)
v[np.nonzero(v)[0]], v[v.nonzero()], v[np.flatnonzero(v)], s * np.argwhere(v)
v[np.where(v > 0)], s * np.count_nonzero(m)
v * np.searchsorted(np.cumsum(p), v), v * np.digitize(v, np.cumsum(p)), v * np.isin(v, w)  # empty
s * np.nanargmax(x * s), s * m.argmax(1), s * np.histogram(v, 3)[0], s * np.linalg.matrix_rank(m)  # empty
m[np.triu_indices_from(m)], m + np.zeros_like(m) + np.ones_like(m) * np.eye(*m.shape) + np.finfo(m.dtype).tiny
v * v.flags.c_contiguous, v * (v.nbytes // v.itemsize), v * len(v.strides), v * np.size(v) * np.shape(v)[0]  # strided
"""

LINES = [
    *ELEMENTWISE,
    *(
        line if hasattr(np, "row_stack") else line.replace("row_stack", "vstack")  # NumPy 2.5 has dropped it
        for text in (CREATION, REDUCTIONS, ORDER, SELECTION, SHAPES, SIGNALS, LINEAR_ALGEBRA, DRAWS, CONSTANTS)
        for line in text.strip().splitlines()
    ),
]
