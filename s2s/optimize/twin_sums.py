"""An adjoint that sums the same terms as another sum takes that one's result, as in a log-sum-exp.

total = 0.0                                 total = 0.0
for i in range(n):                          for i in range(n):
    total += e; d_top -= e          =>          total += e
                                            d_top -= total
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from s2s.analysis.accumulators import carried
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Assign, Block, For, Function, Stmt, Var
from s2s.ir.types import is_float
from s2s.ir.walk import assignments, map_blocks


def merge_twin_sums(function: Function) -> Function:
    """The result must be simplified."""
    counts = assignments(function.body)

    def block(old: Block) -> Iterator[Stmt]:
        zeros: set[Var] = set()
        for s in old:
            s = map_blocks(s, block)
            yield from _merged(s, zeros, counts) if isinstance(s, For) and zeros and not s.parallel else [s]
            zeros -= assignments([s]).keys()
            if isinstance(s, Assign) and is_float(s.target.type) and ops.is_literal(s.value, 0):
                zeros.add(s.target)

    return function.with_body(block(function.body))


def _merged(loop: For, zeros: set[Var], counts: Counter[Var]) -> list[Stmt]:
    steps = {cell: kind.steps[0] for cell, kind in carried(loop, counts).items() if kind and len(kind.steps) == 1}
    read = {s.target: s.value for s in loop.body if isinstance(s, Assign) and s.value in steps}
    kept = {(s.target, s.value) for s in loop.body if isinstance(s, Assign) and s.target in steps}
    plain = {
        cell: step
        for cell, step in steps.items()
        if ops.is_op(step.value, ops.ADD, ops.SUB) and read.get(step.value.args[0]) is cell
        if (cell, step.target) in kept and step.value.args[1].type is cell.type
    }
    leaders: dict[Any, Var] = {}
    b, changes = Builder(), dict[Stmt, Stmt]()
    for cell, step in sorted(plain.items(), key=lambda pair: pair[1].at.derived):
        before, term = step.value.args
        if term in leaders and step.at.is_adjoint:
            b.at, changes[step] = step.at, replace(step, value=before)
            alike = plain[leaders[term]].value.op is step.value.op
            b.assign(cell, b.scalar(ops.ADD if alike else ops.SUB, cell, leaders[term]))
        elif cell in zeros:
            leaders.setdefault(term, cell)
    return [replace(loop, body=tuple(changes.get(s, s) for s in loop.body)), *b.statements] if changes else [loop]
