"""Puts the loops of whole-array expressions on threads, where their function has `parallel=True`.

    total = np.sum(np.exp(a) * b)       =>      for i in prange(n): ...

A `prange` is the user's promise that its iterations are independent. Here that is proved, once the loops have fused.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.accumulators import carried
from s2s.analysis.decisions import Decisions
from s2s.analysis.edges import is_short
from s2s.analysis.effects import Effects
from s2s.analysis.interleaving import Interleaving, only_adds
from s2s.backends.cpu.sums import Sums
from s2s.ir import ops
from s2s.ir.nodes import Block, Call, For, Function, Program, Stmt, Store
from s2s.ir.types import is_number
from s2s.ir.walk import map_blocks, reachable, reads, rewrite
from s2s.runtime import TAPE


def promote_array_loops(program: Program, effects: Effects) -> Program:
    asking = [symbol for symbol, function in program.items() if any(map(_asks, function.nested))]
    if not asking:
        return program
    parallel = (s for function in program.values() for s in function.nested if isinstance(s, For) and s.parallel)
    on_threads = reachable(program, [s.function for loop in parallel for s in loop.nested if isinstance(s, Call)])
    sums = Sums(program, Decisions(program))
    return {**program, **{s: _promoted(program[s], effects, sums) for s in asking if s not in on_threads}}


def _asks(statement: Stmt) -> bool:
    return statement.at.span is not None and statement.at.span.threads


def _promoted(function: Function, effects: Effects, sums: Sums) -> Function:
    facts = Interleaving(function, effects)

    def visit(block: Block) -> list[Stmt]:
        out: list[Stmt] = []
        for s in block:
            if not isinstance(s, For):
                out.append(map_blocks(s, visit))
            elif s.parallel:
                out.append(s)
            elif is_short(s) or not (_is_plain(s, facts) and facts.is_free(s)):
                out.append(map_blocks(s, visit))
            elif _asks(s):
                out.append(_on_threads(s, facts) if _may_split(s, facts, sums) else s)
            else:  # a batch of small arrays does better as lanes
                out.append(s)
        return out

    return function.with_body(visit(function.body))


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
