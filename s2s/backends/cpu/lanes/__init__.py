"""Runs the iterations of a loop as vector lanes, where LLVM would leave it scalar.

That takes in outer loops, whose inner recurrences then become vector ones, and loops that branch, check a divisor,
scatter, or call `exp` or `sin`. In each nest the loop is chosen by an estimate of the time that it saves.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.interleaving import Interleaving
from s2s.backends.cpu.elementary import Elementary
from s2s.backends.cpu.lanes import costs
from s2s.backends.cpu.lanes.plans import plan
from s2s.backends.cpu.lanes.variation import Variation, trips
from s2s.backends.cpu.lanes.widths import is_innermost, widths
from s2s.backends.cpu.splitting import LEFT_OVER
from s2s.backends.cpu.sums import Sums
from s2s.ir import ops
from s2s.ir.builder import ONE
from s2s.ir.nodes import Assign, Block, For, Function, If, Stmt, Store, Var, While
from s2s.ir.types import BOOL
from s2s.ir.walk import map_blocks, outermost_loops, walk

_WORTHWHILE = 0.8  # of the time that it would take otherwise
_MODEST = 0.45
_RECURRENCE = 2.0  # how much slower an innermost loop is when each iteration waits for the last
_FEW_COORDINATES = 2.5  # a loop within one over pairs is mostly too short to gain what its price supposes
_LLVM_SPEED_UP = 3.0
_LARGEST = 1500  # statements in a loop
_LARGEST_COPIED = 80


class Lanes:
    """The choice of loops in one function. With `eager`, the outermost that can be, whatever it costs."""

    def __init__(self, function: Function, effects: Effects, elementary: Elementary, sums: Sums, eager: bool) -> None:
        self.facts, self.elementary, self.sums, self.eager = Interleaving(function, effects), elementary, sums, eager
        self.chosen: dict[Var, Variation] = {}  # by their counters
        self._modest: set[Var] = set()  # those that gain so little that a vector half full would lose
        for loop in outermost_loops(function.body) if not function.boundscheck else ():
            self._price(loop, loop)

    def apply(self, function: Function, effects: Effects) -> Function:
        """To the function as it is now, with the same counters."""
        facts = Interleaving(function, effects)

        def visit(block: Block, nested: bool) -> list[Stmt]:
            out: list[Stmt] = []
            for s in block:
                if isinstance(s, For) and s.index in self.chosen and (way := plan(s, facts)):
                    scalar_rest = s.index in self._modest or (nested and self._may_be_short(way.found))
                    out += way.statements(nested, scalar_rest)
                else:
                    out.append(map_blocks(s, lambda inner, s=s: visit(inner, nested or not isinstance(s, If))))  # type: ignore[misc]
            return out

        return replace(function, body=tuple(visit(function.body, False)))

    def _may_be_short(self, found: Variation) -> bool:
        """Whether the loop is so light that masks would cost more than they save, if it has only a few iterations."""
        inside = list(walk(found.loop.body))
        heavy = any(isinstance(s, (For, While)) or self.elementary.is_ours(s) for s in inside)
        return len(inside) <= _LARGEST_COPIED and not heavy and not found.arrays

    def _price(self, statement: Any, loop: For | While) -> float:
        """The time of a statement, with the best choice of loops within it."""
        if isinstance(statement, If):
            return costs.branch_price(statement, loop, lambda inner: self._price(inner, loop))
        if not isinstance(statement, (For, While)):
            return costs.scalar_price(statement)
        if getattr(statement, "label", None) is LEFT_OVER:
            return 0
        inside = list(walk(statement.body))
        price = trips(statement) * (
            1 + costs.block_price(statement, statement.body, lambda s: self._price(s, statement))
        )
        if not isinstance(statement, For) or len(inside) > _LARGEST:
            return price
        way, innermost = plan(statement, self.facts), is_innermost(statement)
        found = way.found if way else None
        if found is None or not all(self.sums.may_reorder(s) for kind in found.sums.values() for s in kind.steps):
            return price * (_RECURRENCE if innermost else 1)
        if innermost and self._suits_llvm(found, inside) and not self.eager:
            return price / _LLVM_SPEED_UP if trips(statement) >= 8 else price
        lanes = widths(found, nested=statement is not loop)[-1]
        steps = partial(self._step, loop=statement)
        wide = costs.VectorPrices(found, lanes, steps, self.elementary.can_inline).total()
        doubt = 1 if all(map(is_innermost, found.triangles)) else _FEW_COORDINATES
        if wide > _WORTHWHILE * doubt * price and not self.eager:
            return price
        displaced = [self.chosen.pop(inner.index, None) for inner in inside if isinstance(inner, For)]
        if wide > _MODEST * price and not (self.eager or any(displaced) or found.has_scratch):
            self._modest.add(statement.index)
        self.chosen[statement.index] = found
        return wide

    def _step(self, atom: Var, loop: For, broadcasts: bool = True) -> int | None:
        """How far an index moves in one iteration. A broadcast's is nearly always 1."""
        integers = self.facts.integers
        terms = [(term, k) for term, k in integers.polynomial(atom).items() if loop.index in term]
        plain = len(terms) == 1 and all(var is loop.index or (broadcasts and var.type is BOOL) for var in terms[0][0])
        return terms[0][1] if plain and loop.step == ONE else None

    def _suits_llvm(self, found: Variation, inside: list[Stmt]) -> bool:
        """LLVM checks every store against every other array at run time, and gives up at a call or an exit."""
        if sum(isinstance(statement, Store) for statement in inside) > 1 or found.arrays:
            return False
        for statement in filter(found.varies, inside):
            applied = ops.applied(statement)
            if isinstance(statement, Store) or ops.is_op(applied, ops.LOAD):
                index = statement.index if isinstance(statement, Store) else applied.args[1:]  # type: ignore[union-attr]
                moving = [atom for atom in index if atom in found.varying]
                if len(moving) != 1 or self._step(moving[0], found.loop, False) != 1:
                    return False
            elif not isinstance(statement, Assign) or ops.is_op(applied, ops.NONZERO):
                return False
            elif costs.scalar_price(statement) >= costs.LIBRARY_CALL:
                return False
        return True
