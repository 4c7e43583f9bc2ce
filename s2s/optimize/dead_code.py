"""Removes what no result and no effect needs, stores into arrays that nothing reads included."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from s2s.analysis.aliases import references
from s2s.analysis.effects import Effect, Effects
from s2s.ir import ops
from s2s.ir.nodes import Block, Call, For, Function, Save, Stmt, Var, While
from s2s.ir.walk import blocks, map_blocks, reads, targets, variables


@dataclass(slots=True)
class _Node:
    statement: Stmt
    effect: Effect
    parent: _Node | None
    stage: int  # its place in the order of execution, where all statements of one loop count as one
    live: bool = False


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
    """The statements that the results and the essential statements rest on. One may stand in several places."""
    nodes: list[_Node] = []
    providers: dict[Hashable, list[_Node]] = defaultdict(list)  # of a variable, or of ("contents", memory)
    pending: list[_Node] = []

    def index(block: Block, parent: _Node | None, loop: _Node | None) -> None:
        for statement in block:
            node = _Node(statement, effect_of(statement), parent, loop.stage if loop else len(nodes))
            nodes.append(node)
            for var in targets(statement):
                providers[var].append(node)
            for var in node.effect.writes:
                providers["contents", memory_of(var)].append(node)
            if essential(statement, node.effect):
                pending.append(node)
            for inner in blocks(statement):
                index(inner, node, loop or (node if isinstance(statement, (For, While)) else None))

    index(body, None, None)
    for writers in providers.values():
        writers.reverse()
    for var in results:
        pending += providers.pop(var, ())
    while pending:
        node = pending.pop()
        if node.live:
            continue
        node.live, statement = True, node.statement
        pending += [node.parent] if node.parent else []
        used = reads(statement)
        for var in used:
            pending += providers.pop(var, ())
        for var in references(used) if isinstance(statement, (Call, Save)) else node.effect.reads:
            writers = providers["contents", memory_of(var)]
            while writers and (writers[-1].stage <= node.stage or isinstance(statement, Save)):
                pending.append(writers.pop())
    in_order = iter(nodes)

    def keep(block: Block) -> Block:
        pairs = [(next(in_order).live, map_blocks(statement, keep)) for statement in block]
        return tuple(statement for live, statement in pairs if live)

    return keep(body)
