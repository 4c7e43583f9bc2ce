"""Expressions are printed as Python's own `ast.unparse` prints them."""

import ast
import itertools

import gast

from s2s.emit.spelling import spelt

OPERATORS = "| ^ & << >> + - * / // % @ ** < <= == != > >= is in and or".split()
SHAPES = [
    *(f"({{0}}) {operator} ({{1}})" for operator in OPERATORS),
    *"-({0}) ~({0}) +({0}) not({0}) ({0}).real ({0})[{1}] ({0})[({1}),] ({0})[()] ({0})[({1}):,0]".split(),
    *"({0})({1}) f(k=({0})) ({0})if({1})else(z) [({0})] (({0}),({1})) ({0})<({1})<z lambda:({0})".split(),
]
LEAVES = ["a", "1", "2.5", "1e400", "1e-07", "2j", "True", "None", "'s'", "..."]


def test_every_pair_of_nested_forms():
    inner = [*LEAVES, *(shape.format("x", "y") for shape in SHAPES)]
    for shape, part in itertools.product(SHAPES, inner):
        for text in (shape.format(part, "b"), shape.format("b", part)):
            tree = ast.parse(text, mode="eval").body
            assert spelt(gast.ast_to_gast(tree)) == ast.unparse(tree)
