"""Decides where each saved value lives, and turns `Save` and `Restore` into ordinary code.

    outside any loop               a variable
    in a rectangular loop nest     an array, indexed by the loop counters
    anywhere else                  a tape: a growing stack, one for each iteration of a parallel loop

Only loops within the nearest `Joint` count.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, type_constant
from s2s.ir.nodes import Apply, Assign, Atom, Block, For, If, Joint, Restore, Save, Site, Stmt, Symbol, Var
from s2s.ir.types import NONE, array_type, is_number
from s2s.ir.walk import COMPOUND, assignments, blocks, map_blocks, variables
from s2s.runtime import TAPE

Path = tuple[Any, ...]


@dataclass
class _Layout:
    holders: dict[Symbol, Var] = field(default_factory=dict)  # the variable or array of each slot that is on no tape
    nests: dict[Symbol, int] = field(default_factory=dict)  # how many loops index it
    before: dict[Stmt, list[tuple[Save, Path]]] = field(default_factory=dict)  # what to set up before a statement
    taped: set[Stmt] = field(default_factory=set)  # the loops that hold a push
    lanes: dict[object, Var] = field(default_factory=dict)  # by the label of a parallel loop
    tape: Var | None = None


def place(forward: Iterable[Stmt], reverse: Iterable[Stmt] = ()) -> tuple[Block, Block]:
    """Lower the two parts of one joint scope. Where the reverse follows at once, it may be part of `forward`."""
    forward, layout = tuple(forward), _Layout()
    for save, path in _saves(forward, ()):
        _choose(save, path, layout)
    lowering = _Lowering(layout)
    start = Builder()
    if layout.tape is not None:
        start.assign(layout.tape, _applied(ops.NEW_TAPE))
    first = lowering.block(forward, (), layout.tape, top=True)
    return (*start.statements, *first), tuple(lowering.block(tuple(reverse), (), layout.tape, top=True))


def _applied(op: Any, *args: Any) -> Any:
    return Apply(op, args)


def _saves(block: Block, path: Path) -> Iterator[tuple[Save, Path]]:
    for statement in block:
        if isinstance(statement, Save):
            yield statement, path
        elif isinstance(statement, COMPOUND) and not isinstance(statement, Joint):
            for inner in blocks(statement):
                yield from _saves(inner, (*path, statement))


def _choose(save: Save, path: Path, layout: _Layout) -> None:
    branches = next((k for k, node in enumerate(path) if not isinstance(node, If)), len(path))
    nest, kind = path[branches:], save.value.type
    name = f"saved_{save.slot.name}"
    if not nest or (is_number(kind) and _is_rectangular(nest)):
        layout.holders[save.slot] = Var(name, array_type(kind, len(nest)) if nest else kind)
        layout.nests[save.slot] = len(nest)
        for anchor in {*path[:1], *nest[:1]}:
            layout.before.setdefault(anchor, []).append((save, nest if nest and anchor is nest[0] else ()))
        return
    layout.tape = layout.tape or Var("tape", TAPE)
    layout.taped.update(nest)
    for loop in nest:
        if isinstance(loop, For) and loop.parallel:
            layout.lanes.setdefault(loop.label, Var("lanes", TAPE))


def _is_rectangular(nest: Path) -> bool:
    if not all(isinstance(loop, For) and loop.proceed is None for loop in nest):
        return False
    bounds = variables(bound for loop in nest[1:] for bound in (loop.start, loop.stop, loop.step))
    return not bounds or assignments(nest[:1]).keys().isdisjoint(bounds)


def _position(b: Builder, loop: For) -> Atom:
    if loop.step == ONE:
        return loop.index if loop.start == ZERO else b.scalar(ops.SUB, loop.index, loop.start)
    if ops.is_literal(loop.step, -1):
        return b.scalar(ops.SUB, loop.start, loop.index)
    return b.scalar(ops.FLOORDIV, b.scalar(ops.SUB, loop.index, loop.start), loop.step)


class _Lowering:
    def __init__(self, layout: _Layout) -> None:
        self.layout = layout
        self.pops = 0
        self.rewound = False

    def block(self, block: Block, loops: Path, tape: Any, top: bool = False) -> list[Stmt]:
        layout, b, pushes = self.layout, Builder(), Builder()
        for statement in block:
            b.at = pushes.at = statement.at
            mark, pops = len(b.statements), self.pops
            if isinstance(statement, Joint):
                b.statements += place(statement.body)[0]
            elif isinstance(statement, Save):
                self._save(statement, loops, tape, b, pushes)
            elif isinstance(statement, Restore):
                self._restore(statement, loops, tape, b)
            elif isinstance(statement, Assign) and ops.is_op(statement.value, ops.COPY):
                array, parallel = statement.value.args
                b.assign(statement.target, b.copy(array, statement.target.name, parallel=parallel.value))
            elif isinstance(statement, COMPOUND):
                self._set_up(statement, b)
                if isinstance(statement, For) and statement.label in layout.lanes:
                    self._in_lanes(statement, loops, tape, b)
                else:
                    nested = loops if isinstance(statement, If) else (*loops, statement)
                    lowered = map_blocks(statement, lambda inner, n=nested: self.block(inner, n, tape))  # type: ignore[misc]
                    b.add(
                        replace(lowered, backwards=True) if isinstance(lowered, For) and self.pops > pops else lowered
                    )
            else:
                b.add(statement)
            if top and self.pops > pops and not self.rewound:
                self.rewound = True
                b.statements.insert(mark, Assign(Var("", NONE, True), _applied(ops.REWIND, tape), Site()))
        return b.statements + pushes.statements  # a block's own pushes come last, as its pops come first

    def _set_up(self, anchor: Stmt, b: Builder) -> None:
        for save, nest in self.layout.before.get(anchor, ()):
            holder = self.layout.holders[save.slot]
            if nest:
                b.assign(holder, _applied(ops.EMPTY, type_constant(holder.type), *(b.trips(loop) for loop in nest)))
            else:
                b.assign(holder, b.undefined(holder.type))

    def _index(self, slot: Symbol, loops: Path, b: Builder) -> list[Atom]:
        return [_position(b, loop) for loop in loops[len(loops) - self.layout.nests[slot] :]]

    def _save(self, save: Save, loops: Path, tape: Var, b: Builder, pushes: Builder) -> None:
        holder = self.layout.holders.get(save.slot)
        if holder is None:
            pushes.apply(ops.PUSH, (tape, type_constant(save.value.type), save.value), NONE)
        elif self.layout.nests[save.slot]:
            b.store(holder, self._index(save.slot, loops, b), save.value)
        else:
            b.assign(holder, save.value)

    def _restore(self, restore: Restore, loops: Path, tape: Var, b: Builder) -> None:
        holder = self.layout.holders.get(restore.slot)
        if holder is None:
            self.pops += 1
            popped = restore.target if restore.target.name else Var(f"saved_{restore.slot.name}", restore.target.type)
            b.assign(restore.target, b.assign(popped, _applied(ops.POP, tape, type_constant(popped.type))))
        elif self.layout.nests[restore.slot]:
            b.assign(restore.target, _applied(ops.LOAD, holder, *self._index(restore.slot, loops, b)))
        else:
            b.assign(restore.target, holder)

    def _in_lanes(self, loop: For, loops: Path, tape: Var, b: Builder) -> None:
        lanes, own, forward = self.layout.lanes[loop.label], Var("lane", TAPE), loop in self.layout.taped
        if forward:
            b.assign(lanes, _applied(ops.NEW_LANES, b.trips(loop)))
        else:
            self.pops += 1
            b.assign(lanes, _applied(ops.POP, tape, type_constant(TAPE)))
        with b.nested() as body:
            b.assign(own, _applied(ops.OPEN_LANE if forward else ops.LANE, lanes, _position(b, loop)))
            if not forward:
                b.apply(ops.REWIND, (own,), NONE)
            body += self.block(loop.body, (*loops, loop), own)
        b.add(replace(loop, body=tuple(body)))
        if forward:
            b.apply(ops.PUSH, (tape, type_constant(TAPE), lanes), NONE)
