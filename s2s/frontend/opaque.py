"""Operations that have no rule. They are kept as written, and the worst is assumed of them.

Nothing is refused here. `analysis.activity` refuses such an operation only if active data reaches it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numba import types

from s2s import numba_internals, runtime
from s2s.errors import Error
from s2s.frontend import bundles, result_types
from s2s.frontend.context import Closed, Lowerer
from s2s.frontend.templates import from_type
from s2s.frontend.values import Bundle, Iteration, Maybe, Slice, Tuple, Value, describe, family, is_atom, numba_type
from s2s.ir import ops
from s2s.ir.builder import NOTHING, constant, integer
from s2s.ir.nodes import Atom, Const, Form, If, Op, Raise, Var
from s2s.ir.types import NONE, Type, converts, is_array, is_reference
from s2s.numba_internals import is_intrinsic

_WRITERS = {"copyto", "fill", "fill_diagonal", "itemset", "nan_to_num", "partition", "place", "put", "put_along_axis",
            "putmask", "shuffle", "sort", "at"}  # fmt: skip
_OUT_POSITION = {"clip": 3, "dot": 2, "outer": 2, "round": 2, "around": 2}
_CONTAINER_READERS = {"copy", "count", "get", "index", "items", "keys", "values"}
_PURE_MODULES = ("numpy", "math", "cmath", "builtins", "_operator", "collections")
_MUTATING = {"setitem", "delitem", "setattr", "next", "iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow",
             "ior", "iand", "ixor", "ilshift", "irshift", "imatmul"}  # fmt: skip


Model = Callable[..., Value]
CALL_MODELS: list[Model] = []
METHOD_MODELS: list[Model] = []
"""What gives a meaning to an operation before it is taken as opaque. Each gives `NotImplemented` to pass."""


def models_calls(model: Model) -> Model:
    """Register `model(cx, function, args, kwargs)`."""
    CALL_MODELS.append(model)
    return model


def models_methods(model: Model) -> Model:
    """Register `model(cx, owner, name, args, kwargs)`."""
    METHOD_MODELS.append(model)
    return model


def modelled(models: Sequence[Model], *args: Any) -> Value:
    return next((found for model in models if (found := model(*args)) is not NotImplemented), NotImplemented)


def attempt(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value], lower: Model) -> Value:
    """`lower()`, or if that is refused, the opaque call, which is refused only if active data reaches it."""
    undo = cx.mark()
    try:
        return lower()
    except Error as error:
        undo()
        return as_written(cx, constant(function), args, kwargs, error.called_from(cx.at.span))


def close(cx: Lowerer, kind: Type, why: str, refusal: Error | None = None) -> NoReturn:
    remedy = "Copy its numbers to an array first, or keep active data out of containers of this type."
    raise Closed(family(kind), refusal or Error(f"a {kind} {why}, so it cannot hold active data", remedy, cx.at.span))


def present(cx: Lowerer, value: Value) -> Value:
    """The value of an optional that is about to be used."""
    if not isinstance(value, Maybe):
        return value
    failure = Raise(constant(TypeError), (constant(f"expected {describe(value.value)}, got None"),), cx.at)
    cx.add(If(value.present, (), (failure,), cx.at))
    return value.value


def packed(cx: Lowerer, value: Value, refusal: Error | None = None) -> Atom:
    """The value as one atom. `refusal` is that of the call which needs it so."""
    value = present(cx, cx.stored(value))
    match value:
        case Bundle(kind):
            close(cx, kind, "is used in a way that has no derivative")
        case Tuple(items, cls):
            parts = tuple(packed(cx, item, refusal) for item in items)
            op = ops.TUPLE if cls is tuple else Op(Form.CALL, cls, aliases=True, refusal=refusal)
            return cx.apply(op, parts, numba_type(Tuple(parts, cls)))
        case Slice(parts):
            given = [part or NOTHING for part in (parts if parts[2] else parts[:2])]
            return cx.apply(ops.pure(slice), given, numba_type(value))
        case Iteration(ranges, is_range=True):
            return cx.apply(ops.pure(range), ranges[0], types.range_state64_type)
    if not is_atom(value) or value.type is None:
        cx.refuse(f"a value of type {describe(value)} cannot be used here")
    return value


def unpacked(cx: Lowerer, atom: Atom) -> Value:
    """The inverse of `packed`."""
    if isinstance(atom.type, types.BaseTuple):
        kinds = enumerate(map(types.unliteral, atom.type))
        items = (unpacked(cx, cx.apply(ops.ITEM, (atom, integer(k)), kind)) for k, kind in kinds)
        return Tuple(tuple(items), getattr(atom.type, "instance_class", tuple))
    if bundles.bundle_for(atom.type, "", cx.unit.closed):
        close(cx, atom.type, "comes from code that has no derivative")
    static = from_type(atom.type, "")
    return atom if isinstance(static, Var) else static


def typing_of(atom: Any) -> Type:
    literal = isinstance(atom, Const) and type(atom.value) in (int, bool, str)
    return (types.maybe_literal(atom.value) if literal else None) or atom.type


def resolve(callee: Type, args: Sequence[Atom], keywords: Sequence[str]) -> Any:
    """Numba's signature for a call, or None. The last arguments go by keyword."""
    kinds = tuple(typing_of(arg) for arg in args)  # an intrinsic hashes them
    if isinstance(callee, types.FunctionType):  # Numba resolves a call of one only within type inference
        wanted = callee.signature.args
        fits = not keywords and len(args) == len(wanted) and all(map(converts, (arg.type for arg in args), wanted))
        return callee.signature if fits else None
    split = len(kinds) - len(keywords)
    known = None if keywords else result_types.declared(getattr(callee, "typing_key", None), kinds)
    if known is not None:
        return numba_internals.Signature(known, kinds, None)
    try:
        return numba_internals.call_signature(callee, kinds[:split], dict(zip(keywords, kinds[split:], strict=True)))
    except Exception:  # Numba raises several kinds here, and all of them mean the same
        return None


def call(
    cx: Lowerer, callee: Const, args: Sequence[Value], kwargs: Mapping[str, Value], refusal: Error | None = None
) -> Value:
    found = modelled(CALL_MODELS, cx, callee.value, args, kwargs)
    return as_written(cx, callee, args, kwargs, refusal) if found is NotImplemented else found


def as_written(
    cx: Lowerer, callee: Const, args: Sequence[Value], kwargs: Mapping[str, Value], refusal: Error | None
) -> Value:
    function = callee.value
    for bundle in bundles.bundles_in([*args, *kwargs.values()]) if refusal else ():
        close(cx, bundle.type, "", refusal)
    name = getattr(function, "__name__", callee.name or repr(function))
    if_active = refusal or (_native(cx, callee.name or name) if is_intrinsic(function) else None)
    atoms = [packed(cx, arg, if_active) for arg in (*args, *kwargs.values())]
    found = callee.type and resolve(callee.type, atoms, tuple(kwargs))
    if found is None and function is operator.getitem and isinstance(atoms[1], Const):
        found = numba_internals.static_item_signature(atoms[0].type, atoms[1].value)
    if found is None:
        if refusal is not None:
            raise refusal
        _untyped(cx, name, atoms)
    op = replace(_function_op(function, name, len(args), kwargs), keywords=tuple(kwargs), refusal=if_active)
    return _result(cx, op, atoms, found.return_type)


def _native(cx: Lowerer, name: str) -> Error:
    cause = f"`{name}` is a native function, and active data reaches it"
    return Error(cause, "Give it a derivative with s2s.defvjp.", cx.at.span)


def call_value(cx: Lowerer, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """A call through a pointer, such as a `cfunc` that was passed in or a function from ctypes."""
    cause = f"s2s cannot tell which function this {describe(callee)} is"
    refusal = Error(cause, "Name the function in the code, or pass it as a jitted argument of its own.", cx.at.span)
    if isinstance(callee, Const):
        refusal = _native(cx, callee.name or "this")
    atoms = [packed(cx, arg, refusal) for arg in (callee, *args)]
    found = None if kwargs else resolve(callee.type, atoms[1:], ())
    if found is None and isinstance(callee, Const):
        _untyped(cx, callee.name, atoms[1:])
    if found is None:
        raise refusal
    op = Op(Form.SPECIAL, "call", reads=True, writes=True, aliases=True, external=True, raises=True, refusal=refusal)
    return _result(cx, op, atoms, found.return_type)


def method(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    found = modelled(METHOD_MODELS, cx, owner, name, args, kwargs)
    return method_as_written(cx, owner, name, args, kwargs) if found is NotImplemented else found


def method_as_written(
    cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value], why: Error | None = None
) -> Value:
    for bundle in bundles.bundles_in([owner, *args, *kwargs.values()]) if why else ():
        close(cx, bundle.type, "", why)
    atoms = [packed(cx, arg, why) for arg in (owner, *args, *kwargs.values())]
    found = resolve(attribute_type(atoms[0].type, name), atoms[1:], tuple(kwargs))
    if found is None:
        _untyped(cx, f".{name}", atoms[1:])
    kind = atoms[0].type
    if is_array(kind):
        writes, external = name in _WRITERS or _has_out(name, len(args) + 1, kwargs), False
    elif isinstance(kind, (types.List, types.ListType, types.DictType, types.Set)):
        writes, external = name not in _CONTAINER_READERS, False
    else:
        writes = external = is_reference(kind)
    op = Op(Form.METHOD, name, tuple(kwargs), reads=True, writes=writes, aliases=True, external=external, raises=True)
    return _result(cx, replace(op, refusal=why), atoms, found.return_type)


def attribute_type(kind: Type, name: str) -> Type | None:
    try:
        return numba_internals.attribute_type(kind, name)
    except Exception:  # as in `resolve`
        return None


def attribute(cx: Lowerer, owner: Atom, name: str, kind: Type) -> Value:
    found = _result(cx, Op(Form.ATTRIBUTE, name, reads=True, aliases=True), [owner], kind)
    if name == "ctypes":
        cx.pointers[found] = owner
    return found


def touch_pointed(cx: Lowerer, args: Sequence[Value]) -> None:
    """A call that is given an address may read and write the array there, which must also outlive the call."""
    for array in dict.fromkeys(cx.pointers[arg] for arg in args if isinstance(arg, Var) and arg in cx.pointers):
        cx.apply(Op(Form.CALL, runtime.touch, reads=True, writes=True, external=True), [array], NONE)


def _function_op(function: Any, name: str, count: int, kwargs: Mapping[str, Value]) -> Op:
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or type(owner).__module__
    random = "random" in module
    known = isinstance(function, np.ufunc) or module.partition(".")[0] in (*_PURE_MODULES, "random", "_random")
    if isinstance(function, np.ufunc):
        writes = count > function.nin or "out" in kwargs
    else:
        in_place = name in _WRITERS and name not in ("sort", "partition")
        writes = not known or in_place or name in _MUTATING or _has_out(name, count, kwargs)
    external = random or not known or function is print
    return Op(
        Form.CALL, function, reads=True, writes=writes, aliases=function is not print, external=external, raises=True
    )


def _has_out(name: str, count: int, kwargs: Mapping[str, Value]) -> bool:
    return "out" in kwargs or count > _OUT_POSITION.get(name, count)


def _result(cx: Lowerer, op: Op, atoms: Sequence[Atom], kind: Type) -> Value:
    if not any(is_reference(atom.type) for atom in atoms):
        op = replace(op, reads=False, writes=False, aliases=False)
    reasons = (cx.unit.closed.get(family(atom.type)) for atom in atoms)
    op = replace(op, refusal=op.refusal or next(filter(None, reasons), None))
    result = cx.apply(op, atoms, types.unliteral(kind))
    if op.external:
        touch_pointed(cx, atoms)
    return NOTHING if result.type is NONE else unpacked(cx, result)


def _untyped(cx: Lowerer, name: str, atoms: Sequence[Atom]) -> Any:
    kinds = ", ".join(str(atom.type) for atom in atoms)
    cx.refuse(
        f"Numba cannot compile `{name}({kinds})`",
        "Check that a plain call of the function works. If this is a Python function, give it `@njit`.",
    )
