"""What each method of mpi4py means while a derivative is taken."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

from s2s.errors import Error
from s2s.host import calls, peers
from s2s.host.level import Level
from s2s.host.table import Args, Kwargs, handles
from s2s.interop.mpi import buffers, requests
from s2s.interop.mpi import point_to_point as p2p
from s2s.interop.mpi.callers import COMMUNICATING, may_communicate
from s2s.interop.mpi.collectives import Collective
from s2s.interop.mpi.handles import ANY_SOURCE, ANY_TAG, OBJECT, Deferred, Matched
from s2s.interop.mpi.messages import is_active
from s2s.interop.mpi.ranks import ranks_of

_CLASSES = (MPI.Comm, MPI.Intracomm, MPI.Topocomm, MPI.Cartcomm)
_DIFFERENTIATED = "Bcast Reduce Allreduce Scatter Gather Allgather".split()
_OTHER_COLLECTIVES = """
    Barrier barrier Gatherv Scatterv Allgatherv Alltoall alltoall Alltoallv Alltoallw Reduce_scatter
    Reduce_scatter_block Scan scan Exscan exscan Neighbor_allgather neighbor_allgather Neighbor_allgatherv
    Neighbor_alltoall neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw Dup Dup_with_info Clone Split Split_type
    Create Create_cart Create_graph Create_dist_graph Create_dist_graph_adjacent Sub
""".split()
_OTHER_SENDS = "Bsend Ssend Rsend Ibsend Issend Irsend bsend ssend ibsend issend".split()
_OTHER_CALLS = """
    Isendrecv Isendrecv_replace Send_init Bsend_init Ssend_init Rsend_init Recv_init Ibarrier Ibcast Igather Igatherv
    Iscatter Iscatterv Iallgather Iallgatherv Ialltoall Ialltoallv Ialltoallw Ireduce Iallreduce Iscan Iexscan
    Ireduce_scatter Ireduce_scatter_block Ineighbor_allgather Ineighbor_allgatherv Ineighbor_alltoall
    Ineighbor_alltoallv Ineighbor_alltoallw
""".split()


def _methods(name: str, *classes: type) -> list[Any]:
    found = [vars(owner)[name] for owner in classes or _CLASSES if name in vars(owner)]
    return [getattr(method, "__func__", method) for method in found]


def _enter(name: str, rule: Callable[..., Any], *classes: type) -> None:
    """`rule(level, *args, **kwargs)` stands for every call of a method."""

    def handler(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        try:
            return rule(level, *args, **kwargs)
        except Error as error:
            raise level.refuse(error) from None

    handles(*_methods(name, *classes), always=True)(handler)
    COMMUNICATING.update(() if classes else [name])


def _no_rule(name: str) -> Error:
    return Error(
        f"active data reaches `{name}` of mpi4py, which s2s does not differentiate",
        "Use Send, Recv, Sendrecv, Isend, Irecv, Bcast, Reduce, Allreduce, Scatter, Gather, Allgather or their "
        "lower-case forms. If the derivative should not pass through it, hand it s2s.stop_gradient(x).",
    )


def _sends(name: str) -> None:
    """No send waits long for its receive, so all modes are alike."""

    def send(level: Level, comm: Any, value: Any, dest: int, tag: int) -> Any:
        if name in _OTHER_SENDS and is_active(level, value):
            raise _no_rule(name)
        request = p2p.start_send(level, comm, value, dest, tag, name[0].isupper())
        return request if name[0] in "Ii" else p2p.complete(level, request)

    if name[0].isupper():
        _enter(name, lambda level, comm, buf, dest, tag=0: send(level, comm, buf, dest, tag))
    else:
        _enter(name, lambda level, comm, obj, dest, tag=0: send(level, comm, obj, dest, tag))


def _Irecv(level: Level, comm: Any, buf: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Any:
    return p2p.start_receive(level, comm, source, tag, buf)


def _irecv(level: Level, comm: Any, buf: Any = None, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Any:
    return p2p.start_receive(level, comm, source, tag, OBJECT)


def _Recv(level: Level, comm: Any, buf: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Any = None) -> None:
    p2p.complete(level, p2p.start_receive(level, comm, source, tag, buf), status)


def _recv(
    level: Level, comm: Any, buf: Any = None, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Any = None
) -> Any:
    return p2p.complete(level, p2p.start_receive(level, comm, source, tag, OBJECT), status)


def _bound(name: str, *classes: type) -> Callable[..., Args]:
    """Gives all of a method's arguments by position."""
    signature = inspect.signature(_methods(name, *classes)[0])

    def arguments(*args: Any, **kwargs: Any) -> Args:
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        return given.args

    return arguments


def _exchanges() -> None:
    upper, lower, replacing = _bound("Sendrecv"), _bound("sendrecv"), _bound("Sendrecv_replace")

    def sendrecv(level: Level, *args: Any, **kwargs: Any) -> Any:
        given = lower(*args, **kwargs)
        return p2p.exchange(level, *given[:4], OBJECT, *given[5:])

    def replace(level: Level, *args: Any, **kwargs: Any) -> None:
        given = replacing(*args, **kwargs)
        p2p.exchange(level, *given[:4], given[1], *given[4:])

    _enter("Sendrecv", lambda level, *args, **kwargs: p2p.exchange(level, *upper(*args, **kwargs)))
    _enter("sendrecv", sendrecv)
    _enter("Sendrecv_replace", replace)


def _probes(name: str, *classes: type) -> None:
    """Those of `Message` are class methods, and match a message as `Mprobe` does."""
    blocking, matches = name[0] not in "Ii", bool(classes) or "mprobe" in name.lower()

    def probe(level: Level, comm: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Any = None) -> Any:
        found = p2p.probe(level, comm, source, tag, status, blocking)
        if not (matches and found):
            return None if matches else found
        message = Matched()
        message.request = p2p.start_receive(level, comm, source, tag, OBJECT)
        return message

    _enter(name, (lambda level, _, *args, **kwargs: probe(level, *args, **kwargs)) if classes else probe, *classes)


def _matched_receives(name: str) -> None:
    bound = _bound(name, MPI.Message)

    def receive(level: Level, *args: Any, **kwargs: Any) -> Any:
        message, *given = bound(*args, **kwargs)
        if not (isinstance(message, Matched) and (request := message.request)):
            return getattr(message, name)(*given)
        message.request, request.spec = None, given.pop(0) if name[0].isupper() else OBJECT
        return request if name[0] in "Ii" else p2p.complete(level, request, *given)

    _enter(name, receive, MPI.Message)


def _completions(verb: str, suffix: str, rule: Callable[..., Any]) -> None:
    how = requests.Manner.of(verb)

    def complete(level: Level, owner: Any, *args: Any, **kwargs: Any) -> Any:
        return rule(level, how, *(args if isinstance(owner, type) else (owner, *args)), **kwargs)

    _enter(f"{verb}_{suffix}" if suffix and not how.completes else verb + suffix, complete, MPI.Request)


def _withdrawal(name: str) -> None:
    def withdraw(level: Level, request: Any) -> None:
        if not isinstance(request, Deferred):
            getattr(request, name)()
        elif name.lower() == "cancel":
            p2p.cancel(level, request)
        else:
            request.pending = False

    _enter(name, withdraw, MPI.Request)


def _collective(name: str) -> None:
    bound, kind = _bound(name), name.lower()

    def collective(level: Level, *args: Any, **kwargs: Any) -> Any:
        comm, *given = bound(*args, **kwargs)
        call = Collective(level, comm)
        read, written = call.operands(name, given)
        if call.agree(name, is_active(level, read)):
            return getattr(call, name)(given[0] if name == kind else buffers.as_array(level, given[0]), *given[1:])
        overwrites = is_active(level, written)
        result = _methods(name)[0](comm, *given)
        if overwrites:
            buffers.deactivate(level, buffers.items(written, call.size if "gather" in kind else 1))
        return result

    _enter(name, collective)


def _constant_only(name: str) -> None:
    def call(level: Level, comm: Any, *args: Any, **kwargs: Any) -> Any:
        active = is_active(level, args, kwargs)
        ranks_of(level).members(comm)
        if Collective(level, comm).agree(name, active) if name in _OTHER_COLLECTIVES else active:
            raise _no_rule(name)
        return _methods(name)[0](comm, *args, **kwargs)

    if _methods(name):
        _enter(name, call)


def _bound_to_memory(name: str, owner: type) -> None:
    """Persistent requests and windows read memory that they were given earlier, which may have become active."""

    def call(level: Level, *args: Any, **kwargs: Any) -> Any:
        memory = buffers.held_by([args, kwargs])
        if isinstance(args[0], MPI.Win):
            memory.append(np.frombuffer(args[0].tomemory(), np.uint8))
        arrays = [array for array in memory if isinstance(array, np.ndarray)]
        if is_active(level, args, kwargs, arrays) or any(map(level.memory.is_active, arrays)):
            raise _no_rule(f"{owner.__name__}.{name}")
        return _methods(name, owner)[0](*args, **kwargs)

    _enter(name, call, owner)


for _name in ("Send", "Isend", "send", "isend", *_OTHER_SENDS):
    _sends(_name)
for _rule in (_Irecv, _irecv, _Recv, _recv):
    _enter(_rule.__name__[1:], _rule)
_exchanges()
for _name in ("Probe", "Iprobe", "probe", "iprobe"):
    _probes(_name)
    _probes(_name, MPI.Message)
for _name in ("Mprobe", "Improbe", "mprobe", "improbe"):
    _probes(_name)
for _name in ("Recv", "Irecv", "recv", "irecv"):
    _matched_receives(_name)
for _suffix, _wait in (("", requests.one), ("all", requests.every), ("any", requests.first), ("some", requests.some)):
    for _name in ("Wait", "Test", "Get_status", "wait", "test", "get_status"):
        _completions(_name, _suffix, _wait)
for _name in ("Cancel", "cancel", "Free", "free"):
    _withdrawal(_name)
for _name in _DIFFERENTIATED:
    _collective(_name)
    _collective(_name.lower())
for _name in (*_OTHER_COLLECTIVES, *_OTHER_CALLS):
    _constant_only(_name)
for _name in ("Start", "Startall"):
    _bound_to_memory(_name, MPI.Prequest)
for _name in "Fence Post Start Complete Wait Lock Unlock Lock_all Unlock_all Flush Flush_all Sync".split():
    _bound_to_memory(_name, MPI.Win)

calls.COMMUNICATES.append(may_communicate)
peers.KINDS.append(ranks_of)
