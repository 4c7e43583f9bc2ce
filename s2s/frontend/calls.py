"""Calls: decides what kind of thing is called, and lowers inner functions in place."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import gast
import numpy as np
from numba import types

from s2s.errors import Error
from s2s.frontend import (
    builtins,
    custom,
    derivatives,
    elementwise,
    functions,
    iteration,
    linking,
    opaque,
    primitives,
    scalars,
)
from s2s.frontend.attributes import as_dtype
from s2s.frontend.branches import choose
from s2s.frontend.constants import is_ours
from s2s.frontend.context import Frame, Lowerer, lowers
from s2s.frontend.derivative_type import DerivativeType
from s2s.frontend.jumps import ITEMS, RESULT, assignment, load
from s2s.frontend.names import body_of, may_overwrite, parameters
from s2s.frontend.values import Choice, Closure, Method, Tuple, Value, describe, is_array_like, is_scalar
from s2s.ir import ops
from s2s.ir.builder import NOTHING, integer
from s2s.ir.nodes import Const, Form, Op
from s2s.numba_internals import is_jitted
from s2s.rules.arrays import IMPLEMENTATIONS, PRIMITIVES, REFUSED, Implementation

Arguments = Sequence[Value]
Keywords = Mapping[str, Value]
_DEEPEST_INLINING = 50
EMPTY_CONTAINERS: dict[Any, Callable[[Lowerer, Any], Value]] = {}
"""The classes whose call without arguments makes a container, which takes its type from where it is written."""


def _is_pointer(callee: Value) -> bool:
    """Whether this is a `cfunc`, or a function from ctypes or cffi, which may have no hash."""
    return isinstance(callee, Const) and isinstance(callee.type, (types.ExternalFunctionPointer, types.FunctionType))


def _key(callee: Value) -> Any:
    if isinstance(callee, Method):
        return callee.name if is_array_like(callee.owner) or is_scalar(callee.owner) else None
    value = None if _is_pointer(callee) else getattr(callee, "value", None)
    return value if callable(value) and isinstance(value, Hashable) else None


def spread(cx: Lowerer, nodes: Sequence[Any], lower: Callable[[Any], Value]) -> list[Value]:
    """The values of a list of expressions, with any `*tuple` spelt out."""
    values: list[Value] = []
    for node in nodes:
        if not isinstance(node, gast.Starred):
            values.append(lower(node))
        elif isinstance(starred := cx.expr(node.value), Tuple):
            values += starred.items
        else:
            cx.refuse(f"`*` needs a tuple here, not {describe(starred)}")
    return values


@lowers(gast.Call)
def _call(cx: Lowerer, node: Any) -> Value:
    callee = cx.lazy(node.func)
    key, given = _key(callee), [*node.args, *(keyword.value for keyword in node.keywords)]
    if isinstance(callee, Method) and may_overwrite(given):
        callee = Method(cx.stored(callee.owner), callee.name)
    if key in EMPTY_CONTAINERS and not (node.args or node.keywords):
        return EMPTY_CONTAINERS[key](cx, node)
    implementation = IMPLEMENTATIONS.get(key)
    unstored = isinstance(key, np.ufunc) or key is abs or key in builtins.TAKES_LAZY
    unstored = unstored or (implementation is not None and (implementation.streams or implementation.elementwise))
    if unstored and not isinstance(key, np.ufunc):  # Numba, too, puts off the operands of a ufunc
        unstored = not may_overwrite(given[1:])
    reads_list = key in (np.array, np.asarray, min, max) or implementation is not None or as_dtype(callee) is not None

    def lower(argument: Any) -> Value:
        value = iteration.displayed(cx, argument) if reads_list else cx.lazy(argument)
        return value if unstored else cx.stored(value)

    args = spread(cx, node.args, lower)
    if any(keyword.arg is None for keyword in node.keywords):
        cx.refuse("Numba cannot pass `**keywords`")
    return call(cx, callee, args, {keyword.arg: lower(keyword.value) for keyword in node.keywords})


def call(cx: Lowerer, callee: Value, args: Arguments, kwargs: Keywords) -> Value:
    rule = custom.rule_for(cx, callee)
    return (
        custom.call(cx, rule, callee, args, kwargs, _call_plainly) if rule else _call_plainly(cx, callee, args, kwargs)
    )


def _call_plainly(cx: Lowerer, callee: Value, args: Arguments, kwargs: Keywords) -> Value:
    if isinstance(callee, Closure):
        return _call_closure(cx, callee, args, kwargs)
    if isinstance(callee, Choice):
        return _call_choice(cx, callee, 0, args, kwargs)
    if not isinstance(callee, (Const, Method)) or _is_pointer(callee):
        return opaque.call_value(cx, callee, args, kwargs)
    if isinstance(callee, Const) and isinstance(callee.type, DerivativeType):
        return derivatives.call(cx, callee.type, args, kwargs)
    if cx.unit.dialect is not None and isinstance(callee, Const):
        result = cx.unit.dialect.call(cx, callee, args, kwargs)
        if result is not NotImplemented:
            return result
    key = _key(callee)
    if isinstance(callee, Const) and is_jitted(key):
        return linking.call_jitted(cx, callee, args, kwargs)
    given = [callee.owner, *args] if isinstance(callee, Method) else list(args)
    handler = (builtins.METHODS if isinstance(callee, Method) else builtins.FUNCTIONS).get(key)
    if handler is not None and accepts(handler, [cx, *given], kwargs):
        result = handler(cx, *(opaque.present(cx, v) if key is not bool else v for v in given), **kwargs)
        if result is not NotImplemented:
            return result
    refusal = None
    if key in REFUSED:
        refusal = Error(f"`{key.__name__}` has no derivative: it {REFUSED[key][0]}", REFUSED[key][1], cx.at.span)
    implementation = IMPLEMENTATIONS.get(key)
    if implementation is not None and implementation.function is cx.frame.namespace.function and not is_ours(key):
        implementation = None  # inside its own definition, the name means Numba's function
    if implementation is not None and accepts(implementation.function, given, kwargs):
        undo = cx.mark()
        try:
            return _call_ours(cx, callee, implementation, [opaque.present(cx, v) for v in given], kwargs)
        except Error as error:
            undo()
            label = getattr(key, "__name__", key)
            refusal = Error(f"`{label}` has no derivative for these arguments: {error.cause}", error.remedy, cx.at.span)
    if isinstance(callee, Method):
        return opaque.method(cx, callee.owner, callee.name, args, kwargs)
    return _call_other(cx, callee, args, kwargs, refusal)


builtins.handles(map)(lambda cx, f, *values: iteration.mapped(cx, lambda items: call(cx, f, items, {}), *values))


def _call_choice(cx: Lowerer, callee: Choice, position: int, args: Arguments, kwargs: Keywords) -> Value:
    def this() -> Value:
        return call(cx, callee.options[position], args, kwargs)

    if position + 1 == len(callee.options):
        return this()
    test = cx.scalar(ops.EQ, callee.position, integer(position))
    return choose(cx, test, this, lambda: _call_choice(cx, callee, position + 1, args, kwargs))


def _call_other(cx: Lowerer, callee: Const, args: Arguments, kwargs: Keywords, refusal: Error | None) -> Value:
    function = callee.value
    if isinstance(function, type) and hasattr(function, "_fields"):
        return Tuple(tuple(linking.bind(cx, function, args, kwargs).values()), function)
    if as_dtype(callee) is not None and len(args) == 1 and function is not complex:
        result = builtins.converted(cx, as_dtype(callee), args[0])
        if result is not NotImplemented:
            return result
    if isinstance(function, np.ufunc) and set(kwargs) == {"out"}:
        args, kwargs = [*args, kwargs["out"]], {}
    if scalars.is_scalar_function(function) and not kwargs and refusal is None:
        return elementwise.apply(cx, function, args)
    if inspect.isfunction(function) and function in PRIMITIVES:
        return primitives.call(cx, PRIMITIVES[function], args, kwargs)
    if inspect.isfunction(function) and is_ours(function):
        return linking.call_ours(cx, function, [cx.stored(arg) for arg in args], kwargs)
    return linking.call_overloaded(cx, callee, args, kwargs, refusal)


def accepts(function: Any, args: Sequence[Any], kwargs: Keywords) -> bool:
    try:
        functions.signature_of(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _call_ours(cx: Lowerer, callee: Value, chosen: Implementation, args: Arguments, kwargs: Keywords) -> Value:
    function = chosen.function
    if function in PRIMITIVES:
        return primitives.call(cx, PRIMITIVES[function], args, kwargs)
    if chosen.elementwise:
        bound = linking.bind(cx, function, args, kwargs)
        return elementwise.mapped(cx, lambda *items: inline_ours(cx, function, items, {}), list(bound.values()))
    if chosen.inline or (chosen.streams and len(args) == 1 and not kwargs):
        return inline_ours(cx, function, args if chosen.streams else [cx.stored(arg) for arg in args], kwargs)
    stored = [cx.stored(arg) for arg in args]
    form, target = (Form.METHOD, callee.name) if isinstance(callee, Method) else (Form.CALL, callee.value)
    native = Op(form, target) if cx.frame.file else None  # within our own code, our loops are quicker to compile
    return linking.call_ours(cx, function, stored, {k: cx.stored(v) for k, v in kwargs.items()}, native)


def inline_ours(cx: Lowerer, function: Any, args: Arguments, kwargs: Keywords) -> Value:
    options, cx.options = cx.options, functions.library_options(cx.options)
    result = inline(cx, functions.frame_for(cx.unit, function), linking.bind(cx, function, args, kwargs))
    cx.options = options
    return result


def inline(cx: Lowerer, frame: Frame, bound: Mapping[str, Value]) -> Value:
    if len(cx.frames) > _DEEPEST_INLINING:
        cx.refuse("an inner function cannot call itself", "Make it a jitted function of its own.")
    at, frame.names = cx.at, dict(bound)
    cx.frames = [*cx.frames, frame]
    cx.frame = frame
    cx.block(frame.body.statements)
    cx.frames = cx.frames[:-1]
    cx.frame, cx.at = cx.frames[-1], at
    return frame.names.get(RESULT, NOTHING)


@lowers(gast.Lambda, gast.FunctionDef)
def _define(cx: Lowerer, node: Any) -> Value:
    if getattr(node, "decorator_list", None):
        cx.refuse("Numba cannot apply a decorator to an inner function")
    positional = [p.id for p in (*node.args.posonlyargs, *node.args.args)]
    defaults = dict(zip(positional[::-1], [cx.expr(default) for default in node.args.defaults][::-1], strict=False))
    closure = Closure(node, defaults, cx.frame)
    if isinstance(node, gast.FunctionDef):
        cx.frame.names[node.name] = closure
    return closure


def _call_closure(cx: Lowerer, closure: Closure, args: Arguments, kwargs: Keywords, pasted: bool = False) -> Value:
    """The variables of a function that is `pasted` have the types that `locals` gives to those of the outer one."""
    names, outer = parameters(closure.node), closure.frame
    if closure.node.args.vararg:
        fixed = names.index(closure.node.args.vararg.id)
        args = [*args[:fixed], Tuple(tuple(args[fixed:]))]
    bound = {**closure.defaults, **dict(zip(names, args, strict=False)), **kwargs}
    if len(args) > len(names) or set(bound) != set(names):
        cx.refuse("the arguments of this call do not match the function's parameters", "Correct the call.")
    frame = Frame(body_of(closure.node), outer.namespace, outer.file, outer, outer.declared if pasted else {})
    if not any(outer is active for active in cx.frames):  # it was passed to another jitted function
        frame.parent = Frame(outer.body, outer.namespace, outer.file, outer.parent, names=functions.statics(outer))
    return inline(cx, frame, bound)


@lowers(gast.ListComp, gast.DictComp)
def _comprehension(cx: Lowerer, node: Any) -> Value:
    """As in Python, an inner function that fills a list or a dict."""
    if not hasattr(node, "function"):
        if isinstance(node, gast.DictComp):
            empty = gast.Dict([], [])
            body = [gast.Assign([gast.Subscript(load(ITEMS, node), node.key, gast.Store())], node.value, None)]
        else:
            empty = gast.List([], gast.Load())
            body = [gast.Expr(gast.Call(gast.Attribute(load(ITEMS, node), "append", gast.Load()), [node.elt], []))]
        for generator in reversed(node.generators):
            for test in reversed(generator.ifs):
                body = [gast.If(test, body, [])]
            body = [gast.For(generator.target, generator.iter, body, [], None)]
        body = [assignment(ITEMS, empty, node), *body, gast.Return(load(ITEMS, node))]
        function = gast.Lambda(gast.arguments([], [], None, [], [], None, []), body)
        node.function = gast.fix_missing_locations(gast.copy_location(function, node))
    return _call_closure(cx, Closure(node.function, {}, cx.frame), [], {}, pasted=sys.version_info >= (3, 12))
