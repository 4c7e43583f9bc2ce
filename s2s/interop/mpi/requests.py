"""The methods that wait for, test, or ask after one request or several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from mpi4py import MPI

from s2s.host.level import Level
from s2s.interop.mpi import wire
from s2s.interop.mpi.point_to_point import awaited, complete, inspect, is_ready

Requests = Sequence[MPI.Request]


class Manner(NamedTuple):
    """How `Wait`, `Test`, `Get_status` and their lower-case forms differ."""

    blocking: bool
    completes: bool
    objects: bool

    @classmethod
    def of(cls, name: str) -> Manner:
        completes = name.lower() != "get_status"
        return cls(name.lower() == "wait", completes, completes and name.islower())

    def finish(self, level: Level, request: MPI.Request, status: MPI.Status | None) -> Any:
        return complete(level, request, status, self.objects) if self.completes else inspect(level, request, status)


def _ready(level: Level, requests: Requests, quorum: Any, blocking: bool) -> list[int] | None:
    """The positions of the live requests that are ready, once `any` or `all` are. None if a test finds too few."""
    live = [k for k, request in enumerate(requests) if request]

    def enough() -> bool:
        return not live or quorum([is_ready(level, requests[k]) for k in live])

    (wire.wait if blocking else wire.glance)(enough, awaited(level, [requests[k] for k in live]))
    return [k for k in live if is_ready(level, requests[k])] if enough() else None


def _status(statuses: list[MPI.Status] | None, k: int) -> MPI.Status | None:
    if statuses is None:
        return None
    statuses += [MPI.Status() for _ in range(k + 1 - len(statuses))]
    return statuses[k]


def one(level: Level, how: Manner, request: MPI.Request, status: Any = None) -> Any:
    done = how.blocking or _ready(level, [request], all, False) is not None
    value = how.finish(level, request, status) if done else None
    return done if not how.objects else value if how.blocking else (done, value)


def every(level: Level, how: Manner, requests: Requests, statuses: Any = None) -> Any:
    done = how.blocking or _ready(level, requests, all, False) is not None
    values = [how.finish(level, r, _status(statuses, k)) for k, r in enumerate(requests)] if done else None
    return done if not how.objects else values if how.blocking else (done, values)


def first(level: Level, how: Manner, requests: Requests, status: Any = None) -> Any:
    ready = _ready(level, requests, any, how.blocking)
    index = ready[0] if ready else MPI.UNDEFINED
    value = None if ready is None else how.finish(level, requests[index] if ready else MPI.Request(), status)
    result = (index, *(() if how.blocking else (ready is not None,)), *((value,) if how.objects else ()))
    return result if len(result) > 1 else index


def some(level: Level, how: Manner, requests: Requests, statuses: Any = None) -> Any:
    if not any(requests):
        return (None, None) if how.objects else None
    ready = _ready(level, requests, any, how.blocking) or []
    values = [how.finish(level, requests[k], _status(statuses, n)) for n, k in enumerate(ready)]
    return (ready, values) if how.objects else ready
