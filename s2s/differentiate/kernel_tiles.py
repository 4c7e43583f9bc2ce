"""Saves a shared array once for the block, where each thread would otherwise save all that it reads of it.

barrier()                           forward:  each thread saves its share of `tile`
for k in range(n):            =>    reverse:  each puts its share back; barrier()
    total += tile[r, k] * v                   for k in range(n): d_v += d_total * tile[r, k]
barrier()
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from s2s import cuda_adapter
from s2s.ir import kernels, ops
from s2s.ir.builder import Builder, integer
from s2s.ir.kernels import Kernel, has_barrier
from s2s.ir.nodes import Block, For, Restore, Save, Site, Stmt, Symbol, Var, While
from s2s.ir.types import INT, size_in_bytes
from s2s.ir.walk import blocks, walk
from s2s.optimize.kernels import effects_of


def steady_tiles(kernel: Kernel) -> dict[Stmt, list[Var]]:
    """The statements with loops that all threads run between two barriers, and the arrays that none writes there."""
    sizes = {a: math.prod(role.shape) * size_in_bytes(a.type.dtype) for a, role in kernel.shared.items() if role.shape}
    if 2 * sum(sizes.values()) > cuda_adapter.SHARED_BYTES or kernel.banks:  # the reverse needs them and their shadows
        return {}
    effects = effects_of(kernel.function)
    find = effects.aliases(kernel.function).find

    def visit(block: Block, ends_kernel: bool) -> Iterator[tuple[Stmt, list[Var]]]:
        runs = [list(run) for _, run in groupby(block, lambda statement: has_barrier([statement]))]
        for k, run in enumerate(runs):
            if has_barrier(run):
                yield from (found for s in run for inner in blocks(s) for found in visit(inner, False))
            elif k and kernels.is_barrier(runs[k - 1][-1]):
                if kernels.is_barrier(runs[k + 1][0]) if k + 1 < len(runs) else ends_kernel:
                    steady = [array for array in sizes if find(array) not in map(find, effects.written(run))]
                    for statement in run:
                        loops = (s for s in walk([statement]) if isinstance(s, (For, While)))
                        read = {var for loop in loops for s in walk(loop.body) for var in effects.of(s).reads}
                        if tiles := [array for array in steady if array in read]:
                            yield statement, tiles

    return dict(visit(kernel.function.body, True))


def loads_of(block: Any, arrays: list[Var]) -> list[Any]:
    return [s for s in walk(block) if ops.is_op(ops.applied(s), ops.LOAD) and s.value.args[0] in arrays]  # type: ignore[union-attr]


def snapshot(kernel: Kernel, arrays: list[Var], at: Site) -> tuple[list[Stmt], list[Stmt]]:
    """The code that saves these arrays, and the code that brings them back."""
    save, restore = Builder(Site(at.span)), Builder(Site(at.span, derived=True))
    slots = {array: Symbol(array.name) for array in arrays}
    kernels.barrier(restore)
    for b in (save, restore):
        thread, threads = kernels.flat_thread(b, kernel.rank)
        for array, slot in slots.items():
            shape: Any = kernel.shared[array].shape
            k = Var("k", INT, True)
            with b.nested() as body:
                index = kernels.unravelled(b, k, shape)
                if b is save:
                    b.add(Save(b.load(array, index), slot, replace(b.at, note="this thread's share of the tile")))
                else:
                    b.add(Restore(value := Var("", array.type.dtype, True), slot, b.at))
                    b.store(array, index, value)
            b.add(For(k, thread, integer(math.prod(shape)), threads, tuple(body), b.at))
    kernels.barrier(restore)
    return save.statements, restore.statements
