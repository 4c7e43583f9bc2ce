"""Which variables may refer to the same memory.

    row = a[i]                  a, row and u are one class
    u = row if c else fresh     fresh is in it too, but its origin tells it from a and row

Classes ignore the order of statements. A variable also has an *origin* where it is sure to lie in one parameter, or in
the latest array from one allocation.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from s2s.analysis.partition import Partition
from s2s.ir.nodes import Apply, Assign, Call, Form, Function, Op, Symbol, Var
from s2s.ir.types import Shelf, is_array, is_number, is_reference
from s2s.ir.walk import variables
from s2s.runtime import TAPE


@dataclass(frozen=True)
class Sharing:
    """What a caller must know of a function's aliases. Positions count the parameters, then the results."""

    groups: frozenset[frozenset[int]] = frozenset()
    new: frozenset[int] = frozenset()  # results that are a whole new array, known by no other name
    flowing: frozenset[int] = frozenset()  # see `Aliases.flows`
    allocating: frozenset[int] = frozenset()  # those that may lead to memory that the call allocates


def references(exprs: Iterable[Any]) -> list[Var]:
    return [var for var in variables(exprs) if is_reference(var.type)]


class Aliases(Partition):
    def __init__(
        self, function: Function, sharing: Mapping[Symbol, Sharing], overlaps: Iterable[Iterable[Var]] | None
    ) -> None:
        super().__init__()
        self.function = function
        self.origin: dict[Var, Var] = {}
        self._moving: list[Var] = []
        self._allocating: list[Var] = []
        params = references(function.params)
        self.origin.update(zip(params, params, strict=True))
        for group in map(list, [params] if overlaps is None else overlaps):
            self.unite(group)
            self.origin.update({param: group[0] for param in group})
        counts = Counter([var for var in function.assigned if is_reference(var.type)])
        for statement in function.nested:
            if type(statement) is Assign:
                value = statement.value
                if statement.target in counts or (type(value) is Apply and value.op.aliases and value.op.writes):
                    self._assign(statement.target, value, counts[statement.target] > 1)
            elif type(statement) is Call:
                self._call(statement, sharing.get(statement.function))
        self.members: dict[Var, list[Var]] = defaultdict(list)
        for var in (*params, *counts):
            self.members[self.find(var)].append(var)
            if counts[var] > 1:
                self.origin.pop(var, None)
        for members in self.members.values():
            if any(isinstance(var.type, Shelf) for var in members):  # what comes off a shelf may be anything put on it
                self._moving.append(members[0])
                self._allocating += [v for v in members if self.origin.pop(v, None) is v and v not in params]
            self._moving += [var for var in members if var.type == TAPE]
        self._flowing = {self.find(var) for var in self._moving}

    def may_alias(self, a: Var, b: Var) -> bool:
        x, y = self.origin.get(a), self.origin.get(b)
        return self.find(a) is self.find(b) and (x is None or y is None or x is y)

    def flows(self, var: Var) -> bool:
        """Whether the buffer behind a name in this class depends on the path that ran.

        Only then must the forward sweep carry shadows along. Any other shadow is made in the reverse sweep.
        """
        return self.find(var) in self._flowing

    def may_be_new(self) -> list[Var]:
        """The variables whose own definition may allocate their memory."""
        own = [var for var, origin in self.origin.items() if var is origin and var not in self.function.params]
        return own + self._allocating

    def sharing(self) -> Sharing:
        function = self.function
        places: dict[Var, set[int]] = defaultdict(set)
        atoms = (*function.params, *function.results)
        for position, atom in enumerate(atoms):
            if isinstance(atom, Var) and is_reference(atom.type):
                places[self.find(atom)].add(position)
        new, flowing = set(), set()
        for root, positions in places.items():
            last = max(positions)
            returned = last >= len(function.params)
            if (
                returned
                and len(positions) == 1
                and self.origin.get(atoms[last]) is atoms[last]
                and not self.flows(root)
            ):
                new.add(last)
            elif returned or self.flows(root):
                flowing |= positions
        groups = frozenset(frozenset(group) for group in places.values() if len(group) > 1)
        allocating = {k for root in set(map(self.find, self.may_be_new())) for k in places.get(root, ())}
        return Sharing(groups, frozenset(new), frozenset(flowing), frozenset(allocating))

    def _assign(self, target: Var, value: Any, is_cell: bool) -> None:
        holds = is_reference(target.type)
        op = value.op if isinstance(value, Apply) else None
        sources = references((value,))
        if op is None or op.view:
            self.unite([*sources, target])
            if len(sources) == 1 and sources[0] in self.origin and not is_cell:
                self.origin[target] = self.origin[sources[0]]
            if is_cell:
                self._moving.append(target)
        elif op.aliases:
            if op.writes and not all(is_array(var.type) for var in sources):  # a container takes what it is given
                self.unite(sources)
            related = [var for var in sources if _could_view(target, var, op)] if holds else []
            self.unite([*related, target])
            if related:
                self._allocating.append(target)
            else:
                self.origin[target] = target
        else:
            self.origin[target] = target

    def _call(self, call: Call, callee: Sharing | None) -> None:
        atoms = (*call.args, *call.targets)
        if callee is None:
            self.unite(references(atoms))
            return
        for group in callee.groups:
            self.unite(references(atoms[position] for position in sorted(group)))
        self.origin.update({atoms[position]: atoms[position] for position in callee.new})
        self._moving += references(atoms[position] for position in callee.flowing)
        self._allocating += references(atoms[position] for position in callee.allocating)


def _could_view(result: Var, argument: Var, op: Op) -> bool:
    """Whether an operation that we know nothing of could give a view of this argument."""
    kinds = [var.type.dtype for var in (result, argument) if is_array(var.type) and is_number(var.type.dtype)]
    return op.form is not Form.CALL or op.target is np.frombuffer or len(kinds) < 2 or kinds[0] is kinds[1]
