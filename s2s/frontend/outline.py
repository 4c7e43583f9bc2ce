"""`try` and `with objmode`, which have no form in the IR. Each becomes a function that Numba compiles as it is written.

    with objmode(t="f8"):        def block(n):
        t = clock(n)       =>        with objmode(t="f8"): ...
                                     return (t,)

The call of it is opaque, so it is refused only if active data passes through.
"""

from __future__ import annotations

import ast
import copy
from types import FunctionType
from typing import Any

import gast
import numba

from s2s.errors import Error
from s2s.frontend import opaque
from s2s.frontend.constants import MISSING
from s2s.frontend.context import Lowerer, lowers
from s2s.frontend.jumps import leaves_early
from s2s.frontend.statements import bind_name
from s2s.frontend.values import Closure, Poison, Value, is_static
from s2s.ir.builder import constant
from s2s.ir.nodes import Const
from s2s.numba_internals import is_jitted, private_copy

_REMEDY = "Move the block to a jitted function of its own, and give that a derivative with s2s.defvjp."


@lowers(gast.Try, gast.With)
def _outlined(cx: Lowerer, node: Any) -> None:
    label = "`try`" if isinstance(node, gast.Try) else "`with objmode`"
    if leaves_early(node):
        cx.refuse(f"a `return`, `break` or `continue` leaves this {label} block", "Jump after the block, not in it.")
    given: dict[str, Value] = {}
    constants: dict[str, Any] = {"__name__": cx.frame.namespace.function.__module__}
    results = cx.frame.body.carried[node]
    for name in dict.fromkeys(n.id for n in gast.walk(node) if isinstance(n, gast.Name)):
        frame = cx.frame.owner_of(name)
        value = constant(cx.frame.namespace.lookup(name)) if frame is None else frame.names.get(name)
        if isinstance(value, Const) and (frame is None or is_static(value)):
            if value.value is not MISSING:
                is_called = is_jitted(value.value) and isinstance(node, gast.Try)
                constants[name] = private_copy(value.value, cx.options.checked) if is_called else value.value
        elif isinstance(value, Closure):
            cx.refuse(f"this {label} block calls the inner function `{name}`", "Make that a jitted function.")
        elif value is not None and not isinstance(value, Poison):
            given[name] = value
    function = _function(node, list(given), results, constants, cx.frame.namespace.function.__code__.co_filename)
    checked = cx.options.checked and not cx.options.lenient
    block = numba.njit(error_model="python" if checked else "numpy", fastmath=False)(function)
    refusal = Error(f"active data passes through a {label} block, which has no derivative", _REMEDY, cx.at.span)
    values = opaque.call(cx, constant(block, "block"), list(given.values()), {}, refusal)
    for name, value in zip(results, values.items if results else (), strict=True):
        bind_name(cx, name, value)


def _function(node: Any, params: list[str], results: list[str], namespace: dict[str, Any], file: str) -> FunctionType:
    statement = gast.gast_to_ast(copy.deepcopy(node))
    definition: Any = ast.parse("def block(): return").body[0]
    definition.args.args = [ast.arg(name) for name in params]
    if results:
        definition.body[0].value = ast.Tuple([ast.Name(name, ast.Load()) for name in results], ast.Load())
    for part in ast.walk(definition):
        ast.copy_location(part, statement)
    definition.body.insert(0, statement)
    exec(compile(ast.Module([definition], []), file, "exec"), namespace, made := {})  # type: ignore[var-annotated]
    return made["block"]
