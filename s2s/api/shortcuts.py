"""Repeats a `jvp` or an `hvp` of flat arguments with little Python between the call and the machine code."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numba

from s2s import numba_internals
from s2s.api.direct import Direct
from s2s.compiler.pushes import Push
from s2s.errors import unmasked
from s2s.frontend.values import is_atom
from s2s.host.level import current
from s2s.ir.types import FLOAT, is_array
from s2s.rules.custom import RULES
from s2s.settings import jit_disabled

Shortcut = Callable[[Any, Any], Any]
"""From the arguments and the tangents to the result, or to None if the call must take the long way."""

_KNOWN: weakref.WeakKeyDictionary[Any, dict[Hashable, Shortcut]] = weakref.WeakKeyDictionary()


def _key(args: Any, tangents: Any, argnums: Any, second: bool) -> Hashable:
    return numba_internals.fingerprint((args, tangents)), repr(argnums), second, jit_disabled()


def attempt(f: Any, args: Any, tangents: Any, argnums: Any, second: bool) -> Any:
    """The result, if a call with these very types has left a shortcut."""
    if not (numba_internals.is_jitted(f) and (known := _KNOWN.get(f))) or id(f) in RULES or current() is not None:
        return None
    if not (isinstance(args, (tuple, list)) and isinstance(tangents, (tuple, list))):
        return None
    try:
        shortcut = known.get(_key(tuple(args), tuple(tangents), argnums, second))
    except Exception:  # Numba has no type for one of them, in one of several ways
        return None
    try:
        return shortcut and shortcut(args, tangents)
    except SystemError as error:
        raise unmasked(error) from None


def remember(f: Any, args: Any, tangents: Sequence[Any], argnums: Any, second: bool, call: Direct, push: Push) -> None:
    """Leave a shortcut, if the machine code can take such arguments and tangents as they are."""
    source, tangent, function = push.source, push.tangent, push.routine.primal.function
    flat = (
        source.places == list(range(len(args)))
        and len(call.args) == len(args)
        and tangent.given == tuple(sorted(call.positions))
    )
    if call.function is not f or not flat or tangent.written or tangent.exposed or source.frozen.pending:
        return
    order = [call.positions.index(k) for k in tangent.given]
    given = (*args, *(tangents[k] for k in order))
    if any(isinstance(value, tuple) for value in given):
        return
    if [numba.typeof(value) for value in given] != [param.type for param in function.params]:
        return
    count = push.count
    wanted = range(1, count) if second else range(1)
    if not (second or is_atom(source.primal.result)) or not set(wanted) <= set(tangent.returned):
        return
    picks = [count + tangent.returned.index(k) for k in wanted]
    if not all(is_array(function.results[k].type) or function.results[k].type is FLOAT for k in picks):
        return
    shaped = [(k, j) for k, j in zip(tangent.given, order, strict=True) if is_array(function.params[k].type)]
    entry, hold = push.routine.entry, source.primal.assumptions.hold

    def shortcut(args: Any, tangents: Any) -> Any:
        for k, j in shaped:
            if args[k].shape != tangents[j].shape:
                return None
        if not hold():
            return None
        out = entry(*args, *[tangents[j] for j in order])
        return tuple([out[k] for k in picks]) if second else (out[0], out[picks[0]])

    _KNOWN.setdefault(f, {})[_key(tuple(args), tuple(tangents), argnums, second)] = shortcut
