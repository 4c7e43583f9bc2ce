"""Finds what may stay out of the way of vectors in a sweep that updates a row in place, and in its reverse.

for j in range(n):                          for j in reversed(range(n)):
    v[j] = p * v[j + 1] + q * v[j]              a = d_v[j]; d_v[j] = q * a
                                                d_v[j + 1] += p * a

On the left, a whole vector is loaded before it is stored, so `v[j + 1]` is still the old one. On the right, no
iteration sees the addition, which can wait until the owner of the element is done. Then the loop can run forwards.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.dependence import Access, Footprint
from s2s.analysis.interleaving import only_adds
from s2s.backends.cpu.lanes.stencils import Row
from s2s.ir import ops
from s2s.ir.builder import ONE, number
from s2s.ir.nodes import For, Store
from s2s.runtime.vector_type import LANES


def owned_part(group: list[Access], loop: For, footprint: Footprint) -> tuple[list[Access], Row] | None:
    """The accesses to an iteration's own element, and the additions that must wait. None if there is more to it."""
    offsets = _offsets(group, loop, footprint)
    if offsets is None:
        return None
    low = min(offsets.values())
    own, ahead = ([access for access in group if (offsets[access] > low) is side] for side in (False, True))
    first = next((access for access in own if access.statement in loop.body), None)
    if first is None or max(offsets.values()) - low > LANES or not all(a.statement in loop.body for a in ahead):
        return None
    if not loop.backwards:  # the accesses are in the order of the statements
        before = group[: next(k for k, access in enumerate(group) if access.writes)]
        return (own, {}) if all(access in before for access in ahead) else None
    if not ahead or not only_adds(ahead):
        return None
    row: Any = {access.statement: offsets[access] for access in ahead}
    last = own[-1].statement
    if not (isinstance(last, Store) and last in loop.body and last.at.derived):  # else they join that store
        last = replace(next(iter(row)), index=first.index, value=number(0, first.root.type.dtype))
    return own, {last: low, **row}


def _offsets(group: list[Access], loop: For, footprint: Footprint) -> dict[Access, int] | None:
    """Each one's distance from the counter, if they are all loads and stores in one row."""
    if loop.step != ONE or footprint.reach(group) is None:
        return None
    offsets, rows = {}, set()
    for access in group:
        plain = isinstance(access.statement, Store) or ops.is_op(ops.applied(access.statement), ops.LOAD)
        moving = [atom for atom in access.index if atom in footprint.inside]
        if not plain or access.var is not access.root or len(moving) != 1:
            return None
        offset = footprint.integers.offset(moving[0], loop.index)
        if offset is None or not footprint.integers.never_negative(moving[0]):
            return None
        offsets[access] = offset
        rows.add(tuple(None if atom is moving[0] else atom for atom in access.index))
    return offsets if len(rows) == 1 else None
