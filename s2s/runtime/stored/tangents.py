"""The stored tangent of a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from s2s.errors import Error
from s2s.runtime.stored.leaves import check_shadow, check_shadows, flat, hand_back, mirrored, paired, usable
from s2s.runtime.stored.versions import Version, machine_code


class Tangent(Version):
    """`function(*args, *tangents)` gives the value and its tangent. It takes a tangent for each of `wrt`."""

    def compile(self, kinds: Sequence[Any]) -> Any:
        varied = [_tangent_type(kinds[k]) for k in self.wrt]
        return machine_code(self.function, (*kinds, *varied)), _leaf_types(types.Tuple(varied))

    def run(self, code: Any, args: tuple[Any, ...], tangents: tuple[Any, ...], in_place: bool) -> tuple[Any, Any]:
        active = tuple(args[k] for k in self.wrt)
        leaves, given = flat(active), paired(active, tangents, "tangents")
        arrays = {k: given[k] for k, kind in enumerate(code[1]) if isinstance(kind, types.Array)}
        for k in (k for k in arrays if arrays[k] is not None and not in_place):
            check_shadow(arrays[k], leaves[k])
            arrays[k] = arrays[k].copy("K")
        check_shadows(arrays, [*leaves, *flat(args)])
        used = {
            k: usable(arrays[k], leaves[k], kind) if k in arrays else _scalar(given[k], kind)
            for k, kind in enumerate(code[1])
        }
        result = code[0](*args, *mirrored(active, iter(used.values())))
        hand_back(used, arrays)
        return result


def _tangent_type(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_tangent_type, kind)), getattr(kind, "instance_class", None))
    if not isinstance(kind.dtype if isinstance(kind, types.Array) else kind, (types.Float, types.Complex)):
        return types.none
    return types.Array(kind.dtype, kind.ndim, kind.layout) if isinstance(kind, types.Array) else kind


def _leaf_types(kind: Any) -> list[Any]:
    return [leaf for item in kind for leaf in _leaf_types(item)] if isinstance(kind, types.BaseTuple) else [kind]


def _scalar(tangent: Any, kind: Any) -> Any:
    if kind is types.none:
        return None
    if tangent is not None and (np.ndim(tangent) or not np.can_cast(np.asarray(tangent).dtype, str(kind), "same_kind")):
        raise Error(f"the tangent of a {kind} must be such a number")
    return np.dtype(str(kind)).type(tangent or 0)


def push_forward(owner: Any, args: Any, tangents: Any) -> tuple[Any, Any]:
    """As `s2s.jvp`: the caller's tangents stay as they are."""
    names = list(owner.versions[0].takes)
    wrt = [names[k] for k in owner.versions[0].wrt]
    for what, given, wanted in (("args", args, names), ("tangents", tangents, wrt)):
        if not isinstance(given, (tuple, list)) or len(given) != len(wanted):
            raise Error(f"`{what}` must be a tuple of {len(wanted)}, for {', '.join(wanted)}")
    return owner(*args, tangents=tuple(tangents), in_place=False)
