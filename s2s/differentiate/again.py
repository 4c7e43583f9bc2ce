"""Makes generated code fit for the adjoint transform, which is written for the forms that users write.

    for i in backwards(range(n)):          for i in range(n - 1, -1, -1):
        t = take(d_a, i)            =>         t = d_a[i]; d_a[i] = 0.0
        d_x[i] += t * p                        d_x[i] += product(t, p)

A guarded product has an infinite partial where it hides one, and only a zero further up stops that. So in a program
that has a guard, the products of derivative code are all guarded, on both sides.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, number
from s2s.ir.nodes import Apply, Assign, Call, For, Function, Program, Site, Stmt, Symbol, Var
from s2s.ir.types import is_float
from s2s.ir.walk import reachable, rewrite, walk
from s2s.optimize.simplify import simplify


def as_source(program: Program, keep_takes: bool = False) -> Program:
    """A kernel must `keep_takes`, since it cannot run on one thread."""
    statements = [statement for function in program.values() for statement in walk(function.body)]
    if not any(statement.at.derived for statement in statements):
        return program
    guarded = any(ops.is_op(ops.applied(statement), ops.SCALE, ops.PRODUCT) for statement in statements)
    taking = {symbol for symbol in program if any(_takes(f.body) for f in reachable(program, [symbol]).values())}
    return simplify({symbol: _plain(function, guarded, taking, keep_takes) for symbol, function in program.items()})


def _takes(block: Any) -> bool:
    return any(ops.is_op(ops.applied(statement), ops.TAKE) for statement in walk(block))


def _plain(function: Function, guarded: bool, taking: set[Symbol], keep_takes: bool) -> Function:
    contested = {  # which thread takes an element is not on record, so one thread runs such a loop
        loop.index
        for loop in walk(function.body)
        if isinstance(loop, For) and loop.parallel
        if _takes(loop.body) or any(isinstance(s, Call) and s.function in taking for s in walk(loop.body))
    }

    def change(statement: Any) -> list[Stmt]:
        b, applied = Builder(Site(statement.at.span)), ops.applied(statement)
        if isinstance(statement, For):
            _loop(b, replace(statement, parallel=statement.parallel and statement.index not in contested))
        elif applied and applied.op is ops.TAKE and not keep_takes:
            b.assign(statement.target, Apply(ops.LOAD, applied.args))
            b.store(applied.args[0], applied.args[1:], number(0, statement.target.type))
        elif applied and applied.op is ops.FILL:
            with contextlib.ExitStack() as nest:
                index = [nest.enter_context(b.loop(n)) for n in b.shape(applied.args[0])]
                b.store(applied.args[0], index, b.cast(applied.args[1], applied.args[0].type.dtype))
        elif applied and guarded and statement.at.derived and _is_product_of_floats(applied):
            b.add(Assign(statement.target, Apply(ops.PRODUCT, applied.args), b.at))
        else:
            b.add(replace(statement, at=b.at))
        return b.statements

    return replace(function, body=rewrite(function.body, change))


def _is_product_of_floats(applied: Apply) -> bool:
    return applied.op is ops.MUL and all(isinstance(arg, Var) and is_float(arg.type) for arg in applied.args)


def _loop(b: Builder, loop: For) -> None:
    if not loop.backwards or loop.parallel:
        b.add(replace(loop, at=b.at, label=None, backwards=False))
        return
    trips = b.trips(loop)
    last = b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, b.scalar(ops.SUB, trips, ONE), loop.step))
    stop, step = b.scalar(ops.SUB, loop.start, loop.step), b.scalar(ops.NEG, loop.step)
    b.add(replace(loop, start=last, stop=stop, step=step, at=b.at, label=None, backwards=False))
