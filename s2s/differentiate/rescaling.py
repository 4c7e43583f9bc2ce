"""Fuses a sum with its reverse though its adjoint depends on the sum, by taking one for that and scaling afterwards.

    for i in range(n): total += f(x, i)             for i in range(n): total += f(x, i); d_x += df(x, i)
    return sqrt(total)                      =>      d_x *= 0.5 / sqrt(total)

The shadows must hold nothing else by then. A factor that is not finite would spread to elements that the loop never
reached, and an extreme one could come too late to prevent an overflow, so the result comes with a flag that rejects it.
"""

from __future__ import annotations

import math
import operator
from contextlib import ExitStack
from typing import Any

import numpy as np

from s2s.differentiate.facts import Facts
from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Apply, Assign, Block, For, Loop, Site, Stmt, Var, While
from s2s.ir.types import BOOL, FLOAT, is_array, is_complex, is_float, is_reference
from s2s.ir.walk import blocks, free_variables, outer_cells

_WIDEST = 1e20  # factor, and one over the narrowest
_HEAVY = 40  # operations on floats, beside which a pass over the shadows costs little
_ELEMENTARY = [getattr(module, name) for module in (math, np) for name in ("exp", "log", "log1p", "tanh", "sin", "cos")]


def worth_rescaling(loop: Loop, facts: Facts) -> list[Var] | None:
    """The active scalars and the whole arrays that the loop reads, if their adjoints are cheap to scale."""
    cells = outer_cells(loop.body, facts.counts)
    sums = [cell for cell in cells if facts.active(cell)]
    if len(sums) != 1 or is_complex(sums[0].type):
        return None
    used = [var for var in free_variables([loop]) if var in facts.activity and var not in cells]
    wholes: list[Any] = [*dict.fromkeys(facts.aliases.origin.get(v) if is_reference(v.type) else v for v in used)]
    if None in wholes or not all(facts.active(var) and var not in facts.cells for var in wholes):
        return None
    arrays = [var for var in wholes if is_array(var.type)]
    if any(facts.travels_forward(array) or array.type.layout == "A" for array in arrays):
        return None
    inside = facts.footprint(loop).inside
    indices = (atom for access in facts.footprint(loop).accesses if access.root in used for atom in access.index)
    few = all(atom is not None and atom not in inside for atom in indices)
    heavy = sum(_work(s) for s in loop.nested if isinstance(s, Assign) and is_float(s.target.type))
    deep = _depth((loop,)) > max((array.type.ndim for array in arrays), default=0)
    return wholes if few or deep or heavy >= _HEAVY else None


def rescaled(wholes: list[Var], factor: Var, rejected: Var, loop: Loop, facts: Facts) -> list[Stmt]:
    """Scales the adjoints, and sets the flag."""
    b = Builder(Site(loop.at.span, derived=True, loose=True))

    def scaled(adjoint: Var) -> Any:
        kind = adjoint.type
        return b.apply(ops.SCALE, (b.cast(factor, kind), adjoint), kind)

    for var in wholes:
        adjoint = facts.d(var)
        if not is_array(var.type):
            b.assign(adjoint, scaled(adjoint))
            continue
        order, threads = -1 if var.type.layout == "F" else 1, getattr(loop, "parallel", False)
        with ExitStack() as nest:
            loops = (b.loop(n, parallel=threads and k == 0) for k, n in enumerate(b.shape(adjoint)[::order]))
            index = list(map(nest.enter_context, loops))[::order]
            b.store(adjoint, index, scaled(b.load(adjoint, index)))
    size, less = b.scalar(ops.pure(abs), b.cast(factor, FLOAT)), ops.pure(operator.lt)
    above = b.scalar(less, number(1 / _WIDEST, FLOAT), size)
    moderate = b.apply(ops.SELECT, (above, b.scalar(less, size, number(_WIDEST, FLOAT)), above), BOOL)
    zero = b.scalar(ops.EQ, size, number(0, FLOAT))
    b.assign(rejected, Apply(ops.NOT, (b.apply(ops.SELECT, (zero, zero, moderate), BOOL),)))
    return b.statements


def _work(statement: Assign) -> int:
    applied = ops.applied(statement)
    return 0 if applied is None else _HEAVY if applied.op.target in _ELEMENTARY else 1


def _depth(block: Block) -> int:
    return max((isinstance(s, (For, While)) + _depth(inner) for s in block for inner in blocks(s)), default=0)
