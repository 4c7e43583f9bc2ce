"""Runs a call on arrays that belong to another library. They are never changed, and copied only if they might be.

The compiler knows which arguments a compiled function writes. Nothing tells that of plain Python, so it gets copies.
The caller sees to it that the arrays do not change before a pullback runs.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from s2s import numba_internals
from s2s.api.products import vjp
from s2s.compiler import arguments
from s2s.errors import Error
from s2s.host.forwarding import innermost_call
from s2s.interop.calls import Adjoint, Call, Flat, Hole, fill, like, own
from s2s.interop.plans import Plan, Pullback
from s2s.ir.nodes import Var
from s2s.ir.types import is_number, numpy_class
from s2s.rules.custom import RULES
from s2s.settings import jit_disabled

_KNOWN: weakref.WeakKeyDictionary[Any, dict[Hashable, Plan]] = weakref.WeakKeyDictionary()


def planned(call: Flat, values: Sequence[Any], active: Sequence[int]) -> tuple[Plan, Any, Any] | None:
    """The jitted function that a call comes down to, and its arguments, if each value is one of those."""
    if not isinstance(call, Call):
        return None
    function, args, kwargs = call.function, call.args, call.kwargs
    if not numba_internals.is_jitted(function):
        function, args, kwargs = innermost_call(function, args, kwargs)
    if not numba_internals.is_jitted(function) or id(function) in RULES or arguments.is_variadic(function):
        return None
    if kwargs or len(args) != function.py_func.__code__.co_argcount:
        args = arguments.bound(function, args, kwargs)
    places = {arg.index: k for k, arg in enumerate(args) if type(arg) is Hole}
    others = arguments.leaves(tuple([arg for arg in args if type(arg) is not Hole]))
    if not len(values) == len(places) == [type(arg) for arg in (*args, *others)].count(Hole):
        return None
    args = fill(args, values)
    if len(args) > 1 and arguments.overlapping(dict(enumerate(arguments.leaves(args)))):
        return None
    key = numba_internals.fingerprint(args), tuple(places.items()), tuple(active), jit_disabled()
    table = _KNOWN.setdefault(function, {})
    known = table.get(key)
    if known is None or not known.hold():
        try:
            known = table[key] = Plan(function, args, list(places.values()), [places[k] for k in active])
        except Error:
            if active:
                raise
            return None  # a plain call needs no derivative
    if known.written:
        args = tuple([own(arg) if k in known.written else arg for k, arg in enumerate(args)])
    return known, function, args


def _released(outputs: list[Any], values: Sequence[Any]) -> list[Any]:
    """Results of compiled code that the library can take as its own."""
    for k, output in enumerate(outputs):
        if isinstance(output, np.ndarray):
            shared = any([np.may_share_memory(output, value) for value in values if isinstance(value, np.ndarray)])
            if shared or not (output.flags.forc and output.flags.writeable):
                outputs[k] = output.copy("K")
    return outputs


def evaluated(call: Flat, values: Sequence[Any]) -> list[Any]:
    if isinstance(call, Adjoint):
        args, before, directions = call.parts(values)
        now, pull = pulled(call.inner, args, call.inputs)
        call.check(now, before)
        return list(pull(call.seeds(now, directions)))
    found = planned(call, values, ())
    if found is None or not isinstance(call, Call):
        return [own(output) for output in call(*map(own, values))]
    return _released(call.flattened(found[1](*found[2])), arguments.leaves(found[2]))


def numbers_from(call: Flat, values: Sequence[Any]) -> list[Any] | None:
    """A stand-in for the result, without a run, if the compiler can tell that it is one number."""
    found = planned(call, values, ())
    if found is None or not isinstance(call, Call) or not isinstance(found[0].result, Var):
        return None
    kind = found[0].result.type
    return call.flattened(numpy_class(kind)(0).item()) if is_number(kind) else None


def pulled(call: Flat, values: Sequence[Any], active: Sequence[int]) -> tuple[list[Any], Pullback]:
    """The results, and a pullback to the values at the `active` positions. It can be called again."""
    found = planned(call, values, active)
    if found is not None and isinstance(call, Call) and (sweeps := found[0].sweeps(found[1])):
        result, pull = sweeps(found[2])
        return _released(call.flattened(result), arguments.leaves(found[2])), pull
    outputs, pullback = vjp(call, *map(own, values), argnums=tuple(active))
    outputs = [own(output) for output in outputs]
    kinds = [output[:0] if np.ndim(output) else output for output in outputs]

    def general(seeds: Sequence[Any]) -> Sequence[Any]:
        return pullback([None if seed is None else like(seed, kind) for seed, kind in zip(seeds, kinds, strict=True)])

    return outputs, general


def in_precision_of(values: Sequence[Any], output: Any) -> np.ndarray:
    """A result as an array. Numba hands over a float32 as a Python float, so that takes the arguments' precision."""
    if type(output) in (float, complex):
        kinds = {value.dtype.char for value in values if value.dtype.kind in "fc"}
        if kinds and kinds <= {"f", "F"}:
            return np.array(output, np.float32 if type(output) is float else np.complex64)
    return np.asarray(output)
