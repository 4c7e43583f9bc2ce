"""Gives a generated function the user's own signature: tuples are taken apart and built again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from numba import types

from s2s.compiler.pipeline import Primal
from s2s.errors import Error
from s2s.frontend.bundles import LISTS, is_records
from s2s.frontend.templates import slots
from s2s.frontend.values import Maybe, Tuple, Value, numba_type
from s2s.ir import ops
from s2s.ir.builder import NOTHING, Builder, integer, type_constant
from s2s.ir.nodes import Apply, Assign, Atom, Form, Function, If, Op, Site, Var
from s2s.ir.types import holds_floats
from s2s.ir.walk import used_variables
from s2s.optimize.normalize import normalize

_CONTAINERS = (*LISTS, types.DictType, types.Set, types.ClassInstanceType, types.StructRef, types.Record)


def refuse_containers(primal: Primal, reached: Collection[int]) -> None:
    """The caller sees every argument and result, so a derivative must not end in one that can have no shadow."""
    atoms = (*primal.function.params, *primal.function.results)
    for kind in (atoms[k].type for k in reached):
        if holds_floats(kind) and (isinstance(kind, _CONTAINERS) or is_records(kind)):
            cause = f"`{primal.root.name}` leaves active data in a {kind}, which can have no shadow"
            raise Error(cause, "Use an array or a tuple.", primal.function.at.span)


def with_signature(
    function: Function, primal: Primal, results: Callable[[Builder, Sequence[Atom]], Sequence[Atom]]
) -> Function:
    """`function` starts with the primal's parameters. `results` builds what is returned from its own results."""
    start, end = Builder(), Builder()
    used = used_variables(function)
    leaves = iter(function.params)

    def unpack(pattern: Value, whole: Var) -> None:
        if isinstance(pattern, Var):
            leaf = next(leaves)
            start.assign(leaf, start.cast(whole, leaf.type))
        elif isinstance(pattern, Tuple):
            for k, (item, kind) in enumerate(zip(pattern.items, whole.type, strict=True)):
                own = list(slots(item))
                if used.isdisjoint(own):
                    for _ in own:
                        next(leaves)
                elif pattern.fields:
                    unpack(item, start.apply(Op(Form.ATTRIBUTE, pattern.fields[k], aliases=True), [whole], kind))
                else:
                    unpack(item, start.apply(ops.ITEM, (whole, integer(k)), kind))

    params = [Var(name, kind) for name, kind in zip(primal.names, primal.kinds, strict=True)]
    for pattern, param in zip(primal.params.items, params, strict=True):
        unpack(pattern, param)
    returned = tuple(results(end, function.results))
    body = (*start.statements, *function.body, *end.statements)
    return normalize(replace(function, params=(*params, *leaves), body=body, results=returned))


def rebuilt(b: Builder, pattern: Value, leaf: Callable[[Any], Atom]) -> Atom:
    """One atom with the structure of a template. `leaf` gives the atom for each of its leaves, static ones too."""
    if isinstance(pattern, Tuple):
        items = tuple(rebuilt(b, item, leaf) for item in pattern.items)
        op = ops.TUPLE if pattern.cls is tuple else Op(Form.CALL, pattern.cls, aliases=True)
        return b.apply(op, items, numba_type(Tuple(items, pattern.cls)))
    if isinstance(pattern, Maybe):
        present, value = leaf(pattern.present), rebuilt(b, pattern.value, leaf)
        cell = Var("result", types.Optional(value.type))
        then, orelse = (
            Assign(cell, Apply(ops.CONVERT, (side, type_constant(cell.type))), Site()) for side in (value, NOTHING)
        )
        b.add(If(present, (then,), (orelse,), Site()))
        return cell
    return leaf(pattern)


def filling(atoms: Iterator[Atom]) -> Callable[[Any], Atom]:
    """A `leaf` that takes the next atom for each variable of the template."""
    return lambda pattern: next(atoms) if isinstance(pattern, Var) else pattern
