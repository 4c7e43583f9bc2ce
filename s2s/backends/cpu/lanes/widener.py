"""Rewrites the statements of a loop's body for vectors. Both sides of a branch run, each under a mask of its own."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types

from s2s import runtime
from s2s.analysis.integers import Integers
from s2s.backends.cpu.lanes import strips
from s2s.backends.cpu.lanes.divergence import Tapes, common_extent, trips, widen_uneven
from s2s.backends.cpu.lanes.tables import Table
from s2s.backends.cpu.lanes.variation import Variation, access
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, constant, integer, number, type_constant
from s2s.ir.nodes import Apply, Assign, Atom, Block, Const, For, Form, If, Op, Stmt, Store, Var, While
from s2s.ir.types import BOOL, INT, NONE, array_type
from s2s.ir.walk import COMPOUND, map_blocks, walk
from s2s.runtime.vector_operations import OPERATORS
from s2s.runtime.vector_rows import has_rows
from s2s.runtime.vector_type import LANES, Beside, Ramp, Vector

GATHER = Op(Form.CALL, runtime.gather, reads=True)
SCATTERS = {add: Op(Form.CALL, f, writes=True) for add, f in ((False, runtime.scatter), (True, runtime.scatter_add))}
GATHER_RUN = Op(Form.CALL, runtime.gather_run, reads=True)
SCATTER_RUNS = [Op(Form.CALL, store, writes=True) for store in (runtime.scatter_run, runtime.scatter_add_run)]
_EACH, _ANY, _SUM, _BESIDE = map(ops.pure, (runtime.each, runtime.any_lane, runtime.lane_sum, runtime.beside))
_LONGEST_UNGUARDED = 12


def row_length(b: Builder, table: Table) -> Atom:
    return b.scalar(ops.MAX, b.scalar(ops.MIN, table.stop, b.extent(table.array, table.axis)), ZERO, name="n")


class Widener:
    def __init__(
        self, b: Builder, found: Variation, integers: Integers, lanes: int, width: Atom, totals: dict[Var, Var]
    ) -> None:
        """`width` is the number of lanes in use, and `totals` has the vector for each of the loop's sums."""
        self.b, self.found, self.integers, self.lanes, self.width = b, found, integers, lanes, width
        self.ramps: dict[Var, tuple[Atom, Atom]] = {}
        self.tiles: dict[Stmt, tuple[Var, Var]] = {}  # for an access, its tile and its place in the strip
        self._tables: dict[Table, Var] = {}
        self._tapes = Tapes(self)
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
        """A table is made just before its first use."""
        tables = self.found.tables
        for statement in block:
            for inner in (inner for inner in walk([statement]) if inner in tables) if tables else ():
                self.b.at = inner.at
                if tables[inner] not in self._tables:
                    self._open(tables[inner], mask)
            self.block((statement,), mask, list(self.found.sums))
        for table in (table for table in self._tables if table.adds):
            self.b.at = next(inner.at for inner, used in tables.items() if used == table)
            self._move(table, mask)

    def _open(self, table: Table, mask: Var) -> None:
        kind, shape = array_type(table.array.type.dtype, 2), (row_length(self.b, table), self.width)
        self._tables[table] = self.b.allocate(
            ops.ZEROS if table.adds else ops.EMPTY, kind, shape, f"{table.array.name}_rows"
        )
        if not table.adds:
            self._move(table, mask)

    def _move(self, table: Table, mask: Var) -> None:
        """Between the table and those of its rows that exist: the loop may have had no use for the others."""
        b = self.b
        if has_rows(table.array.type) and table.index[-1] is None:
            place = table.array, *map(self.operand, table.index[:-1]), ZERO
            b.apply(strips.ADD if table.adds else strips.FILL, (mask, self._tables[table], table.stop, *place), NONE)
            return
        for axis, atom in ((axis, atom) for axis, atom in enumerate(table.index) if atom is not None):
            extent, position = b.extent(table.array, axis), self.spread(self.operand(atom))
            for sides in (position, extent), (b.scalar(ops.SUB, integer(-1), extent), position):
                mask = self.each(operator.and_, (mask, self.each(operator.lt, sides, BOOL)), BOOL)
        with b.loop(row_length(b, table), "k") as k:
            at = b.apply(ops.pure(runtime.unsigned), (k,), types.uintp)
            ends = [(table.array, [at if atom is None else self._position(atom) for atom in table.index])]
            ends.insert(not table.adds, (self._tables[table], [at, self._own()]))
            (source, where), (target, to) = ends
            values = b.apply(GATHER, (mask, source, *where), Vector(table.array.type.dtype, self.lanes))
            b.apply(SCATTERS[table.adds], (mask, target, values, *to), NONE)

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
                strips.widen_in_strips(self, statement, mask, leaving)
            elif isinstance(statement, Assign) and ops.is_op(statement.value, ops.NEW_TAPE, ops.PUSH, ops.REWIND):
                self._tapes.widen(statement, mask)
            elif isinstance(statement, COMPOUND):
                b.add(map_blocks(statement, lambda inner: self._nested(inner, mask, leaving)))
            elif self.lanes == LANES and (run := self.found.runs.get(statement)):
                if statement is run.at:
                    self._run(run.members, statement, mask)
            elif isinstance(statement, Store):
                self._store(statement, mask)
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

    def add_at(self, store: Store, mask: Var, value: Atom) -> None:
        array, index = self._place(store)
        self.b.apply(SCATTERS[True], (mask, array, value, *index), NONE)

    def _place(self, statement: Stmt) -> tuple[Atom, list[Atom]]:
        array, index = access(statement)  # type: ignore[misc]
        if (table := self.found.tables.get(statement)) is not None:
            return self._tables[table], [self._position(index[table.axis]), self._own()]
        if statement in self.tiles:
            tile, k = self.tiles[statement]
            return tile, [self.b.apply(ops.pure(runtime.unsigned), (k,), types.uintp), self._own()]
        return self.operand(array), [
            *map(self._position, index),
            *([self._own()] if array in self.found.arrays else []),
        ]

    def _own(self) -> Var:
        return self.made(runtime.ramp, (ZERO, ONE), Ramp(self.lanes), "own")

    def _position(self, atom: Any) -> Atom:
        if atom in self.found.beside:
            index, distance = self.found.beside[atom]
            return self.b.apply(_BESIDE, (self.vector(index), integer(distance)), Beside(self.lanes))
        if atom in self.found.varying or not (isinstance(atom, Var) and self.integers.never_negative(atom)):
            return self.operand(atom)
        return self.b.apply(ops.pure(runtime.unsigned), (atom,), types.uintp)

    def _store(self, store: Store, mask: Var) -> None:
        b, (array, index), value = self.b, self._place(store), self.operand(store.value)
        if any(isinstance(atom.type, Vector) for atom in index):
            b.apply(SCATTERS[store.add and store not in self.tiles], (mask, array, value, *index), NONE)
        else:
            kind = store.value.type
            values = self.each(runtime.select, (mask, value, number(0, kind)), kind)
            b.add(replace(store, value=b.apply(_SUM, (values,), kind)))

    def _run(self, members: Sequence[Any], own: Any, mask: Var) -> None:
        b, (array, (*row, last)) = self.b, access(own)  # type: ignore[misc]
        kind, back = types.UniTuple(Vector(array.type.dtype), len(members)), integer(members.index(own))
        if last in self.ramps:
            first, step = self.ramps[last]
            start: Atom = self.made(runtime.ramp, (b.scalar(ops.SUB, first, back), step), Ramp(), last.name)
        elif last in self.found.varying:
            base, distance = self.found.beside.get(last, (last, 0))
            start = b.apply(_BESIDE, (self.vector(base), integer(distance - back.value)), Beside())
        else:
            start = b.apply(ops.pure(runtime.unsigned), (b.scalar(ops.SUB, last, back),), types.uintp)
        index = *map(self._position, row), start
        if isinstance(own, Store):
            values = [self.spread(self.operand(store.value)) for store in members]
            values = [v if v.type == kind.dtype else self.each(type_constant(array.type.dtype), (v,), array.type.dtype) for v in values]
            b.apply(SCATTER_RUNS[own.add], (mask, array, b.apply(ops.TUPLE, values, kind), *index), NONE)
            return
        fields = b.apply(GATHER_RUN, (mask, array, integer(len(members)), *index), kind, "fields")
        for k, load in enumerate(members):
            b.assign(self.vector(load.target), Apply(ops.ITEM, (fields, integer(k))))

    def _value(self, statement: Assign, mask: Var) -> Atom:
        b, value, kind = self.b, statement.value, statement.target.type
        if not isinstance(value, Apply):
            return self.operand(value)
        if value.op is ops.POP:
            return self._tapes.widen(statement, mask)  # type: ignore[return-value]
        if value.op is ops.TRIPS:
            return self.each(max, (trips(self, *value.args), ZERO), INT)
        if value.op is ops.LOAD:
            array, index = self._place(statement)
            return b.apply(GATHER, (mask, array, *index), Vector(kind, self.lanes))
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
