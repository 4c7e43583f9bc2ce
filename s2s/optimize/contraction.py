"""Shrinks a temporary array to the part of it that is in use at one time.

    t = np.zeros((n, m))                    for i in range(n):
    for i in range(n):              =>          t = np.zeros(m)
        t[i, j] += a; b = t[i, k]               t[j] += a; b = t[k]

An array that is only indexed by constants becomes scalars.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from typing import Any

from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import Builder, number, type_constant
from s2s.ir.nodes import Apply, Assign, Block, Const, For, Function, Stmt, Store, Var
from s2s.ir.types import array_type, is_number
from s2s.ir.walk import COMPOUND, blocks, map_blocks, reads, variables

_MOST_SCALARS = 36
Path = tuple[Stmt, ...]


def contract_arrays(function: Function, only: Container[Var] | None = None) -> Function:
    if function.boundscheck:
        return function
    born: dict[Var, tuple[Assign, Path]] = {}
    uses: dict[Var, list[tuple[Any, Path]]] = defaultdict(list)  # the index of each use, or None if it has none

    def survey(block: Block, path: Path) -> None:
        for statement in block:
            if isinstance(statement, Assign) and ops.is_op(statement.value, ops.EMPTY, ops.ZEROS):
                if only is None or statement.target in only:
                    born[statement.target] = statement, path
            array, index = element_of(statement)
            for var in reads(statement):
                if var in born:
                    uses[var].append((index if var is array else None, path))
            for inner in blocks(statement):
                survey(inner, (*path, statement))

    survey(function.body, ())
    if not born:
        return function
    integers, results = Integers(function.body), set(variables(function.results))
    scalars: dict[Var, dict[Any, Var]] = {}
    slices: dict[Var, tuple[For, int, Var]] = {}
    for array, (_, home) in born.items():
        indices = [index for index, _ in uses[array]]
        if not indices or None in indices or array in results or not is_number(array.type.dtype):
            continue
        depth = len(home)
        threaded = any(getattr(node, "parallel", False) for _, path in uses[array] for node in path[depth:])
        fixed = all(isinstance(atom, Const) and atom.value >= 0 for index in indices for atom in index)
        if fixed and not threaded and len(set(map(_key, indices))) <= _MOST_SCALARS:
            scalars[array] = {_key(index): Var(array.name, array.type.dtype, array.temporary) for index in indices}
        elif len(loops := {path[depth] if len(path) > depth else None for _, path in uses[array]}) == 1:
            loop = loops.pop()
            if isinstance(loop, For) and integers.never_negative(loop.index):
                for axis in (k for k in range(array.type.ndim) if all(index[k] is loop.index for index in indices)):
                    kind = array_type(array.type.dtype, array.type.ndim - 1, array.type.layout)
                    slices[array] = loop, axis, Var(array.name, kind if kind.ndim else kind.dtype, array.temporary)
    if not scalars and not slices:
        return function
    return replace(
        function, body=_Rewriter({a: made for a, (made, _) in born.items()}, scalars, slices).block(function.body)
    )


def _key(index: Any) -> tuple[int, ...]:
    return tuple(int(atom.value) for atom in index)


def element_of(statement: Stmt) -> tuple[Any, Any]:
    applied = ops.applied(statement)
    if isinstance(statement, Store):
        return statement.array, statement.index
    return (applied.args[0], applied.args[1:]) if applied and applied.op is ops.LOAD else (None, None)


class _Rewriter:
    def __init__(
        self, made: dict[Var, Assign], scalars: dict[Var, dict[Any, Var]], slices: dict[Var, tuple[For, int, Var]]
    ) -> None:
        self.made, self.scalars, self.slices = made, scalars, slices

    def block(self, block: Block) -> Block:
        b = Builder()
        for statement in block:
            b.at, target = statement.at, getattr(statement, "target", None)
            if isinstance(statement, COMPOUND):
                b.add(self._compound(statement))
            elif target in self.scalars:
                for cell in self.scalars[target].values():
                    b.assign(cell, number(0, cell.type))
            elif target not in self.slices:
                self._access(b, statement)
        return tuple(b.statements)

    def _compound(self, node: Any) -> Stmt:
        b = Builder()
        for array, (loop, axis, part) in self.slices.items():
            if loop is node:
                b.at, made = self.made[array].at, self.made[array].value
                shape = [extent for k, extent in enumerate(made.args[1:]) if k != axis]
                b.assign(part, Apply(made.op, (type_constant(part.type), *shape)) if shape else number(0, part.type))
        return map_blocks(node, lambda inner: (*b.statements, *self.block(inner)))

    def _access(self, b: Builder, statement: Any) -> None:
        array, index = element_of(statement)
        if array in self.scalars:
            place, index = self.scalars[array][_key(index)], ()
        elif array in self.slices:
            _, axis, place = self.slices[array]
            index = index[:axis] + index[axis + 1 :]
        else:
            return b.add(statement)
        return access_part(b, statement, place, index)


def access_part(b: Builder, statement: Any, part: Var, index: tuple[Any, ...]) -> None:
    """A load or a store, on a smaller array or, with no index, on a variable."""
    if not isinstance(statement, Store):
        b.assign(statement.target, Apply(ops.LOAD, (part, *index)) if index else part)
    elif index:
        b.add(replace(statement, array=part, index=index))
    else:
        value = b.scalar(ops.ADD, part, statement.value) if statement.add else statement.value
        b.assign(part, b.cast(value, part.type))
