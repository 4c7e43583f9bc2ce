"""The tangent of whole functions: each statement is followed by its own, and nothing is saved.

    y = a[i] * x                  y = a[i] * x;  d_y = d_a[i] * x + d_x * a[i]
    out[i] = y          =>        out[i] = y;    d_out[i] = d_y
    push(tape, y)                 push(tape, y); push(d_tape, d_y)

A tangent function takes the parameters, then for each direction the tangents of the active ones. It gives the results
and their tangents likewise. The directions share the primal and its partials.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from s2s.analysis import activity
from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.differentiate.custom import tangent_by_rule
from s2s.differentiate.statements import has_tangent, new_shadow
from s2s.differentiate.tangent_facts import MIRRORED, TangentFacts
from s2s.differentiate.tangent_scalars import scalar_tangents
from s2s.errors import Error
from s2s.ir import ops
from s2s.ir.builder import Builder, type_constant
from s2s.ir.nodes import Apply, Assign, Block, Call, Const, Function, Program, Site, Stmt, Store, Symbol, Var
from s2s.ir.types import is_float
from s2s.ir.walk import COMPOUND, map_blocks

_SAME_ON_SHADOWS = (ops.LOAD, ops.EMPTY, ops.ZEROS, ops.UNDEFINED, *MIRRORED)


@dataclass(frozen=True)
class TangentRequest:
    function: Symbol
    active: frozenset[int]  # positions among the parameters and then the results
    finite: bool = False  # whether the tangents that come in are known to be finite


class Tangents:
    """Differentiates the functions of a program in normal form. `functions` grows by what it generates."""

    def __init__(self, program: Program, directions: int = 1) -> None:
        self.functions, self.directions = dict(program), directions
        self.effects = Effects(program)
        self.flows = activity.flows(self.effects)
        self.differentiated: set[Symbol] = set()
        self._done: dict[TangentRequest, Symbol] = {}

    def reached(self, symbol: Symbol, inputs: Collection[int], overlaps: Collection[frozenset[int]]) -> frozenset[int]:
        """The positions that need a tangent if the `inputs` have one."""
        function = self.functions[symbol]
        atoms = (*function.params, *function.results)
        return frozenset(k for k in self.varied(symbol, inputs, overlaps) if has_tangent(atoms[k].type))

    def varied(self, symbol: Symbol, inputs: Collection[int], overlaps: Collection[frozenset[int]]) -> set[int]:
        """The positions that may come to depend on the `inputs`, whether or not they can have a tangent."""
        return activity.reached(self.flows[symbol], inputs, (*overlaps, *self.effects.sharing[symbol].groups))

    def tangent(self, request: TangentRequest) -> Symbol:
        if request not in self._done and self.functions[request.function].rule is not None:
            found = tangent_by_rule(self.functions, self.effects, request.function, request.active, self.directions)
            self._done[request] = found
        if request not in self._done:
            self.differentiated.add(request.function)
            symbol = self._done[request] = Symbol(f"{request.function.name}_tangent")
            self.functions[symbol] = _Carrier(self, request).function()
        return self._done[request]


class _Carrier:
    """Carries the tangents through one function."""

    def __init__(self, tangents: Tangents, request: TangentRequest) -> None:
        self.tangents, self.request, self.directions = tangents, request, range(tangents.directions)
        self.primal = tangents.functions[request.function]
        self.facts = TangentFacts(
            self.primal, request.active, tangents.effects, tangents.flows, tangents.directions, request.finite
        )

    def function(self) -> Function:
        primal, d = self.primal, self.facts.d
        given, returned = _split(primal.params, primal.results, self.request.active)
        groups = [frozenset(references(primal.params))] if primal.overlaps is None else primal.overlaps
        mirrors = [frozenset(d(var, k) for var in given if var in group) for group in groups for k in self.directions]
        return Function(
            (*primal.params, *self._all(given)),
            self._block(primal.body),
            (*primal.results, *self._all(returned)),
            primal.at,
            tuple(group for group in (*groups, *mirrors) if len(group) > 1),
            primal.boundscheck,
        )

    def _all(self, atoms: Sequence[Any]) -> list[Any]:
        return [self.facts.d(atom, k) for k in self.directions for atom in atoms]

    def _block(self, block: Block) -> Block:
        b = Builder()
        for statement in block:
            b.at = Site(statement.at.span, derived=True, loose=True, fastmath=statement.at.fastmath)
            if isinstance(statement, COMPOUND):
                b.add(map_blocks(statement, self._block))
            elif isinstance(statement, Call):
                b.add(self._call(statement))
            elif ops.applied(statement) is None:  # first, so that `d_x[i] *= 2 * x[i]` can stand before `x[i] *= x[i]`
                self._follow(statement, b)
                b.add(statement)
            else:
                b.add(statement)
                self._follow(statement, b)
        return tuple(b.statements)

    def _follow(self, statement: Stmt, b: Builder) -> None:
        active, d = self.facts.active, self.facts.d
        if isinstance(statement, Store) and active(statement.array):
            if active(statement.value) or not statement.add:
                for k in self.directions:
                    value = d(statement.value, k, statement.array.type.dtype)
                    b.store(d(statement.array, k), statement.index, value, statement.add, statement.atomic)
        elif isinstance(statement, Assign):
            target, value = statement.target, statement.value
            if ops.is_op(value, *MIRRORED) and value.op not in ops.ALLOCATIONS:
                if active(value.args[0]):
                    self._mirror(target, value, b)
            elif active(target):
                self._define(target, value, b)

    def _define(self, target: Var, value: Any, b: Builder) -> None:
        d = self.facts.d
        if not isinstance(value, Apply):
            for k in self.directions:
                b.assign(d(target, k), d(value, k))
        elif value.op.view or value.op in _SAME_ON_SHADOWS:
            self._mirror(target, value, b)
        elif is_float(target.type):
            scalar_tangents(b, target, value, self.facts)
        else:
            for k in self.directions:
                new_shadow(b, target, d(target, k))

    def _mirror(self, target: Var, value: Apply, b: Builder) -> None:
        """The same operation on the shadows. A shadow tape holds a tangent for each entry that could have one."""
        facts, op = self.facts, value.op
        if op in (ops.PUSH, ops.POP) and not has_tangent(value.args[1].value):
            return
        for k in self.directions:
            result = facts.d(target, k) if facts.active(target) else target.fresh()
            args = [facts.d(arg, k) if has_tangent(arg.type) else arg for arg in value.args]
            if op is ops.FILL:
                args[1] = facts.d(value.args[1], k, value.args[0].type.dtype)
            elif op in (ops.PUSH, ops.POP):
                args[1] = type_constant(args[2].type if op is ops.PUSH else result.type)
            else:
                own = type_constant(target.type)
                args = [type_constant(result.type) if isinstance(a, Const) and a == own else a for a in args]
            b.assign(result, Apply(op, tuple(args)))

    def _call(self, call: Call) -> Call:
        facts, atoms = self.facts, (*call.args, *call.targets)
        exposed = facts.activity.exposed_by(call, self.tangents.flows[call.function])
        if not exposed and not any(map(facts.active, (*call.targets, *self.tangents.effects.of(call).writes))):
            return call
        wanted = frozenset(
            k for k, a in enumerate(atoms) if a in facts.activity or exposed and facts.activity.varies(a)
        )
        finite = all(facts.is_finite(arg) for arg in call.args if facts.active(arg))
        try:
            symbol = self.tangents.tangent(TangentRequest(call.function, wanted, finite))
        except Error as error:
            raise error.called_from(call.at.span) from None
        given, returned = _split(call.args, call.targets, wanted)
        return Call((*call.targets, *self._all(returned)), symbol, (*call.args, *self._all(given)), call.at)


def _split(params: Sequence[Any], results: Sequence[Any], active: Collection[int]) -> tuple[list[Any], list[Any]]:
    """The parameters and the results that have tangents."""
    given, returned = (
        [atom for k, atom in enumerate(side, start) if k in active and has_tangent(atom.type)]
        for side, start in ((params, 0), (results, len(params)))
    )
    return given, returned
