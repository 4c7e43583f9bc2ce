"""Leaves out the guards for zero adjoints, and checks the gradient instead.

    d_x[i] += scale(d, p)       d_x[i] += d * p
    return value, d_x     =>    return value, d_x, has_nan(d_x)

A guard that mattered would have turned a NaN into zero. Adjoints are only added and multiplied, so without the guard
that NaN reaches the gradient, or is discarded as the zero would have been. If the check fails, the caller runs the
guarded form.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from s2s import runtime
from s2s.analysis.effects import Effects
from s2s.analysis.visible import Visible, visible
from s2s.ir import ops
from s2s.ir.builder import FALSE, Builder
from s2s.ir.nodes import Apply, Atom, Block, Call, For, Form, Function, Op, Program, Site, Stmt, Store, Symbol, While
from s2s.ir.types import BOOL, holds_floats
from s2s.ir.walk import blocks, rewrite, walk
from s2s.runtime.lowering import is_flat_floats

_GUARDS = (*ops.SCALES, ops.GUARDED, ops.PRODUCT)
_HAS_NAN = Op(Form.CALL, runtime.has_nan, reads=True)
_GUARDS_FOR_A_CHECK = 8  # cost about as much as reading one element again from memory


def may_run_twice(primal: Program, root: Symbol, effects: Effects) -> bool:
    """Whether an attempt can do no harm. A rule's code, or a derivative within the primal, may do more with a NaN."""
    return (
        not effects.overwritten(root)
        and visible(primal, root) == Visible()
        and not any(f.rule is not None or any(map(_is_guard, walk(f.body))) for f in primal.values())
    )


def omit_guards(program: Program, root: Symbol, gradients: int) -> Program:
    """The last results of the root are the `gradients`. It gains one more, unless that would not pay."""
    function = program[root]
    checked = [atom for atom in function.results[-gradients:] if holds_floats(atom.type)]
    if not all(is_flat_floats(atom.type) for atom in checked) or not _pays(program, root, checked):
        return program
    b = Builder(Site())
    found: Atom = FALSE
    for atom in checked:
        found = b.apply(ops.SELECT, (found, found, b.apply(_HAS_NAN, (atom,), BOOL)), BOOL)
    function = replace(function, body=(*function.body, *b.statements), results=(*function.results, found))
    return {symbol: _unguarded(f) for symbol, f in {**program, root: function}.items()}


def _is_guard(statement: Stmt) -> bool:
    return ops.is_op(ops.applied(statement), *_GUARDS)


def _pays(program: Program, root: Symbol, checked: list[Atom]) -> bool:
    """Whether the guards cost more than a pass over the gradient, as they do in more loops than index it."""
    function = program[root]
    counters = {s.index for s in function.nested if isinstance(s, For)}
    stores = [s for s in function.nested if isinstance(s, Store) and s.array in checked]
    axes = [len(counters.intersection(store.index)) for store in stores]
    rank, depths = max(axes, default=0), list(_guard_depths(program, function.body, {root}, 0))
    deeper, level = sum(depth > rank for depth in depths), depths.count(rank) if rank else 0
    return deeper > 1 or level > _GUARDS_FOR_A_CHECK * max(axes.count(rank), 1)


def _guard_depths(program: Program, block: Block, seen: set[Symbol], depth: int) -> Iterator[int]:
    for statement in block:
        if _is_guard(statement):
            yield depth
        for inner in blocks(statement):
            yield from _guard_depths(program, inner, seen, depth + isinstance(statement, (For, While)))
        if isinstance(statement, Call) and statement.function not in seen:
            seen.add(statement.function)
            yield from _guard_depths(program, program[statement.function].body, seen, depth)


def _unguarded(function: Function) -> Function:
    def change(statement: Any) -> list[Stmt] | None:
        if not _is_guard(statement):
            return None
        op, args = statement.value.op, statement.value.args
        return [replace(statement, value=args[1] if op is ops.GUARDED else Apply(ops.MUL, args))]

    return replace(function, body=rewrite(function.body, change))
