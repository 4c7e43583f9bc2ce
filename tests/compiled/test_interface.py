"""`grad`, `value_and_grad` and `source`: their arguments, where a function may come from, and what a user sees."""

import bdb
import pickle
import traceback

import numba
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from numba import njit
from traitlets.config import Config

import s2s
from tests.support.modules import imported, jitted


@njit
def weighted(x, y, weight=2.0, power=2):
    return weight * np.sum((x - y) ** power), x.size


def test_argnums_keywords_and_aux(interpreted):
    x, y = np.array([1.0, 3.0]), np.array([0.5, 1.0])
    (value, size), (d_y, d_weight) = s2s.value_and_grad(weighted, (1, 2), has_aux=True)(x, y, 3.0, power=3)
    assert (value, size, d_weight) == (3 * 8.125, 2, 8.125)
    np.testing.assert_array_equal(d_y, -9 * (x - y) ** 2)
    d_x, size = s2s.grad(weighted, has_aux=True)(x, y=y)
    np.testing.assert_array_equal(d_x, 4 * (x - y))


def test_a_derivative_can_be_pickled(interpreted):
    gradient = pickle.loads(pickle.dumps(s2s.grad(weighted, has_aux=True)))
    np.testing.assert_array_equal(gradient(np.ones(2), np.zeros(2))[0], [4, 4])


def test_prints_and_draws_happen_once(interpreted, capsys):
    f = jitted("""
        def f(x):
            total = 0.0
            for i in range(x.size):
                print("at", i)
                total = total * np.random.random() + x[i]
            return total
    """)
    np.random.seed(3)
    gradient, after = s2s.grad(f)(np.ones(3)), np.random.random()
    draws = np.random.RandomState(3).random(4)
    np.testing.assert_allclose(gradient, [draws[1] * draws[2], draws[2], 1])
    assert (after, capsys.readouterr().out) == (draws[3], "at 0\nat 1\nat 2\n")


@pytest.mark.slow
def test_the_gradient_of_a_published_potential_is_its_published_field():
    prism = (-30.0, 40.0, -20.0, 55.0, -200.0, -50.0, 2670.0)
    choclo = pytest.importorskip("choclo")
    gradient = s2s.grad(choclo.prism.gravity_pot, (0, 1, 2))
    for observer in ((5.0, 7.0, 10.0), (300.0, -150.0, -80.0), (-31.0, 60.0, -400.0)):
        field = [f(*observer, *prism) for f in (choclo.prism.gravity_e, choclo.prism.gravity_n, choclo.prism.gravity_u)]
        np.testing.assert_allclose(gradient(*observer, *prism), field, rtol=1e-10)


def test_a_function_from_a_notebook_cell(interpreted):
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}), user_ns={})
    for power in (3, 4):  # the second cell redefines it
        shell.run_cell(f"import numba, s2s\n@numba.njit\ndef f(x):\n    return x ** {power}\n").raise_error()
        shell.run_cell("slope = s2s.grad(f)(2.0)").raise_error()
        assert shell.user_ns["slope"] == power * 2.0 ** (power - 1)


def test_a_frozen_global_keeps_the_value_that_numba_froze(tmp_path):
    (tmp_path / "frozen.py").write_text("import numba\nK = 2.0\n@numba.njit\ndef f(x):\n    return K * x\n")
    module = imported(tmp_path / "frozen.py")
    module.f(1.0)
    module.K = 5.0
    assert s2s.value_and_grad(module.f)(1.0) == (module.f(1.0), 2.0)


@pytest.mark.slow
def test_looking_for_a_changed_global_leaves_no_trace_in_the_arguments(interpreted):
    text = "def f(x, counts):\n    counts[0][0] += 1\n    return x * TABLE[1]\n"
    f, counts = jitted(text, TABLE=np.arange(3.0)), numba.typed.List([np.zeros(1, int)])
    f(1.0, counts)
    assert s2s.grad(f)(1.0, counts) == 1.0 and counts[0][0] == 2


def test_a_traceback_shows_the_generated_line():
    with pytest.raises(ZeroDivisionError) as caught:
        s2s.grad(jitted("def f(x, y):\n    return x / y\n"))(1.0, 0.0)
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert last.name == "value_and_grad_f" and ("y" in last.line or "ZeroDivisionError" in last.line)


def test_a_debugger_steps_through_the_generated_lines(interpreted):
    gradient, seen = s2s.grad(jitted("def f(x):\n    return math.sin(x) * x\n")), []
    gradient(1.0)

    class Stepper(bdb.Bdb):
        def user_line(self, frame):
            if frame.f_code.co_name == "value_and_grad_f":
                seen.append(traceback.extract_stack(frame)[-1].line)

    assert Stepper().runcall(gradient, 1.0) == pytest.approx(np.sin(1) + np.cos(1))
    assert "math.sin(x)" in seen[0] and "math.cos(x)" in seen[-1]
