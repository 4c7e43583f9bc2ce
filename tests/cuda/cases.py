"""A table of kernels, and checks of their derivatives that serve the simulator, CPU threads and a GPU alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import s2s


class Launch(NamedTuple):
    blocks: Any
    threads: Any
    args: tuple
    shared_bytes: int = 0


@dataclass(frozen=True)
class Case:
    kernel: Any
    make: Callable[[np.random.Generator, int], Launch]  # for about so many threads
    step: float = 1e-5
    tolerance: float = 1e-6
    ordered: bool = True  # whether each result has a fixed place in its array
    simulated: bool = True  # whether the simulator can run the plain kernel

    def launch(self, threads):
        return self.make(np.random.default_rng(0), threads)


CASES: dict[str, Case] = {}


def case(kernel, **options):
    def enter(make):
        CASES[kernel.py_func.__name__] = Case(kernel, make, **options)

    return enter


def cover(extents, threads):
    """Blocks and threads for at least these extents."""
    if isinstance(extents, int):
        return -(-extents // threads), threads
    return tuple(-(-n // size) for n, size in zip(extents, threads, strict=True)), threads


def is_float(value):
    return not isinstance(value, tuple) and np.asarray(value).dtype.kind in "fc"


class Problem:
    """A weighted sum of squares of all that a launch leaves, as a function of its floats."""

    def __init__(self, case, threads, kernel=None):
        self.case, self.launch, self.kernel = case, case.launch(threads), kernel or case.kernel
        self.places = [k for k, arg in enumerate(self.launch.args) if is_float(arg)]
        self.point = tuple(self.launch.args[k] for k in self.places)
        self.argnums = tuple(range(len(self.point)))
        self.rng = np.random.default_rng(1)
        self.weights = [self.rng.uniform(0.5, 1.5, np.shape(x)) if case.ordered else 1.0 for x in self.point]

    def loss(self, *point):
        launch = self.launch
        args = list(launch.args)
        for k, x in zip(self.places, point, strict=True):
            args[k] = x
        args = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
        self.kernel[launch.blocks, launch.threads, 0, launch.shared_bytes](*args)
        return sum(np.sum(w * np.abs(args[k] + 0.5) ** 2) for k, w in zip(self.places, self.weights, strict=True))

    def direction(self):
        def like(x):
            step = self.rng.normal(size=np.shape(x)) * (1 + 0.5j if np.iscomplexobj(x) else 1)
            return step.astype(x.dtype) if isinstance(x, np.ndarray) else type(x)(step)

        return tuple(map(like, self.point))

    def slope(self, function, along):
        h = self.case.step
        ahead, behind = (function(*(x + t * v for x, v in zip(self.point, along, strict=True))) for t in (h, -h))
        return (ahead - behind) / (2 * h)

    def agree(self, terms, want, slack=1):
        size = sum(np.sum(np.abs(term)) for term in terms)
        got = sum(np.sum(term) for term in terms)
        assert abs(got - want) <= slack * self.case.tolerance * max(size, abs(want)), (got, want)
        assert size > 0

    def check_gradient(self):
        value, gradient = s2s.value_and_grad(self.loss, self.argnums)(*self.point)
        self.agree([value], self.loss(*self.point))
        assert [np.asarray(g).dtype for g in gradient] == [np.asarray(x).dtype for x in self.point]
        along = self.direction()
        self.agree(_terms(gradient, along), self.slope(self.loss, along))

    def check_tangent(self):
        along = self.direction()
        self.agree([s2s.jvp(self.loss, self.point, along)[1]], self.slope(self.loss, along), slack=30)

    def check_hvp(self):
        gradient, along, probe = s2s.grad(self.loss, self.argnums), self.direction(), self.direction()
        want = self.slope(lambda *x: sum(map(np.sum, _terms(gradient(*x), probe))), along)
        self.agree(_terms(s2s.hvp(self.loss, self.point, along), probe), want, slack=10)


def _terms(gradient, along):
    return [np.real(np.conj(g) * v).astype(float) for g, v in zip(gradient, along, strict=True)]
