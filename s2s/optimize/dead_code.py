"""Removes what no result and no effect needs, stores into arrays that nothing reads included."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from s2s.analysis.aliases import references
from s2s.analysis.effects import Effect, Effects
from s2s.ir import ops
from s2s.ir.nodes import Block, Call, For, Function, Save, Stmt, Var, While
from s2s.ir.walk import blocks, map_blocks, reads, targets, variables


def remove_dead_code(function: Function, effects: Effects) -> Function:
    find = effects.aliases(function).find
    outside = set(map(find, references((*function.params, *function.results))))

    def essential(statement: Stmt, effect: Effect) -> bool:
        applied = ops.applied(statement)
        if applied and applied.op in (ops.THREAD_ID, ops.THREAD_COUNT):
            return False
        checks_bounds = function.boundscheck and bool(effect.reads or effect.writes) and not statement.at.derived
        return effect.external or effect.raises or checks_bounds or any(find(var) in outside for var in effect.writes)

    return replace(function, body=needed(function.body, variables(function.results), effects.of, essential, find))


def needed(
    body: Block,
    results: Iterable[Var],
    effect_of: Callable[[Stmt], Effect],
    essential: Callable[[Stmt, Effect], bool],
    memory_of: Callable[[Var], Hashable],
) -> Block:
    """The statements that the results and the essential statements rest on."""
    parent: dict[Stmt, Stmt | None] = {}
    providers: dict[Hashable, list[Stmt]] = defaultdict(list)  # of a variable, or of ("contents", memory)
    pending: list[Stmt] = []
    stage: dict[Stmt, int] = {}  # the order of statements, where all those in one loop count as one

    def index(block: Block, owner: Stmt | None, loop: Stmt | None) -> None:
        for statement in block:
            parent[statement], stage[statement] = owner, stage[loop] if loop else len(stage)
            effect = effect_of(statement)
            for var in targets(statement):
                providers[var].append(statement)
            for var in effect.writes:
                providers["contents", memory_of(var)].append(statement)
            if essential(statement, effect):
                pending.append(statement)
            for inner in blocks(statement):
                index(inner, statement, loop or (statement if isinstance(statement, (For, While)) else None))

    index(body, None, None)
    for writers in providers.values():
        writers.reverse()
    for var in results:
        pending += providers.pop(var, ())
    live: set[Stmt | None] = {None}
    while pending:
        statement = pending.pop()
        if statement in live:
            continue
        live.add(statement)
        pending.append(parent[statement])  # type: ignore[arg-type]
        used = reads(statement)
        for var in used:
            pending += providers.pop(var, ())
        for var in references(used) if isinstance(statement, (Call, Save)) else effect_of(statement).reads:
            writers = providers["contents", memory_of(var)]
            while writers and (stage[writers[-1]] <= stage[statement] or isinstance(statement, Save)):
                pending.append(writers.pop())

    def keep(block: Block) -> Block:
        return tuple(map_blocks(statement, keep) for statement in block if statement in live)

    return keep(body)
