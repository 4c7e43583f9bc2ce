"""Carries an array of a few elements round a loop as scalars, where each step makes a new one of the same shape.

    y = np.zeros(2)                     y_0 = y_1 = 0.0
    for t in range(n):          =>      for t in range(n):
        y = y + dt * f(y)                   y = np.array([y_0, y_1]); y_0, y_1 = y + dt * f(y)

The arrays that remain have known shapes and last for one step, so they can become scalars too.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from itertools import product
from typing import Any

from s2s.analysis.partition import Partition
from s2s.ir import ops
from s2s.ir.builder import Builder, integer, type_constant
from s2s.ir.nodes import Apply, Assign, Block, Const, Function, Stmt, Store, Var
from s2s.ir.types import is_numeric_array
from s2s.ir.walk import cells, definitions, reads, rewrite, walk
from s2s.optimize.small_arrays import is_small

Shape = tuple[int, ...]


def carry_as_scalars(function: Function) -> Function:
    """The result needs simplifying, unless it is the same function."""
    copies: list[Any] = [s for s in function.nested if _is_copy(s)]
    if not copies or function.boundscheck or function.rule is not None:
        return function
    classes, families = Partition(), defaultdict[Var, set[Var]](set)
    for copy in copies:
        classes.unite([copy.target, copy.value])
    for copy in copies:
        families[classes.find(copy.target)] |= {copy.target, copy.value}
    defined, mutable = definitions(function.body), cells(function.body)
    shapes: dict[Var, Shape] = {}
    for family in families.values():
        made = [defined.get(var) for var in family - mutable if not isinstance(defined.get(var), Var)]
        first = next(filter(is_small, made), None)
        if first and all(ops.is_op(value, ops.EMPTY, ops.ZEROS) for value in made) and _are_values(family, function):
            shapes |= dict.fromkeys(family, tuple(int(extent.value) for extent in first.args[1:]))
    while wrong := _of_other_shapes(shapes, defined):
        shapes = {var: shape for var, shape in shapes.items() if classes.find(var) not in map(classes.find, wrong)}
    scalars = {
        cell: {index: Var(cell.name, cell.type.dtype, cell.temporary) for index in product(*map(range, shapes[cell]))}
        for cell in mutable.intersection(shapes)
    }

    def change(statement: Any) -> list[Stmt] | None:
        if not _is_copy(statement):
            return None
        b, target, source = Builder(statement.at), statement.target, statement.value
        if source in scalars:
            b.assign(target, Apply(ops.EMPTY, (type_constant(target.type), *map(integer, shapes[source]))))
            for index, scalar in scalars[source].items():
                b.store(target, map(integer, index), scalar)
        for index, scalar in scalars.get(target, {}).items():
            b.assign(scalar, b.load(source, map(integer, index)))
        return b.statements or None

    return function.with_body(rewrite(function.body, change)) if scalars else function


def _is_copy(statement: Any) -> bool:
    return type(statement) is Assign and type(statement.value) is Var and is_numeric_array(statement.target.type)


def _are_values(family: set[Var], function: Function) -> bool:
    """Whether each array is filled before it gets a second name, and after that only loaded from."""
    if not family.isdisjoint(function.results) or len({var.type for var in family}) > 1:
        return False
    stores = {s for s in function.nested if isinstance(s, Store) and s.array in family}
    for block in (function.body, *(block for s in function.nested for block in getattr(s, "blocks", ()))):
        stores -= _filling(block, family)
    uses = (s for s in function.nested if not isinstance(s, Store) and not family.isdisjoint(reads(s)))
    return not stores and all(_is_copy(s) or ops.is_op(ops.applied(s), ops.LOAD, ops.EXTENT) for s in uses)


def _filling(block: Block, family: set[Var]) -> set[Stmt]:
    """The stores to the arrays that a block allocates, up to the statement that holds the first copy of each."""
    unnamed, found = set[Var](), set[Stmt]()
    for statement in block:
        if isinstance(statement, Assign) and statement.target in family and isinstance(statement.value, Apply):
            unnamed.add(statement.target)
        elif unnamed:
            unnamed -= {s.value for s in walk([statement]) if isinstance(s, Assign) and _is_copy(s)}
            found.update(s for s in walk([statement]) if isinstance(s, Store) and s.array in unnamed)
    return found


def _of_other_shapes(shapes: dict[Var, Shape], defined: dict[Var, Any]) -> list[Var]:
    """The allocations that may not have their shape, even if all arrays before them had."""

    @cache
    def known(extent: Any) -> int | None:
        value: Any = defined.get(extent)
        if isinstance(extent, Const):
            return int(extent.value)
        if ops.is_op(value, ops.EXTENT) and value.args[0] in shapes:
            return shapes[value.args[0]][value.args[1].value]
        sides = set(map(known, value.args)) if ops.is_op(value, ops.COMMON_EXTENT) else {None}
        return (sides - {1} or sides).pop() if len(sides - {1}) < 2 else None

    made = {var: value for var in shapes if isinstance(value := defined.get(var), Apply)}
    return [var for var, value in made.items() if tuple(map(known, value.args[1:])) != shapes[var]]
