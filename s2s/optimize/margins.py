"""Zeroes only the margins of a new array, where a loop is about to overwrite the rest.

y = np.zeros(n)                     y = np.empty(n); clear(y[:1]); clear(y[m:])
for i in range(1, m):       =>      for i in range(1, m):
    y[i] = a                            y[i] = a
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, integer
from s2s.ir.nodes import Apply, Assign, Block, Const, For, Function, Site, Stmt, Store, Var
from s2s.ir.types import INT, NONE
from s2s.ir.walk import reads, walk


def zero_only_margins(function: Function) -> Function:
    body = function.body
    fresh = [s for s in body if isinstance(s, Assign) and ops.is_op(s.value, ops.ZEROS) and s.target.type.ndim == 1]
    fresh = [made for made in fresh if not isinstance(made.value.args[1], Const)]  # those are short, as a rule
    if not fresh or function.boundscheck:
        return function
    integers = Integers(body)
    for made in fresh:
        if made.target in integers.defined:
            body = _with_margins(body, made, integers) or body
    return function if body is function.body else replace(function, body=body)


def _with_margins(body: Block, made: Assign, integers: Integers) -> Block | None:
    """Single elements that are stored ahead of the loop move down to it, so that they follow the zeros."""
    array, names, early = made.target, {made.target}, list[Stmt]()
    for loop in body[body.index(made) + 1 :]:
        uses = [s for s in walk([loop]) if not names.isdisjoint(reads(s)) and not _is_extent(s)]
        if uses == [loop] and (applied := ops.applied(loop)) and applied.op.view and not applied.op.writes:
            names.add(loop.target)  # type: ignore[union-attr]
        elif not all(isinstance(use, Store) and use.array is array and not (use.add or use.atomic) for use in uses):
            return None
        elif uses == [loop]:
            early.append(loop)
        elif uses:
            break
    else:
        return None
    if not isinstance(loop, For) or (offset := _offset(loop, array, integers)) is None:
        return None
    b = Builder(Site(made.at.span, derived=True))
    if first := int(loop.start.value) + offset:
        _clear(b, array, ":b:", integer(first))
    if offset or integers.polynomial(loop.stop) != integers.polynomial(made.value.args[1]):
        _clear(b, array, "a::", b.scalar(ops.MAX, b.scalar(ops.ADD, loop.stop, integer(offset)), ZERO))
    changes: dict[Stmt, list[Stmt]] = {store: [] for store in early}
    changes[made] = [replace(made, value=Apply(ops.EMPTY, made.value.args))]
    changes[loop] = [*b.statements, *early, loop]
    return tuple(new for statement in body for new in changes.get(statement, [statement]))


def _is_extent(statement: Stmt) -> bool:
    return ops.is_op(ops.applied(statement), ops.EXTENT)


def _offset(loop: For, array: Var, integers: Integers) -> int | None:
    """A number `k` such that every iteration `i` stores `array[i + k]`, which never counts from the end."""
    if not isinstance(loop.start, Const) or (loop.step, loop.proceed) != (ONE, None) or loop.stop.type is not INT:
        return None
    for store in loop.body:
        if isinstance(store, Store) and store.array is array:
            offset = integers.offset(store.index[0], loop.index)
            if offset is not None and loop.start.value + offset >= 0:
                return offset
    return None


def _clear(b: Builder, array: Var, pattern: str, bound: Any) -> None:
    b.apply(ops.CLEAR, (b.apply(ops.view((pattern,)), (array, bound), array.type, "margin"),), NONE)
