import numpy as np
import pytest

import s2s
from tests.support.modules import jitted

BOTH_ASSIGN = """
def f(x, y):
    u = y
    if x[0] > 0:
        u = x
    else:
        u = x
    return np.sum(u * u)
"""
BOTH_RETURN = """
def same(x):
    if x[0] > 0:
        return x
    return x

def f(x, y):
    return np.sum(same(x) * x)
"""


@pytest.mark.parametrize("text", [BOTH_ASSIGN, BOTH_RETURN], ids=["assign", "return"])
def test_both_branches_give_a_name_the_same_value(text, interpreted):
    x = np.array([1.0, 2.0])
    value, gradient = s2s.value_and_grad(jitted(text))(x, np.zeros(2))
    assert (value, gradient.tolist()) == (5.0, [2.0, 4.0])
