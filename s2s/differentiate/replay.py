"""Runs an iteration again just before reversing it, so that what it saves lives for that iteration only.

The second run is a ghost: it prints nothing, raises nothing and writes only to memory that the iteration allocates.
What it cannot get again, such as a random draw or a carried scalar, is saved if the loop's own body gives it. If a
nested block does, the loop is not replayed.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from typing import Any

from s2s.analysis.aliases import references
from s2s.analysis.effects import NO_EFFECT, Effect
from s2s.differentiate.recover import without_check
from s2s.differentiate.statements import Weaver
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, Call, Loop, Raise, Save, Stmt, Store, Var
from s2s.ir.types import Shelf, is_reference
from s2s.ir.walk import free_variables, outer_cells, reads, rewrite, targets, walk
from s2s.optimize.dead_code import needed
from s2s.runtime import TAPE


class Ghost:
    def __init__(self, loop: Loop, weaver: Weaver, restarted: Collection[Var] = ()) -> None:
        """The `restarted` cells are the ghost's own, where it runs the whole loop again from its start."""
        self.loop, self.weaver, self.facts = loop, weaver, weaver.facts
        self.outer_cells = set(outer_cells(loop.body, self.facts.counts)).difference(restarted)
        self.direct = set(loop.body)
        self.given: dict[Var, Stmt] = {}  # values that the forward sweep must hand over, if they are needed
        self.unrepeatable: set[Stmt] = set()

    def possible(self) -> bool:
        """No name may lead both to memory that outlives the iteration and to memory that it makes and writes."""
        facts, inside = self.facts, self.facts.footprint(self.loop).inside
        made = {facts.aliases.find(var) for var in inside & facts.may_be_new}
        changed = set(map(facts.aliases.find, facts.effects.written(self.loop.body)))
        mixed = any(not self._local(root) for root in made if root in changed or root in facts.activity)
        # A shelf, and its shadow, may no longer hold what this iteration saw. So no reverse sweep ever looks at one.
        shelves = any(isinstance(var.type, Shelf) for statement in walk(self.loop.body) for var in reads(statement))
        shelves = shelves or any(var.type == TAPE for s in walk(self.loop.body) for var in (*reads(s), *targets(s)))
        return not mixed and not shelves and not any(is_reference(cell.type) for cell in self.outer_cells)

    def __call__(self, forward: Iterable[Stmt]) -> Block:
        """The ghost of some forward code."""
        return rewrite(forward, self._haunt)

    def finish(self, body: Block) -> tuple[Block, list[Var]] | None:
        """The body without the forward code that its reverse does not need, and the values to hand over."""
        body = needed(body, (), self._effect, self._essential, self._memory)
        if not self.unrepeatable.isdisjoint(walk(body)):
            return None
        free = set(free_variables(body))
        return body, [var for var in self.given if var in free]

    def _local(self, memory: Var) -> bool:
        return self.facts.is_local(memory, self.loop)

    def _memory(self, var: Var) -> Hashable:
        return self.facts.aliases.find(var)

    def _haunt(self, statement: Any) -> list[Stmt] | None:
        primal = self.weaver.primal_call.get(statement, statement)
        if isinstance(statement, Raise) or (isinstance(statement, Store) and not self._local(statement.array)):
            return []
        if isinstance(statement, Assign) and statement.target in self.outer_cells:
            return []
        if not isinstance(statement, (Assign, Call)) or primal not in self.facts.overwrites.position:
            return None
        effect = self.facts.effects.of(primal)
        stale = any(not self._local(var) and self.facts.overwrites.after(primal, var) for var in effect.reads)
        carried = isinstance(statement, Assign) and statement.value in self.outer_cells
        if not (stale or carried or effect.external or not all(map(self._local, effect.writes))):
            return [without_check(statement)]
        replaceable = (
            primal is statement and not references(targets(statement)) and not any(map(self._local, effect.writes))
        )
        if primal in self.direct and replaceable:
            self.given.update(dict.fromkeys(targets(statement), statement))
            return []
        self.unrepeatable.add(statement)
        return None

    def _effect(self, statement: Stmt) -> Effect:
        statement = self.weaver.primal_call.get(statement, statement)
        if isinstance(statement, Call) and statement.at.derived:
            return NO_EFFECT
        effect = self.facts.effects.of(statement)
        return effect._replace(
            writes=tuple(var for var in effect.writes if var not in self.facts.primal_of and self._local(var))
        )

    def _essential(self, statement: Stmt, effect: Effect) -> bool:
        if isinstance(statement, Assign):
            return statement.target in self.facts.adjoints or ops.is_op(statement.value, ops.TAKE, ops.FILL)
        return isinstance(statement, Save) or (isinstance(statement, (Store, Call)) and statement.at.derived)
