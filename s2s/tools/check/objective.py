"""A call as a real function of real coordinates: what finite differences and a gradient are both taken of."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from s2s.api.gradients import value_and_grad
from s2s.api.products import vjp
from s2s.api.zeros import make_zero
from s2s.compiler.copies import array_like
from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.derivatives import is_real_scalar
from s2s.host.origin import name_of
from s2s.numba_internals import JITCLASS_INSTANCE, container_type, field_types
from s2s.tools.effects import rehearsal, with_effects

Keys = tuple[Any, ...]
Point = dict[Keys, np.ndarray]
"""The coordinates of each active leaf. A complex number has two."""


@dataclass(frozen=True)
class Leaf:
    keys: Keys
    name: str
    like: Any

    def entry(self, k: int) -> str:
        parts = 2 if np.iscomplexobj(self.like) else 1
        index = ", ".join(map(str, np.unravel_index(k // parts, np.shape(self.like)))) if np.ndim(self.like) else ""
        return self.name + (f"[{index}]" if index else "") + ((".real", ".imag")[k % 2] if parts == 2 else "")


def _parts(node: Any) -> dict[Any, Any] | None:
    if isinstance(node, (np.ndarray, np.void)) and node.dtype.names:
        return {name: node[name] for name in node.dtype.names}
    if isinstance(node, (numba.typed.List, numba.typed.Dict)):
        return dict(node.items() if isinstance(node, numba.typed.Dict) else enumerate(node))
    if isinstance(node, JITCLASS_INSTANCE):
        return {name: getattr(node, name) for name in field_types(container_type(node))}
    return trees.children(node)


def leaves(node: Any, name: str = "", keys: Keys = ()) -> Iterator[Leaf]:
    parts = _parts(node)
    if parts is None and isinstance(node, (float, complex, np.generic, np.ndarray)):
        yield from [Leaf(keys, name, node)] * (np.asarray(node).dtype.kind in "fc")
    for key, part in (parts or {}).items():
        field = node._fields[key] if hasattr(node, "_fields") else key if not hasattr(node, "__getitem__") else None
        yield from leaves(part, f"{name}.{field}" if field else f"{name}[{key!r}]", (*keys, key))


def _at(node: Any, keys: Keys) -> Any:
    for key in keys:
        node = node[key] if hasattr(node, "__getitem__") else getattr(node, key)
    return node


def _with(node: Any, keys: Keys, value: Any) -> Any:
    """`node` is a copy of ours, so what is mutable is changed in place."""
    if not keys:
        return value
    part = _with(_at(node, keys[:1]), keys[1:], value)
    if isinstance(node, tuple):
        return trees.rebuilt(node, dict(enumerate(node)) | {keys[0]: part})
    if hasattr(node, "__setitem__"):
        node[keys[0]] = part
    else:
        (setattr if isinstance(node, JITCLASS_INSTANCE) else object.__setattr__)(node, keys[0], part)
    return node


def coordinates(value: Any) -> np.ndarray:
    return np.array(value, complex if np.iscomplexobj(value) else float, order="C").reshape(-1).view(float)


def _from_coordinates(numbers: np.ndarray, like: Any) -> Any:
    flat = numbers.view(complex) if np.iscomplexobj(like) else numbers
    return array_like(like, flat.reshape(like.shape)) if isinstance(like, np.ndarray) else type(like)(flat[0])


def is_single(value: Any) -> bool:
    return np.finfo(np.asarray(value).dtype).eps > 1e-10


class Objective:
    """A function that returns no real scalar stands for a random sum of its results and of what it overwrites."""

    def __init__(self, f: Any, args: tuple[Any, ...], names: Sequence[str], active: Any, options: Any) -> None:
        self.f, self.args, self.options = f, args, options
        self.held = [k for k, arg in enumerate(args) if any(True for _ in leaves(arg))]
        self.weights: Point | None = None
        with rehearsal(args) as copies:
            outputs = with_effects(f, self.held)(*copies)
            if not is_real_scalar(outputs[0]):
                self.weights = self._weights(outputs)
        self.active = active(self.weights is None, self.held)
        self.leaves = [leaf for k in self.active for leaf in leaves(args[k], names[k], (k,))]
        self.start: Point = {leaf.keys: coordinates(leaf.like) for leaf in self.leaves}
        self.single = any(is_single(leaf.like) for leaf in leaves(args))

    def _weights(self, outputs: Any) -> Point:
        before: Any = {leaf.keys: leaf.like for leaf in leaves((None, tuple(self.args[k] for k in self.held)))}
        changed = [leaf for leaf in leaves(outputs) if not np.array_equal(leaf.like, before.get(leaf.keys))]
        if not any(True for _ in leaves(outputs)):
            raise Error(f"`{name_of(self.f)}` gives no floats, so there is nothing to check", "", Span.of(self.f))
        rng = np.random.default_rng(0)
        return {
            leaf.keys: rng.uniform(0.5, 1.5, coordinates(leaf.like).size).astype(np.float32).astype(float)
            for leaf in changed or leaves(outputs)
        }

    def _placed(self, copies: Any, point: Point) -> Any:
        for keys, numbers in point.items():
            copies = _with(copies, keys, _from_coordinates(numbers, _at(copies, keys)))
        return copies

    def _total(self, outputs: Any) -> float:
        if self.weights is None:
            return float(outputs[0])
        return float(sum(weights @ coordinates(_at(outputs, keys)) for keys, weights in self.weights.items()))

    def value(self, point: Point) -> float:
        with rehearsal(self.args) as copies:
            return self._total(with_effects(self.f, self.held)(*self._placed(copies, point)))

    def value_or_nan(self, point: Point) -> float:
        """A step may leave the function's domain."""
        try:
            return self.value(point)
        except Exception:
            return math.nan

    def rounded(self, keys: Keys, numbers: np.ndarray) -> np.ndarray:
        """The nearest coordinates that a leaf can hold."""
        return numbers.astype(np.finfo(np.asarray(_at(self.args, keys)).dtype).dtype).astype(float)

    def gradient(self, point: Point) -> tuple[float, Point]:
        with rehearsal(self.args) as copies:
            args = self._placed(copies, point)
            if self.weights is None:
                value, parts = value_and_grad(self.f, self.active, **self.options)(*args)
            else:
                outputs, pull = vjp(with_effects(self.f, self.held), *args, argnums=self.active, **self.options)
                value, parts = self._total(outputs), pull(self._cotangent(outputs))
            by_position = dict(zip(self.active, parts, strict=True))
            return float(value), {leaf.keys: coordinates(_at(by_position, leaf.keys)) for leaf in self.leaves}

    def _cotangent(self, outputs: Any) -> Any:
        seeds = make_zero(outputs)
        for keys, weights in (self.weights or {}).items():
            seeds = _with(seeds, keys, _from_coordinates(weights, _at(seeds, keys)))
        return seeds

    @functools.cached_property
    def widened(self) -> Objective:
        """The same with every float32 argument as float64, which makes for far better differences, if it runs."""
        if not self.single:
            return self
        wide = object.__new__(Objective)
        vars(wide).update(vars(self))
        try:
            with rehearsal(self.args) as copies:
                for leaf in (leaf for leaf in leaves(copies) if is_single(leaf.like)):
                    copies = _with(copies, leaf.keys, leaf.like.astype(np.result_type(leaf.like, np.float64)))
            wide.args = copies
            centre, aside = self.value(self.start), {k: v + 0.1 * np.abs(v) for k, v in self.start.items()}
            size = abs(centre) + np.nan_to_num(abs(self.value_or_nan(aside) - centre), posinf=0)
            same = abs(wide.value(self.start) - centre) <= 1e-3 * size
        except Exception:  # it has a signature, for instance
            return self
        return wide if same else self
