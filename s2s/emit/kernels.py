"""Kernels as `@cuda.jit` source. It uses only the public kernel API, and assumes no warp size."""

from __future__ import annotations

import ast
import functools
import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import gast
import numba
import numpy as np
from numba import types

from s2s import cuda_adapter, runtime
from s2s.emit import device_functions
from s2s.emit.expressions import Expressions
from s2s.emit.header import Header
from s2s.emit.module import Module, emit
from s2s.emit.statements import FunctionWriter
from s2s.emit.syntax import Node, attribute, call, literal, one_or_tuple, subscript
from s2s.errors import Error
from s2s.ir import kernels, ops
from s2s.ir.builder import number, type_constant
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Apply, Const, Stmt, Store, Symbol, Var
from s2s.ir.types import BOOL, FLOAT, Type, is_complex, is_integer, real_type
from s2s.ir.walk import map_operands, rewrite

_IN_MATH = {
    **{
        getattr(np, name): getattr(math, name) for name in "sin cos tan sinh cosh tanh exp expm1 log log2 log10".split()
    },
    **{getattr(np, name): getattr(math, name) for name in "log1p sqrt hypot copysign fabs floor ceil trunc".split()},
    **{getattr(np, f"arc{name}"): getattr(math, f"a{name}") for name in "sin cos tan sinh cosh tanh tan2".split()},
    np.abs: abs,
}
_ROUNDINGS = (math.floor, math.ceil, math.trunc)  # these give floats on a GPU, and ints in the simulator


def emit_kernels(scheduled: Sequence[Kernel], tuned: bool, options: Mapping[str, Any]) -> Module:
    """`options` are those of `cuda.jit`."""
    program = {Symbol(kernel.name): _portable(kernel) for kernel in scheduled}
    return emit(program, list(program), tuned, Cuda(options))


def _portable(kernel: Kernel) -> Any:
    """A kernel's function, with the scalar operations that every GPU dialect has in place of NumPy's and our own."""

    def change(statement: Any) -> list[Stmt] | None:
        applied = ops.applied(statement)
        if applied is None:
            return None
        function, args, kind = applied.op.target, applied.args, statement.target.type
        real = all(isinstance(arg.type, types.Float) for arg in args)
        if function in (runtime.detach, runtime.convert, runtime.nonzero) or applied.op is kernels.SETTLED:
            value: Any = args[0]
        elif function is runtime.polygamma:
            cause = "the derivative of `gamma` or `lgamma` needs a function that GPUs lack"
            raise Error(cause, "Apply it outside the kernel.", statement.at.span)
        elif real and function in (np.sign, np.rint):
            helper = device_functions.sign if function is np.sign else device_functions.rint
            value = _cast(Apply(ops.pure(helper), (*args, number(1 if function is np.sign else 0.5, kind))), kind)
        elif real and function in _IN_MATH or function in _ROUNDINGS:
            value = Apply(ops.pure(_IN_MATH.get(function, function)), args)
            value = _cast(value, kind) if value.op.target in _ROUNDINGS else value
        elif applied.op is kernels.BLOCK_SUM:
            value = Apply(applied.op, (*args, number(0, kind)))
        elif function is math.pow and is_integer(args[1].type) or function is round and len(args) == 1:
            value = _cast(applied, kind)
        else:
            return None
        return [map_operands(statement, lambda _: value)]

    return kernel.with_body(rewrite(kernel.function.body, change)).function


def _cast(value: Apply, kind: Type) -> Apply:
    return Apply(ops.CAST, (value, type_constant(kind)))


class Cuda:
    """What `emit` asks of a target."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.helpers: dict[Any, Node] = {}
        self.expressions = functools.partial(_Expressions, self.helpers)
        self.writer = functools.partial(_Writer, options)


def _cuda(header: Header, *path: str) -> Node:
    cuda_adapter.module()
    if "cuda" not in header.values:
        header.reserve("cuda")
    return attribute(header.imported(numba, "cuda"), *path)


class _Expressions(Expressions):
    def __init__(self, helpers: dict[Any, Node], header: Header, *args: Any) -> None:
        super().__init__(header, *args)
        self.helpers = helpers

    def device(self, function: Any, *args: Node) -> Node:
        """A call of one of `device_functions`, whose definition joins the module."""
        if function not in self.helpers:
            node: Any = ast.parse(inspect.getsource(function)).body[0]
            for param in node.args.args:
                param.annotation = None
            node.returns, remark = None, ast.get_docstring(node)
            node.body = node.body[bool(remark) :]
            node = self.helpers[function] = gast.ast_to_gast(node)
            node.name = node.name if node.name in runtime.__all__ else self.header.reserve(node.name)
            node.comment = remark or ""
            node.decorator_list = [call(_cuda(self.header, "jit"), device=literal(True))]
            for module in {"np", "math"}.intersection(function.__code__.co_names):
                self.header.module(module)
        return call(self.header.use(self.helpers[function].name), *args)

    def _function(self, expr: Apply) -> Node:
        function = expr.op.target
        if function is runtime.select:
            return self._choose(*expr.args)
        if function in (runtime.scale, runtime.product):
            function = getattr(device_functions, function.__name__)
        if getattr(function, "__module__", "") == device_functions.__name__:
            return self.device(function, *map(self, expr.args))
        return super()._function(expr)

    def _position(self, name: Const, axis: Const) -> Node:
        if name.value in ("laneid", "warpsize"):
            return _cuda(self.header, name.value)
        if name.value not in ("grid", "gridsize"):
            return _cuda(self.header, name.value, "xyz"[axis.value])
        whole = call(_cuda(self.header, name.value), literal(axis.value + 1))
        return subscript(whole, literal(axis.value)) if axis.value else whole

    def _array(self, space: str, kind: Type, shape: Sequence[Const]) -> Node:
        dtype = attribute(self.header.imported(numba, "types"), "boolean" if kind.dtype is BOOL else kind.dtype.name)
        return call(_cuda(self.header, space, "array"), one_or_tuple(literal(int(n.value)) for n in shape), dtype)

    def _shared(self, key: Const, kind: Const, *shape: Const) -> Node:
        return self._array("shared", kind.value, shape)

    def _empty(self, kind: Const, *shape: Any) -> Node:
        return self._array("local", kind.value, shape)

    def _barrier(self, *arrays: Var) -> Node:
        return call(_cuda(self.header, "syncthreads"))

    def _vote(self, test: Any) -> Node:
        return call(_cuda(self.header, "syncthreads_count"), self.helper(np.int32, self(test)))

    def _fma(self, *args: Any) -> Node:
        return call(_cuda(self.header, "fma"), *map(self, args))

    def _fence(self, name: Const) -> Node:
        return call(_cuda(self.header, name.value))

    def _block_sum(self, *args: Any) -> Node:
        return self.device(device_functions.block_sum, *map(self, args))

    def _atomic(self, array: Any, name: Const, *rest: Any) -> Node:
        split = len(rest) - 1 - (name.value == "cas")
        return self.update(name.value, self(array), rest[:split], *map(self, rest[split:]))

    _blind_atomic = _atomic

    def update(self, name: str, array: Node, index: Sequence[Any], *values: Node) -> Node:
        return call(_cuda(self.header, "atomic", name), array, one_or_tuple(map(self, index)), *values)

    def _take(self, array: Any, *index: Any) -> Node:
        dtype = _dtype(array)
        helper = device_functions.take_float64 if real_type(dtype) is FLOAT else device_functions.take_float32
        sides = [attribute(self(array), part) for part in ("real", "imag")] if is_complex(dtype) else [self(array)]
        taken = [self.device(helper, side, one_or_tuple(map(self, index))) for side in sides]
        return self.helper(complex, *taken) if is_complex(dtype) else taken[0]


def _dtype(array: Any) -> Type:
    """The element type of an array, or of a view that has been folded into its use."""
    if not isinstance(array, Apply):
        return array.type.dtype
    inner = _dtype(array.args[0])
    return real_type(inner) if array.op.target in ("real", "imag") else inner


class _Writer(FunctionWriter):
    expr: _Expressions

    def __init__(self, options: Mapping[str, Any], *args: Any) -> None:
        super().__init__(*args)
        self.options = options

    def definition(self, title: str) -> Node:
        self.decorator = _cuda(self.header, "jit")
        return super().definition(title)

    def _name_variables(self) -> None:
        self.header.use("cuda")
        super()._name_variables()

    def _decorator(self) -> Node:
        options = {name: literal(value) for name, value in self.options.items()}
        return call(self.decorator, **options) if options else self.decorator

    def _statement(self, statement: Stmt) -> Node:
        if not (isinstance(statement, Store) and statement.atomic):
            return super()._statement(statement)
        expr, array, index, value = self.expr, statement.array, statement.index, statement.value
        if not is_complex(_dtype(array)):
            return gast.Expr(expr.update("add", expr(array), index, expr(value)))
        sides = (
            expr.update("add", attribute(expr(array), p), index, attribute(expr(value), p)) for p in ("real", "imag")
        )
        return gast.Expr(one_or_tuple(sides))
