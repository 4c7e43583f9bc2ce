"""The atomic operations of a kernel, on CPU threads.

                                       while more:
    old = atomic.max(a, i, v)    =>        old = a[i]
                                           more = not atomic_replace(a, i, old, max(old, v))

One CPU thread runs a whole block, so a shared array needs only a load and a store.
"""

from __future__ import annotations

import operator
from collections.abc import Collection
from typing import Any

from s2s.ir import kernels, ops
from s2s.ir.builder import TRUE, Builder, number
from s2s.ir.nodes import Apply, Atom, Block, Stmt, Var, While
from s2s.ir.types import BOOL
from s2s.ir.walk import rewrite

_ARITHMETIC = ("add", "sub", "and_", "or_", "xor")


def with_cpu_updates(block: Block, private: Collection[Var]) -> Block:
    used = kernels.used_in(block)

    def change(statement: Any) -> list[Stmt] | None:
        applied, b = ops.applied(statement), Builder(statement.at)
        if ops.is_op(applied, kernels.FENCE):
            return []
        if ops.is_op(applied, kernels.SETTLED):
            b.assign(statement.target, statement.value.args[0])
        elif kernels.is_atomic(statement):
            array, name, index, values = kernels.atomic_parts(statement.value)
            if name == "add" and statement.target not in used:
                b.store(array, index, values[0], add=True, atomic=array not in private)
            else:
                _update(b, statement.target, array, name, index, values, array in private)
        return b.statements or None

    return rewrite(block, change)


def _update(b: Builder, result: Var, array: Var, name: str, index: Any, values: Any, private: bool) -> None:
    more = b.assign(Var("more", BOOL), TRUE)
    b.assign(result, number(0, result.type))
    with b.nested() as attempt:
        old = b.assign(result, b.load(array, index))
        new = b.cast(_combined(b, name, old, *values), result.type)
        if private:
            b.store(array, index, new)
        else:
            b.assign(more, Apply(ops.NOT, (b.apply(ops.REPLACE, (array, old, new, *index), BOOL),)))
    b.statements += attempt if private else [While(more, tuple(attempt), b.at)]


def _combined(b: Builder, name: str, old: Atom, value: Atom, replacement: Any = None) -> Atom:
    kind, zero = old.type, number(0, old.type)

    def of(function: Any, *args: Atom) -> Atom:
        return b.scalar(ops.pure(function), *args)

    def choose(test: Atom, then: Atom, orelse: Atom) -> Atom:
        return b.apply(ops.SELECT, (test, b.cast(then, kind), b.cast(orelse, kind)), kind)

    if name in _ARITHMETIC:
        return of(getattr(operator, name), old, value)
    if name == "exch":
        return value
    if name == "cas":
        return choose(of(operator.eq, old, value), replacement, old)
    if name == "inc":
        return choose(of(operator.ge, old, value), zero, of(operator.add, old, number(1, kind)))
    if name == "dec":
        wraps = of(operator.or_, of(operator.eq, old, zero), of(operator.gt, old, value))
        return choose(wraps, value, of(operator.sub, old, number(1, kind)))
    beats = of(operator.gt if name.endswith("max") else operator.lt, value, old)
    return choose(of(operator.or_, beats, of(operator.ne, old, old)) if name.startswith("nan") else beats, value, old)
