"""Sends, receives and probes. Constant data travels as it always does; active data travels sealed.

The size of a sealed message is not known beforehand, so a receive is not handed to MPI until its message has come.
That in turn means that no send may wait for its receive: each goes out from a copy.
"""

from __future__ import annotations

from typing import Any

from mpi4py import MPI

from s2s.errors import Error
from s2s.host.level import Level
from s2s.interop.mpi import buffers, messages, wire
from s2s.interop.mpi.handles import ANY_SOURCE, ANY_TAG, OBJECT, Deferred, Envelope, Message
from s2s.interop.mpi.ranks import Ranks, ranks_of


def _accepts(comm: MPI.Comm, source: int, tag: int, message: Message) -> bool:
    return comm == message.comm and source in (ANY_SOURCE, message.source) and tag in (ANY_TAG, message.tag)


def _arrival(ranks: Ranks, comm: MPI.Comm, source: int, tag: int) -> bool:
    """Take one message from MPI, if one has come, and give it to the earliest receive that accepts it."""
    status = wire.arrived(comm, source, tag)
    if status is None:
        return False
    message = Message(comm, status.Get_source(), status.Get_tag(), bytearray())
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
    if source != ANY_SOURCE and not 0 <= source < len(members):
        raise MPI.Exception(MPI.ERR_RANK)
    return members if source == ANY_SOURCE else (members[source],)


def start_send(level: Level, comm: MPI.Comm, value: Any, dest: int, tag: int, is_buffer: bool) -> Deferred:
    request, ranks = Deferred(), ranks_of(level)
    if dest == MPI.PROC_NULL:
        return request
    members = ranks.members(comm)
    if not 0 <= dest < len(members):
        raise MPI.Exception(MPI.ERR_RANK)
    if tag == wire.note_tag():
        raise Error(f"s2s keeps the tag {tag} for its own messages", "Use a smaller tag.")
    if messages.is_active(level, value):
        value = buffers.items(buffers.as_array(level, value)).read(level) if is_buffer else value
        data = messages.sealed(level, value, members[dest])
    else:
        data = buffers.packed(value) if is_buffer else MPI.pickle.dumps(value)
    request.sending = wire.post(comm, dest, tag, data)
    for each in (ranks, *ranks.outer):
        each.sent[members[dest]] += 1
    return request


def start_receive(level: Level, comm: MPI.Comm, source: int, tag: int, spec: Any) -> Deferred:
    request, ranks = Deferred(), ranks_of(level)
    if source == MPI.PROC_NULL:
        request.envelope = Envelope(source)
        return request
    request.senders = _senders(ranks, comm, source)
    request.comm, request.source, request.tag, request.spec = comm, source, tag, spec
    if ranks.probed and (message := _probed(ranks, comm, source, tag)) is not None:
        request.message = message
        ranks.probed.remove(message)
    ranks.receives.append(request)
    return request


def _probed(ranks: Ranks, comm: MPI.Comm, source: int, tag: int) -> Message | None:
    return next((message for message in ranks.probed if _accepts(comm, source, tag, message)), None)


def _natively(method: Any, status: MPI.Status | None = None) -> Any:
    """Call a method of a request that MPI made. It has no room for a sealed message."""
    try:
        return method(status)
    except MPI.Exception as error:
        if error.Get_error_class() != MPI.ERR_TRUNCATE:
            raise
        raise Error(
            "a message is too long for a receive that s2s does not follow, as one with active data is",
            "Receive active data with Recv or Irecv, begun inside the function.",
        ) from error


def is_ready(level: Level, request: MPI.Request) -> bool:
    if not isinstance(request, Deferred):
        return _natively(request.Get_status)
    while request.comm is not None and request.message is None:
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
            found.update(request.senders)
    return found


def await_delivery(level: Level, request: MPI.Request) -> None:
    """Wait until a request could be completed, and what it receives is in its buffer."""
    if not is_ready(level, request):
        wire.wait(lambda: is_ready(level, request), awaited(level, [request]))
    if not isinstance(request, Deferred) or request.message is None:
        return
    message, spec = request.message, request.spec
    sender = _withdraw(level, request).members(message.comm)[message.source]
    request.envelope = message.envelope()
    is_sealed = messages.is_sealed(message.data)
    if spec is OBJECT:
        request.value = messages.opened(level, message.data, sender) if is_sealed else MPI.pickle.loads(message.data)
    elif is_sealed:
        buffers.items(spec).write(level, messages.opened(level, message.data, sender))
    else:
        buffers.unpack(level, message.data, spec)


def _withdraw(level: Level, request: Deferred) -> Ranks:
    ranks = ranks_of(level)
    if request not in ranks.receives:
        raise Error("a receive is completed in another derivative than it began in", "Wait for it where it began.")
    ranks.receives.remove(request)
    request.comm = request.spec = request.message = None
    return ranks


def inspect(level: Level, request: MPI.Request, status: MPI.Status | None) -> None:
    """`Get_status` of a request that is ready."""
    await_delivery(level, request)
    request.envelope.describe(status) if isinstance(request, Deferred) else request.Get_status(status)


def complete(level: Level, request: MPI.Request, status: MPI.Status | None = None, with_object: bool = True) -> Any:
    """Wait for a request. It gives the object, if it is a lower-case receive."""
    if isinstance(request, Deferred) and request.sending:
        wire.send_off(request.sending, lambda: _take_all(level))
    await_delivery(level, request)
    if not isinstance(request, Deferred):
        return _natively(request.wait if with_object else request.Wait, status)
    request.envelope.describe(status)
    value = request.value
    request.pending, request.sending, request.value, request.envelope = False, None, None, Envelope()
    return value


def _take_all(level: Level) -> None:
    """A neighbour's large send moves only once it is taken, and that neighbour may be waiting for it just as we are."""
    for request in ranks_of(level).receives:
        is_ready(level, request)


def cancel(level: Level, request: Deferred) -> None:
    """A receive that no message has reached is withdrawn."""
    if not is_ready(level, request):
        _withdraw(level, request)
        request.envelope = Envelope(cancelled=True)


def probe(level: Level, comm: MPI.Comm, source: int, tag: int, status: MPI.Status | None, blocking: bool) -> bool:
    if source == MPI.PROC_NULL:
        return comm.Iprobe(source, tag, status)
    ranks = ranks_of(level)

    def found() -> Message | None:
        while (message := _probed(ranks, comm, source, tag)) is None and _arrival(ranks, comm, source, tag):
            pass
        return message

    (wire.wait if blocking else wire.glance)(found, _senders(ranks, comm, source))
    message = found()
    if message is not None:
        message.envelope().describe(status)
    return message is not None


def exchange(level: Level, comm: MPI.Comm, value: Any, dest: int, sendtag: int, spec: Any, *receive: Any) -> Any:
    """`Sendrecv`, or `sendrecv` if there is no buffer to receive in."""
    source, recvtag, status = receive
    send = start_send(level, comm, value, dest, sendtag, spec is not OBJECT)
    result = complete(level, start_receive(level, comm, source, recvtag, spec), status)
    complete(level, send)
    return result
