"""Replaces the atomic updates of a parallel loop by something cheaper, where that is provably right.

    owned      no other iteration touches the element: a plain write
    stencil    only near iterations do: a plain write, with even blocks of iterations run before odd ones.
               The number of blocks is even, so the stencil may be periodic.
    private    the loop only adds to the array: each thread adds to a copy, and the copies are summed

Each is decided for one name. Names that may share memory are checked at run time, and if they do, one thread runs.
So is a strided array whose source is out of sight: the shadow of a broadcast has the type of any other.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from s2s.analysis.aliases import Aliases
from s2s.analysis.dependence import Access, Footprint
from s2s.analysis.effects import Effects
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, number
from s2s.ir.nodes import Apply, Block, Call, For, Function, Stmt, Store, Symbol, Var
from s2s.ir.walk import rewrite, walk

_WIDEST_STENCIL = 32


@dataclass(frozen=True)
class Strategy:
    body: Block
    private: tuple[Var, ...]
    reach: int  # of the widest stencil, or 0 if there is none
    must_differ: tuple[tuple[Var, Var], ...]
    must_not_repeat: tuple[Var, ...]
    atomic: frozenset[Var] = frozenset()  # the names whose updates stay atomic, for `explain`


class Relaxer:
    """Adds to `functions` the versions of callees that have fewer atomics."""

    def __init__(self, functions: dict[Symbol, Function], effects: Effects) -> None:
        self.functions, self.effects = functions, effects
        self._versions: dict[tuple[Symbol, frozenset[int]], Symbol] = {}

    def strategy(self, loop: For, footprint: Footprint, aliases: Aliases) -> Strategy:
        private, reach, must_differ = [], 0, []
        relaxed: set[Var] = set()
        for accesses in footprint.grouped(lambda access: aliases.find(access.var)).values():
            roots = list(dict.fromkeys(access.root for access in accesses))
            if not any(map(self._is_atomic, accesses)) or not footprint.inside.isdisjoint(roots):
                continue
            for root in roots:
                own = [access for access in accesses if access.root is root]
                near = footprint.reach(own, ring=True)
                if near == 0 or (near is not None and near <= _WIDEST_STENCIL and loop.step == ONE):
                    reach = max(reach, near)
                elif all(self._only_adds(access) for access in own):
                    private.append(root)
                else:
                    continue
                relaxed.update(access.var for access in own)
            must_differ += [pair for pair in itertools.combinations(roots, 2) if aliases.may_alias(*pair)]
        atomic = frozenset(access.var for access in footprint.accesses if self._is_atomic(access)) - relaxed
        plain = dict.fromkeys(a.root for a in footprint.accesses if a.writes and a.var not in atomic)
        strided = (root for root in plain if getattr(root.type, "layout", None) == "A" and root not in footprint.inside)
        distinct = tuple(root for root in strided if root not in private)
        return Strategy(self._relax(loop.body, relaxed), tuple(private), reach, tuple(must_differ), distinct, atomic)

    def _is_atomic(self, access: Access) -> bool:
        return access.writes and self._has_atomics([access.statement], set())

    def _has_atomics(self, block: Any, seen: set[Symbol]) -> bool:
        for statement in walk(block):
            if getattr(statement, "atomic", False) or ops.is_op(ops.applied(statement), ops.TAKE):
                return True
            if isinstance(statement, Call) and statement.function not in seen:
                seen.add(statement.function)
                if self._has_atomics(self.effects.program[statement.function].body, seen):
                    return True
        return False

    def _only_adds(self, access: Access) -> bool:
        statement = access.statement
        if isinstance(statement, Call):  # the reverse of any other write to a shadow also reads it
            return (
                statement.at.derived
                and access.var not in self.effects.of(statement).reads
                and self._adds_in(statement, access.var)
            )
        return isinstance(statement, Store) and statement.add

    def _adds_in(self, call: Call, var: Var, seen: frozenset[Any] = frozenset()) -> bool:
        callee = self.effects.program[call.function]
        find = self.effects.aliases(callee).find
        classes = {find(param) for param, arg in zip(callee.params, call.args, strict=True) if arg is var}
        key = call.function, frozenset(classes)
        for statement in walk(callee.body) if key not in seen else ():
            for written in (v for v in self.effects.of(statement).writes if find(v) in classes):
                nested = isinstance(statement, Call) and self._adds_in(statement, written, seen | {key})
                if not nested and not (isinstance(statement, Store) and statement.add):
                    return False
        return True

    def _relax(self, block: Block, arrays: Collection[Var]) -> Block:
        def change(statement: Any) -> list[Stmt] | None:
            applied = ops.applied(statement)
            if isinstance(statement, Store) and statement.array in arrays:
                return [replace(statement, atomic=False)]
            if applied and applied.op is ops.TAKE and applied.args[0] in arrays:
                b = Builder(statement.at)
                b.assign(statement.target, Apply(ops.LOAD, applied.args))
                b.store(applied.args[0], applied.args[1:], number(0, statement.target.type))
                return b.statements
            if isinstance(statement, Call) and self._has_atomics([statement], set()):
                positions = frozenset(k for k, arg in enumerate(statement.args) if arg in arrays)
                return (
                    [replace(statement, function=self._version(statement.function, positions))] if positions else None
                )
            return None

        return rewrite(block, change)

    def _version(self, symbol: Symbol, positions: frozenset[int]) -> Symbol:
        if (symbol, positions) not in self._versions:
            version = self._versions[symbol, positions] = Symbol(symbol.name)
            function = self.effects.program[symbol]
            aliases = self.effects.apart(function)
            safe, unsafe = (
                {aliases.find(p) for k, p in enumerate(function.params) if (k in positions) is side}
                for side in (True, False)
            )
            arrays = {var for root in safe - unsafe for var in aliases.members[root]}
            self.functions[version] = replace(function, body=self._relax(function.body, arrays))
        return self._versions[symbol, positions]
