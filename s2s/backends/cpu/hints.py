"""Tells LLVM what it needs to vectorise a loop, in a function that is otherwise compiled without fast-math.

    total += a[i - 1]    =>    total = add_any_order(total, a[unsigned(i - 1)])

A division's check also becomes a plain `raise` here, so that a traceback shows the generated line. A few calls that
Numba would have to compile become helpers that it need not, and `%` becomes one that seldom divides.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numba import types

from s2s import runtime
from s2s.analysis.accumulators import subtracts
from s2s.analysis.integers import Integers
from s2s.backends.cpu.sums import Sums, sum_steps
from s2s.ir import ops
from s2s.ir.builder import ZERO, Builder
from s2s.ir.nodes import Apply, For, Form, Function, Op, Stmt, Store, Var
from s2s.ir.types import INT
from s2s.ir.walk import COMPOUND, rewrite
from s2s.runtime.extremes import is_searchable

_SEARCHES = {
    numpy: Op(Form.CALL, ours, reads=True, raises=True)
    for numpy, ours in ((np.argmax, runtime.first_largest), (np.argmin, runtime.first_smallest))
}
_ANY_ORDER, _UNSIGNED = ops.pure(runtime.add_any_order), ops.pure(runtime.unsigned)
_REMAINDER = ops.pure(runtime.remainder)


def help_vectoriser(function: Function, sums: Sums) -> Function:
    integers = Integers(function.body)
    loose = set(filter(sums.may_reorder, sum_steps(function, innermost=True)))

    def unsigned(b: Builder, index: Any) -> tuple[Any, ...]:
        def one(atom: Any) -> Any:
            obvious = not isinstance(atom, Var) or (
                atom in integers.loops and _counts_up_from_zero(integers.loops[atom])
            )
            useful = not obvious and atom.type is INT and integers.never_negative(atom)
            return b.apply(_UNSIGNED, (atom,), types.uintp) if useful else atom

        return tuple(map(one, index))

    def change(statement: Any) -> list[Stmt] | None:
        if isinstance(statement, COMPOUND):
            return None
        b, applied = Builder(statement.at), ops.applied(statement)
        if isinstance(statement, Store):
            b.add(replace(statement, index=unsigned(b, statement.index)))
        elif applied is None:
            return None
        elif applied.op is ops.LOAD:
            b.assign(statement.target, Apply(ops.LOAD, (applied.args[0], *unsigned(b, applied.args[1:]))))
        elif applied.op is ops.NONZERO:
            b.raise_zero_division(b.scalar(ops.EQ, applied.args[0], ZERO))
            b.assign(statement.target, applied.args[0])
        elif applied.op in (ops.MIN, ops.MAX) and [arg.type for arg in applied.args] == [INT, INT]:
            low, high = applied.args[:: 1 if applied.op == ops.MIN else -1]
            b.assign(statement.target, Apply(ops.SELECT, (b.scalar(ops.LT, low, high), *applied.args)))
        elif applied.op is ops.MOD and _divides_by_a_variable(statement):
            b.assign(statement.target, Apply(_REMAINDER, applied.args))
        elif applied.op.target in _SEARCHES and len(applied.args) == 1 and is_searchable(applied.args[0].type):
            b.assign(statement.target, Apply(_SEARCHES[applied.op.target], applied.args))
        elif applied.op is ops.FILL and ops.is_literal(applied.args[1], 0) and applied.args[0].type.layout != "A":
            b.assign(statement.target, Apply(ops.CLEAR, applied.args[:1]))
        elif statement in loose:
            left, right = (b.cast(arg, statement.target.type) for arg in applied.args)
            b.assign(
                statement.target,
                Apply(_ANY_ORDER, (left, b.scalar(ops.NEG, right) if subtracts(statement) else right)),
            )
        else:
            return None
        return b.statements

    return replace(function, body=rewrite(function.body, change))


def _divides_by_a_variable(statement: Any) -> bool:
    operands = statement.value.args
    signed = all(isinstance(atom.type, types.Integer) and atom.type.signed for atom in operands)
    return signed and statement.target.type is INT and isinstance(operands[1], Var)


def _counts_up_from_zero(loop: For) -> bool:
    return loop.start == ZERO and not loop.backwards
