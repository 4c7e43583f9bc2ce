"""Leaves normal form: variables that are never live together become one.

t1 = cell; t2 = t1 + a; cell = t2    =>    total = total + a
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from s2s.ir.nodes import Assign, Block, For, Function, If, Var, While
from s2s.ir.walk import blocks, reads, rename, rewrite, substitute, targets, variables
from s2s.optimize.simplify import is_long


def coalesce_copies(function: Function) -> Function:
    counters = {s.index for s in function.nested if type(s) is For}
    copies = [s for s in function.nested if type(s) is Assign and type(s.value) is Var]
    pairs = [(s.value, s.target) for s in copies if s.value not in counters and not _misleads(s.value, s.target)]
    # Where only some copies can go, keep those between different names: they are the user's own.
    return _merge(function, sorted(pairs, key=lambda pair: pair[0].name != pair[1].name))


def _misleads(a: Var, b: Var) -> bool:
    """Whether an adjoint would go by the name of one of the user's variables."""
    return any(x.name.startswith("d_") and not y.temporary and not y.name.startswith("d_") for x, y in ((a, b), (b, a)))


def coalesce_names(function: Function) -> Function:
    """Versions of one name share it. Not across a parallel loop, where Numba would take that for a reduction."""
    if is_long(function):  # its saved versions of one name are all live together, and each pair would be weighed
        return function
    scopes = dict.fromkeys(function.params)
    _note_scopes(function.body, None, scopes)
    versions: dict[Hashable, list[Var]] = defaultdict(list)
    for var, scope in scopes.items():
        if var.name:
            versions[var.name, var.type, scope].append(var)
    groups = versions.values()
    return _merge(
        function,
        [(a, b) for g in groups for k, b in enumerate(g) for a in dict.fromkeys(g[:2] + g[k - 2 : k]) if a is not b],
    )


def _note_scopes(block: Block, scope: For | None, scopes: dict[Var, Any]) -> None:
    """For each variable, the parallel loop that first assigns it."""
    for statement in block:
        inside = statement if isinstance(statement, For) and statement.parallel else scope
        if inside is scope:  # Numba lets nothing else assign to the index of a parallel loop
            for var in targets(statement):
                scopes.setdefault(var, scope)
        for inner in blocks(statement):
            _note_scopes(inner, inside, scopes)


def _merge(function: Function, pairs: list[tuple[Var, Var]]) -> Function:
    if not pairs:
        return function
    family, params = _Sets(), set(function.params)
    for pair in pairs:
        family.unite(*pair)
    clashes = _Clashes(function, {var: family.find(var) for pair in pairs for var in pair}).found
    merged = _Sets()
    members: dict[Var, list[Var]] = defaultdict(list)
    for pair in pairs:
        a, b = sorted(map(merged.find, pair), key=lambda var: (var not in params, var.temporary))
        if a is not b and not any(merged.find(other) is a for other in clashes[b]):
            merged.unite(a, b)
            clashes[a] |= clashes.pop(b)
            members[a] += [b, *members.pop(b, ())]
    names = {var: root for root, group in members.items() for var in group}
    body = rewrite(rename(function.body, names), lambda s: [] if type(s) is Assign and s.value is s.target else None)
    return replace(function, body=body, results=tuple(substitute(result, names) for result in function.results))


class _Sets:
    def __init__(self) -> None:
        self.parent: dict[Var, Var] = {}

    def find(self, var: Var) -> Var:
        root = var
        while root in self.parent:
            root = self.parent[root]
        if root is not var:
            self.parent[var] = root
        return root

    def unite(self, a: Var, b: Var) -> None:
        if self.find(a) is not self.find(b):
            self.parent[self.find(b)] = self.find(a)


class _Clashes:
    """For each variable of a family, the others of it that are live where it is assigned, or the other way round."""

    def __init__(self, function: Function, family: dict[Var, Var]) -> None:
        self.family = family
        self.members: dict[Var, set[Var]] = defaultdict(set)
        for var, root in family.items():
            self.members[root].add(var)
        self.found: dict[Var, set[Var]] = defaultdict(set)
        self._exposed: dict[Any, set[Var]] = {}
        live = self.before(function.body, self.tracked(variables(function.results)), True)
        self.define(function.params, live, None)

    def tracked(self, candidates: Iterable[Var]) -> set[Var]:
        return self.family.keys() & candidates

    def define(self, defined: Iterable[Var], live: set[Var], source: Any) -> None:
        defined = self.tracked(defined)
        for var in defined:
            relatives = self.members[self.family[var]]
            for other in (live & relatives) | (defined & relatives):
                if other is not var and other is not source:
                    self.found[var].add(other)
                    self.found[other].add(var)

    def before(self, block: Block, after: set[Var], record: bool) -> set[Var]:
        live = set(after)
        for statement in reversed(block):
            if type(statement) is Assign and statement.target not in self.family:
                pass
            elif isinstance(statement, If):
                live = self.before(statement.then, live, record) | self.before(statement.orelse, live, record)
            elif isinstance(statement, (For, While)):
                flag = self.tracked(variables([statement.proceed]))
                if statement not in self._exposed:
                    self._exposed[statement] = self.before(statement.body, flag, False) - set(targets(statement))
                live |= self._exposed[statement] | (flag if isinstance(statement, While) else set())
                if record:
                    self.define(targets(statement), live | self.before(statement.body, live | flag, True), None)
            else:
                if record:
                    self.define(targets(statement), live, getattr(statement, "value", None))
                live.difference_update(targets(statement))
            live |= self.tracked(reads(statement))
        return live
