"""Removes the checks that an extent is not negative, wherever the error does not depend on them.

    check_size(n); y = np.zeros(n)        y = np.zeros(n)
    check_size(m)                    =>   check_size(m)         its array was never read, and is gone

Within a loop a check could keep other passes from their work, so there it stays only if its array is gone already.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.nodes import Block, Function, If, Stmt
from s2s.ir.walk import map_blocks


def remove_size_checks(function: Function, arrays_may_go: bool) -> Function:
    """With `arrays_may_go`, later passes may yet turn an array into scalars, so checks outside all loops stay."""
    if not any(ops.is_op(ops.applied(statement), ops.CHECK_SIZE) for statement in function.nested):
        return function
    return function.with_body(_without(Integers(function.body), arrays_may_go, function.body))


def _without(integers: Integers, keeps: bool, block: Block) -> list[Stmt]:
    out: list[Stmt] = []
    allocated: set[Any] = set()  # the extents that an allocation further on checks
    for statement in reversed(block):
        value: Any = ops.applied(statement)
        if ops.is_op(value, ops.EMPTY, ops.ZEROS) and not keeps:
            allocated.update(value.args[1:])
        if not (
            ops.is_op(value, ops.CHECK_SIZE) and (value.args[0] in allocated or integers.never_negative(*value.args))
        ):
            out.append(map_blocks(statement, partial(_without, integers, keeps and isinstance(statement, If))))
    return out[::-1]
