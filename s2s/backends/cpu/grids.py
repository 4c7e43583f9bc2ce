"""A kernel as an ordinary function with one parallel loop, which the CPU scheduler then treats like any `prange`.

    i, j = cuda.grid(2)             for j in prange(blocks_y * threads_y):
    out[j, i] = x[j, i]       =>        for i in range(blocks_x * threads_x):
                                            out[j, i] = x[j, i]

A kernel that knows of blocks gets a parallel loop over them instead. See `phases`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import combinations, takewhile
from typing import Any

from s2s import runtime
from s2s.analysis.ownership import owned
from s2s.backends.cpu.phases import Phases
from s2s.backends.cpu.updates import with_cpu_updates
from s2s.ir import kernels, ops
from s2s.ir.builder import FALSE, TRUE, ZERO, Builder, constant, integer
from s2s.ir.kernels import BLOCK, THREAD, Kernel
from s2s.ir.nodes import Assign, Atom, Block, Function, If, Raise, Site, Stmt, Store, Var
from s2s.ir.types import BOOL, INT, is_array, size_in_bytes
from s2s.ir.walk import assignments, cells, definitions, reads, rewrite, targets, walk
from s2s.optimize.atomics import without_atomics
from s2s.optimize.barriers import is_pure
from s2s.optimize.kernels import effects_of, written
from s2s.optimize.normalize import normalize
from s2s.optimize.sums import gather_sums

_WARP = integer(32)  # what `cuda.warpsize` is where there are no warps, as in Numba's simulator


def knows_blocks(kernel: Kernel) -> bool:
    """Whether it matters how the grid is cut into blocks."""
    found = (kernels.position_of(ops.applied(statement)) for statement in walk(kernel.function.body))
    inside = any(where and where[0] not in ("grid", "gridsize") for where in found)
    return inside or bool(kernel.shared) or kernels.has_barrier(kernel.function.body)


def as_function(kernel: Kernel, tuned: bool = True, gathered: bool = True) -> Function:
    """It takes the parameters that are no shared arrays, the blocks and threads on each axis, and the dynamic bytes."""
    grid, function = _Grid(kernel), kernel.function
    by_block = knows_blocks(kernel)
    members = effects_of(function).aliases(function)
    private = {var for array in kernel.shared for var in members.members[members.find(array)]}
    spread = frozenset(axis for axis in kernel.spread if axis[0] == BLOCK or not by_block)
    body = with_cpu_updates(without_atomics(function.body, private | owned(replace(kernel, spread=spread))), private)
    b = Builder(function.at)
    if tuned:
        grid.check_extents(b, body)
    (grid.by_block if by_block else grid.by_thread)(b, body)
    params = (*(param for param in function.params if param not in kernel.shared), *grid.params)
    overlaps = tuple(group.intersection(params) for group in function.overlaps or ())
    made = normalize(replace(function, params=params, body=tuple(b.statements), overlaps=overlaps))
    return gather_sums(made, widen=True) if tuned and gathered else made


def unless_overlapping(function: Function) -> Function:
    """It takes a flag, with which it runs only if no array that it writes may overlap another. It tells if it ran."""
    b, wary, changed = Builder(function.at), Var("wary", BOOL), written(function)
    found: Atom = FALSE
    for pair in combinations((param for param in function.params if is_array(param.type)), 2):
        if any(array in changed for array in pair):
            found = b.apply(ops.SELECT, (found, TRUE, b.apply(ops.pure(runtime.overlap), pair, BOOL)), BOOL)
    runs = b.scalar(ops.NOT, b.apply(ops.SELECT, (wary, found, FALSE), BOOL))
    b.add(If(runs, function.body, (), b.at))
    return normalize(replace(function, params=(*function.params, wary), body=tuple(b.statements), results=(runs,)))


class _Grid:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.axes = kernel, range(kernel.rank)
        self.blocks, self.threads = ([Var(f"{name}_{axis}", INT) for axis in "xyz"] for name in ("blocks", "threads"))
        self.bytes = Var("shared_bytes", INT)
        self.params = (*self.blocks, *self.threads, self.bytes)

    def placed(self, block: Iterable[Stmt], known: dict[kernels.Axis, Atom]) -> Block:
        """A block with its positions worked out from the known ones. An index that is not known is zero."""

        def find(b: Builder, name: str, axis: int) -> Atom:
            if (name, axis) in known or name in (THREAD, BLOCK):
                return known.get((name, axis), ZERO)
            if name == "grid":
                first = b.scalar(ops.MUL, find(b, BLOCK, axis), self.threads[axis])
                return b.scalar(ops.ADD, first, find(b, THREAD, axis))
            if name == "gridsize":
                return b.scalar(ops.MUL, self.blocks[axis], self.threads[axis])
            if name == "laneid":
                return b.scalar(ops.MOD, known.get(("number", 0), ZERO), _WARP)
            return _WARP if name == "warpsize" else (self.threads if name == "blockDim" else self.blocks)[axis]

        def change(statement: Any) -> list[Stmt] | None:
            where, b = kernels.position_of(ops.applied(statement)), Builder(statement.at)
            if where is None:
                return None
            found = find(b, *where)
            return [*b.statements, Assign(statement.target, found, statement.at)]

        return rewrite(block, change)

    def check_extents(self, b: Builder, body: Block) -> None:
        """Where every thread indexes an array by its place, a grid that is too large raises before anything runs."""
        kernel, defined = self.kernel, definitions(body)
        bounds = {role.axis: var for var, role in kernel.supplied.items() if isinstance(role, kernels.Bound)}
        guarded = (s for node in body if bounds and isinstance(node, If) and node.at.span is None for s in node.then)
        places: dict[tuple[Var, int, int], Site] = {}
        for statement in (*body, *guarded):
            place: Any = (statement.array, *statement.index) if isinstance(statement, Store) else [None]
            array, *index = statement.value.args if ops.is_op(ops.applied(statement), ops.LOAD) else place  # type: ignore[union-attr]
            for axis, atom in enumerate(index if array in kernel.given else ()):
                if (where := kernels.position_of(defined.get(atom))) and where[0] == "grid":
                    places.setdefault((array, axis, where[1]), Site(statement.at.span))
        for (array, axis, along), b.at in places.items():
            size = bounds.get(along) or b.scalar(ops.MUL, self.blocks[along], self.threads[along])
            words = constant(f"the launch has more threads than `{array.name}` has elements along axis {axis}")
            b.add(
                If(
                    b.scalar(ops.LT, b.extent(array, axis), size),
                    (Raise(constant(IndexError), (words,), b.at),),
                    (),
                    b.at,
                )
            )

    def by_thread(self, b: Builder, body: Block) -> None:
        sizes = [b.scalar(ops.MUL, self.blocks[axis], self.threads[axis]) for axis in self.axes]
        with ExitStack() as nest:
            known: dict[kernels.Axis, Atom] = {}
            for depth, axis in enumerate(reversed(self.axes)):
                known["grid", axis] = nest.enter_context(b.loop(sizes[axis], "ijk"[depth], parallel=not depth))
                early, body = self._same_along(body, axis) if axis else (body, ())
                b.statements += self.placed(early, known)

    def _same_along(self, body: Block, axes: int) -> tuple[Block, Block]:
        """What all threads compute alike whose places differ only along the first axes, and the rest."""
        function, later = self.kernel.function, set(assignments(body))
        effects, mutable, early = effects_of(function), cells(body), list[Stmt]()
        find = effects.aliases(function).find
        changed = set(map(find, effects.written(function.body)))
        for statement in takewhile(lambda s: not any(effects.of(inner).raises for inner in walk([s])), body):
            applied: Any = ops.applied(statement)
            where = kernels.position_of(applied)
            steady = ops.is_op(applied, ops.LOAD) and find(applied.args[0]) not in changed
            if (steady or is_pure(statement, mutable)) and later.isdisjoint(reads(statement)):
                if not (where and where[0] == "grid" and where[1] < axes or not mutable.isdisjoint(targets(statement))):
                    later.difference_update(targets(statement))
                    early.append(statement)
        return tuple(early), tuple(statement for statement in body if statement not in early)

    def by_block(self, b: Builder, body: Block) -> None:
        count, threads = (b.product(sizes[: len(self.axes)]) for sizes in (self.blocks, self.threads))
        known: dict[kernels.Axis, Atom] = {}

        @contextmanager
        def each_thread(b: Builder) -> Iterator[tuple[Atom, Callable[[Iterable[Stmt]], Block]]]:
            with ExitStack() as nest:
                own = dict(known)
                thread: Atom = ZERO
                for axis in reversed(self.axes):
                    own[THREAD, axis] = nest.enter_context(b.loop(self.threads[axis], f"thread_{'xyz'[axis]}"))
                    thread = b.scalar(ops.ADD, b.scalar(ops.MUL, thread, self.threads[axis]), own[THREAD, axis])
                own["number", 0] = thread
                yield thread, lambda block: self.placed(block, own)

        with b.loop(count, "block", parallel=True) as block:
            for axis in self.axes:
                last = axis == len(self.axes) - 1
                known[BLOCK, axis] = block if last else b.scalar(ops.MOD, block, self.blocks[axis])
                block = b.scalar(ops.FLOORDIV, block, self.blocks[axis])
            for array, role in self.kernel.shared.items():
                dynamic = [b.scalar(ops.FLOORDIV, self.bytes, integer(size_in_bytes(array.type.dtype)))]
                b.assign(array, b.allocate(ops.ZEROS, array.type, map(integer, role.shape) if role.shape else dynamic))
            phases = Phases(body, b, threads, each_thread)
            with b.nested() as work:
                phases.block(b, body)
            b.statements += self.placed(work, known)
