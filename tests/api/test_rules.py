import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import s2s

X = np.array([0.5, 1.5])


def gradient(f, *args):
    return s2s.vjp(f, *args)[1](1.0)


def test_implicit_rule_for_a_solver_in_both_modes_and_second_order():
    def root(a, power=3):
        return optimize.brentq(lambda x: x**power - a, 0, 10, xtol=1e-15)

    def forward(a, power):
        x = root(a, power)
        return x, power * x ** (power - 1)

    def rule(args, tangents):
        x, slope = forward(*args)
        return x, tangents[0] / slope

    with pytest.raises(s2s.Error, match="brentq"):
        gradient(root, 8.0)
    s2s.defvjp(root, forward, lambda slope, g: (g / slope, None))
    assert gradient(lambda a: root(a) + root(a=a, power=1), 8.0)[0] == pytest.approx(1 + 1 / 12)
    with pytest.raises(s2s.Error, match="`root` has a custom rule, but none for forward mode"):
        s2s.jvp(root, (8.0,), (1.0,))
    s2s.defjvp(root, rule)
    assert s2s.jvp(root, (8.0,), (1.0,))[1] == pytest.approx(1 / 12)
    assert s2s.hvp(root, (8.0,), (1.0,))[0] == pytest.approx(-2 / 9 * 8 ** (-5 / 3))


def test_rule_for_a_function_of_a_library():
    s2s.defvjp(special.spence, lambda z: (special.spence(z), z), lambda z, g: (g * np.log(z) / (1 - z),))

    def f(x):
        y = x.copy()
        total = special.spence(y).sum()
        y[:] = 7  # the rule has saved this array
        return total

    assert_allclose(gradient(f, X)[0], np.log(X) / (1 - X))


def test_function_that_overwrites_its_argument():
    def stretch(a, k):
        a *= k

    def forward(a, k):
        before = a.copy()
        return stretch(a, k), (before, k)

    def rule(args, tangents):
        tangents[0][:] = tangents[0] * args[1] + args[0] * tangents[1]
        return stretch(*args), None

    def backward(saved, _, after):
        return after * saved[1], after @ saved[0]

    def f(a, k):
        stretch(a[::-1], k)
        return a @ a

    s2s.defvjp(stretch, forward, backward)
    with pytest.raises(s2s.Error, match=r"(?s)overwrites argument 0.*writes=\(0,\)"):
        gradient(f, X.copy(), 3.0)
    s2s.defvjp(stretch, forward, backward, writes=(0,))
    s2s.defjvp(stretch, rule, writes=(0,))
    da, dk = gradient(f, X.copy(), 3.0)
    assert_allclose([*da, dk], [9, 27, 15])
    assert s2s.jvp(f, (X.copy(), 3.0), (np.ones(2), 1.0))[1] == pytest.approx(51)


@pytest.mark.parametrize("result", [X, (X, X), (X[:1],), (X.astype(np.float32),), ([1.0, 1.0],)])
def test_wrong_result_names_the_rule(result):
    def f(x):
        return x.sum()

    def backward(saved, g):
        return result

    s2s.defvjp(f, lambda x: (f(x), None), backward)
    with pytest.raises(s2s.Error, match=r"test_rules.py:\d+: .*`backward`, the backward rule of `f`"):
        gradient(f, X)


def test_rule_whose_value_is_its_argument():
    def clipped(x):
        return x

    s2s.defvjp(clipped, lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))
    assert_array_equal(gradient(lambda x: 5 * clipped(x).sum() + 2 * x.sum(), X)[0], [3, 3])
    assert gradient(lambda t: 5 * clipped(t) + 2 * t, 1.0) == (3,)


def test_rule_cannot_hide_what_a_closure_reads():
    def f(x):
        def inner(y):
            return x * y

        s2s.defvjp(inner, lambda y: (inner(y), None), lambda _, g: (g * x,))
        return inner(2 * x)

    with pytest.raises(s2s.Error, match="not among"):
        gradient(f, 1.0)


def test_stop_gradient():
    def f(x, t):
        held = s2s.stop_gradient({"x": x, "t": t})
        return x @ held["x"] * math.sin(t) * held["t"]

    dx, dt = gradient(f, X, 2.0)
    assert_allclose([*dx, dt], [*(2 * math.sin(2) * X), 5 * math.cos(2)])
    assert s2s.hvp(lambda t: t * t * s2s.stop_gradient(t), (3.0,), (1.0,)) == (6,)
