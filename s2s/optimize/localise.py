"""Makes a program's temporary arrays as short-lived as they can be, before it is differentiated.

One pass makes way for another: a work array moves into its loop, that loop into the one that reads its output, and so
on, until each iteration holds all the work from the inputs to its term of the result.
"""

from __future__ import annotations

from collections.abc import Collection

from s2s.analysis.effects import Effects
from s2s.analysis.lasting import Lasting
from s2s.analysis.overlaps import Overlaps, aliases_as_called
from s2s.ir import ops
from s2s.ir.nodes import For, Function, Symbol, While
from s2s.ir.types import is_numeric_array
from s2s.optimize.producers import move_producers
from s2s.optimize.simplify import is_long, simplify_function
from s2s.optimize.small_arrays import scalarise_small_arrays
from s2s.optimize.work_arrays import privatise_work_arrays

_MOST_ROUNDS = 8


def localise_arrays(
    program: dict[Symbol, Function], root: Symbol, overlaps: Overlaps, overwritten: Collection[int]
) -> dict[Symbol, Function]:
    """The result is right only for calls with no other `overlaps`. The caller may change the `overwritten` later."""
    pending = {symbol for symbol, function in program.items() if _may_gain(function)}
    for _ in range(_MOST_ROUNDS):
        if not pending:
            break
        effects, changed = Effects(program), {}
        for symbol, aliases in aliases_as_called(effects, root, overlaps).items():
            function = program[symbol]
            if symbol in pending:
                later = [p for k, p in enumerate(function.params) if symbol is root and k in overwritten]
                facts = Lasting(aliases, effects, [param for param in later if is_numeric_array(param.type)])
                for step in (scalarise_small_arrays, privatise_work_arrays, move_producers):
                    if (found := step(facts)) is not function:
                        changed[symbol] = simplify_function(found, effects)
                        break
        program, pending = {**program, **changed}, {s for s, function in changed.items() if _may_gain(function)}
    return program


def _may_gain(function: Function) -> bool:
    if function.rule or function.boundscheck or is_long(function):
        return False
    allocates = any(ops.is_op(ops.applied(statement), ops.EMPTY, ops.ZEROS) for statement in function.nested)
    return allocates and any(isinstance(statement, (For, While)) for statement in function.nested)
