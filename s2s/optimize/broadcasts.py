"""Uses a small constant in place of an extent that is broadcast with it, since nothing else can come of that.

n = common_extent(m, 3); y = np.empty(n)        =>      common_extent(m, 3); y = np.empty(3)
"""

from __future__ import annotations

from typing import Any

from s2s.ir import ops
from s2s.ir.nodes import Const, Function, Var
from s2s.ir.walk import rewrite, substitute, substitute_operands

_LARGEST = 12


def fix_small_extents(function: Function) -> Function:
    """The result needs simplifying, unless it is the same function."""
    fixed: dict[Var, Any] = {}
    checks: list[Any] = [s for s in function.nested if ops.is_op(ops.applied(s), ops.COMMON_EXTENT)]
    for check in checks:
        for side in substitute(check.value, fixed).args:
            if isinstance(side, Const) and side.type is check.target.type and 1 < side.value <= _LARGEST:
                fixed[check.target] = side
    if not fixed:
        return function
    return function.with_body(rewrite(function.body, lambda statement: [substitute_operands(statement, fixed)]))
