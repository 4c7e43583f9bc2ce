"""Which lines are active, and where the dependence on an argument ends.

k = int(x)            ends: `x` becomes an integer here
return y * table[k]   active
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from s2s import runtime
from s2s.analysis import activity
from s2s.analysis.activity import Activity
from s2s.analysis.effects import Effects
from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.nodes import Assign, Call, Function, If, Program, Stmt, Store, Symbol, Var
from s2s.ir.types import BOOL, holds_floats, is_float, is_integer, is_reference
from s2s.ir.walk import reads, targets, walk
from s2s.optimize.simplify import normalized
from s2s.rules.operations import differentiable_operands
from s2s.tools.explain.notes import Note, call_name, is_call, is_users
from s2s.tools.text import quoted

Positions = frozenset[int]
SHAPE_ONLY = "only its shape is used"
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_SEARCHES = ("argmin", "argmax", "searchsorted")  # by which our array functions choose an element


class Flows:
    """Works on the program as it was lowered, where every line of the user's still has its statements."""

    def __init__(self, program: Program, root: Symbol) -> None:
        self.program, self.root = normalized(program), root
        self.effects = Effects(self.program)
        self.flows = activity.flows(self.effects)
        self.function = self.program[root]
        count = len(self.function.params)
        self.results = frozenset(range(count, count + len(self.function.results)))

    def _activity(self, function: Function, inputs: Collection[int], outputs: Collection[int]) -> Activity:
        atoms = (*function.params, *function.results)
        sides = ([atoms[k] for k in side if isinstance(atoms[k], Var)] for side in (inputs, outputs))
        return Activity(function, self.effects.apart(function), self.flows, *sides)

    def outputs(self, inputs: Collection[int], scalar: bool) -> Positions:
        """The results, and for two sweeps the overwritten arguments, that may depend on the `inputs`."""
        reached = activity.reached(self.flows[self.root], inputs, self.effects.sharing[self.root].groups)
        return frozenset(reached) & (
            self.results if scalar else self.results | self.effects.behaviour[self.root].writes
        )

    def active_lines(self, inputs: Collection[int], outputs: Positions) -> tuple[set[Span], list[Note]]:
        lines: set[Span] = set()
        names: dict[Span, tuple[dict[str, None], dict[str, None]]] = defaultdict(lambda: ({}, {}))
        pending, seen = [(self.root, frozenset(inputs) | outputs)], set()
        while pending:
            symbol, positions = request = pending.pop()
            function, count = self.program[symbol], len(self.program[symbol].params)
            if request in seen or function.at.span is None or function.rule is not None:
                continue
            seen.add(request)
            live = self._activity(function, [k for k in positions if k < count], [k for k in positions if k >= count])
            active, constant = names[function.at.span]
            for k, param in enumerate(function.params):
                (active if param in live or k in positions else constant)[param.name] = None
            for statement in walk(function.body):
                touched = [var for var in (*targets(statement), *self.effects.of(statement).writes) if var in live]
                active.update((var.name, None) for var in touched if is_users(var, statement.at.span))
                if touched and statement.at.span and not _is_copy(statement):
                    lines.add(statement.at.span)
                if touched and isinstance(statement, Call):
                    atoms = enumerate((*statement.args, *statement.targets))
                    pending.append((statement.function, frozenset(k for k, atom in atoms if atom in live)))
        notes = []
        for span, (active, constant) in names.items():
            rest = [name for name in constant if name not in active]
            notes.append(
                Note(span, "active", f"{quoted(active) or 'nothing'}{f'; constant: {quoted(rest)}' * bool(rest)}")
            )
        return lines, notes

    def ends(
        self, symbol: Symbol, inputs: Positions, seen: set[Any] | None = None
    ) -> Iterator[tuple[Span | None, str]]:
        """Where values that depend on the `inputs` are used in a way that passes no derivative on, with that way."""
        seen = set() if seen is None else seen
        if (symbol, inputs) in seen:
            return
        seen.add((symbol, inputs))
        function = self.program[symbol]
        varies = self._activity(function, inputs, ()).varies
        used = {var for s in walk(function.body) for var in reads(s)} | set(function.results)
        find = self.effects.apart(function).find
        read = {find(var) for s in walk(function.body) for var in self.effects.of(s).reads}
        read |= {find(var) for var in function.results if isinstance(var, Var)}
        read |= {find(var) for var in function.params if symbol is not self.root}
        for statement in (s for s in walk(function.body) if any(map(varies, reads(s)))):
            span, made = statement.at.span, [var for var in targets(statement) if varies(var)]
            if isinstance(statement, Call):
                given = frozenset(k for k, arg in enumerate(statement.args) if varies(arg))
                yield from ((inner or span, how) for inner, how in self.ends(statement.function, given, seen))
            if how := _how_it_stops(statement, varies):
                yield span, how
            elif made and used.isdisjoint(made):
                yield span, "what this line computes from it is never used"
            elif isinstance(statement, Store) and varies(statement.value) and find(statement.array) not in read:
                yield span, f"it is stored in `{statement.array.name}`, which is never read"

    def rules(self) -> list[Note]:
        called = (s for f in self.program.values() for s in walk(f.body) if isinstance(s, Call))
        ruled = [(call.at.span, self.program[call.function].rule) for call in called]
        named = [(span, rule.name) for span, rule in ruled if hasattr(rule, "name")]  # our own rules have none
        return [Note(span, "active", f"`{name}` has a custom rule") for span, name in named]


def _is_copy(statement: Stmt) -> bool:
    """Normal form puts copies at the head and the end of a loop or a branch, which the user did not write there."""
    return isinstance(statement, Assign) and ops.applied(statement) is None


def _how_it_stops(statement: Any, varies: Any) -> str:
    applied = ops.applied(statement)
    if isinstance(statement, If):
        return "it only decides a branch"
    if isinstance(statement, Store):
        return "" if holds_floats(statement.array.type) else f"it is stored in `{statement.array.name}`, as an integer"
    if applied is None or applied.op.view:
        return ""
    kind, name = statement.target.type, call_name(applied, statement.at.span)
    if applied.op is ops.EXTENT:
        return SHAPE_ONLY
    if applied.op.target is runtime.detach:
        return "`stop_gradient` makes a constant of it"
    if kind is BOOL:
        return "it is only compared" if applied.op.target in _COMPARISONS else "it is only tested"
    if is_integer(kind) and is_call(applied) and applied.op.target.__name__ in _SEARCHES and not name:
        return "it is only compared"
    if is_integer(kind):
        return "it becomes an integer"
    sources = differentiable_operands(applied)
    if sources is not None and is_float(kind) and not any(map(varies, sources)):
        return f"{f'`{name}`' if name else 'this operation'} is piecewise constant in it"
    return "it is only printed" if applied.op.external and not is_reference(kind) and not holds_floats(kind) else ""
