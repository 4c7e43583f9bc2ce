"""Calls of derivatives. The derivative's own IR joins the caller's program, so both are differentiated together.

force = s2s.grad(energy)
v += dt * force(x)    =>    d_x = grad_energy(x); ...
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from s2s.errors import Error
from s2s.frontend import linking, opaque
from s2s.frontend.context import Lowerer
from s2s.frontend.derivative_type import DerivativeType
from s2s.frontend.templates import fitted, slots, template
from s2s.frontend.values import Bundle, Tuple, Value, describe, numba_type
from s2s.ir.nodes import Call, For, Function, Program, Stmt, Symbol
from s2s.ir.walk import rewrite


def call(cx: Lowerer, kind: DerivativeType, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    bound = linking.bind(cx, kind.recipe.py_func, args, kwargs)
    values = Tuple(tuple(_passed(cx, value) for value in bound.values()))
    for value in values.items:
        if numba_type(value) is None:
            cx.refuse(f"a {describe(value)} cannot be passed to a derivative", "Make it a jitted function of its own.")
    try:
        primal = kind.primal(tuple(map(numba_type, values.items)))
    except Error as error:
        raise error.called_from(cx.at.span) from None
    _assume(cx, kind, primal)
    program, root = _serial(primal.program, primal.root) if cx.options.threaded else (primal.program, primal.root)
    cx.unit.functions.update(program)
    result = template(primal.result, "derivative", temporary=True)
    cx.add(Call(tuple(slots(result)), root, tuple(fitted(cx, primal.params, values)), cx.at))
    for slot in slots(result):
        opaque.unpacked(cx, slot)  # a container that comes back is Numba's own, too
    return result


def _passed(cx: Lowerer, value: Value) -> Value:
    """A derivative takes containers as Numba has them, so they must be constant."""
    value = opaque.present(cx, cx.stored(value))
    if isinstance(value, Tuple):
        return Tuple(tuple(_passed(cx, item) for item in value.items), value.cls)
    return opaque.packed(cx, value) if isinstance(value, Bundle) else value


def _assume(cx: Lowerer, kind: DerivativeType, primal: Any) -> None:
    """The caller rests on all that the derivative does. Numba may hold it compiled from constants since changed."""
    ours, theirs = cx.unit.assumptions, primal.assumptions
    ours.readers.update(theirs.readers)
    ours.contents.update(theirs.contents)
    ours.unverified.update(theirs.unverified)
    ours.embedded.update(theirs.embedded)
    for earlier in (old.assumptions for old in kind.compiled if not old.assumptions.hold()):
        changed = [name for read, name, value in earlier.readers.values() if read(name) is not value]
        ours.unverified.update(dict.fromkeys(map(str, changed or ["a global array"]), kind.recipe.py_func))


def _serial(program: Program, root: Symbol) -> tuple[dict[Symbol, Function], Symbol]:
    """A copy for use inside a parallel loop, where every `prange` is a plain loop."""
    names = {symbol: Symbol(symbol.name) for symbol in program}

    def change(statement: Any) -> list[Stmt] | None:
        if isinstance(statement, Call):
            return [replace(statement, function=names[statement.function])]
        return [replace(statement, parallel=False)] if isinstance(statement, For) else None

    return {names[symbol]: replace(f, body=rewrite(f.body, change)) for symbol, f in program.items()}, names[root]
