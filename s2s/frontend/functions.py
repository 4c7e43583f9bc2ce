"""Lowers whole functions, once for each list of argument types."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numba import types

from s2s import numba_internals
from s2s.errors import Error, Span
from s2s.frontend import bundles, opaque
from s2s.frontend.branches import common
from s2s.frontend.constants import Namespace, is_ours
from s2s.frontend.context import AwaitingRecursion, Closed, Frame, Lowerer, Options, TooDeep, Unit
from s2s.frontend.jumps import RESULT
from s2s.frontend.names import body_of
from s2s.frontend.source import definition
from s2s.frontend.templates import converted, fitted, from_type, signature, slots
from s2s.frontend.values import (
    Maybe,
    Poison,
    Refined,
    Tuple,
    Value,
    family,
    is_none,
    is_static,
    is_untyped,
    numba_type,
)
from s2s.ir.builder import NOTHING
from s2s.ir.nodes import Const, Function, Site, Symbol, Var
from s2s.ir.types import Type
from s2s.limits import DEEPEST_CALLS
from s2s.numba_internals import declared_locals, jit_options

signature_of = functools.lru_cache(maxsize=1024)(inspect.signature)


@dataclass
class Specialisation:
    symbol: Symbol
    params: Tuple  # a template for each parameter
    result: Value | None = None  # a template, once one is known
    returns_at: Span | None = None
    finished: bool = False
    reentered: bool = False
    refinements: dict[Any, Type] = field(default_factory=dict)


@dataclass(frozen=True)
class Callee:
    """A Python function, with what its decorator says."""

    function: Any
    options: Options
    dispatcher: Any = None
    returns: Type | None = None
    named: frozenset[Any] = frozenset()  # where it is inlined, the functions that the caller names and passes to it
    declared: tuple[tuple[str, Type], ...] = ()  # its `locals`, where it has no dispatcher


def frame_for(unit: Unit, function: Any, dispatcher: Any = None, kinds: tuple[Type, ...] = ()) -> Frame:
    file = None if is_ours(function) else function.__code__.co_filename
    namespace = Namespace(function, unit.assumptions, dispatcher, kinds)
    if unit.dialect is not None:
        unit.dialect.freeze(namespace, unit.dialect.root)
    return Frame(body_of(definition(function)), namespace, file, declared=declared_locals(dispatcher))


def statics(frame: Frame) -> dict[str, Value]:
    return {name: value for name, value in frame.names.items() if isinstance(value, Const) or is_static(value)}


def jitted_among(values: Tuple) -> list[Const]:
    return [value for value in values.items if isinstance(value, Const) and numba_internals.is_jitted(value.value)]


def inherited(caller: Options, given: Mapping[str, Any]) -> Options:
    """A callee takes its caller's error model unless it names its own."""
    checked = given["error_model"] == "python" if "error_model" in given else caller.checked
    parallel = given.get("parallel", False)
    parallel = parallel.get("prange", True) if isinstance(parallel, dict) else bool(parallel)
    fast = given.get("fastmath")
    flags = {"fast"} if fast is True else fast if isinstance(fast, set) else set()
    allowed = frozenset(flag for flag in ("arcp", "contract", "nsz", "reassoc") if flag in flags or "fast" in flags)
    return Options(checked, parallel, caller.threaded, bool(given.get("boundscheck")), allowed)


def library_options(caller: Options) -> Options:
    return Options(checked=False, threaded=caller.threaded)


def specialise(unit: Unit, callee: Callee, params: Tuple) -> Specialisation:
    """The outermost call starts again whenever a type is closed. It passes that on if a parameter is of the type."""
    if unit.specialisations:
        return _specialise(unit, callee, params)
    known = dict(unit.functions)
    while True:
        try:
            found = _specialise(unit, callee, params)
            for bundle in () if unit.returns_bundles else bundles.bundles_in([found.result]):
                cause = f"`{found.symbol.name}` returns a {bundle.type}, which can have no derivative here"
                raise Closed(family(bundle.type), Error(cause, "Return an array or a tuple.", found.returns_at))
            return found
        except TooDeep as deep:
            cause = f"calls nest more than {DEEPEST_CALLS} deep here"
            raise Error(cause, "Call the steps one after another, not each from the last.", *deep.args) from None
        except Closed as closed:
            unit.closed[closed.kind], unit.specialisations, unit.functions = closed.refusal, {}, dict(known)
            for bundle in bundles.bundles_in(params.items):
                if bundles.bundle_for(bundle.type, "", unit.closed) is None:
                    raise


def _specialise(unit: Unit, callee: Callee, params: Tuple) -> Specialisation:
    key = (callee, signature(params))
    found = unit.specialisations.get(key)
    if isinstance(found, Error):
        raise found
    if found is not None:
        found.reentered = True
        return found
    found = unit.specialisations[key] = Specialisation(Symbol(callee.function.__name__), params)
    if callee.returns is not None:
        found.result = bundles.pattern_of(callee.returns, "result", unit.closed)
    known = len(unit.specialisations)

    def forget_callees() -> None:  # they may rest on a result type that has since widened
        for other in list(unit.specialisations)[known:]:
            del unit.specialisations[other]

    unit.depth += 1
    try:
        if unit.depth > DEEPEST_CALLS:
            raise TooDeep(Span.of(callee.function))
        while not found.finished:
            _lower(unit, callee, found)
            if not found.finished:
                forget_callees()
    except (Error, AwaitingRecursion) as error:
        forget_callees()
        del unit.specialisations[key]
        if isinstance(error, Error):
            unit.specialisations[key] = error
        raise
    finally:
        unit.depth -= 1
    return found


def _lower(unit: Unit, callee: Callee, into: Specialisation) -> None:
    frame = frame_for(unit, callee.function, callee.dispatcher, tuple(map(numba_type, into.params.items)))
    frame.declared = frame.declared or dict(callee.declared)
    frame.namespace.named.update(callee.named)
    frame.namespace.passed = [p for p in jitted_among(into.params) if p.value not in callee.named]
    cx = Lowerer(unit, frame, callee.options)
    at = cx.at = Site(None if frame.file is None else Span.of(callee.function))
    if inspect.isgeneratorfunction(callee.function):
        cx.refuse("s2s cannot differentiate a generator", "Return an array instead.")
    params = tuple(slots(into.params))
    cx.roots.update({param: param for param in params})
    for name, value in zip(signature_of(callee.function).parameters, into.params.items, strict=True):
        frame.names[name] = converted(cx, value, frame.declared.get(name))
    into.reentered = False
    for param in params:
        if bundles.bundle_for(param.type, "", unit.closed):
            opaque.close(cx, param.type, "is passed in whole")
    cx.refinements = into.refinements
    try:
        cx.block(frame.body.statements)
    except (Refined, Error, AwaitingRecursion, Closed) as reason:
        if not cx.stand_ins:  # what stops a draft may be its own doing, and otherwise stops the next attempt too
            if not isinstance(reason, Refined):
                raise
            _refine(cx, reason)
        return
    if cx.stand_ins:
        return
    if any(map(is_untyped, cx.containers)):
        cx.refuse("nothing shows the type of an empty list or dict here", "Check that a plain call works.")
    value = None if cx.dead else frame.names[RESULT]
    earlier, into.returns_at = into.result, cx.at.span
    if callee.returns is None:
        into.result = common(earlier or value or NOTHING, value or earlier or NOTHING, RESULT)
    if isinstance(into.result, Poison):
        cx.refuse(into.result.cause, "Return one type on every path.")
    if into.reentered and (earlier is None or signature(earlier) != signature(into.result)):
        return
    is_required = callee.returns is not None and not isinstance(callee.returns, types.Optional)
    results = tuple(fitted(cx, into.result, opaque.present(cx, value) if is_required else value))
    body = tuple(cx.statements)
    unit.functions[into.symbol] = Function(params, body, results, at, boundscheck=callee.options.boundscheck)
    into.finished = True


def _refine(cx: Lowerer, refined: Refined) -> None:
    """A container that a loop or a branch has carried is known by its name, or failing that, by its type."""
    given = refined.container
    name = given.name if isinstance(given, Var) else given.items[0].name.rpartition("_")[0]
    alike = [made for made in cx.containers if getattr(made, "type", None) == given.type]
    place = next(filter(None, map(cx.containers.get, (given, name, *alike[::-1]))), None)
    if place is None or cx.refinements.get(place) == refined.kind:
        cx.refuse(f"a {given.type} is used as a {refined.kind}", "Give its first items the type of the later ones.")
    cx.refinements[place] = refined.kind


def jitted_callee(dispatcher: Any, caller: Options, params: Tuple) -> tuple[Callee, Tuple]:
    """How a dispatcher is compiled for these arguments, and its parameters once a declared signature has cast them."""
    declared = numba_internals.declared_signature(dispatcher, tuple(map(numba_type, params.items)))
    if declared is not None:
        names = signature_of(dispatcher.py_func).parameters
        params = Tuple(tuple(map(_as_declared, params.items, declared.args, names)))
    returns = None if declared is None else declared.return_type
    return Callee(dispatcher.py_func, inherited(caller, jit_options(dispatcher)), dispatcher, returns), params


def _as_declared(given: Value, kind: Type, name: str) -> Value:
    """The template of a parameter of this type that takes this argument. What is known to be None stays so."""
    if isinstance(kind, types.Optional):
        if isinstance(given, Maybe):
            return Maybe(given.present, _as_declared(given.value, kind.type, name))
        return given if is_none(given) else _as_declared(given, kind.type, name)
    if isinstance(given, Tuple) and isinstance(kind, types.BaseTuple):
        names = [f"{name}_{label}" for label in given.fields or range(len(kind))]
        return Tuple(tuple(map(_as_declared, given.items, kind, names)), getattr(kind, "instance_class", tuple))
    kept = isinstance(kind, (types.Omitted, types.FunctionType)) or any(bundles.bundles_in([given]))
    return given if kept else from_type(kind, name)
