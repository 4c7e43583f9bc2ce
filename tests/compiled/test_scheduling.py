"""That each pass for speed applies where it should, and that the promises hold in the code that it makes."""

import re

import numba
import numpy as np
import pytest

import s2s
from tests.support.modules import jitted

PIPELINE = """
    def f(x, out):
        for i in prange(x.size):
            out[i] = math.exp(x[i])
        total = 0.0
        for i in range(out.size):
            total += out[i] ** 2
        return total
"""
ENSEMBLE = """
    def f(x, steps):
        total = 0.0
        for i in prange(x.size):
            y = x[i]
            for _ in range(steps):
                y = math.sin(y)
            total += y
        return total
"""


def tuned(f, *args):
    return s2s.source(f, *args, tuned=True)


def differences(f, x, *rest):
    return [(f(x + step, *rest) - f(x - step, *rest)) / 2e-6 for step in 1e-6 * np.eye(x.size)]


def test_an_array_between_fused_loops_needs_no_shadow():
    f, x = jitted(PIPELINE, "parallel=True"), np.linspace(-1, 1, 21)
    assert "d_out = scratch" not in tuned(f, x, x.copy())
    for size in (21, 26):  # the second loop is the longer one
        out = np.ones(size)
        value, gradient = s2s.value_and_grad(f)(x, out)
        assert value == pytest.approx(np.exp(2 * x).sum() + size - 21)
        np.testing.assert_allclose(gradient, 2 * np.exp(2 * x))
        np.testing.assert_allclose(out[:21], np.exp(x))


@pytest.mark.slow
def test_outer_iterations_run_as_lanes_for_any_count_and_any_angle():
    f = jitted(ENSEMBLE, "parallel=True")
    assert "each(sin" in tuned(f, np.ones(1), 2)
    for size in (0, 1, 8, 13, 5001):
        x = np.geomspace(0.1, 1e9, size)
        np.testing.assert_allclose(s2s.grad(f)(x, 2), np.cos(np.sin(x)) * np.cos(x), rtol=1e-13)


def test_a_small_local_array_becomes_scalars():
    f = jitted("""
        def f(x):
            total = 0.0
            for i in range(x.shape[0]):
                r = np.empty(3)
                for k in range(3):
                    r[k] = x[i, k] - x[0, k]
                total += r[0] * r[1] * r[2]
            return total
    """)
    assert tuned(f, np.ones((4, 3))).count("scratch") == 2  # the import, and the gradient


def test_buffers_that_swap_names_save_into_arrays():
    f = jitted("""
        def f(now, new, steps):
            for _ in range(steps):
                for i in range(now.size):
                    new[i] = now[i] * now[i - 1]
                now, new = new, now
            return now[0]
    """)
    assert "push(tape, np.float64" not in tuned(f, np.ones(4), np.ones(4), 3)


@pytest.mark.slow
def test_a_compensated_sum_keeps_its_compensation():
    f = jitted("""
        def f(x):
            total = lost = 0.0
            for i in range(x.size):
                term = x[i] - lost
                new = total + term
                lost = (new - total) - term
                total = new
            return total
    """)
    x = np.array([1.0] + [1e-16] * 1000)
    value, gradient = s2s.value_and_grad(f)(x)
    assert value == f(x) > 1
    np.testing.assert_array_equal(gradient, 1)


@pytest.mark.slow
def test_a_logarithm_that_is_rounded_is_the_library_s():
    f = jitted("""
        def f(x, weights):
            total = 0.0
            for i in range(x.size):
                total += math.exp(-x[i] * 1e-9) * weights[int(math.log(x[i]) / math.log(3.0))]
            return total
    """)
    args = 3.0 ** np.arange(30), np.arange(30.0)
    assert "each(log" not in tuned(f, *args)
    assert s2s.value_and_grad(f)(*args)[0] == pytest.approx(f(*args), rel=1e-14)


@pytest.mark.parametrize(("last", "inlined"), [("", True), (" * int(4 * h[0])", False)])
def test_an_integer_on_the_tape_rounds_none_of_the_floats_there(last, inlined):
    f = jitted(f"""
        def f(w, x):
            h = np.zeros(x.shape[1])
            for s in range(x.shape[0]):
                h = np.tanh(w * h + x[s])
            return h.sum(){last}
    """)
    assert ("each(tanh" in tuned(f, np.ones(3), np.ones((2, 3)))) is inlined


@pytest.mark.slow
def test_lanes_keep_zero_adjoints_and_errors():
    f = jitted("""
        def f(x, y):
            total = 0.0
            for i in range(x.size):
                root = np.sqrt(x[i]) * math.exp(x[i]) / y[i]
                if x[i] > 0:
                    total += root
            return total
    """)
    x, y = np.array([1.0, 0.0, -1.0, np.nan, -np.inf] * 3), np.ones(15)
    assert "first_lanes" in tuned(f, x, y)
    np.testing.assert_allclose(s2s.grad(f)(x, y), np.where(x == 1, 1.5 * np.e, 0))
    y[-1] = 0
    with pytest.raises(ZeroDivisionError):
        s2s.grad(f)(x, y)


@pytest.mark.slow
def test_repeated_calls_give_the_same_bits():
    f = jitted(
        """
        def f(table, index):
            total = 0.0
            for i in prange(index.size):
                total += math.sin(table[index[i]] * i)
            return total
        """,
        "parallel=True",
    )
    rng = np.random.default_rng(0)
    table, index = rng.normal(size=5), rng.integers(5, size=200_000)
    counts = np.arange(index.size)
    want = np.bincount(index, np.cos(table[index] * counts) * counts)
    results = {s2s.grad(f)(table, index).tobytes() for _ in range(20)}
    assert len(results) == 1, f"on {numba.get_num_threads()} threads"
    np.testing.assert_allclose(np.frombuffer(results.pop()), want, rtol=1e-9)


def test_an_array_that_is_reread_and_then_overwritten_is_copied_once(interpreted):
    f = jitted("""
        def f(x, steps):
            force = np.empty(x.size)
            for _ in range(steps):
                for i in range(x.size):
                    force[i] = 0.0
                    for j in range(x.size):
                        force[i] += math.sin(x[j] - x[i])
                x += 0.1 * force
            return x[0] * x[1]
    """)
    x = np.linspace(0, 2, 6)
    assert "x_copy" in tuned(f, x, 3)
    np.testing.assert_allclose(s2s.grad(f)(x.copy(), 3), differences(f.py_func, x, 3), rtol=1e-6, atol=1e-9)


IN_PLACE = """
    def sweep(out, x, again):
        for i in range(out.size):
            total = 0.0
            for j in range(x.size):
                total += math.sin(x[j] + i)
            out[i] = total / 4
        x[0] *= 0.5
        if again:
            sweep(x, out, False)
        return out[0] * out[-1]
"""


@pytest.mark.parametrize(
    "call", ["sweep(x, x, True)", "sweep(x[1:], x[:-1], False)", "sweep(x, x if x[0] > 0 else x.copy(), True)"]
)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_nest_sees_what_it_writes_by_another_name(interpreted, call, compiled):
    text, x = f"def f(x):\n    return {call}", np.linspace(0.1, 1, 5)
    sweep = jitted(IN_PLACE)
    f = jitted(text, sweep=sweep)
    value, gradient = s2s.value_and_grad(f if compiled else f.py_func)(x.copy())
    assert value == pytest.approx(f.py_func(x.copy()))
    np.testing.assert_allclose(gradient, differences(f.py_func, x), rtol=1e-6, atol=1e-9)


@pytest.mark.slow
def test_a_ragged_loop_saves_into_slabs_of_the_tape():
    f = jitted("""
        def f(x):
            for level in range(x.size - 1, -1, -1):
                for k in range(level):
                    x[k] = 0.5 * math.sin(x[k]) + 0.5 * math.sin(x[k + 1])
            return x[0]
    """)
    assert "push_slab" in tuned(f, np.ones(3))
    for size in (1, 2, 90):  # the last fills several segments
        x = np.linspace(0, 1, size)
        np.testing.assert_allclose(s2s.grad(f)(x.copy()), differences(f, x), rtol=1e-5, atol=1e-9)


@pytest.mark.slow
def test_a_stencil_s_additions_to_one_row_are_one_vector_store():
    f = jitted("""
        def f(x, w):
            total = 0.0
            for i in range(x.shape[0]):
                for j in range(2, x.shape[1] - 1):
                    total += w[j] * (x[i, j - 2] + 3 * x[i, j] - 5 * x[i, j + 1])
            return total
    """)
    assert "shifted(" in tuned(f, np.ones((2, 2)), np.ones(2))
    for size in (3, 10, 11, 12, 30):
        w = np.arange(size) ** 2.0
        want = np.zeros(size)
        want[:-3] += w[2:-1]
        want[2:-1] += 3 * w[2:-1]
        want[3:] -= 5 * w[2:-1]
        np.testing.assert_array_equal(s2s.grad(f)(np.ones((2, size)), w), [want, want])


@pytest.mark.slow
def test_a_private_copy_lasts_through_both_launches_of_a_stencil():
    f = jitted(
        """
        def f(x, table):
            total = 0.0
            for i in prange(1, x.size):
                total += math.sin(x[i] - x[i - 1]) * table[i % 3]
            return total
        """,
        "parallel=True",
    )
    x, table = np.linspace(0, 9, 300_000) ** 2, np.array([1.0, 2.0, 3.0])
    want = np.bincount(np.arange(1, x.size) % 3, np.sin(np.diff(x)))
    for _ in range(2):
        np.testing.assert_allclose(s2s.grad(f, (0, 1))(x, table)[1], want, rtol=1e-10)


def test_the_reverse_is_skipped_beyond_a_cut_off(interpreted):
    f = jitted("""
        def f(x):
            energy = 0.0
            for i in range(x.size // 2):
                for j in range(i):
                    square = 0.0
                    for k in range(2):
                        square += (x[2 * i + k] - x[2 * j + k]) ** 2
                    if square < 1:
                        energy += math.cos(square) / (1 + square)
            return energy
    """)
    x = np.random.default_rng(0).normal(size=14)
    assert "d_square = 0.0" not in tuned(f, x)
    np.testing.assert_allclose(s2s.grad(f)(x), differences(f.py_func, x), rtol=1e-6, atol=1e-8)


def test_the_reverse_is_skipped_away_from_a_minimum(interpreted):
    f = jitted("""
        def f(x, w, rows):
            best = np.inf
            for k in range(rows.shape[0]):
                distance = 0.0
                for j in range(x.size):
                    distance += w * (x[j] - rows[k, j]) ** 2
                best = min(best, distance)
            return best
    """)
    x, rows = np.array([1.0, 2.0]), np.array([[5.0, 5.0], [1.5, 1.0], [-3.0, 0.0]])
    assert "!= 0.0:" in tuned(f, x, 2.0, rows)
    d_x, d_w = s2s.grad(f, (0, 1))(x, 2.0, rows)
    assert list(d_x) == [-2, 4] and d_w == 1.25


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.complex128, "F")])
def test_threads_add_up_their_large_copies(dtype, order):
    f = jitted(
        """
        def f(table, index):
            total = 0.0
            for i in prange(index.size):
                for k in range(3):
                    total += abs(table[index[i], k]) ** 2
            return total
        """,
        "parallel=True",
    )
    rng = np.random.default_rng(0)
    table = (rng.normal(size=(10_001, 3)) * (1 + 1j if order == "F" else 1)).astype(dtype, order)
    index = rng.integers(len(table), size=200_000)
    assert "add_copies" in tuned(f, table, index)
    np.testing.assert_allclose(s2s.grad(f)(table, index), 2 * table * np.bincount(index)[:, None], rtol=1e-4)


@pytest.mark.slow
def test_powers_run_as_lanes_whatever_the_base():
    f = jitted("def f(x, p):\n    return np.sum(np.log1p(x**p))")
    x = np.array([0.0, -2.0, 1e-310, 1e40, *np.linspace(0.1, 9, 17)])
    assert "each(power" in tuned(f, x, 4.0) and "each(log1p" in tuned(f, x, 4.0)
    value, gradient = s2s.value_and_grad(f)(x, 4.0)
    assert value == pytest.approx(np.log1p(x**4).sum(), rel=1e-14)
    np.testing.assert_allclose(gradient, 4 * x**3 / (1 + x**4), rtol=1e-14)


def test_a_special_function_of_the_parameters_is_called_once():
    f = jitted("""
        def f(p, x):
            total = 0.0
            for v in x:
                total += (p[0] - 1) * math.log(v) - math.lgamma(p[0])
            return total
    """)
    p, x = np.array([1.0]), np.linspace(1, 2, 19)
    assert not re.search(r"^ {12}.*gamma\(", re.sub("#.*", "", tuned(f, p, x)), re.MULTILINE)
    np.testing.assert_allclose(s2s.grad(f)(p, x), [np.log(x).sum() + 19 * np.euler_gamma])
    assert s2s.value_and_grad(f)(p[:0], x[:0])[0] == 0
