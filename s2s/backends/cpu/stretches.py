"""Keeps what a time loop saves in the cache, by running its steps again a stretch at a time.

    for t in range(n):                  for t in range(n):
        saved[t] = u; step(u)               if t % length == 0: push(marks, u.copy())
    for t in reversed(range(n)):   =>       step(u)
        back(saved[t])                  for t in reversed(range(n)):
                                            if t ends a stretch: v = pop(marks); each step: saved[row] = v; step(v)
                                            back(saved[row])

A cheap step runs in less time than its saved values take to reach memory and come back. The last stretch saves in the
first run. It is the whole loop, and nothing runs twice, if all fits in the cache or if not even a stretch does.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.backends.cpu.mirrors import changed, step_number, time_loops
from s2s.backends.cpu.steps import Steps, steps_of
from s2s.backends.cpu.sums import sum_steps
from s2s.backends.cpu.traffic import Traffic, Unknown
from s2s.ir import ops
from s2s.ir.builder import ONE, TRUE, ZERO, Builder, integer, type_constant
from s2s.ir.nodes import Apply, Assign, Atom, Block, Call, For, Function, If, Program, Site, Stmt, Store, Symbol, Var
from s2s.ir.types import BOOL, INT, NONE, is_number, size_in_bytes
from s2s.ir.walk import definitions, free_variables, rename, rewrite, with_definitions
from s2s.optimize.normalize import normalize
from s2s.runtime import TAPE

MOST_WORK_PER_BYTE = 3.0  # in the units of `traffic`: about two thirds of what a byte's way to memory and back costs
LEAST_STEP = 1 << 12  # bytes that a step saves, below which its loops are too short to run at that speed
LEAST_TOTAL = 1 << 24
USUAL_STRETCH = 1 << 21
LARGEST_STRETCH = 1 << 23
STATES_IN_A_STRETCH = 4  # it saves at least this many times what is copied at its start
_LARGEST_COPIED = 200  # statements in a step
_REMADE = (ops.ADD, ops.SUB, ops.MUL, ops.TRIPS)


def replay_in_stretches(program: Program) -> Program:
    loops = [(s, *found) for s, f in program.items() for found in time_loops(f) if _may_be_long(f, *found[:2])]
    if not loops:
        return program
    effects, done = Effects(program), dict[Symbol, Function]()
    for symbol, block, forward, reverse in loops:
        if symbol not in done and (steps := steps_of(program[symbol], block, forward, reverse, effects)):
            done |= _in_stretches(symbol, steps, effects)
    return {**program, **done}


def _may_be_long(function: Function, block: Block, loop: For) -> bool:
    """A short loop within another would pay for its plan each time. One that an argument counts is seldom short."""
    return block is function.body or any(end in function.params for end in (loop.start, loop.stop))


@dataclass(frozen=True)
class _Plan:
    trips: Atom
    length: Atom  # of each stretch but the first, which may be shorter
    tape: Var
    marks: dict[Var, Var]  # a tape for each name, so that what comes off one is known to be apart from the rest
    run: Symbol  # (the first step, the step after the last, whether to keep what they save, *inputs) -> cells
    inputs: list[Var]


def _in_stretches(symbol: Symbol, steps: Steps, effects: Effects) -> Program:
    """The functions that change or are new. There are none if it would not pay."""
    function, forward, b = effects.program[symbol], steps.forward, Builder(Site(steps.forward.at.span))
    try:
        traffic = Traffic(function, forward, [*steps.rows, *filter(None, [steps.tape])], steps.starts, effects)
        if traffic.work_per_byte() > MOST_WORK_PER_BYTE or not traffic.covers(steps.state):
            return {}
        saved = traffic.saved(b)
    except Unknown:
        return {}
    trips = b.trips(forward)
    length = _length(b, steps, trips, saved)
    for array, made in steps.rows.items():
        b.add(Assign(array, Apply(ops.EMPTY, (made.value.args[0], length, *made.value.args[2:])), made.at))
    tape, shared = (b.apply(ops.NEW_TAPE, (), TAPE, name) for name in ("tape", "marks"))
    marks = {
        var: shared if is_number(var.type) else b.apply(ops.NEW_TAPE, (), TAPE, f"{var.name}_marks")
        for var in dict.fromkeys((*steps.starts, *steps.state))
    }
    run, inputs = _outlined(function, steps, tape)
    plan = _Plan(trips, length, tape, marks, Symbol(f"{symbol.name}_steps"), inputs)
    _first_run(b, steps, plan)
    changes: dict[Stmt, Iterable[Stmt]] = dict.fromkeys(steps.rows.values(), ())
    changes |= {forward: b.statements, steps.reverse: _way_back(steps, plan)}
    return {plan.run: normalize(run), symbol: changed(function, changes)}


def _length(b: Builder, steps: Steps, trips: Atom, saved: Atom) -> Atom:
    saved = b.scalar(ops.MAX, saved, ONE, name="step_bytes")
    room: Atom = ZERO
    for var in steps.state:
        size = integer(STATES_IN_A_STRETCH * size_in_bytes(var.type.dtype))
        room = b.scalar(ops.ADD, room, b.product([size, *b.shape(steps.starts.get(var, var))]))
    room = b.scalar(ops.MAX, room, integer(USUAL_STRETCH))
    length = b.scalar(ops.MIN, b.scalar(ops.ADD, b.scalar(ops.FLOORDIV, room, saved), ONE), trips)
    for low, high in (
        (integer(LEAST_STEP - 1), saved),
        (b.scalar(ops.FLOORDIV, integer(LEAST_TOTAL), saved), trips),
        (b.scalar(ops.MAX, room, saved), integer(LARGEST_STRETCH)),
    ):
        length = b.apply(ops.SELECT, (b.scalar(ops.LT, low, high), length, trips), INT)
    return b.scalar(ops.MAX, length, ONE, name="stretch")


def _outlined(function: Function, steps: Steps, tape: Var) -> tuple[Function, list[Var]]:
    """The function that runs some of the steps, and what else it takes."""
    loop, first, stop, keeps = steps.forward, Var("first", INT), Var("stop", INT), Var("keeps", BOOL)
    b = Builder(Site(loop.at.span))
    with b.nested() as forget:
        for holder in (tape, *steps.arenas) if steps.tape else ():
            b.apply(ops.RESET, (holder,), NONE)
    b.statements += forget
    with b.loop(b.scalar(ops.SUB, stop, first), "k") as k:
        b.assign(loop.index, b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, b.scalar(ops.ADD, first, k), loop.step)))
        b.add(If(keeps, (), tuple(forget), b.at))
        b.statements += _in_row(loop.body, b.apply(ops.SELECT, (keeps, k, ZERO), INT, "row"), steps, tape)
    if (quiet := _without_saves(b.statements[-1], steps, tape, function)) is not None:
        b.statements[-1] = If(keeps, (b.statements[-1],), (quiet,), b.at)
    defined = definitions(function.body).items()
    body = with_definitions(b.statements, {v: e for v, e in defined if v.type is INT and ops.is_op(e, *_REMADE)}, b.at)
    inputs = [var for var in dict.fromkeys((*free_variables(body), *steps.starts)) if var not in (first, stop, keeps)]
    own = {var: var.fresh() for var in inputs}
    shared = frozenset(
        own[var] for var in references(inputs) if var not in (*steps.state, *steps.rows, *steps.arenas, tape)
    )
    params, results = (first, stop, keeps, *own.values()), tuple(own[cell] for cell in steps.starts)
    return Function(params, rename(body, own), results, function.at, (shared,)), inputs


def _without_saves(loop: Any, steps: Steps, tape: Var, function: Function) -> Stmt | None:
    """For the steps whose values are not kept. None if that gains nothing, or if a copied sum might lose its lanes."""
    read = {s.value.args[0] for s in loop.nested if ops.is_op(ops.applied(s), ops.LOAD)}
    stores = {s for s in loop.nested if isinstance(s, Store) and s.array in steps.rows and s.array not in read}
    pushes = (s for s in loop.nested if ops.is_op(ops.applied(s), ops.PUSH) and s.value.args[0] is tape)
    saves = stores | {s for s in pushes if is_number(s.value.args[2].type)}
    has_sums = not set(sum_steps(function, innermost=False)).isdisjoint(steps.forward.nested)
    if not saves or has_sums or len(loop.nested) > _LARGEST_COPIED:
        return None
    return rewrite([loop], lambda s: [] if s in saves else None)[0]


def _first_run(b: Builder, steps: Steps, plan: _Plan) -> None:
    count = b.scalar(ops.FLOORDIV, b.scalar(ops.ADD, plan.trips, b.scalar(ops.SUB, plan.length, ONE)), plan.length)
    with b.loop(count, "part") as part:
        to_come = b.scalar(ops.MUL, b.scalar(ops.SUB, b.scalar(ops.SUB, count, ONE), part), plan.length)
        stop, last = b.scalar(ops.SUB, plan.trips, to_come, name="stop"), b.scalar(ops.EQ, to_come, ZERO)
        with b.nested() as marking:
            for var, marks in plan.marks.items():
                value = var
                if var in steps.state:
                    value = b.allocate(ops.EMPTY, var.type, b.shape(var), f"{var.name}_mark")
                    b.apply(ops.COPY_INTO, (value, var), NONE)
                b.apply(ops.PUSH, (marks, type_constant(var.type), value), NONE)
        b.add(If(last, (), tuple(marking), b.at))
        b.add(Call(tuple(steps.starts), plan.run, (_start(b, stop, plan), stop, last, *plan.inputs), b.at))


def _way_back(steps: Steps, plan: _Plan) -> list[Stmt]:
    loop = steps.reverse
    before, b = Builder(loop.at), Builder(Site(loop.at.span))
    for tape in dict.fromkeys((plan.tape, *plan.marks.values())):
        before.apply(ops.REWIND, (tape,), NONE)
    first = before.assign(Var("first_step", INT), _start(before, plan.trips, plan))
    step = step_number(b, loop)
    with b.nested() as again:
        stop = b.scalar(ops.ADD, step, ONE)
        b.assign(first, _start(b, stop, plan))
        marked = {
            v: b.apply(ops.POP, (t, type_constant(v.type)), v.type, v.name) for v, t in reversed(plan.marks.items())
        }
        args = (first, stop, TRUE, *(marked.get(var, var) for var in plan.inputs))
        b.add(Call(tuple(cell.fresh() for cell in steps.starts), plan.run, args, b.at))
        b.apply(ops.REWIND, (plan.tape,), NONE)
    b.add(If(b.scalar(ops.LT, step, first), tuple(again), (), b.at))
    body = _in_row(loop.body, b.scalar(ops.SUB, step, first, name="row"), steps, plan.tape)
    return [*before.statements, replace(loop, body=(*b.statements, *body))]


def _start(b: Builder, stop: Atom, plan: _Plan) -> Var:
    return b.scalar(ops.MAX, b.scalar(ops.SUB, stop, plan.length), ZERO)


def _in_row(block: Block, row: Var, steps: Steps, tape: Var) -> Block:
    def change(s: Any) -> list[Stmt] | None:
        if isinstance(s, Store) and s.array in steps.rows:
            return [replace(s, index=(row, *s.index[1:]))]
        if ops.is_op(ops.applied(s), ops.LOAD) and s.value.args[0] in steps.rows:
            return [replace(s, value=Apply(ops.LOAD, (s.value.args[0], row, *s.value.args[2:])))]
        return None

    return rename(rewrite(block, change), {steps.tape: tape} if steps.tape else {})
