"""Expressions are printed as Python's own `ast.unparse` prints them, and names are ones that Numba can compile."""

import ast
import itertools

import gast
import numpy as np
import pytest

import s2s
from s2s.emit.spelling import spelt
from tests.support.modules import jitted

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


@pytest.mark.slow
def test_a_parallel_sum_has_one_step_as_numba_wants():
    f = jitted(
        """
        def f(x):
            total = 0.0
            for i in prange(x.size):
                total += np.sin(x[i])
                total += x[i] ** 2
                x[i] = 0.0
            return total * total
        """,
        "parallel=True",
    )
    x, namespace = np.array([0.5, -1.0, 2.0]), {}
    exec(s2s.source(f, x), namespace)
    want = 2 * np.sum(np.sin(x) + x**2) * (np.cos(x) + 2 * x)
    np.testing.assert_allclose(namespace["value_and_grad_f"](x)[1], want)


@pytest.mark.slow
def test_no_name_is_one_that_numba_gives_a_version_of_a_reduction():
    f = jitted(
        """
        def f(x):
            total = 0.0
            for i in prange(x.size):
                for j in range(i):
                    if x[j] > 0:
                        total += x[i]
            return total + np.sum(x * x) + np.sum(np.sin(x)) + np.sum(np.cos(x))
        """,
        "parallel=True",
    )
    x, namespace = np.array([0.5, -1.0, 2.0]), {}
    exec(s2s.source(f, x), namespace)
    np.testing.assert_allclose(namespace["value_and_grad_f"](x)[1], [0, 1, 1] + 2 * x + np.cos(x) - np.sin(x))
