"""Leaves normal form: variables that are never live together become one.

t1 = cell; t2 = t1 + a; cell = t2    =>    total = total + a
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from s2s.analysis.clashes import Clashes
from s2s.analysis.partition import Partition
from s2s.ir.nodes import Assign, Block, For, Function, Var
from s2s.ir.walk import blocks, rename, rewrite, substitute, targets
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
    if is_long(function):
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
    """Makes one variable of each pair in turn, unless one is assigned while the other is live."""
    if not pairs:
        return function
    related, merged, params = Partition(), Partition(), set(function.params)
    for pair in pairs:
        related.unite(pair)
    families: dict[Var, list[Var]] = defaultdict(list)
    for var in dict.fromkeys(var for pair in pairs for var in pair):
        families[related.find(var)].append(var)
    clashes = Clashes(function, families.values())
    for pair in pairs:
        a, b = sorted(map(merged.find, pair), key=lambda var: (var not in params, var.temporary))
        if a is not b and not clashes.between(a, b):
            merged.unite((a, b))
            clashes.absorb(a, b)
    names = {var: root for family in families.values() for var in family if (root := merged.find(var)) is not var}
    body = rewrite(rename(function.body, names), lambda s: [] if type(s) is Assign and s.value is s.target else None)
    return replace(function, body=body, results=tuple(substitute(result, names) for result in function.results))
