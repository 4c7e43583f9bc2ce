"""Calls of functions made by `@vectorize` and `@guvectorize`: the kernel, called in a nest of loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numba import types

from s2s import numba_internals
from s2s.frontend import builtins, elementwise, functions, indexing, linking, opaque
from s2s.frontend.context import Lowerer, Options
from s2s.frontend.values import Slice, Value, is_array_like, is_scalar
from s2s.ir import ops
from s2s.ir.builder import NOTHING, ONE, ZERO
from s2s.ir.nodes import Atom
from s2s.ir.types import NONE, Type, is_array


def _kernel(cx: Lowerer, ufunc: Any, args: Sequence[Value]) -> tuple[functions.Callee, Sequence[Type]]:
    """The Python function, and the types of the loop that these arguments select."""
    dtypes = tuple(getattr(arg.type, "dtype", arg.type) for arg in args)
    function, declared = numba_internals.kernel_of(ufunc), numba_internals.loop_signature(ufunc, dtypes)
    if declared is None and numba_internals.has_fixed_loops(ufunc):
        cx.refuse(f"`{function.__name__}` has no signature for this call", "Check that a plain call works.")
    cx.unit.assumptions.compiled |= declared is not None
    options = Options(checked=False, threaded=cx.options.threaded)
    callee = functions.Callee(function, options, returns=declared and declared.return_type)
    return callee, dtypes if declared is None else declared.args


def _elementwise(cx: Lowerer, ufunc: Any, args: Sequence[Value]) -> Value:
    count = ufunc.nin
    callee, kinds = _kernel(cx, ufunc, args[:count])

    def element(*items: Atom) -> Atom:
        return linking.call_python(cx, callee, [cx.cast(*pair) for pair in zip(items, kinds, strict=True)], {})

    result = elementwise.mapped(cx, element, args[:count])
    return elementwise.update(cx, args[count], result, as_it_goes=True) if len(args) > count else cx.stored(result)


def _generalized(cx: Lowerer, ufunc: Any, args: Sequence[Value]) -> Value:
    inputs, outputs = numba_internals.core_dimensions(ufunc)
    cores = [*inputs, *outputs]
    if len(args) != len(cores) or any(getattr(a.type, "ndim", 0) < len(c) for a, c in zip(args, cores, strict=True)):
        cx.refuse("compiled code must give a generalised ufunc all its inputs and outputs", "Correct the call.")
    callee, kinds = _kernel(cx, ufunc, args)
    shapes = [cx.shape(arg) if is_array_like(arg) else () for arg in args]
    outer = [shape[: len(shape) - len(core)] for shape, core in zip(shapes, cores, strict=True)]
    sizes: dict[str, Atom] = {}
    for shape, core in zip(shapes, cores, strict=True):
        for name, extent in zip(core[::-1], shape[::-1], strict=False):
            for pair in ((extent, sizes.setdefault(name, extent)), (sizes[name], extent)):
                cx.apply(ops.CHECK_EXTENT, pair, NONE)
    whole = elementwise.common_shape(cx, outer)

    def row(k: int, index: Sequence[Atom]) -> Value:
        arg, kind = args[k], kinds[k]
        dtype, at = getattr(kind, "dtype", kind), elementwise.within(cx, outer[k], index, whole)
        is_output = k >= len(inputs)
        if is_output and arg.type.dtype is not dtype:
            cx.refuse(f"an output of `{callee.function.__name__}` must be {dtype}", "Give it that dtype.")
        if cores[k]:
            part = indexing.view(cx, arg, at) if at else arg
            return part if arg.type.dtype is dtype else builtins.converted(cx, dtype, part)
        if is_output:
            last = (Slice((at[-1], cx.scalar(ops.ADD, at[-1], ONE), None)),) if at else ()
            return indexing.view(cx, arg, [*at[:-1], *last]) if at else builtins.METHODS["reshape"](cx, arg, ONE)
        value = cx.cast(cx.load(arg, at) if is_array_like(arg) else arg, dtype)
        if not is_array(kind):
            return value
        cell = cx.new_array(ops.EMPTY, types.Array(dtype, 1, "C"), [ONE])
        cx.store(cell, [ZERO], value)
        return cell

    with cx.elements(whole) as index:
        linking.call_python(cx, callee, [row(k, index) for k in range(len(args))], {})
    return NOTHING


@opaque.models_calls
def _function(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    lower = _LOWERINGS.get(type(function))
    if lower is None or kwargs.keys() - {"out"}:
        return NotImplemented
    given = [cx.stored(opaque.present(cx, arg)) for arg in (*args, *kwargs.values())]
    if not all(is_scalar(arg) or is_array_like(arg) for arg in given):
        return NotImplemented
    return opaque.attempt(cx, function, args, kwargs, lambda: lower(cx, function, given))


_LOWERINGS = {numba_internals.VECTORIZED: _elementwise, numba_internals.GUVECTORIZED: _generalized}
