"""Copies an array once before a nest that reads it many times, if it is overwritten later.

    for i in range(n):                          x_copy = x.copy()
        for j in range(n):              =>      for i in range(n):
            force[i] += f(x[i], x[j])               for j in range(n):
    x += dt * force                                     force[i] += f(x_copy[i], x_copy[j])

The reverse sweep then replays the nest from the copy, where it would have saved values for every pair.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from s2s.analysis.aliases import Aliases
from s2s.analysis.effects import Effects
from s2s.analysis.overlaps import Overlaps, aliases_as_called
from s2s.analysis.overwrites import Overwrites
from s2s.analysis.passes import Passes, passes_in
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Block, Function, Program, Stmt, Symbol, Var
from s2s.ir.types import is_numeric_array
from s2s.ir.walk import free_variables, map_blocks, reachable, rename, targets, walk


def copy_what_is_reread(
    program: Program, root: Symbol, overlaps: Overlaps, overwritten: Collection[int]
) -> dict[Symbol, Function]:
    """The result is right only for calls with no other `overlaps`: a nest must see what it writes by another name.

    The caller may change the `overwritten` arguments between the sweeps.
    """
    effects, changed = Effects(program), dict(program)
    passes = passes_in(reachable(program, [root]), effects)
    for symbol, aliases in aliases_as_called(effects, root, overlaps).items():
        function = program[symbol]
        if not (function.rule or function.boundscheck) and any(map(passes[symbol].repeated, function.body)):
            later = [p for k, p in enumerate(function.params) if symbol is root and k in overwritten]
            overwrites = Overwrites(function, aliases, effects, (p for p in later if is_numeric_array(p.type)))
            changed[symbol] = function.with_body(_with_copies(function.body, passes[symbol], overwrites, frozenset()))
    return changed


def _with_copies(block: Block, passes: Passes, overwrites: Overwrites, done: frozenset[Var]) -> list[Stmt]:
    """The arrays in `done` have been copied further out."""
    b = Builder()
    for statement in block:
        wanted = {var for var, read in passes.repeated(statement).items() if overwrites.after(read, var)} - done
        given = [var for var in free_variables([statement]) if var in wanted] if wanted else []
        arrays = [var for var in given if _can_stand_in(var, statement, overwrites.aliases, passes.effects)]
        b.at = replace(statement.at, note="")
        copies = {array: b.cast(b.copy(array, f"{array.name}_copy"), array.type) for array in arrays}
        if wanted.difference(arrays) and not getattr(statement, "parallel", False):
            within = partial(_with_copies, passes=passes, overwrites=overwrites, done=done.union(arrays))
            statement = map_blocks(statement, within)
        b.statements += rename([statement], copies) if copies else [statement]
    return b.statements


def _can_stand_in(array: Var, statement: Stmt, aliases: Aliases, effects: Effects) -> bool:
    """Whether the statement only reads the array, and leaves no name for it behind."""
    if array.type.layout == "A" or not array.type.mutable:
        return False
    if any(aliases.may_alias(array, var) for var in effects.written([statement])):
        return False

    def may_name(var: Var) -> bool:
        return aliases.find(var) is aliases.find(array) and aliases.origin.get(var) is not var

    naming = (s for s in walk([statement]) if any(map(may_name, targets(s))))
    return all((applied := ops.applied(s)) and applied.op.view for s in naming)
