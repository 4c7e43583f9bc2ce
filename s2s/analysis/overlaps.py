"""The aliases within each function, for the arguments that the program's own calls give it.

def f(x, y):
    step(x, x[1:], y)       the first two parameters of step may share memory, and the third only if x and y do
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import combinations

from s2s.analysis.aliases import Aliases, references
from s2s.analysis.distinct import Distinct
from s2s.analysis.effects import Effects
from s2s.analysis.partition import Partition
from s2s.ir.nodes import Call, Function, Symbol

Overlaps = Collection[Collection[int]]
"""Groups of a function's parameters, by position, that may share memory."""


def aliases_as_called(effects: Effects, root: Symbol, overlaps: Overlaps) -> dict[Symbol, Aliases]:
    """For each function that the root reaches, when the root is called with these `overlaps`."""
    known: dict[Symbol, set[Collection[int]]] = {root: set(overlaps)}
    found, pending = {}, {root: None}
    while pending:
        symbol, _ = pending.popitem()
        found[symbol] = _aliases(effects.program[symbol], effects, known[symbol])
        for callee, pairs in _calls(found[symbol]):
            if callee not in known or not pairs <= known[callee]:
                known.setdefault(callee, set()).update(pairs)
                pending[callee] = None
    return found


def _aliases(function: Function, effects: Effects, overlaps: Overlaps) -> Aliases:
    if not overlaps:
        return effects.apart(function)
    classes, params = Partition(), references(function.params)
    for group in overlaps:
        classes.unite(function.params[k] for k in sorted(group))
    groups = [[param for param in params if classes.find(param) is first] for first in params]
    return Aliases(function, effects.sharing, filter(None, groups))


def _calls(aliases: Aliases) -> Iterator[tuple[Symbol, set[Collection[int]]]]:
    """Each callee, with the pairs of its arguments that may share memory."""
    calls = [statement for statement in aliases.function.nested if isinstance(statement, Call)]
    if calls:
        distinct = Distinct(aliases.function, aliases)
        for call in calls:
            pairs = combinations((k for k, arg in enumerate(call.args) if references([arg])), 2)
            yield call.function, {(j, k) for j, k in pairs if distinct.may_alias(call.args[j], call.args[k])}
