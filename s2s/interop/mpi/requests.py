"""The methods that wait for, or test, one request or several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mpi4py import MPI

from s2s.host.level import Level
from s2s.interop.mpi import wire
from s2s.interop.mpi.point_to_point import awaited, complete, is_ready

Requests = Sequence[MPI.Request]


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


def one(level: Level, blocking: bool, objects: bool, request: MPI.Request, status: Any = None) -> Any:
    done = blocking or _ready(level, [request], all, False) is not None
    value = complete(level, request, status, objects) if done else None
    return done if not objects else value if blocking else (done, value)


def every(level: Level, blocking: bool, objects: bool, requests: Requests, statuses: Any = None) -> Any:
    done = blocking or _ready(level, requests, all, False) is not None
    values = [complete(level, r, _status(statuses, k), objects) for k, r in enumerate(requests)] if done else None
    return done if not objects else values if blocking else (done, values)


def first(level: Level, blocking: bool, objects: bool, requests: Requests, status: Any = None) -> Any:
    ready = _ready(level, requests, any, blocking)
    index = ready[0] if ready else MPI.UNDEFINED
    value = complete(level, requests[index], status, objects) if ready else None
    result = (index, *(() if blocking else (ready is not None,)), *((value,) if objects else ()))
    return result if len(result) > 1 else index


def some(level: Level, blocking: bool, objects: bool, requests: Requests, statuses: Any = None) -> Any:
    if not any(requests):
        return (None, None) if objects else None
    ready = _ready(level, requests, any, blocking) or []
    values = [complete(level, requests[k], _status(statuses, n), objects) for n, k in enumerate(ready)]
    return (ready, values) if objects else ready
