"""The remainder of a periodic index, which nearly always needs no division."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from s2s.numba_internals import Signature
from s2s.runtime.lowering import WORD, lowers, on_integers


def remainder(a: Any, period: Any) -> Any:
    """`a % period`, which is quick where `a` is within one period of the result."""
    return a % period


@lowers(remainder, on_integers(types.intp))
def _remainder(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    a, period = args
    limit = builder.select(builder.icmp_signed("<", period, WORD(0)), WORD(0), period)

    def if_in_range(guess: ir.Value, otherwise: Callable[[], ir.Value]) -> ir.Value:
        first = builder.block
        with builder.if_then(builder.icmp_unsigned(">=", guess, limit), likely=False):
            other, last = otherwise(), builder.block
        result = builder.phi(WORD)
        result.add_incoming(guess, first)
        result.add_incoming(other, last)
        return result

    def from_a_neighbour() -> ir.Value:
        moved = builder.select(builder.icmp_signed("<", a, WORD(0)), builder.add(a, period), builder.sub(a, period))
        return if_in_range(moved, lambda: context.get_function(operator.mod, signature)(builder, args))

    return if_in_range(a, from_a_neighbour)
