"""Turns the zeroing of a new array into a loop just before the loop that first uses it, so that the two can be fused.

d_x = np.zeros(n)                   d_x = np.empty(n)
for i in range(n):          =>      for i in range(n): d_x[i] = 0.0
    d_x[i] += a                     for i in range(n): d_x[i] += a
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.interleaving import Interleaving
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, number
from s2s.ir.nodes import Apply, Assign, Const, For, Function, Site, Stmt, Store, Var
from s2s.ir.walk import reads, walk
from s2s.optimize.contraction import element_of

_MOST_ARRAYS = 3  # each costs a round of fusion


def spell_out_zeros(function: Function, effects: Effects) -> Function:
    fresh = {s.target: s for s in function.body if isinstance(s, Assign) and ops.is_op(s.value, ops.ZEROS)}
    if not fresh or function.boundscheck:
        return function
    facts = Interleaving(function, effects)
    changed: dict[Stmt, list[Stmt]] = {}
    done = 0
    for statement in function.body:
        for array in dict.fromkeys(var for inner in walk([statement]) for var in reads(inner) if var in fresh):
            made = fresh.pop(array)
            if done < _MOST_ARRAYS and (axis := _axis(statement, array, made, facts)) is not None:
                done += 1
                changed[made] = [replace(made, value=Apply(ops.EMPTY, made.value.args))]
                changed.setdefault(statement, [statement]).insert(0, _zeroing(array, made, axis, statement))
    return (
        replace(function, body=tuple(new for s in function.body for new in changed.get(s, [s]))) if done else function
    )


def _axis(loop: Any, array: Var, made: Assign, facts: Interleaving) -> int | None:
    """The axis along which each iteration owns its elements. A serial loop gains only if the zero is never stored."""
    if not isinstance(loop, For) or (loop.start, loop.step) != (ZERO, ONE) or not array.type.ndim:
        return None
    uses = [statement for statement in walk(loop.body) if array in reads(statement)]
    places = [element_of(statement) for statement in uses]
    if not any(isinstance(statement, Store) for statement in uses) or any(found is not array for found, _ in places):
        return None
    polynomial = facts.integers.polynomial
    for axis, extent in enumerate(made.value.args[1:]):
        if len(places[0][1]) > 1 and all(_is_field(index, axis) for _, index in places):
            continue  # a row of a few fields is too short for a loop of its own
        covers = polynomial(extent) == polynomial(loop.stop) or loop.parallel
        if covers and all(index[axis] is loop.index for _, index in places) and (loop.parallel or array.type.ndim == 1):
            return axis if (facts.carries_only_sums(loop) if loop.parallel else facts.is_free(loop)) else None
    return None


def _is_field(index: Any, axis: int) -> bool:
    return axis == 0 and all(isinstance(atom, Const) for atom in index[1:])


def _zeroing(array: Var, made: Assign, axis: int, user: Stmt) -> Stmt:
    """It takes the line of the loop that it is to fuse with."""
    b, shape = Builder(Site(made.at.span, derived=True)), made.value.args[1:]
    order = [axis, *(k for k in range(len(shape))[:: -1 if array.type.layout == "F" else 1] if k != axis)]
    with ExitStack() as nest:
        index = {k: nest.enter_context(b.loop(shape[k])) for k in order}
        b.store(array, [index[k] for k in range(len(shape))], number(0, array.type.dtype))
    return replace(b.statements[0], at=Site(user.at.span, derived=True))
