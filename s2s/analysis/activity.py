"""Which values need a derivative: those that depend on an active argument and lead to an active result.

Memory is active by alias class, so a constant array that may share a name with an active one gets a shadow too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from s2s.analysis.aliases import Aliases, references
from s2s.analysis.effects import Effects, fixed_point
from s2s.errors import Error
from s2s.ir import kernels, ops
from s2s.ir.nodes import Apply, Assign, Call, Form, Function, Op, Stmt, Store, Symbol, Var
from s2s.ir.types import holds_floats
from s2s.ir.walk import variables, walk
from s2s.rules.operations import differentiable_operands

Flow = frozenset[tuple[int, int]]
"""Pairs of positions, the parameters and then the results, such that the second may depend on the first."""

_SINK = Var("bits", None)
_EXPOSE_BITS = {"ctypes", "data", "view", "tobytes"}
_RULE_REMEDY = "Write it with functions from docs/language.md, or give it a derivative with s2s.defvjp."


def flows(effects: Effects) -> dict[Symbol, Flow]:
    def summarise(function: Function, known: dict[Symbol, Flow]) -> Flow:
        if function.rule is not None:  # whatever its body does, the rule may link any input to any output
            floats = [k for k, atom in enumerate((*function.params, *function.results)) if holds_floats(atom.type)]
            outputs = [j for j in floats if j >= len(function.params) or j in function.rule.declared()]
            return frozenset((k, j) for k in floats if k < len(function.params) for j in outputs if j != k)
        aliases = effects.apart(function)
        backward = graph(function, aliases, known)[1]
        atoms = [*enumerate((*function.params, *function.results)), (-1, _SINK)]
        nodes = [(k, aliases.find(atom)) for k, atom in atoms if atom is _SINK or _carries(atom)]
        sources = {j: closure([node], backward) for j, node in nodes}  # none but itself for a scalar parameter
        params = [(k, node) for k, node in nodes if 0 <= k < len(function.params)]
        return frozenset((k, j) for k, node in params for j in sources if j != k and node in sources[j])

    return fixed_point(effects.program, frozenset(), summarise)


def reached(flow: Flow, inputs: Iterable[int], groups: Iterable[Collection[int]]) -> set[int]:
    """The positions that may come to depend on the `inputs`, or are in one of the `groups` with one that does."""
    edges = [*flow, *((a, b) for group in groups for a in group for b in group)]
    found = set(inputs)
    while more := {b for a, b in edges if a in found and b >= 0} - found:
        found |= more
    return found


class Activity:
    def __init__(
        self, function: Function, aliases: Aliases, known: Mapping[Symbol, Flow], inputs: list[Var], outputs: list[Var]
    ) -> None:
        """`inputs` and `outputs` are the active parameters and results. Memory among them is active in any case."""
        self._find = aliases.find
        onward, backward = graph(function, aliases, known)
        self._onward = onward
        memory = [aliases.find(var) for var in references((*inputs, *outputs))]
        self._varied = closure([*map(aliases.find, inputs), *memory], onward)
        self._active = self._varied & closure([*map(aliases.find, outputs), *memory, _SINK], backward)

    def __contains__(self, atom: Any) -> bool:
        return _carries(atom) and self._find(atom) in self._active

    def varies(self, atom: Any) -> bool:
        return _carries(atom) and self._find(atom) in self._varied

    def downstream(self, sources: Iterable[Var]) -> Callable[[Var], bool]:
        """A test of whether a variable may depend on one of these."""
        found = closure(map(self._find, sources), self._onward)
        return lambda var: self._find(var) in found

    def exposed_by(self, call: Call, callee: Flow) -> bool:
        """Whether a call turns varying floats into bits. It must be differentiated, if only to be refused."""
        return any(sink == -1 and self.varies(call.args[source]) for source, sink in callee)


def refuse_opaque(function: Function, activity: Activity, handled: Collection[Op] = ()) -> None:
    """Raise if a derivative would have to pass through an operation that has no rule, and is not `handled`."""
    for statement in walk(function.body):
        applied = ops.applied(statement)
        if isinstance(statement, Assign) and applied and differentiable_operands(applied) is None:
            if applied.op in handled:
                continue
            op, target = applied.op, statement.target
            fed = any(arg in activity for arg in applied.args)
            # A tuple that is only packed is harmless. What takes floats out of it again is refused.
            gives = fed and target in activity and op is not ops.TUPLE
            changes = op.writes and any(var in activity for var in references(applied.args))
            if gives or changes or (_exposes_bits(op) and any(map(activity.varies, applied.args))):
                raise _refusal(op, statement)


def _refusal(op: Op, statement: Stmt) -> Error:
    if op.refusal is not None:
        return op.refusal
    if op is kernels.ATOMIC:  # the passes know it by identity, so it can carry no refusal of its own
        update = kernels.atomic_parts(statement.value)[1]  # type: ignore[arg-type, union-attr]
        return Error(
            f"the old value that `atomic.{update}` gives is used, or it is no add, sub, min or max, and its array is "
            "active",
            "The old value depends on the order of the threads. Read the array after a barrier, or in another launch.",
            statement.at.span,
        )
    name = getattr(op.target, "__name__", str(op.target))
    if op.form is Form.DISPLAY:
        return Error(
            f"a {name} that holds active data cannot be differentiated", "Use an array or a tuple.", statement.at.span
        )
    spelt = name if op.form is Form.CALL else f".{name}"
    return Error(f"`{spelt}` has no derivative, and active data reaches it", _RULE_REMEDY, statement.at.span)


def _carries(atom: Any) -> bool:
    return isinstance(atom, Var) and holds_floats(atom.type)


def _exposes_bits(op: Op) -> bool:
    """Whether floats leave as integers or addresses, from which they could come back unseen."""
    return op.form in (Form.METHOD, Form.ATTRIBUTE) and op.target in _EXPOSE_BITS


def _edges(statement: Stmt, known: Mapping[Symbol, Flow]) -> list[tuple[Any, Any]]:
    if type(statement) is Assign:
        target, value = statement.target, statement.value
        if type(value) is not Apply:
            return [(value, target)]
        sources, sinks = differentiable_operands(value), [target]
        if sources is None:
            sources = value.args
            sinks += references(sources) if value.op.writes else [_SINK] * _exposes_bits(value.op)
        return [(source, sink) for source in variables(sources) for sink in sinks]
    if type(statement) is Call:
        atoms = (*statement.args, *statement.targets, _SINK)
        return [(atoms[source], atoms[sink]) for source, sink in known[statement.function]]
    return [(statement.value, statement.array)] if type(statement) is Store else []


def graph(function: Function, aliases: Aliases, known: Mapping[Symbol, Flow]) -> tuple[Any, Any]:
    onward, backward = defaultdict(list), defaultdict(list)
    for statement in function.nested:
        for source, sink in _edges(statement, known):
            if _carries(source) and (sink is _SINK or _carries(sink)):
                source, sink = aliases.find(source), aliases.find(sink)
                onward[source].append(sink)
                backward[sink].append(source)
    return onward, backward


def closure(start: Iterable[Any], edges: Mapping[Any, list[Any]]) -> set[Any]:
    seen = set(start)
    pending = list(seen)
    while pending:
        for node in edges.get(pending.pop(), ()):
            if node not in seen:
                seen.add(node)
                pending.append(node)
    return seen
