"""A call as a pure function from arrays to arrays, which is how PyTorch and JAX see it. Its derivatives are such too.

Call(f, ({"w": Hole(0), "n": 3}, Hole(1)), {})(w, x)  ==  the leaves of f({"w": w, "n": 3}, x)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2s.api.products import jvp, vjp
from s2s.api.rules import stop_gradient
from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.arithmetic import is_float
from s2s.host.origin import name_of
from s2s.host.table import Args, Kwargs

NUMERIC = (np.ndarray, np.number, np.bool_, float, int, complex)


class Hole:
    __slots__ = ("index",)

    def __init__(self, index: int) -> None:
        self.index = index


def split(tree: Any, wanted: Callable[[Any], bool], taken: list[Any]) -> Any:
    """The tree with holes in place of the leaves that are wanted, which are appended to `taken`."""
    if wanted(tree):
        taken.append(tree)
        return Hole(len(taken) - 1)
    if type(tree) is tuple:
        return tuple([split(part, wanted, taken) for part in tree])
    parts = trees.children(tree)
    if not parts or not any(map(wanted, trees.leaves(tree))):
        return tree
    return trees.rebuilt(tree, {key: split(part, wanted, taken) for key, part in parts.items()})


def fill(tree: Any, values: Sequence[Any]) -> Any:
    if type(tree) is Hole:
        return values[tree.index]
    if type(tree) is tuple:
        return tuple([fill(part, values) for part in tree])
    parts = trees.children(tree)
    if not parts or not any([type(leaf) is Hole for leaf in trees.leaves(tree)]):
        return tree
    return trees.rebuilt(tree, {key: fill(part, values) for key, part in parts.items()})


def own(value: Any) -> Any:
    return value.copy("K") if isinstance(value, np.ndarray) else value


def _is_numeric(value: Any) -> bool:
    return isinstance(value, NUMERIC)


class Flat:
    """Takes numbers and arrays, and gives a list of them. It may overwrite its arguments."""

    function: Any  # the user's

    def __call__(self, *values: Any) -> list[Any]:
        raise NotImplementedError


class Call(Flat):
    def __init__(self, function: Any, args: Args, kwargs: Kwargs) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.result: Any = None  # with holes, once it has run

    def __call__(self, *values: Any) -> list[Any]:
        return self.flattened(self.function(*fill(self.args, values), **fill(self.kwargs, values)))

    def flattened(self, result: Any) -> list[Any]:
        outputs: list[Any] = []
        self.result = split(result, _is_numeric, outputs)
        if not outputs:
            raise Error(
                f"`{name_of(self.function)}` returns {trees.describe(result)}, which holds no numbers",
                "What it writes to its arguments is not passed on. Wrap it in a function that allocates the result, "
                "calls it, and returns the result.",
                Span.of(self.function),
            )
        return outputs


class Derived(Flat):
    """Takes `count` arguments of `inner`, then what it gave for them if that is known, then the directions.

    It runs `inner` again, and so makes sure that it gives the same as before.
    """

    def __init__(self, inner: Flat, count: int, results: int, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self.function, self.inner, self.count, self.results = inner.function, inner, count, results
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)  # the positions that are active

    def parts(self, values: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        end = self.count + self.results
        return values[: self.count], values[self.count : end], values[end:]

    def check(self, now: Sequence[Any], before: Sequence[Any]) -> None:
        for a, b in zip(stop_gradient(list(now)), stop_gradient(list(before)), strict=bool(before)):
            if not _agree(a, b):
                raise Error(
                    f"`{name_of(self.function)}` gives another result when it runs again for its derivative",
                    "It must depend on its arguments alone. Pass in random numbers, and whatever else changes.",
                    Span.of(self.function),
                )


def _agree(a: Any, b: Any) -> bool:
    """Threads may add in another order each time."""
    if np.array_equal(a, b):
        return True
    if np.shape(a) != np.shape(b) or not is_float(b):
        return False
    tolerance = float(np.finfo(np.result_type(b)).eps) ** 0.4
    largest = np.abs(np.where(np.isfinite(b), b, 0)).max(initial=0)
    return bool(np.allclose(a, b, tolerance, tolerance * largest, equal_nan=True))


class Tangent(Derived):
    """From the tangents of `inputs` to those of `outputs`."""

    def __call__(self, *values: Any) -> list[Any]:
        args, before, directions = self.parts(values)
        now, tangents = jvp(self.inner, [own(arg) for arg in args], directions, self.inputs)
        self.check(now, before)
        return [tangents[k] for k in self.outputs]


class Adjoint(Derived):
    """From the adjoints of `outputs` to those of `inputs`."""

    def __call__(self, *values: Any) -> list[Any]:
        args, before, directions = self.parts(values)
        now, pullback = vjp(self.inner, *[own(arg) for arg in args], argnums=self.inputs)
        self.check(now, before)
        return list(pullback(self.seeds(now, directions)))

    def seeds(self, results: Sequence[Any], directions: Sequence[Any]) -> list[Any]:
        seeds: list[Any] = [None] * len(results)
        for k, direction in zip(self.outputs, directions, strict=True):
            seeds[k] = like(direction, results[k])
        return seeds


def like(direction: Any, result: Any) -> Any:
    """A library may hold a result in another precision, and has no scalars."""
    return np.asarray(direction, result.dtype) if isinstance(result, np.ndarray) else direction
