"""A kernel that only adds to one element is a sum of terms, so on CPU threads its two sweeps fuse into one loop.

                                        for i in prange(n):
atomic.add(total, 0, f(x[i], w))   =>       value += f(x[i], w); d_w += df(x[i], w)
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numba import types

from s2s.backends.cpu.grids import as_function, knows_blocks
from s2s.backends.loader import load
from s2s.compiler.pipeline import Mode, finish
from s2s.compiler.specialised import compiled
from s2s.differentiate.adjoint import Adjoints
from s2s.differentiate.facts import Request
from s2s.emit.module import emit
from s2s.ir import kernels, ops
from s2s.ir.builder import Builder, number
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Apply, Const, Stmt, Store, Symbol, Var
from s2s.ir.types import FLOAT
from s2s.ir.walk import rewrite, walk
from s2s.optimize.kernels import written
from s2s.optimize.simplify import simplify
from s2s.optimize.sums import only_added_to


@dataclass(frozen=True)
class Measure:
    place: int  # of the array among the parameters
    index: tuple[int, ...]
    wanted: tuple[int, ...]
    entry: Callable[..., Any]  # takes what `as_function` does, and gives the sum and its gradient in each of `wanted`


def measure_of(kernel: Kernel, inputs: frozenset[int]) -> Measure | None:
    changed, sums = written(kernel.function), only_added_to(kernel.function)
    if (
        knows_blocks(kernel)
        or kernel.function.overlaps
        or len(changed) != 1
        or any(map(kernels.is_atomic, walk(kernel.function.body)))
    ):
        return None
    array, places = changed[0], {(store.array, store.index) for store in sums}
    place, index = kernel.given.index(array), sums[0].index if sums else ()
    wanted = tuple(sorted(inputs - {place}))
    if places != {(array, index)} or not all(isinstance(atom, Const) for atom in index):
        return None
    if not wanted or not isinstance(array.type.dtype, types.Float):
        return None
    function, total, start = as_function(kernel, gathered=False), Var(array.name, FLOAT), Builder()

    def change(store: Any) -> list[Stmt] | None:
        if not (isinstance(store, Store) and store.array is array):
            return None
        b = Builder(store.at)
        b.assign(total, Apply(ops.ADD, (total, b.cast(store.value, FLOAT))))
        return b.statements

    start.assign(total, number(0, FLOAT))
    root, entry = Symbol(kernel.name), Symbol(f"value_and_grad_{kernel.name}")
    function = replace(function, body=(*start.statements, *rewrite(function.body, change)), results=(total,))
    adjoints = Adjoints(simplify({root: function}))
    adjoints.functions[entry] = adjoints.gradient(Request(root, frozenset([*wanted, len(function.params)])), wanted)
    loaded = load(emit(finish(adjoints.functions, [entry], adjoints.differentiated, Mode()), [entry], tuned=True))[0]
    run = compiled(loaded, tuple(param.type for param in function.params), loaded)
    return Measure(place, tuple(int(atom.value) for atom in index), wanted, run)
