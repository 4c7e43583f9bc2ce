"""Leaves parallel loops in one simple form: their iterations are independent, apart from sums.

A loop that has another reduction, or asks which thread it is on, gets one iteration for each thread:

    for i in prange(n):         for thread in prange(threads):
        p *= a[i]         =>        for i in range(chunk_start(thread), chunk_start(thread + 1)):
                                        ...
                                    parts[thread] = part

A loop that carries anything else is no parallel loop, and runs in order.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from s2s.analysis.accumulators import Accumulator, carried
from s2s.analysis.effects import Effects
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, number
from s2s.ir.nodes import Assign, Call, For, Function, Program, Stmt, Symbol, Var
from s2s.ir.types import INT, array_type
from s2s.ir.walk import assignments, rename, rewrite, walk


def settle_parallel_loops(program: Program) -> dict[Symbol, Function]:
    effects = Effects(program)
    return {symbol: _settle(function, effects) for symbol, function in program.items()}


def _asks_thread(statement: Stmt) -> bool:
    return ops.is_op(ops.applied(statement), ops.THREAD_ID)


def _settle(function: Function, effects: Effects) -> Function:
    if not any(isinstance(s, For) and s.parallel for s in walk(function.body)):
        return function
    counts = assignments(function.body)

    def change(loop: Any) -> list[Stmt] | None:
        if not (isinstance(loop, For) and loop.parallel):
            return None
        cells, inside = carried(loop, counts), list(walk(loop.body))
        if None in cells.values() or any(
            isinstance(s, Call) and effects.behaviour[s.function].reads_thread_id for s in inside
        ):
            return [replace(loop, parallel=False)]
        others = {cell: kind for cell, kind in cells.items() if kind and not kind.is_sum}
        return _by_thread(loop, others) if others or any(map(_asks_thread, inside)) else None

    return replace(function, body=rewrite(function.body, change))


def _by_thread(loop: For, reductions: dict[Var, Accumulator]) -> list[Stmt]:
    b = Builder(loop.at)
    threads = b.apply(ops.THREAD_COUNT, (), INT, "threads")
    trips = b.trips(loop)
    parts = {
        cell: b.allocate(ops.EMPTY, array_type(cell.type, 1), [threads], f"{cell.name}_parts") for cell in reductions
    }
    own = {cell: cell.fresh() for cell in reductions}
    first = {cell: b.assign(cell.fresh(), cell) for cell in reductions}
    with b.loop(threads, "thread", parallel=True) as thread:
        for cell, kind in reductions.items():
            b.assign(own[cell], number(1, cell.type) if kind.combine is operator.mul else first[cell])
        low, high = (
            b.apply(ops.CHUNK_START, (k, threads, trips), INT) for k in (thread, b.scalar(ops.ADD, thread, ONE))
        )
        with b.loop(high, loop.index.name, start=low) as position:
            b.assign(loop.index, b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, position, loop.step)))
            body = rewrite(loop.body, lambda s: [Assign(s.target, thread, s.at)] if _asks_thread(s) else None)
            b.statements += rename(body, own)
        for cell in reductions:
            b.store(parts[cell], [thread], own[cell])
    with b.loop(threads, "thread") as thread:
        for cell, kind in reductions.items():
            b.assign(cell, b.cast(b.scalar(ops.pure(kind.combine), cell, b.load(parts[cell], [thread])), cell.type))
    return b.statements
