"""The text of a gast expression, as `ast.unparse` gives it.

That needs a conversion first, and the two were a third of the time of emission. So the nodes that make up nearly all
generated code are printed here, and only the others take that way.
"""

from __future__ import annotations

import ast
import math

import gast

from s2s.emit.syntax import Node

_LOOSEST, _COMPARISON, _SIGN, _POWER, _ATOM = 0, 1, 8, 9, 10
_BINARY = {
    gast.BitOr: ("|", 2), gast.BitXor: ("^", 3), gast.BitAnd: ("&", 4), gast.LShift: ("<<", 5), gast.RShift: (">>", 5),
    gast.Add: ("+", 6), gast.Sub: ("-", 6), gast.Mult: ("*", 7), gast.Div: ("/", 7), gast.FloorDiv: ("//", 7),
    gast.Mod: ("%", 7), gast.MatMult: ("@", 7), gast.Pow: ("**", _POWER),
}  # fmt: skip
_SIGNS = {gast.USub: "-", gast.UAdd: "+", gast.Invert: "~"}
_COMPARISONS = {gast.Eq: "==", gast.NotEq: "!=", gast.Lt: "<", gast.LtE: "<=", gast.Gt: ">", gast.GtE: ">="}
_LOOSE = (gast.BoolOp, gast.Compare, gast.IfExp, gast.Lambda, gast.UnaryOp)


def spelt(node: Node, least: int = _LOOSEST) -> str:
    """In parentheses, if it binds less tightly than `least`."""
    if type(node) is gast.Name:
        return str(node.id)
    text, binding = _common(node) or _rare(node)
    return text if binding >= least else f"({text})"


def bare(node: Node) -> str:
    """Without the parentheses of a tuple."""
    return ", ".join(map(spelt, node.elts)) if type(node) is gast.Tuple and len(node.elts) > 1 else spelt(node)


def _common(node: Node) -> tuple[str, int] | None:
    kind = type(node)
    if kind is gast.BinOp:
        sign, binding = _BINARY[type(node.op)]
        left, right = (binding + 1, binding) if binding == _POWER else (binding, binding + 1)
        return f"{spelt(node.left, left)} {sign} {spelt(node.right, right)}", binding
    if kind is gast.Constant:
        plain = type(node.value) in (int, bool) or (type(node.value) is float and math.isfinite(node.value))
        return (repr(node.value), _ATOM) if plain else None
    if kind is gast.Subscript and (type(node.slice) is not gast.Tuple or len(node.slice.elts) > 1):
        return f"{spelt(node.value, _ATOM)}[{bare(node.slice)}]", _ATOM
    if kind is gast.Call and not node.keywords:
        return f"{spelt(node.func, _ATOM)}({', '.join(map(spelt, node.args))})", _ATOM
    if kind is gast.Attribute and type(node.value) is not gast.Constant:
        return f"{spelt(node.value, _ATOM)}.{node.attr}", _ATOM
    if kind is gast.UnaryOp and type(node.op) in _SIGNS:
        return _SIGNS[type(node.op)] + spelt(node.operand, _SIGN), _SIGN
    if kind is gast.Compare and len(node.ops) == 1 and type(node.ops[0]) in _COMPARISONS:
        sides = (spelt(side, _COMPARISON + 1) for side in (node.left, *node.comparators))
        return f" {_COMPARISONS[type(node.ops[0])]} ".join(sides), _COMPARISON
    return None


def _rare(node: Node) -> tuple[str, int]:
    return ast.unparse(gast.gast_to_ast(node)), _LOOSEST if isinstance(node, _LOOSE) else _ATOM
