"""Loops in which each step makes the array that the next one reads."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted

LOOP = """
    def f(x, steps):
        u, total = {start}, 0.0
        for t in {steps}:
            {step}
            total += u.sum()
        return total + np.sum(u * u)
"""
CASES = {
    "from the argument": ("x", "range(steps)", "u = 0.5 * u * u + 0.3 * x"),
    "broadcast by the first step": ("x[:1].copy()", "range(steps)", "u = 0.5 * u * u + 0.3 * x"),
    "shrinking": ("x.copy()", "range(steps, 0, -1)", "u = u[1:] * u[:-1] + 0.5"),
    "two axes": ("np.outer(x, x[:3])", "range(2, steps + 2)", "u = np.sin(u * x[t % 4]) + 0.1"),
    "changed after it is made": ("x.copy()", "range(steps)", "u = 0.5 * u * u; u[t % 3] *= x[1]"),
}
X = np.linspace(0.3, 0.9, 8)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_two_shadows_take_turns(name):
    start, steps, step = CASES[name]
    f = jitted(LOOP.format(start=start, steps=steps, step=step))
    pushes = [line for line in s2s.source(f, X, 1, tuned=True).splitlines() if "push(" in line]
    assert name == "shrinking" or not any(", d_" in line for line in pushes)
    for count in (0, 1, 2, 3, 6):
        slopes = [(f.py_func(X + h, count) - f.py_func(X - h, count)) / 2e-6 for h in 1e-6 * np.eye(X.size)]
        np.testing.assert_allclose(s2s.grad(f)(X, count), slopes, rtol=1e-5, atol=1e-7)
