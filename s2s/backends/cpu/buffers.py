"""Takes the allocations out of loops.

    for i in range(n):                      work, tape, arena = np.empty(m), new_tape(), new_tape()
        work = np.zeros(m)                  for i in range(n):
        tape = new_tape()           =>          reset(arena); clear(work); reset(tape)
        row = np.empty(sizes[i])                row = carve(arena, float64, sizes[i])

An *arena* is a tape that only lends its memory. Arrays that are kept on a tape come from one that lives as long.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import Builder, type_constant
from s2s.ir.nodes import Apply, Assign, Block, For, Function, If, Raise, Stmt, Var, While
from s2s.ir.types import NONE, Shelf, is_array, is_numeric_array, is_reference
from s2s.ir.walk import assignments, map_blocks, reads, rewrite, rewrite_nests, targets, variables, walk
from s2s.runtime import TAPE

_ARRAYS = (ops.EMPTY, ops.ZEROS)
_ON_LANES = (ops.PUSH_LANES, ops.READ_LANES, ops.BEFORE_LANES)
# These leave no name for their tape.
_BORROWING = (ops.PUSH, ops.POP, ops.REWIND, ops.PUSH_SLAB, ops.POP_SLAB, ops.HOLD, *_ON_LANES)


def reuse_buffers(function: Function, effects: Effects) -> Function:
    loops = (s for s in function.body if isinstance(s, (For, While, If)))
    if not any(ops.is_op(ops.applied(s), *_ARRAYS, ops.NEW_TAPE) for s in walk(loops)):
        return function
    lives = _Lifetimes(function, effects)

    def change(nest: Any) -> list[Stmt]:
        nest = map_blocks(nest, lambda block: _with_arenas(block, lives))
        return [nest] if isinstance(nest, If) or getattr(nest, "parallel", False) else _hoisted(nest, lives)

    return function.with_body(_with_arenas(rewrite_nests(function.body, change), lives))


class _Lifetimes:
    def __init__(self, function: Function, effects: Effects) -> None:
        self.aliases, self.integers = effects.aliases(function), Integers(function.body)
        self.counts = assignments(function.body)
        self.shown = set(variables(function.results))  # to code that might keep them
        self.passed = set(self.shown)  # the tapes among these have other names
        for s in function.nested:
            if held := [var for var in reads(s) if is_reference(var.type)]:
                value: Any = ops.applied(s)
                self.passed.update(held[1:] if ops.is_op(value, *_BORROWING) else held)
                if isinstance(s, Raise) or (effects.of(s).external and not ops.is_op(value, ops.HOLD)):
                    self.shown.update(held)
                elif value and value.op.aliases and value.op not in ops.ON_TAPES and references(targets(s)):
                    self.shown.update(held)  # the result may be a view of another type, which no class records

    def is_private(self, tape: Var) -> bool:
        return tape not in self.passed and self.counts[tape] <= 1

    def ends_with(self, array: Var, inside: Any, tape: Var | None = None) -> bool:
        """Whether a new array is lost after a block that makes the assignments `inside`, if this `tape` is."""
        for var in self.aliases.members[self.aliases.find(array)]:
            if not is_array(var.type) or isinstance(var.type, Shelf):
                if var is not tape:
                    return False
            elif var is array or (var in inside and not ops.is_op(self.integers.defined.get(var), *_ARRAYS)):
                if var in self.shown or inside[var] < self.counts[var] or not is_numeric_array(var.type):
                    return False
        return True


def _hoisted(loop: For | While, lives: _Lifetimes) -> list[Stmt]:
    inside, outer, arena = assignments([loop]), Builder(loop.at), Var("arena", TAPE)
    always, carved = set(loop.body), list[Stmt]()

    def change(statement: Any) -> list[Stmt]:
        b, array, made = Builder(statement.at), statement.target, statement.value
        if made.op is ops.NEW_TAPE:
            if not lives.is_private(array):
                return [statement]
            outer.add(statement)
            b.apply(ops.RESET, (array,), NONE)
        elif (
            statement in always
            and inside.keys().isdisjoint(reads(statement))
            and _is_reusable(statement, inside, lives)
        ):
            outer.add(replace(statement, value=Apply(ops.EMPTY, made.args)))
            if made.op is ops.ZEROS:
                b.apply(ops.CLEAR, (array,), NONE)
        elif _can_carve(array) and lives.ends_with(array, inside):
            carved.append(statement)
            return _carved(statement, arena)
        else:
            return [statement]
        return b.statements

    def block(statements: Block) -> Iterator[Stmt]:
        for s in statements:
            if ops.is_op(ops.applied(s), *_ARRAYS, ops.NEW_TAPE):
                yield from change(s)
            else:
                yield map_blocks(s, block) if isinstance(s, If) else s

    body, after = tuple(block(loop.body)), Builder(loop.at)
    if carved:
        start = Builder(loop.at)
        outer.assign(arena, Apply(ops.NEW_TAPE, ()))
        start.apply(ops.RESET, (arena,), NONE)
        after.apply(ops.HOLD, (arena,), NONE)
        body = (*start.statements, *body)
    return [*outer.statements, replace(loop, body=body), *after.statements] if outer.statements else [loop]


def _is_reusable(made: Assign, inside: Collection[Var], lives: _Lifetimes) -> bool:
    names = lives.aliases.members[lives.aliases.find(made.target)]
    own = all(is_array(var.type) and var in inside for var in names)
    return own and all(map(lives.integers.never_negative, made.value.args[1:]))


def _with_arenas(block: Block, lives: _Lifetimes) -> Block:
    """Gives each private tape that the block makes an arena, for the arrays that its loops make and push."""
    for start in [s for s in block if ops.is_op(ops.applied(s), ops.NEW_TAPE)]:
        tape: Var = start.target  # type: ignore[union-attr]
        before, rest = block[: block.index(start) + 1], block[block.index(start) + 1 :]
        kept = set(_kept(rest, tape)) if lives.is_private(tape) else set()
        inside = assignments(rest) if kept else None
        chosen = {var for var in kept if _can_carve(var) and lives.ends_with(var, inside, tape)}
        if chosen:
            b, arena = Builder(start.at), Var("arena", TAPE)
            b.assign(arena, Apply(ops.NEW_TAPE, ()))
            b.statements += _all_carved(rest, chosen, arena)
            b.apply(ops.HOLD, (arena,), NONE)
            block = (*before, *b.statements)
    return block


def _kept(block: Block, tape: Var) -> Iterable[Var]:
    """The new arrays that are pushed whenever they are made, at once or by the next iteration."""
    for inner in (inner for s in walk(block) if isinstance(s, (For, While, If)) for inner in s.blocks):
        source = {s.target: s.value for s in inner if isinstance(s, Assign)}
        for value in source.values():
            if ops.is_op(value, ops.PUSH) and value.args[0] is tape:
                var, seen = value.args[2], set()
                while isinstance(source.get(var), Var) and var not in seen:
                    seen.add(var)
                    var = source[var]
                if ops.is_op(source.get(var), *_ARRAYS):
                    yield var


def _can_carve(array: Var) -> bool:
    return is_numeric_array(array.type) and array.type.layout == "C" and array.type.mutable


def _all_carved(block: Block, arrays: Collection[Var], arena: Var) -> Block:
    return rewrite(block, lambda s: _carved(s, arena) if getattr(s, "target", None) in arrays else None)


def _carved(made: Assign, arena: Var) -> list[Stmt]:
    b, array = Builder(made.at), made.target
    b.assign(array, Apply(ops.CARVE, (arena, type_constant(array.type.dtype), *made.value.args[1:])))
    if made.value.op is ops.ZEROS:
        b.apply(ops.CLEAR, (array,), NONE)
    return b.statements
