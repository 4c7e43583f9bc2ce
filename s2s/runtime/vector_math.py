"""Elementary functions of a float32 or a float64, inlined so that a loop over them can vectorise.

Each is within 2 ULP, never raises, and gives the same bits in scalar and in vector code. Integers count as float64.
The C library takes over from `sin` and `cos` beyond 2**20, and from `power` beyond an exponent of 16.
Libraries such as SVML and SLEEF are no substitute: they are calls, and round differently in a loop's remainder.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from s2s.numba_internals import Signature
from s2s.runtime import exponentials, trigonometry
from s2s.runtime.lowering import Typer, is_integer, lowers
from s2s.runtime.reals import Real, has_fma

Twin = Callable[..., Any]


def _type_unary(typing: Any, x: types.Type) -> Signature | None:
    if is_integer(x):
        return types.float64(types.float64)
    return x(x) if x in (types.float32, types.float64) else None


def _type_alike(typing: Any, x: types.Type, *others: types.Type) -> Signature | None:
    return x(x, *others) if isinstance(x, types.Float) and all(other == x for other in others) else None


def _compiled_as(kernel: Callable[..., Real], typer: Typer = _type_unary) -> Callable[[Twin], Twin]:
    def emit(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return kernel(*(Real(builder, arg, has_fma(context)) for arg in args)).value

    def register(twin: Twin) -> Twin:
        lowers(twin, typer)(emit)
        return twin

    return register


def _quietly(function: np.ufunc, *args: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*(x if isinstance(x, np.float32) else float(x) for x in args))


@_compiled_as(exponentials.exp)
def exp(x: Any) -> Any:
    return _quietly(np.exp, x)


@_compiled_as(exponentials.log)
def log(x: Any) -> Any:
    return _quietly(np.log, x)


@_compiled_as(exponentials.log1p)
def log1p(x: Any) -> Any:
    return _quietly(np.log1p, x)


@_compiled_as(exponentials.power, _type_alike)
def power(x: Any, y: Any) -> Any:
    return _quietly(np.power, x, y)


@_compiled_as(exponentials.tanh)
def tanh(x: Any) -> Any:
    return _quietly(np.tanh, x)


@_compiled_as(trigonometry.sin)
def sin(x: Any) -> Any:
    return _quietly(np.sin, x)


@_compiled_as(trigonometry.cos)
def cos(x: Any) -> Any:
    return _quietly(np.cos, x)


@_compiled_as(Real.times_plus, _type_alike)
def fma(x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`, rounded once where the processor can."""
    return x * y + z


UNARY = {getattr(module, ours.__name__): ours for module in (math, np) for ours in (exp, log, log1p, tanh, sin, cos)}
"""Ours, by the function of `math` or NumPy that it stands for."""
