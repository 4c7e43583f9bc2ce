"""Fuses a product with the sum that takes it, where the user's `fastmath` allows.

    d_x = d_a * p + d_b * q    =>    d_x = fma(d_b, q, d_a * p)

A line that goes on to decide something is left as it is. So is the adjoint of a line without `fastmath`: two equal
products would no longer cancel, and an infinite partial would make much of what is left.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from numba import types

from s2s import runtime
from s2s.analysis.decisions import Decisions
from s2s.ir import ops
from s2s.ir.builder import Builder, constant, number
from s2s.ir.nodes import Apply, Assign, Atom, Const, Function, Stmt, Var
from s2s.ir.walk import map_blocks, reads, variables
from s2s.runtime.vector_type import Vector, element_type

_FMA, _EACH = ops.pure(runtime.fma), ops.pure(runtime.each)


def fuse_products(function: Function, decisions: Decisions) -> Function:
    """The products are left for the removal of dead code."""
    if not any("contract" in statement.at.fastmath for statement in function.nested):
        return function
    uses = Counter(var for statement in function.nested for var in reads(statement))
    uses.update(variables(function.results))

    def is_free(s: Any, *candidates: Any) -> bool:
        if not (isinstance(s, Assign) and ops.is_op(s.value, *candidates)):
            return False
        kind = element_type(s.target.type)
        alike = all(isinstance(arg, Const) or element_type(arg.type) is kind for arg in s.value.args)
        return alike and isinstance(kind, types.Float) and _may_round_otherwise(s, decisions)

    def block(statements: Any) -> list[Stmt]:
        b, products = Builder(), dict[Var, tuple[Atom, Atom, bool]]()  # the factors, and whether it is negated
        for s in statements:
            value: Any = ops.applied(s)
            if is_free(s, ops.MUL) and uses[s.target] == 1:
                products[s.target] = value.args[0], value.args[1], False
            elif is_free(s, ops.NEG) and value.args[0] in products and uses[s.target] == 1:
                x, y, negated = products[value.args[0]]
                products[s.target] = x, y, not negated
            elif is_free(s, ops.ADD, ops.SUB) and (sides := [k for k in (0, 1) if value.args[k] in products]):
                _fuse(b, s, sides[-1], *products[value.args[sides[-1]]])
                continue
            b.add(map_blocks(s, block))
        return b.statements

    return function.with_body(block(function.body))


def _may_round_otherwise(statement: Assign, decisions: Decisions) -> bool:
    at = statement.at
    return "contract" in at.fastmath and not (
        decisions.compared(statement) if at.is_adjoint else decisions.compares_any(at.span)
    )


def _fuse(b: Builder, total: Any, side: int, x: Atom, y: Atom, negated: bool) -> None:
    b.at, kind, subtracts = total.at, element_type(total.target.type), total.value.op is ops.SUB

    def signed(atom: Atom, minus: bool) -> Atom:
        if isinstance(atom, Const):
            atom = atom if atom.type is kind else number(atom.value, kind)
        return b.apply(ops.NEG, (atom,), atom.type) if minus else atom

    other = signed(total.value.args[1 - side], subtracts and side == 0)
    args = signed(x, negated != (subtracts and side == 1)), signed(y, False), other
    wide = isinstance(total.target.type, Vector)
    b.assign(total.target, Apply(_EACH, (constant(runtime.fma), *args)) if wide else Apply(_FMA, args))
