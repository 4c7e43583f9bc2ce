"""Saves a copy of an array that a stencil reads, where that is smaller than what each iteration would save.

    for i in range(1, n - 1):                       u_copy = u.copy()
        new[i] = u[i - 1] * u[i] * u[i + 1]   =>    ...
    u[:] = new                                      d_u[i] += d_new[i] * u_copy[i - 1] * u_copy[i + 1]

Only the reverse sweep reads the copy, so it needs no shadow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from s2s.analysis.integers import CONSTANT
from s2s.differentiate.facts import Facts
from s2s.differentiate.recover import bytes_of
from s2s.differentiate.statements import Woven
from s2s.ir import ops
from s2s.ir.builder import ONE, constant
from s2s.ir.nodes import Apply, Assign, Call, Const, For, Loop, Save, Site, Stmt, Var, While
from s2s.ir.types import array_type, is_numeric_array, size_in_bytes
from s2s.ir.walk import blocks, rewrite, walk

Loads = dict[Var, list[Any]]
"""For each array, the statements that load from it."""

_UNKNOWN_TRIPS = 8
_WORTHWHILE = 0.7  # of the bytes, since a copy costs a pass of its own and the reverse recomputes more


def copyable(loop: For, facts: Facts) -> Loads:
    """The arrays that the nest goes through from end to end and leaves alone, and that are overwritten later."""
    footprint, loads = facts.footprint(loop), defaultdict(list)
    if any(isinstance(access.statement, Call) for access in footprint.accesses):
        return {}
    for access in footprint.accesses:
        array = access.var
        if ops.is_op(ops.applied(access.statement), ops.LOAD) and array not in footprint.inside:
            if is_numeric_array(array.type) and array.type.layout != "A" and array.type.mutable:
                loads[array].append(access.statement)
    written = [access.var for access in footprint.accesses if access.writes]
    return {
        array: own
        for array, own in loads.items()
        if _covers(own, loop, facts)
        and any(facts.overwrites.after(load, array) for load in own)
        and not any(facts.aliases.may_alias(array, var) for var in written)
    }


def may_gain(woven: Woven, loads: Loads) -> bool:
    return any(_element(array) <= _WORTHWHILE * _saved_bytes(woven.forward, array.type.ndim) for array in loads)


def with_copies(loop: For, without: Woven, woven: Woven, loads: Loads, facts: Facts) -> Woven | None:
    """From the loop as it is `woven` when the `loads` count as repeatable. None if it saves no less than `without`."""
    again = {s.value.args[0] for s in walk(woven.reverse) if isinstance(s, Assign) and ops.is_op(s.value, ops.LOAD)}
    copies = {array: _holder(array) for array in loads if array in again}
    depth = max((array.type.ndim for array in copies), default=0)
    size = sum(_element(array) for array in copies if array.type.ndim == depth) + _saved_bytes(woven.forward, depth)
    if not copies or size > _WORTHWHILE * _saved_bytes(without.forward, depth):
        return None
    made = []
    for array, copy in copies.items():
        write: Any = next(filter(None, (facts.overwrites.after(load, array) for load in loads[array])))
        at = Site(
            loop.at.span, note=f"line {write.span.line} overwrites it" if write.span else "it is overwritten later"
        )
        made.append(Assign(copy, Apply(ops.COPY, (array, constant(loop.parallel))), at))
        facts.overwrites.stands_before(made[-1], loop)

    def from_copy(statement: Any) -> list[Stmt] | None:
        applied = ops.applied(statement)
        if applied is None or applied.op is not ops.LOAD or applied.args[0] not in copies:
            return None
        return [replace(statement, value=Apply(ops.LOAD, (copies[applied.args[0]], *applied.args[1:])))]

    return Woven((*made, *woven.forward), rewrite(woven.reverse, from_copy))


def _holder(array: Var) -> Var:
    return Var(f"{array.name}_copy", array_type(array.type.dtype, array.type.ndim, array.type.layout), temporary=True)


def _element(array: Var) -> int:
    return size_in_bytes(array.type.dtype)


def _covers(loads: list[Any], loop: For, facts: Facts) -> bool:
    """Whether each axis is gone through by a loop of the nest, this one among them, or by the constants from 0 up."""
    inside, counters = facts.footprint(loop).inside, set[Var]()
    for indices in zip(*(load.value.args[1:] for load in loads), strict=True):
        if all(isinstance(index, Const) for index in indices):
            fields = {index.value for index in indices}
            if len(fields) > 1 and fields == set(range(len(fields))):
                continue
        terms = (facts.integers.polynomial(index) for index in indices)
        moving = (next(iter(t)) for term in terms if len(own := term.keys() - {CONSTANT}) == 1 for t in own)
        whole = (var for var in moving if var in inside - counters and _is_whole(facts.integers.loops.get(var), facts))
        if (counter := next(whole, None)) is None:
            return False
        counters.add(counter)
    return loop.index in counters


def _is_whole(loop: For | None, facts: Facts) -> bool:
    """Whether it runs from a constant to what seems the size of an array."""
    if loop is None or loop.proceed is not None or loop.step != ONE or not isinstance(loop.start, Const):
        return False
    sizes = (var for term in facts.integers.polynomial(loop.stop) for var in term)
    defined, extents = facts.integers.defined, (ops.EXTENT, ops.COMMON_EXTENT)
    return all(var in facts.function.params or ops.is_op(defined.get(var), *extents) for var in sizes)


def _saved_bytes(block: Iterable[Stmt], depth: int) -> float:
    """For each iteration of the loops at this depth."""
    total = 0.0
    for statement in block:
        if isinstance(statement, Save) and depth <= 0:
            total += bytes_of([statement.value])
        elif isinstance(statement, (For, While)):
            total += _saved_bytes(statement.body, depth - 1) * (_trips(statement) if depth <= 0 else 1)
        else:
            total += max((_saved_bytes(inner, depth) for inner in blocks(statement)), default=0)
    return total


def _trips(loop: Loop) -> int:
    known = isinstance(loop, For) and isinstance(loop.start, Const) and isinstance(loop.stop, Const)
    return abs(loop.stop.value - loop.start.value) if known else _UNKNOWN_TRIPS  # type: ignore[union-attr]
