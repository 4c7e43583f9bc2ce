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
)

COMPOUND = (If, For, While, Joint)


def blocks(statement: Stmt) -> tuple[Block, ...]:
    if not isinstance(statement, COMPOUND):
        return ()
    return (statement.then, statement.orelse) if isinstance(statement, If) else (statement.body,)


def map_blocks(statement: Stmt, change: Callable[[Block], Iterable[Stmt]]) -> Stmt:
    if not isinstance(statement, COMPOUND):
        return statement
    if isinstance(statement, If):
        return If(statement.test, tuple(change(statement.then)), tuple(change(statement.orelse)), statement.at)
    return replace(statement, body=tuple(change(statement.body)))


def walk(block: Iterable[Stmt]) -> Iterator[Stmt]:
    """Every statement in program order, each before those nested in it."""
    pending = [iter(block)]
    while pending:
        for statement in pending[-1]:
            yield statement
            if isinstance(statement, COMPOUND):
                pending.extend(map(iter, reversed(blocks(statement))))
                break
        else:
            pending.pop()


def rewrite(block: Iterable[Stmt], change: Callable[[Any], Iterable[Stmt] | None]) -> Block:
    """Replace statements from the inside out. Where `change` gives None, the statement stays."""
    out: list[Stmt] = []
    for statement in block:
        statement = map_blocks(statement, lambda inner: rewrite(inner, change))
        changed = change(statement)
        out.extend((statement,) if changed is None else changed)
    return tuple(out)


def targets(statement: Stmt) -> tuple[Var, ...]:
    """The variables that the statement itself assigns."""
    if isinstance(statement, (Assign, Restore)):
        return (statement.target,)
    if isinstance(statement, Call):
        return statement.targets
    return (statement.index,) if isinstance(statement, For) else ()


def operands(s: Stmt) -> tuple[Expr, ...]:
    """The expressions that the statement itself evaluates."""
    if isinstance(s, (Assign, Save)):
        return (s.value,)
    if isinstance(s, Store):
        return (s.array, *s.index, s.value)
    if isinstance(s, (Call, Raise)):
        return s.args
    if isinstance(s, For):
        return (s.start, s.stop, s.step) if s.proceed is None else (s.start, s.stop, s.step, s.proceed)
    if isinstance(s, If):
        return (s.test,)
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
    if type(statement) is Assign and type(statement.value) is Apply:  # most are, and every pass asks
        return variables(statement.value.args)
    return variables(operands(statement))


def substitute(expr: Any, mapping: Mapping[Var, Any]) -> Any:
    if type(expr) is Var:
        return mapping.get(expr, expr)
    if type(expr) is Apply:
        args = [mapping.get(arg, arg) if type(arg) is Var else substitute(arg, mapping) for arg in expr.args]
        return Apply(expr.op, tuple(args))
    return expr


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
        statement = map_operands(statement, lambda expr: substitute(expr, mapping))
        return (map_targets(statement, lambda var: mapping.get(var, var)),)

    return rewrite(block, one)


def assignments(block: Iterable[Stmt]) -> Counter[Var]:
    return Counter(var for statement in walk(block) for var in targets(statement))


def cells(block: Iterable[Stmt]) -> set[Var]:
    """The cells of a whole function body in normal form."""
    return {var for var, count in assignments(block).items() if count > 1}


def definitions(block: Block) -> dict[Var, Any]:
    """The expression that gives each value, in a whole function body."""
    counts = assignments(block)
    return {s.target: s.value for s in walk(block) if isinstance(s, Assign) and counts[s.target] == 1}


def free_variables(block: Iterable[Stmt]) -> list[Var]:
    """The variables that a block reads before it assigns them, in order."""
    found: dict[Var, None] = {}

    def visit(statements: Iterable[Stmt], bound: set[Var]) -> None:
        for statement in statements:
            late = statement.proceed if isinstance(statement, For) else None
            found.update((var, None) for var in reads(statement) if var not in bound and var is not late)
            bound.update(targets(statement))
            for inner in blocks(statement):
                visit(inner, bound)

    visit(block, set())
    return list(found)


def with_definitions(block: Sequence[Stmt], defined: Mapping[Var, Any], at: Site) -> Block:
    """The block, after statements that compute again those of its inputs, and of theirs, that are in `defined`."""
    remade: dict[Var, Stmt] = {}

    def remake(var: Var) -> None:
        if var in defined and var not in remade:
            for operand in variables([defined[var]]):
                remake(operand)
            remade[var] = Assign(var, defined[var], at)

    for var in free_variables(block):
        remake(var)
    return (*remade.values(), *block)


def callees(function: Function) -> list[Symbol]:
    return [statement.function for statement in walk(function.body) if isinstance(statement, Call)]


def reachable(program: Program, roots: Iterable[Symbol]) -> dict[Symbol, Function]:
    """The functions that the roots need, callees before their callers."""
    found: dict[Symbol, Function] = {}
    seen: set[Symbol] = set()

    def visit(symbol: Symbol) -> None:
        if symbol not in seen:
            seen.add(symbol)
            for callee in callees(program[symbol]):
                visit(callee)
            found[symbol] = program[symbol]

    for root in roots:
        visit(root)
    return found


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
