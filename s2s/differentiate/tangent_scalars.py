"""The tangent of one scalar operation, from the table of partials.

    y = sin(x) * x          d_y = d_x * cos(x) * x + d_x * sin(x)
    y = w * sqrt(x)         d_y = product(product(d_x, 0.5 / sqrt(x)), w)

`product` is zero where either factor is. A zero tangent must add zero, and so must a zero partial: in reverse mode
it would make the adjoint zero before that met the singular point.
"""

from __future__ import annotations

import cmath
import functools
from typing import Any

from s2s.differentiate.statements import projected
from s2s.differentiate.tangent_facts import TangentFacts
from s2s.ir import ops
from s2s.ir.builder import Builder, scalar_result
from s2s.ir.nodes import Apply, Atom, Const, Var
from s2s.rules.operations import is_antilinear, partials


def scalar_tangents(b: Builder, target: Var, value: Apply, facts: TangentFacts) -> None:
    """Assign the tangent of `target = value` in each direction."""
    op, args, d, kind = value.op, value.args, facts.d, target.type
    if op in (ops.SELECT, ops.PICK):
        for k in range(facts.directions):
            b.assign(d(target, k), Apply(op, (args[0], *(b.cast(d(arg, k, kind), kind) for arg in args[1:]))))
        return
    wanted = list(map(facts.active, args))
    found: Any = partials(b, target, value, wanted) if any(wanted) else []
    for k in range(facts.directions):
        terms = [
            b.scalar(ops.CONJUGATE, d(operand, k))
            if is_antilinear(op)
            else _times(b, d(operand, k), partial, plain=product is ops.SCALE_REGULAR and facts.is_finite(operand))
            for operand, product, partial in found
        ]
        total = functools.reduce(lambda x, y: b.scalar(ops.ADD, x, y), terms) if terms else d(Const(0, kind), k)
        b.assign(d(target, k), projected(b, total, kind))


def _times(b: Builder, tangent: Atom, partial: Atom, plain: bool) -> Atom:
    if isinstance(partial, Const):
        plain = partial.value != 0 and cmath.isfinite(partial.value)
    kind = scalar_result(ops.MUL.target, tangent.type, partial.type)
    return b.apply(ops.MUL if plain else ops.PRODUCT, (tangent, partial), kind)
