"""What the recorder asks about a jitted function before it calls it."""

from __future__ import annotations

from typing import Any

from s2s.compiler import arguments
from s2s.compiler.gradients import is_real_scalar
from s2s.compiler.lowered import lowered
from s2s.ir.nodes import Var
from s2s.ir.types import is_array


def only_measures(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether a call gives one real number, and leaves its arguments as they are."""
    source = lowered(function, args)
    result, params = source.primal.result, source.primal.function.params
    plain = not any(is_array(p.type) and p.type.dtype.name.startswith("Record") for p in params)
    return isinstance(result, Var) and is_real_scalar(result) and plain and not source.written


def written_by(function: Any, args: tuple[Any, ...]) -> list[bool]:
    """For each leaf of the arguments, whether a call may overwrite it."""
    args = arguments.bound(function, args, {}) if arguments.is_variadic(function) else args
    source = lowered(function, args)
    places = {place for k, place in enumerate(source.places) if k in source.written}
    return [k in places for k in range(len(arguments.leaves(args)))]
