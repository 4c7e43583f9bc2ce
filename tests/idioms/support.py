"""Checks a function of one vector against finite differences of its own source, which Python runs."""

import types

import numpy as np
from numba.core.registry import CPUDispatcher

import s2s
from s2s.numba_internals import JITCLASS

POINT = np.array([0.7, 1.3, 0.4, 1.9, 1.1, 0.55])
ALONG, PROBE = np.random.default_rng(0).normal(size=(2, POINT.size))


def cases(module):
    """The functions of a module that take just `x`."""
    found = {name: getattr(f, "py_func", f) for name, f in vars(module).items() if not name.startswith("_")}
    own = {n: f for n, f in found.items() if isinstance(f, types.FunctionType) and f.__module__ == module.__name__}
    return [name for name, f in own.items() if f.__code__.co_varnames[: f.__code__.co_argcount] == ("x",)]


def interpreted(module, name):
    """The function with no compiled code under it, which saves a test from waiting for Numba."""
    namespace = dict(vars(module))
    for key, value in namespace.items():
        source = value.py_func if isinstance(value, CPUDispatcher) else value
        if isinstance(value, JITCLASS):
            namespace[key] = value.__base__
        elif isinstance(source, types.FunctionType) and source.__globals__ is vars(module):
            namespace[key] = types.FunctionType(
                source.__code__, namespace, key, source.__defaults__, source.__closure__
            )
    return namespace[name]


def slope(function, h=1e-4):
    def at(offset):
        return function(POINT + offset * ALONG)

    return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


def check(function, oracle=None, order=2, tolerance=1e-6):
    """The value, the effect on the argument, the gradient, and up to `order` the tangent and a Hessian product."""
    oracle, ours, theirs = oracle or function, POINT.copy(), POINT.copy()
    value, gradient = s2s.value_and_grad(function)(ours)
    wanted = slope(oracle)
    assert abs(wanted) > 1e-3
    np.testing.assert_allclose([value, *ours], [oracle(theirs), *theirs], rtol=tolerance)
    np.testing.assert_allclose(gradient @ ALONG, wanted, rtol=tolerance)
    if order > 0:
        np.testing.assert_allclose(s2s.jvp(function, (POINT.copy(),), (ALONG.copy(),))[1], wanted, rtol=tolerance)
    if order > 1:
        (product,) = s2s.hvp(function, (POINT.copy(),), (ALONG.copy(),))
        np.testing.assert_allclose(product @ PROBE, slope(s2s.grad(function)) @ PROBE, rtol=tolerance, atol=tolerance)
