"""Tangents and Hessian products of a direct call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s.api.direct import Direct
from s2s.host import arithmetic, trees
from s2s.host.arithmetic import is_float
from s2s.host.derivatives import placed


def seeds(args: tuple[Any, ...], positions: Sequence[int], tangents: Sequence[Any]) -> list[Any]:
    """The tangent of each float leaf of the active arguments. Refuses one that does not mirror its leaf."""
    return [
        part
        for k, tangent in zip(positions, tangents, strict=True)
        for _, part in placed(trees.pairs(args[k], tangent, f"the tangent of argument {k}"))
    ]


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


def pushforward(call: Direct, given: Sequence[Any]) -> tuple[Any, Any]:
    places = call.places()
    pushed = call.source().push(places, 1)(call.args, [dict(zip(places, given, strict=True))])
    return pushed.value, mirroring(pushed.value, pushed.tangents[0])


def hessian_product(call: Direct, given: Sequence[Any]) -> Any:
    places, source = call.places(), call._replace(gradient=call.positions).source()
    pushed = source.push(places, 1, only_tangents=True)(call.args, [dict(zip(places, given, strict=True))])
    return mirroring(tuple(call.args[k] for k in call.positions), pushed.tangents[0])
