"""A kernel's IR as something that Python can launch, on CPU threads or on a GPU, and can differentiate again."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.backends import cuda
from s2s.backends.cpu.grids import as_function, unless_overlapping
from s2s.backends.cuda import arrays
from s2s.backends.cuda.loader import load_kernels
from s2s.backends.loader import load
from s2s.compiler.kernel_measures import Measure, measure_of
from s2s.compiler.pipeline import Mode, compiling, finish
from s2s.compiler.specialised import compiled
from s2s.cuda_adapter import Configuration
from s2s.differentiate.kernel_adjoint import KernelPair, kernel_pair
from s2s.differentiate.kernel_tangent import kernel_tangent
from s2s.emit.kernels import emit_kernels
from s2s.emit.module import Module, emit
from s2s.errors import Error
from s2s.ir import kernels
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Symbol, Var
from s2s.ir.types import is_number, numpy_class, size_in_bytes
from s2s.ir.walk import walk
from s2s.optimize.kernels import effects_of, written
from s2s.settings import jit_disabled

_HOST = np.empty(0)


@dataclass(frozen=True)
class Adjoint:
    pair: KernelPair
    count: KernelRoutine | None
    forward: KernelRoutine
    reverse: KernelRoutine


class KernelRoutine:
    """Called with a `Configuration` and one value for each given parameter. The arrays lie where it runs."""

    def __init__(self, kernel: Kernel, on_gpu: bool, options: Mapping[str, Any], wary: bool = False) -> None:
        """A `wary` one has a `direct` entry."""
        self.wary = wary and not (on_gpu or kernel.function.overlaps or jit_disabled())
        self.kernel, self.on_gpu, self.options, self.__name__ = kernel, on_gpu, options, kernel.name
        self.like = None if on_gpu else _HOST  # for `device_arrays.empty`
        self.given = kernel.given
        self._made: dict[Hashable, Any] = {}
        self._casts = [(k, numpy_class(p.type)) for k, p in enumerate(self.given) if is_number(p.type)]
        self.guarded = any(isinstance(role, kernels.Bound) for role in kernel.supplied.values())
        self._rehearses = any(isinstance(role, kernels.Best) for role in kernel.supplied.values())

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            with compiling():
                self._made[key] = make()
        return self._made[key]

    def _sibling(self, kernel: Kernel) -> KernelRoutine:
        return KernelRoutine(kernel, self.on_gpu, self.options)

    def adjoint(self, inputs: frozenset[int]) -> Adjoint:
        def make() -> Adjoint:
            pair = kernel_pair(self.kernel, inputs, may_allocate=not self.on_gpu)
            return Adjoint(
                pair,
                self._sibling(pair.count) if pair.count else None,
                *map(self._sibling, (pair.forward, pair.reverse)),
            )

        return self._once(("adjoint", inputs), make)

    def measure(self, inputs: frozenset[int]) -> Measure | None:
        return None if self.on_gpu else self._once(("measure", inputs), lambda: measure_of(self.kernel, inputs))

    def cast(self, given: Sequence[Any]) -> list[Any]:
        values = list(given)
        for k, cast in self._casts:
            values[k] = cast(values[k])
        return values

    def tangent(self, inputs: frozenset[int]) -> tuple[KernelRoutine, tuple[int, ...]]:
        def make() -> tuple[KernelRoutine, tuple[int, ...]]:
            kernel, active = kernel_tangent(self.kernel, inputs)
            return self._sibling(kernel), active

        return self._once(("tangent", inputs), make)

    @cached_property
    def written(self) -> frozenset[int]:
        changed = written(self.kernel.function)
        return frozenset(k for k, param in enumerate(self.given) if param in changed)

    @cached_property
    def read(self) -> frozenset[int]:
        """The arrays whose contents matter, and not only their shape."""
        function = self.kernel.function
        effects = effects_of(function)
        find = effects.aliases(function).find
        loaded = {find(var) for statement in walk(function.body) for var in effects.of(statement).reads}
        return frozenset(k for k, param in enumerate(self.given) if find(param) in loaded)

    def module(self, by_block: bool = True) -> tuple[Module, Sequence[Var], Mapping[Var, kernels.Role]]:
        """The source that runs, its parameters, and which of them the launch supplies."""
        if self.on_gpu:
            scheduled = cuda.schedule(self.kernel, by_block)
            return emit_kernels([scheduled], True, self.options), scheduled.function.params, scheduled.supplied
        function, root = as_function(self.kernel), Symbol(self.kernel.name)
        function = unless_overlapping(function) if self.wary else function
        supplied = {param: role for param, role in self.kernel.supplied.items() if param in function.params}
        return emit(finish({root: function}, [root], (), Mode()), [root], tuned=True), function.params, supplied

    def _loaded(self, by_block: bool) -> tuple[Any, Mapping[Var, kernels.Role]]:
        module, params, supplied = self.module(by_block)
        if self.on_gpu:
            return load_kernels(module)[0], supplied
        function = load(module)[0]
        return compiled(function, tuple(param.type for param in params), function), supplied

    def check_fits(self, launch: Configuration) -> bool:
        """Refuse a kernel that needs too much shared memory. Tell whether there is room left for sums."""
        need = arrays.shared_bytes(self.kernel, launch.shared_bytes) if self.on_gpu else 0
        if need > cuda_adapter.SHARED_BYTES:
            raise Error(
                f"`{self.kernel.name}` needs {need} bytes of shared memory, and a block has "
                f"{cuda_adapter.SHARED_BYTES}",
                "Each active shared array needs a shadow of its own size. Use smaller tiles.",
                self.kernel.function.at.span,
            )
        return need + arrays.SPARE_BYTES <= cuda_adapter.SHARED_BYTES

    def __call__(self, launch: Configuration, *given: Any) -> None:
        by_block = not self.on_gpu or self.check_fits(launch)
        entry, roles = self._made.get(by_block) or self._once(by_block, lambda: self._loaded(by_block))
        if 0 in launch.blocks:
            return
        values = self.cast(given)
        supplied = {role: self._supply(param, role, launch, values) for param, role in roles.items()}
        if self._rehearses:
            with self.undone(launch, values):
                self._run(
                    entry, launch, values, {r: isinstance(r, kernels.Rehearsing) or v for r, v in supplied.items()}
                )
        self._run(entry, launch, values, supplied)

    def direct(self, launch: Configuration) -> tuple[Any, tuple[Any, ...]] | None:
        """The machine code that has just run, and what it takes after the given values. See `unless_overlapping`."""
        entry, roles = self._made[True]
        if not self.wary or 0 in launch.blocks or not all(isinstance(role, kernels.Bound) for role in roles.values()):
            return None
        bounds = [launch.extents[role.axis] for role in roles.values()]
        return entry, (*bounds, *launch.blocks, *launch.threads, launch.shared_bytes, True)

    def _run(self, entry: Any, launch: Configuration, values: list[Any], supplied: Mapping[Any, Any]) -> None:
        if self.on_gpu:
            launch = launch._replace(shared_bytes=arrays.dynamic_bytes(self.kernel, launch.shared_bytes))
            cuda_adapter.launch(entry, launch, (*values, *supplied.values()))
        else:
            entry(
                *values, *supplied.values(), *launch.blocks, *launch.threads, launch.shared_bytes, *[False] * self.wary
            )
        for role, value in supplied.items():
            if isinstance(role, kernels.Status) and (number := device_arrays.on_host(value, launch.stream)[0]):
                raise kernels.skipped_barrier(role.spans[number - 1] or self.kernel.function.at.span)

    def _supply(self, param: Var, role: kernels.Role, launch: Configuration, values: list[Any]) -> Any:
        match role:
            case kernels.Bound(axis):
                return launch.extents[axis]
            case kernels.DynamicBytes():
                return launch.shared_bytes
            case kernels.Status():
                return device_arrays.filled((1,), np.int64, 0, self.like, launch.stream)
            case kernels.Best(array, start, None):
                shape = values[self.given.index(array)].shape
            case kernels.Best(array, start, shared):
                own = shared.shape or (launch.shared_bytes // size_in_bytes(array.type.dtype),)  # type: ignore[union-attr]
                shape = (*launch.blocks[: self.kernel.rank], *own)
            case _:
                return False
        return device_arrays.filled(shape, numpy_class(param.type.dtype), start, self.like, launch.stream)

    @contextlib.contextmanager
    def undone(self, launch: Configuration, values: Sequence[Any]) -> Iterator[None]:
        """Afterwards, put back what this kernel may overwrite among these first arguments."""
        arrays = [values[k] for k in self.written if k < len(values)]
        copies = [device_arrays.copied(array, launch.stream) for array in arrays]
        yield
        for array, copy in zip(arrays, copies, strict=True):
            device_arrays.move(array, copy, False, launch.stream)
