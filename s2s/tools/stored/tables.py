"""What `runtime.stored` must know of a derivative, as data and as source."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gast
from numba import types

from s2s.api.derivation import Derivation
from s2s.compiler import arguments
from s2s.compiler.spelling import spelt_type, unnameable
from s2s.emit import syntax
from s2s.emit.header import Header
from s2s.emit.module import Module
from s2s.frontend.templates import from_type
from s2s.frontend.values import Maybe, Tuple, Value
from s2s.ir.nodes import Var
from s2s.ir.types import is_array, shadow_type
from s2s.runtime import stored
from s2s.runtime.stored.versions import notation


@dataclass(frozen=True)
class _Result:
    pattern: Value


@dataclass(frozen=True)
class Code:
    """One entry of a module."""

    module: Module
    entry: int


@dataclass(frozen=True)
class Global:
    module: str
    name: str


@dataclass(frozen=True)
class Made:
    """A call of a class of `runtime.stored`."""

    cls: type
    args: Sequence[Any]
    facts: Mapping[str, Any]


def table_for(derivation: Derivation, forward: bool) -> Made:
    functions = [Code(derivation.module, k) for k in range(len(derivation.module.entries))]
    primal = derivation.primal
    places, function = arguments.dynamic_leaves(primal.kinds), primal.function
    found: dict[str, Any] = {
        "takes": dict(zip(primal.names, map(notation, primal.kinds), strict=True)),
        "wrt": [primal.names[k] for k in derivation.arguments],
        "written": sorted({places[k] for k in derivation.written}),
    }
    if (sweeps := derivation.sweeps) is None:
        return Made(stored.Tangent if forward else stored.Gradient, functions, found)
    count = len(arguments.template_leaves(from_type(types.Tuple(primal.kinds), "")))
    places += range(count, count + len(function.results))
    kinds = [atom.type for atom in (*function.params, *function.results)]
    found |= {
        "active": {places[k]: shadow_type(kinds[k]) if is_array(kinds[k]) else kinds[k] for k in sorted(sweeps.active)},
        "outputs": len(function.results),
        "result": _Result(primal.result),
        "flowing": [places[k] for k in sorted(sweeps.active & sweeps.pair.flowing)],
        "kept": [places[k] for k in sweeps.pair.kept],
        "saves": len(sweeps.pair.saved),
        "reverse_takes": list(sweeps.kinds[1]),
    }
    return Made(stored.Sweeps, functions, found)


def shadowed(derivation: Derivation) -> list[str]:
    """The arguments whose shadows or tangents the caller passes."""
    primal, params = derivation.primal, derivation.primal.function.params
    if derivation.sweeps is None:
        return [primal.names[k] for k in derivation.arguments]
    given = {k for k in derivation.sweeps.active if k < len(params) and is_array(params[k].type)}
    return [name for k, name in enumerate(primal.names) if not given.isdisjoint(primal.positions(k))]


def spelt(value: Any, header: Header) -> syntax.Node:
    """An expression for one of the facts."""
    if isinstance(value, _Result):
        return _result_builder(value.pattern, header)
    if isinstance(value, dict):
        return gast.Dict([spelt(key, header) for key in value], [spelt(item, header) for item in value.values()])
    if isinstance(value, (list, tuple)):
        items = [spelt(item, header) for item in value]
        return gast.List(items, gast.Load()) if isinstance(value, list) else syntax.tuple_of(items)
    if isinstance(value, types.Type):
        return gast.parse(spelt_type(value), mode="eval").body
    if isinstance(value, str) and re.search(r"#[0-9a-f]{6}|0x[0-9a-f]{6}", value):
        raise unnameable(value)
    return syntax.literal(value)


def _result_builder(pattern: Value, header: Header) -> syntax.Node:
    """A lambda that makes the function's result from the flat values of its forward sweep."""

    def build(part: Value, positions: Iterator[int]) -> syntax.Node:
        if isinstance(part, Tuple):
            items = [build(item, positions) for item in part.items]
            return syntax.call(header.object(part.cls), *items) if part.fields else syntax.tuple_of(items)
        if isinstance(part, Maybe):
            return gast.IfExp(build(part.present, positions), build(part.value, positions), syntax.literal(None))
        if isinstance(part, Var):
            return syntax.subscript(syntax.name("values"), syntax.literal(next(positions)))
        return header.constant(part)

    params = gast.arguments([gast.Name("values", gast.Param(), None, None)], [], None, [], [], None, [])
    return gast.Lambda(params, build(pattern, itertools.count()))
