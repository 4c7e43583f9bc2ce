"""Gives an innermost loop its room on the tape all at once, so that it saves into arrays and can be vectorised.

    for j in range(i):                      saved_x = push_slab(tape, float64, i)
        push(tape, float64, x[j])     =>    for j in range(i):
                                                saved_x[j] = x[j]

The loops that push and those that pop are matched by their label, and change together or not at all.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.builder import ONE, Builder
from s2s.ir.nodes import Apply, Assign, Call, For, Program, Stmt, Var, While
from s2s.ir.types import NONE, array_type, is_number
from s2s.ir.walk import assignments, reads, rewrite, walk
from s2s.runtime import TAPE

_SLABS = {ops.PUSH: ops.PUSH_SLAB, ops.POP: ops.POP_SLAB}


def save_in_slabs(program: Program) -> Program:
    by_label: dict[object, list[Any]] = defaultdict(list)
    for function in program.values():
        for loop in walk(function.body):
            if isinstance(loop, For) and loop.label is not None:
                by_label[loop.label].append(_traffic(loop))
    chosen = {label for label, found in by_label.items() if None not in found and _mirrors(found)}

    def change(loop: Any) -> list[Stmt] | None:
        return _with_slabs(loop) if isinstance(loop, For) and loop.label in chosen and _traffic(loop) else None

    return {symbol: replace(f, body=rewrite(f.body, change)) if chosen else f for symbol, f in program.items()}


def _traffic(loop: For) -> list[Assign] | None:
    """Its pushes or pops, if each iteration makes the same ones, of numbers, on one tape."""
    uses = [s for s in walk(loop.body) if any(var.type == TAPE for var in reads(s))]
    direct: list[Any] = [s for s in loop.body if ops.is_op(ops.applied(s), ops.PUSH, ops.POP)]
    simple = loop.proceed is None and not loop.parallel and loop.step == ONE and len(uses) == len(direct)
    if not uses or not simple or any(isinstance(s, (For, While, Call)) for s in walk(loop.body)):
        return None if uses else []
    op, tape = direct[0].value.op, direct[0].value.args[0]
    alike = all(s.value.op is op and s.value.args[0] is tape and is_number(s.value.args[1].value) for s in direct)
    return direct if alike and tape not in assignments([loop]) and loop.backwards is (op is ops.POP) else None


def _mirrors(found: list[list[Assign]]) -> bool:
    sides = {(own[0].value.op, tuple(s.value.args[1] for s in own)) for own in found if own}
    kinds = {kinds if op is ops.PUSH else kinds[::-1] for op, kinds in sides}
    return len(sides) == 2 and len(kinds) == 1 and len({op for op, _ in sides}) == 2


def _with_slabs(loop: For) -> list[Stmt]:
    b, body, traffic = Builder(loop.at), Builder(loop.at), _traffic(loop) or []
    trips = b.trips(loop)
    slabs: dict[Stmt, Var] = {}
    for s in traffic:
        tape, kind, *value = s.value.args
        name = (value[0] if value else s.target).name.removeprefix("saved_") or "value"
        slabs[s] = b.apply(_SLABS[s.value.op], (tape, kind, trips), array_type(kind.value, 1), f"saved_{name}")
    position = body.scalar(ops.SUB, loop.index, loop.start)
    for statement in loop.body:
        body.at = statement.at
        if statement not in slabs:
            body.add(statement)
        elif statement.value.op is ops.PUSH:  # type: ignore[union-attr]
            body.store(slabs[statement], [position], statement.value.args[2])  # type: ignore[union-attr]
        else:
            body.assign(statement.target, Apply(ops.LOAD, (slabs[statement], position)))  # type: ignore[union-attr]
    b.add(replace(loop, body=tuple(body.statements)))
    b.apply(ops.HOLD, (tape, *slabs.values()), NONE)
    return b.statements
