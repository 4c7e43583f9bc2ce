"""What one derivative knows of the other ranks, and how they end it together.

Only ranks that have exchanged something take part, so a rank that makes no call is never waited for.
"""

from __future__ import annotations

import cmath
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from mpi4py import MPI

from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.derivatives import is_real_scalar
from s2s.host.level import Level
from s2s.host.peers import Peers
from s2s.interop.mpi import wire
from s2s.interop.mpi.callers import about_to_use

_TOLD = "_s2s_ranks_told"
_talking = threading.RLock()  # notes are not told apart by thread


def stack(level: Level | None) -> list[Level]:
    """A level and all below it, innermost first."""
    return [] if level is None else [level] if level.below is None else [level, *stack(level.below)]


def ranks_of(level: Level) -> Ranks:
    if not isinstance(level.peers, Ranks):
        level.peers = Ranks(level)
    return level.peers


class Ranks(Peers):
    """All ranks here are those of COMM_WORLD."""

    def __init__(self, level: Level) -> None:
        self.outer = [ranks_of(below) for below in stack(level.below)]
        self.comms: dict[int, tuple[MPI.Comm, tuple[int, ...]]] = {}
        self.neighbours: set[int] = set()  # it is mutual: each of them waits for this rank at the end
        self.partners: set[int] = set()  # the neighbours with which active data has been exchanged
        self.sent: Counter[int] = Counter()
        self.received: Counter[int] = Counter()
        self.unclaimed: Counter[int] = Counter()  # active messages sent to a rank
        self.claimed: Counter[int] = Counter()  # and received from one
        self.receives: list[Any] = []  # posted and not yet completed, in order
        self.probed: list[Any] = []  # messages that a probe has taken and no receive has yet
        self.locked = False

    def members(self, comm: MPI.Comm) -> tuple[int, ...]:
        """The ranks of a communicator that is about to be used."""
        if not self.locked:
            if not _talking.acquire(blocking=False):
                raise Error("two threads differentiate MPI calls at once", "Take one such derivative at a time.")
            self.locked = True
        if id(comm) not in self.comms:
            self.comms[id(comm)] = comm, _translated(comm)
            for ranks in self.outer:
                ranks.comms[id(comm)] = self.comms[id(comm)]
        return self.comms[id(comm)][1]

    def everyone(self) -> frozenset[int]:
        return frozenset(rank for _, members in self.comms.values() for rank in members)

    def meet(self, rank: int, active: bool) -> None:
        if rank not in self.partners and rank != MPI.COMM_WORLD.rank:
            self.neighbours.add(rank)
            if active:
                self.partners.add(rank)

    def share(self, record: Any) -> dict[int, Any]:
        """Each connected rank's record. A pair of neighbours trades news until one of them knows everything."""
        known = {MPI.COMM_WORLD.rank: (self.neighbours, record)}
        news, trading = dict(known), set(self.neighbours)
        while trading:
            complete = all(neighbours <= known.keys() for neighbours, _ in known.values())
            for rank in trading:
                wire.tell(rank, "news", (news, complete))
            news = {}
            for rank in list(trading):
                theirs, finished = wire.hear(rank, "news")
                news |= {other: entry for other, entry in theirs.items() if other not in known}
                if complete or finished:
                    trading.remove(rank)
            known |= news
        return {rank: record for rank, (_, record) in known.items()}

    def _release(self) -> None:
        self.receives, self.probed = [], []
        if self.locked:
            self.locked = False
            _talking.release()

    def finish(self) -> None:
        if not (self.comms or self.neighbours):
            return
        if self.receives or self.probed:
            what = "a receive is still pending" if self.receives else "a message has been probed and not received"
            raise Error(f"{what} when the function returns", "Complete every receive inside the function.")
        counts = self.share((self.unclaimed, self.claimed))
        lost = {(a, b): n - counts[b][1][a] for a, (sent, _) in sorted(counts.items()) for b, n in sent.items()}
        if any(lost.values()):
            for rank in counts:
                self._discard(rank, lost.get((rank, MPI.COMM_WORLD.rank), 0))
            sender, receiver = next(pair for pair, count in lost.items() if count)
            cause = f"rank {sender} sends active data that rank {receiver} does not receive inside the function"
            raise _everywhere(Error(cause, "Receive it there, or send s2s.stop_gradient(x)."))
        wire.flush(0.05)
        self._release()

    def fail(self, error: BaseException, holders: Any) -> None:
        try:
            if isinstance(error, Error) and error.span is None and holders:
                error.span = Span.of(holders[0])
            if not getattr(error, _TOLD, False):
                self._give_up(error, holders)
        finally:
            self._release()

    def _give_up(self, error: BaseException, holders: tuple[Any, ...]) -> None:
        if not MPI.Is_initialized() or MPI.Is_finalized():
            return
        ranks = self.outer[-1] if self.outer else self
        if not ranks.comms and isinstance(error, Exception):  # the others may be waiting for this rank's first call
            ranks.comms = {id(comm): (comm, _translated(comm)) for comm in about_to_use(holders)}
        if not ranks.comms:
            return
        _everywhere(error)
        reason = f"rank {MPI.COMM_WORLD.rank} has raised {type(error).__name__}: {error}"
        answers = wire.give_up(reason, ranks.everyone(), ranks.sent)
        sent = {rank: answer.sent for rank, answer in answers.items()}
        for rank, count in (sent | {MPI.COMM_WORLD.rank: ranks.sent[MPI.COMM_WORLD.rank]}).items():
            ranks._discard(rank, count - ranks.received[rank])
        ranks.sent, ranks.received = Counter(), Counter()
        wire.part(answers)

    def _discard(self, rank: int, count: int) -> None:
        """Drop what a rank sent in a call that has failed, so that no later receive gets it."""
        for comm, members in self.comms.values():
            while count > 0 and comm and rank in members:
                status = wire.arrived(comm, members.index(rank), MPI.ANY_TAG)
                if status is None:
                    break
                wire.take(comm, status)
                count -= 1

    def counts(self, value: Any, is_loss: bool) -> bool:
        if not self.comms:
            return True
        me, number = MPI.COMM_WORLD.rank, is_real_scalar(value)
        first = max((members for _, members in self.comms.values()), key=len)[0]
        mine = np.asarray(value)[()] if number else None if value is None else trees.describe(value)
        records = self.share((self.partners, first, mine))
        group = _connected(me, {rank: record[0] for rank, record in records.items()})
        values = {rank: records[rank][2] for rank in sorted(group)}
        leader = records[min(group)][1] if records[min(group)][1] in group else min(group)
        if len(group) == 1:
            return value is not None or me == first
        if not is_loss and not any(isinstance(given, np.generic) for given in values.values()):
            return True
        for rank, given in values.items():
            if not isinstance(values[leader], np.generic) or not (given is None or _same(values[leader], given)):
                rank = rank if rank != leader else max(group - {leader})
                raise _everywhere(
                    Error(
                        f"rank {leader} returns {values[leader]}, but rank {rank} returns {values[rank]}",
                        f"The loss is the real number that rank {leader} returns. Reduce it over the ranks, as in "
                        "`return comm.allreduce(local)`. The other ranks return the same number, or None.",
                    )
                )
        return me == leader


def _everywhere(error: Any) -> Any:
    """Mark an error that the other ranks know of."""
    setattr(error, _TOLD, True)
    return error


def _same(a: Any, b: Any) -> bool:
    if isinstance(b, str):
        return False
    rounding = max(np.finfo(x.dtype if x.dtype.kind == "f" else float).eps for x in (a, b))
    return cmath.isclose(a, b, rel_tol=16 * float(rounding)) or (a != a and b != b)


def _connected(start: int, edges: Mapping[int, set[int]]) -> set[int]:
    found, pending = {start}, [start]
    while pending:
        new = edges[pending.pop()] - found
        found |= new
        pending += new
    return found


def _translated(comm: MPI.Comm) -> tuple[int, ...]:
    group, world = comm.Get_group(), MPI.COMM_WORLD.Get_group()
    members = tuple(MPI.Group.Translate_ranks(group, range(group.size), world))
    group.Free()
    world.Free()
    if comm.Is_inter() or MPI.UNDEFINED in members:
        raise Error(
            "this communicator joins two groups, or reaches outside COMM_WORLD",
            "While a derivative is taken, use COMM_WORLD or a communicator made from it by Split or Dup.",
        )
    return members
