"""Where all threads of a block would add to one element, adds their terms up within the block first.

    if i < n:                           total = block_sum(i < n, v)
        atomic d_w[k] += v        =>    if i < n and total != 0:
                                            atomic d_w[k] += total

`block_sum` gives the sum to one of the threads that take part, and zero to the others. It holds barriers.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numba import types

from s2s.analysis.uniformity import varying
from s2s.ir import kernels, ops
from s2s.ir.builder import TRUE, Builder, number
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import If, Stmt
from s2s.ir.walk import rewrite, variables
from s2s.optimize.barriers import converge
from s2s.optimize.kernels import simplified
from s2s.optimize.sums import gather_sums, only_added_to


def summed_by_block(kernel: Kernel) -> Kernel:
    if not any(level == kernels.THREAD for level, _ in kernel.spread):
        return kernel
    kernel = simplified(replace(kernel, function=gather_sums(kernel.function, widen=False)))
    differ = varying(kernel.function)
    stores = {
        store
        for store in only_added_to(kernel.function)
        if isinstance(store.array.type.dtype, types.Float) and differ.isdisjoint(variables((store.array, *store.index)))
    }

    def change(store: Any) -> list[Stmt] | None:
        if store not in stores:
            return None
        b, kind = Builder(store.at), store.array.type.dtype
        total = b.apply(kernels.BLOCK_SUM, (TRUE, b.cast(store.value, kind)), kind, "total")
        b.add(If(b.scalar(ops.NE, total, number(0, kind)), (replace(store, value=total),), (), b.at))
        return b.statements

    if not stores:
        return kernel
    return simplified(converge(kernel.with_body(rewrite(kernel.function.body, change)), True, checked=False))
