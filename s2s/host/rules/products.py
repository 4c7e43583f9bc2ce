"""Products of arrays. All come down to `matmul`, `einsum` and `correlate`."""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from s2s.host import arrays
from s2s.host.arithmetic import accumulate, holds_nan, is_float, scale
from s2s.host.level import Level
from s2s.host.rules.kinds import Term, composite, deliver, primitive
from s2s.host.table import Args, Kwargs, Link, handles, named


def adjoint_of(a: Any) -> Any:
    """The conjugate transpose of each matrix in a stack."""
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def product(a: Any, b: Any) -> Any:
    """`a @ b`, in which zero times anything is zero."""
    result = a @ b
    if not holds_nan(result):
        return result
    bad_a, bad_b = ~np.isfinite(a), ~np.isfinite(b)
    return np.where((bad_a @ (b != 0)) | ((a != 0) @ bad_b), result, np.where(bad_a, 0, a) @ np.where(bad_b, 0, b))[()]


@primitive(np.matmul, product, operands="a b")
def _matmul(y: Any, a: Any, b: Any, out: Any = None, *, dtype: Any = None) -> list[Term]:
    if type(y) is np.float64:  # of two real vectors
        return [Term(a, product, scale, (b,)), Term(b, product, scale, (a,))]
    return [Term(a, _push_left, _pull_left, (b, a.ndim == 1)), Term(b, _push_right, _pull_right, (a, b.ndim == 1))]


def _pull_left(g: Any, b: Any, is_vector: bool) -> Any:
    if b.ndim == 1:
        return scale(g if is_vector else g[..., None], b.conj())
    return product(g[..., None, :], adjoint_of(b))[..., 0, :] if is_vector else product(g, adjoint_of(b))


def _pull_right(g: Any, a: Any, is_vector: bool) -> Any:
    if a.ndim == 1:
        return scale(g, a.conj()) if is_vector else scale(g[..., None, :], a.conj()[:, None])
    return product(adjoint_of(a), g[..., None])[..., 0] if is_vector and a.ndim > 2 else product(adjoint_of(a), g)


def _push_left(d: Any, b: Any, is_vector: bool) -> Any:
    return product(d, b)


def _push_right(d: Any, a: Any, is_vector: bool) -> Any:
    return product(a, d)


@composite(np.dot, np.ndarray.dot, operands="a b")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.multiply(a, b)
    return a @ b if b.ndim <= 2 or a.ndim == 1 else np.tensordot(a, b, (-1, -2))


@composite(np.inner, operands="a b")
def _inner(a: Any, b: Any) -> Any:
    return np.tensordot(a, b, (-1, -1))[()] if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


@composite(np.vdot, operands="a b")
def _vdot(a: Any, b: Any) -> Any:
    return np.ravel(a).conj() @ np.ravel(b)


@composite(np.vecdot, operands="a b")
def _vecdot(a: Any, b: Any, out: Any = None, *, axis: int = -1) -> Any:
    return (np.moveaxis(a, axis, -1).conj()[..., None, :] @ np.moveaxis(b, axis, -1)[..., None])[..., 0, 0][()]


@composite(*named(np, "matvec"), operands="a b")
def _matvec(a: Any, b: Any, out: Any = None) -> Any:
    return (a @ b[..., None])[..., 0]


@composite(*named(np, "vecmat"), operands="a b")
def _vecmat(a: Any, b: Any, out: Any = None) -> Any:
    return (a.conj()[..., None, :] @ b)[..., 0, :]


@primitive(np.correlate, operands="a v")
def _correlate(y: Any, a: Any, v: Any, mode: Any = "valid") -> list[Term]:
    n, m, size = len(a), len(v), len(y)
    start = {"f": 0, "v": min(n, m) - 1, "s": (m - 1) // 2 if n >= m else n // 2}[mode[0].lower()]

    def full(g: Any) -> Any:
        return np.pad(g, (start, n + m - 1 - size - start))

    def pull_a(g: Any, v: Any) -> Any:
        return np.correlate(full(g), v[::-1].conj())

    def pull_v(g: Any, a: Any) -> Any:
        return np.correlate(full(g), a)[::-1].conj()

    return [
        Term(a, lambda d, v: np.correlate(d, v, mode), pull_a, (v,)),
        Term(v, lambda d, a: np.correlate(a, d, mode), pull_v, (a,)),
    ]


@composite(np.convolve, operands="a v")
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.atleast_1d(a, v)
    a, v = (v, a) if len(v) > len(a) else (a, v)
    return np.correlate(a, v[::-1].conj(), mode)


@handles(np.einsum)
def _einsum(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    options = dict(kwargs)
    out = options.pop("out", None)
    text, given = _subscripts(args)
    operands = [level.call(np.asanyarray, operand) for operand in given]
    arrays.check_plain(level, function, tuple(operands))
    result = level.lower(function, text, *operands, **options)
    if is_float(result) and not level.memory.is_view(result):
        inputs, output = _explicit(text, [operand.ndim for operand in operands])
        shadows = enumerate(map(level.find, operands))
        links = [_contraction(shadow, k, inputs, output, operands) for k, shadow in shadows if shadow is not None]
        if links:
            level.define(result, links)
    return deliver(level, result, out)


def _subscripts(args: Args) -> tuple[str, Args]:
    if isinstance(args[0], str):
        return args[0].replace(" ", ""), args[1:]

    def letters(labels: Any) -> str:
        return "".join("..." if k is ... else (string.ascii_uppercase + string.ascii_lowercase)[k] for k in labels)

    text = ",".join(map(letters, args[1::2]))
    return (f"{text}->{letters(args[-1])}", args[:-1:2]) if len(args) % 2 else (text, args[::2])


def _explicit(text: str, ranks: list[int]) -> tuple[list[str], str]:
    """Subscripts with the output spelled out, and letters in place of each ellipsis."""
    left, arrow, output = text.partition("->")
    parts = left.split(",")
    widths = [rank - len(part) + 3 if "..." in part else 0 for part, rank in zip(parts, ranks, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in text)[: max(widths)]
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    inputs = [part.replace("...", spare[len(spare) - width :]) for part, width in zip(parts, widths, strict=True)]
    return inputs, output.replace("...", spare)


def _contraction(shadow: Any, k: int, inputs: list[str], output: str, operands: list[Any]) -> Link:
    own, others, shape = inputs[k], inputs[:k] + inputs[k + 1 :], operands[k].shape
    distinct = "".join(dict.fromkeys(own))
    seen = "".join(letter for letter in distinct if letter in output + "".join(others))
    optimize = len(inputs) > 1 and sum(operand.size for operand in operands) > 4096

    def push(d: Any, *rest: Any) -> Any:
        return np.einsum(f"{','.join([own, *others])}->{output}", d, *rest, optimize=optimize)

    def pull(g: Any, *rest: Any) -> Any:
        g = np.einsum(f"{','.join([output, *others])}->{seen}", g, *[a.conj() for a in rest], optimize=optimize)
        g = np.asarray(g)[tuple(slice(None) if letter in seen else None for letter in distinct)]
        if distinct == own:
            return g
        result = np.zeros(shape, g.dtype)
        accumulate(np.einsum(f"{own}->{distinct}", result), g)  # a view of the diagonal
        return result

    return Link(shadow, push, pull, (*operands[:k], *operands[k + 1 :]))
