"""Calls of compiled functions. Each is one step on the tape, whose sweeps the compiler makes."""

from __future__ import annotations

import functools
from typing import Any

import numba
import numpy as np
from numba.core.registry import CPUDispatcher

from s2s.compiler import arguments, pieces
from s2s.compiler.routines import Routine
from s2s.errors import Error
from s2s.host import arithmetic, kernels, measures, packing, routines, twins
from s2s.host.arithmetic import is_float
from s2s.host.calls import KINDS
from s2s.host.level import Level
from s2s.host.linear import Linear
from s2s.host.memory import same_view
from s2s.host.origin import located, name_of
from s2s.host.reach import captured, touches
from s2s.host.reverse import Reverse
from s2s.host.table import Args, Kwargs, Shadow, Slot, named, transparent

transparent(*named(numba, "jit njit vectorize guvectorize stencil cfunc typeof from_dtype"))


def _call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if touches(level, tuple(captured(function.py_func))):
        raise level.refuse(
            Error(
                f"`{name_of(function)}` reads active data from a global or a closure, which Numba takes as constant",
                "Pass that data as an argument.",
            )
        )
    if not touches(level, args, kwargs):
        return level.lower(function, *args, **kwargs)
    try:
        if kwargs or not (arguments.is_variadic(function) or len(args) == function.py_func.__code__.co_argcount):
            args = arguments.bound(function, args, kwargs)
        level.calling(function, args)
        return packing.call_either_way(level, kernels.first_built(function), args, _call_as_given)
    except Error as error:
        raise level.refuse(error) from None
    except Exception:
        cut_short(level, function, args)
        raise


def cut_short(level: Level, function: Any, args: Args) -> None:
    """A call has raised. If the user catches that, what the call had overwritten by then has no derivative."""
    try:
        written = kernels.written_by(function, args)
    except Exception:  # it was never compiled, so it never ran
        return
    mark_written(level, args, written)
    cause = f"`{name_of(function)}` raised an exception after it may have overwritten active data, which is then used"
    error = located(Error(cause, "Let it work on a copy, or check for the fault before the call."))
    for leaf, is_written in zip(pieces.leaves(args), written, strict=True):
        if is_written and (shadow := level.find(leaf)) is not None:
            if isinstance(level, Reverse):
                level.record(_require_unused, shadow, error)
            else:
                level.doubt = error


def _require_unused(level: Reverse, shadow: np.ndarray, error: Error) -> None:
    if np.count_nonzero(shadow):
        raise error


def _call_as_given(level: Level, function: Any, args: Args) -> Any:
    if isinstance(level, Linear):
        inputs = [level.find(leaf) for leaf in pieces.leaves(args)]
        return twins.of_compiled(level, function, args, functools.partial(_record, level, function, args, inputs))
    if isinstance(level, Reverse) and (result := measures.attempt(level, function, args)) is not None:
        return result
    if isinstance(level, Reverse):
        return _record(level, function, args, [level.find(leaf) for leaf in pieces.leaves(args)])
    return routines.push_jitted(level, function, args)


def _call_routine(level: Level, routine: Routine, args: Args, kwargs: Kwargs) -> Any:
    try:
        if not isinstance(level, Reverse):
            return routines.push(level, routine, args)
        shadows = [level.find(arg) for arg in args]
        if all(shadow is None for shadow in shadows) and not routines.gives_tape(routine):
            return level.lower(routine, *args)
        return _record(level, routine, args, shadows)
    except Error as error:
        raise level.refuse(error) from None


KINDS += [(CPUDispatcher, _call), (Routine, _call_routine)]


def _record(level: Reverse, function: Any, args: Args, inputs: list[Shadow | None]) -> Any:
    active_inputs = [shadow is not None for shadow in inputs]
    shadow_of = functools.partial(routines.shadow_of_memory, level)
    recorded = pieces.record(
        function, args, active_inputs, shadow_of, through=_through(level), budget=level.budget, steady=level.steady
    )
    mark_written(level, args, recorded.written)
    results = pieces.leaves((recorded.result,))
    outputs: list[Slot | None] = []
    moves = []
    for result, active, given in zip(results, recorded.active, recorded.shadows, strict=True):
        outputs.append(level.track(result) if active and given is None and is_float(result) else None)
        if given is not None and not isinstance(given, np.ndarray):
            level.track(result, given)  # a tape
        elif given is not None and given.size and not _adopt(level, result, given):
            moves.append((level.activate(result), given))
    slots = [slot if isinstance(slot, Slot) else None for slot in inputs]
    level.record(_pull, recorded.pull, slots, outputs, moves)
    if recorded.again is not None:
        level.again = len(args), functools.partial(_again, recorded.again, slots, outputs)
    return recorded.result


def _again(again: Any, slots: list[Slot | None], outputs: list[Slot | None], args: Args) -> tuple[Any, list[Any]]:
    pull, saved = again(args)
    return (_pull, (pull, slots, outputs, ())), saved


def _through(level: Level) -> Any:
    return None if level.below is None else level.lower


def mark_written(level: Level, args: Args, written: Any) -> None:
    for leaf, is_written in zip(pieces.leaves(args), written, strict=True):
        if is_written and isinstance(leaf, np.ndarray) and (region := level.memory.region(leaf)) is not None:
            region.written = True


def _adopt(level: Level, result: np.ndarray, shadow: np.ndarray) -> bool:
    """Make the compiler's shadow that of the result's memory, unless the layouts differ or it has another."""
    region = level.memory.register(result)
    if region.shadow is not None:
        return same_view(region.view(result), shadow)
    if not (result.flags.forc and result.strides == shadow.strides and result.nbytes == region.end - region.start):
        return False
    region.shadow = shadow
    level.allocated(region)
    return True


def _pull(level: Reverse, pull: Any, inputs: list[Slot | None], outputs: list[Slot | None], moves: list[Any]) -> None:
    for mine, theirs in moves:
        level.lower(arithmetic.accumulate, theirs, mine)
        level.lower(arithmetic.store, mine, ..., 0)
    adjoints = pull([slot and slot.shadow for slot in outputs], _through(level))
    for _, theirs in moves:
        level.lower(arithmetic.store, theirs, ..., 0)
    for slot, adjoint in zip(inputs, adjoints, strict=True):
        if slot is not None and adjoint is not None:
            level.accumulate(slot, adjoint)
