import cmath
import math

import numpy as np
import pytest

from s2s.rules.scalars import PARTIALS

rng = np.random.default_rng(1)
V, W, M, N, T = (rng.uniform(0.2, 0.9, shape) for shape in (5, 5, (3, 4), (4, 4), (2, 3, 4)))
INDEX = np.array([0, 2, 2, 4, 0])


def complexified(a):
    return a + 1j * np.cos(7 * a)


def written(change):
    def run(a, *rest):
        change(a, *rest)
        return a * a

    return run


ANY = [
    (lambda a: (a.sum(), a.sum(0), np.sum(a, (0, 2), keepdims=True), np.sum(a, axis=-1, where=T > 0.5)), T),
    (lambda a: (a.mean(), np.mean(a, 1, keepdims=True), a.var(0), np.std(a, (1, 2), ddof=1), a.std()), T),
    (lambda a: (a.prod(), np.prod(a, 1), a.cumsum(), np.cumsum(a, 1), a.cumprod(-1), np.cumprod(a)), T),
    (lambda a: (a[0], a[1, 2, 3], a[:, ::-1, None], a[..., [0, 0, 3]], a[T > 0.5], a[[0, 1], :, [1, 1]]), T),
    (lambda a: (a.T.reshape(-1), a.T.ravel(), a.flatten("F"), a.T[::2].ravel("K"), a.reshape(4, 6, order="F")), T),
    (lambda a: (np.moveaxis(a, 0, 2) * 2, np.flip(a), np.roll(a, 2, 1), np.rot90(a), np.squeeze(a[:1])), T),
    (lambda a: (np.tile(a, (2, 1)), np.repeat(a, 2, 0), a.repeat(2), np.take(a, [0, 5]), a.take(1, 1)), M),
    (lambda a: (np.triu(a), np.tril(a, -1), np.diag(a), np.diag(a[0]), np.trace(a), np.diagflat(a[0])), N),
    (lambda a: (np.delete(a, 1, 0), np.insert(a, 1, a[0], 0), np.append(a, a), np.resize(a, 20)), M),
    (
        lambda a, b: (np.concatenate([a, b, V[:2] + 0]), np.stack([a, b], 1), np.vstack((a, b)), np.hstack([a, 1.0])),
        V,
        W,
    ),
    (
        lambda a, b: (np.block([[a], [b]]), np.column_stack([a, b]), np.dstack([a, b]), np.r_[a, 0, b], np.c_[a, b]),
        V,
        W,
    ),
    (lambda a: (np.split(a, 2, 1), np.array_split(a * a, 2), np.meshgrid(a[0], a[1]), np.atleast_3d(a)), M),
    (lambda a: [np.pad(a, ((1, 2), (0, 3)), mode) for mode in ("constant", "edge", "reflect", "wrap", "mean")], M),
    (lambda a: (np.pad(a, 2, constant_values=a[0]), np.pad(a, 2, "linear_ramp"), np.pad(a, 7, "symmetric")), V),
    (lambda a: (np.diff(a, 2), np.gradient(a), np.trapezoid(a), np.ediff1d(a), np.average(a, 0, a[:, 0])), M),
    (lambda a: (np.broadcast_to(a, (3, 5)) * 2, np.lib.stride_tricks.sliding_window_view(a, 3) ** 2), V),
    (lambda a: (np.array([a[0], 1.0, a[1] * a[2]]), np.array([a, V, a**2], ndmin=3), np.full(3, a[0])), V),
    (lambda a: (np.full_like(a, a[1]), np.copy(a), a.astype(complex), np.asarray(a[0]), np.array(a.tolist())), V),
    (lambda a: (np.linspace(a[0], a[1], 4), np.linspace(a, 2, 3, endpoint=False), np.polyval(a, a[:2])), V),
    (lambda a, b: (a @ b, a[0] @ b, a @ b[0], a[0, 0] @ b[0], a[0, 0] @ b, b[0, :3] @ a, np.matmul(a, b[None])), T, N),
    (lambda a, b: (np.dot(a, b), a.dot(2.0), np.dot(b[:, :3], a), np.inner(a, b), np.vdot(b, b * b)), T, N),
    (lambda a, b: (np.tensordot(a, b, 1), np.outer(a, b), np.kron(a[0], b), np.vecdot(a, b[0])), T, N),
    (lambda a, b: (np.cross(a[:3], b[:3]), np.multiply.outer(a, b), np.vander(a), np.cov(a, b)), V, W),
    (lambda a, b: [np.einsum(s, a, b) for s in ("ijk,kl", "...k,kk->...", "ijk,lm->", "ijk,kk->ki")], T, N),
    (lambda a: (np.einsum("ii", a), np.einsum("ii->i", a), np.einsum(a, [0, 1], a, [1, 2], a, [2, 3], [3, 0])), N),
    (lambda a, b: np.einsum("ij,ij->i", a[:1], b, optimize=True), M, N),
    (
        lambda a, b: [
            f(a, b[:n], m) for f in (np.convolve, np.correlate) for m in ("full", "same", "valid") for n in (2, 3)
        ],
        V,
        W,
    ),
    (
        lambda a, b: [
            f(a[:n], b, m) for f in (np.convolve, np.correlate) for m in ("full", "same", "valid") for n in (2, 3)
        ],
        V,
        W,
    ),
    (lambda a, b: (np.where(V > 0.5, a, b), np.where(a, 1.0, b[0]), np.select([V > 0.8, V > 0.4], [a, b])), V, W),
    (lambda a, b: (np.choose([0, 1, 1, 0, 1], [a, b]), np.compress(V > 0.5, a), np.extract(V > 0.5, b)), V, W),
    (lambda a: (a.real, a.imag, a.conj(), np.conj(a), abs(a), np.real(a[0]), a[0].imag, a[0].conjugate()), V),
    (lambda a: (np.add.reduce(a, 1), np.add.accumulate(a), np.add.reduceat(a, [0, 2, 1], 1), np.subtract.reduce(a)), M),
    (lambda a: (np.nansum(a), np.nanmean(a, 0), np.nan_to_num(a), np.apply_along_axis(lambda r: r @ r, 1, a)), M),
    (lambda a: (np.fft.fft(a), np.fft.ifft(a, 6, 0, "ortho"), np.fft.fft(a, 3), np.fft.fft2(a), np.fft.ifftn(a)), M),
    (lambda a: (np.fft.irfft(a), np.fft.irfft(a, 5), np.fft.irfft(a, 9, 0), np.fft.hfft(a), np.fft.fftshift(a)), M),
    (
        lambda a: (np.linalg.inv(a), np.linalg.det(a), tuple(np.linalg.slogdet(a)), np.linalg.matrix_power(a, 3)),
        N + np.eye(4),
    ),
    (
        lambda a, b: (np.linalg.solve(a, b.T), np.linalg.solve(a[None], b[0]), np.linalg.multi_dot([b, a, a])),
        N + np.eye(4),
        M,
    ),
    (
        lambda a: (np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True), np.linalg.eigvalsh(a, "U")),
        N + 4 * np.eye(4),
    ),
    (lambda a: tuple(np.linalg.eigh(a)), N),
    (lambda a: (*np.linalg.eig(a), np.linalg.eigvals(a)), N),
    (lambda a: (*np.linalg.qr(a), *np.linalg.qr(a.T), np.linalg.pinv(a), np.linalg.svd(a, compute_uv=False)), M),
    (lambda a, b: np.linalg.lstsq(a.T, b)[:2], M, N),
    (lambda a: [np.linalg.norm(a, k) for k in (None, 1, 2, np.inf, "fro", "nuc")] + [np.linalg.norm(a, 3, 1)], M),
    (written(lambda a, b: a.__setitem__(INDEX, b * b)), V, W),
    (written(lambda a, b: np.add.at(a, INDEX, b * a)), V, W),
    (written(lambda a, b: np.multiply.at(a, INDEX, b)), V, W),
    (written(lambda a, b: np.multiply(a, b, out=a, where=V > 0.5)), V, W),
    (written(lambda a, b: np.sin(b[1:], a[:-1])), V, W),
    (written(lambda a, b: (np.sum(b, 0, out=a[0]), np.dot(b, b[0], out=a[1]), np.cumsum(b[0], out=a[2]))), M, N),
    (written(lambda a, b: (np.put(a, [1, 1], b), np.putmask(a, V > 0.5, b), np.place(a, V < 0.4, b[:2]))), V, W),
    (written(lambda a, b: (np.fill_diagonal(a, b[:2]), a[0].fill(b[4]), np.copyto(a[1], b[:4]))), N, W),
    (written(lambda a, b: np.put_along_axis(a, np.array([[0], [1], [1]]), b[:3, None], 1)), M, W),
]

REAL = [
    (
        lambda a: (
            a.max(),
            np.min(a, 1),
            a.max((0, 2), keepdims=True),
            np.ptp(a, 0),
            np.nanmax(a),
            np.max(a, initial=0.5),
        ),
        T,
    ),
    (
        lambda a: (
            np.sort(a),
            np.sort(a, None),
            np.partition(a, 2),
            np.median(a, 0),
            np.unique(a),
            np.percentile(a, 30),
        ),
        M,
    ),
    (lambda a, b: (np.clip(a, 0.3, b), a.clip(max=0.6), np.clip(a[0], 0, 1), np.maximum.accumulate(a)), V, W),
    (lambda a, b: (np.interp(a, np.sort(b), a * b), np.bincount(INDEX, a), np.histogram(a, 3, weights=b)), V, W),
    (lambda a: (np.logaddexp.reduce(a), *np.divmod(a, 0.13), *np.modf(3 * a), np.sinc(a), np.unwrap(9 * a)), V),
    (lambda a: (np.fft.rfft(a), np.fft.rfft(a, 7, 0, "forward"), np.fft.irfft2(np.fft.rfft2(a) ** 2)), M),
    (lambda a: (*np.linalg.svd(a, False), *np.linalg.svd(a.T, False), np.corrcoef(a), np.linalg.cond(a)), M),
    (lambda a, b: (np.polyfit(a, b, 1), np.polynomial.polynomial.polyval(a, b), np.polynomial.Chebyshev(a)(b)), V, W),
    (
        lambda a: (
            np.vectorize(lambda t: math.sin(t) if t > 0.5 else t * t)(a),
            np.piecewise(a, [a > 0.5], [np.sin, 2]),
        ),
        V,
    ),
    (
        lambda a: (
            np.fromiter((t * t for t in a), float),
            np.arange(a[0], 3),
            np.logspace(a[0], 1, 3),
            np.angle(a + 1j),
        ),
        V,
    ),
    (lambda a: np.random.default_rng(0).normal(a, a[0]) * np.random.default_rng(0).uniform(a, 2, (2, 5)), V),
    (lambda a: (a.item(1), a.flat[3], a.flat[::5], a[0, 0].item(), a[0, 0].sum(), a.view(complex) ** 2), M),
]


def line(case):
    return f"line{case[0].__code__.co_firstlineno}"


@pytest.mark.parametrize("case", ANY + REAL, ids=line)
def test_real(check, case):
    check(*case)


@pytest.mark.parametrize("case", ANY, ids=line)
def test_complex(check, case):
    check(case[0], *map(complexified, case[1:]))


SMOOTH = [
    f for f, rule in PARTIALS.items() if rule.partials[0] and getattr(f, "__module__", "") in ("math", "cmath", "numpy")
]


@pytest.mark.parametrize("f", SMOOTH, ids=lambda f: f"{f.__module__}.{f.__name__}")
def test_every_scalar_function(check, f):
    args = [1.4 if "cosh" in f.__name__ else 0.4, 3 if f.__name__ == "ldexp" else 0.7][: len(PARTIALS[f].partials)]
    if f.__module__ == "cmath" and f is not cmath.rect or f is np.imag:
        args[0] += 0.3j
    fixed = args[1:] if f.__name__ == "ldexp" else []
    args = args[: len(args) - len(fixed)]
    check(lambda *args: f(*args, *fixed), *args)
    if f.__module__ == "numpy":
        check(lambda *args: f(*args, *fixed), *[a + V / 50 for a in args])
