"""Evaluates operations on constants, where Python and Numba are sure to agree."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from s2s.ir.builder import number
from s2s.ir.nodes import Const
from s2s.ir.types import BOOL, FLOAT, INT, Type, is_number

_COMPARISONS = {operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge, operator.not_}
_ARITHMETIC = {operator.add, operator.sub, operator.mul, operator.neg, operator.pos}
_INTEGER = {operator.and_, operator.or_, operator.xor, operator.floordiv, operator.mod, min, max, abs}


def fold(function: Any, args: Sequence[Any], kind: Type) -> Const | None:
    """The result as a constant, or None. Arithmetic on a float that the user has named is left for them to read."""
    for arg in args:
        if type(arg) is not Const or not is_number(arg.type):
            return None
    if not is_number(kind):
        return None
    if function not in _COMPARISONS:
        exact = function in _ARITHMETIC or (function in _INTEGER and kind in (INT, BOOL))
        if not exact or (kind not in (INT, BOOL) and any(arg.name for arg in args)):
            return None
    values = [getattr(arg.value, "item", lambda arg=arg: arg.value)() for arg in args]
    try:
        result = function(*values)
    except (ArithmeticError, TypeError):
        return None
    return None if kind is not FLOAT and abs(result) >= 2**63 else number(result, kind)
