"""Skips the reverse code whose adjoints a branch has left zero, as beyond a cut-off or away from a minimum.

if r < cut: d_r = ...               if r < cut:
else: d_r = 0.0             =>          d_r = ...
d_x[j] += d_r * dx                      d_x[j] += d_r * dx
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from s2s.analysis.accumulators import Accumulator, carried
from s2s.analysis.effects import NO_EFFECT, Effect, Effects
from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Apply, Assign, Block, For, Function, If, Nest, Stmt, Store, Var, While
from s2s.ir.types import is_float
from s2s.ir.walk import assignments, free_variables, map_blocks, rename, rewrite, walk
from s2s.optimize.dead_code import needed

_MOST_COPIED = 16  # statements that must run all the same
_MOST_TRIED = 4  # branches in one block, which keeps the pass linear
_PASS_ON = (*ops.SCALES, ops.GUARDED, ops.PRODUCT, ops.NEG, ops.CAST, ops.CONJUGATE)


def skip_zero_adjoints(function: Function, effects: Effects) -> Function:
    if function.boundscheck or not any(isinstance(s, If) and _zeroes(s) for s in function.nested):
        return function
    counts = assignments(function.body)

    def visit(block: Block, in_loop: bool) -> Block:
        out = [map_blocks(s, lambda b, s=s: visit(b, in_loop or isinstance(s, (For, While)))) for s in block]  # type: ignore[misc]
        branches = [k for k, s in enumerate(out) if in_loop and isinstance(s, If) and _zeroes(s)]
        for k in reversed(branches[-_MOST_TRIED:]):
            if (sunk := _sunk(out[k], tuple(out[k + 1 :]), counts, effects)) is not None:
                out[k:] = [sunk]
        return tuple(out)

    return function.with_body(visit(function.body, False))


def skip_idle_loops(function: Function) -> Function:
    """An inner loop that only adds multiples of an adjoint that a `max` or a `select` may have made zero."""
    if function.boundscheck:
        return function
    chosen = [s.target for s in function.nested if type(s) is Assign and _may_choose_zero(s)]
    counts = assignments(function.body) if chosen else Counter()

    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, For) or loop.parallel or loop.proceed is not None:
            return None
        cells, own = carried(loop, counts), assignments([loop])
        for zero in (var for var in free_variables([loop]) if var in chosen):
            zeros = {zero}
            left = walk(_given_zeros(loop.body, zeros, own, list(cells)))
            if all(map(_only_computes, left)) and all(_gains_nothing(kind, zeros) for kind in cells.values()):
                b = Builder(loop.at)
                b.add(If(b.scalar(ops.NE, zero, number(0, zero.type)), (loop,), (), loop.at))
                return b.statements
        return None

    return function.with_body(rewrite(function.body, change)) if chosen else function


def _may_choose_zero(s: Assign) -> bool:
    adjoint = s.at.is_adjoint and is_float(s.target.type)
    return adjoint and ops.is_op(s.value, ops.SELECT) and any(ops.is_literal(side, 0) for side in s.value.args[1:])


def _only_computes(statement: Stmt) -> bool:
    applied = ops.applied(statement)
    if applied is None:
        return isinstance(statement, (Assign, For, If))
    return not (applied.op.writes or applied.op.external or applied.op.raises)


def _gains_nothing(kind: Accumulator | None, zeros: set[Any]) -> bool:
    return kind is not None and kind.is_sum and all(not zeros.isdisjoint(step.value.args) for step in kind.steps)


def _zeroes(branch: If) -> dict[str, set[Var]]:
    """For each arm that only computes, the cells that it sets to zero."""
    arms = {"then": branch.then, "orelse": branch.orelse}
    plain: dict[str, Any] = {k: arm for k, arm in arms.items() if all(type(s) is Assign for s in arm)}
    found = {
        name: {s.target for s in arm if is_float(s.target.type) and ops.is_literal(s.value, 0)}
        for name, arm in plain.items()
    }
    return {name: cells for name, cells in found.items() if cells}


def _sunk(branch: Any, rest: Block, counts: Counter[Var], effects: Effects) -> If | None:
    """The branch with the rest of its block in one arm, and in the other what little remains of that."""
    own = assignments(rest)
    outer = [var for var, count in own.items() if counts[var] > count]
    stores = sum(isinstance(statement, Store) for statement in walk(rest))
    for arm, zeros in _zeroes(branch).items() if stores else ():
        left = needed(_given_zeros(rest, zeros - own.keys(), own, outer), outer, effects.of, _has_effect, lambda v: v)
        remaining = list(walk(left))
        if len(remaining) <= _MOST_COPIED and not any(isinstance(s, Nest) or effects.of(s).writes for s in remaining):
            left = rename(left, {var: var.fresh() for var in own.keys() - set(outer)})
            counts.update(assignments(left))
            other = "then" if arm == "orelse" else "orelse"
            return replace(branch, **{arm: (*getattr(branch, arm), *left), other: (*getattr(branch, other), *rest)})
    return None


def _has_effect(statement: Stmt, effect: Effect) -> bool:
    return effect is not NO_EFFECT and bool(effect.writes or effect.external or effect.raises)


def _given_zeros(block: Block, zeros: set[Any], own: Counter[Var], outer: list[Var]) -> Block:
    def vanishes(statement: Assign) -> bool:
        value = statement.value
        if not isinstance(value, Apply):
            return value in zeros
        if not statement.at.is_adjoint:
            return False
        each = [arg in zeros for arg in value.args]
        if value.op in (ops.ADD, ops.SUB):
            return all(each)
        return any(each) if value.op is ops.MUL else value.op in _PASS_ON and each[0]

    def change(statement: Any) -> list[Stmt] | None:
        if isinstance(statement, Store):
            return [] if statement.add and statement.at.derived and statement.value in zeros else None
        if not (isinstance(statement, Assign) and is_float(statement.target.type) and vanishes(statement)):
            return None  # a vector has no constant to stand for it
        if own[statement.target] == 1 and statement.target not in outer:
            zeros.add(statement.target)
        if not isinstance(statement.value, Apply):  # a copy may be the user's, and their zero may have a sign
            return None
        return [replace(statement, value=number(0, statement.target.type))]

    return rewrite(block, change)
