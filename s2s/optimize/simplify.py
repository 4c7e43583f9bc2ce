"""The general simplifier: the small passes, in turn, until a function stops shrinking."""

from __future__ import annotations

from s2s.analysis.effects import Effects
from s2s.ir.nodes import Function, Program, Symbol
from s2s.optimize.algebra import simplify_algebra
from s2s.optimize.dead_code import remove_dead_code
from s2s.optimize.hoist import hoist_integers
from s2s.optimize.memory import forward_memory
from s2s.optimize.normalize import normalize, renormalize
from s2s.optimize.selects import make_selects
from s2s.optimize.shelves import hoist_fetches

_MOST_ROUNDS = 6
_LONG = 6000  # statements, which a function of under a thousand lines seldom reaches


def size(function: Function) -> int:
    return len(function.nested)


def is_long(function: Function) -> bool:
    """Optional passes skip such a function, so that its time stays within a few times that of reading it."""
    return size(function) > _LONG


def normalized(program: Program) -> dict[Symbol, Function]:
    return {symbol: normalize(function) for symbol, function in program.items()}


def tidy(program: Program) -> dict[Symbol, Function]:
    """Normal form, with no dead code."""
    program = normalized(program)
    effects = Effects.of_calls(program)
    return {symbol: remove_dead_code(function, effects) for symbol, function in program.items()}


def simplify(program: Program) -> dict[Symbol, Function]:
    program = normalized(program)
    effects = Effects.of_calls(program)
    return {symbol: _simplify(function, effects) for symbol, function in program.items()}


def resimplify(program: Program) -> dict[Symbol, Function]:
    """For a simplified program that a pass has changed a little. It must have left any long function in normal form."""
    program = {symbol: function if is_long(function) else normalize(function) for symbol, function in program.items()}
    effects = Effects.of_calls(program)
    return {s: (remove_dead_code if is_long(f) else _simplify)(f, effects) for s, f in program.items()}


def simplify_function(function: Function, effects: Effects) -> Function:
    """For a function that still has the effects that it had."""
    return _simplify(normalize(function), effects)


def _simplify(function: Function, effects: Effects) -> Function:
    long = is_long(function)
    function = hoist_fetches(function if long else remove_dead_code(function, effects), effects)
    for _ in range(1 if long else _MOST_ROUNDS):
        before = size(function)
        changed = make_selects(forward_memory(simplify_algebra(hoist_integers(function)), effects))
        if changed is function and not long:
            break
        function = remove_dead_code(renormalize(changed), effects)
        if before - size(function) <= before // 100:
            break
    return function
