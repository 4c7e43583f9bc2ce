"""Finds the adjoint of a sum before the loop that adds it up, so that every term of a loss can fuse with its reverse.

    for i in range(n): a += f(x[i])                 d_a = weight
    for i in range(m): b += g(x[i])         =>      for i in range(n): a += f(x[i]); d_x[i] += d_a * df(x[i])
    return weight * a + b                           ...

The reverse of such a loop only adds to adjoints and shadows, so it may run ahead of those that follow it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from s2s.analysis.accumulators import carried
from s2s.differentiate.facts import Facts
from s2s.differentiate.recover import Recovery, slice_for, without_check
from s2s.differentiate.statements import Woven
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, For, Loop, Nest, Site, Stmt, Var, While
from s2s.ir.walk import assignments, free_variables, outer_cells, reads, rename, targets, walk

Seeds = tuple[list[Stmt], list[Stmt]]


def sums_of(loop: Loop, facts: Facts) -> list[Var]:
    """The adjoints of the sums that a loop carries. Its reverse leaves them as they were."""
    cells = carried(loop, facts.counts).items()
    return [facts.d(cell) for cell, kind in cells if kind and kind.is_sum and facts.active(cell)]


def early_seeds(
    tail: Block, after: Sequence[Woven], start: Sequence[Stmt], recovery: Recovery, finished: bool = False
) -> Seeds | None:
    """The forward code and the reverse code that give the adjoints of the sums of `tail[0]`, to run just before it.

    `after` is the rest of the tail, woven, and `start` is what precedes its reverse. With `finished`, the code is
    to run just after the loop, and may use the sums.
    """
    facts, loop = recovery.facts, tail[0]
    if not isinstance(loop, (For, While)) or not _only_adds(loop, tail[1:], facts) or not facts.independent(loop):
        return None
    sums = sums_of(loop, facts)
    reverse = _slice(sums, [*zip(tail[1:], after, strict=True), (None, Woven((), tuple(start)))], facts)
    if reverse is None:
        return None
    at = Site(loop.at.span, derived=True)
    copies = {var: var.fresh() for var in assignments(reverse)}
    given = [Assign(copies[var], var, at) for var in free_variables(reverse) if var in copies]
    reverse = [*given, *rename(reverse, copies), *(Assign(var, copies[var], at) for var in sums)]
    forward = slice_for(free_variables(reverse), [statement for part in after for statement in part.forward])
    known = outer_cells(loop.body, facts.counts) if finished else ()
    others = (s for s in forward if not (isinstance(s, Assign) and s.value in known))
    if not all(recovery.repeatable(statement) and _may_precede(statement, tail, facts) for statement in others):
        return None
    return list(map(without_check, forward)), reverse


def _only_adds(loop: Loop, later: Block, facts: Facts) -> bool:
    """Whether all that is active leaves the loop in scalars, and no later reverse looks at a shadow that it adds to."""
    find = facts.aliases.find
    if any(var in facts.activity and not facts.is_local(var, loop) for var in facts.effects.written(loop.body)):
        return False
    used = {find(access.var) for access in facts.footprint(loop).accesses if access.var in facts.activity}
    return used.isdisjoint(map(find, facts.effects.written(later)))


def _slice(adjoints: list[Var], later: Sequence[tuple[Any, Woven]], facts: Facts) -> list[Stmt] | None:
    """The reverse statements that the adjoints rest on, if they are plain arithmetic."""
    wanted, found = set(adjoints), list[Stmt]()
    for primal, part in later:
        for statement in reversed(part.reverse):
            if isinstance(statement, Nest):
                changed = wanted.intersection(statement.assigned).intersection(facts.adjoints)
                if changed and not (isinstance(primal, (For, While)) and changed <= set(sums_of(primal, facts))):
                    return None
            elif not wanted.isdisjoint(targets(statement)):
                if not isinstance(statement, Assign) or facts.effects.of(statement).reads:
                    return None
                found.append(statement)
                wanted.update(reads(statement))
    return found[::-1]


def _may_precede(statement: Stmt, tail: Block, facts: Facts) -> bool:
    """A load must not pass a store to its array, or a check that may guard it."""
    effect, applied = facts.effects.of(statement), ops.applied(statement)
    if applied and (applied.op in ops.ALLOCATIONS or (effect.raises and applied.op is not ops.NONZERO)):
        return False
    if not effect.reads:
        return True
    written = set(map(facts.aliases.find, facts.effects.written(tail)))
    checks = (s for s in walk(tail) if facts.effects.of(s).raises and not ops.is_op(ops.applied(s), ops.NONZERO))
    return written.isdisjoint(map(facts.aliases.find, effect.reads)) and not any(checks)
