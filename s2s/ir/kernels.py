"""Kernels: a function that each thread of a grid runs, and the operations that only such a function has.

A kernel calls nothing and gives no result. Its shared arrays are parameters, so that the analyses know that others see
them. These and a few more are *supplied* by the launch; the caller gives the rest. Axis 0 is CUDA's x.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from s2s.errors import Error, Span
from s2s.ir import ops
from s2s.ir.builder import Builder, constant, integer
from s2s.ir.nodes import Apply, Atom, Block, Form, Function, Op, Stmt, Var
from s2s.ir.types import INT, NONE
from s2s.ir.walk import reads, walk

POSITION = Op(Form.SPECIAL, "position")  # (Const(name), Const(axis)), with a name of CUDA's
SHARED = Op(Form.SPECIAL, "shared", external=True)  # (Const(key), Const(type), *extents), until it is a parameter
BARRIER = Op(Form.SPECIAL, "barrier", reads=True, writes=True, external=True)  # (*the arrays that it orders)
VOTE = Op(Form.SPECIAL, "vote", external=True)  # (test): a barrier that counts the threads whose test holds
BLOCK_SUM = Op(Form.SPECIAL, "block_sum", external=True)  # (test, value): see `backends.cuda.sums`
FMA = Op(Form.SPECIAL, "fma")  # (a, b, c): `a * b + c`, rounded once
FENCE = Op(Form.SPECIAL, "fence", external=True)  # (Const(name),)
ATOMIC = Op(Form.SPECIAL, "atomic", reads=True, writes=True, external=True)  # (array, Const(name), *index, *values)
BLIND_ATOMIC = replace(ATOMIC, target="blind_atomic")  # the same, where other statements carry the derivative
SETTLED = Op(Form.SPECIAL, "settled", external=True)  # (value,): the value, which is saved and never recomputed

THREAD, BLOCK = "threadIdx", "blockIdx"
Axis = tuple[str, int]
"""`THREAD` or `BLOCK`, and an axis."""


@dataclass(frozen=True)
class Shared:
    """An array of the block. Without a shape it is the dynamic one, of which a derivative may need several banks."""

    shape: tuple[int, ...] | None
    zeroed: bool = False
    bank: int = 0


@dataclass(frozen=True)
class Bound:
    """One extent of a portable kernel's `ndrange`."""

    axis: int


@dataclass(frozen=True)
class Status:
    """One integer. If some threads skip a barrier, it gets that barrier's number among `spans`, counted from 1."""

    spans: tuple[Span | None, ...]


@dataclass(frozen=True)
class Best:
    """For each element of `array`, the extreme of what threads offer it. See `differentiate.kernel_extremes`."""

    array: Var
    start: float
    shared: Shared | None


@dataclass(frozen=True)
class Rehearsing:
    """Whether this is the run, on copies, that fills the `Best` arrays."""


@dataclass(frozen=True)
class DynamicBytes:
    """How much dynamic shared memory the user's launch asks for."""


Role = DynamicBytes | Shared | Bound | Status | Best | Rehearsing


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    function: Function
    supplied: Mapping[Var, Role] = field(default_factory=dict)
    spread: frozenset[Axis] = frozenset()  # the indices that may differ between the threads of a launch

    @property
    def given(self) -> tuple[Var, ...]:
        return tuple(param for param in self.function.params if param not in self.supplied)

    @property
    def shared(self) -> dict[Var, Shared]:
        return {param: role for param, role in self.supplied.items() if isinstance(role, Shared)}

    @property
    def banks(self) -> int:
        return max((role.bank + 1 for role in self.shared.values() if role.shape is None), default=0)

    @property
    def rank(self) -> int:
        return max((axis + 1 for _, axis in self.spread), default=1)

    def with_body(self, body: Iterable[Stmt], more: Mapping[Var, Role] | None = None) -> Kernel:
        """The same kernel with another body, which may use `more` supplied parameters."""
        function = replace(self.function, params=(*self.function.params, *(more or ())), body=tuple(body))
        return replace(self, function=function, supplied={**self.supplied, **(more or {})})

    def pruned(self) -> Kernel:
        """Without the supplied parameters that nothing uses, and with the others last."""
        used = used_in(self.function.body)
        kept = {param: role for param, role in self.supplied.items() if param in used}
        params = (*self.given, *kept)
        overlaps = self.function.overlaps and tuple(group & set(params) for group in self.function.overlaps)
        return replace(self, function=replace(self.function, params=params, overlaps=overlaps), supplied=kept)


def used_in(block: Block) -> set[Var]:
    return {var for statement in walk(block) for var in reads(statement)}


def position(b: Builder, name: str, axis: int) -> Var:
    return b.apply(POSITION, (constant(name), integer(axis)), INT)


def position_of(value: Any) -> Axis | None:
    return (value.args[0].value, value.args[1].value) if ops.is_op(value, POSITION) else None


def barrier(b: Builder) -> None:
    b.apply(BARRIER, (), NONE)


def atomic(b: Builder, name: str, array: Any, index: Iterable[Atom], *values: Atom, op: Op = ATOMIC) -> Var:
    return b.apply(op, (array, constant(name), *index, *values), array.type.dtype)


def atomic_parts(value: Apply) -> tuple[Any, str, tuple[Any, ...], tuple[Any, ...]]:
    """The array, the name of the update, the index and the values."""
    array, name, *rest = value.args
    return array, name.value, tuple(rest[: array.type.ndim]), tuple(rest[array.type.ndim :])


def is_atomic(statement: Stmt) -> bool:
    return ops.is_op(ops.applied(statement), ATOMIC, BLIND_ATOMIC)


def orders_threads(applied: Any) -> bool:
    """Whether an operation is part of a lock, or a fence."""
    locks = ops.is_op(applied, ATOMIC) and atomic_parts(applied)[1] in ("cas", "exch")
    return locks or ops.is_op(applied, FENCE)


def skipped_barrier(span: Span | None) -> Error:
    return Error(
        "some threads of a block skip a barrier under this line, while others wait at it",
        "Every thread of a block must reach the same barriers. Move the barrier out of the branch or loop.",
        span,
    )


def is_barrier(statement: Stmt) -> bool:
    return ops.is_op(ops.applied(statement), BARRIER, VOTE, BLOCK_SUM)


def has_barrier(block: Iterable[Stmt]) -> bool:
    return any(map(is_barrier, walk(block)))


def flat_thread(b: Builder, rank: int) -> tuple[Atom, Atom]:
    """A thread's number within its block, and how many threads the block has."""
    number, count = position(b, THREAD, 0), position(b, "blockDim", 0)
    for axis in range(1, rank):
        number = b.scalar(ops.ADD, number, b.scalar(ops.MUL, position(b, THREAD, axis), count))
        count = b.scalar(ops.MUL, count, position(b, "blockDim", axis))
    return number, count


def unravelled(b: Builder, number: Atom, shape: Sequence[int]) -> list[Atom]:
    """The index of an element, from its place in C order."""
    index: list[Atom] = []
    for extent in map(integer, shape[:0:-1]):
        index.append(b.scalar(ops.MOD, number, extent))
        number = b.scalar(ops.FLOORDIV, number, extent)
    return [number, *index[::-1]]
