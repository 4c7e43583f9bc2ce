"""The functions of `heapq`."""

from __future__ import annotations

import heapq
from typing import Any

from s2s.rules.arrays.registry import inlined


def _heap_push(heap: Any, item: Any) -> None:
    at = len(heap)
    heap.append(item)
    while at > 0 and item < heap._get((at - 1) >> 1):
        heap._set(at, heap._get((at - 1) >> 1))
        at = (at - 1) >> 1
    heap._set(at, item)


@inlined
def _sift(heap: Any, top: int) -> None:
    """As in `heapq`: down to a leaf along the smaller children, and then up again."""
    count, at, item = len(heap), top, heap._get(top)
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count and not heap._get(child) < heap._get(child + 1):
            child += 1
        heap._set(at, heap._get(child))
        at = child
    while at > top and item < heap._get((at - 1) >> 1):
        heap._set(at, heap._get((at - 1) >> 1))
        at = (at - 1) >> 1
    heap._set(at, item)


def _heap_pop(heap: Any) -> Any:
    least = heap.pop()
    if len(heap) > 0:
        last, least = least, heap._get(0)
        heap._set(0, last)
        _sift(heap, 0)
    return least


def _heap_replace(heap: Any, item: Any) -> Any:
    least = heap[0]
    heap._set(0, item)
    _sift(heap, 0)
    return least


def _heap_push_pop(heap: Any, item: Any) -> Any:
    return heapq.heapreplace(heap, item) if len(heap) > 0 and heap._get(0) < item else item


def _smallest(n: int, iterable: Any) -> Any:
    return sorted(iterable)[: max(n, 0)]


def _largest(n: int, iterable: Any) -> Any:
    return sorted(iterable, reverse=True)[: max(n, 0)]


def _heapify(heap: Any) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sift(heap, top)


FUNCTIONS: dict[Any, Any] = {
    heapq.heappush: _heap_push, heapq.heappop: _heap_pop, heapq.heapify: _heapify, heapq.heapreplace: _heap_replace,
    heapq.heappushpop: _heap_push_pop,
}  # fmt: skip
RANKINGS: dict[Any, Any] = {heapq.nsmallest: _smallest, heapq.nlargest: _largest}  # these take the list second
