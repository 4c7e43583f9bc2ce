"""Calls of compiled code in forward mode, and of the sweeps that a level above has made of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s.compiler import arguments, pieces
from s2s.compiler.lowered import lowered
from s2s.compiler.routines import Routine
from s2s.errors import Error
from s2s.host import arithmetic
from s2s.host.forward import tangent_in
from s2s.host.level import Level
from s2s.host.memory import same_view, whole_buffer
from s2s.host.table import Args
from s2s.ir.types import is_array
from s2s.runtime import TAPE


def push_jitted(level: Level, function: Any, args: Args) -> Any:
    args = arguments.bound(function, args, {}) if arguments.is_variadic(function) else args
    source, flat = lowered(function, args), arguments.leaves(args)
    check = source.frozen.expect(function, args)
    results = push(level, source.routine, [flat[place] for place in source.places])
    result = pieces.result_of(source.primal.result, iter(enumerate(results)))[0]
    if check:
        check(result, args)
    return result


def push(level: Level, routine: Routine, values: Sequence[Any]) -> tuple[Any, ...]:
    """Run a routine with its tangent. A tape always gets a shadow, since what reads it later may be active."""
    function = routine.primal.function
    count = len(function.params)
    inputs = {k for k, value in enumerate(values) if level.find(value) is not None}
    inputs |= {k for k, result in enumerate(function.results, count) if result.type == TAPE}
    if not inputs:
        return level.lower(routine, *values)
    overlaps = arguments.overlapping({k: value for k, value in enumerate(values) if isinstance(value, np.ndarray)})
    tangent = routine.tangent(frozenset(inputs), overlaps)
    shadows = [_shadow(level, values[k], function.params[k].type) for k in tangent.given]
    out = level.lower(tangent.routine, *values, *shadows)
    for k in tangent.written:
        if isinstance(values[k], np.ndarray) and (region := level.memory.region(values[k])) is not None:
            region.written = True
    for k, shadow in zip(tangent.returned, out[len(function.results) :], strict=True):
        if out[k] is None:
            continue
        if not isinstance(shadow, np.ndarray):
            level.track(out[k], shadow)
        elif shadow.size and not _adopt(level, out[k], shadow):
            level.lower(arithmetic.store, level.activate(out[k]), ..., shadow)
    return out[: len(function.results)]


def gives_tape(routine: Routine) -> bool:
    return any(result.type == TAPE for result in routine.primal.function.results)


def shadow_of_memory(level: Level, value: Any) -> Any:
    """The shadow of an array or of a tape."""
    if isinstance(value, np.ndarray):
        return level.activate(value)
    if value is None:  # saved on a path that did not run
        return None
    found = level.find(value)
    if found is None:
        raise Error(
            "this pullback was made outside the derivative that now passes through it",
            "Call s2s.vjp inside the function that is differentiated.",
        )
    return tangent_in(found)


def _shadow(level: Level, value: Any, kind: Any) -> Any:
    if is_array(kind) or kind == TAPE:
        return shadow_of_memory(level, value)
    found = level.find(value)
    return 0.0 if found is None or tangent_in(found) is None else tangent_in(found)


def _adopt(level: Level, result: np.ndarray, shadow: np.ndarray) -> bool:
    """Make the tangent's buffer the shadow of the result's, as a tape may hold both. Tell whether that is so."""
    region = level.memory.register(result)
    if region.shadow is None and (buffer := whole_buffer(shadow)) is not None:
        if buffer.nbytes == region.end - region.start:
            region.shadow = buffer
            if not same_view(region.view(result), shadow):
                region.shadow = None
    return region.shadow is not None and same_view(region.view(result), shadow)
