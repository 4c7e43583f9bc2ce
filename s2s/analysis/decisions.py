"""The lines whose floats go on to decide something, so that their last bit matters.

r = sqrt(s); if r < cut: ...        compared: a replay of these lines must give the same bits as the first run
k = int(log(x) / log(2.0))          rounded: they must also call the same functions as the plain call
"""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from s2s import runtime
from s2s.analysis.aliases import references
from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Call, Program, Stmt, Store, Var
from s2s.ir.types import holds_floats, is_float, is_number
from s2s.ir.walk import variables, walk

_COMPARISONS = {
    operator.lt, operator.le, operator.gt, operator.ge, np.less, np.less_equal, np.greater, np.greater_equal,
    max, min, abs, np.maximum, np.minimum, np.fmax, np.fmin, np.abs, np.fabs, math.fabs, np.sign, math.copysign,
    np.argmax, np.argmin,
}  # fmt: skip
_ROUNDINGS = {
    operator.floordiv, operator.mod, round, np.floor, np.ceil, np.trunc, np.rint, np.round, np.floor_divide,
    np.remainder, np.fmod, math.fmod,
}  # fmt: skip
_HARMLESS = {math.isnan, math.isinf, math.isfinite, np.isnan, np.isinf, np.isfinite}
_KEEPING = {*ops.ON_TAPES, ops.PUSH_SLAB, ops.POP_SLAB, ops.CARVE, ops.COPY_INTO, ops.HOLD}  # these only move values


class Decisions:
    """Looks at the program when it is first asked, since most programs raise no question."""

    def __init__(self, program: Program) -> None:
        self._program = dict(program)

    @functools.cached_property
    def _lines(self) -> _Lines:
        return _Lines(self._program)

    def compared(self, statement: Assign) -> bool:
        """Whether this operation, in any copy of its line, reaches a decision of either kind."""
        return _line(statement) in self._lines.compared

    def compares_any(self, span: Span | None) -> bool:
        """Whether any operation of this line does, however the line has been rewritten since."""
        return span in self._lines.spans

    def rounded(self, statement: Assign) -> bool:
        return _line(statement) in self._lines.rounded


class _Lines:
    def __init__(self, program: Program) -> None:
        self._sources: dict[Var, list[Var]] = defaultdict(list)
        self._comparing: list[Var] = []
        self._rounding: list[Var] = []
        statements = [statement for function in program.values() for statement in walk(function.body)]
        for statement in statements:
            if isinstance(statement, Assign):
                self._assign(statement)
            elif isinstance(statement, Store):
                stays_float = is_float(statement.array.type.dtype)
                (self._sources[statement.array] if stays_float else self._rounding).extend(_floats([statement.value]))
            elif isinstance(statement, Call):
                callee = program[statement.function]
                pairs = zip((*callee.params, *statement.targets), (*statement.args, *callee.results), strict=True)
                for target, source in pairs:
                    self._link(target, [source])
        self.rounded, self.compared = (
            {_line(s) for s in statements if isinstance(s, Assign) and s.target in found}
            for found in map(self._upstream, (self._rounding, self._rounding + self._comparing))
        )
        self.spans = {span for span, _ in self.compared}

    def _assign(self, statement: Assign) -> None:
        target, value = statement.target, statement.value
        operands = _floats([value])
        if not isinstance(value, Apply):
            return self._link(target, operands)
        op = value.op
        if op.writes:
            for memory in references(value.args):
                self._link(memory, operands)
        if op.target in (runtime.has_nan, runtime.run_chunks):  # the one only checks, and the other only adds copies
            return None
        if op in _KEEPING:
            return self._link(target, operands)
        tie = statement.at.derived or any(ops.is_literal(a, 0) for a in value.args)  # ours ask what `max` chose
        if op.target in _COMPARISONS or (op in (ops.EQ, ops.NE) and tie):
            self._comparing += operands
        elif op.target in _ROUNDINGS:
            self._rounding += operands
        elif not holds_floats(target.type) and op.target not in _HARMLESS and op is not ops.EXTENT:
            self._rounding += operands if is_number(target.type) else ()
        elif op.reads and op is not ops.LOAD:  # such as a sort, whose result may be indices
            self._comparing += operands
        if op.reads and not is_number(target.type) and not holds_floats(getattr(target.type, "dtype", target.type)):
            self._rounding += operands
        return self._link(target, operands)

    def _link(self, target: Var, sources: Iterable[object]) -> None:
        for source in _floats(sources):
            self._sources[target].append(source)
            if len(references([target, source])) == 2:
                self._sources[source].append(target)

    def _upstream(self, start: list[Var]) -> set[Var]:
        found, pending = set(start), list(start)
        while pending:
            new = set(self._sources.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found


def _floats(exprs: Iterable[object]) -> list[Var]:
    return [var for var in variables(exprs) if holds_floats(var.type)]  # type: ignore[arg-type]


def _line(statement: Stmt) -> tuple[Span | None, Hashable]:
    """The same for all copies of an operation, but not for its line's adjoint."""
    applied = ops.applied(statement)
    return statement.at.span, (applied and applied.op, statement.at.is_adjoint)
