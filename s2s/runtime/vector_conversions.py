"""Vectors of 64-bit integers to floats and back. Before AVX-512, x86 would convert them one lane at a time."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from s2s.runtime.reals import Real

_ROUNDER = 1.5 * 2.0**52  # a small whole number that is added to it appears in its low bits


def converts_natively(context: Any) -> bool:
    triple, _, features = context.codegen().magic_tuple()
    return not triple.startswith("x86_64") or "+avx512dq" in features.split(",")


def to_integers(builder: ir.IRBuilder, floats: ir.Value) -> ir.Value:
    x = Real(builder, floats, fused=False)
    x = x if x.width == 64 else x.like(builder.fpext(floats, x.shaped(ir.DoubleType())))
    small = builder.sub((x.intrinsic("trunc") + _ROUNDER).bits, x.like(_ROUNDER).bits)
    large = builder.not_(abs(x) < 2.0**50)  # or NaN, which must give what it gives as a scalar
    return x.from_bits(small).unless_ever(large, lambda: x.from_bits(builder.fptosi(x.value, small.type))).bits


def to_doubles(builder: ir.IRBuilder, integers: ir.Value) -> ir.Value:
    """Each half goes in the low bits of a float of its own. Only their sum rounds."""
    kind, like = integers.type, Real(builder, ir.VectorType(ir.DoubleType(), integers.type.count)(0.0), fused=False)
    low = like.from_bits(builder.or_(builder.and_(integers, kind(2**32 - 1)), like.like(2.0**52).bits))
    high = like.from_bits(builder.xor(builder.lshr(integers, kind(32)), like.like(2.0**84 + 2.0**63).bits))
    return ((high - (2.0**84 + 2.0**63 + 2.0**52)) + low).value
