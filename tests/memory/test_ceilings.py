import ctypes
import gc
import os
import pickle
import signal
import threading

import numpy as np
import pytest
from numba import cuda, njit

import s2s
from s2s.checkpoint import compiled
from s2s.checkpoint.progress import Progress
from tests.memory import programs
from tests.memory.sweep import assert_alike, compare, outcome, smallest_ceiling
from tests.memory.test_schedule import binomial_optimum

C = np.linspace(0.5, 1.5, 12)
getpid = ctypes.CDLL(None).getpid
getpid.argtypes, getpid.restype = [], ctypes.c_int


def name(function):
    return function.__name__


def least_for(f, *args):
    return smallest_ceiling(lambda memory: outcome(f, args, 0, memory=memory))


@pytest.mark.parametrize(
    "f",
    [programs.rotating, programs.until_done, programs.calling, programs.with_effects]
    + [
        pytest.param(f, marks=pytest.mark.slow)
        for f in programs.COMPILED[1:] + programs.PYTHON[1::2] + [programs.repeating]
        if f is not programs.until_done
    ],
    ids=name,
)
def test_a_ceiling_changes_neither_the_gradient_nor_the_effects(f, interpreted, budgets):
    steps = 40 if f is programs.noisy else 16  # it must save more than the random streams' state
    least = compare(f, (C, steps), factors=(1, 1.6, 4))
    assert all(budget.held == 0 for budget in budgets)
    assert all(budget.peak <= budget.limit for budget in budgets[1:])
    assert sum(tally.repeated for tally in budgets[1].tallies.values()) > 0
    with pytest.raises(s2s.Error, match="smallest that works"):
        outcome(f, (C, steps), 0, memory=least - 1)


@pytest.mark.slow
@pytest.mark.parametrize("f", [programs.allocating, programs.noisy, programs.recording], ids=name)
def test_the_same_in_machine_code(f):
    compare(f, (C, 30))


@pytest.mark.parametrize("f", [programs.rotating, programs.calling], ids=name)
def test_against_finite_differences(f, interpreted):
    along = np.cos(np.arange(C.size))
    slope = (f(C + 1e-6 * along, 20) - f(C - 1e-6 * along, 20)) / 2e-6
    assert s2s.grad(f, memory=2 * least_for(f, C, 20))(C, 20) @ along == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("f", [programs.rotating, programs.calling, programs.numpy_only], ids=name)
def test_the_smallest_ceiling_does_not_grow_with_the_steps(f, interpreted):
    assert least_for(f, C, 60) == least_for(f, C, 20)


@pytest.mark.parametrize("snapshots", [1, 2, 3, 6])
def test_a_compiled_loop_repeats_no_more_than_the_binomial_optimum(snapshots, interpreted, budgets):
    least = least_for(programs.rotating, C, 25)
    s2s.grad(programs.rotating, memory=10**6)(C, 25)
    (tally,) = budgets[-1].tallies.values()
    s2s.grad(programs.rotating, memory=least + (snapshots - 1) * tally.snapshot)(C, 25)
    (tally,) = budgets[-1].tallies.values()
    assert tally.steps == 25 and 0 < tally.repeated <= binomial_optimum(25, snapshots)


@pytest.mark.parametrize("steps", [0, 1])
def test_a_loop_that_hardly_runs(steps, interpreted):
    for f in (programs.rotating, programs.until_done, programs.calling):
        assert_alike(s2s.grad(f, memory="1MB")(C, steps), s2s.grad(f)(C, steps))


@njit
def evolved(u, c, steps):
    for _ in range(steps):
        u = np.sin(u * c) + 0.2
    return u


def evolved_in_python(u, c, steps):
    for _ in range(steps):
        u = np.sin(u * c) + 0.2
    return u


@pytest.mark.parametrize("f", [evolved, evolved_in_python], ids=name)
def test_a_pullback_can_be_called_again_after_the_inputs_change(f, interpreted):
    u, c = C / 2, C.copy()
    least = smallest_ceiling(lambda memory: s2s.vjp(f, u, c, 12, memory=memory))
    (value, pull), (expected, plain) = s2s.vjp(f, u, c, 12, memory=2 * least), s2s.vjp(f, u, c, 12)
    assert_alike(value, expected)
    u[:], c[:], value[:] = 0, 0, 0
    for cotangent in (C, -(C**2), C):
        assert_alike(pull(cotangent), plain(cotangent))
    assert not u.any() and not c.any() and not value.any()


@cuda.jit
def advance(new, u, c):
    i = cuda.grid(1)
    if i < u.size:
        new[i] = u[i] + 0.1 * c[i] * u[(i + 1) % u.size] * (1 - u[i])


def launching(c, steps):
    u, new, rates = cuda.to_device(c / 2), cuda.device_array(c.size), cuda.to_device(c)
    for _ in range(steps):
        advance[1, 4](new, u, rates)
        u, new = new, u
    return np.sum(u.copy_to_host() ** 2)


@pytest.mark.slow
def test_a_python_loop_of_launches(interpreted, budgets):
    assert compare(launching, (C[:3], 12), factors=(1.5,)) == least_for(launching, C[:3], 24)
    assert budgets[1].tallies[None].repeated > 0


@pytest.mark.slow
def test_the_kernel_that_compares_buffers(interpreted):
    from s2s.host.trace.storage import differ_on_device

    a, b = (cuda.to_device(np.array([1, 2, k], np.uint8)) for k in (3, 4))
    assert differ_on_device(a, b) and not differ_on_device(a, a)


@njit
def calling_c(c, steps):
    u = c.copy()
    for _ in range(steps):
        u[:] = np.sin(u * c) + (getpid() > 0)
    return u.sum()


def test_an_effect_that_cannot_be_replayed_is_refused_only_if_it_would_have_to_be(interpreted):
    with pytest.raises(s2s.Error, match=r"(?s)cannot run again.*getpid\(\) > 0"):
        s2s.grad(calling_c, memory=2000)(C, 50)
    assert_alike(s2s.grad(calling_c, memory="1MB")(C, 50), s2s.grad(calling_c)(C, 50))


def test_a_custom_rule_is_never_called_again(interpreted):
    calls = []

    def squash(u):
        return np.tanh(u)

    s2s.defvjp(squash, lambda u: (calls.append(1) or np.tanh(u), np.tanh(u)), lambda y, d: (d * (1 - y * y),))

    def loss(c):
        u = c
        for _ in range(30):
            u = squash(u * c)
        return u.sum()

    with pytest.raises(s2s.Error, match=r"(?s)cannot run again.*squash\(u \* c\)"):
        s2s.grad(loss, memory=1000)(C)
    compare(loss, (C,), factors=(1,))
    assert len(calls) == 4 * 30


@njit
def failing(c, steps):
    u = c.copy()
    for t in range(steps):
        u[:] = np.sin(u * c)
        if t == 9:
            raise ValueError("blown up")
    return u.sum()


def test_an_error_in_the_loop_surfaces_and_nothing_stays(interpreted, budgets):
    with pytest.raises(ValueError, match="blown up"):
        s2s.grad(failing, memory=1000)(C, 20)
    gc.collect()
    assert budgets[0].held == 0 and not compiled._RUNS


def test_a_ceiling_inside_another_derivative_is_refused(interpreted):
    with pytest.raises(s2s.Error, match="first derivatives"):
        s2s.jvp(lambda c: s2s.grad(programs.rotating, memory="1MB")(c, 3), (C,), (C,))


def test_threads_and_pickles(interpreted):
    gradient = pickle.loads(pickle.dumps(s2s.grad(programs.calling, memory=2000)))
    found = {}
    threads = [threading.Thread(target=lambda k=k: found.update({k: gradient(C * k, 15)})) for k in (1, 2, 3)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert_alike([found[k] for k in (1, 2, 3)], [s2s.grad(programs.calling)(C * k, 15) for k in (1, 2, 3)])
    with pytest.raises(s2s.Error, match="too small"):
        pickle.loads(pickle.dumps(s2s.grad(programs.calling, memory=1)))(C, 15)


@pytest.mark.parametrize("f", [programs.rotating, programs.until_done, programs.calling], ids=name)
def test_the_bar_goes_through_both_sweeps(f, interpreted, capsys):
    assert_alike(s2s.grad(f, progress=True)(C, 20), s2s.grad(f)(C, 20))
    shown = capsys.readouterr()
    assert not shown.out and shown.err.index("forward") < shown.err.index("reverse")
    assert shown.err.rpartition("\r")[2].startswith("reverse: 100%")


@pytest.mark.slow
@pytest.mark.parametrize("sweep", ["forward", "reverse"])
def test_ctrl_c_stops_machine_code_between_blocks(sweep, monkeypatch):
    seen = []

    def interrupt(self, done, total):
        seen.append(done)
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(Progress, sweep, interrupt)
    with pytest.raises(KeyboardInterrupt):
        s2s.grad(programs.allocating, progress=True)(C, 1000)
    assert len(seen) == 1


def test_a_python_loop_saves_nothing_of_an_array_that_never_changes(interpreted, budgets):
    @njit
    def scaled(u, c):
        u *= c

    def loss(u, c):
        for _ in range(20):
            scaled(u, c)
        c[:] = 0.0
        return u.sum()

    c = np.linspace(0.9, 1.1, 2048)
    assert_alike(s2s.grad(loss, memory="10MB")(np.ones(c.size), c.copy()), c**20)
    assert budgets[0].tallies[None].saved < 12 * c.nbytes
