"""The adjoint of each statement that holds no block.

    y = a[i] * x     forward: the same, and its partials     reverse: d_a[i] += d_y * x; d_x += d_y * a[i]

The forward code gains the shadows of views and allocations, and the partials. Which of these the reverse code gets by
saving and which by recomputing is decided later, for a block at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from s2s.differentiate.facts import Facts, Request
from s2s.differentiate.tapes import weave_tape
from s2s.errors import Error
from s2s.ir import ops
from s2s.ir.builder import Builder, number, scalar_result, type_constant
from s2s.ir.nodes import Apply, Assign, Atom, Call, Const, Op, Site, Stmt, Store, Symbol, Var
from s2s.ir.types import NONE, Shelf, Type, is_array, is_complex, is_float, real_type
from s2s.rules.operations import is_antilinear, partials
from s2s.runtime import TAPE


@dataclass(frozen=True)
class Pair:
    """A function's two sweeps. Positions are those of its `Request`.

    forward(*params, *shadows) -> (*results, *shadows, *saved), with the shadows at the `flowing` positions
    reverse(*shadows, *seeds, *kept, *saved) -> the adjoints of the active scalar parameters

    The reverse takes the shadow of each active array parameter. A seed is the adjoint of an active scalar result, or
    the shadow of an active result that is a new array.
    """

    forward: Symbol
    reverse: Symbol
    flowing: frozenset[int]
    kept: tuple[int, ...]
    saved: tuple[Var, ...]


@dataclass(frozen=True)
class Woven:
    forward: tuple[Stmt, ...]
    reverse: tuple[Stmt, ...] = ()


def projected(b: Builder, value: Atom, kind: Type) -> Atom:
    """The value as an adjoint of this type."""
    if is_complex(value.type) and not is_complex(kind):
        value = b.apply(ops.REAL, (value,), real_type(value.type))
    return b.cast(value, kind)


def new_shadow(b: Builder, array: Atom, shadow: Var) -> None:
    if isinstance(shadow.type, Shelf):
        b.assign(shadow, Apply(ops.NEW_CONTAINER, (type_constant(shadow.type),)))
        return
    kind = shadow.type.copy(layout="C") if shadow.type.layout == "A" else shadow.type
    zeros = Apply(ops.ZEROS, (type_constant(kind), *b.shape(array)))
    if kind is not shadow.type:
        zeros = Apply(ops.CONVERT, (b.assign(Var(shadow.name, kind, True), zeros), type_constant(shadow.type)))
    b.assign(shadow, zeros)


class Weaver:
    def __init__(self, facts: Facts, pair_for: Callable[[Request], Pair], rerun: bool) -> None:
        """With `rerun`, the reverse sweep leaves the shadows that the forward sweep made ready for another."""
        self.facts, self.pair_for, self.rerun = facts, pair_for, rerun
        self.primal_call: dict[Stmt, Call] = {}
        self.remade: set[Var] = set()  # shadows, and parts of them, that only the reverse sweep may compute

    def weave(self, statement: Stmt) -> Woven:
        at = Site(statement.at.span, derived=True, loose=True, fastmath=statement.at.fastmath)
        forward, reverse = Builder(at), Builder(at)
        if isinstance(statement, Call) and self.facts.differentiates(statement):
            self._call(statement, forward, reverse)
        else:
            forward.add(statement)
            if isinstance(statement, Store) and self.facts.active(statement.array):
                self._store(statement, reverse)
            elif isinstance(statement, Assign) and ops.is_op(statement.value, *ops.ON_TAPES):
                weave_tape(self, statement, forward, reverse)
            elif isinstance(statement, Assign) and self.facts.active(statement.target):
                (self._scalar if is_float(statement.target.type) else self._array)(statement, forward, reverse)
        return Woven(tuple(forward.statements), tuple(reverse.statements))

    def add_to(self, b: Builder, primal: Any, amount: Atom) -> None:
        if self.facts.active(primal):
            adjoint = self.facts.d(primal)
            b.assign(adjoint, Apply(ops.ADD, (adjoint, projected(b, amount, adjoint.type))))

    def _scalar(self, statement: Assign, forward: Builder, reverse: Builder) -> None:
        facts, target, value = self.facts, statement.target, statement.value
        adjoint = facts.d(target)
        if not isinstance(value, Apply):
            self.add_to(reverse, value, adjoint)
            if target in facts.cells:
                reverse.assign(adjoint, number(0, adjoint.type))
        elif value.op is ops.LOAD:
            array: Any = value.args[0]
            reverse.store(facts.d(array), value.args[1:], adjoint, add=True, atomic=facts.contended(statement, array))
        else:
            for operand, product, partial in partials(forward, target, value, list(map(facts.active, value.args))):
                self.add_to(reverse, operand, _pulled_back(reverse, adjoint, product, partial, value.op))

    def _store(self, store: Store, reverse: Builder) -> None:
        shadow, dtype = self.facts.d(store.array), store.array.type.dtype
        if store.add:
            adjoint = reverse.load(shadow, store.index)
        elif self.facts.contended(store, store.array):  # where threads store the same value, exactly one takes this
            adjoint = reverse.apply(ops.TAKE, (shadow, *store.index), dtype)
        else:
            adjoint = reverse.load(shadow, store.index)
            reverse.store(shadow, store.index, number(0, dtype))
        self.add_to(reverse, store.value, adjoint)
        if store.add and not self.facts.active(store.value):
            reverse.statements.clear()

    def _array(self, statement: Assign, forward: Builder, reverse: Builder) -> None:
        facts, target, value = self.facts, statement.target, statement.value
        shadow = facts.d(target)
        forward.at = Site(statement.at.span)
        if not isinstance(value, Apply):
            forward.assign(shadow, facts.d(value))
        elif value.op is ops.UNDEFINED or value.op is ops.CONVERT:
            forward.assign(shadow, Apply(value.op, (*map(facts.d, value.args[:-1]), type_constant(shadow.type))))
        elif value.op.view:
            op = replace(value.op, raises=False) if value.op.raises else value.op  # the primal's view has been checked
            forward.assign(shadow, Apply(op, tuple(facts.d(a) if facts.active(a) else a for a in value.args)))
        else:
            self._allocate(target, forward, reverse)
        self._note_remade(target, forward)

    def _allocate(self, array: Var, forward: Builder, reverse: Builder) -> None:
        shadow = self.facts.d(array)
        new_shadow(forward, array, shadow)
        if self.rerun and self.facts.travels_forward(array) and not isinstance(array.type, Shelf):
            reverse.apply(ops.FILL, (shadow, number(0, shadow.type.dtype)), NONE)

    def _note_remade(self, array: Var, forward: Builder) -> None:
        if not self.facts.travels_forward(array):
            made = (s.target for s in forward.statements if isinstance(s, Assign))
            self.remade.update(var for var in made if is_array(var.type) and var is not array)

    def _call(self, call: Call, forward: Builder, reverse: Builder) -> None:
        facts = self.facts
        request = facts.request_for(call)
        try:
            pair = self.pair_for(request)
        except Error as error:
            raise error.called_from(call.at.span) from None
        atoms: tuple[Any, ...] = (*call.args, *call.targets)
        given, returned = (
            [k for k in sorted(request.active) if (k < len(call.args)) is side and has_tangent(atoms[k].type)]
            for side in (True, False)
        )
        saved = tuple(var.fresh() for var in pair.saved)
        carried_in, carried_out = ([facts.d(atoms[k]) for k in side if k in pair.flowing] for side in (given, returned))
        forward.add(Call((*call.targets, *carried_out, *saved), pair.forward, (*call.args, *carried_in), call.at))
        self.primal_call[forward.statements[0]] = call
        seeds, cleanup = [atoms[k] for k in returned if k not in pair.flowing], Builder(reverse.at)
        for array in (seed for seed in seeds if is_array(seed.type)):
            self._allocate(array, forward, cleanup)
            self._note_remade(array, forward)
        scalars = [atoms[k] for k in given if is_float(atoms[k].type)]
        adjoints = tuple(Var(f"d_{scalar.name}", scalar.type, True) for scalar in scalars)
        shadows = [facts.d(atoms[k]) for k in given if has_elements(atoms[k].type)]
        args = (*shadows, *map(facts.d, seeds), *(atoms[k] for k in pair.kept), *saved)
        reverse.add(Call(adjoints, pair.reverse, args, reverse.at))
        for scalar, adjoint in zip(scalars, adjoints, strict=True):
            self.add_to(reverse, scalar, adjoint)
        reverse.statements += cleanup.statements


def has_elements(kind: Type) -> bool:
    """Whether the reverse function takes the shadow of a parameter of this type."""
    return is_array(kind) and not isinstance(kind, Shelf)


def has_derivative(kind: Type) -> bool:
    return is_float(kind.dtype if is_array(kind) else kind)


def has_tangent(kind: Type) -> bool:
    """In generated code, a tape has a derivative too."""
    return kind == TAPE or has_derivative(kind)


def _pulled_back(b: Builder, adjoint: Atom, product: Op, partial: Atom, op: Op) -> Atom:
    if is_antilinear(op):
        return b.scalar(ops.CONJUGATE, adjoint)
    if is_complex(partial.type):
        known = isinstance(partial, Const)
        partial = number(partial.value.conjugate(), partial.type) if known else b.scalar(ops.CONJUGATE, partial)  # type: ignore[union-attr]
    return b.apply(product, (adjoint, partial), scalar_result(ops.MUL.target, adjoint.type, partial.type))
