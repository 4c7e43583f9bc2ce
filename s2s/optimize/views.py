"""Indexes an array itself in place of a view of it, which saves making the view and shows which element is meant.

row = a[i, 1:]; y = row[j]    =>    y = a[i, j + 1]
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder
from s2s.ir.nodes import Apply, Form, Function, Stmt, Store
from s2s.ir.types import INT
from s2s.ir.walk import rewrite


def dissolve_views(function: Function) -> Function:
    if function.boundscheck:
        return function
    integers = Integers(function.body)
    counted: set[Any] = set()  # the indices made here, which are never negative

    def plain(atom: Any) -> bool:
        return atom.type is INT and (atom in counted or integers.never_negative(atom))

    def through(b: Builder, view: Apply, index: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if view.op is ops.CONVERT or view.op is ops.TRANSPOSE:
            return index if view.op is ops.CONVERT else index[::-1]
        if view.op.form is not Form.SUBSCRIPT:
            return None
        operands, given, out = list(view.args[1:]), list(index), list[Any]()
        for entry in view.op.target:
            if entry in ("i", "::"):
                out.append((operands if entry == "i" else given).pop(0))
            elif (position := given.pop(0)) and entry != "n":
                parts = {part: operands.pop(0) for part in entry.split(":") if part}
                start, step = parts.get("a", ZERO), parts.get("c", ONE)
                if not all(map(plain, (position, start, step))) or not integers.least(step):  # a step of 0 raises
                    return None
                out.append(b.scalar(ops.ADD, b.scalar(ops.MUL, position, step), start))
                counted.add(out[-1])
        return (*out, *given)

    def change(statement: Any) -> list[Stmt] | None:
        applied = ops.applied(statement)
        if isinstance(statement, Store):
            array, index = statement.array, statement.index
        elif applied and applied.op in (ops.LOAD, ops.TAKE):
            array, index = applied.args[0], applied.args[1:]
        else:
            return None
        b = Builder(statement.at)
        while isinstance(view := integers.defined.get(array), Apply) and view.op.view:
            inner = through(b, view, index)
            if inner is None:
                break
            array, index = view.args[0], inner
        if applied:
            return [*b.statements, replace(statement, value=Apply(applied.op, (array, *index)))]
        return [*b.statements, replace(statement, array=array, index=index)]

    return function.with_body(rewrite(function.body, change))
