"""Calls of `@stencil` kernels. The kernel is lowered in place, inside loops over the interior of its first array.

a[-1] + a[1]    =>    for i in range(1, a.size - 1):
                          out[i] = a[i - 1] + a[i + 1]
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numba

from s2s.frontend import attributes, builtins, calls, elementwise, functions, indexing, opaque
from s2s.frontend.context import Lowerer
from s2s.frontend.names import parameters
from s2s.frontend.values import Closure, Slice, Tuple, Value, is_array_like, is_scalar
from s2s.ir import ops
from s2s.ir.builder import ZERO, constant, integer
from s2s.ir.nodes import Atom, Const, If, Raise
from s2s.ir.types import INT, array_type
from s2s.numba_internals import STENCIL, kernel_of, stencil_options


@dataclass(frozen=True, eq=False)
class _Relative:
    """An array whose indices count from `centre`. `seen` collects the offsets that the kernel uses."""

    array: Atom
    centre: Sequence[Atom]
    seen: list[Sequence[Value]]


@dataclass(frozen=True, eq=False)
class _Stencil:
    kernel: Any  # a Python function or a `Closure`
    options: Mapping[str, Value]


@builtins.handles(numba.stencil)
def _made_in_place(cx: Lowerer, kernel: Value, **options: Value) -> Value:
    return Const(_Stencil(kernel if isinstance(kernel, Closure) else kernel.value, options), None)


@opaque.models_calls
def _function(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if function is operator.getitem and isinstance(args[0], _Relative):
        return _neighbour(cx, args[0], args[1].items if isinstance(args[1], Tuple) else args[1:])
    if isinstance(function, _Stencil):
        return _apply(cx, function, args, kwargs)
    if not isinstance(function, STENCIL):
        return NotImplemented
    options = {
        name: attributes.from_python(cx, _frozen(value), "") for name, value in stencil_options(function).items()
    }
    stencil = _Stencil(kernel_of(function), options)
    return opaque.attempt(cx, function, args, kwargs, lambda: _apply(cx, stencil, args, kwargs))


def _frozen(option: Any) -> Any:
    return tuple(map(_frozen, option)) if isinstance(option, (list, tuple, set)) else option


def _neighbour(cx: Lowerer, source: _Relative, offsets: Sequence[Value]) -> Value:
    def moved(offset: Value, centre: Atom) -> Value:
        if isinstance(offset, Slice):
            start, stop, step = offset.parts
            return Slice((start and moved(start, centre), stop and moved(stop, centre), step))
        return cx.scalar(ops.ADD, centre, cx.cast(offset, INT))

    if len(offsets) != len(source.centre):
        cx.refuse("a stencil needs one offset for each axis", "Check that a plain call works.")
    source.seen.append(offsets)
    return indexing.get(cx, source.array, Tuple(tuple(map(moved, offsets, source.centre))))


def _apply(cx: Lowerer, stencil: _Stencil, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    kernel, args = stencil.kernel, [cx.stored(arg) for arg in args]
    options = {**stencil.options, **kwargs}
    names = parameters(kernel.node) if isinstance(kernel, Closure) else list(functions.signature_of(kernel).parameters)
    if len(args) != len(names) or not is_array_like(args[0]):
        cx.refuse("the arguments of this call do not match the stencil's parameters", "Correct the call.")
    standard = options.get("standard_indexing", Tuple(()))
    fixed = {name.value for name in (standard.items if isinstance(standard, Tuple) else [standard])}
    relative = [is_array_like(arg) and name not in fixed for name, arg in zip(names, args, strict=True)]
    shape, seen = cx.shape(args[0]), list[Sequence[Value]]()

    def element(centre: Sequence[Atom]) -> Atom:
        given = [_Relative(arg, centre, seen) if moves else arg for arg, moves in zip(args, relative, strict=True)]
        if isinstance(kernel, Closure):
            value = calls.call(cx, kernel, given, {})
        else:
            value = calls.inline(cx, functions.frame_for(cx.unit, kernel), dict(zip(names, given, strict=True)))
        if not is_scalar(value):
            cx.refuse("a stencil must return a number", "Check that a plain call works.")
        return value

    with cx.nested():
        dtype = element(shape).type
    reach = _reach(cx, options.get("neighborhood"), seen, len(shape))
    for other in (arg for arg, moves in zip(args[1:], relative[1:], strict=True) if moves):
        message = constant("Secondary stencil array has some dimension smaller the same dimension in the first input.")
        for extent, own in zip(shape, cx.shape(other), strict=False):
            cx.add(If(cx.scalar(ops.LT, own, extent), (Raise(constant(ValueError), (message,), cx.at),), (), cx.at))
    out = options.get("out") or cx.new_array(ops.ZEROS, array_type(dtype, len(shape)), shape)
    if "cval" in options:
        elementwise.update(cx, out, options["cval"])
    with contextlib.ExitStack() as nest:
        centre = []
        for extent, (low, high) in zip(shape, reach, strict=True):
            start = cx.scalar(ops.NEG, cx.scalar(ops.MIN, low, ZERO))
            stop = cx.scalar(ops.SUB, extent, cx.scalar(ops.MAX, high, ZERO))
            centre.append(nest.enter_context(cx.loop(stop, start=start)))
        indexing.store(cx, out, centre, element(centre))
    return out


def _reach(cx: Lowerer, given: Value | None, seen: Sequence[Sequence[Value]], rank: int) -> list[Sequence[Atom]]:
    """The least and the greatest offset along each axis."""
    if isinstance(given, Tuple):
        return [[cx.cast(bound, INT) for bound in pair.items] for pair in given.items]
    if not seen or not all(isinstance(offset, Const) for offsets in seen for offset in offsets):
        cx.refuse("this stencil's offsets are no constants", "Give it the option `neighborhood`.")
    return [
        [integer(int(pick(offsets[axis].value for offsets in seen))) for pick in (min, max)] for axis in range(rank)
    ]
