"""The grid of a launch, as a stored derivative of a kernel is given it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from s2s.errors import Error

_GROUP = 256
_MOST_THREADS = 1024


class launched:
    """Lets a function be launched as its kernel is: `f[blocks, threads](x)` or `f(x, ndrange=n)`.

    The function gets what was said of the grid as its first argument.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function

    def __getitem__(self, given: Any) -> Callable[..., Any]:
        return functools.partial(self.function, {"brackets": given})

    def configure(self, ndrange: Any = None, group: Any = None, stream: Any = None) -> Callable[..., Any]:
        return functools.partial(self.function, {"ndrange": ndrange, "group": group, "stream": stream})

    def __call__(self, *args: Any, ndrange: Any = None, group: Any = None, stream: Any = None, **kwargs: Any) -> Any:
        return self.configure(ndrange, group, stream)(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.function.__qualname__


class Grid:
    """Blocks, threads and extents have x first. `rank` counts the axes of `ndrange`, and is None for a CUDA kernel."""

    def __init__(self, said: Any, rank: int | None, wide: Sequence[str], by_block: bool) -> None:
        self.extents: Any = ()
        self.shared_bytes = 0
        if rank is None:
            given = said.get("brackets")
            if not isinstance(given, tuple) or not 2 <= len(given) <= 4:
                raise Error("launch this as its kernel is launched, with `[blocks, threads]`")
            blocks, threads, self.stream, self.shared_bytes = given + (None, 0)[len(given) - 2 :]
            blocks, threads = _sizes(blocks, 0), _sizes(threads, 1)
        else:
            self.extents, self.stream = _sizes(said.get("ndrange"), 0)[::-1], said.get("stream")
            if len(self.extents) != rank:
                raise Error(f"this derivative was generated for an `ndrange` of {rank} axes")
            threads = default_group(self.extents) if said["group"] is None else _sizes(said["group"], 1)[::-1]
            if len(threads) != len(self.extents):
                raise Error("`group` and `ndrange` must have as many axes")
            threads = threads if by_block else (1,) * len(threads)
            blocks = tuple(-(-n // size) for n, size in zip(self.extents, threads, strict=True))
        self.blocks, self.threads, self.stream = (*blocks, 1, 1)[:3], (*threads, 1, 1)[:3], self.stream or 0
        if self.threads[0] * self.threads[1] * self.threads[2] > _MOST_THREADS:
            raise Error(f"a block has at most {_MOST_THREADS} threads")
        for name, sizes in (("gridDim", self.blocks), ("blockDim", self.threads)):
            for axis, size in zip("xyz", sizes, strict=True):
                if size > 1 and f"{name}.{axis}" not in wide:
                    raise Error(f"this derivative was generated for launches with {name}.{axis} = 1, not {size}")

    def shape(self, axes: int) -> tuple[int, ...]:
        """Of an array with an element for each thread."""
        return tuple(self.blocks[axis] * self.threads[axis] for axis in reversed(range(axes)))


def _sizes(given: Any, least: int) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, given if isinstance(given, (tuple, list)) else (given,)))
    except TypeError:
        sizes = ()
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise Error(
            f"{given!r} is no size of a launch. Give an int, or a tuple of up to three, as in `ndrange=x.size`."
        )
    return sizes


def default_group(extents: Sequence[int]) -> tuple[int, ...]:
    """With x first. A kernel may depend on its groups, so stored derivatives and `s2s.kernel` share this."""
    group: tuple[int, ...] = ()
    for axis, extent in enumerate(extents):
        room = _GROUP // functools.reduce(operator.mul, group, 1)
        group += (min(room if axis < 2 else min(room, 64), 1 << max(extent - 1, 0).bit_length()),)
    return group
