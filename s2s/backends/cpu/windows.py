"""Turns the adjoint of a sliding window inside out, so that it adds along whole rows.

    for j in range(n):                      for first in range(0, n, 1024):
        w = f(j)                                for j in the tile: w_row[j - first] = f(j)
        for k in range(m):          =>          for k in range(m):
            d_x[j + k] += w * h[k]                  for j in the tile: d_x[j + k] += w_row[j - first] * h[k]

As it stood, each vector would load elements that the one before has only just stored, and wait for them. The loop stays
as it is where the window is the longer of the two.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from s2s.analysis.accumulators import carried
from s2s.analysis.edges import counts_by_one
from s2s.analysis.effects import Effects
from s2s.analysis.interleaving import Interleaving
from s2s.backends.cpu.lanes.variation import Variation, variation
from s2s.backends.cpu.lanes.widths import is_innermost
from s2s.backends.cpu.splitting import LEFT_OVER, NO_LANES
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, integer
from s2s.ir.nodes import Assign, Block, For, Function, If, Stmt, Store, Var
from s2s.ir.types import INT, array_type
from s2s.ir.walk import COMPOUND, assignments, free_variables, map_blocks, reads, rename, walk, with_definitions

_TILE = integer(1024)  # its rows stay in the first-level cache
_LARGEST = 150  # statements in a loop that is copied
_REMADE = (ops.ADD, ops.SUB, ops.MUL)


def interchange_windows(function: Function, effects: Effects) -> Function:
    facts = functools.cache(lambda: Interleaving(function, effects))

    def visit(block: Block) -> list[Stmt]:
        out: list[Stmt] = []
        for s in block:
            if getattr(s, "label", None) is LEFT_OVER:
                out.append(s)
            elif isinstance(s, For) and _may_slide(loop := _nest_last(s)) and (turned := _two_ways(loop, facts())):
                out += turned
            else:
                out.append(map_blocks(s, visit))
        return out

    return function if function.boundscheck else function.with_body(visit(function.body))


def _nest_last(loop: For) -> For:
    """With the copies to cells that end its body put before the last inner loop, if that has no part in them."""
    end = len(loop.body)
    while end and isinstance(last := loop.body[end - 1], Assign) and isinstance(last.value, Var):
        end -= 1
    if not 0 < end < len(loop.body) or not isinstance(nest := loop.body[end - 1], For):
        return loop
    copies = loop.body[end:]
    before, after = ({var for s in walk(part) for var in reads(s)} for part in ([nest], copies))
    written = assignments(copies).keys()
    apart = written.isdisjoint(before) and assignments([nest]).keys().isdisjoint(after | written)
    return replace(loop, body=(*loop.body[: end - 1], *copies, nest)) if apart else loop


def _may_slide(loop: For) -> bool:
    """Whether it ends in a nest that only adds to shadows."""
    if not (loop.body and isinstance(loop.body[-1], For) and counts_by_one(loop) and len(loop.nested) <= _LARGEST):
        return False
    stores = [s for s in loop.body[-1].nested if isinstance(s, Store)]
    return bool(stores) and all(store.add and store.at.derived and not store.atomic for store in stores)


def _two_ways(loop: For, facts: Interleaving) -> list[Stmt] | None:
    window = _window(loop, facts)
    found = variation(replace(loop, backwards=False), facts) if window else None
    if window is None or found is None or found.arrays or found.tapes or not _can_sink(loop.body[-1:], found, facts):
        return None
    if not _only_adds(loop.body[-1], facts) or (turned := _Tiles(found, facts).statements()) is None:
        return None
    b = Builder(loop.at)
    b.add(If(b.scalar(ops.LT, b.trips(window), b.trips(loop)), turned, (loop,), loop.at))
    return b.statements


class _Tiles:
    def __init__(self, found: Variation, facts: Interleaving) -> None:
        self.found, self.loop = found, found.loop
        self.head, self.nest = found.loop.body[:-1], found.loop.body[-1:]
        self.first, self.stop = Var("first", INT), Var("stop", INT)
        self.rows: dict[Var, Var] = {}  # for each value that the head hands to the nest
        steady = (s for s in self.head if isinstance(s, Assign) and _keeps_its_value(s, self.loop, facts))
        self.remade = {s.target: s.value for s in steady if s.target.type is INT and ops.is_op(s.value, *_REMADE)}

    def statements(self) -> Block | None:
        loop, found, b, tile = self.loop, self.found, Builder(self.loop.at), Builder(self.loop.at)
        made = assignments(self.head).keys() - found.sums.keys()
        if not found.varying.issuperset(made & set(free_variables(self.nest))):
            return None
        for var in free_variables(with_definitions(self.nest, self.remade, loop.at)):
            if var in made:
                self.rows[var] = b.allocate(ops.EMPTY, array_type(var.type, 1), [_TILE], f"{var.name}_row")
        tile.assign(self.stop, tile.scalar(ops.MIN, tile.scalar(ops.ADD, self.first, _TILE), loop.stop))
        tile.statements += [self._saving(), *self._sunk(self.nest, ())]
        b.add(For(self.first, loop.start, loop.stop, _TILE, tuple(tile.statements), loop.at, label=NO_LANES))
        return self._with_own_names(b.statements)

    def _saving(self) -> Stmt:
        b = Builder(self.loop.at)
        b.statements += self.head
        place = b.scalar(ops.SUB, self.loop.index, self.first)
        for var, row in self.rows.items():
            b.store(row, [place], var)
        return self._over_tile(b)

    def _sunk(self, block: Block, pending: Block) -> list[Stmt]:
        """`pending` differs between the iterations of the outer loop, so it follows that loop inwards."""
        out: list[Stmt] = []
        for s in block:
            if isinstance(s, Assign) and self.found.varies(s):
                pending = (*pending, s)
            elif isinstance(s, For):
                body = [self._loading((*pending, *s.body))] if is_innermost(s) else self._sunk(s.body, pending)
                out.append(replace(s, body=tuple(body), label=NO_LANES))
            else:
                out.append(map_blocks(s, functools.partial(self._sunk, pending=pending)))
        return out

    def _loading(self, body: Block) -> Stmt:
        b = Builder(self.loop.at)
        place = b.scalar(ops.SUB, self.loop.index, self.first)
        for var, row in self.rows.items():
            b.assign(var, b.load(row, [place]))
        b.statements += with_definitions(body, self.remade, b.at)
        return self._over_tile(b)

    def _over_tile(self, b: Builder) -> Stmt:
        return self._with_own_names([For(self.loop.index, self.first, self.stop, ONE, tuple(b.statements), b.at)])[0]

    def _with_own_names(self, block: list[Stmt]) -> Block:
        return rename(block, {var: var.fresh() for var in assignments(block) if var not in self.found.sums})


def _keeps_its_value(statement: Assign, loop: For, facts: Interleaving) -> bool:
    """Whether it may be computed later in the iteration. It is not asked of memory."""
    return all(facts.counts[var] == 1 for var in (statement.target, *reads(statement)) if var in loop.assigned)


def _only_adds(nest: Stmt, facts: Interleaving) -> bool:
    """Whether it neither raises nor reads what it adds to."""
    effects = {s: facts.effects.of(s) for s in walk([nest]) if not isinstance(s, COMPOUND)}
    read = {var for s, effect in effects.items() if not isinstance(s, Store) for var in effect.reads}
    written = {var for effect in effects.values() for var in effect.writes}
    overlaps = any(facts.aliases.may_alias(a, b) for a in written for b in read)
    return not overlaps and not any(effect.raises for effect in effects.values())


def _window(loop: For, facts: Interleaving) -> For | None:
    """An innermost loop that moves an addition along the same contiguous axis as the outer one does."""
    inside, nest = assignments([loop]), loop.body[-1]
    for inner in walk([nest]):
        if isinstance(inner, For) and is_innermost(inner) and counts_by_one(inner):
            if inner.start in inside or inner.stop in inside:
                continue
            for store in (s for s in inner.nested if isinstance(s, Store) and s.index):
                terms = facts.integers.polynomial(store.index[0 if store.array.type.layout == "F" else -1])
                if terms.get(frozenset([loop.index])) == 1 and terms.get(frozenset([inner.index])) in (1, -1):
                    return inner
    return None


def _can_sink(block: Block, found: Variation, facts: Interleaving) -> bool:
    """Whether all iterations take one path down to the innermost loops, which hand on nothing but its sums."""

    def fits(s: Any) -> bool:
        if isinstance(s, Assign):
            return s.target not in found.varying or _keeps_its_value(s, found.loop, facts)
        if not isinstance(s, (For, If)) or found.varies(s) or getattr(s, "proceed", None) is not None:
            return False
        if isinstance(s, If):
            return _can_sink(s.then, found, facts) and _can_sink(s.orelse, found, facts)
        if not is_innermost(s):
            return carried(s, facts.counts).keys() <= found.sums.keys() and _can_sink(s.body, found, facts)
        sums = [found.sums.get(cell) for cell in found.joins[s]]
        return all(kind and all(step.at.derived for step in kind.steps) for kind in sums)

    return all(map(fits, block))
