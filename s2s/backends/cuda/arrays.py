"""Declares a kernel's shared arrays in its body, and spells out the zeroing that a GPU has no function for.

(d_tile is a parameter)       d_tile = cuda.shared.array(4, float64)
                         =>   for k in range(thread, 4, threads): d_tile[k] = 0.0
                              cuda.syncthreads()
"""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from s2s import cuda_adapter
from s2s.ir import kernels, ops
from s2s.ir.builder import NOTHING, Builder, integer, number, type_constant
from s2s.ir.kernels import Kernel, Shared
from s2s.ir.nodes import Apply, Atom, For, Site, Stmt, Var
from s2s.ir.types import INT, array_type, size_in_bytes
from s2s.ir.walk import rewrite, walk
from s2s.optimize.algebra import simplify_algebra
from s2s.optimize.normalize import normalize

_PARTS = cuda_adapter.MOST_THREADS + 1
SPARE_BYTES = 12 * _PARTS  # the most that `block_sum` needs, for both precisions
_ALIGNMENT = 16


def bank_bytes(wanted: int) -> int:
    return -(-wanted // _ALIGNMENT) * _ALIGNMENT


def shared_bytes(kernel: Kernel, dynamic: int) -> int:
    """How much shared memory a block needs, if the user's launch asks for `dynamic` bytes."""
    sizes = (math.prod(role.shape) * size_in_bytes(a.type.dtype) for a, role in kernel.shared.items() if role.shape)
    return sum(sizes) + dynamic_bytes(kernel, dynamic)


def dynamic_bytes(kernel: Kernel, dynamic: int) -> int:
    return dynamic if kernel.banks < 2 else kernel.banks * bank_bytes(dynamic)


def with_declared_arrays(kernel: Kernel) -> Kernel:
    start, wanted = Builder(Site()), Var("shared_bytes", INT)
    for array, role in kernel.shared.items():
        _declare(start, array, role, wanted if kernel.banks > 1 else None)
    sums = {s.target.type for s in walk(kernel.function.body) if ops.is_op(ops.applied(s), kernels.BLOCK_SUM)}  # type: ignore[union-attr]
    parts = {kind: Var("parts", array_type(kind, 1)) for kind in sorted(sums, key=str)}
    for array in parts.values():
        _declare(start, array, Shared((_PARTS,)), None)
    zeroed = {array: role for array, role in kernel.shared.items() if role.zeroed}
    if zeroed:
        thread, threads = kernels.flat_thread(start, kernel.rank)
        for array, role in zeroed.items():
            _zero(start, array, role, thread, threads)
        kernels.barrier(start)

    def change(statement: Any) -> list[Stmt] | None:
        applied: Any = ops.applied(statement)
        b = Builder(statement.at)
        if ops.is_op(applied, kernels.BLOCK_SUM):
            b.assign(statement.target, Apply(applied.op, (parts[statement.target.type], *applied.args)))
        elif ops.is_op(applied, ops.ZEROS):
            b.assign(statement.target, Apply(ops.EMPTY, applied.args))
            _fill(b, statement.target, applied.args[1:], number(0, statement.target.type.dtype))
        elif ops.is_op(applied, ops.FILL):
            _fill(b, applied.args[0], b.shape(applied.args[0]), applied.args[1])
        return b.statements or None

    supplied = {param: role for param, role in kernel.supplied.items() if param not in kernel.shared}
    supplied.update({wanted: kernels.DynamicBytes()} if kernel.banks > 1 else {})
    body = (*start.statements, *rewrite(kernel.function.body, change))
    function = replace(kernel.function, params=(*kernel.given, *supplied), body=body)
    return replace(kernel, function=normalize(simplify_algebra(normalize(function))), supplied=supplied)


def _declare(b: Builder, array: Var, role: Shared, wanted: Var | None) -> None:
    made = Apply(kernels.SHARED, (NOTHING, type_constant(array.type), *map(integer, role.shape or (0,))))
    if role.shape is None and wanted is not None:
        whole, size = b.assign(Var("banks", array.type), made), size_in_bytes(array.type.dtype)
        units = b.scalar(ops.FLOORDIV, b.scalar(ops.ADD, wanted, integer(_ALIGNMENT - 1)), integer(_ALIGNMENT))
        first = b.scalar(ops.MUL, units, integer(role.bank * _ALIGNMENT // size))
        last = b.scalar(ops.ADD, first, b.scalar(ops.FLOORDIV, wanted, integer(size)))
        made = Apply(ops.view(("a:b:",)), (whole, first, last))
    b.assign(array, made)


def _zero(b: Builder, array: Var, role: Shared, thread: Atom, threads: Atom) -> None:
    size, k = integer(math.prod(role.shape)) if role.shape else b.extent(array, 0), Var("k", INT, True)
    with b.nested() as body:
        b.store(array, kernels.unravelled(b, k, role.shape or ()), number(0, array.type.dtype))
    b.add(For(k, thread, size, threads, tuple(body), b.at))


def _fill(b: Builder, array: Atom, shape: Any, value: Atom) -> None:
    with ExitStack() as nest:
        b.store(array, [nest.enter_context(b.loop(extent, "k")) for extent in shape], value)
