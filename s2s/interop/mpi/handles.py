"""What stands for mpi4py's requests and messages while a derivative is taken."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from mpi4py import MPI

from s2s.interop.mpi import messages

OBJECT: Any = object()  # in place of a buffer, for the lower-case methods
ANY_SOURCE, ANY_TAG = MPI.ANY_SOURCE, MPI.ANY_TAG


class Envelope(NamedTuple):
    """What a status tells. Without arguments it is MPI's empty status."""

    source: int = ANY_SOURCE
    tag: int = ANY_TAG
    size: int = 0
    cancelled: bool = False

    def describe(self, status: MPI.Status | None) -> None:
        if status is not None:
            status.Set_source(self.source)
            status.Set_tag(self.tag)
            status.Set_elements(MPI.BYTE, self.size)
            status.Set_cancelled(self.cancelled)


@dataclass(eq=False)
class Message:
    comm: MPI.Comm
    source: int
    tag: int
    data: bytearray

    def envelope(self) -> Envelope:
        return Envelope(self.source, self.tag, messages.plain_size(self.data))


class Deferred(MPI.Request):
    """What `Isend` and `Irecv` give. To MPI it is the null request."""

    sending: MPI.Request | None = None
    comm: Any = None  # None unless it is a receive whose data is yet to be delivered
    source = tag = 0
    senders: tuple[int, ...] = ()  # in COMM_WORLD
    spec: Any = OBJECT
    message: Message | None = None
    envelope = Envelope()
    value: Any = None  # of a lower-case receive
    pending = True

    def __bool__(self) -> bool:
        return self.pending

    def __eq__(self, other: object) -> bool:
        return self is other or (not self.pending and isinstance(other, MPI.Request) and not other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return id(self)


class Matched(MPI.Message):
    """What `Mprobe` gives: a receive that has its message and waits for a buffer. To MPI it is the null message."""

    request: Deferred | None = None

    def __bool__(self) -> bool:
        return self.request is not None
