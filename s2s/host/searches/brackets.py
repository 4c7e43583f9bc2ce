"""Finds the loops that move one end of a bracket or the other to a point between them, and do no more to either."""

from __future__ import annotations

import ast
import itertools
import weakref
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from s2s.analysis.activity import closure

_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.Constant, ast.Load)

Assignment = tuple[str, Any, bool | None]
"""A variable, its value or None if that is unknown, and the side of the nearest test."""


class Bracket(NamedTuple):
    """Names of variables."""

    ends: frozenset[str]
    points: frozenset[str]


BRACKETS: dict[int, Bracket] = {}  # by the identity of rewritten code


def remember(code: CodeType, bracket: Bracket | None) -> None:
    if bracket is not None:
        BRACKETS[id(code)] = bracket
        weakref.finalize(code, BRACKETS.pop, id(code), None)


def bracket_in(node: ast.AST) -> Bracket | None:
    """Of all the loops in a function or a statement, and of a function's calls of itself."""
    loops = [_assignments([part], None) for part in ast.walk(node) if isinstance(part, (ast.For, ast.While))]
    if isinstance(node, ast.FunctionDef) and (passed := list(_passed_to_itself(node))):
        loops.append(itertools.chain(passed, _assignments(node.body, None)))
    found = [names for loop in loops for names in _brackets(loop)]
    return Bracket(*(frozenset().union(*part) for part in zip(*found, strict=True))) if found else None


def steered_in(node: ast.AST) -> set[str]:
    """The variables that some loop changes only under tests, and by nothing but arithmetic."""
    found = set[str]()
    for loop in (part for part in ast.walk(node) if isinstance(part, (ast.For, ast.While))):
        reads: dict[Any, list[Any]] = defaultdict(list)
        always, computed = set(), set()
        for name, value, side in _assignments([loop], None):
            reads[name] += _operands(value)
            if side is None:
                always.add(name)
            if isinstance(value, ast.BinOp | ast.Call):
                computed.add(name)
        for name in reads.keys() - always:
            if None not in (sources := closure([name], reads)) and sources & computed:
                found.add(name)
    return found


def _passed_to_itself(function: ast.FunctionDef) -> Iterator[Assignment]:
    for call in ast.walk(function):
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == function.name:
            for parameter, value in zip(function.args.args, call.args, strict=False):
                yield parameter.arg, value, True


def _brackets(assignments: Iterator[Assignment]) -> Iterator[tuple[set[str], set[str]]]:
    reads: dict[Any, list[Any]] = defaultdict(list)  # None stands for all but arithmetic
    copies, computed = [], set()
    for name, value, side in assignments:
        reads[name] += _operands(value)
        if not isinstance(value, ast.Name):
            computed.add(name)
        elif side is not None and value.id != name:
            copies.append((name, value.id, side))
    for (low, first, one), (high, second, other) in itertools.combinations(copies, 2):
        if low != high and (first == second or one != other):
            sources = closure([first], reads) & closure([second], reads)
            if {low, high} <= sources and sources & computed and None not in closure([low, high], reads):
                yield {low, high}, {first, second}


def _assignments(block: list[Any], side: bool | None) -> Iterator[Assignment]:
    for node in block:
        match node:
            case ast.If(_, body, orelse):
                yield from _assignments(body, True)
                yield from _assignments(orelse, False)
            case ast.Assign(targets, value):
                for target in targets:
                    yield from _paired(target, value, side)
            case ast.AugAssign(target, op, value):
                yield from _paired(target, ast.BinOp(target, op, value), side)
            case ast.For(target, _, body):
                yield from _paired(target, None, side)
                yield from _assignments(body, side)
            case ast.While(_, body) | ast.With(_, body) | ast.Try(body):
                yield from _assignments(body, side)


def _paired(target: Any, value: Any, side: bool | None) -> Iterator[Assignment]:
    match target, value:
        case (_, ast.IfExp(_, then, otherwise) | ast.Call(ast.Attribute(_, "where"), [_, then, otherwise])):
            yield from _paired(target, then, True)
            yield from _paired(target, otherwise, False)
        case ast.Tuple(places), _:
            parts = value.elts if isinstance(value, ast.Tuple) and len(value.elts) == len(places) else []
            for place, part in itertools.zip_longest(places, parts):
                yield from _paired(place, part, side)
        case ast.Subscript(ast.Name(name), mask), ast.Subscript(ast.Name() as source, same):
            yield name, source if ast.dump(mask) == ast.dump(same) else None, True
        case ast.Subscript(ast.Name(name)), _:
            yield name, None, side
        case ast.Name(name), _:
            yield name, value, side


def _operands(node: Any) -> list[str | None]:
    match node:
        case ast.Name(name):
            return [name]
        case ast.Call(ast.Name("sqrt" | "float" | "exact") | ast.Attribute(_, "sqrt"), [value]) | ast.Attribute(value):
            return _operands(value)
    parts = ast.iter_child_nodes(node) if isinstance(node, _ARITHMETIC) else None
    return [None] if parts is None else [name for part in parts for name in _operands(part)]
