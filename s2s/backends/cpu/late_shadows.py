"""Makes in the reverse loop the shadows that a forward loop would make, hand on and save, without touching them.

    for t in range(n):                              for t in range(n):
        d_new = np.zeros(m)                             push(tape, size); size = m
        push(tape, d_x); push(tape, d_new)    =>    d_x = np.zeros(size)
        d_x = d_new                                 for t in reversed(range(n)):
                                                        d_new, d_x = d_x, np.zeros(pop(tape))

A loop like `x = x + dt * f(x)` then has two shadows, which take turns, where it had one for each step.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from s2s.backends.cpu.mirrors import changed, last_pushes, stay_in_the_step, step_number, time_loops
from s2s.ir import ops
from s2s.ir.builder import ONE, TRUE, ZERO, Builder, type_constant
from s2s.ir.nodes import Apply, Assign, Atom, Block, For, Function, If, Program, Stmt, Var
from s2s.ir.types import BOOL, INT, NONE, is_numeric_array
from s2s.ir.walk import assignments, reads


@dataclass(frozen=True)
class _Chain:
    """The statements of a step that concern one cell."""

    start: Assign  # before the loop
    made: Assign
    gone: set[Stmt]  # all that the forward loop does with its arrays
    old: list[Assign]  # the pops of what the cell held at the start of the step
    new: list[Assign]  # and of what the step made
    tape: Var


def make_shadows_late(function: Function, program: Program) -> Function:
    for block, forward, reverse in time_loops(function):
        tails = (s for s in forward.body if isinstance(s, Assign) and isinstance(s.value, Var))
        for tail in (s for s in tails if is_numeric_array(s.target.type)):
            if chain := _chain(tail, function, block, forward, reverse, program):
                return make_shadows_late(changed(function, _rewritten(chain, forward, reverse)), program)
    return function


def _chain(
    tail: Assign, function: Function, block: Block, forward: For, reverse: For, program: Program
) -> _Chain | None:
    cell, own = tail.target, [s for s in forward.body if isinstance(s, Assign)]
    made = next((s for s in own if s.target is tail.value and ops.is_op(s.value, ops.ZEROS)), None)
    if made is None or assignments(function.body)[cell] != 2:
        return None
    before = block[: block.index(forward)]
    start = next((s for s in before if isinstance(s, Assign) and s.target is cell), None)
    heads = [s for s in own if s.value is cell]
    names, pairs = {cell, made.target, *(s.target for s in heads)}, last_pushes(forward, reverse)
    pairs = [(push, pop) for push, pop in pairs if push.value.args[2] in names]
    gone = {tail, *heads, *(push for push, _ in pairs)}
    if start is None or not pairs or any(s not in gone and not names.isdisjoint(reads(s)) for s in forward.nested):
        return None
    if not stay_in_the_step({pop.target for _, pop in pairs}, reverse, program):
        return None
    old, new = ([pop for push, pop in pairs if (push.value.args[2] is made.target) is side] for side in (False, True))
    return _Chain(start, made, {made, *gone}, old, new, pairs[0][0].value.args[0])


def _rewritten(chain: _Chain, forward: For, reverse: For) -> dict[Stmt, list[Stmt]]:
    cell, first, kind = chain.start.target, chain.start.value, chain.made.value.args[0]
    b, step = Builder(chain.made.at), Builder(chain.made.at)
    extents = [b.assign(Var("size", INT), extent) for extent in b.shape(first)]
    for extent, made in zip(extents, chain.made.value.args[1:], strict=True):
        step.apply(ops.PUSH, (chain.tape, type_constant(INT), extent), NONE)
        step.assign(extent, step.cast(made, INT))
    b.add(replace(forward, body=(*(s for s in forward.body if s not in chain.gone), *step.statements)))
    trips = b.trips(forward)
    b.add(If(b.scalar(ops.LT, ZERO, trips), (Assign(cell, Apply(ops.ZEROS, (kind, *extents)), b.at),), (), b.at))
    current = b.assign(cell.fresh(), cell)
    return {forward: b.statements, reverse: _way_back(chain, reverse, current, trips)}


def _way_back(chain: _Chain, loop: For, current: Var, trips: Atom) -> list[Stmt]:
    """The first array and the last have other names, so neither is ever the spare one."""
    kind, before, b, after = current.type, Builder(loop.at), Builder(loop.at), Builder(loop.at)
    spare = before.allocate(ops.EMPTY, kind, [ZERO] * kind.ndim, "spare")
    shape = [b.apply(ops.POP, (chain.tape, type_constant(INT)), INT, "size") for _ in range(kind.ndim)][::-1]
    step, new, old = step_number(b, loop), b.assign(current.fresh(), current), current.fresh()
    with b.nested() as later:
        fits: Atom = TRUE
        for has, wanted in zip(b.shape(spare), shape, strict=True):
            fits = b.apply(ops.SELECT, (fits, b.scalar(ops.EQ, has, wanted), fits), BOOL)
        b.add(If(fits, (), (Assign(spare, Apply(ops.EMPTY, (type_constant(kind), *shape)), b.at),), b.at))
        b.apply(ops.CLEAR, (b.assign(old, spare),), NONE)
    b.add(If(b.scalar(ops.EQ, step, ZERO), (Assign(old, chain.start.value, b.at),), tuple(later), b.at))
    b.statements += (Assign(pop.target, old if pop in chain.old else new, pop.at) for pop in (*chain.old, *chain.new))
    b.statements += (s for s in loop.body if s not in chain.old and s not in chain.new)
    another = Assign(spare, Apply(ops.EMPTY, (type_constant(kind), *shape)), b.at)
    is_last = after.scalar(ops.EQ, after.scalar(ops.ADD, step, ONE), trips)
    after.add(If(is_last, (another,), (Assign(spare, new, b.at),), b.at))
    after.assign(current, old)
    return [*before.statements, replace(loop, body=(*b.statements, *after.statements))]
