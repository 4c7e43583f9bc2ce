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
    places: tuple[int, ...]  # in program order: of each loop round it, outermost first, and then its own
    live: bool = False

    def stage(self, depth: int) -> int:
        """Its place in the order of execution within `depth` loops. All statements of a deeper loop count as one."""
        return self.places[min(depth, len(self.places) - 1)]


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
    homes: dict[Hashable, tuple[int, ...]] = {}  # the loops that a class of memory does not outlive an iteration of

    def index(block: Block, parent: _Node | None, loops: tuple[int, ...]) -> None:
        for statement in block:
            node = _Node(statement, effect_of(statement), parent, (*loops, len(nodes)))
            nodes.append(node)
            for var in references(reads(statement)):
                if var not in providers:
                    homes[memory_of(var)] = ()
            for var in references(targets(statement)):
                home = homes.setdefault(memory_of(var), loops)
                homes[memory_of(var)] = tuple(a for a, b in zip(home, loops, strict=False) if a == b)
            for var in targets(statement):
                providers[var].append(node)
            for var in node.effect.writes:
                providers["contents", memory_of(var)].append(node)
            if essential(statement, node.effect):
                pending.append(node)
            for inner in blocks(statement):
                index(inner, node, node.places if isinstance(statement, (For, While)) else loops)

    index(body, None, ())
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
            writers, depth = providers["contents", memory_of(var)], len(homes.get(memory_of(var), ()))
            while writers and (writers[-1].stage(depth) <= node.stage(depth) or isinstance(statement, Save)):
                pending.append(writers.pop())
    in_order = iter(nodes)

    def keep(block: Block) -> Block:
        pairs = [(next(in_order).live, map_blocks(statement, keep)) for statement in block]
        return tuple(statement for live, statement in pairs if live)

    return keep(body)
