"""What the analyses say about a function whose tangent is wanted: what is active, and which tangents are finite."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from s2s.analysis.activity import Activity, Flow, refuse_opaque
from s2s.analysis.effects import Effects
from s2s.differentiate.statements import has_tangent
from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Assign, Call, Function, Symbol, Var
from s2s.ir.types import Type, is_array, is_float, is_reference, shadow_type
from s2s.ir.walk import walk
from s2s.rules.operations import partials, rule_for

MIRRORED = (ops.TAKE, ops.FILL, *ops.ON_TAPES)
"""Operations of adjoint code. Each is linear in the memory that it is given first, so it is its own tangent."""
_GUARDS = (ops.SCALE, ops.PRODUCT)


class TangentFacts:
    def __init__(
        self,
        function: Function,
        active: Collection[int],
        effects: Effects,
        flows: Mapping[Symbol, Flow],
        directions: int,
        finite: bool,
    ) -> None:
        self.function, self.effects, self.directions = function, effects, directions
        inputs, outputs = (
            [atom for k, atom in enumerate(side, start) if k in active and isinstance(atom, Var)]
            for side, start in ((function.params, 0), (function.results, len(function.params)))
        )
        self.activity = Activity(function, effects.apart(function), flows, inputs, outputs)
        refuse_opaque(function, self.activity, MIRRORED)
        self._given = set(inputs)
        self._tangents: dict[tuple[Var, int], Var] = {}
        suspects = list(self._singular())
        if suspects or not finite:  # a write to one parameter may show through another
            suspects += [var for var in inputs if not finite or is_reference(var.type)]
        self._unbounded = self.activity.downstream(suspects)

    def active(self, atom: Any) -> bool:
        return atom in self.activity and has_tangent(atom.type)

    def d(self, atom: Any, direction: int, kind: Type = None) -> Any:
        """A tangent or a shadow. That of an inactive number is zero, of type `kind` if one is given."""
        if not self.active(atom) and atom not in self._given and not is_reference(atom.type):
            return number(0, kind or atom.type)
        if (atom, direction) not in self._tangents:
            own = atom.name or ("array" if is_array(atom.type) else "")
            name = f"d{direction if self.directions > 1 else ''}_{own}"
            shadow = shadow_type(atom.type) if is_array(atom.type) else atom.type
            self._tangents[atom, direction] = Var(name, shadow, atom.temporary)
        return self._tangents[atom, direction]

    def is_finite(self, var: Var) -> bool:
        """Whether the tangent is finite wherever the primal is: no singular point lies upstream."""
        return not self._unbounded(var)

    def _singular(self) -> Iterator[Var]:
        for statement in walk(self.function.body):
            applied = ops.applied(statement)
            if isinstance(statement, Call):
                yield from filter(self.active, (*statement.targets, *self.effects.of(statement).writes))
            elif isinstance(statement, Assign) and applied and rule_for(applied):
                target, wanted = statement.target, list(map(self.active, applied.args))
                if self.active(target) and is_float(target.type):
                    if any(product in _GUARDS for _, product, _ in partials(Builder(), target, applied, wanted)):
                        yield target
