"""Removes what no result and no effect needs, stores into arrays that nothing reads included."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from s2s.analysis.aliases import references
from s2s.analysis.effects import NO_EFFECT, Effect, Effects
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, Call, For, Function, Nest, Save, Stmt, Var, While
from s2s.ir.types import is_reference
from s2s.ir.walk import map_blocks, reads, targets, variables

Loops = tuple[int, ...]  # the numbers of some loops, outermost first


def remove_dead_code(function: Function, effects: Effects) -> Function:
    find = effects.aliases(function).find
    outside = set(map(find, references((*function.params, *function.results))))

    def essential(statement: Stmt, effect: Effect) -> bool:
        if effect is NO_EFFECT:
            return False
        if effect.external or effect.raises:
            return not ops.is_op(ops.applied(statement), ops.THREAD_ID, ops.THREAD_COUNT)
        if function.boundscheck and (effect.reads or effect.writes) and not statement.at.derived:
            return True
        return not outside.isdisjoint(map(find, effect.writes))

    return function.with_body(needed(function.body, variables(function.results), effects.of, essential, find))


def needed(
    body: Block,
    results: Iterable[Var],
    effect_of: Callable[[Stmt], Effect],
    essential: Callable[[Stmt, Effect], bool],
    memory_of: Callable[[Var], Hashable],
) -> Block:
    """The statements that the results and the essential statements rest on. One may stand in several places."""
    graph = _Graph(effect_of, essential, memory_of)
    graph.add(body, None, ())
    live = graph.live(results)
    return body if all(live) else _kept(body, iter(live))


def _kept(block: Block, live: Iterator[bool]) -> Block:
    out = []
    for statement in block:
        stays = next(live)
        if type(statement) is not Assign:
            statement = map_blocks(statement, lambda inner: _kept(inner, live))
        if stays:
            out.append(statement)
    return tuple(out)


class _Graph:
    """What each statement rests on. Statements are known by their numbers, in program order."""

    def __init__(
        self,
        effect_of: Callable[[Stmt], Effect],
        essential: Callable[[Stmt, Effect], bool],
        memory_of: Callable[[Var], Hashable],
    ) -> None:
        self.effect_of, self.essential, self.memory_of = effect_of, essential, memory_of
        self.nodes: list[tuple[Stmt, list[Var], Effect, int | None, Loops]] = []
        self.roots: list[int] = []
        self.providers: dict[Var, list[int]] = defaultdict(list)
        self.writers: dict[Hashable, list[int]] = defaultdict(list)
        self.homes: dict[Hashable, Loops] = {}  # the loops that a class of memory does not outlive an iteration of

    def add(self, block: Block, parent: int | None, loops: Loops) -> None:
        nodes, providers, homes, memory_of = self.nodes, self.providers, self.homes, self.memory_of
        for statement in block:
            number, used, effect = len(nodes), reads(statement), self.effect_of(statement)
            nodes.append((statement, used, effect, parent, loops))
            for var in used:
                if var not in providers and is_reference(var.type):
                    homes[memory_of(var)] = ()
            for var in targets(statement):
                providers[var].append(number)
                if is_reference(var.type):
                    home = homes.setdefault(memory_of(var), loops)
                    homes[memory_of(var)] = tuple(a for a, b in zip(home, loops, strict=False) if a == b)
            for var in effect.writes:
                self.writers[memory_of(var)].append(number)
            if self.essential(statement, effect):
                self.roots.append(number)
            if type(statement) is not Assign and isinstance(statement, Nest):
                for inner in statement.blocks:
                    self.add(inner, number, (*loops, number) if isinstance(statement, (For, While)) else loops)

    def live(self, results: Iterable[Var]) -> list[bool]:
        """For each statement, whether it is needed. Uses the graph up."""
        live, pending, providers = [False] * len(self.nodes), self.roots, self.providers
        for writers in self.writers.values():
            writers.reverse()
        for var in results:
            pending += providers.pop(var, ())
        while pending:
            number = pending.pop()
            if live[number]:
                continue
            live[number] = True
            statement, used, effect, parent, _ = self.nodes[number]
            if parent is not None and not live[parent]:
                pending.append(parent)
            for var in used:
                if var in providers:
                    pending += providers.pop(var)
            saves = type(statement) is Save
            for var in references(used) if saves or type(statement) is Call else effect.reads:
                memory = self.memory_of(var)
                writers, depth = self.writers[memory], len(self.homes.get(memory, ()))
                while writers and (saves or self._stage(writers[-1], depth) <= self._stage(number, depth)):
                    pending.append(writers.pop())
        return live

    def _stage(self, number: int, depth: int) -> int:
        """Its place in the order of execution within `depth` loops. All statements of a deeper loop count as one."""
        loops = self.nodes[number][-1]
        return loops[depth] if depth < len(loops) else number
