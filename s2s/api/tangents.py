"""Tangents and Hessian products of a direct call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s.api import shortcuts
from s2s.api.direct import direct
from s2s.compiler.pushes import push_of
from s2s.host import arithmetic, trees
from s2s.host.arithmetic import is_float
from s2s.host.derivatives import is_nested, placed


def _seeds(args: tuple[Any, ...], positions: Sequence[int], tangents: Sequence[Any]) -> list[Any]:
    """The tangent of each float leaf of the active arguments. Refuses one that does not mirror its leaf."""
    return [
        part
        for k, tangent in zip(positions, tangents, strict=True)
        for _, part in placed(trees.pairs(args[k], tangent, f"the tangent of argument {k}"))
    ]


def _mirroring(tree: Any, tangents: Sequence[Any]) -> Any:
    """A tree of nested tuples like this one, from a tangent or None for each of its leaves."""
    remaining = iter(tangents)

    def mirror(node: Any) -> Any:
        if isinstance(node, tuple):
            return trees.rebuilt(node, dict(enumerate(map(mirror, node))))
        tangent = next(remaining)
        if not is_float(node):
            return trees.mapped(lambda leaf: _mirroring(leaf, [None]) if is_float(leaf) else None, node)
        if isinstance(node, np.ndarray):
            return np.zeros(node.shape, node.dtype) if tangent is None else tangent
        return arithmetic.cast(tangent, node)

    return mirror(tree)


def product(f: Any, args: Any, positions: tuple[int, ...], tangents: Any, argnums: Any, second: bool) -> Any:
    """What `jvp` gives, or with `second` what `hvp` gives. None if the call is not a direct one."""
    call = None if is_nested(tangents, {}) else direct(f, args, {}, positions)
    if call is None or (second and call.gradient is not None):
        return None
    places = call.places()
    given = dict(zip(places, _seeds(args, positions, tangents), strict=True))
    source = call._replace(gradient=call.positions).source() if second else call.source()
    push = push_of(source, places, 1, only_tangents=second)
    pushed = push(call.args, [given])
    if call.gradient is None:
        shortcuts.remember(f, args, tangents, argnums, second, call, push)
    if second:
        return _mirroring(tuple(args[k] for k in positions), pushed.tangents[0])
    return pushed.value, _mirroring(pushed.value, pushed.tangents[0])
