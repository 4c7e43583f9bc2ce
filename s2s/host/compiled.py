"""Calls of compiled functions. Each is one step on the tape, whose sweeps the compiler makes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from s2s.compiler import arguments, pieces
from s2s.compiler.rebuilt import first_built
from s2s.compiler.recorded import Recorded
from s2s.compiler.routines import Routine
from s2s.errors import Error
from s2s.host import arithmetic, keeping, kernels, measures, packing, routines, twins
from s2s.host.arithmetic import is_float
from s2s.host.calls import KINDS
from s2s.host.familiar import Familiar
from s2s.host.level import Level
from s2s.host.linear import Linear
from s2s.host.memory import same_view
from s2s.host.origin import located, name_of
from s2s.host.reach import captured, touches
from s2s.host.reverse import Reverse
from s2s.host.table import Args, Kwargs, Shadow, Slot, named, transparent
from s2s.numba_internals import JITTED

_NEW: Any = object()

transparent(*named(numba, "jit njit vectorize guvectorize stencil cfunc typeof from_dtype"))


def _call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if level.familiar and not kwargs and (result := _call_familiar(level, function, args)) is not _NEW:  # type: ignore[arg-type]
        return result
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
        return packing.call_either_way(level, first_built(function), args, _call_as_given)
    except Error as error:
        raise level.refuse(error) from None
    except Exception:
        cut_short(level, function, args)
        raise


def _call_familiar(level: Reverse, function: Any, args: Args) -> Any:
    """The short way, for a call on numbers and arrays that is like one that this level has recorded before."""
    known = level.familiar.get(function)
    found = None if known is None or level.budget is not None else known.recognise(level, args)
    if found is None:
        return _NEW
    variants, flat, inputs, regions = found
    try:
        return _taped(level, _run_freely(level, variants, args, flat, inputs), flat, inputs, regions)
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


KINDS += [(JITTED, _call), (Routine, _call_routine)]


def _record(level: Reverse, function: Any, args: Args, inputs: list[Shadow | None]) -> Any:
    is_routine, active = isinstance(function, Routine), [shadow is not None for shadow in inputs]
    variadic = not is_routine and arguments.is_variadic(function)
    args = arguments.bound(function, args, {}) if variadic else args
    variants, flat = pieces.variants_for(function, args, active), arguments.leaves(args)
    shadow_of = functools.partial(routines.shadow_of_memory, level)
    check = None if is_routine or level.budget is not None else variants.frozen.expect(function, args)
    if is_routine or level.below is not None:
        recorded = variants.record_through(flat, list(inputs), shadow_of, level.lower)
    elif level.gauge is not None and level.budget is None:
        recorded = _run_freely(level, variants, args, flat, inputs)
        if not variadic:
            level.familiar.setdefault(function, Familiar(function)).remember(args, flat, active, variants)
    else:
        piece, shadows = variants.piece(), list(inputs)
        copies = piece.replaceable(flat, level.steady) if level.steady else {}
        piece = variants.piece(tuple(copies))
        recorded = variants.record(args, flat, shadows, shadow_of, piece, copies, level.budget)
        if level.budget is not None and not (piece.plan.results or piece.watch or piece.bounded):
            seen = [copies.get(place, leaf) for place, leaf in enumerate(flat)]
            given = [shadows[place] for place in piece.plan.given]
            level.again = len(args), functools.partial(_again, piece, seen, shadows, given, _slots(piece, inputs))
    if check:
        check(recorded.result, args)
    return _taped(level, recorded, flat, inputs)


def _run_freely(level: Reverse, variants: pieces.Variants, args: Args, flat: list[Any], inputs: list[Any]) -> Recorded:
    """With no ceiling and no other derivative. What the call only reads is saved whole, and shared between calls."""
    piece = variants.piece(variants.copyable.among(flat), not level.reusable)
    copies = {place: level.save(flat[place], keeping.pooled_copy) for place in piece.copied} if piece.copied else None
    return variants.record(args, flat, list(inputs), level.activate, piece, copies)


def _taped(level: Reverse, recorded: Recorded, flat: list[Any], inputs: list[Any], regions: Sequence[Any] = ()) -> Any:
    """`regions` are by leaf, as far as they are known."""
    piece, result = recorded.piece, recorded.result
    for place in piece.plan.written:
        region = regions[place] if regions else None
        if region is None and isinstance(flat[place], np.ndarray):
            region = level.memory.region(flat[place])
        if region is not None:
            region.written = True
    outputs: list[Slot | None] = []
    moves = []
    if recorded.active:
        for leaf, active, given in zip(arguments.leaves((result,)), recorded.active, recorded.shadows, strict=True):
            outputs.append(level.track(leaf) if active and given is None and is_float(leaf) else None)
            if given is not None and not isinstance(given, np.ndarray):
                level.track(leaf, given)  # a tape
            elif given is not None and given.size and not _adopt(level, leaf, given):
                moves.append((level.activate(leaf), given))
    recorded.result = None  # the tape must not keep it alive
    level.record(_pull, recorded, _slots(piece, inputs) if piece.plan.scalars else (), outputs or (), moves or ())
    return result


def _slots(piece: pieces.Piece, inputs: list[Any]) -> list[Slot | None]:
    return [inputs[place] if isinstance(inputs[place], Slot) else None for place in piece.plan.scalars]


def _again(
    piece: pieces.Piece, first: list[Any], shadows: list[Any], given: list[Any], slots: list[Any], args: Args
) -> tuple[Any, list[Any]]:
    """A call with no result, on the same arrays and other numbers. Gives its step, and what it has saved."""
    now = [old if type(old) is np.ndarray else new for old, new in zip(first, args, strict=True)]
    saved = piece.run(0, (*now, *given), piece.plan.outputs)
    return (_pull, (Recorded(piece, now, shadows, saved), slots, (), ())), saved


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
    level.allocated(region.shadow)
    return True


def _pull(level: Reverse, recorded: Recorded, inputs: Sequence[Any], outputs: Sequence[Any], moves: Any) -> None:
    for mine, theirs in moves:
        level.lower(arithmetic.accumulate, theirs, mine)
        level.lower(arithmetic.store, mine, ..., 0)
    seeds = outputs and [slot and slot.shadow for slot in outputs]
    adjoints = recorded.pull(seeds, None if level.below is None else level.lower)
    for _, theirs in moves:
        level.lower(arithmetic.store, theirs, ..., 0)
    if inputs:
        for slot, adjoint in zip(inputs, adjoints, strict=True):
            if slot is not None and adjoint is not None:
                level.accumulate(slot, adjoint)
