"""Turns a line of the table into a jitted loss, and holds its derivatives to finite differences of the plain call."""

import ast
import itertools
import linecache
import warnings

import numba
import numpy as np
from numba.np import extensions
from numpy.polynomial import polynomial, polyutils

import s2s

SHAPES = {
    **dict.fromkeys("vwpxz", (5,)),
    **dict.fromkeys("mc", (3, 4)),
    **dict.fromkeys("qh", (4, 4)),
    "u": (4,),
    "n": (4, 3),
    "t": (2, 3, 4),
}
NAMES = sorted([*SHAPES, "s", "i", "k"])
cross2d = getattr(extensions, "cross2d", None)  # Numba drops it for NumPy 2.5
_FILES = itertools.count()


def inputs(variant):
    """`p` and the number `s` lie between 0 and 1, and `x` holds a NaN. `z`, `c` and `h` are complex, and `q` and `h`
    well conditioned. `i` holds indices with repeats, and `k` is an integer that is not a constant."""
    rng, found = np.random.default_rng(0), {}
    for name, shape in SHAPES.items():
        a = rng.uniform(0.2, 0.8, shape) if name == "p" else rng.normal(size=shape)
        a = a + 1j * rng.normal(size=shape) if name in "zch" else a
        a = a + np.diag([3.0, 4.5, 6.0, 8.0]) if name in "qh" else a
        if name == "x":
            a[1] = np.nan
        if "single" in variant:
            a = a.astype(np.complex64 if name in "zch" else np.float32)
        if "strided" in variant:
            a = np.repeat(a[::-1], 2, -1)[::-1][..., ::2]
        elif variant == "empty":
            a = np.zeros((0,) * a.ndim, a.dtype)
        found[name] = a
    indices = np.array([1, 3, 1, 0, 4])[: 0 if variant == "empty" else 5]
    return {**found, "s": np.float32(0.63) if "single" in variant else 0.63, "i": indices, "k": 1}


def weigh(result):
    """A curved function of every element and of its place."""
    array = np.asarray(result)
    total = 1.0 * (0, *array.shape)[-1]
    for place, element in enumerate(array.flat):
        total += np.sin(place + 0.5 * element.real + 0.25 * element.imag)
    return total


def jitted(text, **names):
    """The function `loss` that the text defines, with source that s2s can find."""
    file = f"<table {next(_FILES)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    namespace = {"np": np, "P": polynomial, "polyutils": polyutils, "cross2d": cross2d, "__name__": __name__, **names}
    exec(compile(text, file, "exec"), namespace)
    return numba.njit(namespace["loss"])


_WEIGH = numba.njit(weigh)


class Case:
    def __init__(self, line):
        code, _, marks = line.partition("#")
        self.line, self.marks, tree = line, marks.split(), ast.parse(code)
        self.names = [name for name in NAMES if any(getattr(node, "id", "") == name for node in ast.walk(tree))]
        *steps, last = tree.body
        self.steps = "".join(f"    {ast.unparse(step)}\n" for step in steps)
        self.results = [
            ast.unparse(e) for e in (last.value.elts if isinstance(last.value, ast.Tuple) else [last.value])
        ]
        self.plain = self.returning(f"({', '.join(self.results)},)")
        self.loss = self.returning(" + ".join(f"weigh({result})" for result in self.results), weigh=_WEIGH)
        self.argnums = tuple(k for k, name in enumerate(self.names) if name not in "ik")

    def returning(self, expression, **names):
        return jitted(f"def loss({', '.join(self.names)}):\n{self.steps}    return {expression}\n", **names)

    def arguments(self, variant):
        given = inputs(variant)
        return tuple(given[name] for name in self.names)

    def check(self, variant="plain", modes=("reverse",), compiled=False):
        """The reference is NumPy, or with `compiled` Numba."""
        loss, args = self.loss, self.arguments(variant)
        results = self.plain if compiled or "numpy" in self.marks else self.plain.py_func
        rounds = "rounds" in self.marks
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            check(loss, lambda *given: sum(map(weigh, results(*given))), args, self.argnums, modes, compiled, rounds)


def _double(a):
    return a.astype(np.result_type(a, np.float64)) if isinstance(a, (np.ndarray, np.floating)) else a


def _direction(a, rng):
    step = rng.normal(size=np.shape(a)) + (1j * rng.normal(size=np.shape(a)) if np.iscomplexobj(a) else 0)
    return step.astype(a.dtype) if isinstance(a, np.ndarray) else type(a)(step)


def _inner(gradients, along):
    return sum(np.vdot(g, d).real for g, d in zip(gradients, along, strict=True))


def _moved(a, step):
    """Keeps the strides, so that a compiled function needs no other version."""
    if not isinstance(a, np.ndarray):
        return a + step
    return a + step if a.flags.c_contiguous else np.repeat((a + step)[::-1], 2, -1)[::-1][..., ::2]


def slope(function, args, argnums, along, h):
    def at(offset):
        steps = dict(zip(argnums, along, strict=True))
        return function(
            *(_moved(_double(a), offset * _double(steps[k])) if k in steps else a for k, a in enumerate(args))
        )

    return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


def check(loss, plain, args, argnums, modes=("reverse",), exact_errors=False, rounds=False):
    step = 1e-2 if rounds else 1e-5
    single = rounds or any(np.result_type(a) in (np.float32, np.complex64) for a in args)
    rng, derivative = np.random.default_rng(1), s2s.value_and_grad(loss, argnums)
    along, probe = ([_direction(args[k], rng) for k in argnums] for _ in range(2))

    def agree(got, want, what):
        tolerance = 2e-3 if single else 1e-6
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=what)

    try:
        value = plain(*args)
    except numba.NumbaError:
        raise
    except Exception as expected:
        try:
            derivative(*args)
        except s2s.Error:
            raise
        except Exception as error:
            assert not exact_errors or type(error) is type(expected), f"{error!r} for {expected!r}"
            return
        raise AssertionError(f"the plain call raises {expected!r}") from None
    want = slope(plain, args, argnums, along, step) if np.isfinite(value) else None
    if "reverse" in modes:
        got, gradients = derivative(*args)
        agree(got, value, "value")
        for k, gradient in zip(argnums, gradients, strict=True):
            assert (np.shape(gradient), np.result_type(gradient)) == (np.shape(args[k]), np.result_type(args[k]))
        if want is not None:
            agree(_inner(gradients, along), want, "gradient")
    if "forward" in modes and want is not None:
        agree(s2s.jvp(loss, args, along, argnums), (value, want), "tangent")
    if "hvp" in modes and want is not None:
        curvature = slope(lambda *moved: _inner(derivative(*moved)[1], probe), args, argnums, along, step)
        agree(_inner(s2s.hvp(loss, args, along, argnums), probe), curvature, "Hessian-vector product")
