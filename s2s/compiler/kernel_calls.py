"""A portable kernel launched from compiled code. It becomes a `prange` nest of the caller's, so launches can fuse.

                                     for i in prange(n): y[i] = f(x[i])
first(y, x, ndrange=n)        =>     for i in prange(n): total[0] += g(y[i]), atomically
second(total, y, ndrange=n)
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numba import types

from s2s import cuda_adapter
from s2s.backends.cpu.grids import as_function, knows_blocks, unless_overlapping
from s2s.compiler.kernel_lowering import Shape, lower_kernel
from s2s.compiler.pipeline import Primal, compiling
from s2s.compiler.recipes import Recipe
from s2s.errors import Error, Span
from s2s.frontend.functions import signature_of
from s2s.frontend.templates import from_type, slots
from s2s.frontend.values import Tuple, is_none
from s2s.ir import kernels, ops
from s2s.ir.builder import NOTHING, ONE, TRUE, ZERO, Builder, constant, integer
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Atom, Call, If, Raise, Site, Symbol, Var
from s2s.ir.types import BOOL, INT, Type, is_float, is_integer, is_reference
from s2s.ir.walk import walk
from s2s.optimize.simplify import simplify
from s2s.optimize.sums import gather_launched_sums

_GRID = ("ndrange", "group")
_FROM_PYTHON = "Launch it from plain Python."


@dataclass(frozen=True)
class LaunchRecipe(Recipe):
    """It takes the parameters of the kernel's `function`, then `ndrange` and `group`."""

    label = "launch"

    @functools.cached_property
    def py_func(self) -> Any:
        own = list(signature_of(super().py_func).parameters.values())
        if cuda_adapter.is_kernel(self.function) or any(p.kind is not p.POSITIONAL_OR_KEYWORD for p in own):
            cause = "compiled code can launch only a portable kernel with ordinary parameters"
            raise Error(cause, _FROM_PYTHON, Span.of(self.function))

        @functools.wraps(self.function)
        def launch() -> None: ...

        own = [p.replace(name=f"{p.name}_") if p.name in _GRID else p for p in own]
        grid = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in _GRID]
        launch.__signature__ = inspect.Signature([*own, *grid])  # type: ignore[attr-defined]
        return launch

    def primal(self, kinds: tuple[Type, ...]) -> Primal:
        """Unlike a derivative, a launch may be given arrays that overlap."""
        names = tuple(self.signature.parameters)
        params = Tuple(tuple(map(from_type, kinds, names)))
        *_, ndrange, group = params.items
        given = list(slots(Tuple(params.items[:-2])))
        b = Builder(Site(Span.of(self.function)))
        extents = self._sizes(b, "ndrange", ndrange, 0)
        memory = frozenset(k for k, leaf in enumerate(given) if is_reference(leaf.type))
        shape = Shape(len(extents) * isinstance(ndrange, Tuple), overlaps=frozenset([memory]), on_gpu=False)
        with compiling():
            kernel, assumptions = lower_kernel(self.function, kinds[:-2], shape)
            _refuse_ordered_updates(kernel)
            blocks, threads = self._grid(b, kernel, extents, group)
            function = as_function(kernel, gathered=False)
            supplied = [_supply(b, role, extents) for role in map(kernel.supplied.get, function.params) if role]
            padding = [ONE] * (3 - len(extents))
            values = [*given, *supplied, *blocks, *padding, *threads, *padding, ZERO]
            for param, value in zip(function.params, values, strict=True):
                b.assign(param, value)
            b.statements += function.body
            _check_barriers(b, kernel)
            root = Symbol(kernel.name)
            whole = replace(function, params=tuple(slots(params)), body=tuple(b.statements), overlaps=None)
            return Primal(simplify({root: whole}), root, names, kinds, params, NOTHING, assumptions, None)

    def compile(self, primal: Primal) -> Any:
        """A plain call knows nothing of its arrays. If they turn out to lie apart, its sums can be reductions."""
        function, symbol = primal.function, Symbol(primal.root.name)
        apart = replace(function, overlaps=())
        with compiling():
            if (gathered := gather_launched_sums({symbol: apart})[symbol]) is not apart:
                b, ran = Builder(function.at), Var("ran", BOOL)
                b.add(Call((ran,), symbol, (*function.params, TRUE), b.at))
                b.add(If(ran, (), function.body, b.at))
                either = replace(function, body=tuple(b.statements))
                primal = replace(primal, program=simplify({symbol: unless_overlapping(gathered), primal.root: either}))
        return super().compile(primal)

    def _sizes(self, b: Builder, name: str, given: Any, least: int) -> list[Atom]:
        """With CUDA's x first."""
        items = given.items if isinstance(given, Tuple) else (given,)
        remedy = f"Pass an int or a tuple of up to three, each at least {least}, as in `k(x, ndrange=x.shape)`."
        error = Error(f"`{name}` of `{self.function.__name__}` is no size of a grid", remedy, b.at.span)
        if not (1 <= len(items) <= 3 and all(isinstance(item, Var) and is_integer(item.type) for item in items)):
            raise error
        sizes = [b.cast(item, INT) for item in items[::-1]]
        for size in sizes:
            _fail_if(b, b.scalar(ops.LT, size, integer(least)), error)
        return sizes

    def _grid(self, b: Builder, kernel: Kernel, extents: list[Atom], group: Any) -> tuple[list[Atom], list[Atom]]:
        """The blocks and the threads along each axis."""
        sizes = [] if is_none(group) else self._sizes(b, "group", group, 1)
        if len(sizes) != len(extents) and (sizes or knows_blocks(kernel)):
            cause = f"`group` has {len(sizes)} axes and `ndrange` has {len(extents)}"
            raise Error(cause, "Give them as many. Compiled code has no default for a kernel that uses it.", b.at.span)
        error = Error("the group has too many threads", f"Use at most {cuda_adapter.MOST_THREADS}.", b.at.span)
        _fail_if(b, b.scalar(ops.LT, integer(cuda_adapter.MOST_THREADS), b.product(sizes)), error)
        if not knows_blocks(kernel):
            return extents, [ONE] * len(extents)
        return [b.apply(ops.TRIPS, (ZERO, *pair), INT, "blocks") for pair in zip(extents, sizes, strict=True)], sizes


def _fail_if(b: Builder, test: Atom, error: Error) -> None:
    b.add(If(test, (Raise(constant(Error), (constant(str(error)),), b.at),), (), b.at))


def _supply(b: Builder, role: kernels.Role, extents: Sequence[Atom]) -> Atom:
    if isinstance(role, kernels.Bound):
        return extents[role.axis]
    assert isinstance(role, kernels.Status)
    return b.allocate(ops.ZEROS, types.Array(INT, 1, "C"), [ONE], "status")


def _check_barriers(b: Builder, kernel: Kernel) -> None:
    for status, role in kernel.supplied.items():
        for number, span in enumerate(role.spans if isinstance(role, kernels.Status) else (), 1):
            skipped = b.scalar(ops.EQ, b.load(status, [ZERO]), integer(number))
            _fail_if(b, skipped, kernels.skipped_barrier(span or b.at.span))


def _refuse_ordered_updates(kernel: Kernel) -> None:
    """Their adjoints need more than a `prange` has: see `differentiate.kernel_extremes` and `refuse_handovers`."""
    for statement in walk(kernel.function.body):
        applied: Any = ops.applied(statement)
        if kernels.orders_threads(applied) or kernels.is_atomic(statement) and is_float(applied.args[0].type.dtype):
            cause = "compiled code cannot launch a kernel with a lock, or with any atomic on floats but a plain sum"
            raise Error(cause, _FROM_PYTHON, statement.at.span)
