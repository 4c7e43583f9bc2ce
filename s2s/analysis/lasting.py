"""Whether what a loop reads lasts until the reverse sweep, so that its iterations can run again there.

for i in range(n):
    for j in range(m):
        total += a[j] * b[i, j]        it can, unless a later line or the caller overwrites a or b
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any

from s2s.analysis.aliases import Aliases
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.analysis.overwrites import Overwrites
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, Loop, Stmt, Var
from s2s.ir.types import is_number
from s2s.ir.walk import reads, walk


class Lasting:
    """The facts about one function. Each is worked out when it is first asked for."""

    def __init__(self, aliases: Aliases, effects: Effects, overwritten: Collection[Var]) -> None:
        self.function, self.aliases, self.effects = aliases.function, aliases, effects
        self._overwritten = overwritten

    @cached_property
    def integers(self) -> Integers:
        return Integers(self.function.body)

    @cached_property
    def counts(self) -> Counter[Var]:
        return Counter(self.function.assigned)

    @cached_property
    def overwrites(self) -> Overwrites:
        return Overwrites(self.function, self.aliases, self.effects, self._overwritten)

    @cached_property
    def checked_sizes(self) -> set[Any]:
        """The extents that are checked on every path through the function."""
        return {a.args[0] for a in map(ops.applied, self.function.body) if a and a.op is ops.CHECK_SIZE}

    def temporaries(self, block: Block) -> dict[Assign, list[Stmt]]:
        """The allocations in a block of arrays that are no results, each with the statements that name its array."""
        made = {s.target: s for s in block if isinstance(s, Assign) and ops.is_op(s.value, ops.EMPTY, ops.ZEROS)}
        made = {var: s for var, s in made.items() if is_number(var.type.dtype) and var not in self.function.results}
        users: dict[Assign, list[Stmt]] = defaultdict(list)
        for statement in block if made else ():
            for array in dict.fromkeys(var for inner in walk([statement]) for var in reads(inner) if var in made):
                users[made[array]].append(statement)
        return users

    def is_local(self, memory: Var, inside: set[Var]) -> bool:
        return inside.issuperset(self.aliases.members[self.aliases.find(memory)])

    def can_replay(self, loop: Loop, private: Collection[Var] = ()) -> bool:
        """Supposing that each iteration made the `private` arrays. What the body itself loads can be handed over."""
        inside, direct = {*loop.assigned, *private}, set(loop.body)
        for statement in loop.nested:
            effect = self.effects.of(statement)
            if statement in direct and not effect.writes:
                continue
            outer = (var for var in effect.reads if not self.is_local(var, inside))
            if effect.external or any(self.overwrites.after(statement, var) for var in outer):
                return False
        return True
