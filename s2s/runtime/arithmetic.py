"""Scalar operations that Python has no way to spell, free of branches so that loops over them vectorise."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature, call_signature, common_type
from s2s.runtime.lowering import STRICT, STRICT_COMPARISON, Typer, lowers, on_integers, raise_if


def scale(d: Any, p: Any) -> Any:
    """`d * p`, but zero wherever `d` is zero, even if `p` is infinite or NaN."""
    return d * (p if d != 0 else type(p)(0))


def product(d: Any, p: Any) -> Any:
    """`d * p`, but zero wherever either is zero, even if the other is infinite or NaN."""
    return scale(d if p != 0 else type(d)(0), p)


def guarded(d: Any, value: Any) -> Any:
    """A real value that is a multiple of the adjoint `d`, or zero if `d` is."""
    return value if d != 0 else type(value)(0)


def select(c: Any, a: Any, b: Any) -> Any:
    """`a if c else b` for scalars."""
    return a if c else b


def nonzero(x: Any) -> Any:
    """`x`, checked as a divisor."""
    if x == 0:
        raise ZeroDivisionError("division by zero")
    return x


def detach(x: Any) -> Any:
    """`x`, as a value that has no derivative."""
    return x


def add_any_order(a: Any, b: Any) -> Any:
    """`a + b`, where a chain of such sums may be reordered. No other fast-math liberty is taken."""
    return a + b


def unsigned(i: Any) -> Any:
    """An index known not to be negative, so that Numba emits no wraparound for it."""
    return i


def _is_scalar(kind: types.Type) -> bool:
    return isinstance(kind, types.Number | types.Boolean)


def _typed_as(operation: Any) -> Typer:
    def typer(typing: Any, a: types.Type, b: types.Type) -> Signature | None:
        if not (_is_scalar(a) and _is_scalar(b)):
            return None
        result = call_signature(operation, (a, b), within=typing).return_type
        return result(result, result)

    return typer


def _is_zero(builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    if isinstance(kind, types.Complex):
        real, imag = (
            _is_zero(builder, kind.underlying_float, part) for part in cgutils.unpack_tuple(builder, value, 2)
        )
        return builder.and_(real, imag)
    if isinstance(kind, types.Float):
        return builder.fcmp_ordered("==", value, value.type(0), flags=STRICT_COMPARISON)
    return builder.icmp_unsigned("==", value, value.type(0))


def _choose(builder: ir.IRBuilder, kind: types.Type, condition: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    if not isinstance(kind, types.Complex):
        return builder.select(condition, a, b)
    parts = [builder.select(condition, builder.extract_value(a, k), builder.extract_value(b, k)) for k in (0, 1)]
    return cgutils.make_anonymous_struct(builder, parts)


@lowers(scale, _typed_as(operator.mul))
def _scale(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return _scaled(builder, signature.return_type, args)


def _scaled(builder: ir.IRBuilder, kind: types.Type, args: Sequence[ir.Value]) -> ir.Value:
    if isinstance(kind, types.Float):
        product = builder.fmul(*args, flags=STRICT)
    elif isinstance(kind, types.Complex):
        (a, b), (c, d) = (cgutils.unpack_tuple(builder, arg, 2) for arg in args)
        ac, bd, ad, bc = (builder.fmul(x, y, flags=STRICT) for x, y in ((a, c), (b, d), (a, d), (b, c)))
        parts = [builder.fsub(ac, bd, flags=STRICT), builder.fadd(ad, bc, flags=STRICT)]
        product = cgutils.make_anonymous_struct(builder, parts)
    else:
        return builder.mul(*args)
    return _choose(builder, kind, _is_zero(builder, kind, args[0]), product.type(None), product)


@lowers(product, _typed_as(operator.mul))
def _product(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    kind, scaled = signature.return_type, _scaled(builder, signature.return_type, args)
    return _choose(builder, kind, _is_zero(builder, kind, args[1]), scaled.type(None), scaled)


@lowers(guarded, lambda typing, d, value: value(d, value) if isinstance(value, types.Float) else None)
def _guarded(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return builder.select(_is_zero(builder, signature.args[0], args[0]), args[1].type(0), args[1])


def _type_select(typing: Any, c: types.Type, a: types.Type, b: types.Type) -> Signature | None:
    if not all(map(_is_scalar, (c, a, b))):
        return None
    kind = common_type(a, b, within=typing)
    return None if kind is None else kind(c, kind, kind)


@lowers(select, _type_select)
def _select(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    c, a, b = args
    return _choose(builder, signature.return_type, _is_zero(builder, signature.args[0], c), b, a)


@lowers(nonzero, lambda typing, x: x(x) if _is_scalar(x) else None)
def _nonzero(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    raise_if(context, builder, _is_zero(builder, signature.args[0], args[0]), ZeroDivisionError, "division by zero")
    return args[0]


@lowers(add_any_order, _typed_as(operator.add))
def _add_any_order(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    if isinstance(signature.return_type, types.Float):
        return builder.fadd(*args, flags=("reassoc", "nsz"))
    return context.get_function(operator.add, signature)(builder, args)


@lowers(unsigned, on_integers(types.uintp))
def _unsigned(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return args[0]


@lowers(detach, lambda typing, x: x(x) if _is_scalar(x) else None)
def _detach(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return args[0]
