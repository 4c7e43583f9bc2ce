"""Folds constants, applies identities, and computes each pure expression once.

    a = x.shape[0]; b = x.shape[0]      a = x.shape[0]; b = a
    c = common_extent(a, b)        =>   c = a
    d = 0.0 + e * 1.0                   d = e

An identity that fails for a signed zero, an infinity or a NaN is applied to integers and to derivative code only.
"""

from __future__ import annotations

import cmath
import operator
from typing import Any

import numpy as np

from s2s.ir import ops
from s2s.ir.builder import FALSE, NOTHING, ONE, TRUE, ZERO, integer, number, scalar_result, type_constant
from s2s.ir.folding import fold
from s2s.ir.nodes import Apply, Assign, Block, Const, Form, Function, If, Stmt, Var
from s2s.ir.ops import is_literal, is_op
from s2s.ir.types import BOOL, INT, is_complex, is_float, is_integer, is_number, is_reference
from s2s.ir.walk import cells, map_blocks, substitute_operands


def simplify_algebra(function: Function) -> Function:
    return function.with_body(_Known(function).simplified(function.body))


class _Known:
    def __init__(self, function: Function) -> None:
        self.mutable = cells(function.body)
        self.same: dict[Var, Any] = {}
        self.defined: dict[Any, Apply] = {}
        self.available: dict[tuple[Any, Any], Var] = {}

    def simplified(self, block: Block) -> list[Stmt]:
        out: list[Stmt] = []
        outside = len(self.available)
        for statement in block:
            statement = substitute_operands(statement, self.same)
            if type(statement) is not Assign:
                statement = map_blocks(statement, self.simplified)
                if isinstance(statement, If) and is_op(self.defined.get(statement.test), ops.NOT):
                    statement = If(self.defined[statement.test].args[0], statement.orelse, statement.then, statement.at)
            elif statement.target not in self.mutable and (value := self._value(statement)) is not statement.value:
                statement = Assign(statement.target, value, statement.at)
            out.append(statement)
        while len(self.available) > outside:
            self.available.popitem()
        return out

    def _value(self, statement: Assign) -> Any:
        target, value = statement.target, statement.value
        while type(value) is Apply and (better := _identity(value, statement, self.defined)) is not None:
            value = better
            if type(value) is not Apply and value.type is not target.type:
                value = Apply(ops.CAST, (value, type_constant(target.type)))
        if type(value) is Apply:
            self.defined[target] = value
            key = (value.op is ops.EXTENT and self._trimmed(*value.args)) or (value.op, value.args)
            first = self.available.setdefault(key, target) if _is_repeatable(value, target) else target
            if first is target:
                return value
            value = first
        if value not in self.mutable:
            self.same[target] = value
        return value

    def _trimmed(self, array: Any, axis: Const) -> Any:
        """The extent of a slice as that of its array and how much it leaves out, the same for `u[2:]` and `u[1:-1]`."""
        view = self.defined.get(array)
        if view is None or view.op.form is not Form.SUBSCRIPT:
            return None
        operands, source, axes = iter(view.args[1:]), 0, []
        for entry in view.op.target:
            parts = {} if entry == "n" else {part: next(operands) for part in entry.split(":") if part}
            axes += [] if entry == "i" else [(source, parts)]
            source += entry != "n"
        source, parts = axes[axis.value] if axis.value < len(axes) else (0, {})
        known = {part: int(atom.value) for part, atom in parts.items() if isinstance(atom, Const)}
        if not parts or len(known) < len(parts) or "c" in known or known.get("a", 0) < 0 or known.get("b", -1) >= 0:
            return None
        whole: Any = Apply(ops.EXTENT, (view.args[0], integer(source)))
        while is_op(whole, ops.EXTENT) and (inner := extent_of(self.defined.get(whole.args[0]), whole.args[1].value)):
            whole = self.defined[inner] if is_op(self.defined.get(inner), ops.EXTENT) else inner
        return whole, known.get("a", 0) - known.get("b", 0)


def _is_repeatable(value: Apply, target: Var) -> bool:
    op = value.op
    if op.reads or op.writes or op.external or op in ops.ALLOCATIONS:
        return False
    return op.view or op is ops.GLOBAL or not is_reference(target.type)


def _identity(value: Apply, statement: Assign, defined: dict[Any, Apply]) -> Any:
    op, kind = value.op, statement.target.type
    args: Any = value.args
    if op is ops.LOAD:
        return None
    calls = op.form is Form.CALL
    if calls and not op.keywords and (known := fold(op.target, args, kind)) is not None:
        return known
    if op in ops.SCALES or op is ops.PRODUCT:
        if is_literal(args[0], 0) or is_literal(args[1], 0):
            return number(0, kind)
        choice: Any = defined.get(args[1])
        if is_op(choice, ops.SELECT) and args[0].type is kind and op is not ops.PRODUCT and statement.at.loose:
            if all(is_literal(side, 0) or is_literal(side, 1) for side in choice.args[1:]):
                sides = (args[0] if side.value else number(0, kind) for side in choice.args[1:])
                return Apply(ops.SELECT, (choice.args[0], *sides))
        partial = defined[args[1]].args[0] if is_op(defined.get(args[1]), ops.NEG) else args[1]
        finite = isinstance(partial, Const) and cmath.isfinite(partial.value)
        return Apply(ops.MUL, args) if finite else None
    if calls and op.target in _ARITHMETIC and is_number(kind):
        return _arithmetic(op.target, args, kind, statement.at.derived or not is_float(kind), defined)
    if op is ops.CAST:
        if args[0].type is kind:
            return args[0]
        return number(args[0].value, kind) if isinstance(args[0], Const) and is_number(args[0].type) else None
    if op is ops.LT and args[0].type is INT:
        return FALSE if args[0] is args[1] or args[1] == ZERO and is_op(defined.get(args[0]), ops.EXTENT) else None
    if op is ops.EXTENT:
        return extent_of(defined.get(args[0]), args[1].value)
    if op is ops.NONZERO and (is_op(defined.get(args[0]), op) or (isinstance(args[0], Const) and args[0].value)):
        return args[0]
    if op is ops.COMMON_EXTENT:
        for a, b in (args, args[::-1]):
            if _broadcast_from(b, defined) - {ONE} <= _broadcast_from(a, defined):
                return a
    if op is ops.CHECK_EXTENT and args[0] in (args[1], ONE):
        return NOTHING
    if op is ops.CHECK_SIZE and isinstance(args[0], Const) and args[0].value >= 0:
        return NOTHING
    if op is ops.TRIPS and all(isinstance(arg, Const) for arg in args) and args[2].value:
        return integer(len(range(*(arg.value for arg in args))))
    if (
        op is ops.TRIPS
        and (args[0], args[2]) == (ZERO, ONE)
        and is_op(defined.get(args[1]), ops.EXTENT, ops.COMMON_EXTENT)
    ):
        return args[1]
    if op is ops.SELECT:
        if isinstance(args[0], Const) or args[1] == args[2]:
            return args[1] if args[1] == args[2] or args[0].value else args[2]
        return args[0] if args[1:] == (TRUE, FALSE) else None
    if op is ops.PICK and isinstance(args[0], Const) and abs(args[0].value) < len(args) - 1:
        return args[1:][args[0].value]
    return None


def _broadcast_from(extent: Any, defined: dict[Any, Apply]) -> set[Any]:
    """The extent, and all that it is known to be the common extent of."""
    found, pending = {extent}, [extent]
    while pending:
        known: Any = defined.get(pending.pop())
        parts = set(known.args) - found if is_op(known, ops.COMMON_EXTENT) else set()
        found |= parts
        pending += parts
    return found


_ARITHMETIC = {
    operator.add,
    operator.sub,
    operator.mul,
    operator.neg,
    operator.pow,
    operator.eq,
    operator.ne,
    operator.not_,
}


def _arithmetic(function: Any, args: Any, kind: Any, loose: bool, defined: dict[Any, Apply]) -> Any:
    def negation(atom: Any) -> Any:
        found = defined[atom].args[0] if is_op(defined.get(atom), ops.NEG) else None
        return (
            found
            if found is not None and found.type is atom.type and (is_float(atom.type) or atom.type is INT)
            else None
        )

    a, b = args[0], args[-1]
    if function is operator.neg:
        return negation(a)
    if function is operator.not_:
        return defined[a].args[0] if is_op(defined.get(a), ops.NOT) and defined[a].args[0].type is BOOL else None
    if function in (operator.eq, operator.ne):
        return (TRUE if function is operator.eq else FALSE) if a is b and a.type is INT else None
    if function is operator.pow:
        return a if is_literal(b, 1) else None
    if kind is a.type is INT and isinstance(b, Const) and is_integer(b.type) and b.type.bitwidth < INT.bitwidth:
        return Apply(ops.pure(function), (a, integer(int(b.value))))
    if function is operator.mul:
        for x, y in (args, args[::-1]):
            if isinstance(y, Const) and not y.name and (loose or not is_complex(kind)):
                if y.value == 1 or (y.value == -1 and x.type is kind):
                    return x if y.value == 1 else Apply(ops.NEG, (x,))
                if y.value == 0 and not is_float(kind):
                    return number(0, kind)
        return None
    if loose and is_literal(b, 0):
        return a
    if loose and is_literal(a, 0) and (function is operator.add or b.type is kind):
        return b if function is operator.add else Apply(ops.NEG, (b,))
    opposite = operator.sub if function is operator.add else operator.add
    if negation(b) is not None and scalar_result(opposite, a.type, b.type) is kind:
        return Apply(ops.pure(opposite), (a, negation(b)))
    inner = defined.get(a)
    if (
        kind is INT
        and isinstance(b, Const)
        and inner
        and is_op(inner, ops.ADD, ops.SUB)
        and isinstance(inner.args[1], Const)
    ):
        if inner.args[0].type is INT:
            total = int(function(inner.op.target(0, int(inner.args[1].value)), int(b.value)))
            return Apply(ops.ADD if total >= 0 else ops.SUB, (inner.args[0], integer(abs(total))))
    return None


def extent_of(array: Apply | None, axis: int) -> Any:
    """An extent of an array, from the operation that made it."""
    if array is None:
        return None
    if array.op in (ops.EMPTY, ops.ZEROS):
        return array.args[1 + axis]
    if array.op is ops.CONVERT:
        return Apply(ops.EXTENT, (array.args[0], integer(axis)))
    if array.op.target in (np.eye, np.identity) and len(array.args) == 1 and array.args[0].type is INT:
        return array.args[0]
    if array.op is ops.TRANSPOSE:
        return Apply(ops.EXTENT, (array.args[0], integer(array.args[0].type.ndim - 1 - axis)))
    if array.op is ops.RESHAPE:
        return ONE if array.args[1 + axis] == ONE else None
    if array.op.target is np.expand_dims and isinstance(place := array.args[-1], Const) and not array.op.keywords:
        return ONE if place.value % (array.args[0].type.ndim + 1) == axis else None
    if array.op.target is np.atleast_2d and axis == 0 and array.args[0].type.ndim < 2:
        return ONE
    if array.op.form is Form.SUBSCRIPT:
        source, axes = 0, list[Any]()
        for entry in (*array.op.target, *["::"] * (axis + 1)):
            if entry != "i":
                whole = Apply(ops.EXTENT, (array.args[0], integer(source)))
                axes.append(ONE if entry == "n" else whole if entry == "::" else None)
            source += entry != "n"
        return axes[axis]
    return None
