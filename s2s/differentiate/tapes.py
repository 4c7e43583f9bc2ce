"""The adjoint of a tape, which only an adjoint of an adjoint meets.

    push(tape, y)     forward: box = zeros(1); push(d_tape, box)     reverse: d_y += box[0]; box[0] = 0.0
    z = pop(tape)     forward: box = pop(d_tape)                     reverse: box[0] += d_z

The shadow of a tape travels forward with it. It holds the shadow of each array, and a box for each number's adjoint.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, number, type_constant
from s2s.ir.nodes import Apply, Assign
from s2s.ir.types import NONE, array_type, is_float

if TYPE_CHECKING:
    from s2s.differentiate.statements import Weaver


def weave_tape(weaver: Weaver, statement: Assign, forward: Builder, reverse: Builder) -> None:
    facts, target, op = weaver.facts, statement.target, statement.value.op
    args: Any = statement.value.args
    if not facts.active(target if op in ops.ALLOCATIONS else args[0]):
        return
    if op not in (ops.PUSH, ops.POP):
        result = facts.d(target) if facts.active(target) else target.fresh()
        forward.assign(result, Apply(op, tuple(facts.d(arg) if facts.active(arg) else arg for arg in args)))
        return
    tape, kind, item = facts.d(args[0]), args[1].value, args[2] if op is ops.PUSH else target
    if is_float(kind):
        box_type = array_type(kind, 1)
        if op is ops.PUSH:
            box = forward.allocate(ops.ZEROS, box_type, [ONE], "box")
            forward.apply(op, (tape, type_constant(box_type), box), NONE)
            weaver.add_to(reverse, item, reverse.load(box, [ZERO]))
            reverse.store(box, [ZERO], number(0, kind))
        else:
            box = forward.apply(op, (tape, type_constant(box_type)), box_type, "box")
            if facts.active(item):
                reverse.store(box, [ZERO], facts.d(item), add=True)
    elif facts.active(item):
        shadow = facts.d(item)
        if op is ops.PUSH:
            forward.apply(op, (tape, type_constant(shadow.type), shadow), NONE)
        else:
            forward.assign(shadow, Apply(op, (tape, type_constant(shadow.type))))
