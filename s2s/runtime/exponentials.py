"""Kernels of `exp`, `log`, `log1p`, `tanh` and powers.

Each polynomial is the Chebyshev interpolant (`mpmath.chebyfit`) of the function named beside it, lowest power first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from llvmlite import ir

from s2s.runtime.reals import Real


@dataclass(frozen=True, slots=True)
class _Format:
    mantissa: int
    bias: int
    exp_range: float  # beyond it, exp(x) is 0 or infinite
    ln2: tuple[float, float]  # the first part is so short that its product with an exponent is exact
    exp: tuple[float, ...]  # (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2
    log: tuple[float, ...]  # (2 atanh(s) / s - 2) / s**2, in s**2, for |s| <= 0.1716
    tanh: tuple[float, ...]  # (tanh(x) / x - 1) / x**2, in x**2, for |x| <= _TANH_SERIES_RANGE


_TANH_SERIES_RANGE = 0.625
_TANH_IS_ONE = 20.0
_LARGEST_EXPONENT = 16.0  # of a power. It multiplies the error of the logarithm.

# fmt: off
_FORMATS = {
    64: _Format(
        mantissa=52, bias=1023, exp_range=746.0, ln2=(0.6931471805598903, 5.497923018708371e-14),
        exp=(
            0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039,
            0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05, 2.7557268276905696e-06,
            2.7620201591031547e-07, 2.5100472505694996e-08,
        ),
        log=(
            0.666666666666667, 0.39999999999899455, 0.2857142862599856, 0.2222221113102852, 0.1818288939967772,
            0.15331712479381301, 0.14616562422104645,
        ),
        tanh=(
            -0.3333333333333332, 0.13333333333326658, -0.05396825396139557, 0.021869488260559115,
            -0.008863229830925709, 0.0035920589774734554, -0.001455309297534642, 0.0005874372860094381,
            -0.00023077616269519857, 7.959955735264808e-05, -1.724487449484433e-05,
        ),
    ),
    32: _Format(
        mantissa=23, bias=127, exp_range=104.0, ln2=(0.693145751953125, 1.428606765330187e-06),
        exp=(0.5, 0.16666576, 0.041666552, 0.008363233, 0.001392625),
        log=(0.66666687, 0.3998878, 0.29580036),
        tanh=(-0.33333328, 0.1333277, -0.053850908, 0.02099718, -0.006096714),
    ),
}
# fmt: on


def _reduce(x: Real, offset: int, tail: Real | None = None) -> tuple[ir.Value, Real]:
    """Write exp(x + tail) as 2**n * (1 + q). Gives an integer whose low bits are n + offset, and q."""
    form = _FORMATS[x.width]
    rounder = 1.5 * 2**form.mantissa + offset
    shifted = x.times_plus(1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.times_plus(-form.ln2[0], x)
    r = n.times_plus(-form.ln2[1], r) if tail is None else r + n.times_plus(-form.ln2[1], tail)
    return shifted.bits, (r * r).times_plus(r.polynomial(form.exp), r)


def _power_of_two(like: Real, biased: ir.Value) -> Real:
    return like.from_bits(like.builder.shl(biased, biased.type(_FORMATS[like.width].mantissa)))


def exp(x: Real) -> Real:
    builder, form = x.builder, _FORMATS[x.width]
    biased, q = _reduce(x, 2 * form.bias)
    if not isinstance(x.value.type, ir.VectorType):
        return _scaled(x, biased, q)
    power = _power_of_two(x, builder.sub(biased, biased.type(form.bias)))
    extreme = abs(x) > (form.bias - 2) * math.log(2)
    return q.times_plus(power, power).unless_ever(extreme, lambda: _scaled(x, biased, q))


def _scaled(x: Real, biased: ir.Value, q: Real) -> Real:
    builder, form = x.builder, _FORMATS[x.width]
    # Out of range the result is replaced. Scale by 1 there, because some CPUs are very slow to underflow.
    outside = abs(x) > form.exp_range
    biased = builder.select(outside, biased.type(2 * form.bias), biased)
    # 2**n is applied in two halves, as it may not be a normal number itself.
    half = builder.lshr(biased, biased.type(1))
    first, second = _power_of_two(x, half), _power_of_two(x, builder.sub(biased, half))
    return (q.times_plus(first, first) * second).unless_rarely(outside, x.like(0).unless(x > 0, math.inf))


def _split(x: Real) -> tuple[Real, Real]:
    """A positive x as 2**n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). Gives n and f."""
    builder, form = x.builder, _FORMATS[x.width]
    subnormal = x < 2.0 ** (1 - form.bias)
    large = 2.0**form.mantissa
    bits = x.unless_rarely(subnormal, x * large).bits
    lowest = x.like(math.sqrt(0.5)).bits
    bits = builder.add(bits, builder.sub(x.like(1).bits, lowest))
    f = x.from_bits(builder.add(builder.and_(bits, bits.type(2**form.mantissa - 1)), lowest)) - 1
    # Few CPUs convert vectors of 64-bit integers, so the exponent is put in the low bits of a large float instead.
    n = x.from_bits(builder.or_(builder.lshr(bits, bits.type(form.mantissa)), x.like(large).bits))
    return n - x.like(large + form.bias).unless_rarely(subnormal, large + form.bias + form.mantissa), f


def _has_no_log(x: Real) -> ir.Value:
    """The bits of a positive and finite number lie strictly between those of zero and infinity."""
    builder, one = x.builder, x.bits.type(1)
    return builder.icmp_unsigned(">=", builder.sub(x.bits, one), builder.sub(x.like(math.inf).bits, one))


def log(x: Real) -> Real:
    builder, form, (n, f) = x.builder, _FORMATS[x.width], _split(x)
    # log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    s = f / (f + 2)
    z = s * s
    small = s.times_plus(z.times_plus(z.polynomial(form.log), -f), n * form.ln2[1])
    result = n.times_plus(form.ln2[0], f + small)
    zero = builder.icmp_unsigned("==", abs(x).bits, x.bits.type(0))
    special = x.unless_rarely(zero, -math.inf).unless_rarely(x < 0, math.nan)
    return result.unless_rarely(_has_no_log(x), special)


def log1p(x: Real) -> Real:
    u = x + 1
    lost = ((x - (u - 1)) / u).unless_rarely(_has_no_log(u), 0)
    return (log(u) + lost).unless(abs(x) < 2.0 ** -(_FORMATS[x.width].mantissa + 1), x)


def power(x: Real, y: Real) -> Real:
    """exp(y log x), with the logarithm in two parts. The C library takes what is not positive or not moderate."""
    builder = x.builder
    if x.width == 32:
        wide = [x.like(builder.fpext(side.value, x.shaped(ir.DoubleType()))) for side in (x, y)]
        return x.like(builder.fptrunc(power(*wide).value, x.value.type))
    if not x.fused:
        return x.each_by_library("pow", y)
    form, (n, f) = _FORMATS[64], _split(x)
    divisor = f + 2
    s = f / divisor
    z = s * s
    left = (-s).times_plus(f - (divisor - 2), (-s).times_plus(divisor, f))  # of the division
    whole = n * form.ln2[0]
    high = whole + (s + s)
    small = (left * (x.like(1) - s)).times_plus(z + 1, n.times_plus(form.ln2[1], (s + s) - (high - whole)))
    product = y * high
    rest = y.times_plus((s * z).times_plus(z.polynomial(form.log), small), y.times_plus(high, -product))
    exponent = product + rest
    biased, q = _reduce(exponent, form.bias, rest - (exponent - product))
    scale = _power_of_two(x, biased)
    moderate = builder.and_(abs(y) < _LARGEST_EXPONENT, abs(exponent) < (form.bias - 2) * math.log(2))
    hard = builder.or_(_has_no_log(x), builder.not_(moderate))
    return q.times_plus(scale, scale).unless_ever(hard, lambda: x.each_by_library("pow", y))


def tanh(x: Real) -> Real:
    form, a = _FORMATS[x.width], abs(x)
    z = a * a
    series = (a * z).times_plus(z.polynomial(form.tanh), a)
    biased, q = _reduce((a + a).unless(a > _TANH_IS_ONE, 2 * _TANH_IS_ONE), form.bias)
    power = _power_of_two(x, biased)
    quotient = x.like(1) - x.like(2) / q.times_plus(power, power + 1)
    return quotient.unless(a < _TANH_SERIES_RANGE, series).flip_sign(x.bits)
