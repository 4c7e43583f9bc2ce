"""What `runtime.stored` must know of a derivative, as data and as source."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gast
import numba
from numba import types

from s2s import runtime
from s2s.api.derivation import Derivation
from s2s.compiler import arguments
from s2s.emit import syntax
from s2s.emit.header import Header
from s2s.errors import Error
from s2s.frontend.values import Maybe, Tuple, Value, from_type
from s2s.ir.nodes import Var
from s2s.ir.types import BOOL, is_array, is_number, shadow_type
from s2s.runtime import stored
from s2s.runtime.stored.versions import notation


@dataclass(frozen=True)
class _Result:
    pattern: Value


def facts(derivation: Derivation, forward: bool) -> tuple[type, dict[str, Any]]:
    """The class that runs a derivative, and its arguments apart from the functions."""
    primal = derivation.primal
    places, function = arguments.dynamic_leaves(primal.kinds), primal.function
    found: dict[str, Any] = {
        "takes": dict(zip(primal.names, map(notation, primal.kinds), strict=True)),
        "wrt": [primal.names[k] for k in derivation.arguments],
        "written": sorted({places[k] for k in derivation.written}),
    }
    if (sweeps := derivation.sweeps) is None:
        return stored.Tangent if forward else stored.Gradient, found
    count = len(arguments.template_leaves(from_type(types.Tuple(primal.kinds), "")))
    places += range(count, count + len(function.results))
    kinds = [atom.type for atom in (*function.params, *function.results)]
    return stored.Sweeps, found | {
        "active": {places[k]: shadow_type(kinds[k]) if is_array(kinds[k]) else kinds[k] for k in sorted(sweeps.active)},
        "outputs": len(function.results),
        "result": _Result(primal.result),
        "flowing": [places[k] for k in sorted(sweeps.active & sweeps.pair.flowing)],
        "kept": [places[k] for k in sweeps.pair.kept],
        "saves": len(sweeps.pair.saved),
        "reverse_takes": list(sweeps.kinds[1]),
    }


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
        return _type(value, header)
    if isinstance(value, str) and re.search(r"#[0-9a-f]{6}|0x[0-9a-f]{6}", value):
        raise _unstorable(value)
    return syntax.literal(value)


def _type(kind: Any, header: Header) -> syntax.Node:
    if kind is runtime.TAPE:
        return header.object(kind)
    module = header.imported(numba, "types")
    if is_number(kind) or kind in (types.none, types.unicode_type):
        return syntax.attribute(module, "boolean" if kind is BOOL else types.unliteral(kind).name)
    if type(kind) is types.Array and kind.aligned:
        readonly = {} if kind.mutable else {"readonly": syntax.literal(True)}
        parts = (spelt(part, header) for part in (kind.dtype, kind.ndim, kind.layout))
        return syntax.call(syntax.attribute(module, "Array"), *parts, **readonly)
    if isinstance(kind, types.BaseAnonymousTuple):
        return syntax.call(syntax.attribute(module, "Tuple"), spelt(list(kind), header))
    raise _unstorable(kind)


def _unstorable(kind: Any) -> Error:
    shown = re.sub(r"#[0-9a-f]+", "", str(kind))
    return Error(
        f"a generated module cannot name the type {shown}", "Use s2s.grad or s2s.vjp, or pass arrays and tuples."
    )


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
