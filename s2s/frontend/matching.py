"""Turns a `match` on values into a chain of `if`.

match k:                        subject# = k
    case 0 | 1: a()       =>    if subject# == 0 or subject# == 1: a()
    case n if n > 5: b(n)       elif ((n := subject#), True)[1] and n > 5: b(n)
"""

from __future__ import annotations

import copy
from typing import Any

import gast

from s2s.frontend.jumps import assignment, load

_SUBJECT = "subject#"


def without_match(body: list[Any]) -> list[Any]:
    """A `match` that takes its subject apart is left as it is, to be refused."""
    pending = list(body)
    while pending:
        node = pending.pop()
        if isinstance(node, gast.Match):
            return _Chains().visit(gast.Module(copy.deepcopy(body), [])).body
        if isinstance(node, (gast.If, gast.For, gast.While)):
            pending += [*node.body, *node.orelse]
    return body


class _Chains(gast.NodeTransformer):
    def visit_Match(self, node: Any) -> Any:
        self.generic_visit(node)
        chain: list[Any] = []
        for case in reversed(node.cases):
            if (test := _test(case.pattern)) is None:
                return node
            branch = gast.If(gast.BoolOp(gast.And(), [test, case.guard]) if case.guard else test, case.body, chain)
            chain = [gast.fix_missing_locations(gast.copy_location(branch, case.pattern))]
        return [assignment(_SUBJECT, node.subject, node), *chain]


def _test(pattern: Any) -> Any:
    subject, true = load(_SUBJECT, pattern), gast.Constant(True, None)
    match pattern:
        case gast.MatchValue():
            return gast.Compare(subject, [gast.Eq()], [pattern.value])
        case gast.MatchSingleton():
            return gast.Compare(subject, [gast.Is()], [gast.Constant(pattern.value, None)])
        case gast.MatchOr():
            tests = list(map(_test, pattern.patterns))
            return None if None in tests else gast.BoolOp(gast.Or(), tests)
        case gast.MatchAs(pattern=None, name=None):
            return true
        case gast.MatchAs(pattern=None):
            binding = gast.NamedExpr(gast.Name(pattern.name, gast.Store(), None, None), subject)
            return gast.Subscript(gast.Tuple([binding, true], gast.Load()), gast.Constant(1, None), gast.Load())
    return None
