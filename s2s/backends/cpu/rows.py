"""Makes the arrays that the steps of a loop save, one each and all of one shape, the rows of one array.

    for t in range(n):                      u_copy = np.empty((n, m))
        u_copy = np.empty(m)          =>    for t in range(n):
        u_copy[i] = u[i]                        u_copy[t, i] = u[i]
        push(tape, u_copy)

The reverse loop indexes it too, where it popped.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from s2s.analysis.integers import Integers
from s2s.backends.cpu.mirrors import changed, last_pushes, step_number, time_loops
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Apply, Assign, For, Function, Stmt, Store, Var
from s2s.ir.types import array_type, is_numeric_array
from s2s.ir.walk import assignments, reads, rewrite, variables


def save_in_rows(function: Function) -> Function:
    for _, forward, reverse in time_loops(function):
        pairs = [pair for pair in last_pushes(forward, reverse) if is_numeric_array(pair[1].target.type)]
        if pairs and (changes := _with_rows(forward, reverse, pairs, Integers(function.body))):
            return save_in_rows(changed(function, changes))
    return function


def _with_rows(
    forward: For, reverse: For, pairs: list[tuple[Assign, Assign]], integers: Integers
) -> dict[Stmt, list[Stmt]]:
    made = {s.target: s for s in forward.body if isinstance(s, Assign) and ops.is_op(s.value, ops.EMPTY)}
    inside = assignments([forward])
    whole = Counter(var for loop in (forward, reverse) for s in loop.nested if not _is_access(s) for var in reads(s))
    b, rows, gone = Builder(), dict[Var, Var](), set[Stmt]()
    for push, pop in pairs:
        array = push.value.args[2]
        if array not in made or array.type.layout != "C" or whole[array] != 1 or whole[pop.target]:
            continue
        shape, b.at = made[array].value.args[1:], made[array].at
        if inside.keys().isdisjoint(variables(shape)) and all(map(integers.never_negative, shape)):
            trips = b.trips(forward)
            kind = array_type(array.type.dtype, array.type.ndim + 1)
            rows[array] = rows[pop.target] = b.allocate(ops.EMPTY, kind, (trips, *shape), array.name)
            gone |= {made[array], push, pop}
    if not rows:
        return {}
    return {forward: [*b.statements, _indexed(forward, rows, gone)], reverse: [_indexed(reverse, rows, gone)]}


def _is_access(s: Stmt) -> bool:
    return isinstance(s, Store) or ops.is_op(ops.applied(s), ops.LOAD)


def _indexed(loop: For, rows: dict[Var, Var], gone: set[Stmt]) -> For:
    b = Builder(loop.at)
    row = step_number(b, loop)

    def change(s: Any) -> list[Stmt] | None:
        if isinstance(s, Store) and s.array in rows:
            return [replace(s, array=rows[s.array], index=(row, *s.index))]
        if ops.is_op(ops.applied(s), ops.LOAD) and s.value.args[0] in rows:
            return [replace(s, value=Apply(ops.LOAD, (rows[s.value.args[0]], row, *s.value.args[1:])))]
        return [] if s in gone else None

    return replace(loop, body=(*b.statements, *rewrite(loop.body, change)))
