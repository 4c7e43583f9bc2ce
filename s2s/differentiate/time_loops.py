"""Makes each time loop a function that can take any part of it.

for t in range(n):                    u = steps(0, n, 1, u, c)
    u = step(u, c)          =>
                                      def steps(start, stop, step, u, c):
                                          for t in range(start, stop): ...
"""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from s2s.differentiate.survey import Survey, is_users
from s2s.ir import ops
from s2s.ir.builder import ONE, TRUE, ZERO, Builder, integer
from s2s.ir.nodes import Apply, Block, Call, Const, For, Function, If, Loop, Program, Stmt, Symbol, Var
from s2s.ir.types import INT
from s2s.ir.walk import (
    assignments,
    free_variables,
    map_blocks,
    outer_cells,
    recursive,
    rename,
)
from s2s.optimize.normalize import normalize


@dataclass(frozen=True)
class Outlined:
    cells: range  # the parameters that the function also returns. The last counts the steps.
    proceed: int | None
    original: Loop


def outline(
    program: Program,
    root: Symbol,
    chosen: Collection[Stmt],
    accepts: Callable[[Function, range], bool],
    entered: Stmt | None = None,
) -> tuple[dict[Symbol, Function], dict[Symbol, Outlined]]:
    """The program with a function for each outermost chosen loop, and those functions. `entered` is looked into.

    A callee that changes is a new function, since other loops may still call it as it was.
    """
    functions, made, cyclic = dict(program), dict[Symbol, Outlined](), recursive(program)
    loops = Survey(program)

    @functools.cache
    def visit(symbol: Symbol) -> Symbol:
        function = program[symbol]
        if symbol in cyclic or not is_users(function) or set(loops.within(function.body)).isdisjoint(chosen):
            return symbol
        counts = assignments(function.body)

        def block(statements: Block) -> Iterator[Stmt]:
            for statement in statements:
                if statement in chosen:
                    assert isinstance(statement, Loop)
                    steps = Symbol(f"{symbol.name}_loop")
                    own, outlined, call = _function_of(statement, steps, counts, function)
                    if accepts(own, outlined.cells):
                        functions[steps], made[steps] = own, outlined
                    yield from call if steps in made else [statement]
                elif isinstance(statement, Call):
                    yield replace(statement, function=visit(statement.function))
                elif isinstance(statement, If) or statement is entered:
                    yield map_blocks(statement, block)
                else:
                    yield statement

        changed = symbol if symbol is root else Symbol(symbol.name)
        functions[changed] = normalize(replace(function, body=tuple(block(function.body))))
        return changed

    visit(root)
    return functions, made


def _function_of(
    loop: Loop, symbol: Symbol, counts: Counter[Var], home: Function
) -> tuple[Function, Outlined, list[Stmt]]:
    inside, caller, b = assignments([loop]), Builder(loop.at), Builder(loop.at)
    bounds = start, stop, step = Var("start", INT), Var("stop", INT), Var("step", INT)
    counter = caller.assign(Var("steps", INT), ZERO)
    cells = [*outer_cells(loop.body, counts), counter]
    others = [var for var in free_variables(loop.body) if var not in inside]
    if isinstance(loop, For):
        given = [caller.cast(bound, INT) for bound in (loop.start, loop.stop, loop.step)]
        known = isinstance(loop.step, Const)
        if known and isinstance(loop.start, Const) and loop.start.value >= 0 < loop.step.value:
            start = b.scalar(ops.MAX, start, given[0], name="first")  # so that an index is known not to be negative
        shape = replace(loop, start=b.cast(start, loop.start.type), stop=b.cast(stop, loop.stop.type))
        shape = replace(shape, step=loop.step if known else b.cast(step, loop.step.type))
        if loop.proceed is not None:
            caller.assign(loop.proceed, TRUE)
    else:
        given = [ZERO, integer(sys.maxsize), ONE]
        shape = For(Var("_", INT), start, stop, ONE, loop.body, loop.at, loop.proceed)
    with b.nested() as counting:
        b.assign(counter, Apply(ops.ADD, (counter, ONE)))
    if shape.proceed is None:
        b.add(shape)
        b.assign(counter, b.scalar(ops.ADD, counter, b.apply(ops.TRIPS, (shape.start, shape.stop, shape.step), INT)))
    else:
        b.add(replace(shape, body=(*shape.body, *counting)))
    own = {var: var.fresh() for var in (*cells, *others)}
    steps = Function((*bounds, *own.values()), rename(b.statements, own), tuple(own[var] for var in cells), loop.at)
    caller.add(Call(tuple(cells), symbol, (*given, *cells, *others), loop.at))
    proceed = None if loop.proceed is None else 3 + cells.index(loop.proceed)
    outlined = Outlined(range(3, 3 + len(cells)), proceed, loop)
    return normalize(replace(steps, boundscheck=home.boundscheck)), outlined, caller.statements
