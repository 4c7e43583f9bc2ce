"""Expressions of the IR as gast."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import gast
import numba
import numpy as np
from numba import types

from s2s import runtime
from s2s.emit.header import Header
from s2s.emit.syntax import Node, attribute, call, literal, name, one_or_tuple, subscript, tuple_of
from s2s.ir import ops
from s2s.ir.builder import FALSE, ONE, TRUE, ZERO
from s2s.ir.nodes import Apply, Const, Form, Symbol, Var
from s2s.ir.types import BOOL, INT

BINARY = {
    operator.add: gast.Add, operator.sub: gast.Sub, operator.mul: gast.Mult, operator.truediv: gast.Div,
    operator.floordiv: gast.FloorDiv, operator.mod: gast.Mod, operator.pow: gast.Pow, operator.matmul: gast.MatMult,
    operator.lshift: gast.LShift, operator.rshift: gast.RShift, operator.and_: gast.BitAnd, operator.or_: gast.BitOr,
    operator.xor: gast.BitXor,
}  # fmt: skip
_COMPARE = {
    operator.eq: gast.Eq, operator.ne: gast.NotEq, operator.lt: gast.Lt, operator.le: gast.LtE, operator.gt: gast.Gt,
    operator.ge: gast.GtE, operator.is_: gast.Is,
}  # fmt: skip
_UNARY = {operator.neg: gast.USub, operator.pos: gast.UAdd, operator.invert: gast.Invert, operator.not_: gast.Not}


class Expressions:
    """Spells the expressions of one function. Its variables get their names afterwards, through `names`."""

    def __init__(
        self, header: Header, functions: Mapping[Symbol, str], recursive: Collection[Symbol], tuned: bool
    ) -> None:
        self.header, self.functions, self.recursive, self.tuned = header, functions, recursive, tuned
        self.names: dict[Var, Node] = {}  # one node serves every mention
        self.divides = False

    def __call__(self, expr: Any) -> Node:
        if type(expr) is Var:
            return self.names.get(expr) or self.names.setdefault(expr, name(""))
        if type(expr) is Const:
            return self.header.constant(expr)
        expr = as_difference(expr)
        op, args = expr.op, expr.args
        match op.form:
            case Form.CALL:
                return self._function(expr)
            case Form.SPECIAL:
                return getattr(self, f"_{op.target}")(*args)
            case Form.ATTRIBUTE:
                return attribute(self(args[0]), op.target)
            case Form.METHOD:
                return self.invoke(attribute(self(args[0]), op.target), args[1:], op.keywords)
            case Form.SUBSCRIPT:
                return self._view(args[0], op.target, list(args[1:]))
        return self._display(op.target, list(map(self, args)))

    def invoke(self, function: Node, args: Sequence[Any], keywords: Sequence[str] = ()) -> Node:
        nodes, split = list(map(self, args)), len(args) - len(keywords)
        return gast.Call(function, nodes[:split], list(map(gast.keyword, keywords, nodes[split:])))

    def call_of(self, function: Symbol, args: Sequence[Any]) -> Node:
        """Numba compiles a callee again for each literal that it is given, and then cannot link its recursion."""
        node = self.invoke(self.header.use(self.functions[function]), args)
        for k, arg in enumerate(args):
            if isinstance(arg, Const) and arg.type in (INT, BOOL) and (self.tuned or function in self.recursive):
                node.args[k] = call(self.header.object(arg.type), node.args[k])
        return node

    def helper(self, function: Any, *args: Node) -> Node:
        return call(self.header.object(function), *args)

    def _function(self, expr: Apply) -> Node:
        function, args = expr.op.target, expr.args
        if isinstance(function, Symbol):
            return self.call_of(function, args)
        if function in BINARY:
            self.divides |= function in (operator.truediv, operator.floordiv, operator.mod, operator.pow)
            return gast.BinOp(self(args[0]), BINARY[function](), self(args[1]))
        if function in _COMPARE:
            return gast.Compare(self(args[0]), [_COMPARE[function]()], [self(args[1])])
        if function in _UNARY:
            return gast.UnaryOp(_UNARY[function](), self(args[0]))
        if function is operator.contains:
            return gast.Compare(self(args[1]), [gast.In()], [self(args[0])])
        if function is operator.getitem:
            return subscript(self(args[0]), self(args[1]))
        if function is runtime.select and not self.tuned:
            return self._choose(*args)
        return self.invoke(self.header.object(function), args, expr.op.keywords)

    def _display(self, cls: type, items: list[Node]) -> Node:
        if cls is dict:
            return gast.Dict(items[::2], items[1::2])
        return gast.Set(items) if cls is set else gast.List(items, gast.Load()) if cls is list else tuple_of(items)

    def _view(self, array: Any, pattern: Sequence[str], operands: list[Any]) -> Node:
        def entry(code: str) -> Node:
            if code in ("i", "n"):
                return self(operands.pop(0)) if code == "i" else literal(None)
            return gast.Slice(*(self(operands.pop(0)) if part else None for part in code.split(":")))

        return subscript(self(array), one_or_tuple(map(entry, pattern)))

    # The entries for `Form.SPECIAL`.

    def _call(self, function: Any, *args: Any) -> Node:
        return self.invoke(self(function), args)

    def _load(self, array: Any, *index: Any) -> Node:
        return subscript(self(array), one_or_tuple(map(self, index)))

    def _take(self, array: Any, *index: Any) -> Node:
        return self.helper(runtime.atomic_take, self(array), one_or_tuple(map(self, index)))

    def _replace(self, array: Any, old: Any, new: Any, *index: Any) -> Node:
        return self.helper(runtime.atomic_replace, self(array), one_or_tuple(map(self, index)), self(old), self(new))

    def _cast(self, value: Any, kind: Const) -> Node:
        return call(self(kind), self(value))

    def _choose(self, test: Any, a: Any, b: Any) -> Node:
        if b == FALSE or a == TRUE:
            return gast.BoolOp(gast.And() if b == FALSE else gast.Or(), [self(test), self(a if b == FALSE else b)])
        return gast.IfExp(self(test), self(a), self(b))

    def _pick(self, index: Any, *items: Any) -> Node:
        return subscript(tuple_of(map(self, items)), self(index))

    def _trips(self, *bounds: Any) -> Node:
        return self.helper(len, self.range(range, *bounds))

    def range(self, function: Any, start: Any, stop: Any, step: Any) -> Node:
        bounds = (start, stop, step) if step != ONE else (start, stop) if start != ZERO else (stop,)
        return self.helper(function, *map(self, bounds))

    def _extent(self, array: Any, axis: Const) -> Node:
        if isinstance(array, Var) and array.type.ndim == 1:
            return attribute(self(array), "size")
        return subscript(attribute(self(array), "shape"), self(axis))

    def _empty(self, kind: Const, *shape: Any) -> Node:
        return self._allocation(runtime.scratch if self.tuned else np.empty, kind.value, shape)

    def _zeros(self, kind: Const, *shape: Any) -> Node:
        return self._allocation(runtime.scratch_zeros if self.tuned else np.zeros, kind.value, shape)

    def _allocation(self, function: Any, kind: Any, shape: Sequence[Any]) -> Node:
        transposed = kind.layout == "F"
        dtype = [] if kind.dtype is types.float64 and not self.tuned else [self.header.object(kind.dtype)]
        source = shape[0].args[0] if shape and ops.is_op(shape[0], ops.EXTENT) else None
        whole = [Apply(ops.EXTENT, (source, Const(k, ONE.type))) for k in range(len(shape))]
        if isinstance(source, Var) and 1 < source.type.ndim == len(shape) and list(shape) == whole and not transposed:
            return self.helper(function, attribute(self(source), "shape"), *dtype)
        node = self.helper(function, one_or_tuple(map(self, shape[::-1] if transposed else shape)), *dtype)
        return attribute(node, "T") if transposed else node

    def _global(self, array: Const) -> Node:
        return self(array)

    def _thread_id(self) -> Node:
        return self.helper(numba.get_thread_id)


def as_difference(expr: Any) -> Any:
    """`a + -b * c` as `a - b * c`, which has the same bits."""
    opposite = _negated(expr.args[1]) if type(expr) is Apply and expr.op is ops.ADD else None
    return Apply(ops.SUB, (expr.args[0], opposite)) if opposite else expr


def _negated(term: Any) -> Any:
    if type(term) is Const:
        negative = isinstance(term.type, types.Float) and not term.name and term.value < 0
        return Const(-term.value, term.type) if negative else None
    if ops.is_op(term, ops.NEG):
        return term.args[0] if isinstance(getattr(term.args[0], "type", None), types.Float) else None
    first = _negated(term.args[0]) if ops.is_op(term, ops.MUL) else None
    return first and Apply(ops.MUL, (first, term.args[1]))


def offset(expr: Any, amount: int) -> Any:
    """`expr + amount`, as simply as it can be written."""
    if isinstance(expr, Const) and not expr.name:
        return Const(expr.value + amount, expr.type)
    if ops.is_op(expr, ops.ADD, ops.SUB) and isinstance(expr.args[1], Const) and not expr.args[1].name:
        expr, amount = expr.args[0], expr.op.target(amount, int(expr.args[1].value))
    return Apply(ops.ADD if amount > 0 else ops.SUB, (expr, Const(abs(amount), ONE.type))) if amount else expr
