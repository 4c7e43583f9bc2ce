"""Rewrites the statements of a loop's body for vectors. Both sides of a branch run, each under a mask of its own."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from s2s import runtime
from s2s.analysis.integers import Integers
from s2s.backends.cpu.lanes.accesses import Accesses
from s2s.backends.cpu.lanes.divergence import Tapes, common_extent, trips, widen_uneven
from s2s.backends.cpu.lanes.strips import widen_in_strips
from s2s.backends.cpu.lanes.variation import Variation
from s2s.ir import ops
from s2s.ir.builder import ZERO, Builder, constant, integer, number, type_constant
from s2s.ir.nodes import Apply, Assign, Atom, Block, Const, For, If, Stmt, Store, Var, While
from s2s.ir.types import BOOL, INT, array_type
from s2s.ir.walk import COMPOUND, map_blocks
from s2s.runtime.vector_operations import OPERATORS
from s2s.runtime.vector_type import LANES, Ramp, Vector

_EACH, _ANY = map(ops.pure, (runtime.each, runtime.any_lane))
_LONGEST_UNGUARDED = 12


class Widener:
    def __init__(
        self, b: Builder, found: Variation, integers: Integers, lanes: int, width: Atom, totals: dict[Var, Var]
    ) -> None:
        """`width` is the number of lanes in use, and `totals` has the vector for each of the loop's sums."""
        self.b, self.found, self.integers, self.lanes, self.width = b, found, integers, lanes, width
        self.ramps: dict[Var, tuple[Atom, Atom]] = {}
        self.accesses, self._tapes = Accesses(self), Tapes(self)
        self._wide: dict[Var, Var] = totals | {
            array: Var(array.name, array_type(array.type.dtype, array.type.ndim + 1), array.temporary)
            for array in found.arrays
        }

    def vector(self, var: Var) -> Var:
        return self._wide.setdefault(var, Var(var.name, Vector(var.type, self.lanes), var.temporary))

    def made(self, function: Any, args: Sequence[Atom], kind: Vector, name: str = "") -> Var:
        """A vector from scalars."""
        stated = [] if self.lanes == LANES else [integer(self.lanes)]
        return self.b.apply(ops.pure(function), (*args, *stated), kind, name)

    def operand(self, atom: Any) -> Atom:
        if atom in self.ramps:
            first, step = self.ramps[atom]
            if isinstance(first, Var) and self.integers.never_negative(atom):
                first = self.b.apply(ops.pure(runtime.unsigned), (first,), types.uintp)
            return self.made(runtime.ramp, (first, step), Ramp(self.lanes), atom.name)
        return self.vector(atom) if atom in self.found.varying or atom in self.found.arrays else atom

    def spread(self, atom: Atom) -> Atom:
        kind = Vector(getattr(atom.type, "dtype", atom.type), self.lanes)
        return atom if type(atom.type) is Vector else self.made(runtime.spread, (atom,), kind)

    def each(self, function: Any, args: Any, dtype: Any) -> Var:
        kinds = [getattr(arg.type, "dtype", arg.type) for arg in args]
        if function in OPERATORS and (
            all(k is BOOL for k in kinds) if function is operator.and_ else BOOL not in kinds
        ):
            return self.b.apply(ops.pure(function), args, Vector(dtype, self.lanes))
        return self.b.apply(
            _EACH, (function if isinstance(function, Const) else constant(function), *args), Vector(dtype, self.lanes)
        )

    def body(self, block: Block, mask: Var) -> None:
        for statement in block:
            self.accesses.open_tables(statement, mask)
            self.block((statement,), mask, list(self.found.sums))
        self.accesses.close_tables(mask)

    def block(self, block: Block, mask: Var, leaving: list[Var]) -> Block:
        """The cells in `leaving` keep their values in the lanes that are not in the mask."""
        b, start = self.b, len(self.b.statements)
        for statement in block:
            b.at = statement.at
            if isinstance(statement, If) and self.found.varies(statement):
                self._branch(statement, mask, leaving)
            elif isinstance(statement, (For, While)) and self.found.varies(statement):
                widen_uneven(self, statement, mask, leaving)
            elif isinstance(statement, For) and statement in self.found.strips:
                widen_in_strips(self, statement, mask, leaving)
            elif isinstance(statement, Assign) and ops.is_op(statement.value, ops.NEW_TAPE, ops.PUSH, ops.REWIND):
                self._tapes.widen(statement, mask)
            elif isinstance(statement, COMPOUND):
                b.add(map_blocks(statement, lambda inner: self._nested(inner, mask, leaving)))
            elif self.lanes == LANES and (run := self.found.runs.get(statement)):
                if statement is run.at:
                    self.accesses.run(run.members, statement, mask)
            elif isinstance(statement, Store):
                self.accesses.store(statement, mask)
            elif isinstance(statement, Assign) and statement.target in self.found.arrays:
                array, made = self.vector(statement.target), statement.value
                shape = [common_extent(self, n, mask) if n in self.found.varying else n for n in made.args[1:]]
                b.assign(array, Apply(made.op, (type_constant(array.type), *shape, self.width)))
            elif isinstance(statement, Assign) and statement.target in self.found.ramps:
                self._ramp(statement)
            elif isinstance(statement, Assign) and statement.target in self.found.varying:
                target, value = self.vector(statement.target), self.spread(self._value(statement, mask))
                if statement.target in leaving:
                    value = self.each(runtime.select, (mask, value, target), statement.target.type)
                b.assign(target, value)
            else:
                b.add(statement)
        return tuple(b.statements[start:])

    def _nested(self, block: Block, mask: Var, leaving: list[Var]) -> Block:
        at = self.b.at
        with self.b.nested():
            found = self.block(block, mask, leaving)
        self.b.at = at
        return found

    def _branch(self, node: If, mask: Var, leaving: list[Var]) -> None:
        b, cells, test = self.b, self.found.joins[node], self.operand(node.test)
        for cell in (cell for cell in cells if cell not in leaving):
            b.assign(self.vector(cell), self.spread(number(0, cell.type)))
        for arm, taken in ((node.then, test), (node.orelse, self.each(operator.not_, (test,), BOOL))):
            inner = self.each(operator.and_, (mask, taken), BOOL)
            body = self._nested(arm, inner, [*leaving, *cells])
            if len(arm) <= _LONGEST_UNGUARDED and all(map(self._is_harmless, arm)):
                b.statements += body
            else:
                b.add(If(b.apply(_ANY, (inner,), BOOL), body, (), node.at))

    def _is_harmless(self, statement: Stmt) -> bool:
        """Whether it is cheap, and may run when no lane is in its mask."""
        applied = ops.applied(statement)
        if applied is None:
            return isinstance(statement, Assign)
        return applied.op.target in OPERATORS or (applied.op is ops.LOAD and self.found.varies(statement))

    def _ramp(self, statement: Assign) -> None:
        op, args = statement.value.op, statement.value.args
        firsts, steps = zip(*(self.ramps.get(arg, (arg, arg if op == ops.MUL else ZERO)) for arg in args), strict=True)
        self.ramps[statement.target] = self.b.scalar(op, *firsts), self.b.scalar(op, *steps)

    def _value(self, statement: Assign, mask: Var) -> Atom:
        b, value, kind = self.b, statement.value, statement.target.type
        if not isinstance(value, Apply):
            return self.operand(value)
        if value.op is ops.POP:
            return self._tapes.widen(statement, mask)  # type: ignore[return-value]
        if value.op is ops.TRIPS:
            return self.each(max, (trips(self, *value.args), ZERO), INT)
        if value.op is ops.LOAD:
            return self.accesses.load(statement, mask)
        args = list(map(self.operand, value.args))
        if value.op is ops.CAST:
            return self.each(args[1], args[:1], kind)
        if value.op is ops.NONZERO:
            zero = self.each(operator.and_, (mask, self.each(operator.eq, (args[0], number(0, kind)), BOOL)), BOOL)
            b.raise_zero_division(b.apply(_ANY, (zero,), BOOL))
            return args[0]
        if (exponent := whole_exponent(value, kind)) is not None:
            base = args[0] if value.args[0].type is kind else self.each(type_constant(kind), args[:1], kind)
            return self._power(base, exponent, kind)
        return self.each(value.op.target, args, kind)

    def _power(self, base: Atom, exponent: int, kind: Any) -> Atom:
        """By repeated squaring, in the order that Numba uses."""
        result, remaining = None, abs(exponent)
        while remaining:
            if remaining & 1:
                result = base if result is None else self.each(operator.mul, (result, base), kind)
            remaining >>= 1
            base = self.each(operator.mul, (base, base), kind)
        assert result is not None
        return result if exponent > 0 else self.each(operator.truediv, (number(1, kind), result), kind)


def whole_exponent(value: Apply, kind: Any) -> int | None:
    """The exponent of a power that is a few multiplications."""
    if value.op.target not in (operator.pow, np.power) or not isinstance(value.args[1], Const):
        return None
    exponent = value.args[1]
    exact = exponent.value == 2 or (value.op.target is operator.pow and exponent.type is INT and not exponent.name)
    return int(exponent.value) if exact and isinstance(kind, types.Float) and 0 < abs(exponent.value) <= 64 else None
