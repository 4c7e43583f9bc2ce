"""The direct way to tangents, for a jitted function that no other derivative is running round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s.compiler import arguments
from s2s.compiler.pushes import lowered
from s2s.host import arithmetic, trees
from s2s.host.arithmetic import is_float
from s2s.host.derivatives import is_nested, placed
from s2s.numba_internals import is_jitted
from s2s.rules.custom import RULES


def is_direct(f: Any, args: tuple[Any, ...], positions: Sequence[int], tangents: tuple[Any, ...] = ()) -> bool:
    """Whether the compiler alone can do it. The recorder takes every other call."""
    if not is_jitted(f) or id(f) in RULES or is_nested((*args, *tangents), {}):
        return False
    if arguments.is_variadic(f) and max(positions, default=0) >= f.py_func.__code__.co_argcount:
        return False
    return all(map(_is_plain, arguments.leaves(tuple(args[k] for k in positions))))


def _is_plain(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray):
        return type(leaf) is np.ndarray and leaf.dtype.kind != "V"
    return leaf is None or isinstance(leaf, (int, float, complex, str, np.number, np.bool_)) or is_jitted(leaf)


def float_places(args: tuple[Any, ...], positions: Sequence[int]) -> tuple[int, ...]:
    """Where the float leaves of these arguments lie among the leaves of all."""
    starts = [0]
    for arg in args:
        starts.append(starts[-1] + len(arguments.leaves((arg,))))
    flat = arguments.leaves(args)
    return tuple(place for k in positions for place in range(starts[k], starts[k + 1]) if is_float(flat[place]))


def _seeds(args: tuple[Any, ...], positions: Sequence[int], tangents: Sequence[Any]) -> dict[int, Any]:
    given = [
        part
        for k, tangent in zip(positions, tangents, strict=True)
        for _, part in placed(trees.pairs(args[k], tangent, f"the tangent of argument {k}"))
    ]
    return dict(zip(float_places(args, positions), given, strict=True))


def mirroring(tree: Any, tangents: Sequence[Any]) -> Any:
    """A tree of nested tuples like this one, from a tangent or None for each of its leaves."""
    remaining = iter(tangents)

    def mirror(node: Any) -> Any:
        if isinstance(node, tuple):
            return trees.rebuilt(node, dict(enumerate(map(mirror, node))))
        tangent = next(remaining)
        if not is_float(node):
            return trees.mapped(lambda leaf: mirroring(leaf, [None]) if is_float(leaf) else None, node)
        if isinstance(node, np.ndarray):
            return np.zeros(node.shape, node.dtype) if tangent is None else tangent
        return arithmetic.cast(tangent, node)

    return mirror(tree)


def pushforward(f: Any, args: tuple[Any, ...], positions: Sequence[int], tangents: Sequence[Any]) -> tuple[Any, Any]:
    seeds, args = _seeds(args, positions, tangents), arguments.bound(f, args, {})
    value, (leaves,) = lowered(f, args).push(tuple(seeds), 1)(args, [seeds])
    return value, mirroring(value, leaves)


def hessian_product(f: Any, args: tuple[Any, ...], positions: tuple[int, ...], vectors: Sequence[Any]) -> Any:
    seeds, args = _seeds(args, positions, vectors), arguments.bound(f, args, {})
    _, (leaves,) = lowered(f, args).gradient(positions).push(tuple(seeds), 1)(args, [seeds])
    return mirroring(tuple(args[k] for k in positions), leaves[1:])
