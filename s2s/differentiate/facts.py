"""What is asked of a function's adjoint, and all that the analyses say about it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from s2s.analysis import accumulators
from s2s.analysis.activity import Activity, Flow, refuse_opaque
from s2s.analysis.aliases import Aliases, references
from s2s.analysis.dependence import Footprint
from s2s.analysis.distinct import Distinct
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.analysis.overwrites import Overwrites
from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.nodes import Assign, Call, For, Function, Loop, Stmt, Store, Symbol, Var
from s2s.ir.types import is_array, is_float, is_numeric_array, is_reference, shadow_type
from s2s.ir.walk import assignments, targets, walk
from s2s.runtime import TAPE

Positions = frozenset[int]
"""Places in a function's signature, counting the parameters and then the results."""


@dataclass(frozen=True)
class Request:
    function: Symbol
    active: Positions
    overlaps: frozenset[Positions] = frozenset()  # parameters that may share memory
    overwritten: Positions = frozenset()  # memory that may change between the two sweeps
    contended: Positions = frozenset()  # shadows that other threads may update during the reverse sweep


class Facts:
    def __init__(self, request: Request, effects: Effects, flows: Mapping[Symbol, Flow]) -> None:
        self.request, self.effects, self.flows = request, effects, flows
        self.function: Function = effects.program[request.function]
        function, count = self.function, len(self.function.params)
        self.signature: tuple[Any, ...] = (*function.params, *function.results)
        groups = [self.at(group) for group in request.overlaps]
        self.aliases = Aliases(function, effects.sharing, groups) if groups else effects.apart(function)
        inputs, outputs = (self.at({k for k in request.active if (k < count) is side}) for side in (True, False))
        self.activity = Activity(function, self.aliases, flows, inputs, outputs)
        refuse_opaque(function, self.activity, (ops.TAKE, *ops.ON_TAPES))
        self.overwrites = Overwrites(function, self.aliases, effects, self.at(request.overwritten))
        self.counts: Counter[Var] = assignments(function.body)
        self.cells = {var for var, times in self.counts.items() if times > 1}
        self.adjoints: set[Var] = set()
        self.primal_of: dict[Var, Var] = {}
        self._derived: dict[Var, Var] = {}
        self._footprints: dict[Loop, Footprint] = {}
        apart = effects.apart(function)
        self._carried_by_caller = {apart.find(var) for var in self.at(effects.sharing[request.function].flowing)}
        self._contended = {self.aliases.find(var) for var in self.at(request.contended)}
        self._contended_in: dict[Stmt, set[Var]] = {}
        for loop in walk(function.body):
            if isinstance(loop, For) and loop.parallel:
                self._contended_in.update(dict.fromkeys(walk(loop.body), self._unowned(loop)))

    def at(self, positions: Any) -> list[Var]:
        return [self.signature[k] for k in sorted(positions) if isinstance(self.signature[k], Var)]

    def active(self, atom: Any) -> bool:
        """Whether the atom has an adjoint or a shadow."""
        return atom in self.activity and (is_float(atom.type) or is_numeric_array(atom.type) or atom.type == TAPE)

    def d(self, var: Var) -> Var:
        """The adjoint of a scalar, or the shadow of an array."""
        if var not in self._derived:
            kind = shadow_type(var.type) if is_array(var.type) else var.type
            derived = self._derived[var] = Var(f"d_{var.name}", kind, var.temporary)
            if is_reference(kind):
                self.primal_of[derived] = var
            else:
                self.adjoints.add(derived)
            if var in self.cells:
                self.cells.add(derived)
        return self._derived[var]

    def travels_forward(self, array: Var) -> bool:
        """Whether the forward sweep makes and passes on this array's shadow. See `Aliases.flows`."""
        apart = self.effects.apart(self.function)
        return apart.flows(array) or apart.find(array) in self._carried_by_caller

    def contended(self, statement: Stmt, array: Var) -> bool:
        root = self.aliases.find(array)
        return root in self._contended or root in self._contended_in.get(statement, ())

    def differentiates(self, call: Call) -> bool:
        touched = (*call.targets, *self.effects.of(call).writes)
        return any(map(self.active, touched)) or self.activity.exposed_by(call, self.flows[call.function])

    def request_for(self, call: Call) -> Request:
        atoms, callee = (*call.args, *call.targets), self.effects.behaviour[call.function]
        exposed = self.activity.exposed_by(call, self.flows[call.function])
        active = {
            k for k, atom in enumerate(atoms) if atom in self.activity or (exposed and self.activity.varies(atom))
        }
        memory: dict[int, Any] = {k: atom for k, atom in enumerate(atoms) if references([atom])}
        overlaps: list[set[int]] = []
        for k in (k for k in memory if k < len(call.args)):
            meets = [group for group in overlaps if any(self.distinct.may_alias(memory[k], memory[j]) for j in group)]
            overlaps = [group for group in overlaps if group not in meets] + [{k}.union(*meets)]
        visible = [k for k in memory if k in callee.reads or k >= len(call.args)]
        return Request(
            call.function,
            frozenset(active),
            frozenset(frozenset(group) for group in overlaps if len(group) > 1),
            frozenset(k for k in visible if self.overwrites.after(call, memory[k])),
            frozenset(k for k in memory if k in active and self.contended(call, memory[k])),
        )

    @cached_property
    def last_changes(self) -> dict[Var, Span | None]:
        """For each cell, the line that computes the last value that it is given."""
        lines: dict[Var, Span | None] = {}
        for s in walk(self.function.body):
            copied = s.value if isinstance(s, Assign) and isinstance(s.value, Var) else None
            lines.update({var: lines.get(copied, s.at.span) if copied else s.at.span for var in targets(s)})
        return lines

    @cached_property
    def first_values(self) -> dict[Var, Any]:
        """For each cell of a loop, what it holds when the loop starts."""
        return {s.target: s.value for s in self.function.nested[::-1] if type(s) is Assign and s.target in self.cells}

    @cached_property
    def may_be_new(self) -> set[Var]:
        return set(self.aliases.may_be_new())

    @cached_property
    def distinct(self) -> Distinct:
        return Distinct(self.function, self.aliases)

    @cached_property
    def integers(self) -> Integers:
        return Integers(self.function.body)

    def footprint(self, loop: Loop) -> Footprint:
        if loop not in self._footprints:
            self._footprints[loop] = Footprint(loop, self.integers, self.effects)
        return self._footprints[loop]

    def is_local(self, memory: Var, loop: Loop) -> bool:
        """Whether every buffer that this name may refer to is made within one iteration of the loop."""
        return self.footprint(loop).inside.issuperset(self.aliases.members[self.aliases.find(memory)])

    def independent(self, loop: Loop) -> bool:
        """Whether the reverses of the iterations may run in any order."""
        for cell, kind in accumulators.carried(loop, self.counts).items():
            if cell in self.activity and not (kind and kind.is_sum) or is_reference(cell.type) and self.active(cell):
                return False
        if isinstance(loop, For) and loop.parallel:
            return True
        footprint = self.footprint(loop)
        for root, accesses in footprint.grouped(lambda access: self.aliases.find(access.var)).items():
            if any(a.writes and a.var in self.activity for a in accesses) and not self.is_local(root, loop):
                for group in footprint.apart(accesses):
                    only_adds = all(isinstance(access.statement, Store) and access.statement.add for access in group)
                    if not only_adds and any(access.writes for access in group) and footprint.reach(group) != 0:
                        return False
        return True

    def _unowned(self, loop: For) -> set[Var]:
        footprint = self.footprint(loop)
        groups = footprint.grouped(lambda access: self.aliases.find(access.var))
        return {root for root, found in groups.items() if not self.is_local(root, loop) and footprint.reach(found) != 0}
