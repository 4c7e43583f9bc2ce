"""Takes the fraction of a float without a trip through the integers.

i = int(x); f = x - i    =>    i = int(x); f = x - np.trunc(x)
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Apply, Function, Stmt
from s2s.ir.types import FLOAT, INT
from s2s.ir.walk import definitions, rewrite

_ROUNDINGS = {ops.CAST: np.trunc, ops.pure(math.floor): np.floor, ops.pure(math.ceil): np.ceil}


def round_as_floats(function: Function) -> Function:
    """The results differ only where the float is too large for an integer, and so the plain call has none."""
    defined = definitions(function.body)

    def change(statement: Any) -> list[Stmt] | None:
        if not ops.is_op(ops.applied(statement), ops.SUB) or statement.target.type is not FLOAT:
            return None
        b, args = Builder(statement.at), list(statement.value.args)
        for side, whole in enumerate(args):
            made: Any = defined.get(whole) if whole.type is INT else None
            if ops.is_op(made, *_ROUNDINGS) and made.args[0].type is FLOAT:
                args[side] = b.scalar(ops.pure(_ROUNDINGS[made.op]), made.args[0])
                b.assign(statement.target, Apply(ops.SUB, tuple(args)))
                return b.statements
        return None

    return function.with_body(rewrite(function.body, change))
