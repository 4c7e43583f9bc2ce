"""Which arrays of a kernel have no element that two threads touch.

i = cuda.grid(1)
out[i] = x[i] + x[i + 1] + w[0]       in a launch along x alone, the threads own `out`, but not `x` or `w`
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from s2s.analysis.aliases import Aliases
from s2s.analysis.dependence import Access, Footprint
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.errors import Error
from s2s.ir import kernels, ops
from s2s.ir.builder import ONE, ZERO
from s2s.ir.kernels import BLOCK, THREAD, Axis, Kernel
from s2s.ir.nodes import For, Symbol, Var
from s2s.ir.types import INT
from s2s.ir.walk import walk


def accesses(kernel: Kernel) -> tuple[dict[Var, list[Access]], Integers]:
    """The uses of each class of memory, with their indices into its parameter."""
    function, integers = kernel.function, Integers(kernel.function.body)
    whole = For(Var("thread", INT), ZERO, ONE, ONE, function.body, function.at)
    find = Aliases(function, {}, function.overlaps).find
    groups: dict[Var, list[Access]] = defaultdict(list)
    for access in Footprint(whole, integers, Effects({Symbol(kernel.name): function})).accesses:
        groups[find(access.var)].append(access)
    return groups, integers


def owned(kernel: Kernel) -> set[Var]:
    """The arrays, and views of them, whose elements need no atomic."""
    groups, integers = accesses(kernel)
    found: set[Var] = set()
    for group in groups.values():
        root = group[0].root
        if any(access.root is not root for access in group):
            continue
        told: set[Axis] = {(BLOCK, axis) for axis in range(3)} if root in kernel.shared else set()
        for column in zip(*(access.index for access in group), strict=True):
            forms = {_form(atom, integers) for atom in column}
            if len(forms) == 1 and (form := forms.pop()) is not None:
                told |= form[0]
        if told >= kernel.spread:
            found.update(access.var for access in group)
    return found


def refuse_handovers(kernel: Kernel, active: Collection[Var]) -> None:
    """A lock or a fence lets one thread read what another wrote, in an order that no reverse launch can mirror."""
    orders = [s for s in walk(kernel.function.body) if kernels.orders_threads(ops.applied(s))]
    if not orders:
        return
    safe = owned(kernel)
    for group in accesses(kernel)[0].values():
        reads, writes = (any(access.writes is side for access in group) for side in (False, True))
        if reads and writes and group[0].var not in safe and any(access.root in active for access in group):
            if group[0].root not in kernel.shared or any(map(kernels.is_atomic, orders)):
                raise Error(
                    f"threads hand `{group[0].root.name}` to each other through a lock or `threadfence`, which the "
                    "adjoint cannot run backwards",
                    "Use `atomic.add`, or end the kernel here and launch another.",
                    orders[0].at.span,
                )


def _form(atom: Any, integers: Integers) -> tuple[frozenset[Axis], int, int] | None:
    """For `stride * place + offset`: the indices of the thread that the place tells, the stride, and the offset."""
    if atom is None:
        return None
    terms, offset = integers.split(atom)
    strides = set(terms.values())
    if len(strides) != 1 or offset < 0 or min(strides) < 0:
        return None
    stride = strides.pop()
    loop = integers.loops.get(next(iter(next(iter(terms))))) if [len(term) for term in terms] == [1] else None
    names = _names(integers.polynomial(loop.start) if loop else dict.fromkeys(terms, 1), integers)
    for axis in range(3):
        thread, block = frozenset({(THREAD, axis)}), frozenset({(BLOCK, axis)})
        size, count = frozenset({("blockDim", axis)}), frozenset({("gridDim", axis)})
        places = [
            ([{frozenset({("grid", axis)})}, {thread, block | size}], thread | block),
            ([{thread}], thread),
            ([{block}], block),
        ]
        steps = [[{frozenset({("gridsize", axis)})}, {size | count}], [{size}], [{count}]]
        for (spellings, told), step in zip(places, steps, strict=True):
            if names in spellings and (loop is None or _names(integers.polynomial(loop.step), integers) in step):
                return told, stride, offset // stride  # offsets below the stride stay within the thread's own run
    return None


def _names(terms: Any, integers: Integers) -> set[frozenset[Any]] | None:
    """A polynomial whose coefficients are all one, as sets of positions."""
    if set(terms.values()) != {1}:
        return None
    return {frozenset(kernels.position_of(integers.defined.get(var)) or var for var in term) for term in terms}
