"""Makes one store of a vector loop's additions to neighbouring elements. Stores that overlap would wait for each other.

d[j] += a                   scatter_add(active, d, a + shifted(previous, b), j)
d[j + 1] += b       =>      previous = b
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from s2s import runtime
from s2s.ir import ops
from s2s.ir.builder import Builder, integer, number, type_constant
from s2s.ir.nodes import Atom, If, Store, Var

Row = dict[Store, int]
"""Additions, each with the offset of its element from the counter. The lowest may be a plain store."""


class Stencil:
    """Made before the loop. All of the loop's lanes must be active."""

    def __init__(self, b: Builder, row: Row, widener: Any) -> None:
        self.b, self.row, self.widener = b, row, widener
        self.first = min(row, key=row.__getitem__)
        self.dtype, self.low = self.first.array.type.dtype, row[self.first]
        zero, name = widener.spread(number(0, self.dtype)), f"{self.first.array.name}_pending"
        # For each offset above the lowest: what the previous vector of iterations had for it and for those above.
        self.pending = {k: b.assign(Var(name, zero.type), zero) for k in range(max(row.values()), self.low, -1)}

    def add(self, mask: Var) -> None:
        """At the end of the loop's body."""
        b, widener = self.b, self.widener
        carry: Any = None
        b.at = self.first.at
        for offset in (*self.pending, self.low):
            for store in (store for store, own in self.row.items() if own == offset):
                value = widener.spread(widener.operand(store.value))
                if value.type.dtype is not self.dtype:
                    value = widener.each(type_constant(self.dtype), (value,), self.dtype)
                carry = value if carry is None else widener.each(operator.add, (carry, value), self.dtype)
            if offset > self.low:
                moved = b.apply(ops.pure(runtime.shifted), (self.pending[offset], carry), carry.type)
                b.assign(self.pending[offset], carry)
                carry = moved
        widener.accesses.put(self.first, mask, carry)

    def finish(self, stop: Atom, ran: Atom) -> None:
        """After the loop, whose last iteration was the one before `stop`."""
        b, varying = self.b, self.widener.found.varying
        with b.nested() as body:
            for offset, cell in self.pending.items():
                index = [b.scalar(ops.ADD, stop, integer(offset - 1)) if i in varying else i for i in self.first.index]
                value = b.apply(ops.pure(runtime.last_lane), (cell,), self.dtype)
                b.add(replace(self.first, index=tuple(index), value=value, add=True))
        b.add(If(ran, tuple(body), (), b.at))
