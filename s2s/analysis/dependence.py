"""Which elements of an array each iteration of a loop touches.

for i in range(n):
    out[i, j] = a[i - 1] + a[i + 1] + b[k]      out is owned, a is a stencil of reach 2, b is shared
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.lib.stride_tricks import as_strided

from s2s import runtime
from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.analysis.integers import CONSTANT, Integers
from s2s.analysis.rotations import is_rotation, ring_reach
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO
from s2s.ir.nodes import Apply, Call, For, Form, Loop, Stmt, Store, Var
from s2s.ir.walk import assignments, walk

_REPEATING = runtime.stretched, runtime.windows, as_strided


@dataclass(frozen=True)
class Access:
    """A statement's use of memory, traced back through the views that the loop takes."""

    statement: Stmt
    var: Var
    root: Var  # defined outside the loop, unless the trace ended early
    index: tuple[Any, ...]  # for each axis of the root, or None where it is unknown
    writes: bool


def accessed(
    statement: Stmt, var: Var, defined: Mapping[Var, Any], views: Container[Var], writes: bool = False
) -> Access:
    """The statement's use of one of its operands, traced through these `views`."""
    applied, root = ops.applied(statement), var
    index: tuple[Any, ...] = (None,) * getattr(var.type, "ndim", 0)
    if isinstance(statement, Store):
        index = statement.index
    elif applied and applied.op in (ops.LOAD, ops.TAKE):
        index = applied.args[1:]
    while root in views and isinstance(view := defined.get(root), Apply) and view.op.view:
        if view.op.form is Form.SUBSCRIPT:
            index = _through(view, index)
        elif view.op is ops.TRANSPOSE:
            index = index[::-1]
        elif view.op in (ops.PICK_VIEW, ops.FETCH):
            break
        elif view.op is not ops.CONVERT:
            index = (None,) * view.args[0].type.ndim
        root = view.args[0]
    return Access(statement, var, root, index, writes)


class Footprint:
    def __init__(self, loop: Loop, integers: Integers, effects: Effects) -> None:
        self.loop, self.integers = loop, integers
        self.inside = set(assignments([loop]))
        self.accesses: list[Access] = []
        for statement in walk(loop.body):
            effect = effects.of(statement)
            used = references(statement.args) if isinstance(statement, Call) else (*effect.reads, *effect.writes)
            for var in dict.fromkeys(used) if used else ():
                self.accesses.append(accessed(statement, var, integers.defined, self.inside, var in effect.writes))
        self.counters = set[Var]()
        self.twins: dict[Var, Var] = {}  # the counter of a loop that is to be fused with this one
        if isinstance(loop, For):
            chunks = (s for s in loop.body if isinstance(s, For) and self._is_chunk(s, loop.index))
            self.counters = {loop.index, *(chunk.index for chunk in chunks)}

    def grouped(self, key: Any) -> dict[Var, list[Access]]:
        groups = defaultdict(list)
        for access in self.accesses:
            groups[key(access)].append(access)
        return groups

    def apart(self, accesses: list[Access]) -> list[list[Access]]:
        """In groups that share no element, such as those of `u[t]` and of `u[t + 1]` where the loop leaves `t` be."""
        root, groups = accesses[0].root, [accesses]
        if any(access.root is not root for access in accesses) or root in self.inside:
            return groups
        if _may_repeat_elements(root, self.integers.defined):
            return groups
        for axis in range(len(accesses[0].index)):
            groups = [part for group in groups for part in self._rows(group, axis)]
        return groups

    def reach(self, accesses: Iterable[Access], ring: bool = False) -> int | None:
        """How far apart two iterations can be and still touch one element. 0 means owned, None unknown.

        In a `ring`, the first iteration follows the last.
        """
        accesses = list(accesses)
        if len({access.root for access in accesses}) != 1 or accesses[0].root in self.inside:
            return None
        if _may_repeat_elements(accesses[0].root, self.integers.defined):
            return None
        index = accesses[0].index
        if isinstance(self.loop, For) and not self.twins and all(access.index == index for access in accesses):
            if is_rotation(index, self.loop, self.inside, self.integers):
                return 0
        found = [self._reach(accesses, axis) for axis in range(len(index))]
        if ring and isinstance(self.loop, For):
            axes = zip(*(access.index for access in accesses), strict=True)
            found += [ring_reach(atoms, self.loop, self.integers) for atoms in axes]
        return min((reach for reach in found if reach is not None), default=None)

    def _rows(self, accesses: list[Access], axis: int) -> Iterable[list[Access]]:
        rows, bases = defaultdict(list), set()
        for access in accesses:
            if (atom := access.index[axis]) is None or not self.integers.never_negative(atom):
                return [accesses]
            terms, offset = self.integers.split(atom)
            rows[offset].append(access)
            bases.add(frozenset(terms.items()))
        steady = len(bases) == 1 and all(self.inside.isdisjoint(term) for term, _ in bases.pop())
        return rows.values() if steady else [accesses]

    def _is_chunk(self, inner: For, thread: Var) -> bool:
        start = self.integers.defined.get(inner.start)
        return ops.is_op(start, ops.CHUNK_START) and start.args[0] is thread  # type: ignore[union-attr]

    def _reach(self, accesses: list[Access], axis: int) -> int | None:
        forms, offsets = set(), []
        for access in accesses:
            atom = access.index[axis]
            form = atom and self._form(atom)
            if not form:
                return None
            forms.add(form)
            offsets.append(self.integers.polynomial(atom).get(CONSTANT, 0))
        if len(forms) != 1:
            return None
        spread = max(offsets) - min(offsets)
        # A negative index wraps round, so two iterations could meet, unless the primal's own stores rule it out.
        stored = spread == 0 and getattr(self.loop, "parallel", False) and any(_is_plain_store(a) for a in accesses)
        if not stored and not all(self.integers.never_negative(access.index[axis]) for access in accesses):
            return None
        stride = forms.pop()[1]  # type: ignore[index]
        return spread // abs(stride) if isinstance(stride, int) else None if spread else 0

    def _form(self, atom: Any) -> Hashable:
        """(counter, stride, invariant) for `stride * counter + invariant`, or for `m * counter + j` with j < m."""
        terms = self.integers.polynomial(atom)
        if self.twins:
            terms = {frozenset(self.twins.get(var, var) for var in term): k for term, k in terms.items()}
        varying = {term: k for term, k in terms.items() if term & self.inside}
        invariant = frozenset((term, k) for term, k in terms.items() if term and term not in varying)
        leading = [term for term in varying if term & self.counters]
        if len(leading) != 1 or len(leading[0] & self.inside) != 1:
            return None
        (counter,), factor = leading[0] & self.inside, varying.pop(leading[0])
        if len(leading[0]) == 1 and not varying:
            return counter, factor, invariant
        stride = {leading[0] - {counter}: factor}
        inner = [self.integers.loops.get(var) for term in varying for var in term]
        if [*varying.values()] != [1] or len(inner) != 1 or inner[0] is None:
            return None
        fills_a_row = (inner[0].start, inner[0].step, self.integers.polynomial(inner[0].stop)) == (ZERO, ONE, stride)
        return (counter, frozenset(stride.items()), invariant) if fills_a_row else None


def _may_repeat_elements(array: Any, defined: Mapping[Var, Any]) -> bool:
    """Whether it may be a broadcast or a sliding window, where two indices can name one element.

    The front end makes those read-only. Their shadows are not, so those are known by the views that made them.
    """
    while getattr(array.type, "layout", None) == "A":
        view = defined.get(array)
        if not array.type.mutable or (isinstance(view, Apply) and view.op.target in _REPEATING):
            return True
        if not (isinstance(view, Apply) and view.op.view):
            break
        array = view.args[0]
    return False


def _is_plain_store(access: Access) -> bool:
    return isinstance(access.statement, Store) and not access.statement.atomic


def _through(view: Apply, index: tuple[Any, ...]) -> tuple[Any, ...]:
    """The index into the array of an index into its view."""
    operands, given, out = list(view.args[1:]), list(index), []
    for entry in view.op.target:
        if entry == "i":
            out.append(operands.pop(0))
            continue
        position = given.pop(0)
        if entry != "n":
            del operands[: len(entry) - 2]
            out.append(position if entry == "::" else None)
    return (*out, *given)
