"""Finds the line of a compiled function where a NaN or an infinity in its derivative first arose.

    y = log(x[i])      =>      y = log(x[i]); if not isfinite(y) and log[7] == 0: log[7] = ++clock

Many such values are harmless, as a running minimum's start is. So the search goes back from the results, through the
values that were not finite, and takes the earliest that it reaches.
"""

from __future__ import annotations

import cmath
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from s2s.analysis.aliases import references
from s2s.api.derivation import derive
from s2s.compiler import arguments
from s2s.compiler.pipeline import Mode
from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, integer
from s2s.ir.nodes import Assign, Call, If, Program, Stmt, Store, Var
from s2s.ir.types import BOOL, is_complex, is_float
from s2s.ir.walk import reachable, reads, targets, variables, walk
from s2s.tools import probes
from s2s.tools.probes import LOG


@dataclass(frozen=True)
class Origin:
    span: Span | None
    cause: str


IN_VALUE = "this line's value is not finite"
IN_DERIVATIVE = "this line's value is finite, but its derivative is not"
IN_INPUT = "this line reads a value that is not finite"


def compiled_origin(f: Any, args: Sequence[Any], argnums: Any) -> Origin | None:
    stages = probes.Stages()
    derivation = derive(f, arguments.types_of(f, args), argnums, Mode(watch=stages))
    program, root = probes.whole(derivation, stages)
    program, lines = reachable(program, [root]), probes.callers(program, root)
    watched = [
        (symbol, statement, value)
        for symbol, function in program.items()
        for statement in walk(function.body)
        for value in _floats_of(statement)
    ]
    slots = defaultdict(list)
    for k, (_, statement, value) in enumerate(watched, 1):
        slots[statement].append((k, value))
    logged = probes.with_log(program, lambda s: [test for k, value in slots.get(s, ()) for test in _test(s, k, value)])
    times = probes.run(logged, root, derivation, args, len(watched) + 1)[1:]
    hit = {entry: time for entry, time in zip(watched, times, strict=True) if time}
    reached = _leading_to(program, variables(program[root].results), hit)
    found = [entry for entry in hit if reached & {entry[2], getattr(entry[1], "array", None)}]
    if not found:
        return None
    symbol, statement, _ = min(found, key=hit.__getitem__)
    fresh = ops.applied(statement) and not ops.is_op(ops.applied(statement), ops.LOAD)
    cause = IN_DERIVATIVE if statement.at.derived else IN_VALUE if fresh or isinstance(statement, Store) else IN_INPUT
    return Origin(statement.at.span or lines[symbol], cause)


def _floats_of(statement: Stmt) -> list[Any]:
    values = [statement.value] if isinstance(statement, Store) else targets(statement)
    return [value for value in values if is_float(value.type)]


def _test(statement: Stmt, slot: int, value: Any) -> list[Stmt]:
    b = Builder(statement.at)
    finite = b.apply(ops.pure(cmath.isfinite if is_complex(value.type) else math.isfinite), (value,), BOOL)
    with b.nested() as unusual:
        is_first = b.scalar(ops.EQ, b.load(LOG, [integer(slot)]), ZERO)
        with b.nested() as first:
            b.store(LOG, [ZERO], ONE, add=True)
            b.store(LOG, [integer(slot)], b.load(LOG, [ZERO]))
        b.add(If(is_first, tuple(first), (), b.at))
    b.add(If(finite, (), tuple(unusual), b.at))
    return b.statements


def _leading_to(program: Program, results: list[Var], hit: Any) -> set[Any]:
    """The memory, and the scalars that were not finite, that the results rest on."""
    sources: dict[Any, list[Any]] = defaultdict(list)

    def link(target: Any, origins: Sequence[Any]) -> None:
        sources[target] += origins
        for memory in references(origins) if references([target]) else ():
            sources[memory].append(target)

    for statement in (s for function in program.values() for s in walk(function.body)):
        if isinstance(statement, Call):
            callee = program[statement.function]
            for target, origin in zip(
                (*callee.params, *statement.targets), (*statement.args, *callee.results), strict=True
            ):
                link(target, [origin])
        elif isinstance(statement, Store):
            link(statement.array, variables([statement.value]))
        elif isinstance(statement, Assign) and not ops.is_op(statement.value, ops.EMPTY, ops.ZEROS):
            applied = ops.applied(statement)
            for target in (statement.target, *(references(applied.args) if applied and applied.op.writes else ())):
                link(target, reads(statement))
    unusual = {value for _, _, value in hit} | {param for function in program.values() for param in function.params}
    seen, pending = set(), list(results)
    while pending:
        var = pending.pop()
        if var not in seen and (var in unusual or references([var])):
            seen.add(var)
            pending += sources[var]
    return seen
