"""A loop over a call of a jitted generator. The generator is lowered in place, and each `yield` runs the loop's body.

def odd(n):                                 for i in range(n):
    for i in range(n): yield 2 * i + 1  =>      k = 2 * i + 1
for k in odd(n): total += x[k]                  total += x[k]
"""

from __future__ import annotations

import copy
import functools
import inspect
from dataclasses import replace
from typing import Any

import gast

from s2s.frontend import calls, functions, linking
from s2s.frontend.context import Consumer, Lowerer, lowers
from s2s.frontend.names import body_of
from s2s.frontend.source import definition
from s2s.frontend.statements import bind
from s2s.frontend.templates import converted
from s2s.frontend.values import Value, numba_type
from s2s.ir.builder import NOTHING, TRUE
from s2s.ir.nodes import Const
from s2s.numba_internals import is_jitted, jit_options


def called_by(cx: Lowerer, loop: Any) -> Any:
    """The jitted generator that a loop's head calls, or None."""
    name = base = loop.iter.func if isinstance(loop.iter, gast.Call) else None
    while isinstance(base, gast.Attribute):
        base = base.value
    if not (isinstance(base, gast.Name) and isinstance(cx.lazy(base), Const)):
        return None
    callee = cx.lazy(name)
    found = callee.value if isinstance(callee, Const) and is_jitted(callee.value) else None
    return found if found is not None and inspect.isgeneratorfunction(found.py_func) else None


def loop_over(cx: Lowerer, loop: Any, generator: Any) -> None:
    function, call = generator.py_func, loop.iter
    if any(frame.consumer is not None and frame.consumer.loop is loop for frame in cx.frames):
        cx.refuse("s2s cannot follow a generator that calls itself", "Return a list or an array from it.")
    args, kwargs = calls.spread(cx, call.args, cx.expr), {given.arg: cx.expr(given.value) for given in call.keywords}
    bound, _ = linking.bind_as_declared(cx, generator, linking.bind(cx, function, args, kwargs))
    frame = functions.frame_for(cx.unit, function, generator, tuple(map(numba_type, bound.values())))
    bound = {name: converted(cx, value, frame.declared.get(name)) for name, value in bound.items()}
    frame.consumer = Consumer(loop, cx.frame, cx.options)
    if loop.proceed:
        frame.body = body_of(_stopping(definition(function)))
    options, cx.options = cx.options, replace(functions.inherited(cx.options, jit_options(generator)), parallel=False)
    calls.inline(cx, frame, bound)
    cx.options = options


@lowers(gast.Yield)
def _yield(cx: Lowerer, node: Any) -> Value:
    """Gives whether the loop goes on."""
    consumer, item = cx.frame.consumer, cx.expr(node.value) if node.value else NOTHING
    if consumer is None:
        cx.refuse("s2s cannot differentiate a generator that is an inner function", "Give it `@njit` at the top level.")
    loop, frame, state = consumer.loop, consumer.frame, (cx.frames, cx.frame, cx.options, cx.at)
    cx.frames = [*(other for other in cx.frames if other is not frame), frame]
    cx.frame, cx.options = frame, consumer.options
    if loop.proceed:
        frame.names[loop.proceed] = TRUE
    bind(cx, loop.target, item)
    cx.block(loop.body)
    cx.frames, cx.frame, cx.options, cx.at = state
    return frame.names[loop.proceed] if loop.proceed else TRUE


class _Stop(gast.NodeTransformer):
    def visit_Expr(self, node: Any) -> Any:
        if not isinstance(node.value, gast.Yield):
            return node
        check = gast.If(gast.UnaryOp(gast.Not(), node.value), [gast.Return(None)], [])
        return gast.fix_missing_locations(gast.copy_location(check, node))


@functools.lru_cache(maxsize=256)
def _stopping(node: Any) -> Any:
    """The same generator, which returns as soon as its consumer has left the loop."""
    return _Stop().visit(copy.deepcopy(node))
