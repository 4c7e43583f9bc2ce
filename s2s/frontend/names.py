"""Which names a function binds, and which of them must be carried out of each branch and round each loop."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gast

from s2s.frontend.jumps import RESULT, RUNNING, structured
from s2s.frontend.matching import without_match

_SCOPES = (gast.FunctionDef, gast.Lambda, gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)
_READERS = {"np", "numpy", "math", "len", "int", "float", "abs", "min", "max"}


@dataclass(frozen=True)
class Body:
    statements: list[Any]  # without jumps
    local: frozenset[str]
    carried: dict[Any, list[str]]  # for each `if` and loop, the names that it may assign and that are read later


def parameters(node: Any) -> list[str]:
    given = node.args
    return [p.id for p in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg) if p]


@functools.lru_cache(maxsize=4096)
def body_of(node: Any) -> Body:
    source = node.body if isinstance(node.body, list) else [gast.copy_location(gast.Return(node.body), node.body)]
    statements = structured(without_match(source))
    nodes = [n for statement in statements for n in _nodes(statement)]
    inner = [n for n in nodes if isinstance(n, _SCOPES)]
    captured = {n.id for scope in inner for n in gast.walk(scope) if isinstance(n, gast.Name)}
    shared = {name for scope in inner for n in gast.walk(scope) if isinstance(n, gast.Nonlocal) for name in n.names}
    outer = {name for n in nodes if isinstance(n, gast.Nonlocal) for name in n.names}
    carried: dict[Any, list[str]] = {}
    _Liveness(captured | outer, shared, carried).before(statements, {RESULT})
    local = _bound_by(nodes) | set(parameters(node))
    return Body(statements, frozenset(local - outer), carried)


def may_be_reread(body: Body, target: Any) -> bool:
    """Whether the value that is assigned to this name may be read more than once."""
    nodes = [node for statement in body.statements for node in gast.walk(statement)]
    uses = [node for node in nodes if isinstance(node, gast.Name) and node.id == target.id]
    reads = {node for node in uses if isinstance(node.ctx, gast.Load)}
    for loop in (node for node in nodes if isinstance(node, (gast.For, gast.While))):
        inside = {node for statement in loop.body for node in gast.walk(statement)}.intersection(uses)
        if inside and inside <= reads:
            return True
    return 2 * len(reads) > len(uses)


def may_overwrite(nodes: Iterable[Any]) -> bool:
    """Whether these expressions may call code of the user's. What was evaluated before them must then be stored."""
    called = [n.func for node in nodes for n in gast.walk(node) if isinstance(n, gast.Call)]
    return any(getattr(getattr(f, "value", f), "id", None) not in _READERS for f in called)


def _nodes(node: Any) -> Iterator[Any]:
    """The node and those below it, but for the insides of inner scopes."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (gast.Name, gast.Constant, *_SCOPES)):
            pending += gast.iter_child_nodes(node)


def _bound(node: Any) -> set[str]:
    return _bound_by(_nodes(node))


def _bound_by(nodes: Iterable[Any]) -> set[str]:
    return {
        n.name if isinstance(n, gast.FunctionDef) else n.id
        for n in nodes
        if isinstance(n, gast.FunctionDef) or (isinstance(n, gast.Name) and isinstance(n.ctx, gast.Store))
    }


def _read(node: Any) -> set[str]:
    names = [n.target if isinstance(n, gast.AugAssign) else n for n in _nodes(node) if _is_read(n)]
    return {n.id for n in names if isinstance(n, gast.Name)}


def _is_read(node: Any) -> bool:
    return isinstance(node, gast.AugAssign) or (isinstance(node, gast.Name) and isinstance(node.ctx, gast.Load))


class _Liveness:
    def __init__(self, always: set[str], shared: set[str], carried: dict[Any, list[str]]) -> None:
        self.always, self.shared, self.carried = always, shared, carried
        self.summaries: dict[Any, tuple[set[str], set[str], set[str]]] = {}

    def summary(self, statements: Sequence[Any]) -> tuple[set[str], set[str], set[str]]:
        """The names that may be read before they are assigned, that are surely assigned, and that may be."""
        exposed, sure, maybe = set[str](), set[str](), set[str]()
        for node in statements:
            if node not in self.summaries:
                self.summaries[node] = self.summarise(node)
            reads, assigns, binds = self.summaries[node]
            exposed |= reads - sure
            sure |= assigns
            maybe |= binds
        return exposed, sure, maybe

    def summarise(self, node: Any) -> tuple[set[str], set[str], set[str]]:
        match node:
            case gast.If():
                then, orelse = self.summary(node.body), self.summary(node.orelse)
                binds = then[2] | orelse[2] | _bound(node.test)
                return _read(node.test) | then[0] | orelse[0], then[1] & orelse[1], binds
            case gast.For():
                (reads, _, binds), target = self.summary(node.body), _bound(node.target)
                return _read(node.iter) | _read(node.target) | (reads - target) | {node.proceed}, set(), binds | target
            case gast.While():
                reads, _, binds = self.summary(node.body)
                return _read(node.test) | reads | {node.proceed}, set(), binds | _bound(node.test)
        sure = {name for target in getattr(node, "targets", ()) for name in _bound(target)}
        return _read(node), sure, _bound(node) | self.shared

    def before(self, statements: Sequence[Any], after: set[str]) -> None:
        live = set(after)
        for node in reversed(statements):
            reads, sure, binds = self.summary([node])
            if isinstance(node, (gast.If, gast.For, gast.While)):
                end = live if isinstance(node, gast.If) else live | reads
                self.carried[node] = sorted(n for n in binds if n in end or n in self.always or n == RUNNING)
                self.before(node.body, end)
                self.before(node.orelse, end)
            elif isinstance(node, (gast.Try, gast.With)):
                self.carried[node] = sorted(_bound(node) & (live | self.always))
            live -= sure
            live |= reads
