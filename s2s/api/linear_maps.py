"""The derivative of one call as a linear map, from the floats of its active arguments to the floats of its result.

Each side is one flat vector. A map makes the call's effects happen exactly once, however often it is applied.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from s2s.api.direct import Direct
from s2s.compiler import arguments
from s2s.device_arrays import is_device
from s2s.errors import Error
from s2s.host import derivatives, linear, trees
from s2s.host.arithmetic import is_float
from s2s.host.linear import Linear
from s2s.host.origin import located


class Layout:
    """Where each float leaf of a tree lies in a flat vector."""

    def __init__(self, tree: Any) -> None:
        self.tree = trees.mapped(trees.outline, tree)
        self.leaves = [leaf for leaf in trees.leaves(self.tree) if leaf is not None]
        if any(map(is_device, self.leaves)):
            raise located(
                Error("a Jacobian cannot mirror a device array", "Pass and return host arrays, or use s2s.jvp.")
            )
        ends = list(itertools.accumulate((getattr(leaf, "size", 1) for leaf in self.leaves), initial=0))
        self.spans, self.size = list(map(slice, ends, ends[1:])), ends[-1]
        self.dtypes = [np.result_type(leaf) for leaf in self.leaves]
        self.is_complex = any(dtype.kind == "c" for dtype in self.dtypes)
        if any(dtype.names for dtype in self.dtypes):
            raise located(Error("a Jacobian cannot mirror a structured array", "Pass its fields as arrays."))

    def split(self, vector: np.ndarray) -> list[Any]:
        """A value for each leaf."""
        parts = (
            (vector[span] if dtype.kind == "c" else vector[span].real).astype(dtype, copy=False)
            for span, dtype in zip(self.spans, self.dtypes, strict=True)
        )
        return [
            part.reshape(leaf.shape) if isinstance(leaf, np.ndarray) else part[0]
            for part, leaf in zip(parts, self.leaves, strict=True)
        ]

    def join(self, parts: Sequence[Any], into: np.ndarray) -> None:
        """The inverse of `split`. None stands for zero."""
        for part, span, leaf in zip(parts, self.spans, self.leaves, strict=True):
            into[span].reshape(np.shape(leaf))[...] = 0 if part is None else part

    def filled(self, parts: Sequence[Any]) -> Any:
        remaining = iter(parts)
        return trees.mapped(lambda leaf: None if leaf is None else next(remaining), self.tree)


def dtype_of(inputs: Layout, outputs: Layout) -> np.dtype[Any]:
    """That of the inputs, as for a gradient, but complex if the result is."""
    return np.result_type(*inputs.dtypes, *[np.complex64] * outputs.is_complex)


class Recorded:
    """The call has run, on a tape."""

    def __init__(self, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], positions: Sequence[int]) -> None:
        self.level = Linear()
        self.inputs = Layout(tuple(args[k] for k in positions))
        value, self._pullback = derivatives.pullback(f, args, kwargs, positions, level=self.level)
        self.outputs = Layout(value)
        self.can_push, self.can_pull = self.level.can_push, not self.level.lacks_reverse
        if not (self.can_push or self.can_pull):
            raise located(
                Error(
                    "this Jacobian needs reverse mode, and a custom rule on the way has only forward mode",
                    "Give that function s2s.defvjp too.",
                )
            )

    def push(self, seeds: np.ndarray, into: np.ndarray) -> None:
        """`into[k] = J @ seeds[k]`."""
        for seed, row in zip(seeds, into, strict=True):
            self.level.clear()
            self._pullback.used = True
            for shadow, part in zip(self._pullback.inputs, self.inputs.split(seed), strict=True):
                linear.write(shadow, part)
            self.level.push()
            self.outputs.join(list(map(linear.read, self._pullback.outputs)), row)

    def pull(self, seeds: np.ndarray, into: np.ndarray) -> None:
        """`into[k] = seeds[k] @ J`, for real seeds."""
        for seed, row in zip(seeds, into, strict=True):
            self._pull(seed, row)
            if self.outputs.is_complex:
                self._pull(1j * seed, imaginary := np.empty_like(row))
                row += 1j * imaginary

    def _pull(self, seed: np.ndarray, row: np.ndarray) -> None:
        adjoints = self._pullback(self.outputs.filled(self.outputs.split(seed)))
        self.inputs.join([leaf for leaf in trees.leaves(adjoints) if leaf is not None], row)


class Compiled:
    """The call has not run yet. Each sweep runs it with several tangents, and all but the last on copies."""

    def __init__(self, call: Direct) -> None:
        self.call, self.source, self.places = call, call.source(), call.places()
        self.inputs = Layout(tuple(call.args[k] for k in call.positions))
        self.outputs = None if call.gradient is None else Layout(self._gradient_like())

    def _gradient_like(self) -> Any:
        args, argnums = self.call.args, self.call.gradient
        return tuple(args[k] for k in argnums) if isinstance(argnums, tuple) else args[argnums]  # type: ignore[index]

    def can_push(self, count: int) -> bool:
        """A call that prints or draws has one sweep for all directions."""
        source = self.source
        return count > 0 and source.has_rules(forward=True) and (source.repeatable or count <= source.widest)

    def result_size(self) -> int | None:
        """A guess, from an earlier call or from a rehearsal. None where there can be no rehearsal."""
        source, args = self.source, self.call.args
        if self.outputs is not None or not source.repeatable:
            return None if self.outputs is None else self.outputs.size
        key = tuple(getattr(leaf, "shape", leaf if type(leaf) is int else None) for leaf in arguments.leaves(args))
        if source.rehearsed[0] != key:
            source.rehearsed = key, Layout(source.rehearse(args)).size
        return source.rehearsed[1]

    def sweeps(self, count: int, seeds: Any = None) -> Iterator[tuple[int, np.ndarray]]:
        """Each gives its first direction, and a row `J @ seed` for each. `seeds(start, stop)` defaults to units."""
        source, size = self.source, self.inputs.size
        width = count if count <= source.width or not source.repeatable else -(-count // -(-count // source.width))
        units = tuple(map(np.shape, self.inputs.leaves)) if seeds is None and width == count else None
        push = source.push(self.places, width, only_tangents=self.outputs is not None, units=units)
        for start in range(0, count, width):
            stop = min(start + width, count)
            block = np.eye(stop - start, size, start) if seeds is None else seeds(start, stop)
            given = [dict(zip(self.places, self.inputs.split(seed), strict=True)) for seed in block]
            args = self.call.args if stop == count else source.protected(self.call.args)
            pushed = push(args, given + [{}] * (width - len(given)))
            if not start and self.call.gradient is None:
                self.outputs = Layout(pushed.value)
            yield start, self._rows(pushed)[: stop - start]

    def _rows(self, pushed: Any) -> np.ndarray:
        outputs: Any = self.outputs
        if pushed.rows is not None and len(outputs.leaves) == 1:
            return pushed.rows.reshape(len(pushed.rows), outputs.size)
        like = arguments.leaves((pushed.value if self.call.gradient is None else self._gradient_like(),))
        rows = np.empty((len(pushed.tangents), outputs.size), dtype_of(self.inputs, outputs))
        for row, tangents in zip(rows, pushed.tangents, strict=True):
            outputs.join([part for leaf, part in zip(like, tangents, strict=True) if is_float(leaf)], row)
        return rows
