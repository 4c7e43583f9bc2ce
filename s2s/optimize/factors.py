"""Gathers the signs and constant factors in a chain of products in derivative code.

t = -d * (0.5 * p); d_x = t * (2.0 * x)    =>    t = d * p; d_x = -(t * x)
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numba import types

from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Apply, Assign, Const, Function, Stmt
from s2s.ir.walk import cells, rewrite

_MODERATE = 1e15  # a factor and its reciprocal stay below this, far from overflow


def gather_factors(function: Function) -> Function:
    mutable = cells(function.body)
    forms: dict[Any, tuple[float, Any]] = {}  # a value as a constant times a variable
    offers: dict[Any, tuple[float, Any]] = {}  # the same, where that pays only if the constant then cancels

    def form(atom: Any) -> tuple[float, Any]:
        literal = isinstance(atom, Const) and not atom.name and 1 / _MODERATE < abs(atom.value) < _MODERATE
        return (float(atom.value), None) if literal else forms.get(atom, (1.0, atom))

    def change(statement: Any) -> list[Stmt] | None:
        value = ops.applied(statement)
        if value is None or value.op not in (ops.MUL, ops.NEG, ops.PRODUCT, *ops.SCALES) or statement.target in mutable:
            return None
        target, at, kind = statement.target, statement.at, statement.target.type
        if not (at.is_adjoint and isinstance(kind, types.Float) and all(a.type is kind for a in value.args)):
            return None
        (first, left), (second, right) = (
            form(value.args[0]),
            (-1.0, None) if value.op == ops.NEG else form(value.args[1]),
        )
        if value.args[0] in offers and abs(offers[value.args[0]][0] * second) == 1:
            first, left = offers[value.args[0]]
        factor, b = first * second, Builder(at)
        if (left is None and right is None) or first == second == 1 or not 1 / _MODERATE < abs(factor) < _MODERATE:
            return None
        rest = left or right if None in (left, right) else b.apply(value.op, filter(None, (left, right)), kind)
        if None not in (left, right) and 1 in (first, second) and factor != -1:
            offers[target] = factor, rest
            return [*b.statements, statement]
        forms[target] = factor, rest
        scaled = Apply(ops.NEG, (rest,)) if factor == -1 else Apply(ops.MUL, (number(factor, kind), rest))
        return [*b.statements, Assign(target, rest if factor == 1 else scaled, at)]

    return replace(function, body=rewrite(function.body, change))
