"""Work arrays move into their loops, and loops into their readers, only where that changes no result."""

import textwrap

import numpy as np
import pytest
from numba import typeof

import s2s
from s2s.compiler.pipeline import Mode, compiling, for_adjoint, lower
from s2s.ir import ops
from s2s.ir.types import is_array
from s2s.ir.walk import cells
from tests.support.modules import jitted
from tests.support.slopes import slopes


def lasting_arrays(f, *args):
    """The names of the arrays that are allocated outside all loops in the function that is differentiated."""
    with compiling():
        primal = lower(f, [typeof(arg) for arg in args], Mode())
        body = for_adjoint(primal, Mode())[primal.root].body
    return {s.target.name for s in body if ops.is_op(ops.applied(s), ops.EMPTY, ops.ZEROS)}


def check(f, x, *rest):
    value, gradient = s2s.value_and_grad(f)(x, *rest)
    assert value == pytest.approx(f(x, *rest))
    if x.size:
        np.testing.assert_allclose(gradient, slopes(lambda x: f(x, *rest), x), rtol=1e-6, atol=1e-8)


def points(size):
    return np.linspace(0.3, 1.1, size)


def with_work_array(body):
    head = "def f(x, rounds):\n    n, total = x.size, 0.0\n    t = np.ones(n)\n    for s in range(rounds):\n"
    return jitted(head + textwrap.indent(textwrap.dedent(body).lstrip("\n"), " " * 8) + "\n    return total")


PRIVATE = {
    "filled": "for k in range(n): t[k] = x[k] * s\nfor k in range(n): total += math.sin(t[k] * t[-1])",
    "cleared": "t[:] = 0.0\nfor k in range(n): t[k // 2] += x[k] * s\ntotal += np.sum(np.sin(t))",
    "assigned": "t[:] = x * s\nt *= x\nfor k in range(n): total += t[k] * t[0]",
    "in part": "for k in range(1, n): t[k] = x[k] + s\nfor k in range(2, n): total += t[k] * t[k - 1]",
    "by recurrence": "t[0] = x[0] * s\nfor k in range(1, n): t[k] = math.sin(t[k - 1]) * x[k]\ntotal += t[-1]",
    "backwards": "t[n - 1] = s\nfor k in range(n - 2, -1, -1): t[k] = math.cos(t[k + 1] * x[k])\ntotal += t[0]",
    "on both paths": """
        for k in range(n):
            if x[k] > 0.6: t[k] = math.exp(x[k] * s)
            else: t[k] = s
        total += t.max()""",
}
SHARED = {
    "added to": "for k in range(n): t[k] += x[k] * s\ntotal += np.sum(t * t)",
    "but for the first": "for k in range(1, n): t[k] = x[k]\ntotal += np.sum(t * t)\nt[0] = total",
    "but for the last": "for k in range(n - 1): t[k] = x[k]\ntotal += np.sum(t * t)\nt[n - 1] = total",
    "read ahead": "for k in range(n - 1):\n    t[k] = x[k] * s\n    total += t[k] * t[k + 1]",
    "read round the end": "for k in range(n):\n    t[k] = x[k] * s\n    total += t[k] * t[k - 1]",
    "on one path": "for k in range(n):\n    if (k + s) % 2: t[k] = x[k] * s\ntotal += np.sum(t * t)",
    "until a break": "for k in range(n):\n    t[k] = x[k] + s\n    if k > 2 - s: break\ntotal += np.sum(t * t)",
    "in steps": "for k in range(0, n, 2): t[k] = x[k]\ntotal += np.sum(t * t)\nt[-2 % n] = total",
    "in a loop that may not run": "for _ in range(s % 2): t[0] = x[0] * s\ntotal += t[0] ** 2",
    "to a moving bound": "for k in range(min(n, 3 - s)): t[k] = x[k] + s\ntotal += np.sum(t * t)",
}


@pytest.mark.parametrize("name", [*PRIVATE, *SHARED])
def test_a_work_array_is_private_only_if_it_is_written_before_it_is_read(name):
    f = with_work_array({**PRIVATE, **SHARED}[name])
    assert ("t" in lasting_arrays(f, points(1), 1)) is (name in SHARED)
    for size, rounds in ((1, 2), (2, 0), (2, 1), (5, 3)):
        check(f, points(size), rounds)


@pytest.mark.parametrize("use", ["t[0]", "kept[0]"])
def test_a_work_array_that_is_read_after_its_loop_stays(use):
    f = jitted(f"""
        def f(x):
            t, kept, total = np.zeros(x.size), np.zeros(x.size)[:], 0.0
            for s in range(3):
                for k in range(x.size):
                    t[k] = x[k] * s
                kept = t[:]
                total += np.sum(t * t)
            return total + {use}
    """)
    check(f, points(3))


def test_a_work_array_of_negative_size_raises_even_if_its_loop_never_runs():
    f = jitted("""
        def f(x, m):
            t, total = np.empty(m), 0.0
            for s in range(x.size):
                for k in range(m):
                    t[k] = x[s] * k
                for k in range(m):
                    total += t[k] * t[m - 1 - k]
            return total
    """)
    check(f, points(3), 4)
    with pytest.raises(ValueError, match="negative"):
        s2s.grad(f)(points(0), -1)


MODEL = """
    def f(x, y):
        t = np.zeros(x.size)
        for i in {loop}(x.size):
            for k in range(i + 1):
                t[i] += math.sin(x[k]) / x[i]
        total = 0.0
        {reader}
        return total
"""
READERS = {
    "total = t.sum()": [(0, 0), (1, 0), (11, 0)],
    "total = np.sum((t - y) ** 2)": [(0, 0), (0, 1), (1, 0), (1, 3), (3, 1), (11, 11)],
    "for i in range(y.size): total += t[i] * y[i] * total + t[i]": [(0, 0), (3, 0), (3, 2), (3, 3)],
}


@pytest.mark.parametrize("reader", READERS)
def test_a_loop_moves_into_its_reader_and_still_raises(reader):
    f = jitted(MODEL.format(loop="range", reader=reader))
    assert "t" not in lasting_arrays(f, points(1), points(1))
    for n, m in READERS[reader]:
        check(f, points(n), points(m))
        if n:
            with pytest.raises(ZeroDivisionError):
                s2s.grad(f)(np.append(points(n - 1), 0.0), points(m))


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_a_parallel_loop_moves_only_into_a_reader_that_can_be_parallel(reader):
    f = jitted(MODEL.format(loop="prange", reader=reader), "parallel=True")
    assert ("t" in lasting_arrays(f, points(1), points(1))) is reader.startswith("for")
    check(f, *map(points, READERS[reader][-1]))


@pytest.mark.parametrize(
    "reader",
    [
        "for i in range(x.size): total += t[i] * t[i - 1]",
        "for i in range(x.size + 9): total += t[i] if i < x.size else 1.0",
        "y[:] = 2.0; total = np.sum(t * t)",
        "total = np.sum(t * t); total += t[0]",
    ],
)
def test_a_loop_stays_where_its_reader_needs_other_rows_or_its_inputs_change(reader):
    f = jitted(MODEL.format(loop="range", reader=reader).replace("/ x[i]", "* y[i]"))
    x, y = points(4), points(4)
    assert "t" in lasting_arrays(f, x, y)
    np.testing.assert_allclose(s2s.grad(f)(x, y.copy()), slopes(lambda x: f(x, y.copy()), x), rtol=1e-6)


def test_a_chain_of_loops_over_two_axes_needs_no_array():
    f = jitted("""
        def f(x, y):
            a, b = np.empty((x.size, 3)), np.zeros(x.size)
            for i in range(x.size):
                for j in range(3):
                    v = x[i]
                    for _ in range(j):
                        v = math.sin(v)
                    a[i, j] = v
            for i in range(x.size):
                for j in range(3):
                    b[i] += a[i, j] ** 2
            return np.sum(b * y)
    """)
    assert not lasting_arrays(f, points(1), points(1))
    for n, m in ((0, 0), (1, 4), (4, 1), (4, 4)):
        check(f, points(n), points(m))


@pytest.mark.parametrize(
    ("before", "between", "after", "in_place"),
    [
        ("", "", "", True),
        ("", "", "total += old[0]", False),
        ("", "total += old[-1] * x[0]", "", False),
        ("", "", "kept = push", False),
        ("", "", "if t == 1: kept = old", False),
        ("kept = push[:]", "", "", False),
    ],
)
def test_an_array_that_each_step_replaces_is_kept_if_nothing_needs_the_old_one(before, between, after, in_place):
    f = jitted(f"""
        def f(x, steps):
            n, total = x.size, 0.0
            y, push, kept = x.copy(), np.ones(n), np.ones(n)[:]
            {before}
            for t in range(steps):
                old = push[:]
                y += old * x
                push = np.zeros(n)
                for k in range(t % 2, n):
                    push[k] += math.sin(y[k])
                    {between}
                {after}
            return total + np.sum(y * push) * kept[0]
    """)
    with compiling():
        function = lower(f, [typeof(points(1)), typeof(1)], Mode()).function
    assert any(is_array(cell.type) for cell in cells(function.body)) is not in_place
    for size, steps in ((1, 0), (1, 1), (3, 2), (3, 3)):
        check(f, points(size), steps)
