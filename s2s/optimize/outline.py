"""Makes a function of each loop nest that works on buffers which swap names.

    for _ in range(steps):                  for _ in range(steps):
        for i in range(now.size):               step(new, now)
            new[i] = f(now[i])        =>        now, new = new, now
        now, new = new, now

In the caller the buffers are one alias class of unknown size. In the function they are distinct, and of fixed size, so
its saved values go in an array and its loops can be vectorised.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, Call, For, Function, Program, Stmt, Symbol, Var, While
from s2s.ir.types import INT, is_number, is_numeric_array
from s2s.ir.walk import (
    assignments,
    definitions,
    free_variables,
    map_blocks,
    outer_cells,
    rename,
    walk,
    with_definitions,
)

_REMADE = (ops.EXTENT, ops.ADD, ops.SUB, ops.MUL)


def outline_swapping_loops(program: Program) -> dict[Symbol, Function]:
    effects, functions = Effects(program), dict(program)
    for symbol, function in program.items():
        aliases = effects.apart(function)
        if function.rule is None and any(map(aliases.flows, aliases.members)):
            outliner = _Outliner(symbol, function, functions)
            body = outliner.block(function.body, set())
            functions[symbol] = replace(function, body=body) if outliner.changed else function
    return functions


class _Outliner:
    def __init__(self, symbol: Symbol, function: Function, functions: dict[Symbol, Function]) -> None:
        self.symbol, self.function, self.functions, self.changed = symbol, function, functions, False
        self.counts, defined = assignments(function.body), definitions(function.body)
        self.cheap = {var: value for var, value in defined.items() if var.type is INT and ops.is_op(value, *_REMADE)}

    def block(self, block: Block, swapped: set[Var]) -> Block:
        out: list[Stmt] = []
        for statement in block:
            carried = outer_cells(statement.body, self.counts) if isinstance(statement, (For, While)) else []
            if any(is_numeric_array(cell.type) for cell in carried):
                now = {s.target for s in walk([statement]) if isinstance(s, Assign) and s.value in carried}
                out.append(map_blocks(statement, partial(self.block, swapped={*swapped, *references(now)})))
            elif isinstance(statement, For) and self._suits(statement, carried, swapped):
                out.append(self._outlined(statement, carried))
            elif getattr(statement, "parallel", False):
                out.append(statement)
            else:
                out.append(map_blocks(statement, lambda inner: self.block(inner, swapped)))
        return tuple(out)

    def _suits(self, loop: For, carried: list[Var], swapped: set[Var]) -> bool:
        used = free_variables([loop])
        plain = all(is_number(var.type) or is_numeric_array(var.type) for var in (*used, *carried))
        return plain and not swapped.isdisjoint(used)

    def _outlined(self, loop: For, carried: list[Var]) -> Call:
        body = with_definitions([loop], self.cheap, loop.at)
        inputs = list(dict.fromkeys((*free_variables(body), *carried)))
        params = {var: var.fresh() for var in inputs}
        names = {**params, **{var: var.fresh() for var in assignments(body)}}
        starts = [Assign(names[cell], params[cell], loop.at) for cell in carried]
        symbol = Symbol(f"{self.symbol.name}_step")
        self.functions[symbol] = Function(
            tuple(params.values()),
            (*starts, *rename(body, names)),
            tuple(names[cell] for cell in carried),
            self.function.at,
            boundscheck=self.function.boundscheck,
        )
        self.changed = True
        return Call(tuple(carried), symbol, tuple(inputs), loop.at)
