"""Fuses a sum with its reverse though its adjoint depends on the sum, by taking one for that and scaling afterwards.

    for i in range(n): total += f(x, i)             for i in range(n): total += f(x, i); d_x += df(x, i)
    return sqrt(total)                      =>      d_x *= 0.5 / sqrt(total)

The shadows must hold nothing else by then. A factor that is not finite would spread to elements that the loop never
reached, and a small or a large one could come too late to prevent an overflow or an underflow. So the result comes with
a flag that rejects it if the factor is extreme, or if anything that was scaled is not finite.
"""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import Any

from numba import types

from s2s.differentiate.facts import Facts
from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Apply, Assign, Atom, Block, For, Loop, Site, Stmt, Var, While
from s2s.ir.types import BOOL, FLOAT, is_array, is_complex, is_float, is_reference
from s2s.ir.walk import blocks, free_variables, outer_cells
from s2s.runtime.vector_math import UNARY

_SMALLEST = 1e-20  # factor
_LARGEST, _LARGEST_SINGLE = 1e20, 1e4  # before a large factor, an adjoint is nearer to underflow
_HEAVY = 40  # operations on floats, beside which a pass over the shadows costs little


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
    sums = [_scale(b, facts.d(var), factor, getattr(loop, "parallel", False)) for var in wholes]
    kinds = (getattr(var.type, "dtype", var.type) for var in (*wholes, *loop.assigned))
    largest = _LARGEST_SINGLE if any(kind in (types.float32, types.complex64) for kind in kinds) else _LARGEST

    def size(atom: Var) -> Atom:
        return b.cast(b.scalar(ops.pure(abs), atom), FLOAT)

    magnitude = size(factor)
    zero = b.scalar(ops.EQ, magnitude, number(0, FLOAT))
    fine = b.apply(ops.SELECT, (zero, zero, b.scalar(ops.LT, number(_SMALLEST, FLOAT), magnitude)), BOOL)
    for atom, limit in ((magnitude, largest), *((size(total), math.inf) for total in sums)):
        fine = b.apply(ops.SELECT, (fine, b.scalar(ops.LT, atom, number(limit, FLOAT)), fine), BOOL)
    b.assign(rejected, Apply(ops.NOT, (fine,)))
    return b.statements


def _scale(b: Builder, adjoint: Var, factor: Var, threads: bool) -> Var:
    """Gives the sum of what it has scaled, which is finite only if all of that is."""
    if not is_array(adjoint.type):
        return b.assign(adjoint, b.apply(ops.SCALE, (b.cast(factor, adjoint.type), adjoint), adjoint.type))
    kind, order = adjoint.type.dtype, -1 if adjoint.type.layout == "F" else 1
    total = b.assign(Var("checksum", kind), number(0, kind))
    with ExitStack() as nest:
        loops = (b.loop(n, parallel=threads and k == 0) for k, n in enumerate(b.shape(adjoint)[::order]))
        index = list(map(nest.enter_context, loops))[::order]
        value = b.apply(ops.SCALE, (b.cast(factor, kind), b.load(adjoint, index)), kind)
        b.store(adjoint, index, value)
        b.assign(total, Apply(ops.ADD, (total, value)))
    return total


def _work(statement: Assign) -> int:
    applied = ops.applied(statement)
    return 0 if applied is None else _HEAVY if applied.op.target in UNARY else 1


def _depth(block: Block) -> int:
    return max((isinstance(s, (For, While)) + _depth(inner) for s in block for inner in blocks(s)), default=0)
