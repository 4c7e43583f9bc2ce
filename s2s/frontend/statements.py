"""Statements other than loops."""

from __future__ import annotations

import operator
from typing import Any

import gast
from numba import types

from s2s.frontend import attributes, calls, elementwise, indexing, opaque
from s2s.frontend.branches import choose
from s2s.frontend.context import Lowerer, lowers
from s2s.frontend.expressions import BINARY, binary, condition, negated
from s2s.frontend.names import may_be_reread, may_overwrite
from s2s.frontend.templates import converted
from s2s.frontend.values import Bundle, Iteration, Tuple, Value, is_array_like, is_atom, is_scalar
from s2s.ir import ops
from s2s.ir.builder import constant
from s2s.ir.nodes import Call, Const, If, Raise, Store, Var
from s2s.ir.types import converts, is_float, is_reference
from s2s.ir.walk import walk


@lowers(gast.Pass, gast.Nonlocal, gast.Global, gast.Delete)
def _nothing(cx: Lowerer, node: Any) -> None:
    if isinstance(node, gast.Delete):
        for target in node.targets:
            if isinstance(target, gast.Subscript):
                opaque.call(cx, constant(operator.delitem), [cx.expr(target.value), cx.expr(target.slice)], {})


@lowers(gast.Expr)
def _expression(cx: Lowerer, node: Any) -> None:
    cx.lazy(node.value)


@lowers(gast.Assign)
def _assign(cx: Lowerer, node: Any) -> None:
    into_array = len(node.targets) == 1 and isinstance(node.targets[0], gast.Subscript)
    if into_array and isinstance(node.value, gast.List) and isinstance(node.targets[0].slice, (gast.Slice, gast.Tuple)):
        value = Tuple(tuple(map(cx.expr, node.value.elts)))
    else:
        value = cx.lazy(node.value) if into_array and not may_overwrite(node.targets) else cx.expr(node.value)
    for target in node.targets:
        bind(cx, target, value)


@lowers(gast.AnnAssign)
def _annotated(cx: Lowerer, node: Any) -> None:
    if node.value is not None:
        bind(cx, node.target, cx.expr(node.value))


@lowers(gast.NamedExpr)
def _named(cx: Lowerer, node: Any) -> Value:
    value = cx.expr(node.value)
    bind(cx, node.target, value)
    return value


def bind(cx: Lowerer, target: Any, value: Value) -> None:
    match target:
        case gast.Name():
            if isinstance(value, Iteration) and value.once and may_be_reread(cx.frame.body, target):
                cause = f"`{target.id}` is an iterator that is read more than once, and the first loop uses it up"
                cx.refuse(cause, "Make it anew in the head of each loop.")
            bind_name(cx, target.id, value)
        case gast.Subscript():
            indexing.put(cx, cx.expr(target.value), cx.expr(target.slice), value)
        case gast.Attribute():
            opaque.call(cx, constant(setattr), [cx.expr(target.value), constant(target.attr), value], {})
        case gast.Tuple() | gast.List() if not any(isinstance(part, gast.Starred) for part in target.elts):
            for part, item in zip(target.elts, _unpack(cx, value, len(target.elts)), strict=True):
                bind(cx, part, item)
        case _:
            cx.refuse("Numba cannot assign to this")


def bind_name(cx: Lowerer, name: str, value: Value) -> None:
    frame = cx.frame.owner_of(name) or cx.frame
    declared = frame.declared.get(name)
    if isinstance(declared, (types.BaseTuple, types.Optional)):
        value = converted(cx, value, declared)
    elif declared is not None and is_atom(value) and converts(value.type, declared):
        value = cx.cast(value, declared)
    if isinstance(value, (Var, Bundle)) and value in cx.containers:
        cx.containers[name] = cx.containers[value]
    elif isinstance(value, Var) and value.temporary and frame.file is not None:
        named = cx.assign(Var(name, value.type), value)
        if value in cx.roots:
            cx.roots[named] = cx.roots[value]
        value = named
    frame.names[name] = value


def _unpack(cx: Lowerer, value: Value, count: int) -> list[Value]:
    value = opaque.present(cx, value)
    if isinstance(value, Tuple):
        if len(value.items) != count:
            cx.refuse(f"{len(value.items)} values cannot be unpacked into {count} names", "Make the counts agree.")
        return list(value.items)
    length = cx.extent(value, 0) if is_array_like(value) else calls.call(cx, constant(len), [value], {})
    failure = Raise(constant(ValueError), (), cx.at)
    cx.add(If(cx.scalar(ops.NE, length, constant(count)), (failure,), (), cx.at))
    return [indexing.get(cx, value, constant(k)) for k in range(count)]


@lowers(gast.AugAssign)
def _augmented(cx: Lowerer, node: Any) -> None:
    function, target = BINARY[type(node.op)], node.target
    if isinstance(target, gast.Name):
        old = cx.expr(gast.Name(target.id, gast.Load(), None, None))
        bind_name(cx, target.id, _in_place(cx, function, old, cx.lazy(node.value)))
        return
    owner = opaque.present(cx, cx.expr(target.value))
    if isinstance(target, gast.Attribute):
        old = attributes.get(cx, owner, target.attr)
        new = _in_place(cx, function, old, cx.lazy(node.value))
        if new is not old:
            opaque.call(cx, constant(setattr), [owner, constant(target.attr), new], {})
        return
    index = cx.expr(target.slice)
    old = indexing.get(cx, owner, index)
    mark = len(cx.statements)
    value = cx.lazy(node.value)
    element = indexing.element_index(cx, owner, index)
    adds = function in (operator.add, operator.sub) and is_scalar(value) and is_float(value.type)
    if element is not None and adds and is_float(old.type) and not _may_write(cx.statements[mark:]):
        indexing.store(cx, owner, element, value if function is operator.add else cx.scalar(ops.NEG, value), add=True)
        return
    new = _in_place(cx, function, old, value)
    if new is not old or not (isinstance(owner, Tuple) or indexing.is_view_index(cx, owner, index)):
        indexing.put(cx, owner, index, new)


def _may_write(statements: list[Any]) -> bool:
    for statement in walk(statements):
        applied = ops.applied(statement)
        passes_memory = isinstance(statement, Call) and any(is_reference(arg.type) for arg in statement.args)
        if passes_memory or isinstance(statement, Store) or (applied and applied.op.writes):
            return True
    return False


def _in_place(cx: Lowerer, function: Any, old: Value, value: Value) -> Value:
    old, value = opaque.present(cx, old), opaque.present(cx, value)
    if is_array_like(old) and (is_scalar(value) or is_array_like(value)) and function is not operator.matmul:
        return elementwise.update(cx, old, value, function)
    if isinstance(old, (Var, Bundle)) and is_reference(old.type):
        return opaque.call(cx, constant(getattr(operator, f"i{function.__name__.rstrip('_')}")), [old, value], {})
    return cx.stored(binary(cx, function, old, value))


@lowers(gast.If)
def _if(cx: Lowerer, node: Any) -> None:
    test = condition(cx, node.test)
    choose(cx, test, lambda: cx.block(node.body), lambda: cx.block(node.orelse), cx.frame.body.carried[node])


@lowers(gast.Raise)
def _raise(cx: Lowerer, node: Any) -> None:
    if node.exc is None:
        cx.refuse("Numba cannot re-raise an exception")
    is_call = isinstance(node.exc, gast.Call)
    exception = cx.expr(node.exc.func if is_call else node.exc)
    if not (isinstance(exception, Const) and isinstance(exception.value, type)):
        cx.refuse("only an exception class, or a call of one, can be raised")
    _fail(cx, exception, node.exc.args if is_call else [])


@lowers(gast.Assert)
def _assert(cx: Lowerer, node: Any) -> None:
    if __debug__:
        failed = negated(cx, condition(cx, node.test))
        choose(cx, failed, lambda: _fail(cx, constant(AssertionError), [node.msg] if node.msg else []), lambda: None)


def _fail(cx: Lowerer, exception: Const, args: list[Any]) -> None:
    cx.add(Raise(exception, tuple(opaque.packed(cx, cx.expr(arg)) for arg in args), cx.at))
    cx.dead = True
