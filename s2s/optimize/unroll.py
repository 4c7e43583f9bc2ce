"""Unrolls short loops of known length where that leaves an array with constant indices, so that it can become scalars.

v = np.zeros(2)                 v = np.zeros(2)
for k in range(2):        =>    v[0] += a[i, 0]
    v[k] += a[i, k]             v[1] += a[i, 1]
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import integer
from s2s.ir.nodes import Assign, Block, Const, For, Function, Stmt, Var, While
from s2s.ir.walk import blocks, map_blocks, reads, variables
from s2s.optimize.contraction import element_of

_MOST_TRIPS = 12
_MOST_ADDED = 400  # statements in one function, since each costs Numba time


def unroll_for_scalars(function: Function) -> Function:
    born: dict[Var, None] = {}
    indices: dict[Var, list[Any]] = defaultdict(list)

    def survey(block: Block, in_loop: bool) -> None:
        for statement in block:
            if in_loop and isinstance(statement, Assign) and ops.is_op(statement.value, ops.EMPTY, ops.ZEROS):
                born[statement.target] = None
            array, index = element_of(statement)
            for var in filter(born.__contains__, reads(statement)):
                indices[var] += variables(index) if var is array else [None]
            for inner in blocks(statement):
                survey(inner, in_loop or isinstance(statement, (For, While)))

    survey(function.body, False)
    if not born or function.boundscheck:
        return function
    integers, chosen = Integers(function.body), set[Var]()
    limit = size_unrolled(function.body, chosen) + _MOST_ADDED
    for array in born:
        if None not in indices[array]:
            counters = {var for atom in indices[array] for term in integers.polynomial(atom) for var in term}
            short = all(var in integers.loops and counts_of(integers.loops[var]) for var in counters)
            if short and not counters <= chosen and size_unrolled(function.body, chosen | counters) <= limit:
                chosen |= counters
    return replace(function, body=tuple(unrolled(function.body, chosen))) if chosen else function


def counts_of(loop: For) -> range | None:
    bounds = loop.start, loop.stop, loop.step
    if (
        loop.proceed is not None
        or loop.parallel
        or not all(isinstance(b, Const) for b in bounds)
        or not loop.step.value
    ):
        return None
    counts = range(*(int(bound.value) for bound in bounds))
    return counts[:: -1 if loop.backwards else 1] if len(counts) <= _MOST_TRIPS else None


def size_unrolled(block: Block, chosen: set[Var]) -> int:
    def copies(statement: Stmt) -> int:
        return len(counts_of(statement) or ()) if isinstance(statement, For) and statement.index in chosen else 1

    return sum(1 + copies(s) * sum(size_unrolled(inner, chosen) for inner in blocks(s)) for s in block)


def unrolled(block: Block, chosen: set[Var]) -> list[Stmt]:
    """The copies share their variables, until the function is next put in normal form."""
    out: list[Stmt] = []
    for statement in block:
        statement = map_blocks(statement, lambda inner: unrolled(inner, chosen))
        if isinstance(statement, For) and statement.index in chosen:
            for k in counts_of(statement) or ():
                out += [Assign(statement.index, integer(k), statement.at), *statement.body]
        else:
            out.append(statement)
    return out
