"""Bytes between ranks. A send never waits, and a wait ends if the rank that it waits for has failed.

Besides the user's messages there are notes, which s2s sends for itself on COMM_WORLD under the largest tag.
"""

from __future__ import annotations

import atexit
import functools
import os
import pickle
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple

from mpi4py import MPI

from s2s.errors import Error

_SPIN = 0.002  # seconds of polling before the first sleep
_yield = getattr(os, "sched_yield", lambda: time.sleep(0))


class Failure(NamedTuple):
    """The last note of a rank whose derivative has raised."""

    reason: str
    ranks: frozenset[int]  # all who are told
    sent: int  # how many of the user's messages it has sent to this rank in that call


_outbox: list[MPI.Request] = []
_notes: defaultdict[tuple[int, Hashable], deque[Any]] = defaultdict(deque)
_failures: defaultdict[int, deque[Failure]] = defaultdict(deque)
_next_call: list[tuple[int, Hashable, Any]] = []  # notes from a rank that has failed and moved on
_unanswered: Counter[int] = Counter()  # until a rank answers our failure, its notes belong to the call that failed


@functools.cache
def note_tag() -> int:
    return MPI.COMM_WORLD.Get_attr(MPI.TAG_UB) or 32767


def post(comm: MPI.Comm, rank: int, tag: int, data: Any) -> MPI.Request:
    _outbox[:] = [request for request in _outbox if not request.Test()]
    _outbox.append(comm.Isend([data, MPI.PACKED], rank, tag))
    return _outbox[-1]


def take(comm: MPI.Comm, status: MPI.Status) -> bytearray:
    """Receive the message that a probe has found."""
    data = bytearray(status.Get_count(MPI.PACKED))
    comm.Recv([data, MPI.PACKED], status.Get_source(), status.Get_tag())
    return data


def arrived(comm: MPI.Comm, source: int, tag: int) -> MPI.Status | None:
    """Probe for one of the user's messages."""
    status = MPI.Status()
    while comm.Iprobe(source, tag, status):
        if comm != MPI.COMM_WORLD or status.Get_tag() != note_tag():
            return status
        _file_notes()
    return None


def tell(rank: int, key: Hashable, content: Any) -> None:
    post(MPI.COMM_WORLD, rank, note_tag(), pickle.dumps((key, content), pickle.HIGHEST_PROTOCOL))


def hear(rank: int, key: Hashable) -> Any:
    """Wait for a rank's next note with this key."""
    wait(lambda: (rank, key) in _notes, (rank,))
    content = _notes[rank, key].popleft()
    if not _notes[rank, key]:
        del _notes[rank, key]
    return content


def _file_notes() -> None:
    status, tag = MPI.Status(), note_tag()
    while MPI.COMM_WORLD.Iprobe(MPI.ANY_SOURCE, tag, status):
        rank = status.Get_source()
        key, content = pickle.loads(take(MPI.COMM_WORLD, status))
        if _unanswered[rank]:
            _unanswered[rank] -= isinstance(content, Failure)
        elif isinstance(content, Failure):
            _failures[rank].append(content)
        elif rank in _failures:
            _next_call.append((rank, key, content))
        else:
            _notes[rank, key].append(content)


def _poll(ready: Callable[[], Any], patience: float = float("inf")) -> bool:
    start = time.perf_counter()
    while not ready():
        waited = time.perf_counter() - start
        if waited > patience:
            return False
        if waited < _SPIN:
            _yield()
        else:
            time.sleep(min(waited / 50, 0.001))
    return True


def wait(ready: Callable[[], Any], ranks: Iterable[int]) -> None:
    """Poll until `ready()`, or raise if one of these ranks of COMM_WORLD fails first."""
    if not ready():
        _poll(lambda: glance(ready, ranks))


def glance(ready: Callable[[], Any], ranks: Iterable[int]) -> bool:
    """One turn of `wait`."""
    _file_notes()
    if ready():
        return True
    for rank in _failures.keys() & ranks if _failures else ():
        raise Error(_failures[rank][0].reason, "Every rank gives up a derivative that one of them cannot finish.")
    return False


def give_up(reason: str, ranks: frozenset[int], sent: Counter[int], patience: float = 10.0) -> dict[int, Failure]:
    """Tell these ranks of a failure. Each answers with its own, after which nothing of this call is on its way."""
    for heard, *_ in _failures.values():  # pass on the first cause, to all who have heard of it
        if heard.ranks & ranks:
            reason, ranks = heard.reason, ranks | heard.ranks
    others = ranks - {MPI.COMM_WORLD.rank}
    for rank in others:
        tell(rank, None, Failure(reason, ranks, sent[rank]))

    def answered() -> bool:
        _file_notes()
        return others <= _failures.keys()

    _poll(answered, patience)
    answers = {rank: _failures[rank].popleft() for rank in others if rank in _failures}
    _unanswered.update(others - answers.keys())
    for rank in answers:
        if not _failures[rank]:
            del _failures[rank]
    for key in [key for key in _notes if key[0] in ranks]:
        del _notes[key]
    for rank, name, content in _next_call:
        _notes[rank, name].append(content)
    _next_call.clear()
    return answers


def part(ranks: Collection[int], patience: float = 2.0) -> None:
    """Let no rank go on to new messages while another is still dropping those of the call that failed."""
    for rank in ranks:
        tell(rank, "parting", None)

    def heard() -> bool:
        _file_notes()
        return all((rank, "parting") in _notes for rank in ranks)

    _poll(heard, patience)
    for rank in ranks:
        _notes.pop((rank, "parting"), None)


def send_off(request: MPI.Request, meanwhile: Callable[[], Any]) -> None:
    """Help a send along for a moment. A large one moves only while its sender is in a call of MPI."""
    if not request.Test():
        _poll(lambda: meanwhile() or request.Test(), 0.01)


def flush(patience: float) -> None:
    """Help all sends along."""
    if _outbox and not MPI.Is_finalized():
        _poll(lambda: MPI.Request.Testall(_outbox), patience)


atexit.register(flush, 10.0)
