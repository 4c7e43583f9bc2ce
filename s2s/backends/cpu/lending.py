"""Lends an arena to a function that each step of a loop calls, for the arrays that it saves in.

    for t in range(n):                      arena = new_tape()
        saved = step_forward(u)       =>    for t in range(n):
        push(tape, saved)                       saved = step_forward(u, arena)

The arena lasts until the reverse loop ends.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from s2s.backends.cpu.mirrors import changed, last_pushes, stay_in_the_step, time_loops
from s2s.ir import ops
from s2s.ir.builder import Builder, type_constant
from s2s.ir.nodes import Apply, Assign, Call, For, Function, Program, Stmt, Symbol, Var
from s2s.ir.types import NONE, is_numeric_array
from s2s.ir.walk import callees, reads, recursive
from s2s.runtime import TAPE


def lend_arenas(program: Program) -> Program:
    for symbol, function in program.items():
        for _, forward, reverse in time_loops(function) if callees(function) else ():
            if done := _lent(symbol, forward, reverse, program):
                return lend_arenas({**program, **done})
    return program


def _lent(symbol: Symbol, forward: For, reverse: For, program: Program) -> dict[Symbol, Function]:
    calls = [s for s in forward.body if isinstance(s, Call)]
    popped = {push.value.args[2]: pop.target for push, pop in last_pushes(forward, reverse)} if calls else {}
    uses = Counter(var for s in forward.nested for var in reads(s))
    callers = Counter(callee for function in program.values() for callee in callees(function))
    before, after, done = Builder(forward.at), Builder(reverse.at), dict[Symbol, Function]()
    arena, changes = before.apply(ops.NEW_TAPE, (), TAPE, "arena"), dict[Stmt, Stmt]()
    for call in (call for call in calls if callers[call.function] == 1 and call.function not in recursive(program)):
        callee = program[call.function]
        saved = [
            result
            for result, target in zip(callee.results, call.targets, strict=True)
            if target in popped and uses[target] == 1 and _is_made_for_it(result, callee, program)
            if stay_in_the_step({popped[target]}, reverse, program)
        ]
        if saved:
            done[call.function], changes[call] = _carving(callee, saved), replace(call, args=(*call.args, arena))
    if not done:
        return {}
    before.add(replace(forward, body=tuple(changes.get(s, s) for s in forward.body)))
    after.add(reverse)
    after.apply(ops.HOLD, (arena,), NONE)
    return {**done, symbol: changed(program[symbol], {forward: before.statements, reverse: after.statements})}


def _is_made_for_it(result: Any, callee: Function, program: Program) -> bool:
    """Whether it is a new array that leaves the function in no other way."""
    made = any(isinstance(s, Assign) and s.target is result and ops.is_op(s.value, ops.EMPTY) for s in callee.body)
    if not (made and is_numeric_array(result.type) and result.type.layout == "C" and result.type.mutable):
        return False
    names = {result}
    return stay_in_the_step(names, callee, program) and sum(atom in names for atom in callee.results) == 1


def _carving(callee: Function, arrays: list[Var]) -> Function:
    arena = Var("arena", TAPE)

    def carved(s: Any) -> Stmt:
        return replace(s, value=Apply(ops.CARVE, (arena, type_constant(s.target.type.dtype), *s.value.args[1:])))

    body = tuple(carved(s) if isinstance(s, Assign) and s.target in arrays else s for s in callee.body)
    return replace(callee, params=(*callee.params, arena), body=body)
