"""The IR as text, for people who work on the compiler."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from s2s.ir.nodes import Apply, Assign, Block, Call, Const, For, Function, If, Raise, Store, Var, While
from s2s.ir.walk import blocks, operands, targets


def show(function: Function, name: str = "function") -> str:
    names: dict[Var, str] = {}
    used: Counter[str] = Counter()

    def text(expr: Any) -> str:
        if isinstance(expr, Apply):
            return f"{getattr(expr.op.target, '__name__', expr.op.target)}({listed(expr.args)})"
        if isinstance(expr, Const):
            return expr.name or getattr(expr.value, "__name__", None) or repr(expr.value)
        if expr not in names:
            names[expr] = f"{expr.name}%{used[expr.name]}"
            used[expr.name] += 1
        return names[expr]

    def listed(exprs: Any) -> str:
        return ", ".join(map(text, exprs))

    def typed(variables: tuple[Var, ...]) -> str:
        return ", ".join(f"{text(var)}: {var.type}" for var in variables)

    def head(statement: Any) -> str:
        match statement:
            case Assign(target, value):
                return f"{typed((target,))} = {text(value)}"
            case Store(array, index, value, add=add, atomic=atomic):
                return f"{'atomic ' * atomic}{text(array)}[{listed(index)}] {'+' * add}= {text(value)}"
            case Call(results, callee, args):
                return f"{typed(results)} = call {callee.name}({listed(args)})"
            case Raise(exception, args):
                return f"raise {text(exception)}({listed(args)})"
            case If(test):
                return f"if {text(test)}:"
            case For(index, start, stop, step, proceed=proceed, parallel=parallel, backwards=backwards):
                suffix = " backwards" * backwards + (f" while {text(proceed)}" if proceed else "")
                return f"{'parallel ' * parallel}for {text(index)} in range({listed((start, stop, step))}){suffix}:"
            case While(proceed):
                return f"while {text(proceed)}:"
        return f"{type(statement).__name__.lower()} {listed(targets(statement) + operands(statement))}"

    def lines(block: Block, indent: str) -> Iterator[str]:
        for statement in block:
            yield indent + head(statement)
            for position, inner in enumerate(blocks(statement)):
                if position and inner:
                    yield indent + "else:"
                yield from lines(inner, indent + "  ")

    header = f"def {name}({typed(function.params)}):"
    return "\n".join([header, *lines(function.body, "  "), f"  return {listed(function.results)}"])
