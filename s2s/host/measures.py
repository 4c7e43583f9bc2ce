"""A compiled call that only gives a number is differentiated at once, since its fused gradient saves the least."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from s2s.compiler import arguments
from s2s.compiler.specialised import Gradients
from s2s.errors import Error
from s2s.host import kernels
from s2s.host.arithmetic import is_float, scale
from s2s.host.memory import SPARE, same_view
from s2s.host.origin import located
from s2s.host.reverse import Reverse, pull_links
from s2s.host.table import Args, Link, Shadow, Slot

# A gradient is as large as the arguments, however little of them a call reads. So there is a limit to their number.
_MOST_LARGE_GRADIENTS = 8
_SMALL = 64


def attempt(level: Reverse, function: Any, args: Args) -> Any:
    """The value of the call, or None if it needs two sweeps."""
    if level.below is not None or arguments.is_variadic(function):
        return None
    if level.log is None and not kernels.only_measures(function, args):
        return None
    argnums, shadows, size, whole = list[int](), list[Any](), 0, True
    for k, arg in enumerate(args):
        floats = [leaf for leaf in arguments.leaves(arg) if is_float(leaf)]
        found = [shadow for leaf in floats if (shadow := level.find(leaf)) is not None]
        if found:
            argnums.append(k)
            shadows += found
            whole = whole and len(found) == len(floats)
            for leaf in floats:
                size += getattr(leaf, "size", 1)
    if level.log is not None:
        level.log.append((located(Error("")).span, function, arguments.types_of(function, args), tuple(argnums)))
        whole = whole and kernels.only_measures(function, args)
    large = size > _SMALL
    if not whole or (large and level.large_gradients >= _MOST_LARGE_GRADIENTS):
        return None
    level.large_gradients += large
    fused = Gradients(function, tuple(argnums), False)
    value, gradients = fused(args) if level.budget is None else fused.within(level.budget, args)
    parts = [part for part in arguments.leaves(gradients) if part is not None]
    links = [Link(shadow, scale, _times, (part,)) for shadow, part in zip(shadows, parts, strict=True)]
    level.define(value, links, private=True)
    return value


def _times(adjoint: Any, gradient: Any) -> Any:
    return scale(gradient, adjoint)


def sweep(level: Reverse, inputs: list[Shadow]) -> list[Shadow]:
    """Run the tape backwards, and give the adjoints of the inputs.

    If arrays only reach such calls, a gradient is scaled where it lies and handed over, with no pass over the shadow.
    """
    totals = _handed_over(level, inputs) if level.large_gradients and not level.reusable else {}
    level.sweep()
    return [totals.get(k, shadow) for k, shadow in enumerate(inputs)]


def _handed_over(level: Reverse, inputs: list[Shadow]) -> dict[int, np.ndarray]:
    places = {}
    for step, args in level.tape:
        if step is not pull_links or not isinstance(args[0], Slot):
            return {}
        for link in args[1]:
            if not isinstance(link[0], Slot):
                if link[2] is not _times:
                    return {}
                same = [k for k, s in enumerate(inputs) if isinstance(s, np.ndarray) and same_view(s, link.shadow)]
                if not same or link.saved[0].strides != link.shadow.strides:
                    return {}
                places[id(link)] = same[0]
    totals: dict[int, np.ndarray] = {}
    with np.errstate(all="ignore"):
        while level.tape:
            result, links = level.tape.pop()[1]
            pull_links(level, result, [link for link in links if id(link) not in places])
            for link in links if result.shadow else ():
                if (k := places.get(id(link))) is not None:
                    part = _scaled(link.saved[0], result.shadow)
                    totals[k] = np.add(totals[k], part, out=part) if k in totals else part
    spare: list[Any] = [getattr(inputs[k], "base", None) for k in totals]
    SPARE.extend(base for base in spare if base is not None and base.dtype == np.uint8)
    return totals


def _scaled(gradient: np.ndarray, adjoint: Any) -> np.ndarray:
    if not math.isfinite(adjoint):
        gradient[...] = scale(gradient, adjoint)
    elif adjoint != 1:
        gradient *= adjoint
    return gradient
