"""Whole arrays as the reduction variables of a parallel loop. As in Numba, each thread gets one of its own.

for i in prange(n):          parts = np.zeros((threads, *field.shape))
    field += f(i)      =>    for i in prange(n):
                                 parts[get_thread_id()] += f(i)
                             for k in range(threads):
                                 field += parts[k]
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import gast

from s2s.frontend import elementwise, indexing
from s2s.frontend.context import Lowerer
from s2s.frontend.values import is_array_like
from s2s.ir import ops
from s2s.ir.builder import number
from s2s.ir.types import INT, array_type

_COMBINE = {gast.Add: operator.add, gast.Sub: operator.add, gast.Mult: operator.mul, gast.Div: operator.mul}


@contextlib.contextmanager
def array_reductions(cx: Lowerer, loop: Any) -> Iterator[Callable[[], None]]:
    """Surround the lowering of a parallel loop. The function that it gives must run at the start of the body."""
    found = _find(cx, loop)
    arrays = {name: cx.frame.names[name] for name in found}
    threads = cx.apply(ops.THREAD_COUNT, (), INT, "threads") if found else None
    parts = {}
    for name, array in arrays.items():
        kind = array_type(array.type.dtype, array.type.ndim + 1)
        parts[name] = cx.new_array(ops.ZEROS, kind, (threads, *cx.shape(array)))  # type: ignore[arg-type]
        if found[name] is operator.mul:
            elementwise.update(cx, parts[name], number(1, kind.dtype))

    def enter() -> None:
        for name in found:
            cx.frame.names[name] = indexing.view(cx, parts[name], [cx.apply(ops.THREAD_ID, (), INT, "thread")])

    for name in found:
        del cx.frame.names[name]
    yield enter
    for name, array in arrays.items():
        with cx.loop(threads, "thread") as thread:  # type: ignore[arg-type]
            elementwise.update(cx, array, indexing.view(cx, parts[name], [thread]), found[name])
        cx.frame.names[name] = array


def _find(cx: Lowerer, loop: Any) -> dict[str, Any]:
    """The arrays from outside that the body uses only to update them in place, each with its operator."""
    nodes = [node for statement in loop.body for node in gast.walk(statement)]
    updates = [n for n in nodes if isinstance(n, gast.AugAssign) and isinstance(n.target, gast.Name)]
    in_place = {id(update.target) for update in updates}
    rebound = {
        n.id for n in nodes if isinstance(n, gast.Name) and isinstance(n.ctx, gast.Store) and id(n) not in in_place
    }
    found: dict[str, Any] = {}
    for update in updates:
        name, combine = update.target.id, _COMBINE.get(type(update.op))
        if name not in rebound and is_array_like(cx.frame.names.get(name)):
            if combine is None or found.setdefault(name, combine) is not combine:
                cx.refuse(f"the updates of `{name}` in this parallel loop are no reduction", "Use range, not prange.")
    return found
