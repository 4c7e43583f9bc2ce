"""LLVM floats, or vectors of them, with Python's operators, so that a numerical kernel reads as its formula.

Every operation rounds exactly as written, whatever fast-math flags the calling function has.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from llvmlite.ir.instructions import FastMathFlags
from numba.core import cgutils

from s2s.runtime.lowering import INT, STRICT, STRICT_COMPARISON


def has_fma(context: Any) -> bool:
    triple, _, features = context.codegen().magic_tuple()
    return triple.startswith(("aarch64", "arm64", "powerpc64", "ppc64")) or "+fma" in features.split(",")


class _NoFastMath(FastMathFlags):
    """Numba adds its flags to each call that returns a float, even to one that has flags already."""

    def add(self, flag: str) -> None:
        pass


@dataclass(frozen=True, slots=True)
class Real:
    builder: ir.IRBuilder
    value: ir.Value
    fused: bool  # whether the CPU has a fused multiply-add

    @property
    def width(self) -> int:
        return 64 if isinstance(getattr(self.value.type, "element", self.value.type), ir.DoubleType) else 32

    def shaped(self, element: ir.Type) -> ir.Type:
        """The type of as many such elements as this value has."""
        kind = self.value.type
        return ir.VectorType(element, kind.count) if isinstance(kind, ir.VectorType) else element

    @property
    def bits(self) -> ir.Value:
        return self.builder.bitcast(self.value, self.shaped(ir.IntType(self.width)))

    def like(self, other: Real | ir.Value | float) -> Real:
        """A number, or an LLVM float, as a `Real`. A number takes this one's precision."""
        if isinstance(other, Real):
            return other
        return Real(self.builder, other if isinstance(other, ir.Value) else self.value.type(float(other)), self.fused)

    def from_bits(self, bits: ir.Value) -> Real:
        return self.like(self.builder.bitcast(bits, self.value.type))

    def __add__(self, other: Real | float) -> Real:
        return self.like(self.builder.fadd(self.value, self.like(other).value, flags=STRICT))

    def __sub__(self, other: Real | float) -> Real:
        return self.like(self.builder.fsub(self.value, self.like(other).value, flags=STRICT))

    def __mul__(self, other: Real | float) -> Real:
        return self.like(self.builder.fmul(self.value, self.like(other).value, flags=STRICT))

    def __truediv__(self, other: Real | float) -> Real:
        return self.like(self.builder.fdiv(self.value, self.like(other).value, flags=STRICT))

    def __neg__(self) -> Real:
        return self.like(self.builder.fneg(self.value))

    def __abs__(self) -> Real:
        return self.intrinsic("fabs")

    def __lt__(self, other: Real | float) -> ir.Value:
        return self.builder.fcmp_ordered("<", self.value, self.like(other).value, flags=STRICT_COMPARISON)

    def __gt__(self, other: Real | float) -> ir.Value:
        return self.builder.fcmp_ordered(">", self.value, self.like(other).value, flags=STRICT_COMPARISON)

    def call(self, name: str, *others: Real | float) -> Real:
        """A function of this value and the others."""
        args = [self.value, *(self.like(other).value for other in others)]
        kind = ir.FunctionType(self.value.type, [arg.type for arg in args])
        result = self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), args)
        result.fastmath = _NoFastMath()
        return self.like(result)

    def each_by_library(self, name: str, *others: Real) -> Real:
        """A function of the C library, lane by lane."""
        builder, kind = self.builder, self.value.type
        if not isinstance(kind, ir.VectorType):
            return self.call(name, *others)
        result = cgutils.alloca_once_value(builder, self.value)
        with cgutils.for_range(builder, INT(kind.count)) as loop:
            first, *rest = (self.like(builder.extract_element(each.value, loop.index)) for each in (self, *others))
            builder.store(
                builder.insert_element(builder.load(result), first.call(name, *rest).value, loop.index), result
            )
        return self.like(builder.load(result))

    def intrinsic(self, name: str, *others: Real | float) -> Real:
        lanes = f"v{self.value.type.count}" if isinstance(self.value.type, ir.VectorType) else ""
        return self.call(f"llvm.{name}.{lanes}f{self.width}", *others)

    def times_plus(self, factor: Real | float, term: Real | float) -> Real:
        """`self * factor + term`, rounded once if the CPU can."""
        return self.intrinsic("fma", factor, term) if self.fused else self * factor + term

    def unless(self, condition: ir.Value, other: Real | float) -> Real:
        return self.like(self.builder.select(condition, self.like(other).value, self.value))

    def unless_rarely(self, condition: ir.Value, other: Real | float) -> Real:
        """`unless`, with a hint that lets scalar code predict the condition instead of waiting for it."""
        result = self.unless(condition, other)
        weights = ["branch_weights", INT(1), INT(10_000)]
        result.value.set_metadata("prof", self.builder.module.add_metadata(weights))
        return result

    def unless_ever(self, condition: ir.Value, other: Callable[[], Real]) -> Real:
        """`unless`, with a branch round `other` for when the condition holds in no lane."""
        builder, usual = self.builder, self.builder.block
        bits = builder.bitcast(condition, ir.IntType(getattr(condition.type, "count", 1)))
        with builder.if_then(cgutils.is_not_null(builder, bits), likely=False):
            mended, rare = self.unless(condition, other()), builder.block
        result = builder.phi(self.value.type)
        result.add_incoming(self.value, usual)
        result.add_incoming(mended.value, rare)
        return self.like(result)

    def flip_sign(self, bits: ir.Value) -> Real:
        """Negate where the top one of `bits` is set."""
        sign = self.builder.and_(bits, bits.type(1 << self.width - 1))
        return self.from_bits(self.builder.xor(self.bits, sign))

    def polynomial(self, coefficients: Sequence[float]) -> Real:
        """Lowest power first. Horner's scheme on pairs of terms halves the chain of operations that must wait."""
        terms, square = [self.like(coefficient) for coefficient in coefficients], self * self
        pairs = [self.times_plus(high, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        return functools.reduce(square.times_plus, reversed(pairs + terms[2 * len(pairs) :]))
