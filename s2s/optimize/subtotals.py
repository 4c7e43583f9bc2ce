"""Gives each sum of a parallel loop one step, for source that leaves its `prange` to Numba, which often refuses two.

for i in prange(n):             for i in prange(n):
    total += a[i]                   total_part = a[i]
    if c: total -= b[i]   =>        if c: total_part -= b[i]
                                    total += total_part
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.accumulators import carried
from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import For, Function, Stmt, Var
from s2s.ir.walk import assignments, rename, rewrite_nests


def add_subtotals(function: Function) -> Function:
    def change(loop: Any) -> list[Stmt] | None:
        if not (isinstance(loop, For) and loop.parallel):
            return None
        sums = carried(loop, assignments(function.body))
        steps = {cell: kind.steps for cell, kind in sums.items() if kind and kind.is_sum and len(kind.steps) > 1}
        if not steps:
            return None
        b, parts = Builder(loop.at), {cell: Var(f"{cell.name or 'sum'}_part", cell.type) for cell in steps}
        names = {s.target: parts[cell].fresh() for cell in steps for s in steps[cell]} | parts
        for cell, part in parts.items():
            b.at = steps[cell][0].at
            b.assign(part, number(0, cell.type))
        b.statements += rename(loop.body, names)
        for cell, part in parts.items():
            b.at = steps[cell][-1].at
            b.assign(cell, b.cast(b.scalar(ops.ADD, cell, part), cell.type))
        return [replace(loop, body=tuple(b.statements))]

    return function.with_body(rewrite_nests(function.body, change))
