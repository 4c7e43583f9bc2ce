"""A compiled call that only gives a number is differentiated at once, since its fused gradient saves the least."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.compiler import arguments
from s2s.compiler.specialised import Gradients
from s2s.errors import Error
from s2s.host import kernels
from s2s.host.arithmetic import is_float, scale
from s2s.host.origin import located
from s2s.host.reverse import Reverse
from s2s.host.table import Args, Link

# A gradient is as large as the arguments, however little of them a call reads. So there is a limit to their number.
_MOST_LARGE_GRADIENTS = 8
_SMALL = 64


def attempt(level: Reverse, function: Any, args: Args) -> Any:
    """The value of the call, or None if it needs two sweeps."""
    if level.below is not None or arguments.is_variadic(function):
        return None
    floats = [[leaf for leaf in arguments.leaves((arg,)) if is_float(leaf)] for arg in args]
    shadows = [[level.find(leaf) for leaf in leaves] for leaves in floats]
    argnums = tuple(k for k, found in enumerate(shadows) if any(shadow is not None for shadow in found))
    if level.log is not None:
        level.log.append((located(Error("")).span, function, arguments.types_of(function, args), argnums))
    if any(shadow is None for k in argnums for shadow in shadows[k]):
        return None
    large = sum(np.size(leaf) for k in argnums for leaf in floats[k]) > _SMALL
    if (large and level.large_gradients >= _MOST_LARGE_GRADIENTS) or not kernels.only_measures(function, args):
        return None
    level.large_gradients += large
    value, gradients = Gradients(function, argnums, False)(args)
    parts = [part for part in arguments.leaves(gradients) if part is not None]
    pairs = zip([shadow for k in argnums for shadow in shadows[k]], parts, strict=True)
    level.define(value, [Link(shadow, scale, _times, (part,)) for shadow, part in pairs], private=True)  # type: ignore[arg-type]
    return value


def _times(adjoint: Any, gradient: Any) -> Any:
    return scale(gradient, adjoint)
