"""Fuses a loop with a later one that uses what it writes, so that an element is used while it is still in cache.

    for i in range(n): y[i] = f(x[i])               for i in range(max(n, m)):
    for i in range(m): total += y[i]       =>           if i < n: y[i] = f(x[i])
                                                        if i < m: total += y[i]

The tests are left out where the two lengths are known to be equal. If either loop is parallel, so is the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.interleaving import Interleaving, only_adds
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder
from s2s.ir.nodes import Block, Call, For, Function, If, Stmt, Store, Var
from s2s.ir.walk import assignments, map_blocks, reads, rename, rewrite, walk

LENGTHS_DIFFER = "the loops that are fused here may differ in length"

_FARTHEST = 60  # statements between two loops, which keeps the pass linear
_LARGEST = 600  # statements in a fused loop
_SHAPE_CHECKS = {ops.COMMON_EXTENT, ops.CHECK_EXTENT, ops.CHECK_SIZE}


@dataclass(frozen=True)
class _Uses:
    """The variables and the classes of memory that a statement touches, with all that is nested in it."""

    read: set[Any]
    written: set[Any]
    failures: set[Any]
    external: bool
    visible: bool  # whether it writes memory of the user's that the caller can see

    def conflicts(self, later: _Uses) -> bool:
        pairs = (self.written, later.read), (self.written, later.written), (self.read, later.written)
        if not all(mine.isdisjoint(theirs) for mine, theirs in pairs):
            return True
        if self.external or later.external:
            return all(side.external or side.failures or side.visible for side in (self, later))
        return self.must_fail_before(later)

    def must_fail_before(self, later: _Uses) -> bool:
        if later.failures <= _SHAPE_CHECKS and not later.visible:
            return False
        return bool(self.failures and (later.visible or len(self.failures | later.failures) > 1))


def fuse_loops(function: Function, effects: Effects) -> Function:
    """One round: a fused loop is not fused again, since the analyses know nothing of it yet."""
    if function.boundscheck or sum(isinstance(statement, For) for statement in walk(function.body)) < 2:
        return function
    fuser = _Fuser(Interleaving(function, effects))
    body = fuser.block(function.body)
    return replace(function, body=body) if fuser.fused else function


class _Fuser:
    def __init__(self, facts: Interleaving) -> None:
        self.facts, self.fused = facts, set[Stmt]()
        self._uses: dict[Stmt, _Uses] = {}
        self._outside = set(map(facts.aliases.find, facts.function.params))

    def block(self, block: Block) -> Block:
        out: list[Stmt] = []
        for statement in block:
            earlier = range(len(out) - 1, max(len(out) - _FARTHEST, 0) - 1, -1) if isinstance(statement, For) else ()
            for k in earlier:
                if (joined := self._joined(out[k], out[k + 1 :], statement)) is not None:
                    out[k:] = joined
                    break
            else:
                out.append(statement)
        return tuple(s if s in self.fused else map_blocks(s, self.block) for s in out)

    def uses(self, statement: Stmt) -> _Uses:
        if statement not in self._uses:
            facts, inside = self.facts, list(walk([statement]))
            effects = [(s, facts.effects.of(s)) for s in inside]
            memory = [(s, facts.aliases.find(var)) for s, effect in effects for var in effect.writes]
            self._uses[statement] = _Uses(
                {var for s in inside for var in reads(s)}
                | {(facts.aliases.find(v),) for _, e in effects for v in e.reads},
                {*assignments([statement]), *((root,) for _, root in memory)},
                facts.failures([statement]),
                any(effect.external for _, effect in effects),
                any(root in self._outside and not s.at.derived for s, root in memory),
            )
        return self._uses[statement]

    def _joined(self, first: Any, between: Sequence[Stmt], second: Any) -> list[Stmt] | None:
        if not isinstance(first, For) or first in self.fused or not self._match(first, second):
            return None
        above, below = list[Stmt](), list[Stmt]()
        for statement in between:
            stuck = any(self.uses(other).conflicts(self.uses(statement)) for other in (first, *below))
            if stuck and self.uses(statement).conflicts(self.uses(second)):
                return None
            (below if stuck else above).append(statement)
        bodies = self._bodies(first, second)
        if bodies is None:
            return None
        b, stop = Builder(first.at), first.stop
        if not self._covers(first.stop, second.stop):
            stop = second.stop if self._covers(second.stop, first.stop) else b.scalar(ops.MAX, first.stop, second.stop)
        b.at = replace(first.at, note=LENGTHS_DIFFER)
        with b.nested() as body:
            for loop, own in zip((first, second), bodies, strict=True):
                if self._covers(loop.stop, stop):
                    body += own
                else:
                    b.add(If(b.scalar(ops.LT, first.index, loop.stop), own, (), loop.at))
        fused = replace(first, stop=stop, body=tuple(body), parallel=first.parallel or second.parallel, backwards=False)
        self.fused.add(fused)
        return [*above, *b.statements, fused, *below]

    def _match(self, first: For, second: For) -> bool:
        polynomial = self.facts.integers.polynomial
        if first.step != ONE or second.step != ONE or polynomial(first.start) != polynomial(second.start):
            return False
        a, b = self.uses(first), self.uses(second)
        met = a.written & (b.read | b.written)
        if not met or any(isinstance(item, Var) for item in met | (a.read & b.written)) or a.external or b.external:
            return False
        small = sum(1 for _ in walk([first, second])) <= _LARGEST
        return small and not a.must_fail_before(b) and len(a.failures | b.failures) < 2

    def _covers(self, stop: Any, other: Any) -> bool:
        """Whether `stop` is never below `other`."""
        integers = self.facts.integers
        value: Any = integers.defined.get(stop)
        if integers.polynomial(stop) == integers.polynomial(other):
            return True
        return ops.is_op(value, ops.MAX) and any(self._covers(arg, other) for arg in value.args)

    def _bodies(self, first: For, second: For) -> tuple[Block, Block] | None:
        """The two bodies over one counter, if each element that both touch belongs to one iteration."""
        facts, loops = self.facts, (first, second)
        if not all(facts.carries_only_sums(loop) if loop.parallel else facts.is_free(loop) for loop in loops):
            return None
        footprint = facts.footprint(replace(first, body=first.body + second.body, parallel=False))
        footprint.inside.add(second.index)
        footprint.twins[second.index] = first.index
        in_first, threaded = set(walk(first.body)), first.parallel or second.parallel
        contended, passes_data = set[Stmt](), False
        for group in facts.shared(footprint):
            sides = {access.statement in in_first for access in group}
            if footprint.reach(group) == 0:
                passes_data |= len(sides) == 2
            elif only_adds(group):
                contended.update(access.statement for access in group)
            elif len(sides) == 2:
                return None
        if not passes_data or (threaded and any(map(_launches, loops))):
            return None

        def guard(statement: Any) -> list[Stmt] | None:
            return (
                [replace(statement, atomic=True)] if isinstance(statement, Store) and statement in contended else None
            )

        one, two = (rewrite(loop.body, guard) if threaded else loop.body for loop in loops)
        return one, rename(two, {second.index: first.index})


def _launches(loop: For) -> bool:
    """Whether a serial loop may start threads of its own."""
    return not loop.parallel and any(isinstance(s, Call) or getattr(s, "parallel", False) for s in walk(loop.body))
