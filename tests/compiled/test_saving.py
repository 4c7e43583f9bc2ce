"""What the reverse sweep reads again where it lies, and what it must have saved."""

import random

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slopes

FILLS = {
    "history": """
        def f(a):
            for t in range(a.shape[0] - 1):
                now, new = a[t], a[t + 1]
                for i in range(1, now.size):
                    new[i] = now[i - 1] * now[i]
            return np.sum(a[-1])
    """,
    "table": """
        def f(a):
            for i in range(1, a.shape[0]):
                for j in range(1, a.shape[1]):
                    a[i, j] = a[i - 1, j] * a[i, j - 1] + math.sin(a[i - 1, j - 1])
            return a[-1, -1]
    """,
    "back substitution": """
        def f(a):
            for i in range(a.shape[0] - 1, -1, -1):
                s = 1.0
                for k in range(i + 1, a.shape[0]):
                    s -= a[k, 1] * a[k, 0]
                a[i, 0] = s
            return a[0, 0]
    """,
}


def assert_right(f, a):
    along = np.random.default_rng(1).normal(size=a.shape)
    slope = (f.py_func(a + 1e-6 * along) - f.py_func(a - 1e-6 * along)) / 2e-6
    assert np.vdot(s2s.grad(f)(a.copy()), along) == pytest.approx(slope, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("name", FILLS)
def test_elements_that_are_final_are_not_saved(interpreted, name):
    f, a = jitted(FILLS[name]), np.random.default_rng(0).uniform(0.5, 1, (5, 5))
    assert "saved" not in s2s.source(f, a) and "push" not in s2s.source(f, a)
    assert_right(f, a)


def triangular_nest(rng):
    """Its indices stay within -1 and n, so some wrap round."""
    lines, counters = ["def f(a):", "    n = a.shape[0] - 1"], []

    def element():
        index = (rng.choice([*counters * 4, "0"]) + rng.choice(["", "", "", " + 1", " - 1"]) for _ in range(2))
        return f"a[{', '.join(index)}]"

    def maybe_update(chance):
        if rng.random() < chance:
            lines.append(f"{'    ' * (len(counters) + 1)}{element()} = math.sin({element()}) * {element()} + 0.5")

    for counter in "ijk"[: rng.randint(1, 3)]:
        outer = rng.choice(counters or ["1"])
        low, high = rng.choice([("0", "n"), ("1", "n"), ("1", outer), (f"{outer} + 1", "n"), (outer, "n")])
        bounds = rng.choice([f"{low}, {high}"] * 2 + [f"{low}, {high}, 2", f"{high} - 1, {low} - 1, -1"])
        lines.append(f"{'    ' * (len(counters) + 1)}for {counter} in range({bounds}):")
        counters.append(counter)
        maybe_update(0.15)
    maybe_update(1)
    while counters := counters[:-1]:
        maybe_update(0.2)
    return "\n".join([*lines, "    return np.sum(a * a)"])


@pytest.mark.parametrize("seed", range(12))
def test_a_random_triangular_nest(interpreted, seed):
    assert_right(jitted(triangular_nest(random.Random(seed))), np.random.default_rng(0).uniform(0.5, 1, (6, 6)))


STENCILS = {
    "loops": """
        def f(a):
            new = a.copy()
            for _ in range(3):
                for i in range(1, a.shape[0] - 1):
                    for j in range(a.shape[1]):
                        new[i, j] = a[i - 1, j] * a[i, j - 1] * a[i + 1, j]
                a, new = new, a
            return np.sum(a)
    """,
    "slices": """
        def f(a):
            for _ in range(3):
                a[1:-1] = a[1:-1] * (a[2:] ** 2 - a[:-2] ** 2)
            return np.sum(a)
    """,
    "within a loop that could be replayed": """
        def f(a):
            total, u = 0.0, a[0].copy()
            for t in range(3):
                for i in range(1, u.size - 1):
                    total += u[i - 1] * u[i] * u[i + 1] * a[t, i]
                u[t + 1] = total
            return total
    """,
}


@pytest.mark.parametrize("name", STENCILS)
def test_a_stencil_saves_one_copy_of_its_array(interpreted, name):
    f, a = jitted(STENCILS[name]), np.random.default_rng(0).uniform(0.5, 1, (5, 4))
    source = s2s.source(f, a, tuned=True)
    assert "_copy" in source and "saved_value" not in source
    assert_right(f, a)


MARCH = """
    def f(x, length):
        total = 0.0
        for ray in range(3):
            t, cell, depth = 0.1 * ray, ray, 0.0
            while t < length:
                depth += x[cell % x.size] ** 2 * t
                t += {step}
                cell += 2
                {then}
            total += math.sin(depth) * t
        return total
"""


@pytest.mark.parametrize(
    ("step", "then", "saves"),
    [
        ("0.3", "", False),
        ("0.3", "if cell > 5: break", False),
        ("0.3 + 0.1 * (x[cell % x.size] > 0.5)", "", False),
        ("0.3 * x[0]", "", True),
        ("0.3", "if depth > 0.2: break", True),
    ],
)
def test_a_march_by_inactive_steps_starts_again_and_saves_nothing(step, then, saves):
    f, x = jitted(MARCH.format(step=step, then=then)), np.array([0.9, 0.4, 0.7])
    assert ("push(" in s2s.source(f, x, 1.0)) is saves
    for length in (0.0, 0.15, 1.43):
        np.testing.assert_allclose(s2s.grad(f)(x, length), slopes(lambda x, n=length: f(x, n), x), rtol=1e-6, atol=1e-9)


def test_a_costly_value_that_no_iteration_changes_is_not_saved():
    f = jitted("""
        def f(x, rate):
            total = 0.0
            for i in range(x.size):
                y = 1.0
                for k in range(i):
                    y *= x[k] + math.exp(-rate * i) * x[i]
                total += y
            return total
    """)
    x = np.array([0.9, 0.4, 0.7])
    assert "costly" not in s2s.source(f, x, 0.3)
    np.testing.assert_allclose(s2s.grad(f)(x, 0.3), slopes(lambda x: f(x, 0.3), x), rtol=1e-6)


def test_a_table_within_an_iteration_keeps_its_costly_results():
    f = jitted("""
        def f(x):
            total, n = 0.0, x.size
            for s in range(2):
                table = np.zeros((n + 1, n + 1))
                for i in range(n):
                    for j in range(n):
                        table[i + 1, j + 1] = math.exp(-table[i, j + 1] * x[i] - table[i + 1, j] * x[j] - s)
                total += table[n, n]
            return total
    """)
    assert "costly to recompute" in s2s.source(f, np.ones(1))
    for x in (np.array([0.9]), np.array([0.9, 0.4, 0.7])):
        np.testing.assert_allclose(s2s.grad(f)(x), slopes(f, x), rtol=1e-6, atol=1e-9)


def test_a_vector_that_a_product_replaces_is_copied_once_for_it():
    f = jitted("""
        def times(a, v):
            out = np.zeros(v.size)
            for i in range(v.size):
                for j in range(v.size):
                    out[i] += a[i, j] * v[j]
            return out

        def f(a):
            v = a[0].copy()
            for _ in range(3):
                v = times(a, v)
                v[0] = math.sin(v[1])
            return v[0] * v[1]
    """)
    a = np.array([[0.9, 0.4], [0.7, -0.3]])
    assert "v_copy" in s2s.source(f, a, tuned=True)
    np.testing.assert_allclose(s2s.grad(f)(a), slopes(f, a), rtol=1e-6)
