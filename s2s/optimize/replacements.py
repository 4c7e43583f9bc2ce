"""Keeps one array where each step of a loop replaces it with another of the same shape, once done with the old one.

    force = np.zeros(n)                     force = np.zeros(n)
    for t in range(steps):          =>      for t in range(steps):
        v += force                              v += force
        force = np.zeros(n); ...                force[:] = 0.0; ...

Its shape is then known in the loop, and it has one shadow that need not travel forward.
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Assign, Block, For, Function, Stmt, Store, Var, While
from s2s.ir.types import is_numeric_array
from s2s.ir.walk import cells, map_blocks, reads, targets, walk


def replace_in_place(function: Function) -> Function:
    """The result needs simplifying, unless it is the same function."""
    carried = {cell for cell in cells(function.body) if is_numeric_array(cell.type)}
    if not carried or function.boundscheck or function.rule is not None:
        return function
    changes: dict[Stmt, list[Stmt]] = {}
    for block in (function.body, *(block for s in function.nested for block in getattr(s, "blocks", ()))):
        for loop in (s for s in block if isinstance(s, (For, While)) and not getattr(s, "parallel", False)):
            for last in (s for s in loop.body if isinstance(s, Assign) and s.target in carried):
                changes |= _changes(function, block, loop, last)
    return function.with_body(_changed(function.body, changes)) if changes else function


def _changed(block: Block, changes: dict[Stmt, list[Stmt]]) -> list[Stmt]:
    return [new for s in block for new in changes.get(s) or [map_blocks(s, lambda inner: _changed(inner, changes))]]


def _changes(function: Function, block: Block, loop: Any, last: Assign) -> dict[Stmt, list[Stmt]]:
    """For the cell that `last` gives its next array."""
    before, cell = block[: block.index(loop)], last.target
    start = _assignment(before, cell)
    first, new = start and _assignment(before, start.value), _assignment(loop.body, last.value)
    if not (start and first and new) or not all(ops.is_op(s.value, ops.EMPTY, ops.ZEROS) for s in (first, new)):
        return {}
    if first.value.args != new.value.args or not set(function.results).isdisjoint(_names(first.target, block)):
        return {}
    entries = [s.target for s in loop.body if isinstance(s, Assign) and s.value is cell]
    ends = (
        _is_done([first.target], block, block.index(loop), start),
        _is_done(entries, loop.body, loop.body.index(new), None),
        _is_done([new.target], loop.body, len(loop.body), last),
    )
    if not all(ends):
        return {}
    b, shape = Builder(new.at), new.value.args[1:]
    b.assign(new.target, first.target)
    if new.value.op is ops.ZEROS:
        order = -1 if cell.type.layout == "F" else 1
        with ExitStack() as nest:
            index = [nest.enter_context(b.loop(extent)) for extent in shape[::order]][::order]
            b.store(first.target, index, number(0, cell.type.dtype))
    return {new: b.statements, last: [replace(last, value=first.target)]}


def _assignment(block: Block, var: Any) -> Assign | None:
    return next((s for s in block if isinstance(s, Assign) and s.target is var), None)


def _names(array: Var, block: Block) -> set[Any]:
    """The array and its views."""
    names: set[Any] = {array}
    for statement in walk(block):
        if _is_view(statement) and not names.isdisjoint(reads(statement)):
            names.update(targets(statement))
    return names


def _is_view(statement: Stmt) -> bool:
    applied = ops.applied(statement)
    return applied is not None and applied.op.view and not (applied.op.reads or applied.op.writes)


def _is_done(arrays: list[Var], block: Block, end: int, handover: Stmt | None) -> bool:
    """Whether nothing from position `end` on uses the elements, and only views and the `handover` name them."""
    names = {name for array in arrays for name in _names(array, block)}
    for position, outer in enumerate(block):
        for statement in (s for s in walk([outer]) if s is not handover and not names.isdisjoint(reads(s))):
            applied = ops.applied(statement)
            accesses = isinstance(statement, Store) or ops.is_op(applied, ops.LOAD)
            if not (_is_view(statement) or ops.is_op(applied, ops.EXTENT) or (accesses and position < end)):
                return False
    return True
