"""From the source of a kernel to its IR: one function, whose threads all reach every barrier."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from s2s.backends.cpu.grids import knows_blocks
from s2s.errors import Error, Span
from s2s.frontend import functions
from s2s.frontend.constants import Assumptions
from s2s.frontend.context import Options, Unit
from s2s.frontend.kernels import Dialect
from s2s.frontend.templates import from_type
from s2s.frontend.values import Tuple, is_none
from s2s.ir import kernels, ops
from s2s.ir.builder import TRUE, Builder
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Atom, Call, Function, If, Program, Site, Symbol, Var
from s2s.ir.types import INT, Type
from s2s.ir.walk import reachable, walk
from s2s.numba_internals import load_registries
from s2s.optimize.algebra import simplify_algebra
from s2s.optimize.barriers import converge
from s2s.optimize.buffers import select_buffers
from s2s.optimize.contractions import fuse_deciding_sums
from s2s.optimize.inline import inline
from s2s.optimize.kernels import mentioned, simplified, with_atomic_stores, with_shared_parameters
from s2s.optimize.normalize import normalize


@dataclass(frozen=True)
class Shape:
    """What a kernel is specialised on, besides the types of its arguments."""

    rank: int | None = None  # as for `Dialect`
    spread: frozenset[kernels.Axis] = frozenset()  # more indices that differ, beyond those that the kernel reads
    overlaps: frozenset[frozenset[int]] = frozenset()
    on_gpu: bool = True
    tuned: bool = True


def lower_kernel(source: Any, kinds: Sequence[Type], shape: Shape) -> tuple[Kernel, Assumptions]:
    """`source` is a plain function, or what `cuda.jit` has made of one."""
    python = getattr(source, "py_func", source)
    names = functions.signature_of(python).parameters
    given = Tuple(tuple(from_type(kind, name) for kind, name in zip(kinds, names, strict=True)))
    unit = Unit(dialect=Dialect(shape.rank, source))
    load_registries()
    found = functions.specialise(unit, functions.Callee(python, Options(checked=False)), given)
    if not is_none(found.result):
        cause = f"`{python.__name__}` returns a value, and a kernel cannot"
        raise Error(cause, "Store the value in an array that you pass in.", found.returns_at or Span.of(python))
    function = flattened(unit.functions, found.symbol)
    overlaps = tuple(frozenset(function.params[k] for k in group) for group in shape.overlaps)
    kernel = simplified(Kernel(python.__name__, replace(function, overlaps=overlaps)), _folded)
    kernel = with_shared_parameters(kernel, zeroed=shape.rank is not None)
    kernel = simplified(replace(kernel, function=select_buffers(normalize(kernel.function))))
    if shape.on_gpu and shape.tuned:
        kernel = replace(kernel, function=fuse_deciding_sums(kernel.function))
    kernel = replace(kernel, spread=shape.spread | mentioned(kernel))
    if shape.rank is not None:
        axes = frozenset((level, axis) for level in (kernels.THREAD, kernels.BLOCK) for axis in range(shape.rank or 1))
        kernel = replace(kernel, spread=axes)
        kernel = _within_ndrange(kernel) if shape.on_gpu or knows_blocks(kernel) else kernel
    return simplified(converge(simplified(with_atomic_stores(kernel)), shape.rank is None)), unit.assumptions


def flattened(program: Program, root: Symbol) -> Function:
    function = inline(reachable(program, [root]), root, everything=True)[root]
    for call in (s for s in walk(function.body) if isinstance(s, Call)):
        cause = f"`{call.function.name}` has a custom rule or calls itself, and a kernel's derivative can do neither"
        raise Error(cause, "Apply it outside the kernel.", call.at.span)
    return function


def _folded(program: Program) -> Program:
    """Only the constants: until the shared arrays are parameters, no pass may reason about memory."""
    return {symbol: normalize(simplify_algebra(normalize(function))) for symbol, function in program.items()}


def _within_ndrange(kernel: Kernel) -> Kernel:
    b, bounds = Builder(Site()), {Var(f"n{'xyz'[axis]}", INT): kernels.Bound(axis) for axis in range(kernel.rank)}
    inside: Atom = TRUE
    for bound, role in bounds.items():
        fits = b.scalar(ops.LT, kernels.position(b, "grid", role.axis), bound)
        inside = fits if inside == TRUE else b.scalar(ops.pure(operator.and_), inside, fits)
    return kernel.with_body((*b.statements, If(inside, kernel.function.body, (), Site())), bounds)
