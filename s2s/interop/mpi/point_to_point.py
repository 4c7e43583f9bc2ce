"""Sends, receives and probes. Constant data travels as it always does; active data travels sealed.

The size of a sealed message is not known beforehand, so a receive is not handed to MPI until its message has come.
That in turn means that no send may wait for its receive: each goes out from a copy.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mpi4py import MPI

from s2s.errors import Error
from s2s.host.level import Level
from s2s.interop.mpi import buffers, messages, wire
from s2s.interop.mpi.ranks import Ranks, ranks_of

_OBJECT: Any = object()  # in place of a buffer, for the lower-case methods
ANY_SOURCE, ANY_TAG = MPI.ANY_SOURCE, MPI.ANY_TAG


@dataclass(eq=False)
class _Message:
    comm: MPI.Comm
    source: int
    tag: int
    data: bytearray

    def describe(self, status: MPI.Status | None) -> None:
        if status is not None:
            status.Set_source(self.source)
            status.Set_tag(self.tag)
            status.Set_elements(MPI.BYTE, messages.plain_size(self.data))


class Deferred(MPI.Request):
    """What `Isend` and `Irecv` give. To MPI it is the null request."""

    comm: Any = None  # None for a send, which needs no waiting
    source = tag = 0
    spec: Any = _OBJECT
    message: _Message | None = None
    pending = True

    def __bool__(self) -> bool:
        return self.pending

    def __eq__(self, other: object) -> bool:
        return self is other or (not self.pending and isinstance(other, MPI.Request) and not other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return id(self)


def _accepts(comm: MPI.Comm, source: int, tag: int, message: _Message) -> bool:
    return comm == message.comm and source in (ANY_SOURCE, message.source) and tag in (ANY_TAG, message.tag)


def _arrival(ranks: Ranks, comm: MPI.Comm, source: int, tag: int) -> bool:
    """Take one message from MPI, if one has come, and give it to the earliest receive that accepts it."""
    status = wire.arrived(comm, source, tag)
    if status is None:
        return False
    message = _Message(comm, status.Get_source(), status.Get_tag(), bytearray())
    for request in ranks.receives:
        if request.message is None and _accepts(request.comm, request.source, request.tag, message):
            if (request.source, request.tag) != (source, tag) and request.tag == ANY_TAG != tag:
                return _arrival(ranks, comm, message.source, ANY_TAG)  # an earlier message may be meant for it
            request.message = message
            break
    else:
        ranks.probed.append(message)
    message.data = wire.take(comm, status)
    for each in (ranks, *ranks.outer):
        each.received[ranks.members(comm)[message.source]] += 1
    return True


def _senders(ranks: Ranks, comm: MPI.Comm, source: int) -> tuple[int, ...]:
    members = ranks.members(comm)
    return members if source == ANY_SOURCE else (members[source],)


def start_send(level: Level, comm: MPI.Comm, value: Any, dest: int, tag: int, is_buffer: bool) -> Deferred:
    if dest == MPI.PROC_NULL:
        return Deferred()
    ranks = ranks_of(level)
    members = ranks.members(comm)
    if not 0 <= dest < len(members):
        raise MPI.Exception(MPI.ERR_RANK)
    if tag == wire.note_tag():
        raise Error(f"s2s keeps the tag {tag} for its own messages", "Use a smaller tag.")
    if messages.is_active(level, value):
        data = messages.sealed(level, buffers.items(value).read(level) if is_buffer else value, members[dest])
    else:
        data = buffers.packed(value) if is_buffer else MPI.pickle.dumps(value)
    wire.post(comm, dest, tag, data)
    for each in (ranks, *ranks.outer):
        each.sent[members[dest]] += 1
    return Deferred()


def start_receive(level: Level, comm: MPI.Comm, source: int, tag: int, spec: Any = _OBJECT) -> Deferred:
    request, ranks = Deferred(), ranks_of(level)
    request.source = source
    if source != MPI.PROC_NULL:
        if source != ANY_SOURCE and not 0 <= source < len(ranks.members(comm)):
            raise MPI.Exception(MPI.ERR_RANK)
        request.comm, request.tag, request.spec = comm, tag, spec
        request.message = next((message for message in ranks.probed if _accepts(comm, source, tag, message)), None)
        if request.message is not None:
            ranks.probed.remove(request.message)
        ranks.members(comm)
        ranks.receives.append(request)
    return request


def is_ready(level: Level, request: MPI.Request) -> bool:
    if not isinstance(request, Deferred):
        return request.Get_status()
    while request.pending and request.comm is not None and request.message is None:
        if not _arrival(ranks_of(level), request.comm, request.source, request.tag):
            return False
    return True


def awaited(level: Level, requests: Any) -> set[int]:
    """The ranks whose failure would leave these requests incomplete."""
    ranks, found = ranks_of(level), set[int]()
    for request in requests:
        if not isinstance(request, Deferred):
            found.update(ranks.everyone())
        elif request.comm is not None:
            found.update(_senders(ranks, request.comm, request.source))
    return found


def complete(level: Level, request: MPI.Request, status: MPI.Status | None = None, with_object: bool = True) -> Any:
    """Wait for a request. It gives the object, if it is a lower-case receive."""
    if not is_ready(level, request):
        wire.wait(lambda: is_ready(level, request), awaited(level, [request]))
    if not isinstance(request, Deferred):
        return request.wait(status) if with_object else request.Wait(status)
    message, was_pending = request.message, request.pending
    request.pending, request.message = False, None
    if message is None:
        if status is not None:
            source = MPI.PROC_NULL if was_pending and request.source == MPI.PROC_NULL else ANY_SOURCE
            _Message(request.comm, source, ANY_TAG, bytearray()).describe(status)
        wire.flush(0.01)
        return None
    ranks, spec, request.spec = ranks_of(level), request.spec, None
    if not any(other is request for other in ranks.receives):
        raise Error("a receive is completed in another derivative than it began in", "Wait for it where it began.")
    ranks.receives = [other for other in ranks.receives if other is not request]
    message.describe(status)
    if not messages.is_sealed(message.data):
        return MPI.pickle.loads(message.data) if spec is _OBJECT else buffers.unpack(level, message.data, spec)
    value = messages.opened(level, message.data, ranks.members(message.comm)[message.source])
    return value if spec is _OBJECT else buffers.items(spec).write(level, value)


def cancel(level: Level, request: Deferred) -> None:
    """A receive that no message has reached is withdrawn."""
    if not is_ready(level, request):
        ranks = ranks_of(level)
        ranks.receives = [other for other in ranks.receives if other is not request]
        request.comm = None


def probe(level: Level, comm: MPI.Comm, source: int, tag: int, status: MPI.Status | None, blocking: bool) -> bool:
    if source == MPI.PROC_NULL:
        return comm.Iprobe(source, tag, status)
    ranks = ranks_of(level)

    def found() -> _Message | None:
        while True:
            message = next((message for message in ranks.probed if _accepts(comm, source, tag, message)), None)
            if message is not None or not _arrival(ranks, comm, source, tag):
                return message

    senders = _senders(ranks, comm, source)
    wire.wait(found, senders) if blocking else wire.glance(found, senders)
    message = found()
    if message is not None:
        message.describe(status)
    return message is not None


def exchange(level: Level, comm: MPI.Comm, value: Any, dest: int, sendtag: int, spec: Any, *receive: Any) -> Any:
    """`Sendrecv`, or `sendrecv` if there is no buffer to receive in."""
    source, recvtag, status = receive
    start_send(level, comm, value, dest, sendtag, spec is not _OBJECT)
    result = complete(level, start_receive(level, comm, source, recvtag, spec), status)
    wire.flush(0.01)
    return result


def exchange_objects(level: Level, comm: MPI.Comm, value: Any, dest: int, sendtag: int, *receive: Any) -> Any:
    return exchange(level, comm, value, dest, sendtag, _OBJECT, *receive)
