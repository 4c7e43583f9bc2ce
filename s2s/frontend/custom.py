"""Calls of functions that have a custom rule, and `stop_gradient`, in compiled code.

Such a call becomes a call of a wrapper that is never inlined. Its body is the plain call, and its `rule` lowers the
user's rule when a transform asks for it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from s2s import runtime
from s2s.frontend import elementwise, linking, opaque
from s2s.frontend.context import Lowerer
from s2s.frontend.custom_rules import Derivatives, copied
from s2s.frontend.templates import fitted, signature, slots, template
from s2s.frontend.values import Maybe, Tuple, Value, is_array_like, is_scalar
from s2s.ir import ops
from s2s.ir.nodes import Call, Const, Function, Symbol
from s2s.ir.types import is_float
from s2s.rules.custom import RULES, CustomRule

Plainly = Callable[[Lowerer, Value, Sequence[Value], Mapping[str, Value]], Value]


def rule_for(cx: Lowerer, callee: Value) -> CustomRule | None:
    """The rule of a function that the user calls. The derivative is made again if it gets another."""
    if not isinstance(callee, Const) or cx.frame.file is None:
        return None
    key = id(callee.value)
    if key in RULES or inspect.isfunction(getattr(callee.value, "py_func", callee.value)):
        cx.unit.assumptions.readers[key, "rule"] = (RULES.get, key, RULES.get(key))  # type: ignore[assignment]
    return RULES.get(key)


def call(cx: Lowerer, rule: CustomRule, callee: Const, args: Any, kwargs: Any, plainly: Plainly) -> Value:
    source = getattr(rule.function, "py_func", rule.function)
    name = getattr(source, "__name__", "function")
    if inspect.isfunction(source) and not source.__code__.co_flags & inspect.CO_VARARGS:
        named = linking.bind(cx, source, args, kwargs)
    elif kwargs:
        cx.refuse(f"`{name}` has a rule, and takes keywords", "Pass them by position.")
    else:
        named = {f"x{k}": arg for k, arg in enumerate(args)}
    values = Tuple(tuple(map(cx.stored, named.values())))
    params = Tuple(tuple(template(value, label) for label, value in zip(named, values.items, strict=True)))
    key = (rule, cx.options, signature(params))
    if key not in cx.unit.specialisations:
        inner = Lowerer(cx.unit, cx.frame, cx.options)
        inner.at = cx.at
        value = copied(inner, plainly(inner, callee, params.items, {}))  # a rule's value never aliases an argument
        result = template(value, f"{name}_value", temporary=True)
        derivatives = Derivatives(rule, name, params, result, cx.unit.assumptions, cx.frame, cx.options, cx.at)
        results = tuple(fitted(inner, result, None if inner.dead else value))
        symbol = Symbol(f"{name}_by_rule")
        cx.unit.functions[symbol] = Function(
            tuple(slots(params)), tuple(inner.statements), results, cx.at, rule=derivatives
        )
        cx.unit.specialisations[key] = symbol, result
    symbol, result = cx.unit.specialisations[key]
    result = template(result, f"{name}_value", temporary=True)
    cx.add(Call(tuple(slots(result)), symbol, tuple(fitted(cx, params, values)), cx.at))
    return result


def stopped(cx: Lowerer, x: Value) -> Value:
    """What `stop_gradient` gives."""
    if isinstance(x, Tuple):
        return Tuple(tuple(stopped(cx, item) for item in x.items), x.cls)
    if isinstance(x, Maybe):
        x = opaque.present(cx, x)
    if is_array_like(x):
        return cx.stored(elementwise.mapped(cx, lambda element: stopped(cx, element), [x]))
    return cx.apply(ops.pure(runtime.detach), (x,), x.type) if is_scalar(x) and is_float(x.type) else x
