"""Ways to look through statements and to rebuild them, whatever their kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from s2s.ir.nodes import (
    Apply,
    Assign,
    Block,
    Call,
    Expr,
    For,
    Function,
    If,
    Joint,
    Nest,
    Program,
    Raise,
    Restore,
    Save,
    Site,
    Stmt,
    Store,
    Symbol,
    Var,
    While,
    assigned_in,
    flattened,
)
from s2s.ir.nodes import targets as targets

COMPOUND = (If, For, While, Joint)


def blocks(statement: Stmt) -> tuple[Block, ...]:
    return statement.blocks if isinstance(statement, Nest) else ()


def map_blocks(s: Stmt, change: Callable[[Block], Iterable[Stmt]]) -> Stmt:
    """The statement itself where nothing changes."""
    if not isinstance(s, Nest):
        return s
    if isinstance(s, If):
        then, orelse = tuple(change(s.then)), tuple(change(s.orelse))
        return s if then == s.then and orelse == s.orelse else If(s.test, then, orelse, s.at)
    body = tuple(change(s.body))
    return s if body == s.body else replace(s, body=body)


def walk(block: Iterable[Stmt]) -> Iterator[Stmt]:
    """Every statement in program order, each before those nested in it."""
    return iter(flattened(block))


def outermost_loops(block: Block) -> list[For | While]:
    """Those of the block itself, then those within its branches."""
    nested = (loop for s in block if isinstance(s, If) for arm in s.blocks for loop in outermost_loops(arm))
    return [*(s for s in block if isinstance(s, (For, While))), *nested]


def rewrite(block: Iterable[Stmt], change: Callable[[Any], Iterable[Stmt] | None]) -> Block:
    """Replace statements from the inside out. Where `change` gives None, the statement stays."""
    out: list[Stmt] = []
    for statement in block:
        if type(statement) is not Assign:
            statement = map_blocks(statement, lambda inner: rewrite(inner, change))
        changed = change(statement)
        if changed is None:
            out.append(statement)
        else:
            out += changed
    return tuple(out)


def rewrite_nests(block: Iterable[Stmt], change: Callable[[Any], Iterable[Stmt] | None]) -> Block:
    """As `rewrite`, for a change that only concerns branches and loops."""
    out: list[Stmt] = []
    for statement in block:
        if type(statement) is not Assign and isinstance(statement, Nest):
            statement = map_blocks(statement, lambda inner: rewrite_nests(inner, change))
            changed = change(statement)
            out += (statement,) if changed is None else changed
        else:
            out.append(statement)
    return tuple(out)


def operands(s: Stmt) -> tuple[Expr, ...]:
    """The expressions that the statement itself evaluates."""
    if type(s) is Store:
        return (s.array, *s.index, s.value)
    if type(s) is If:
        return (s.test,)
    if isinstance(s, (Assign, Save)):
        return (s.value,)
    if isinstance(s, (Call, Raise)):
        return s.args
    if isinstance(s, For):
        return (s.start, s.stop, s.step) if s.proceed is None else (s.start, s.stop, s.step, s.proceed)
    return (s.proceed,) if isinstance(s, While) else ()


def variables(exprs: Iterable[Expr]) -> list[Var]:
    found: list[Var] = []
    for expr in exprs:
        if type(expr) is Var:
            found.append(expr)
        elif type(expr) is Apply:
            found += variables(expr.args)
    return found


def reads(statement: Stmt) -> list[Var]:
    if type(statement) is Assign:  # most are, and every pass asks
        value = statement.value
        return variables(value.args) if type(value) is Apply else [value] if type(value) is Var else []
    return variables(operands(statement))


def substitute(expr: Any, mapping: Mapping[Var, Any]) -> Any:
    if type(expr) is Var:
        return mapping.get(expr, expr)
    if type(expr) is Apply:
        for arg in expr.args:
            if mapping.get(arg, arg) is not arg if type(arg) is Var else type(arg) is Apply:
                args = [mapping.get(arg, arg) if type(arg) is Var else substitute(arg, mapping) for arg in expr.args]
                return Apply(expr.op, tuple(args))
    return expr


def substitute_operands(s: Stmt, mapping: Mapping[Var, Any]) -> Any:
    """The statement itself where it reads none of the variables."""
    if type(s) is Assign:
        value = substitute(s.value, mapping)
        return s if value is s.value else Assign(s.target, value, s.at)
    for var in reads(s):
        if mapping.get(var, var) is not var:
            return map_operands(s, lambda expr: substitute(expr, mapping))
    return s


def map_operands(s: Any, f: Callable[[Any], Any]) -> Any:
    if isinstance(s, Assign):
        return Assign(s.target, f(s.value), s.at)
    if isinstance(s, Store):
        return Store(f(s.array), tuple(map(f, s.index)), f(s.value), s.at, s.add, s.atomic)
    if isinstance(s, (Call, Raise)):
        return replace(s, args=tuple(map(f, s.args)))
    if isinstance(s, For):
        return replace(s, start=f(s.start), stop=f(s.stop), step=f(s.step), proceed=s.proceed and f(s.proceed))
    if isinstance(s, If):
        return If(f(s.test), s.then, s.orelse, s.at)
    if isinstance(s, While):
        return While(f(s.proceed), s.body, s.at)
    return Save(f(s.value), s.slot, s.at) if isinstance(s, Save) else s


def map_targets(s: Any, f: Callable[[Var], Var]) -> Any:
    if isinstance(s, Assign):
        return Assign(f(s.target), s.value, s.at)
    if isinstance(s, Call):
        return Call(tuple(map(f, s.targets)), s.function, s.args, s.at, s.chunks)
    if isinstance(s, For):
        return replace(s, index=f(s.index))
    return Restore(f(s.target), s.slot, s.at) if isinstance(s, Restore) else s


def rename(block: Iterable[Stmt], mapping: Mapping[Var, Any]) -> Block:
    """Replace variables, where they are assigned and where they are read."""

    def one(statement: Stmt) -> tuple[Stmt]:
        statement = substitute_operands(statement, mapping)
        stays = mapping.keys().isdisjoint(targets(statement))
        return (statement if stays else map_targets(statement, lambda var: mapping.get(var, var)),)

    return rewrite(block, one)


def assignments(block: Iterable[Stmt]) -> Counter[Var]:
    return Counter(assigned_in(block))


def cells(block: Iterable[Stmt]) -> set[Var]:
    """The cells of a whole function body in normal form."""
    return {var for var, count in assignments(block).items() if count > 1}


def outer_cells(block: Iterable[Stmt], counts: Counter[Var]) -> list[Var]:
    """The cells that a block assigns and that outlive it. `counts` are the assignments in the whole function."""
    return [var for var, count in assignments(block).items() if counts[var] > count]


def definitions(block: Block) -> dict[Var, Any]:
    """The expression that gives each value, in a whole function body."""
    counts = assignments(block)
    return {s.target: s.value for s in walk(block) if type(s) is Assign and counts[s.target] == 1}


def used_variables(function: Function) -> set[Var]:
    """Those that it reads or returns."""
    return {var for statement in function.nested for var in reads(statement)}.union(variables(function.results))


def free_variables(block: Iterable[Stmt]) -> list[Var]:
    """The variables that a block reads before it assigns them, in order."""
    found: dict[Var, None] = {}
    bound: set[Var] = set()
    for statement in walk(block):
        late = statement.proceed if type(statement) is For else None
        for var in reads(statement):
            if var not in bound and var is not late:
                found[var] = None
        bound.update(targets(statement))
    return list(found)


def with_definitions(block: Sequence[Stmt], defined: Mapping[Var, Any], at: Site) -> Block:
    """The block, after statements that compute again those of its inputs, and of theirs, that are in `defined`."""
    remade: dict[Var, Stmt] = {}
    _remake(free_variables(block), defined, at, remade)
    return (*remade.values(), *block)


def _remake(wanted: Iterable[Var], defined: Mapping[Var, Any], at: Site, remade: dict[Var, Stmt]) -> None:
    for var in wanted:
        if var in defined and var not in remade:
            _remake(variables([defined[var]]), defined, at, remade)
            remade[var] = Assign(var, defined[var], at)


def callees(function: Function) -> list[Symbol]:
    return [statement.function for statement in function.nested if type(statement) is Call]


def reachable(program: Program, roots: Iterable[Symbol]) -> dict[Symbol, Function]:
    """The functions that the roots need, callees before their callers."""
    found: dict[Symbol, Function] = {}
    seen: set[Symbol] = set()
    _collect(program, roots, seen, found)
    return found


def _collect(program: Program, symbols: Iterable[Symbol], seen: set[Symbol], found: dict[Symbol, Function]) -> None:
    for symbol in symbols:
        if symbol not in seen:
            seen.add(symbol)
            _collect(program, callees(program[symbol]), seen, found)
            found[symbol] = program[symbol]


def recursive(program: Program) -> set[Symbol]:
    """The functions that can come to call themselves."""
    calls = {symbol: set(callees(function)) for symbol, function in program.items()}

    def returns_to(start: Symbol) -> bool:
        seen, pending = set(), list(calls[start])
        while pending and start not in seen:
            symbol = pending.pop()
            if symbol not in seen:
                seen.add(symbol)
                pending += calls[symbol]
        return start in seen

    return set(filter(returns_to, program))
