"""The dialect of kernels: what `cuda.*` and the portable names mean, and device functions, which lower in place."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types

from s2s import cuda_adapter, numba_internals
from s2s.errors import Error
from s2s.frontend import allocation, calls, elementwise, functions, indexing, libdevice, linking, scalars
from s2s.frontend.attributes import as_dtype
from s2s.frontend.constants import Namespace, is_ours
from s2s.frontend.context import Lowerer, Options
from s2s.frontend.templates import converted
from s2s.frontend.values import Tuple, Value, is_array_like, is_scalar
from s2s.ir import kernels, ops
from s2s.ir.builder import NOTHING, ZERO, constant, type_constant
from s2s.ir.nodes import Const, Form, Op, Program
from s2s.ir.types import INT, NONE, array_type, is_float, is_integer
from s2s.ir.walk import walk
from s2s.numba_internals import is_jitted
from s2s.runtime import portable

_POSITIONS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_UPDATES = "add sub min max nanmin nanmax and_ or_ xor exch inc dec".split()
_PORTABLE_POSITIONS = {
    portable.global_index: "grid",
    portable.local_index: "threadIdx",
    portable.group_index: "blockIdx",
    portable.group_size: "blockDim",
}
_PORTABLE_PATHS = {
    portable.barrier: "syncthreads",
    portable.shared_array: "shared.array",
    portable.local_array: "local.array",
    **{getattr(portable.atomic, name): f"atomic.{name}" for name in _UPDATES[:4]},
}
_DRAWS = {"float32": types.float32, "float64": types.float64, "next": types.uint64}
_HANDLERS: dict[str, Callable[..., Value]] = {}


@dataclass(frozen=True)
class _Name:
    """Something under `numba.cuda`. The simulator has these only inside a running kernel, so they go by name."""

    path: str


@dataclass(frozen=True)
class Dialect:
    """`rank` is the length of a portable launch's `ndrange`, 0 if that is an int, and None for a CUDA kernel."""

    rank: int | None
    root: Any

    def freeze(self, namespace: Namespace, source: Any) -> None:
        """Numba has frozen the globals of a kernel or a device function that it has compiled."""
        if getattr(source, "py_func", None) is namespace.function:
            versions = [SimpleNamespace(type_annotation=typed) for typed in cuda_adapter.versions(source)]
            namespace.frozen.update(numba_internals.frozen_values(namespace.function, versions))

    def jitted_callee(self, source: Any, options: Options, params: Tuple) -> tuple[functions.Callee, Tuple]:
        """For a device function that is differentiated on its own."""
        return functions.Callee(source.py_func, Options(checked=False)), params

    def check_solitary(self, program: Program) -> None:
        for statement in (s for function in program.values() for s in walk(function.body)):
            if ops.is_op(ops.applied(statement), kernels.SHARED, kernels.BARRIER, kernels.ATOMIC):
                cause = "a device function that works with other threads has no derivative of its own"
                raise Error(cause, "Differentiate the launch of the kernel that calls it.", statement.at.span)

    def attribute(self, cx: Lowerer, owner: Const, name: str) -> Value | None:
        parent = _path(owner.value)
        if parent is None:
            return None
        if parent in _POSITIONS and name in ("x", "y", "z"):
            return kernels.position(cx, parent, "xyz".index(name))
        if name in ("laneid", "warpsize"):
            return kernels.position(cx, name, 0)
        number_class = None if parent else getattr(types, name, None)
        if isinstance(number_class, (types.Number, types.Boolean)):
            return constant(number_class)
        return Const(_Name(f"{parent}.{name}".lstrip(".")), None)

    def call(self, cx: Lowerer, callee: Const, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        function = callee.value
        own = inspect.isfunction(function)
        if own and function in _PORTABLE_POSITIONS:
            return self._portable_position(cx, function)
        path = _PORTABLE_PATHS.get(function) if own and function in _PORTABLE_PATHS else _path(function)
        if path is None and is_jitted(function):
            path = _path(function.py_func)
        if path is not None:
            return _intrinsic(cx, path, function, [cx.stored(arg) for arg in args], kwargs)
        if function in (math.floor, math.ceil, math.trunc) and self.rank is None and not cuda_adapter.simulated():
            if len(args) == 1 and is_scalar(args[0]) and is_float(args[0].type):  # on a GPU these give floats
                return elementwise.apply(cx, getattr(np, function.__name__), args)
        if cuda_adapter.is_kernel(function) or is_jitted(function):
            function = function.py_func
        elif not own or is_ours(function) or callee.type is not None:
            return NotImplemented
        bound = linking.bind(cx, function, [cx.stored(arg) for arg in args], kwargs)
        returns = None
        if cuda_adapter.signatures(callee.value):
            bound, returns = linking.bind_as_declared(cx, callee.value, bound)
        if any(frame.namespace.function is function for frame in cx.frames):
            cx.refuse(f"`{function.__name__}` calls itself, and a kernel's adjoint has no stack", "Use a loop.")
        at, frame = cx.at, functions.frame_for(cx.unit, function)
        self.freeze(frame.namespace, callee.value)
        try:
            return converted(cx, calls.inline(cx, frame, bound), returns)
        except Error as error:
            raise (error.called_from(at.span) if type(error) is Error else error) from None

    def _portable_position(self, cx: Lowerer, function: Any) -> Value:
        if self.rank is None:
            cx.refuse(f"`s2s.{function.__name__}` is for portable kernels", "Use @s2s.kernel in place of @cuda.jit.")
        found = [kernels.position(cx, _PORTABLE_POSITIONS[function], axis) for axis in range(self.rank or 1)]
        return Tuple(tuple(found[::-1])) if self.rank else found[0]  # the last index is x, so that access coalesces


def _path(value: Any) -> str | None:
    return value.path if isinstance(value, _Name) else cuda_adapter.path_of(value)


def _intrinsic(cx: Lowerer, path: str, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    family, _, name = path.rpartition(".")
    if family == "random" and name.startswith("xoroshiro128p") and name.rpartition("_")[2] in _DRAWS:
        draw = Op(Form.CALL, getattr(cuda_adapter.member("random"), name), reads=True, writes=True, external=True)
        return cx.apply(draw, args, _DRAWS[name.rpartition("_")[2]])
    if family == "libdevice" or path in ("fma", "cbrt"):
        result = libdevice.call(cx, name, args, typed=bool(family))
        if result is not NotImplemented:
            return result
    handler = _HANDLERS.get(path)
    if handler is None:
        cx.refuse(
            f"s2s cannot differentiate a kernel that uses `cuda.{path}`",
            "Exchange values through a shared array and `cuda.syncthreads()`, or end the kernel and launch another. "
            "docs/gpu.md lists what is supported.",
        )
    try:
        functions.signature_of(handler).bind(cx, *args, **kwargs)
    except TypeError as error:
        cx.refuse(f"the call of `{path}` does not match its parameters: {error}", "Correct the call.")
    return handler(cx, *args, **kwargs)


def _grid(name: str, cx: Lowerer, ndim: Value) -> Value:
    if not (isinstance(ndim, Const) and ndim.value in (1, 2, 3)):
        cx.refuse(f"`cuda.{name}` needs the constant 1, 2 or 3", "Correct the call.")
    found = tuple(kernels.position(cx, name, axis) for axis in range(ndim.value))
    return found[0] if ndim.value == 1 else Tuple(found)


def _barrier(cx: Lowerer) -> Value:
    kernels.barrier(cx)
    return NOTHING


def _vote(name: str, cx: Lowerer, predicate: Value) -> Value:
    holds = scalars.truth(cx, predicate)
    kernels.barrier(cx)  # a vote orders no memory of its own
    count = cx.apply(kernels.VOTE, (cx.scalar(ops.NOT, holds) if name == "and" else holds,), INT)
    return count if name == "count" else cx.cast(cx.scalar(ops.EQ if name == "and" else ops.NE, count, ZERO), INT)


def _fence(name: str, cx: Lowerer) -> Value:
    cx.apply(kernels.FENCE, (constant(name),), NONE)
    return NOTHING


def _array(space: str, cx: Lowerer, shape: Value, dtype: Value, alignment: Value = NOTHING) -> Value:
    sizes, kind = allocation.extents(cx, [shape]), as_dtype(dtype)
    if not sizes or kind is None:
        cx.refuse(f"a {space} array needs a constant shape and a numeric dtype", "Correct the call.")
    if space == "local":
        return cx.new_array(ops.EMPTY, array_type(kind, len(sizes)), sizes)
    kind = array_type(kind, len(sizes))

    def on_this_line(statement: Any) -> bool:
        return statement.at.span == cx.at.span

    earlier = sum(ops.is_op(ops.applied(s), kernels.SHARED) for s in takewhile(on_this_line, reversed(cx.statements)))
    place = Const((cx.at.span, earlier), NONE)  # each call in the source has one array, however often it runs
    return cx.apply(kernels.SHARED, (place, type_constant(kind), *sizes), kind)


def _update(name: str, cx: Lowerer, array: Value, index: Value, *values: Value) -> Value:
    element = indexing.element_index(cx, array, index) if is_array_like(array) else None
    if element is None or len(values) != 1 + (name == "cas") or not all(map(is_scalar, values)):
        cx.refuse(f"`atomic.{name}` needs an array, the index of one element and a number", "Correct the call.")
    casts = [cx.cast(value, array.type.dtype) for value in values]
    return kernels.atomic(cx, name, array, element, *casts)


def _select(cx: Lowerer, test: Value, a: Value, b: Value) -> Value:
    kind = cx.scalar(ops.pure(operator.add), a, b).type
    return cx.apply(ops.SELECT, (scalars.truth(cx, test), cx.cast(a, kind), cx.cast(b, kind)), kind)


def _population(cx: Lowerer, x: Value) -> Value:
    if not (is_scalar(x) and is_integer(x.type)):
        cx.refuse("`cuda.popc` needs an integer", "Correct the call.")
    total: Value = ZERO
    for bit in range(x.type.bitwidth):
        shifted = cx.scalar(ops.pure(operator.rshift), cx.cast(x, INT), constant(bit))
        total = cx.scalar(ops.ADD, total, cx.scalar(ops.pure(operator.and_), shifted, constant(1)))
    return total


_HANDLERS.update({name: functools.partial(_grid, name) for name in ("grid", "gridsize")})
_HANDLERS.update({f"syncthreads_{name}": functools.partial(_vote, name) for name in ("count", "and", "or")})
_HANDLERS.update({f"threadfence{s}": functools.partial(_fence, f"threadfence{s}") for s in ("", "_block", "_system")})
_HANDLERS.update({f"{space}.array": functools.partial(_array, space) for space in ("local", "shared")})
_HANDLERS.update({f"atomic.{name}": functools.partial(_update, name) for name in (*_UPDATES, "cas")})
_HANDLERS.update({"syncthreads": _barrier, "selp": _select, "popc": _population})
_HANDLERS["const.array_like"] = lambda cx, ndarray: ndarray
_HANDLERS["atomic.compare_and_swap"] = lambda cx, array, old, val: _update("cas", cx, array, ZERO, old, val)
