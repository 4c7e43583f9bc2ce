"""Unrolls a short loop over constant tables of integers, such as the directions of a lattice, and reads them now.

for k in range(3):                          y += x[i - 1]
    y += x[i + OFFSETS[k]]          =>      y += x[i]
                                            y += x[i + 1]
"""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.ir import ops
from s2s.ir.builder import number
from s2s.ir.nodes import Assign, Const, For, Function, Stmt, Var, While
from s2s.ir.types import is_float, is_integer, is_number
from s2s.ir.walk import rewrite
from s2s.numba_internals import is_copied_when_frozen
from s2s.optimize.normalize import normalize
from s2s.optimize.unroll import counts_of, size_unrolled, unrolled

_MOST_ADDED = 900  # statements in one function, since each costs Numba time


def unroll_over_tables(function: Function) -> Function:
    """Only within a loop that has no other kind of inner loop. The result needs simplifying."""
    tables = _tables(function) if not function.boundscheck else {}
    chosen, added = set[Var](), 0
    for loop in function.nested if tables else ():
        inner: list[Any] = [s for s in loop.nested if isinstance(s, (For, While))] if isinstance(loop, For) else []
        if not inner or _is_short(loop) or not all(map(_is_short, inner)):
            continue
        loads = [s.value.args for s in loop.nested if ops.is_op(ops.applied(s), ops.LOAD)]  # type: ignore[union-attr]
        used = {atom for table, *index in loads if table in tables and is_integer(table.type.dtype) for atom in index}
        counters = {short.index for short in inner} & used
        growth = size_unrolled([loop], counters) - 1 - len(loop.nested)  # type: ignore[arg-type, union-attr]
        if added + growth <= _MOST_ADDED:
            chosen, added = chosen | counters, added + growth
    return _read(normalize(function.with_body(unrolled(function.body, chosen)))) if chosen else function


def _is_short(loop: Any) -> bool:
    return isinstance(loop, For) and bool(counts_of(loop))


def _tables(function: Function) -> dict[Var, np.ndarray]:
    found: list[Any] = [s for s in function.nested if ops.is_op(ops.applied(s), ops.GLOBAL)]
    arrays = {s.target: s.value.args[0].value for s in found if isinstance(s.value.args[0].value, np.ndarray)}
    return {var: array for var, array in arrays.items() if is_number(var.type.dtype) and is_copied_when_frozen(array)}


def _read(function: Function) -> Function:
    """A partial that a table makes zero takes its product with it."""
    tables, zeros = _tables(function), set[Var]()

    def change(s: Any) -> list[Stmt] | None:
        applied = ops.applied(s)
        if applied is None:
            return None
        if applied.op is ops.LOAD and applied.args[0] in tables:
            table, index = tables[applied.args[0]], applied.args[1:]
            if all(isinstance(k, Const) and 0 <= k.value < n for k, n in zip(index, table.shape, strict=True)):
                value = table[tuple(int(k.value) for k in index)]
                zeros.update([s.target] if value == 0 else [])
                return [Assign(s.target, number(value, s.target.type), s.at)]
        elif applied.op is ops.CAST and applied.args[0] in zeros:
            zeros.add(s.target)
        elif applied.op is ops.MUL and s.at.is_adjoint and is_float(s.target.type):
            return [Assign(s.target, number(0, s.target.type), s.at)] if zeros.intersection(applied.args) else None
        return None

    return function.with_body(rewrite(function.body, change))
