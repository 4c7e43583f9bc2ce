"""Hands what one iteration stores to the next in a register. LLVM cannot, as it takes any two arrays to overlap.

for j in range(1, n):                       last = y[0]
    y[j] = a[j] * y[j - 1]          =>      for j in range(1, n):
                                                last = a[j] * last; y[j] = last

A load that waits for a store is several cycles of every step. The stores stay, so memory is as it was.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.backends.cpu.splitting import LEFT_OVER
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, integer
from s2s.ir.nodes import Assign, For, Function, If, Stmt, Store, Var, While
from s2s.ir.types import INT, is_float
from s2s.ir.walk import rewrite_nests, walk

_LARGEST = 200  # statements in a loop; in a longer one the wait is a small part


def carry_recurrences(function: Function, effects: Effects) -> Function:
    """The result must be put in normal form."""
    loops = [s for s in function.nested if isinstance(s, For) and _is_plain(s) and _pairs(s)]
    if function.boundscheck or not loops:
        return function
    integers, aliases = Integers(function.body), effects.aliases(function)

    def leaves_alone(block: Any, array: Var, index: Any) -> bool:
        def misses(statement: Stmt) -> bool:
            if isinstance(statement, Store) and statement.array is array and array.type.layout != "A":
                return any(map(integers.differ, statement.index, index))
            return not any(aliases.may_alias(array, var) for var in effects.of(statement).writes)

        return all(map(misses, walk(block)))

    def change(loop: Any) -> list[Stmt] | None:
        found: dict[Stmt, tuple[Store, list[Any]]] = {}
        for load, store in _pairs(loop) if loop in loops else ():
            array, *index = load.value.args
            before, after = loop.body[: loop.body.index(load)], loop.body[loop.body.index(store) + 1 :]
            # A check of the user's may be what makes the first index valid.
            checks = any(effects.of(s).raises and not ops.applied(s) for s in walk(before))
            if (first := _first_index(index, store.index, loop, integers)) and not checks:
                if leaves_alone(before, array, index) and leaves_alone(after, array, store.index):
                    found[load] = store, first
        return _carried(loop, found) if found else None

    return function.with_body(rewrite_nests(function.body, change))


def _is_plain(loop: For) -> bool:
    regular = loop.step == ONE and loop.start.type is loop.stop.type is INT and loop.label is not LEFT_OVER
    return regular and len(loop.nested) <= _LARGEST and not any(isinstance(s, (For, While)) for s in loop.nested)


def _pairs(loop: For) -> list[tuple[Any, Store]]:
    """A load and a store of one array, at different indices, which every iteration runs."""
    stores = [s for s in loop.body if isinstance(s, Store) and is_float(s.array.type.dtype) and not s.atomic]
    loads: list[Any] = [s for s in loop.body if ops.is_op(ops.applied(s), ops.LOAD)] if stores else []
    pairs = ((load, store) for load in loads for store in stores if load.value.args[0] is store.array)
    return [(a, b) for a, b in pairs if a.value.args[1:] != b.index and b.array not in loop.assigned]


def _first_index(loaded: Any, stored: Any, loop: For, integers: Integers) -> list[Any] | None:
    """If an iteration loads what the last one stored: its index, with an offset from the counter where that moves."""
    first, moves = list[Any](), False
    for ours, theirs in zip(loaded, stored, strict=True):
        (terms, offset), written = integers.split(ours), integers.split(theirs)
        if terms == {frozenset([loop.index]): 1} and written == (terms, offset + (-1 if loop.backwards else 1)):
            first, moves = [*first, offset], True
        elif ours == theirs and ours is not loop.index and ours not in loop.assigned:
            first.append(ours)
        else:
            return None
    return first if moves else None


def _carried(loop: For, found: dict[Stmt, tuple[Store, list[Any]]]) -> list[Stmt]:
    before, body, cells = Builder(loop.at), Builder(loop.at), {}
    counter = before.scalar(ops.SUB, loop.stop, ONE) if loop.backwards else loop.start
    for store, first in found.values():
        index = [before.scalar(ops.ADD, counter, integer(k)) if isinstance(k, int) else k for k in first]
        cells[store] = before.assign(
            Var(f"{store.array.name}_last", store.array.type.dtype), before.load(store.array, index)
        )
    last = {store: body.assign(cell.fresh(), cell) for store, cell in cells.items()}
    for s in loop.body:
        body.at = s.at
        if isinstance(s, Assign) and s in found:
            body.assign(s.target, last[found[s][0]])
        elif isinstance(s, Store) and s in cells:
            value = body.scalar(ops.ADD, body.load(s.array, s.index), s.value) if s.add else s.value
            body.store(s.array, s.index, body.assign(cells[s], body.cast(value, cells[s].type)))
        else:
            body.add(s)
    before.add(replace(loop, body=tuple(body.statements)))
    b = Builder(loop.at)
    b.add(If(b.scalar(ops.LT, loop.start, loop.stop), tuple(before.statements), (), loop.at))
    return b.statements
