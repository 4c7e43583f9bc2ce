"""Puts NumPy's own function back wherever no active data reached ours."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types

from s2s.analysis.effects import Effects
from s2s.frontend import opaque
from s2s.ir import ops
from s2s.ir.builder import Builder, constant
from s2s.ir.nodes import Apply, Atom, Call, Form, Function, Op, Program, Stmt, Symbol
from s2s.ir.types import is_array
from s2s.ir.walk import rewrite, substitute
from s2s.settings import jit_disabled


def use_natives(program: Program, differentiated: Collection[Symbol]) -> dict[Symbol, Function]:
    if not any(function.native for function in program.values()):
        return dict(program)
    effects = Effects(program)

    def change(call: Any) -> list[Stmt] | None:
        callee = program[call.function] if isinstance(call, Call) else None
        if callee is None or callee.native is None or call.function in differentiated or len(call.targets) != 1:
            return None
        b, op = Builder(call.at), callee.native.op
        spelt = substitute(callee.native, dict(zip(callee.params, call.args, strict=True))).args
        args = [_atom(b, arg) for arg in spelt]
        if None in args:
            return None
        if op.form is Form.METHOD:
            found = opaque.resolve(opaque.attribute_type(args[0].type, op.target), args[1:], op.keywords)
        else:
            found = opaque.resolve(constant(op.target).type, args, op.keywords)
        if found is None or found.return_type is not call.targets[0].type:
            return None
        does = effects.behaviour[call.function]
        shares = bool(effects.sharing[call.function].groups)
        op = replace(op, reads=True, writes=bool(does.writes), aliases=shares, external=does.external, raises=True)
        value, kind = Apply(op, tuple(args)), call.targets[0].type
        if jit_disabled() and is_array(kind) and not shares:  # NumPy may give a view where Numba copies, as `diag` does
            value = Apply(Op(Form.CALL, np.copy, reads=True), (b.apply(op, args, kind),))
        b.assign(call.targets[0], value)
        return b.statements

    return {symbol: replace(function, body=rewrite(function.body, change)) for symbol, function in program.items()}


def _atom(b: Builder, expr: Any) -> Any:
    if not isinstance(expr, Apply):
        return expr if getattr(expr, "type", None) is not None else None
    items: list[Atom] = [_atom(b, arg) for arg in expr.args]
    return None if None in items else b.apply(ops.TUPLE, items, types.Tuple([item.type for item in items]))
