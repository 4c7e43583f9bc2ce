"""For a call from Python with containers, a jitted function that takes and gives columns in their place."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numba
from numba import types

from s2s.analysis.effects import Effects
from s2s.compiler.pipeline import compiling
from s2s.errors import Error
from s2s.frontend import bundles, functions
from s2s.frontend.constants import Assumptions
from s2s.frontend.context import AwaitingRecursion, Closed, Options, Unit
from s2s.frontend.layouts import holds_bundle, layout_of
from s2s.frontend.packing import Crossing, cross
from s2s.frontend.templates import slots
from s2s.frontend.values import Tuple, numba_type
from s2s.ir.types import Type
from s2s.ir.walk import reachable
from s2s.numba_internals import load_registries
from s2s.optimize.simplify import normalized

_KNOWN: weakref.WeakKeyDictionary[Any, dict[Any, tuple[Assumptions, Any]]] = weakref.WeakKeyDictionary()


def crossing_for(function: Any, kinds: Sequence[Type]) -> tuple[Crossing, Any] | None:
    """The crossing and its function, or None if neither the arguments nor the result hold a container of floats.

    `kinds` has the type of each parameter.
    """
    table, key = _KNOWN.setdefault(function, {}), tuple(kinds)
    if key not in table or not table[key][0].hold():
        unit = Unit(returns_bundles=True)
        with compiling():
            crossing = _plan(function, key, unit)
        table[key] = unit.assumptions, crossing and (crossing, _entry(crossing))
    return table[key][1]


def _plan(function: Any, kinds: tuple[Type, ...], unit: Unit) -> Crossing | None:
    names, passed = functions.signature_of(function.py_func).parameters, any(map(holds_bundle, kinds))
    params = Tuple(tuple(bundles.pattern_of(kind, name, ()) for kind, name in zip(kinds, names, strict=True)))
    load_registries()
    try:
        found = functions.specialise(unit, *functions.jitted_callee(function, Options(), params))
    except Closed as closed:
        raise closed.refusal from None
    except (Error, AwaitingRecursion, TypeError) as error:
        if passed and isinstance(error, Error):
            raise
        return None
    if not (passed or any(bundles.bundles_in([found.result]))):
        return None
    writes = Effects(normalized(reachable(unit.functions, [found.symbol]))).behaviour[found.symbol].writes
    owners = [k for k, pattern in enumerate(found.params.items) for _ in slots(pattern)]
    written = sorted({owners[position] for position in writes if holds_bundle(kinds[owners[position]])})
    outward = types.Tuple([numba_type(found.result), *(kinds[k] for k in written)])
    return Crossing(function, layout_of(types.Tuple(kinds)), layout_of(outward), tuple(written))


def _entry(crossing: Crossing) -> Any:
    def entry(columns: Any, direct: Any) -> Any:
        return cross(crossing, columns, direct)

    entry.__name__ = crossing.function.__name__
    return numba.njit(entry)
