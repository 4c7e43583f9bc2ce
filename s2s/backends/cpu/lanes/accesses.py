"""Rewrites the loads and stores of a loop for vectors: to the array itself, to a copy of its rows, or in runs."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numba import types

from s2s import runtime
from s2s.backends.cpu.lanes import strips
from s2s.backends.cpu.lanes.tables import Table
from s2s.backends.cpu.lanes.variation import access
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, integer, number, type_constant
from s2s.ir.nodes import Apply, Atom, Form, Op, Stmt, Store, Var
from s2s.ir.types import BOOL, NONE, array_type
from s2s.ir.walk import walk
from s2s.runtime.vector_rows import has_rows
from s2s.runtime.vector_type import Beside, Ramp, Vector

if TYPE_CHECKING:
    from s2s.backends.cpu.lanes.widener import Widener

GATHER, GATHER_RUN = (Op(Form.CALL, load, reads=True) for load in (runtime.gather, runtime.gather_run))
SCATTERS = [Op(Form.CALL, store, writes=True) for store in (runtime.scatter, runtime.scatter_add)]  # by `add`
SCATTER_RUNS = [Op(Form.CALL, store, writes=True) for store in (runtime.scatter_run, runtime.scatter_add_run)]
_SUM, _BESIDE, _UNSIGNED = map(ops.pure, (runtime.lane_sum, runtime.beside, runtime.unsigned))


def row_length(b: Builder, table: Table) -> Atom:
    return b.scalar(ops.MAX, b.scalar(ops.MIN, table.stop, b.extent(table.array, table.axis)), ZERO, name="n")


class Accesses:
    def __init__(self, widener: Widener) -> None:
        self.widener, self.b, self.found = widener, widener.b, widener.found
        self.tiles: dict[Stmt, tuple[Var, Var]] = {}  # for an access, its tile and its place in the strip
        self._tables: dict[Table, Var] = {}

    def load(self, statement: Any, mask: Var) -> Var:
        array, index = self._place(statement)
        return self.b.apply(GATHER, (mask, array, *index), Vector(statement.target.type, self.widener.lanes))

    def store(self, store: Store, mask: Var) -> None:
        widener, b, (array, index) = self.widener, self.b, self._place(store)
        value, kind = widener.operand(store.value), store.value.type
        if any(isinstance(atom.type, Vector) for atom in index):
            b.apply(SCATTERS[store.add and store not in self.tiles], (mask, array, value, *index), NONE)
        else:
            values = widener.each(runtime.select, (mask, value, number(0, kind)), kind)
            b.add(replace(store, value=b.apply(_SUM, (values,), kind)))

    def put(self, store: Store, mask: Var, value: Atom) -> None:
        """The store, with another value."""
        array, index = self._place(store)
        self.b.apply(SCATTERS[store.add], (mask, array, value, *index), NONE)

    def run(self, members: Sequence[Any], own: Any, mask: Var) -> None:
        """All the members, in the place of one."""
        widener, b, (array, (*row, last)) = self.widener, self.b, access(own)  # type: ignore[misc]
        dtype, index = array.type.dtype, (*map(self._position, row), self._before(last, members.index(own)))
        kind = types.UniTuple(Vector(dtype), len(members))
        if isinstance(own, Store):
            values = [widener.spread(widener.operand(store.value)) for store in members]
            values = [v if v.type.dtype is dtype else widener.each(type_constant(dtype), (v,), dtype) for v in values]
            b.apply(SCATTER_RUNS[own.add], (mask, array, b.apply(ops.TUPLE, values, kind), *index), NONE)
        else:
            fields = b.apply(GATHER_RUN, (mask, array, integer(len(members)), *index), kind, "fields")
            for k, load in enumerate(members):
                b.assign(widener.vector(load.target), Apply(ops.ITEM, (fields, integer(k))))

    def open_tables(self, statement: Stmt, mask: Var) -> None:
        """Makes those that the statement is the first to use."""
        b, tables = self.b, self.found.tables
        for inner in (inner for inner in walk([statement]) if inner in tables) if tables else ():
            b.at, table = inner.at, tables[inner]
            if table not in self._tables:
                kind, shape = array_type(table.array.type.dtype, 2), (row_length(b, table), self.widener.width)
                name = f"{table.array.name}_rows"
                self._tables[table] = b.allocate(ops.ZEROS if table.adds else ops.EMPTY, kind, shape, name)
                if not table.adds:
                    self._move(table, mask)

    def close_tables(self, mask: Var) -> None:
        for table in (table for table in self._tables if table.adds):
            self.b.at = next(inner.at for inner, used in self.found.tables.items() if used == table)
            self._move(table, mask)

    def _move(self, table: Table, mask: Var) -> None:
        """Between the table and those of its rows that exist: the loop may have had no use for the others."""
        widener, b = self.widener, self.b
        if has_rows(table.array.type) and table.index[-1] is None:
            place = table.array, *map(widener.operand, table.index[:-1]), ZERO
            b.apply(strips.ADD if table.adds else strips.FILL, (mask, self._tables[table], table.stop, *place), NONE)
            return
        for axis, atom in ((axis, atom) for axis, atom in enumerate(table.index) if atom is not None):
            extent, position = b.extent(table.array, axis), widener.spread(widener.operand(atom))
            for sides in (position, extent), (b.scalar(ops.SUB, integer(-1), extent), position):
                mask = widener.each(operator.and_, (mask, widener.each(operator.lt, sides, BOOL)), BOOL)
        with b.loop(row_length(b, table), "k") as k:
            at = self._unsigned(k)
            ends = [(table.array, [at if atom is None else self._position(atom) for atom in table.index])]
            ends.insert(not table.adds, (self._tables[table], [at, self._own()]))
            (source, where), (target, to) = ends
            values = b.apply(GATHER, (mask, source, *where), Vector(table.array.type.dtype, widener.lanes))
            b.apply(SCATTERS[table.adds], (mask, target, values, *to), NONE)

    def _place(self, statement: Stmt) -> tuple[Atom, list[Atom]]:
        array, index = access(statement)  # type: ignore[misc]
        if (table := self.found.tables.get(statement)) is not None:
            return self._tables[table], [self._position(index[table.axis]), self._own()]
        if statement in self.tiles:
            tile, k = self.tiles[statement]
            return tile, [self._unsigned(k), self._own()]
        positions = list(map(self._position, index))
        return self.widener.operand(array), [*positions, self._own()] if array in self.found.arrays else positions

    def _own(self) -> Var:
        return self.widener.made(runtime.ramp, (ZERO, ONE), Ramp(self.widener.lanes), "own")

    def _unsigned(self, atom: Atom) -> Var:
        return self.b.apply(_UNSIGNED, (atom,), types.uintp)

    def _position(self, atom: Any) -> Atom:
        if atom in self.found.beside:
            return self._before(atom, 0)
        if atom in self.found.varying or not (isinstance(atom, Var) and self.widener.integers.never_negative(atom)):
            return self.widener.operand(atom)
        return self._unsigned(atom)

    def _before(self, atom: Any, count: int) -> Atom:
        """The index so many elements earlier. If it is the same in all lanes, it must not be negative."""
        widener, b = self.widener, self.b
        if atom in widener.ramps:
            first, step = widener.ramps[atom]
            return widener.made(runtime.ramp, (b.scalar(ops.SUB, first, integer(count)), step), Ramp(), atom.name)
        if atom not in self.found.varying:
            return self._unsigned(b.scalar(ops.SUB, atom, integer(count)))
        base, distance = self.found.beside.get(atom, (atom, 0))
        if distance == count:
            return widener.vector(base)
        return b.apply(_BESIDE, (widener.vector(base), integer(distance - count)), Beside(widener.lanes))
