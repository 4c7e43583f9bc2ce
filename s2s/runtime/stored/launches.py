"""The stored derivatives of a kernel: launches on one grid, with the arrays that they need between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from s2s import cuda_adapter
from s2s.errors import Error
from s2s.runtime.stored.devices import Place, is_device, outline
from s2s.runtime.stored.grids import Grid
from s2s.runtime.stored.leaves import check_shadows, flat, hand_back, mirrored, usable
from s2s.runtime.stored.versions import Version, machine_code

_BANK = 16  # bytes that each part of the dynamic shared memory is rounded up to


class Stage:
    """One generated kernel. It takes values of the types `takes`, then what is `supplied`, and on the CPU the grid.

    Each of `supplied` is ("bound", axis), ("bytes",), ("status",), ("rehearsing",), or ("best", dtype, start, extent),
    where the extent is the position of an array, a shape for each block, or None for the dynamic shared array.
    """

    def __init__(
        self, function: Any, takes: Sequence[Any], writes: Sequence[int], supplied: Sequence[Any], banks: int
    ) -> None:
        self.function, self.takes, self.writes, self.supplied, self.banks = function, takes, writes, supplied, banks
        self.code: Any = None

    def __call__(self, place: Place, grid: Grid, axes: int, values: Sequence[Any]) -> None:
        if 0 in grid.blocks:
            return
        values = [_cast(value, kind) for value, kind in zip(values, self.takes, strict=False)]
        more = [self._supply(role, place, grid, axes, values) for role in self.supplied]
        if any(role[0] == "best" for role in self.supplied):
            before = self.snapshot(place, values)
            rehearsal = [role[0] == "rehearsing" or value for role, value in zip(self.supplied, more, strict=True)]
            self._launch(place, grid, values, rehearsal)
            restore(place, values, before)
        self._launch(place, grid, values, more)

    def snapshot(self, place: Place, values: Sequence[Any]) -> dict[int, Any]:
        return {k: place.copy(values[k]) for k in self.writes if k < len(values)}

    def _launch(self, place: Place, grid: Grid, values: Sequence[Any], more: Sequence[Any]) -> None:
        if place.cuda is None:
            self.code = self.code or machine_code(self.function, self.takes)
            self.code(*values, *more, *grid.blocks, *grid.threads, grid.shared_bytes)
        else:
            shared = grid.shared_bytes if self.banks < 2 else self.banks * -(-grid.shared_bytes // _BANK) * _BANK
            given: Any = grid.blocks, grid.threads, grid.stream, shared
            cuda_adapter.launch(self.function, cuda_adapter.Configuration(*given), (*values, *more))
        if any(role[0] == "status" and place.on_host(v)[0] for role, v in zip(self.supplied, more, strict=True)):
            raise Error("some threads of a block skip a barrier, while others wait at it")

    def _supply(self, role: Any, place: Place, grid: Grid, axes: int, values: Sequence[Any]) -> Any:
        if role[0] == "best":
            dtype, start, extent = role[1:]
            own = (grid.shared_bytes // np.dtype(dtype).itemsize,) if extent is None else extent
            shape = values[extent].shape if isinstance(extent, int) else (*grid.blocks[:axes], *own)
            return place.full(shape, dtype, float(start))
        if role[0] == "status":
            return place.full((1,), "int64", 0)
        return grid.extents[role[1]] if role[0] == "bound" else grid.shared_bytes if role[0] == "bytes" else False


def _cast(value: Any, kind: Any) -> Any:
    return np.dtype(str(kind)).type(value) if isinstance(value, (int, float, complex, np.generic)) else value


def restore(place: Place, values: Sequence[Any], before: Mapping[int, Any]) -> None:
    for k, copy in before.items():
        place.put(values[k], copy)


class Launches(Version):
    """`function` is the forward or the tangent stage. Positions count the leaves of the arguments.

        count(*given, lengths)
        function(*given, *saves), with `lengths` last if `racy`
        function(*given, *tangents of `active`), where there is no `reverse`
        reverse(*shadows of `active`, *kept, *saves)

    Each of `saves` is a dtype, and the entry of `lengths` that is its first extent, or None.
    """

    def __init__(
        self,
        function: Stage,
        takes: Mapping[str, Any],
        wrt: Sequence[str],
        written: Sequence[int],
        cuda: Any,
        rank: int | None,
        wide: Sequence[str],
        axes: int,
        given: Sequence[int],
        active: Sequence[int],
        reverse: Any = None,
        count: Any = None,
        kept: Sequence[int] = (),
        saves: Sequence[Any] = (),
        racy: bool = False,
    ) -> None:
        super().__init__(function, takes, wrt, written)
        self.cuda, self.rank, self.wide, self.axes, self.given, self.active = cuda, rank, wide, axes, given, active
        self.reverse, self.count, self.kept, self.saves, self.racy = reverse, count, kept, saves, racy

    def seen(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return mirrored(args, map(outline, flat(args))) if self.cuda is not None else args

    def compile(self, kinds: Sequence[Any]) -> None:
        """Each stage is compiled when it is first launched."""

    def run(self, code: None, args: tuple[Any, ...], grid: Any, tangents: Any = None) -> Any:
        by_block = self.cuda is not None or any(role[0] == "bound" for role in self.function.supplied)
        grid, leaves = Grid(grid, self.rank, self.wide, by_block), flat(args)
        place = Place(self.cuda, grid.stream)
        values = [place.taken(leaves[k], k in self.written) for k in self.given]
        if self.reverse is None:
            kinds = self.function.takes[len(values) :]
            self._with_shadows(self.function, place, grid, args, tangents, kinds, values, ())
            return None
        saves = self._forward(place, grid, values)
        kept = [values[self.given.index(k)] for k in self.kept]
        kept = [value if np.isscalar(value) else place.copy(value) for value in kept]
        place.give_back()
        return SavedLaunch(self, grid, args, [*kept, *saves])

    def _forward(self, place: Place, grid: Grid, values: list[Any]) -> list[Any]:
        if self.count is not None:
            lengths = place.full((1 + max(counter or 0 for _, counter in self.saves),), "int64", 0)
            before = self.count.snapshot(place, values)
            self.count(place, grid, self.axes, [*values, lengths])
            restore(place, values, before)
            steps = place.on_host(lengths).copy()
        while True:
            shapes = [(() if k is None else (int(steps[k]),)) + grid.shape(self.axes) for _, k in self.saves]
            saves = [place.empty(shape, dtype) for shape, (dtype, _) in zip(shapes, self.saves, strict=True)]
            before = self.function.snapshot(place, values) if self.racy else {}
            self.function(place, grid, self.axes, [*values, *saves, *([lengths] if self.racy else [])])
            if not self.racy or (place.on_host(lengths) <= steps).all():
                return saves
            steps = 2 * place.on_host(lengths)  # the threads ran in another order, and needed more room
            restore(place, values, before)

    def _with_shadows(
        self, stage: Stage, place: Place, grid: Grid, args: Any, shadows: Any, kinds: Any, first: Any, last: Any
    ) -> dict[int, Any]:
        """Launch a stage that takes a shadow for each of `active`, and give those of the scalars."""
        leaves, given = flat(args), self.leaves_of(shadows, args)
        arrays = {k: given[k] for k in self.active if isinstance(leaves[k], np.ndarray) or is_device(leaves[k])}
        seen, kind_of = [outline(leaf) for leaf in leaves], dict(zip(self.active, kinds, strict=False))
        if self.cuda is None and any(map(is_device, arrays.values())):
            raise Error("this derivative was generated for the CPU, and a shadow lies on a device")
        check_shadows({k: outline(shadow) for k, shadow in arrays.items()}, seen)
        used = {k: shadow if is_device(shadow) else usable(shadow, seen[k], kind_of[k]) for k, shadow in arrays.items()}
        placed = {k: place.taken(shadow, True) for k, shadow in used.items()}
        for k in (k for k in self.active if k not in arrays):
            is_sum = stage is self.reverse
            placed[k] = place.full((1,), str(kind_of[k].dtype), 0) if is_sum else given[k] or 0
        stage(place, grid, self.axes, [*first, *(placed[k] for k in self.active), *last])
        place.give_back()
        hand_back(used, arrays)
        return {k: place.on_host(placed[k])[0] for k in self.active if k not in arrays and stage is self.reverse}

    def pull(self, saved: SavedLaunch, shadows: Mapping[str, Any], cotangent: None) -> Mapping[int, Any]:
        place, kinds = Place(self.cuda, saved.grid.stream), self.reverse.takes
        return self._with_shadows(self.reverse, place, saved.grid, saved.args, shadows, kinds, (), saved.values)


class SavedLaunch:
    """What a forward launch leaves for its reverse, which may run any number of times."""

    def __init__(self, sweeps: Launches, grid: Grid, args: tuple[Any, ...], values: Sequence[Any]) -> None:
        self.sweeps, self.grid, self.args, self.values = sweeps, grid, args, values
