"""Turns an array of a few elements that a long loop writes into scalars, before it is differentiated.

    k = np.empty(2)                                 for t in range(n):
    for t in range(n):                      =>          k_0 = f(y_0); k_1 = f(y_1)
        for c in range(2): k[c] = f(y[c])

Its elements can then be recomputed like any other scalar, where a load of what is overwritten would have to be saved.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

from s2s.analysis.lasting import Lasting
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, Const, For, Function, Store, Var, While
from s2s.ir.walk import blocks, reads, variables
from s2s.optimize.contraction import contract_arrays, element_of
from s2s.optimize.unroll import counts_of, size_unrolled, unrolled

_MOST_ELEMENTS = 12
_MOST_ADDED = 250  # statements, each of which has a reverse as well


def scalarise_small_arrays(facts: Lasting) -> Function:
    """One round: it unrolls the loops that index such arrays, or else replaces them. The result needs simplifying."""
    function, integers = facts.function, facts.integers
    indices = _small_arrays(function)
    chosen, ready, limit = set[Var](), set[Var](), len(function.nested) + _MOST_ADDED
    for array, atoms in indices.items():
        counters = {var for atom in atoms for term in integers.polynomial(atom) for var in term}
        if not atoms:
            ready.add(array)
        elif all(var in integers.loops and counts_of(integers.loops[var]) for var in counters):
            chosen |= counters if size_unrolled(function.body, chosen | counters) <= limit else set()
    if chosen:
        return function.with_body(unrolled(function.body, chosen))
    return contract_arrays(function, only=ready) if ready else function


def _small_arrays(function: Function) -> dict[Var, list[Var]]:
    """Those that one thread uses, an element at a time, with the variables that index them."""
    homes: dict[Var, int] = {}
    indices: dict[Var, list[Var]] = defaultdict(list)
    hot, barred = set[Var](), set(variables(function.results))

    def survey(block: Block, loops: tuple[Any, ...]) -> None:
        for statement in block:
            if isinstance(statement, Assign) and is_small(statement.value):
                homes[statement.target] = len(loops)
            array, index = element_of(statement)
            for var in filter(homes.__contains__, reads(statement)):
                if var is not array or any(getattr(loop, "parallel", False) for loop in loops[homes[var] :]):
                    barred.add(var)
                    continue
                indices[var] += variables(index)
                if isinstance(statement, Store) and any(isinstance(s, While) or not counts_of(s) for s in loops):
                    hot.add(var)
            for inner in blocks(statement):
                survey(inner, (*loops, statement) if isinstance(statement, (For, While)) else loops)

    survey(function.body, ())
    return {array: indices[array] for array in homes if array in hot and array not in barred}


def is_small(value: Any) -> bool:
    if not ops.is_op(value, ops.EMPTY, ops.ZEROS):
        return False
    extents = value.args[1:]
    known = all(isinstance(extent, Const) and extent.value > 0 for extent in extents)
    return known and math.prod(int(extent.value) for extent in extents) <= _MOST_ELEMENTS
