"""Finds a root that pure bisection gives to an active result. The derivative of its steps lacks the root's motion.

while hi - lo > tol:            # refused: `a` only steers, so the slope in `a` would be zero
    mid = (lo + hi) / 2
    if f(mid, a) > 0: hi = mid
    else: lo = mid
return mid                      # but `mid - f(mid, a) / slope` has the motion, and `stop_gradient(mid)` wants none
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from s2s.analysis.activity import Flow, closure, graph
from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.analysis.terms import Terms
from s2s.errors import Error, Span
from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Block, Call, Const, For, Function, If, Loop, Stmt, Store, Symbol, Var, While
from s2s.ir.walk import blocks, reads, targets, walk

_FEWEST_STEPS = 30  # fewer leave steps so wide that the code is taken to mean them
_REMEDY = (
    "In the compiled code, end with a Newton step: `r = s2s.stop_gradient(root)`, then `r - f(r, args) / slope`. To "
    "take that step in plain Python, give the search s2s.stop_gradient(args). Or give the solver a rule with "
    "s2s.defvjp, and s2s.defjvp for forward mode."
)

Guards = frozenset[tuple[Any, bool]]
"""Tests, each with the outcome under which an assignment happens."""


@dataclass(frozen=True)
class _Search:
    span: Span | None
    bracket: tuple[Var, ...]  # its ends and its midpoint
    compared: list[Var]


def _assigned(block: Block, guards: Guards = frozenset(), nested: bool = False) -> Iterator[tuple[Stmt, Guards, bool]]:
    for s in block:
        yield s, guards, nested
        for side, inner in zip((True, False), blocks(s), strict=False):
            within = guards | {(s.test, side)} if isinstance(s, If) else guards
            yield from _assigned(inner, within, nested or isinstance(s, Loop))


def _searches(function: Function) -> Iterator[_Search]:
    loops = [s for s in function.nested if isinstance(s, (For, While)) and not _is_short(s)]
    if not loops:
        return
    terms, inside = Terms(function), {var for loop in loops for var in loop.assigned}
    middles = {var: ends for var in inside if (ends := terms.halved(var) or terms.stepped(var))}
    for loop in loops if middles else ():
        copies: dict[Var, list[tuple[Any, Guards]]] = defaultdict(list)
        foreign, own = set[Var](), []
        for s, guards, nested in _assigned(loop.body):
            if isinstance(s, Assign) and s.target in middles and not nested:
                own.append(s.target)
            elif isinstance(s, Assign) and (isinstance(s.value, Var) or terms.origin(s.target) is not s.target):
                copies[s.target].append((s.value.args[0] if isinstance(s.value, Apply) else s.value, guards))
            elif isinstance(s, Assign) and (choice := terms.choice(s.target)):
                copies[s.target] += [(choice[1], guards | {(choice[0], True)}), (choice[2], guards)]
            elif not nested:  # an inner loop may move a trial point back into the domain: that is still bisection
                foreign.update(targets(s))
        sources = {var: [value for value, _ in found] for var, found in copies.items()}
        inputs = {var: reads(s) for s in walk(loop.body) for var in targets(s) if len(terms.values.get(var, ())) == 1}
        for middle in own:
            reach = [closure([end], sources) for end in middles[middle]]
            if all(middle in found and not found & foreign for found in reach):
                low, *high = (_conditions(end, middle, copies, {}) or frozenset() for end in middles[middle])
                tests = [test for test, _ in (low ^ high[0] if high else low)]
                if not high and middle not in closure(terms.compared(tests), inputs):
                    continue  # a series that stops when its terms are small
                yield _Search(loop.at.span, (middle, *middles[middle]), terms.compared(tests))


def _conditions(var: Var, middle: Var, copies: Mapping[Var, Any], seen: dict[Var, Guards | None]) -> Guards | None:
    """The guards of the copies that bring the midpoint to a variable, or None if none do."""
    if var is middle:
        return frozenset()
    if var not in seen:
        seen[var] = None
        for value, guards in copies.get(var, ()):
            if (further := _conditions(value, middle, copies, seen)) is not None:
                seen[var] = (seen[var] or frozenset()) | guards | further
    return seen[var]


def _is_short(loop: Loop) -> bool:
    if not isinstance(loop, For) or not all(isinstance(x, Const) for x in (loop.start, loop.stop, loop.step)):
        return False
    return not loop.step.value or len(range(loop.start.value, loop.stop.value, loop.step.value)) < _FEWEST_STEPS


class _Roots:
    """Graphs over a whole program. A node is a variable in a *use*: a function, with the parameters that vary."""

    def __init__(self, effects: Effects, flows: Mapping[Symbol, Flow], searches: Mapping[Symbol, list[_Search]]):
        self.effects, self.flows, self.searches = effects, flows, searches
        self.feeds: dict[Any, list[Any]] = defaultdict(list)  # the second has a derivative in the first
        self.becomes: dict[Any, list[Any]] = defaultdict(list)  # the second may hold the value of the first
        self.corrections: list[tuple[Any, Any]] = []
        self.found: list[tuple[Span | None, list[Any]]] = []
        self._seen: set[Any] = set()

    def visit(self, symbol: Symbol, inputs: frozenset[int]) -> list[Any]:
        """Add a use of a function. Gives the nodes of its parameters and results."""
        function, use = self.effects.program[symbol], (symbol, inputs)
        aliases = self.effects.apart(function)

        def node(atom: Any) -> Any:
            return use, aliases.find(atom) if isinstance(atom, Var) else object()

        signature = list(map(node, (*function.params, *function.results)))
        if use in self._seen:
            return signature
        self._seen.add(use)
        onward, terms = graph(function, aliases, self.flows)[0], Terms(function)
        varied = closure([signature[k][1] for k in inputs], onward)
        for source, sinks in onward.items():
            self.feeds[use, source] += [(use, sink) for sink in sinks]
        for search in self.searches[symbol]:
            if any(aliases.find(var) in varied for var in search.compared):
                self.found.append((search.span, list(map(node, search.bracket))))
        for s in walk(function.body):
            if isinstance(s, Store):
                self.becomes[node(s.value)].append(node(s.array))
            elif isinstance(s, Assign):
                loaded = s.value.args[:1] if ops.is_op(s.value, ops.LOAD, ops.CAST, ops.NONZERO) else ()
                copied = [s.value] if isinstance(s.value, Var) else loaded
                for source in copied or terms.choice(s.target)[1:] or terms.halved(s.target):
                    self.becomes[node(source)].append(node(s.target))
                steps = terms.corrections(s.target)
                self.corrections += [(node(x), node(step)) for x, step in steps if node(step)[1] in varied]
            elif isinstance(s, Call) and self.effects.program[s.function].rule is None:
                inner = self.visit(s.function, frozenset(k for k, arg in enumerate(s.args) if node(arg)[1] in varied))
                for k, (atom, there) in enumerate(zip((*s.args, *s.targets), inner, strict=True)):
                    if k < len(s.args):
                        self.becomes[node(atom)].append(there)
                    if k >= len(s.args) or references([atom]):
                        self.becomes[there].append(node(atom))
                        self.feeds[there].append(node(atom))
        return signature

    def is_corrected(self, bracket: list[Any]) -> bool:
        roots = closure(bracket, self.becomes)
        moved = closure(roots, self.feeds)
        return any(x in roots and step in moved for x, step in self.corrections)


def refuse_bisection(
    effects: Effects,
    flows: Mapping[Symbol, Flow],
    symbol: Symbol,
    inputs: Collection[int],
    outputs: Collection[int] | None = None,
) -> None:
    """Raise if the `inputs` steer a bisection whose root reaches the `outputs`. Both are positions.

    By default the outputs are the results, and the parameters that the function writes.
    """
    searches = {name: list(_searches(function)) for name, function in effects.program.items()}
    function = effects.program[symbol]
    if not any(searches.values()) or function.rule is not None:
        return
    roots = _Roots(effects, flows, searches)
    signature = roots.visit(symbol, frozenset(inputs))
    if outputs is None:
        outputs = {*effects.behaviour[symbol].writes, *range(len(function.params), len(signature))}
    for span, bracket in roots.found:
        if closure(bracket, roots.feeds) & {signature[k] for k in outputs} and not roots.is_corrected(bracket):
            cause = "this loop finds a root by bisection, and the derivative of its steps lacks the motion of the root"
            raise Error(cause, _REMEDY, span)
