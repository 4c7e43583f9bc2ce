"""Reuses loaded and stored values, and merges stores to one element.

t = d_x[i]                   t = d_x[i]
d_x[i] = 0.0           =>    d_x[i] = t * p
d_x[i] += t * p
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from s2s.analysis.aliases import Aliases
from s2s.analysis.effects import NO_EFFECT, Effects
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Apply, Assign, Block, Const, Function, If, Nest, Stmt, Store, Var
from s2s.ir.walk import map_blocks

Place = tuple[Var, tuple[Any, ...]]
_WINDOW = 48  # how many places are remembered, which keeps the pass linear


def forward_memory(function: Function, effects: Effects) -> Function:
    aliases = effects.aliases(function)
    body = _merge_stores(tuple(_reuse_values({}, aliases, effects, function.body)), aliases, effects)
    return function.with_body(body)


def _loaded(statement: Stmt) -> Place | None:
    if type(statement) is Assign and type(value := statement.value) is Apply and value.op is ops.LOAD:
        return value.args[0], value.args[1:]
    return None


def _may_meet(a: Place, b: Place, aliases: Aliases) -> bool:
    if a[0] is b[0]:
        pairs = zip(a[1], b[1], strict=False)
        return not any(isinstance(i, Const) and isinstance(j, Const) and 0 <= i.value != j.value >= 0 for i, j in pairs)
    return aliases.may_alias(a[0], b[0])


def _forget(table: dict[Place, Any], places: list[Place], aliases: Aliases) -> None:
    for place in places if table else ():
        for known in [known for known in table if _may_meet(known, place, aliases)]:
            del table[known]
    if len(table) > _WINDOW:
        del table[next(iter(table))]


def _reuse_values(given: dict[Place, Any], aliases: Aliases, effects: Effects, block: Block) -> list[Stmt]:
    known = dict(given)
    out: list[Stmt] = []
    for statement in block:
        if isinstance(statement, Nest):
            # A value from outside a loop would have to be saved for its reverse, where a load may cost nothing.
            inherited = dict(known) if isinstance(statement, If) else {}
            _forget(known, [(var, ()) for var in effects.written([statement])] if known else [], aliases)
            statement = map_blocks(statement, functools.partial(_reuse_values, inherited, aliases, effects))
        elif type(statement) is Assign and (place := _loaded(statement)):
            if known.setdefault(place, statement.target) is not statement.target:
                statement = Assign(statement.target, known[place], statement.at)
            _forget(known, [], aliases)
        elif type(statement) is Store:
            place = statement.array, statement.index
            if not statement.add and known.get(place) is statement.value:
                continue
            _forget(known, [place], aliases)
            if not statement.add and statement.value.type is statement.array.type.dtype:
                known[place] = statement.value
        elif known and (writes := effects.of(statement).writes):
            _forget(known, [(var, ()) for var in writes], aliases)
        out.append(statement)
    return out


def _merge_stores(block: Block, aliases: Aliases, effects: Effects) -> list[Stmt]:
    out: list[Any] = []
    latest: dict[Place, int] = {}  # where in `out` each place was last stored to, if nothing has looked at it since
    for statement in block:
        if isinstance(statement, Nest):
            latest.clear()
            out.append(map_blocks(statement, lambda inner: _merge_stores(inner, aliases, effects)))
        elif isinstance(statement, Store):
            place = statement.array, statement.index
            position = latest.pop(place, None)
            if position is not None and (not statement.add or statement.at.derived):
                earlier, out[position] = out[position], None
                if statement.add:
                    builder = Builder(statement.at)
                    nothing = ops.is_literal(earlier.value, 0)
                    total = statement.value if nothing else builder.scalar(ops.ADD, earlier.value, statement.value)
                    out += builder.statements
                    statement = replace(earlier, value=total, at=statement.at)
            for other in [
                p for p in latest if _may_meet(p, place, aliases) and not (statement.add and out[latest[p]].add)
            ]:
                del latest[other]
            _forget(latest, [], aliases)
            if statement.at.derived:
                latest[place] = len(out)
            out.append(statement)
        else:
            if latest and (effect := effects.of(statement)) is not NO_EFFECT:
                loaded = _loaded(statement)
                _forget(latest, [loaded] if loaded else [(var, ()) for var in (*effect.reads, *effect.writes)], aliases)
            out.append(statement)
    return [statement for statement in out if statement is not None]
