"""Portable kernels: one source for CPU threads and GPUs."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.extending import typeof_impl

from s2s import cuda_adapter, device_arrays
from s2s.compiler import arguments, launches
from s2s.compiler.kernel_calls import LaunchRecipe
from s2s.compiler.launches import Specialised
from s2s.compiler.rebuilt import first_built
from s2s.cuda_adapter import Configuration
from s2s.device_arrays import LIBRARY
from s2s.errors import Error, Span
from s2s.frontend.derivative_type import DerivativeType
from s2s.frontend.functions import signature_of
from s2s.numba_internals import fingerprint
from s2s.runtime.stored.grids import default_group
from s2s.settings import jit_disabled


class kernel:
    """Makes a function a kernel that runs where its arrays lie: on CPU threads, or on a GPU. For example::

        @s2s.kernel
        def square(x):
            i = s2s.global_index()
            x[i] *= x[i]

        square(x, ndrange=x.size)

    A `@cuda.jit` kernel can be made portable too. It is launched as before, with `kernel[blocks, threads](...)`.
    """

    __module__ = "s2s"
    exists = False  # until one does, no function need be searched for launches

    def __init__(self, function: Any) -> None:
        self.source: Any = function.source if isinstance(function, kernel) else function
        self.is_cuda = cuda_adapter.is_kernel(self.source)
        self.py_func = self.source.py_func if self.is_cuda else self.source
        if not inspect.isfunction(self.py_func) or cuda_adapter.is_device_function(self.source):
            cause = f"`s2s.kernel` takes a plain function or a `@cuda.jit` kernel, not this {type(function).__name__}"
            raise Error(cause, "Remove any other decorator.", Span.of(function))
        functools.update_wrapper(self, self.py_func, updated=())
        kernel.exists = True
        self._latest: tuple[str, Launch | None] = "", None

    def __call__(self, *args: Any, ndrange: Any = None, group: Any = None, stream: Any = None, **kwargs: Any) -> None:
        self.configure(ndrange, group, stream)(*args, **kwargs)

    def configure(self, ndrange: Any = None, group: Any = None, stream: Any = None) -> Launch:
        """A launch of one thread for each index of `ndrange`, in groups that share arrays and barriers."""
        said, launch = self._latest  # which knows how to repeat its last call
        if launch is None or stream is not None or said != repr((ndrange, group)):
            launch = self._configured(ndrange, group, stream)
            if stream is None and {int}.issuperset(map(type, arguments.leaves((ndrange, group or 1)))):
                self._latest = repr((ndrange, group)), launch
        return launch

    def _configured(self, ndrange: Any, group: Any, stream: Any) -> Launch:
        step = 1 if self.is_cuda else -1  # the last index is x, so that neighbours in memory are neighbours in a group
        extents = self._sizes("ndrange", ndrange, 0)[::step]
        sizes = default_group(extents) if group is None else self._sizes("group", group, 1)[::step]
        if len(sizes) != len(extents):
            raise self._bad(f"`group` has {len(sizes)} axes and `ndrange` has {len(extents)}", "Give them as many.")
        blocks = tuple(-(-n // size) for n, size in zip(extents, sizes, strict=True))
        rank = None if self.is_cuda else len(extents) * isinstance(ndrange, (tuple, list))
        return self._launch(rank, Configuration(_dims(blocks), _dims(sizes), stream, 0, extents))

    def __getitem__(self, given: Any) -> Launch:
        if not self.is_cuda or not isinstance(given, tuple) or not 2 <= len(given) <= 4:
            raise self._bad("brackets take `blocks, threads`, and only for a CUDA kernel", "Pass `ndrange=` instead.")
        blocks, threads, stream, shared_bytes = given + (None, 0)[len(given) - 2 :]
        dims = _dims(self._sizes("blocks", blocks, 0)), _dims(self._sizes("threads", threads, 1))
        return self._launch(None, Configuration(*dims, stream, self._sizes("the shared memory", shared_bytes, 0)[0]))

    def _launch(self, rank: int | None, configuration: Configuration) -> Launch:
        if math.prod(configuration.threads) > cuda_adapter.MOST_THREADS:
            cause = f"a group of {math.prod(configuration.threads)} threads is too large"
            raise self._bad(cause, f"Use at most {cuda_adapter.MOST_THREADS}.")
        return Launch(self, rank, configuration)

    def _sizes(self, name: str, given: Any, least: int) -> tuple[int, ...]:
        try:
            sizes = tuple(map(operator.index, given if isinstance(given, (tuple, list)) else (given,)))
        except TypeError:
            sizes = ()
        if not 1 <= len(sizes) <= 3 or min(sizes) < least:
            remedy = f"Pass an int or a tuple of up to three, each at least {least}, as in `k(x, ndrange=x.shape)`."
            raise self._bad(f"`{name}` of `{self.py_func.__name__}` is {given!r}", remedy)
        return sizes

    def _bad(self, cause: str, remedy: str) -> Error:
        return Error(cause, remedy, Span.of(self.py_func))

    def __reduce__(self) -> Any:
        return (kernel, (self.source,)) if self.is_cuda else self.py_func.__qualname__

    def __repr__(self) -> str:
        return f"<s2s kernel {self.py_func.__name__}>"


@typeof_impl.register(kernel)
def _type_of_kernel(value: kernel, context: Any) -> DerivativeType:
    return DerivativeType(LaunchRecipe(value.source, None), value)


def _dims(sizes: Sequence[int]) -> Any:
    return (*sizes, 1, 1)[:3]


@dataclass(frozen=True, eq=False)
class Launch:
    """A portable kernel with its grid. Calling it runs the kernel."""

    kernel: kernel
    rank: int | None
    configuration: Configuration
    _again: list[Any] = field(default_factory=list, repr=False)  # how to repeat the latest call on CPU threads

    @property
    def py_func(self) -> Any:
        return self.kernel.py_func

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        # A time loop spends about as long here as in a small kernel, so the usual call runs few lines.
        for types, holds, nested, entry, grid in self._again:
            try:
                alike = not kwargs and fingerprint(args) == types and (holds is None or holds()) and not jit_disabled()
            except (ValueError, TypeError):  # no Numba type; the long way says why
                break
            if alike and entry(*(arguments.leaves(args) if nested else args), *grid):
                return
        found, configuration, values = self.prepared(args, kwargs)
        found.routine(configuration, *values)
        self._again[:] = [] if kwargs or found.routine.on_gpu else self._repeat(found, configuration, args)

    def __reduce__(self) -> Any:
        return Launch, (self.kernel, self.rank, self.configuration)

    def _repeat(self, found: Specialised, launch: Configuration, args: tuple[Any, ...]) -> list[Any]:
        source, direct, assumed = self.kernel.source, found.routine.direct(launch), found.assumptions
        as_given = found.places == list(range(len(arguments.leaves(args)))) and not cuda_adapter.signatures(source)
        if direct is None or not as_given or len(args) != len(signature_of(self.py_func).parameters):
            return []
        holds = assumed.hold if assumed.readers or assumed.contents else None
        if source is not found.source:  # the assumptions are about the other's closure
            holds = lambda: first_built(source) is found.source and assumed.hold()  # noqa: E731
        return [(fingerprint(args), holds, any(isinstance(arg, tuple) for arg in args), *direct)]

    def prepared(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Specialised, Configuration, list[Any]]:
        """The routine for these arguments, and what to call it with."""
        source, launch = self.kernel.source, self.configuration
        args = launches.bound(source, args, kwargs)
        flat = arguments.leaves(args)
        devices = [leaf for leaf in flat if LIBRARY[type(leaf)]]
        if devices:
            self._check_for_gpu(args)
            launch = launch._replace(stream=launch.stream or device_arrays.stream_of(devices[0]))
        found = launches.specialised(source, self.rank, launch, args, flat, bool(devices))
        if self.rank is not None and not devices and not found.routine.guarded:  # it knows nothing of groups
            launch = Configuration(_dims(launch.extents), (1, 1, 1))
        return found, launch, [flat[place] for place in found.places]

    def _check_for_gpu(self, args: tuple[Any, ...]) -> None:
        names = list(signature_of(self.py_func).parameters)
        host, device = (
            [name for name, arg in zip(names, args, strict=True) if any(map(test, arguments.leaves(arg)))]
            for test in (lambda leaf: isinstance(leaf, np.ndarray), device_arrays.is_device)
        )
        if host:
            cause = f"`{host[0]}` is a host array and `{device[0]}` a device array, in one launch"
            raise self.kernel._bad(cause, "Move them to one side, with cuda.to_device or .copy_to_host.")
        if max(self.configuration.blocks[1:]) > cuda_adapter.MOST_BLOCKS:
            cause = f"a GPU has no more than {cuda_adapter.MOST_BLOCKS} groups along any axis but the last"
            raise self.kernel._bad(cause, "Give `group` more threads along the long axis, or make that axis the last.")
        if self.configuration.threads[2] > cuda_adapter.DEEPEST_BLOCK:
            cause = f"a GPU has no more than {cuda_adapter.DEEPEST_BLOCK} threads along the first of a group's 3 axes"
            raise self.kernel._bad(cause, "Put more of the threads along the last axis.")
        cuda_adapter.available()
