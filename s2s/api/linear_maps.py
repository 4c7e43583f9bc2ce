"""The derivative of one call as a linear map, from the floats of its active arguments to the floats of its result.

Each side is one flat vector. A map makes the call's effects happen exactly once, however often it is applied.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from s2s.api.direct import Direct
from s2s.api.layouts import dtype_of, layout_of
from s2s.compiler import arguments
from s2s.compiler.pushes import Seeds, push_of
from s2s.errors import Error
from s2s.host import derivatives, linear, trees
from s2s.host.arithmetic import is_float
from s2s.host.linear import Linear
from s2s.host.origin import located


class Recorded:
    """The call has run, on a tape."""

    def __init__(self, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], positions: Sequence[int]) -> None:
        self.level = Linear()
        self.inputs = layout_of(tuple(args[k] for k in positions))
        value, self._pullback = derivatives.pullback(f, args, kwargs, positions, level=self.level)
        self.outputs = layout_of(value)
        self.can_push, self.can_pull = self.level.can_push, not self.level.lacks_reverse
        if not (self.can_push or self.can_pull):
            raise located(
                Error(
                    "this Jacobian needs reverse mode, and a custom rule on the way has only forward mode",
                    "Give that function s2s.defvjp too.",
                )
            )

    def push(self, seeds: Iterable[np.ndarray], into: np.ndarray) -> None:
        """`into[k] = J @ seeds[k]`."""
        for seed, row in zip(seeds, into, strict=True):
            self.level.clear()
            self._pullback.used = True
            for shadow, part in zip(self._pullback.inputs, self.inputs.split(seed), strict=True):
                linear.write(shadow, part)
            self.level.push()
            self.outputs.join(list(map(linear.read, self._pullback.outputs)), row)

    def pull(self, seeds: Iterable[np.ndarray], into: np.ndarray) -> None:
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
        self.inputs = layout_of(tuple(call.args[k] for k in call.positions))
        self.outputs = None if call.gradient is None else layout_of(self._gradient_like())
        self.again: Any = None  # once it has run, `Push.with_seeds` if one sweep gave all tangents of one array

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
            source.rehearsed = key, layout_of(source.rehearse(args)).size
        return source.rehearsed[1]

    def sweeps(self, count: int, seeds: Any = None) -> Iterator[tuple[int, np.ndarray]]:
        """Each gives its first direction, and a row `J @ seed` for each. `seeds` is as a `Compression`'s, or units."""
        source = self.source
        width = count if count <= source.width or not source.repeatable else -(-count // -(-count // source.width))
        units = tuple(map(np.shape, self.inputs.leaves)) if seeds is None and width == count else None
        push = push_of(source, self.places, width, only_tangents=True, units=units)
        for start in range(0, count, width):
            stop = min(start + width, count)
            given = push.units or self._seeds(seeds, start, stop, width)
            pushed = push(self.call.args if stop == count else source.protected(self.call.args), given)
            if not start and self.call.gradient is None:
                self.outputs = layout_of(pushed.value)
            if width == count and pushed.rows is not None and type(pushed.value) is np.ndarray:
                self.again = self.again or push.with_seeds(self.call.args, given)
            yield start, self._rows(pushed)[: stop - start]

    def _seeds(self, seeds: Any, start: int, stop: int, width: int) -> list[Seeds]:
        """The last sweep may have directions to spare, whose tangents are zero."""
        size, dtype = self.inputs.size, self.inputs.dtype
        block = np.eye(stop - start, size, start, dtype) if seeds is None else seeds(start, stop, dtype)
        given: list[Seeds] = [dict(zip(self.places, self.inputs.split(seed), strict=True)) for seed in block]
        return given + [{}] * (width - len(given))

    def _rows(self, pushed: Any) -> np.ndarray:
        outputs: Any = self.outputs
        if pushed.rows is not None and len(outputs.leaves) == 1:
            return pushed.rows.reshape(len(pushed.rows), outputs.size)
        like = arguments.leaves((pushed.value if self.call.gradient is None else self._gradient_like(),))
        rows = np.empty((len(pushed.tangents), outputs.size), dtype_of(self.inputs, outputs))
        for row, tangents in zip(rows, pushed.tangents, strict=True):
            outputs.join([part for leaf, part in zip(like, tangents, strict=True) if is_float(leaf)], row)
        return rows
