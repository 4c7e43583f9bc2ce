"""Collectives on active data, as messages along a binomial tree or to and from the root."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from mpi4py import MPI

from s2s.errors import Error
from s2s.host.level import Level
from s2s.interop.mpi import buffers, messages, wire
from s2s.interop.mpi.ranks import ranks_of

_SUMS = (operator.add, np.add)


class Collective:
    """One call. The methods have the names and the parameters of mpi4py's."""

    def __init__(self, level: Level, comm: MPI.Comm) -> None:
        self.level, self.ranks, self.rank = level, ranks_of(level), comm.Get_rank()
        self.members = self.ranks.members(comm)
        self.size, self.key = len(self.members), ("collective", hash(self.members))

    def _tree(self, root: int) -> tuple[int | None, list[int]]:
        """This rank's parent, and its children from the nearest."""
        if not 0 <= root < self.size:
            raise MPI.Exception(MPI.ERR_ROOT)
        me = (self.rank - root) % self.size
        reach = me & -me or self.size
        steps = [step for step in (1 << k for k in range(self.size.bit_length())) if step < min(reach, self.size - me)]
        return (self.rank - reach) % self.size if me else None, [(self.rank + step) % self.size for step in steps]

    def operands(self, name: str, given: list[Any]) -> tuple[Any, Any]:
        """Among the arguments of a call, what this rank sends and the buffer that it receives in. None if nothing."""
        kind = name.lower()
        is_root = kind.startswith("all") or given[-1] == self.rank
        sends = is_root or kind not in ("bcast", "scatter")
        receives = not is_root if kind == "bcast" else is_root or kind == "scatter"
        if name == kind:
            return given[0] if sends else None, None
        target = given[0] if kind == "bcast" else given[1]
        return (target if _in_place(given[0]) else given[0]) if sends else None, target if receives else None

    def agree(self, name: str, active: bool) -> bool:
        """Whether the call is active on any rank. Once this returns, every rank has come to the same call."""
        parent, children = self._tree(0)
        key, names = self.key, {name.lower()}
        for child in children:
            theirs, flag = wire.hear(self.members[child], key)
            names, active = names | theirs, active or flag
        if parent is not None:
            wire.tell(self.members[parent], key, (names, active))
            names, active = wire.hear(self.members[parent], key)
        for child in children:
            wire.tell(self.members[child], key, (names, active))
        for rank in children if parent is None else [parent, *children]:
            for ranks in (self.ranks, *self.ranks.outer):
                ranks.meet(self.members[rank], active)
        if len(names) > 1:
            cause = f"the ranks are in different collectives: {' and '.join(sorted(names))}"
            raise Error(cause, "Every rank of a communicator must make the same collective calls, in the same order.")
        return active

    def _put(self, value: Any, rank: int) -> None:
        wire.tell(self.members[rank], self.key, messages.sealed(self.level, value, self.members[rank]))

    def _get(self, rank: int) -> Any:
        return messages.opened(self.level, wire.hear(self.members[rank], self.key), self.members[rank])

    def bcast(self, obj: Any, root: int = 0) -> Any:
        parent, children = self._tree(root)
        if parent is None:
            self._put(obj, root)  # the root too gets a copy
        value = self._get(root if parent is None else parent)
        for child in reversed(children):
            self._put(value, child)
        return value

    def _total(self, value: Any, op: Any) -> Any:
        """The sum in the order of the ranks, on rank 0."""
        if not (op == MPI.SUM if isinstance(op, MPI.Op) else op in _SUMS):
            raise Error(
                "active data is reduced by another operation than MPI.SUM",
                "Gather the values with allgather and combine them in NumPy, or reduce s2s.stop_gradient(x).",
            )
        parent, children = self._tree(0)
        for child in children:
            value = self.level.call(operator.add if isinstance(op, MPI.Op) else op, value, self._get(child))
        if parent is not None:
            self._put(value, parent)
        return value

    def reduce(self, sendobj: Any, op: Any = MPI.SUM, root: int = 0) -> Any:
        self._tree(root)
        total = self._total(sendobj, op)
        if self.rank == 0:
            self._put(total, root)
        return self._get(0) if self.rank == root else None

    def allreduce(self, sendobj: Any, op: Any = MPI.SUM) -> Any:
        return self.bcast(self._total(sendobj, op))

    def scatter(self, sendobj: Any, root: int = 0) -> Any:
        if self._tree(root)[0] is None:
            parts = [None] * self.size if sendobj is None else self.level.call(list, sendobj)
            if len(parts) != self.size:
                raise ValueError(f"expecting {self.size} items, got {len(parts)}")
            for rank, part in enumerate(parts):
                self._put(part, rank)
        return self._get(root)

    def gather(self, sendobj: Any, root: int = 0) -> list[Any] | None:
        self._tree(root)
        self._put(sendobj, root)
        return [self._get(rank) for rank in range(self.size)] if self.rank == root else None

    def allgather(self, sendobj: Any) -> list[Any]:
        return self.bcast(self.gather(sendobj))

    def Bcast(self, buf: Any, root: int = 0) -> None:
        items = buffers.items(buf)
        data = self.bcast(items.read(self.level) if self.rank == root else None, root)
        if self.rank != root:
            items.write(self.level, data)

    def _summand(self, sendbuf: Any, recvbuf: Any, receives: bool) -> np.ndarray:
        spec = recvbuf if _in_place(sendbuf) else sendbuf
        items = buffers.items(spec)
        buffers.check_summable(spec)
        if receives and items.size != (room := buffers.items(recvbuf).size):
            raise ValueError(f"mismatch in send count {items.size} and receive count {room}")
        return items.read(self.level)

    def Reduce(self, sendbuf: Any, recvbuf: Any, op: Any = MPI.SUM, root: int = 0) -> None:
        total = self.reduce(self._summand(sendbuf, recvbuf, self.rank == root), op, root)
        if self.rank == root:
            buffers.items(recvbuf).write(self.level, total)

    def Allreduce(self, sendbuf: Any, recvbuf: Any, op: Any = MPI.SUM) -> None:
        buffers.items(recvbuf).write(self.level, self.allreduce(self._summand(sendbuf, recvbuf, True), op))

    def _blocks(self, spec: Any) -> list[buffers.Items]:
        return buffers.items(spec, self.size).blocks(self.size)

    def Scatter(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        parts = [block.read(self.level) for block in self._blocks(sendbuf)] if self.rank == root else None
        data = self.scatter(parts, root)
        if not _in_place(recvbuf):
            buffers.items(recvbuf).write(self.level, data)

    def _contribution(self, sendbuf: Any, recvbuf: Any) -> np.ndarray:
        return (self._blocks(recvbuf)[self.rank] if _in_place(sendbuf) else buffers.items(sendbuf)).read(self.level)

    def _fill(self, recvbuf: Any, parts: list[Any]) -> None:
        for block, part in zip(self._blocks(recvbuf), parts, strict=True):
            block.write(self.level, part)

    def Gather(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        parts = self.gather(self._contribution(sendbuf, recvbuf), root)
        if parts is not None:
            self._fill(recvbuf, parts)

    def Allgather(self, sendbuf: Any, recvbuf: Any) -> None:
        self._fill(recvbuf, self.allgather(self._contribution(sendbuf, recvbuf)))


def _in_place(spec: Any) -> bool:
    return spec is None or spec is MPI.IN_PLACE or (isinstance(spec, (list, tuple)) and spec[0] is MPI.IN_PLACE)
