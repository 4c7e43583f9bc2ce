"""Expressions other than calls."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import Any

import gast
from numba import types

from s2s.frontend import attributes, calls, elementwise, indexing, opaque, scalars
from s2s.frontend.branches import choose
from s2s.frontend.constants import MISSING
from s2s.frontend.context import Lowerer, Unbound, lowers
from s2s.frontend.names import may_overwrite
from s2s.frontend.values import Lazy, Maybe, Poison, Slice, Tuple, Value, is_atom, is_none, is_scalar, is_static
from s2s.ir.builder import FALSE, TRUE, constant
from s2s.ir.nodes import Atom, Const, Var

BINARY = {
    gast.Add: operator.add, gast.Sub: operator.sub, gast.Mult: operator.mul, gast.Div: operator.truediv,
    gast.FloorDiv: operator.floordiv, gast.Mod: operator.mod, gast.Pow: operator.pow, gast.MatMult: operator.matmul,
    gast.LShift: operator.lshift, gast.RShift: operator.rshift, gast.BitAnd: operator.and_, gast.BitOr: operator.or_,
    gast.BitXor: operator.xor, gast.Eq: operator.eq, gast.NotEq: operator.ne, gast.Lt: operator.lt,
    gast.LtE: operator.le, gast.Gt: operator.gt, gast.GtE: operator.ge,
}  # fmt: skip
_UNARY = {gast.USub: operator.neg, gast.UAdd: operator.pos, gast.Invert: operator.invert}


@lowers(gast.Name)
def _name(cx: Lowerer, node: Any) -> Value:
    frame = cx.frame.owner_of(node.id)
    if frame is None:
        value = cx.frame.namespace.lookup(node.id)
        if value is MISSING:
            cx.refuse(f"the name `{node.id}` is not defined", "Define or import it before the derivative is called.")
        return attributes.from_python(cx, value, node.id)
    if node.id not in frame.names:
        raise Unbound(f"`{node.id}` is read before it is assigned", "Give it a value first.", cx.at.span)
    value = frame.names[node.id]
    if isinstance(value, Poison):
        cx.refuse(value.cause, "Give it one type, or use two names.")
    return cx.stand_ins.get(value, value) if isinstance(value, Var) else value


@lowers(gast.Constant)
def _constant(cx: Lowerer, node: Any) -> Value:
    return constant(node.value)


@lowers(gast.Attribute)
def _attribute(cx: Lowerer, node: Any) -> Value:
    return attributes.get(cx, cx.lazy(node.value), node.attr)


@lowers(gast.Subscript)
def _subscript(cx: Lowerer, node: Any) -> Value:
    return indexing.get(cx, cx.expr(node.value), cx.expr(node.slice))


@lowers(gast.Slice)
def _slice(cx: Lowerer, node: Any) -> Value:
    parts = [part and opaque.present(cx, cx.expr(part)) for part in (node.lower, node.upper, node.step)]
    return Slice(tuple(None if is_none(part) else part for part in parts))  # type: ignore[arg-type]


@lowers(gast.Tuple)
def _tuple(cx: Lowerer, node: Any) -> Value:
    return Tuple(tuple(calls.spread(cx, node.elts, cx.expr)))


@lowers(gast.JoinedStr)
def _text(cx: Lowerer, node: Any) -> Value:
    parts = [cx.expr(part) for part in node.values] or [constant("")]
    return functools.reduce(lambda a, b: binary(cx, operator.add, a, b), parts)


@lowers(gast.FormattedValue)
def _formatted(cx: Lowerer, node: Any) -> Value:
    return opaque.call(cx, constant(str), [cx.expr(node.value)], {})


@lowers(gast.BinOp)
def _binary(cx: Lowerer, node: Any) -> Value:
    left = (
        cx.expr(node.left) if isinstance(node.op, gast.MatMult) and may_overwrite([node.right]) else cx.lazy(node.left)
    )
    if isinstance(left, Lazy) and left.uncast and any(map(_branches, gast.walk(node.right))):
        left = replace(left, uncast=None)  # Numba chains operators only within one basic block
    return binary(cx, BINARY[type(node.op)], left, cx.lazy(node.right))


def _branches(node: Any) -> bool:
    return isinstance(node, (gast.IfExp, gast.BoolOp, gast.ListComp)) or len(getattr(node, "comparators", ())) > 1


def binary(cx: Lowerer, function: Any, left: Value, right: Value) -> Value:
    if isinstance(left, Tuple) and isinstance(right, Tuple):
        if function is operator.add and left.cls is right.cls is tuple:
            return Tuple(left.items + right.items)
        if function in (operator.eq, operator.ne):
            pairs = zip(left.items, right.items, strict=False)
            tests = [constant(len(left.items) == len(right.items)), *(binary(cx, operator.eq, *pair) for pair in pairs)]
            equal = functools.reduce(lambda a, b: elementwise.apply(cx, operator.and_, (a, b)), tests)
            return equal if function is operator.eq else negated(cx, equal)
    if function is operator.mul and isinstance(left, Tuple) and isinstance(right, Const) and not cx.frame.file:
        return Tuple(left.items * right.value)  # for our own array functions: Numba has no such operator
    if function in (operator.eq, operator.ne):
        if all(isinstance(side, Const) and not is_scalar(side) for side in (left, right)):
            kinds = [attributes.as_dtype(side) for side in (left, right)]
            return constant(bool(function(*kinds) if all(kinds) else function(left.value, right.value)))
        if is_none(left) or is_none(right):
            return _identical(cx, left, right, function is operator.eq)
    if function is operator.matmul:
        return calls.call(cx, constant(function), [left, right], {})
    return elementwise.apply(cx, function, (left, right))


def negated(cx: Lowerer, value: Value) -> Atom:
    return elementwise.apply(cx, operator.not_, [scalars.truth(cx, value)])


@lowers(gast.UnaryOp)
def _unary(cx: Lowerer, node: Any) -> Value:
    operand = cx.lazy(node.operand)
    return (
        negated(cx, operand)
        if isinstance(node.op, gast.Not)
        else elementwise.apply(cx, _UNARY[type(node.op)], [operand])
    )


@lowers(gast.Compare)
def _compare(cx: Lowerer, node: Any) -> Value:
    def chain(left: Value, position: int) -> Value:
        right = cx.lazy(node.comparators[position])
        result = _comparison(cx, node.ops[position], left, right)
        if position + 1 == len(node.ops):
            return result
        return _short_circuit(cx, True, result, lambda: chain(right, position + 1))

    return chain(cx.lazy(node.left), 0)


def _comparison(cx: Lowerer, op: Any, left: Value, right: Value) -> Value:
    if isinstance(op, (gast.Is, gast.IsNot)):
        return _identical(cx, cx.stored(left), cx.stored(right), isinstance(op, gast.Is))
    if not isinstance(op, (gast.In, gast.NotIn)):
        return binary(cx, BINARY[type(op)], left, right)
    if isinstance(right, Tuple):
        tests = (binary(cx, operator.eq, left, item) for item in right.items)
        found = functools.reduce(lambda a, b: elementwise.apply(cx, operator.or_, (a, b)), tests, FALSE)
    else:
        found = opaque.call(cx, constant(operator.contains), [right, left], {})
    return found if isinstance(op, gast.In) else negated(cx, found)


def _identical(cx: Lowerer, left: Value, right: Value, wanted: bool) -> Atom:
    if is_none(left):
        left, right = right, left
    if is_none(right) and isinstance(left, Maybe):
        same = negated(cx, left.present)
    elif is_none(right) and not (is_atom(left) and isinstance(left.type, types.Optional)):
        same = constant(is_none(left))
    elif is_static(left) and is_static(right):
        same = constant(left == right)
    else:
        same = opaque.call(cx, constant(operator.is_), [left, right], {})
    return same if wanted else negated(cx, same)


@lowers(gast.BoolOp)
def _boolean(cx: Lowerer, node: Any) -> Value:
    def rest(position: int) -> Value:
        value = cx.expr(node.values[position])
        if position + 1 == len(node.values):
            return value
        return _short_circuit(cx, isinstance(node.op, gast.And), value, lambda: rest(position + 1))

    return rest(0)


def _short_circuit(cx: Lowerer, is_and: bool, first: Value, second: Any) -> Value:
    test = scalars.truth(cx, first)
    decided = (FALSE if is_and else TRUE) if first is test else first
    return choose(cx, test, *((second, lambda: decided) if is_and else (lambda: decided, second)))


@lowers(gast.IfExp)
def _conditional(cx: Lowerer, node: Any) -> Value:
    return choose(cx, condition(cx, node.test), lambda: cx.expr(node.body), lambda: cx.expr(node.orelse))


def condition(cx: Lowerer, node: Any) -> Atom:
    """The truth of an expression. Here the sides of `and` and `or` need no common type."""
    if not isinstance(node, gast.BoolOp):
        return scalars.truth(cx, cx.expr(node))
    first, *others = node.values
    rest = others[0] if len(others) == 1 else gast.BoolOp(node.op, others)
    return _short_circuit(cx, isinstance(node.op, gast.And), condition(cx, first), lambda: condition(cx, rest))
