"""Gives each iteration its own copy of a work array that it fills before it reads.

    work = np.empty(m)                          for i in range(n):
    for i in range(n):                  =>          work = np.empty(m)
        fill(work, x[i]); use(work)                 fill(work, x[i]); use(work)

The iterations then share nothing through it, so the loop can be fused with its reverse, or replayed. The back end
allocates the array once again.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from s2s.analysis.coverage import Coverage
from s2s.analysis.lasting import Lasting
from s2s.ir import ops
from s2s.ir.builder import ZERO, Builder
from s2s.ir.nodes import Apply, Assign, Block, For, Function, Loop, Stmt, While
from s2s.ir.types import NONE, is_array
from s2s.ir.walk import assignments, map_blocks, rename


def privatise_work_arrays(facts: Lasting) -> Function:
    """One round: an array moves into one loop. The result needs simplifying."""
    return facts.function.with_body(_block(facts.function.body, facts))


def _block(block: Block, facts: Lasting) -> list[Stmt]:
    chosen: dict[Any, list[Assign]] = defaultdict(list)
    for allocation, users in facts.temporaries(block).items():
        for loop in _self_contained(allocation, users, facts):
            chosen[loop].append(allocation)
    chosen = {loop: own for loop, own in chosen.items() if facts.can_replay(loop, [s.target for s in own])}
    b = Builder()
    for statement in block:
        if statement in chosen:
            _privatise(b, statement, chosen[statement], facts)
            continue
        if isinstance(statement, Assign) and any(statement in own for own in chosen.values()):
            b.statements += size_checks(statement, facts)
        b.add(map_blocks(statement, lambda inner: _block(inner, facts)))
    return b.statements


def size_checks(allocation: Assign, facts: Lasting) -> list[Stmt]:
    """What raises in place of an allocation that may go."""
    b = Builder(allocation.at)
    for extent in allocation.value.args[1:]:
        if not facts.integers.never_negative(extent) and extent not in facts.checked_sizes:
            b.apply(ops.CHECK_SIZE, (extent,), NONE)
    return b.statements


def _self_contained(allocation: Assign, users: list[Stmt], facts: Lasting) -> list[Loop]:
    """The loops among the last users in which nothing passes through the array to, from or between iterations."""
    array, aliases = allocation.target, facts.aliases
    others = [var for var in aliases.members[aliases.find(array)] if var is not array]
    if others:
        inside = assignments(s for user in users if isinstance(user, (For, While)) for s in user.body)
        if not all(is_array(var.type) and inside[var] == facts.counts[var] == 1 for var in others):
            return []
    coverage, found = Coverage(array, allocation.value.args[1:], facts.integers), list[Loop]()
    for loop in reversed(users):
        if not isinstance(loop, (For, While)) or getattr(loop, "parallel", False):
            break
        if not coverage.is_self_contained(loop.body):
            break
        if any(var is array or var in others for s in loop.nested for var in facts.effects.of(s).reads):
            found.append(loop)
    return found


def _privatise(b: Builder, loop: Any, allocations: list[Assign], facts: Lasting) -> None:
    own, inner = {made.target: made.target.fresh() for made in allocations}, Builder()
    for made in allocations:
        b.at = inner.at = made.at
        kind, *extents = made.value.args
        extents = [n if facts.integers.never_negative(n) else b.scalar(ops.MAX, n, ZERO) for n in extents]
        inner.assign(own[made.target], Apply(ops.EMPTY, (kind, *extents)))
    b.add(replace(loop, body=(*inner.statements, *rename(loop.body, own))))
