"""An exception or Ctrl-C midway leaves constant data intact, frees what was saved, and spoils no later call."""

import gc
import math
import signal
import sys

import numpy as np
import pytest
from numba import njit, prange
from numba.typed import List

import s2s
from s2s.runtime import allocator

pytestmark = pytest.mark.slow
SIZE, STEPS = 40_000, 30


@njit
def stepping(x, rates, fail):
    u = x.copy()
    for _ in range(STEPS):
        for i in range(u.size):
            u[i] = math.sin(u[i]) * rates[i]
    return u.sum() + np.random.randint(1 - fail)


@njit(parallel=True)
def in_parallel(x, rates, fail):
    u = x.copy().reshape(100, -1)
    for i in prange(100):
        step = 0
        while step < STEPS:
            step += 1
            for j in range(u.shape[1]):
                u[i, j] = math.sin(u[i, j]) * rates[j]
    return np.sum(u * u) + np.random.randint(1 - fail)


@njit
def one_pass(x, rates, fail):
    u = x.copy()
    for i in range(1, u.size):
        u[i] = math.sin(u[i]) * rates[i] + 0.0 * u[i - 1]
    return np.dot(u, u) + np.random.randint(1 - fail)


@njit
def gate(y, fail):
    return y


def gate_backward(fail, d):
    return d + np.random.randint(1 - fail), None


s2s.defvjp(gate, lambda y, fail: (y, fail), gate_backward)


@njit
def in_reverse(x, rates, fail):
    """Only its reverse sweep can fail, halfway."""
    u = x.copy()
    for step in range(STEPS):
        for i in range(u.size):
            u[i] = math.sin(u[i]) * rates[i]
        u[0] = gate(u[0], fail and step == STEPS // 2)
    return u.sum()


def in_python_reverse(x, rates, fail):
    return stepping(gate(stepping(x, rates, False), fail) * x / SIZE, rates, False)


def in_python(x, rates, fail):
    return 2 * stepping(np.sin(x), rates, False) + stepping(x, rates, fail)


def inputs():
    return np.linspace(0.1, 1, SIZE), np.linspace(1, 1.3, SIZE)


def own_arrays(way):
    """Under a ceiling, a failed call leaves the state and its shadows, but no snapshot and no saved step."""
    return 4 * 8 * SIZE if way == "ceiling" else 0


def assert_right(f, gradient, x, rates):
    np.testing.assert_array_equal((x, rates), inputs())
    slope = (f(x + 1e-6, rates, False) - f(x - 1e-6, rates, False)) / 2e-6
    assert gradient(x, rates, False).sum() == pytest.approx(slope, rel=1e-6)


WAYS = {
    "grad": s2s.grad,
    "vjp": lambda f: lambda x, *rest: s2s.vjp(lambda x: f(x, *rest), x)[1](1.0)[0],
    "ceiling": lambda f: s2s.grad(f, memory="4MB"),
}
CASES = [(f, way) for f in (stepping, in_parallel, one_pass, in_reverse) for way in ("grad", "vjp")]
CASES += [(in_python, "grad"), (in_python_reverse, "grad"), (stepping, "ceiling"), (in_reverse, "ceiling")]


@pytest.mark.parametrize(("f", "way"), CASES, ids=lambda p: getattr(p, "__name__", p))
def test_an_exception_frees_the_saved_values(f, way):
    gradient, (x, rates) = WAYS[way](f), inputs()
    gradient(x, rates, False)
    gc.collect()
    before = allocator.state.used
    for _ in range(3):
        with pytest.raises(ValueError):  # before a `raise` of its own, a function lets go of its variables
            gradient(x, rates, True)
    gc.collect()
    assert allocator.state.used - before <= 3 * own_arrays(way)
    assert_right(f, gradient, x, rates)


def test_an_array_that_escapes_a_failed_call_stays_valid():
    @njit
    def escaping(x, log):
        u = np.sin(x)
        for _ in range(3):
            u = np.sin(u) * x
        log.append(np.full(SIZE, 7.0))
        if u[0] > 0:
            raise ValueError(np.full(SIZE, 8.0))
        return u.sum()

    x, log = inputs()[0], List([np.zeros(1)])
    with pytest.raises(ValueError) as caught:
        s2s.grad(escaping)(x, log)
    s2s.grad(escaping)(-x - math.pi, List([np.zeros(1)]))
    assert (log[1] == 7).all() and (caught.value.args[0] == 8).all()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer of CPU time")
@pytest.mark.parametrize("way", [*WAYS, "jvp"])
def test_ctrl_c_during_machine_code_is_a_keyboard_interrupt(way):
    def tangent(x, *rest):
        return s2s.jvp(stepping, (x, *rest), (np.ones(SIZE),), (0,))[1] + np.zeros(1)

    gradient, (x, rates) = tangent if way == "jvp" else WAYS[way](stepping), inputs()
    gradient(x, rates, False)
    gc.collect()
    before, handler = allocator.state.used, signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for delay in np.linspace(0.001, 0.03, 12):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, delay)
                while True:
                    gradient(x, rates, False)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    gc.collect()
    assert allocator.state.used - before <= 12 * own_arrays(way)
    assert_right(stepping, gradient, x, rates)


def host(x, rates):
    u = x * rates
    for _ in range(2):
        u[1:] = np.sin(u[:-1]) * rates[1:]
        damp(u, rates)
    return np.sum(u * u)


@njit
def damp(u, rates):
    for i in range(u.size):
        u[i] = math.tanh(u[i]) * rates[i]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # one sent as a generator is dropped
@pytest.mark.parametrize("memory", [None, "1MB"])
def test_ctrl_c_at_any_call_of_either_sweep(memory):
    """Python looks for a signal when it enters a function, so send one at each of many entries."""
    gradient, x, rates = s2s.grad(host, memory=memory), np.linspace(0.1, 1, 6), np.linspace(1, 1.3, 6)
    want, original = gradient(x, rates), (x.copy(), rates.copy())
    assert want.sum() == pytest.approx((host(x + 1e-6, rates) - host(x - 1e-6, rates)) / 2e-6, rel=1e-6)

    def interrupted(at):
        calls = 0

        def count(frame, event, arg):
            nonlocal calls
            calls += 1
            if calls == at:
                signal.raise_signal(signal.SIGINT)

        sys.settrace(count)
        try:
            gradient(x, rates)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        return calls

    total = interrupted(0)
    for at in range(1, total, total // 400 + 1):
        interrupted(at)
        np.testing.assert_array_equal((x, rates), original, err_msg=str(at))
        assert x.flags.writeable and rates.flags.writeable, at
        np.testing.assert_array_equal(gradient(x, rates), want, err_msg=str(at))
