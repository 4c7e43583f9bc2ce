"""Loops that allocate nothing at each step, and arrays that must outlive a step all the same."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted

pytestmark = pytest.mark.slow


def differences(f, x, *rest):
    return [(f(x + step, *rest) - f(x - step, *rest)) / 2e-6 for step in 1e-6 * np.eye(x.size)]


def check(f, x, *rest):
    np.testing.assert_allclose(s2s.grad(f)(x, *rest), differences(f.py_func, x, *rest), rtol=1e-5, atol=1e-7)


def test_iterations_share_one_tape():
    f = jitted("""
        def f(x, counts):
            total = 0.0
            for i in range(x.size):
                y, k = x[i], 0
                while k < counts[i]:
                    y, k = math.sin(y) + 0.001 * x[i], k + 1
                total += y
            return total
    """)
    x, counts = np.linspace(0.1, 1, 7), np.array([0, 1, 900, 2, 0, 3000, 40])
    assert "reset(tape)" in s2s.source(f, x, counts, tuned=True)
    check(f, x, counts)


def test_arrays_of_uneven_size_are_carved():
    f = jitted("""
        def f(x, sizes):
            total = 0.0
            for i in range(x.size):
                work = np.zeros(sizes[i])
                for k in range(1, work.size):
                    work[k] += math.sin(work[k - 1]) * 0.5 + x[i]
                total += work.sum() * x[i] / (1 + work.size)
            return total
    """)
    x, sizes = np.linspace(0.1, 1, 6), np.array([0, 1, 9000, 2, 70, 5])
    assert "carve(" in s2s.source(f, x, sizes, tuned=True)
    check(f, x, sizes)
    with pytest.raises(ValueError, match="negative dimensions"):
        s2s.grad(f)(x, -sizes)


def test_an_array_that_a_loop_gives_out_owns_its_memory():
    f = jitted("""
        def f(x, steps):
            u = x.copy()
            for _ in range(steps):
                new = np.empty(u.size)
                for i in range(u.size):
                    new[i] = u[i] * u[i - 1] + 0.1
                u = new
            return u.sum(), u
    """)
    x = np.linspace(0.1, 0.7, 5)
    for steps in (0, 1, 2, 30):
        gradient, u = s2s.grad(f, has_aux=True)(x, steps)
        s2s.grad(f, has_aux=True)(-x, steps)
        np.testing.assert_allclose(u, f.py_func(x, steps)[1])
        np.testing.assert_allclose(gradient, differences(lambda *a: f.py_func(*a)[0], x, steps), atol=1e-7)


def test_arrays_that_steps_save_lie_side_by_side():
    f = jitted("""
        def f(x, steps):
            u, total = x.copy(), 0.0
            for _ in range(steps):
                new = np.empty(u.size)
                for i in range(u.size):
                    new[i] = math.sin(u[i] * u[i - 1]) + x[i]
                u = new
                total += u[0]
            return total + u.sum()
    """)
    x = np.linspace(0.1, 0.7, 5)
    assert "carve(" in s2s.source(f, x, 1, tuned=True)
    for steps in (0, 1, 2, 300):
        check(f, x, steps)


def test_the_copies_that_steps_save_are_rows_of_one_array():
    f = jitted("""
        def f(x, steps):
            u, new = x.copy(), np.empty(x.size)
            for _ in range(steps):
                for j in range(u.size):
                    new[j] = 0.0
                    for i in range(u.size):
                        new[j] += math.sin(u[i] * u[j] + j)
                for j in range(u.size):
                    u[j] = 0.1 * new[j]
            return np.sum(u * u)
    """)
    assert "tape" not in s2s.source(f, np.ones(2), 1, tuned=True)
    for size, steps in ((0, 2), (1, 1), (5, 0), (5, 2), (11, 3)):
        check(f, np.linspace(0.1, 0.7, size), steps)


@pytest.mark.parametrize("swap", ["old, now, new = now, new, old", "now, new = new, now", "old, now = now, old"])
def test_swapped_buffers_are_swapped_back_and_their_steps_save_in_an_arena(swap):
    f = jitted(f"""
        def f(x, steps):
            old, now, new = x.copy(), x * x, np.zeros(x.size)
            for _ in range(steps):
                for i in range(1, x.size - 1):
                    new[i] = 0.5 * old[i] + x[i] * math.sin(now[i - 1] * now[i + 1])
                now[0] = new[1]
                {swap}
            return np.sum(now * now) + old[1] * new[2]
    """)
    x = np.linspace(0.1, 0.7, 6)
    lines = s2s.source(f, x, 1, tuned=True).splitlines()
    assert any("carve(" in line for line in lines) and not any("push(" in line and ", d_" in line for line in lines)
    for steps in (0, 1, 2, 3, 4, 200):
        check(f, x, steps)


def test_a_list_that_grows_in_a_loop_keeps_its_items():
    f = jitted("""
        def f(x, steps):
            u, energies, rows = x.copy(), [0.0], [x.copy()]
            for t in range(steps):
                u[:] = np.sin(u * x) + 0.1
                energies.append(np.sum(u * u))
                rows.append(u[: 1 + t % 3] * 2)
            return energies[steps // 2] * energies[-1] + rows[steps // 3][0] ** 2
    """)
    for steps in (0, 1, 2, 40):
        check(f, np.linspace(0.1, 0.7, 5), steps)
