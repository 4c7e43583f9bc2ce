"""Kernels of `sin` and `cos`. The two differ only in their last steps, so LLVM merges a pair of them."""

from __future__ import annotations

import math

from llvmlite import ir

from s2s.runtime.reals import Real

_SMALL_ANGLE = 2.0**20

# Chebyshev interpolants (`mpmath.chebyfit`) in r**2, lowest power first, of (sin(r) / r - 1) / r**2 and of
# (cos(r) - 1 + r**2 / 2) / r**4. They hold up to pi / 4, and up to 0.85 in float32, which finds the quadrant roughly.
# fmt: off
_SINE = {
    64: (
        -0.16666666666666666, 0.008333333333330946, -0.000198412698367539, 2.7557316100128336e-06,
        -2.5051131339848143e-08, 1.5918092905114907e-10,
    ),
    32: (-0.16666667, 0.008333331, -0.00019839649, 2.7197611e-06),
}
_COSINE = {
    64: (
        0.041666666666666664, -0.0013888888888887395, 2.4801587298762765e-05, -2.755731727021332e-07,
        2.0876145952384525e-09, -1.1382609660408365e-11,
    ),
    32: (0.041666664, -0.0013888086, 2.4504767e-05),
}
# fmt: on

# pi / 2 as a sum. Without a fused multiply-add the parts have 33 bits, so that their products with n are exact.
_HALF_PI = {
    64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
    32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
}
_SHORT_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)


def _remainder(a: Real, n: Real) -> Real:
    """a - n pi / 2, accurate even where nearly everything cancels."""
    if a.fused:
        for part in _HALF_PI[a.width]:
            a = n.times_plus(-part, a)
        return a
    first, second, third, fourth = _SHORT_HALF_PI
    if a.width == 32:
        a, n = (a.like(a.builder.fpext(narrow.value, a.shaped(ir.DoubleType()))) for narrow in (a, n))
        return a.like(a.builder.fptrunc((a - n * first - n * (second + third)).value, a.shaped(ir.FloatType())))
    exact, product = a - n * first, n * second
    rounded = exact - product
    lost = exact - rounded - product
    return rounded + (lost - n * third) - n * fourth


def _quadrant(x: Real) -> tuple[ir.Value, Real, Real]:
    """Write |x| as n pi / 2 + r. Gives an integer whose low bits are those of n, then sin(r) and cos(r)."""
    a, rounder = abs(x), 1.5 * 2 ** (52 if x.width == 64 else 23)
    shifted = a.times_plus(2 / math.pi, rounder)
    r = _remainder(a, shifted - rounder)
    z = r * r
    sine = (r * z).times_plus(z.polynomial(_SINE[x.width]), r)
    cosine = z.times_plus(z.times_plus(z.polynomial(_COSINE[x.width]), -0.5), 1)
    return shifted.bits, sine, cosine


def _sine_in_quadrant(n: ir.Value, sine: Real, cosine: Real) -> Real:
    builder = sine.builder
    # Bit masks, because LLVM turns a scalar select into a branch, and this one cannot be predicted.
    odd = builder.neg(builder.and_(n, n.type(1)))
    chosen = builder.xor(sine.bits, builder.and_(builder.xor(sine.bits, cosine.bits), odd))
    return sine.from_bits(chosen).flip_sign(builder.shl(n, n.type(sine.width - 2)))


def _sin_small(x: Real) -> Real:
    return _sine_in_quadrant(*_quadrant(x)).flip_sign(x.bits)


def _cos_small(x: Real) -> Real:
    n, sine, cosine = _quadrant(x)
    return _sine_in_quadrant(x.builder.add(n, n.type(1)), sine, cosine)


def sin(x: Real) -> Real:
    return _or_libm(x, _sin_small(x), "sin")


def cos(x: Real) -> Real:
    return _or_libm(x, _cos_small(x), "cos")


def _or_libm(x: Real, small: Real, name: str) -> Real:
    return small.unless_ever(abs(x) > _SMALL_ANGLE, lambda: x.each_by_library(name if x.width == 64 else name + "f"))
