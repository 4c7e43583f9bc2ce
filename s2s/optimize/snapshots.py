"""Copies an array once before a nest that reads it many times, if it is overwritten later.

    for i in range(n):                          x_copy = x.copy()
        for j in range(n):              =>      for i in range(n):
            force[i] += f(x[i], x[j])               for j in range(n):
    x += dt * force                                     force[i] += f(x_copy[i], x_copy[j])

The reverse sweep then replays the nest from the copy, where it would have saved values for every pair.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.overwrites import Overwrites
from s2s.analysis.passes import Passes, passes_in
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Block, Call, Function, Program, Symbol, Var
from s2s.ir.types import is_numeric_array
from s2s.ir.walk import free_variables, map_blocks, reachable, rename, walk


def copy_what_is_reread(program: Program, root: Symbol, apart: bool) -> dict[Symbol, Function]:
    """With `apart`, the caller may overwrite the root's arguments between the sweeps."""
    effects, changed = Effects(program), {}
    for symbol, passes in passes_in(reachable(program, [root]), effects).items():
        function = program[symbol]
        later = [p for p in function.params if is_numeric_array(p.type)] if apart and symbol is root else []
        plain = not (function.rule or function.boundscheck) and any(map(passes.repeated, function.body))
        changed[symbol] = _Copier(function, effects, passes).with_copies(later) if plain else function
    return changed


class _Copier:
    def __init__(self, function: Function, effects: Effects, passes: Passes) -> None:
        self.function, self.effects, self.aliases, self.reread = (
            function,
            effects,
            effects.apart(function),
            passes.repeated,
        )

    def with_copies(self, later: list[Var]) -> Function:
        overwrites, copied = Overwrites(self.function, self.aliases, self.effects, later), []

        def visit(block: Block, done: frozenset[Var]) -> Block:
            b = Builder()
            for statement in block:
                b.at = replace(statement.at, note="")
                wanted = {v: s for v, s in self.reread(statement).items() if v not in done and overwrites.after(s, v)}
                given = free_variables([statement]) if wanted else []
                arrays = [var for var in given if var in wanted and self._can_stand_in(var, statement)]
                copies = {array: b.copy(array, f"{array.name}_copy") for array in arrays}
                copied.extend(arrays)
                if getattr(statement, "parallel", False) or not wanted.keys() - arrays:
                    b.statements += rename([statement], copies)
                else:
                    b.statements += rename([map_blocks(statement, partial(visit, done=done.union(arrays)))], copies)
            return tuple(b.statements)

        body = visit(self.function.body, frozenset())
        return replace(self.function, body=body) if copied else self.function

    def _can_stand_in(self, array: Var, statement: Any) -> bool:
        """Whether the statement only reads the array, and leaves no name for it behind."""
        if array.type.layout == "A" or not array.type.mutable:
            return False
        inside = list(walk([statement]))
        if any(self.aliases.may_alias(array, var) for var in self.effects.written([statement])):
            return False
        for s in inside:
            applied = ops.applied(s)
            for target in s.targets if isinstance(s, Call) else [s.target] if hasattr(s, "target") else []:
                if self.aliases.find(target) is self.aliases.find(array) and not (applied and applied.op.view):
                    return False
        return True
