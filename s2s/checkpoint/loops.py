"""What the compiler tells the schedule about a loop.

The loop is a function `steps(start, stop, step, *cells, *others) -> cells`. Positions count its parameters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from s2s.errors import Error, Span


@dataclass(frozen=True)
class Steps:
    """The two sweeps of a loop over part of its range. They follow the protocol of `differentiate.statements.Pair`."""

    loop: Loop
    sweeps: Sequence[Callable[..., Any]]
    kept: tuple[int, ...]
    loops: Sequence[Loop]  # those within it that are checkpointed too

    def forward(self, values: list[Any], shadows: dict[int, Any]) -> list[Any]:
        """Update the values and the shadows, and give what the reverse needs."""
        loop, given = self.loop, list(values)
        returned = self.sweeps[0](*values, *shadows.values())
        results = iter(returned if isinstance(returned, tuple) else (returned,))
        for k in loop.cells:
            values[k] = next(results)
        for k in loop.cells:
            if k in shadows:
                shadows[k] = next(results)
        for k in loop.lists:  # Numba changes a copy of a list
            values[k][:] = next(results)
            if k in shadows:
                shadows[k][:] = next(results)
        atoms = [*given, *(values[k] for k in loop.cells)]
        return [*(atoms[k] for k in self.kept), *results]

    def reverse(self, shadows: dict[int, Any], adjoints: dict[int, Any], saved: list[Any]) -> None:
        """The adjoint of a cell is replaced, and that of any other scalar is added to."""
        loop = self.loop
        seeds = [adjoints[k] for k in loop.scalars if k in loop.cells]
        found = self.sweeps[1](
            *(shadows[k] for k in sorted(shadows) if not isinstance(shadows[k], list)), *seeds, *saved
        )
        for k, adjoint in zip(loop.scalars, (found,) if len(loop.scalars) == 1 else found or (), strict=True):
            adjoints[k] = adjoint if k in loop.cells else adjoints[k] + adjoint


@dataclass(frozen=True)
class Loop:
    span: Span | None
    size: int  # the number of parameters
    cells: range
    counter: int  # the cell that counts the steps
    proceed: int | None  # the cell that ends the loop early
    carried: tuple[int, ...]  # what a snapshot holds: the cells, and memory that the loop both reads and writes
    outputs: tuple[int, ...]  # memory that it only writes
    frozen: tuple[int, ...]  # memory that it only reads, but that may change before the reverse sweep
    lists: tuple[int, ...]  # lists that it may change
    flowing: tuple[int, ...]  # arrays whose shadows the forward sweep is given
    fixed: tuple[int, ...]  # the other active arrays
    scalars: tuple[int, ...]  # the active ones
    prints: bool
    draws: bool
    parallel: bool
    interpreted: bool
    reusable: bool
    splits: bool  # whether a step has loops that can be checkpointed in their turn
    refusal: Error | None  # why it cannot run again
    steps: Callable[[bool], Steps]  # compiles it, split or not

    @property
    def written(self) -> tuple[int, ...]:
        return *self.carried, *self.outputs

    @property
    def visible(self) -> tuple[bool, bool, bool]:
        return self.prints, self.draws, self.interpreted

    def unpack(self, carried: Sequence[Any], others: Sequence[Any]) -> tuple[list[Any], dict[int, Any]]:
        """The parameters and the flowing shadows. `carried` has the cells and then their shadows; so has `others`."""
        count, rest = len(self.cells), self.size - len(self.cells)
        shadows = dict(zip(self.flowing, (*carried[count:], *others[rest:]), strict=True))
        return [*others[:3], *carried[:count], *others[3:rest]], shadows
