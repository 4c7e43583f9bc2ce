"""Replaces calls of the C library by our inlined `exp`, `log`, `sin` and their like, where that is faster and safe.

Ours may differ in the last bit. So a result that is rounded to a whole number keeps the library's function, and one
that is compared gets the same function in every copy of its line, or a replay could take another branch.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types

from s2s import runtime
from s2s.analysis.decisions import Decisions
from s2s.ir import ops
from s2s.ir.nodes import Apply, Function, Stmt
from s2s.ir.walk import rewrite
from s2s.runtime.vector_math import UNARY

_OURS = UNARY | dict.fromkeys((operator.pow, math.pow, np.power), runtime.power)
_SIMPLE_EXPONENTS = (0, 1, 2, -1, 0.5)  # LLVM calls nothing for these
_FAST_ALONE = (runtime.sin, runtime.cos, runtime.tanh)  # in double precision; the others gain only as vectors


class Elementary:
    def __init__(self, decisions: Decisions) -> None:
        self.decisions = decisions
        self._in_lanes: set[Any] = set()

    def can_inline(self, statement: Any) -> bool:
        applied = ops.applied(statement)
        if applied is None or applied.op.target not in _OURS or applied.op != ops.pure(applied.op.target):
            return False
        kind = statement.target.type
        if any(ops.is_literal(arg, exponent) for arg in applied.args[1:] for exponent in _SIMPLE_EXPONENTS):
            return False
        alike = isinstance(kind, types.Float) and all(arg.type is kind for arg in applied.args)
        return alike and not self.decisions.rounded(statement)

    def is_ours(self, statement: Stmt) -> bool:
        applied = ops.applied(statement)
        return applied is not None and applied.op.target in _OURS.values()

    def will_be_vectors(self, statements: Iterable[Any]) -> None:
        for statement in filter(self.can_inline, statements):
            self._in_lanes.add(self._key(statement))

    def inline(self, function: Function) -> Function:
        def change(statement: Any) -> list[Stmt] | None:
            if not self.can_inline(statement):
                return None
            ours = _OURS[statement.value.op.target]
            alone = ours in _FAST_ALONE and statement.target.type is types.float64
            if self._key(statement) in self._in_lanes or (alone and not self.decisions.compared(statement)):
                return [replace(statement, value=Apply(ops.pure(ours), statement.value.args))]
            return None

        return replace(function, body=rewrite(function.body, change))

    def _key(self, statement: Any) -> Any:
        return (statement.at.span, statement.value.op) if self.decisions.compared(statement) else statement
