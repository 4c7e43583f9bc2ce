"""How many threads a parallel loop deserves, from an estimate of its work that is made at run time."""

from __future__ import annotations

from typing import Any

from s2s.analysis.integers import Integers
from s2s.backends.cpu.sharing import Strategy
from s2s.backends.cpu.triangles import slope
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, integer, number
from s2s.ir.nodes import Atom, Block, Call, For, Form, If, Program, Symbol, While
from s2s.ir.types import FLOAT, INT, is_float
from s2s.ir.walk import assignments, variables

_GRAIN = 30_000.0  # simple operations: about what it costs to wake a thread
_COPY = 4.0  # operations to clear and add one element of a private copy
_UNKNOWN_TRIPS = 1000.0
_LIBRARY_CALL = 20.0


def chunk_count(b: Builder, loop: For, trips: Atom, strategy: Strategy, integers: Integers, program: Program) -> Atom:
    inside = assignments([loop]).keys()

    def real(atom: Atom) -> Atom:
        return b.cast(atom, FLOAT)

    def length(inner: Any, known: bool) -> Atom:
        if isinstance(inner, For) and ops.is_op(start := integers.defined.get(inner.start), ops.CHUNK_START) and known:
            return b.scalar(ops.DIV, start.args[2], start.args[1])  # type: ignore[union-attr]
        if isinstance(inner, For) and (bounds := (inner.start, inner.stop, inner.step)):
            if not variables(bounds) or (known and inside.isdisjoint(variables(bounds))):
                return real(b.apply(ops.TRIPS, bounds, INT))
        if known and slope(loop, inner, integers):
            return b.scalar(ops.MUL, number(0.5, FLOAT), real(trips))
        return number(_UNKNOWN_TRIPS, FLOAT)

    def cost(block: Block, callers: frozenset[Symbol]) -> Atom:
        flat, terms = 1.0, []
        for statement in block:
            applied = ops.applied(statement)
            if isinstance(statement, If):
                terms += [cost(statement.then, callers), cost(statement.orelse, callers)]
            elif isinstance(statement, (For, While)):
                terms.append(b.scalar(ops.MUL, length(statement, not callers), cost(statement.body, callers)))
            elif isinstance(statement, Call) and statement.function not in callers and len(callers) < 3:
                terms.append(cost(program[statement.function].body, callers | {statement.function}))
            elif isinstance(statement, Call) or (applied and applied.op.reads and applied.op is not ops.LOAD):
                flat += _UNKNOWN_TRIPS
            elif applied:
                named = applied.op.form is Form.CALL and getattr(applied.op.target, "__module__", "") in (
                    "math",
                    "cmath",
                    "numpy",
                )
                flat += _LIBRARY_CALL if named and is_float(statement.target.type) else 1  # type: ignore[union-attr]
        total: Atom = number(flat, FLOAT)
        for term in terms:
            total = b.scalar(ops.ADD, total, term)
        return total

    def at_most(a: Atom, limit: Atom) -> Atom:
        return b.apply(ops.SELECT, (b.scalar(ops.LT, limit, a), limit, a), a.type, "chunks")

    price: Atom = number(_GRAIN, FLOAT)
    for array in strategy.private:
        price = b.scalar(ops.ADD, price, b.scalar(ops.MUL, number(_COPY, FLOAT), b.product(b.shape(array))))
    affordable = b.scalar(ops.DIV, b.scalar(ops.MUL, real(trips), cost(loop.body, frozenset())), price)
    most = b.scalar(ops.FLOORDIV, trips, integer(2 * strategy.reach)) if strategy.reach else trips
    count = at_most(b.cast(at_most(affordable, real(most)), INT), b.apply(ops.THREAD_COUNT, (), INT, "threads"))
    return b.apply(ops.SELECT, (b.scalar(ops.LT, count, ONE), ONE, count), INT, "chunks")
