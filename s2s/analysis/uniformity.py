"""Which variables of a kernel may differ between those threads of a block that compute them.

t = threadIdx.x           varies
n = counts[blockIdx.x]    does not
if t < n: k = 1           k varies, if it is read after the branch
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from s2s.analysis.aliases import Aliases, references
from s2s.ir import kernels, ops
from s2s.ir.nodes import Block, Function, Stmt, Var
from s2s.ir.walk import blocks, reads, targets, walk

_OF_THE_THREAD = (kernels.THREAD, "grid", "laneid")


def varying(function: Function) -> set[Var]:
    aliases = Aliases(function, {}, ())
    updates: Any = [s for s in walk(function.body) if kernels.is_atomic(s) or getattr(s, "atomic", False)]
    steady = set(map(aliases.find, function.params)) - {aliases.find(reads(update)[0]) for update in updates}
    paths: dict[Stmt, tuple[Stmt, ...]] = {}
    places: dict[Var, list[tuple[Stmt, ...]]] = defaultdict(list)

    def index(block: Block, path: tuple[Stmt, ...]) -> None:
        for statement in block:
            paths[statement] = path
            for var in (*targets(statement), *reads(statement)):
                places[var].append(path)
            for inner in blocks(statement):
                index(inner, (*path, statement))

    def starts(statement: Stmt) -> bool:
        applied = ops.applied(statement)
        if applied is None or applied.op is kernels.VOTE:
            return False
        if (where := kernels.position_of(applied)) is not None:
            return where[0] in _OF_THE_THREAD
        unsteady = applied.op.reads and not steady.issuperset(map(aliases.find, references(applied.args)))
        return applied.op.external or applied.op.writes or unsteady

    index(function.body, ())
    home = {var: sum(len(set(level)) == 1 for level in zip(*found, strict=False)) for var, found in places.items()}
    found = {var for statement in paths if starts(statement) for var in targets(statement)}
    while True:
        size = len(found)
        for statement, path in paths.items():
            voted = ops.is_op(ops.applied(statement), kernels.VOTE)
            for var in targets(statement):
                sources = () if voted else (statement, *path[home[var] :])
                if any(not found.isdisjoint(reads(source)) for source in sources):
                    found.add(var)
        if len(found) == size:
            return found
