"""Asks early for the rows that a table of indices leads to. The processor cannot guess them.

for e in range(n):                  for e in range(n):
    c = cells[e]            =>          c = cells[e]; prefetch(field, cells[min(e + AHEAD, n - 1)])
    for k in range(m):                  for k in range(m):
        work(field[c, k])                   work(field[c, k])

Only for rows that an inner loop goes along. Without one, the processor runs several iterations ahead anyway.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from s2s import runtime
from s2s.analysis.integers import Integers
from s2s.backends.cpu.lanes.accesses import GATHER, SCATTERS
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, integer
from s2s.ir.nodes import Assign, Const, For, Form, Function, Op, Stmt, Store, Var, While
from s2s.ir.types import INT, NONE, is_integer, is_numeric_array
from s2s.ir.walk import rename, rewrite, rewrite_nests, variables

_AHEAD = 8  # iterations
_MOST = 8
_PREFETCH = Op(Form.CALL, runtime.prefetch, external=True)
_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.CAST, ops.pure(runtime.unsigned))


def prefetch_rows(function: Function) -> Function:
    loops = (s for s in function.nested if isinstance(s, For) and _is_outer(s))
    if function.boundscheck or not any(map(_looks, loops)):
        return function
    integers = Integers(function.body)

    def change(loop: Any) -> list[Stmt] | None:
        if not (isinstance(loop, For) and _is_outer(loop) and integers.never_negative(loop.index)):
            return None
        wanted = _wanted(loop, integers)
        if not 0 < sum(map(len, wanted.values())) <= _MOST:
            return None
        return [replace(loop, body=rewrite(loop.body, lambda s: _asking(s, wanted[s], loop) if s in wanted else None))]

    return function.with_body(rewrite_nests(function.body, change))


def _is_outer(loop: For) -> bool:
    return loop.step == ONE and loop.proceed is None and any(isinstance(s, For) for s in loop.nested)


def _looks(loop: For) -> set[Stmt]:
    """The loads from a table, by the loop's counter, that no inner loop repeats."""
    repeated = {s for inner in loop.nested if isinstance(inner, (For, While)) for s in inner.nested}
    return {s for s in loop.nested if s not in repeated and _looks_up(s, loop)}


def _looks_up(statement: Any, loop: For) -> bool:
    if not ops.is_op(ops.applied(statement), ops.LOAD) or not is_integer(statement.target.type):
        return False
    table, *index = statement.value.args
    return index[:1] == [loop.index] and {loop.index, *loop.assigned}.isdisjoint((table, *index[1:]))


def _wanted(loop: For, integers: Integers) -> dict[Stmt, dict[Var, list[Stmt]]]:
    """For each look into a table: the arrays that it leads into, each with the statements that give the row."""
    inside, looks, routes = {loop.index, *loop.assigned}, _looks(loop), dict[Var, list[Stmt]]()
    for s in loop.nested:
        if s in looks:
            routes[s.target] = [s]  # type: ignore[union-attr]
        elif isinstance(s, Assign) and ops.is_op(integers.defined.get(s.target), *_ARITHMETIC):
            used = variables([s.value])
            if len(used) == 1 and used[0] in routes and is_integer(s.target.type):
                routes[s.target] = [*routes[used[0]], s]
    wanted: dict[Stmt, dict[Var, list[Stmt]]] = defaultdict(dict)
    within = (s for inner in loop.nested if isinstance(inner, For) for s in inner.nested)
    for array, row in filter(None, map(_row, within)):
        if row in routes and array not in inside and is_numeric_array(array.type) and array.type.layout == "C":
            wanted[routes[row][0]].setdefault(array, routes[row])
    return wanted


def _row(statement: Stmt) -> tuple[Any, Any] | None:
    """The array that a statement touches, and the first of the indices."""
    applied = ops.applied(statement)
    if isinstance(statement, Store):
        array, index = statement.array, statement.index
    elif applied and applied.op in (ops.LOAD, GATHER, *SCATTERS):
        array, *index = applied.args[applied.op is not ops.LOAD :]  # type: ignore[assignment]
        index = index[applied.op.writes :]
    else:
        return None
    return (array, index[0]) if len(index) > 1 and not isinstance(array, Const) else None


def _asking(look: Any, routes: dict[Var, list[Stmt]], loop: For) -> list[Stmt]:
    """It reads the table only within its bounds, even where the loop would end early."""
    b = Builder(look.at)
    if loop.backwards:
        ahead = b.scalar(ops.MAX, b.scalar(ops.SUB, loop.index, integer(_AHEAD)), integer(0), name="ahead")
    else:
        last = b.scalar(ops.SUB, b.extent(look.value.args[0], 0), ONE)
        ahead = b.scalar(ops.MIN, b.scalar(ops.ADD, b.cast(loop.index, INT), integer(_AHEAD)), last, name="ahead")
    own: dict[Var, Var] = {loop.index: ahead}
    for array, route in routes.items():
        new: list[Any] = [s for s in route if s.target not in own]  # type: ignore[union-attr]
        own |= {s.target: Var("", s.target.type, True) for s in new}
        b.statements += rename(new, own)
        b.apply(_PREFETCH, (array, own[route[-1].target]), NONE)  # type: ignore[union-attr]
    return [look, *b.statements]
