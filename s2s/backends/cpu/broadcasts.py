"""Gives the reverse of shifted slices a copy in which they are not broadcast, so that its additions can merge.

for i in range(n):                      if step:
    d[i * step] -= a            =>          for i in range(n): d[i] -= a; d[i + 1] += a
    d[i * step + 1] += a                else: as before

A slice is broadcast only if it has one element. Until they merge, each vector's store waits for the one before.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from s2s.analysis.integers import Integers
from s2s.backends.cpu.lanes.plans import is_innermost
from s2s.backends.cpu.splitting import LEFT_OVER
from s2s.ir import ops
from s2s.ir.builder import FALSE, TRUE, Builder
from s2s.ir.nodes import Atom, For, Function, If, Stmt, Store, Var
from s2s.ir.types import BOOL
from s2s.ir.walk import rename, rewrite_nests

_LARGEST = 150  # statements in a loop that is copied


def split_on_broadcasts(function: Function) -> Function:
    """The two loops share their variables, until the function is next put in normal form."""
    products = (value for value in map(ops.applied, function.nested) if value and value.op is ops.MUL)
    if function.boundscheck or not any(arg.type is BOOL for product in products for arg in product.args):
        return function
    integers = Integers(function.body)

    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, For) or loop.label is LEFT_OVER or len(loop.nested) > _LARGEST:
            return None
        if not is_innermost(loop) or not (steps := _steps_of_stencils(loop, integers)):
            return None
        b = Builder(loop.at)
        test: Atom = TRUE
        for step in steps:
            test = b.apply(ops.SELECT, (test, step, FALSE), BOOL)
        b.add(If(test, rename([loop], dict.fromkeys(steps, TRUE)), (replace(loop, label=LEFT_OVER),), loop.at))
        return b.statements

    return function.with_body(rewrite_nests(function.body, change))


def _steps_of_stencils(loop: For, integers: Integers) -> list[Var]:
    """The truth values that multiply the counter, in the indices of two or more additions to one row."""
    rows: dict[tuple[Any, ...], set[Var]] = defaultdict(set)
    for store in loop.body:
        if isinstance(store, Store) and store.add and store.at.derived:
            for atom in store.index:
                terms = [term for term in integers.polynomial(atom) if term]
                if len(terms) == 1 and loop.index in terms[0]:
                    rows[terms[0], store.array, *(other for other in store.index if other is not atom)].add(atom)
    steps = {var for (term, *_), atoms in rows.items() if len(atoms) > 1 for var in term if var.type is BOOL}
    return sorted(steps.difference(loop.assigned), key=lambda step: (integers.order.get(step, -1), step.name))
