"""Appends statements to a block, and asks Numba for the type of each operation."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numba import types

from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Atom, Const, For, If, Op, Raise, Site, Stmt, Store, Var
from s2s.ir.types import BOOL, FLOAT, INT, NONE, Type, array_type, is_array, is_number, numpy_class, type_of
from s2s.numba_internals import call_signature, value_type

_PYTHON_CLASSES = {BOOL: bool, INT: int, FLOAT: float, types.complex128: complex}


def constant(value: Any, name: str = "") -> Const:
    known = {bool: BOOL, float: FLOAT, type(None): NONE}.get(type(value))
    return Const(value, known or type_of(value), name)


def number(value: Any, kind: Type) -> Const:
    if kind is FLOAT and type(value) in (int, float):
        return Const(float(value), kind)
    with np.errstate(all="ignore"):
        return Const(_PYTHON_CLASSES.get(kind, numpy_class(kind))(np.array(value).astype(numpy_class(kind))), kind)


def integer(value: int) -> Const:
    return Const(value, INT)


def type_constant(kind: Type) -> Const:
    return Const(kind, types.TypeRef(kind))


ZERO, ONE, TRUE, FALSE, NOTHING = integer(0), integer(1), Const(True, BOOL), Const(False, BOOL), Const(None, NONE)


@functools.cache
def scalar_result(function: Any, *kinds: Type) -> Type | None:
    """The type of a call on scalars, or None where Numba does not compile it."""
    if function in (min, max) and len(kinds) == 2 and kinds[0] is kinds[1] and kinds[0] in (INT, FLOAT):
        return kinds[0]  # asked, Numba would compile it
    try:
        found = call_signature(value_type(function), kinds)
    except Exception:  # Numba raises several kinds here, and all of them mean the same
        return None
    return found and types.unliteral(found.return_type)


class Builder:
    def __init__(self, at: Site | None = None) -> None:
        self.statements: list[Stmt] = []
        self.at = at or Site()

    def add(self, statement: Stmt) -> None:
        self.statements.append(statement)

    @contextmanager
    def nested(self, statements: list[Stmt] | None = None) -> Iterator[list[Stmt]]:
        """Collect statements in a block of their own."""
        outer, self.statements = self.statements, [] if statements is None else statements
        try:
            yield self.statements
        finally:
            self.statements = outer

    @contextmanager
    def loop(self, stop: Atom, name: str = "i", start: Atom = ZERO, parallel: bool = False) -> Iterator[Var]:
        index, at = Var(name, INT, True), self.at
        with self.nested() as body:
            yield index
        self.add(For(index, start, stop, ONE, tuple(body), at, parallel=parallel))

    def assign(self, target: Var, value: Any) -> Var:
        self.statements.append(Assign(target, value, self.at))
        return target

    def apply(self, op: Op, args: Iterable[Atom], kind: Type, name: str = "") -> Var:
        return self.assign(Var(name, kind, True), Apply(op, tuple(args)))

    def scalar(self, op: Op, *args: Atom, name: str = "") -> Var:
        """Apply an operation that is known to compile for these operands."""
        kind = scalar_result(op.target, *[arg.type for arg in args])
        assert kind is not None, f"{op.target} does not take {[arg.type for arg in args]}"
        return self.apply(op, args, kind, name)

    def cast(self, value: Atom, kind: Type) -> Atom:
        if value.type is kind:
            return value
        if not is_number(kind):
            return self.apply(ops.CONVERT, (value, type_constant(kind)), kind, getattr(value, "name", ""))
        if isinstance(value, Const) and is_number(value.type) and not value.name:
            return number(value.value, kind)
        return self.apply(ops.CAST, (value, type_constant(kind)), kind)

    def undefined(self, kind: Type) -> Atom:
        return number(0, kind) if is_number(kind) else self.apply(ops.UNDEFINED, (type_constant(kind),), kind)

    def extent(self, array: Atom, axis: int) -> Var:
        return self.apply(ops.EXTENT, (array, integer(axis)), INT, "n")

    def trips(self, loop: For) -> Var:
        return self.apply(ops.TRIPS, (loop.start, loop.stop, loop.step), INT, "n")

    def shape(self, array: Atom) -> tuple[Atom, ...]:
        return tuple(self.extent(array, axis) for axis in range(array.type.ndim))

    def product(self, factors: Sequence[Atom]) -> Atom:
        return functools.reduce(lambda a, b: self.scalar(ops.MUL, a, b), factors) if factors else ONE

    def allocate(self, op: Op, kind: Type, shape: Iterable[Atom], name: str = "") -> Var:
        assert is_array(kind) and kind.layout != "A"
        return self.apply(op, (type_constant(kind), *shape), kind, name)

    def load(self, array: Atom, index: Iterable[Atom]) -> Var:
        return self.apply(ops.LOAD, (array, *index), array.type.dtype)

    def store(self, array: Atom, index: Iterable[Atom], value: Atom, add: bool = False, atomic: bool = False) -> None:
        self.add(Store(array, tuple(index), value, self.at, add, atomic))

    def copy(self, array: Atom, name: str = "", layout: str = "", parallel: bool = False) -> Var:
        """A new array with the same elements, in C's order unless the layout, by default its own, is Fortran's."""
        shape, fortran = self.shape(array), (layout or array.type.layout) == "F"
        copy = self.allocate(ops.EMPTY, array_type(array.type.dtype, len(shape), "F" if fortran else "C"), shape, name)
        order = -1 if fortran else 1
        with ExitStack() as nest:
            loops = (self.loop(n, parallel=parallel and k == 0) for k, n in enumerate(shape[::order]))
            index = list(map(nest.enter_context, loops))[::order]
            self.store(copy, index, self.load(array, index))
        return copy

    def raise_zero_division(self, test: Atom) -> None:
        self.add(If(test, (Raise(constant(ZeroDivisionError), (constant("division by zero"),), self.at),), (), self.at))
