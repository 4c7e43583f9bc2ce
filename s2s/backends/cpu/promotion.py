"""Puts the loops of whole-array expressions on threads, where their function has `parallel=True`.

    total = np.sum(np.exp(a) * b)       =>      for i in prange(n): ...

A `prange` is the user's promise that its iterations are independent. Here that is proved, once the loops have fused.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from s2s.analysis.accumulators import carried
from s2s.analysis.decisions import Decisions
from s2s.analysis.edges import is_short
from s2s.analysis.effects import Effects
from s2s.analysis.interleaving import Interleaving, only_adds
from s2s.backends.cpu.lanes.costs import scalar_price
from s2s.backends.cpu.sums import Sums
from s2s.ir import ops
from s2s.ir.nodes import Block, Call, For, Function, If, Program, Stmt, Store
from s2s.ir.types import is_number
from s2s.ir.walk import COMPOUND, blocks, reachable, reads, rewrite
from s2s.runtime import TAPE

_MOST = 8  # loops, since each is one more function to compile
_STEPS = 10  # how often a loop within another is taken to run


def promote_array_loops(program: Program, effects: Effects) -> Program:
    asking = [symbol for symbol, function in program.items() if any(map(_asks, function.nested))]
    if not asking:
        return program
    parallel = (s for function in program.values() for s in function.nested if isinstance(s, For) and s.parallel)
    on_threads = reachable(program, [s.function for loop in parallel for s in loop.nested if isinstance(s, Call)])
    sums = Sums(program, Decisions(program))
    facts = {symbol: Interleaving(program[symbol], effects) for symbol in asking if symbol not in on_threads}
    work = dict(pair for own in facts.values() for pair in _candidates(own.function.body, own, sums, 1))
    chosen = set(sorted(work, key=work.__getitem__, reverse=True)[:_MOST])

    def promoted(own: Interleaving) -> Function:
        return own.function.with_body(
            rewrite(own.function.body, lambda s: [_on_threads(s, own)] if s in chosen else None)
        )

    return {**program, **{symbol: promoted(own) for symbol, own in facts.items()}}


def _asks(statement: Stmt) -> bool:
    return isinstance(statement, For) and statement.at.span is not None and statement.at.span.threads


def _candidates(block: Block, facts: Interleaving, sums: Sums, times: int) -> Iterator[tuple[For, float]]:
    """Each with a guess at its share of the time. A free loop of the user's round small arrays does better as lanes."""
    for s in block:
        if isinstance(s, For) and s.parallel:
            continue
        if not isinstance(s, For) or is_short(s) or not (_is_plain(s, facts) and facts.is_free(s)):
            for inner in blocks(s):
                yield from _candidates(inner, facts, sums, times if isinstance(s, If) else _STEPS * times)
        elif _asks(s) and _may_split(s, facts, sums):
            yield s, times * sum(scalar_price(inner) for inner in s.nested if not isinstance(inner, COMPOUND))


def _is_plain(loop: For, facts: Interleaving) -> bool:
    for statement in loop.nested:
        applied = ops.applied(statement)
        if isinstance(statement, Call) or getattr(statement, "parallel", False):
            return False
        if applied and applied.op is not ops.LOAD and (applied.op.reads or applied.op.writes):
            return False
        if any(var.type == TAPE for var in reads(statement)):
            return False
    return len(facts.failures(loop.body)) <= 1


def _may_split(loop: For, facts: Interleaving, sums: Sums) -> bool:
    kinds: Any = carried(loop, facts.counts).values()
    stores = (s for s in loop.nested if isinstance(s, Store))
    numbers = all(is_number(store.array.type.dtype) for store in stores)
    return numbers and all(sums.may_reorder(step) for kind in kinds for step in kind.steps)


def _on_threads(loop: For, facts: Interleaving) -> For:
    """What iterations share they only add to. Those additions start as atomic, as in the reverse of a `prange`."""
    footprint = facts.footprint(loop)
    groups = (group for group in facts.shared(footprint) if only_adds(group) and footprint.reach(group) != 0)
    shared = {access.statement for group in groups for access in group}
    body = rewrite(loop.body, lambda s: [replace(s, atomic=True)] if s in shared else None)
    return replace(loop, body=body, parallel=True, backwards=False)
