"""Removes the check of a divisor that cannot be zero.

r = sqrt(dx * dx + 0.01); y = m / nonzero(r)    =>    y = m / r
"""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types

from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Const, Form, Function, Var
from s2s.ir.types import INT, is_complex, is_number
from s2s.ir.walk import rewrite, walk

_UNKNOWN, _NOT_NEGATIVE, _POSITIVE = range(3)  # a NaN counts as positive, since it is not zero
_NEVER_NEGATIVE = {abs, math.fabs, np.abs, np.fabs, math.exp, np.exp, np.square}


def remove_needless_checks(function: Function) -> Function:
    if not any(ops.is_op(ops.applied(statement), ops.NONZERO) for statement in walk(function.body)):
        return function
    integers = Integers(function.body)
    known: dict[Var, int] = {}

    def sign(atom: Any) -> int:
        if isinstance(atom, Var) and atom.type is not INT:
            return known.get(atom, _UNKNOWN)
        real = is_number(atom.type) and not is_complex(atom.type)
        least = (atom.value if isinstance(atom, Const) else integers.least(atom)) if real else None
        return _UNKNOWN if least is None or least < 0 else _POSITIVE if least > 0 else _NOT_NEGATIVE

    for var, value in integers.defined.items():
        if isinstance(var.type, types.Float) and isinstance(value, Apply) and value.op.form is Form.CALL:
            known[var] = _sign_of(value, list(map(sign, value.args)))

    def change(statement: Any) -> list[Assign] | None:
        applied = ops.applied(statement)
        needless = applied is not None and applied.op is ops.NONZERO and sign(applied.args[0]) == _POSITIVE
        return [replace(statement, value=applied.args[0])] if applied and needless else None

    return replace(function, body=rewrite(function.body, change))


def _sign_of(value: Apply, signs: list[int]) -> int:
    function, args = value.op.target, value.args
    if function in (operator.add, np.add):
        return max(signs) if min(signs) else _UNKNOWN
    if function in (math.sqrt, np.sqrt) or value.op is ops.NONZERO:
        return signs[0]
    if function is max:
        return max(signs)
    is_even_power = function is operator.pow and isinstance(args[1], Const) and args[1].value % 2 == 0
    is_product = function in (operator.mul, operator.truediv) and (min(signs) or args[0] is args[1])  # may underflow
    return _NOT_NEGATIVE if is_even_power or is_product or function in _NEVER_NEGATIVE else _UNKNOWN
